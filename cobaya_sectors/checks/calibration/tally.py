"""The counts of one data set. They take the same memory for any number of mocks."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc
from scipy.stats import binom, chisquare

from cobaya_sectors.arrays import Array
from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.checks.calibration.design import NULL, PRIOR, SINGLE, MockOutcome, MockRecord
from cobaya_sectors.checks.calibration.saved import (
    Confusion,
    Coverage,
    Criterion,
    DatasetCalibration,
    EvidenceCounts,
    FalsePositives,
    NullDistribution,
    Rate,
    Recovery,
    RecoveryPoint,
    ReliabilityPoint,
    SectorRates,
    Uniformity,
)
from cobaya_sectors.checks.results import TOO_GOOD
from cobaya_sectors.physics.sectors import MISFIT, MIXED, OUTCOMES, sector_named

_BINS = 10
LEVELS = (68, 95)
SET_ASIDE, NO_SECTOR = "set aside", "none"
_EDGES = np.arange(-48, 33) / 4
_LEVELS = ("weak", "supported", "strong")
_MAX_REASONS = 8


def rate(count: int, of: int) -> Rate:
    """Return a rate with Wilson's 68% interval, which stays within 0 and 1."""
    count, of = int(count), int(of)
    if not of:
        return Rate(count=0, of=0, rate=None, low=None, high=None)
    centre = (count + 0.5) / (of + 1)
    half = math.sqrt(count * (of - count) / of + 0.25) / (of + 1)
    low, high = min(centre - half, count / of), max(centre + half, count / of)
    return Rate(count=count, of=of, rate=count / of, low=low, high=high)


def at_least(count: int, of: int, chance: float) -> float:
    """Return the probability of this many events or more."""
    return float(bdtrc(count - 1, of, chance)) if count else 1.0


def two_sided(count: int, of: int, chance: float) -> float:
    """Twice the probability of the nearer tail."""
    chance = min(max(chance, 0.0), 1.0)
    return min(2 * at_least(count, of, chance), 2 * float(bdtr(count, of, chance)), 1.0)


class Score:
    """Sums of w(on − P), for weights w that depend on P alone. Their mean is 0 if P is right."""

    def __init__(self) -> None:
        self._sum = self._squares = self.expected_variance = 0.0

    def add(self, on: Array, P: Array, weights: Array | float = 1.0) -> None:
        term = float(np.sum(weights * (on - P)))
        self._sum += term
        self._squares += term**2
        self.expected_variance += float(np.sum(weights**2 * P * (1 - P)))

    @property
    def deviation(self) -> float:
        """The larger of two estimates: sectors are correlated, and rare events are not Gaussian."""
        return float(np.sqrt(max(self._squares, self.expected_variance, 1e-300)))

    @property
    def z(self) -> float:
        return self._sum / self.deviation


class Reliability:
    """Sums over the mocks from the prior, in which a sector is on with the probability P."""

    def __init__(self, sectors: Sequence[str], free: Sequence[str]) -> None:
        self._free, self._columns = list(free), [sectors.index(each) for each in free]
        self.count = 0
        self.pooled, self.confidence = Score(), Score()
        self.by_sector = {sector: Score() for sector in free}
        # For each sector and bin: the number of mocks, ΣP, and the number with the sector on.
        self._bins = np.zeros((len(free), _BINS, 3))
        # For each parameter: a histogram of ranks, then the count within each central interval.
        self._ranks: dict[str, Any] = defaultdict(lambda: np.zeros(_BINS + len(LEVELS), int))

    def add(self, pattern: str, outcome: MockOutcome) -> None:
        P = np.array(outcome.P)[self._columns]
        on = np.array([float(pattern[column]) for column in self._columns])
        self.count += 1
        self.pooled.add(on, P)
        self.confidence.add(on, P, 1 - 2 * P)
        for k, score in enumerate(self.by_sector.values()):
            score.add(on[k], P[k])
            self._bins[k, _bin(P[k])] += 1, P[k], on[k]
        for name, rank in outcome.ranks.items():
            self._ranks[name][_bin(rank)] += 1
            self._ranks[name][_BINS:] += [abs(rank - 0.5) < level / 200 for level in LEVELS]

    def diagram(self) -> dict[str, list[ReliabilityPoint]]:
        return {
            sector: [_point(k, *sums) for k, sums in enumerate(bins.tolist()) if sums[0]]
            for sector, bins in zip(self._free, self._bins, strict=True)
            if self.count
        }

    def coverage(self) -> dict[str, Coverage]:
        coverage = {}
        for name, counts in sorted(self._ranks.items()):
            ranks = counts[:_BINS].tolist()
            inner, outer = (rate(inside, sum(ranks)) for inside in counts[_BINS:])
            coverage[name] = Coverage(within_68=inner, within_95=outer, ranks=ranks)
        return coverage


