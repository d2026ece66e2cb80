"""Which sector, if any, explains a data set. Nothing here imports Cobaya."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Protocol

import numpy as np

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.averaging.posterior import Priors, inclusion, ln_posterior
from cobaya_sectors.averaging.ranges import FACTORS, bayes_factor, sector_range
from cobaya_sectors.averaging.status import DEFAULTS, RESOLVED, UNRESOLVED, Thresholds
from cobaya_sectors.checks.results import TOO_GOOD, Check, Condition, Verdict
from cobaya_sectors.physics.sectors import (
    BASELINE,
    INCONCLUSIVE,
    LEANING,
    MISFIT,
    MIXED,
    UNDETERMINED,
    sector_named,
)

# The p of a check that an element lacks, as its fit absorbs all that the check would test.
_TIE = 0.5
# A mock's averaged checks leave out the least likely elements, up to this share of the posterior.
_LEFT_OUT = 0.01
# How a condition names the part of χ² in which a sector's gain must lie.
_LOCI = {"Mq": "Mq̂"}


def averaged(weighted: Iterable[tuple[float, Mapping[str, Check]]]) -> dict[str, float]:
    """Average the p of each predictive check over elements, as Σ weight × p."""
    total = 0.0
    excess: dict[str, float] = {}
    for weight, checks in weighted:
        total += weight
        for name, check in checks.items():
            excess[name] = excess.get(name, 0.0) + weight * (check.p - _TIE)
    return {name: max(value + _TIE * total, 0.0) for name, value in excess.items()}


class Assessed(Protocol):
    """What the verdict reads of an element. A `Fit` computes only what is read."""

    @property
    def net_chi2(self) -> float:
        """Return χ²_min plus the effective number of parameters.

        Without them, Pantheon+'s 199 survey modes would gain 30 on noise, and no other sector
        could reach half of that.
        """

    @property
    def checks(self) -> Mapping[str, Check]: ...

    @property
    def chi2_parts(self) -> Mapping[str, float]: ...

    @property
    def offset_gains(self) -> Mapping[str, float]: ...

    def width_shifts(self, sector: str) -> Sequence[float | None]: ...


class Judge:
    """The verdict on one data set, from ln Z and `fit_of(i)` for the elements in `priors`' order.

    `verdict()` asks for as few elements as it can. `statuses` are those of the sectors' ln B.
    """

    def __init__(
        self,
        sectors: Sequence[str],
        priors: Priors,
        lnZ: Array,
        fit_of: Callable[[int], Assessed],
        thresholds: Thresholds = DEFAULTS,
        statuses: Mapping[str, str] | None = None,
    ) -> None:
        self._sectors, self._priors, self._lnZ = list(sectors), priors, lnZ
        self._fit = cache(fit_of)
        self._limits = thresholds
        self._statuses = statuses or dict.fromkeys(sectors, RESOLVED)
        self._unresolved = UNRESOLVED in self._statuses.values()
        self._ln_p = ln_posterior(lnZ, priors)
        self._lnB = dict(zip(sectors, inclusion(lnZ, priors)[1].tolist(), strict=True))

    def verdict(self) -> str:
        if self._unresolved:
            return INCONCLUSIVE
        if self._failed_checks():
            return MISFIT
        supported = self._supported()
        if len(supported) > 1:
            return MIXED
        if supported:
            explains = all(each.holds for each in self._conditions(supported[0], thorough=False))
            return sector_named(supported[0]).verdict if explains else LEANING
        if (lnB := self._any_change()) is None or self._at_least(self._limits.supported):
            return INCONCLUSIVE
        if abs(lnB) >= self._limits.supported:
            return UNDETERMINED if lnB > 0 else BASELINE
        return INCONCLUSIVE

    def obstacle(self, sector: str) -> str | None:
        """Name what keeps a sector from its verdict: a lack of support, or else the first cause."""
        if sector not in (supported := self._supported()):
            return self._support(sector).name
        if self._failed_checks():
            return MISFIT
        if len(supported) > 1:
            return MIXED
        conditions = self._conditions(sector, thorough=False)
        return next((each.name for each in conditions if not each.holds), None)

    def explained(self) -> Verdict:
        """Return the verdict with every condition."""
        name, supported, limits = self.verdict(), self._supported(), self._limits
        large = [] if self._unresolved else self._at_least(limits.supported)
        weak = [] if self._unresolved else self._at_least(limits.weak)
        return Verdict(
            name=name,
            unresolved=self._unresolved,
            failed_checks=self._failed_checks(),
            errors_too_large=[k for k, p in self.averaged_checks(0).items() if p > TOO_GOOD],
            supported=supported,
            weak=[sector for sector in weak if sector not in large],
            imprecise=[sector for sector in large if sector not in supported],
            lnB_any=self._any_change(),
            degenerate=self._degenerate() if name == UNDETERMINED else [],
            conditions={k: list(self._conditions(k, thorough=True)) for k in self._sectors},
        )

    def averaged_checks(self, left_out: float = _LEFT_OUT) -> dict[str, float]:
        """Average each check over the likeliest elements, which hold all but `left_out`."""
        order = self._by_probability(self._priors.needed)
        p = np.exp(self._ln_p[order])
        kept = 1 + int(np.searchsorted(p.cumsum(), 1 - left_out)) if left_out else len(p)
        shares = (p[:kept] / p[:kept].sum()).tolist()
        return averaged(zip(shares, (self._fit(i).checks for i in order), strict=False))

    def _by_probability(self, among: Mask) -> list[int]:
        return [i for i in np.argsort(-self._ln_p).tolist() if among[i]]

    def _at_least(self, lnB: float) -> list[str]:
        return [sector for sector in self._sectors if self._lnB[sector] >= lnB]

    def _against_baseline(self, changed: Mask) -> float | None:
        baseline = ~self._priors.bits.any(axis=1)
        return self._among(changed | baseline, changed)

    def _among(self, elements: Mask, on: Mask) -> float | None:
        """Return ln B of `on` within these elements, if the prior allows both sides."""
        kept = elements & self._priors.needed
        if on[kept].all() or not on[kept].any():
            return None
        return bayes_factor(self._lnZ[kept], self._priors.ln_element[kept], on[kept])

    def _any_change(self) -> float | None:
        return self._against_baseline(self._priors.bits.sum(axis=1) > 0)

    def _degenerate(self) -> list[str]:
        """Name the sectors that alone have weak support against the baseline, or the best two."""
        single = self._priors.bits.sum(axis=1) == 1
        alone = {k: self._against_baseline(single & self._on(k)) for k in self._sectors}
        scores = {k: lnB for k, lnB in alone.items() if lnB is not None}
        named = [sector for sector, lnB in scores.items() if lnB >= self._limits.weak]
        best = sorted(self._at_least(-np.inf), key=lambda sector: -self._lnB[sector])[:2]
        return named if len(named) > 1 else best

    def _failed_checks(self) -> list[str]:
        """The likeliest elements come first, and are enough once they lift every sum clear."""
        weighted, failed = [], []
        for i in self._by_probability(self._priors.needed):
            weighted.append((float(np.exp(self._ln_p[i])), self._fit(i).checks))
            failed = [k for k, p in averaged(weighted).items() if p < self._limits.predictive_p]
            # A check that these elements lack has half of their weight.
            if not failed and sum(p for p, _ in weighted) / 2 >= self._limits.predictive_p:
                break
        return failed

    def _supported(self) -> list[str]:
        return [sector for sector in self._sectors if self._support(sector).holds]

    def _support(self, sector: str) -> Condition:
        lnB, status, needed = self._lnB[sector], self._statuses[sector], self._limits.supported
        if np.isnan(lnB):
            return Condition(name="supported", holds=False, text="the prior fixes this sector")
        text = f"ln B = {lnB:z.2f}, needs {needed:g}"
        if status != RESOLVED:
            text += f"; it is {status}"
        return Condition(name="supported", holds=lnB >= needed and status == RESOLVED, text=text)

    def _conditions(self, sector: str, thorough: bool) -> Iterator[Condition]:
        yield self._support(sector)
        row, alone, baseline = sector_named(sector), self._with_only({sector}), self._with_only(())
        if alone and baseline:
            best = min(alone, key=lambda i: self._fit(i).net_chi2)
            yield self._gain(best, baseline[0])
            yield self._passes(self._fit(best).checks)
            if row.locus:
                yield self._carries(row.locus, self._fit(best), self._fit(baseline[0]))
        else:
            text = "the prior excludes the baseline or this sector alone"
            yield Condition(name="gain", holds=False, text=text)
        if np.isnan(self._lnB[sector]):
            return
        if row.rivals:
            yield self._survives(sector, row.rivals)
        yield self._range(sector, thorough)

    def _gain(self, best: int, baseline: int) -> Condition:
        start, share = self._fit(baseline).net_chi2, self._limits.gain_share
        everything = np.flatnonzero(self._priors.needed).tolist()
        gain = start - self._fit(best).net_chi2
        largest = start - min(self._fit(i).net_chi2 for i in everything)
        text = f"its net gain in χ² is {gain:z.1f}, needs over {share:.0%} of {largest:.1f}"
        return Condition(name="gain", holds=gain > share * largest, text=text)

    def _passes(self, checks: Mapping[str, Check]) -> Condition:
        if not checks:
            text = "no likelihood has a predictive check"
            return Condition(name="predictive", holds=False, text=text)
        worst, limit = min(checks, key=lambda name: checks[name].p), self._limits.predictive_p
        text = f"its lowest predictive p is {checks[worst].p:.2g} ({worst}), needs {limit:g}"
        return Condition(name="predictive", holds=checks[worst].p >= limit, text=text)

    def _carries(self, locus: str, element: Assessed, baseline: Assessed) -> Condition:
        """Test the share of the gain, within the blocks that have the part `locus`, that it has."""
        before, after, name = baseline.chi2_parts, element.chi2_parts, _LOCI.get(locus, locus)
        labels = [part.removesuffix(f".{locus}") for part in after if part.endswith(f".{locus}")]
        if not labels:
            return Condition(name="localised", holds=False, text=f"no likelihood measures {name}")
        gains = {part: before.get(part, 0.0) - after.get(part, 0.0) for part in {**before, **after}}
        whole = sum(gain for part, gain in gains.items() if part.rpartition(".")[0] in labels)
        # The part Mq of χ² is only the offsets' cost under their prior.
        carried = sum(element.offset_gains.get(k, gains[f"{k}.{locus}"]) for k in labels)
        share = self._limits.gain_share
        if whole <= 0:
            text = f"its gain lies elsewhere, as {' and '.join(labels)} is fitted no better"
            return Condition(name="localised", holds=False, text=text)
        text = (
            f"{name} gains {carried:z.1f} in χ², needs over {share:.0%} of the {whole:z.1f} "
            f"gained in {' and '.join(labels)}"
        )
        return Condition(name="localised", holds=carried > share * whole, text=text)

    def _survives(self, sector: str, possible: Sequence[str]) -> Condition:
        """Test the sector's ln B among the elements that have all of its rivals on."""
        if not (rivals := [rival for rival in possible if rival in self._sectors]):
            text = f"the catalog has neither {' nor '.join(possible)} to remove it"
            return Condition(name="localised", holds=True, text=text)
        each_on = {rival: self._on(rival) for rival in rivals}
        together = self._among(np.all([*each_on.values()], axis=0), self._on(sector))
        found = {" and ".join(rivals): together}
        if together is None:
            # A limit on the number of active sectors leaves one rival at a time.
            found = {rival: self._among(on, self._on(sector)) for rival, on in each_on.items()}
        if len(known := {k: lnB for k, lnB in found.items() if lnB is not None}) < len(found):
            text = f"the prior leaves no test of {sector} with {' and '.join(rivals)} on"
            return Condition(name="localised", holds=False, text=text)
        names, needed = min(known, key=known.__getitem__), self._limits.survival
        text = f"ln B = {known[names]:z.2f} with {names} on, needs {needed:g}"
        return Condition(name="localised", holds=known[names] >= needed, text=text)

    def _range(self, sector: str, thorough: bool) -> Condition:
        """Unless `thorough`, stop once the likeliest elements alone keep the low end up.

        Where another width could not be computed, leaving those elements out bounds the low end.
        """
        on, place, needed = self._on(sector), self._sectors.index(sector), self._limits.weak
        shifts = np.tile(np.where(on, -np.inf, 0.0), (len(FACTORS), 1))
        for i in self._by_probability(on & self._priors.needed):
            shifts[:, i] = np.array(self._fit(i).width_shifts(sector), dtype=float)
            found = sector_range(self._lnZ, self._priors, place, shifts)
            if not found.covers_widths:
                without = np.where(np.isnan(shifts), -np.inf, shifts)
                least = sector_range(self._lnZ, self._priors, place, without).low
            else:
                least = found.low
            if not thorough and least >= needed:
                break
        text = (
            f"the low end of its range is {found.low:z.2f} ({found.low_choice}), needs {needed:g}"
        )
        if not found.covers_widths:
            text += "; another prior width could not be computed"
            if least >= needed:
                text += f", but gives at least {least:.2f}"
        return Condition(name="range", holds=least >= needed, text=text)

    def _on(self, sector: str) -> Mask:
        return self._priors.bits[:, self._sectors.index(sector)]

    def _with_only(self, active: Collection[str]) -> list[int]:
        matches = (self._priors.bits == [sector in active for sector in self._sectors]).all(axis=1)
        return np.flatnonzero(matches & self._priors.needed).tolist()
