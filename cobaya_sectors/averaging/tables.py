"""What users write for averaging: tables of evidences, manifests, pattern priors and weights.

A manifest is a table with a run's `root` in place of its ln Z. Either may be text in columns, or a
list of mappings in YAML or Python.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias
from unicodedata import normalize

import numpy as np

from cobaya_sectors.averaging import sources
from cobaya_sectors.averaging.plan import DEFAULT_DATASET, Plan
from cobaya_sectors.averaging.sources import Label, ListedRun, ListedRuns, RunSet
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.evidence.record import RunRecord
from cobaya_sectors.files.tables import Columns, DataTable, positions, read_table, refuse_misspelt
from cobaya_sectors.files.text import parse_numbers, suffix_of
from cobaya_sectors.files.yaml import read_yaml

_YAML_SUFFIXES = (".yaml", ".yml", ".json")
_LISTS = ("runs", "elements", "evidences", "rows")
_SETTINGS = ("sectors", "pattern_prior")
_CATALOG_KEYS = {"sectors", "datasets", "likelihood"}
_LN_Z = ("lnZ", "logZ", "ln(Z)", "log(Z)", "ln_evidence", "log_evidence")
_COLUMNS = {
    "element": ("element", "model", "name"),
    "pattern": ("pattern",),
    "lnZ": _LN_Z,
    "lnZ_err": (
        *(f"{name}_{word}" for name in _LN_Z for word in ("err", "error")),
        *("sigma_lnZ", "sigma_logZ", "err", "error"),
    ),
    "root": ("root", "prefix"),
    "format": ("format",),
    "dataset": ("dataset", "datasets", "data"),
    "seed": ("seed", "seeds"),
    "sampler": ("sampler",),
    "weight": ("weight", "weights"),
}
_REQUIRED = {"element": _COLUMNS["element"], "lnZ or root": (*_LN_Z, *_COLUMNS["root"])}
UNNAMED_SAMPLER = "unnamed"
_NUMBER_COLUMNS = {
    "name": ("pattern", "sector", "element", "name"),
    "value": ("prior", "probability", "p", "weight", "value"),
}
# A mapping, or a file that holds one.
Numbers: TypeAlias = Mapping[str, float] | str | PathLike[str]


class _Entries(DataTable):
    def where(self, row: int) -> str:
        return f"{self.path}, entry {row + 1}"


def _read_entries(path: Path, columns: Columns) -> tuple[DataTable, dict[str, Any]]:
    """Read the table in a YAML file, and the settings beside it. Every scalar is read as text."""
    content, settings = read_yaml(path, strings=True), {}
    if isinstance(content, dict):
        keys = {str(key).lower(): key for key in content}
        if name := next((name for name in _LISTS if name in keys), None):
            if stray := keys.keys() - {name, *_SETTINGS}:
                raise unknown("key", keys[min(stray)], [name, *_SETTINGS], str(path))
            settings = {key: content[keys[key]] for key in _SETTINGS if key in keys}
            content = content[keys[name]]
        elif not _CATALOG_KEYS.isdisjoint(keys):
            raise InputError(
                f"{path} looks like a catalog, and holds no results. Give the folder of its run, "
                "or list your runs under `runs:`."
            )
    if isinstance(content, dict) and all(isinstance(each, dict) for each in content.values()):
        content = [{"element": name, **each} for name, each in content.items()]
    if not isinstance(content, list):
        raise InputError(
            f"{path}: expected a list of runs, each such as "
            "`- {element: cpl, pattern: '100', lnZ: -724.7, lnZ_err: 0.3}`, alone or under `runs:`."
        )
    return _table_of(content, columns, path), settings


def _table_of(entries: Iterable[Any], columns: Columns, path: Path) -> DataTable:
    rows = list(entries)
    if not rows:
        raise InputError(f"{path}: there are no entries.")
    cells: dict[str, list[str]] = {}
    layouts: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row, entry in enumerate(rows):
        where = f"{path}, entry {row + 1}"
        if not isinstance(entry, Mapping):
            raise InputError(f"{where}: expected a mapping with the keys {', '.join(columns)}.")
        if (keys := tuple(entry)) not in layouts:
            layouts[keys] = _layout(keys, columns, where)
        for name, key in layouts[keys].items():
            if isinstance(value := entry[key], list | dict):
                raise InputError(f"{where}: {key} must be one value. Give each run its own entry.")
            if name not in cells:
                cells[name] = [""] * len(rows)
            # A data frame marks an empty cell with NaN, which alone differs from itself.
            if value is not None and value == value:
                cells[name][row] = str(value).strip()
    return _Entries(path, list(range(len(rows))), {name: name for name in cells}, cells)


def _layout(keys: tuple[Any, ...], columns: Columns, where: str) -> dict[str, Any]:
    """Find the key that holds each column."""
    spelled = [str(key) for key in keys]
    layout = {}
    for name, spellings in columns.items():
        found = positions(spelled, spellings)
        if len(found) > 1:
            raise InputError(f"{where}: {name} is given twice.")
        if found:
            layout[name] = keys[found[0]]
    others = [str(key) for key in keys if key not in layout.values()]
    refuse_misspelt(others, [name for name in columns if name not in layout], where)
    return layout


def sector_names(given: str | Sequence[str] | None) -> list[str] | None:
    """Read sector names from a list, or from text with commas between the names."""
    if given is None:
        return None
    parts = [given] if isinstance(given, str) else given
    return [name.strip() for part in parts for name in str(part).split(",")]


def assignments(words: Sequence[str], option: str) -> dict[str, float]:
    """Read numbers by name from words such as `E=0.3,rd=0.5`."""
    pairs = [item.rpartition("=") for word in words for item in re.split(r",(?=[^=]*=)", word)]
    for name, _, value in pairs:
        if not name:
            raise InputError(f"{option}: expected NAME=NUMBER, not {value!r}.")
    return _parsed([(name.strip(), value.strip()) for name, _, value in pairs], option)


def assignments_or_file(words: Sequence[str] | None, option: str) -> Numbers | None:
    if words and len(words) == 1 and "=" not in Path(words[0]).name:
        return words[0]
    return assignments(words, option) if words else None


def read_numbers(given: Numbers) -> Mapping[str, float]:
    if isinstance(given, Mapping):
        return given
    path = Path(given)
    if suffix_of(path) in _YAML_SUFFIXES:
        return _numbers_by_name(read_yaml(path, strings=True), str(path))
    table = read_table(path, _NUMBER_COLUMNS)
    return _once_each(
        zip(table.text("name"), table.numbers("value").tolist(), strict=True), str(path)
    )


def _numbers_by_name(content: Any, where: str) -> dict[str, float]:
    """Parse YAML that was read as text, so that the key 010 is still 010."""
    if not isinstance(content, dict):
        raise InputError(f"{where}: expected lines of the form `name: number`.")
    return _parsed([(str(name), str(value)) for name, value in content.items()], where)


def _parsed(pairs: list[tuple[str, str]], where: str) -> dict[str, float]:
    names, cells = [name for name, _ in pairs], [cell for _, cell in pairs]
    values = parse_numbers(cells, lambda k: f"{where}: {names[k]}", decimal_comma=False)
    return _once_each(zip(names, values.tolist(), strict=True), where)


def _once_each(pairs: Iterable[tuple[str, float]], where: str) -> dict[str, float]:
    numbers = {}
    for name, value in pairs:
        if not name:
            raise InputError(f"{where}: the number {value:g} has no name.")
        if name in numbers:
            raise InputError(f"{where}: {name!r} is given twice.")
        numbers[name] = value
    return numbers


def read_listing(path: Path, sectors: Sequence[str] | None) -> RunSet:
    if suffix_of(path) not in _YAML_SUFFIXES:
        table = read_table(path, _REQUIRED, _COLUMNS)
        refuse_misspelt(table.unread, [name for name in _COLUMNS if name not in table], str(path))
        source = _source(table, sectors)
        # A lone column under our own name leaves nothing to choose.
        if "lnZ_err" in table and (table.unread or table.header("lnZ_err") != "lnZ_err"):
            source.notes.append(f"{path.name}: {table.taken('lnZ', 'lnZ_err')}.")
        return source
    table, settings = _read_entries(path, _COLUMNS)
    source = _source(table, sectors or sector_names(settings.get("sectors")))
    if settings.get("pattern_prior") is None:
        return source
    prior = _numbers_by_name(settings["pattern_prior"], f"{path}: pattern_prior")
    return replace(source, plan=replace(source.plan, pattern_prior=prior))


def read_rows(rows: Iterable[Mapping[str, Any]], sectors: Sequence[str] | None) -> RunSet:
    """Read rows given in Python. A relative `root` starts from the working directory."""
    return _source(_table_of(rows, _COLUMNS, Path("rows")), sectors)


def _source(table: DataTable, named: Sequence[str] | None) -> RunSet:
    patterns, sectors = sources.read_patterns(table.text("pattern"), named, table.where)
    weights = _numbers(table, "weight", non_negative=True)
    runs = _runs(table)
    sectors = sectors or sources.switched_sectors(run.record for run in runs)
    labels = []
    for row, (run, pattern, weight) in enumerate(zip(runs, patterns, weights, strict=True)):
        where = table.where(row)
        if not (pattern or run.root):
            raise InputError(f"{where}: the pattern is missing.")
        pattern = pattern or sources.switched_pattern(run.record, sectors, where)
        labels.append(Label(str(run.record.element), pattern, weight, where))
    datasets = list(dict.fromkeys(str(run.record.dataset) for run in runs))
    plan = Plan(sectors=sectors, elements=sources.elements_of(labels), datasets=datasets)
    notes = sources.manifest_notes(runs, sectors)
    if not named and patterns[0] and sources.may_have_lost_zeros(patterns):
        sources.check_against_names(labels, sectors)
        notes.append(
            f"The patterns are taken to be about {', '.join(sectors)}. If a spreadsheet dropped "
            "their leading zeros, name the sectors."
        )
    return RunSet(plan, runs, notes)


def _runs(table: DataTable) -> list[ListedRun]:
    datasets = _filled(table, "dataset") if any(table.text("dataset")) else None
    columns = zip(
        _filled(table, "element"),
        datasets or [DEFAULT_DATASET] * len(table),
        _seeds(table),
        table.text("sampler"),
        _numbers(table, "lnZ"),
        _numbers(table, "lnZ_err", non_negative=True),
        table.text("root"),
        table.text("format"),
        strict=True,
    )
    runs, listed = [], ListedRuns(table.path.parent)
    for row, (element, dataset, seed, sampler, lnZ, error, root, format) in enumerate(columns):
        if lnZ is not None and error is not None:
            record = RunRecord(
                lnZ=lnZ,
                lnZ_err=error,
                sampler=sampler or UNNAMED_SAMPLER,
                seed=seed,
                dataset=dataset,
                element=element,
            )
            runs.append(ListedRun(record))
        elif root and lnZ is None and error is None:
            runs.append(listed.read(root, format, dataset, element, seed, table.where(row)))
        else:
            raise InputError(
                f"{table.where(row)}: {'lnZ' if lnZ is None else 'lnZ_err'} is missing. "
                "A run needs lnZ and lnZ_err, or else a root."
            )
    return runs


def _filled(table: DataTable, name: str) -> list[str]:
    cells = table.text(name)
    if "" in cells:
        raise InputError(f"{table.where(cells.index(''))}: the {name} is missing.")
    # Two spellings of one name would silently become two elements, and change the prior.
    spellings: dict[str, str] = {}
    for cell in dict.fromkeys(cells):
        if (first := spellings.setdefault(normalize("NFKC", cell).casefold(), cell)) != cell:
            raise InputError(
                f"{table.where(cells.index(cell))}: the {name} is spelled {cell!a}, but "
                f"{first!a} in {table.where(cells.index(first))}."
            )
    return cells


def _numbers(table: DataTable, name: str, non_negative: bool = False) -> list[float | None]:
    if name not in table:
        return [None] * len(table)
    values = table.numbers(name, empty=np.nan)
    if non_negative and (values < 0).any():
        raise InputError(f"{table.where(int(np.argmax(values < 0)))}: {name} is negative.")
    return np.where(np.isnan(values), np.array(None), values).tolist()


def _seeds(table: DataTable) -> list[int | None]:
    seeds: list[int | None] = []
    for row, (cell, value) in enumerate(
        zip(table.text("seed"), _numbers(table, "seed"), strict=True)
    ):
        if value is not None and not value.is_integer():
            raise InputError(f"{table.where(row)}: the seed {cell} is not a whole number.")
        # From the text where possible, as a float drops the last digits of a 64-bit seed.
        seeds.append(None if value is None else int(cell if cell.isdecimal() else value))
    return seeds
