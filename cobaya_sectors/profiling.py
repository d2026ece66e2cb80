"""Profile likelihoods of a catalog's elements: the command's work, and what Python gets back."""

from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cobaya_sectors.averaging import profiles
from cobaya_sectors.averaging.profiles import FORMAT, Profile, Profiles
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.jobs import Job
from cobaya_sectors.catalog.learning import with_learning
from cobaya_sectors.catalog.messages import advising_install, naming, tracked
from cobaya_sectors.catalog.posteriors import (
    Names,
    Posteriors,
    chain_samples,
    chosen,
    element_named,
)
from cobaya_sectors.catalog.run_folder import Place
from cobaya_sectors.catalog.source import CatalogLike
from cobaya_sectors.constraints.profile import identity_of, require_parameter
from cobaya_sectors.constraints.profile import profile as scan
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.build import without_mpi
from cobaya_sectors.evidence.execute import SharedRun, run_evidence, run_family
from cobaya_sectors.evidence.family import family_of, grouped
from cobaya_sectors.evidence.options import Options
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.readers import PosteriorSamples, read_samples
from cobaya_sectors.evidence.record import RunRecord
from cobaya_sectors.files.storage import write_atomically
from cobaya_sectors.parallel import on_lead, parallel_map
from cobaya_sectors.report import constraints, display
from cobaya_sectors.report.document import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Of ln Z, in a run that only has to find the posterior: in batches, and point by point.
_PRECISIONS = (0.02, 0.1)
_SECONDS_EACH = 0.7


class ProfileResult(Profiles):
    """The content of a profile's JSON file, which shows itself as a table of intervals."""

    def __repr__(self) -> str:
        return display.as_text(constraints.profile(self))

    def _repr_html_(self) -> str:
        return display.as_html([constraints.profile(self)])

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(repr(self))

    def figure(self) -> "Figure":
        """Draw the profile over the marginal posterior.

        Returns:
            A Matplotlib figure.
        """
        from cobaya_sectors.report.figures.layout import for_users
        from cobaya_sectors.report.figures.profile import profile as draw

        return for_users(lambda: draw(self))


def profile(
    catalog: CatalogLike | Catalog,
    element: str,
    parameter: str,
    output: str | PathLike[str] | None = None,
    *,
    dataset: str | Iterable[str] | None = None,
    force: bool = False,
    progress: bool = False,
    workers: int | None = None,
) -> ProfileResult:
    """Compute the profile likelihood of a parameter, with its confidence intervals.

    Args:
        catalog: A shipped name, a path, or a mapping with a catalog's keys.
        element: The element's name, such as `cpl` or `cpl+ruler`.
        parameter: A sampled or a derived parameter, such as `wa` or `omegam`.
        output: The folder that gets profiles/ELEMENT/PARAMETER.json and .pdf. Any runs of the
            element there give the posterior. With none, nothing is written.
        dataset: One or several data sets. By default it is all.
        force: Whether to replace a saved profile of other data or priors.
        progress: Whether to show a progress bar.
        workers: The number of local processes, in place of the automatic choice.

    Returns:
        The profile on each data set, as in `found.datasets["union3"].interval95`.

    Raises:
        InputError: If a name is unknown, the catalog is bad, or the folder holds another profile.
    """
    catalog = catalog if isinstance(catalog, Catalog) else Catalog.read(catalog)
    elements = {each.name: each for each in catalog.elements}
    element = element_named(element, elements)
    with advising_install(catalog.source):
        catalog = with_learning(catalog, progress, workers)
        names = chosen("data set", dataset, catalog.datasets)
        jobs = {name: Job.prepare(catalog, name, elements[element]) for name in names}
    problems = {name: Problem.of(job.model) for name, job in jobs.items()}
    for name, problem in problems.items():
        with naming(f"{element} on {name}"):
            require_parameter(problem, parameter)
    folder = None if output is None else Path(output)
    path = folder and profiles.path_of(folder, element, parameter)
    kept = _kept(path, problems) if path and path.exists() and not force else {}

    seeds = catalog.plan.seeds
    saved = {
        name: _finished(problem, [Place(folder, name, element, s) for s in seeds]) if folder else []
        for name, problem in problems.items()
    }
    shared = _shared_runs({name: problems[name] for name in names if not saved[name]})

    def work(name: str) -> Profile:
        with naming(f"the profile of {element} on {name}"), without_mpi():
            runs = [read_samples(place.root) for place in saved[name]]
            runs = runs or [shared.get(name) or _run_alone(problems[name])]
            return scan(problems[name], runs, parameter)

    slow = not all(problem.takes_batches for problem in problems.values())
    done = parallel_map(work, names, seconds=1e3 if slow else _SECONDS_EACH, workers=workers)
    found = dict(zip(names, list(tracked(done, len(names), "Profiles", progress)), strict=True))
    result = ProfileResult(format=FORMAT, element=element, parameter=parameter, datasets=found)
    if path:
        on_lead(lambda: _save(Profiles.from_json(result | {"datasets": kept | found}), path))
    return result


