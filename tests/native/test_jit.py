"""What keeps start-up short."""

import os
import subprocess
import sys

import numba
import pytest
from helpers import SAMPLES


def python(script, **options):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_later_fill_loads_neither_the_compiler_nor_scipy(tmp_path):
    script = f"""
import sys
from recon.cli import main
main(["fill", {str(SAMPLES / "camera-sparse.png")!r}, "-o", "out.png", "--overwrite"], standalone_mode=False)
main(["fill", "out.png", "--hole", "130,25,55,52", "-o", "hole.png", "--overwrite"], standalone_mode=False)
print(*sys.modules)
"""
    loaded = set(python(script, cwd=tmp_path).split())
    if "numba.np.arraymath" in loaded:  # That may have been the first fill.
        loaded = set(python(script, cwd=tmp_path).split())
    assert "numba" in loaded
    assert not loaded & {"numba.np.arraymath", "scipy.linalg", "scipy.ndimage", "scipy.fft", "matplotlib", "rasterio"}


def test_no_input_compiles_a_kernel_a_second_time():
    script = """
import gc, numba, numpy as np, recon
rng = np.random.default_rng(0)
for shape, keep in [((40,), 0.5), ((40, 1), 0.5), ((50, 60), 0.3), ((50, 60, 3), 0.05), ((50, 60), 0.95)]:
    for dtype, order, quality in [("u1", "C", "fast"), ("f8", "F", "balanced")]:
        image = np.array(rng.random(shape).cumsum(0), dtype, order=order)
        image.flags.writeable = False
        recon.fill(image, rng.random(shape[:2]) > keep, quality=quality, uncertainty=True, outliers=True)
kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
print(max(len(each.signatures) for each in kernels if each.py_func.__module__.startswith("recon.")))
"""
    assert python(script).split() == ["1"]


def test_the_cache_notices_an_edit_to_a_helper_in_another_file(tmp_path):
    (tmp_path / "outer.py").write_text(
        "from inner import inner\nfrom recon.native.jit import kernel\n@kernel\ndef outer(): return inner()"
    )
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    for number in "12":
        source = f"from recon.native.jit import helper\n@helper\ndef inner(): return {number}"
        (tmp_path / "inner.py").write_text(source)
        assert python("import outer; print(outer.outer())", cwd=tmp_path, env=environment).strip() == number


def test_an_upgrade_under_a_running_process_does_not_cache_the_old_kernel(tmp_path):
    (tmp_path / "outer.py").write_text(
        "from inner import inner\nfrom recon.native.jit import kernel\n@kernel\ndef outer(): return inner()"
    )
    (tmp_path / "inner.py").write_text("from recon.native.jit import helper\n@helper\ndef inner(): return 1")
    upgrade = "import pathlib; p = pathlib.Path('inner.py'); p.write_text(p.read_text()[:-1] + '2')"
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    runs = [python(f"import outer; {upgrade}; print(outer.outer())", cwd=tmp_path, env=environment) for _ in range(2)]
    assert [each.strip() for each in runs] == ["1", "2"]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_means_compiling_again(tmp_path, suffix):
    (tmp_path / "seven.py").write_text("from recon.native.jit import kernel\n@kernel\ndef seven(): return 7")
    script = "import seven; print(seven.seven(), len(seven.seven.stats.cache_hits))"
    python(script, cwd=tmp_path)
    (damaged,) = tmp_path.rglob(f"*.{suffix}")
    damaged.write_bytes(b"")
    assert [python(script, cwd=tmp_path).split() for _ in range(2)] == [["7", "0"], ["7", "1"]]


@pytest.mark.skipif(numba.version_info.short < (0, 68), reason="it goes by the files' dates, as docs/cli.md says")
def test_a_kept_cache_serves_a_new_install_at_the_same_path(tmp_path):
    environment, hits = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}, []
    for installed in (1e9, 2e9):
        (tmp_path / "seven.py").write_text("from recon.native.jit import kernel\n@kernel\ndef seven(): return 7")
        os.utime(tmp_path / "seven.py", (installed, installed))
        script = "from seven import seven; seven(); print(len(seven.stats.cache_hits))"
        hits += python(script, cwd=tmp_path, env=environment).split()
    assert hits == ["0", "1"]


def test_a_failed_save_leaves_no_older_kernel_in_force(tmp_path):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    failing = "from numba.core import caching; caching.IndexDataCacheFile._save_data = None; "
    answers = []
    for number, start in ((7, ""), (88, failing), (88, "")):
        source = f"from recon.native.jit import kernel\n@kernel\ndef number(): return {number}"
        if not answers or start:
            (tmp_path / "one.py").write_text(source)
        answers.append(int(python(f"{start}import one; print(one.number())", cwd=tmp_path, env=environment)))
    assert answers == [7, 88, 88]
