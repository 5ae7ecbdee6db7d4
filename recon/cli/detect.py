"""The command `recon detect`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import click

from recon.cli import options
from recon.options import DetectOptions


@click.command(short_help="Say whether and where parts are.")
@click.argument("image", type=options.PATH)
@options.option("templates", required=True)
@options.all_of(DetectOptions)
def detect(image: Path, **given: Any) -> None:
    """Print, as JSON, the parts found in IMAGE, which may be whole or sparse. Exits with 1 if there are none."""
    from recon.app.fill import report
    from recon.app.templates.detect import detected
    from recon.priors.parts.prior import listed, missed

    parts, miss = detected(image, given.pop("templates"), cast(DetectOptions, given))
    entry = report.opening() | {"input": image, "found": bool(parts), "parts": [asdict(each) for each in parts]}
    entry["nearest_miss"] = miss and asdict(miss)
    click.echo(report.to_json(entry, 2), nl=False)
    click.echo(f"Parts: {listed(parts)}.{missed(miss)}", err=True)
    click.get_current_context().exit(0 if parts else 1)
