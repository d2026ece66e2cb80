"""Forecasts, against the linear-Gaussian closed form and against dense covariances."""

import json
import math

import numpy as np
import pytest
from cobaya.run import run as cobaya_run
from scipy import stats

import cobaya_sectors
from cobaya_sectors.blocks.forecast import with_errors_scaled
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.evidence.problem import Problem

RULER = {"base": "compressed", "sectors": {"rd": ["ruler"]}, "datasets": None, "seeds": [1]}
POINT = {"H0": 68.0, "ombh2": 0.0223, "omch2": 0.1185}


def problem(catalog, element="baseline"):
    read = Catalog.read(catalog)
    [chosen] = [each for each in read.elements if each.name == element]
    return Problem.of(build_model(read.model_input(next(iter(read.datasets)), chosen)))


def lnB(catalog, sector):
    return cobaya_sectors.run(catalog).datasets["default"].sectors[sector].lnB


def closed_form(amplitude, error, prior):
    ratio = (prior / error) ** 2
    return (-math.log1p(ratio) + (amplitude / error) ** 2 * ratio / (1 + ratio)) / 2


@pytest.mark.parametrize(("amplitude", "errors"), [(0, 1), (3, 1), (1, 0.25), (3, 3)])
def test_a_linear_gaussian_model_has_the_closed_form(amplitude, errors):
    """In a fixed cosmology ln(D_V/r_d) is linear in `drag`, whose unit is 0.004201 in ln r_d."""
    catalog = RULER | {
        "sectors": {"rd": ["drag"]},
        "likelihood": {"DESIBAO": {"part": "scale"}},
        "params": POINT | {"H0": {"prior": {"min": 67.9999, "max": 68.0001}, "ref": 68}},
        "forecast": {"model": "drag", "params": {"H0": 68, "s_rd_1": amplitude}, "errors": errors},
    }
    expected = closed_form(amplitude, errors * 0.002861 / 0.004201, 2)
    # Twice the precision of an evidence, and the rounding of those two figures.
    assert lnB(catalog, "rd") == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("errors", [1, 0.2])
def test_under_the_baseline_a_fisher_unit_is_measured_to_the_scaled_errors(errors):
    forecast = {"params": POINT, "errors": errors}
    # Three times the error of two evidences.
    expected = pytest.approx(closed_form(0, errors, 2), abs=0.04)
    assert lnB(RULER | {"forecast": forecast}, "rd") == expected


def test_the_truth_is_the_best_fit_to_the_real_data_and_fits_its_own_exactly():
    catalog = RULER | {"forecast": {"model": "cpl", "params": {"w": -0.7}, "errors": {"bao": 0.5}}}
    bao, cmb = (each["forecast"] for each in problem(catalog).likelihoods.values())
    assert (bao["errors"], cmb["errors"], bao["params"]["w"]) == (0.5, 1, -0.7)
    # DESI and the CMB lie along wa = −3.3 (1 + w), or so.
    assert -1.2 < bao["params"]["wa"] < -0.7
    fitted = problem(catalog | {"sectors": {"E": ["cpl"]}}, "cpl")
    point = np.array([[bao["params"][name] for name in fitted.priors.names]])
    for residuals in fitted.residuals(fitted.predict(point)).values():
        assert abs(residuals).max() < 1e-6


def test_supernova_errors_scale_and_the_priors_of_offsets_do_not(tmp_path):
    z = np.geomspace(0.02, 1, 12)
    sigma = np.linspace(0.05, 0.1, len(z))
    np.savetxt(
        path := tmp_path / "sn.txt", np.c_[z, 43 + 5 * np.log10(z), sigma], header="z mu dmu"
    )
    catalog = RULER | {"sectors": {"SN": ["low_z"]}}
    catalog["likelihood"] = {"Supernovae": {"data_file": str(path)}}
    catalog["forecast"] = {"params": POINT, "errors": 0.25}
    found, points = problem(catalog, "low_z"), np.array([[*POINT.values()], [70, 0.0223, 0.15]])
    predictions = found.predict(points)
    truth, other = 5 * np.log10(predictions.transverse_distance(z))
    low = 0.04 * (z < 0.1)
    covariance = np.diag((0.25 * sigma) ** 2) + 1 + np.outer(low, low)
    expected = stats.multivariate_normal(truth, covariance).logpdf([truth, other])
    assert found.blocks["Supernovae"].log_likelihood(predictions) == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize(
    "options", [{"z_min": 0.1, "z_max": 0.3}, {"M_B": "sh0es_2022", "z_max": 0.03}]
)
def test_models_that_add_axes_to_cut_supernovae_get_the_same_data(options):
    models = ["survey_trends", "survey_offsets"]
    catalog = RULER | {"sectors": {"SN": models}, "likelihood": {"PantheonPlus": options}}
    catalog["forecast"] = {"params": POINT, "errors": 0.5}
    for model in models:
        found = problem(catalog, model)
        block, truth = found.blocks["PantheonPlus"], found.predict(np.array([[*POINT.values()]]))
        assert block.gaussian.chi2(block.model(truth)) < 1e-9


