"""The command `recon templates`."""

from pathlib import Path

import click

import recon
from recon.cli import options
from recon.common import Box, InputError


@click.group(short_help="Make and inspect template directories.")
@click.pass_context
def templates(ctx: click.Context) -> None:
    """Make and inspect template directories."""
    ctx.meta["recon.inner"] = ctx.invoked_subcommand  # A refusal advises only the options of this subcommand.


@templates.command(short_help="Make a directory from a table of boxes.")
@click.argument("boxes", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, required=True, help="The directory to make.")
@click.option("--mirror", is_flag=True, help="Also learn from mirror images, swapping left_* and right_*.")
@options.option("encoding")
@options.overwrite
def build(boxes: Path, output: Path, mirror: bool, encoding: str | None, overwrite: bool) -> None:
    """Cut, align and nest the examples listed in BOXES, a table of image,part,x,y,width,height."""
    recon.build_templates(boxes, output, mirror=mirror, encoding=encoding, overwrite=overwrite)


@templates.command(short_help="Add examples of a part from boxes on one image.")
@click.argument("part", type=options.PATH)
@click.argument("image", type=options.PATH)
@click.option("--box", "boxes", type=options.BOX, multiple=True, required=True, help="Where the part is. Repeatable.")
@click.option("--find-similar", is_flag=True, help="Also add the places in the image that look like it.")
def add(part: Path, image: Path, boxes: tuple[Box, ...], find_similar: bool) -> None:
    """Cut examples from IMAGE into the folder PART, such as parts/coin or parts/mouth/open."""
    from recon.app.templates.building import add_examples

    added = add_examples(part, image, list(boxes), find_similar)
    click.echo(f"Added {len(added)} example{'s' * (len(added) > 1)} to {part}.", err=True)


@templates.command(short_help="Draw each part's examples, mean and modes.")
@click.argument("directory")
@click.option("-o", "--output", type=options.PATH, required=True, help="The figure to draw.")
@options.overwrite
def show(directory: str, output: Path, overwrite: bool) -> None:
    """Draw the examples, mean and modes of variation of each part in DIRECTORY, or in the built-in `face`."""
    from recon.app import figures
    from recon.app.templates.figure import draw_library
    from recon.io import atomic, templates
    from recon.priors.parts import reading

    figures.check_suffix(output)
    if atomic.real(output) in templates.files_read(directory):
        raise InputError(f"{output} is one of the templates, and would be lost. Write the figure elsewhere.")
    atomic.check_target(output, overwrite)
    if not (models := reading.load(directory)):
        raise InputError(f"{directory} holds whole pictures, which `fill` uses as they are. It has no parts to draw.")
    draw_library(output, models)
