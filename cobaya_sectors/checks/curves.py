"""Functions of redshift: model-averaged bands, basis functions, and where models lie in a basis."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cobaya_sectors.arrays import Array, Params
from cobaya_sectors.blocks.block import Block
from cobaya_sectors.checks.results import Basis, BasisPlace
from cobaya_sectors.physics.densities import SPEED_OF_LIGHT
from cobaya_sectors.physics.effects import Effect
from cobaya_sectors.physics.engines import EngineChange
from cobaya_sectors.physics.learned import ShipsLearned
from cobaya_sectors.physics.neutrinos import DegenerateMasses
from cobaya_sectors.physics.sectors import EXPANSION
from cobaya_sectors.sectors.baseline import FIDUCIAL, at_fiducial, cosmology
from cobaya_sectors.sectors.basis import ModeModel
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory.inputs import FIXED_PHYSICS

REDSHIFTS = np.linspace(0, 2.5, 51)
# The median, and the central 68% and 95%.
QUANTILES = (0.025, 0.16, 0.5, 0.84, 0.975)
_STEP = 1e-5


@dataclass(frozen=True)
class Curve:
    # In matplotlib's mathtext.
    label: str
    # A model of several sectors does not say which of them a curve belongs to.
    sector: str = field(compare=False)


H, W = Curve("$H(z)$ [km/s/Mpc]", EXPANSION.name), Curve("$1+w(z)$", EXPANSION.name)


def departures(model: SectorModel, params: Params) -> dict[str, Array]:
    """Return the curves that a model changes, less the baseline's, as (points, redshifts).

    A model adds its own with a method `curves(z, params)`, which gives them by axis label.
    """
    found = dict(model.curves(REDSHIFTS, params)) if hasattr(model, "curves") else {}
    if Effect.DARK_ENERGY in model.computes:
        x = np.log1p(REDSHIFTS)
        before, after = (np.asarray(model.log_dark_energy(at, params)) for at in (x, x + _STEP))
        found[W.label] = (after - before) / (3 * _STEP)
    return found


def of_model(model: SectorModel, params: Params) -> dict[Curve, Array]:
    """Every departure that is known of a model, such as 1+w = 0 where E is only curvature."""
    found = {}
    if EXPANSION.name in model.covers and runs_on_builtin(model):
        found[W] = np.zeros((1, len(REDSHIFTS)))
    for label, rows in departures(model, params).items():
        found[W if label == W.label else Curve(label, model.sectors[-1])] = rows
    return found


def hubble_rate(models: Sequence[SectorModel], params: Params) -> Array | None:
    """H(z) in km/s/Mpc, unless only a Boltzmann code knows this background."""
    other_mass = np.any(params.get("mnu", FIXED_PHYSICS["mnu"]) != FIXED_PHYSICS["mnu"])
    other_mass &= not any(isinstance(model, DegenerateMasses) for model in models)
    hidden = any(EXPANSION.name in model.covers and not runs_on_builtin(model) for model in models)
    if other_mass or hidden or not FIDUCIAL.keys() <= params.keys():
        return None
    return SPEED_OF_LIGHT / cosmology(models, params).hubble_distance(REDSHIFTS)


def runs_on_builtin(model: SectorModel) -> bool:
    learned = isinstance(model, ShipsLearned)
    return learned or not isinstance(model, EngineChange) or "builtin" in model.engines


def band(draws: Sequence[Array | float], weights: Sequence[Array]) -> Array:
    """Return the quantiles of a curve over all elements' draws."""
    rows = [
        np.broadcast_to(each, (len(share), len(REDSHIFTS)))
        for each, share in zip(draws, weights, strict=True)
    ]
    return np.quantile(
        np.vstack(rows), QUANTILES, axis=0, weights=np.hstack(weights), method="inverted_cdf"
    )


def basis_functions(model: ModeModel) -> Basis:
    """Return what one Fisher unit of each mode changes."""
    names = model.amplitude_names
    params = at_fiducial(**dict(zip(names, np.eye(len(names)), strict=True)))
    ruler = model.log_ruler(params)
    return Basis(
        sector=model.sector,
        amplitudes=list(names),
        eigenvalues=model.basis.eigenvalues.tolist(),
        curves={name: rows.tolist() for name, rows in departures(model, params).items()},
        **({} if ruler is None else {"log_rd": ruler[0].tolist()}),
    )


def place_in_basis(
    model: SectorModel, params: Params, blocks: Sequence[Block]
) -> BasisPlace | None:
    """Equally weighted draws of a model, along its sector's default modes and off them."""
    names = [*FIDUCIAL, *model.parameters()]
    if not (model.parameters() and runs_on_builtin(model) and params.keys() >= set(names)):
        return None
    found = model.projected(model.sector, {name: params[name] for name in names}, blocks)
    kept = np.isfinite(found.remainder)
    if not (found.modes.size and kept.any()):
        return None
    return BasisPlace(
        sector=model.sector,
        modes=found.modes[kept].round(3).tolist(),
        remainder=found.remainder[kept].round(3).tolist(),
    )
