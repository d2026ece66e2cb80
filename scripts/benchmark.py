"""Time every interface, as a ratio to one stock evidence T that is timed in the same run.

    python scripts/benchmark.py PACKAGES [--large] [--only WORD ...]

S is one stock call with Planck's spectra. PACKAGES holds the data of Cobaya's own likelihoods for
both, and the CMB releases. Run it on an idle machine. Every case is a fresh process, in a fresh
folder.
"""

import argparse
import compileall
import os
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

# Nothing heavy may be imported here: a child's peak memory starts from its parent's.
from benchmarks.cases import CASES, YARDSTICK, Case


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    # Of the largest process.
    megabytes: float


def _execute(command: str, folder: str, environment: dict[str, str]) -> tuple[Timing, str]:
    output = Path(folder, "output.log")
    start = time.perf_counter()
    with output.open("w") as log:
        process = subprocess.Popen(
            shlex.split(command), cwd=folder, env=environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{output.read_text()}")
    timing = Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
    return timing, output.read_text()


def measure(case: Case, packages: Path) -> Timing:
    environment = os.environ | {
        "COBAYA_PACKAGES_PATH": str(packages.absolute()),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(Path(__file__).absolute().parent),
    }
    if case.warm:
        environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with TemporaryDirectory() as folder:
        if case.catalog:
            Path(folder, "catalog.yaml").write_text(case.catalog)
        for command in case.before:
            _execute(command, folder, environment)
        timing, output = _execute(case.command, folder, environment)
    if case.warm:
        seconds = float(output.split()[-1])
        return Timing(seconds, seconds, timing.megabytes)
    return timing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", type=Path, metavar="PACKAGES")
    parser.add_argument("--large", action="store_true", help="also ten times the usual sizes")
    parser.add_argument("--only", nargs="+", metavar="WORD", help="cases with one of these words")
    arguments = parser.parse_args()
    # As pip does, and a checkout may not: compiling anew would add 0.4 s to every command.
    for package in ("cobaya_sectors", "likelihoods"):
        compileall.compile_dir(Path(__file__).absolute().parents[1] / package, quiet=1)
    yardstick = measure(YARDSTICK, arguments.packages).seconds
    print(f"T = {yardstick:.0f} s\n")
    print("| Work | Seconds | CPU seconds | Peak MB | Ratio | Target |\n" + "|---" * 6 + "|")
    for case in CASES:
        named = any(word in case.name for word in arguments.only or [])
        if named or (not arguments.only and (arguments.large or not case.large)):
            timing = measure(case, arguments.packages)
            unit, seconds = YARDSTICK.name, yardstick
            if case.against:
                unit, seconds = case.against.name, measure(case.against, arguments.packages).seconds
            ratio = seconds / timing.seconds
            target = f"{unit}/{case.target:,.0f}" if case.target else ""
            missed = ", missed" if case.target and ratio < case.target else ""
            print(
                f"| {case.name} | {timing.seconds:.3g} | {timing.cpu_seconds:.3g} "
                f"| {timing.megabytes:.0f} | {unit}/{ratio:,.{0 if ratio > 10 else 1}f} "
                f"| {target}{missed} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
