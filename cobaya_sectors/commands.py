"""What each subcommand of `cobaya-sectors` does with the arguments that `cli` has parsed.

A command's docstring is its help. Each imports its work when it is called, so that `--help` is
quick and one command never waits for another's libraries.
"""

import gc
import logging
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

from cobaya_sectors.errors import InputError

if TYPE_CHECKING:
    from cobaya_sectors.averaging.sources import RunSet
    from cobaya_sectors.averaging.summary import Summary
    from cobaya_sectors.catalog.catalog import Catalog
    from cobaya_sectors.checks.results import Diagnostics
    from cobaya_sectors.report.display import Rows

# `status` lists this many runs of a kind, which keeps it to one screen.
LISTED = 10
# The exit status of a check or a calibration that ran, and failed.
_FAILED_STATUS = 3
_PAGE = "report.html"


@contextmanager
def _uncollected() -> Iterator[None]:
    """Imports and run records are many objects and no garbage, so the collector passes them over.

    Frozen, they are not searched at exit either, and forked workers go on sharing their memory.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def run(arguments: Namespace) -> None:
    """Compute every evidence of a catalog, and say which sectors the data want changed."""
    with _uncollected():
        from cobaya_sectors import pipeline
        from cobaya_sectors.parallel import is_lead

    catalog, output = _catalog_and_folder(arguments)
    report = not arguments.no_report
    summary = pipeline.run(catalog, output, report=report, **_options(arguments, "workers"))
    saved = _with_report(output / "summary.json", arguments)
    # With nothing to compare, the answer is the fit.
    if arguments.table or len(catalog.elements) == 1:
        rows = summary.table(workers=arguments.workers)
        if is_lead():
            print(_fitted_to_terminal(rows), "", *(f"Saved {path}" for path in saved), sep="\n")
    elif is_lead():
        _print_answer(arguments, summary, output, saved)


def _fitted_to_terminal(rows: "Rows") -> str:
    from shutil import get_terminal_size

    # A file or a pipe takes a table whole.
    return rows.to_text(get_terminal_size((120, 0)).columns)


def _print_answer(
    arguments: Namespace, summary: "Summary", folder: Path | None, saved: Sequence[Path | str]
) -> None:
    """`folder` is the run folder that the summary is of, if there is one."""
    from cobaya_sectors.report import brief, terminal

    diagnostics = standing = None
    if folder:
        from cobaya_sectors.averaging.plan import Plan
        from cobaya_sectors.report.saved import standing_of

        diagnostics = _diagnostics_in(folder, summary)
        # A damaged calibration must not cost a finished run its answer.
        with suppress(InputError):
            standing = standing_of(folder, Plan.read(folder), summary)[1]
    if arguments.verbose:
        terminal.print_summary(summary, diagnostics=diagnostics)
    brief.print_answer(summary, diagnostics, standing, saved)


def aggregate(arguments: Namespace) -> None:
    """Turn finished evidence runs into pattern and sector probabilities."""
    with _uncollected():
        from cobaya_sectors.averaging.aggregate import aggregate as average
        from cobaya_sectors.averaging.aggregate import load
        from cobaya_sectors.averaging.plan import FILE_NAME
        from cobaya_sectors.averaging.tables import assignments, assignments_or_file

        output = _where_to_save(arguments)
        fill = assignments(arguments.fill, "--fill")
        source = load(
            arguments.source,
            sectors=arguments.sectors,
            pattern_prior=assignments_or_file(arguments.pattern_prior, "--pattern-prior"),
            weights=assignments_or_file(arguments.weights, "--weights"),
        )
        summary = average(source, covariance=arguments.covariance)
    planned = _as_planned(arguments) and (arguments.source / FILE_NAME).exists()
    saved: list[Path | str] = []
    try:
        if output:
            saved.append(path := summary.write(output, force=arguments.force))
            if arguments.samples:
                saved.append(_write_samples(source, summary, path.parent, fill))
            # A page that is there already must not go on showing the results that were replaced.
            if arguments.report or path.with_name(_PAGE).exists():
                diagnose = arguments.report and planned and path.parent.samefile(arguments.source)
                saved.append(_write_page(path.parent, diagnose))
    finally:
        # The answer stands even if its samples or its page could not be made.
        if saved or not output:
            _print_answer(arguments, summary, arguments.source if planned else None, saved)


def _write_samples(source: "RunSet", summary: "Summary", folder: Path, fill: Any) -> str:
    from cobaya_sectors.averaging.samples import mixture, write_samples

    first, *others = (
        write_samples(mixture(source, summary, dataset, fill), folder, dataset)
        for dataset in source.plan.datasets
    )
    return f"{first} and {len(others):,} more beside it" if others else str(first)


def _write_page(folder: Path, diagnose: bool) -> Path:
    from cobaya_sectors.report.write import write_report

    if diagnose:
        from cobaya_sectors.checks.diagnostics import diagnose_folder
        from cobaya_sectors.result import load

        diagnose_folder(folder, progress=True)
        load(folder).table()
    return write_report(folder)


def _as_planned(arguments: Namespace) -> bool:
    """Tell whether the source is a folder, and no option changes its results."""
    changed = arguments.pattern_prior or arguments.weights or arguments.covariance
    return arguments.source.is_dir() and not changed


def _where_to_save(arguments: Namespace) -> Path | None:
    output = arguments.output or (arguments.source if _as_planned(arguments) else None)
    if arguments.report and not output:
        raise InputError("--report needs a folder to save it in: give -o DIR.")
    if arguments.samples and not output:
        raise InputError("--samples needs a folder to save them in: give -o DIR.")
    if arguments.fill and not arguments.samples:
        raise InputError("--fill has an effect only with --samples.")
    return output


def grid(arguments: Namespace) -> None:
    """Write a catalog's Cobaya inputs, and the scripts that run them under Slurm or PBS."""
    from cobaya_sectors.catalog.grid import write_grid
    from cobaya_sectors.catalog.job_array import PBS, SUBMIT
    from cobaya_sectors.catalog.run_folder import GRID

    array = write_grid(arguments.catalog, arguments.output, **_options(arguments, "max_tasks"))
    grid, folder = arguments.output / GRID, quote(str(arguments.output))
    print(
        f"Wrote {array.runs} inputs to {grid / 'inputs'}, for an array of {array.tasks} tasks.\n"
        f"Slurm:     bash {quote(str(grid / SUBMIT))} [options of sbatch]\n"
        f"PBS:       qsub {quote(str(grid / PBS))}, "
        f"then cobaya-sectors aggregate {folder} --report\n"
        f"Progress:  cobaya-sectors status {folder}"
    )


