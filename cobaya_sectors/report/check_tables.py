"""The tables of `check` and `calibrate`, which the terminal and the page share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cobaya_sectors.checks.calibration.saved import FAILED, PASSED, DatasetCalibration, Rate
from cobaya_sectors.checks.results import CrossCheck, Robustness, RobustnessRow
from cobaya_sectors.report import wording
from cobaya_sectors.report.document import (
    Cell,
    Column,
    Flag,
    Number,
    Table,
)
from cobaya_sectors.report.tables import (
    DATASET,
    ELEMENT,
    OUTCOME,
    SECTOR,
    count,
    first_few,
    measured,
    named,
    ours,
    outcome,
)

CHOICE = (Column("group", "Test"), Column("choice", "Choice"))
IN_WORDS = Column("in_words", "Choice")
# What denied an injection its verdict, where the name of the condition would not say it.
_OBSTACLES = {
    "supported": "no support",
    "gain": "small gain",
    "predictive": "a failed check",
    "localised": "not localised",
    "range": "low range",
}


def shifts(
    choices: Sequence[RobustnessRow], columns: Mapping[tuple[str, str], str], large: float
) -> Table:
    """List what each choice does to ln B. `columns` has the title of each (sector, data set)."""
    rows: list[list[Cell]] = []
    for row in choices:
        sizes = (shift_of(row, *pair) for pair in columns)
        cells = (measured(x, None, ".2f", signed=True, strong=abs(x or 0) >= large) for x in sizes)
        rows.append([row.group, row.choice, wording.choice_in_words(row), *cells])
    return Table(
        "robustness",
        "The change in each sector's ln B under each choice, for each data set, the largest "
        f"first. Bold marks changes of {large:g} or more.",
        [*CHOICE, IN_WORDS, *(Column("_".join(pair), title) for pair, title in columns.items())],
        rows,
        keys=3,
        folded=True,
    )


class Move(NamedTuple):
    """A choice takes a sector's ln B on a data set to `lnB`, which is a change of `shift`."""

    row: RobustnessRow
    dataset: str
    sector: str
    lnB: float
    shift: float


def largest_moves(found: Robustness) -> Iterator[Move]:
    """Yield each choice with the ln B that it moves most, the largest move first."""
    for row in wording.ranked(found.rows):
        moves = [
            Move(row, name, sector, each.lnB, each.shift)
            for name, sectors in row.datasets.items()
            for sector, each in sectors.items()
            if each.shift is not None
        ]
        if moves:
            yield max(moves, key=lambda move: abs(move.shift))


def cross_check(check: CrossCheck) -> Table:
    rows: list[list[Cell]] = [
        [
            run.dataset,
            run.element,
            Number(run.lnZ, run.lnZ_err),
            Number(run.other_lnZ, run.other_err),
            Number(run.gap),
            Number(run.allowed),
            outcome(run.passed),
        ]
        for run in check.runs
    ]
    titles = ours(lnZ="ln Z", other_lnZ="Other sampler", gap="Gap", allowed="Allowed")
    return Table(
        "cross_check",
        f"The cross-check against an independent sampler, {check.sampler}, "
        f"{outcome(check.passed).text}.",
        [DATASET, ELEMENT, *titles, OUTCOME],
        rows,
        keys=2,
        grouped=False,
    )


def criteria(datasets: Mapping[str, DatasetCalibration]) -> Table:
    rows: list[list[Cell]] = [
        [name, each.name, calibration_status(each.status), each.text]
        for name, dataset in datasets.items()
        for each in dataset.criteria
    ]
    caption = (
        "What the calibration must meet. A criterion is undecided while there are too few mocks."
    )
    columns = [DATASET, *ours(criterion="Criterion"), OUTCOME, *ours(detail="Detail")]
    return Table("calibration_criteria", caption, columns, rows, keys=2)


def p_values(datasets: Mapping[str, DatasetCalibration]) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            sector,
            Number(null.observed, None, ".2f", True),
            count(null.exceeding),
            count(null.of),
            measured(null.p),
        ]
        for name, dataset in datasets.items()
        for sector, null in dataset.null.items()
        if null.observed is not None
    ]
    titles = ours(lnB="Observed ln B", exceeding="Mocks above it", mocks="Null mocks", p="p")
    caption = "The p-value of each ln B: how often mocks of the baseline alone give one as large."
    return Table("calibration_p_values", caption, [DATASET, SECTOR, *titles], rows, keys=2)


