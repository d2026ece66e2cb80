"""One element's constraints and best fit, from its samples and its model."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.averaging.constraints import PRIORS, TOO_FEW, Description, FitResult
from cobaya_sectors.averaging.pooled import Pooled
from cobaya_sectors.constraints.derived import LABELS, derived
from cobaya_sectors.constraints.intervals import constraints
from cobaya_sectors.constraints.minimise import ChiSquared, minimise
from cobaya_sectors.evidence.identity import random_stream
from cobaya_sectors.evidence.integrate import integrate
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.readers import PosteriorSamples
from cobaya_sectors.evidence.surrogate import twin_of
from cobaya_sectors.evidence.target import Samples, Settings
from cobaya_sectors.sectors.registry import baseline_values, is_builtin
from cobaya_sectors.weights import effective_size, resample

# So many effective samples give the ends of a 95% interval to 0.09σ, and an upper limit to 2%.
ENOUGH, ENOUGH_AT_AN_EDGE = 1000, 4000
# A parameter is near an edge if this share of it lies within so many deviations of one.
_SHARE_NEAR, _NEAR = 0.005, 0.5
# Of further draws: the rounds, the first one's σ(ln Z), and the calls of each.
_MOST_ROUNDS, _PRECISION, _MOST_CALLS = 8, 0.02, 20_000
# The samples among which fits start, and the starts: usually, and where a parameter has no bound.
_CANDIDATES, _STARTS = (32, 512), (4, 24)
# The rms error in ln L of a Boltzmann code's corrected twin, up to which it stands in for it.
_TWIN_ERROR = 0.1
# In posterior deviations: a point nearer than this to an edge or a cut is on it.
_CLEARANCE = 0.1


def describe(
    problem: Problem, runs: Sequence[PosteriorSamples], mean_lnL: float | None
) -> tuple[Pooled, Description]:
    """Return the samples, with the derived parameters that papers quote, and what they say."""
    rng = random_stream("constraints", problem.fingerprint)
    samples = pooled(problem, runs, rng)
    found, loose = constraints(samples), is_loose(problem, samples)
    drawn = Samples(samples.columns(problem.priors.names), samples.weights)
    chi2 = ChiSquared.of(problem, drawn)
    fit = _fit(problem, chi2, best_point(chi2, drawn, rng, loose), drawn, mean_lnL)
    return samples, Description(parameters=found, fit=fit, ess=effective_size(samples.weights))


def is_loose(problem: Problem, samples: Pooled) -> bool:
    """Tell whether a parameter comes near an edge of its prior. A hierarchy's scale always does."""
    scales = {name for model in problem.models for name in model.hierarchy[:1]}
    names = [name for name in problem.priors.names if name not in scales]
    x, edges = samples.columns(names), np.reshape([*map(samples.range_of, names)], (-1, 2))
    margin = _NEAR * x.std(axis=0)
    near = (x < edges[:, 0] + margin) | (x > edges[:, 1] - margin)
    return bool((samples.weights @ near > _SHARE_NEAR).any())


def pooled(problem: Problem, runs: Sequence[PosteriorSamples], rng: np.random.Generator) -> Pooled:
    """Join the runs, and draw more where they hold too few samples.

    A run stops when ln Z is precise, which can take far fewer draws than a 95% limit needs. Nor
    does ln Z notice a thin tail at an edge, so there the runs only show new draws where to start.
    """
    priors, known = problem.described_priors, Pooled.of(runs, problem.described_priors)
    cheap = problem if problem.on_builtin or problem.takes_batches else twin_of(problem.model)
    if cheap is None or set(cheap.priors.names) != set(problem.priors.names):
        cheap = problem
    loose, size = is_loose(problem, known), effective_size(known.weights)
    wanted = ENOUGH_AT_AN_EDGE if loose else ENOUGH - size
    more = _more(problem, cheap, known, wanted, rng) if wanted > 0 and cheap.takes_batches else []
    if not more and size < TOO_FEW and not problem.takes_batches:
        more = _more(problem, problem, known, TOO_FEW - size, rng)
    elif loose and sum(effective_size(run.weights) for run in more) >= wanted:
        runs = []
    return Pooled.of([_with_derived(cheap, run) for run in (*runs, *more)], priors).varied()


def _with_derived(problem: Problem, run: PosteriorSamples) -> PosteriorSamples:
    x = run.points[:, [*map(run.names.index, problem.priors.names)]]
    found = {name: each for name, each in derived(problem, x).items() if name not in run.names}
    return run._replace(
        names=[*run.names, *found],
        points=np.column_stack([run.points, *found.values()]),
        labels={**run.labels, **{name: LABELS[name] for name in found}},
    )


def _more(
    problem: Problem, cheap: Problem, known: Pooled, wanted: float, rng: np.random.Generator
) -> list[PosteriorSamples]:
    """Draw from `cheap`: the problem itself, or its twin corrected by a few of the code's calls."""
    names = [*cheap.priors.names, *cheap.model.derived_params]
    start = Samples(known.columns(cheap.priors.names), known.weights)
    # Only the code itself gives its other derived parameters.
    if not set(known.names) <= {*names, *derived(cheap, start.points[:1])}:
        return []
    # It takes about d² samples to start from them, in place of a new search.
    warm = effective_size(known.weights) > (len(cheap.priors) + 2) ** 2
    # No warm start fits a hierarchy, and its ladder costs less than the attempt.
    first = start if warm and not cheap.target().hierarchy else None
    tilt = np.zeros(len(cheap.priors)) if cheap is problem else _tilt(problem, cheap, known, rng)
    kept = [k for k, name in enumerate(names) if name in known.names]
    more: list[PosteriorSamples] = []
    while tilt is not None and wanted > 0 and len(more) < _MOST_ROUNDS:
        # The number of draws follows from the precision.
        precision = _PRECISION / 1.3 ** len(more)
        # A posterior that needs more than a warm start would cost as much as its runs again.
        settings = Settings(precision=precision, max_calls=_MOST_CALLS, fallback=not warm)
        result = integrate(cheap.target(), settings, rng, first)
        if result.warnings or result.columns is None:
            break
        x = result.samples.points
        weights = result.samples.weights * np.exp((x - result.peak) @ tilt)
        points, labels = np.hstack([x, result.columns])[:, kept], dict(known.labels)
        more.append(PosteriorSamples([names[k] for k in kept], points, weights, labels))
        wanted -= effective_size(weights)
    return more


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
