"""One element's constraints and best fit, from its samples and its model."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import TypeAlias

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.averaging.constraints import PRIORS, TOO_FEW, Description, FitResult
from cobaya_sectors.averaging.pooled import Pooled
from cobaya_sectors.constraints.derived import LABELS, derived
from cobaya_sectors.constraints.intervals import constraints
from cobaya_sectors.constraints.minimise import ChiSquared, minimise
from cobaya_sectors.evidence.family import as_members, integrate_together
from cobaya_sectors.evidence.identity import random_stream
from cobaya_sectors.evidence.integrate import drawn_again
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.readers import PosteriorSamples
from cobaya_sectors.evidence.surrogate import twin_of
from cobaya_sectors.evidence.target import Result, Samples, Settings
from cobaya_sectors.sectors.registry import baseline_values, is_builtin
from cobaya_sectors.weights import effective_size, resample

Runs: TypeAlias = Sequence[PosteriorSamples]

# So many effective samples give the ends of a 95% interval to 0.09σ, and an upper limit to 2%.
ENOUGH, ENOUGH_AT_AN_EDGE = 1000, 4000
# A parameter is near an edge if this share of it lies within so many deviations of one.
_SHARE_NEAR, _NEAR = 0.005, 0.5
# Of further draws: their σ(ln Z), and their calls in batches and point by point.
_PRECISION, _MOST_CALLS = 0.02, (100_000, 20_000)
# The samples among which fits start, and the starts: usually, and where a parameter has no bound.
_CANDIDATES, _STARTS = (32, 512), (4, 24)
# The rms error in ln L of a Boltzmann code's corrected twin, up to which it stands in for it.
_TWIN_ERROR = 0.1
# In posterior deviations: a point nearer than this to an edge or a cut is on it.
_CLEARANCE = 0.1


def describe(problem: Problem, samples: Pooled, mean_lnL: float | None) -> Description:
    """Return what the `pooled` samples say."""
    rng = random_stream("constraints", problem.fingerprint)
    found, loose = constraints(samples), is_loose(problem, samples)
    drawn = Samples(samples.columns(problem.priors.names), samples.weights)
    chi2 = ChiSquared.of(problem, drawn)
    fit = _fit(problem, chi2, best_point(chi2, drawn, rng, loose), drawn, mean_lnL)
    return Description(parameters=found, fit=fit, ess=effective_size(samples.weights))


def is_loose(problem: Problem, samples: Pooled) -> bool:
    """Tell whether a parameter comes near an edge of its prior. A hierarchy's scale always does."""
    scales = {name for model in problem.models for name in model.hierarchy[:1]}
    names = [name for name in problem.priors.names if name not in scales]
    x, edges = samples.columns(names), np.reshape([*map(samples.range_of, names)], (-1, 2))
    margin = _NEAR * x.std(axis=0)
    near = (x < edges[:, 0] + margin) | (x > edges[:, 1] - margin)
    return bool((samples.weights @ near > _SHARE_NEAR).any())


def pooled(problems: Sequence[Problem], runs: Sequence[Runs]) -> list[Pooled]:
    """Join each problem's runs, and draw more where they hold too few samples.

    A run stops when ln Z is precise, which can take far fewer draws than a 95% limit needs. Nor
    does ln Z notice a thin tail at an edge, so there the runs only show new draws where to start.
    Several problems must be of one family, and share the new draws.
    """
    rng = random_stream("samples", *(each.fingerprint for each in problems))
    posteriors = list(map(_Posterior, problems, runs))
    lacking = [each for each in posteriors if each.wanted > 0 and each.cheap.takes_batches]
    more = _more(lacking, rng)
    for each in posteriors:
        if each not in more and each.size < TOO_FEW and not each.problem.takes_batches:
            each.cheap, each.wanted = each.problem, TOO_FEW - each.size
            more |= _more([each], rng)
    return [each.joined(more.get(each)) for each in posteriors]


