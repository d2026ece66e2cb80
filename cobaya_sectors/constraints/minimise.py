"""The lowest χ² within the priors' ranges, from many starts at once.

χ² = −2 ln L, plus the exponents of Gaussian priors, which count as measurements. Uniform and
log-uniform priors only bound the fit. The steps are Levenberg and Marquardt's, in the parameters
themselves, so that a fit can rest on an edge and leave it again. The search for the posterior's
peaks works in coordinates in which an edge is infinitely far.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cobaya_sectors.arrays import Array, Indices, Mask
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.target import Samples, Target

_MAX_STEPS = 80
# In χ², and in posterior deviations. A Boltzmann code's noise calls for the second of each pair.
_TOLERANCES, _DIFFERENCES = (1e-3, 1e-2), (1e-4, 0.1)
# It keeps the steps finite along directions that no data constrain.
_LEAST_DAMPING = 1e-6
# The random trials along a cut: for each point in each round, and the rounds.
_TRIALS, _ROUNDS = 64, 60


class Minima(NamedTuple):
    points: Array
    # Infinite where a start has no likelihood.
    chi2: Array


@dataclass(frozen=True, eq=False)
class ChiSquared:
    """χ² is known up to a constant. Lengths are measured in the posterior's `deviations`."""

    target: Target
    # Of shape (2, parameters).
    bounds: Array
    # The parameters whose priors add to χ².
    penalised: Mask
    deviations: Array
    # The inverse of the posterior's correlations: the first guess at a Hessian that is not JᵀJ.
    precision: Array

    @classmethod
    def of(cls, problem: Problem, samples: Samples, unpenalised: Collection[str] = ()) -> Self:
        priors = [problem.described_priors[name] for name in problem.priors.names]
        bounds = np.array([[float(each["min"]), float(each["max"])] for each in priors]).T
        flat = np.array([each["dist"] in ("uniform", "loguniform") for each in priors])
        covariance = np.atleast_2d(np.cov(samples.points.T, aweights=samples.weights))
        deviations = np.sqrt(covariance.diagonal())
        # Likelihoods are often singular at the very edge.
        bounds += 1e-9 * np.array([deviations, -deviations])
        precision = np.linalg.pinv(covariance / np.outer(deviations, deviations), hermitian=True)
        penalised = ~flat & ~np.isin(problem.priors.names, list(unpenalised))
        return cls(problem.target(), bounds, penalised, deviations, precision)

    def __call__(self, x: Array) -> Array:
        rest, residuals = self.terms(x)
        return rest + np.vecdot(residuals, residuals)

    def pulls(self, x: Array) -> Array:
        return self.target.priors.to_gaussian(x)[:, self.penalised]

    def terms(self, x: Array) -> tuple[Array, Array]:
        """Give χ² as a number and a sum of squares. The first is infinite at a rejected point."""
        found = (self.target.evaluate_residuals or self.target.evaluate)(x)
        flags = [*found.excluded.values(), *found.failed.values()]
        usable = np.isfinite(found.log_likelihood) & ~np.logical_or.reduce(flags)
        pulls = self.pulls(x)
        if self.target.evaluate_residuals and found.residuals is not None:
            rest, residuals = np.zeros(len(x)), np.hstack([found.residuals, pulls])
        else:
            rest, residuals = np.vecdot(pulls, pulls) - 2 * found.log_likelihood, pulls[:, :0]
        return np.where(usable, rest, np.inf), np.where(usable[:, None], residuals, 0.0)


