"""`cobaya-sectors check` from Python."""

from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path

from cobaya_sectors import __version__
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.run import Study, evidences
from cobaya_sectors.catalog.run_folder import discard_results
from cobaya_sectors.catalog.source import DEFAULT, CatalogLike
from cobaya_sectors.checks.cross_check import cross_check
from cobaya_sectors.checks.diagnostics import diagnose
from cobaya_sectors.checks.leakage import leakage
from cobaya_sectors.checks.results import FORMAT, PARTS, Robustness
from cobaya_sectors.checks.robustness.choices import choices_of
from cobaya_sectors.checks.robustness.table import movers, robustness
from cobaya_sectors.errors import InputError
from cobaya_sectors.options import require_choice
from cobaya_sectors.parallel import on_lead


def check(
    catalog: CatalogLike | Catalog = DEFAULT,
    output: str | PathLike[str] | None = None,
    *,
    skip: str | Collection[str] = (),
    report: bool = True,
    force: bool = False,
    progress: bool = False,
    workers: int | None = None,
) -> Robustness:
    """Test for leakage, cross-check the sampler, and find how far each choice moves each ln B.

    Args:
        catalog: A shipped name, a path, or a mapping with a catalog's keys.
        output: The run folder, which gets robustness.json. With none, nothing is written.
        skip: Any of "leakage", "cross-check" and "robustness". A part that is skipped keeps the
            result that the folder has for it.
        report: Whether the folder also gets diagnostics.json and report.html.
        force: Whether to delete a run that the folder holds, in place of resuming it.
        progress: Whether to show progress bars.
        workers: The number of local processes, in place of the automatic choice.

    Returns:
        The content of robustness.json, whose `passed` says whether the two tests passed.

    Raises:
        InputError: If the catalog is bad, or the folder holds a run of another one.
    """
    named = [skip] if isinstance(skip, str) else skip
    skipped = {require_choice(part, PARTS, "skip") for part in named}
    if len(skipped) == len(PARTS):
        raise InputError("skip: every part is skipped, so there is nothing to check.")
    study = Study.check(catalog, progress, workers)
    if output is None:
        return _run_checks(study, None, skipped, progress, workers, False)
    folder = Path(output)
    with study.claim(folder, force):
        found = _run_checks(study, folder, skipped, progress, workers, report)
        if report:
            from cobaya_sectors.report.write import write_report

            write_report(folder, workers)
    return found


def _run_checks(
    study: Study,
    folder: Path | None,
    skip: Collection[str],
    progress: bool,
    workers: int | None,
    diagnosed: bool,
) -> Robustness:
    summary = evidences(study, folder, progress, workers)
    saved = None if folder is None else on_lead(lambda: Robustness.read(folder, summary))
    compared, leaks = (saved.cross_check, saved.leakage) if saved else (None, None)
    rows, widths = (saved.rows, saved.widths) if saved else ([], {})

    def keep() -> Robustness:
        """Save what is known so far, which an interruption of a later part then leaves."""
        found = Robustness(
            cross_check=compared,
            leakage=leaks,
            rows=rows,
            widths=widths,
            movers=movers(rows, summary),
            format=FORMAT,
            version=__version__,
            input_hash=summary.input_hash,
            passed=all(test.passed for test in (compared, leaks) if test),
            reference={
                name: {sector: result.lnB for sector, result in dataset.sectors.items()}
                for name, dataset in summary.datasets.items()
            },
        )
        if folder is not None:
            on_lead(lambda: found.write(folder))
        return found

    if "leakage" not in skip:
        # Only the Boltzmann code itself can show what a learned model changes.
        leaks = leakage(replace(study.catalog, learned=None), progress, workers)
        found = keep()
    if "cross-check" not in skip:
        compared = cross_check(study, summary, folder, progress, workers)
        if folder is not None and not compared.passed:
            # All that was made from the summary before the dispute would call it resolved.
            on_lead(lambda: discard_results(folder))
            summary = evidences(study, folder, progress, workers)
            rows, widths = [], {}
        found = keep()
    if diagnosed:
        # Before the table, which repeats the widths that the ranges rest on.
        diagnose(study, summary, folder, progress, workers)
    if "robustness" not in skip:
        choices = list(choices_of(study))
        rows, widths = robustness(study, summary, choices, folder, progress, workers)
        found = keep()
    return found
