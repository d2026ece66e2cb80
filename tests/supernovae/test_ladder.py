"""Pantheon+ with calibrators or a measured M_B, against a dense computation and stock Cobaya."""

import re

import numpy as np
import pytest
from cobaya.model import get_model
from cobaya_sectors.likelihoods import PantheonPlus, PantheonPlusSH0ES
from inputs import OURS, model_of
from scipy.linalg import block_diag, cho_factor, cho_solve
from supernova_tools import distance_modulus, leading_modes, members

import cobaya_sectors
from cobaya_sectors.cli import main
from cobaya_sectors.data.constraints import ABSOLUTE_MAGNITUDES
from cobaya_sectors.errors import InputError
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology
from cobaya_sectors.sectors.registry import make_model

STEP = {"sector": "SN", "templates": "lambda z: 0.05 * (z < 0.3) + 0.02 * np.cos(3 * z)"}
MODELS = {
    name: (make_model(name, {"sigma": 1.5} | (STEP if name == "own" else {}), "test"),)
    for name in ("survey_trends", "survey_offsets", "low_z", "sn_evolution", "survey_modes", "own")
} | {"off": ()}
UNIVERSES = cosmology([], at_fiducial(H0=np.array([67.0, 73.5, 78.0])))
ALONE = {"sectors": {}, "datasets": {}, "seeds": [1]}


@pytest.fixture(scope="module")
def release(shared, stat_files):
    folder = shared / "packages/data/sn_data/PantheonPlus"
    table = np.genfromtxt(folder / "Pantheon+SH0ES.dat", names=True)
    total, stat = (
        np.loadtxt(path)[1:].reshape(len(table), -1)
        for path in (folder / "Pantheon+SH0ES_STAT+SYS.cov", stat_files["PantheonPlus"])
    )
    return table, (total + total.T) / 2, stat


def dense_logs(release, z_min=0.01, measured=None):
    table, total, stat = release
    kept = (table["zHD"] > z_min) | (table["IS_CALIBRATOR"] == 1)
    table, total, stat = table[kept], total[kept][:, kept], stat[kept][:, kept]
    near, z = table["IS_CALIBRATOR"] == 1, table["zHD"]
    mu = np.where(near, table["CEPH_DIST"], distance_modulus(UNIVERSES, z, table["zHEL"]))
    residuals = (table["m_b_corr"] + 19.3 - mu).T
    modes, surveys = leading_modes(total - stat), 0.02 * members(table["IDSURVEY"])
    if measured:
        weights = np.linalg.inv(total[near][:, near]).sum(axis=0)
        z, modes, surveys = (
            np.concatenate([each[~near], [np.average(each[near], 0, weights)]])
            for each in (z, modes, surveys)
        )
        residuals = np.vstack([residuals[~near], np.full(3, measured[0] + 19.3)])
        total = block_diag(total[~near][:, ~near], measured[1] ** 2)
    else:
        z = np.where(near, np.average(z[near], weights=1 / np.diag(total)[near]), z)
    powers = np.vander(np.log1p(z) / np.log1p(z).mean() - 1, 6)
    weighted, z = cho_solve(cho_factor(total), powers).T, z[:, None]
    columns = {
        "survey_trends": powers @ np.linalg.solve(weighted @ powers, weighted @ modes),
        "survey_offsets": surveys,
        "low_z": 0.04 * (z < 0.1),
        "sn_evolution": 0.1 * np.log2(1 + z),
        "survey_modes": modes,
        "own": 0.05 * (z < 0.3) + 0.02 * np.cos(3 * z),
        "off": 0 * z,
    }
    found = []
    for each in columns.values():
        factor = cho_factor(total + 1 + 1.5**2 * each @ each.T)
        chi2 = np.sum(residuals * cho_solve(factor, residuals), axis=0)
        found.append(-chi2 / 2 - np.log(np.diag(factor[0])).sum() - len(z) * np.log(2 * np.pi) / 2)
    return np.array(found)


def logs(likelihood):
    blocks = map(likelihood.make_block, MODELS.values())
    return np.array([block.log_likelihood(UNIVERSES) for block in blocks])


def test_every_offset_acts_on_calibrators_and_flow_alike(release):
    assert logs(PantheonPlusSH0ES({})) == pytest.approx(dense_logs(release), abs=1e-4)


def test_a_measured_magnitude_replaces_the_calibrators_under_a_cut(release):
    likelihood = PantheonPlus({"M_B": "sh0es_2022", "z_min": 0.012})
    expected = dense_logs(release, 0.012, (-19.253, 0.027))
    # The rows leave out a part of the covariance whose whitened norm is 2e-4.
    assert logs(likelihood) == pytest.approx(expected, abs=1e-3)


def test_chi2_differences_match_stock(packages_path):
    free = {"prior": {"min": 0, "max": 100}}
    info = {
        "theory": {"camb": None},
        "params": {"H0": free, "omch2": free, "ombh2": 0.0223},
        "packages_path": packages_path,
    }
    points = [[73.5, 0.157], [67.5, 0.12], [70.5, 0.16], [76.0, 0.15], [73.0, 0.12]]
    found = []
    for name in ("sn.pantheonplusshoes", OURS + "PantheonPlusSH0ES"):
        with get_model(info | {"likelihood": {name: None}}) as model:
            found.append(-2 * np.array([model.loglike(point)[0] for point in points]))
    assert np.ptp(found[0]) > 25
    # Stock gives M_B a flat prior, and we give it N(−19.3, 1 mag²).
    assert np.ptp(found[1] - found[0]) < 0.02


