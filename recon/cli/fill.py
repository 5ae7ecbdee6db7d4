"""recon fill"""

from pathlib import Path
from typing import Any

import click

from recon.cli import options
from recon.cli.options import PATH
from recon.common import MAX_MEMORY

DTYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float16", "float32", "float64")
SMOOTHNESS = options.Parsed("L0,L1,L2", lambda text: options.numbers(text, 3))
SECTIONS = {  # of the help; what is not listed comes last
    "Main options": ("output", "mask", "nodata", "quality", "templates"),
    "What else is written": ("uncertainty", "report", "figure", "dtype", "overwrite"),
    "What is missing, and where to fill": ("invert_mask", "grow", "within", "enclosed", "max_distance"),
    "What the values are": ("noise", "denoise", "outliers", "bounds", "classes", "period"),
    "What you know of the picture": ("texture", "reference", "wrap", "symmetry", "smoothness"),
    "Finding templates": ("adapt", "scale_range", "count", "place"),
    "Tables of points": ("size", "pixel_size", "extent", "y_up", "crs", "columns", "encoding"),
}


class _InSections(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {each.name: row for each in self.get_params(ctx) if (row := each.get_help_record(ctx))}
        sections = {title: [rows.pop(name) for name in names] for title, names in SECTIONS.items()}
        for title, listed in (sections | {"Batches and large images": list(rows.values())}).items():
            with formatter.section(title):
                formatter.write_dl(listed)


@click.command(cls=_InSections, short_help="Complete images or tables of points.")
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
    "--noise",
    type=options.NOISE,
    help="Its standard deviation in the data's units, a file with one for each pixel, or photon counts. Estimated by "
    "default.",
)
@click.option("--bounds", type=options.BOUNDS, help="The result lies within them; inf is allowed.")
@click.option("--classes", is_flag=True, default=None, help="Values are labels; only those that occur are filled in.")
@click.option("--period", type=options.NON_NEGATIVE, metavar="P", help="Values are angles or phases, as in 360.")
@click.option("--wrap/--no-wrap", default=None, help="The left and right edges meet. By default if a map spans 360°.")
@click.option("--within", type=PATH, help="Fill only where this mask is set.")
@click.option("--enclosed", is_flag=True, help="Fill only holes that do not touch the border.")
@click.option("--max-distance", type=options.NON_NEGATIVE, metavar="N", help="Fill only within N pixels of data.")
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
@click.option("--reference", type=PATH, help="Another picture of the same scene, which lends its detail or its edges.")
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
    options.check_search(given)
    pending, skipped = tasks.plan(inputs, given)
    run = batch.run_batch if (pending or skipped)[0].in_batch else batch.run_single
    click.get_current_context().exit(run(pending, skipped, given["report"], given["jobs"], given["scheduler"]))
