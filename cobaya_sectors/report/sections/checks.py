"""Two sections show what `check` found, and what `calibrate` did for this and earlier stages."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from cobaya_sectors.checks.calibration.saved import Calibration, DatasetCalibration, Stage
from cobaya_sectors.checks.results import Leakage, Robustness, RobustnessRow
from cobaya_sectors.report import check_tables, tables, wording
from cobaya_sectors.report.document import (
    Bullets,
    Cell,
    Number,
    Paragraph,
    Parameter,
    Part,
    Plot,
    Table,
    in_words,
    titled,
    with_minus,
)
from cobaya_sectors.report.figures import checks as figures
from cobaya_sectors.report.figures.checks import T
from cobaya_sectors.report.saved import Saved
from cobaya_sectors.report.tables import DATASET, OUTCOME, SECTOR, measured, ours

# One page holds so many rows of choices, panels of sectors beside them, and panels of mocks.
_MAX_CHOICES, _MAX_SECTORS, _MAX_PANELS = 20, 4, 12
# The page shows so many of the largest moves, and of all values. CSV has the rest.
_MAX_MOVES, _MAX_VALUES = 12, 60


def robustness_section(saved: Saved) -> Iterator[Part]:
    if not (found := saved.robustness):
        advice = " “cobaya-sectors check” runs them, for a catalog."
        yield Paragraph("These tests were not run." + advice, "aside")
        return
    yield from _shifts(saved, found)
    if found.widths:
        caption = "The change η in a sector's ln B when the width of its prior is multiplied by ρ."
        draw = partial(figures.widths, found.widths, list(saved.shown))
        yield Plot("prior_widths", caption, draw)
    yield Bullets(
        "Notes on the choices", list(map(with_minus, check_tables.choice_notes(found.rows)))
    )
    leakage, cross_check = found.leakage, found.cross_check
    tests = {"the choices": found.rows, "leakage": leakage, "the cross-check": cross_check}
    if absent := [words for words, result in tests.items() if not result]:
        yield Paragraph(f"Not tested: {in_words(absent)}.", "aside")
    if leakage:
        yield _leakage(leakage)
    if cross_check:
        yield check_tables.cross_check(cross_check)


def _shifts(saved: Saved, found: Robustness) -> Iterator[Part]:
    moves = list(check_tables.largest_moves(found))
    if not moves:
        return
    borrowing = f" {wording.borrowing(saved.shown)}".rstrip()
    told = "Each choice repeats the analysis with one thing done otherwise."
    yield Paragraph(f"{told} {wording.sensitivity(found, saved.thresholds)}")
    rows: list[list[Cell]] = [
        [
            wording.choice_in_words(row),
            sector,
            name,
            *(Number(x, None, ".2f", True) for x in (lnB - shift, lnB)),
            Number(shift, None, ".2f", True, abs(shift) >= saved.thresholds.weak),
        ]
        for row, name, sector, lnB, shift in moves
    ]
    titles = ours(lnB="ln B", changed_lnB="Becomes", shift="Change")
    caption = f"The choices that matter most, each with the ln B that it moves most.{borrowing}"
    columns = [check_tables.IN_WORDS, SECTOR, DATASET, *titles]
    yield Table("largest_moves", caption, columns, rows, chosen=range(min(len(rows), _MAX_MOVES)))
    yield from _figure(saved, [move.row for move in moves[:_MAX_CHOICES]])
    pairs = [(sector, name) for sector in saved.sectors for name in saved.shown]
    several = len(saved.shown) > 1
    titled_pairs = {(s, name): f"{s}, {titled(name)}" if several else s for s, name in pairs}
    done = wording.ranked(found.rows)
    for table in (check_tables.shifts(done, titled_pairs, saved.thresholds.weak), _values(done)):
        yield replace(table, caption=table.caption + borrowing).hiding("group", "choice")


def _figure(saved: Saved, choices: Sequence[RobustnessRow]) -> Iterator[Plot]:
    shifts = [
        [[check_tables.shift_of(row, s, n) for n in saved.shown] for s in saved.sectors]
        for row in choices
    ]
    sizes = np.array(shifts, dtype=float)
    if not np.isfinite(sizes).any():
        return
    peaks = np.nan_to_num(np.abs(sizes)).max(axis=(0, 2))
    kept = tables.largest(dict(enumerate(peaks)), float, _MAX_SECTORS)
    labels, sectors = list(map(wording.choice_in_words, choices)), [saved.sectors[k] for k in kept]
    caption = (
        f"How far the {len(choices)} choices that matter most move each ln B from its value in the "
        "main analysis. The axis is linear between −1 and 1, and logarithmic beyond."
    )
    if len(kept) < len(peaks):
        caption += f" These are the {len(kept)} sectors that move most."
    draw = partial(figures.shifts, labels, sectors, list(saved.shown), sizes[:, kept])
    yield Plot("robustness", caption, draw)


def _values(done: Sequence[RobustnessRow]) -> Table:
    rows: list[list[Cell]] = []
    sizes = []
    for row in done:
        for name, sectors in row.datasets.items():
            for sector, each in sectors.items():
                lnB = Number(each.lnB, None, ".2f", True)
                shift = measured(each.shift, each.shift_err, ".2f", signed=True)
                words = wording.choice_in_words(row)
                rows.append([row.group, row.choice, words, name, sector, lnB, shift])
                sizes.append(np.inf if each.shift is None else abs(each.shift))
    return Table(
        "robustness_values",
        "Each ln B under each choice, merged sectors included, and its change with the numerical "
        "error of that.",
        [
            *check_tables.CHOICE,
            check_tables.IN_WORDS,
            DATASET,
            SECTOR,
            *ours(lnB="ln B", shift="Change"),
        ],
        rows,
        keys=5,
        chosen=tables.largest(dict(enumerate(sizes)), float, _MAX_VALUES),
        folded=True,
    )


def _leakage(leakage: Leakage) -> Table:
    tests = sorted(leakage.tests, key=lambda test: test.passed is not False)
    rows: list[list[Cell]] = [
        [
            test.dataset,
            test.element,
            test.model,
            *(measured(size, None, ".2g") for size in (test.shift, test.chi2, test.lnZ)),
            tables.outcome(test.passed),
            test.note,
        ]
        for test in tests
    ]
    titles = ours(model="Model that is off", shift="Shift", chi2="Δχ²", lnZ="Δ ln Z")
    return Table(
        "leakage",
        f"The leakage test {tables.outcome(leakage.passed).text}. A sector that is off must "
        "change nothing, whatever its settings. Shifts are in Fisher units.",
        [DATASET, tables.ELEMENT, *titles, OUTCOME, *ours(note="Note")],
        rows,
        keys=3,
        grouped=False,
        folded=leakage.passed,
    )


def calibration_section(saved: Saved) -> list[Part]:
    found, told = saved.calibration, wording.quoted(saved.standing.text)
    if not found:
        return [Paragraph(told, "aside")]
    datasets = {name: each for name, each in found.datasets.items() if name in saved.shown}
    how = (
        "Mock data with a known truth go through the whole analysis: null mocks of the baseline, "
        "injections of a change in one or two sectors, and mocks drawn from the prior. A stage is "
        "a set of sectors, and each stage adds to the one before."
    )
    p_values = check_tables.p_values(datasets)
    caption = f"{p_values.caption} {wording.borrowing(saved.shown)}".strip()
    parts: list[Part] = [Paragraph(f"{how} {told}"), replace(p_values, caption=caption)]
    parts += [check_tables.false_positives(datasets), _stages(found), *_plots(datasets)]
    makers = check_tables.recovery, check_tables.criteria, check_tables.confusion, _coverage
    return parts + [make(datasets) for make in makers]


def _stages(found: Calibration) -> Table:
    stages: list[Stage | Calibration] = [*found.earlier, found]
    rows: list[list[Cell]] = [
        [
            str(stage.stage),
            ", ".join(stage.sectors),
            tables.count(stage.mocks) if stage.mocks else None,
            check_tables.calibration_status(stage.status),
        ]
        for stage in stages
    ]
    return Table(
        "calibration_stages",
        "The calibration of each stage. A stage is trusted only when it and all before it passed.",
        [*ours(stage="Stage", sectors="Sectors", mocks="Mocks"), OUTCOME],
        rows,
    )


def _plots(datasets: Mapping[str, DatasetCalibration]) -> Iterator[Plot]:
    def plots(
        kind: str,
        results_of: Callable[[DatasetCalibration], Mapping[str, T]],
        draw: Callable[[figures.ByPanel[T], Sequence[str]], Figure],
        caption: str,
    ) -> Iterator[Plot]:
        by_panel: dict[str, dict[str, T]] = defaultdict(dict)
        for name, dataset in datasets.items():
            for panel, result in results_of(dataset).items():
                by_panel[panel][name] = result
        for some in tables.batches(by_panel, _MAX_PANELS):
            yield Plot(f"calibration_{kind}", caption, partial(draw, some, list(datasets)))

    yield from plots(
        "reliability",
        lambda dataset: dataset.reliability,
        figures.reliability,
        "Reliability, on mocks drawn from the prior. If the quoted probabilities are right, "
        "the points lie on the diagonal. Bars are 68% binomial intervals.",
    )
    yield from plots(
        "null",
        lambda dataset: dataset.null,
        figures.null_distributions,
        "The distribution of ln B on mocks of the baseline. The end bins take the overflow. "
        "Markers are the observed values.",
    )
    yield from plots(
        "recovery",
        lambda dataset: {f"{each.sector}: {each.model}": each.points for each in dataset.recovery},
        figures.recovery,
        "How often an injection in one sector gets that sector's verdict, against its "
        "amplitude. Bars are 68% binomial intervals.",
    )


def _coverage(datasets: Mapping[str, DatasetCalibration]) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            Parameter(parameter),
            tables.count(each.within_68.of),
            *map(check_tables.rate, (each.within_68, each.within_95)),
        ]
        for name, dataset in datasets.items()
        for parameter, each in dataset.coverage.items()
    ]
    titles = ours(parameter="Parameter", mocks="Mocks", in_68="In 68%", in_95="In 95%")
    caption = "Coverage: the share of mocks from the prior whose truth lies in each interval."
    return Table("calibration_coverage", caption, [DATASET, *titles], rows, keys=2, folded=True)
