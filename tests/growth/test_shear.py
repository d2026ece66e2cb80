"""KiDS-Legacy against pyccl, Boltzmann codes, its release and its own mocks."""

from dataclasses import replace
from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
from cobaya.likelihood import Likelihood
from cobaya_sectors.likelihoods import KiDSLegacy
from engine_tools import ISITGR, model_on
from inputs import OURS, SECTORS, log_likelihoods, model_of
from scipy.integrate import cumulative_trapezoid
from scipy.special import logsumexp
from scipy.stats import kstest, multivariate_normal, norm

from cobaya_sectors.blocks.block import Worst
from cobaya_sectors.blocks.forecast import with_errors_scaled
from cobaya_sectors.blocks.gaussian import Gaussian
from cobaya_sectors.blocks.shear import ShearBlock, linear_combinations, nuisance_moments
from cobaya_sectors.checks.fit import Fit
from cobaya_sectors.data.shear import KIDS_ANGLES, cosebi_filters, kids_summary
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.integrate import integrate
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.target import Settings
from cobaya_sectors.physics.growth import SHARP
from cobaya_sectors.physics.matter import OUTSIDE_MATTER_FIT
from cobaya_sectors.physics.shear_power import MULTIPOLES
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology
from cobaya_sectors.sectors.registry import MODELS

SAMPLED = {"KiDSLegacy": {"feedback": "sampled"}}
KIDS = {OURS + "KiDSLegacy": SAMPLED["KiDSLegacy"]}
PIVOT = {"H0": 68.0, "ombh2": 0.0223, "omch2": 0.1185, "logA": 3.04, "ns": 0.967, "logT_AGN": 7.6}
DATA = kids_summary()
RELEASED = Gaussian.from_covariance(DATA.values, DATA.covariance, "KiDS")


@pytest.fixture(scope="module")
def validation():
    pytest.importorskip("pyccl", reason="needs pyccl: pip install pyccl")
    return run_path(str(Path(__file__).parents[2] / "scripts" / "validate_shear.py"))


def universe(*models, **changes):
    return cosmology([MODELS[name]() for name in models], at_fiducial(**PIVOT | changes))


def sigmas(first, second):
    """The distance between two predictions, of which the whole signal has 25."""
    return np.linalg.norm((first - second) @ RELEASED.whitener)


def predicted(model):
    model.loglikes({})
    (likelihood,) = model.likelihood.values()
    return likelihood.block.model(likelihood._predictions)


@pytest.mark.parametrize(
    "changes",
    [
        {"w": -0.7, "wa": -1.0, "H0": 66.0, "logT_AGN": 8.0, "logA": 3.1},
        {"w": -1.0, "wa": 0.0, "H0": 74.0, "omch2": 0.17, "logA": 2.35, "ns": 1.02},
    ],
)
def test_chi2_is_pyccls(validation, changes):
    ours = universe("cpl", **changes).observe(ShearBlock(DATA, heated=True).observable)
    theirs = validation["ccl_cosebis"](validation["ccl_cosmology"](PIVOT | changes), DATA.sources)
    assert RELEASED.chi2(ours) == pytest.approx(RELEASED.chi2(theirs), abs=0.3)
    assert sigmas(ours, theirs) < 0.12


def test_the_cut_leaves_what_pyccls_linear_spectrum_describes(validation):
    model = validation["ccl_cosmology"](PIVOT)
    full, linear = (
        validation["ccl_cosebis"](model, DATA.sources, p_of_k_a=spectrum)
        for spectrum in (model.get_nonlin_power(), model.get_linear_power())
    )
    kept = linear_combinations(DATA)
    assert sigmas(full, linear) > 10
    assert np.linalg.norm(kept @ (full - linear)) < 1
    assert np.linalg.norm(kept @ linear) > 8


def test_filters_hold_no_power_from_outside_their_angles():
    """These spectra have a Gaussian ξ+, which ends well before 2′ or reaches past it."""
    widths = KIDS_ANGLES[0] * np.array([[1 / 5], [1]])
    outside, inside = np.exp(-0.5 * (MULTIPOLES * widths) ** 2) @ DATA.windows.T
    assert abs(outside).max() < 1e-3 * abs(inside).max()
    # W_n starts as ℓ⁴, since T_n is orthogonal to θ and θ³.
    low, high = cosebi_filters(np.array([1.0, 2.0]), 6).T
    assert high / low == pytest.approx(16, rel=0.01)


@pytest.mark.parametrize(
    ("engine", "changes"),
    [
        ("camb", {"A_E": 1, "omk": 0.03, "logT_AGN": 8.1}),
        ("classy", {}),
        (ISITGR, {"A_pert": 1, "mu0": -0.4, "sigma0": 0.2}),
    ],
    ids=["curved", "classy", "gravity"],
)
def test_a_boltzmann_code_agrees(engine, changes):
    ours, theirs = (
        predicted(model_on(each, PIVOT | changes, likelihood=KIDS)) for each in ("builtin", engine)
    )
    # Half of this is the baryon wiggles, which the builtin engine smooths.
    assert sigmas(ours, theirs) < 0.12
    if changes:
        assert sigmas(ours, predicted(model_on("builtin", PIVOT, likelihood=KIDS))) > 2


