import runpy
from pathlib import Path

import numpy as np
import pytest
from cobaya.install import install
from cobaya_sectors.likelihoods import CMBLensing, Growth
from inputs import NORMAL, OURS, SECTORS, model_of

from cobaya_sectors.data.structure import growth_summary, read_shapefit
from cobaya_sectors.errors import InputError
from cobaya_sectors.sectors.baseline import FIDUCIAL, FIDUCIAL_PRIMORDIAL

POINT = FIDUCIAL | FIDUCIAL_PRIMORDIAL
# The cosmology of ACT's simulations, at which act_dr6_lenslike's own tests state χ².
ACT = {"H0": 67.02393, "ombh2": 0.02219218, "omch2": 0.1203058, "logA": 3.068453, "ns": 0.9625356}
MU_SIGMA = {"A_pert": 1, "mu0": NORMAL, "sigma0": NORMAL}


@pytest.mark.parametrize(("release", "expected"), [("act_dr6", 14.06), ("act_planck", 21.07)])
def test_lensing_chi2_is_acts_own(release, expected):
    model = model_of({"CMBLensing": {"release": release}})
    [likelihood] = model.likelihood.values()
    chi2 = 2 * (likelihood.block.gaussian.log_norm - model.loglike(ACT)[0])
    assert chi2 == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(
    ("name", "release"),
    [
        ("Growth", "sdss"),
        *(("CMBLensing", each) for each in ("planck_2018", "act_dr6", "act_planck")),
    ],
)
def test_summaries_are_those_of_the_releases(name, release, packages_path, act_folder):
    path = act_folder if release.startswith("act") else None
    summary, full = (
        model_of({name: {"release": release, **options}}, packages_path=packages_path)
        for options in ({}, {"source": "release", "path": path})
    )
    assert summary.loglike(POINT)[0] == pytest.approx(full.loglike(POINT)[0], abs=1e-9)
    assert summary.likelihood[OURS + name].identity() == full.likelihood[OURS + name].identity()


def test_lensing_alone_gives_the_published_amplitudes():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "validate_structure.py"))
    published = {
        "planck_2018": (0.589, 0.020),
        "act_dr6": (0.818, 0.022),
        "act_planck": (0.813, 0.018),
    }
    found = script["lensing_amplitudes"]()
    for release, expected in published.items():
        # A seventh of σ: the papers' prior on ω_c is wider than the fit's range.
        assert found[release] == pytest.approx(expected, abs=0.003)


def test_growth_keeps_the_marginal_errors(shared):
    table = read_shapefit(shared / "releases" / "DESI-DR1-ShapeFit" / "shapefit.txt")
    desi, sdss = growth_summary("desi_dr1"), growth_summary("sdss")
    assert (desi.values == table.values).all() and (desi.covariance == table.covariance).all()
    assert desi.covariance[0, 0] == pytest.approx(88.510877e-4)
    assert sdss.values == pytest.approx([0.497, 0.459, 0.473, 0.462], abs=5e-4)
    assert sdss.covariance[0, 1] == pytest.approx(8.11829e-4)


def test_cobaya_install_gets_what_the_releases_need(packages_path, tmp_path):
    likelihood = {
        OURS + "Growth": {"release": "sdss", "install_from": packages_path},
        OURS + "CMBLensing": {"release": "planck_2018", "install_from": packages_path},
    }
    install({"likelihood": likelihood}, path=str(tmp_path), no_set_global=True)
    released = {name: each | {"source": "release"} for name, each in likelihood.items()}
    found = model_of(released, packages_path=str(tmp_path)).loglike(POINT)[0]
    assert found == pytest.approx(model_of(likelihood).loglike(POINT)[0], abs=1e-9)


@pytest.mark.parametrize(
    ("kind", "releases", "message"),
    [
        (Growth, ("sdss", "desi_dr1"), "SDSS and DESI share"),
        (CMBLensing, ("act_dr6", "planck_2018"), "release: act_planck"),
    ],
)
def test_overlapping_data_are_refused(kind, releases, message):
    both = {f"data.{each}": {"class": OURS + kind.__name__, "release": each} for each in releases}
    with pytest.raises(InputError, match=message):
        model_of(both)


@pytest.mark.parametrize(
    ("likelihoods", "params", "message"),
    [
        ({"DESIBAO": None}, MU_SIGMA, "constrain the sector pert. Add .*Growth or CMBLensing"),
        ({"Growth": None}, {"A_rd": 1, "nnu": NORMAL}, "constrain the sector rd. Add .*DESIBAO"),
        ({"CMBLensing": None}, {"omch2": {"prior": [0.01, 0.9]}}, "omch2 reaches 0.01"),
        ({"Growth": {"release": "sds"}}, None, "sdss"),
        ({"Growth": {"source": "release"}}, None, "no release to install"),
        (
            {"Growth": None, "CompressedCMB": {"release": "planck_2018", "primordial": True}},
            MU_SIGMA,
            "assumes general relativity",
        ),
    ],
)
def test_refusals(likelihoods, params, message):
    with pytest.raises(InputError, match=message):
        model_of(likelihoods, params)


def test_off_switch_ignores_the_amplitudes():
    likelihoods, theory = {"Growth": None, "CMBLensing": None}, {SECTORS: {"models": ["mu_sigma"]}}
    values = {"mu0": 0.5, "sigma0": 0.5}
    plain = model_of(likelihoods).loglikes(POINT)[0]
    off, on = (
        model_of(likelihoods, values | {"A_pert": bit}, theory).loglikes(POINT)[0] for bit in (0, 1)
    )
    assert list(off) == list(plain)
    assert (np.abs(on - plain) > 0.1).all()
