"""The report opens with the answer in plain words, what qualifies it, and the main figure."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from cobaya_sectors.averaging.status import NAMES_SHOWN, RESOLVED, UNRESOLVED
from cobaya_sectors.averaging.summary import DatasetResult, misfit_warning
from cobaya_sectors.checks.calibration.saved import MISSING
from cobaya_sectors.checks.results import verdict_sentence
from cobaya_sectors.physics.sectors import INCONCLUSIVE, LEANING, MISFIT, UNDETERMINED
from cobaya_sectors.report import check_tables, tables, wording
from cobaya_sectors.report.document import (
    Bullets,
    Cards,
    Flag,
    Paragraph,
    Part,
    Plot,
    in_words,
    titled,
    with_minus,
)
from cobaya_sectors.report.figures.probabilities import bayes_factors
from cobaya_sectors.report.saved import Saved
from cobaya_sectors.report.tables import largest, status

# The main figure then fits a screen.
_MAX_ROWS = 20
_MOODS = {MISFIT: False, INCONCLUSIVE: None, LEANING: None, UNDETERMINED: None}


def answer_section(saved: Saved) -> Iterator[Part]:
    summary, diagnostics = saved.summary, saved.diagnostics
    if forecast := wording.forecast(each.likelihoods for each in saved.datasets.values()):
        yield Paragraph(forecast, "warning")
    if misfit := misfit_warning(
        summary, diagnostics.failed_checks if diagnostics else None, titled
    ):
        yield Paragraph(misfit, "warning")
    lead = [*wording.answer(summary)]
    lead += [f"The overall verdict: {diagnostics.verdict}."] if diagnostics else []
    yield Paragraph(wording.setting(summary), "setting")
    yield Paragraph(with_minus(" ".join(lead)), "lead")
    yield Paragraph(" ".join(_reading(saved)), "aside")
    yield from (Paragraph(text, "warning") for text in _warnings(saved))
    yield main_figure(saved)
    yield Cards({name: _card(saved, name) for name in saved.shown})
    doubts = [wording.quoted(line) for line in tables.doubts(saved.datasets)]
    yield Bullets("Why evidences did not converge, or are imprecise", doubts)
    yield Bullets("How far the answer holds", [with_minus(each) for each in _checks(saved) if each])


def _reading(saved: Saved) -> Iterator[str]:
    """Explain the words of the answer, and the models that it names."""
    yield (
        "A sector is a part of the model that can be changed. ln B is the logarithm of the factor "
        f"by which the data raise the odds of that change: {wording.scale(saved.thresholds)}."
    )
    sectors = next(iter(saved.datasets.values())).sectors.values()
    words = {model: each.description for s in sectors for model, each in s.models.items()}
    for model in list(wording.outstanding(saved.summary))[:NAMES_SHOWN]:
        if words.get(model):
            yield f"The model {model}: {words[model]}."


def subtitle(saved: Saved) -> str:
    first = next(iter(saved.datasets.values()))
    runs = (each.runs for data in saved.datasets.values() for each in data.elements.values())
    counts = {
        "sector": len(saved.sectors),
        "pattern": len(first.patterns),
        "element": len(first.elements),
        "data set": len(saved.datasets),
        "evidence": sum(map(len, runs)),
    }
    told = ", ".join(f"{n:,} {noun}{'' if n == 1 else 's'}" for noun, n in counts.items())
    return f"Bayesian model averaging by cobaya-sectors: {told}."


def main_figure(saved: Saved) -> Plot:
    highest: dict[tuple[str, str], float] = defaultdict(lambda: -float("inf"))
    for dataset in saved.shown.values():
        for sector, result in dataset.sectors.items():
            # A sector's only model has the sector's own ln B.
            for model, each in result.models.items() if len(result.models) > 1 else ():
                highest[sector, model] = max(highest[sector, model], each.lnB)
    kept = largest(highest, float, max(_MAX_ROWS - len(saved.sectors), 0))
    kept.sort(key=lambda pair: -highest[pair])
    rows = [
        (sector, model)
        for sector in saved.sectors
        for model in [None, *(model for home, model in kept if home == sector)]
    ]
    which = "the likeliest models' own" if len(kept) < len(highest) else "each model's own"
    ranges = wording.range_meaning(saved.summary)
    caption = [
        "The Bayes factor and the probability of each sector.",
        f"Under a sector with several models stands {which}." if kept else "",
        ranges and f"Pale bars are ranges. {ranges}",
        "Thin bars are numerical errors, and an open marker is an imprecise or unconverged result.",
        "Dotted lines are the prior.",
        wording.borrowing(saved.shown),
    ]
    labels = [model or saved.spelled(sector) for sector, model in rows]
    draw = partial(bayes_factors, saved.shown, rows, labels, saved.thresholds)
    return Plot("sectors", " ".join(filter(None, caption)), draw)


def _card(saved: Saved, name: str) -> tuple[list[Flag], list[str]]:
    dataset = saved.datasets[name]
    worst = (each.status for each in dataset.sectors.values() if each.status != RESOLVED)
    flags = [status(word)] if (word := next(worst, dataset.status)) != RESOLVED else []
    lines = []
    if name in saved.diagnosed:
        verdict = saved.diagnosed[name].verdict
        flags.insert(0, Flag(f"verdict: {verdict.name}", _MOODS.get(verdict.name, True)))
        told = verdict_sentence(verdict).partition(": ")[2]
        lines.append(told if told.startswith(tuple(saved.sectors)) else told[0].upper() + told[1:])
        if verdict.lnB_any is not None:
            lines.append(f"All changes together have ln B = {verdict.lnB_any:z.2f} against none.")
    if dataset.status == UNRESOLVED:
        return flags, [f"{wording.unconverged([dataset])}."]
    lines += [*_favoured(saved, dataset), _likeliest(saved, dataset)]
    return flags, list(map(with_minus, lines))


def _favoured(saved: Saved, dataset: DatasetResult) -> Iterator[str]:
    results = {s: each for s, each in dataset.sectors.items() if each.lnB is not None}
    factors = {sector: (each.lnB or 0, each.lnB_err or 0) for sector, each in results.items()}
    if not factors:
        return
    if max(factors.values())[0] <= 0:
        yield "The data raise the odds of no sector."
        return
    top, *tied = wording.leaders(factors)
    if tied:
        names = wording.either([saved.spelled(each) for each in (top, *tied)])
        yield f"Most favoured, and tied within errors: {names}, near ln B = {factors[top][0]:.1f}."
    else:
        borrows = not set(dataset.borrowed_modes).isdisjoint(results[top].models)
        yield (
            f"Most favoured: {saved.spelled(top)}, with P = {results[top].P:.2f} and "
            f"{wording.bayes_factors([results[top]])}{', on borrowed modes' if borrows else ''}."
        )


def _likeliest(saved: Saved, dataset: DatasetResult) -> str:
    best = wording.leaders({bits: (each.p, each.p_err) for bits, each in dataset.patterns.items()})
    told = [
        f"{wording.pattern_in_words(saved.summary, bits)} (p = {dataset.patterns[bits].p:.2f})"
        for bits in best
    ]
    if best[1:]:
        return f"The likeliest patterns tie within errors. They change {wording.either(told)}."
    return f"The likeliest pattern changes {told[0]}."


def _warnings(saved: Saved) -> Iterator[str]:
    if saved.robustness and not saved.robustness.passed:
        yield "The leakage test or the cross-check of the sampler failed: see Robustness."
    if _distrusted(saved):
        yield wording.quoted(saved.standing.text)
    if saved.stale:
        yield f"Left out, as made for other results than these: {in_words(saved.stale)}."
    if len(saved.shown) < len(saved.datasets):
        yield (
            f"Figures, and tables with a column for each data set, show the first "
            f"{len(saved.shown)} of {len(saved.datasets):,} data sets."
        )


def _distrusted(saved: Saved) -> bool:
    return saved.standing.status != MISSING and not saved.standing.trusted


def _checks(saved: Saved) -> Iterator[str]:
    if saved.summary.swaps:
        swap = max(saved.summary.swaps, key=lambda each: each.tv)
        if swap.stable:
            yield "No swap of data sets moves the probabilities of the patterns."
        else:
            rising = wording.either([saved.spelled(each) for each in tables.rising(swap)])
            yield (
                f"The probabilities depend on the data set: swapping {titled(swap.from_)} for "
                f"{titled(swap.to)} moves {swap.tv:.0%} of the probability"
                f"{rising and ', most of all towards '}{rising}."
            )
    yield from _robustness(saved)
    if not _distrusted(saved):
        yield wording.quoted(saved.standing.text)
    yield from _against_mocks(saved)
    if saved.diagnostics:
        yield wording.too_large_errors(saved.diagnostics, saved.summary)
    if all(r.status == RESOLVED for d in saved.datasets.values() for r in d.sectors.values()):
        yield f"{wording.converged(saved.summary)} That says nothing of the models or the data."


def _robustness(saved: Saved) -> Iterator[str]:
    found = saved.robustness
    if not found or not (move := next(check_tables.largest_moves(found), None)):
        yield "Robustness to the analysis's other choices was not tested."
        return
    yield (
        f"{wording.sensitivity(found, saved.thresholds)} The largest move takes "
        f"{saved.spelled(move.sector)} with {titled(move.dataset)} from "
        f"{move.lnB - move.shift:z.2f} to {move.lnB:z.2f}: {wording.choice_in_words(move.row)}."
    )


def _against_mocks(saved: Saved) -> Iterator[str]:
    """Say how often the baseline alone gives the largest ln B, and weak support for anything."""
    datasets = saved.calibration.datasets if saved.calibration else {}
    nulls = [
        (null.observed, name, sector, null)
        for name, each in datasets.items()
        for sector, null in each.null.items()
        if null.observed is not None and null.p is not None
    ]
    if nulls:
        _, name, sector, null = max(nulls, key=lambda each: each[0])
        weak = datasets[name].false_positives.any_weak
        yield (
            f"The largest ln B, of {saved.spelled(sector)} with {titled(name)}, is exceeded in "
            f"{null.exceeding:,} of {null.of:,} mocks of the baseline (p = {null.p:.2g})."
            + (f" Some sector has weak support in {weak.rate:.0%} of them." if weak else "")
        )
