import os

import numpy as np
import pytest
from helpers import sample
from PIL import Image

from recon.io import cache
from recon.priors.parts import reading


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda name: tmp_path / "cache" / name)
    return tmp_path / "cache" / "recon"


def test_a_value_is_made_once_unless_its_entry_is_damaged(folder):
    assert cache.remembered("a", lambda: b"first" * 50) == cache.remembered("a", lambda: b"second") == b"first" * 50
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"first", b"worst", 1))
    assert cache.remembered("a", lambda: b"third") == cache.remembered("a", lambda: b"fourth") == b"third"


def test_a_cache_that_cannot_be_written_is_passed_over(folder):
    folder.parent.write_text("a file, where a folder should be")
    assert [cache.remembered("a", lambda each=each: each) for each in (1, 2)] == [1, 2]


def test_the_entries_that_were_used_longest_ago_go(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    for age, key in enumerate("ab"):
        cache.remembered(key, lambda: bytes(1000))
        os.utime(folder / f"{key}.zip", (age, age))
    for key in "ac":
        cache.remembered(key, lambda: bytes(1000))
    assert sorted(each.stem for each in folder.iterdir()) == ["a", "c"]


def test_templates_are_learnt_again_only_if_their_content_changes(tmp_path, monkeypatch):
    def planes():
        reading._loaded.cache_clear()
        return reading.load(tmp_path / "parts")["coin"].planes

    (tmp_path / "parts").mkdir()
    path, coin = tmp_path / "parts" / "coin.bmp", sample("coins")[25:85, 15:75].astype("u1")
    Image.fromarray(coin).save(path)
    first, stamp = planes(), path.stat().st_mtime_ns
    Image.fromarray(coin[::-1]).save(path)
    os.utime(path, ns=(stamp, stamp))
    np.testing.assert_allclose(planes(), first[::-1], atol=1e-4)
    Image.fromarray(coin).save(path)
    monkeypatch.setattr(reading, "_learnt", lambda directory: pytest.fail("learnt again"))
    np.testing.assert_array_equal(planes(), first)
