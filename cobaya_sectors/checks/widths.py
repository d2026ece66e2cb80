"""How an element's evidence changes when one sector's prior is made ρ times as wide.

    Z(ρ)/Z = ⟨π_ρ/π⟩, averaged over the posterior.

That serves while the samples reach all that π_ρ favours. Otherwise one new run under a prior that
covers every π_ρ is reweighted, and if that fails too, the element is run under π_ρ itself.

| Prior | ρ multiplies |
|---|---|
| Gaussian, sampled or marginalised | Its deviation |
| A scale with amplitudes, as in `w_smooth` | Both ends of the scale's range |
| An outlying BAO tracer | The error that is added, in quadrature, to the published one |
| Any other, such as a uniform one | Its range, about the posterior |

A model may mean nothing beyond the bounds of a uniform prior, so it is never evaluated there. Where
the data confine a parameter Z ∝ 1/ρ, and where they leave it free Z does not change.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri, rel_entr, softmax

from cobaya_sectors.arrays import Array
from cobaya_sectors.averaging.ranges import FACTORS, Sensitivity
from cobaya_sectors.blocks.bao_outlier import OutlierBlock, OutlyingTracer
from cobaya_sectors.blocks.block import ConditionalBlock
from cobaya_sectors.blocks.supernova import SupernovaBlock
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.audit import any_failure, failing_edges
from cobaya_sectors.evidence.family import integrate_together
from cobaya_sectors.evidence.priors import Priors
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.surrogate import twin_of
from cobaya_sectors.evidence.target import Samples, Settings, uniform_points
from cobaya_sectors.physics.predictions import Predictions
from cobaya_sectors.physics.sectors import SUPERNOVAE
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.weights import effective_size, resample

# A reweighting with a larger error in ln Z is not trusted.
_MAX_ERROR = 0.12
# The weights of a wider Gaussian have no variance once (1 − 1/ρ²) × the posterior's variance, in
# units of the prior's, reaches ½. Their scatter misleads before that.
_MAX_TAIL = 0.35
# A covering run that fails is replaced by narrower ones, which is cheaper than annealing it.
_NEW_RUN = Settings(precision=0.04, max_calls=500_000, fallback=False)
# The points at which a Boltzmann code is called, and those that normalise a cut prior.
_SLOW_DRAWS, _PRIOR_DRAWS = 64, 2**13


class Estimate(NamedTuple):
    """ln Z, or a change of it."""

    value: float
    error: float


@dataclass(frozen=True, eq=False)
class _Posterior:
    """The element under one prior of the sector."""

    lnZ: Estimate
    points: Array
    weights: Array
    # The prior's factor. That of a scale spans the ranges of all factors from `least` to it.
    factor: float
    least: float
    # The means and variances of the marginalised amplitudes, in units of that prior.
    amplitudes: list[tuple[Array, Array]]


class SectorPrior:
    """One sector's prior in one element, with the element's posterior `samples`."""

    def __init__(
        self, problem: Problem, sector: str, samples: Samples, rng: np.random.Generator
    ) -> None:
        self._problem, self._samples, self._rng = problem, samples, rng
        priors = problem.priors
        models = [each for each in problem.models if sector in each.sectors]
        own = np.isin(priors.names, [name for each in models for name in each.parameters()])
        scale = np.isin(priors.names, [each.hierarchy[0] for each in models if each.hierarchy])
        self._own, self._bounded = own, own & ~scale & ~priors.normal
        # Moving a uniform ln(scale) is the same as stretching the amplitudes that it multiplies.
        self._scale = scale & priors.uniform
        self._normal = own & priors.normal & ~scale & ~self._scale.any()
        self._low, self._high = priors.to_parameters(np.outer([-10, 10], np.ones(len(priors))))
        offsets = [_holds_offsets(each, sector) for each in problem.models if each.calibration()]
        self._has_offsets = any(offsets)
        self._has_outlier = any(isinstance(each, OutlyingTracer) for each in models)
        # The block has one set of axes for all offsets, and others may be conditioned on it.
        correlated = any(isinstance(each, ConditionalBlock) for each in problem.blocks.values())
        self._separable = not any(offsets) or (all(offsets) and not correlated)

    def shifts(self, factors: Sequence[float]) -> list[Estimate | None]:
        """Return the change of ln Z at each factor, or None where nothing reliable gives it."""
        return shifts_together([self], factors)[0]

    @property
    def information(self) -> float:
        """Return the amplitudes' divergence from their prior in nats, as if they were Gaussian."""
        given = self._given
        z = self._problem.priors.to_gaussian(self._samples.points)[:, self._own]
        total = _divergence(z, self._samples.weights, np.zeros(z.shape[1]))
        # The noise of the moments alone would give this much.
        total -= z.shape[1] * (z.shape[1] + 3) / 4 / effective_size(self._samples.weights)
        total += sum(_divergence(m, given.weights, v) for m, v in given.amplitudes)
        for block, predictions in self._outliers:
            chances = block.chances(predictions) @ given.weights
            total += rel_entr(chances, 1 / len(chances)).sum()
        return max(float(total), 0.0)

    @cached_property
    def _given(self) -> _Posterior:
        points, weights = self._samples.points, self._samples.weights
        if (self._has_offsets or self._has_outlier) and not self._problem.on_builtin:
            rows, counts = resample(weights, _SLOW_DRAWS, self._rng)
            points, weights = points[rows], counts / _SLOW_DRAWS
        amplitudes = self._amplitudes(self._problem, points)
        return _Posterior(Estimate(0.0, 0.0), points, weights / weights.sum(), 1, 1, amplitudes)

    @cached_property
    def _outliers(self) -> list[tuple[OutlierBlock, Predictions]]:
        blocks = self._problem.blocks.values() if self._has_outlier else ()
        own = (each for each in blocks if isinstance(each, OutlierBlock))
        return [(each, self._problem.predict(self._given.points)) for each in own]

    def _amplitudes(self, problem: Problem, points: Array) -> list[tuple[Array, Array]]:
        if not self._has_offsets:
            return []
        predictions = problem.predict(points)
        blocks = (each for each in problem.blocks.values() if isinstance(each, SupernovaBlock))
        return [block.amplitudes(predictions) for block in blocks]

    def _reweighted(self, known: _Posterior, factor: float) -> Estimate | None:
        ratio, weights = factor / known.factor, known.weights
        loosening = 1 - ratio**-2
        logs = np.zeros(len(weights))
        if self._normal.any():
            z = self._problem.priors.to_gaussian(known.points)[:, self._normal] / known.factor
            if loosening * _top_variance(z, weights) > _MAX_TAIL:
                return None
            logs += np.sum(loosening * z**2 / 2 - math.log(ratio), axis=1)
        for means, variances in known.amplitudes:
            # The same ratio of priors, averaged over a Gaussian in closed form.
            left = 1 - loosening * variances
            if loosening * _top_variance(means / np.sqrt(left), weights) > _MAX_TAIL:
                return None
            logs += np.sum(loosening * means**2 / left - np.log(left * ratio**2), axis=1) / 2
        for j in np.flatnonzero(self._scale):
            length, place = self._high[j] - self._low[j], known.points[:, j] - math.log(factor)
            inside = (self._low[j] <= place) & (place <= self._high[j])
            density = math.log1p(math.log(known.factor / known.least) / length)
            logs += np.where(inside, density, -np.inf)
        with np.errstate(divide="ignore"):
            logs += np.log(weights)
        if not np.isfinite(logs).any():
            return None
        error = float(np.linalg.norm(softmax(logs) - weights))
        if error > _MAX_ERROR:
            return None
        return Estimate(known.lnZ.value + logsumexp(logs), math.hypot(known.lnZ.error, error))

    def _priors(self, factor: float, least: float) -> Priors:
        lengths = np.where(self._scale, self._high - self._low, np.inf)
        stretch = np.where(self._normal, factor, 1 + math.log(factor / least) / lengths)
        return self._problem.priors.stretched(stretch, self._scale * math.log(least))

    def _widened(self, factor: float, least: float) -> Problem | None:
        """Return the problem under another prior. For a code, the builtin engine stands in."""
        own = self._problem
        problem = own if own.takes_batches else twin_of(own.model)
        if problem is None or not problem.takes_batches or problem.priors.names != own.priors.names:
            return None
        blocks = dict(problem.blocks)
        for label, block in blocks.items() if self._has_offsets else ():
            if isinstance(block, SupernovaBlock):
                blocks[label] = block.widened(factor)
        widened = problem.sharing(blocks, (), lambda x: {})
        widened.priors = self._priors(factor, least)
        return widened

    def _of_ranges(self, factor: float) -> float:
        """Return the change of ln Z from the bounded priors. Widening mirrors halving."""
        if factor > 1:
            return -self._of_ranges(0.5) * math.log2(factor)
        weights, total = self._samples.weights / self._samples.weights.sum(), 0.0
        quantiles = ndtr(self._problem.priors.to_gaussian(self._samples.points))
        for column in quantiles.T[self._bounded]:
            order = np.argsort(column)
            below = np.append(0, weights[order].cumsum())
            ends = column[order].searchsorted(column[order] + factor)
            total += math.log((below[ends] - below[:-1]).max() / factor)
        return total

    def _of_outlier(self, factor: float) -> float:
        """Return the change of ln Z from the size of an outlier."""
        if not self._outliers:
            return 0.0
        logs = sum(
            block.widened(factor).log_likelihood(at) - block.log_likelihood(at)
            for block, at in self._outliers
        )
        return float(logsumexp(logs, b=self._given.weights))

    def _of_cuts(self, factor: float) -> float:
        """Return the change of the ln normalisation of the external priors."""
        problem, moving = self._problem, self._normal | self._scale
        if not (problem.model.prior.external and moving.any()):
            return 0.0
        z = ndtri(uniform_points(len(moving), _PRIOR_DRAWS, 1, self._rng).T)
        after, before = (
            problem.log_external(self._priors(each, each).to_parameters(z)) for each in (factor, 1)
        )
        return float(logsumexp(after) - logsumexp(before))


