"""What every prior owes the loop, and the manual's recipe for a new one."""

import importlib
import pickle
import pkgutil
import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, camera, rms, sample, thin, with_hole

import recon
from recon.concepts import Concept, Laplacians
from recon.grids.masked import MaskedImage
from recon.grids.windows import whole
from recon.model.bands import Bands
from recon.model.inputs import Companion, Context, Role
from recon.model.meaning import Meaning
from recon.model.prior import Expert, Member, Prior, Validation
from recon.model.sample import Sample
from recon.model.solve import Model, solve
from recon.model.source import Noise, Source
from recon.native.mapper import here
from recon.options import Options, checked
from recon.priors import candidates, presets
from recon.priors.examples.expert import ExampleWindows
from recon.priors.others.edges import Edges
from recon.selection.validation import validation_pixels


@pytest.fixture(scope="module")
def setting():
    """Every preset, fitted on a picture to which all of them apply."""
    rows, columns = np.indices(sample("portrait").shape)
    truth = sample("portrait") + 40 * np.cos(0.9 * rows + 0.3 * columns)
    bands = Bands.of(MaskedImage(with_hole(thin(truth, 0.3, 3), 18, 42, 24, 20)[..., None]), [0])
    source, frame = Source(bands, Noise((1.0,), np.array([0.05]))), Sample((whole(bands.shape),))
    reference = Companion("reference", MaskedImage(truth[..., None]), Role.REFERENCE)
    terms = (Concept(truth, Laplacians(0, 0.1)) | Concept(-truth, Laplacians(0, 0.1)),)
    options = {"symmetry": "left-right", "texture": True, "templates": "face", "count": 1}
    settings = checked(options | {"place": {"face": (15, 33, 62, 69)}}, Options)
    context = Context(source, settings, Meaning(), 10**6, here, (reference,), terms=terms)
    priors = [each.cropped(frame) for each in candidates.prepared(context)]
    seen = source.read(whole(bands.shape))
    held, first = validation_pixels(seen, seen.known), (Member(priors[0]),)
    validation = Validation(
        seen.without(held), held, seen.values[:, held], first, solve(Model(seen.without(held), first)).image
    )
    windows = ExampleWindows.of([truth[..., None] / 255], bands, settings)  # the face's examples lack the stripes
    fitted = {kind: each.fit(validation) for kind, each in {type(each): each for each in (*priors, windows)}.items()}
    edges = replace(next(each for each in priors if isinstance(each, Edges)), mixing=np.full((1, 1), 0.1))
    return seen, validation.image, {kind: each.cropped(frame) for kind, each in (fitted | {Edges: edges}).items()}


def every_prior():
    modules = [
        importlib.import_module(each.name) for each in pkgutil.walk_packages(recon.priors.__path__, "recon.priors.")
    ]
    found = {each for module in modules for each in vars(module).values() if isinstance(each, type)}
    return sorted((each for each in found if issubclass(each, Prior) and ".priors." in each.__module__), key=str)


@pytest.mark.parametrize("kind", every_prior(), ids=lambda kind: kind.__name__)
def test_contract(setting, kind):
    seen, h, fitted = setting
    assert kind in fitted, "give `setting` the option that switches it on"
    prior, before = fitted[kind], (h.copy(), seen.values.copy(), seen.weight.copy())
    hot = prior.answer(seen, h, 0.1, None)
    cold = prior.answer(seen, h, 1.0, hot.state)
    travelled = pickle.loads(pickle.dumps(prior))  # as to a worker; no state may hide in a prior
    again = travelled.answer(seen, h, 1.0, travelled.answer(seen, h, 0.1, None).state)
    assert all(map(np.array_equal, before, (h, seen.values, seen.weight)))
    concepts = cold.term.concepts(h, 1.0)
    assert cold.solved and (concepts or cold.image is not None)
    if cold.image is not None:
        assert isinstance(prior, Expert) and np.isfinite(cold.image).all() and cold.image.shape == h.shape
        assert np.broadcast_to(cold.weight, seen.shape).min() >= 0 and np.any(cold.weight)
        np.testing.assert_allclose(cold.image, again.image, rtol=1e-4, atol=1e-6)
    u, v = np.random.default_rng(0).standard_normal((2, *seen.shape))
    for concept, twin in zip(concepts, again.term.concepts(h, 1.0), strict=True):
        apply = concept.operator.apply
        assert np.isfinite(np.broadcast_to(concept.template, h.shape)).all()
        np.testing.assert_allclose(concept.gradient(h), twin.gradient(h), rtol=1e-4, atol=1e-6)
        assert np.vdot(u, apply(v)) == pytest.approx(np.vdot(apply(u), v), rel=1e-6, abs=1e-9)
        assert np.vdot(u, apply(u)) >= 0
    assert all(
        cue.usual > 0 and cue.plane.shape == h.shape and (cue.is_guess or cue.plane.min() >= 0) for cue in cold.cues
    )
    assert all(
        doubt.variance.min() >= 0 and 0 <= doubt.share.min() <= doubt.share.max() <= 1 for doubt in cold.local_variances
    )
    assert all(mask.dtype == bool and mask.shape == seen.shape for mask in cold.marks.values())


def test_a_prior_added_by_the_manuals_recipe_is_used_or_dropped(monkeypatch):
    recipe = (ROOT / "docs" / "architecture.md").read_text().partition("## Adding a prior")[2]
    exec(re.search(r"```python\n(.*?)```", recipe, re.DOTALL)[1], module := {"__name__": "recipe"})
    striped = np.tile(np.random.default_rng(0).uniform(0, 255, (80, 1)), 80)
    plain = recon.fill(thin(striped, 0.2), quality="fast")
    monkeypatch.setattr(presets, "PRIORS", [*presets.PRIORS, module["Rows"]])
    result = recon.fill(thin(striped, 0.2), quality="fast")
    assert result.report.weights["rows"] > 0.9 and rms(result.image, striped) < 0.1 * rms(plain.image, striped)
    assert result.report.findings == {"empty_rows": 0}
    assert recon.fill(thin(camera(), 0.2), quality="fast").report.dropped_priors == ("rows",)
