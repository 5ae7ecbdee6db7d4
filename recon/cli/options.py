"""The options of `recon.options`, as decorators for click's commands."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

import recon
from recon import options
from recon.options import kinds

Command = TypeVar("Command", bound=Callable[..., Any])


class Parsed(click.ParamType):  # type: ignore[type-arg, unused-ignore]  # generic only in newer releases
    def __init__(self, kind: kinds.Kind) -> None:
        self.name, self.kind = kind.form, kind

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            parsed = self.kind.parse(value) if isinstance(value, str) else value
            return self.kind.check([parsed])[0] if self.kind.repeats else self.kind.check(parsed)
        except (ValueError, TypeError, OverflowError) as error:
            name = param.opts[-1] if param else "An option"
            raise recon.InputError(f"{name} takes {self.name}: {self.kind.rule}; not {value!r}.") from error


PATH = click.Path(path_type=Path, readable=False)
BOX = Parsed(kinds.BOX)
REGION = Parsed(kinds.REGIONS)
NON_NEGATIVE = Parsed(kinds.NON_NEGATIVE)
overwrite = click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")


def option(name: str, **more: Any) -> Callable[[Command], Command]:
    """Add the option of this name to a command. If it is not given, its value is None, or empty if it repeats."""
    kind, _, text, _, off = options.OPTIONS[name]
    flags = f"{options.flag(name)}/{off}" if off else options.flag(name)
    if kind is kinds.FLAG:
        return click.option(flags, name, is_flag=True, default=None, help=text)
    return click.option(flags, name, type=Parsed(kind), multiple=kind.repeats, help=text, **more)


def all_of(group: type) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for name in reversed(options.described(group)):
            command = option(name)(command)
        return command

    return decorate