class _Posterior:
    """A problem's runs, the effective samples that they lack, and where those are `cheap`."""

    def __init__(self, problem: Problem, runs: Runs) -> None:
        self.problem, self.runs = problem, runs
        self.known = Pooled.of(runs, problem.described_priors)
        twin = None if problem.on_builtin or problem.takes_batches else twin_of(problem.model)
        alike = twin is not None and set(twin.priors.names) == set(problem.priors.names)
        self.cheap = self._deriving = twin if twin and alike else problem
        self.loose, self.size = is_loose(problem, self.known), effective_size(self.known.weights)
        self.wanted = ENOUGH_AT_AN_EDGE if self.loose else ENOUGH - self.size

    @property
    def start(self) -> Samples:
        return Samples(self.known.columns(self.cheap.priors.names), self.known.weights)

    @property
    def names(self) -> list[str]:
        return [*self.cheap.priors.names, *self.cheap.model.derived_params]

    def tilt(self, rng: np.random.Generator) -> Array | None:
        """Return the slope that corrects ln L of `cheap`, or None if it cannot stand in."""
        # Only the code itself gives its other derived parameters.
        if not set(self.known.names) <= {*self.names, *derived(self.cheap, self.start.points[:1])}:
            return None
        if self.cheap is self.problem:
            return np.zeros(len(self.cheap.priors))
        return _tilt(self.problem, self.cheap, self.known, rng)

    def as_run(self, result: Result, tilt: Array) -> PosteriorSamples:
        assert result.columns is not None
        x, names = result.samples.points, self.names
        kept = [k for k, name in enumerate(names) if name in self.known.names]
        weights = result.samples.weights * np.exp((x - result.peak) @ tilt)
        points, labels = np.hstack([x, result.columns])[:, kept], dict(self.known.labels)
        return PosteriorSamples([names[k] for k in kept], points, weights, labels)

    def joined(self, more: PosteriorSamples | None) -> Pooled:
        runs = [*self.runs, more] if more else self.runs
        # A twin's tilt costs its draws a little of their worth.
        if more and self.loose and effective_size(more.weights) > 0.9 * ENOUGH_AT_AN_EDGE:
            runs = [more]
        runs = [_with_derived(self._deriving, run) for run in runs]
        return Pooled.of(runs, self.problem.described_priors).varied()


def _with_derived(problem: Problem, run: PosteriorSamples) -> PosteriorSamples:
    x = run.points[:, [*map(run.names.index, problem.priors.names)]]
    found = {name: each for name, each in derived(problem, x).items() if name not in run.names}
    return run._replace(
        names=[*run.names, *found],
        points=np.column_stack([run.points, *found.values()]),
        labels={**run.labels, **{name: LABELS[name] for name in found}},
    )


def _more(
    posteriors: Sequence[_Posterior], rng: np.random.Generator
) -> dict[_Posterior, PosteriorSamples]:
    """Draw what they lack, from each problem or from its twin corrected by a few calls."""
    tilts = {each: tilt for each in posteriors if (tilt := each.tilt(rng)) is not None}
    if not tilts:
        return {}
    problems, starts = [each.cheap for each in tilts], [each.start for each in tilts]
    targets = [each.target() for each in (as_members(problems) if len(tilts) > 1 else problems)]
    wanted = math.ceil(max(each.wanted for each in tilts))
    calls = _MOST_CALLS[targets[0].slow]
    settings = Settings(precision=_PRECISION, max_calls=calls, fallback=False, min_ess=wanted)
    # It takes about d² samples to start from them, in place of a new search.
    if max(each.size for each in tilts) > (len(problems[0].priors) + 2) ** 2:
        points, weights = zip(*((each.points, each.weights) for each in starts), strict=True)
        known = Samples(np.vstack(points), np.concatenate(weights))
        results = drawn_again(targets, known, settings, rng)
    else:
        results = [*integrate_together(problems, replace(settings, fallback=True), rng)]
    return {
        each: each.as_run(result, tilt)
        for (each, tilt), result in zip(tilts.items(), results, strict=True)
        if result and not result.warnings
    }


def _tilt(problem: Problem, twin: Problem, run: Pooled, rng: np.random.Generator) -> Array | None:
    """Fit the slope of ln L less the twin's, or give None if no plane describes that."""
    count = min(4 * len(twin.priors) + 8, len(run.weights))
    points = run.points[rng.choice(len(run.weights), count, replace=False, p=run.weights)]
    exact, rough = (points[:, [*map(run.names.index, p.priors.names)]] for p in (problem, twin))
    excess = problem.target().evaluate(exact).log_likelihood - twin.evaluate(rough).log_likelihood
    if not np.isfinite(excess).all():
        return None
    scale = rough.std(axis=0)
    design, excess = (rough - rough.mean(axis=0)) / scale, excess - excess.mean()
    slopes = np.linalg.lstsq(design, excess)[0]
    return slopes / scale if (excess - design @ slopes).std() < _TWIN_ERROR else None


