import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from recon.common import InputError
from recon.faces import landmarks
from recon.faces.networks import Networks

FILE = Path(__file__).parents[2] / "templates" / "face" / "mesh.npz"


@pytest.mark.parametrize(("name", "black"), [("detector", -1), ("mesh", 0)])
def test_each_picture_of_a_batch_gives_what_litert_gives(name, black):
    with np.load(Path(__file__).with_name("litert.npz")) as stored:
        picture, expected = black + (1 - black) / 255 * stored[f"{name}_input"], stored[f"{name}_output"]
    outputs = getattr(Networks.load(FILE), name)(np.stack([picture[::-1], picture]))
    np.testing.assert_allclose(np.concatenate([each[1].ravel() for each in outputs]), expected, rtol=1e-3, atol=5e-3)


def test_networks_are_read_once_and_pickled_as_their_path():
    pickled = pickle.dumps(Networks.load(FILE))
    assert len(pickled) < 1000
    assert pickle.loads(pickled) is Networks.load(FILE)


def test_the_named_groups_are_mirror_partners():
    mirror = Networks.load(FILE).mirror
    assert mirror[landmarks.LEFT_EYE].tolist() == landmarks.RIGHT_EYE
    assert mirror[landmarks.LEFT_EYEBROW].tolist() == landmarks.RIGHT_EYEBROW
    for group in (landmarks.OUTER_LIPS, landmarks.INNER_LIPS, landmarks.NOSE, landmarks.FACE_OVAL):
        assert set(mirror[group]) == set(group)


@pytest.mark.parametrize("length", [0, 3, 100_000])
def test_a_truncated_file_is_named(tmp_path, length):
    (tmp_path / "mesh.npz").write_bytes(FILE.read_bytes()[:length])
    with pytest.raises(InputError, match=r"mesh\.npz: The file is damaged"):
        Networks.load(tmp_path / "mesh.npz")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"mesh\.npz: .* cannot be read"):
        Networks.load(tmp_path / "mesh.npz")


@pytest.mark.parametrize(("change", "message"), [({"kind": "attention"}, "attention"), ({"inputs": ["x"]}, "damaged")])
def test_a_graph_that_cannot_run_is_refused(tmp_path, change, message):
    with np.load(FILE) as archive:
        entries = dict(archive)
    graph = json.loads(entries["graph"].tobytes())
    graph["mesh"]["layers"][3] |= change
    np.savez(tmp_path / "mesh.npz", **entries | {"graph": np.frombuffer(json.dumps(graph).encode(), "u1")})
    with pytest.raises(InputError, match=rf"mesh\.npz: .*{message}"):
        Networks.load(tmp_path / "mesh.npz")
