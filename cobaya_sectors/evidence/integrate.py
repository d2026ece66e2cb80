"""The evidence of a target. Nothing here knows of Cobaya."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence import importance
from cobaya_sectors.evidence.annealing import Annealing
from cobaya_sectors.evidence.importance import Draws, Measured
from cobaya_sectors.evidence.ladder import Ladder
from cobaya_sectors.evidence.peaks import Peak, distinct, find_peaks, fitted_peaks, swept_peaks
from cobaya_sectors.evidence.priors import Priors
from cobaya_sectors.evidence.proposal import Proposal
from cobaya_sectors.evidence.refit import nonlinearity, refitted_parameters
from cobaya_sectors.evidence.target import Integrand, Result, Samples, Settings, Target, outlined
from cobaya_sectors.weights import effective_size, pareto_shape

# A bent Gaussian has d²/2 terms for each parameter, which past this cost more than they gain.
_MOST_BENT = 20
# A parameter whose posterior is wider than this share of its uniform prior is loose.
_LOOSE = 0.12
# Weights with a smaller variance than this come from a proposal that covers its peaks everywhere.
_CLOSE_FIT = 0.25
# Posteriors may share draws if their peaks are within the first number of widths of a central one.
# Those that the draws do not serve try again in closer groups, and at last alone.
_NEAR = (3.5, 1.5, 0.0)
# A fit to a posterior's own samples is given up if a smaller share of its trial draws is effective.
_TRIAL, _HOPEFUL = 512, 0.3
_LADDER, _ONE_PEAK, _ANNEALING, _WARM_START = "ladder", "one peak", "annealing", "warm start"


def integrate(
    target: Target,
    settings: Settings,
    rng: np.random.Generator,
    start: Samples | None = None,
    known: Sequence[Peak] = (),
) -> Result:
    """Compute an evidence by the quickest method whose checks it passes.

    Args:
        target: The priors and the likelihood.
        settings: The precision to reach, and the calls allowed.
        rng: The source of all random numbers.
        start: Samples of a similar posterior. They replace the search for peaks, so a peak that
            they miss will most likely stay missed.
        known: Peaks that join those that the search finds.

    Returns:
        ln Z with its error, posterior samples, and any reasons to doubt them.

    Raises:
        InputError: If no point has a likelihood, or one has NaN.
    """
    integrand = Integrand(target)
    abandoned: list[str] = []
    for attempt in _attempts(integrand, settings, rng, start, known):
        search, peaks, draws, warnings = attempt
        before, abandoned = abandoned, abandoned + warnings
        if not warnings or not settings.fallback or integrand.calls > settings.max_calls / 2:
            break
    if not draws.ess:
        raise InputError(
            f"None of {len(draws)} draws had a likelihood. Reasons: {dict(integrand.rejected)}."
        )
    return _result(integrand, settings, search, peaks, (draws, warnings), before)


def integrate_in_common(
    targets: Sequence[Target],
    settings: Settings,
    rng: np.random.Generator,
    anneal: bool = True,
    known: Sequence[Sequence[Peak]] = (),
) -> list[Result | None]:
    """Compute evidences from common draws, with None for each target that needs `integrate`.

    The targets are least squares, with the same priors, hierarchy and kind of outline. Each is
    searched and checked as `integrate` would. They are all called on the same batches, in turn.
    `known` may give each some peaks, which join those that its search finds.
    """
    integrands = [Integrand(target) for target in targets]
    found = fitted_peaks(integrands, settings.max_calls // 2, rng)
    peaks = dict(zip(integrands, found, strict=True))
    for each, own in zip(integrands, known, strict=False):
        peaks[each] = distinct([*own, *peaks[each]]) if own else peaks[each]
    results: dict[Integrand, Result] = {}

    def keep(search: str, members: list[Integrand], measured: list[Measured]) -> None:
        for each, (draws, doubts) in zip(members, measured, strict=True):
            if doubts:
                continue
            result = _result(each, settings, search, peaks[each], (draws, []), [])
            # What a common annealing may leave unseen is common too.
            parts = draws.deviations * (result.lnZ_err / draws.lnZ_err)
            if not result.warnings:
                common = {draws.label: parts.tolist()} if len(members) > 1 else {}
                results[each] = replace(result, common_draws=common)

    def draw(path: str, members: list[Integrand], nearness: Sequence[float]) -> None:
        tops = {each: peaks[each][0] for each in members}
        keep(path, members, _measured(path, members, [*tops.values()], settings, rng))
        if len(members) > 1:
            left = {each: top for each, top in tops.items() if each not in results}
            for closer in _overlapping(left, nearness[0]):
                draw(path, closer, nearness[1:])

    for group in _overlapping({each: own[0] for each, own in peaks.items() if own}, _NEAR[0]):
        with outlined(group):
            variations = {each: nonlinearity(each, peaks[group[0]][0]) for each in group}
        paths = {each: _quick_paths(each.target, peaks[each], variations[each]) for each in group}
        for path in (_LADDER, _ONE_PEAK):
            if members := [each for each in group if paths[each][:1] == [path]]:
                draw(path, members, _NEAR[1:])
        left = [each for each in group if each not in results]
        members = [each for each in left if settings.fallback or not paths[each]]
        if anneal and len(members) > 1:
            variation = np.max([variations[each] for each in members], axis=0)
            refitted = refitted_parameters(members[0], peaks[members[0]][0], variation, rng)
            so_far = [peaks[each] for each in members]
            found, measured = _annealed(members, so_far, refitted, False, settings, rng)
            peaks.update(zip(members, found, strict=True))
            keep(_ANNEALING, members, measured)
    return [results.get(each) for each in integrands]


def drawn_again(
    targets: Sequence[Target], known: Samples, settings: Settings, rng: np.random.Generator
) -> list[Result | None]:
    """Sample posteriors anew by a quick method, with None for each that none serves.

    `known` are samples of their sum. Several targets are as in `integrate_in_common`.
    """
    if targets[0].hierarchy:
        # No bent Gaussian fits a hierarchy, and its ladder costs less than the attempt.
        return integrate_in_common(targets, settings, rng, anneal=False)
    integrands = [Integrand(target) for target in targets]
    proposal = _warm_proposal(known, targets[0].priors)
    if importance.pooled(Draws.take(integrands, proposal, _TRIAL, 1, rng)).ess < _HOPEFUL * _TRIAL:
        return [None] * len(targets)
    measured = importance.sample(integrands, proposal, settings, rng, attempts=2)
    return [
        None if own[1] else _result(each, settings, _WARM_START, [], own, [])
        for each, own in zip(integrands, measured, strict=True)
    ]


def _overlapping(peaks: dict[Integrand, Peak], widths: float) -> Iterator[list[Integrand]]:
    """Yield groups whose peaks lie within `widths` of their first member's, the most central.

    A distance is √Δχ² at another member's peak, which unlike a curvature follows a bent valley.
    """
    members, z = list(peaks), np.array([peak.z for peak in peaks.values()])
    if len(members) < 2:
        yield from ([each] for each in members)
        return
    chi2 = np.array([-2 * each(z, residuals=True)[1].log_likelihood for each in members])
    chi2 += np.vecdot(z, z)
    rises = (chi2 - chi2.diagonal()[:, None]).clip(0, 1e30)
    distances, left = np.sqrt(np.maximum(rises, rises.T)), np.arange(len(members))
    while len(left):
        among = distances[np.ix_(left, left)]
        from_centre = among[among.sum(axis=1).argmin()]
        order = np.argsort(from_centre, kind="stable")
        count = max(np.count_nonzero(from_centre < widths), 1)
        yield [members[i] for i in left[order[:count]]]
        left = np.sort(left[order[count:]])


def _result(
    integrand: Integrand,
    settings: Settings,
    search: str,
    peaks: list[Peak],
    measured: Measured,
    abandoned: list[str],
) -> Result:
    (draws, warnings), target = measured, integrand.target
    result = _summary(integrand, draws)
    if peaks:
        result = replace(result, peak=target.priors.to_parameters(peaks[0].z[None])[0])
    if search == _ANNEALING and not _closely_fitted(peaks, draws):
        # The check of coverage lets this much of Z go unseen, and no scatter would show it.
        result = replace(result, lnZ_err=max(result.lnZ_err, settings.precision / 2))
    if result.lnZ_err > settings.precision:
        warnings.append(
            f"max_calls = {settings.max_calls} gave σ(ln Z) = {result.lnZ_err:.2g}, "
            f"short of the precision {settings.precision:.2g}."
        )
    if result.samples.weights[target.priors.beyond_reach(result.samples.points)].sum() > 1e-3:
        warnings.append("The posterior piles up in the outermost 1e-10 of a parameter's prior.")
    diagnostics = {
        "search": search,
        "peaks": len(peaks) or None,
        "abandoned": abandoned,
        "pareto_k": pareto_shape(draws.weights),
        "largest_weight": float(1 / draws.weights.sum()),
        "replicates": len(draws.replicates),
    }
    return replace(result, diagnostics=diagnostics, warnings=warnings, max_calls=settings.max_calls)


def _attempts(
    integrand: Integrand,
    settings: Settings,
    rng: np.random.Generator,
    start: Samples | None,
    known: Sequence[Peak],
) -> Iterator[tuple[str, list[Peak], Draws, list[str]]]:
    """Yield the name, peaks, draws and doubts of ever more general and costly methods."""
    target, d = integrand.target, integrand.dimension
    if start is not None:
        proposal = _warm_proposal(start, target.priors)
        [measured] = importance.sample(
            [integrand], proposal, settings, rng, _tries(target, settings)
        )
        yield _WARM_START, [], *measured
    peaks = distinct([*known, *find_peaks(integrand, settings.max_calls // 2, rng)])
    if target.sweep:
        peaks = swept_peaks(integrand, peaks, settings.max_calls // 2, rng)
    with outlined([integrand]):
        variation = nonlinearity(integrand, peaks[0]) if target.guide else np.full(d, np.inf)
    for path in _quick_paths(target, peaks, variation):
        yield path, peaks, *_measured(path, [integrand], peaks[:1], settings, rng)[0]
    plans = [(np.zeros(d, dtype=bool), True)]
    if (chosen := refitted_parameters(integrand, peaks[0], variation, rng)).any():
        plans.insert(0, (chosen, True))
        if target.evaluate_residuals:
            plans.insert(0, (chosen, False))
    for refitted, adapt_all in plans:
        [peaks], [measured] = _annealed([integrand], [peaks], refitted, adapt_all, settings, rng)
        yield _ANNEALING, peaks, *measured


def _annealed(
    integrands: Sequence[Integrand],
    peaks: Sequence[list[Peak]],
    refitted: Mask,
    adapt_all: bool,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[list[list[Peak]], list[Measured]]:
    """Return each integrand's peaks, with those that annealing adds, and its draws."""
    annealing = Annealing(integrands, peaks, refitted, adapt_all, settings, rng)
    measured, first = annealing.sample(), integrands[0]
    if first.dimension > _MOST_BENT or first.target.slow:
        return annealing.peaks, measured
    # Members that passed in different attempts have different draws, which cannot be pooled.
    by_draws = defaultdict(list)
    for k, (drawn, doubts) in enumerate(measured):
        if len(annealing.peaks[k]) == 1 and not doubts:
            by_draws[drawn.label].append(k)
    for plain in by_draws.values():
        members, draws = [integrands[k] for k in plain], [measured[k][0] for k in plain]
        for k, own in zip(plain, importance.remeasured(members, draws, settings, rng), strict=True):
            measured[k] = own, []
    return annealing.peaks, measured


