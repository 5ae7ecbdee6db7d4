"""Batches and tiles on real worker processes, and on a real Dask cluster on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import distributed
import numpy as np
import psutil
import pytest
import tifffile
from helpers import HOLE, RAMP, SAMPLES, camera, field, thin
from PIL import Image

from recon import InputError
from recon.cli import main, tasks
from recon.tiling.workers import cluster as workers_of

COUNT = 8


def write_images(folder):
    folder.mkdir()
    for index in range(COUNT):
        np.save(folder / f"{index}.npy", thin(camera(56), 0.3, 3, index))


@pytest.fixture
def folder(cli):
    write_images(Path("in"))
    return "in"


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The files that two local workers make of `folder`."""
    root = tmp_path_factory.mktemp("undisturbed")
    write_images(root / "in")
    main(["fill", str(root / "in"), "--out-dir", str(root / "out"), "--jobs", "2"], standalone_mode=False)
    assert len(contents(root / "out")) == COUNT
    return contents(root / "out")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def started(*words):
    """A batch in a process group of its own, once it has written its first image into `out`."""
    command = [sys.executable, "-m", "recon", "fill", *map(str, words), "--out-dir", "out"]
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    signal.signal(signal.SIGINT, inherited)
    wait_for(lambda: any(Path().glob("out/[0-9].npy")))
    return process


def test_masks_by_stem_a_bad_file_and_a_rerun(cli):
    for name in ("in", "masks"):
        Path(name).mkdir()
    for stem in ("a", "b", "c é"):
        Image.fromarray(camera(32).astype("u1")).save(f"in/{stem}.png")
        Image.fromarray(np.eye(32, dtype=bool)).save(f"masks/{stem}.png")
    Path("in/b.png").write_bytes(b"")
    Path("in/notes.txt").write_text("Scanned on Monday")
    words = ("fill", "in", "--mask", "masks/{stem}.png", "--out-dir", "out", "--report", "r.jsonl", "--skip-existing")
    assert "b.png is empty" in cli(*words, status=3).stderr
    assert [each["status"] for each in records("r.jsonl")] == ["filled", "failed", "filled"]
    Path("in/b.png").write_bytes(Path("in/a.png").read_bytes())
    assert "1 done, 2 skipped, 0 failed" in cli(*words).stderr
    assert [each["counts"]["filled"] for each in records("r.jsonl")] == [32] * 3


def test_two_inputs_never_share_an_output(cli):
    for name in ("a.gif", "A.png"):
        Image.new("L", (4, 4)).save(name)
    assert "written twice" in cli("fill", "a.gif", "A.png", "--out-dir", "out", status=2).stderr
    assert "{stem}" in cli("fill", "a.gif", "A.png", "-o", "x.png", status=2).stderr


