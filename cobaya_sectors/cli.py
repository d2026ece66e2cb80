"""The arguments of `cobaya-sectors`, and its errors in words. `commands` does the work."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial
from io import TextIOWrapper
from keyword import iskeyword
from pathlib import Path

from cobaya_sectors import __version__, commands
from cobaya_sectors.errors import DISK_FULL, InputError

# These are spelled out, so that `--help` imports nothing to find them.
CHECK_PARTS = ("leakage", "cross-check", "robustness")
SHIPPED_CATALOGS = (
    *("geometry", "rivals", "ladder", "growth", "full", "desi_dr2", "compressed", "extended"),
    *("compressed_growth", "compressed_full", "cmb", "planck", "act"),
)
_CATALOG_HELP = f"a YAML file, or a shipped catalog: {', '.join(SHIPPED_CATALOGS)}"
_WITH_PROGRESS = ("run", "profile", "tension", "grid", "check", "calibrate")
_WITH_DETAIL = ("run", "aggregate", "check", "calibrate")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand, and return the exit status."""
    parser = ArgumentParser(
        prog="cobaya-sectors",
        description="Which sector of the cosmological model do the data want changed?",
    )
    parser.add_argument("--version", action="version", version=__version__)
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, add_arguments in _COMMANDS.items():
        execute = getattr(commands, f"{name}_" if iskeyword(name) else name)
        command = choices.add_parser(name, help=execute.__doc__, description=execute.__doc__)
        add_arguments(command)
        if name in _WITH_PROGRESS:
            command.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        if name in _WITH_DETAIL:
            told = "print every table, and not only what fits in 30 lines"
            command.add_argument("-v", "--verbose", action="store_true", help=told)
        command.set_defaults(execute=execute)
    # Batch jobs may have an ASCII locale, which must not cost a finished run its tables.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    arguments = parser.parse_args(argv)
    try:
        return arguments.execute(arguments) or 0
    except BrokenPipeError:
        # As in `table | head`. Python would complain again when it flushes at its exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        from cobaya_sectors.parallel.ranks import told_by_lead

        if not told_by_lead(str(error)):
            print(f"cobaya-sectors: error: {_in_words(error, arguments)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        again = " without --force" if getattr(arguments, "force", False) else ""
        print(f"cobaya-sectors: interrupted. The same command{again} resumes.", file=sys.stderr)
        return 130


def _in_words(error: Exception, arguments: Namespace) -> str:
    if not isinstance(error, OSError):
        return str(error)
    if not isinstance(error.filename, str):
        # Cobaya's own writes name no file.
        if error.errno in DISK_FULL and "output" in arguments:
            return f"cannot write in {arguments.output or 'the results folder'}: {error.strerror}."
        return str(error)
    path = Path(error.filename)
    # Our lock and our half-written files are hidden, and their names mean nothing to users.
    place = f"cannot write in {path.parent}" if path.name.startswith(".") else path
    return f"{place}: {error.strerror}."


def _run(parser: ArgumentParser) -> None:
    _add_catalog_and_output(parser, "the same run there is resumed")
    _add_force(parser)
    _add_workers(parser)
    parser.add_argument(
        "--no-report", action="store_true", help="skip the diagnostics and the HTML report"
    )


def _run_alone(parser: ArgumentParser) -> None:
    _run(parser)
    told = "print each element's parameters and fit, in place of the sectors' answer"
    parser.add_argument("--table", action="store_true", help=told)


def _aggregate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="SOURCE", help="a run folder, a manifest or a table")
    where = "in SOURCE if that is a folder and no option changes its results, else nowhere"
    _add_output(parser, f"where to save summary.json (default: {where})")
    add_list = partial(add, nargs="+")
    told = "what the bits of a pattern stand for (default: the first of E rd SN pert GW)"
    add_list("--sectors", metavar="NAME", help=told)
    told = "the probability of each sector (E=0.3) or pattern (00=0.5), or a file of them"
    add_list("--pattern-prior", metavar="NAME=P", help=told)
    told = "the weights of elements within their patterns (default: 1), or a file of them"
    add_list("--weights", metavar="ELEMENT=W", help=told)
    add("--covariance", type=Path, metavar="FILE", help="the covariance of ln Z between elements")
    add("--samples", action="store_true", help="also save model-averaged samples for GetDist")
    told = "for --samples: the value of a parameter in the elements that lack it (w=-1 wa=0)"
    add_list("--fill", default=[], metavar="NAME=VALUE", help=told)
    add("--report", action="store_true", help="also write report.html, with figures and tables")
    add("--force", action="store_true", help="replace results that came from other inputs")