def _quick_paths(target: Target, peaks: list[Peak], variation: Array) -> list[str]:
    """Name the methods short of annealing that the search allows, in the order to try them."""
    paths = []
    if target.hierarchy and (np.delete(variation, target.hierarchy) < 1).all():
        paths.append(_LADDER)
    single = len(peaks) == 1 and len(variation) <= _MOST_BENT
    if single and _is_plain(target, peaks[0], variation < 1):
        paths.append(_ONE_PEAK)
    return paths


def _measured(
    path: str,
    integrands: Sequence[Integrand],
    peaks: Sequence[Peak],
    settings: Settings,
    rng: np.random.Generator,
) -> list[Measured]:
    """Take one of the quick paths. `peaks` has the heaviest of each integrand."""
    if path == _LADDER:
        return Ladder(integrands, peaks[0]).measure(settings, rng)
    target = integrands[0].target
    proposal = Proposal.around(peaks, target.priors.uniform)
    # Members that common draws fail go on alone, which is cheaper than a thorough fit.
    tries = _tries(target, settings) if len(integrands) == 1 else 1
    return importance.sample(integrands, proposal, settings, rng, tries)


def _tries(target: Target, settings: Settings) -> int:
    """One stray weight fails a plain peak, and annealing would cost a hundred second tries."""
    return 3 if target.slow or not settings.fallback else 2


