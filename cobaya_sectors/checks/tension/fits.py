"""The fits behind the tensions. Each is made once, however many pairs and elements need it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any, Self, TypeAlias

from cobaya_sectors import __version__
from cobaya_sectors.catalog.elements import CatalogElement
from cobaya_sectors.catalog.jobs import Job, run_together
from cobaya_sectors.catalog.messages import tracked
from cobaya_sectors.checks.tension.groups import Group, Likelihoods, PartCatalog
from cobaya_sectors.checks.tension.statistics import FORMAT, GroupFit
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.identity import digest
from cobaya_sectors.evidence.record import RunRecord
from cobaya_sectors.files.storage import reading, write_json
from cobaya_sectors.parallel import parallel_map
from cobaya_sectors.parallel.lock import Busy
from cobaya_sectors.theory.full_spectra import FullSpectra

# By key, a fit or the reason why there is none.
Fits: TypeAlias = dict[str, GroupFit | str]

# A variance needs many more draws than ln Z does, so each quick run makes this many effective ones.
_MIN_ESS = 6000
# It takes further seeds until d_G has this error, which leaves about 0.04 in Nσ, or until it has
# made so many calls.
_DIMENSION_ERROR, _CALLS, _MOST_SEEDS = 0.05, 150_000, 40
# One group alone can have a far harder posterior than all the data have. It is then marked.
_MAX_CALLS = 1_000_000
_SECONDS_PER_QUICK_BATCH = 0.5


@dataclass(frozen=True)
class Task:
    """One group of likelihoods under one element."""

    catalog: PartCatalog
    element: CatalogElement
    # Tasks with the same kinds of likelihoods and the same cosmology can share their draws.
    kinds: Group

    @classmethod
    def of(cls, data: Likelihoods, group: Group, element: CatalogElement) -> Self:
        catalog = data.part(group)
        if (sampler := catalog.sampler).name == "Evidence":
            limits: dict[str, Any] = {"max_calls": _MAX_CALLS}
            if data.problem.takes_batches:
                limits["min_ess"] = _MIN_ESS
            # On full spectra, the search behind the ladder of w_smooth takes minutes.
            spectra = any(isinstance(data.problem.labels[label], FullSpectra) for label in group)
            if spectra and any(model.hierarchy for model in element.models):
                limits["fallback"] = False
            catalog = replace(catalog, sampler=replace(sampler, options=limits | sampler.options))
        return cls(catalog, data.seen(group, element), data.kinds(group))

    def key(self) -> str:
        """Equal inputs have equal keys, whichever data set and element they come from."""
        given = self.catalog.model_input(self.catalog.dataset, self.element)
        models = [vars(model).get("fingerprint") for model in self.element.models]
        sampling = vars(self.catalog.sampler), self.catalog.plan.seeds
        return digest([given, models, sampling, __version__])[:24]


def fit_all(
    tasks: Mapping[str, Task], folder: Path | None, fast: bool, progress: bool, workers: int | None
) -> Fits:
    """Make the fits that `folder` lacks. The run folder's plan vouches for the data of the rest."""
    quick = fast and all(task.catalog.sampler.name == "Evidence" for task in tasks.values())
    batches: dict[object, dict[str, Task]] = {}
    for key, task in tasks.items():
        batches.setdefault((task.element.cosmological, task.kinds) if quick else key, {})[key] = (
            task
        )

    def fits_of(batch: dict[str, Task]) -> Fits:
        paths = {key: folder / f"{key}.json" for key in batch} if folder else {}
        found: Fits = {key: _read(path) for key, path in paths.items() if path.exists()}
        for key, fit in _fitted({k: batch[k] for k in batch if k not in found}, folder, quick):
            if folder and not isinstance(fit, str):
                folder.mkdir(exist_ok=True)
                write_json(paths[key], {"format": FORMAT, **fit})
            found[key] = fit
        return found

    seconds = _SECONDS_PER_QUICK_BATCH if quick else math.inf
    made = parallel_map(fits_of, [*batches.values()], seconds=seconds, workers=workers)
    return dict(chain(*(each.items() for each in tracked(made, len(batches), "Fits", progress))))


def _read(path: Path) -> GroupFit:
    with reading(path, "fit", FORMAT, "Delete it, and run again.") as content:
        return GroupFit.from_json(content)


def _fitted(
    batch: Mapping[str, Task], folder: Path | None, quick: bool
) -> Iterator[tuple[str, GroupFit | str]]:
    """A quick run is not worth its chain. A slow one needs the folder, to resume from."""
    jobs: dict[str, Job] = {}
    seeds: Sequence[int] = ()
    for key, task in batch.items():
        seeds = task.catalog.plan.seeds
        try:
            # The key names the data set, which gives each fit random numbers of its own.
            jobs[key] = Job.prepare(task.catalog, key, task.element)
        except InputError as error:
            yield key, str(error).removeprefix(f"{task.catalog.source.where}: ")
    records: dict[str, list[RunRecord]] = {key: [] for key in jobs}
    for seed in chain(seeds, count(max(seeds, default=0) + 1)):
        try:
            made = run_together([*jobs.values()], seed, None if quick else folder)
        except Busy:
            raise
        except InputError as error:
            yield from ((key, str(error).partition(": ")[2]) for key in jobs)
            return
        for key, record in zip([*jobs], made, strict=True):
            records[key].append(record)
            if _finished(records[key], len(seeds), quick):
                del jobs[key]
                yield key, GroupFit.of(records[key])
        if not jobs:
            return


def _finished(records: Sequence[RunRecord], seeds: int, quick: bool) -> bool:
    if records[-1].unresolved or (quick and sum(each.calls or 0 for each in records) > _CALLS):
        return True
    if len(records) < seeds:
        return False
    precise = GroupFit.of(records).d_G_err <= _DIMENSION_ERROR
    return precise or not quick or len(records) >= _MOST_SEEDS
