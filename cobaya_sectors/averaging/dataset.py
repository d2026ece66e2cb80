"""The results on one data set, with their errors, and what changes when it is swapped.

With p(i|D) ∝ π(i) Z_i, a pattern has Z_A = Σ π(i|A) Z_i, and a sector's P sums p(i|D) over the
elements that have it on. Its Bayes factor is the posterior odds over the prior odds.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from inspect import get_annotations
from itertools import combinations, islice
from typing import Any

import numpy as np
from scipy.special import erf

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.averaging import posterior, status
from cobaya_sectors.averaging.constraints import information
from cobaya_sectors.averaging.covariance import Entries, root
from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.averaging.posterior import Alternatives, Groups, Labels, Priors
from cobaya_sectors.averaging.seeds import Combined
from cobaya_sectors.averaging.status import Doubt, Doubts, Thresholds
from cobaya_sectors.averaging.summary import (
    DatasetResult,
    ElementResult,
    ModelResult,
    PairResult,
    ParameterResult,
    PatternResult,
    RunResult,
    SectorResult,
    Swap,
)
from cobaya_sectors.evidence.record import RunRecord

# With more data sets than this, each is compared with the first alone.
MAX_ALL_PAIRS = 12
# The fields of a record that the summary repeats, where the sampler tells them.
_RUN_FIELDS = [name for name in get_annotations(RunResult) if name != "weight"]


@dataclass(frozen=True)
class Dataset:
    """The evidences on one data set, with the priors and covariance that they are averaged by."""

    name: str
    priors: Priors
    # For each element. Only one without a prior may have no runs.
    evidences: Sequence[Combined]
    covariance: Entries
    limits: Thresholds
    sectors: Sequence[str]

    @cached_property
    def lnZ(self) -> Array:
        return np.array([each.lnZ for each in self.evidences])

    @cached_property
    def ln_p(self) -> Array:
        """Return the posterior ln p(i|D) of each element."""
        return posterior.ln_posterior(self.lnZ, self.priors)

    @cached_property
    def pattern_evidences(self) -> Groups:
        """Return each pattern's evidence, Z_A = Σ π(i|A) Z_i."""
        priors = self.priors
        return Groups.of(priors.ln_within + self.lnZ, priors.pattern_index, len(priors.patterns))

    @cached_property
    def pattern_lnZ_errors(self) -> Array:
        return self.covariance.ratio_errors(self.pattern_evidences, np.zeros_like(self.lnZ))

    @cached_property
    def pattern_posterior(self) -> Groups:
        """Return each pattern's posterior, p(A|D) = Σ p(i|D)."""
        return Groups.of(self.ln_p, self.priors.pattern_index, len(self.priors.patterns))

    @cached_property
    def pattern_p_errors(self) -> Array:
        return self.covariance.probability_errors(self.ln_p, self.pattern_posterior)

    @cached_property
    def doubts(self) -> Doubts:
        """Return the doubts of any probability, which depends on every element that has a prior."""
        return self.doubts_of(np.flatnonzero(self.priors.needed).tolist())

    def doubts_of(self, elements: Sequence[int]) -> Doubts:
        """Collect the doubts of these elements and of their patterns."""
        found = [self.evidences[i].doubts for i in elements]
        for k in sorted({self.priors.pattern_index[i] for i in elements}):
            # An error of exactly the limit passes, however its last digit was rounded.
            if (error := self.pattern_lnZ_errors[k]) > self.limits.pattern_error + 1e-12:
                bits = zip(self.sectors, self.priors.patterns[k], strict=True)
                changed = "+".join(sector for sector, bit in bits if bit == "1")
                about = f"{changed or 'no change'} ({error:.2f})"
                found.append(status.doubt(Doubt.PATTERN_ERROR, about))
        return status.merged(found)


def describe(
    data: Dataset,
    plan: Plan,
    divisions: Sequence[Alternatives],
    likelihoods: dict[str, Any],
    notes: list[str],
) -> DatasetResult:
    """Compute one data set's part of the summary."""
    pairs = combinations(zip(plan.sectors, data.priors.bits.T, strict=True), 2)
    return DatasetResult(
        **status.judged(data.doubts, data.limits),
        sectors=_sectors(data, plan, divisions),
        pairs={f"{a},{b}": _pair(data, a_on & b_on) for (a, a_on), (b, b_on) in pairs},
        patterns=_patterns(data),
        elements=_elements(data, plan),
        parameters=_parameters(data, plan),
        likelihoods=likelihoods,
        notes=notes,
    )


def _elements(data: Dataset, plan: Plan) -> dict[str, ElementResult]:
    count = len(data.evidences)
    each_alone = Groups.of(data.ln_p, np.arange(count), count)
    lnZ_errors = data.covariance.errors(count).tolist()
    p_errors = data.covariance.probability_errors(data.ln_p, each_alone).tolist()
    priors, p = np.exp(data.priors.ln_element).tolist(), np.exp(data.ln_p).tolist()
    return {
        name: ElementResult(
            pattern=element.pattern,
            models=list(element.models),
            lnZ=evidence.lnZ,
            lnZ_err=lnZ_errors[i],
            **status.judged(evidence.doubts, data.limits),
            prior=priors[i],
            p=p[i],
            p_err=p_errors[i],
            p_status=status.status_of(data.doubts),
            runs=list(map(_run, evidence.runs, evidence.weights)),
            fit=information(evidence.runs, evidence.weights),
        )
        for i, (name, element) in enumerate(plan.elements.items())
        if (evidence := data.evidences[i]).runs
    }


