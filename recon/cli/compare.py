"""The command `recon compare`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from recon.cli import options
from recon.common import Box, InputError, warning


@click.command(short_help="Compare images or folders with golden copies.")
@click.argument("result", type=options.PATH)
@click.argument("golden", type=options.PATH)
@click.option("--atol", type=options.NON_NEGATIVE, help="The largest difference allowed, in the data's units.")
@click.option("--max-differing", type=click.IntRange(0), metavar="N", help="So many pixels may exceed --atol.")
@click.option("--strict", is_flag=True, help="Another place, coordinate system or timing is a difference.")
@click.option("--min-psnr", type=options.NON_NEGATIVE, help="The least PSNR allowed, in dB.")
@click.option("--min-ssim", type=options.NON_NEGATIVE, help="The least structural similarity allowed.")
@click.option("--ignore", type=options.REGION, multiple=True, help="Leave this box or mask out. Repeatable.")
@click.option("--diff", type=options.PATH, help="Write the difference to this image or, for folders, into this folder.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def compare(
    result: Path, golden: Path, ignore: tuple[Box | Path, ...], diff: Path | None, as_json: bool, **tolerance: Any
) -> None:
    """Compare RESULT with GOLDEN: two images or two folders. Exits with 1 if they differ.

    Without a tolerance, all values must be equal.
    """
    from recon.app.compare.folders import compare_folders
    from recon.app.compare.images import Tolerance, compare_pair
    from recon.io.atomic import real

    if result.is_dir() != golden.is_dir():
        raise InputError(f"{result} and {golden} must be two files or two folders that exist.")
    if diff and any(real(diff).is_relative_to(real(each)) for each in (result, golden)):
        raise InputError(f"--diff {diff} would be written over or among the images. Put it elsewhere.")
    if result.is_dir():
        found = compare_folders(result, golden, Tolerance(**tolerance), ignore, diff)
    else:
        found = [compare_pair(result, golden, Tolerance(**tolerance), ignore, diff)]
    for each in found:
        within = "equal outside what is ignored" if ignore else "equal"
        if each.differing:
            within = f"within tolerance; the largest difference is {each.largest:.6g}"
            within += "" if each.psnr is None else f", the PSNR {each.psnr:.2f} dB"
            within += "" if each.ssim is None else f", the SSIM {each.ssim:.4f}"
        click.echo(f"{each.first}: {'; '.join(each.faults) or within}.", err=True)
        for difference in each.warnings:
            click.echo(warning(f"{difference}; --strict makes that a difference."), err=True)
    same = all(found)
    if as_json:
        click.echo(json.dumps({"format": 1, "same": same, "images": [asdict(each) for each in found]}, indent=2))
    click.get_current_context().exit(0 if same else 1)
