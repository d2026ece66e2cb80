"""Combining runs, and each status."""

from dataclasses import replace

import numpy as np
import pytest
from averaging.catalogs import REFERENCE, geometry_plan, only, records

from cobaya_sectors.averaging.aggregate import summarise
from cobaya_sectors.averaging.covariance import EvidenceCovariance
from cobaya_sectors.averaging.plan import Element, Plan
from cobaya_sectors.averaging.seeds import combine
from cobaya_sectors.averaging.status import Doubt
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.record import RunRecord


def runs(values, errors):
    return [
        RunRecord(lnZ=value, lnZ_err=error, sampler="s", seed=seed)
        for seed, (value, error) in enumerate(zip(values, errors, strict=True))
    ]


def sector_E(all_runs, **options):
    return only(summarise(geometry_plan(), all_runs, **options))["sectors"]["E"]


def test_noisy_errors_give_honest_means_and_few_false_alarms():
    # Each run is the mean of 16 skewed replicates, so its error rises with its value.
    replicates = (np.random.default_rng(5).gamma(4, size=(20_000, 3, 16)) - 4) * 0.02
    values, errors = replicates.mean(axis=2), replicates.std(axis=2, ddof=1) / 4
    results = [
        combine("a", runs(*each), 1) for each in zip(values.tolist(), errors.tolist(), strict=True)
    ]
    means, quoted = np.array([(each.lnZ, each.error) for each in results]).T
    textbook = np.average(values, weights=errors**-2, axis=1)
    assert abs(means.mean()) < 0.03 * means.std()
    assert textbook.mean() < -0.15 * means.std()
    assert np.sqrt(np.mean(quoted**2)) == pytest.approx(means.std(), rel=0.03)
    # 20 are expected, and 35 is 3σ above that.
    assert sum(Doubt.SCATTER in each.doubts for each in results) < 35


def test_unlike_errors_are_weighted_by_inverse_variance():
    result = combine("a", runs([1.0, 1.3], [0.03, 0.3]), 1)
    assert (result.lnZ, result.error) == pytest.approx((1 + 0.3 / 101, 0.3 / 101**0.5))


def test_errors_of_zero():
    exact = combine("a", runs([2, 2, 2], [0, 0, 0]), 1)
    assert (exact.lnZ, exact.error, exact.doubts) == (2, 0, {})
    scattered = combine("a", runs([1, 2, 3], [0, 0, 0]), 1)
    assert (scattered.lnZ, scattered.error) == pytest.approx((2, 3**-0.5))
    assert Doubt.SCATTER in scattered.doubts
    blank = combine("a", runs([1.0, 1.1, 1.2], [0, 0.1, 0.1]), 1)
    assert (blank.lnZ, blank.error) == pytest.approx((1.1, 0.1 / 3**0.5))


@pytest.mark.parametrize("seed", [1, None])
def test_a_run_listed_three_times_counts_once(seed):
    dataset = only(summarise(geometry_plan(), records(seeds=[seed] * 3)))
    assert dataset["elements"]["ruler"]["lnZ_err"] == pytest.approx(0.01)
    assert dataset["status"] == "imprecise"
    assert any("counts once" in note for note in dataset["notes"])


def test_one_seed_with_two_values_is_refused():
    with pytest.raises(InputError, match="'ruler' has seed 2 twice"):
        sector_E(records() + records({"ruler": 889}, seeds=[2]))


def test_resolved():
    assert [sector_E(records())[key] for key in ("status", "reasons")] == ["resolved", []]


@pytest.mark.parametrize(
    ("all_runs", "reason"),
    [
        (
            records(seeds=[1, 2]),
            "fewer than 3 seeds: baseline, w_modes, ruler, w_modes+ruler and 8",
        ),
        (records(error=0.2), "σ(ln Z) of a pattern is above 0.1: no change (0.12)"),
        (
            records() + records({"ruler": 889}, seeds=[4]),
            "seeds disagree beyond their errors: ruler",
        ),
        (
            records() + records({"ruler": REFERENCE["ruler"]}, seeds=[4], warnings=["heavy tail"]),
            "the sampler warns: ruler (heavy tail)",
        ),
    ],
)
def test_imprecise(all_runs, reason):
    result = sector_E(all_runs)
    assert result["status"] == "imprecise"
    assert result["reasons"][0].startswith(reason)


