"""The posteriors behind a summary: each element's chains, its model, and what they say.

A quick run describes its posterior while its chains are in memory. For any other, that is done
when it is first needed, and kept in the run folder. Cobaya is imported only then.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

import numpy as np

from cobaya_sectors.averaging.aggregate import load
from cobaya_sectors.averaging.constraints import Description, FitResult, information
from cobaya_sectors.averaging.pooled import Pooled, PooledFile, attach, reference_of
from cobaya_sectors.averaging.sources import ListedRun
from cobaya_sectors.averaging.summary import Summary
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.evidence.readers import PosteriorSamples, cobaya_files, read_samples
from cobaya_sectors.evidence.record import RunRecord
from cobaya_sectors.files.storage import beside
from cobaya_sectors.parallel import parallel_map
from cobaya_sectors.weights import effective_size

if TYPE_CHECKING:
    from cobaya.model import Model

    from cobaya_sectors.catalog.jobs import Job
    from cobaya_sectors.evidence.chain import Chain

_Item = TypeVar("_Item")
# The names of a data set and of an element.
Names: TypeAlias = tuple[str, str]
JobOf: TypeAlias = Callable[[str, str], "Job"]
# Building a model and fitting it, on the builtin engine.
_SECONDS_EACH = 0.06
_DIGITS = 9


class Finished(NamedTuple):
    """An element's model on one data set, with a record and samples for each run."""

    model: "Model"
    records: Sequence[RunRecord]
    chains: Sequence[PosteriorSamples]


def connected(items: Iterable[_Item], links: Iterable[tuple[_Item, _Item]]) -> list[list[_Item]]:
    """Group the items that links join, directly or through others. All keep their order."""
    # SciPy's DisjointSet does this too, but importing it would slow every run by 0.1 s.
    groups = {item: frozenset([item]) for item in items}
    for one, other in links:
        merged = groups[one] | groups[other]
        groups |= dict.fromkeys(merged, merged)
    members = defaultdict(list)
    for item, group in groups.items():
        members[group].append(item)
    return list(members.values())


def companions(records: Mapping[Names, Sequence[RunRecord]]) -> list[list[Names]]:
    """Group the pairs that common draws connect. They share any further ones."""
    first: dict[str, Names] = {}
    links = (
        (pair, first.setdefault(label, pair))
        for pair, runs in records.items()
        for run in runs
        for label in run.common_draws
    )
    return connected(sorted(records), links)


def described(group: Sequence[Finished]) -> list[tuple[Pooled, Description]]:
    """Return each of some `companions`' samples, with derived parameters, and what they say."""
    from cobaya_sectors.catalog.messages import naming
    from cobaya_sectors.constraints.element import describe, pooled
    from cobaya_sectors.evidence.build import without_mpi
    from cobaya_sectors.evidence.problem import Problem

    whose = [f"the constraints of {e.records[0].element} on {e.records[0].dataset}" for e in group]
    with naming(whose[0]), without_mpi():
        problems = [Problem.of(each.model) for each in group]
        drawn = pooled(problems, [each.chains for each in group])
    found = []
    for each, problem, samples, name in zip(group, problems, drawn, whose, strict=True):
        known = information(each.records, [1.0] * len(each.records))
        with naming(name), without_mpi():
            found.append((samples, describe(problem, samples, known.mean_lnL)))
    return found


def describe_fresh(
    jobs: Sequence["Job"], records: Sequence[Sequence[RunRecord]], folder: Path | None
) -> dict[Names, Description]:
    """Describe a family's runs whose chains the jobs have collected, just as their files would."""
    job_of = {(job.dataset, job.element.name): job for job in jobs}
    runs, found = dict(zip(job_of, records, strict=True)), {}
    for pairs in companions(runs):
        if any(len(job_of[pair].chains or ()) < len(runs[pair]) for pair in pairs):
            continue
        group = []
        for pair in pairs:
            model, chains = job_of[pair].model, (job_of[pair].chains or {}).values()
            group.append(Finished(model, runs[pair], [chain_samples(model, c) for c in chains]))
        for pair, (samples, description) in zip(pairs, described(group), strict=True):
            found[pair] = description
            if folder is not None:
                lnZ = (record.lnZ for record in runs[pair])
                PooledFile.of(folder, *pair, lnZ).write(samples, description)
    return found


