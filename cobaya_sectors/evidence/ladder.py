"""The proposal for amplitudes u that a sampled scale multiplies, which no single peak describes.

At a fixed scale the model is nearly linear. So it is fitted on a ladder of scales, and a draw takes
the scale from the rungs' Laplace evidences, and u from the Gaussian between two rungs. Precise
data, such as θ*, bend the other parameters' best fit far more than their width as u varies, so each
draw refits them. That shift depends on the scale and u alone, and leaves the Jacobian as it is.

Several integrands share the ladder of the first. On each rung, the Gaussian then has the mean and
the covariance of the sum of theirs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import log_softmax, logsumexp, ndtr, ndtri, softmax

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.evidence import importance
from cobaya_sectors.evidence.importance import Draws, Measured, doubts
from cobaya_sectors.evidence.peaks import Peak
from cobaya_sectors.evidence.target import Integrand, Settings, outlined

# The quantiles of the scale's prior. They reach its ends, where a large signal piles the posterior.
_RUNGS = np.linspace(1e-3, 1 - 1e-3, 16)
# A draw takes its scale from these equal cells, whose ln Z is interpolated between the rungs.
_CELLS = 256
# The share of the draws that take their scale from its prior, whatever the rungs say.
_PRIOR_SHARE = 0.2
# Gauss-Newton steps: on a rung until ln L could gain less than this, and for each draw.
_MOST_STEPS, _SETTLED, _REFITS = 12, 0.02, 2
# On an outline, one more step after a gain this small is well within the range.
_ROUGH = 10.0
_STEP = 1e-5
# The Gaussian is a mixture of these multiples of its width, in these shares.
_WIDTHS, _SHARES = np.array([1.0, 1.3, 2.0]), np.array([24, 7, 1]) / 32
# A pilot corrects a Gaussian that it finds wrong by the second number of its own errors.
_PILOT, _CLEAR = 256, 3.0
# Draws that look for a heavy tail at this precision. A coarser one needs fewer in proportion.
_PROBES, _PROBED_PRECISION = 4096, 0.02
# Below this width in z, times 1 + |z|, a posterior is about 2σ or more from its prior's bounds.
_TIGHT = 0.7
_EDGE = 1e-12


class _Fit(NamedTuple):
    """The Gaussian of each rung, ln of its share of Z, and the most that a step has gained."""

    means: Array
    covariance: Array
    precision: Array
    jacobians: Array
    log_masses: Array
    gain: float


class Ladder:
    """A point holds the scale, its amplitudes and then the others. The Gaussians lack the scale.

    Degeneracies are straight in a tight parameter with a uniform prior, and not in its z. So its
    coordinate is the parameter itself, in the units that z has at the peak.
    """

    def __init__(self, integrands: Sequence[Integrand], peak: Peak) -> None:
        self._integrands, integrand = integrands, integrands[0]
        self.cube_dimension = integrand.dimension + 1
        d, places = integrand.dimension, list(integrand.target.hierarchy)
        uniform = integrand.target.priors.uniform
        tight = uniform & (peak.widths * (1 + np.abs(peak.z)) < _TIGHT)
        # The others follow a parameter that feels its bounds, and not its z, so it is drawn first.
        places += [k for k in range(d) if uniform[k] and not tight[k] and k not in places]
        order = np.concatenate([places, np.delete(np.arange(d), places)])
        self._unsorted, self._others = np.argsort(order), slice(len(places) - 1, None)
        self._loose = (uniform & ~tight)[order]
        self._flat, self._peak = tight[order] & (np.arange(d) > 0), peak.z[order]
        # Of the noise that makes the draws: a pilot may correct what the curvature says.
        self._shift, self._stretch = np.zeros(d - 1), np.ones(d - 1)
        self._unit = np.exp(-(self._peak**2) / 2) / np.sqrt(2 * np.pi)
        start = np.where(self._flat, ndtr(self._peak) / self._unit, self._peak)
        points = np.tile(start, (len(_RUNGS), 1))
        points[:, 0] = ndtri(_RUNGS)
        if integrand.target.outline:
            # A rung may start outside an emulator's range, where its fit would stall at the edge.
            with outlined([integrand]):
                points[:, 1:] = self._settled(points, _ROUGH)[1].means
        at, first = self._settled(points, _SETTLED)
        fits = [first, *(self._fit(each, at) for each in integrands[1:])]
        log_masses = logsumexp([each.log_masses for each in fits], axis=0)
        cells = softmax(np.interp((np.arange(_CELLS) + 0.5) / _CELLS, _RUNGS, log_masses))
        self._masses = (1 - _PRIOR_SHARE) * cells + _PRIOR_SHARE / _CELLS
        means = np.stack([each.means for each in fits], axis=1)
        offsets = means - means.mean(axis=1, keepdims=True)
        covariance = np.mean([each.covariance for each in fits], axis=0)
        covariance += offsets.mT @ offsets / len(fits)
        self._mean = make_interp_spline(_RUNGS, means.mean(axis=1), k=1)
        self._root = make_interp_spline(_RUNGS, np.linalg.cholesky(covariance), k=1)
        # The others' slopes hardly depend on the scale, so those of the likeliest rung serve all.
        best, others = log_masses.argmax(), self._others
        self._slopes = fits[0].jacobians[best, others]
        self._inverse = np.linalg.inv(fits[0].precision[best, others, others])

    def _settled(self, points: Array, tolerance: float) -> tuple[Array, _Fit]:
        """Fit the first integrand on each rung. Return the last step, with its starting points."""
        for _ in range(_MOST_STEPS):
            if (fit := self._fit(self._integrands[0], at := points)).gain < tolerance:
                break
            points = np.column_stack([at[:, 0], fit.means])
        return at, fit

    def _fit(self, integrand: Integrand, points: Array) -> _Fit:
        """Take one Gauss-Newton step from the point of each rung."""
        d, pull = points.shape[1], ~self._flat[1:]
        found = self._residuals(integrand, points[:, None] + _STEP * np.diag(np.arange(d) > 0))
        jacobians = (found[:, 1:] - found[:, :1]) / _STEP
        precision = jacobians @ jacobians.mT + np.eye(d - 1)
        gradient = np.vecdot(jacobians, found[:, :1])
        covariance: Any = np.linalg.inv(precision)
        # Against a bound, the bend of Φ(z) holds a parameter. Without it the steps would overshoot.
        bend = (-gradient * points[:, 1:] * self._loose[1:]).clip(min=0)
        precision += bend[:, None] * np.eye(d - 1)
        gradient += pull * points[:, 1:]
        step = np.linalg.solve(precision, gradient[..., None])[..., 0]
        gain = np.vecdot(step, gradient) / 2
        cost = np.sum(found[:, 0] ** 2, axis=1) + points[:, 1:] ** 2 @ pull
        means = points[:, 1:] - step / np.linalg.norm(step, axis=1, keepdims=True).clip(min=1)
        log_masses = log_softmax(gain - (cost + np.linalg.slogdet(precision)[1]) / 2)
        return _Fit(means, covariance, precision, jacobians, log_masses, gain.max())

    def _to_gaussian(self, points: Array) -> Array:
        z = ndtri((points * self._unit).clip(_EDGE, 1 - _EDGE))
        return np.where(self._flat, z, points)[..., self._unsorted]

    def _residuals(self, integrand: Integrand, points: Array) -> Array:
        """A point without a likelihood gets zeros, which spoil only the proposal."""
        z = self._to_gaussian(points.reshape(-1, points.shape[-1]))
        found = integrand.residuals(z).reshape(*points.shape[:-1], -1)
        return np.where(np.abs(found) < 1e30, found, 0.0)

    def sample(self, cube: Array) -> tuple[Array, Array, Array, Mask]:
        """The first coordinate of `cube` gives the scale, and the second picks a width."""
        edges, others = np.append(0, self._masses.cumsum()), self._others
        quantiles = np.interp(cube[0], edges, np.linspace(0, 1, _CELLS + 1))
        plain = ndtri(cube[2:]).T * _WIDTHS[_SHARES.cumsum()[:-1].searchsorted(cube[1])][:, None]
        noise = self._shift + self._stretch * plain
        between = quantiles.clip(_RUNGS[0], _RUNGS[-1])
        root, amplitudes = self._root(between), slice(others.start)
        centre = self._mean(between) + np.vecdot(root[..., amplitudes], noise[:, None, amplitudes])
        points = np.column_stack([ndtri(quantiles), centre])
        rest, pull = points[:, 1:][:, others], ~self._flat[1:][others]
        for _ in range(_REFITS):
            gradient = self._residuals(self._integrands[0], points) @ self._slopes.T + pull * rest
            rest -= (gradient @ self._inverse).clip(-1, 1)
        rest += np.vecdot(root[:, others, others], noise[:, None, others])

        logs = np.log(_SHARES / _WIDTHS ** noise.shape[1])
        log_ratio = logsumexp(logs - np.vecdot(plain, plain)[:, None] / (2 * _WIDTHS**2), axis=1)
        log_ratio -= np.log(self._stretch).sum()
        log_ratio += np.log(_CELLS * self._masses[edges[1:-1].searchsorted(cube[0])])
        log_ratio -= np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)
        log_ratio += np.sum(np.where(self._flat, self._peak, points)[:, 1:] ** 2, axis=1) / 2
        inside = (np.abs(points * self._unit - 0.5) < 0.5).all(axis=1, where=self._flat)
        z = self._to_gaussian(points[inside])
        return noise[inside].T, z, log_ratio[inside], inside

    def _corrected(self, pilot: Draws) -> bool:
        """Move and widen the noise where a pilot shows a skewed posterior, and tell if it did."""
        if pilot.ess < _PILOT / 16:
            return False
        noise, weights = pilot.joined("t"), pilot.weights / pilot.weights.sum()
        mean, error = weights @ noise, pilot.ess**-0.5
        width = np.sqrt(weights @ (noise - mean) ** 2)
        wrong = np.hypot(mean, np.sqrt(2) * (width - 1).clip(min=0)) > _CLEAR * error
        self._shift = np.where(wrong, mean, 0.0)
        self._stretch = np.where(wrong, width.clip(min=1), 1.0)
        return bool(wrong.any())

    def measure(self, settings: Settings, rng: np.random.Generator) -> list[Measured]:
        integrands = self._integrands
        integrands[0].report("sampling along the scale")
        pilot = Draws.take(integrands, self, _PILOT, 1, rng)
        if self._corrected(importance.pooled(pilot)):
            pilot = Draws.take(integrands, self, _PILOT, 1, rng)
        together = importance.pooled(pilot)
        variance, spread = together.variance, importance.spread_of(pilot, together)
        draws = importance.measure(
            integrands, self, variance, settings, rng, calls_per_draw=1 + _REFITS, spread=spread
        )
        harmless = 0.0
        if any(doubts(each) and not doubts(each, harmless=np.inf) for each in draws):
            # Among few draws, one stray weight looks like a heavy tail. Many more tell them apart.
            count, size = draws[0].replicates.shape
            probes = _PROBES * min(_PROBED_PRECISION / settings.precision, 1)
            more = max(count, int(probes / size))
            if integrands[0].calls + 2 * (1 + _REFITS) * more * size < settings.max_calls:
                extra = Draws.take(integrands, self, size, more, rng)
                draws, harmless = [*map(Draws.__add__, draws, extra)], settings.precision
        return [
            (each, doubts(each, harmless=harmless if each.lnZ_err <= harmless else 0.0))
            for each in draws
        ]