@dataclass(frozen=True, eq=False)
class Hold:
    """Each start holds a sampled parameter where it is, or is drawn to a derived one's value."""

    column: int | None = None
    # It gives the derived parameter at a batch of points, in units of the spring's give.
    derived: Callable[[Array], Array] | None = None
    values: Array | None = None

    def of_starts(self, rows: Indices) -> Self:
        return self if self.values is None else replace(self, values=self.values[rows])

    def terms(self, chi2: ChiSquared, x: Array) -> tuple[Array, Array]:
        """Give `chi2.terms` with the spring, for points of shape (starts, any, parameters)."""
        points = x.reshape(-1, x.shape[2])
        rest, residuals = chi2.terms(points)
        if self.derived and self.values is not None:
            stretch = self.derived(points) - np.repeat(self.values, x.shape[1])
            rest = np.where(np.isfinite(stretch), rest, np.inf)
            residuals = np.column_stack([residuals, np.where(rest < np.inf, stretch, 0.0)])
        return rest.reshape(x.shape[:2]), residuals.reshape(*x.shape[:2], -1)


FREE = Hold()


def minimise(
    chi2: ChiSquared, starts: Array, rng: np.random.Generator, hold: Hold = FREE
) -> Minima:
    """Descend from each start. The χ² that come back include any spring of `hold`."""
    found, blocked = _descend(chi2, starts.clip(*chi2.bounds), hold)
    if len(rows := np.flatnonzero(blocked)) and not chi2.target.slow:
        some = hold.of_starts(rows)
        slid = _slide(chi2, Minima(found.points[rows], found.chi2[rows]), some, rng)
        found.points[rows], found.chi2[rows] = slid
    return found


def _descend(chi2: ChiSquared, starts: Array, hold: Hold) -> tuple[Minima, Mask]:
    """Descend from each start, and mark the fits that a region without a likelihood stopped."""
    (count, d), scale = starts.shape, chi2.deviations
    x, trial, value = starts.copy(), starts.copy(), np.full(count, np.inf)
    # The derivatives of χ²/2. The part that is no sum of squares learns its Hessian by BFGS.
    gradient, slope, squares = np.zeros((count, d)), np.zeros((count, d)), np.zeros((count, d, d))
    learning = chi2.target.evaluate_residuals is None
    learned = np.tile(chi2.precision if learning else np.zeros((d, d)), (count, 1, 1))
    damping, blocked, moving = np.zeros(count), np.zeros(count, dtype=bool), np.arange(count)
    for _ in range(_MAX_STEPS):
        new, *derivatives = _derivatives(chi2, trial[moving], hold.of_starts(moving))
        better = new < value[moving]
        up, down = moving[better], moving[~better]
        new_slope, new_gradient, squares[up] = (each[better] for each in derivatives)
        if learning:
            learned[up] = _bfgs(learned[up], (trial[up] - x[up]) / scale, new_slope - slope[up])
        x[up], value[up], slope[up], gradient[up] = trial[up], new[better], new_slope, new_gradient
        blocked[moving] |= np.isinf(new)
        hessian = squares + learned
        damping[up] /= 8
        # Damping equal to the curvature along the failed step halves that step.
        failed = (trial[down] - x[down]) / scale
        along = np.vecdot(failed, np.vecdot(hessian[down], failed[:, None]))
        damping[down] = 4 * damping[down] + along / (np.vecdot(failed, failed) + 1e-300)
        damped = hessian + (damping + _LEAST_DAMPING)[:, None, None] * np.eye(d)
        room = (chi2.bounds[:, None] - x) / scale
        if hold.column is not None:
            room[:, :, hold.column] = 0
        step, gain = _bounded_step(gradient, damped, room)
        trial = (x + step * scale).clip(*chi2.bounds)
        moving = np.flatnonzero((gain > _TOLERANCES[chi2.target.slow]) & (value < np.inf))
        if not len(moving):
            break
    # A fit that met a cut and then went on freely has no damping left.
    return Minima(x, value), blocked & (damping > 1) & (value < np.inf)


