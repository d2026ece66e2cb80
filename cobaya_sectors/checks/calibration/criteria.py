"""Pass or fail. A correct method fails with a probability of at most FALSE_ALARM.

A criterion fails on significant evidence, whatever the number of mocks. It passes only if there
were enough mocks to have shown a fault, and is otherwise undecided.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from scipy.special import ndtr, ndtri

from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.checks.calibration.design import KINDS, MockRecord
from cobaya_sectors.checks.calibration.saved import (
    FAILED,
    FORMAT,
    MISSING,
    PASSED,
    UNDECIDED,
    Calibration,
    CalibrationSettings,
    Coverage,
    Criterion,
    DatasetCalibration,
    Rate,
    ReliabilityPoint,
    Stage,
    plan_hash,
    stage_name,
    stage_of,
)
from cobaya_sectors.checks.calibration.tally import LEVELS, Reliability, Tally, at_least, two_sided

FALSE_ALARM = 0.01
MAX_FALSE_POSITIVES, MAX_SET_ASIDE = 0.03, 0.01
MIN_NULL_MOCKS, MIN_PRIOR_MOCKS = 100, 200
# To pass, a shift of every ln B by SHIFT must have been caught with the probability POWER.
SHIFT, POWER = 0.5, 0.9
_CRITERIA = 6


def overall(statuses: Iterable[str]) -> str:
    seen = set(statuses)
    return next(status for status in (FAILED, UNDECIDED, PASSED) if status in seen)


def _judged(tally: Tally, elements: int, datasets: int) -> DatasetCalibration:
    """Judge one of `datasets` data sets, which share the false alarms equally."""
    alpha, prior = FALSE_ALARM / (_CRITERIA * datasets), tally.reliability
    claims = tally.false_positives().any_verdict
    lacking = _lacking(prior, alpha / 2)

    def from_prior(tests: Mapping[str, float]) -> tuple[str, str]:
        """`tests` maps each finding to its p-value over its share of this criterion's alpha."""
        if not tests:
            return UNDECIDED, lacking
        worst = min(tests, key=tests.__getitem__)
        if tests[worst] < alpha:
            return FAILED, worst
        return (UNDECIDED, lacking) if lacking else (PASSED, worst)

    findings = {
        "bias": from_prior(_bias(prior)),
        "confidence": from_prior(_confidence(prior)),
        "reliability": from_prior(_bins(prior.diagram())),
        "coverage": from_prior(_intervals(prior.coverage())),
        "false positives": _rare(
            "null mocks got a sector's verdict or `mixed`",
            (claims.count, claims.of),
            (MAX_FALSE_POSITIVES, MIN_NULL_MOCKS),
            alpha,
        ),
        "evidences": _rare(
            "mocks were set aside for a doubtful evidence",
            (tally.set_aside, tally.mocks),
            (MAX_SET_ASIDE, 1),
            alpha,
        ),
    }
    criteria = [Criterion(name=k, status=each, text=text) for k, (each, text) in findings.items()]
    return tally.results(elements, criteria, overall(each.status for each in criteria))


def _lacking(prior: Reliability, alpha: float) -> str:
    """Why the prior mocks are too few, or nothing. A shift s of ln B moves P by s P(1−P)."""
    signal = SHIFT * prior.pooled.expected_variance / prior.pooled.deviation
    needed = ndtri(1 - alpha / 2) + ndtri(POWER)
    if prior.count >= MIN_PRIOR_MOCKS and signal >= needed:
        return ""
    estimate = prior.count * (needed / max(signal, 1e-3)) ** 2
    wanted = 50 * math.ceil(max(estimate, MIN_PRIOR_MOCKS) / 50)
    return f"{prior.count} mocks from the prior are too few; it takes about {wanted} of those"


def _normal_p(z: float) -> float:
    return float(2 * ndtr(-abs(z)))


def _bias(prior: Reliability) -> dict[str, float]:
    scores = {"all sectors together": (prior.pooled, 0.5)} | {
        sector: (score, 0.5 / len(prior.by_sector)) for sector, score in prior.by_sector.items()
    }
    return {
        f"P is {abs(score.z):.1f}σ too {'low' if score.z > 0 else 'high'} at worst, for {name}": (
            _normal_p(score.z) / share
        )
        for name, (score, share) in scores.items()
        if prior.count
    }


