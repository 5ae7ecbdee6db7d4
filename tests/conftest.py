import compileall
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))  # one each, before recon counts them: its threads would only fight
    os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_sessionstart():
    """Tests start recon a hundred times. Where Python keeps no bytecode by itself, each start would compile it all."""
    compileall.compile_dir(Path(__file__).parents[1] / "recon", quiet=1)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs `recon` in a fresh folder, and checks its exit status."""
    from recon.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