def of_posteriors(posteriors: Posteriors, pairs: list[Names], parameter: str) -> ProfileResult:
    """Profile one element, on each data set of `pairs`, from finished runs."""
    found = {}
    for dataset, element in pairs:
        with naming(f"the profile of {element} on {dataset}"), without_mpi():
            if (model := posteriors.model((dataset, element))) is None:
                raise InputError("it needs the model, and only our own runs leave their input.")
            require_parameter(problem := Problem.of(model), parameter)
            pooled = posteriors.samples(dataset, element)
            run = PosteriorSamples(pooled.names, pooled.points, pooled.weights, dict(pooled.labels))
            found[dataset] = scan(problem, [run], parameter)
    return ProfileResult(format=FORMAT, element=pairs[0][1], parameter=parameter, datasets=found)


def _kept(path: Path, problems: dict[str, Problem]) -> dict[str, Profile]:
    saved = Profiles.read(path).datasets
    for name in saved.keys() & problems.keys():
        if saved[name].identity != identity_of(problems[name]):
            raise InputError(
                f"{path} holds a profile on {name} with other data or priors. Choose another "
                "folder, or replace it with --force (force=True in Python)."
            )
    return saved


def _finished(problem: Problem, places: Iterable[Place]) -> list[Place]:
    """List the finished runs that are of this very model."""
    ours = identity_of(problem)
    return [
        place
        for place in places
        if place.record.exists() and profiles.of_record(RunRecord.read(place.record)) == ours
    ]


def _shared_runs(problems: dict[str, Problem]) -> dict[str, PosteriorSamples]:
    """Sample the posteriors that common draws serve and resolve. Any others go alone."""
    names, found = list(problems), dict[str, SharedRun]()
    options = Options(seed=1, precision=_PRECISIONS[0])
    with suppress(InputError), naming("the profile"), without_mpi():
        for places in grouped(map(family_of, problems.values())):
            family = [names[i] for i in places]
            if len(family) > 1:
                runs = run_family([problems[name] for name in family], [options] * len(family))
                found |= {family[i]: run for i, run in runs.items() if not run.audited.unresolved}
    return {name: chain_samples(run.problem.model, run.chain) for name, run in found.items()}


def _run_alone(problem: Problem) -> PosteriorSamples:
    precision = _PRECISIONS[not problem.takes_batches]
    run = run_evidence(problem.model, {"seed": 1, "precision": precision})
    if run.record.unresolved:
        raise InputError(f"the posterior is unresolved. {run.record.unresolved[0]}")
    return chain_samples(problem.model, run.chain)


def _save(found: Profiles, path: Path) -> None:
    from cobaya_sectors.report.figures.layout import render
    from cobaya_sectors.report.figures.profile import profile as draw

    found.write(path)
    stamp = "MOCK DATA" if any(each.notice for each in found.datasets.values()) else ""
    write_atomically(path.with_suffix(".pdf"), render(Plot("", "", lambda: draw(found)), stamp).pdf)