def test_the_published_hubble_constant():
    # The default prior of ω_c ends in the middle of this posterior.
    wider = {"omch2": {"prior": {"min": 0.08, "max": 0.25}}}
    catalog = ALONE | {"likelihood": {"PantheonPlusSH0ES": None}, "params": wider}
    summary = cobaya_sectors.run(catalog, report=False)
    found = summary.datasets["default"].elements["baseline"].parameters
    # Brout et al. 2022, table 3, to a fifth of each error.
    assert (found["H0"].mean, found["H0"].std) == pytest.approx((73.6, 1.1), abs=0.2)
    assert (found["omegam"].mean, found["omegam"].std) == pytest.approx((0.334, 0.018), abs=0.004)


def test_a_run_without_diagnostics_says_that_lcdm_misfits_the_ladder(tmp_path, capsys):
    catalog = tmp_path / "lcdm.yaml"
    catalog.write_text("{base: compressed, sectors: {}, datasets: {a: PantheonPlusSH0ES}}")
    assert main(["run", str(catalog), "-o", str(tmp_path / "run"), "--no-report"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert 20 < int(re.search(r"fails on the H0 of PantheonPlusSH0ES \(χ² = (\d+)", said)[1]) < 40


def test_the_check_of_the_calibrators_sees_a_wrong_h0_and_is_uniform_on_mocks():
    block, rng = PantheonPlusSH0ES({}).block, np.random.default_rng(1)
    low, right, _ = block.components(UNIVERSES, rng)["calibrators"].chi2
    assert low > 25 and right < 2
    truth = cosmology([], at_fiducial(H0=np.array([70.0])))
    mocks = (block.with_data(block.simulate(truth, rng)[0]) for _ in range(200))
    chi2 = [mock.components(truth, rng)["calibrators"].chi2[0] for mock in mocks]
    # Three standard errors.
    assert np.mean(chi2) == pytest.approx(1, abs=0.3)
    assert "calibrators" not in PantheonPlus({}).block.components(UNIVERSES, rng)


@pytest.mark.parametrize(
    "other",
    [
        {"PantheonPlus": None},
        {"Union3_1": None},
        {"Constraints": {"release": "cchp_2024"}},
        {"Constraints": {"mean": {"H0": 73.04}, "error": {"H0": 1.04}}},
        {"H0.riess2020": None},
    ],
    ids=str,
)
def test_no_supernova_enters_twice(other):
    with pytest.raises(InputError, match=r"both hold|the same supernovae"):
        model_of(other | {"PantheonPlusSH0ES": None})


def test_a_magnitude_that_no_paper_gives_says_so():
    published, ours = (PantheonPlus({"M_B": name}).notes()[-1] for name in ABSOLUTE_MAGNITUDES)
    assert "our run" in ours and "our run" not in published


def test_an_independent_h0_may_stand_beside_the_ladder():
    model = model_of({"PantheonPlusSH0ES": None, "Constraints": {"release": "tdcosmo_2025"}})
    assert len(model.likelihood) == 2


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (PantheonPlus, {"M_B": -19.25}, "must look like"),
        (PantheonPlus, {"M_B": "shoes"}, "sh0es_2022"),
        (PantheonPlus, {"M_B": {"mean": 19.25, "error": 0.03}}, "M_B: mean"),
        (PantheonPlus, {"M_B": "h0dn_2025", "convention": "split"}, "no stat/sys split"),
        (PantheonPlusSH0ES, {"M_B": "h0dn_2025"}, "calibrators measure M_B"),
    ],
)
def test_bad_options_are_refused(kind, options, message):
    with pytest.raises(InputError, match=message):
        kind(options)


@pytest.mark.parametrize("measured", [None, (-19.253, 0.027)])
def test_a_step_among_the_calibrators_moves_only_those_below_it(release, packages_path, measured):
    table, total, _ = release
    near = table["IS_CALIBRATOR"] == 1
    kept = near | (table["zHD"] > 0.01)
    table, total, near = table[kept], total[kept][:, kept], near[kept]
    z = table["zHD"]
    mu = np.where(near, table["CEPH_DIST"], distance_modulus(UNIVERSES, z, table["zHEL"]))
    residuals, step = (table["m_b_corr"] + 19.3 - mu).T, 0.2 * (z < 0.007)
    kind, options = PantheonPlusSH0ES, {}
    if measured:
        kind, options = PantheonPlus, {"M_B": "sh0es_2022"}
        weights = np.linalg.inv(total[near][:, near]).sum(axis=0)
        step = np.append(step[~near], np.average(step[near], weights=weights))
        residuals = np.vstack([residuals[~near], np.full(3, measured[0] + 19.3)])
        total = block_diag(total[~near][:, ~near], measured[1] ** 2)
    solved = cho_solve(cho_factor(total + 1), step)
    gain = ((solved @ residuals) ** 2 / (1 + solved @ step) - np.log1p(solved @ step)) / 2

    model = make_model("own", {"sector": "SN", "templates": "lambda z: 0.2 * (z < 0.007)"}, "test")
    with pytest.raises(InputError, match="too sharp for the built-in summary"):
        kind(options).make_block((model,))
    likelihood = kind(options, packages_path=packages_path)
    on, off = (likelihood.make_block(each).log_likelihood(UNIVERSES) for each in ((model,), ()))
    # With a measured M_B, `off` comes from the built-in rows, which are good to 1e-3.
    assert on - off == pytest.approx(gain, abs=2e-3)
