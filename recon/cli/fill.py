"""recon fill"""

from pathlib import Path
from typing import Any

import click

from recon.cli import options
from recon.cli.options import PATH
from recon.common import MAX_MEMORY

DTYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float16", "float32", "float64")
SMOOTHNESS = options.Parsed("L0,L1,L2", lambda text: options.numbers(text, 3))


@click.command(short_help="Complete images or tables of points.")
@click.argument("inputs", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", type=PATH, help="The result; its suffix picks the format.")
@click.option("--out-dir", type=PATH, help="A folder for the results, under the inputs' names.")
@options.overwrite
@click.option("--skip-existing", is_flag=True, help="Pass over inputs whose result exists.")
@click.option(
    "--dtype",
    type=click.Choice(DTYPES),
    metavar="TYPE",
    help="The result's type, such as uint16 or float32. Values are not rescaled.",
)
@click.option("--uncertainty", type=PATH, help="Write each pixel's standard deviation, as TIFF, FITS or NPY.")
@click.option("--report", type=PATH, help="Write what was found and guessed, as JSON; one line an image in a batch.")
@click.option("--figure", type=PATH, help="Draw input, result, parts, uncertainty and annealing.")
@options.reading
@click.option("--quality", type=click.Choice(["fast", "balanced", "best"]), default="balanced", show_default=True)
@click.option(
    "--noise", type=options.NON_NEGATIVE, help="Its standard deviation, in the data's units; estimated by default."
)
@click.option(
    "--denoise/--keep-known",
    default=None,
    help="Whether observed pixels may change. By default they do if under half are observed, or --noise is positive.",
)
@click.option(
    "--outliers/--no-outliers", default=None, help="Discount stray observations; on by default when denoising."
)
@click.option("--smoothness", type=SMOOTHNESS, help="Fixed weights of I, −Δ and Δ², instead of tuned ones.")
@click.option(
    "--texture/--no-texture",
    default=None,
    help="Give wide holes and hidden parts sharp, plausible detail instead of the mean. By default for 8-bit images, "
    "except at --quality fast.",
)
@click.option("--templates", metavar="DIR", help="A template directory, or `face` for the built-in one.")
@options.searching
@options.place
@click.option("--reference", type=PATH, help="Another picture of the same scene.")
@click.option("--symmetry", type=click.Choice(["left-right", "up-down"]), help="The picture is about mirror symmetric.")
@options.threads
@click.option("--jobs", type=click.IntRange(1, 1024), default=1, metavar="N", help="Images or tiles at once.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the images or tiles on this Dask cluster.")
@click.option(
    "--max-memory",
    type=options.BYTES,
    default=f"{MAX_MEMORY >> 30}G",
    show_default=True,
    help="For each job; larger images are tiled.",
)
def fill(inputs: tuple[Path, ...], **given: Any) -> None:
    """Complete INPUTS: images with holes, tables of points, or folders of them.

    Missing are NaN, the file's nodata value, transparent pixels, and what --mask or --nodata marks. In a batch,
    {stem} in any path but the report's stands for each input's name without its suffix.
    """
    from recon.cli import batch, tasks

    if (given["output"] is None) == (given["out_dir"] is None):
        raise click.UsageError("Give either -o FILE or --out-dir DIR.")
    if given["overwrite"] and given["skip_existing"]:
        raise click.UsageError("Give only one of --overwrite and --skip-existing.")
    pending, skipped = tasks.plan(inputs, given)
    run = batch.run_batch if (pending or skipped)[0].in_batch else batch.run_single
    click.get_current_context().exit(run(pending, skipped, given["report"], given["jobs"], given["scheduler"]))
