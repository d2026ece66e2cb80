"""One-dimensional priors as a change of variables.

The sampler works in z = Φ⁻¹(F(x)), F being the prior's distribution function. There every prior
is a unit Gaussian and has no bounds, so a peak against a bound is a peak like any other.
"""

from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.errors import InputError

# Keeps x off a bound, where likelihoods are often singular. The prior holds 1e-12 beyond it.
_EDGE = 7.0


class Priors:
    """Independent priors, given as frozen scipy distributions by parameter name."""

    def __init__(self, distributions: Mapping[str, Any]) -> None:
        self.names = list(distributions)
        self._distributions = list(distributions.values())
        kinds = [distribution.dist.name for distribution in self._distributions]
        self._flat = np.array([kind == "uniform" for kind in kinds], dtype=bool)
        self.normal = np.array([kind == "norm" for kind in kinds], dtype=bool)
        # Uniform in the parameter or in its logarithm, either of which is then linear in Φ(z).
        self.uniform = self._flat | np.isin(kinds, ["loguniform", "reciprocal"])
        self._others = np.flatnonzero(~self._flat & ~self.normal)
        self._origin, self._scale = np.zeros(len(kinds)), np.ones(len(kinds))
        for i, (name, distribution) in enumerate(distributions.items()):
            low, high = distribution.support()
            if kinds[i] == "uniform":
                self._origin[i], self._scale[i] = low, high - low
            elif kinds[i] == "norm":
                self._origin[i], self._scale[i] = _location_and_scale(
                    *distribution.args, **distribution.kwds
                )
            if not (low < high and np.isfinite(self._scale[i])):
                raise InputError(
                    f"params: the prior of {name!r} is improper or has no width, so there is no "
                    "evidence. Give it a finite range, or fix the parameter."
                )

    def __len__(self) -> int:
        return len(self.names)

    def stretched(self, factors: Array, shifts: Array) -> Self:
        """Multiply the widths of Gaussian and uniform priors, and move their centres or minima."""
        other = copy(self)
        other._scale, other._origin = self._scale * factors, self._origin + shifts
        return other

    def to_parameters(self, z: Array) -> Array:
        """x from z, both of shape (points, parameters). Each column of x is contiguous."""
        rows = z.T.copy()
        rows[self._flat] = ndtr(rows[self._flat].clip(-_EDGE, _EDGE))
        for i in self._others:
            rows[i] = self._distributions[i].ppf(ndtr(rows[i].clip(-_EDGE, _EDGE)))
        rows *= self._scale[:, None]
        rows += self._origin[:, None]
        return rows.T

    def to_gaussian(self, x: Array) -> Array:
        """z from x. A point beyond a bound is moved to it."""
        z = (x - self._origin) / self._scale
        for i in self._others:
            z[:, i] = self._distributions[i].cdf(x[:, i])
        z[:, ~self.normal] = ndtri(z[:, ~self.normal].clip(ndtr(-_EDGE), ndtr(_EDGE)))
        return z

    def beyond_reach(self, x: Array) -> Mask:
        """Mark the points so far out in some prior that `to_parameters` is about to clip them."""
        shares = ((x - self._origin) / self._scale).T
        for i in self._others:
            shares[i] = self._distributions[i].cdf(x[:, i])
        return (np.abs(shares[~self.normal] - 0.5) > 0.5 - ndtr(0.5 - _EDGE)).any(axis=0)

    def log_density(self, x: Array) -> Array:
        """Return ln π(x) for points within the bounds."""
        z = ((x - self._origin) / self._scale)[:, self.normal]
        total = -0.5 * (z**2 + np.log(2 * np.pi)).sum(axis=1) - np.log(self._scale).sum()
        for i in self._others:
            total += self._distributions[i].logpdf(x[:, i])
        return total


def _location_and_scale(loc: float = 0.0, scale: float = 1.0) -> tuple[float, float]:
    # A frozen distribution's own mean() and std() take 0.1 ms each.
    return loc, scale