def shifts_together(
    priors: Sequence[SectorPrior], factors: Sequence[float]
) -> list[list[Estimate | None]]:
    """Return the `shifts` of one sector in several elements, whose new runs share their draws."""
    found = {
        each: {f: None if each._scale.any() else each._reweighted(each._given, f) for f in factors}
        for each in priors
        if each._separable
    }
    lacking = {each: [f for f in factors if not known[f]] for each, known in found.items()}
    # A scale's prior covers the narrower ones only if its range reaches down to them.
    for reach in (True, False):
        group = {k: [1.0, *fs] for k, fs in lacking.items() if fs and k._scale.any() == reach}
        for each, lnZ in _evidences(group, reach).items():
            for factor in lacking[each]:
                if (new := lnZ[factor]) and (own := lnZ[1.0]):
                    error = math.hypot(new.error, own.error)
                    found[each][factor] = Estimate(new.value - own.value, error)

    def whole(prior: SectorPrior, factor: float) -> Estimate | None:
        if prior not in found or (part := found[prior][factor]) is None:
            return None
        rest = prior._of_ranges(factor) + prior._of_outlier(factor) - prior._of_cuts(factor)
        return Estimate(float(part.value + rest), part.error)

    return [[whole(each, factor) for factor in factors] for each in priors]


