"""The command line. Commands import the rest of the package only when they run."""

import gc
import logging
import os
from typing import Any

import click

import recon
from recon.cli import compare, degrade, detect, fill, templates
from recon.native import progress


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        logger, handler = logging.getLogger("recon"), logging.StreamHandler()
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        showing = progress.shown.set(True)
        try:
            return super().invoke(ctx)
        except recon.InputError as error:
            raise _Refusal(str(error)) from error
        except MemoryError as error:
            raise _Refusal("There is not enough memory. Try a lower --max-memory.") from error
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)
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
    gc.set_threshold(500_000)
    try:
        main()
    finally:
        gc.freeze()
