"""What each command prints by default: the answer first, on one screen."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.averaging.status import IMPRECISE, RESOLVED, UNRESOLVED
from cobaya_sectors.averaging.summary import DatasetResult, SectorResult, Summary, misfit_warning
from cobaya_sectors.checks.calibration.saved import FAILED, Calibration, Rate
from cobaya_sectors.checks.calibration.shipped import Standing
from cobaya_sectors.checks.results import Diagnostics, Robustness, verdict_sentence
from cobaya_sectors.physics.sectors import INCONCLUSIVE
from cobaya_sectors.report import check_tables, tables, terminal, wording
from cobaya_sectors.report.document import plain, titled
from cobaya_sectors.report.screen import (
    BLANK,
    LINES,
    MAX_NAME,
    WIDTH,
    Lines,
    Need,
    Paths,
    Versions,
    aligned,
    clipped,
    growing,
    prose,
    short,
    show,
    wrapped,
)

_BORROWED = "*"
_DOUBTED = {RESOLVED: "", IMPRECISE: "?", UNRESOLVED: "??"}
# So many models get their lines before the caveats get more than their first.
_FIRST_MODELS = 3
# A model's name is cut to no less, to make room for another data set.
_LEAST_NAME = 12


def print_answer(
    summary: Summary,
    diagnostics: Diagnostics | None,
    standing: Standing | None,
    saved: Paths,
    console: Console | None = None,
) -> None:
    """Print what `run` or `aggregate` found, and the files that were `saved`."""
    shown = tables.first_few(summary.datasets)
    names = [f"{s}: {title}" for s in summary.sectors if (title := wording.title_of(summary, s))]
    reading = [f"P: that the sector is on. ln B: {wording.scale(summary.limits)}."]
    borrowing, ranges = wording.borrowing(shown), wording.range_meaning(summary)
    # The notes on a catalog's data only describe them. Those on other people's runs are cautions.
    notes = summary.notes + ([] if standing else tables.remarks(shown, lambda each: each.notes))
    parts = [
        *_opening(summary, diagnostics),
        prose([*wording.answer(summary), *_verdicts(diagnostics)], Need.ANSWER, 3, "bold"),
        BLANK,
        _SectorTable(summary, diagnostics).versions(),
        BLANK,
        prose([f"{', '.join(names)}."] if names else [], Need.CAVEATS, 0, "dim"),
        prose(reading, Need.CAVEATS, 0, "dim"),
        prose([ranges], Need.ALWAYS, 1, "dim"),
        prose([borrowing and f"{_BORROWED} {borrowing}"], Need.CAVEATS, 1, "dim"),
        _numerics(summary),
        prose([standing.text] if standing else [], Need.CAVEATS, 1),
        prose(notes, Need.CAVEATS, 0),
        prose([wording.too_large_errors(diagnostics, summary)] if diagnostics else [], Need.SPARE),
    ]
    show(parts, "patterns, swaps, priors and notes", saved, console)


def print_check(
    summary: Summary,
    diagnostics: Diagnostics | None,
    found: Robustness,
    saved: Paths,
    console: Console | None = None,
) -> None:
    """Print whether the tests of `check` passed, and the choices that move a ln B most."""
    parts = _opening(summary, diagnostics)
    if leakage := found.leakage:
        told = f"Leakage of sectors that are off: {'passed' if leakage.passed else 'FAILED'}."
        parts.append(_outcome(told, [] if leakage.passed else terminal.leaks(leakage)))
    if check := found.cross_check:
        told = (
            f"Cross-check of ln Z with {check.sampler}: {'passed' if check.passed else 'FAILED'}."
        )
        gaps = (run for run in check.runs if not run.passed)
        parts.append(
            _outcome(told, [f"{r.dataset}/{r.element} is off by {r.gap:.2f}." for r in gaps])
        )
    if told := wording.sensitivity(found, summary.limits):
        borrowing = wording.borrowing(summary.datasets)
        parts += [prose([told], Need.ANSWER, 2, "bold"), BLANK, _movers(summary, found), BLANK]
        parts.append(prose([borrowing and f"{_BORROWED} {borrowing}"], Need.CAVEATS, 1, "dim"))
    show(parts, "every choice and test", saved, console)


def print_mocks(
    found: Calibration, plan: Plan, saved: Paths, console: Console | None = None
) -> None:
    """Print the outcome of `calibrate`, and how often the baseline alone gives the real ln B."""
    datasets = tables.first_few(found.datasets)
    failed = [
        f"{titled(name)}, {each.name}: {each.text}"
        for name, dataset in datasets.items()
        for each in dataset.criteria
        if each.status == FAILED
    ]
    rows = [["Null mocks with", "weak support", "support", "a verdict"]]
    p_rows = [["p of the real ln B", *map(short, found.sectors)]]
    for name, each in datasets.items():
        claims, nulls = each.false_positives, (each.null.get(s) for s in found.sectors)
        rates = claims.any_weak, claims.any_supported, claims.any_verdict
        if claims.any_verdict.of:
            rows.append([short(name), *map(_counted, rates)])
            p_rows.append(
                [short(name), *(plain(tables.measured(n.p if n else None)) for n in nulls)]
            )
    parts = [
        prose([wording.forecast(plan.catalog["data"].values())], Need.CAVEATS, 1, "bold yellow"),
        prose([found.headline], Need.ANSWER, 4, "bold"),
    ]
    for table in (rows, p_rows) if rows[1:] else ():
        parts += [BLANK, growing(aligned(table), 2, Need.SECTORS, len(found.datasets))]
    listed = [line for text in failed for line in wrapped(f"- {text}", 2, indent=2)]
    parts += [BLANK, growing(listed, 2, Need.CAVEATS)]
    show(parts, "all criteria, and recovery of injections", saved, console)


def _opening(summary: Summary, diagnostics: Diagnostics | None) -> list[Versions]:
    misfit = misfit_warning(summary, diagnostics.failed_checks if diagnostics else None, titled)
    forecast = wording.forecast(each.likelihoods for each in summary.datasets.values())
    return [
        prose([forecast], Need.CAVEATS, 1, "bold yellow"),
        prose([misfit or ""], Need.ANSWER, 3, "bold red"),
        prose([wording.setting(summary)], Need.CAVEATS, 2),
    ]


def _verdicts(diagnostics: Diagnostics | None) -> Iterator[str]:
    if diagnostics:
        yield f"Verdict: {diagnostics.verdict}."
        # The sentences before this have said why a verdict is inconclusive.
        verdicts = {name: each.verdict for name, each in diagnostics.datasets.items()}
        told = [(name, each) for name, each in verdicts.items() if each.name != INCONCLUSIVE]
        for name, each in told if len(told) == 1 else ():
            yield f"With {titled(name)}, {verdict_sentence(each).partition(': ')[2]}"


def _numerics(summary: Summary) -> Versions:
    statuses = {r.status for each in summary.datasets.values() for r in each.sectors.values()}
    if statuses <= {RESOLVED}:
        return prose([wording.converged(summary)], Need.CAVEATS, 1)
    marks = (
        f"{_DOUBTED[status]} {wording.NUMERICS[status]}"
        for status in (UNRESOLVED, IMPRECISE)
        if status in statuses
    )
    first, *others = (f"{line}." for line in tables.doubts(summary.datasets)[:3])
    first = f"{', '.join(marks)}: {first}"
    # The explanations in brackets are long, so they get only the lines that are left over.
    terse = re.sub(r" \([A-Z].*?\.\)", "", first)
    return prose([terse], Need.CAVEATS, 1) + prose([first, *others], Need.SPARE)[1:]


@dataclass(frozen=True)
class _SectorTable:
    """Data sets stand side by side, in as many blocks as fit, and models under their sectors."""

    summary: Summary
    diagnostics: Diagnostics | None

    def versions(self) -> Versions:
        summary, names = self.summary, list(self.summary.datasets)[:LINES]
        results = [summary.datasets[name].sectors for name in names]

        def highest(factors: Mapping[str, list[float]]) -> list[str]:
            return sorted(factors, key=lambda name: -max(factors[name]))[:LINES]

        sectors = highest({s: [each[s].lnB or 0 for each in results] for s in summary.sectors})
        factors: dict[str, list[float]] = {}
        for result in (each[sector] for each in results for sector in sectors):
            # A sector's only model has the sector's own ln B.
            for model, each in result.models.items() if len(result.models) > 1 else ():
                factors.setdefault(model, []).append(each.lnB)
        models = highest(factors)
        # A decimal is given up if that lets more data sets stand side by side.
        digits = min((2, 1), key=lambda n: len(self._abreast(names, sectors, models, n)))
        blocks = self._abreast(names, sectors, models, digits)

        def lines(blocks_kept: int, sectors_kept: int, models_kept: int) -> Lines:
            kept = sectors[:sectors_kept], models[:models_kept], digits
            text = [line for each in blocks[:blocks_kept] for line in self._block(each, *kept)]
            counts = {
                "data sets": (sum(map(len, blocks[:blocks_kept])), len(summary.datasets)),
                "sectors": (len(kept[0]), len(summary.sectors)),
                "models": (len(kept[1]), len(factors)),
            }
            cut = [
                f"{some} of {every:,} {what}"
                for what, (some, every) in counts.items()
                if some < every
            ]
            shown = [clipped(line, "dim" if line.startswith(" ") else "") for line in text]
            if cut:
                shown.append(clipped(f"Shown: {', '.join(cut)}.", "dim"))
            return shown

        found = [(Need.SECTORS, lines(1, k + 1, 0)) for k in range(len(sectors))]
        fitting = min(len(blocks), LINES // (len(sectors) + 2) + 1)
        found += [(Need.DETAIL, lines(k + 1, len(sectors), 0)) for k in range(1, fitting)]
        if fitting == len(blocks):
            for k in range(len(models)):
                need = Need.SECTORS if k < _FIRST_MODELS and fitting == 1 else Need.DETAIL
                found.append((need, lines(fitting, LINES, k + 1)))
        return found

    def _abreast(
        self, names: Sequence[str], sectors: Sequence[str], models: Sequence[str], digits: int
    ) -> list[list[str]]:
        blocks = [[names[0]]]
        for name in names[1:]:
            lines = self._block([*blocks[-1], name], sectors, models, digits)
            if max(map(cell_len, lines)) <= WIDTH:
                blocks[-1].append(name)
            else:
                blocks.append([name])
        return blocks

    def _block(
        self, names: Sequence[str], sectors: Sequence[str], models: Sequence[str], digits: int
    ) -> list[str]:
        datasets = [self.summary.datasets[name] for name in names]
        labels, cells = [""], [[("P", "ln B", "", self._range_title)] * len(names)]
        for sector in (each for each in self.summary.sectors if each in sectors):
            labels.append(short(sector))
            cells.append([_sector_cells(each, each.sectors[sector], digits) for each in datasets])
            for model in (each for each in models if each in datasets[0].sectors[sector].models):
                labels.append(f" {model}")
                cells.append([_model_cells(each, sector, model, digits) for each in datasets])
        columns = [_joined(column) for column in zip(*cells, strict=True)]
        titles = (f"{short(n)} {_shared_mark(self.summary.datasets[n])}".rstrip() for n in names)
        rows = [["", *titles], *map(list, zip(labels, *columns, strict=True))]
        if self.diagnostics:
            verdicts = (self.diagnostics.datasets[name].verdict.name for name in names)
            rows.append(["verdict", *map(short, verdicts)])
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        # A model has no P, so its name may run on over the first of those columns.
        blank = cell_len(columns[0][0].partition("P")[0]) + 3
        room = WIDTH - sum(width + 2 for width in widths[1:]) + blank - 1
        for row in (row for row in rows if row[0].startswith(" ")):
            row[0] = f" {short(row[0][1:], min(max(room, _LEAST_NAME), MAX_NAME))}"
        widths[0] = max(
            cell_len(name) - (blank if name.startswith(" ") else 0) for name, *_ in rows
        )
        lines = []
        for label, *rest in rows:
            whole = " " * widths[0] + "".join(map(_padded, rest, widths[1:]))
            lines.append((label + whole[cell_len(label) :]).rstrip())
        return lines

    @property
    def _range_title(self) -> str:
        first = next(iter(self.summary.datasets.values())).sectors.values()
        ranges = [each.range for each in first if each.range]
        if not ranges:
            return ""
        return "range" if all(each.covers_widths for each in ranges) else "P(on) only"


# P, ln B, a mark on it, and its range.
_Cells: TypeAlias = tuple[str, str, str, str]


def _sector_cells(dataset: DatasetResult, result: SectorResult, digits: int) -> _Cells:
    borrows = not set(dataset.borrowed_modes).isdisjoint(result.models)
    lnB = "fixed" if result.lnB is None else f"{result.lnB:+z.{digits}f}"
    ends = f"[{result.range.low:z.1f},{result.range.high:z.1f}]" if result.range else ""
    chance = {"100%": ">99%", "0%": "<1%"}.get(told := f"{result.P:.0%}", told)
    return (
        chance,
        lnB,
        _marks(dataset, result.status, borrows),
        wording.UNTESTED if result.untested else ends,
    )


def _model_cells(dataset: DatasetResult, sector: str, model: str, digits: int) -> _Cells:
    if (result := dataset.sectors[sector].models.get(model)) is None:
        return "", "", "", ""
    marks = _marks(dataset, result.status, model in dataset.borrowed_modes)
    return "", f"{result.lnB:+z.{digits}f}", marks, ""


def _shared_mark(dataset: DatasetResult) -> str:
    """Return the mark that every sector has, which stands once beside the data set's name."""
    return min((_DOUBTED[each.status] for each in dataset.sectors.values()), key=len)


