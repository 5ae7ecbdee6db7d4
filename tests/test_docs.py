"""The examples of each page run, in order, in a folder that holds the sample images, and give good results."""

import json
import os
import re
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import ROOT, SAMPLES, rms
from PIL import Image

EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WRITING = ("-o", "--out-dir", "--uncertainty", "--save-mask", "--figure", "--report")
# A page's results that have a truth, each with the largest root mean square error allowed.
TRUTHS = {
    "README.md": {
        "camera.png": ("sample_images/camera.png", 11),
        "scan.tif": ("sample_images/camera.png", 16),
        "mended.png": ("sample_images/astronaut.png", 2.2),
        "page.png": ("sample_images/print.png", 24),
        "face.png": ("sample_images/portrait.png", 13),
        "eye.png": ("sample_images/astronaut.png", 5),
    },
    "cli.md": {
        "full.png": ("sample_images/camera.png", 13),
        "fixed/portrait-sparse.png": ("sample_images/portrait.png", 18),
    },
    "formats.md": {"coins.tif": ("sample_images/coins.png", 0.56)},
    "recipes.md": {
        "depth-full.npy": ("depth-truth.npy", 8.1),
        "counts-full.npy": ("counts-truth.npy", 3.2),
        "sky-full.npy": ("sky-truth.npy", 4.7),
        "coast-full.npy": ("coast-truth.npy", 1.8),
        "rain-full.npy": ("rain-truth.npy", 1.1),
        "cover-full.npy": ("cover-truth.npy", 5.9),
    },
    "templates.md": {"full.png": ("sample_images/coins.png", 12)},
}


def pixels(path):
    """A file's values, read without recon. Transparent pixels are NaN."""
    read = {".npy": np.load, ".tif": tifffile.imread}.get(path.suffix, Image.open)
    values = np.array(read(path), "f8")
    if values.ndim > 2 and values.shape[-1] in (2, 4):
        return np.where(values[..., -1:] > 0, values[..., :-1], np.nan)
    return values


def check_fill(words, folder):
    """Each file that a `recon fill` command names is written, and shows what it should."""
    named = {
        flag: list(folder.glob(value.replace("{stem}", "*"))) for flag, value in pairwise(words) if flag in WRITING
    }
    assert named and all(named.values()), words
    results = named.get("-o", []) + [path for each in named.get("--out-dir", []) for path in each.iterdir()]
    assert results, words
    for path in results:
        values = pixels(path)
        assert np.nanstd(values) > 0 and (np.isfinite(values).all() or "--enclosed" in words), path
    for path in named.get("--uncertainty", []):
        bars = pixels(path)
        assert bars.shape == pixels(results[0]).shape and bars.min() >= 0 and bars.max() > 0, path
    for path in named.get("--save-mask", []):
        assert set(np.unique(pixels(path))) == {0, 255} and pixels(path).mean() < 255 / 10, path
    for path in named.get("--figure", []):
        assert np.nanstd(pixels(path)) > 0, path
    for path in named.get("--report", []):
        entries = path.read_text().splitlines() if "--out-dir" in words else [path.read_text()]
        assert [json.loads(each)["status"] for each in entries] == ["filled"] * len(results), path


def check_results(page, folder):
    commands = "".join(code for language, code in EXAMPLE.findall(page.read_text()) if language == "sh")
    for line in re.findall(r"^recon fill .*", commands, re.MULTILINE):
        check_fill(shlex.split(line), folder)
    for name, (truth_name, allowed) in TRUTHS.get(page.name, {}).items():
        result, truth = pixels(folder / name), pixels(folder / truth_name)
        assert rms(result, truth, np.isfinite(truth)) < allowed, name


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
    check_results(page, tmp_path)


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
