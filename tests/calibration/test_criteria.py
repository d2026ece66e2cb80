"""The criteria, on a toy whose probabilities are exact: three sectors of one Gaussian mode."""

import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from calibration_tools import judged, spoilt, statuses, with_lnB
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, ndtr, ndtri
from scipy.stats import binomtest

from cobaya_sectors.averaging.plan import Element, Plan
from cobaya_sectors.checks.calibration.design import KINDS, Design, MockOutcome, MockRecord
from cobaya_sectors.checks.calibration.tally import at_least, rate

PATTERNS = ["".join(bits) for bits in product("01", repeat=3)]
PLAN = Plan(sectors=("E", "rd", "SN"), elements={each: Element(each) for each in PATTERNS})


def toy(priors, nulls=0, seed=0):
    rng = np.random.default_rng(seed)
    for index in range(priors + nulls):
        prior = index < priors
        on = rng.integers(2, size=3) * prior
        lnB = -np.log(5) / 2 + 0.4 * (2 * on * rng.normal(size=3) + rng.normal(size=3)) ** 2
        outcome = MockOutcome(
            doubts=[],
            P=expit(lnB).tolist(),
            lnB=lnB.tolist(),
            ranks={"H0": rng.random()} if prior else {},
            verdict=None if prior else "ruler" if lnB[1] >= 2.5 else "inconclusive",
        )
        yield MockRecord(
            index=index,
            kind="prior" if prior else "null",
            pattern="".join(map(str, on)),
            element="toy",
            amplitude=None if prior else 0.0,
            parameters={},
            outcomes={"default": outcome},
        )


@pytest.fixture(scope="module")
def trials():
    return list(toy(500, 200))


def test_a_right_method_passes(trials):
    results = judged(trials, PLAN)
    assert (results["status"], results["trusted"]) == ("passed", True)
    assert results["kinds"] == {"prior": 500, "null": 200, "single": 0, "mixed": 0}


def narrowed(outcome):
    return replace(outcome, ranks={k: ndtr(1.4 * ndtri(v)) for k, v in outcome.ranks.items()})


@pytest.mark.parametrize(
    ("change", "criterion"),
    [
        (with_lnB(lambda lnB: lnB + 0.5), "bias"),
        (with_lnB(lambda lnB: lnB - 0.5), "bias"),
        (with_lnB(lambda lnB: lnB + np.array([1, 0, -1])), "bias"),
        (with_lnB(lambda lnB: 2 * lnB), "confidence"),
        (with_lnB(lambda lnB: lnB[::-1]), "reliability"),
        (narrowed, "coverage"),
        (
            lambda each: replace(each, verdict="mixed") if each.P[0] > 0.3 else each,
            "false positives",
        ),
        (
            lambda each: MockOutcome(doubts=["Heavy tail."]) if each.P[0] > 0.9 else each,
            "evidences",
        ),
    ],
)
def test_each_fault_fails_its_criterion(trials, change, criterion):
    results = judged(spoilt(trials, change), PLAN)
    assert statuses(results)[criterion] == "failed"
    assert (results["status"], results["trusted"]) == ("failed", False)
    assert criterion in results["headline"]


@pytest.mark.parametrize(("priors", "nulls"), [(1, 0), (100, 200), (500, 50), (0, 200)])
def test_too_few_mocks_are_no_pass(priors, nulls):
    results = judged(toy(priors, nulls), PLAN)
    assert results["status"] == "undecided"
    assert results["headline"].count("from the prior are too few") == (priors < 200)
    assert ("of at least 100" in results["headline"]) == (nulls < 100)


def test_false_alarms_are_rare_and_a_pass_has_its_power():
    """Over 3 alarms in 60 at 1%, or over 9 misses in 40 at 10%, has a chance of 0.005 or less."""
    runs = [list(toy(200, seed=seed)) for seed in range(40)] + [list(toy(k)) for k in range(1, 21)]
    assert sum(judged(run, PLAN)["status"] == "failed" for run in runs) <= 3
    shift = with_lnB(lambda lnB: lnB + 0.5)
    assert sum(statuses(judged(spoilt(run, shift), PLAN))["bias"] == "passed" for run in runs) <= 9


