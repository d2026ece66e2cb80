"""Flat ΛCDM, and the universe that a set of models makes of it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cobaya_sectors.arrays import Array, Params
from cobaya_sectors.physics.cosmology import Cosmology, MovingCosmology
from cobaya_sectors.physics.effects import Effect
from cobaya_sectors.physics.learned import Learned, ShipsLearned, shipped
from cobaya_sectors.physics.neutrinos import ExtraRadiation
from cobaya_sectors.sectors.model import SectorModel

FIDUCIAL = {"H0": 68.0, "ombh2": 0.0223, "omch2": 0.1185}
FIDUCIAL_PRIMORDIAL = {"logA": 3.045, "ns": 0.967}


def sampled(prior: dict[str, Any], centre: float, step: float, latex: str) -> dict[str, Any]:
    """Writes a parameter for Cobaya. Chains and fits start within about `step` of `centre`."""
    start = {"dist": "norm", "loc": centre, "scale": step}
    return {"prior": prior, "ref": start, "proposal": step, "latex": latex}


def baseline_parameters() -> dict[str, dict[str, Any]]:
    return {
        "H0": sampled({"min": 50, "max": 90}, FIDUCIAL["H0"], 0.3, "H_0"),
        "ombh2": sampled({"min": 0.019, "max": 0.025}, FIDUCIAL["ombh2"], 1e-4, r"\omega_b"),
        "omch2": sampled({"min": 0.08, "max": 0.16}, FIDUCIAL["omch2"], 6e-4, r"\omega_c"),
    }


def at_fiducial(**changes: Array | float) -> dict[str, Array]:
    """Returns a batch of `changes`, with the fiducial values for the rest of the baseline."""
    values = {**FIDUCIAL, **changes}
    arrays = np.broadcast_arrays(*(np.atleast_1d(value).astype(float) for value in values.values()))
    return dict(zip(values, arrays, strict=True))


def with_shipped(models: Sequence[SectorModel], own: Learned | None = None) -> list[Learned]:
    """Returns a run's `own` learned changes, and those that ship with the models it leaves out."""
    rest = (model for model in models if own is None or model.name not in own.models)
    # Any model of massless species is neff by another name.
    found = [
        shipped(model.name if isinstance(model, ShipsLearned) else "neff")
        for model in rest
        if isinstance(model, ShipsLearned | ExtraRadiation)
    ]
    return found if own is None else [own, *found]


def cosmology(
    models: Sequence[SectorModel], params: Params, learned: Sequence[Learned] | None = None
) -> Cosmology:
    """Returns the baseline as changed by `models`, which belong to different sectors.

    By default, what is `learned` is what ships with them.
    """
    changes: dict[str, Any] = {"learned": with_shipped(models) if learned is None else learned}
    panels = None
    models = [model.prepared(params) for model in models]
    for model in models:
        effects = model.computes
        if Effect.DARK_ENERGY in effects:
            changes["log_dark_energy"] = partial(model.log_dark_energy, params=params)
            changes["grid"] = model.grid()
            panels = model.moving_panels(params)
        if Effect.CURVATURE in effects:
            changes["omk"] = model.omega_k(params)
        if Effect.RULER in effects:
            changes["log_ruler"] = model.log_ruler(params)
    if panels is not None:
        return MovingCosmology(params, panels, changes=models, **changes)
    return Cosmology(params, changes=models, **changes)


def primordial_parameters(*names: str) -> dict[str, dict[str, Any]]:
    """Returns default priors, which Cobaya wants equal in all the likelihoods that declare them."""
    log_a, ns = FIDUCIAL_PRIMORDIAL.values()
    known = {
        "logA": sampled({"min": 1.61, "max": 3.91}, log_a, 0.002, r"\ln(10^{10} A_s)"),
        "ns": sampled({"min": 0.8, "max": 1.2}, ns, 0.002, "n_s"),
        "tau": sampled({"min": 0.01, "max": 0.8}, 0.055, 0.002, r"\tau"),
    }
    return {name: known[name] for name in names}
