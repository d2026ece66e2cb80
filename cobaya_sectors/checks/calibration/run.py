"""Calibrating a catalog on this machine's cores, or on the ranks of mpirun."""

import csv
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from cobaya_sectors import __version__
from cobaya_sectors.averaging.plan import FILE_NAME, Plan
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.learning import with_learning
from cobaya_sectors.catalog.messages import naming, tracked
from cobaya_sectors.catalog.run import Study
from cobaya_sectors.catalog.run_folder import GRID, claimed
from cobaya_sectors.catalog.source import DEFAULT, CatalogLike
from cobaya_sectors.checks.calibration.analysis import MockAnalysis
from cobaya_sectors.checks.calibration.criteria import results_of
from cobaya_sectors.checks.calibration.design import (
    AMPLITUDES,
    KINDS,
    MAX_MOCKS,
    PRECISION,
    Design,
    MockOutcome,
    MockRecord,
)
from cobaya_sectors.checks.calibration.saved import (
    FOLDER,
    FORMAT,
    RESULTS,
    TABLE,
    Calibration,
    CalibrationSettings,
    earlier_stages,
    plan_hash,
)
from cobaya_sectors.checks.calibration.tally import Tally
from cobaya_sectors.checks.results import as_text
from cobaya_sectors.errors import InputError
from cobaya_sectors.files.storage import write_json, writing
from cobaya_sectors.options import require_integer
from cobaya_sectors.parallel import on_lead, parallel_map
from cobaya_sectors.parallel.workers import one_thread
from cobaya_sectors.theory.engines import BUILTIN, Engine

_ADVICE = "Choose another folder, or replace the calibration with --force (force=True in Python)."
Folder = str | PathLike[str]
_SECONDS_PER_EVIDENCE = 0.006
_OF_A_RUN = ("runs", "summary.json", GRID)


