"""The `sh` and `python` examples of each page run, in order, in a folder that holds the sample images."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, SAMPLES

EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    (tmp_path / SAMPLES.name).symlink_to(SAMPLES)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in EXAMPLE.findall(page.read_text()):
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr


def test_links_lead_somewhere():
    links = [
        (page.parent / (path or page.name), heading)
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text())
    ]
    assert links and [path for path, _ in links if not path.exists()] == []
    for path, heading in (link for link in links if link[1]):
        titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
        assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], path
