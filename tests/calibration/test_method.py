"""Small, seeded versions of the figures in docs/validation.md."""

import numpy as np
import pytest
from calibration_tools import RULER, judged, spoilt, statuses, with_lnB
from scipy.stats import kstest

from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.checks.calibration.run import Journal, calibrate

UNION = {"union": "Union3"}


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    catalog = {
        "base": "compressed",
        "sectors": {"rd": ["ruler"], "SN": ["low_z"]},
        "datasets": UNION,
    }
    folder = tmp_path_factory.mktemp("calibrated")
    return folder, calibrate(catalog, folder, mocks=560, kinds=["prior", "null"], workers=1)


def test_the_method_passes(calibrated):
    _, results = calibrated
    assert (results["status"], results["trusted"]) == ("passed", True)
    found = results["datasets"]["union"]
    assert found["false_positives"]["any_verdict"]["rate"] < 0.03
    for name, each in found["coverage"].items():
        assert abs(each["68"]["rate"] - 0.68) < 3 * np.sqrt(0.68 * 0.32 / each["68"]["of"]), name
    assert set(found["coverage"]) == {"H0", "ombh2", "omch2", "s_rd_1"}


def test_adding_a_half_to_every_ln_B_fails(calibrated):
    folder, _ = calibrated
    shifted = spoilt(Journal(folder).trials(), with_lnB(lambda lnB: lnB + 0.5))
    assert statuses(judged(shifted, Plan.read(folder)))["bias"] == "failed"


def test_null_ln_B_of_the_ruler_has_its_closed_form(tmp_path):
    """ln B = −½ ln(1+σ²) + ½ χ²₁ σ²/(1+σ²), with σ = 2, on the data that define the unit."""
    calibrate(RULER, tmp_path, mocks=200, kinds="null", workers=1)
    lnB = np.array([each.outcomes["bao"].lnB[0] for each in Journal(tmp_path).trials()])
    # χ²₁ diverges at 0, where an error of 0.01 in ln B would decide the test. So blur both alike.
    rng = np.random.default_rng(0)
    exact = -np.log(5) / 2 + 0.4 * rng.chisquare(1, 20_000)
    blurred = [each + 0.03 * rng.normal(size=len(each)) for each in (lnB, exact)]
    assert kstest(*blurred).pvalue > 0.01
    assert lnB.min() == pytest.approx(-np.log(5) / 2, abs=0.03)


def test_strong_injections_get_their_verdicts():
    results = calibrate(
        {"base": "compressed", "datasets": UNION}, mocks=36, kinds=["single", "mixed"], amplitudes=8
    )
    found = results["datasets"]["union"]
    assert [each["model"] for each in found["recovery"]] == [
        "w_modes",
        "ruler",
        "survey_modes",
        "low_z",
    ]
    # At a rate of 90%, fewer than 18 of 24 has the chance 0.007.
    assert sum(each["points"][0]["verdict"]["count"] for each in found["recovery"]) >= 18
    for [point] in (each.points for each in found.recovery):
        assert point.verdict.count + sum(point.obstacles.values()) == point.verdict.of
    confusion = found["confusion"]
    assert confusion["truths"] == ["E", "rd", "SN", "E+rd", "E+SN", "rd+SN"]
    # A check fails by chance on some mocks, which two mocks of a pair cannot outvote.
    counts = np.where(np.equal(confusion["verdicts"], "misfit"), 0, confusion["counts"])
    commonest = [confusion["verdicts"][np.argmax(row)] for row in counts]
    assert commonest == ["late-time", "ruler", "calibration", "mixed", "mixed", "mixed"]