def _confidence(prior: Reliability) -> dict[str, float]:
    z = prior.confidence.z
    text = f"P is {abs(z):.1f}σ too {'far from' if z > 0 else 'near to'} ½"
    return {text: _normal_p(z)} if prior.count else {}


def _bins(diagram: Mapping[str, list[ReliabilityPoint]]) -> dict[str, float]:
    points = [(sector, point) for sector, points in diagram.items() for point in points]
    return {
        f"at worst, {sector} was on in {_share(point.on)} with P ≈ {point.P:.2g}": (
            len(points) * two_sided(point.on.count, point.count, point.P)
        )
        for sector, point in points
    }


def _intervals(coverage: Mapping[str, Coverage]) -> dict[str, float]:
    cases = [(name, level, each[str(level)]) for name, each in coverage.items() for level in LEVELS]
    return {
        f"at worst, the {level}% interval of {name} held the truth in {_share(inside)}": (
            len(cases) * two_sided(inside.count, inside.of, level / 100)
        )
        for name, level, inside in cases
    }


def _share(counted: Rate) -> str:
    return f"{counted.rate:.0%} of {counted.of} mocks"


def _rare(
    event: str, seen: tuple[int, int], allowed: tuple[float, int], alpha: float
) -> tuple[str, str]:
    """`seen` is (events, mocks), and `allowed` is (the largest rate, the fewest mocks)."""
    (count, of), (limit, fewest) = seen, allowed
    text = f"{count} of {of} {event}; the limit is {limit:.0%}"
    if at_least(count, of, limit) < alpha:
        return FAILED, text
    if of < fewest:
        return UNDECIDED, f"{text}, of at least {fewest}"
    return PASSED if count < limit * of else UNDECIDED, text


def results_of(
    trials: Iterable[MockRecord],
    tallies: Mapping[str, Tally],
    plan: Plan,
    settings: CalibrationSettings,
    *,
    elements: int,
    earlier: list[Stage],
    scaled: dict[str, float],
) -> Calibration:
    """Count the mocks and judge them. `scaled` holds the sectors with shrunk injections."""
    kinds: Counter[str] = Counter()
    for trial in trials:
        kinds[trial.kind] += 1
        for name, tally in tallies.items():
            tally.add(trial, trial.outcomes[name])
    datasets = {name: _judged(tally, elements, len(tallies)) for name, tally in tallies.items()}
    status = overall(each.status for each in datasets.values())
    criteria = [each for dataset in datasets.values() for each in dataset.criteria]
    caveats = [
        f"The data barely measure {sector}, so its injections are {scale:.2g} of the stated size, "
        "to stay physical. A pass does not show that it could be detected."
        for sector, scale in scaled.items()
    ]
    return Calibration(
        format=FORMAT,
        plan_hash=plan_hash(plan),
        settings=settings,
        headline=" ".join([_headline(plan.sectors, kinds.total(), criteria, earlier), *caveats]),
        sectors=list(plan.sectors),
        mocks=kinds.total(),
        kinds={kind: kinds[kind] for kind in KINDS},
        stage=stage_of(plan.sectors),
        status=status,
        trusted=status == PASSED and all(each.status == PASSED for each in earlier),
        false_alarm=FALSE_ALARM,
        earlier=earlier,
        scaled_injections=scaled,
        datasets=datasets,
    )


def _headline(
    sectors: Sequence[str], count: int, criteria: list[Criterion], earlier: list[Stage]
) -> str:
    status = overall(each.status for each in criteria)
    stage = stage_name(sectors)
    mocks = "1 mock" if count == 1 else f"{count:,} mocks"
    reasons = {each.name: each.text for each in criteria if each.status == status}
    if status == FAILED:
        return f"{stage} failed its calibration on {mocks}: {', '.join(reasons)}."
    if status != PASSED:
        # The criteria that rest on mocks from the prior share one reason.
        told = ". ".join(dict.fromkeys(reasons.values()))
        return f"{stage} is undecided after {mocks}, and more would decide it: {told}."
    for each in earlier:
        if each.status != PASSED:
            state = "is not on record (--after)" if each.status == MISSING else "did not pass"
            return f"{stage} passed on {mocks}, but is not trusted: stage {each.stage} {state}."
    return f"{stage} passed its calibration on {mocks}."
