"""The models that ship learned, against independent runs of their codes."""

import pytest
from engine_tools import element_on
from inputs import OURS

from cobaya_sectors.evidence.execute import run_evidence

DATA = {OURS + "DESIBAO": {"variables": "linear"}, OURS + "Planck2018": None}


def record_of(names, data=DATA, params=None):
    model = element_on("builtin", names, params, likelihood=data)
    return run_evidence(model, {"seed": 1, "precision": 0.03}).record


@pytest.mark.parametrize(
    ("name", "more", "lnB", "parameter", "mean", "std"),
    [
        ("mnu", {}, -1.32, "H0", 68.58, 0.32),
        ("ede", {}, -2.19, "H0", 69.8, 1.1),
        ("electron_mass", {OURS + "PantheonPlus": None}, -0.3, "me_ratio", 1.010, 0.005),
    ],
)
def test_evidences_of_other_runs_on_the_code(name, more, lnB, parameter, mean, std):
    """Those used CAMB 2.0.5 or CLASS, and err by 0.06 to 0.12."""
    plain, own = (record_of(names, DATA | more) for names in ([], [name]))
    assert not own.unresolved
    assert own.lnZ - plain.lnZ == pytest.approx(lnB, abs=0.2)
    assert own.posterior[parameter]["mean"] == pytest.approx(mean, abs=0.25 * std)
    assert own.posterior[parameter]["std"] == pytest.approx(std, rel=0.2)
    assert any(f"{name} as learned" in key for key in own.shared_errors)


def test_a_prior_beyond_the_calls_is_unresolved():
    record = record_of(["electron_mass"], params={"me_ratio": {"prior": [1.1, 1.13]}})
    assert "edge of what was learned of electron_mass" in " ".join(record.unresolved)


def test_a_pair_quotes_its_cross_term():
    local = {OURS + "Constraints": {"mean": {"H0": 73.04}, "error": {"H0": 1.04}}}
    record = record_of(["neff", "mnu"], DATA | local)
    assert not record.unresolved
    # Real calls of CAMB move its ln B by 0.11 ± 0.02.
    [cross] = record.shared_errors["cross term of neff+mnu"]
    assert 0.06 < cross < 0.15