def status(arguments: Namespace) -> None:
    """Show which runs are done, running, failed and missing, and how to resubmit the rest."""
    from cobaya_sectors.catalog.run_folder import State
    from cobaya_sectors.catalog.run_folder import status as states_in

    runs = states_in(folder := arguments.folder)
    by_state = {state: [run for run in runs if run.state is state] for state in State}
    counts = ", ".join(f"{len(each)} {state}" for state, each in by_state.items())
    print(f"{len(runs)} runs: {counts}.")
    for state in (State.RUNNING, State.FAILED, State.MISSING):
        shown = by_state[state][: None if arguments.all else LISTED]
        for run in shown:
            # A log may hold a terminal's control codes.
            reason = "".join(filter(str.isprintable, run.reason))
            print(f"  {state:8}{run.place}" + (f": {reason}" if reason else ""))
        if more := len(by_state[state]) - len(shown):
            print(f"  {state:8}and {more} more (--all lists them)")
    if left := [run.number for run in by_state[State.FAILED] + by_state[State.MISSING]]:
        print(_how_to_finish(folder, left, len(runs)))
    elif not by_state[State.RUNNING]:
        print(f"Results: cobaya-sectors aggregate {quote(str(folder))} --report")


def _how_to_finish(folder: Path, runs: list[int], total: int) -> str:
    from cobaya_sectors.catalog.job_array import PBS, SUBMIT, JobArray
    from cobaya_sectors.catalog.run_folder import GRID
    from cobaya_sectors.parallel.lock import WHOLE, live_claims

    for claim in live_claims(folder):
        if claim.part == WHOLE:
            return f"Process {claim.pid} on {claim.host} is working on the rest."
    again = f"CATALOG -o {quote(str(folder))}"
    lines = ["To do just the failed and missing runs:", f"  Here:   cobaya-sectors run {again}"]
    array = JobArray.read(folder)
    if array is None or (array.folder.resolve(), array.runs) != (folder.resolve(), total):
        return "\n".join([*lines, f"  Queue:  cobaya-sectors grid {again}"])
    submit, pbs = (quote(str(folder / GRID / name)) for name in (SUBMIT, PBS))
    lines += [
        f"  Slurm:  bash {submit} --array={array.tasks_of(runs)}",
        f"  PBS:    qsub {pbs}",
        "A job that still waits in the queue counts as missing.",
    ]
    return "\n".join(lines)


def check(arguments: Namespace) -> int:
    """Test for leakage, cross-check the sampler, and show how far each choice moves each ln B."""
    from cobaya_sectors import checking
    from cobaya_sectors.averaging.summary import Summary
    from cobaya_sectors.checks.results import ROBUSTNESS
    from cobaya_sectors.parallel import is_lead
    from cobaya_sectors.report import brief, terminal

    catalog, output = _catalog_and_folder(arguments)
    options = _options(arguments, "skip", "workers")
    found = checking.check(catalog, output, report=not arguments.no_report, **options)
    if is_lead():
        diagnostics = _diagnostics_in(output, summary := Summary.read(output))
        if arguments.verbose:
            terminal.print_robustness(found, summary, diagnostics)
        saved = _with_report(output / ROBUSTNESS, arguments)
        brief.print_check(summary, diagnostics, found, saved)
    return 0 if found.passed else _FAILED_STATUS


