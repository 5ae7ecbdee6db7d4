"""The command `recon degrade`."""

from pathlib import Path

import click

from recon.cli.options import BOX, NON_NEGATIVE, PATH, overwrite
from recon.common import Box, InputError

SHARE = click.FloatRange(0, 1, min_open=True)


@click.command(short_help="Make a sparse, noisy input from a whole image.")
@click.argument("image", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="PNG, TIFF, WebP, FITS, NPY, or a table of points.")
@click.option("--keep", type=SHARE, default=1.0, metavar="SHARE", help="Of the pixels, chosen at random.")
@click.option("--noise", type=NON_NEGATIVE, default=0.0, help="Standard deviation of added noise, in the data's units.")
@click.option("--hole", "holes", type=BOX, multiple=True, help="Remove this box. Repeatable.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Of the random choices.")
@overwrite
def degrade(
    image: Path, output: Path, keep: float, noise: float, holes: tuple[Box, ...], seed: int, overwrite: bool
) -> None:
    """Damage IMAGE, so that `recon fill` can be tried where the truth is known."""
    from recon.app.degrade import degrade
    from recon.io import atomic, formats

    if atomic.real(output) == atomic.real(formats.split(image)[0]):
        raise InputError(f"{output} is the input, and would be lost. Write the result elsewhere.")
    atomic.check_target(output, overwrite)
    click.echo(f"Kept {degrade(image, output, keep, noise, list(holes), seed):.1%} of the pixels.", err=True)
