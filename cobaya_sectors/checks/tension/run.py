"""`cobaya-sectors tension` from Python: which groups to compare, and the result."""

from collections.abc import Collection, Iterable, Sequence
from os import PathLike
from pathlib import Path

from cobaya_sectors import __version__
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.elements import CatalogElement
from cobaya_sectors.catalog.messages import naming
from cobaya_sectors.catalog.run import Study
from cobaya_sectors.catalog.source import DEFAULT, CatalogLike, known_spelling
from cobaya_sectors.checks.tension.fits import Fits, Task, fit_all
from cobaya_sectors.checks.tension.groups import (
    Group,
    GroupLike,
    Likelihoods,
    pairs_in,
)
from cobaya_sectors.checks.tension.statistics import (
    FILE_NAME,
    FOLDER,
    FORMAT,
    Tensions,
    compare,
    usable,
)
from cobaya_sectors.data.descriptions import forecast_notice
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.files.storage import write_json
from cobaya_sectors.parallel import on_lead


def tension(
    catalog: CatalogLike | Catalog = DEFAULT,
    output: str | PathLike[str] | None = None,
    *,
    between: Sequence[GroupLike] | None = None,
    dataset: str | Collection[str] = (),
    element: str | Collection[str] = (),
    force: bool = False,
    progress: bool = False,
    workers: int | None = None,
) -> Tensions:
    """Measure the tension between groups of likelihoods, under each element of a catalog.

    Args:
        catalog: A shipped name, a path, or a mapping with a catalog's keys.
        output: The run folder, which gets tension.json. Fits that it holds already are used again.
            With none, nothing is written.
        between: Two groups, such as `("DESIBAO+CMB", "SN")`. Each holds names of likelihoods or
            their Cobaya types, joined by + or as a list. By default each pair is compared.
        dataset: One or more data sets to take. By default all are.
        element: One or more elements to take. By default all are.
        force: Whether to delete a run that the folder holds, in place of adding to it.
        progress: Whether to show progress bars.
        workers: The number of local processes, in place of the automatic choice.

    Returns:
        The content of tension.json. Each of its `pairs` has `lnR`, `lnS`, `d` and `n_sigma`, or
        the `reasons` why not.

    Raises:
        InputError: If the catalog or a group is bad, or the folder holds a run of another catalog.
    """
    catalog = catalog if isinstance(catalog, Catalog) else Catalog.read(catalog)
    names = _chosen(element, [each.name for each in catalog.elements], "element")
    study = Study.check(catalog, progress, workers, only=names)
    whole = study.catalog
    chosen = [each for each in whole.elements if each.name in names]
    data = {}
    for name in _chosen(dataset, list(whole.datasets), "data set"):
        problem = Problem.of(study.job(name, whole.elements[0]).model)
        with naming(whole.source.where):
            data[name] = Likelihoods.of(whole, name, problem)
    tasks: dict[str, Task] = {}

    def key_of(own: Likelihoods, group: Group, under: CatalogElement) -> str:
        task = Task.of(own, group, under)
        tasks.setdefault(key := task.key(), task)
        return key

    wanted = {
        (name, each.name, "+".join(a), "+".join(b)): [
            key_of(data[name], group, each) for group in (data[name].ordered({*a, *b}), a, b)
        ]
        for name, pairs in pairs_in([*data.values()], between).items()
        for a, b in pairs
        for each in chosen
    }
    folder = None if output is None else Path(output)
    with study.claim(folder, force):

        def fitted(keys: Iterable[str]) -> Fits:
            some = {key: tasks[key] for key in keys}
            return fit_all(some, folder and folder / FOLDER, study.fast, progress, workers)

        # A pair has no figures unless both groups can be fitted alone, so those fits come first.
        fits = fitted(key for _, *halves in wanted.values() for key in halves)
        fits |= fitted(
            joint for joint, *halves in wanted.values() if all(usable(fits[key]) for key in halves)
        )
        found = Tensions(
            format=FORMAT,
            version=__version__,
            forecast=forecast_notice(next(iter(data.values())).problem.likelihoods),
            pairs=[compare(*whose, [*map(fits.get, keys)]) for whose, keys in wanted.items()],
        )
        if folder is not None:
            on_lead(lambda: write_json(folder / FILE_NAME, found))
    return found


def _chosen(given: str | Collection[str], known: list[str], kind: str) -> list[str]:
    words = [given] if isinstance(given, str) else given
    named = {known_spelling(word, known, kind, "tension") for word in words}
    return [name for name in known if name in named or not named]