def test_a_killed_worker_fails_one_image_alone(folder):
    batch = started(folder, "--report", "r.jsonl")
    next(each for each in psutil.Process(batch.pid).children() if "spawn_main" in " ".join(each.cmdline())).kill()
    assert "its worker died" in batch.communicate()[1] and batch.returncode == 3
    assert sorted(each["status"] for each in records("r.jsonl")) == ["failed"] + ["filled"] * (COUNT - 1)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_rerun_finishes_an_interrupted_batch(cli, folder, undisturbed, how):
    batch = started(folder)
    os.killpg(batch.pid, how)
    assert "Traceback" not in batch.communicate()[1] and batch.returncode in (130, -signal.SIGKILL)
    assert 0 < len(list(Path("out").glob("[0-9].npy"))) < COUNT
    cli("fill", folder, "--out-dir", "out", "--skip-existing")
    assert contents("out") == undisturbed


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, started as the docs say. Yields the address and the workers."""
    dask, file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--scheduler-file", file, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", "0"]] + 2 * [["worker", "--nthreads", "1", "--no-nanny"]]
    processes = [
        subprocess.Popen([*dask, *words, *shared], stderr=subprocess.DEVNULL, cwd=tmp_path.parent) for words in commands
    ]
    try:
        with distributed.Client(scheduler_file=file, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, 60)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_bytes_even_if_a_worker_is_killed(folder, undisturbed, cluster):
    address, workers = cluster
    batch = started(folder, "--scheduler", address)
    workers[0].kill()
    assert len(list(Path("out").glob("[0-9].npy"))) < COUNT
    assert f"{COUNT} done" in batch.communicate()[1]
    assert contents("out") == undisturbed


def test_tiles_give_the_same_bytes_wherever_they_run(cli, cluster):
    tifffile.imwrite("in.tif", thin(field((1500, 1500), 9), 0.1))
    words = ("fill", "in.tif", "--quality", "fast", "--max-memory", "512M", "--report", "r.json", "--overwrite")
    for name, flags in {"here": (), "jobs": ("--jobs", 2), "cluster": ("--scheduler", cluster[0])}.items():
        cli(*words, "-o", f"out/{name}.tif", *flags)
    assert len(set(contents("out").values())) == 1
    assert json.loads(Path("r.json").read_text())["tiles"] > 4
    assert np.abs(tifffile.imread("out/here.tif") - field((1500, 1500), 9)).mean() < 1


def test_a_series_runs_on_a_cluster_and_the_loss_of_all_workers_is_told(cli, cluster, monkeypatch):
    address, workers = cluster
    pages = np.array([thin(field((40, 40)), 0.9 * (page != 1), seed=page) for page in range(3)])
    tifffile.imwrite("in.tif", pages, photometric="minisblack")
    for name, flags in {"here": (), "cluster": ("--scheduler", address)}.items():
        cli("fill", "in.tif", "--quality", "fast", "-o", f"out/{name}.tif", *flags)
    assert len(set(contents("out").values())) == 1
    monkeypatch.setattr("recon.tiling.workers.WORKER_SECONDS", 1)
    monkeypatch.setattr("recon.tiling.workers.CONNECT_SECONDS", 1)
    with pytest.raises(InputError, match="lost all its workers"), workers_of(address) as pool:
        for worker in workers:
            worker.kill()
        list(pool.map(abs, [-1], 1))


def test_an_unreachable_scheduler_is_a_clear_error(cli, folder):
    assert (
        "Cannot reach a Dask scheduler"
        in cli("fill", folder, "--out-dir", "out", "--scheduler", "tcp://127.0.0.1:1", status=2).stderr
    )


def test_only_small_images_are_filled_side_by_side_by_default(folder, monkeypatch):
    def jobs(**given):
        return tasks.usual_jobs(list(Path(folder).iterdir()), dict.fromkeys(("threads", "series", "scheduler")) | given)

    monkeypatch.setattr(tasks.threads, "cores", lambda: 6)
    assert (jobs(), jobs(threads=1), jobs(series=True)) == (2, 1, 1)
    Path("in/cut.png").write_bytes((SAMPLES / "camera.png").read_bytes()[:200])  # Only the header is read.
    assert jobs() == 2
    np.save("in/large.npy", np.zeros((800, 800), "u1"))
    assert jobs() == 1


@pytest.mark.parametrize("inputs", [["in"], ["in/a.png", "in/a_mask.png", "in/b.png", "in/b_mask.png"]])
def test_files_that_serve_other_inputs_are_no_inputs(cli, inputs):
    Path("in").mkdir()
    for name in "ab":
        Image.fromarray(RAMP.astype("u1")).save(f"in/{name}.png")
        Image.fromarray(HOLE).save(f"in/{name}_mask.png")
    Image.fromarray(HOLE | True).save("in/area.png")
    beside = "--mask", "in/{stem}_mask.png", "--within", "in/area.png", "--reference", "in/a.png"
    cli("fill", *inputs, *beside, "--out-dir", "out", "--quality", "fast")
    assert sorted(each.name for each in Path("out").iterdir()) == ["a.png", "b.png"]
