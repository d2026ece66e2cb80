"""Checking every input of a catalog, and running it on this machine's cores or on MPI ranks."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain, product
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

from cobaya_sectors.averaging.aggregate import summarise
from cobaya_sectors.averaging.constraints import Description
from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.averaging.pooled import attach
from cobaya_sectors.averaging.ranges import read_widths
from cobaya_sectors.averaging.sources import disputes
from cobaya_sectors.averaging.summary import Summary
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.elements import CatalogElement
from cobaya_sectors.catalog.jobs import Job, run_if_shared
from cobaya_sectors.catalog.learning import describe_learned, with_learning
from cobaya_sectors.catalog.messages import advising_install, naming, tracked
from cobaya_sectors.catalog.posteriors import Names, Posteriors, describe_fresh
from cobaya_sectors.catalog.run_folder import claimed, discard_results, places_of
from cobaya_sectors.catalog.source import DEFAULT, CatalogLike, absolute, shipped_names
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.family import grouped
from cobaya_sectors.evidence.identity import plain
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.record import RunRecord
from cobaya_sectors.parallel import on_lead, parallel_map
from cobaya_sectors.parallel.workers import one_thread

Pair: TypeAlias = tuple[str, CatalogElement]
# A family, and the seeds to run.
_Work: TypeAlias = tuple[list[Pair], Sequence[int]]
_Described: TypeAlias = dict[Names, Description]

# Forked workers inherit these models, and the data that building them has read.
_KEPT = 128
# Quick runs cost less than their model, so this many of its seeds stay together.
_SEEDS_TOGETHER = 4
# The rough costs on the builtin engine, which decide how many workers are worth starting.
_SECONDS_TO_BUILD = _SECONDS_PER_FAST_EVIDENCE = 0.03


@dataclass(frozen=True)
class Study:
    catalog: Catalog
    plan: Plan
    pairs: list[Pair]
    # Whether the likelihoods take batches, so that an evidence costs a fraction of a second.
    fast: bool
    kept: dict[tuple[str, str], Job]
    # The fingerprints of the pairs' models, by the names of the data set and the element.
    fingerprints: dict[tuple[str, str], str]
    # The pairs that may share draws. Any other is a family of its own.
    families: list[list[Pair]]

    @classmethod
    def check(
        cls,
        given: CatalogLike | Catalog,
        progress: bool = False,
        workers: int | None = None,
        only: Collection[str] = (),
    ) -> Self:
        """Build every model, so that bad input fails before anything is written or deleted.

        If `only` names elements, the pairs are theirs and the first's. The plan stays whole.
        """
        catalog = given if isinstance(given, Catalog) else Catalog.read(given)
        with advising_install(catalog.source):
            return cls._checked(with_learning(catalog, progress, workers), progress, workers, only)

    @classmethod
    def _checked(
        cls, catalog: Catalog, progress: bool, workers: int | None, only: Collection[str]
    ) -> Self:
        source = catalog.source
        with naming(source.where):
            packages_path = absolute(source.content["packages_path"], source.folder)
            catalog.sampler.require_installed(source.folder, packages_path)
        first, *others = catalog.elements
        elements = [first, *(each for each in others if each.name in only or not only)]
        pairs = [(dataset, element) for element in elements for dataset in catalog.datasets]
        kept: dict[tuple[str, str], Job] = {}
        data, fingerprints, families, fast = {}, {}, [], True
        with one_thread("blas"):
            for dataset, element in pairs[: max(_KEPT, len(catalog.datasets))]:
                if dataset in data and not fast:
                    break
                problem = Problem.of((job := Job.prepare(catalog, dataset, element)).model)
                data[dataset] = problem.likelihoods
                fingerprints[dataset, element.name] = problem.fingerprint
                families.append(job.family)
                fast = fast and problem.takes_batches
                # A Boltzmann code with Planck's data can take a gigabyte.
                if fast and len(kept) < _KEPT:
                    kept[dataset, element.name] = job

        def checked(pair: Pair) -> tuple[str, str | None, bool]:
            problem = Problem.of((job := Job.prepare(catalog, *pair)).model)
            return problem.fingerprint, job.family, problem.takes_batches

        rest, seconds = pairs[len(fingerprints) :], _SECONDS_TO_BUILD if fast else math.inf
        checks = parallel_map(checked, rest, seconds=seconds, workers=workers)
        for (fingerprint, family, batched), (dataset, element) in zip(
            tracked(checks, len(rest), "Checking", progress), rest, strict=True
        ):
            fingerprints[dataset, element.name] = fingerprint
            families.append(family)
            fast = fast and batched
        plan = replace(catalog.plan, catalog=_resolved(catalog, data))
        related = [[pairs[i] for i in places] for places in grouped(families)]
        return cls(catalog, plan, pairs, fast, kept, fingerprints, related)

    @property
    def costliest_first(self) -> list[list[Pair]]:
        """Return the families, in the order that lets workers end together."""
        return sorted(self.families, key=lambda f: -sum(len(m.params) for m in f[0][1].models))

    def claim(self, folder: Path | None, force: bool) -> AbstractContextManager[None]:
        """Lock the folder, if there is one, for this study. With `force`, delete its run."""
        advise = partial(_base_that_resumes, self.catalog)
        return nullcontext() if folder is None else claimed(folder, self.plan, force, advise)

    def job(self, dataset: str, element: CatalogElement) -> Job:
        return self.kept.get((dataset, element.name)) or Job.prepare(self.catalog, dataset, element)

    @property
    def names(self) -> list[Names]:
        return [(dataset, element.name) for dataset, element in self.pairs]

    def posteriors(self, summary: Summary, folder: Path | None) -> Posteriors:
        elements = {element.name: element for element in self.catalog.elements}
        return Posteriors(summary, folder, lambda dataset, name: self.job(dataset, elements[name]))


def _base_that_resumes(catalog: Catalog, saved: Plan) -> str:
    """Name the `base` that gives a saved run's models and data, which were once the defaults."""

    def gives_saved(other: Catalog) -> bool:
        data = {name: set(each) for name, each in saved.catalog.get("data", {}).items()}
        return (
            other.plan.elements == saved.elements
            and {name: set(each) for name, each in other.datasets.items()} == data
            and plain(asdict(other.sampler)) == saved.catalog.get("sampler")
        )

    for base in () if gives_saved(catalog) else shipped_names():
        with suppress(InputError):
            if gives_saved(Catalog.read(catalog.source.on_base(base))):
                return (
                    f"To go on with it, add the line `base: {base}` to your catalog, or give "
                    f"`{base}` if you wrote none. "
                )
    return ""