def _without_model(
    records: Sequence[RunRecord], chains: Sequence[PosteriorSamples]
) -> tuple[Pooled, Description]:
    from cobaya_sectors.constraints.intervals import constraints

    samples = Pooled.of(chains, records[0].priors).varied()
    size = effective_size(samples.weights)
    return samples, Description(parameters=constraints(samples), fit=FitResult(), ess=size)


def chain_samples(model: "Model", chain: "Chain") -> PosteriorSamples:
    """Round to the digits of a chain's file, so that a resumed run equals an unbroken one."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (_DIGITS - 1 - np.floor(np.log10(abs(chain.table)))).clip(0, 22)
        columns = dict(zip(chain.names, (np.rint(chain.table * scale) / scale).T, strict=True))
    params = {name: {"latex": label} for name, label in model.parameterization.labels().items()}
    return cobaya_files.samples_of(Path(), columns, {"params": params})


def chosen(
    kind: str,
    given: str | Iterable[str] | None,
    known: Collection[str],
    spelled: Callable[[str], str] = str,
) -> list[str]:
    """Check one name or several. None stands for all."""
    if given is None:
        return list(known)
    names = list(dict.fromkeys(map(spelled, [given] if isinstance(given, str) else given)))
    for name in names or [""]:
        if name not in known:
            raise unknown(kind, name, known)
    return names


def element_named(name: str, known: Collection[str]) -> str:
    """Find an element by its models, in any order."""
    alike = (each for each in known if sorted(each.split("+")) == sorted(str(name).split("+")))
    if (found := name if name in known else next(alike, None)) is None:
        raise unknown("element", name, known)
    return found


@dataclass
class Posteriors:
    summary: Summary
    # The folder or the manifest that has the runs. With none, `job_of` makes them again.
    source: Path | None
    # With none, models are built from the inputs beside the chains.
    job_of: JobOf | None = None

    def samples(self, dataset: str, element: str, fit: bool = True) -> Pooled:
        """Give the samples. Without `fit`, no model is built for their derived parameters."""
        file = self._file(dataset, element)
        return (file and file.samples()) or self._described([(dataset, element)], fit)[0][0]

    def complete(
        self, pairs: Iterable[Names], workers: int | None = None, fit: bool = True
    ) -> bool:
        """Enter what the summary lacks of these elements and their baseline, and tell if it did.

        Without `fit`, no model is built, and only the chains' own parameters are entered.
        """
        datasets = self.summary.datasets
        wanted = dict.fromkeys(pairs)
        wanted |= dict.fromkeys((name, reference_of(datasets[name])) for name, _ in wanted)

        def lacking() -> list[Names]:
            elements = ((pair, datasets[pair[0]].elements[pair[1]]) for pair in wanted)
            return [pair for pair, each in elements if not (each.fit and each.fit.chi2)]

        if not lacking():
            return False
        attach(self.summary, {}, self._folder)
        missing = lacking()
        if missing and self.source:
            # Once, and not in every worker.
            self._companions  # noqa: B018
        by_group = defaultdict(list)
        for pair in missing:
            by_group[self._group_of(pair, fit)].append(pair)

        def work(pairs: list[Names]) -> list[tuple[Names, Description]]:
            return [*zip(pairs, (each for _, each in self._described(pairs, fit)), strict=True)]

        seconds = _SECONDS_EACH * len(missing) / len(by_group) if fit and missing else 0.0
        found = parallel_map(work, [*by_group.values()], seconds=seconds, workers=workers)
        attach(self.summary, {pair: each for group in found for pair, each in group})
        return True

    @cached_property
    def _folder(self) -> Path | None:
        return self.source if self.source and (self.source / "runs").is_dir() else None

    def _file(self, dataset: str, element: str) -> PooledFile | None:
        runs = self.summary.datasets[dataset].elements[element].runs
        lnZ = (run.lnZ for run in runs)
        return PooledFile.of(self._folder, dataset, element, lnZ) if self._folder else None

    @cached_property
    def _listed(self) -> dict[tuple[object, ...], ListedRun]:
        runs = load(self.source).runs if self.source else []
        return {(run.record.dataset, run.record.element, run.record.lnZ): run for run in runs}

    def _runs(self, pair: Names) -> list[ListedRun]:
        told = self.summary.datasets[pair[0]].elements[pair[1]].runs
        listed = [self._listed.get((*pair, run.lnZ)) for run in told]
        runs = [run for run in listed if run and run.root and run.root.name != "dispute"]
        if None in listed or not runs:
            raise InputError(
                f"{self.source} lacks the runs of {pair[1]} on {pair[0]} that the summary names, "
                "or lists them without their `root`."
            )
        return runs

    @cached_property
    def _companions(self) -> dict[Names, tuple[Names, ...]]:
        records = defaultdict(list)
        for run in self._listed.values():
            # The model of any other run cannot be built.
            if run.root and beside(run.root, ".input.yaml").exists():
                records[str(run.record.dataset), str(run.record.element)].append(run.record)
        return {pair: tuple(group) for group in companions(records) for pair in group}

    def _group_of(self, pair: Names, fit: bool) -> tuple[Names, ...]:
        return self._companions.get(pair, (pair,)) if fit and self.source else (pair,)

    def _described(self, pairs: list[Names], fit: bool) -> list[tuple[Pooled, Description]]:
        """Describe pairs of one group. All its members take part, as they do in a fresh run."""
        if self.source is None:
            return [self._run_again(pair) for pair in pairs]
        runs = {pair: self._runs(pair) for pair in self._group_of(pairs[0], fit)}
        records = {pair: [run.record for run in own] for pair, own in runs.items()}
        chains = {
            pair: [read_samples(str(run.root), run.format) for run in own]
            for pair, own in runs.items()
        }
        group = {
            pair: Finished(model, records[pair], chains[pair])
            for pair in runs
            if fit and (model := self.model(pair))
        }
        found = dict(zip(group, described([*group.values()]), strict=True)) if group else {}
        for pair in found:
            if file := self._file(*pair):
                # A folder that may only be read gives the same results, more slowly.
                with suppress(PermissionError):
                    file.write(*found[pair])
        for pair in pairs:
            if pair not in found:
                found[pair] = _without_model(records[pair], chains[pair])
            # The summaries of earlier releases lack these.
            if not self.summary.datasets[pair[0]].elements[pair[1]].fit:
                found[pair][1].fit.update(information(records[pair], [1.0] * len(records[pair])))
        return [found[pair] for pair in pairs]

    def _run_again(self, pair: Names) -> tuple[Pooled, Description]:
        from cobaya_sectors.catalog.run_folder import Place

        if self.job_of is None:
            raise InputError("this result has no runs behind it. Give `run` an `output` folder.")
        job = self.job_of(*pair)
        seeds = job.catalog.plan.seeds
        with TemporaryDirectory() as scratch:
            records = [job.run(seed, Path(scratch)) for seed in seeds]
            chains = [read_samples(Place(Path(scratch), *pair, seed).root) for seed in seeds]
        return described([Finished(job.model, records, chains)])[0]

    def model(self, pair: Names) -> "Model | None":
        """Give None for a run that is not ours, as its input may need what is not installed."""
        if self.job_of:
            return self.job_of(*pair).model
        run = self._runs(pair)[0]
        assert run.root is not None
        if run.format != "record" or not (path := beside(run.root, ".input.yaml")).exists():
            return None
        from cobaya.yaml import yaml_load_file

        from cobaya_sectors.catalog.messages import naming
        from cobaya_sectors.evidence.build import build_model, without_mpi
        from cobaya_sectors.evidence.readers.cobaya_model import require_chain_of

        with naming(f"the best fit of {pair[1]} on {pair[0]}"), without_mpi():
            model = build_model(dict(yaml_load_file(str(path))))
            chain = cobaya_files.read_chain(beside(run.root, ".1.txt"))
            require_chain_of(model, run.root, cobaya_files.read_info(run.root), chain)
        return model