def test_the_p_value_counts_the_real_data_and_the_mocks_set_aside():
    trials = list(toy(0, 99))
    lnB = np.array([each.outcomes["default"].lnB for each in trials])
    lowest = lnB[:, 0].argmin()
    trials[lowest] = replace(trials[lowest], outcomes={"default": MockOutcome(doubts=["Why."])})
    found = judged(trials, PLAN, [0.0, 50.0, None])["datasets"]["default"]
    assert found["null"]["E"]["p"] == (np.sum(lnB[:, 0] >= 0) + 2) / 100
    assert (found["null"]["rd"]["p"], found["null"]["SN"]["p"]) == (0.02, None)
    assert sum(found["null"]["E"]["counts"]) == 98
    assert found["evidences"]["reasons"] == {"Why.": 1}
    assert found["confusion"]["counts"][0][-1] == found["evidences"]["mocks_set_aside"] == 1


def test_support_in_any_sector_counts_each_mock_once(trials):
    trials = list(spoilt(trials, with_lnB(lambda lnB: lnB + 1)))
    lnB = np.array([each.outcomes["default"].lnB for each in trials if each.kind == "null"])
    found = judged(trials, PLAN).datasets["default"].false_positives
    assert found.any_weak.count == np.sum(lnB.max(axis=1) >= 1) < np.sum(lnB >= 1)
    assert (found.any_supported.count, found.any_weak.of) == (np.sum(lnB.max(axis=1) >= 2.5), 200)


def test_predictive_p_values_that_are_not_uniform_are_seen(trials):
    rng = np.random.default_rng(0)

    def checked(outcome):
        p = rng.random()
        return replace(outcome, baseline_checks={"a": p}, averaged_checks={"a": p**3})

    found = judged(spoilt(trials, checked), PLAN).datasets["default"]
    even, low = found.baseline_predictive["a"], found.predictive["a"]
    assert sum(even.counts) == even.failed.of == 200
    assert even.p > 0.01 and low.p < 1e-9
    assert even.failed.rate < 0.04 and low.failed.rate == pytest.approx(0.01 ** (1 / 3), abs=0.08)


@pytest.mark.parametrize("status", ["passed", "undecided", "failed", "missing"])
def test_a_stage_is_trusted_only_after_the_one_before(trials, status):
    results = judged(trials, PLAN, earlier=[{"stage": 1, "status": status}])
    assert results["status"] == "passed"
    assert results["trusted"] == (status == "passed") == ("not trusted" not in results["headline"])


def test_memory_is_flat_in_the_number_of_mocks():
    def peak(count):
        tracemalloc.start()
        try:
            judged(toy(count, count), PLAN)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # Keeping 900 more mocks would take over a megabyte.
    assert peak(500) < peak(50) + 100_000


@given(st.integers(0, 50), st.integers(1, 50))
def test_rates_agree_with_scipy(count, others):
    test = binomtest(count, count + others, 0.03, alternative="greater")
    assert at_least(count, count + others, 0.03) == pytest.approx(test.pvalue)
    wilson = binomtest(count, count + others).proportion_ci(2 * ndtr(1) - 1, "wilson")
    found = rate(count, count + others)
    assert (found["low"], found["high"]) == pytest.approx(tuple(wilson))


@given(st.sets(st.sampled_from(KINDS), min_size=1))
def test_each_kind_is_numbered_without_gaps(kinds):
    places = [Design.checked(kinds, 8, 1, 0.05).place(index) for index in range(40)]
    assert {kind for kind, _ in places} == kinds
    for kind in kinds:
        numbers = [number for each, number in places if each == kind]
        assert numbers == list(range(len(numbers)))
