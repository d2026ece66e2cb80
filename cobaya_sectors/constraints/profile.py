"""The profile likelihood: at each value of one parameter, the lowest χ² over all the others.

A posterior favours regions of large prior volume and a profile does not, so its minima may lie
where there are few samples. Every value is fitted from several starts, and then again from its
neighbours' fits, until none improves.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.averaging.pooled import Pooled
from cobaya_sectors.averaging.profiles import Profile, identity
from cobaya_sectors.constraints.confidence import confidence
from cobaya_sectors.constraints.derived import derived
from cobaya_sectors.constraints.element import best_point, far_apart, is_loose, pooled
from cobaya_sectors.constraints.intervals import constraints, densities
from cobaya_sectors.constraints.minimise import ChiSquared, Hold, minimise
from cobaya_sectors.data.descriptions import forecast_notice
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.evidence.audit import emulated_blocks
from cobaya_sectors.evidence.identity import random_stream
from cobaya_sectors.evidence.learned import LARGEST_ERROR, appraise
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.readers import PosteriorSamples
from cobaya_sectors.evidence.target import Samples
from cobaya_sectors.weights import resample

# The first values span this many posterior deviations to each side, in so many steps: where calls
# are cheap, and where they are not.
_SPAN, _VALUES = 3.5, (15, 8)
# Further values across the whole prior, if a parameter runs into its own.
_ACROSS = 6
# The starts at each value: usually, and then. They are chosen among so many samples.
_STARTS, _NEAREST = (3, 8), 100
# In Δχ²: the scan goes on up to the first, is refined below the second, and the third is progress.
_TOP, _RESOLVED, _PROGRESS = 9.0, 6.0, 0.01
# Neighbours below `_RESOLVED` are to differ by less than this in √Δχ².
_FINEST = (0.6, 1.0)
_MOST_ROUNDS = 12
# The give of the spring that holds a derived parameter, in its posterior deviations.
_GIVE = 0.1
# An emulator's wall stops a fit about here, on the scale on which its range ends at 1.
_AT_WALL = 0.98
# Up to the first Δχ², a learned model's error in χ² is told if it passes the second.
_QUOTED, _NOTABLE = 4.0, 0.25


def profile(problem: Problem, runs: Sequence[PosteriorSamples], parameter: str) -> Profile:
    """Profile a sampled or a derived parameter, starting from the posterior's samples."""
    rng = random_stream("profile", problem.fingerprint, parameter)
    [samples] = pooled([problem], [runs])
    if parameter not in samples.names:
        raise InputError(f"{parameter} is constant, or not defined across the posterior.")
    marginal = constraints(samples)
    scan = _Scan(problem, samples, parameter, is_loose(problem, samples), rng)
    scan.run()
    errors = _emulators_errors(problem, scan.points, rng)
    usable = np.isfinite(scan.chi2) & np.isfinite(errors)
    if usable.sum() < 3 or not usable[scan.chi2.argmin()]:
        raise InputError(
            f"the best fit of {parameter} lies where the model fails, or at the edge of an "
            "emulator's range. Add data that narrow the fit, or use a Boltzmann code."
        )
    points, chi2 = scan.points[usable], scan.chi2[usable]
    values, rows = np.unique(scan.value_at(points), return_index=True)
    delta = chi2[rows] - chi2.min()
    edges = samples.range_of(parameter)
    first, last = np.isclose(values[[0, -1]], edges, rtol=0, atol=1e-6 * scan.deviation).tolist()
    found = confidence(values, delta, (first, last))
    smooth, k = densities(samples), samples.names.index(parameter)
    ends = zip(found.intervals[1], (first, last), values[[0, -1]], strict=True)
    warnings = [
        f"The profile stops at {parameter} = {value:.4g}, before its 95% interval does: "
        "beyond that the model fails, is cut or leaves an emulator's range, or χ² is flat."
        for end, at_edge, value in ends
        if end is None and not at_edge
    ]
    if (error := errors[usable][rows][delta < _QUOTED].max()) > _NOTABLE:
        warnings.append(f"What was learned of the model errs here by up to {error:.1f} in χ².")
    return Profile(
        grid=values.tolist(),
        delta_chi2=delta.tolist(),
        best=float(values[delta.argmin()]),
        interval68=found.intervals[0],
        interval95=found.intervals[1],
        at_edge=found.at_edge,
        points=dict(zip(problem.priors.names, points[rows].T.tolist(), strict=True)),
        posterior=marginal[parameter],
        density=[smooth.x[k].tolist(), smooth.density[k].tolist()],
        label=samples.labels.get(parameter),
        warnings=warnings,
        notice=forecast_notice(problem.likelihoods),
        identity=identity_of(problem),
    )