def _bin(value: float) -> int:
    return min(int(value * _BINS), _BINS - 1)


def _point(k: int, count: float, total: float, on: float) -> ReliabilityPoint:
    mean = total / count
    return ReliabilityPoint(
        low=k / _BINS,
        high=(k + 1) / _BINS,
        count=int(count),
        P=mean,
        on=rate(int(on), int(count)),
        band=[float(edge / count) for edge in binom.interval(0.95, int(count), mean)],
    )


class PValues:
    """Histograms of the predictive checks' p on null mocks. A check fails below `limit`."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        # For each check: its tenths, and then the number that failed and that were too good.
        self._counts: dict[str, Any] = defaultdict(lambda: np.zeros(_BINS + 2, int))

    def add(self, checks: Mapping[str, float]) -> None:
        for name, p in checks.items():
            self._counts[name][_bin(p)] += 1
            self._counts[name][_BINS:] += [p < self._limit, p > TOO_GOOD]

    def results(self) -> dict[str, Uniformity]:
        results = {}
        for name, counts in sorted(self._counts.items()):
            tenths = counts[:_BINS].tolist()
            failed, too_good = (rate(count, sum(tenths)) for count in counts[_BINS:])
            p = float(chisquare(tenths).pvalue)
            results[name] = Uniformity(counts=tenths, failed=failed, too_good=too_good, p=p)
        return results


class Injections:
    """The outcomes of one model's injections at one amplitude."""

    def __init__(self) -> None:
        self._mocks = self._measured = self._supported = self._found = self._misfits = 0
        self._lnB = 0.0
        self._obstacles: Counter[str] = Counter()

    def add(self, sector: str, lnB: float | None, outcome: MockOutcome, needed: float) -> None:
        self._mocks += 1
        if obstacle := SET_ASIDE if outcome.set_aside else outcome.obstacle:
            self._obstacles[obstacle] += 1
        if lnB is not None:
            self._measured += 1
            self._lnB += lnB
            self._supported += lnB >= needed
            self._found += outcome.verdict == sector_named(sector).verdict
            self._misfits += outcome.verdict == MISFIT

    def point(self, amplitude: float) -> RecoveryPoint:
        return RecoveryPoint(
            amplitude=amplitude,
            mean_lnB=self._lnB / self._measured if self._measured else None,
            supported=rate(self._supported, self._mocks),
            verdict=rate(self._found, self._mocks),
            misfit=rate(self._misfits, self._mocks),
            obstacles=dict(self._obstacles.most_common()),
        )


