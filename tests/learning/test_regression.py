"""The regression, on functions that are known."""

import numpy as np
import pytest

from cobaya_sectors.learning.fit import fit_polynomial, fit_regression
from cobaya_sectors.physics.regression import Regression, Solver, kernel, monomials, plane_factors

METRIC = np.diag([1.0, 100.0])
# x₀x₁², x₁², x₁ and 1.
FACTORS = np.array([[0, 1, 1, -1], [1, 1, -1, -1], [1, -1, -1, -1]])


def curved(x):
    return np.column_stack([np.sin(2 * x[:, 0]) + x[:, 1] ** 2, 0.01 * np.exp(x[:, 0] * x[:, 2])])


def test_the_jackknife_tells_the_error_at_new_points():
    rng, ratios = np.random.default_rng(1), []
    for _ in range(3):
        x, new = rng.uniform(-1, 1, (2, 50, 3))
        fit = fit_regression(x, curved(x), METRIC)
        error = np.sqrt(np.mean(((fit(new) - curved(new)) @ METRIC) ** 2))
        # The outputs vary by 0.8 and 0.35, and a plane alone leaves 0.35.
        assert error < 0.03
        ratios.append(error / np.sqrt(np.mean(np.sum((fit.errors(new) @ METRIC) ** 2, axis=0))))
    # Fresh calls set its scale, but cannot lower it by more than half.
    assert 0.25 < np.mean(ratios) < 2


def test_far_from_its_calls_a_change_goes_on_growing():
    x = np.random.default_rng(2).uniform(-1, 1, (30, 2))
    fit = fit_regression(x, 3 * x[:, :1] + 0.1 * x[:, 1:] ** 2, np.eye(1))
    assert fit(np.array([[50.0, 0], [-50, 0]]))[:, 0] == pytest.approx([150, -150], rel=0.02)
    assert fit.reach(x).max() == pytest.approx(0.8)


def test_a_known_zero_is_kept():
    x = np.random.default_rng(3).uniform(-1, 1, (40, 3))
    fit = fit_regression(x, curved(x) * (x[:, 2:] + 1), METRIC, zero=(-1, -1.0))
    assert abs(fit(x * [1, 1, 0] - [0, 0, 1])).max() < 1e-12
    assert fit(x) @ METRIC == pytest.approx(curved(x) * (x[:, 2:] + 1) @ METRIC, abs=0.02)


def test_monomials():
    assert monomials(np.array([[2.0, 3.0]]), FACTORS).tolist() == [[18, 9, 3, 1]]


def test_a_polynomial_errs_as_least_squares_does():
    rng, sigma = np.random.default_rng(4), np.full(2, 0.1)
    x, new = rng.uniform(-1, 1, (2, 400, 2))
    truth, terms, fresh = rng.normal(size=(4, 2)), monomials(x, FACTORS), monomials(new, FACTORS)
    values = terms @ truth + rng.normal(0, sigma, (400, 2))
    fit = fit_polynomial(x, values, sigma, FACTORS)
    assert fit(new) == pytest.approx(fresh @ np.linalg.lstsq(terms, values)[0])
    variance = sigma[0] ** 2 * np.vecdot(fresh @ np.linalg.inv(terms.T @ terms), fresh).mean()
    # 16 members give a variance to about 13% here.
    assert np.sum(fit.errors(new) ** 2, axis=0).mean() == pytest.approx(variance, rel=0.4)


@pytest.mark.parametrize("has_process", [False, True])
def test_the_misses_are_those_of_fits_that_leave_one_call_out(has_process):
    rng = np.random.default_rng(5)
    x, noise = rng.uniform(-1, 1, (20, 3)), rng.uniform(0.01, 0.1, 20)
    terms, process, values = monomials(x, plane_factors(3)), kernel(x, x, []), curved(x)

    def solver(rows):
        return Solver(terms[rows], noise[rows], process[rows][:, rows] if has_process else None)

    for row, miss in enumerate(solver(np.arange(20)).misses(values)):
        others = np.delete(np.arange(20), row)
        trend, weights = solver(others)(values[others])
        guess = terms[row] @ trend + (process[row, others] @ weights if has_process else 0)
        assert miss == pytest.approx(values[row] - guess)


def test_a_file_that_names_no_monomials_has_a_plane():
    x = np.random.default_rng(6).uniform(-1, 1, (30, 3))
    arrays = (fit := fit_regression(x, curved(x), METRIC)).arrays("background")
    del arrays["background.factors"]
    # Its first row is the constant, and the others follow the inputs.
    plane = arrays["background.plane"] = arrays.pop("background.trend")
    far = np.array([[1e3, 2e3, -1e3]])
    expected = (plane[0] + (far - fit.middle) / fit.lengths @ plane[1:]) @ fit.basis
    assert Regression.read(arrays, "background")(far) == pytest.approx(expected, rel=0.01)
