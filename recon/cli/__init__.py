"""The command line. Commands import the rest of the package only when they run."""

import io
import logging
import os
import signal
import sys
from typing import Any

import click

import recon
from recon.cli import compare, degrade, detect, fill, templates
from recon.common import Advice, InputError, prepare_process
from recon.native import progress


class _Refusal(click.ClickException):
    exit_code = 2


def _refusal(error: InputError, ctx: click.Context) -> _Refusal:
    """Word an error for the running command, without the advice that needs an option which it lacks."""
    command: Any = ctx.command
    for name in (ctx.invoked_subcommand, ctx.meta.get("recon.inner")):
        command = command.commands[name] if name else command
    own = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    return _Refusal(str(error.limited_to(own)))


def _terminate(number: int, frame: object) -> None:
    raise _Terminated


class _Terminated(KeyboardInterrupt):
    """Raised on SIGTERM, so that it cleans up as Ctrl-C does."""


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Run a command with its log and progress on standard error, and turn bad input into exit status 2."""
        logger, handler = logging.getLogger("recon"), logging.StreamHandler()
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        showing = progress.shown.set(True)
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _refusal(error, ctx) from error
        except MemoryError as error:
            advice = Advice("Try a lower --max-memory.", ("--max-memory",))
            raise _refusal(InputError("There is not enough memory.", advice), ctx) from error
        except BrokenPipeError:
            raise
        except OSError as error:  # A name may be too long, or a link may loop.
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
    """The entry point of the `recon` program."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Starting threads that go unused would slow the start-up.
    prepare_process()
    signal.signal(signal.SIGTERM, _terminate)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The help has letters that the C locale lacks.
    main()
