"""Posterior samples as a chain in Cobaya's layout, with the `.updated.yaml` that describes it."""

import json
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import cobaya
import numpy as np
from cobaya.conventions import OutPar, chi2_names, minuslogprior_names
from cobaya.model import Model

from cobaya_sectors.arrays import Array
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.priors import Priors
from cobaya_sectors.evidence.target import Result
from cobaya_sectors.files.storage import beside, write_atomically
from cobaya_sectors.files.yaml import dump_updated_input
from cobaya_sectors.theory._cobaya import kept_on
from cobaya_sectors.weights import resample

SUFFIX = ".1.txt"
# A chain has about as many rows as the run has effective samples, within these limits.
_FEWEST_ROWS, _MOST_ROWS = 1000, 50_000
# Tells GetDist and Cobaya that the samples are uncorrelated and have no burn-in.
SAMPLER_TYPE = "nested"


@dataclass(frozen=True, eq=False)
class Chain:
    names: list[str]
    table: Array

    def text(self) -> str:
        return f"# {' '.join(self.names)}\n{_formatted(self.table)}"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            header, *lines = path.read_text(encoding="utf-8").splitlines()
            return cls(header.split()[1:], np.loadtxt(lines, ndmin=2))
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: not a readable chain ({error}).") from None


def _formatted(table: Array) -> str:
    """Return lines of numbers with nine digits, as the format ` %15.8e` writes them.

    Each number is put together from four entries of a table of four-character pieces. That is
    seven times as fast as `np.savetxt`, which would add a fifth to the time of a quick catalog.
    """
    size = np.abs(table)
    ordinary = (size > 1e-99) & (size < 9e99)
    size = np.where(ordinary, size, 1.0)
    # A number that rounds up to a power of ten has the exponent of that power.
    exponents = np.floor(np.log10(size * (1 + 5e-10))).astype(int)
    digits = np.rint(size * 10.0 ** (8 - exponents)).astype(int).clip(10**8, 10**9 - 1)
    first, rest = np.divmod(digits * ordinary, 10**8)
    places = [10**4 + 10 * (table < 0) + first, *np.divmod(rest, 10**4), 10**4 + 119 + exponents]
    lines = [row.tobytes().decode() for row in _pieces()[np.stack(places, axis=-1)]]
    for row in np.flatnonzero((~ordinary & (table != 0)).any(axis=1)):
        lines[row] = "".join(f" {value:15.8e}" for value in table[row])
    return "\n".join([*lines, ""])


@cache
def _pieces() -> Any:
    """Return 10,000 groups of digits, 20 beginnings with their signs, and 199 exponents."""
    groups = [f"{number:04d}" for number in range(10**4)]
    beginnings = [f" {sign}{digit}." for sign in " -" for digit in range(10)]
    return np.array([*groups, *beginnings, *(f"e{k:+03d}" for k in range(-99, 100))], dtype="S4")


def make_chain(model: Model, priors: Priors, result: Result, rng: np.random.Generator) -> Chain:
    """Thin the draws to a chain. Its external priors are not normalised, as in Cobaya's own."""
    assert result.columns is not None
    size = int(np.clip(result.ess / 2, _FEWEST_ROWS, _MOST_ROWS))
    rows, counts = resample(result.samples.weights, size, rng)
    x = result.samples.points[rows]
    derived_names, likelihood_names = list(model.derived_params), chi2_names(model.likelihood)
    derived, external, logs = np.split(
        result.columns[rows], [len(derived_names), -len(likelihood_names)], axis=1
    )
    log_priors = np.column_stack([priors.log_density(x), external])
    log_prior, log_likelihood = log_priors.sum(axis=1), logs.sum(axis=1)
    own = [i for i, name in enumerate(derived_names) if name not in likelihood_names]
    parts = [
        ([OutPar.weight], counts),
        ([OutPar.minuslogpost], -log_prior - log_likelihood),
        (priors.names, x),
        ([derived_names[i] for i in own], derived[:, own]),
        ([OutPar.minuslogprior], -log_prior),
        (minuslogprior_names(model.prior), -log_priors),
        ([OutPar.chi2], -2 * log_likelihood),
        (likelihood_names, -2 * logs),
    ]
    names = [name for group, _ in parts for name in group]
    return Chain(names, np.column_stack([values for _, values in parts]))


def write_updated_input(model: Model, sampler: dict[str, Any], prefix: Path) -> None:
    """`sampler` maps the sampler's name to the dataclass of its options."""
    [(name, options)] = sampler.items()
    # Dumping takes milliseconds, so a model's seeds share the text.
    text = kept_on(model, "updated input", lambda: _dumped(model))
    rest = {
        "sampler": {name: asdict(options) | {"sampler_type": SAMPLER_TYPE}},
        "output": prefix.name,
        "version": cobaya.__version__,
    }
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in rest.items()]
    write_atomically(beside(prefix, ".updated.yaml"), "".join([text, *lines]))


def _dumped(model: Model) -> Any:
    info = model.info()
    for likelihood in info["likelihood"].values():
        (likelihood or {}).pop("params", None)
    return dump_updated_input(info)