class Tally:
    """`observed` is each sector's ln B on the real data. Mocks set aside stay in every total."""

    def __init__(
        self, plan: Plan, free: Sequence[str], observed: Sequence[float | None], amplitude: float
    ) -> None:
        self._sectors, self._free, self._limits = list(plan.sectors), list(free), plan.limits
        self._observed = dict(zip(plan.sectors, observed, strict=True))
        self._amplitude = amplitude
        self._verdicts = [sector_named(sector).verdict for sector in free]
        self.reliability = Reliability(self._sectors, free)
        self.mocks = self.set_aside = self._nulls = 0
        self._largest_error = 0.0
        self._reasons: Counter[str] = Counter()
        self._confusion: dict[str, Counter[str]] = defaultdict(Counter)
        self._null_events: Counter[tuple[str, str]] = Counter()
        self._averaged, self._baseline = (PValues(plan.limits.predictive_p) for _ in range(2))
        self._any: Counter[str] = Counter()
        self._histograms = {sector: np.zeros(len(_EDGES) - 1, int) for sector in free}
        # By sector and model, then by amplitude.
        self._recovery: dict[tuple[str, str], dict[float, Injections]] = defaultdict(
            lambda: defaultdict(Injections)
        )

    def add(self, trial: MockRecord, outcome: MockOutcome) -> None:
        self.mocks += 1
        self.set_aside += outcome.set_aside
        self._largest_error = max(self._largest_error, outcome.error)
        for reason in outcome.doubts:
            known = reason in self._reasons or len(self._reasons) < _MAX_REASONS
            self._reasons[reason if known else "Other reasons."] += 1
        if trial.kind == PRIOR:
            if not outcome.set_aside:
                self.reliability.add(trial.pattern, outcome)
            return
        active = [s for s, bit in zip(self._sectors, trial.pattern, strict=True) if bit == "1"]
        lnB = {
            s: each for s, each in zip(self._sectors, outcome.lnB, strict=False) if each is not None
        }
        if trial.kind == NULL or trial.amplitude == self._amplitude:
            self._confusion["+".join(active) or NO_SECTOR][outcome.verdict or SET_ASIDE] += 1
        if trial.kind == NULL:
            self._add_null(lnB)
            self._averaged.add(outcome.averaged_checks)
            self._baseline.add(outcome.baseline_checks)
        elif trial.kind == SINGLE and trial.amplitude is not None:
            [sector] = active
            injections = self._recovery[sector, trial.element][trial.amplitude]
            injections.add(sector, lnB.get(sector), outcome, self._limits.supported)

    def _add_null(self, lnB: dict[str, float]) -> None:
        self._nulls += 1
        for sector, value in lnB.items():
            self._histograms[sector][np.digitize(value, _EDGES[1:-1])] += 1
            for level in _LEVELS:
                self._null_events[sector, level] += value >= getattr(self._limits, level)
            if (observed := self._observed[sector]) is not None:
                self._null_events[sector, "below"] += value < observed
        for level in _LEVELS:
            self._any[level] += any(each >= getattr(self._limits, level) for each in lnB.values())

    def results(self, elements: int, criteria: list[Criterion], status: str) -> DatasetCalibration:
        return DatasetCalibration(
            status=status,
            criteria=criteria,
            evidences=EvidenceCounts(
                total=self.mocks * elements,
                doubted=self._reasons.total(),
                mocks_set_aside=self.set_aside,
                largest_error=self._largest_error,
                reasons=dict(self._reasons.most_common()),
            ),
            reliability=self.reliability.diagram(),
            coverage=self.reliability.coverage(),
            false_positives=self.false_positives(),
            null={sector: self._null(sector) for sector in self._free if self._nulls},
            recovery=[
                Recovery(sector=sector, model=model, points=[at[a].point(a) for a in sorted(at)])
                for (sector, model), at in self._recovery.items()
            ],
            confusion=self._confusion_matrix(),
            predictive=self._averaged.results(),
            baseline_predictive=self._baseline.results(),
        )

    def false_positives(self) -> FalsePositives:
        verdicts, nulls = self._confusion.get(NO_SECTOR, Counter()), self._nulls
        claims = sum(verdicts[each] for each in (*self._verdicts, MIXED))
        sectors = {
            sector: SectorRates(
                **{level: rate(self._null_events[sector, level], nulls) for level in _LEVELS},
                verdict=rate(verdicts[sector_named(sector).verdict], nulls),
            )
            for sector in self._free
        }
        return FalsePositives(
            any_verdict=rate(claims, nulls),
            misfit=rate(verdicts[MISFIT], nulls),
            sectors=sectors,
            **{f"any_{level}": rate(self._any[level], nulls) for level in _LEVELS},
        )

    def _null(self, sector: str) -> NullDistribution:
        """The real data count as one more mock, and a mock set aside as exceeding them."""
        observed = self._observed[sector]
        exceeding = self._nulls - self._null_events[sector, "below"]
        return NullDistribution(
            observed=observed,
            p=None if observed is None else (exceeding + 1) / (self._nulls + 1),
            exceeding=exceeding,
            of=self._nulls,
            edges=_EDGES.tolist(),
            counts=self._histograms[sector].tolist(),
        )

    def _confusion_matrix(self) -> Confusion:
        places = {name: k for k, name in enumerate((NO_SECTOR, *self._sectors))}
        truths = sorted(
            self._confusion, key=lambda name: (name.count("+"), [*map(places.get, name.split("+"))])
        )
        verdicts = [*self._verdicts, *OUTCOMES, SET_ASIDE]
        return Confusion(
            truths=truths,
            verdicts=verdicts,
            counts=[[self._confusion[truth][each] for each in verdicts] for truth in truths],
            amplitude=self._amplitude,
        )