def _marks(dataset: DatasetResult, status: str, borrows: bool) -> str:
    own = _DOUBTED[status] if len(_DOUBTED[status]) > len(_shared_mark(dataset)) else ""
    return own + (_BORROWED if borrows else "")


def _joined(column: Sequence[_Cells]) -> list[str]:
    sizes = [max(map(len, each)) for each in zip(*column, strict=True)]
    return [
        f"{chance:>{sizes[0]}} {lnB:>{sizes[1]}}{marks:{sizes[2] + 1}}{ends}"
        for chance, lnB, marks, ends in column
    ]


def _padded(cell: str, width: int) -> str:
    return f"  {cell}" + " " * (width - cell_len(cell))


def _movers(summary: Summary, found: Robustness) -> Versions:
    """List the choices that move a ln B most, each where it does."""
    moves = list(check_tables.largest_moves(found))[:LINES]
    rows = [["Sector", "Data set", "ln B", "becomes"]]
    for _, name, sector, lnB, shift in moves:
        dataset = summary.datasets[name]
        borrows = any(model in dataset.borrowed_modes for model in dataset.sectors[sector].models)
        mark = _BORROWED if borrows else ""
        rows.append(
            [short(sector, 8) + mark, short(name, 14), f"{lnB - shift:+z.2f}", f"{lnB:+z.2f}"]
        )
    header, *starts = aligned(rows, names=2)
    lines: Lines = [header + Text("  with", "dim")]
    versions: Versions = []
    for start, (row, *_) in zip(starts, moves, strict=True):
        indent = start.cell_len + 2
        first, *rest = wrapped(wording.choice_in_words(row), 4, width=WIDTH - indent)
        lines = [*lines, start + "  " + first, *(Text(" " * indent) + line for line in rest)]
        versions.append((Need.DETAIL, lines))
    return versions


def _outcome(told: str, failures: Sequence[str]) -> Versions:
    return prose([told, *failures[:3]], Need.ANSWER, 3, "bold red" if failures else "")


def _counted(rate: Rate | None) -> str:
    return f"{rate.count}/{rate.of} ({rate.rate:.0%})" if rate else ""
