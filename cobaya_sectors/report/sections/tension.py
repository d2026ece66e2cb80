"""What `tension` found, as a section of the page and as 30 lines of a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from cobaya_sectors.averaging.status import IMPRECISE
from cobaya_sectors.checks.tension.statistics import FILE_NAME, REFUSED, Tension, Tensions
from cobaya_sectors.report.document import (
    Bullets,
    Cell,
    Column,
    Flag,
    Number,
    Paragraph,
    Part,
    Table,
    one_line,
    plain,
    titled,
)
from cobaya_sectors.report.screen import wrapped
from cobaya_sectors.report.tables import status

if TYPE_CHECKING:
    from cobaya_sectors.report.saved import Saved

# The pairs of one comparison, by element.
_Comparison: TypeAlias = dict[str, Tension]

# Nσ is bold from here on.
_NOTABLE = 2.0
# The terminal's lines, less those of the titles, the key and the command's own last one.
_ROWS, _MOST_COMPARISONS, _MOST_REASONS = 19, 7, 12
# With more comparisons than this, 80 columns have no room for ln R beside Nσ.
_MOST_WITH_RATIO = 4
_FIGURES = {"lnR": "ln R", "lnS": "ln S", "d": "d", "n_sigma": "Nσ"}
_MEANING = (
    "ln R above 0 favours one set of parameters for both groups, and depends on the priors' "
    "widths. The suspiciousness ln S does not. With the number d of directions that both "
    "constrain it gives Nσ, which assumes roughly Gaussian posteriors."
)


def tension_section(saved: "Saved") -> Iterator[Part]:
    """The folder's plan vouches for the file, so it is shown only with that plan's summary."""
    if not (found := Tensions.read(saved.folder) if saved.plan else None):
        return
    comparisons = _comparisons(found.pairs)
    elements = _elements(found.pairs)
    yield Paragraph(_MEANING)
    yield Table(
        "tension",
        "The tension Nσ between groups of data under each element. A model removes a tension "
        f"where Nσ falls from the baseline's. Errors are numerical. Bold marks {_NOTABLE:g}σ.",
        [Column("element", "Element"), *_columns("n_sigma", comparisons)],
        [[name, *(_sigma(each[name]) for each in comparisons.values())] for name in elements],
    )
    yield Table(
        "tension_ratio",
        "ln R between the same groups. A model that raises it makes them more compatible.",
        [Column("element", "Element"), *_columns("lnR", comparisons)],
        [[name, *(_ratio(each[name]) for each in comparisons.values())] for name in elements],
    )
    keys = {"dataset": "Data set", "a": "Group A", "b": "Group B", "element": "Element"}
    yield Table(
        "tension_statistics",
        "ln R, the suspiciousness ln S, the shared dimensionality d and Nσ of every pair.",
        [Column(*each) for each in (keys | _FIGURES | {"status": "Status"}).items()],
        [[*(pair[key] for key in keys), *_figures(pair), _status(pair)] for pair in found.pairs],
        keys=len(keys),
        folded=True,
    )
    reasons = _reasons(found.pairs)
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS:] = [f"{FILE_NAME} has {len(reasons) - _MOST_REASONS} more."]
    yield Bullets("Why figures are missing or in doubt", reasons)


def print_tensions(found: Tensions, console: Console | None = None) -> None:
    """Print the largest tensions under the first element, and their Nσ under the others."""
    console = console or Console()
    comparisons, (first, *others) = _comparisons(found.pairs), _elements(found.pairs)
    ranked = sorted(comparisons, key=lambda title: -(comparisons[title][first].n_sigma or 0))
    shown = {key: comparisons[key] for key in ranked[: _MOST_COMPARISONS if others else _ROWS]}
    reasons = _reasons(found.pairs)
    before = [found.forecast] if found.forecast else []
    room = _ROWS - len(shown) - len(before)

    def say(line: str, style: str = "") -> None:
        console.print(Text(one_line(line), style), no_wrap=True, overflow="ellipsis")

    for line in before:
        say(line, "bold yellow")
    count = f"{len(shown)} of {len(comparisons)}, " if len(shown) < len(comparisons) else ""
    order = f": {count}the largest first" if len(comparisons) > 1 else ""
    say(f"Tensions under {first}{order}", "bold")
    rows = []
    for k, (title, each) in enumerate(shown.items(), 1):
        lnR, lnS, d, _ = (
            cell and plain(cell._replace(error=None)) for cell in _figures(each[first])
        )
        rows.append([f"{k} {title}", lnR or "-", lnS or "-", d or "-", _typed(each[first], True)])
    console.print(_laid_out(["Pair", *_FIGURES.values()], rows, console.width))
    if others:
        roomy = len(shown) <= _MOST_WITH_RATIO
        say(f"Nσ{' (and ln R)' if roomy else ''} of each pair, under each element", "bold")

        def cell(pair: Tension) -> str:
            return _typed(pair) + (f" ({pair.lnR:+.1f})" if roomy and pair.lnR is not None else "")

        rows = [[name, *(cell(each[name]) for each in shown.values())] for name in others[:room]]
        heads = ["Element", *map(str, range(1, len(shown) + 1))]
        console.print(_laid_out(heads, rows, console.width))
    if reasons:
        key = f"A dash marks no Nσ, and ? errors in doubt. {reasons[0]}"
        for text in wrapped(key, 3 + max(room - len(others), 0), width=console.width):
            say(text.plain, "dim")
    if len(shown) < len(comparisons) or len(others) > room:
        say(f"{FILE_NAME} has the rest. Choose with --between, --dataset and --element.", "dim")


def _laid_out(heads: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> RichTable:
    """Only the first column is ever cut short, and no row takes two lines."""
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    taken = sum(2 + max(map(len, column)) for column in list(zip(heads, *rows, strict=True))[1:])
    table.add_column(heads[0], no_wrap=True, max_width=max(width - taken, 8))
    for head in heads[1:]:
        table.add_column(head, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(one_line(cell)) for cell in row))
    return table


def _comparisons(pairs: Sequence[Tension]) -> dict[str, _Comparison]:
    """Title each comparison. One that is the same in several data sets appears once."""
    found: dict[tuple[str, str], dict[str, _Comparison]] = {}
    for pair in pairs:
        found.setdefault((pair.a, pair.b), {}).setdefault(pair.dataset, {})[pair.element] = pair
    titles = {}
    for (a, b), by_dataset in found.items():
        figures = {tuple(pair.lnR for pair in each.values()) for each in by_dataset.values()}
        if len(figures) == 1:
            titles[f"{a} vs {b}"] = next(iter(by_dataset.values()))
        else:
            titles |= {f"{a} vs {b} in {titled(name)}": each for name, each in by_dataset.items()}
    return titles


def _elements(pairs: Sequence[Tension]) -> list[str]:
    return list(dict.fromkeys(pair.element for pair in pairs))


def _figures(pair: Tension) -> list[Number | None]:
    return [
        None if pair[key] is None else Number(pair[key], pair[f"{key}_err"], ".2f")
        for key in _FIGURES
    ]


def _columns(key: str, titles: Iterable[str]) -> list[Column]:
    """CSV has the titles in its header too, since nothing else tells its columns apart."""
    return [Column(f"{key} of {title}", title) for title in titles]


def _ratio(pair: Tension) -> Cell:
    return _figures(pair)[0] or _status(pair)


def _status(pair: Tension) -> Flag:
    return Flag(REFUSED, False) if pair.status == REFUSED else status(pair.status)


def _sigma(pair: Tension) -> Cell:
    if pair.n_sigma is None:
        return _status(pair) if pair.d is None else Flag("d not above 0", None)
    if pair.status == IMPRECISE:
        return Flag(f"{pair.n_sigma:.1f}, imprecise", None)
    return Number(pair.n_sigma, pair.n_sigma_err, ".2f", strong=pair.n_sigma >= _NOTABLE)


def _typed(pair: Tension, with_error: bool = False) -> str:
    if pair.n_sigma is None:
        return "-"
    text = plain(_figures(pair)[-1]) if with_error else f"{pair.n_sigma:.1f}"
    return f"{text}?" if pair.status == IMPRECISE else text


def _reasons(pairs: Sequence[Tension]) -> list[str]:
    """List each reason once, under the first element that has it."""
    elements: dict[str, dict[str, None]] = {}
    for pair in pairs:
        for reason in pair.reasons:
            elements.setdefault(reason, {})[pair.element] = None
    return [
        f"Under {first} and {len(rest)} more, {reason}" if rest else f"Under {first}, {reason}"
        for reason, (first, *rest) in elements.items()
    ]
