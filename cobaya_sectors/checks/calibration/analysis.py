"""One mock through the whole method: evidences, probabilities and verdict, blind to its truth."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from cobaya_sectors.arrays import Array
from cobaya_sectors.averaging.posterior import inclusion, ln_posterior
from cobaya_sectors.catalog.run import Study
from cobaya_sectors.checks.calibration.bench import Bench
from cobaya_sectors.checks.calibration.design import (
    MIXED,
    NULL,
    PRIOR,
    SINGLE,
    Design,
    MockOutcome,
    MockRecord,
)
from cobaya_sectors.checks.calibration.mocks import Mock, draw_mock
from cobaya_sectors.checks.calibration.truths import Truth, Truths
from cobaya_sectors.checks.fit import Fit
from cobaya_sectors.checks.verdict import Judge
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.audit import any_failure, failing_edges
from cobaya_sectors.evidence.family import family_of, grouped, integrate_together
from cobaya_sectors.evidence.peaks import Peak, climb
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.target import Integrand, Result, Settings, Target
from cobaya_sectors.physics.sectors import pattern_of, sector_named

# Of a first attempt, in units of 1/precision².
_CALLS = 320
# An element that cannot hold more than this share of the posterior decides nothing.
_NEGLIGIBLE = math.log(1e-5)
# Neither doubted draws nor Laplace's estimate at the highest peak is taken to miss by more.
_MISJUDGED = 10.0
# The real data are integrated once, so as finely as in a run.
_OBSERVED_PRECISION = 0.02
# Each element of an averaged check costs a fit, so this share of the posterior is left out.
_LEFT_OUT = 0.2
# Drawing is cheap, and shows a prior that no mock can follow before anything is written.
_TRIED_FIRST = 10


@dataclass(frozen=True, eq=False)
class Evidences:
    # By the element's place in the plan.
    results: dict[int, Result]
    # For each evidence that failed its checks, the first reason.
    doubts: list[str]
    # Whether none of those could change a probability.
    trusted: bool

    def lnZ(self, elements: int) -> Array:
        return np.array([self.results[i].lnZ if i in self.results else 0 for i in range(elements)])


def evidences(
    datasets: Sequence[Mapping[int, Problem]],
    ln_prior: Array,
    precision: float,
    rng: np.random.Generator,
) -> list[Evidences]:
    """Compute the evidences of each data set's elements, from common draws as a run does."""
    calls = round(_CALLS / min(precision, 0.05) ** 2)
    settings = Settings(precision=precision, max_calls=calls, fallback=False)
    problems = [problem for elements in datasets for problem in elements.values()]
    try:
        found = iter(integrate_together(problems, settings, rng))
        drafts = [
            _Draft(own, {i: _audited(next(found), each, rng) for i, each in own.items()}, ln_prior)
            for own in datasets
        ]
        _settle_doubts(drafts, replace(settings, max_calls=10 * calls, fallback=True), rng)
    except InputError as error:
        return [Evidences({}, [str(error)], trusted=False)] * len(datasets)
    return [each.normalised() for each in drafts]


