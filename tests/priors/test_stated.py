"""The user's own terms in `recon.fill`."""

import numpy as np
import pytest
from helpers import camera, rms, sample, thin, with_hole

import recon
from recon.concepts import Concept, Laplacians


@pytest.mark.parametrize("quality", ["fast", "balanced"])
def test_an_or_of_templates_finds_the_right_one_in_any_units(quality):
    truth, wrong = camera() * 1e-4 + 7, sample("coins")[:96, :96] * 1e-4
    either = Concept(wrong, Laplacians(l1=5.0)) | Concept(truth - 3, Laplacians(l1=5.0))
    result = recon.fill(thin(truth, 0.1), priors=[either], quality=quality)
    assert rms(result.image, truth) < 0.05 * truth.std() and "priors[0]" not in result.report.dropped_priors


def test_a_term_holds_where_it_has_weight_even_beside_the_data():
    holed = with_hole(camera(), 30, 30, 12, 12)
    result = recon.fill(holed, priors=[Concept(77.0, Laplacians(np.isnan(holed) * 100.0))])
    assert np.abs(result.image[np.isnan(holed)] - 77).max() < 1


def test_colour_templates_have_their_channels_first():
    truth = sample("astronaut", "RGB")[:64, :80]
    holed = thin(truth, 0.2)
    holed[10:30, :, 1] = np.nan  # so that the channels are filled apart
    result = recon.fill(holed, priors=[Concept(truth.transpose(2, 0, 1), Laplacians(l1=1.0))], quality="fast")
    assert rms(result.image, truth) < 1
    with pytest.raises(recon.InputError, match=r"priors\[0\] does not fit an image of shape \(3, 64, 80\)"):
        recon.fill(holed, priors=[Concept(truth, Laplacians(l1=1.0))], quality="fast")


def test_a_harmful_term_is_dropped():
    sparse = thin(camera(), 0.2)
    result = recon.fill(sparse, priors=[Concept(0.0, Laplacians(1.0))], quality="fast")
    assert result.report.dropped_priors == ("priors[0]",)
    np.testing.assert_array_equal(result.image, recon.fill(sparse, quality="fast").image)


@pytest.mark.parametrize(
    ("prior", "message"), [("smooth", "Term, not str"), (Concept(np.nan, Laplacians(1.0)), "finite")]
)
def test_what_is_no_sound_term_is_refused(prior, message):
    with pytest.raises(recon.InputError, match=message):
        recon.fill(thin(camera(32), 0.5), priors=[prior])
