"""PolyChord and MCMC, which Cobaya wraps itself. They leave no run record, so we make it."""

from dataclasses import replace
from pathlib import Path

from cobaya_sectors.evidence.readers import ours as own
from cobaya_sectors.evidence.readers import read_run
from cobaya_sectors.evidence.record import RunRecord
from cobaya_sectors.files.storage import beside

FORMATS = own.MADE_FROM


def ended(root: Path) -> str | None:
    """Return the sampler whose files at `root` say that it met its stopping rule."""
    if beside(root, ".logZ").exists():
        return "polychord"
    checkpoint = beside(root, ".checkpoint")
    return "mcmc" if checkpoint.exists() and b"converged: true" in checkpoint.read_bytes() else None


def record_of(root: Path, sampler: str, dataset: str, element: str, seed: int) -> RunRecord:
    """The readers normalise the prior. The sampler's own seed was derived from `seed`."""
    found = read_run(root, FORMATS[sampler])
    return replace(found, dataset=dataset, element=element, seed=seed)
