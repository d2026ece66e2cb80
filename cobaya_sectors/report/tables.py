"""The tables and remarks that the terminal and the page share, and the cells that make them.

Each table is built here once, with the page's caption. The terminal asks for fewer rows and leaves
columns out. Nothing here may import matplotlib, which a run without a report does not load.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import TypeVar

from cobaya_sectors.averaging.status import IMPRECISE, RESOLVED, UNRESOLVED, Doubt, listing
from cobaya_sectors.averaging.summary import (
    DatasetResult,
    ModelResult,
    PatternResult,
    Range,
    SectorResult,
    Summary,
    Swap,
    strength,
)
from cobaya_sectors.checks.results import TOO_GOOD, Condition
from cobaya_sectors.report import wording
from cobaya_sectors.report.document import (
    MAX_ROWS,
    Cell,
    Code,
    Column,
    Flag,
    Number,
    Prose,
    Table,
    titled,
    with_minus,
)

K = TypeVar("K")
V = TypeVar("V")

# More data sets than this cannot be told apart side by side.
MAX_DATASETS = 12
# Within a reason's brackets, the sentences after the first give advice.
_ADVICE = re.compile(r"(?<=\.) (?:ln Z|[A-Z]).*?\.(?=\)| ln Z| [A-Z])")

DATASET = Column("dataset", "Data set")
SECTOR = Column("sector", "Sector")
ELEMENT = Column("element", "Element")
PATTERN = Column("pattern", "Pattern")
CHANGED = Column("changed", "Changed")
STATUS = Column("status", "Numerics")
OUTCOME = Column("outcome", "Outcome")
SWAP = (Column("from", "From"), Column("to", "To"))


def sectors(summary: Summary, most: int = MAX_ROWS, *, only: str | None = None) -> Table:
    """List each sector, and under it its models, the likeliest first. A sole one shares its row."""
    datasets = summary.datasets if only is None else {only: summary.datasets[only]}
    limits = summary.limits

    def factor(result: SectorResult | ModelResult, borrows: bool, ends: Range | None) -> list[Cell]:
        word = None if result.status == UNRESOLVED else strength(result.lnB or 0, limits)
        untested = isinstance(result, SectorResult) and result.untested
        told = [wording.UNTESTED if untested else word, "borrowed modes" if borrows else ""]
        return [
            measured(result.lnB, result.lnB_err, signed=True, strong=bool(word)),
            *(measured(x, None, ".2f", signed=True) for x in _ends(ends)),
            "; ".join(filter(None, told)),
            status(result.status),
        ]

    rows: list[list[Cell]] = []
    sizes = []
    for name, dataset in datasets.items():
        borrowed = set(dataset.borrowed_modes)
        for sector, result in dataset.sectors.items():
            ranked = sorted(result.models.items(), key=lambda item: -item[1].lnB)
            models = ranked if len(ranked) > 1 else []
            whole = factor(result, not borrowed.isdisjoint(result.models), result.range)
            chance, label = Number(result.P, result.P_err, ".4f"), "all" if models else None
            width = Prose("" if models else listing(result.prior_widths))
            rows.append([name, sector, label or "".join(result.models), chance, *whole, width])
            for model, each in models:
                width = Prose(listing(each.prior_widths))
                rows.append(
                    [name, sector, model, None, *factor(each, model in borrowed, None), width]
                )
            sizes += [float("inf"), *(each.lnB for _, each in models)]
    titles = ours(model="Model", P="P", lnB="ln B", range_low="From", range_high="To")
    caption = [
        "The probability P that each sector is on, and its Bayes factor ln B, which averages those "
        "of the models under it. Errors are numerical, and bold marks at least weak support.",
        (told := wording.range_meaning(summary)) and f"From and To are its range. {told}",
        wording.borrowing(datasets),
    ]
    table = Table(
        "sectors",
        " ".join(filter(None, caption)),
        [
            DATASET,
            SECTOR,
            *titles,
            *ours(remark="Remark"),
            STATUS,
            *ours(prior_width="Prior width"),
        ],
        rows,
        keys=3,
        chosen=leading(rows, sizes, most),
    )
    return without_good_status(table)


def _ends(ends: Range | None) -> tuple[float | None, float | None]:
    return (ends.low, ends.high) if ends else (None, None)


def without_good_status(table: Table) -> Table:
    """Leave the column of statuses to CSV, if it would say "converged" in every row."""
    k = table.columns.index(STATUS)
    return (
        table.hiding(STATUS.key) if all(row[k] == status(RESOLVED) for row in table.rows) else table
    )


def patterns(
    summary: Summary,
    datasets: Mapping[str, DatasetResult],
    most: int = MAX_ROWS,
    titled: Callable[[str], str] = titled,
) -> Table:
    """Rank the patterns by their mean probability, with a column for each data set."""
    rows: list[list[Cell]] = []
    for bits, results in by_pattern(datasets).items():
        abreast = (dataset.patterns.get(bits) for dataset in datasets.values())
        chances = (Number(each.p, each.p_err, ".4f") if each else None for each in abreast)
        names = wording.pattern_in_words(summary, bits), changed(summary.sectors, bits)
        rows.append([Code(bits), *names, Number(results[0].prior, spec=".4f"), *chances])
    columns = [
        Column(f"p_{name}", f"{titled(name)} ({wording.NUMERICS[each.status]})")
        if each.status != RESOLVED
        else Column(f"p_{name}", name)
        for name, each in datasets.items()
    ]
    averaged = " on average over the data sets" if len(datasets) > 1 else ""
    return Table(
        "patterns",
        f"The prior and the posterior probability of each pattern, the likeliest first{averaged}.",
        [PATTERN, *ours(in_words="What is changed"), CHANGED, *ours(prior="Prior"), *columns],
        rows,
        keys=2,
        grouped=False,
        chosen=range(min(most, len(rows))),
    )


def swaps(summary: Summary, most: int = MAX_ROWS) -> Table:
    def rows(pattern: Callable[[str], str]) -> Iterator[list[Cell]]:
        for swap in summary.swaps:
            label = swap.label
            ends = ["" if swap.stable else _moving_most(swap, sign, pattern) for sign in (-1, 1)]
            rise = label and Number(swap.delta_P[label], swap.delta_P_err[label], ".4f", True)
            towards = "stable" if swap.stable else " or ".join(rising(swap)) or "no sector"
            tv = Number(swap.tv, swap.tv_err, ".4f")
            yield [swap.from_, swap.to, tv, towards, rise, *ends, status(swap.status)]

    titles = ours(tv="TV", towards="Towards", delta_P="ΔP", lost="Loses most", gained="Gains most")
    table = Table(
        "swaps",
        "What a swap of data sets does. TV is the share of probability that moves between "
        f"patterns, and a swap is stable if TV ≤ {summary.limits.stable_tv:g}. Otherwise it goes "
        "towards the sector whose P rises most. “Or” marks a tie within errors.",
        [*SWAP, *titles, STATUS],
        list(rows(lambda bits: changed(summary.sectors, bits, " + "))),
        keys=2,
        grouped=False,
        chosen=largest(dict(enumerate(summary.swaps)), lambda swap: swap.tv, most),
    )
    # Readers get the patterns in words, and CSV keeps their bits.
    return without_good_status(replace(table, data=replace(table, rows=list(rows(str)))))


def rising(swap: Swap) -> list[str]:
    """Name the sector that a swap goes towards, and any that ties with it."""
    rises = {sector: (rise, swap.delta_P_err[sector]) for sector, rise in swap.delta_P.items()}
    return wording.leaders(rises) if swap.label else []


def _moving_most(swap: Swap, sign: int, pattern: Callable[[str], str]) -> str:
    moves = {bits: (sign * delta, swap.delta_err[bits]) for bits, delta in swap.delta.items()}
    return wording.either([pattern(bits) for bits in wording.leaders(moves)])


def conditions(by_name: Mapping[str, Mapping[str, Sequence[Condition]]]) -> Table:
    """List the conditions of the verdict, which are given by data set and sector."""
    holds = {True: Flag("holds", True), False: Flag("fails", None)}
    rows: list[list[Cell]] = [
        [name, sector, each.name, holds[each.holds], with_minus(each.text)]
        for name, by_sector in by_name.items()
        for sector, of_sector in by_sector.items()
        for each in of_sector
    ]
    return Table(
        "verdict",
        "A sector explains a data set if all its conditions hold. It is supported. Its best model "
        "alone gains over half of the χ² that any element can, net of the parameters it fits. That "
        "model passes its predictive checks. The gain is localised: no rival sector removes it, or "
        "it lies in the residual that the sector is meant for. The low end of its range is still "
        "weak support.",
        [DATASET, SECTOR, *ours(condition="Condition"), OUTCOME, *ours(detail="Detail")],
        rows,
        keys=3,
    )


def doubts(
    datasets: Mapping[str, DatasetResult], titled: Callable[[str], str] = titled
) -> list[str]:
    """Say why results are not resolved: the gravest reasons first, and each advice once."""
    kinds = [kind.value.partition("{")[0] for kind in Doubt]
    said: set[str] = set()

    def gravity(line: str) -> int:
        return next((k for k, kind in enumerate(kinds) if kind in line), len(kinds))

    def once(advice: re.Match[str]) -> str:
        new = advice[0] not in said
        said.add(advice[0])
        return advice[0] if new else ""

    lines = sorted(remarks(datasets, _reasons, titled), key=gravity)
    return [_ADVICE.sub(once, line) for line in lines]


def _reasons(dataset: DatasetResult) -> list[str]:
    lines = list(dataset.reasons)
    for sector in dataset.sectors.values():
        lines += sector.reasons
        if sector.status == RESOLVED:
            lines += [line for model in sector.models.values() for line in model.reasons]
    return lines


def remarks(
    datasets: Mapping[str, V],
    lines_of: Callable[[V], Iterable[str]],
    titled: Callable[[str], str] = titled,
) -> list[str]:
    """Give each line once, with the data sets that it is about unless that is all of them."""
    about: dict[str, dict[str, None]] = {}
    for name, dataset in datasets.items():
        for line in lines_of(dataset):
            about.setdefault(line, {})[name] = None
    return [
        line if len(names) == len(datasets) else f"{listing(list(map(titled, names)))}: {line}"
        for line, names in about.items()
    ]


def by_pattern(datasets: Mapping[str, DatasetResult]) -> dict[str, list[PatternResult]]:
    """Collect each pattern's results, the pattern with the highest mean probability first."""
    results: dict[str, list[PatternResult]] = {}
    for dataset in datasets.values():
        for bits, result in dataset.patterns.items():
            results.setdefault(bits, []).append(result)
    return dict(sorted(results.items(), key=lambda item: -sum(each.p for each in item[1])))