class _Draft:
    """The evidences of one data set, of which some may be in doubt."""

    def __init__(
        self, elements: Mapping[int, Problem], results: dict[int, Result], ln_prior: Array
    ) -> None:
        self.elements, self.results, self.trusted = elements, results, True
        # As in a run, external priors are integrated as written, and Z is normalised at the end.
        self._norms = {i: each.normalisation.log_integral for i, each in elements.items()}
        self._ln_weights = {i: ln_prior[i] - norm for i, norm in self._norms.items()}
        hints = [
            dict(zip(elements[i].priors.names, each.peak, strict=True))
            for i, each in results.items()
        ]
        # Of the doubted elements: the highest peak, and the most that ln Z could be.
        self.peaks, self._ceilings = {}, {}
        for i in [i for i, result in results.items() if result.warnings]:
            if peak := highest_peak(target := elements[i].target(), hints):
                self.peaks[i], self._ceilings[i] = peak, _ceiling(target, peak, results[i])
            else:
                self.trusted = False
                break

    def open_doubts(self) -> list[int]:
        """Return the doubted elements that could matter, the heaviest first."""
        if not self.trusted:
            return []
        weights, results = self._ln_weights, self.results.items()
        sound = logsumexp(
            [-np.inf if each.warnings else weights[i] + each.lnZ for i, each in results]
        )
        most = {i: weights[i] + self._ceilings[i] for i in self.peaks if self.results[i].warnings}
        found = [i for i in most if most[i] > sound + _NEGLIGIBLE]
        return sorted(found, key=lambda i: -most[i])

    def normalised(self) -> Evidences:
        doubts = [result.warnings[0] for result in self.results.values() if result.warnings]
        results = {i: replace(r, lnZ=r.lnZ - self._norms[i]) for i, r in self.results.items()}
        return Evidences(results, doubts, self.trusted)


def _audited(result: Result, element: Problem, rng: np.random.Generator) -> Result:
    """Add a warning if the posterior runs into failures of the model."""
    if not any_failure(result.rejected):
        return result
    failures = failing_edges(element.target(), result.samples, rng)
    return replace(result, warnings=result.warnings + failures)


def _settle_doubts(drafts: Sequence[_Draft], thorough: Settings, rng: np.random.Generator) -> None:
    """Repeat the doubted evidences that could matter, one family at a time."""
    while doubts := [(each, i) for each in drafts for i in each.open_doubts()]:
        families = grouped(family_of(each.elements[i]) for each, i in doubts)
        members = [doubts[k] for k in families[0]]
        problems = [each.elements[i] for each, i in members]
        known = [[each.peaks[i]] for each, i in members]
        found = integrate_together(problems, thorough, rng, known)
        for (each, i), result in zip(members, found, strict=True):
            each.results[i] = _audited(result, each.elements[i], rng)
            if each.results[i].warnings:
                each.trusted = False


def _ceiling(target: Target, peak: Peak, doubted: Result) -> float:
    """Return the most that ln Z could be, however badly it was integrated."""
    [top] = Integrand(target)(peak.z[None])[1].log_likelihood
    # In many dimensions the largest likelihood is far too cautious a bound.
    laplace = replace(peak, height=top - peak.z @ peak.z / 2).log_mass
    return min(max(top, doubted.log_likelihood.max()), max(laplace, doubted.lnZ) + _MISJUDGED)


def highest_peak(target: Target, hints: Iterable[Mapping[str, float]]) -> Peak | None:
    """Climb from all elements' best fits, as a fit from afar can stall in a curved valley."""
    priors, integrand = target.priors, Integrand(target)
    [medians] = priors.to_parameters(np.zeros((1, len(priors))))
    z = priors.to_gaussian(np.array([[*map(hint.get, priors.names, medians)] for hint in hints]))
    best = None
    for _ in range(4):
        if not (peaks := climb(integrand, z, max_calls=10**6)):
            break
        best = max(peaks, key=lambda peak: peak.height)
        z = best.z[None]
    return best


