"""Options are read, checked and typed as they are declared."""

import pytest

from recon import InputError
from recon.options import OPTIONS, FileOptions, Settings, checked, kinds


@pytest.mark.parametrize(("text", "size"), [("512M", 2**29), ("1.5GiB", 3 * 2**29), ("2gb", 2**31), ("1000", 1000)])
def test_sizes_count_in_powers_of_two(text, size):
    assert kinds.BYTES.parse(text) == size


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sensitivity": 0.9}, "--sensitivity needs --find-damage"),
        ({"invert_mask": True}, "--invert-mask needs --mask"),
        ({"count": 1}, "--count needs --templates"),
        ({"count": "any"}, "--count needs --templates"),
        ({"adapt": "scale"}, "--adapt needs --templates"),
        ({"scale_range": (1, 2)}, "--scale-range needs --templates"),
        ({"period": 360, "bounds": (0, 1)}, "--period .* does not go with --bounds"),
    ],
)
def test_a_contradiction_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        checked(given, FileOptions)


def test_settings_hold_exactly_the_declared_options():
    assert Settings.__annotations__.keys() == OPTIONS.keys() == checked({}, FileOptions).keys()
