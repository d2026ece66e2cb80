"""A run folder: where its runs lie, how it is claimed, and how far its runs have come.

A folder is started afresh, resumed, or refused if it holds another run. Nothing here imports
Cobaya.
"""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from itertools import compress, product
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import portalocker

from cobaya_sectors.averaging.plan import FILE_NAME, Plan, run_root
from cobaya_sectors.averaging.posterior import Priors
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.record import SUFFIX, RunRecord
from cobaya_sectors.files.storage import beside
from cobaya_sectors.parallel import on_lead
from cobaya_sectors.parallel.lock import WHOLE, Busy, live_claims, locked
from cobaya_sectors.samplers import stock

# Says how to go on with the run of a saved plan that differs, or says nothing.
Adviser: TypeAlias = Callable[[Plan], str]

GRID = "grid"
# Cobaya holds this file while it runs, and leaves it behind when it is killed.
COBAYA_LOCK = ".input.yaml.locked"
# As Cobaya marks one in its log.
_ERROR = "*ERROR*"
# The end of a log that is searched for its last error.
_TAIL_BYTES = 4000

# All that belongs to a run at the top of its folder. Nothing else there is ever touched.
_RUNS = "runs"
_FROM_EVIDENCES = (
    "summary.json",
    "widths.json",
    "diagnostics.json",
    "report.html",
    "report",
    "averaged",
)
_CALIBRATION = ("calibration.csv", "calibration.json", "calibration")
_FROM_CATALOG = ("robustness.json", "robustness", "tension.json", "tension", *_CALIBRATION, GRID)
_OURS = (*_FROM_EVIDENCES, *_FROM_CATALOG, _RUNS)
_TRASH = ".deleting"
_HASH = re.compile("[0-9a-f]{64}")
_ADVICE = "Choose another folder, or replace it with --force (force=True in Python)."


@dataclass(frozen=True)
class Place:
    """One run in a run folder."""

    folder: Path
    dataset: str
    element: str
    seed: int

    def __str__(self) -> str:
        return f"{self.dataset}/{self.element}/{self.root.name}"

    @property
    def root(self) -> Path:
        return run_root(self.folder, self.dataset, self.element, self.seed)

    @property
    def record(self) -> Path:
        return self.file(SUFFIX)

    @property
    def input(self) -> Path:
        return self.file(".input.yaml")

    @property
    def log(self) -> Path:
        return self.file(".log")

    @property
    def grid_input(self) -> Path:
        return self.folder / GRID / "inputs" / f"{self}.yaml"

    def file(self, suffix: str) -> Path:
        return beside(self.root, suffix)

    def note_failure(self, error: BaseException) -> None:
        with suppress(OSError), self.log.open("a", encoding="utf-8") as log:
            print(_ERROR, " ".join(str(error).split()) or type(error).__name__, file=log)

    def noted_failure(self) -> str:
        """Return the failure that ends the log, or nothing if it ends otherwise."""
        lines = self._log_lines(0) if self.log.exists() else []
        return lines[-1].partition(_ERROR)[2].strip() if lines else ""

    def last_words(self, since: int) -> str:
        """Return the last error after this byte of the log, or else the last line."""
        lines = self._log_lines(since)
        errors = [line.partition(_ERROR)[2] for line in lines]
        # Cobaya frames a traceback with rules.
        said = [line for line in lines + errors if any(map(str.isalpha, line))]
        return said[-1].strip() if said else ""

    def _log_lines(self, since: int) -> list[str]:
        with self.log.open("rb") as file:
            file.seek(max(since, self.log.stat().st_size - _TAIL_BYTES))
            return file.read().decode(errors="replace").splitlines()


def places_of(folder: Path, plan: Plan) -> list[Place]:
    """List the runs as a grid numbers them. The pattern prior may leave elements out."""
    elements = compress(plan.elements, Priors.of(plan).needed)
    return [Place(folder, *each) for each in product(plan.datasets, elements, plan.seeds)]


def held_by_cobaya(lock: Path) -> bool | None:
    """Tell whether a `cobaya-run` holds its lock file, or None if the file system cannot lock."""
    try:
        with lock.open("r+b") as file:
            portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
    except FileNotFoundError:
        return False
    except portalocker.AlreadyLocked:
        return True
    except (portalocker.LockException, OSError):
        return None
    return False


def require_free(lock: Path) -> None:
    """A `cobaya-run` that was started by hand knows nothing of our own lock."""
    if held_by_cobaya(lock):
        raise Busy(f"{str(lock).removesuffix(COBAYA_LOCK)} is in use by a cobaya-run job.")


