"""The sentences that the terminal and the page share, for a reader who did not make the run."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from cobaya_sectors.averaging.status import (
    IMPRECISE,
    NAMES_SHOWN,
    RESOLVED,
    UNRESOLVED,
    Thresholds,
    listing,
)
from cobaya_sectors.averaging.summary import (
    PHRASES,
    DatasetResult,
    SectorResult,
    Summary,
    outstanding_models,
    strength,
)
from cobaya_sectors.checks.results import TOO_GOOD, Diagnostics, Mover, Robustness, RobustnessRow
from cobaya_sectors.data.descriptions import described, forecast_notice
from cobaya_sectors.physics.sectors import sector_named
from cobaya_sectors.report.document import in_words, titled

K = TypeVar("K")
# Each sector that has any support, with the words for that.
_Findings: TypeAlias = tuple[tuple[str, str], ...]

# A status is about the computation of a number, and says nothing of a model or of the data.
NUMERICS = {RESOLVED: "converged", IMPRECISE: "imprecise", UNRESOLVED: "not converged"}
UNTESTED = "untested"
# One sentence can carry so many data sets, and the answer so many findings.
_MAX_NAMED, _MAX_FINDINGS = 3, 3
_WEAK = PHRASES["weak"]
# A catalog can free these in every element, and its baseline is then more than ΛCDM.
_EXTENSIONS = ("mnu", "nnu", "Alens", "YHe", "nrun", "r")
# Two results tie if they are closer than this many errors of their difference.
_TIE = 2


def title_of(summary: Summary, sector: str) -> str:
    """Give the words that the catalog or the table of sectors has for one, if any."""
    result = next(iter(summary.datasets.values())).sectors.get(sector)
    return (result and result.title) or sector_named(sector).title


def spelled(summary: Summary, sector: str) -> str:
    title = title_of(summary, sector)
    return f"{title} ({sector})" if title else sector


def pattern_in_words(summary: Summary, bits: str) -> str:
    on = [sector for sector, bit in zip(summary.sectors, bits, strict=True) if bit == "1"]
    titles = [title_of(summary, sector) or sector for sector in on]
    # "Growth and lensing" is one sector, so a further "and" would mislead.
    ambiguous = any(" and " in title for title in titles)
    return (" + ".join(titles) if ambiguous else in_words(titles)) or "nothing"


def baseline(summary: Summary) -> str:
    """Name the model with every sector off. Of other people's evidences, we do not know it."""
    if "cobaya_sectors.Sectors" not in summary.versions:
        return "the baseline"
    first = next(iter(summary.datasets.values()))
    off = first.patterns.get("0" * len(summary.sectors))
    moments = ((name, first.parameters.get(name)) for name in _EXTENSIONS)
    free = [name for name, each in moments if each and each.std and off and off.p / 2 > 1 - each.P]
    return " + ".join(["flat ΛCDM", *free])


def setting(summary: Summary) -> str:
    """Say what is compared with what, on which data."""
    titles = {
        name: [described(*each).title for each in dataset.likelihoods.items()]
        for name, dataset in summary.datasets.items()
    }
    common = [t for t in next(iter(titles.values())) if all(t in each for each in titles.values())]
    names = []
    for name, each in titles.items():
        own = in_words([title for title in each if title not in common])
        names.append(f"{name} ({own})" if own and own != titled(name) else titled(name))
    listed = in_words(names) if len(names) <= 6 else listing(names)
    each_of = f"each of {listed}" if len(names) > 1 else ""
    data = ", plus ".join(filter(None, [in_words(common), each_of]))
    how = f"with {data}" if data else "by a table of evidences"
    return f"Changes to {baseline(summary)}, tested {how}."


def forecast(likelihoods: Iterable[Mapping[str, Any]]) -> str:
    """Say so, if the likelihoods of any data set hold a forecast in place of real data."""
    return next(filter(None, map(forecast_notice, likelihoods)), "")


