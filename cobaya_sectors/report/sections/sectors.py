"""Two sections give the probabilities: of sectors and their pairs, and of patterns and swaps."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

from cobaya_sectors.physics.sectors import sector_named
from cobaya_sectors.report import tables, wording
from cobaya_sectors.report.document import (
    Bullets,
    Cell,
    Code,
    Heading,
    Number,
    Paragraph,
    Part,
    Plot,
    Table,
    titled,
)
from cobaya_sectors.report.figures import probabilities
from cobaya_sectors.report.saved import Saved
from cobaya_sectors.report.tables import CHANGED, DATASET, PATTERN, ours, remarks

# The figures have room for all the pairs of six sectors, and all the patterns of five.
_MAX_PAIRS, _MAX_PATTERNS = 15, 32
# Three sectors on three data sets have fewer.
_MAX_CONDITIONS = 48


def sectors_section(saved: Saved) -> Iterator[Part]:
    yield from (tables.sectors(saved.summary), _ranges(saved))
    for sector in saved.sectors:
        yield Bullets(f"On {saved.spelled(sector)}", notes_on(sector, saved))
    if saved.diagnostics:
        verdicts = {name: d.verdict.conditions for name, d in saved.diagnostics.datasets.items()}
        table = tables.conditions(verdicts)
        yield Heading("The conditions of the verdict")
        if len(table.rows) > _MAX_CONDITIONS:
            table = _of_favoured(table, saved)
        yield replace(table, folded=len(table.printed().rows) > _MAX_CONDITIONS)
    if len(saved.sectors) > 1:
        yield from (Heading("Sectors that are on together"), *_pairs(saved))


def _of_favoured(conditions: Table, saved: Saved) -> Table:
    """Show only the sectors that have some support, since no other can explain the data."""
    favoured = [
        [name, sector]
        for name, dataset in saved.datasets.items()
        for sector, result in dataset.sectors.items()
        if (result.lnB or 0) >= saved.thresholds.weak
    ]
    if not (rows := [k for k, row in enumerate(conditions.rows) if row[:2] in favoured]):
        return conditions
    caption = f"{conditions.caption} Shown are the sectors with at least weak support."
    return replace(conditions, caption=caption, chosen=rows)


def _ranges(saved: Saved) -> Table:
    """Name the priors at the ends of each range, and the other choices that move ln B most."""
    movers = (saved.robustness and saved.robustness.movers) or {}
    rows: list[list[Cell]] = []
    for name, dataset in saved.datasets.items():
        for sector, result in dataset.sectors.items():
            moves = [
                (each.lnB, wording.choice_in_words(each))
                for each in movers.get(name, {}).get(sector, ())
            ]
            if ends := result.range:
                moves[:0] = [
                    (ends.low, f"{ends.low_choice} (the low end of the range)"),
                    (ends.high, f"{ends.high_choice} (the high end)"),
                ]
            own = tables.measured(result.lnB, None, ".2f", signed=True)
            rows += [
                [name, sector, own, Number(lnB, None, ".2f", True), told] for lnB, told in moves
            ]
    caption = "What each ln B becomes at the ends of its range"
    if movers:
        caption += ", and under the other choices that move it most"
    return Table(
        "ranges",
        f"{caption}. {wording.borrowing(saved.datasets)}".rstrip(),
        [DATASET, tables.SECTOR, *ours(lnB="ln B", changed_lnB="Becomes", choice="With")],
        rows,
        keys=2,
        folded=not movers or len(rows) > 48,
    )


def _sector_of(note: str, saved: Saved) -> str | None:
    """Find the sector that a note starts with, or else whose model or topic it names."""
    first = next(iter(saved.datasets.values())).sectors
    for sector in saved.sectors:
        if note.startswith(f"{sector}: "):
            return sector
    for sector in saved.sectors:
        words = [re.escape(model) + r"\b" for model in first[sector].models if len(model) > 2]
        words += filter(None, [sector_named(sector).topic])
        if words and re.search(rf"\b(?:{'|'.join(words)})", note, re.IGNORECASE):
            return sector
    return None


def notes_on(sector: str | None, saved: Saved) -> list[str]:
    every = {note for dataset in saved.datasets.values() for note in dataset.notes}
    chosen = {note for note in every if _sector_of(note, saved) == sector}
    return remarks(saved.datasets, lambda each: [note for note in each.notes if note in chosen])


def _pairs(saved: Saved) -> Iterator[Part]:
    pairs = list(combinations(saved.sectors, 2))
    rows: list[list[Cell]] = []
    for name, dataset in saved.datasets.items():
        for a, b in pairs:
            both = dataset.pairs[f"{a},{b}"]
            apart = Number(dataset.sectors[a].P * dataset.sectors[b].P, spec=".4f")
            rows.append(
                [name, a, b, Number(both.P, both.P_err, ".4f"), apart, tables.status(both.status)]
            )
    chances: dict[str, Sequence[float]] = {
        f"{a} + {b}": [each.pairs[f"{a},{b}"].P for each in saved.shown.values()] for a, b in pairs
    }
    kept = tables.largest(chances, max, _MAX_PAIRS)
    yield Plot(
        "coactivation",
        "The probability, in per cent, that two sectors are both on"
        + (f", for the {len(kept)} likeliest pairs." if len(kept) < len(pairs) else "."),
        partial(probabilities.shares, [chances[pair] for pair in kept], kept, list(saved.shown)),
    )
    titles = ours(first="α", second="β", P="P_αβ", P_if_independent="P_α P_β")
    table = Table(
        "coactivation",
        "The probability P_αβ that the sectors α and β are both on. Where it is below "
        "the product P_α P_β, they are rival "
        "explanations of the same residual.",
        [DATASET, *titles, tables.STATUS],
        rows,
        keys=3,
        folded=len(rows) > 12,
    )
    yield tables.without_good_status(table)


def patterns_section(saved: Saved) -> Iterator[Part]:
    reading = (
        f"A pattern says which sectors are on, with one bit for each of {', '.join(saved.sectors)}."
        " An element is one choice of models for them."
    )
    yield from (Paragraph(reading), *_patterns(saved), _elements(saved))
    if saved.summary.swaps:
        yield Heading("Swapping the data set")
        yield from (tables.swaps(saved.summary), _differences(saved))


def _patterns(saved: Saved) -> Iterator[Part]:
    found = tables.by_pattern(saved.shown)
    drawn = list(found)[:_MAX_PATTERNS]
    bars = len(saved.shown) <= probabilities.MAX_BARS
    caption = "The posterior probability of each pattern, the likeliest first"
    caption += ". Dotted lines are the prior." if bars else ", in per cent; below 0.5 it is blank."
    caption += " Black dots mark the sectors that a pattern changes."
    if len(drawn) < len(found):
        caption += f" These are the {len(drawn)} likeliest of {len(found):,}."
    draw = partial(probabilities.patterns, saved.sectors, saved.shown, drawn)
    yield Plot("patterns", caption, draw)
    yield tables.patterns(saved.summary, saved.shown).hiding(CHANGED.key)


def _elements(saved: Saved) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            element,
            Code(each.pattern),
            Number(each.prior, spec=".4f"),
            Number(each.lnZ, each.lnZ_err),
            Number(each.p, each.p_err, ".4f"),
            tables.count(len(each.runs)),
            tables.status(each.status),
        ]
        for name, dataset in saved.datasets.items()
        for element, each in sorted(dataset.elements.items(), key=lambda item: -item[1].p)
    ]
    sizes = [cell.value for row in rows if isinstance(cell := row[5], Number)]
    titles = ours(prior="Prior", lnZ="ln Z", p="Posterior", runs="Runs")
    table = Table(
        "elements",
        "The evidence and the probability of each element, the likeliest first.",
        [DATASET, tables.ELEMENT, PATTERN, *titles, tables.STATUS],
        rows,
        keys=2,
        chosen=tables.leading(rows, sizes),
        folded=True,
    )
    return tables.without_good_status(table)


def _differences(saved: Saved) -> Table:
    rows: list[list[Cell]] = []
    sizes = []
    for swap in saved.summary.swaps:
        label = f"{titled(swap.from_)} → {titled(swap.to)}"
        for bits, delta in sorted(swap.delta.items(), key=lambda item: -abs(item[1])):
            change = Number(delta, swap.delta_err[bits], ".4f", True)
            rows.append([label, Code(bits), tables.changed(saved.sectors, bits), change])
            sizes.append(abs(delta))
    return Table(
        "swap_differences",
        "The change Δ in the probability of each pattern, for each swap, the largest first.",
        [*ours(swap="Swap"), PATTERN, CHANGED, *ours(delta="Δ")],
        rows,
        keys=2,
        chosen=tables.leading(rows, sizes),
        folded=True,
    )