def _resolved(catalog: Catalog, data: dict[str, Any]) -> dict[str, Any]:
    """Return what decides the evidences, for telling one run from another."""
    models = {
        alternative.label: {"class": alternative.model.name, **asdict(alternative.model)}
        for element in catalog.elements
        for alternative in element.alternatives
    }
    return plain(
        {
            "models": models,
            "params": catalog.overrides.params,
            "prior": catalog.overrides.prior,
            "engine": catalog.source.content["engine"],
            "sampler": asdict(catalog.sampler),
            "data": data,
        }
        | ({"declare": catalog.declared} if catalog.declared else {})
        | ({"learned": describe_learned(catalog)} if catalog.learned else {})
    )


def run(
    catalog: CatalogLike | Catalog = DEFAULT,
    output: str | PathLike[str] | None = None,
    *,
    force: bool = False,
    progress: bool = False,
    workers: int | None = None,
) -> Summary:
    """Do what `cobaya_sectors.run` does, without the diagnostics and the report."""
    study = Study.check(catalog, progress, workers)
    folder = None if output is None else Path(output)
    with study.claim(folder, force):
        return evidences(study, folder, progress, workers)


def evidences(study: Study, folder: Path | None, progress: bool, workers: int | None) -> Summary:
    """Run what the claimed `folder` still lacks, and save the summary there."""
    plan = study.plan
    if folder is not None:
        on_lead(lambda: _discard_if_unfinished(folder, study))
    quick = study.fast and study.catalog.sampler.name == "Evidence"
    step = _SEEDS_TOGETHER if quick else 1
    groups = [plan.seeds[start : start + step] for start in range(0, len(plan.seeds), step)]
    work: list[_Work] = [*product(study.costliest_first if quick else study.families, groups)]
    described: _Described = {}
    count = len(study.pairs) * len(plan.seeds)

    def all_records() -> Iterator[RunRecord]:
        seconds = _SECONDS_PER_FAST_EVIDENCE * count / len(work) if quick else math.inf
        task, alone = partial(_run_family, study, folder, quick), list[_Work]()
        # A family that can share nothing is slow, so its members are then spread over the workers.
        for items, each in ((work, seconds), (alone, math.inf)):
            for records, found, left in parallel_map(task, items, seconds=each, workers=workers):
                described.update(found)
                alone += left
                yield from records

    records = [*_sharing_data(tracked(all_records(), count, "Evidences", progress))]
    if folder is not None:
        records += [each.record for each in disputes(folder, product(plan.datasets, plan.elements))]
    order = {pair: i for i, pair in enumerate(product(plan.datasets, plan.elements))}
    records.sort(key=lambda record: order[str(record.dataset), str(record.element)])
    summary = summarise(plan, records, widths=on_lead(lambda: read_widths(folder)))
    attach(summary, described, folder)
    if folder is not None:
        if quick:
            study.posteriors(summary, folder).complete(study.names, workers)
        on_lead(lambda: summary.write(folder, force=True))
    return summary


def _run_family(
    study: Study, folder: Path | None, quick: bool, work: _Work
) -> tuple[list[RunRecord], _Described, list[_Work]]:
    """Return the records, what their chains say, and the work of members that must go alone."""
    (pairs, seeds), total = work, len(study.plan.seeds)
    whole = quick and len(seeds) == total
    jobs = [replace(study.job(*pair), chains={} if whole else None) for pair in pairs]
    done = [run_if_shared(jobs, seed, folder) for seed in seeds]
    left = [seed for seed, records in zip(seeds, done, strict=True) if not records]
    found = describe_fresh(jobs, [*zip(*done, strict=True)], folder) if whole and not left else {}
    records = [replace(record, diagnostics={}) for record in chain(*done)]
    return records, found, [([pair], left) for pair in pairs if left]


def _discard_if_unfinished(folder: Path, study: Study) -> None:
    if not all(place.record.exists() for place in places_of(folder, study.plan)):
        discard_results(folder)


def _sharing_data(records: Iterable[RunRecord]) -> Iterator[RunRecord]:
    """The description of the data is the bulk of a record: keep one copy of it."""
    first: dict[str | None, Any] = {}
    for record in records:
        shared = first.setdefault(record.dataset, record.likelihoods)
        yield replace(record, likelihoods=shared) if shared == record.likelihoods else record
