"""A mixture of Student-t distributions, which can follow any posterior of a few parameters.

Arrays of points have the shape (dimension, points).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import gammaincinv, gammaln, ndtri, softmax

from cobaya_sectors.arrays import Array
from cobaya_sectors.weights import effective_size

# The degrees of freedom exceed the dimension by this. A Gaussian posterior then loses under a
# quarter of its draws to the heavy tails, in any dimension.
_EXTRA_FREEDOM = 4
# More components cost more time than the likelihood calls that they save.
_MOST_COMPONENTS = 48
# Each fit starts from the last one, so a few steps of expectation-maximisation are enough.
_FIT_STEPS = 4
# Whitened coordinates in one piece of work: few enough to stay in the processor's cache.
_CACHED = 2**16


def free_numbers(dimension: int) -> int:
    """Return how many numbers define one component: its share, mean and covariance."""
    return (dimension + 1) * (dimension + 2) // 2


@dataclass(frozen=True, eq=False)
class Mixture:
    """The `shares` of the components sum to 1, and the `covariances` are their scale matrices."""

    shares: Array
    means: Array
    covariances: Array

    @classmethod
    def of(cls, parts: Sequence[tuple[float, Self]]) -> Self:
        """Join mixtures, each with its relative weight."""
        shares = np.concatenate([weight * part.shares for weight, part in parts])
        means = np.concatenate([part.means for _, part in parts])
        return cls(shares / shares.sum(), means, np.concatenate([p.covariances for _, p in parts]))

    @property
    def dimension(self) -> int:
        return self.means.shape[1]

    @cached_property
    def _factors(self) -> Array:
        return np.asarray(np.linalg.cholesky(self.covariances), dtype=float)

    @cached_property
    def _whiteners(self) -> Array:
        """Return, for each component, the matrix that takes (point, 1) to unit noise."""
        inverse = np.linalg.inv(self._factors)
        return np.concatenate([inverse, -inverse @ self.means[:, :, None]], axis=2)

    @cached_property
    def _log_heights(self) -> Array:
        return np.log(self.shares) - np.log(self._factors.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def _squared_radii(self, points: Array) -> Array:
        """Return the squared distances in each component's widths, as (components, points)."""
        count, d = self.means.shape
        whiteners = self._whiteners.reshape(count * d, d + 1)
        points = np.vstack([points, np.ones(points.shape[1])])
        radii = np.empty((count, points.shape[1]))
        step = max(_CACHED // (count * d), 64)
        for start in range(0, points.shape[1], step):
            noise = (whiteners @ points[:, start : start + step]).reshape(count, d, -1)
            np.einsum("kin,kin->kn", noise, noise, out=radii[:, start : start + step])
        return radii

    def log_density(self, points: Array) -> Array:
        d = self.dimension
        freedom = d + _EXTRA_FREEDOM
        logs = np.log(1 + self._squared_radii(points) / freedom)
        logs *= -(freedom + d) / 2
        logs += self._log_heights[:, None]
        largest = logs.max(axis=0)
        logs -= largest
        total = np.exp(logs.clip(min=-100, out=logs), out=logs).sum(axis=0)
        constant = (
            gammaln((freedom + d) / 2) - gammaln(freedom / 2) - d / 2 * np.log(freedom * np.pi)
        )
        return np.log(total) + largest + constant

    def draw(self, cube: Array) -> Array:
        """Return points from those of a unit cube with two more dimensions than the mixture."""
        half = (self.dimension + _EXTRA_FREEDOM) / 2
        points = ndtri(cube[1:-1]) * np.sqrt(half / gammaincinv(half, cube[-1]))
        picks = np.searchsorted(self.shares.cumsum()[:-1], cube[0])
        for k in np.unique(picks):
            mine = picks == k
            points[:, mine] = self._factors[k] @ points[:, mine] + self.means[k, :, None]
        return points

    def flattened(self) -> Self:
        """Return it with more draws for light components, whose mass is the least certain."""
        return replace(self, shares=0.8 * self.shares + 0.2 / len(self.shares))

    def around(self, points: Array) -> Self:
        """Return a component at each point, with half the widths of the one nearest to it."""
        nearest = (self._log_heights[:, None] - self._squared_radii(points) / 2).argmax(axis=0)
        shares = np.full(len(nearest), 1 / len(nearest))
        return type(self)(shares, points.T, self.covariances[nearest] / 4)

    def fitted(self, points: Array, weights: Array) -> Self:
        """Return it fitted to weighted points, with as many components as they can determine."""
        weights = weights / weights.sum()
        each = 20 + 4 * free_numbers(self.dimension)
        wanted = int(np.clip(effective_size(weights) / each, 1, _MOST_COMPONENTS))
        mixture = self._stepped(points, weights, min(2 * wanted, _MOST_COMPONENTS))
        mixture = mixture._split(wanted - len(mixture.shares))
        for _ in range(_FIT_STEPS - 1):
            mixture = mixture._stepped(points, weights, _MOST_COMPONENTS)
        return mixture

    def _split(self, count: int) -> Self:
        """Return it with its `count` heaviest components halved along their longest axes."""
        heaviest = np.argsort(-self.shares)[: max(count, 0)]
        shares, means, covariances = self.shares.copy(), self.means.copy(), self.covariances.copy()
        variances, axes = np.linalg.eigh(covariances[heaviest])
        shift = 0.7 * np.sqrt(variances[:, -1:]) * axes[:, :, -1]
        shares[heaviest] /= 2
        means[heaviest] += shift
        covariances[heaviest] -= shift[:, :, None] * shift[:, None, :]
        return type(self)(
            np.concatenate([shares, shares[heaviest]]),
            np.concatenate([means, means[heaviest] - 2 * shift]),
            np.concatenate([covariances, covariances[heaviest]]),
        )

    def _stepped(self, points: Array, weights: Array, most: int) -> Self:
        """Return it after one step of expectation-maximisation, without starved components."""
        d = self.dimension
        logs = self._log_heights[:, None] - self._squared_radii(points) / 2
        owned = softmax(np.maximum(logs, logs.max(axis=0) - 50), axis=0) * weights
        shares = owned.sum(axis=1)
        counts = shares / weights.dot(weights)
        kept = np.argsort(-shares)[: np.clip(np.count_nonzero(counts > d + 2), 1, most)]
        owned, shares, counts = owned[kept] / shares[kept, None], shares[kept], counts[kept]
        means = owned @ points.T
        covariances = np.empty((len(kept), d, d))
        for k, (mean, own) in enumerate(zip(means, owned, strict=True)):
            offsets = points - mean[:, None]
            covariances[k] = (offsets * own) @ offsets.T
        # Correlations that the points do not bear out are noise, and cost efficiency.
        diagonal = covariances * np.eye(d) + 1e-30 * np.eye(d)
        evidence = counts * (np.linalg.slogdet(diagonal)[1] - np.linalg.slogdet(covariances)[1])
        noise = (d * (d - 1) / np.maximum(evidence, d * d)) ** 3
        covariances += noise[:, None, None] * (diagonal - covariances)
        # The old shape counts as a few points, so that no component collapses onto its draws.
        old = self.covariances[kept]
        change = np.trace(np.linalg.solve(old, covariances), axis1=1, axis2=2) / d
        memory = ((d + 1) / (counts + d + 1))[:, None, None]
        covariances += memory * (old * change.clip(1e-3, 1)[:, None, None] - covariances)
        covariances += 1e-12 * covariances * np.eye(d)
        return type(self)(shares / shares.sum(), means, covariances)
