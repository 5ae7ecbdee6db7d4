import pytest

from recon.common import strips


@pytest.mark.parametrize(("channels", "rows"), [(3, 2048), (8, 1024)])
def test_strips_cover_an_image_in_multiples_of_rows(channels, rows):
    edges = [(each.start, each.stop) for each, _ in strips((2500, 1000, channels), 64)]
    assert edges == [(top, min(top + rows, 2500)) for top in range(0, 2500, rows)]
