"""Files that releases wrote, and their public names. They are never rebuilt."""

import inspect
import json
import shutil
from pathlib import Path

from helpers import SAMPLES

import recon
from recon import concepts
from recon.cli import main

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "names-0.2.0.json").read_text())
OPTIONS = ("--templates", "face", "--symmetry", "left-right", "--report", "report.jsonl")


def keys(record, path=()):
    inner = record.items() if isinstance(record, dict) else [("[]", each) for each in record]
    found = {(*path, key) for key, _ in inner if "weights" not in path}
    return found.union(*(keys(value, (*path, key)) for key, value in inner if isinstance(value, dict | list)))


def test_the_public_names_and_keywords_stay():
    assert set(recon.__all__) >= set(RELEASED["recon"]) and set(concepts.__all__) >= set(RELEASED["concepts"])
    for name, keywords in RELEASED["keywords"].items():
        assert set(inspect.signature(getattr(recon, name)).parameters) >= set(keywords), name
    for name, flags in RELEASED["flags"].items():
        assert {flag for each in main.commands[name].params for flag in (*each.opts, *each.secondary_opts)} >= set(
            flags
        )


def test_a_template_directory_still_opens(cli):
    printed = cli("detect", SAMPLES / "astronaut-sparse.png", "--templates", HERE / "templates-0.1.0").stdout
    parts = {part["name"]: part for part in json.loads(printed)["parts"]}
    assert set(parts) == {"face", "left_eye", "right_eye"} and parts["left_eye"]["variant"] == "open"
    assert abs(parts["left_eye"]["box"][0] - 64) < 2


def test_a_report_is_carried_on_and_new_ones_hold_all_its_keys(cli):
    old = json.loads((HERE / "report-0.1.0.jsonl").read_text())
    for folder in ("in", "out"):
        Path(folder).mkdir()
        shutil.copy(SAMPLES / "astronaut-eye.png", folder)
    shutil.copy(SAMPLES / "astronaut-eye.png", "in/new.png")
    shutil.copy(HERE / "report-0.1.0.jsonl", "report.jsonl")
    cli("fill", "in", "--out-dir", "out", "--skip-existing", "--quality", "fast", *OPTIONS)
    kept, new = map(json.loads, Path("report.jsonl").read_text().splitlines())
    assert kept == old and new["format"] == 1
    assert keys(old) <= keys(new)
