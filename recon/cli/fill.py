"""The command `recon fill`."""

from pathlib import Path
from typing import Any

import click

from recon.cli import options
from recon.cli.options import PATH
from recon.common import warning
from recon.options import LARGE, MAIN, OPTIONS, SECTIONS, WRITTEN, FileOptions

# Where the help lists the options that only the command has. Those not named here go under LARGE.
OWN_SECTIONS = {"output": MAIN, "report": WRITTEN, "overwrite": WRITTEN}


class _InSections(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = {name: each.section for name, each in OPTIONS.items()} | OWN_SECTIONS
        flags = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        rows = [(sections.get(str(each.name), LARGE), each.get_help_record(ctx)) for each in flags]
        for title in SECTIONS:
            with formatter.section(title):
                formatter.write_dl([row for section, row in rows if row and section == title])


@click.command(cls=_InSections, short_help="Complete images or tables of points.")
@click.argument("inputs", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", type=PATH, help="The result; its suffix picks the format.")
@click.option("--out-dir", type=PATH, help="A folder for the results, under the inputs' names.")
@click.option("--skip-existing", is_flag=True, help="Pass over inputs whose result exists.")
@click.option(
    "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Images or tiles at once; 1 unless all are small."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the images or tiles on this Dask cluster.")
@options.all_of(FileOptions)
@click.option("--report", type=PATH, help="Write what was found and guessed, as JSON; one line an image in a batch.")
@options.overwrite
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
    if given["jobs"] and given["scheduler"]:
        click.echo(warning("--jobs does nothing with --scheduler, whose workers decide."), err=True)
    plan = tasks.plan(inputs, given)
    if not plan.tasks[0].in_batch:
        run = batch.run_single
    elif given["series"]:
        run = batch.run_series
    else:
        run = batch.run_batch
    click.get_current_context().exit(run(plan))
