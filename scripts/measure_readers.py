"""CPU time and peak memory of reading large files: python scripts/measure_readers.py FOLDER [WORD]

Made-up files are written to FOLDER, and kept for the next run: 1.5 GB in all. Each case whose name
holds WORD is read in a process of its own. Imports are not counted. Needs Linux.
"""

import gzip
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from cobaya_sectors.likelihoods import Supernovae

from cobaya_sectors.arrays import Array
from cobaya_sectors.averaging.covariance import read_evidence_covariance
from cobaya_sectors.data.siren_samples import read_samples
from cobaya_sectors.files.matrices import read_covariance
from cobaya_sectors.sectors.models.supernovae import SurveyModes

Reader = Callable[[], object]


def once(path: Path, write: Callable[[Path], object]) -> Path:
    if not path.exists():
        write(path)
    return path


def survey_covariance(size: int) -> Array:
    systematics = np.random.default_rng(1).normal(0, 0.003, (size, 40))
    return systematics @ systematics.T + 0.01 * np.eye(size)


def matrix_file(folder: Path, size: int, form: str) -> Path:
    def write(path: Path) -> None:
        matrix = survey_covariance(size)
        if form == "npy":
            np.save(path, matrix)
        elif form == "npz":
            np.savez(path, nsn=[size], cov=matrix[np.triu_indices(size)])
        else:
            matrix.tofile(path, {"column": "\n", "line": " "}[form], "%.8e")

    return once(folder / f"matrix_{size}.{form}", write)


def matrix(folder: Path, size: int, form: str) -> Reader:
    path = matrix_file(folder, size, form)
    return lambda: read_covariance(path, size)


def repeated_row(folder: Path, size: int) -> Reader:
    """Gzip members may follow one another, so one row is formatted and compressed once."""
    row = gzip.compress(b"1.23456789e-05\n" * size)
    path = once(folder / f"matrix_{size}.gz", lambda path: path.write_bytes(row * size))
    return lambda: read_covariance(path, size)


def samples(folder: Path, size: int) -> Reader:
    def write(path: Path) -> None:
        rows = np.random.default_rng(1).uniform(30, 50, (size, 6))
        np.savetxt(path, rows, "%.8f", ",", header="m1,m2,ra,dec,distance,weight", comments="")

    path = once(folder / f"samples_{size}.csv", write)
    return lambda: read_samples(path)


def evidences(folder: Path, size: int) -> Reader:
    names = [f"model{k}" for k in range(size)]
    path = once(
        folder / f"evidences_{size}.csv",
        lambda path: np.savetxt(path, survey_covariance(size), "%.6e", ",", header=",".join(names)),
    )
    return lambda: read_evidence_covariance(path, [("default", name) for name in names])


def supernovae(folder: Path, size: int, form: str, with_modes: bool) -> Reader:
    rng = np.random.default_rng(2)
    z = rng.uniform(0.02, 1.5, size)
    mu = 25 + 5 * np.log10(4500 * (1 + z) * np.log1p(z)) + rng.normal(0, 0.1, size)
    np.savetxt(table := folder / "sn.txt", np.column_stack([z, mu]), header="z mu")
    options = {"data_file": table, "covariance_file": matrix_file(folder, size, form)}
    if with_modes:
        options["stat_covariance_file"] = once(
            folder / f"stat_{size}.npy", lambda path: np.save(path, 0.01 * np.eye(size))
        )
    models = (SurveyModes(),) if with_modes else ()
    return lambda: Supernovae(options).make_block(models)


CASES: dict[str, Callable[[Path], Reader]] = {
    "table, 200,000 rows": lambda folder: samples(folder, 200_000),
    "table, 1,999,999 rows": lambda folder: samples(folder, 1_999_999),
    "matrix of 2,000, one entry a line": lambda folder: matrix(folder, 2000, "column"),
    "matrix of 5,000, one entry a line": lambda folder: matrix(folder, 5000, "column"),
    "matrix of 20,000, one entry a line, gzipped": lambda folder: repeated_row(folder, 20_000),
    "matrix of 2,000, all on one line": lambda folder: matrix(folder, 2000, "line"),
    "matrix of 5,000, .npy": lambda folder: matrix(folder, 5000, "npy"),
    "matrix of 5,000, .npz": lambda folder: matrix(folder, 5000, "npz"),
    "covariance of 1,000 evidences": lambda folder: evidences(folder, 1000),
    "covariance of 4,000 evidences": lambda folder: evidences(folder, 4000),
    "5,000 supernovae, text": lambda folder: supernovae(folder, 5000, "column", False),
    "5,000 supernovae, .npy, own modes": lambda folder: supernovae(folder, 5000, "npy", True),
}


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024e-6


def measure(name: str, folder: Path) -> None:
    read = CASES[name](folder)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    memory, start = megabytes("VmRSS"), time.process_time()
    read()
    print(
        f"| {name} | {time.process_time() - start:.1f} s | {megabytes('VmHWM') - memory:.0f} MB |"
    )


if __name__ == "__main__":
    folder, word = Path(sys.argv[1]), "".join(sys.argv[2:])
    folder.mkdir(parents=True, exist_ok=True)
    if word in CASES:
        measure(word, folder)
    else:
        for name in CASES:
            if word in name:
                subprocess.run([sys.executable, __file__, folder, name], check=True)
