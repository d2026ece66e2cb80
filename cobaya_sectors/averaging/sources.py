"""The runs in a folder or behind a manifest, with the pattern of each, ready to be averaged.

A folder is one of ours with its plan, or any folder of run records.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, product
from pathlib import Path
from typing import NamedTuple

from cobaya_sectors.averaging import plan as plans
from cobaya_sectors.averaging.plan import DEFAULT_DATASET, Element, Plan, dispute_root, run_root
from cobaya_sectors.averaging.posterior import Priors
from cobaya_sectors.averaging.ranges import Widths, read_widths
from cobaya_sectors.averaging.status import listed
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.record import SUFFIX, RunRecord
from cobaya_sectors.files.storage import beside
from cobaya_sectors.files.text import excerpt
from cobaya_sectors.physics.sectors import SECTORS, pattern_of, switch_name
from cobaya_sectors.samplers import stock

_INPUT = ".input.yaml"
# Bits, with what a spreadsheet adds to keep them text, or to show them as a number. Three zeros
# after a mark are not decimals for certain: the pattern 1000 may be shown as 1,000 or 1.000.
_PATTERN = re.compile(r"""=?['"]*([01]+)(?:[.,](?!000(?!0))0+)?['"]*""")


class ListedRun(NamedTuple):
    # It names its data set and its element.
    record: RunRecord
    # Its output prefix and that output's format. A row of a plain table has neither.
    root: Path | None = None
    format: str | None = None


@dataclass(frozen=True)
class RunSet:
    plan: Plan
    runs: list[ListedRun]
    notes: list[str] = field(default_factory=list)
    widths: Widths = field(default_factory=dict)


class Label(NamedTuple):
    """What one row or record says about its element."""

    element: str
    pattern: str
    weight: float | None
    where: str


def elements_of(labels: Iterable[Label]) -> dict[str, Element]:
    """Make the catalog that these labels describe. All labels of one element must agree."""
    first: dict[str, Label] = {}
    weighed: dict[str, Label] = {}
    for label in labels:
        known = first.setdefault(label.element, label)
        _agree(known, label, "pattern")
        if label.weight is not None:
            _agree(weighed.setdefault(label.element, label), label, "weight")
    patterns = {name: label.pattern for name, label in first.items()}
    models = _models_in_names(patterns)
    weights = {name: label.weight or 0.0 for name, label in weighed.items()}
    return {
        name: Element(pattern, weights.get(name, 1.0), models.get(name, ()))
        for name, pattern in patterns.items()
    }


def _agree(first: Label, second: Label, what: str) -> None:
    if (before := getattr(first, what)) != (now := getattr(second, what)):
        raise InputError(
            f"{second.where}: the {what} of {first.element!r} is {now!r}, "
            f"but {before!r} in {first.where}."
        )


def _models_in_names(patterns: dict[str, str]) -> dict[str, Sequence[str]]:
    """`cpl+ruler` names a model for each sector that is on, if all names are built that way.

    Otherwise the elements that contain a model cannot be told, and no model is named.
    """
    models: dict[str, Sequence[str]] = {}
    sectors = defaultdict(set)
    for name, pattern in patterns.items():
        if on := [k for k, bit in enumerate(pattern) if bit == "1"]:
            models[name] = [part.strip() for part in name.split("+")]
            if len(models[name]) != len(on):
                return {}
            for model, sector in zip(models[name], on, strict=True):
                sectors[model].add(sector)
    return models if all(len(each) == 1 for each in sectors.values()) else {}


def read_patterns(
    cells: Sequence[str], sectors: Sequence[str] | None, where: Callable[[int], str]
) -> tuple[list[str], Sequence[str] | None]:
    """Read the pattern in each cell (empty stays empty), and the sectors that the bits stand for.

    A spreadsheet turns 001 into 1. The zeros come back only where that is certain: the sectors
    are named, and no pattern has kept a leading zero.
    """
    bits = {}
    for cell in dict.fromkeys(filter(None, cells)):
        if not (match := _PATTERN.fullmatch(cell)):
            raise InputError(
                f"{where(cells.index(cell))}: the pattern {excerpt(cell)} must be a 0 or 1 for "
                "each sector, such as 010. If a program read it as a number, save it as text."
            )
        bits[cell] = match[1]
    if not bits:
        return list(cells), sectors
    width = len(sectors) if sectors else max(map(len, bits.values()))
    stripped = may_have_lost_zeros(bits.values())
    for cell, each in bits.items():
        if len(each) > width or (len(each) < width and not (sectors and stripped)):
            place = f"{where(cells.index(cell))}: the pattern {each} has {len(each)} bits, but"
            if sectors:
                raise InputError(f"{place} the sectors are {', '.join(sectors)}.")
            cure = "name the sectors (--sectors) to restore them" if stripped else "restore them"
            raise InputError(
                f"{place} others have {width}. If a spreadsheet dropped leading zeros, {cure}."
            )
    if not sectors and width > len(SECTORS):
        raise InputError(f"{where(0)}: patterns of {width} bits need sector names (--sectors).")
    patterns = [bits[cell].zfill(width) if cell else "" for cell in cells]
    return patterns, sectors or SECTORS[:width]


