"""A Cobaya model that leaves the caller's process as it was: no MPI, and no log taken over."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cobaya import mpi
from cobaya.input import update_info
from cobaya.model import Model

from cobaya_sectors.theory._cobaya import distributions_reused


def build_model(model_input: dict[str, Any]) -> Model:
    """Build a model. `cobaya.get_model` would take over the caller's log and exception hook."""
    # Cobaya would warn that external priors may not be normalised. We normalise them.
    with without_mpi(), silenced(logging.WARNING), distributions_reused():
        info: Any = update_info(model_input)
        blocks = (info.get(key) for key in ("params", "likelihood", "prior", "theory"))
        return Model(*blocks, packages_path=info.get("packages_path"), allow_renames=False)


@contextmanager
def silenced(level: int) -> Iterator[None]:
    """Log nothing up to `level`. Cobaya's `NoLogging` would end by undoing an outer one."""
    before = logging.root.manager.disable
    logging.disable(max(before, level))
    try:
        yield
    finally:
        logging.disable(before)


@contextmanager
def without_mpi() -> Iterator[None]:
    """Cobaya would start MPI wherever mpi4py is installed, and wait for all ranks in its calls."""
    was_disabled = mpi.is_disabled()
    mpi.set_mpi_disabled()
    try:
        yield
    finally:
        mpi.set_mpi_disabled(was_disabled)