def _run(record: RunRecord, weight: float) -> RunResult:
    told = {name: value for name in _RUN_FIELDS if (value := getattr(record, name)) is not None}
    return RunResult.from_json(told | {"weight": weight})


def _patterns(data: Dataset) -> dict[str, PatternResult]:
    priors = data.priors
    members = _members(priors.pattern_index, len(priors.patterns), priors.ln_within > -np.inf)
    return {
        pattern: PatternResult(
            lnZ=float(data.pattern_evidences.ln_sums[k]),
            lnZ_err=float(data.pattern_lnZ_errors[k]),
            **status.judged(data.doubts_of(members[k]), data.limits),
            prior=float(np.exp(priors.ln_pattern[k])),
            p=float(np.exp(data.pattern_posterior.ln_sums[k])),
            p_err=float(data.pattern_p_errors[k]),
            p_status=status.status_of(data.doubts),
        )
        for k, pattern in enumerate(priors.patterns)
        if members[k] and all(data.evidences[i].runs for i in members[k])
    }


def _sectors(
    data: Dataset, plan: Plan, divisions: Sequence[Alternatives]
) -> dict[str, SectorResult]:
    priors, results = data.priors, {}
    _, bayes = posterior.inclusion(data.lnZ, priors)
    for sector, on, lnB, division in zip(
        plan.sectors, priors.bits.T, bayes, divisions, strict=True
    ):
        error = None if np.isnan(lnB) else data.covariance.odds_error(data.ln_p, on)
        results[sector] = SectorResult(
            prior=min(1.0, float(np.exp(priors.ln_element[on]).sum())),
            P=float(posterior.probability(data.ln_p, on)),
            P_err=data.covariance.probability_error(data.ln_p, on),
            lnB=None if error is None else float(lnB),
            lnB_err=error,
            **status.judged(data.doubts | _bayes_doubt(data, sector, error), data.limits),
            prior_widths=_widths(data, sector, np.flatnonzero(on & priors.needed).tolist()),
            models={} if error is None else _models(data, sector, division),
        )
        for model, result in results[sector].models.items():
            result.update(plan.model_words.get(model, {}))
        if title := plan.titles.get(sector):
            results[sector]["title"] = title
    return results


def _models(data: Dataset, sector: str, division: Alternatives) -> dict[str, ModelResult]:
    """Compute each model's Bayes factor: the elements that contain it against the sector off."""
    labels, count = division.labels, len(division.names)
    before = Groups.of(data.priors.ln_element, labels, count)
    after = Groups.of(data.ln_p, labels, count)
    errors = data.covariance.ratio_errors(after, after.shares * (labels == posterior.OFF)).tolist()
    members = _members(labels, count, data.priors.needed)
    off_doubts = data.doubts_of(members[posterior.OFF])

    def gain(k: int) -> float:
        return float(after.ln_sums[k] - before.ln_sums[k])

    results = {}
    for k, model in enumerate(division.names):
        if model and members[k]:
            doubts = [data.doubts_of(members[k]), off_doubts, _bayes_doubt(data, model, errors[k])]
            results[model] = ModelResult(
                lnB=gain(k) - gain(posterior.OFF),
                lnB_err=errors[k],
                **status.judged(status.merged(doubts), data.limits),
                prior_widths=_widths(data, sector, members[k]),
            )
    return results


def _pair(data: Dataset, both_on: Mask) -> PairResult:
    return PairResult(
        P=float(posterior.probability(data.ln_p, both_on)),
        P_err=data.covariance.probability_error(data.ln_p, both_on),
        status=status.status_of(data.doubts),
    )


def _parameters(data: Dataset, plan: Plan) -> dict[str, ParameterResult]:
    """Average the parameters that all elements have, and those that belong to one model.

    Two models may give one name to different things, as to w in wCDM and to w₀.
    """
    models = [set(each.models or [name]) for name, each in plan.elements.items()]
    found: dict[str, list[tuple[int, float, float, float]]] = defaultdict(list)
    for i in np.flatnonzero(data.priors.needed).tolist():
        evidence = data.evidences[i]
        for run, weight in zip(evidence.runs, evidence.weights, strict=True):
            for name, moments in run.posterior.items():
                found[name].append((i, weight, moments["mean"], moments["std"]))
    averages = {}
    for name, rows in found.items():
        places, run_weights, means, stds = np.array(rows).T
        elements, index = np.unique(places.astype(np.intp), return_inverse=True)
        in_all = len(elements) == np.count_nonzero(data.priors.needed)
        if not in_all and not set.intersection(*(models[i] for i in elements)):
            continue
        ln_p = data.ln_p[elements]
        # An element keeps its whole weight even if only some of its runs give the parameter.
        weights = (np.exp(ln_p - ln_p.max()) / np.bincount(index, run_weights))[index] * run_weights
        mean = np.average(means, weights=weights)
        variance = np.average(stds**2 + (means - mean) ** 2, weights=weights)
        averages[name] = ParameterResult(
            mean=float(mean),
            std=float(np.sqrt(variance)),
            P=min(1.0, float(np.exp(ln_p).sum())),
        )
    return averages


