"""From a catalog to its report: the evidences, the diagnostics, and the page that shows them."""

from os import PathLike
from pathlib import Path

from cobaya_sectors.averaging.summary import Summary
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.run import Study, evidences
from cobaya_sectors.catalog.source import DEFAULT, CatalogLike
from cobaya_sectors.errors import InputError
from cobaya_sectors.parallel import on_lead
from cobaya_sectors.result import Result


def run(
    catalog: CatalogLike | Catalog = DEFAULT,
    output: str | PathLike[str] | None = None,
    *,
    report: bool = True,
    force: bool = False,
    progress: bool = False,
    workers: int | None = None,
) -> Result:
    """Compute every evidence of a catalog, and average them.

    Args:
        catalog: A shipped name, a path, or a mapping with a catalog's keys.
        output: The folder that gets the chains, records and summary.json. A run that it holds
            already is resumed. With none, nothing is written.
        report: Whether the folder also gets diagnostics.json and report.html.
        force: Whether to delete a run that the folder holds, in place of resuming it.
        progress: Whether to show progress bars.
        workers: The number of local processes, in place of the automatic choice.

    Returns:
        The summary, as in `result.datasets["union3"].sectors["E"].lnB`, which also gives tables,
        samples and figures.

    Raises:
        InputError: If the catalog is bad, or the folder holds a run of another one.
    """
    study, folder = (
        Study.check(catalog, progress, workers),
        None if output is None else Path(output),
    )
    with study.claim(folder, force):
        summary = evidences(study, folder, progress, workers)
        if folder is not None and report:
            _report(study, summary, folder, progress, workers)
    return Result.of_run(summary, study.catalog, folder)


def _report(
    study: Study, summary: Summary, folder: Path, progress: bool, workers: int | None
) -> None:
    from cobaya_sectors.checks.diagnostics import diagnose
    from cobaya_sectors.report.write import write_report

    try:
        if study.posteriors(summary, folder).complete(study.names, workers):
            on_lead(lambda: summary.write(folder, force=True))
        diagnose(study, summary, folder, progress, workers)
        write_report(folder, workers)
    except InputError as error:
        raise InputError(
            f"{error} The evidences and their summary are saved in {folder}, and --no-report "
            "(report=False in Python) shows them."
        ) from None
