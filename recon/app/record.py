"""A run's report as JSON, and as a line or two for people."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numba
import numpy
import scipy

import recon
from recon.app.report import COUNTS, Report
from recon.priors.parts.query import FoundPart

FORMAT = 1


def opening() -> dict[str, Any]:
    return {"format": FORMAT, "versions": {each.__name__: each.__version__ for each in (recon, numpy, scipy, numba)}}


def findings(report: Report) -> dict[str, Any]:
    return {
        "counts": {name: getattr(report, name) for name in ("observed", *COUNTS, "clipped")},
        "denoised": report.denoised,
        "noise": report.noise,
        "like_counts": report.like_counts,
        "smoothness": report.smoothness,
        "weights": report.weights,
        "dropped_priors": report.dropped_priors,
        "training_error": report.training_error,
        "held_out_error": report.held_out_error,
        "held_out_pixels": report.held_out_pixels,
        "coverage": report.coverage,
        "convergence": {
            "converged": report.converged,
            "steps": [{"beta": beta, "change": change} for beta, change in report.annealing],
        },
        "tiles": report.tiles,
        "reference": None
        if report.reference_gain is None
        else {"gain": report.reference_gain, "edges": report.reference_edges},
        "symmetry": None
        if report.symmetry_axis is None
        else {"axis": report.symmetry_axis, "likeness": report.symmetry_likeness},
        "parts": [asdict(part) for part in report.parts],
    }


def _finite(value: Any) -> Any:
    """JSON has no infinity and no NaN, so they are written as text."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def to_json(record: dict[str, Any], indent: int | None = None) -> str:
    return json.dumps(_finite(record), indent=indent, default=str) + "\n"


def list_parts(parts: Sequence[FoundPart]) -> str:
    counts = Counter(part.name + " (invented)" * part.invented for part in parts)
    return ", ".join(f"{count} x {name}" if count > 1 else name for name, count in counts.items()) or "none found"


def warnings(report: Report, narrowed: bool) -> list[str]:
    """Clipping is news only if the output's type is `narrowed`: any estimate may overshoot the input's own range."""
    causes = {
        f"{report.clipped} values were clipped to the bounds or the range of the output's type": report.clipped
        and narrowed,
        f"{report.huge} pixels are so far larger than the rest that they had no say; if they mark holes, "
        "give their value to --nodata": report.huge,
        "the solver did not converge": not report.converged,
        "the reference did not help, and was not used": report.reference_gain == 0 and not report.reference_edges,
        "the values and their noise look like photon counts; if they are, give --noise poisson": report.like_counts,
    }
    return [f"Warning: {text}." for text, applies in causes.items() if applies]


def _inventions(report: Report, with_parts: bool, with_texture: bool) -> list[str]:
    smooth = report.wide - report.textured
    way_out = (
        ", as --texture had too little to copy from, or other priors knew them"
        if with_texture
        else "; --texture gives them sharp, plausible detail"
    )
    lines = {
        f"The detail of {report.textured} pixels is invented; --no-texture gives the mean instead.": report.textured,
        f"{smooth} pixels in wide holes were filled smoothly{way_out}.": smooth > report.wide / 20,
        f"No part covers a wide hole ({report.wide - report.under_parts} pixels); if one belongs there, "
        "give its box to --place.": with_parts and report.wide > report.under_parts,
    }
    return [line for line, applies in lines.items() if applies]


def summary(report: Report, causes: Sequence[str], with_parts: bool, with_texture: bool, classes: bool) -> list[str]:
    share = report.filled / (report.filled + report.left + report.observed)
    marked = f", marked by {' and '.join(causes)}" if causes else ""
    others = "denoised" if report.denoised else "kept"
    outliers = f", {report.outliers} of them discounted as outliers" if report.outliers else ""
    error = "not measured (too few pixels)" if report.held_out_error is None else f"{report.held_out_error:.3g}"
    left = f" {report.left} pixels stay missing." if report.left else ""
    parts = f"; parts: {list_parts(report.parts)}" if with_parts else ""
    dropped = ", ".join(report.dropped_priors)
    return [
        f"Filled {report.filled} pixels ({share:.1%}){marked}; the others were {others}{outliers}.{left}",
        f"Share of held-back labels guessed wrongly: {error}."
        if classes
        else f"Noise {report.noise:.3g}; held-out error {error}{parts}.",
        *[f"Dropped, as no help on held-back pixels: {dropped}."] * bool(dropped),
        *_inventions(report, with_parts, with_texture) * (not classes),
    ]