def changed(sector_names: Sequence[str], bits: str, joint: str = ", ") -> str:
    """Name the sectors that a pattern has on."""
    on = (sector for sector, bit in zip(sector_names, bits, strict=True) if bit == "1")
    return joint.join(on) or "nothing"


def first_few(datasets: Mapping[str, V]) -> dict[str, V]:
    """Keep the data sets that appear side by side."""
    return dict(islice(datasets.items(), MAX_DATASETS))


def largest(items: Mapping[K, V], size: Callable[[V], float], most: int) -> list[K]:
    """Return the keys of the `most` largest items, in their own order."""
    kept = set(sorted(items, key=lambda key: -size(items[key]))[:most])
    return [key for key in items if key in kept]


def leading(
    rows: Sequence[Sequence[Cell]], sizes: Sequence[float], most: int = MAX_ROWS
) -> list[int]:
    """Choose the rows to print of a grouped table: the largest of each group, in equal numbers."""
    groups = [list(group) for _, group in groupby(range(len(rows)), key=lambda k: rows[k][0])]
    share = max(most // max(len(groups), 1), 1)
    return [k for group in groups for k in largest({k: sizes[k] for k in group}, float, share)]


def batches(items: Mapping[K, V], size: int) -> Iterator[dict[K, V]]:
    """Yield as many items at a time as one table or figure holds."""
    pairs = list(items.items())
    return (dict(pairs[start : start + size]) for start in range(0, len(pairs), size))


def named(names: Iterable[str], prefix: str = "") -> list[Column]:
    """Make a column for each of a user's names, which stay literal."""
    return [Column(prefix + name, name) for name in names]


def ours(**titles: str) -> list[Column]:
    """Make columns with titles of ours, whose symbols get their subscripts."""
    return [Column(key, Prose(title)) for key, title in titles.items()]


def measured(
    value: float | None, error: float | None = None, spec: str = ".3f", **style: bool
) -> Cell:
    return None if value is None else Number(value, error, spec, **style)


def predictive_p(p: float | None, limit: float) -> Cell:
    return (
        None
        if p is None
        else Number(p, spec=".4f" if p > 0.99 else ".3f", strong=not limit <= p <= TOO_GOOD)
    )


def count(number: float) -> Number:
    return Number(number, spec=",.0f")


def status(word: str) -> Flag:
    return Flag(wording.NUMERICS[word], {RESOLVED: True, IMPRECISE: None}.get(word, False), word)


def outcome(passed: bool | None) -> Flag:
    return Flag({True: "passed", False: "failed", None: "not run"}[passed], passed)