class MockAnalysis:
    """Building it checks the catalog, and makes all that forked workers should inherit."""

    def __init__(self, study: Study, design: Design) -> None:
        self.bench = bench = Bench(study)
        if not bench.free:
            raise InputError("the pattern prior fixes every sector, so nothing can be calibrated.")
        if len(bench.free) == 1:
            design = replace(design, kinds=tuple(kind for kind in design.kinds if kind != MIXED))
            if not design.kinds:
                raise InputError("kinds: mixed injections need two sectors that can be on or off.")
        self.design = design
        self.truths = Truths(bench, design)
        for dataset in bench.plan.datasets:
            baseline = bench.baseline(dataset)
            predictions = baseline.predict(bench.centre(dataset)[None])
            for block in baseline.blocks.values():
                block.with_data(block.simulate(predictions, None)[0])
            for element in (*bench.elements.values(), *self.truths.injected_elements()):
                bench.problem(dataset, element)
        for index in range(_TRIED_FIRST):
            self.mock(index)

    def mock(self, index: int) -> Mock:
        return draw_mock(self.bench, self.design, index, self.truths.candidates(index))

    def run(self, index: int) -> MockRecord:
        mock, bench, plan = self.mock(index), self.bench, self.bench.plan
        truth, rng = mock.truth, self.design.stream(index, "fit")
        problems = {
            name: {i: each.with_data(data) for i, each in bench.problems(name).items()}
            for name, data in mock.data.items()
        }
        found = evidences([*problems.values()], bench.priors.ln_element, self.design.precision, rng)
        kind = self.design.place(index)[0]
        return MockRecord(
            index=index,
            kind=kind,
            pattern=pattern_of(truth.element.sectors, plan.sectors),
            element=truth.element.name,
            amplitude=truth.amplitude,
            parameters=dict(truth.parameters),
            outcomes={
                name: self._outcome(kind, truth, problems[name], own, rng)
                for name, own in zip(problems, found, strict=True)
            },
        )

    def observed(self, dataset: str) -> list[float | None]:
        """ln B of the real data, or None where it cannot be had."""
        bench, rng = self.bench, self.design.stream("observed", dataset)
        precision = min(_OBSERVED_PRECISION, self.design.precision)
        [found] = evidences([bench.problems(dataset)], bench.priors.ln_element, precision, rng)
        if not found.trusted:
            return [None] * len(bench.plan.sectors)
        return _nullable(inclusion(found.lnZ(len(bench.plan.elements)), bench.priors)[1])

    def _outcome(
        self,
        kind: str,
        truth: Truth,
        elements: Mapping[int, Problem],
        found: Evidences,
        rng: np.random.Generator,
    ) -> MockOutcome:
        bench = self.bench
        if not found.trusted:
            return MockOutcome(doubts=found.doubts)
        lnZ = found.lnZ(len(bench.plan.elements))

        @cache
        def fit(i: int) -> Fit:
            return Fit(elements[i], found.results[i].samples, rng)

        extra: dict[str, Any]
        if kind == PRIOR:
            extra = {"ranks": _ranks(truth, elements, found, ln_posterior(lnZ, bench.priors))}
        else:
            judge = Judge(bench.plan.sectors, bench.priors, lnZ, fit, bench.plan.limits)
            extra = {"verdict": judge.verdict()}
            if kind == SINGLE:
                [sector] = truth.element.sectors
                if extra["verdict"] != sector_named(sector).verdict:
                    extra["obstacle"] = judge.obstacle(sector)
            if kind == NULL:
                extra["averaged_checks"] = judge.averaged_checks(_LEFT_OUT)
                for i in [i for i, each in bench.elements.items() if not each.alternatives]:
                    extra["baseline_checks"] = {k: each.p for k, each in fit(i).checks.items()}
        P, lnB = inclusion(lnZ, bench.priors)
        error = max(each.lnZ_err for each in found.results.values() if not each.warnings)
        return MockOutcome(
            doubts=found.doubts, P=P.tolist(), lnB=_nullable(lnB), error=error, **extra
        )


def _ranks(
    truth: Truth, elements: Mapping[int, Problem], found: Evidences, ln_p: Array
) -> dict[str, float]:
    """The posterior mass below each true value, averaged over the elements with that parameter."""
    ranks = {}
    for name, value in truth.parameters.items():
        holders = [i for i, element in elements.items() if name in element.priors.names]
        below = []
        for i in holders:
            samples = found.results[i].samples
            column = samples.points[:, elements[i].priors.names.index(name)]
            below.append(samples.weights @ (column < value))
        if holders:
            ranks[name] = float(softmax(ln_p[holders]) @ below)
    return ranks


def _nullable(values: Array) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.tolist()]
