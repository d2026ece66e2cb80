"""At any finite parameter value, a built-in model gives a number or a rejection, and no warning."""

import numpy as np
import pytest
from inputs import SECTORS, model_of

from cobaya_sectors.physics.cosmology import DERIVED
from cobaya_sectors.physics.effects import BEFORE_RECOMBINATION
from cobaya_sectors.sectors.registry import builtin_models

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

GEOMETRY = {"DESIBAO": None, "CompressedCMB": None, "PantheonPlus": None}
STRUCTURE = {"Growth": None, "CMBLensing": None, "CompressedCMB": None}
SPECTRA = {"Planck2018": {"low_ell_tt": False}}
CASES = [
    *(("E", data) for data in (GEOMETRY, STRUCTURE, {"Union3": None}, SPECTRA)),
    ("E", {"DESIBAO": {"variables": "linear"}, "Sirens": None}),
    *(("rd", data) for data in (GEOMETRY, SPECTRA)),
    *(("nu", data) for data in (GEOMETRY, STRUCTURE, SPECTRA)),
    *(("pert", data) for data in (STRUCTURE, SPECTRA)),
    ("GW", {"Sirens": None, "DESIBAO": None}),
]
RUNS = [
    pytest.param(model, data, id="-".join([model.name, *data]))
    for sector, data in CASES
    for model in builtin_models(sector)
    if data is not GEOMETRY or not model.effects & BEFORE_RECOMBINATION
    # No engine gives the perturbations of this one.
    if model.name != "interacting" or data not in (STRUCTURE, SPECTRA)
]


def extreme_points(centre, count):
    """Moves each parameter of some points by up to 1e3, and of the others by up to 1e300."""
    rng = np.random.default_rng(2)
    shape = count, len(centre)
    sizes = 10 ** (rng.uniform(-0.3, 1, shape) * rng.choice([3, 3, 12, 300], (count, 1)))
    moves = rng.choice([-1, 1], shape) * sizes * (rng.random(shape) < 1.5 / len(centre))
    # Some parameters are exactly zero.
    return np.where(rng.random(shape) < 0.02, 0, centre + moves)


@pytest.mark.parametrize(("model", "data"), RUNS)
def test_ln_l_is_never_nan(model, data, request):
    blocks, nuisance = {}, {}
    if "Planck2018" in data:
        blocks["packages_path"] = request.getfixturevalue("packages_path")
        nuisance = {"A_planck": 1}
    params = {f"A_{model.sector}": 1, **model.parameters(), **nuisance}
    built = model_of(data, params, {SECTORS: {"models": {model.name: None}}}, **blocks)
    theory, names = built.theory[SECTORS], list(built.prior.params)
    points = extreme_points(built.prior.reference(random_state=np.random.default_rng(0)), 1500)
    batch = dict(zip(names, points.T, strict=True))
    universe = theory.predict(batch | dict.fromkeys(nuisance, np.ones(len(points))))
    with np.errstate(all="ignore"):
        total = sum(each.block.log_likelihood(universe) for each in built.likelihood.values())
    kept = ~np.any([np.zeros(len(points), bool), *universe.rejected.values()], axis=0)
    wrong = kept & ~(total < np.inf)
    assert not wrong.any(), f"{names} = {points[wrong][0].tolist()}"
    assert kept.sum() > 100
    for name in DERIVED.keys() - (set() if "tau" in names else {"zrei"}):
        universe.parameter(name)
    # Cobaya asks for one point, and sees only the rejections that are made at once.
    inside = [(0.005, 0.1), (0.001, 0.99)]
    for point in points[:150]:
        values = dict(zip(names, point, strict=True))
        for name, limits in zip(("ombh2", "omch2"), inside, strict=True):
            values[name] = np.clip(values[name], *limits)
        assert built.loglike(values, return_derived=False) < np.inf, values