def calibrate(arguments: Namespace) -> int:
    """Put mocks with a known truth through the whole method, and say whether it is calibrated."""
    from cobaya_sectors.averaging.plan import Plan
    from cobaya_sectors.checks.calibration import run as mocks
    from cobaya_sectors.checks.calibration.saved import FAILED, RESULTS, TABLE
    from cobaya_sectors.parallel import is_lead
    from cobaya_sectors.report import brief, terminal

    catalog, output = _catalog_and_folder(arguments)
    names = ("mocks", "kinds", "amplitudes", "seed", "precision", "after", "workers")
    results = mocks.calibrate(catalog, output, **_options(arguments, *names))
    if (output / _PAGE).exists():
        from cobaya_sectors.report.write import write_report

        write_report(output, workers=arguments.workers)
    if is_lead():
        if arguments.verbose:
            terminal.print_calibration(results)
        brief.print_mocks(results, Plan.read(output), [f"{output / RESULTS} and {TABLE}"])
    return _FAILED_STATUS if results.status == FAILED else 0


def report(arguments: Namespace) -> None:
    """Rebuild report.html, with its figures and tables, from the results saved in a folder."""
    from cobaya_sectors.parallel import is_lead
    from cobaya_sectors.report.write import write_report

    page = write_report(arguments.folder, arguments.workers)
    if is_lead():
        print(f"Saved {page}, with its figures and tables in {page.with_suffix('')}")


def table(arguments: Namespace) -> None:
    """Print each element's parameters and fit, as a paper quotes them."""
    from cobaya_sectors.result import load

    options = {"level": arguments.level, "workers": arguments.workers}
    rows = load(arguments.source).table(arguments.element, arguments.dataset, **options)
    if arguments.format == "text":
        print(_fitted_to_terminal(rows))
    else:
        print(rows.to_latex() if arguments.format == "latex" else rows.to_csv(), end="")


def profile(arguments: Namespace) -> None:
    """Compute the profile likelihood of one parameter of one element, with its intervals."""
    with _uncollected():
        from cobaya_sectors import profiling
        from cobaya_sectors.averaging.profiles import path_of
        from cobaya_sectors.parallel import is_lead

    catalog, output = _catalog_and_folder(arguments)
    options = _options(arguments, "dataset", "workers")
    found = profiling.profile(catalog, arguments.element, arguments.parameter, output, **options)
    path = path_of(output, found.element, found.parameter)
    if is_lead():
        print(f"{found!r}\n\nSaved {path} and {path.with_suffix('.pdf').name}", flush=True)
    if (output / _PAGE).exists() and not arguments.no_report:
        from cobaya_sectors.report.write import write_report

        write_report(output, workers=arguments.workers)


def tension(arguments: Namespace) -> None:
    """Measure the tension between groups of likelihoods, and show which model removes it."""
    with _uncollected():
        from cobaya_sectors.checks.tension import run as tensions
        from cobaya_sectors.checks.tension.statistics import FILE_NAME
        from cobaya_sectors.parallel import is_lead
        from cobaya_sectors.report.sections.tension import print_tensions

    catalog, output = _catalog_and_folder(arguments)
    options = _options(arguments, "between", "dataset", "element", "workers")
    found = tensions.tension(catalog, output, **options)
    if is_lead():
        print_tensions(found)
        print(f"Saved {output / FILE_NAME}", flush=True)
    if (output / _PAGE).exists() and not arguments.no_report:
        from cobaya_sectors.report.write import write_report

        write_report(output, workers=arguments.workers)


def import_(arguments: Namespace) -> int:
    """Turn a stock Cobaya input into a catalog, and list all that this changes."""
    from cobaya_sectors.catalog.importing.convert import import_input

    imported = import_input(arguments.input, arguments.output, force=arguments.force)
    if arguments.output is None:
        print(imported.text(), end="")
    else:
        print(*imported.lines(), f"Saved {arguments.output}", sep="\n")
    return 0 if imported.runs else _FAILED_STATUS


def install(arguments: Namespace) -> None:
    """Get the data releases, the engine and the sampler that a catalog needs."""
    # Or importing Cobaya would add a handler that repeats the installer's every line.
    logging.root.addHandler(logging.NullHandler())
    from cobaya_sectors.catalog import install as installer

    names = ("catalog", "release", "packages_path", "upgrade", "no_set_global")
    installer.install(**{name: getattr(arguments, name) for name in names})


def _diagnostics_in(folder: Path, summary: "Summary") -> "Diagnostics | None":
    from cobaya_sectors.checks.results import Diagnostics

    # With --no-report, a file left by an earlier run may know of a misfit, or may be damaged.
    with suppress(InputError):
        return Diagnostics.read(folder, summary)
    return None


def _with_report(result: Path, arguments: Namespace) -> list[Path]:
    """List the files that a command has saved."""
    return [result] if arguments.no_report else [result, result.parent / _PAGE]


def _catalog_and_folder(arguments: Namespace) -> tuple["Catalog", Path]:
    from cobaya_sectors.catalog.catalog import Catalog

    catalog = Catalog.read(arguments.catalog)
    return catalog, arguments.output or Path("results", catalog.source.name)


def _options(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Pass on `force`, `progress`, and those of `names` that were given, as keyword arguments."""
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    return given | {"force": arguments.force, "progress": not arguments.quiet}