def answer(summary: Summary) -> Iterator[str]:
    """Say which sectors the data want changed, the most important sentence first."""
    datasets, limits = summary.datasets, summary.limits
    settled = {name: each for name, each in datasets.items() if each.status != UNRESOLVED}
    if len(settled) < len(datasets):
        open_ones = [name for name in datasets if name not in settled]
        which = f" for {listing(list(map(titled, open_ones)))}" if settled else ""
        yield f"{unconverged([datasets[n] for n in open_ones])}, so there is no conclusion{which}."
    if not any(r.lnB is not None for each in settled.values() for r in each.sectors.values()):
        if settled:
            yield "The prior fixes every sector, so none is tested."
        return

    def peak(names: Sequence[str]) -> float:
        return max(each.lnB or 0 for name in names for each in datasets[name].sectors.values())

    groups = defaultdict(list)
    for name, dataset in settled.items():
        groups[_findings(dataset, limits)].append(name)
    if all(word == _WEAK for findings in groups for _, word in findings):
        yield f"The data do not single out a sector: none reaches ln B = {limits.supported:g}."
    if len(datasets) == 1:
        [(findings, names)] = groups.items()
        told = _in_words(summary, findings, names) or "not even weak support for changing a sector"
        yield f"There is {told}."
    elif sum(len(findings) or 1 for findings in groups) <= _MAX_FINDINGS:
        for findings, names in sorted(groups.items(), key=lambda item: -peak(item[1])):
            told = _in_words(summary, findings, names) or "no support for any sector"
            yield f"With {_which(summary, names)} there is {told}."
    else:
        if len(groups) > 1:
            yield "The answer depends on the data set."
        yield from _by_sector(summary, groups)
    if models := outstanding(summary):
        yield f"Among single models, {listing([*models.values()])}."
    if untested := [
        s for s in summary.sectors if all(d.sectors[s].untested for d in settled.values())
    ]:
        yield f"These data cannot test {in_words([spelled(summary, each) for each in untested])}."
    if any(r.status != RESOLVED for each in settled.values() for r in each.sectors.values()):
        yield "These numbers are imprecise."


def unconverged(datasets: Sequence[DatasetResult]) -> str:
    """Name the elements that leave these data sets without a conclusion."""
    elements = (each for dataset in datasets for each in dataset.elements.items())
    names = list(dict.fromkeys(name for name, each in elements if each.status == UNRESOLVED))
    return f"The evidence{'s' if names[1:] else ''} of {some_of(names)} did not converge"


def some_of(names: Sequence[str]) -> str:
    return in_words(names) if len(names) <= NAMES_SHOWN else listing(names)


def outstanding(summary: Summary) -> dict[str, str]:
    """Word the models that do better than their sectors, where the evidences converged."""
    several = len(summary.datasets) > 1
    named = {
        titled(name) if several else "": each
        for name, each in summary.datasets.items()
        if each.status != UNRESOLVED
    }
    return outstanding_models(named, summary.limits)


def _findings(dataset: DatasetResult, limits: Thresholds) -> _Findings:
    words = ((s, strength(r.lnB or 0, limits)) for s, r in dataset.sectors.items())
    return tuple((sector, PHRASES[word]) for sector, word in words if word)


def _in_words(summary: Summary, findings: _Findings, names: Sequence[str]) -> str:
    sectors = defaultdict(list)
    for sector, word in findings:
        factors = bayes_factors([summary.datasets[name].sectors[sector] for name in names])
        sectors[word].append(f"{spelled(summary, sector)}, at {factors}")
    strongest_first = (word for word in PHRASES.values() if word in sectors)
    return "; and ".join(
        f"{word} for changing {', and '.join(sectors[word])}" for word in strongest_first
    )


def bayes_factors(results: Sequence[SectorResult]) -> str:
    """Give one sector's ln B on some data sets, and the range that holds all of their ranges."""
    values = [each.lnB or 0.0 for each in results]
    few = in_words([f"{lnB:z.2f}" for lnB in values])
    told = few if len(values) <= _MAX_NAMED else f"{min(values):z.2f} to {max(values):z.2f}"
    ranges = [each.range for each in results if each.range and each.range.covers_widths]
    if len(ranges) < len(results):
        return f"ln B = {told}"
    low, high = min(each.low for each in ranges), max(each.high for each in ranges)
    return f"ln B = {told} ({low:z.1f} to {high:z.1f} under other priors)"


def _by_sector(summary: Summary, groups: Mapping[_Findings, list[str]]) -> Iterator[str]:
    """Say which data sets support each sector, if the findings are too many to give with ln B."""
    supported: dict[str, list[str]] = defaultdict(list)
    weak: dict[str, list[str]] = defaultdict(list)
    for findings, names in groups.items():
        for sector, word in findings:
            (weak if word == _WEAK else supported)[sector] += names
    only_weak = {sector: names for sector, names in weak.items() if sector not in supported}
    for word, found in ("support", supported), (_WEAK, only_weak):
        ranked = sorted(found, key=lambda sector: -len(found[sector]))
        if told := [f"{spelled(summary, s)} with {_which(summary, found[s])}" for s in ranked]:
            yield f"There is {word} for changing {'; '.join(told)}."


