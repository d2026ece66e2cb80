"""The tables that --verbose prints before the screen of `brief`, in 80 columns.

Every table is a `document.Table`, which `_table` alone lays out. Those that the page shows too
come from `tables`, with columns left out. Names appear as the user typed them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from rich import box
from rich.console import Console, RenderableType
from rich.table import Column as RichColumn
from rich.table import Table as RichTable
from rich.text import Text

from cobaya_sectors.averaging.summary import Summary, headline, misfit_warning
from cobaya_sectors.checks.calibration.saved import Calibration, DatasetCalibration, Stage
from cobaya_sectors.checks.results import (
    Diagnostics,
    Leak,
    Leakage,
    Robustness,
    RobustnessRow,
    verdict_sentence,
)
from cobaya_sectors.report import check_tables, tables, wording
from cobaya_sectors.report.document import Cell, Flag, Number, Table, one_line, plain
from cobaya_sectors.report.tables import batches, first_few, measured, named, remarks

# A screen holds about this many rows or remarks, and this many models under one sector.
_MAX_ROWS, _MAX_MODELS = 16, 8
# So many data sets, or shifts of ln B, fit side by side in 80 columns.
_ABREAST, _SHIFTS_ABREAST = 3, 9
# A number with its error takes this many characters. A longer title above it wraps.
_NUMBER_WIDTH = 16
# A shift of ln B is bold from here on, which is one step of Jeffreys' scale.
_LARGE = 1.0
_STYLES = {True: "green", None: "yellow", False: "bold red"}


def print_summary(
    summary: Summary, console: Console | None = None, diagnostics: Diagnostics | None = None
) -> None:
    """Print the summary's tables, and the verdict with its grounds. The page has all else."""
    verdict = _diagnostics(diagnostics) if diagnostics else ()
    _print([*_warnings(summary, diagnostics), *_summary(summary), *verdict], console)


def print_robustness(
    robustness: Robustness, summary: Summary, diagnostics: Diagnostics | None
) -> None:
    """Print what `check` found."""
    _print([*_warnings(summary, diagnostics), *_robustness(robustness)], None)


def print_calibration(calibration: Calibration) -> None:
    """Print what `calibrate` found."""
    _print(_calibration(calibration), None)


def _warnings(summary: Summary, diagnostics: Diagnostics | None) -> Iterator[RenderableType]:
    if told := wording.forecast(each.likelihoods for each in summary.datasets.values()):
        yield _text(told, "bold yellow")
    if warning := misfit_warning(summary, diagnostics.failed_checks if diagnostics else None):
        yield _text(warning, "bold red")


def _summary(summary: Summary) -> Iterator[RenderableType]:
    datasets, limits = first_few(summary.datasets), summary.limits
    answers = RichTable.grid(padding=(0, 1))
    answers.add_column(style="bold", overflow="fold", max_width=30)
    answers.add_column(overflow="fold")
    for name, dataset in datasets.items():
        answers.add_row(_text(f"{name}:"), _text(headline(dataset, limits)))
    yield answers
    if len(datasets) < len(summary.datasets):
        yield _text(f"The first {len(datasets)} of {len(summary.datasets):,} data sets.", "dim")
    most = (1 + _MAX_MODELS) * len(summary.sectors)
    widths: dict[str, None] = {}
    for name, dataset in datasets.items():
        table = tables.sectors(summary, most, only=name).without("prior_width")
        # Models stand indented under their sector, which saves a column.
        rows = [
            [sector if P else f" {model}", P, *rest] for _, sector, model, P, *rest in table.rows
        ]
        yield _table(f"Sectors: {name}", replace(table.without("dataset", "model"), rows=rows))
        for model, each in (item for s in dataset.sectors.values() for item in s.models.items()):
            if told := "; ".join(filter(None, [each.description, *each.prior_widths])):
                widths[f"{model}: {told}"] = None
    yield from _bullets("Models, and the widths of their priors", list(widths))
    for some in batches(datasets, _ABREAST):
        table = tables.patterns(summary, some, _MAX_ROWS, str).without("in_words", "prior")
        yield _table("Patterns: posterior probability", table, kept="most probable")
    if summary.swaps:
        table = tables.swaps(summary, _MAX_ROWS).without("delta_P_err", "lost", "gained")
        yield _table("Swaps: total variation (TV) of the pattern posterior", table)
    doubts = tables.doubts(datasets, str)
    yield from _bullets("Why evidences did not converge, or are imprecise", doubts)
    yield from _bullets("Notes", summary.notes + remarks(datasets, lambda each: each.notes, str))