def test_a_finer_grid_of_growth_changes_nothing():
    point = universe("cpl", "mu_sigma", w=-0.8, wa=-0.5, mu0=0.5, sigma0=-0.2)
    assert sigmas(ShearBlock(DATA).model(point), ShearBlock(DATA, SHARP).model(point)) < 0.02


def test_it_is_normalised_batched_and_follows_feedback():
    model, block = model_of(KIDS), ShearBlock(DATA, heated=True)
    heating = np.array([7.3, 7.8, 8.3])
    batch = universe(logT_AGN=heating)
    covariance = DATA.covariance + nuisance_moments(DATA)[1]
    expected = multivariate_normal(DATA.values * 1e10, covariance * 1e20).logpdf(
        block.model(batch) * 1e10
    ) + len(covariance) * np.log(1e10)
    assert block.log_likelihood(batch) == pytest.approx(expected, abs=1e-6)
    one_by_one = [log_likelihoods(model, **PIVOT | {"logT_AGN": each})[0] for each in heating]
    assert one_by_one == pytest.approx(expected, abs=1e-6)
    assert (np.diff(block.model(batch)[:, -6]) < 0).all()


def test_marginalised_feedback_is_the_average_over_its_prior():
    heating = np.linspace(7.31, 8.29, 50)
    # What feedback changes is taken at one amplitude, from which the outer two are 2σ away.
    for log_a, tolerance in ((2.98, 0.05), (3.06, 0.05), (3.14, 0.15)):
        logs = ShearBlock(DATA, heated=True).log_likelihood(universe(logA=log_a, logT_AGN=heating))
        ours = ShearBlock(DATA).log_likelihood(universe(logA=log_a))
        assert ours == pytest.approx(logsumexp(logs, b=1 / 50), abs=tolerance)


@pytest.mark.parametrize("scale", [1, 0.01])
def test_the_scatter_of_feedback_is_normalised_and_that_of_its_mocks(scale):
    block = with_errors_scaled(ShearBlock(DATA), scale)
    scatter, along = block._scatter, np.linspace(-8, 8, 8001)
    chi2 = (scatter.residuals(np.outer(along, scatter._axis)) ** 2).sum(axis=1)
    density = norm.pdf(0) * np.exp(scatter.log_peak - chi2 / 2)
    cumulative = cumulative_trapezoid(density, along, initial=0)
    assert cumulative[-1] == pytest.approx(1, abs=1e-3)
    batch = universe(logA=np.full(4000, 3.06))
    noise = block.simulate(batch, np.random.default_rng(3)) - block.simulate(batch, None)
    assert kstest(noise @ scatter._axis, lambda x: np.interp(x, along, cumulative)).pvalue > 0.01


def test_the_default_is_the_same_on_camb():
    point = {name: value for name, value in PIVOT.items() if name != "logT_AGN"}
    default = {OURS + "KiDSLegacy": None}
    ours, theirs = (predicted(model_on(e, point, likelihood=default)) for e in ("builtin", "camb"))
    assert sigmas(ours, theirs) < 0.12


def test_the_marginalised_nuisances_have_the_scatter_of_their_draws():
    rng, observable, point = np.random.default_rng(1), ShearBlock(DATA).observable, universe()
    draws = zip(
        rng.multivariate_normal(DATA.shifts, DATA.shift_covariance, 150),
        rng.multivariate_normal(DATA.alignments, DATA.alignment_covariance, 150),
        strict=True,
    )
    sources = (replace(DATA.sources, shifts=dz, alignments=a) for dz, a in draws)
    models = np.vstack([point.observe(replace(observable, sources=each)) for each in sources])
    expected = np.trace(np.linalg.solve(DATA.covariance, nuisance_moments(DATA)[1]))
    # The sum of the variances has a sampling error of 5%.
    assert (models @ RELEASED.whitener).var(axis=0).sum() == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("cut", [False, True])
def test_mocks_give_the_total_its_distribution(cut):
    block, point, rng = ShearBlock(DATA, cut=cut), universe(), np.random.default_rng(2)
    mocks = (block.with_data(block.simulate(point, rng)[0]) for _ in range(100))
    checks = [mock.components(point, rng) for mock in mocks]
    assert len(checks[0]) == (1 if cut else 2)
    assert kstest([each["total"].tail()[0] for each in checks], "uniform").pvalue > 0.01


def test_the_worst_bin_fails_as_often_as_its_p_says():
    block, size = ShearBlock(DATA), 100_000
    noise = np.random.default_rng(4).standard_normal((size, 126))
    p = Worst.among(noise, block._bin_axes).tail()
    for limit in (0.01, 0.1, 0.5):
        # Three deviations of the rarest count are 10%.
        assert np.mean(p < limit) == pytest.approx(limit, rel=0.1)