@contextmanager
def claimed(
    folder: Path, plan: Plan, force: bool, advise: Adviser = lambda saved: ""
) -> Iterator[None]:
    """Lock `folder` for the run of `plan`. With `force`, delete the run that it holds."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. The output must be a folder.")
    with locked(folder):
        on_lead(lambda: _claim(folder, plan, force, advise))
        yield


def discard_results(folder: Path) -> None:
    """What was made from fewer runs must not be shown beside the new ones."""
    _delete(folder / name for name in _FROM_EVIDENCES)


def _claim(folder: Path, plan: Plan, force: bool, advise: Adviser) -> None:
    present = [folder / name for name in _OURS if (folder / name).exists()]
    if resuming := (folder / FILE_NAME).exists() and not force:
        _resume(folder, plan, advise)
    elif not (folder / FILE_NAME).exists():
        # Without a plan, nothing shows that a folder is ours to delete.
        if path := next(filter(Path.is_dir, present), None):
            raise InputError(
                f"{folder} holds a `{path.name}` folder, but no {FILE_NAME}. Use another."
            )
        if present and not force:
            raise InputError(f"{folder} holds the {present[0].name} of other runs. {_ADVICE}")
    for lock in folder.glob(f"{_RUNS}/*/*/*{COBAYA_LOCK}"):
        require_free(lock)
    # What a killed process left half written, or half deleted.
    _delete([folder / _TRASH, *folder.glob(".*.partial"), *folder.glob(f"{_RUNS}/*/*/.*.partial")])
    if not resuming:
        # The runs go at once, so that a kill leaves no record without its chain.
        _delete(path for path in present if path.name != _RUNS)
        if (folder / _RUNS).exists():
            (folder / _RUNS).rename(folder / _TRASH)
            _delete([folder / _TRASH])
        plan.write(folder)


def _resume(folder: Path, plan: Plan, advise: Adviser) -> None:
    """Other thresholds and further seeds change no evidence that the folder has."""
    before = Plan.read(folder)
    more_seeds = set(before.seeds) < set(plan.seeds)
    kept = replace(before, thresholds=plan.thresholds, seeds=(plan if more_seeds else before).seeds)
    saved, wanted = _as_saved(kept), _as_saved(plan)
    if (place := _first_difference(saved, wanted)) is not None:
        raise InputError(f"{folder} holds another run: {place}. {advise(before)}{_ADVICE}")
    if more_seeds and any((folder / name).exists() for name in _CALIBRATION):
        raise InputError(
            f"{folder} holds a calibration, which is tied to the seeds {list(before.seeds)}. "
            f"To add seeds, move {', '.join(_CALIBRATION)} away first."
        )
    if more_seeds or before.limits != plan.limits:
        discard_results(folder)
    if (before, before.model_words) != (plan, plan.model_words):
        plan.write(folder)


def _as_saved(plan: Plan) -> dict[str, Any]:
    """Pass a plan through JSON, with the catalog's entries at the top as users know them."""
    content = json.loads(json.dumps(asdict(plan)))
    catalog = content.pop("catalog")
    return content | catalog


def _delete(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            # Tasks of one array may do this at the same time.
            with suppress(FileNotFoundError):
                shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _first_difference(saved: Any, wanted: Any, keys: tuple[str, ...] = ()) -> str | None:
    if saved == wanted:
        return None
    if isinstance(saved, dict) and isinstance(wanted, dict):
        key = next(key for key in saved | wanted if saved.get(key, ...) != wanted.get(key, ...))
        if key in saved and key in wanted:
            return _first_difference(saved[key], wanted[key], (*keys, key))
        return f"{': '.join((*keys, key))} is {'only' if key in saved else 'not'} in the saved one"
    if _HASH.fullmatch(str(saved)):
        return f"{': '.join(keys)} differs, so a file or an option has been edited"
    return f"{': '.join(keys)} was {saved!r:.80} and is now {wanted!r:.80}"


class State(StrEnum):
    DONE = "done"
    RUNNING = "running"
    # Started, and stopped without a result.
    FAILED = "failed"
    # Not started. It may be waiting in a queue.
    MISSING = "missing"


@dataclass(frozen=True)
class RunStatus:
    number: int
    place: Place
    state: State
    reason: str = ""


def status(output: str | PathLike[str]) -> list[RunStatus]:
    folder = Path(output)
    if not (folder / FILE_NAME).exists():
        raise InputError(f"{folder} is no run folder: it has no {FILE_NAME}.")
    held = {claim.part for claim in live_claims(folder)}
    return [
        RunStatus(number, place, *_state(place, str(number) in held, WHOLE in held))
        for number, place in enumerate(places_of(folder, Plan.read(folder)))
    ]


def _state(place: Place, run_lock: bool, folder_lock: bool) -> tuple[State, str]:
    if place.record.exists():
        try:
            RunRecord.read(place.record)
        except InputError as error:
            return State.FAILED, f"{error} Delete it first."
        return State.DONE, ""
    started = place.input.exists() or place.log.exists()
    if run_lock or (folder_lock and started) or held_by_cobaya(place.file(COBAYA_LOCK)):
        return State.RUNNING, ""
    # After a bare cobaya-run. Ours leaves a log, and then a record or the reason for none.
    if stock.ended(place.root) and not place.log.exists():
        return State.DONE, ""
    if started:
        return State.FAILED, place.noted_failure() or "It was interrupted or killed."
    return State.MISSING, ""