def _closely_fitted(peaks: list[Peak], draws: Draws) -> bool:
    """Tell whether the posterior is one peak or separate Gaussians, which the proposal covers."""
    if len(peaks) == 1:
        return draws.variance < importance.BENT_FITS
    gaussians = abs(logsumexp([peak.log_mass for peak in peaks]) - draws.lnZ) < 0.05
    return draws.variance < _CLOSE_FIT and gaussians


def _is_plain(target: Target, peak: Peak, linear: Mask) -> bool:
    """Tell whether the one peak that was found can be taken for the whole posterior."""
    if target.evaluate_residuals:
        return bool(linear.all())
    # Nothing vouches for the rest of the prior, so only the cost of a call can excuse the survey.
    loose = target.priors.uniform & (
        peak.widths * np.exp(-0.5 * peak.z**2) / np.sqrt(2 * np.pi) > _LOOSE
    )
    return target.slow and not loose.any() and (target.guide is None or bool(linear.all()))


def _warm_proposal(start: Samples, priors: Priors) -> Proposal:
    points, weights = start.points, start.weights
    if points.shape != (len(weights), len(priors)):
        raise InputError(
            f"The starting samples have the shape {points.shape}, but there are {len(weights)} "
            f"weights and {len(priors)} parameters."
        )
    if not (np.isfinite(points).all() and np.isfinite(weights).all() and (weights >= 0).all()):
        raise InputError("The starting samples must be finite, with no negative weight.")
    needed = (len(priors) + 1) * (len(priors) + 2)
    if effective_size(weights) < needed or not np.ptp(points[weights > 0], axis=0).all():
        raise InputError(
            f"The starting samples must vary in every parameter and be worth {needed} points."
        )
    return Proposal.from_samples(priors.to_gaussian(points).T, weights, priors.uniform)


def _summary(integrand: Integrand, draws: Draws) -> Result:
    kept = draws.weights > 0
    x, log_likelihood = draws.joined("x")[kept], draws.joined("log_likelihood")[kept]
    return Result(
        lnZ=draws.lnZ,
        lnZ_err=draws.lnZ_err,
        method="importance",
        samples=Samples(x, draws.weights[kept] / draws.weights.sum()),
        log_likelihood=log_likelihood,
        columns=None if draws.chunks[0].columns is None else draws.joined("columns")[kept],
        draws=len(draws),
        ess=draws.ess,
        calls=integrand.calls,
        rejected=dict(integrand.rejected),
        peak=x[np.argmax(log_likelihood + integrand.target.priors.log_density(x))],
    )