def may_have_lost_zeros(patterns: Iterable[str]) -> bool:
    return not any(len(each) > 1 and each[0] == "0" for each in patterns)


def check_against_names(labels: Iterable[Label], sectors: Sequence[str]) -> None:
    """000 and 001 without their zeros look like a table of E, unless a model's name tells."""
    # Slow to import, and seldom needed.
    from cobaya_sectors.sectors.registry import MODELS

    for element, pattern, _, where in labels:
        if "1" in pattern and element in MODELS and MODELS[element].sector not in sectors:
            raise InputError(
                f"{where}: {element} is a model of {MODELS[element].sector}, but its pattern "
                f"{pattern} would be taken to be about {', '.join(sectors)}. A spreadsheet may "
                "have dropped leading zeros. Name the sectors (--sectors)."
            )


def switched_sectors(records: Iterable[RunRecord]) -> Sequence[str]:
    """List the sectors that at least one run has switched on, the declared ones last."""
    known, on = dict.fromkeys(SECTORS), set[str]()
    for record in records:
        # Its prior's width tells a declared sector from a parameter such as A_planck.
        known |= dict.fromkeys(record.prior_widths)
        on.update(sector for sector, bit in record.switches.items() if bit)
    return [sector for sector in known if sector in on]


def switched_pattern(record: RunRecord, sectors: Sequence[str], where: str) -> str:
    if not any(sector in record.switches for sector in sectors):
        wanted = ", ".join(map(switch_name, sectors or SECTORS))
        raise InputError(
            f"{where}: the pattern cannot be read from the run's switches ({wanted}). "
            "Give it in the `pattern` column of a manifest, or name other sectors (--sectors)."
        )
    return pattern_of([sector for sector, bit in record.switches.items() if bit], sectors)


def read_folder(folder: Path, sectors: Sequence[str] | None) -> RunSet:
    if not (folder / plans.FILE_NAME).exists():
        return _loose_records(folder, sectors)
    plan = Plan.read(folder)
    if sectors and tuple(sectors) != plan.sectors:
        raise InputError(f"{folder}: its plan fixes the sectors as {', '.join(plan.sectors)}.")
    return _planned_runs(folder, plan)


def disputes(folder: Path, pairs: Iterable[tuple[str, str]]) -> list[ListedRun]:
    """Read the runs of a second sampler that leave these elements of data sets unresolved."""
    roots = (dispute_root(folder, *pair) for pair in pairs)
    saved = (root for root in roots if beside(root, SUFFIX).exists())
    return [ListedRun(RunRecord.read(beside(root, SUFFIX)), root, "record") for root in saved]


def _planned_runs(folder: Path, plan: Plan) -> RunSet:
    runs: list[ListedRun] = []
    unfinished, unplanned = [], []
    # What the pattern prior rules out is never run.
    needed = set(
        compress(plan.elements, Priors.of(plan).needed) if plan.pattern_prior else plan.elements
    )
    for dataset, element in product(plan.datasets, plan.elements):
        place = run_root(folder, dataset, element, 0).parent
        names = os.listdir(place) if place.is_dir() else ()  # noqa: PTH208
        present = {name: place / name for name in names if name.endswith(SUFFIX)}
        for seed in plan.seeds:
            root = run_root(folder, dataset, element, seed)
            if path := present.pop(root.name + SUFFIX, None):
                previous = runs[-1].record if runs else None
                record = _in_its_place(path, dataset, element, seed, previous)
                runs.append(ListedRun(record, root, "record"))
            elif sampler := stock.ended(root):
                record = stock.record_of(root, sampler, dataset, element, seed)
                runs.append(ListedRun(record, root, stock.FORMATS[sampler]))
            elif element in needed:
                unfinished.append(f"{dataset}/{element}/{root.name}")
        if present.pop(dispute_root(folder, dataset, element).name + SUFFIX, None):
            runs += disputes(folder, [(dataset, element)])
        unplanned += [f"{dataset}/{element}/{name}" for name in sorted(present)]
    found = {
        "These planned runs have not finished, and are left out": unfinished,
        "These records are not in the plan, and are left out": unplanned,
    }
    return RunSet(plan, runs, listed(found), read_widths(folder))


