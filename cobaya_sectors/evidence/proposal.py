"""The proposal for one plain peak: a heavy-tailed bent Gaussian, and a little of the prior.

The prior's share bounds the weights by L_max / (share × Z), so their variance is always finite.

To follow a curved degeneracy, each coordinate is a quadratic in those before it, plus noise:

    y_k = c_k · terms(h_1 … h_{k−1}) + σ_k exp(γ_k · h) ε_k

The map from ε is triangular, so its Jacobian is the product of the widths. The h are the
parameters, whitened. Under a uniform prior the parameter is Φ(z), and degeneracies are simple in
it and not in z. So y_k is that parameter too, unless a bound shapes the posterior; then it is z_k.

Arrays here have the shape (dimension, points).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtrtri
from scipy.special import ndtr, ndtri

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.evidence.peaks import Peak
from cobaya_sectors.weights import effective_size, tempered

Order = NDArray[np.intp]

# Beyond this many widths the bend stops growing, so that squares of squares cannot run away.
_CLIP = 5.0
# A term other than the linear ones must exceed its sampling variance by this factor to be kept.
_SIGNIFICANCE = 2.0
# The variance of ln|ε| for a unit Gaussian.
_LOG_NOISE_VARIANCE = np.pi**2 / 8
# The peak is a mixture of these multiples of its width. The tails are like a Student-t's, but a
# draw needs no slow inverse distribution function. The shares are in 128ths, so that a Sobol net
# gives each exactly its due.
_SCALES = np.array([1.0, 1.4, 2.4])
_SHARES = np.array([95, 24, 8]) / 128
_PRIOR_SHARE = 1 / 128


def _terms_before(k: int) -> int:
    """The terms are 1, then for each k: h_k and its products with h_0 … h_k."""
    return (k + 1) * (k + 2) // 2


@cache
def _layout(dimension: int) -> tuple[Mask, Order]:
    """Return the terms that each coordinate may use, and the rows of the linear terms."""
    counts = np.array([_terms_before(k) for k in range(dimension)])
    return np.arange(counts[-1])[:, None] < counts, counts[:-1]


def _blank_terms(dimension: int, points: int) -> Array:
    terms = np.empty((_terms_before(dimension - 1), points))
    terms[0] = 1
    return terms


def _add_terms(terms: Array, k: int, h: Array, limited: Array) -> None:
    row = _terms_before(k)
    terms[row] = h
    np.multiply(limited[: k + 1], limited[k], out=terms[row + 1 : row + k + 2])


def _all_terms(h: Array) -> tuple[Array, Array]:
    """Return the terms, and h within its reach."""
    terms, limited = _blank_terms(*h.shape), h.clip(-_CLIP, _CLIP)
    for k in range(len(h) - 1):
        _add_terms(terms, k, h[k], limited)
    return terms, limited


def _parameters(z: Array, uniform: Mask) -> Array:
    x = z.copy()
    x[uniform] = ndtr(z[uniform])
    return x


def _log_slope(z: Array) -> Array:
    """Return ln dΦ/dz, where Φ is the cumulative distribution of a unit Gaussian."""
    return -0.5 * (z * z + np.log(2 * np.pi))


def _inverse_factor(covariance: Array) -> Array:
    """Return L⁻¹ for C = LLᵀ. A jitter keeps samples that span too few directions from failing."""
    jitter = np.diag(1e-12 * covariance.diagonal() + 1e-40)
    return dtrtri(np.linalg.cholesky(covariance + jitter), lower=True)[0]


def _trust(estimates: Array, variance: Array | float) -> Array:
    return (1 - _SIGNIFICANCE * variance / (estimates**2 + 1e-100)).clip(min=0)


def _regress(
    y: Array, terms: Array, allowed: Mask, linear: Order, weights: Array, per_term: float
) -> tuple[Array, Array]:
    """Coefficients and widths for each row of y. The terms are nested, so one factor serves all.

    The fit absorbs the share `per_term` of the noise for each term it is given.
    """
    mean = y @ weights
    y = y - mean[:, None]
    weighted = terms * weights
    orthonormaliser = _inverse_factor(weighted @ terms.T + 1e-10 * np.eye(len(terms)))
    amplitudes = orthonormaliser @ (weighted @ y.T) * allowed
    total = y**2 @ weights
    unexplained = np.maximum(total - (amplitudes**2).sum(axis=0), 1e-9 * total + 1e-30)
    unexplained /= np.maximum(1 - per_term * allowed.sum(axis=0), 0.1)
    trust = _trust(amplitudes, per_term * unexplained)
    trust[linear] = 1
    coefficients = orthonormaliser.T @ (amplitudes * trust)
    coefficients[0] += mean
    return coefficients, np.sqrt(unexplained)


@dataclass(frozen=True, eq=False)
class BentGaussian:
    # The order of the coordinates, which all other fields follow.
    order: Order
    uniform: Mask
    # Where y is Φ(z).
    bounded: Mask
    # h = whitener @ (parameters − centre)
    centre: Array
    whitener: Array
    coefficients: Array
    widths: Array
    # γ, for a funnel.
    flare: Array | None = None

    @classmethod
    def straight(cls, mean: Array, precision: Array, uniform: Mask) -> Self:
        # The most tightly held coordinates come last, as functions of the loose ones.
        order = np.argsort(precision.diagonal())
        mean, uniform = mean[order], uniform[order]
        factor = np.linalg.cholesky(np.linalg.inv(precision[order][:, order]))
        slope = np.where(uniform, np.exp(_log_slope(mean.clip(-7, 7))), 1.0)
        whitener = dtrtri(factor, lower=True)[0] / slope
        bounded = uniform & (factor.diagonal() * (1 + np.abs(mean)) < 0.3)
        factor *= np.where(bounded, slope, 1.0)[:, None]
        centre = _parameters(mean, uniform)
        allowed, linear = _layout(len(mean))
        coefficients = np.zeros(allowed.shape)
        coefficients[0] = np.where(bounded, centre, mean)
        coefficients[linear] = factor.T[:-1]
        coefficients *= allowed
        return cls(order, uniform, bounded, centre, whitener, coefficients, factor.diagonal())

    @classmethod
    def fit(cls, z: Array, weights: Array, uniform: Mask, order: Order) -> Self:
        """Fit by weighted regression, with the likelier choice of y for each coordinate."""
        weights = weights / weights.sum()
        z, uniform, d = z[order], uniform[order], len(z)
        x = _parameters(z, uniform)
        centre = x @ weights
        offsets = x - centre[:, None]
        whitener = _inverse_factor((offsets * weights) @ offsets.T)
        terms, _ = _all_terms(whitener @ offsets)
        allowed, linear = _layout(d)
        coefficients, widths = _regress(
            np.vstack([z, x]), terms, np.tile(allowed, 2), linear, weights, weights @ weights
        )
        bounded = uniform & (np.log(widths[d:] / widths[:d]) < _log_slope(z) @ weights)
        chosen = np.arange(d) + d * bounded
        return cls(
            order, uniform, bounded, centre, whitener, coefficients[:, chosen], widths[chosen]
        )

    def flared(self, z: Array, weights: Array) -> Self:
        """Return it with widths that follow the earlier coordinates, by regression of ln|ε|."""
        weights = weights / weights.sum()
        y, terms, h = self._unfold(z[self.order])
        noise = y - self.coefficients.T @ terms
        logs = np.log(np.abs(noise) + 1e-9 * self.widths[:, None])
        flare = np.tril(((logs - (logs @ weights)[:, None]) * weights) @ h.T, -1)
        flare *= _trust(flare, 2 * _LOG_NOISE_VARIANCE * (weights @ weights))
        widths = np.sqrt((noise * np.exp(-flare @ h)) ** 2 @ weights) + 1e-9 * self.widths
        return replace(self, widths=widths, flare=flare)

    def recentred(self, z: Array, weights: Array) -> Self:
        """Refit it with most weight where it is narrowest, or it would miss a funnel's neck."""
        assert self.flare is not None
        weights = weights / weights.sum()
        y, terms, h = self._unfold(z[self.order])
        allowed, linear = _layout(len(z))
        coefficients = self.coefficients.copy()
        for k in np.flatnonzero(self.flare.any(axis=1)):
            own = weights * np.exp(-2 * self.flare[k] @ h)
            coefficients[:, [k]], _ = _regress(
                y[[k]], terms, allowed[:, [k]], linear, own / own.sum(), weights @ weights
            )
        return replace(self, coefficients=coefficients).flared(z, weights)

    def from_noise(self, noise: Array) -> Array:
        """Return z, which is infinite for a point that falls beyond a bound."""
        dimension, points = noise.shape
        z, x, limited = np.empty((3, dimension, points))
        terms = _blank_terms(dimension, points)
        scatter = noise * self.widths[:, None]
        for k, row in enumerate(self.order):
            used = _terms_before(k)
            if self.flare is not None:
                scatter[k] *= np.exp(self.flare[k, :k] @ limited[:k])
            y = self.coefficients[:used, k] @ terms[:used] + scatter[k]
            z[row] = ndtri(np.minimum(np.maximum(y, 0), 1)) if self.bounded[k] else y
            if k < dimension - 1:
                x[k] = (ndtr(y) if self.uniform[k] and not self.bounded[k] else y) - self.centre[k]
                h = self.whitener[k, : k + 1] @ x[: k + 1]
                np.minimum(np.maximum(h, -_CLIP), _CLIP, out=limited[k])
                _add_terms(terms, k, h, limited)
        return z

    def to_noise(self, z: Array) -> tuple[Array, Array]:
        """Return |ε|² of each point, and ln |∂ε/∂z|."""
        z = z[self.order]
        y, terms, h = self._unfold(z)
        noise = (y - self.coefficients.T @ terms) / self.widths[:, None]
        log_jacobian = _log_slope(z[self.bounded]).sum(axis=0) - np.log(self.widths).sum()
        if self.flare is not None:
            log_widths = self.flare @ h
            noise *= np.exp(-log_widths)
            log_jacobian -= log_widths.sum(axis=0)
        return np.einsum("ij,ij->j", noise, noise), log_jacobian

    def _unfold(self, z: Array) -> tuple[Array, Array, Array]:
        """Return y, the terms and h, from z in this Gaussian's order."""
        x = _parameters(z, self.uniform)
        terms, h = _all_terms(self.whitener @ (x - self.centre[:, None]))
        return np.where(self.bounded[:, None], x, z), terms, h