def _bayes_doubt(data: Dataset, name: str, error: float | None) -> Doubts:
    if error is None or error <= data.limits.bayes_error:
        return {}
    return status.doubt(Doubt.BAYES_ERROR, f"{name} ({error:.2f})")


def _widths(data: Dataset, sector: str, elements: Iterable[int]) -> list[str]:
    widths = (run.prior_widths.get(sector) for i in elements for run in data.evidences[i].runs)
    return [width for width in dict.fromkeys(widths) if width]


def _members(labels: Labels, count: int, counted: Mask) -> list[list[int]]:
    members: list[list[int]] = [[] for _ in range(count)]
    for i, label in zip(np.flatnonzero(counted).tolist(), labels[counted].tolist(), strict=True):
        members[label].append(i)
    return members


def swapped_pairs(datasets: Sequence[Dataset]) -> Iterator[tuple[Dataset, Dataset]]:
    pairs = combinations(datasets, 2)
    return pairs if len(datasets) <= MAX_ALL_PAIRS else islice(pairs, len(datasets) - 1)


def swap(x: Dataset, y: Dataset, cross: Entries, sectors: Sequence[str]) -> Swap:
    """Compute Δ(A) = p(A|D_y) − p(A|D_x) and TV = ½ Σ|Δ|. `cross` has x's rows and y's columns."""
    priors = x.priors
    p_x, p_y = np.exp(x.ln_p), np.exp(y.ln_p)
    before, after = np.exp(x.pattern_posterior.ln_sums), np.exp(y.pattern_posterior.ln_sums)
    delta = after - before
    shared = before * after * cross.of_ratios(x.pattern_posterior, p_x, y.pattern_posterior, p_y)
    delta_err = root(x.pattern_p_errors**2 + y.pattern_p_errors**2 - 2 * shared)

    def error_of_change(values: Array) -> float:
        """Return σ of the change in Σ values_i p(i|D)."""
        g_x, g_y = p_x * (values - values @ p_x), p_y * (values - values @ p_y)
        own = x.covariance.between(g_x, g_x) + y.covariance.between(g_y, g_y)
        return float(root(own - 2 * cross.between(g_x, g_y)))

    tv = float(np.abs(delta).sum() / 2)
    slopes, kinks = _linearised_magnitude(delta, delta_err)
    tv_err = float(np.hypot(error_of_change(slopes[priors.pattern_index]), root(kinks.sum())) / 2)
    rises = ((p_y - p_x) @ priors.bits).tolist()
    doubts = [_within(x), _within(y)]
    # Noise alone gives a TV of √(2/π) Σσ/2, a bias that its error does not include.
    if abs(tv - x.limits.stable_tv) < max(2 * tv_err, delta_err.sum() / np.sqrt(2 * np.pi)):
        doubts.append(status.doubt(Doubt.BORDERLINE, f"TV = {tv:.4f} ± {tv_err:.4f}"))
    stable = tv <= x.limits.stable_tv
    return Swap(
        from_=x.name,
        to=y.name,
        tv=tv,
        tv_err=tv_err,
        stable=stable,
        # Probability can move without any sector gaining, as when all of it goes to the baseline.
        label=None if stable or max(rises) <= 1e-12 else sectors[int(np.argmax(rises))],
        **status.judged(status.merged(doubts), x.limits),
        delta=dict(zip(priors.patterns, delta.tolist(), strict=True)),
        delta_err=dict(zip(priors.patterns, delta_err.tolist(), strict=True)),
        delta_P=dict(zip(sectors, rises, strict=True)),
        delta_P_err={
            sector: error_of_change(on.astype(float))
            for sector, on in zip(sectors, priors.bits.T, strict=True)
        },
    )


def _linearised_magnitude(value: Array, error: Array) -> tuple[Array, Array]:
    """The mean slope of |x| for x ~ N(value, error²), and the variance that this slope misses.

    A few σ from zero they are sign(value) and 0. Nearer, |x| has no derivative to speak of.
    """
    t = np.divide(value, np.maximum(error, np.abs(value) / 8), where=value != 0, out=0 * value)
    slope = erf(t / np.sqrt(2))
    mean = np.sqrt(2 / np.pi) * np.exp(-(t**2) / 2) + t * slope
    return slope, error**2 * (1 + t**2 - mean**2 - slope**2)


def _within(data: Dataset) -> Doubts:
    return {
        kind: ([f"{data.name}/{name}" for name in names], count)
        for kind, (names, count) in data.doubts.items()
    }
