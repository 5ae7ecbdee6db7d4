"""A grid seen through a function."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recon.common import Array, Grid, Window


@dataclass(frozen=True, eq=False)
class Mapped:
    """`function` works pixel by pixel, and may change the type and the channels. It is applied to each window read."""

    grid: Grid
    function: Callable[[Array], Array]

    @cached_property
    def _corner(self) -> Array:
        return self[slice(0, 1), slice(0, 1)]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.grid.shape[:2], *self._corner.shape[2:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._corner.dtype

    def __getitem__(self, window: Window) -> Array:
        return self.function(self.grid[window])

    def __setitem__(self, window: Window, values: Array) -> None:
        raise TypeError("A mapped grid is read-only.")


def channels_of(grid: Grid, channels: list[int]) -> Mapped:
    return Mapped(grid, functools.partial(np.take, indices=channels, axis=2))