@dataclass(frozen=True, eq=False)
class Proposal:
    """A bent Gaussian at three widths, and the prior."""

    bent: BentGaussian

    @classmethod
    def around(cls, peaks: Sequence[Peak], uniform: Mask) -> Self:
        """Return a proposal with the mean and the covariance of these peaks' sum."""
        z = np.array([peak.z for peak in peaks])
        offsets = z - z.mean(axis=0)
        covariance = np.linalg.inv([peak.precision for peak in peaks]).mean(axis=0)
        covariance += offsets.T @ offsets / len(z)
        return cls(BentGaussian.straight(z.mean(axis=0), np.linalg.inv(1.2 * covariance), uniform))

    @classmethod
    def from_samples(cls, z: Array, weights: Array, uniform: Mask) -> Self:
        precision = np.linalg.pinv(np.atleast_2d(np.cov(z, aweights=weights)))
        return cls(_thorough_fit(z, weights, uniform, np.argsort(precision.diagonal())))

    @property
    def cube_dimension(self) -> int:
        return len(self.bent.order) + 1

    def sample(self, cube: Array) -> tuple[Array, Array, Array, Mask]:
        """The first coordinate of `cube` picks the scale, or the prior."""
        picks = np.searchsorted(_SHARES.cumsum(), cube[0])
        z = ndtri(cube[1:])
        from_peak = self.bent.from_noise(z * _SCALES[picks % len(_SCALES)])
        z = np.where(picks < len(_SCALES), from_peak, z)
        if not (inside := np.logical_and.reduce(np.isfinite(z))).all():
            z = z[:, inside]
        return z, z.T, self.log_ratio(z), inside

    def log_ratio(self, z: Array) -> Array:
        """Return ln(proposal / prior)."""
        radius2, log_jacobian = self.bent.to_noise(z)
        logs = (np.log(_SHARES) - len(z) * np.log(_SCALES))[:, None]
        logs = logs - radius2 * (0.5 / _SCALES**2)[:, None]
        logs += log_jacobian + 0.5 * np.einsum("ij,ij->j", z, z)
        largest = logs.max(axis=0, initial=0.0)
        total = np.exp((logs - largest).clip(min=-200)).sum(axis=0)
        return np.log(total + _PRIOR_SHARE * np.exp(-largest)) + largest

    def refit(self, z: Array, weights: Array, uniform: Mask, thorough: bool) -> Self:
        """Return it fitted to weighted points, if they are enough."""
        # Too few effective points would collapse the fit onto them.
        enough = 10 + 2 * len(z) + 2 * len(self.bent.coefficients)
        weights = tempered(weights, enough)
        if effective_size(weights) < enough / 2:
            return self
        fit = _thorough_fit if thorough else BentGaussian.fit
        return type(self)(fit(z, weights, uniform, self.bent.order))


def _thorough_fit(z: Array, weights: Array, uniform: Mask, order: Order) -> BentGaussian:
    """Fit with flares and the best coordinate at each end: y = x² bends only if x is first."""

    # The heaviest points are enough to choose by.
    heaviest = np.argsort(weights)[-2048:]
    some, shares = z[:, heaviest], weights[heaviest]

    def score(candidate: Order) -> float:
        fit = BentGaussian.fit(some, shares, uniform, candidate).flared(some, shares)
        radius2, log_jacobian = fit.to_noise(some)
        return float((log_jacobian - radius2 / 2) @ shares)

    for end in (0, len(order) - 1):
        moved = [np.insert(np.delete(order, k), end, order[k]) for k in range(len(order))]
        order = max(moved, key=score)
    flared = BentGaussian.fit(z, weights, uniform, order).flared(z, weights)
    return flared.recentred(z, weights).recentred(z, weights)
