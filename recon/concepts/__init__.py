"""Quadratic concepts, their combinations, and the loop that solves them. This package is public.

An image `h` has shape (height, width), or (channels, height, width) with one operator for all channels.
A signal is an image one pixel high. Equation numbers are those of Lemm (1998).
"""

from recon.concepts.loop import Step, anneal
from recon.concepts.operators import Laplacians, Mirror, Operator
from recon.concepts.schemes import EM, Gaussian, Gradient
from recon.concepts.terms import And, Concept, Or, Product, Term

__all__ = [
    "EM",
    "And",
    "Concept",
    "Gaussian",
    "Gradient",
    "Laplacians",
    "Mirror",
    "Operator",
    "Or",
    "Product",
    "Step",
    "Term",
    "anneal",
]