def _evidences(
    wanted: Mapping[SectorPrior, list[float]], reach: bool
) -> dict[SectorPrior, dict[float, Estimate | None]]:
    """Find ln Z at the wanted factors, from one covering run where that serves."""
    factors = sorted({factor for each in wanted.values() for factor in each})
    if not factors:
        return {}
    covering = _runs(list(wanted), factors[-1], factors[0] if reach else factors[-1])
    found = {
        each: {f: each._reweighted(run, f) if run else None for f in wanted[each]}
        for each, run in zip(wanted, covering, strict=True)
    }
    for factor in factors:
        rest = [each for each, known in found.items() if factor in known and not known[factor]]
        for each, run in zip(rest, _runs(rest, factor, factor), strict=True):
            found[each][factor] = run.lnZ if run else None
    return found


def _runs(priors: Sequence[SectorPrior], factor: float, least: float) -> list[_Posterior | None]:
    problems = {each: new for each in priors if (new := each._widened(factor, least))}
    found = {}
    # A prior under which a model cannot be integrated gives no shift.
    with suppress(InputError):
        results = (
            integrate_together([*problems.values()], _NEW_RUN, priors[0]._rng) if priors else []
        )
        for (each, problem), result in zip(problems.items(), results, strict=True):
            samples, lnZ = result.samples, Estimate(result.lnZ, result.lnZ_err)
            cut = any_failure(result.rejected) and failing_edges(
                problem.target(), samples, each._rng
            )
            if not (result.warnings or cut):
                amplitudes = each._amplitudes(problem, samples.points)
                found[each] = _Posterior(
                    lnZ, samples.points, samples.weights, factor, least, amplitudes
                )
    return [found.get(each) for each in priors]


def sector_priors(
    posteriors: Sequence[tuple[Problem, Samples]], rng: np.random.Generator
) -> dict[str, dict[int, SectorPrior]]:
    """Return each sector's prior in the elements that have it on, by their places."""
    found: dict[str, dict[int, SectorPrior]] = {}
    for i, (problem, samples) in enumerate(posteriors):
        for sector in (sector for model in problem.models for sector in model.sectors):
            found.setdefault(sector, {})[i] = SectorPrior(problem, sector, samples, rng)
    return found


def sensitivities(
    posteriors: Sequence[tuple[Problem, Samples]], rng: np.random.Generator
) -> list[dict[str, Sensitivity]]:
    """Return what the range needs of each element, by sector."""
    found: list[dict[str, Sensitivity]] = [{} for _ in posteriors]
    for sector, priors in sector_priors(posteriors, rng).items():
        rows = shifts_together([*priors.values()], [*FACTORS])
        for (i, prior), row in zip(priors.items(), rows, strict=True):
            shifts, errors = map(list, zip(*(each or (None, None) for each in row), strict=True))
            information = prior.information
            found[i][sector] = Sensitivity(shifts=shifts, errors=errors, information=information)
    return found


def _holds_offsets(model: SectorModel, sector: str) -> bool:
    return model.sectors == (sector,) or sector == SUPERNOVAE.name in model.sectors


def _covariance(rows: Array, weights: Array) -> Array:
    offsets = rows - weights @ rows
    return offsets.T * weights @ offsets


def _top_variance(rows: Array, weights: Array) -> float:
    return float(np.linalg.eigvalsh(_covariance(rows, weights)).max(initial=0.0))


def _divergence(means: Array, weights: Array, variances: Array) -> float:
    """Return the divergence from N(0, 1) of a Gaussian with the moments of this mixture."""
    weights = weights / weights.sum()
    covariance, mean = _covariance(means, weights) + np.diag(variances), weights @ means
    volume = np.linalg.slogdet(covariance).logabsdet
    return float(np.trace(covariance) + mean @ mean - len(mean) - volume) / 2