@pytest.fixture(scope="module")
def fit():
    """The shear decides the amplitude and the shape, so the fit absorbs some of its noise."""
    free = {"logA": {"prior": {"min": 2, "max": 4}}, "omch2": {"prior": {"min": 0.07, "max": 0.19}}}
    fixed = {name: PIVOT[name] for name in ("H0", "ombh2", "ns")}
    problem, rng = (
        Problem.of(model_of({"KiDSLegacy": None}, fixed | free)),
        np.random.default_rng(5),
    )
    return Fit(problem, integrate(problem.target(), Settings(precision=0.1), rng).samples, rng)


def test_the_worst_bin_has_a_uniform_p_on_fitted_mocks(fit):
    ((label, block),) = fit.problem.blocks.items()
    mocks = ({label: block.simulate(fit.at_best, fit.rng)[0]} for _ in range(150))
    checks = [Fit(fit.problem.with_data(mock), fit.samples, fit.rng).checks for mock in mocks]
    p = [each[f"{label}.worst redshift bin"].p for each in checks]
    assert kstest(p, "uniform").pvalue > 0.01


def test_a_shifted_bin_fails_and_stands_out_in_its_panel(fit):
    ((label, block),) = fit.problem.blocks.items()
    sources = replace(DATA.sources, shifts=DATA.shifts + 0.3 * np.eye(6)[2])
    change = fit.at_best.observe(replace(block.observable, sources=sources))
    change -= fit.at_best.observe(block.observable)
    mock = (block.simulate(fit.at_best, fit.rng) + change @ block.gaussian.whitener)[0]
    refit = Fit(fit.problem.with_data({label: mock}), fit.samples, fit.rng)
    assert refit.checks[f"{label}.worst redshift bin"].p < 0.01
    panel = block.with_data(mock).describe(refit.at_best, refit.linear.absorbed[label])["panels"][
        -1
    ]
    assert panel["x"][np.argmax(panel["residual"])] == 3


def test_a_cross_covariance_counts_the_releases_rows_under_the_cut():
    likelihood = KiDSLegacy({"nonlinear": "cut"})
    block = likelihood.block
    assert likelihood.file_rows(block) == 126
    whitened = likelihood.whitened(block, DATA.values[:, None])
    assert whitened[:, 0] == pytest.approx(block.gaussian.target)


def test_the_published_s8_of_kids_alone(validation):
    _, s8 = validation["builtin_posterior"](ShearBlock(DATA), 4000)
    assert s8.mean() == pytest.approx(0.815, abs=0.3 * 0.0185)
    assert s8.std() == pytest.approx(0.0185, rel=0.1)


def test_a_forecast_keeps_the_priors_widths():
    whitener = with_errors_scaled(ShearBlock(DATA, heated=True), 0.5).gaussian.whitener
    covariance = DATA.covariance / 4 + nuisance_moments(DATA)[1]
    assert whitener.T @ covariance @ whitener == pytest.approx(np.eye(126), abs=1e-6)


def test_points_beyond_the_fit_are_rejected_with_the_reason():
    batch = universe(H0=np.array([68, 110, 68]), logA=np.array([3, 3, 5.5]))
    assert np.isnan(ShearBlock(DATA).log_likelihood(batch)).tolist() == [False, True, True]
    assert batch.rejected[OUTSIDE_MATTER_FIT].tolist() == [False, True, True]


class KiDS1000(Likelihood):
    def get_requirements(self):
        return {"H0": None}


@pytest.mark.parametrize(
    ("others", "params", "message"),
    [
        (
            {"Constraints": {"release": "des_y3_kids_1000"}},
            {},
            "both hold the cosmic shear of KiDS",
        ),
        ({"theirs.shear": {"external": KiDS1000}}, {}, "both hold the same data"),
        ({"KiDSLegacy": {"nonlinear": "none"}}, {}, "nonlinear"),
        ({"KiDSLegacy": {"nuisance_widths": 0}}, {}, "nuisance_widths"),
        ({}, {"logT_AGN": 7.8}, "needs `feedback: sampled`"),
        (SAMPLED, {"logT_AGN": {"prior": {"min": 7, "max": 9}}}, "7.0 ≤ logT_AGN ≤ 8.6"),
        ({}, {"omch2": {"prior": {"min": 0.03, "max": 0.3}}}, "engine: camb"),
    ],
)
def test_refusals(others, params, message):
    with pytest.raises(InputError, match=message):
        model_of({"KiDSLegacy": None} | others, params)


def test_feedback_is_not_applied_twice():
    engine = {"camb": {"extra_args": {"halofit_version": "mead2020_feedback"}}}
    with pytest.raises(InputError, match="Remove halofit_version"):
        model_on(engine, likelihood=KIDS)


def test_a_learned_model_is_refused():
    with pytest.raises(InputError, match=r"KiDSLegacy .* cannot follow the model mnu.*camb"):
        model_of(KIDS, {"A_nu": 1, "mnu": 0.1}, {SECTORS: {"models": ["mnu"]}})


def test_the_summary_is_the_release(shared):
    options = {"source": "release", "path": str(shared / "releases" / "KiDS-Legacy")}
    read, built_in = KiDSLegacy(options), KiDSLegacy({})
    assert read.identity() == built_in.identity()
    point = universe()
    assert read.block.log_likelihood(point) == pytest.approx(
        built_in.block.log_likelihood(point), abs=1e-6
    )