def _derivatives(chi2: ChiSquared, x: Array, hold: Hold) -> tuple[Array, Array, Array, Array]:
    """Return χ², and of χ²/2 the gradient outside the squares, the whole gradient, and JᵀJ."""
    d, (low, high) = x.shape[1], chi2.bounds
    size = _DIFFERENCES[chi2.target.slow] * chi2.deviations
    ahead = np.where(x + size < high, size, -size)
    moves = [np.zeros_like(x)[:, None], ahead[:, None] * np.eye(d)]
    # One-sided differences serve residuals, but would displace the minimum of χ² itself.
    if central := chi2.target.evaluate_residuals is None:
        behind = (x - ahead).clip(low, high) - x
        moves.append(behind[:, None] * np.eye(d))
    rest, residuals = hold.terms(chi2, x[:, None] + np.concatenate(moves, axis=1))
    usable = rest.max(axis=1) < np.inf
    rest = np.where(usable[:, None], rest, 0.0)
    spans = (ahead - behind if central else ahead) / chi2.deviations
    here, after = residuals[:, 0], slice(1, d + 1)
    before = slice(d + 1, None) if central else slice(0, 1)
    slope = (rest[:, after] - rest[:, before]) / (2 * spans)
    jacobian = (residuals[:, after] - residuals[:, before]) / spans[:, :, None]
    value = np.where(usable, rest[:, 0] + np.vecdot(here, here), np.inf)
    return value, slope, slope + np.vecdot(jacobian, here[:, None]), jacobian @ jacobian.mT


def _bfgs(hessian: Array, step: Array, change: Array) -> Array:
    """Update the Hessians along whose last step the gradient rose."""
    pushed = np.vecdot(hessian, step[:, None])
    actual, expected = np.vecdot(step, change), np.vecdot(step, pushed)
    rose = (actual > 1e-3 * expected) & (expected > 0)

    def outer(vectors: Array, norms: Array) -> Array:
        return vectors[:, :, None] * vectors[:, None] / np.where(rose, norms, np.inf)[:, None, None]

    return hessian + outer(change, actual) - outer(pushed, expected)


def _bounded_step(gradient: Array, hessian: Array, room: Array) -> tuple[Array, Array]:
    """Return Newton's step, solved anew with the parameters that meet an edge held there.

    Also return the gain in χ² that the parameters which are free to move could still make.
    """
    low, high = room
    held = ((low >= 0) & (gradient >= 0)) | ((high <= 0) & (gradient <= 0))
    step, identity, gain = np.zeros_like(gradient), np.eye(gradient.shape[1]), None
    while True:
        system = np.where(held[:, :, None], identity, hessian)
        step = np.linalg.solve(system, np.where(held, step, -gradient)[:, :, None])[:, :, 0]
        gain = -np.vecdot(gradient, step) if gain is None else gain
        beyond = ~held & ((step < low) | (step > high))
        step = step.clip(low, high)
        if not beyond.any():
            return step, gain
        held |= beyond


def _slide(chi2: ChiSquared, found: Minima, hold: Hold, rng: np.random.Generator) -> Minima:
    """Follow a cut by random steps. No derivative knows of it, so the descent stops there."""
    (x, value), (count, d) = found, found.points.shape
    free = [k for k in range(d) if k != hold.column]
    curvature = _derivatives(chi2, x, hold)[3] + chi2.precision
    root = np.linalg.cholesky(np.linalg.inv(curvature[:, free][:, :, free])).mT
    reach, rows = np.full((count, 1, 1), 0.3), np.arange(count)
    for _ in range(_ROUNDS):
        trials = np.repeat(x[:, None], _TRIALS, axis=1)
        steps = rng.standard_normal((count, _TRIALS, len(free))) @ root
        trials[:, :, free] += reach * steps * chi2.deviations[free]
        rest, residuals = hold.terms(chi2, trials.clip(*chi2.bounds, out=trials))
        values = rest + np.vecdot(residuals, residuals)
        best = values.argmin(axis=1)
        better = values[rows, best] < value
        x[better], value[better] = trials[rows, best][better], values[rows, best][better]
        reach *= np.where(better, 1.2, 0.5)[:, None, None]
    return Minima(x, value)
