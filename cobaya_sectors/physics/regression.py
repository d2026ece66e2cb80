"""A smooth function of a few inputs, known at some hundred points: a trend and a Gaussian process.

    y(x) = g(x) [trend(x) + Σ_i w_i k(x, x_i)] @ basis,
    k(x, x_i) = e^{−|x − x_i|²/2} + b e^{−|s(x − x_i)|²/2},

with x in units of the process's lengths (Rasmussen & Williams 2006, ch. 2). The trend is a sum of
chosen monomials. The CMB emulator has many and no process, which is quickest to evaluate. A learned
model has a plane, which alone goes on beyond the range of the x_i, so a change of physics never
fades back into ΛCDM. The factor g is 1, or else linear and zero where the function is known to
vanish. learning/fit.py finds the numbers.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from cobaya_sectors.arrays import Array, Indices

MEMBERS = 16
# The outermost calls lie at this share of the way from the middle of the range to its edge.
FILLED = 0.8


def monomials(x: Array, factors: Indices) -> Array:
    """Returns (points, terms). A column of `factors` lists a term's inputs, padded with −1."""
    padded = np.vstack([x.T, np.ones(len(x))])
    terms = padded[factors[0]]
    for rows in factors[1:]:
        # Terms come in order of falling degree.
        count = np.count_nonzero(rows >= 0)
        terms[:count] *= padded[rows[:count]]
    return terms.T


def plane_factors(inputs: int) -> Indices:
    return np.arange(-1, inputs)[None]


def kernel(x: Array, points: Array, ripple: Array) -> Array:
    """Returns k(x, x_i) as (len(x), len(points)). `ripple` is empty, or holds b and then s."""
    found = _bell(x, points)
    if len(ripple):
        found += ripple[0] * _bell(x * ripple[1:], points * ripple[1:])
    return found


def _bell(x: Array, points: Array) -> Array:
    left = np.column_stack([x, -0.5 * np.vecdot(x, x), np.ones(len(x))])
    right = np.column_stack([points, np.ones(len(points)), -0.5 * np.vecdot(points, points)])
    exponent = left @ right.T
    return np.exp(exponent, out=exponent)


class Solver:
    """Finds the trend, and then the process through what it leaves. Both are linear in the values.

    `noise` is each call's variance, and `process` the kernel between the calls, if there is one.
    """

    def __init__(self, terms: Array, noise: Array, process: Array | None) -> None:
        self._terms, self._noise = terms, noise
        self._to_trend = np.linalg.pinv(terms / np.sqrt(noise)[:, None]) / np.sqrt(noise)
        self._factor = None if process is None else cho_factor(process + np.diag(noise))

    def __call__(self, values: Array) -> tuple[Array, Array]:
        """Returns the trend's coefficients and the w_i, for values of (calls, components)."""
        trend = self._to_trend @ values
        if self._factor is None:
            return trend, values[:0]
        return trend, cho_solve(self._factor, values - self._terms @ trend)

    def misses(self, values: Array) -> Array:
        """Returns by how much each call is missed by the fit to all the others."""
        hat, precision = self._terms @ self._to_trend, np.diag(1 / self._noise)
        if self._factor is not None:
            precision = cho_solve(self._factor, np.eye(len(values)))
        rest = values - hat @ values
        # Leaving a call out of the trend moves what the process sees of every call.
        moved = np.vecdot(precision, hat.T) / (1 - np.diag(hat))
        return (precision @ rest + moved[:, None] * rest) / np.diag(precision)[:, None]


@dataclass(frozen=True, eq=False)
class Regression:
    # x = (inputs − middle) / lengths, and the range is middle ± half_widths.
    middle: Array
    half_widths: Array
    lengths: Array
    points: Array  # (calls, inputs)
    # Each call's variance about the process, over the process's own.
    noise: Array
    factors: Indices  # (degree, terms)
    trend: Array  # (terms, components)
    weights: Array  # (calls, components), or no rows if there is no process
    basis: Array  # (components, outputs)
    # By how much each call is missed when it is left out, scaled to the error at fresh calls.
    misses: Array  # (calls, components)
    # g = gate[0] + inputs @ gate[1:]
    gate: Array
    # The kernel's second term, for small and quick variations with the new parameters.
    ripple: Array

    @classmethod
    def read(cls, arrays: Mapping[str, Any], prefix: str) -> Self:
        """Takes the fields from the arrays of a file, where each is named `prefix.field`."""
        own = {key.removeprefix(f"{prefix}."): value for key, value in arrays.items()}
        # Files that name no monomials have a plane.
        if "plane" in own:
            own |= {"trend": own["plane"], "factors": plane_factors(len(own["middle"]))}
        return cls(**{field.name: own[field.name] for field in fields(cls)})

    def arrays(self, prefix: str) -> dict[str, Any]:
        return {f"{prefix}.{field.name}": getattr(self, field.name) for field in fields(self)}

    def __call__(self, inputs: Array) -> Array:
        """Returns (points, outputs) from (points, inputs)."""
        # The likelihood is zero long before this limit, and would be NaN if the trend overflowed.
        x = np.fmax(np.fmin((inputs - self.middle) / self.lengths, 1e4), -1e4)
        return self._gated(x, self.amplitudes(x)) @ self.basis

    def reach(self, inputs: Array) -> Array:
        """Rates each input from 0 in the middle of the range to 1 at its edge."""
        return abs(inputs - self.middle) / self.half_widths

    def errors(self, inputs: Array) -> Array:
        """Returns (MEMBERS, points, outputs), whose outer products add up to the covariance."""
        x = (inputs - self.middle) / self.lengths
        return self._gated(x, self.amplitude_errors(x)) @ self.basis

    def amplitudes(self, x: Array) -> Array:
        """Returns the factor of each row of `basis`, before g, as (points, components)."""
        return self._sum(x, self.trend, self.weights)

    def amplitude_errors(self, x: Array) -> Array:
        """Returns the jackknife's: what leaving out each call changes, summed with random signs."""
        return self._sum(x, *self._members)

    def _sum(self, x: Array, trend: Array, weights: Array) -> Array:
        values = monomials(x, self.factors) @ trend
        if len(self.weights):
            edge = self.half_widths / self.lengths
            values += kernel(np.clip(x, -edge, edge), self.points, self.ripple) @ weights
        return values

    def _gated(self, x: Array, values: Array) -> Array:
        offset, slopes = self.gate[0] + self.middle @ self.gate[1:], self.lengths * self.gate[1:]
        return values * (offset + x @ slopes)[:, None]

    @cached_property
    def _members(self) -> tuple[Array, Array]:
        x, count = self.points, len(self.points)
        process = kernel(x, x, self.ripple) if len(self.weights) else None
        signs = np.random.default_rng(count).choice([-1, 1], (MEMBERS, count, 1))
        solver = Solver(monomials(x, self.factors), self.noise, process)
        trends, weights = zip(*map(solver, signs * self.misses / MEMBERS**0.5), strict=True)
        return np.array(trends), np.array(weights)