def identity_of(problem: Problem) -> str:
    described = problem.likelihoods, problem.described_priors, problem.sources, problem.prior_widths
    return identity(*described)


def require_parameter(problem: Problem, parameter: str) -> None:
    centre = problem.priors.to_parameters(np.zeros((1, len(problem.priors))))
    outputs = [name for name in problem.model.derived_params if not name.startswith("chi2")]
    if parameter not in (known := [*problem.priors.names, *derived(problem, centre), *outputs]):
        raise unknown("parameter", parameter, known)


@dataclass(eq=False)
class _Scan:
    """The best fit so far at each of the rising `values`."""

    problem: Problem
    samples: Pooled
    parameter: str
    # Whether some parameter runs into its prior, which is when a fit is hard.
    loose: bool
    rng: np.random.Generator
    values: Array = field(default_factory=lambda: np.empty(0))
    chi2: Array = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        names, samples = self.problem.priors.names, self.samples
        self.drawn = Samples(samples.columns(names), samples.weights)
        # A model's prior on the parameter is what a profile is meant to leave out.
        own = {name for model in self.problem.models for name in model.parameters()}
        self.objective = ChiSquared.of(self.problem, self.drawn, own & {self.parameter})
        self.slow = self.objective.target.slow
        self.column = names.index(self.parameter) if self.parameter in names else None
        self.at_samples = samples.columns([self.parameter])[:, 0]
        self.mean = float(samples.weights @ self.at_samples)
        self.deviation = float(np.sqrt(samples.weights @ (self.at_samples - self.mean) ** 2))
        self.value_at = _reader(self.problem, self.parameter, self.drawn.points[:1])
        self.points = np.empty((0, len(names)))

    def run(self) -> None:
        low, high = edges = self.samples.range_of(self.parameter)
        span = (self.mean + _SPAN * self.deviation * np.array([-1, 1])).clip(low, high)
        first = np.linspace(span[0], span[1], _VALUES[self.slow])
        if self.loose and not self.slow and np.isfinite(edges).all():
            across = np.linspace(low, high, _ACROSS)
            first = np.union1d(first, across[(across < span[0]) | (across > span[1])])
        self._add(first)
        best = best_point(self.objective, self.drawn, self.rng, self.loose)
        self._add_minimum(best[None])
        for _ in range(_MOST_ROUNDS):
            if not len(more := self._wanted(low, high)):
                break
            self._add(more)
        self._add_minimum(self.points[[self.chi2.argmin()]])

    def _wanted(self, low: float, high: float) -> Array:
        """List values beyond an end that is still low, and between two that differ too much."""
        values, delta = self.values, self.chi2 - self.chi2.min()
        reach = (values[-1] - values[0]) * np.array([0.1, 0.25])
        beyond = [(values[0] - reach)[:, None], (values[-1] + reach)[:, None]]
        further = np.hstack(beyond)[:, delta[[0, -1]] < _TOP].ravel().clip(low, high)
        steps = abs(np.diff(np.sqrt(delta.clip(max=100))))
        coarse = (np.minimum(delta[1:], delta[:-1]) < _RESOLVED) & (steps > _FINEST[self.slow])
        coarse &= np.diff(values) > 0.02 * self.deviation
        wanted = np.union1d(further, (values[1:] + values[:-1])[coarse] / 2)
        return wanted[abs(wanted[:, None] - values).min(axis=1) > 1e-6 * self.deviation]

    def _add(self, values: Array) -> None:
        starts = np.array([self._starts(value) for value in values])
        self._insert(values, *self._fitted(values, starts))
        self._pass_on(np.isin(self.values, values))

    def _add_minimum(self, start: Array) -> None:
        """Enter the fit with the parameter free, in place of any value that is next to it."""
        points, chi2 = minimise(self.objective, start, self.rng)
        if chi2[0] < self.chi2.min():
            value = self.value_at(points)
            near = abs(self.values - value) < 1e-6 * self.deviation
            self.values, self.points, self.chi2 = (each[~near] for each in self._table())
            self._insert(value, points, chi2)
            self._pass_on(self.values == value)

    def _table(self) -> tuple[Array, Array, Array]:
        return self.values, self.points, self.chi2

    def _insert(self, *rows: Array) -> None:
        joined = [np.concatenate(pair) for pair in zip(self._table(), rows, strict=True)]
        self.values, self.points, self.chi2 = (each[joined[0].argsort()] for each in joined)

    def _starts(self, value: float) -> Array:
        """Take samples near this value. Some of a loose fit's move across the models' priors."""
        points, count = self.drawn.points, 1 if self.slow else _STARTS[self.loose]
        nearest = np.argsort(abs(self.at_samples - value))[:_NEAREST]
        rows = nearest[resample(self.drawn.weights[nearest], _NEAREST, self.rng)[0]]
        starts = np.resize(
            far_apart(points[rows], self.objective.deviations, count), (count, points.shape[1])
        )
        if self.loose and not self.slow:
            own = {name for model in self.problem.models for name in model.parameters()}
            priors = self.problem.priors
            anywhere = priors.to_parameters(self.rng.standard_normal(starts.shape))
            moved = np.where(np.isin(priors.names, list(own)), anywhere, starts)
            starts = np.vstack([starts, moved[: count // 2]])
        return starts

    def _pass_on(self, changed: Mask) -> None:
        """Fit the values that changed and their neighbours from the fits on either side."""
        while changed.any():
            rows = np.flatnonzero(np.convolve(changed, np.ones(3))[1:-1])
            sides = (rows[:, None] + [-1, 1]).clip(0, len(self.values) - 1)
            points, chi2 = self._fitted(self.values[rows], self.points[sides])
            changed = np.zeros(len(self.values), dtype=bool)
            # A Boltzmann code's calls allow one pass.
            changed[rows] = (chi2 < self.chi2[rows] - _PROGRESS) & (not self.slow)
            # Far above the intervals, a fit need not be polished.
            changed &= self.chi2 < self.chi2.min() + 100 * _TOP
            better = chi2 < self.chi2[rows]
            self.points[rows[better]], self.chi2[rows[better]] = points[better], chi2[better]

    def _fitted(self, values: Array, starts: Array) -> tuple[Array, Array]:
        """Return the best point at each value, and its χ², from (values, starts, parameters)."""
        flat, held = starts.reshape(-1, starts.shape[2]).copy(), np.repeat(values, starts.shape[1])
        hold = Hold(self.column)
        if self.column is None:
            give = _GIVE * self.deviation
            hold = replace(hold, derived=lambda x: self.value_at(x) / give, values=held / give)
        else:
            flat[:, self.column] = held
        found = minimise(self.objective, flat, self.rng, hold)
        best = found.chi2.reshape(starts.shape[:2]).argmin(axis=1)
        rows = np.arange(len(values)) * starts.shape[1] + best
        # A fit that the spring leaves beside its value is exact for the value that it has.
        return found.points[rows], self.objective(found.points[rows])


def _reader(problem: Problem, parameter: str, point: Array) -> Callable[[Array], Array]:
    """Return the function that gives the parameter at a batch of points."""
    if parameter in problem.priors.names:
        return lambda x: x[:, problem.priors.names.index(parameter)]
    if parameter in derived(problem, point):
        return lambda x: derived(problem, x)[parameter]
    outputs, evaluate = list(problem.model.derived_params), problem.target().evaluate
    return lambda x: np.asarray(evaluate(x).columns)[:, outputs.index(parameter)]


def _emulators_errors(problem: Problem, points: Array, rng: np.random.Generator) -> Array:
    """Give the error of learned models in χ², which is infinite past any emulator's range."""
    errors = np.zeros(len(points))
    if problem.theory is None or not problem.on_builtin:
        return errors
    with np.errstate(all="ignore"):
        cosmology = problem.theory.predict(problem.inputs(points))
        reach = [
            each for b in emulated_blocks(problem).values() for each in b.reach(cosmology).values()
        ]
        for learned in problem.theory.learned:
            for stage in (0, 1) if problem.theory.uses_perturbations else (0,):
                reach += learned.reach(stage, cosmology.learned_inputs(stage)).values()
    inside = np.max([errors, *reach], axis=0) < _AT_WALL
    for k in np.flatnonzero(inside) if problem.theory.learned else ():
        [found] = appraise([problem], points[[k]], np.ones((1, 1)), rng)
        errors[k] = 2 * math.hypot(*(each.rms_error for each in found))
    return np.where(inside & (errors <= 2 * LARGEST_ERROR), errors, np.inf)
