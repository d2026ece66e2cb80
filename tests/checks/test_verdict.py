"""The verdict's rules, on made-up evidences and fits."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cobaya_sectors.averaging.plan import Element, Plan
from cobaya_sectors.averaging.posterior import Priors, ln_posterior
from cobaya_sectors.averaging.status import Thresholds
from cobaya_sectors.checks.fit import Check
from cobaya_sectors.checks.results import verdict_sentence
from cobaya_sectors.checks.verdict import Judge, averaged
from cobaya_sectors.errors import InputError

SECTORS = ("E", "rd", "SN")
PATTERNS = ["".join(bits) for bits in product("01", repeat=3)]
CHECKS = ("bao.y", "bao.a_rd", "sn.r_perp")


@dataclass
class Made:
    net_chi2: float
    checks: dict
    chi2_parts: dict
    offset_gains: dict
    shifts: list

    def width_shifts(self, sector):
        return self.shifts


def judge(lnZ, gains=None, p=None, prior=None, located=1.0, shifts=(0, 0), plan=None, **options):
    """`lnZ` and `gains` are functions of the bits. By default the gain is 2 ln Z.

    With rd or SN on, its block gains 10, of which a_rd or Mq̂ has the share `located`.
    """
    elements = {b: Element(b) for b in PATTERNS}
    plan = Plan(sectors=SECTORS, elements=elements, pattern_prior=prior, **plan or {})
    bits = [tuple(map(int, each)) for each in PATTERNS]

    def fit_of(i):
        ps, (_, r, s) = dict.fromkeys(CHECKS, 0.5) | (p or {}).get(PATTERNS[i], {}), bits[i]
        parts = {"bao.a_rd": -10 * r * located, "bao.y": -10 * r * (1 - located)}
        return Made(
            net_chi2=-(gains(*bits[i]) if gains else 2 * lnZ(*bits[i])),
            checks={name: Check(p=value, chi2=0, dof=1) for name, value in ps.items()},
            chi2_parts=parts | {"sn.Mq": s, "sn.r_perp": -11 * s},
            offset_gains={"sn": 10 * s * located},
            shifts=list(shifts),
        )

    values = np.array([lnZ(*each) for each in bits], dtype=float)
    return Judge(SECTORS, Priors.of(plan), values, fit_of, **options)


def failed(found, sector):
    return [each["name"] for each in found.explained()["conditions"][sector] if not each["holds"]]


@pytest.mark.parametrize(
    ("lnZ", "verdict", "words"),
    [
        (lambda e, r, s: 0, "inconclusive", "no sector has even weak"),
        (lambda e, r, s: 2.4 * e, "inconclusive", "E only weakly"),
        (lambda e, r, s: 2.6 * e, "late-time", "a change of E"),
        (lambda e, r, s: 4 * r, "ruler", "a change of rd"),
        (lambda e, r, s: 4 * s + 2 * e, "calibration", "a change of SN"),
        (lambda e, r, s: 4 * s + 3 * e, "mixed", "E and SN"),
        (lambda e, r, s: 6 * max(e, s), "undetermined", "cannot tell E from SN"),
        (lambda e, r, s: -2.6 * max(e, r, s), "baseline", "ln B = -2.60"),
        (lambda e, r, s: -2.4 * max(e, r, s), "inconclusive", "no sector has even weak"),
    ],
)
def test_support_decides(lnZ, verdict, words):
    found = judge(lnZ).explained()
    assert found["name"] == verdict
    assert words in verdict_sentence(found)


def test_each_further_condition_can_deny_a_supported_sector():
    small = judge(lambda e, r, s: 4 * r, gains=lambda e, r, s: 8 * r + 9 * e * s)
    assert (small.verdict(), failed(small, "rd")) == ("leaning", ["gain"])
    poor = judge(lambda e, r, s: 4 * r, p={"010": {"bao.y": 0.009}})
    assert (poor.verdict(), failed(poor, "rd")) == ("leaning", ["predictive"])
    assert "bao.y" in verdict_sentence(poor.explained())
    removed = judge(lambda e, r, s: 5 * e * (1 - r * s) + 0.9 * e * r * s)
    assert (removed.verdict(), failed(removed, "E")) == ("leaning", ["localised"])


@pytest.mark.parametrize(("sector", "verdict"), [("rd", "ruler"), ("SN", "calibration")])
def test_the_gain_must_lie_where_the_sector_acts(sector, verdict):
    def lnZ(*bits):
        return 4 * bits[SECTORS.index(sector)]

    assert judge(lnZ, located=0.51).verdict() == verdict
    elsewhere = judge(lnZ, located=0.49)
    assert (elsewhere.verdict(), failed(elsewhere, sector)) == ("leaning", ["localised"])


def test_the_low_end_of_the_range_must_be_weak_support():
    assert judge(lambda e, r, s: 3 * e, shifts=(0.5, -1.9)).verdict() == "late-time"
    for shifts, words in [((0.5, -2.1), "0.90 (twice the"), ((None, 0), "could not be computed")]:
        found = judge(lambda e, r, s: 3 * e, shifts=shifts)
        assert (found.verdict(), failed(found, "E")) == ("leaning", ["range"])
        assert words in verdict_sentence(found.explained())
    names = [each.name for each in found.explained().conditions["SN"]]
    assert names == ["supported", "gain", "predictive", "localised", "range"]


def test_a_width_that_fails_denies_no_verdict_that_the_other_elements_hold_up():
    def with_failure(lnB):
        found = judge(lambda e, r, s: lnB * e)
        # The baseline with E alone holds a quarter of the sector's evidence.
        found._fit(PATTERNS.index("100")).shifts[1] = None
        return found

    assert with_failure(2.6).verdict() == "late-time"
    *_, condition = with_failure(2.6).explained().conditions["E"]
    assert condition.text.endswith(f"but gives at least {2.6 + np.log(3 / 4):.2f}")


@pytest.mark.parametrize(
    ("options", "obstacle"),
    [
        ({"lnZ": lambda e, r, s: 4 * r}, None),
        ({"lnZ": lambda e, r, s: 2 * r + 4 * e}, "supported"),
        ({"lnZ": lambda e, r, s: 4 * (r + e)}, "mixed"),
        ({"lnZ": lambda e, r, s: 4 * r, "p": {k: {"bao.y": 0} for k in PATTERNS}}, "misfit"),
        ({"lnZ": lambda e, r, s: 4 * r, "p": {"010": {"bao.y": 0}}}, "predictive"),
        ({"lnZ": lambda e, r, s: 4 * r, "located": 0.4}, "localised"),
    ],
)
def test_the_obstacle_is_what_denies_a_sector_its_verdict(options, obstacle):
    assert judge(**options).obstacle("rd") == obstacle


def test_every_sector_answers_for_every_check():
    found = judge(lambda e, r, s: 4 * r, p={"010": {"sn.r_perp": 0.001}})
    assert failed(found, "rd") == ["predictive"]


def test_with_two_sectors_at_most_e_meets_its_rivals_one_by_one():
    two = {"max_active": 2}
    assert judge(lambda e, r, s: 5 * e, plan=two).verdict() == "late-time"
    removed = judge(lambda e, r, s: 5 * e * (1 - s), plan=two)
    assert "ln B = 0.00 with SN on" in verdict_sentence(removed.explained())


def test_a_fit_that_is_too_good_is_reported_and_is_no_misfit():
    found = judge(lambda e, r, s: 4 * r, p={b: {"bao.y": 0.9995} for b in PATTERNS}).explained()
    assert (found.name, found.errors_too_large) == ("ruler", ["bao.y"])


def test_misfit_comes_first_unless_unresolved():
    bad = {bits: {"bao.a_rd": 0.005} for bits in PATTERNS}
    assert judge(lambda e, r, s: 4 * s + 4 * e, p=bad).verdict() == "misfit"
    statuses = dict.fromkeys(SECTORS, "unresolved")
    found = judge(lambda e, r, s: 4 * e, p=bad, statuses=statuses).explained()
    assert verdict_sentence(found) == "inconclusive: an evidence is unresolved."


def test_imprecise_support_and_fixed_sectors_give_no_verdict():
    statuses = dict.fromkeys(SECTORS, "imprecise")
    found = judge(lambda e, r, s: 9 * e + 2 * r, statuses=statuses).explained()
    assert verdict_sentence(found) == "inconclusive: ln B would support E, but is imprecise."
    assert found["weak"] == ["rd"]
    fixed = judge(lambda e, r, s: 9 * e + 9 * r, prior={"E": 1})
    assert (fixed.verdict(), failed(fixed, "rd")) == ("leaning", ["gain"])


@given(st.integers(0, 10**6))
def test_stopping_early_finds_the_same_failures_as_the_whole_average(seed):
    rng = np.random.default_rng(seed)
    lnZ = rng.normal(size=8) * 4
    p = {bits: {"bao.y": 10 ** rng.uniform(-4, -1)} for bits in PATTERNS}
    for bits in PATTERNS[1::2]:
        p[bits]["sn.Mq"] = 10 ** rng.uniform(-4, -1)
    found = judge(lambda e, r, s: lnZ[4 * e + 2 * r + s], p=p)
    weights = np.exp(ln_posterior(lnZ, found._priors))
    whole = {
        name: weights @ [p[bits].get(name, 0.5) for bits in PATTERNS] for name in ("bao.y", "sn.Mq")
    }
    assert set(found.explained()["failed_checks"]) == {k for k, v in whole.items() if v < 0.01}
    summed = averaged((w, found._fit(i).checks) for i, w in enumerate(weights))
    assert summed["sn.Mq"] == pytest.approx(whole["sn.Mq"])
    assert found.averaged_checks()["bao.y"] == pytest.approx(whole["bao.y"], abs=0.001)


def test_thresholds_move_the_verdict():
    lenient = Thresholds.from_mapping({"Supported": 1.5})
    assert judge(lambda e, r, s: 2 * e, thresholds=lenient).verdict() == "late-time"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"suported": 3}, "Did you mean 'supported'"),
        ({"predictive_p": 5}, "predictive_p must be a finite number above 0 up to 1"),
        ({"seeds": 1.5}, "seeds must be a whole number"),
        ({"supported": 6}, "must rise"),
    ],
)
def test_bad_thresholds_are_named(given, message):
    with pytest.raises(InputError, match=message):
        Thresholds.from_mapping(given)