def _diagnostics(diagnostics: Diagnostics) -> Iterator[RenderableType]:
    datasets, limit = first_few(diagnostics.datasets), diagnostics.thresholds["predictive_p"]
    for some in batches(datasets, _ABREAST):
        averaged = [dataset.predictive.averaged for dataset in some.values()]
        rows: list[list[Cell]] = []
        for check in dict.fromkeys(check for each in averaged for check in each):
            rows.append([check, *(tables.predictive_p(p.get(check), limit) for p in averaged)])
        title = f"Predictive checks, model-averaged: p (fails below {limit:g})"
        yield _table(title, Table("predictive", "", named(["Check", *some]), rows))
    left_out = remarks(datasets, lambda dataset: dataset.left_out, str)
    yield from _bullets("Left out of the diagnostics", left_out)
    for name, dataset in datasets.items():
        verdict = dataset.verdict
        if favoured := (*verdict.supported, *verdict.imprecise, *verdict.weak):
            table = tables.conditions({name: {each: verdict.conditions[each] for each in favoured}})
            table = replace(table.without("dataset", "condition"), keys=2, grouped=True)
            yield _table(f"Does one sector explain {name}?", table)
    sentences = remarks(datasets, lambda dataset: [verdict_sentence(dataset.verdict)], str)
    yield from _bullets(f"Verdict: {diagnostics.verdict}", sentences)