def _which(summary: Summary, names: Sequence[str]) -> str:
    if len(names) == (count := len(summary.datasets)):
        return "every data set"
    few = in_words(list(map(titled, names)))
    return few if len(names) <= _MAX_NAMED else f"{len(names)} of {count} data sets"


def leaders(results: Mapping[K, tuple[float, float]]) -> list[K]:
    """Of values with errors, return the largest and those that tie with it, the largest first."""
    ranked = sorted(results, key=lambda key: -results[key][0])
    best, error = results[ranked[0]]
    return [k for k in ranked if best - results[k][0] <= _TIE * math.hypot(error, results[k][1])]


def either(names: Sequence[str]) -> str:
    """Join the names that tie."""
    if len(names) > _MAX_NAMED:
        names = [*names[:_MAX_NAMED], f"{len(names) - _MAX_NAMED:,} more"]
    return " or ".join(names)


def scale(limits: Thresholds) -> str:
    return (
        f"{limits.weak:g} is weak support, {limits.supported:g} support, {limits.strong:g} strong"
    )


def converged(summary: Summary) -> str:
    error = max(r.lnB_err or 0 for d in summary.datasets.values() for r in d.sectors.values())
    return f"The evidences converged: each sector's ln B is computed to ±{max(error, 0.001):.3f}."


def quoted(text: str) -> str:
    """Set the commands that a terminal's message has in backticks in quotation marks."""
    return re.sub("`([^`]*)`", r"“\1”", text)


def range_meaning(summary: Summary) -> str:
    """Say what the ranges of these results vary, or nothing if they have none."""
    ranges = [r.range for d in summary.datasets.values() for r in d.sectors.values() if r.range]
    if not ranges:
        return ""
    if all(each.covers_widths for each in ranges):
        return "Ranges halve and double the prior's width, and set P(on) to 0.25 and 0.75."
    return "Ranges set P(on) to 0.25 and 0.75 only: prior widths were not varied."


def borrowing(datasets: Mapping[str, DatasetResult]) -> str:
    """Name the models whose supernova modes are another compilation's, or say nothing."""
    names = [titled(name) for name, each in datasets.items() if each.borrowed_modes]
    models = dict.fromkeys(model for each in datasets.values() for model in each.borrowed_modes)
    if not names:
        return ""
    verb = "borrow" if names[1:] else "borrows"
    return f"{listing(names)} {verb} Pantheon+'s modes for {in_words([*models])}."


def too_large_errors(diagnostics: Diagnostics, summary: Summary) -> str:
    """Name the likelihoods that fit better than their errors allow, or say nothing."""
    blocks = dict.fromkeys(
        block_title(summary.datasets[name], check.rpartition(".")[0])
        for name, each in diagnostics.datasets.items()
        # A forecast has no noise, so it fits too well by design.
        if not forecast_notice(summary.datasets[name].likelihoods)
        for check in each.verdict.errors_too_large
    )
    told = f"The errors of {some_of([*blocks])} look too large (predictive p > {TOO_GOOD:g})."
    return told if blocks else ""


def block_title(dataset: DatasetResult, block: str) -> str:
    """Name the likelihood that the diagnostics call `block`."""
    named = (each for each in dataset.likelihoods.items() if f".{each[0]}".endswith(f".{block}"))
    return next((described(*each).title for each in named), block)


def choice_in_words(choice: RobustnessRow | Mover) -> str:
    return choice.description or f"{choice.group}: {choice.choice}"


def largest_shift(row: RobustnessRow) -> float:
    shifts = (each.shift for sectors in row.datasets.values() for each in sectors.values())
    return max((abs(shift) for shift in shifts if shift is not None), default=-1.0)


def ranked(rows: Iterable[RobustnessRow]) -> list[RobustnessRow]:
    """Order the choices that were tried by how far they move any ln B."""
    return sorted((row for row in rows if row.datasets), key=largest_shift, reverse=True)


def sensitivity(robustness: Robustness, limits: Thresholds) -> str:
    """Count the choices that matter, or say nothing if none was tried."""
    if not (done := ranked(robustness.rows)):
        return ""
    crossing = 0
    for row in done:
        results = (each for sectors in row.datasets.values() for each in sectors.values())
        pairs = [(r.lnB, r.lnB - r.shift) for r in results if r.shift is not None]
        if any(min(pair) < limits.supported <= max(pair) for pair in pairs):
            crossing += 1
    moving = sum(largest_shift(row) >= limits.weak for row in done)
    return (
        f"Of {len(done)} other choices for the analysis, {moving or 'none'} moved a ln B by "
        f"{limits.weak:g} or more, and {crossing or 'none'} took one across {limits.supported:g}."
    )
