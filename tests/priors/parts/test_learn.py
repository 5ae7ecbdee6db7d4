"""What is learnt from examples and drawn boxes, on small cases whose answer is known."""

import numpy as np
import pytest
from helpers import field, sample
from PIL import Image

from recon.common import MAX_PARTS, Box, Drawn
from recon.priors.parts import reading
from recon.priors.parts.learn.build import build
from recon.priors.parts.learn.examples import learn
from recon.priors.parts.library import Example, Part


def learnt(pictures):
    return learn("blob", Part(), [Example(each[..., None]) for each in pictures])


def test_the_mean_and_the_modes_are_those_of_the_normalised_examples():
    pictures = [field((6, 8), 1, seed) for seed in range(5)]
    flat = np.array([(each.ravel() - each.mean()) / each.std() for each in pictures])
    mean, modes = np.split(learnt(pictures).planes.reshape(48, -1), [1], axis=1)
    np.testing.assert_allclose(mean[:, 0], flat.mean(0), atol=1e-4)
    np.testing.assert_allclose(modes @ modes.T, np.cov(flat.T), atol=1e-4)


def test_the_taper_ties_mirror_points_only_in_a_symmetric_part():
    half, points = field((20, 10), 1), np.array([-0.4, 0.4, 0.0]) + 0j
    symmetric, lopsided = learnt([np.hstack([half, half[:, ::-1]])]), learnt([field((20, 20), 1)])
    np.testing.assert_allclose(symmetric.taper(points, points), [[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]], atol=0.01)
    np.testing.assert_allclose(lopsided.taper(points, points), np.eye(3), atol=0.01)


@pytest.mark.parametrize(("cells", "variance"), [(24, -1 / 6), (24 / 3**0.5, 0), (4.8, 2 - 1 / 6)])
def test_a_blur_makes_up_the_variance_of_the_pictures_cells(cells, variance):
    point = np.zeros((24, 24, 1), "f4")
    point[12, 12] = 1
    profile = learnt([field((24, 24))]).blur(point, cells).sum((0, 2))
    assert profile @ (np.arange(24) - 12) ** 2 == pytest.approx(variance, rel=0.02, abs=1e-6)


def test_a_part_is_the_child_of_the_smallest_part_around_it():
    boxes = {"house": Box(10, 10, 80, 80), "door": Box(20, 40, 40, 40), "knob": Box(45, 55, 10, 10)}
    library = build([Drawn("a", *each) for each in boxes.items()], lambda _: field((100, 100))[..., None], False)
    assert [part.relation and part.relation.parent for part in library.values()] == [None, "house", "door"]
    np.testing.assert_allclose(library["knob"].relation.place[:3], (0.25, 0, np.log(0.25)), atol=1e-6)


def test_loose_whole_pictures_are_no_parts_but_a_large_thing_on_a_plain_ground_is(tmp_path):
    for name in ("camera", "coins", "rocket", "astronaut"):
        Image.fromarray(sample(name).astype("u1")).save(tmp_path / f"{name}-1.png")
    ring = abs(np.hypot(*np.ogrid[-100:100, -100:100]) - 60) < 20
    Image.fromarray(ring).save(tmp_path / "ring.png")
    assert list(reading.load(tmp_path)) == ["ring"]


def test_very_many_loose_pictures_are_one_part_of_which_a_sample_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_LEARNT", 50)
    for number in range(MAX_PARTS + 1):
        Image.new("L", (6, 6), number).save(tmp_path / f"crop-{number}.png")
    ((name, part),) = reading.read(tmp_path).items()
    assert name == tmp_path.name and 40 < len(part.examples) <= 50