def false_positives(datasets: Mapping[str, DatasetCalibration]) -> Table:
    rows: list[list[Cell]] = []
    for name, dataset in datasets.items():
        if (claims := dataset.false_positives).any_verdict.of:
            for sector, each in claims.sectors.items():
                levels = each.weak, each.supported, each.strong, each.verdict
                rows.append([name, sector, *map(rate, levels)])
            anywhere = claims.any_weak, claims.any_supported, claims.any_strong, claims.any_verdict
            rows.append([name, "any sector", *map(rate, anywhere)])
            rows.append([name, "misfit", None, None, None, rate(claims.misfit)])
    caption = (
        "False positives: the share of null mocks in which a sector reaches each level of ln B, "
        "or gets the verdict. Errors are half the 68% binomial interval."
    )
    titles = ours(weak="Weak", supported="Supported", strong="Strong", verdict="Verdict")
    return Table("calibration_false_positives", caption, [DATASET, SECTOR, *titles], rows, keys=2)


def recovery(datasets: Mapping[str, DatasetCalibration]) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            curve.model,
            f"{point.amplitude:g}",
            count(point.verdict.of),
            rate(point.supported),
            rate(point.verdict),
            next((f"{_OBSTACLES.get(k, k)} ({n})" for k, n in point.obstacles.items()), None),
        ]
        for name, dataset in datasets.items()
        for curve in dataset.recovery
        for point in curve.points
    ]
    caption = (
        "Recovery: the share of injections whose sector is supported, and the share that also "
        "meets the verdict's other conditions. The last column has what most often stood in the "
        "way, and on how many mocks."
    )
    titles = ours(
        model="Injected",
        amplitude="Fisher units",
        mocks="Mocks",
        supported="Supported",
        verdict="Verdict",
        obstacle="Commonest miss",
    )
    return Table("calibration_injections", caption, [DATASET, *titles], rows, keys=3)


def confusion(datasets: Mapping[str, DatasetCalibration]) -> Table:
    matrices = {name: dataset.confusion for name, dataset in datasets.items()}
    verdicts = list(dict.fromkeys(name for each in matrices.values() for name in each.verdicts))
    rows: list[list[Cell]] = []
    for name, matrix in matrices.items():
        for truth, counts in zip(matrix.truths, matrix.counts, strict=True):
            told = dict(zip(matrix.verdicts, counts, strict=True))
            numbers = (count(told.get(each, 0)) for each in verdicts)
            rows.append(
                [name, truth, *(n._replace(strong=0 < n.value == max(counts)) for n in numbers)]
            )
    caption = (
        "The confusion matrix: the number of mocks with each verdict, for each truth. Injections "
        "are those of the largest amplitude, and bold marks the commonest verdict."
    )
    columns = [DATASET, *ours(truth="Truth"), *named(verdicts)]
    return Table("calibration_confusion", caption, columns, rows, keys=2)


def choice_notes(rows: Iterable[RobustnessRow]) -> Iterator[str]:
    """Remark on the robustness table's rows. A merged sector has no shift, so its ln B is here."""
    for row in rows:
        merged = [
            f"{each.lnB:+z.2f} for {sector} on {name}"
            for name, by_sector in first_few(row.datasets).items()
            for sector, each in by_sector.items()
            if each.shift is None
        ]
        notes = [
            row.skipped and f"does not apply, as {row.skipped}",
            f"ln B is {', '.join(merged)}" if merged else None,
            row.note,
        ]
        if any(notes):
            yield f"{wording.choice_in_words(row)}: {'; '.join(filter(None, notes))}"


def shift_of(row: RobustnessRow, sector: str, dataset: str) -> float | None:
    result = row.datasets.get(dataset, {}).get(sector)
    return result.shift if result else None


def rate(share: Rate | None) -> Cell:
    if share is None or share.rate is None or share.low is None or share.high is None:
        return None
    return Number(share.rate, (share.high - share.low) / 2)


def calibration_status(word: str) -> Flag:
    good = {PASSED: True, FAILED: False}.get(word)
    return outcome(None) if word == "missing" else Flag(word, good)