def _grid(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("catalog", metavar="CATALOG", help=_CATALOG_HELP)
    _add_output(parser, "the run folder", required=True)
    add(
        "--max-tasks",
        type=int,
        metavar="N",
        help="the most tasks in the job array (default: 1000, or Slurm's MaxArraySize if lower)",
    )
    _add_force(parser)


def _status(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="made by `run` or `grid`")
    parser.add_argument(
        "--all", action="store_true", help=f"list more than {commands.LISTED} of a kind"
    )


def _check(parser: ArgumentParser) -> None:
    _run(parser)
    parser.add_argument(
        "--skip",
        action="append",
        default=[],
        choices=CHECK_PARTS,
        help="leave out a part, and keep any result that DIR has for it; may be repeated",
    )


def _calibrate(parser: ArgumentParser) -> None:
    _add_catalog_and_output(parser, "mocks that are there are kept")
    add = parser.add_argument
    add(
        "--mocks",
        type=int,
        required=True,
        metavar="N",
        help="how many, of all kinds together; each is analysed on every data set; 1000 will do",
    )
    add(
        "--kinds",
        type=_items,
        metavar="LIST",
        help="some of prior,null,single,mixed (default: all, in the ratio 5:2:2:1)",
    )
    add(
        "--amplitudes",
        type=numbers,
        metavar="LIST",
        help="of the injections, in Fisher units (default: 2,4,6,8); mixed ones take the largest",
    )
    add("--seed", type=int, help="of the mocks (default: 1)")
    add("--precision", type=float, metavar="SIGMA", help="of each ln Z (default: 0.1)")
    add(
        "--after",
        type=Path,
        action="append",
        metavar="DIR",
        help="the folder, or shipped catalog, in which the stage before this one was calibrated",
    )
    _add_force(parser, "calibration")
    _add_workers(parser)


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()


def numbers(text: str) -> list[float]:
    return [float(item) for item in _items(text)]


def _report(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a folder with a summary.json")
    _add_workers(parser)


def _table(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a run folder, or a manifest of other runs")
    told = "give all parameters of these elements (default: compare all elements in a few)"
    add("--element", nargs="+", action="extend", metavar="ELEMENT", help=told)
    _add_dataset(parser)
    add("--level", type=int, choices=(68, 95), default=68, help="of the intervals (default: 68)")
    told = "CSV has every number (default: text)"
    add("--format", choices=("text", "latex", "csv"), default="text", help=told)
    _add_workers(parser)


def _profile(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("catalog", metavar="CATALOG", help=_CATALOG_HELP)
    add("element", metavar="ELEMENT", help="such as cpl, or cpl+ruler")
    add("parameter", metavar="PARAMETER", help="a sampled or a derived one, such as wa or omegam")
    _add_output(parser, "where it goes, and any report gains it (default: results/CATALOG)")
    _add_dataset(parser)
    add("--no-report", action="store_true", help="leave the report in DIR as it is")
    _add_force(parser, "profile")
    _add_workers(parser)


def _tension(parser: ArgumentParser) -> None:
    _add_catalog_and_output(parser, "any report there gains them")
    add = parser.add_argument
    told = "two groups of likelihoods or types, as in DESIBAO+CMB SN (default: each pair)"
    add("--between", nargs=2, metavar=("A", "B"), help=told)
    add("--element", nargs="+", action="extend", metavar="ELEMENT", help="(default: all)")
    _add_dataset(parser)
    add("--no-report", action="store_true", help="leave the report in DIR as it is")
    _add_force(parser)
    _add_workers(parser)


def _import(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT.yaml", help="for CAMB or CLASS; a chain's .updated.yaml will do")
    add("-o", "--output", type=Path, metavar="CATALOG", help="the new file (default: print it)")
    add("--force", action="store_true", help="replace that file")


def _add_dataset(parser: ArgumentParser) -> None:
    parser.add_argument("--dataset", nargs="+", action="extend", metavar="D", help="(default: all)")


def _install(parser: ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "catalog", nargs="?", metavar="CATALOG", help=f"{_CATALOG_HELP} (default: geometry)"
    )
    what.add_argument("--release", metavar="NAME", help="one of our releases, such as union3")
    add = parser.add_argument
    add(
        "-p",
        "--packages-path",
        metavar="PACKAGES",
        help="where it goes (default: the catalog's packages_path, then Cobaya's)",
    )
    add("--upgrade", action="store_true", help="replace Cobaya's packages if they are obsolete")
    add("--no-set-global", action="store_true", help="do not make PACKAGES Cobaya's default")


def _add_catalog_and_output(parser: ArgumentParser, kept: str) -> None:
    """`kept` says what becomes of the results that the folder holds already."""
    parser.add_argument(
        "catalog",
        nargs="?",
        default="geometry",
        metavar="CATALOG",
        help=f"{_CATALOG_HELP} (default: %(default)s)",
    )
    _add_output(parser, f"where the results go (default: results/CATALOG); {kept}")


def _add_output(parser: ArgumentParser, told: str, *, required: bool = False) -> None:
    parser.add_argument("-o", "--output", type=Path, required=required, metavar="DIR", help=told)


def _add_force(parser: ArgumentParser, held: str = "run") -> None:
    parser.add_argument(
        "--force", action="store_true", help=f"delete the {held} that DIR holds, and start afresh"
    )


def _add_workers(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-j",
        "--workers",
        type=int,
        metavar="N",
        help="local processes (default: one for each second of work, up to the cores)",
    )


_COMMANDS = {
    "run": _run_alone,
    "aggregate": _aggregate,
    "grid": _grid,
    "status": _status,
    "check": _check,
    "calibrate": _calibrate,
    "report": _report,
    "table": _table,
    "profile": _profile,
    "tension": _tension,
    "import": _import,
    "install": _install,
}
