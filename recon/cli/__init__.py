"""The command line. Commands import the rest of the package only when they run."""

import gc
import io
import logging
import os
import re
import signal
import sys
from typing import Any

import click

import recon
from recon.cli import compare, degrade, detect, fill, templates
from recon.native import progress


class _Refusal(click.ClickException):
    exit_code = 2


def _for_this_command(message: str, ctx: click.Context) -> str:
    """Without the advice that names an option which the running command lacks."""
    command: Any = ctx.command
    for name in (ctx.invoked_subcommand, ctx.meta.get("recon.inner")):
        command = command.commands[name] if name else command
    own = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    cause, *advice = re.split(r"(?<=\.) (?=[A-Z-])", message)
    return " ".join([cause, *(each for each in advice if set(re.findall(r"(?<![\w/])--[a-z-]+", each)) <= own)])


def _terminate(number: int, frame: object) -> None:
    raise _Terminated


class _Terminated(KeyboardInterrupt):
    """SIGTERM cleans up as SIGINT does."""


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        logger, handler = logging.getLogger("recon"), logging.StreamHandler()
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        showing = progress.shown.set(True)
        try:
            return super().invoke(ctx)
        except recon.InputError as error:
            raise _Refusal(_for_this_command(str(error), ctx)) from error
        except MemoryError as error:
            raise _Refusal(_for_this_command("There is not enough memory. Try a lower --max-memory.", ctx)) from error
        except BrokenPipeError:
            raise
        except OSError as error:  # such as too long a name, or a link that loops
            raise _Refusal(f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.") from error
        except KeyboardInterrupt as error:
            click.echo("Interrupted.", err=True)
            ctx.exit(128 + (signal.SIGTERM if isinstance(error, _Terminated) else signal.SIGINT))
        finally:
            progress.shown.reset(showing)
            logger.removeHandler(handler)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(recon.__version__, prog_name="recon")
def main() -> None:
    """Complete images from sparse, noisy pixels."""


for _command in (fill.fill, degrade.degrade, compare.compare, detect.detect, templates.templates):
    main.add_command(_command)


def start() -> None:
    """The process's entry. A third of its start-up would go to unused BLAS threads and to the collector."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, _terminate)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the help has letters that the C locale lacks
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs what recon then refuses or names
    gc.set_threshold(500_000)
    try:
        main()
    finally:
        gc.freeze()