def _robustness(robustness: Robustness) -> Iterator[RenderableType]:
    if leakage := robustness.leakage:
        title = f"Leakage of sectors that are off: {_outcome(leakage.passed)}"
        yield from _bullets(title, leaks(leakage)) or [_text(title, "bold")]
    if check := robustness.cross_check:
        title = f"Cross-check of ln Z with {check.sampler}: {_outcome(check.passed)}"
        yield _table(title, check_tables.cross_check(check).without("lnZ", "other_lnZ"))
    reference = first_few(robustness.reference)
    if robustness.widths:
        rows: list[list[Cell]] = [
            [sector, name, *(measured(eta, None, ".2f", signed=True) for eta in curve.eta)]
            for sector, curves in robustness.widths.items()
            for name, curve in curves.datasets.items()
            if name in reference
        ]
        factors = (f"{rho:.2g}" for rho in next(iter(robustness.widths.values())).rho)
        table = Table("prior_widths", "", named(["", "ρ", *factors]), rows, keys=2)
        yield _table("η(ρ): the change of ln B with its prior ρ times as wide", table)
    yield from _bullets("Notes on the choices", list(check_tables.choice_notes(robustness.rows)))
    if done := [row for row in robustness.rows if not row.skipped]:
        sectors = len(next(iter(reference.values())))
        for some in batches(reference, max(_SHIFTS_ABREAST // sectors, 1)):
            yield _shifts(done, some)
    if not robustness.passed:
        yield _text("FAILED: see the leakage test and the cross-check above.", "bold red")


def _outcome(passed: bool) -> str:
    return "passed" if passed else "FAILED"


def leaks(leakage: Leakage) -> list[str]:
    """Word each test that failed or was not made, after the largest of those that passed."""

    def figures(tests: Sequence[Leak]) -> str:
        columns = zip(*((test.shift, test.chi2, test.lnZ) for test in tests), strict=True)
        return ", ".join(
            f"{name} undefined" if None in sizes else f"{name} {max(map(abs, sizes)):.2g}"
            for name, sizes in zip(("shift", "|Δχ²|", "|Δ ln Z|"), columns, strict=True)
        )

    lines = [
        f"{test.model} beside {test.element} on {test.dataset}: "
        + ("not tested, " if test.passed is None else "")
        + (test.note or figures([test]))
        for test in sorted(leakage.tests, key=lambda test: test.passed is None)
        if not test.passed
    ]
    if leakage.passed and (tested := [test for test in leakage.tests if test.passed]):
        lines.insert(0, f"The largest of {len(tested)} tests: {figures(tested)}.")
    return lines


def _shifts(
    choices: Sequence[RobustnessRow], reference: Mapping[str, Mapping[str, float | None]]
) -> RichTable:
    columns = {(sector, name): sector for name, sectors in reference.items() for sector in sectors}
    table = check_tables.shifts(choices, columns, _LARGE).without(check_tables.IN_WORDS.key)
    own = (measured(reference[n][s], None, ".2f", signed=True, strong=True) for s, n in columns)
    table = replace(table, rows=[["", "ln B itself", *own], *table.rows])
    laid_out = _table(
        f"How far each choice moves ln B: {' | '.join(reference)}", table, headed=True
    )
    results = (row.datasets.get(name, {}).values() for row in choices for name in reference)
    error = max((each.shift_err or 0 for by_sector in results for each in by_sector), default=0)
    laid_out.caption = f"Numerical errors are at most {error:.3f}."
    return laid_out


def _calibration(calibration: Calibration) -> Iterator[RenderableType]:
    datasets = first_few(calibration.datasets)
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in calibration.kinds.items() if count)
    yield _text(calibration.headline, "bold") + "\n" + _text(f"On each data set: {kinds}.", "dim")
    for name, dataset in datasets.items():
        yield _table(f"Criteria: {name}", check_tables.criteria({name: dataset}).without("dataset"))
    if (table := check_tables.false_positives(datasets)).rows:
        yield _table("False positives on null mocks", table.without("weak", "strong"))
    if (table := check_tables.p_values(datasets)).rows:
        yield _table("The real data against the null mocks", table)
    for name, dataset in datasets.items():
        if (table := check_tables.recovery({name: dataset})).rows:
            yield _table(f"Recovery of injections: {name}", table.without("dataset"))
    for name, dataset in datasets.items():
        if len((matrix := dataset.confusion).truths) > 1:
            unused = (
                v for v, *n in zip(matrix.verdicts, *matrix.counts, strict=True) if not any(n)
            )
            table = check_tables.confusion({name: dataset}).without("dataset", *unused)
            yield _table(f"Verdicts at {matrix.amplitude:g} Fisher units: {name}", table)
    yield from _bullets("Evidences that failed their checks", remarks(datasets, _doubts, str))
    yield from _bullets("Earlier stages", list(map(_stage, calibration.earlier)))


def _doubts(dataset: DatasetCalibration) -> Iterator[str]:
    if (evidences := dataset.evidences).doubted:
        yield (
            f"{evidences.doubted:,} of {evidences.total:,}. {evidences.mocks_set_aside:,} "
            "mocks were set aside; in the others they cannot change a probability."
        )
        yield from list(evidences.reasons)[:2]


def _stage(stage: Stage) -> str:
    where = f" on {stage.mocks:,} mocks in {stage.folder}" if stage.folder else ""
    return f"Stage {stage.stage} ({', '.join(stage.sectors)}): {stage.status}{where}"


def _print(parts: Iterable[RenderableType], console: Console | None) -> None:
    console = console or Console()
    for part in parts:
        console.print(part)
        console.print()


def _table(title: str, whole: Table, *, kept: str = "largest", headed: bool = False) -> RichTable:
    """Lay out a table. If it is `headed`, each group's name takes a row instead of a column."""
    table = whole.printed(None)
    laid_out = RichTable(
        title=_text(title, "bold"),
        title_justify="left",
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        min_width=min(len(title), 80),
    )
    if len(table.rows) < len(whole.rows):
        laid_out.caption = f"The {len(table.rows)} {kept} of {len(whole.rows):,}."
    first = 1 if headed else 0
    for k, column in enumerate(table.columns[first:], first):
        if table.is_numeric(k):
            width = max(_NUMBER_WIDTH, *(len(plain(row[k])) for row in table.rows))
            laid_out.add_column(_text(column.title), justify="right", no_wrap=True, max_width=width)
        else:
            flags = any(isinstance(row[k], Flag) for row in table.rows)
            laid_out.add_column(_text(column.title), overflow="fold", no_wrap=flags)
    for i, row in enumerate(table.rows):
        cells = list(map(_cell, row))
        if table.continues(i):
            cells[0] = Text()
        elif headed and row[0]:
            laid_out.add_row(_text(plain(row[0]), "bold underline"))
        laid_out.add_row(*cells[first:])
    return laid_out


def _cell(cell: Cell) -> Text:
    if isinstance(cell, Flag):
        return _text(cell.text, _STYLES[cell.good])
    strong = isinstance(cell, Number) and cell.strong
    # An ASCII terminal would print the page's minus sign as a question mark.
    return _text(plain(cell).replace("−", "-"), "bold" if strong else "")


def _bullets(title: str, lines: Sequence[str]) -> list[RenderableType]:
    """Lay out a list under its title, or nothing if it is empty."""
    table = RichTable.grid(RichColumn(width=1), RichColumn(overflow="fold"), padding=(0, 1))
    table.title, table.title_justify, table.min_width = _text(title, "bold"), "left", len(title)
    for line in lines[:_MAX_ROWS]:
        table.add_row("-", _text(line))
    if len(lines) > _MAX_ROWS:
        table.add_row("-", f"{len(lines) - _MAX_ROWS:,} more are in the saved results.")
    return [table] if lines else []


def _text(content: str, style: str = "") -> Text:
    """Wrap any text that may hold a user's name, so that rich never reads it as markup."""
    return Text(one_line(content), style=style, no_wrap=False, overflow="fold")
