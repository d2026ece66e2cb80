"""Learning in rounds: find the posteriors, call the code there, test on those calls, and refit.

The first calls fill the prior of the new parameters. Each later round draws half of its calls from
the posteriors, which measure the error. The other half go beyond any edge that a posterior runs
into, and then to where they lower the error most.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.stats import qmc

from cobaya_sectors.arrays import Array, Indices, Params
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.build import without_mpi
from cobaya_sectors.evidence.identity import random_stream
from cobaya_sectors.evidence.integrate import integrate
from cobaya_sectors.evidence.learned import (
    LARGEST_ERROR,
    SHARE_IN_RIM,
    appraise,
    log_likelihood_error,
)
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.target import Samples, Settings
from cobaya_sectors.learning.calls import Call, Code, Point, Tracker
from cobaya_sectors.learning.changes import Changes, Comparison, metric
from cobaya_sectors.learning.fit import fit_regression
from cobaya_sectors.learning.placing import most_telling, outermost
from cobaya_sectors.parallel import on_lead, parallel_map
from cobaya_sectors.physics.cmb.emulator import INPUTS, fitted_emulator
from cobaya_sectors.physics.learned import DEPTHS, PRIMORDIAL, STANDARD_INPUTS, Learned
from cobaya_sectors.physics.regression import FILLED
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.weights import resample

# The first calls fill this box, which is about the CMB emulator's range. It holds logA − 2τ.
_BOX = {
    "H0": (62, 76),
    "ombh2": (0.0216, 0.0233),
    "omch2": (0.111, 0.133),
    "thetastar": (1.0392, 1.0426),
    "ns": (0.94, 1.0),
    "tau": (0.025, 0.092),
    "logA": (2.895, 2.975),
}
# A code's own ΛCDM is called at so many points, in this share of the box around its posterior.
_REFERENCES, _REFERENCE_SHARE = 4, 0.15
_LCDM = {"H0": 68.2, "ombh2": 0.0225, "omch2": 0.118, "thetastar": 1.0412, "ns": 0.969}
_LCDM |= {"tau": 0.058, "logA": 2.934}
# Each round finds the posteriors of so many elements and data sets, or of this share if more.
_POSTERIORS, _SHARE_OF_POSTERIORS = 12, 1 / 3
_ROUGH = Settings(precision=0.1, max_calls=60_000, fallback=False)
# Outer draws have the likelihood's power lowered to this, and the error there counts for so much.
_TEMPERED, _OUTER_WEIGHT = 0.25, 0.05
_CANDIDATES, _KEPT = 32, 2000
_MOST_LOST = 0.5
# The emulator's coordinates serve only to tell its error, for which this rough a value does.
_PLACE_ERROR = 0.3


@dataclass(frozen=True)
class Goal:
    """When to stop: at this rms error in ln L on fresh calls, or else after so many calls."""

    rms_error: float = 0.08
    calls: int | None = None
    calls_per_round: int | None = None
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Subject:
    """What is to be learned, and where it will be used."""

    blank: Learned
    code: Code
    models: Sequence[SectorModel]
    # Whether the builtin engine has the background already.
    exact: bool
    # Each gives the problem of one element and data set on the builtin engine.
    problems: Sequence[Callable[[], Problem]]
    # A new parameter and the value at which the physics is ΛCDM's, if that is known.
    neutral: tuple[str, float] | None = None


@dataclass(frozen=True, eq=False)
class _Posterior:
    problem: int
    # Draws from the posterior, and from the tempered one.
    draws: tuple[Array, Array]
    # Whether it keeps clear of the edge, and the error that the fit expects of itself in ln L.
    inside: bool
    rms_error: float
    start: Samples | None


class Learner:
    def __init__(self, subject: Subject, goal: Goal, track: Tracker, workers: int | None) -> None:
        self._subject, self._goal, self._track, self._workers = subject, goal, track, workers
        self._comparison = Comparison(subject.blank, subject.models, subject.exact)
        count = len(subject.blank.parameters)
        self._budget = goal.calls or 25 + 125 * max(count, 1)
        self._first = 16 + 8 * count
        self._round = min(goal.calls_per_round or 10 + 6 * count, 2 * _CANDIDATES)
        # The lowest and highest value of each new parameter, in each posterior that is known.
        self._extents: dict[int, Array] = {}
        # The last posterior of each problem, in the order in which they were found.
        self._known: dict[int, _Posterior] = {}

    def _problem(self, index: int) -> Problem:
        return self._subject.problems[index]()

    def serves(self, fit: Learned) -> bool:
        """Tell whether a fit from another study is good enough for this one as it is."""
        return not fit.doubts and self._covers(fit, range(len(self._subject.problems)))

    def _covers(self, fit: Learned, indices: Sequence[int]) -> bool:
        return all(self._covered(each, fit) for each in self._posteriors(fit, indices))

    def _covered(self, posterior: _Posterior, fit: Learned) -> bool:
        worst = 2 * max(self._goal.rms_error, fit.rms_error)
        return posterior.inside and posterior.rms_error <= worst

    def _due(self, fit: Learned) -> list[int]:
        """Return the problems whose posteriors were not covered when last seen, or never seen."""
        order = random_stream(self._goal.seed).permutation(len(self._subject.problems)).tolist()
        wanting = [index for index, each in self._known.items() if not self._covered(each, fit)]
        wanting.sort(key=lambda index: self._known[index].inside)
        return [index for index in order if index not in self._known] + wanting

    def learn(self, report: Callable[[Learned], None] = lambda fit: None) -> Learned:
        code, total = self._subject.code, len(self._subject.problems)
        calls = on_lead(code.saved)
        if len(calls) < self._first:
            code.at(self._first_points(), self._track, self._workers)
            calls = on_lead(code.saved)
        # Calls for other studies' posteriors leave this one some of its own.
        budget = self._budget - _REFERENCES
        if len(calls) + self._round > budget:
            budget = len(calls) + max(budget // 3, self._round)
        fit, tests = self._fitted(calls), list[_Test]()
        size, tested = max(_POSTERIORS, math.ceil(_SHARE_OF_POSTERIORS * total)), fit
        while True:
            turn = list(dict.fromkeys([*self._due(tested), *self._known]))[:size]
            fresh, test = self._fresh(fit, self._posteriors(fit, turn), len(calls))
            calls, tests = [*calls, *fresh], [*tests, test]
            fit = self._fitted(calls)
            report(tested := _with_errors(fit, tests))
            if len(calls) + self._round > budget:
                return tested
            accurate = len(tests) > 1 and tested.rms_error <= self._goal.rms_error
            if accurate and self._covers(tested, self._due(tested)):
                return tested

    def _first_points(self) -> list[Point]:
        problem, rng = self._problem(0), random_stream(self._goal.seed, "first")
        count = len(problem.priors)
        x = problem.priors.to_parameters(
            qmc.MultivariateNormalQMC(np.zeros(count), rng=rng).random(1024)
        )
        x = x[problem.log_external(x) > -np.inf][: self._first]
        box = qmc.scale(
            qmc.LatinHypercube(len(_BOX), rng=rng).random(len(x)), *np.transpose([*_BOX.values()])
        )
        return _points(_values(problem, x) | _standard(box))

    @cached_property
    def _reference(self) -> list[Changes | None]:
        code, unit = self._subject.code.reference(), qmc.LatinHypercube(len(_BOX), rng=0)
        steps = (unit.random(_REFERENCES // 2) - 0.5) * np.ptp([*_BOX.values()], axis=1)
        box = [_LCDM[name] for name in _BOX] + _REFERENCE_SHARE * np.vstack([steps, -steps])
        calls = code.at(_points(_standard(box)), self._track, self._workers)
        if any(len(call.inputs) <= bool(code.lmax) for call in calls):
            raise InputError(f"engine: {code.description} fails in plain ΛCDM.")
        return Comparison(Learned("", lmax=code.lmax), (), self._subject.exact).of(calls)

    def changes(self, calls: Sequence[Call]) -> list[Changes | None]:
        """Return how the calls differ from the code's own ΛCDM, in each stage."""
        pairs = zip(self._comparison.of(calls), self._reference, strict=True)
        return [own and reference and own.less(reference) for own, reference in pairs]

    def _fitted(self, calls: Sequence[Call]) -> Learned:
        blank, code = self._subject.blank, self._subject.code
        stages: Any = [None, None]
        zero = None
        if neutral := self._subject.neutral:
            zero = blank.parameters.index(neutral[0]) - len(blank.parameters), neutral[1]
        fit = replace(blank, calls=len(calls) + _REFERENCES)
        for stage, changes in enumerate(self.changes(calls)):
            if self._reference[stage] is None:
                continue
            if changes is None or np.count_nonzero(changes.known) < changes.inputs.shape[1] + 3:
                raise InputError(
                    f"engine: {code.description} computes {blank.name} at too few of {len(calls)} "
                    "points from its prior to learn it. Narrow the prior to where it is defined."
                )
            rows = self._near(changes)
            data = changes.inputs[rows], changes.outputs[rows], metric(stage, blank.lmax)
            stages[stage] = on_lead(partial(fit_regression, *data, len(blank.parameters), zero))
            if stage:
                fit = self._located(fit, changes.inputs[rows], changes.coordinates[rows])
        return replace(fit, stages=tuple(stages), made_by=code.description)

    def _located(self, fit: Learned, inputs: Array, coordinates: Array) -> Learned:
        """Note where in the CMB emulator's range the calls lie."""
        x = coordinates / FILLED
        x[:, list(INPUTS).index("tau")] = 0
        units = np.eye(len(INPUTS)) / _PLACE_ERROR
        reference: Any = self._reference[1]
        return replace(
            fit,
            limits=np.array([x.min(axis=0, initial=-1), x.max(axis=0, initial=1)]),
            places=on_lead(partial(fit_regression, inputs, coordinates, units)),
            origin=reference.coordinates.mean(axis=0),
            basis=fitted_emulator().basis_label,
        )

    def _near(self, changes: Changes) -> Indices:
        """Leave out the calls far from every posterior, where the changes may be huge."""
        rows, count = np.flatnonzero(changes.known), len(self._subject.blank.parameters)
        if not self._extents or not count:
            return rows
        ends = np.concatenate([*self._extents.values()])
        offsets = abs(changes.inputs[rows, -count:] - (ends.min(axis=0) + ends.max(axis=0)) / 2)
        distances = (offsets / np.ptp(ends, axis=0).clip(1e-300)).max(axis=1)
        return rows[distances <= max(1.2, np.sort(distances)[: self._first][-1])]

    def _posteriors(self, fit: Learned, indices: Sequence[int]) -> list[_Posterior]:
        for index in indices:
            sectors: Any = self._problem(index).theory
            sectors.use_learned(fit)

        def posterior(index: int) -> _Posterior:
            problem, rng = self._problem(index), random_stream(fit.label, index)
            last = self._known.get(index)
            attempt = partial(integrate, problem.target(), _ROUGH, rng)
            with without_mpi():
                try:
                    result = attempt(last.start if last else None)
                except InputError:
                    # A rough posterior of many parameters may have too few samples to start from.
                    result = attempt(None)
            points, weights = result.samples.points, result.samples.weights
            with np.errstate(divide="ignore"):
                logs = np.log(weights) + np.outer([0, _TEMPERED - 1], result.log_likelihood)
            # The largest after adding Gumbel noise are draws without replacement.
            keys = np.nan_to_num(logs + rng.gumbel(size=logs.shape), nan=-np.inf)
            inner, outer = (points[np.argsort(-row)[:_CANDIDATES]] for row in keys)
            found = appraise([problem], points, weights[None], rng)[0][0]
            # Once the fit is sound there, the next round need not search for peaks again.
            sound = not (result.warnings or found.edge) and found.rms_error < LARGEST_ERROR
            rows, counts = resample(weights, _KEPT, rng)
            start = Samples(points[rows], counts / _KEPT) if sound else None
            # A run draws other points, so a posterior that only just passes here may fail there.
            inside = found.share_in_rim < SHARE_IN_RIM / 5
            return _Posterior(index, (inner, outer), inside, found.rms_error, start)

        found = list(parallel_map(posterior, indices, seconds=0.3, workers=self._workers))
        for each in found:
            values = self._problem(each.problem).inputs(np.vstack(each.draws))
            new = fit.inputs(0, values)[:, len(STANDARD_INPUTS[0]) :]
            self._known.pop(each.problem, None)
            self._known[each.problem] = each
            self._extents[each.problem] = np.array([new.min(axis=0), new.max(axis=0)])
        return found

    def _fresh(
        self, fit: Learned, posteriors: Sequence[_Posterior], made: int
    ) -> tuple[list[Call], "_Test"]:
        """Call the code at a round of draws, and test the fit on those from the posteriors."""
        rng, half = random_stream(self._goal.seed, made), self._round // 2
        turn = [posteriors[index] for index in rng.permutation(len(posteriors))]
        draws = [
            (self._problem(each.problem), each.draws[0][[number // len(turn)]])
            for number in range(half)
            for each in [turn[number % len(turn)]]
        ]
        draws += self._placed(fit, turn, half)
        points = [point for problem, x in draws for point in _points(_values(problem, x))]
        calls = self._subject.code.at(points, self._track, self._workers)
        return calls, self._test(fit, draws[:half], self.changes(calls[:half]))

    def _placed(
        self, fit: Learned, posteriors: Sequence[_Posterior], half: int
    ) -> list[tuple[Problem, Array]]:
        """Return the half of a round that is chosen, once the other has been drawn at random."""
        problems = [self._problem(each.problem) for each in posteriors]
        points = [np.vstack(each.draws) for each in posteriors]
        found = [_values(problem, x) for problem, x in zip(problems, points, strict=True)]
        draws = [
            (problem, row[None]) for problem, x in zip(problems, points, strict=True) for row in x
        ]
        stages = {stage: each for stage, each in enumerate(fit.stages) if each}
        inputs = {stage: np.vstack([fit.inputs(stage, each) for each in found]) for stage in stages}
        places = np.hstack([(inputs[s] - e.middle) / e.half_widths for s, e in stages.items()])
        places[np.repeat([each.inside for each in posteriors], 2 * _CANDIDATES)] = 0
        # The random half took the first draws of each posterior in turn.
        random = [2 * _CANDIDATES * (n % len(points)) + n // len(points) for n in range(half)]
        taken = list(dict.fromkeys([*random, *outermost(places)]))
        weights = np.tile(np.repeat([1, _OUTER_WEIGHT], _CANDIDATES), len(points))
        last = max(stages)
        rows = most_telling(stages[last], inputs[last], weights, taken, 2 * half)
        return [draws[row] for row in rows[half:]]

    def _test(
        self, fit: Learned, draws: Sequence[tuple[Problem, Array]], changes: list[Changes | None]
    ) -> "_Test":
        misses: list[Array | None] = [None, None]
        squares, known, missed = np.zeros((2, 2)), np.ones(len(draws), dtype=bool), list[Array]()
        for stage, (regression, own) in enumerate(zip(fit.stages, changes, strict=True)):
            if regression is None:
                continue
            known &= own is not None and own.known
            if own is None or not own.known.any():
                continue
            misses[stage] = miss = own.outputs - regression(own.inputs)
            expected = regression.errors(own.inputs[own.known]) @ metric(stage, fit.lmax)
            squares[stage] = (
                np.sum((miss[own.known] @ metric(stage, fit.lmax)) ** 2),
                np.sum(expected**2),
            )
            missed = list(own.missed[own.known])
        errors = np.full(len(draws), np.nan)
        for row in np.flatnonzero(known).tolist():
            problem, x = draws[row]
            own_misses = [None if each is None else each[row] for each in misses]
            errors[row] = log_likelihood_error(problem, x, fit.name, own_misses)
        return _Test(errors, squares, missed)


@dataclass(frozen=True, eq=False)
class _Test:
    # In ln L at each fresh draw from a posterior, or NaN where the code failed.
    errors: Array
    # For each stage, the sum of the squared errors in the outputs, and what the jackknife expected.
    squares: Array
    # At each draw, the part of the spectra that the emulator's components miss, over the noise.
    missed: list[Array]


def _with_errors(fit: Learned, tests: Sequence[_Test]) -> Learned:
    """Scale the jackknife to the errors of the last fresh calls, and say what they found."""
    seen, expected = np.sum([test.squares for test in tests[-3:]], axis=0).T
    # So few calls can be lucky.
    scales = np.sqrt(seen / expected.clip(1e-300)).clip(min=0.5)
    stages: Any = tuple(
        each and replace(each, misses=each.misses * scale)
        for each, scale in zip(fit.stages, scales, strict=True)
    )
    last, recent = tests[-1], np.concatenate([test.errors for test in tests[-2:]])
    known = last.errors[~np.isnan(last.errors)].clip(-1e6, 1e6)
    rms = float(np.sqrt(np.mean(known**2))) if len(known) else 1e6
    doubts, direct = [], "`learn: false` calls the code at every point."
    if (failed := np.count_nonzero(np.isnan(recent))) > 1:
        doubts.append(
            f"{fit.made_by} fails for {fit.name} at {failed} of {len(recent)} draws from the "
            "posteriors. Mend the model, or cut that region from the prior."
        )
    elif rms > LARGEST_ERROR:
        doubts.append(
            f"Learning {fit.name} failed: after {fit.calls} calls, fresh ones still differ by "
            f"{rms:.2g} in ln L. {direct}"
        )
    missed = np.array([row for test in tests[-2:] for row in test.missed] or [np.zeros(1)])
    if (typical := math.sqrt(np.vecdot(missed, missed).mean())) > _MOST_LOST:
        doubts.append(
            f"{fit.name} gives the CMB's spectra finer features than the builtin engine can "
            f"hold, of about {typical:.1f}σ. {direct}"
        )
    # The data's own noise lies along it, and only its mean over the posterior moves ln Z.
    lost = float(np.linalg.norm(missed.mean(axis=0)))
    return replace(fit, stages=stages, rms_error=rms, lost=lost, doubts=tuple(doubts))


def _standard(box: Array) -> dict[str, Array]:
    values = dict(zip(_BOX, box.T, strict=True))
    return values | {"logA": values["logA"] + 2 * values["tau"]}


def _values(problem: Problem, x: Array) -> dict[str, Any]:
    """Return all that a call may need: the sampled parameters, the inputs, and θ*."""
    angle: Any = _LCDM["thetastar"]
    if problem.theory is not None and problem.theory.uses_perturbations:
        angle = np.nan_to_num(problem.predict(x).parameter("thetastar"), nan=angle)
    sampled = dict(zip(problem.priors.names, x.T, strict=True))
    values: dict[str, Any] = {**PRIMORDIAL, **sampled, **problem.inputs(x), "thetastar": angle}
    return values | {"tau": np.clip(values["tau"], *DEPTHS)}


def _points(values: Params) -> list[Point]:
    rows = np.transpose(np.broadcast_arrays(*values.values())).tolist()
    return [dict(zip(values, row, strict=True)) for row in rows]