def test_an_outlier_triples_the_scaled_errors():
    catalog = RULER | {"sectors": {"BAO": ["bao_outlier"]}, "likelihood": {"DESIBAO": None}}
    catalog["forecast"] = {"params": POINT, "errors": 0.5}
    found = problem(catalog, "bao_outlier")
    predictions = found.predict(np.array([[*POINT.values()], [68.5, 0.0223, 0.12]]))
    real = problem(catalog | {"forecast": None}).blocks["DESIBAO"]
    models, z = real.model(predictions), real.measurements.z
    factors = (np.where(z == tracer, 1.5, 0.5) for tracer in np.unique(z))
    covariances = (np.outer(each, each) * real.measurements.covariance for each in factors)
    densities = [stats.multivariate_normal(models[0], each).pdf(models) for each in covariances]
    assert found.blocks["DESIBAO"].log_likelihood(predictions) == pytest.approx(
        np.log(np.mean(densities, axis=0))
    )


def test_a_calibration_as_the_truth_brings_its_fitted_offset():
    catalog = {"base": "compressed", "sectors": {"SN": ["low_z"]}, "seeds": [1]}
    catalog["datasets"] = {"default": {"DESDovekie": None}}
    assert lnB(catalog | {"forecast": {"model": "low_z", "errors": 0.3}}, "SN") > 10
    assert lnB(catalog | {"forecast": {"errors": 0.3}}, "SN") < 0


def test_full_spectra_and_lensing_lose_four_times_as_much_at_half_the_errors():
    catalog = {"sectors": {"rd": ["ruler"]}, "datasets": None}
    whole, half = (problem(catalog | {"forecast": {"errors": scale}}) for scale in (1, 0.5))
    truth = next(iter(whole.likelihoods.values()))["forecast"]["params"]
    points = np.array([[*truth.values()]]) * [[1], [1.001]]
    for label, block in half.blocks.items():
        at_truth, beside = block.gaussian.chi2(block.model(half.predict(points)))
        plain = whole.blocks[label].gaussian.chi2(block.model(whole.predict(points)))[1]
        assert at_truth < 1e-9 < plain and beside == pytest.approx(4 * plain)


def test_figures_and_checks_get_the_scaled_errors():
    real = problem({"sectors": {"rd": ["ruler"]}, "datasets": None})
    point = [68.0, 0.0223, 0.1185, 3.045, 0.967, 0.055, 1.0]
    predictions = real.predict(np.array([point]))
    bao, lensing = real.blocks["DESIBAO"], real.blocks["CMBLensing"]
    for block, panel in ((bao, lambda d: d["v"]), (lensing, lambda d: d["panels"][0])):
        absorbed = np.zeros((1, block.gaussian.size))
        before = panel(block.describe(predictions, absorbed))
        after = panel(with_errors_scaled(block, 0.5).describe(predictions, absorbed))
        assert after["residual"] == pytest.approx(before["residual"])
        assert after["error"] == pytest.approx(np.multiply(before["error"], 0.5))


def test_it_is_part_of_the_runs_identity_and_runs_from_a_grid(tmp_path):
    catalog = RULER | {"forecast": {"model": "ruler", "errors": 0.5}}
    here = cobaya_sectors.run(catalog, tmp_path / "here", report=False)
    assert here.datasets["default"].notes[0] == (
        "FORECAST, not real data: the noiseless prediction of ruler, with errors ×0.5."
    )
    for other in (None, {"model": "ruler"}, {"errors": 0.5}):
        with pytest.raises(InputError, match="holds another run"):
            cobaya_sectors.run(RULER | {"forecast": other}, tmp_path / "here", report=False)
    cobaya_sectors.write_grid(catalog, tmp_path / "grid")
    path = tmp_path / "grid/grid/inputs/default/ruler/seed1.yaml"
    record = cobaya_run(str(path), no_mpi=True)[1].products()["record"]
    saved = json.loads((tmp_path / "here/runs/default/ruler/seed1.record.json").read_text())
    assert record.likelihoods == saved["likelihoods"]
    assert record.lnZ == pytest.approx(saved["lnZ"], abs=0.05)


def test_an_input_whose_options_were_edited_is_refused():
    catalog = Catalog.read(RULER | {"forecast": "baseline"})
    given = catalog.model_input("default", catalog.elements[0])
    given["likelihood"]["cobaya_sectors.likelihoods.DESIBAO"]["variables"] = "linear"
    with pytest.raises(InputError, match="predicted for other options"):
        build_model(given)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forecast": {"modle": "cpl"}}, "forecast.*modle"),
        ({"forecast": "clp"}, "forecast: model.*clp"),
        ({"forecast": {"params": {"w": -0.9}}}, "parameter of baseline.*w"),
        ({"forecast": {"errors": 0}}, "factor on the errors"),
        ({"forecast": {"errors": {"DESI": 0.5}}}, "errors.*DESI"),
        ({"forecast": "cpl+wcdm"}, "both belong to E"),
        (
            {"forecast": {}, "datasets": {"a": {"mine": "lambda H0: -(H0 - 70)**2"}}},
            "mine cannot take predicted data",
        ),
    ],
)
def test_bad_forecasts_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        cobaya_sectors.run(RULER | changes)


def test_check_skips_other_data_that_cannot_hold_the_truth():
    truth = {"model": "tau_offset", "params": {"delta_tau": 0.03}}
    catalog = {
        "sectors": {"CMB": ["tau_offset"]},
        "datasets": None,
        "seeds": [1],
        "forecast": truth,
    }
    found = cobaya_sectors.check(catalog, skip=("leakage", "cross-check"), workers=1)
    rows = {row.choice: row for row in found.rows}
    assert "no listed data can constrain the sector CMB" in rows["compressed"].skipped
    assert rows["no lensing"].datasets["default"]["CMB"].shift is not None
