"""Lazy grids, which compute or reorder their pixels when a window is read."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recon.common import Array, Grid, Shape, Window


@dataclass(frozen=True, eq=False)
class Computed:
    """A read-only grid, whose windows are made as they are read."""

    size: Shape
    read: Callable[[Window], Array]

    @cached_property
    def _corner(self) -> Array:
        """The top-left pixel, which shows the grid's type and channels."""
        return self[slice(0, 1), slice(0, 1)]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.size, *self._corner.shape[2:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._corner.dtype

    def __getitem__(self, window: Window) -> Array:
        return self.read(window)

    def __setitem__(self, window: Window, values: Array) -> None:
        raise TypeError("A computed grid is read-only.")


def _through(grid: Grid, function: Callable[[Array], Array], window: Window) -> Array:
    return function(grid[window])


def mapped(grid: Grid, function: Callable[[Array], Array]) -> Computed:
    """Apply `function` lazily. It must work pixel by pixel, and may change the type and the channels."""
    return Computed((grid.shape[0], grid.shape[1]), functools.partial(_through, grid, function))


@dataclass(frozen=True, eq=False)
class Reindexed:
    """A view whose pixel (i, j) is the pixel (rows[i], columns[j]) of `grid`."""

    grid: Grid
    rows: Array
    columns: Array
    margin: int = 0  # Writes to this many columns on the left and on the right are ignored.

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), len(self.columns), *self.grid.shape[2:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.grid.dtype

    def _located(self, window: Window) -> tuple[Window, tuple[Array, ...]]:
        """Return the window of `grid` that holds the pixels of the view's `window`, and their indices in it."""
        rows, columns = self.rows[window[0]], self.columns[window[1]]
        outer = slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)
        return outer, np.ix_(rows - rows.min(), columns - columns.min())

    def __getitem__(self, window: Window) -> Array:
        outer, indices = self._located(window)
        return np.asarray(self.grid[outer][indices])

    def __setitem__(self, window: Window, values: Array) -> None:
        outer, indices = self._located(window)
        pixels = self.grid[outer]
        places = np.arange(len(self.columns))[window[1]]
        own = (places >= self.margin) & (places < len(self.columns) - self.margin)
        pixels[indices[0], indices[1][:, own]] = values[:, own]
        self.grid[outer] = pixels


def channels_of(grid: Grid, channels: int | list[int]) -> Computed:
    """Select channels lazily. A single number also removes the channel axis."""
    return mapped(grid, functools.partial(np.take, indices=channels, axis=2))
