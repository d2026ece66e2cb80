"""The emulator against CAMB, and at the edge of its range."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import SECTORS, log_likelihoods, model_of
from scipy.special import hyp2f1

from cobaya_sectors.blocks.block import NoMocks
from cobaya_sectors.evidence.execute import run_evidence
from cobaya_sectors.physics.cmb.emulator import late_summaries
from cobaya_sectors.sectors.baseline import FIDUCIAL, at_fiducial, cosmology
from cobaya_sectors.sectors.registry import MODELS

# From scripts/validate_cmb_emulator.py.
EXACT = json.loads(Path(__file__).with_name("camb_log_likelihoods.json").read_bytes())
FIT = {"H0": 67.3, "ombh2": 0.02237, "omch2": 0.12, "logA": 3.044, "ns": 0.965, "tau": 0.054}


@pytest.fixture(scope="module")
def planck(cmb_packages):
    return model_of({"Planck2018": None}, packages_path=cmb_packages)


@pytest.fixture(scope="module")
def block(planck):
    return next(iter(planck.likelihood.values())).block


def errors_of(label, packages):
    case = EXACT[label]
    given = case["input"]
    model = model_of(given["likelihood"], given["params"], packages_path=packages)
    return np.subtract(case["lnL"], [log_likelihoods(model, **x).sum() for x in case["points"]])


def shift_of_evidence(errors):
    return np.log(np.exp(errors).mean())


@pytest.mark.parametrize("label", EXACT)
def test_against_camb_on_the_posterior(label, cmb_packages):
    errors = errors_of(label, cmb_packages)
    assert np.sqrt(np.mean(errors**2)) < 0.06
    assert abs(shift_of_evidence(errors)) < 0.05


def test_the_potential_decays_as_in_flat_lcdm():
    """So much matter and vacuum energy that radiation and the neutrino hardly count."""
    matter, vacuum = 14.0, 32.0
    point = at_fiducial(H0=100 * np.sqrt(matter + vacuum), omch2=matter - FIDUCIAL["ombh2"])
    today = hyp2f1(1 / 3, 1, 11 / 6, -vacuum / matter)
    assert late_summaries(cosmology([], point))["decay"] == pytest.approx(1 - today, rel=1e-3)


@settings(max_examples=60)
@given(st.lists(st.floats(0, 1), min_size=8, max_size=8))
def test_anywhere_in_the_prior_is_finite_and_no_better_than_the_fit(block, cube):
    ranges = {"H0": (50, 90), "ombh2": (0.019, 0.025), "omch2": (0.08, 0.16), "nnu": (2, 4)}
    ranges |= {"logA": (1.61, 3.91), "ns": (0.8, 1.2), "tau": (0.01, 0.8), "w": (-3, -0.3)}
    point = {
        k: low + u * (high - low) for u, (k, (low, high)) in zip(cube, ranges.items(), strict=True)
    }
    universe = cosmology([MODELS["wcdm"](), MODELS["neff"]()], at_fiducial(**point, A_planck=1))
    [found] = block.log_likelihood(universe)
    [best] = block.log_likelihood(cosmology([], at_fiducial(**FIT, A_planck=1)))
    assert -np.inf < found < best + 10
    # The residuals of the fit describe the same likelihood, but for the table's steps.
    residuals = block.residuals(universe)[0]
    smooth = block.gaussian.log_norm - (residuals @ residuals + block.gaussian.chi2_floor) / 2
    assert smooth == pytest.approx(found, rel=1e-3, abs=0.1)


def test_a_point_outside_the_range_is_named(planck, caplog):
    log_likelihoods(planck, **FIT, A_planck=1)
    assert "emulator" not in caplog.text
    log_likelihoods(planck, **FIT | {"ns": 1.1}, A_planck=1)
    assert "outside the CMB emulator's range, the last in ns" in caplog.text


def test_early_dark_energy_is_outside_the_range(block):
    universe = cosmology([MODELS["cpl"]()], at_fiducial(**FIT, w=-1.0, wa=0.8, A_planck=1))
    assert block.reach(universe)["dark energy before recombination"] > 1
    with pytest.raises(NoMocks, match="outside the CMB emulator's range"):
        block.simulate(universe, None)


@pytest.mark.parametrize("tau", [0.17, {"prior": {"dist": "norm", "loc": 0.1445, "scale": 0.0015}}])
def test_a_posterior_or_its_tail_at_the_edge_is_unresolved(cmb_packages, tau):
    # This calibration keeps A_s, and so lensing, in range.
    params = {"tau": tau, "A_planck": 0.9}
    model = model_of({"Planck2018": None}, params, packages_path=cmb_packages)
    [reason] = run_evidence(model, {"seed": 1, "precision": 0.1}).record.unresolved
    assert "edge of the emulator's range, mostly in tau" in reason and "engine: camb" in reason


def test_the_wall_does_not_touch_the_evidence(planck, monkeypatch):
    first = run_evidence(planck, {"seed": 1}).record
    monkeypatch.setattr("cobaya_sectors.blocks.cmb_spectra.WALL", 0.2)
    second = run_evidence(planck, {"seed": 2}).record
    assert first.diagnostics["share_at_emulator_edge"] < 2e-3
    assert abs(first.lnZ - second.lnZ) < 4 * np.hypot(first.lnZ_err, second.lnZ_err)


def test_a_users_model_is_served_as_ours_is(cmb_packages):
    prior = {"prior": {"min": -2, "max": 0}}
    mine = {"mine": {"sector": "E", "params": {"w_mine": prior}, "w": "lambda z, w_mine: w_mine"}}
    own = model_of(
        {"Planck2018": None}, {"A_E": 1}, {SECTORS: {"models": mine}}, packages_path=cmb_packages
    )
    ours = model_of({"Planck2018": None}, {"A_E": 1, "w": prior}, packages_path=cmb_packages)
    point = FIT | {"H0": 64.4, "A_planck": 1}
    expected = log_likelihoods(ours, **point, w=-0.9)
    assert log_likelihoods(own, **point, w_mine=-0.9) == pytest.approx(expected, abs=0.02)
