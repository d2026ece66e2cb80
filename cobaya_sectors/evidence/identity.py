"""What must be equal for two runs to be compared, or for one to continue the other."""

import hashlib
import inspect
import json
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.model import Model
from cobaya.parameterization import expand_info_param

from cobaya_sectors.files.storage import sha256_of
from cobaya_sectors.theory._cobaya import kept_on
from cobaya_sectors.theory.likelihood import (
    BlockLikelihood,
    correlation_identity,
    forecast_identity,
)
from cobaya_sectors.theory.sectors import Sectors, find_sectors
from cobaya_sectors.theory.user_likelihood import describe_value

# Options that say where and how fast a component runs, or that Cobaya fills in.
_VOLATILE = {
    "aliases",
    "class",
    "delay",
    "input_params",
    "output_params",
    "packages_path",
    "params",
    "path",
    "python_path",
    "speed",
    "stop_at_error",
    "type",
    "version",
}
_COSMETIC = {"latex", "proposal", "ref", "renames"}


def describe_likelihoods(model: Model) -> dict[str, dict[str, Any]]:
    """Return the `likelihoods` of a run record."""
    return {
        name: describe_ours(likelihood)
        if isinstance(likelihood, BlockLikelihood)
        else describe_stock(name, _input_of(model)["likelihood"][name])
        for name, likelihood in model.likelihood.items()
    }


def describe_ours(likelihood: BlockLikelihood) -> dict[str, Any]:
    own = likelihood.identity() | correlation_identity(likelihood) | forecast_identity(likelihood)
    return {"class": type(likelihood).__name__, "normalised": True, **own}


def describe_stock(name: str, info: Mapping[str, Any] | None) -> dict[str, Any]:
    """Describe a component that is not ours, from its block of an updated input.

    Nothing says that it is normalised, and Cobaya's own BAO and supernova likelihoods are not.
    """
    info = info or {}
    options = {key: plain(value) for key, value in info.items() if key not in _VOLATILE}
    return {"class": plain(info.get("class") or name), "normalised": False, "options": options}


def fingerprint(model: Model) -> str:
    """Return a hash of the parameters, priors, theories, likelihoods and data."""
    info = _input_of(model)
    theories = {
        name: theory.identity()
        if isinstance(theory, Sectors)
        else describe_stock(name, info["theory"].get(name))
        for name, theory in model.theory.items()
    }
    params = [
        [name, {k: v for k, v in expand_info_param(entry).items() if k not in _COSMETIC}]
        for name, entry in info["params"].items()
    ]
    sources = [each for options in _stock_options(model).values() for each in _files(options)]
    sources += _functions(info)
    return digest([params, info.get("prior"), theories, describe_likelihoods(model), sources])


def describe_sources(model: Model) -> dict[str, str]:
    """Return the `sources` of a run record."""
    sources: dict[str, Any] = {
        f"the likelihood {name}": [*_files(options), *_functions(options)]
        for name, options in _stock_options(model).items()
    }
    if sectors := find_sectors(model):
        sources |= sectors.sources()
    return {name: digest(each)[:16] for name, each in sources.items() if each}


def _input_of(model: Model) -> Mapping[str, Any]:
    return kept_on(model, "input", model.info)


def _stock_options(model: Model) -> dict[str, Mapping[str, Any]]:
    return {
        name: _input_of(model)["likelihood"][name] or {}
        for name, likelihood in model.likelihood.items()
        if not isinstance(likelihood, BlockLikelihood)
    }


def _files(options: Mapping[str, Any]) -> Iterator[str]:
    for value in options.values():
        # Unlike Path.is_file, this takes text too long for a file name, such as a lambda.
        if isinstance(value, str) and os.path.isfile(value):  # noqa: PTH113
            yield sha256_of(Path(value))


def _functions(value: Any) -> Iterator[str]:
    """Hash the functions in a block. `plain` knows only their names, which all lambdas share."""
    if isinstance(value, Mapping):
        for entry in value.values():
            yield from _functions(entry)
    elif inspect.isfunction(value):
        yield describe_value(value)


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(plain(content), sort_keys=True).encode()).hexdigest()


def random_stream(*key: Any) -> np.random.Generator:
    """Random numbers that depend on `key` alone, whichever process draws them."""
    return np.random.default_rng(int(digest(key), 16))


def plain(value: Any) -> Any:
    """Turn a value into JSON that is the same in every process."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, Path):
        return str(value)
    named = value if inspect.isroutine(value) or inspect.isclass(value) else type(value)
    return f"{named.__module__}.{named.__qualname__}"
