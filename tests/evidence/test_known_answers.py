"""Evidences in closed form, through Cobaya."""

from types import SimpleNamespace

import cobaya
import numpy as np
import pytest
from evidence.toys import HARD_TOYS, TOYS, two_peaks
from scipy import stats

from cobaya_sectors.evidence.execute import run_evidence
from cobaya_sectors.evidence.integrate import integrate
from cobaya_sectors.evidence.target import Integrand, Settings


def model_of(toy):
    return cobaya.get_model(toy.info())


@pytest.mark.parametrize("name", TOYS)
def test_known_evidence(name):
    toy = TOYS[name]
    record = cobaya.run(toy.info())[1].products()["record"]
    assert not record.warnings
    assert record.diagnostics["batched"]
    assert record.lnZ_err <= 0.01
    assert abs(record.lnZ - toy.lnZ) < 4 * record.lnZ_err


@pytest.mark.parametrize("name", ["banana", "cut at the peak", "two peaks"])
def test_quoted_errors_match_the_misses(name):
    toy = TOYS[name]
    model = model_of(toy)
    records = [run_evidence(model, {"seed": seed}).record for seed in range(50)]
    misses, errors = np.array([(r.lnZ - toy.lnZ, r.lnZ_err) for r in records]).T
    # Seeds take paths of unequal errors, so each miss is in its own. Their rms is good to 10%.
    assert np.sqrt(np.mean((misses / errors) ** 2)) == pytest.approx(1, abs=0.3)
    assert abs(misses.mean()) < 3.5 * errors.mean() / np.sqrt(50)


def test_the_samples_share_out_two_peaks():
    sample = cobaya.run(TOYS["unequal peaks"].info())[1].samples()
    share = np.average(sample["x0"] > 0, weights=sample["weight"])
    assert share == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("name", HARD_TOYS)
def test_a_hard_posterior_is_right(name):
    toy = HARD_TOYS[name]
    record = run_evidence(model_of(toy), {"seed": 1}).record
    assert not record.warnings
    assert abs(record.lnZ - toy.lnZ) < 4 * record.lnZ_err


def test_a_search_without_enough_calls_says_so():
    record = run_evidence(model_of(HARD_TOYS["comb"]), {"seed": 1, "max_calls": 3000}).record
    assert record.calls <= 3000
    assert "cut the search for peaks short" in " ".join(record.warnings)


def test_two_peaks_of_a_likelihood_that_goes_point_by_point():
    toy = two_peaks(0.3, (0.5, 0.05))
    info = toy.info() | {"likelihood": {"toy": lambda x0, x1: toy.log_likelihood(np.c_[x0, x1])[0]}}
    record = run_evidence(cobaya.get_model(info), {"seed": 1, "precision": 0.02}).record
    assert not record.diagnostics["batched"]
    assert not record.warnings
    assert abs(record.lnZ - toy.lnZ) < 4 * record.lnZ_err


def test_a_long_run_reports_its_progress(monkeypatch, caplog):
    monkeypatch.setattr("cobaya_sectors.evidence.target._FIRST_REPORT", 0)
    with caplog.at_level("INFO", logger="cobaya_sectors.progress"):
        integrate(TOYS["two peaks"].target(), Settings(), np.random.default_rng(0))
    assert "searching for peaks" in caplog.text


def test_one_member_of_a_family_reports_for_all(monkeypatch, caplog):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr("cobaya_sectors.evidence.target.time", clock)
    monkeypatch.setattr(Integrand, "_last_report", -np.inf)
    members = [Integrand(TOYS["two peaks"].target()) for _ in range(3)]
    with caplog.at_level("INFO", logger="cobaya_sectors.progress"):
        for seconds in (1, 6, 7, 12):
            clock.monotonic = lambda seconds=seconds: seconds
            for each in members:
                each.report("sampling")
    assert caplog.messages == [f"sampling: 0 calls in {seconds} s." for seconds in (6, 12)]


def test_too_few_calls_for_the_precision_is_a_warning():
    options = {"seed": 1, "max_calls": 1000, "precision": 0.001}
    record = run_evidence(model_of(TOYS["gaussian 1"]), options).record
    assert record.calls <= 1000
    assert "short of the precision" in record.warnings[-1]


def test_priors_that_are_not_uniform():
    info = {
        "likelihood": {
            "a": "lambda a: -0.5 * (a - 9)**2",
            "b": "lambda b: -b",
            "c": "lambda c: -c",
        },
        "params": {
            "a": {"prior": {"dist": "norm", "loc": 1, "scale": 2}},
            "b": {"prior": {"dist": "gamma", "a": 3}},
            "c": {"prior": {"dist": "halfnorm"}},
        },
    }
    record = run_evidence(cobaya.get_model(info), {"seed": 1}).record
    expected = -0.5 * (64 / 5 + np.log(5)) - 3 * np.log(2) + 0.5 + np.log(2 * stats.norm.sf(1))
    assert abs(record.lnZ - expected) < 4 * record.lnZ_err
    assert record.posterior["a"]["mean"] == pytest.approx(7.4, abs=0.05)
