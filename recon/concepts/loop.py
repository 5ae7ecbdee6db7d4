"""Annealed EM on terms."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from recon.common import Array, InputError
from recon.concepts.schemes import EM, Scheme
from recon.concepts.terms import Term

MAX_HALVINGS = 50  # A step that raises the energy is halved at most this often. By then it is lost in rounding.
ROUNDING = 1e-14  # The energy may rise by this fraction of itself, which is only rounding error.


@dataclass(frozen=True, eq=False)
class Step:
    """The image after one E-step and one M-step."""

    h: Array
    beta: float
    energy: float
    change: float  # The largest change of a pixel that the step asked for, before relaxation.
    converged: bool  # The step's equations were solved, and it changed no pixel by more than the tolerance.
    solved: bool  # The step's equations were solved to the tolerance.


def anneal(
    model: Term,
    start: Array,
    schedule: Iterable[float] = (1.0,),
    *,
    scheme: Scheme = EM(),  # noqa: B008  (frozen)
    relaxation: float = 1.0,
    steps: int = 100,
    tolerance: float = 1e-6,
) -> Iterator[Step]:
    """Iterate Eq. 136 from `start`, at each β of `schedule` until it converges or has taken `steps` steps.

    `relaxation` is η. A step that would raise the energy is halved until it does not.
    """
    h = np.asarray(start, "f8")
    if h.ndim not in (2, 3):
        raise InputError(f"The start has shape {h.shape}, not (height, width) or (channels, height, width).")
    for beta in schedule:
        if not beta > 0:
            raise InputError(f"β must be positive, not {beta}.")
        energy = model.energy(h, beta)
        for _ in range(steps):
            proposal = scheme._propose(model.concepts(h, beta), h, tolerance)
            move = proposal.x - h
            change = float(max(move.max(), -move.min()))
            h, energy = _descend(model, h, relaxation * move, beta, energy)
            converged = proposal.converged and change <= tolerance
            yield Step(h, beta, energy, change, converged, proposal.converged)
            if converged:
                break


def _descend(model: Term, h: Array, move: Array, beta: float, energy: float) -> tuple[Array, float]:
    """Return `h` after as much of the `move` as does not raise its `energy`, and the new energy."""
    for halving in range(MAX_HALVINGS):
        moved = h + move / 2**halving
        new_energy = model.energy(moved, beta)
        if new_energy <= energy + ROUNDING * abs(energy):
            return moved, new_energy
    return h, energy
