"""σ8 of the builtin engine against CAMB."""

import camb
import numpy as np
import pytest
from inputs import SECTORS, model_of

from cobaya_sectors.constraints.derived import derived
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.physics.growth import sigma8
from cobaya_sectors.physics.learned import Learned
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology
from cobaya_sectors.sectors.registry import make_model


@pytest.mark.parametrize(
    ("model", "point"),
    [
        ("cpl", {"H0": 64.0, "omch2": 0.12, "ns": 0.96, "w": -0.45, "wa": -1.7}),
        ("curvature", {"H0": 60.0, "omch2": 0.14, "ns": 0.99, "omk": -0.03}),
    ],
)
def test_sigma8_is_cambs(model, point):
    fixed = {"ombh2": 0.0223, "mnu": 0.06, "dark_energy_model": "ppf", "WantCls": False}
    given = camb.set_params(**point, **fixed, As=np.exp(3.045) * 1e-10, redshifts=[0], kmax=2)
    ours = sigma8(cosmology([make_model(model, {}, "")], at_fiducial(**point, logA=3.045)))
    # A sixth of the error with which Planck and DESI measure it.
    assert ours[0] == pytest.approx(camb.get_results(given).get_sigma8_0(), rel=1.2e-3)


@pytest.mark.parametrize("lmax", [0, 3000])
def test_a_neutrino_mass_that_was_learned_on_distances_alone_gives_no_sigma8(lmax):
    learned = Learned("baseline", parameters=("mnu",), lmax=lmax)
    theory = {SECTORS: {"engine": {"builtin": {"learned": learned}}}}
    data = {"DESIBAO": None, "CompressedCMB": {"primordial": True}}
    problem = Problem.of(model_of(data, {"mnu": {"prior": {"min": 0, "max": 1}}}, theory))
    middle = problem.priors.to_parameters(np.zeros((1, len(problem.priors))))
    assert ("sigma8" in derived(problem, middle)) == bool(lmax)
