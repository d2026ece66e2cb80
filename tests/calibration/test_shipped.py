"""What `run` is told of a catalog's calibration."""

from dataclasses import replace
from pathlib import Path

import pytest
from calibration_tools import RULER

from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.run import Study
from cobaya_sectors.checks.calibration import saved
from cobaya_sectors.checks.calibration.analysis import MockAnalysis
from cobaya_sectors.checks.calibration.design import Design
from cobaya_sectors.checks.calibration.run import calibrate
from cobaya_sectors.checks.calibration.saved import (
    ENDING,
    Calibration,
    earlier_stages,
    shipped_calibrations,
)
from cobaya_sectors.checks.calibration.shipped import fingerprints, ship, standing

TWO = RULER | {"datasets": {"bao": None, "union": "Union3"}}


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    found = calibrate(TWO, folder := tmp_path_factory.mktemp("two"), mocks=2)
    return found, Plan.read(folder)


@pytest.fixture
def shipped(calibrated, tmp_path, monkeypatch):
    found, plan = calibrated
    failed = Calibration(found, status="failed", headline="It failed.")
    ship(failed, plan, tmp_path / f"two{ENDING}")
    monkeypatch.setattr(saved, "SHIPPED", tmp_path)
    return failed


def test_a_shipped_calibration_serves_any_of_its_data_sets_under_any_name(shipped):
    catalog = TWO | {"datasets": {"mine": "Union3"}, "seeds": [7], "sampler": "SMC"}
    found = standing(Study.check(catalog).plan)
    assert (found.status, found.trusted, found.shipped) == ("failed", False, True)
    assert found.text.startswith("It failed.")
    [(name, dataset)] = found.calibration.datasets.items()
    expected = shipped.datasets["union"].null["rd"].observed
    assert (name, dataset.null["rd"].observed) == ("mine", pytest.approx(expected, rel=1e-5))


@pytest.mark.parametrize(
    "change",
    [
        {"sigma": {"rd": 1}},
        {"pattern_prior": {"rd": 0.3}},
        {"thresholds": {"supported": 3}},
        {"params": {"H0": {"prior": {"min": 60, "max": 80}}}},
        {"sectors": {"rd": ["drag"]}},
        {"datasets": {"union": "Union3", "des": "DESDovekie"}},
        {"datasets": {"union": {"Union3": {"z_min": 0.1}}}},
    ],
)
def test_any_other_catalog_is_not_calibrated(shipped, change):
    found = standing(Study.check(TWO | change).plan)
    assert (found.status, found.calibration) == ("missing", None)
    assert "Stage 1 (rd) is not calibrated" in found.text


def test_a_run_on_more_data_sets_is_told_which_of_them_passed(calibrated, tmp_path, monkeypatch):
    found, plan = calibrated
    datasets = {name: each | {"status": "passed"} for name, each in found.datasets.items()}
    ship(Calibration(found, datasets=datasets), plan, tmp_path / f"two{ENDING}")
    monkeypatch.setattr(saved, "SHIPPED", tmp_path)
    told = standing(Study.check(TWO | {"datasets": {"mine": "Union3", "des": "DESDovekie"}}).plan)
    assert (told.status, told.trusted) == ("missing", False)
    assert "passed its calibration on mine, but is not calibrated on the rest" in told.text


def test_a_folders_own_calibration_wins_once_it_is_decided(shipped, calibrated):
    own, plan = calibrated
    assert standing(plan, own).shipped
    assert standing(None, own).status == "undecided"
    assert standing(plan, Calibration(own, status="passed", trusted=True)).trusted
    assert standing(None).status == "missing"


def test_a_fingerprint_ignores_the_last_digits_and_the_type_of_a_number(calibrated):
    def of(sigma):
        return fingerprints(replace(calibrated[1], catalog={"models": {"ruler": {"sigma": sigma}}}))

    assert of(2) == of(2.0) == of(2 - 1e-13) != of(2.001)


def test_a_shipped_name_stands_for_an_earlier_stage(shipped):
    [stage] = earlier_stages(["rd", "pert"], [Path("two")])
    assert (stage.status, stage.mocks, stage.folder) == ("failed", 2, None)


def test_the_default_comes_with_a_calibration():
    assert "geometry" in shipped_calibrations()


@pytest.mark.parametrize("name", shipped_calibrations())
def test_a_shipped_calibration_is_not_stale(name):
    """The fingerprint sees a changed catalog, and the real data's ln B sees changed code."""
    advice = f"Run `python scripts/ship_calibration.py {name}`."
    found, listed = shipped_calibrations()[name], Catalog.read(name).source.content["datasets"]
    study = Study.check(
        {"base": name, "datasets": {k: listed[k] for k in found.datasets}}, workers=1
    )
    assert fingerprints(study.plan) == found.fingerprints, advice
    dataset, trials = study.plan.datasets[0], MockAnalysis(study, Design(kinds=("null",)))
    before = [found.datasets[dataset].null[sector].observed for sector in study.plan.sectors]
    # Each ln B has an error of under 0.02, and the emulator's is as large.
    assert trials.observed(dataset) == pytest.approx(before, abs=0.07), advice