def best_point(chi2: ChiSquared, samples: Samples, rng: np.random.Generator, loose: bool) -> Array:
    """Fit from the best of the mean and some samples, and from any that may lie in other valleys.

    Where a parameter is `loose`, the best fit can lie in a corner that holds little probability.
    """
    thorough = loose and not chi2.target.slow
    x = samples.points[resample(samples.weights, _CANDIDATES[thorough], rng)[0]]
    x = np.vstack([samples.weights @ samples.points, x])
    values = chi2(x)
    order = np.argsort(values)[: max(len(x) // 2, 1)]
    x, values = x[order], values[order]
    if not thorough:
        x = x[(chi2((x + x[0]) / 2) > values) | (order == order[0])]
    found = minimise(chi2, far_apart(x, chi2.deviations, _STARTS[thorough]), rng)
    return found.points[np.argmin(found.chi2)]


def far_apart(points: Array, scale: Array, count: int) -> Array:
    """Choose the first point, and then again and again the one farthest from all chosen."""
    chosen, distances = [0], np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        offsets = (points - points[chosen[-1]]) / scale
        distances = np.minimum(distances, np.vecdot(offsets, offsets))
        chosen.append(int(distances.argmax()))
    return points[chosen]


def _fit(
    problem: Problem, chi2: ChiSquared, best: Array, samples: Samples, mean_lnL: float | None
) -> FitResult:
    at = best[None]
    predictions = problem.predict(at) if problem.blocks else None
    parts, lnL = {}, 0.0
    for label, block in problem.blocks.items():
        assert predictions is not None
        parts[label] = float(sum(each[0] for each in block.chi2_parts(predictions).values()))
        lnL += float(block.log_likelihood(predictions)[0])
    others = problem.other_terms(best)
    parts |= {label: -2 * others[label] for label in problem.labels if label in others}
    lnL += sum(others[label] for label in problem.labels if label in others)
    external = sum(log for label, log in others.items() if label not in problem.labels)

    def penalty(x: Array) -> Array:
        pulls = chi2.pulls(x)
        soft = 0 if problem.normalisation.only_cuts else problem.log_external(x)
        return np.vecdot(pulls, pulls) - 2 * soft

    if chi2.penalised.any() or external:
        parts[PRIORS] = float(np.sum(chi2.pulls(at) ** 2)) - 2 * external
    rise = float(samples.weights @ penalty(samples.points) - penalty(at)[0])
    return FitResult(
        best=dict(zip(problem.priors.names, best.tolist(), strict=True)),
        lnL=lnL,
        chi2=parts,
        p_D=None if mean_lnL is None else 2 * (lnL - mean_lnL) + rise,
        wilks_dof=_wilks_dof(problem, chi2, best),
    )


def _wilks_dof(problem: Problem, chi2: ChiSquared, best: Array) -> int | None:
    """Count the models' parameters, if the baseline is one point in the interior of their ranges.

    A Gaussian prior, a marginalised amplitude or an edge gives Δχ² another distribution.
    """
    names, neutral = problem.priors.names, baseline_values()
    own = [name for model in problem.models for name in model.params]
    if not set(own) <= set(compress(names, ~chi2.penalised)) & neutral.keys():
        return None
    if not all(each.params and is_builtin(each) for each in problem.models):
        return None
    k = [*map(names.index, own)]
    ends = np.array([best, best])
    ends[1, k] = [*map(neutral.get, own)]
    steps = _CLEARANCE * np.diag(chi2.deviations)[k]
    around = (ends[:, None] + np.vstack([steps, -steps])).reshape(-1, len(best))
    inside = (around == around.clip(*chi2.bounds))[:, k].all()
    uncut = problem.normalisation.only_cuts and np.isfinite(problem.log_external(around)).all()
    return len(own) if own and inside and uncut else None
