"""Fitting a `Regression`: principal components, a trend, and scikit-learn's Gaussian process."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize

from cobaya_sectors.arrays import Array, Indices
from cobaya_sectors.physics.regression import (
    FILLED,
    Regression,
    Solver,
    kernel,
    monomials,
    plane_factors,
)

# After the metric: the rms of the components that are dropped, together.
_DROPPED = 0.01
_MOST_COMPONENTS = 40
_SMALL_FACTOR = 0.7
# The prior of each length, in half-widths of the range, and the deviation of its logarithm.
_LENGTH, _LENGTH_SPREAD = 4.0, 0.7
# The lengths are chosen on the components that have this share of the largest, and on so many
# calls, as the cost goes with the cube.
_LEADING, _MOST_CALLS = 0.1, 240


def fit_regression(
    inputs: Array,
    outputs: Array,
    metric: Array,
    new: int = 1,
    zero: tuple[int, float] | None = None,
) -> Regression:
    """Fit a plane and a process to (calls, outputs) on (calls, inputs).

    Errors count as they are after `@ metric`. The last `new` inputs are a model's own.
    `zero` is an input's column, and a value of it at which the outputs vanish.
    """
    gate = np.eye(1 + inputs.shape[1])[0]
    if zero is not None:
        gate[[0, 1 + zero[0] % inputs.shape[1]]] = -zero[1], 1
        gate /= np.median(abs(inputs[:, zero[0]] - zero[1]))
    factors = gate[0] + inputs @ gate[1:]
    # Dividing by a small factor magnifies a call's own error.
    magnified = np.maximum(_SMALL_FACTOR / abs(factors), 1)
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    middle, half_widths = (high + low) / 2, np.maximum((high - low) / 2 / FILLED, 1e-12)
    _, sizes, basis = np.linalg.svd(outputs @ metric, full_matrices=False)
    rest = np.sqrt(np.cumsum(sizes[::-1] ** 2)[::-1] / len(inputs))
    basis = basis[: np.clip(np.count_nonzero(rest > _DROPPED), 1, _MOST_COMPONENTS)]
    values = outputs @ metric @ basis.T / factors[:, None]
    scaled = (inputs - middle) / half_widths
    plane = plane_factors(inputs.shape[1])
    terms = monomials(scaled, plane)
    rest = values - terms @ Solver(terms, magnified**2, None)(values)[0]
    lengths, ripple, variance = _hyperparameters(scaled[magnified < 2], rest[magnified < 2], new)
    points = scaled / lengths
    return _solved(
        values,
        kernel(points, points, ripple),
        middle=middle,
        half_widths=half_widths,
        lengths=lengths * half_widths,
        points=points,
        noise=variance * magnified**2,
        factors=plane,
        basis=basis @ np.linalg.inv(metric),
        gate=gate,
        ripple=ripple,
    )


def fit_polynomial(x: Array, outputs: Array, errors: Array, factors: Indices) -> Regression:
    """Fit a trend alone, in inputs x whose range is ±1. Each output counts over its `errors`."""
    (calls, inputs), terms, values = x.shape, monomials(x, factors), outputs / errors
    # The components go to what the trend can follow, and none to the calls' own scatter.
    smooth = terms @ Solver(terms, np.ones(calls), None)(values)[0]
    basis = np.linalg.svd(smooth, full_matrices=False).Vh[:_MOST_COMPONENTS]
    return _solved(
        values @ basis.T,
        None,
        middle=np.zeros(inputs),
        half_widths=np.ones(inputs),
        lengths=np.ones(inputs),
        points=x,
        noise=np.ones(calls),
        factors=factors,
        basis=basis * errors,
        gate=np.eye(1 + inputs)[0],
        ripple=np.empty(0),
    )


def _solved(values: Array, process: Array | None, **known: Any) -> Regression:
    solver = Solver(monomials(known["points"], known["factors"]), known["noise"], process)
    trend, weights = solver(values)
    return Regression(**known, trend=trend, weights=weights, misses=solver.misses(values))


def _hyperparameters(inputs: Array, values: Array, new: int) -> tuple[Array, Array, float]:
    """Return the most probable lengths, ripple, and noise over the signal's variance."""
    # scikit-learn takes a second to import, and only learning needs it.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    rows, count = np.random.default_rng(0).permutation(len(inputs))[:_MOST_CALLS], inputs.shape[1]
    modes, sizes, _ = np.linalg.svd(values, full_matrices=False)
    leading = modes[rows][:, sizes >= _LEADING * sizes[0]] * len(inputs) ** 0.5
    shape = RBF(np.full(count, _LENGTH), (0.1, 100))
    # With one new parameter the calls lie densely enough along it for a single term.
    if rippled := new > 1:
        lengths = np.where(np.arange(count) < count - new, 10 * _LENGTH, _LENGTH / 6)
        shape += ConstantKernel(1e-3, (1e-8, 10)) * RBF(lengths, (0.05, 300))
    noise = WhiteKernel(1e-3 / 30 if rippled else 1e-3, (1e-9, 1))
    whole = ConstantKernel(100, (1e-2, 1e6)) * (shape + noise)
    is_length = np.array([0, *[1] * count, *([0, *[1] * count] if rippled else []), 0])
    optimiser = partial(_most_probable, is_length / _LENGTH_SPREAD**2)
    process = GaussianProcessRegressor(whole, alpha=0, optimizer=optimiser)
    with warnings.catch_warnings():
        # A code may be so smooth that its noise takes the lowest value allowed.
        warnings.simplefilter("ignore", ConvergenceWarning)
        found = np.exp(process.fit(inputs[rows], leading).kernel_.theta)
    lengths, ripple = found[1 : 1 + count], found[1 + count : -1]
    if rippled:
        ripple[1:] = lengths / ripple[1:]
    return lengths, ripple, float(found[-1])


def _most_probable(
    weights: Array, objective: Any, start: Array, bounds: Array
) -> tuple[Array, float]:
    """Minimise with a log-normal prior on the lengths, or few calls would pass for pure noise."""
    # The optimiser's first step is as long as the gradient, and must not reach the bounds.
    scale = max(float(np.linalg.norm(objective(start)[1])), 1.0)

    def penalised(logs: Array) -> tuple[float, Array]:
        (value, slope), pull = objective(logs), weights * (logs - start)
        return (value + pull @ (logs - start) / 2) / scale, (slope + pull) / scale

    found = minimize(
        penalised, start, jac=True, bounds=bounds, options={"maxiter": 60, "ftol": 1e-6}
    )
    return found.x, found.fun * scale