def test_a_bayes_factor_can_be_imprecise_though_its_patterns_are_not():
    elements = {"off": Element("0"), **{name: Element("1", 1, [name]) for name in "ab"}}
    covariance = EvidenceCovariance(["b"], [[0.3**2]])
    plan = Plan(sectors=["X"], elements=elements)
    sector = only(summarise(plan, records({"off": 0, "a": 0, "b": -9}), covariance))["sectors"]["X"]
    assert sector["status"] == sector["models"]["a"]["status"] == "resolved"
    assert sector["models"]["b"]["reasons"] == ["σ(ln B) is above 0.2: b (0.30)"]


@pytest.mark.parametrize(
    ("gap", "error", "status"),
    [
        (0.09, 0.01, "resolved"),
        (0.11, 0.01, "unresolved"),
        (0.29, 0.1, "resolved"),
        (0.31, 0.1, "unresolved"),
    ],
)
def test_when_samplers_disagree(gap, error, status):
    other = records({"low_z": REFERENCE["low_z"] + gap}, error, [1], sampler="polychord")
    assert sector_E(records() + other)["status"] == status


@pytest.mark.parametrize(
    ("gap", "fault", "reason"),
    [(0.15, {"sampler": "polychord"}, "disagree"), (0, {"unresolved": ["It fails."]}, "It fails.")],
)
def test_unresolved_marks_all_that_depends_on_it_and_nothing_else(gap, fault, reason):
    all_runs = records(dataset="x") + records(dataset="y")
    all_runs += records({"low_z": REFERENCE["low_z"] + gap}, seeds=[9], dataset="x", **fault)
    summary = summarise(geometry_plan(datasets="xy"), all_runs)
    x, y = summary["datasets"].values()
    marked = [*x["sectors"].values(), *x["pairs"].values(), x["patterns"]["001"], *summary["swaps"]]
    models = x["sectors"]["SN"]["models"]
    assert {each["status"] for each in [*marked, models["low_z"]]} == {"unresolved"}
    assert reason in x["sectors"]["E"]["reasons"][0] and "low_z" in x["reasons"][0]
    assert x["patterns"]["100"]["p_status"] == x["elements"]["ruler"]["p_status"] == "unresolved"
    assert {each["status"] for each in (y, x["patterns"]["100"], models["survey_modes"])} == {
        "resolved"
    }
    assert "x: no conclusion" in str(summary)


def test_an_element_without_a_prior_spoils_nothing():
    plan = geometry_plan()
    plan = replace(plan, elements={**plan.elements, "spare": Element("100", 0)})
    dataset = only(summarise(plan, records() + records({"spare": 999}, 5, [1])))
    assert (dataset["status"], dataset["elements"]["spare"]["p"]) == ("resolved", 0)


def swap_with(rise, error):
    raised = {name: lnZ + rise * ("ruler" in name) for name, lnZ in REFERENCE.items()}
    all_runs = records(error=error, dataset="x") + records(raised, error, dataset="y")
    return summarise(geometry_plan(datasets="xy"), all_runs)["swaps"][0]


def test_swaps():
    moved, still = swap_with(1, 0.002), swap_with(0.01, 0.002)
    # Only the odds of rd change, so TV is the rise of its probability.
    rise = 1 / (1 + np.exp(0.172 - 1)) - 0.457
    assert (moved["tv"], moved["delta_P"]["rd"]) == pytest.approx((rise, rise), abs=1e-3)
    assert moved["delta"]["010"] > 0 > moved["delta"]["000"]
    assert (moved["stable"], moved["label"], moved["status"]) == (False, "rd", "resolved")
    assert (still["stable"], still["label"], still["status"]) == (True, None, "resolved")
    assert swap_with(0, 0.1)["reasons"][0].startswith("the errors leave open")
