"""μ and Σ in the CMB's spectra. scripts/validate_cmb_gravity.py has the whole comparison."""

import numpy as np
import pytest
from inputs import SECTORS, log_likelihoods, model_of

from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.execute import run_evidence
from cobaya_sectors.evidence.learned import RIM
from cobaya_sectors.learning.changes import Comparison, projection
from cobaya_sectors.physics import learned
from cobaya_sectors.physics.cmb.anomalies import reach_of
from cobaya_sectors.physics.cmb.emulator import SPECTRA, fitted_emulator
from cobaya_sectors.physics.cmb.spectra import Spectra
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.gravity import ModifiedGravity
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology
from cobaya_sectors.sectors.registry import MODELS

PLAIN = {"H0": 68.2, "ombh2": 0.0225, "omch2": 0.118, "ns": 0.97, "tau": 0.053}
POINT = PLAIN | {"logA": 3.036}
CHANGED = {"mu0": 0.4, "sigma0": 0.18}
MU_SIGMA = MODELS["mu_sigma"]()
BOTH = {"Planck2018": None, "CMBLensing": None}


class Proportional(ModifiedGravity):
    """A user's copy of mu_sigma, which gets the grid for steps."""

    sector = "pert"
    params = MU_SIGMA.parameters()

    def mu_and_sigma(self, z, cosmology):
        return MU_SIGMA.mu_and_sigma(z, cosmology)


class Bins(ModifiedGravity):
    """μ changes in the second of ISiTGR's bins, and Σ in the third."""

    def __init__(self, mu, sigma, width):
        self.changes, self.width = np.array([[mu], [sigma]]) - 1, width

    def mu_and_sigma(self, z, cosmology):
        above = np.tanh((z - np.array([[0.5], [1.0], [1.5]])) / self.width) / 2
        return (1 - self.changes * np.diff(above, axis=0))[:, None]


def ln_l(likelihoods, gravity, models=("mu_sigma",), engine="builtin", **blocks):
    params = POINT | gravity | {"A_pert": int(bool(gravity)), "A_planck": 1}
    theory = {SECTORS: {"engine": engine, "models": models}}
    return log_likelihoods(model_of(likelihoods, params, theory, **blocks))


def test_general_relativity_is_the_baseline():
    assert ln_l(BOTH, {"mu0": 0, "sigma0": 0}) == pytest.approx(ln_l(BOTH, {}), abs=1e-9)


def test_a_users_model_matches_the_built_in_one():
    own = ln_l(BOTH, CHANGED, {"own": {"class": Proportional}})
    assert own == pytest.approx(ln_l(BOTH, CHANGED), abs=0.01)


def test_other_packages_see_the_same_change(packages_path):
    ours = {"Planck2018": {"low_ell_tt": False}}
    stock = dict.fromkeys(["planck_2018_highl_plik.TTTEEE_lite_native", "planck_2018_lowl.EE"])
    changes = [
        sum(ln_l(data, CHANGED, packages_path=packages_path))
        - sum(ln_l(data, {}, packages_path=packages_path))
        for data in (ours, stock)
    ]
    assert abs(changes[0]) > 1
    # Theirs have the ISW effect at every multipole, and ours in the emulator's components.
    assert changes[0] == pytest.approx(changes[1], abs=0.05)


def test_ln_l_changes_as_on_isitgr(cmb_packages):
    pytest.importorskip("isitgr")
    changes = [
        ln_l(BOTH, CHANGED, engine=engine, packages_path=cmb_packages)
        - ln_l(BOTH, {}, engine=engine, packages_path=cmb_packages)
        for engine in ("builtin", {"camb": {"module": "isitgr"}})
    ]
    assert changes[1][0] > 2
    assert changes[0] == pytest.approx(changes[1], abs=0.2)


@pytest.mark.parametrize("spectra", ["Planck2018", "planck_2018_highl_plik.TTTEEE_lite_native"])
def test_isitgr_is_refused_on_the_spectra_of_a_curved_universe(spectra, cmb_packages):
    pytest.importorskip("isitgr")
    curved = CHANGED | {"A_E": 1, "omk": 0.002}
    options = {"models": ["mu_sigma", "curvature"], "packages_path": cmb_packages}
    assert np.isfinite(ln_l({spectra: None}, curved, **options)).all()
    with pytest.raises(InputError, match="cannot run the model curvature with pert on"):
        ln_l({spectra: None}, curved, engine={"camb": {"module": "isitgr"}}, **options)


def test_steps_change_large_scales_as_in_isitgr():
    isitgr = pytest.importorskip("isitgr")

    def exact(relativity):
        bins = {"redshift_bins": True, "mu2": 1.3, "Sigma3": 1.1, "z_tw": 0.1}
        settings = isitgr.set_params(**PLAIN, **bins, As=1e-10 * np.exp(POINT["logA"]), lmax=300)
        settings.GR, settings.NonLinear = relativity, "NonLinear_none"
        return isitgr.get_results(settings).get_unlensed_scalar_cls(60)[2:, :2].T

    universe = Cosmology(at_fiducial(**POINT), changes=[Bins(1.3, 1.1, 0.1)])
    changed, plain = map(Spectra(frozenset({"tt"}), 60).of, (universe, universe.without_gravity))
    tt, ee = exact(0) / exact(1)
    assert tt.max() > 1.2 and ee.max() > 1.005
    # The quadrupole has the largest error, as growth near the horizon is taken to first order.
    assert changed["tt"][0, 3:] / plain["tt"][0, 3:] == pytest.approx(tt[1:], abs=0.006)
    assert changed["ee"][0, 2:8] / plain["ee"][0, 2:8] == pytest.approx(ee[:6], abs=0.002)


@pytest.mark.parametrize(
    ("model", "name"), [(Bins(1, 1.2, 1e-3), "sharp change"), (Bins(1, 3, 0.4), "of lensing")]
)
def test_untested_changes_are_out_of_reach(model, name):
    reach = reach_of(Cosmology(at_fiducial(**POINT), changes=[model]))
    assert any(name in each and place > RIM for each, place in reach.items())
    usual = reach_of(cosmology([MU_SIGMA], at_fiducial(**POINT, mu0=1, sigma0=0.7)))
    assert max(usual.values()) < RIM


def test_an_evidence_quotes_the_error():
    model = model_of(BOTH, POINT | {"A_pert": 1} | MU_SIGMA.parameters())
    record = run_evidence(model, {"seed": 1, "precision": 0.1}).record
    # The validation script measures 0.055 at the Σ0 that these data want.
    [error] = record.shared_errors["CMB spectra under μ and Σ"]
    assert 0.02 < error < 0.08


def test_learning_from_a_code_does_not_count_the_change_twice():
    """A code that gives the builtin engine's own spectra leaves nothing to learn."""
    universe, lmax = cosmology([MU_SIGMA], at_fiducial(**POINT, **CHANGED)), 2500
    nodes = fitted_emulator().nodes.astype(int)
    comparison, sizes = Comparison(learned.Learned("own", lmax=lmax), [MU_SIGMA], exact=True), []
    for each in (universe, universe.without_gravity):
        spectra = Spectra(frozenset(SPECTRA), lmax).of(each)
        values = [spectra[name][:, nodes[nodes <= lmax]] for name in SPECTRA]
        values.append(np.ones((1, learned.RMS.stop - learned.LENSING.start)))
        outputs = comparison._perturbations(universe, np.hstack(values))[0]
        sizes.append(np.linalg.norm(outputs[:, learned.SPECTRA] @ projection(lmax)[0]))
    assert sizes[0] < 0.1 < 2 < sizes[1]
