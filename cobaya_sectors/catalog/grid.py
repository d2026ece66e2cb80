"""A run folder laid out for a cluster: one Cobaya input a run, and the scripts to submit them."""

from os import PathLike
from pathlib import Path

from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.job_array import LOGS, MAX_ARRAY_SIZE, JobArray, scripts_of
from cobaya_sectors.catalog.jobs import cobaya_input
from cobaya_sectors.catalog.launch import note_fingerprint
from cobaya_sectors.catalog.run import Study
from cobaya_sectors.catalog.run_folder import GRID, places_of
from cobaya_sectors.catalog.source import CatalogLike
from cobaya_sectors.errors import InputError
from cobaya_sectors.files.storage import write_atomically
from cobaya_sectors.files.yaml import dump_yaml
from cobaya_sectors.options import require_integer


def write_grid(
    catalog: CatalogLike | Catalog,
    output: str | PathLike[str],
    *,
    force: bool = False,
    progress: bool = False,
    max_tasks: int | None = None,
) -> JobArray:
    """Write the inputs and job scripts of a catalog to `output`/grid. Nothing is run.

    Args:
        catalog: A catalog's file, the name of a shipped one, or its content as a mapping.
        output: The run folder. If it holds the same run, what that has finished is kept.
        force: Whether to delete any run that the folder holds.
        progress: Whether to show the progress of checking the inputs.
        max_tasks: The most tasks in the array, which then share the runs. The default is the
            earlier grid's, or else 1,000 or Slurm's limit if that is lower.

    Returns:
        The job array, with its numbers of `runs` and `tasks`.

    Raises:
        InputError: If the catalog is bad, or the folder is in use or holds another run.
    """
    if max_tasks is not None:
        require_integer(max_tasks, "max_tasks", 1, MAX_ARRAY_SIZE)
    folder = Path(output).absolute()
    for path in (folder, Path.cwd()):
        if not str(path).isprintable():
            raise InputError(f"{str(path)!r}: a job script cannot hold a control character.")
    study = Study.check(catalog, progress)
    elements = {element.name: element for element in study.catalog.elements}
    with study.claim(folder, force):
        places = places_of(folder, study.plan)
        for place in places:
            text = dump_yaml(cobaya_input(study.catalog, elements[place.element], place))
            place.grid_input.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(place.grid_input, text)
            if place.seed == study.plan.seeds[0]:
                note_fingerprint(place, study.fingerprints[place.dataset, place.element])
        (folder / GRID / LOGS).mkdir(exist_ok=True)
        array = JobArray.sized(folder, len(places), max_tasks)
        before = JobArray.read(folder)
        written = scripts_of(before) if before else {}
        for name, text in scripts_of(array).items():
            path = folder / GRID / name
            # Users add their partitions and modules, which must outlive a second call.
            if text != written.get(name) or not path.exists():
                if path.exists():
                    path.replace(path.with_name(f"{name}.old"))
                write_atomically(path, text)
        array.write()
    return array
