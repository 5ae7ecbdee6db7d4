"""recon detect"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import recon
from recon.cli import options


@click.command(short_help="Say whether and where parts are.")
@click.argument("image", type=options.PATH)
@click.option("--templates", metavar="DIR", required=True, help="A template directory, or `face` for the built-in one.")
@options.searching
@options.reading
@options.threads
def detect(image: Path, **given: Any) -> None:
    """Print, as JSON, the parts found in IMAGE, which may be whole or sparse. Exits with 1 if there are none."""
    from recon.app import record

    parts = recon.detect(image, **given)
    entry = record.opening() | {"input": image, "found": bool(parts), "parts": [asdict(each) for each in parts]}
    click.echo(record.to_json(entry, 2), nl=False)
    click.echo(f"Parts: {record.list_parts(parts)}.", err=True)
    click.get_current_context().exit(0 if parts else 1)