def _in_its_place(
    path: Path, dataset: str, element: str, seed: int, previous: RunRecord | None
) -> RunRecord:
    record = RunRecord.read(path)
    for name, planned in (("dataset", dataset), ("element", element), ("seed", seed)):
        if (found := getattr(record, name)) not in (None, planned):
            raise InputError(f"{path}: the record is of the {name} {found!r}, not {planned!r}.")
    # The bulk of a record is the same from run to run: keep one copy of it.
    same = {
        name: value
        for name in ("likelihoods", "priors", "versions")
        if (value := getattr(previous, name, None)) == getattr(record, name)
    }
    # Nothing else holds the record yet, and a copy would cost as much as making it did.
    vars(record).update(same, dataset=dataset, element=element, seed=seed, diagnostics={})
    return record


def _loose_records(folder: Path, sectors: Sequence[str] | None) -> RunSet:
    runs = []
    names: dict[tuple[object, ...], str] = {}
    for path in sorted(folder.rglob(f"*{SUFFIX}")):
        record, root = RunRecord.read(path), Path(str(path).removesuffix(SUFFIX))
        dataset = record.dataset or DEFAULT_DATASET
        # Unnamed runs with the same switches and priors are one element, named after the first.
        kind = (*sorted(record.switches.items()), *sorted(record.prior_widths.items()))
        element = record.element or names.setdefault(kind, root.relative_to(folder).as_posix())
        runs.append(ListedRun(replace(record, dataset=dataset, element=element), root, "record"))
    if not runs:
        raise InputError(
            f"{folder}: holds no {plans.FILE_NAME} and no *{SUFFIX}. "
            "List the runs of other samplers in a manifest."
        )
    sectors = sectors or switched_sectors(run.record for run in runs)
    labels = [
        Label(str(record.element), switched_pattern(record, sectors, str(root)), None, str(root))
        for record, root, _ in runs
    ]
    datasets = list(dict.fromkeys(str(run.record.dataset) for run in runs))
    plan = Plan(sectors=sectors, elements=elements_of(labels), datasets=datasets)
    return RunSet(plan, runs, _runs_without_records(folder))


def _runs_without_records(folder: Path) -> list[str]:
    """With no plan, only its input shows that an element is still missing."""
    others = []
    for path in sorted(folder.rglob(f"*{_INPUT}")):
        root = str(path).removesuffix(_INPUT)
        if not Path(root + SUFFIX).exists():
            if b"Evidence" in path.read_bytes():
                raise InputError(f"{root}: this run has not finished. Resume it, or move it away.")
            others.append(Path(root).relative_to(folder).as_posix())
    return listed({"Other samplers' runs are left out, and need a manifest": others})


class ListedRuns:
    """The runs of a manifest, each read once. One that is listed under two names is refused."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._seen: dict[Path, tuple[ListedRun, str]] = {}

    def read(
        self, root: str, format: str, dataset: str, element: str, seed: int | None, where: str
    ) -> ListedRun:
        # A plain table needs none of the readers, nor what they import.
        from cobaya_sectors.evidence.readers import read_run

        path = (self._folder / Path(root).expanduser()).resolve()
        if path not in self._seen:
            try:
                record = read_run(path, format or None)
            except InputError as error:
                raise InputError(f"{where}: {error}") from None
            # The seed that the run really used says whether it is independent of the others.
            seed = seed if record.seed is None else record.seed
            record = replace(record, dataset=dataset, element=element, seed=seed)
            self._seen[path] = ListedRun(record, path, format or None), where
        run, first = self._seen[path]
        if (run.record.dataset, run.record.element) != (dataset, element):
            raise InputError(
                f"{where}: the run {root} is already {run.record.element!r} on the data set "
                f"{run.record.dataset!r}, in {first}."
            )
        return run


def manifest_notes(runs: Sequence[ListedRun], sectors: Sequence[str]) -> list[str]:
    unswitched, unnamed = [], []
    for record, root, _ in runs:
        if root and not any(sector in record.switches for sector in sectors):
            unswitched.append(str(record.element))
        if "p1" in record.posterior:
            unnamed.append(str(record.element))
    return listed(
        {
            "These runs have no switches, so their patterns could not be checked": unswitched,
            "These runs number their parameters (p1, ...), which are averaged by position": unnamed,
        }
    )