class Journal:
    """The mocks of a folder, one line each, so that a kill loses only those under way."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._settings = folder / FOLDER / "settings.json"
        self._mocks = folder / FOLDER / "mocks.jsonl"

    def claim(self, settings: Mapping[str, Any], force: bool) -> int:
        """Take the folder, and count the mocks that are done. `force` deletes them first."""
        ours = [self._folder / name for name in (RESULTS, TABLE)]
        if force:
            for path in ours:
                path.unlink(missing_ok=True)
            if self._settings.parent.exists():
                shutil.rmtree(self._settings.parent)
        if self._settings.exists():
            self._require_same(settings)
        else:
            if stray := next(filter(Path.exists, [*ours, self._mocks]), None):
                raise InputError(f"{stray} is there, but not {self._settings}. {_ADVICE}")
            self._settings.parent.mkdir(exist_ok=True)
            write_json(self._settings, settings)
        self._mocks.touch()
        with self._mocks.open("rb") as lines:
            size = sum(len(line) for line in lines if line.endswith(b"\n"))
        # Without the line that a kill cut short.
        os.truncate(self._mocks, size)
        return sum(1 for _ in self.trials())

    def append(self, trial: MockRecord) -> None:
        with writing(self._mocks), self._mocks.open("a", encoding="utf-8") as file:
            file.write(json.dumps(asdict(trial), allow_nan=False) + "\n")

    def trials(self, count: int | None = None) -> Iterator[MockRecord]:
        with self._mocks.open("rb") as lines:
            for index, line in enumerate(islice(lines, count)):
                try:
                    content = json.loads(line)
                    outcomes = {
                        k: MockOutcome(**each) for k, each in content.pop("outcomes").items()
                    }
                    if (trial := MockRecord(outcomes=outcomes, **content)).index != index:
                        raise ValueError(f"it holds mock {trial.index}")
                except (ValueError, KeyError, TypeError, AttributeError) as error:
                    raise InputError(
                        f"{self._mocks}, line {index + 1}: not readable ({error}). Delete the "
                        "lines from there on, and they will be computed again."
                    ) from None
                yield trial

    def write_table(self, sectors: Sequence[str], count: int) -> None:
        """Write the table row by row, and give it its name only when it is whole."""
        partial = self._folder / f".{TABLE}.partial"
        with writing(partial), partial.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(_rows(self.trials(count), sectors))
        partial.replace(self._folder / TABLE)

    def _require_same(self, settings: Mapping[str, Any]) -> None:
        try:
            saved = dict(json.loads(self._settings.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"{self._settings}: not readable ({error}). {_ADVICE}") from None
        for key, wanted in json.loads(json.dumps(settings)).items():
            if saved.get(key) != wanted:
                raise InputError(
                    f"{self._folder} holds another calibration: {key} was {saved.get(key)} and "
                    f"is now {wanted}. {_ADVICE}"
                )


def _rows(trials: Iterable[MockRecord], sectors: Sequence[str]) -> Iterator[list[Any]]:
    yield [
        *("mock", "dataset", "kind", "true_pattern", "true_element", "amplitude"),
        *(f"{name}_{sector}" for name in ("P", "lnB") for sector in sectors),
        *("verdict", "lnZ_err", "doubted_evidences", "set_aside"),
    ]
    for trial in trials:
        for dataset, outcome in trial.outcomes.items():
            numbers = [*outcome.P, *outcome.lnB] or [None] * 2 * len(sectors)
            yield [
                *(trial.index, as_text(dataset), trial.kind, trial.pattern),
                *(as_text(trial.element), trial.amplitude),
                *("nan" if number is None else number for number in numbers),
                *(outcome.verdict, f"{outcome.error:.4f}"),
                *(len(outcome.doubts), int(outcome.set_aside)),
            ]


def calibrate(
    catalog: CatalogLike | Catalog = DEFAULT,
    output: Folder | None = None,
    *,
    mocks: int,
    kinds: str | Iterable[str] = KINDS,
    amplitudes: float | Iterable[float] = AMPLITUDES,
    seed: int = 1,
    precision: float = PRECISION,
    after: Folder | Iterable[Folder] = (),
    force: bool = False,
    progress: bool = False,
    workers: int | None = None,
) -> Calibration:
    """Put mocks through the whole method, on every data set of a catalog.

    Args:
        catalog: A catalog's name, path or content. It must use the builtin engine.
        output: The folder for calibration.json and calibration.csv. Mocks that it holds are kept.
        mocks: The number of mocks in all.
        kinds: Any of `prior`, `null`, `single` and `mixed`.
        amplitudes: The sizes of the injections, in Fisher units.
        seed: The seed of all random numbers.
        precision: The σ(ln Z) of each evidence.
        after: The folders in which earlier stages were calibrated.
        force: Whether to delete the mocks that `output` holds.
        progress: Whether to show a progress bar.
        workers: The number of processes. By default it suits the work and the machine.

    Returns:
        The content of calibration.json.

    Raises:
        InputError: If an argument or the catalog is bad, or `output` holds another calibration.
    """
    require_integer(mocks, "mocks", 1, MAX_MOCKS)
    design = Design.checked(kinds, amplitudes, seed, precision)
    catalog = catalog if isinstance(catalog, Catalog) else Catalog.read(catalog)
    catalog, where = with_learning(catalog, progress, workers), f"{catalog.source.where}: engine"
    if not catalog.learned and Engine.read(catalog.source.content["engine"], where).code != BUILTIN:
        raise InputError(
            f"{where}: calibration takes thousands of evidences, so it needs `engine: builtin`."
        )
    folders = [after] if isinstance(after, str | PathLike) else after
    earlier = earlier_stages(catalog.sectors, map(Path, folders))
    study = Study.check(catalog, progress, workers)
    plan = study.plan
    with naming(catalog.source.where), one_thread("blas"):
        trials = MockAnalysis(study, design)
    stamp = {"format": FORMAT, "plan_hash": plan_hash(plan)}
    settings = CalibrationSettings(
        kinds=list(trials.design.kinds),
        amplitudes=list(design.amplitudes),
        seed=design.seed,
        precision=design.precision,
        thresholds=dict(vars(plan.limits)),
        version=__version__,
    )

    def analysed(index: int) -> MockRecord:
        with naming(f"mock {index}"):
            return trials.run(index)

    def computed(start: int) -> Iterator[MockRecord]:
        todo, seconds = range(start, mocks), _SECONDS_PER_EVIDENCE * len(study.pairs)
        results = parallel_map(analysed, todo, seconds=seconds, workers=workers)
        return tracked(results, len(todo), "Mocks", progress)

    def summarised(done: Iterable[MockRecord]) -> Calibration:
        free, largest = trials.bench.free, design.amplitudes[-1]
        with one_thread("blas"):
            tallies = {
                name: Tally(plan, free, trials.observed(name), largest) for name in plan.datasets
            }
        elements, scaled = len(catalog.elements), trials.truths.scaled_sectors()
        return results_of(
            done, tallies, plan, settings, elements=elements, earlier=earlier, scaled=scaled
        )

    if output is None:
        return summarised(computed(0))
    journal = Journal(folder := Path(output))

    def save() -> Calibration:
        results = summarised(journal.trials(mocks))
        journal.write_table(plan.sectors, mocks)
        write_json(folder / RESULTS, results)
        return results

    with _claimed(folder, plan, force):
        for trial in computed(on_lead(lambda: journal.claim(stamp | settings, force))):
            on_lead(partial(journal.append, trial))
        return on_lead(save)


@contextmanager
def _claimed(folder: Path, plan: Plan, force: bool) -> Iterator[None]:
    """Evidences may have cost weeks on a cluster, so `force` never reaches them from here."""
    has_runs = on_lead(lambda: any((folder / name).exists() for name in _OF_A_RUN))
    before = Plan.read(folder) if has_runs and (folder / FILE_NAME).exists() else plan
    if before.limits != plan.limits or set(before.seeds) < set(plan.seeds):
        raise InputError(f"{folder} was run with other thresholds or seeds. Use `run` on it first.")
    with ExitStack() as stack:
        try:
            stack.enter_context(claimed(folder, plan, force and not has_runs))
        except InputError as error:
            if not (has_runs and "--force" in str(error)):
                raise
            raise InputError(f"{error} That takes `run --force`: calibrate keeps runs.") from None
        yield
