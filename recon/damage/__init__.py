"""Finding dust, specks and hairs on a scan that has no mask."""
