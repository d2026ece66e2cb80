"""The growth grid and the supernova nodes are tested against users' models over their priors.

Growth is made of integrals of 1/H, as the distances are, whose panels do resolve the model. So a
grid is held against the distances. Its error, in e-folds, is about the relative one of fσ8.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from cobaya_sectors.arrays import Params
from cobaya_sectors.blocks.supernova_compilation import SupernovaOffsets
from cobaya_sectors.blocks.supernova_compression import (
    TOLERANCE,
    InterpolationTest,
    WhitenedCompilation,
    piecewise_nodes,
)
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.effects import Effect
from cobaya_sectors.physics.gravity import ModifiedGravity
from cobaya_sectors.physics.growth import SHARP, GrowthGrid
from cobaya_sectors.sectors.baseline import cosmology
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.sectors.user.history import ORDER
from cobaya_sectors.sectors.user.model import UserModel

# What the builtin engine's fσ8 may differ from CAMB's by.
_TOLERANCE = 2e-3
# By the last of these, μ − 1 and Σ − 1 must have fallen to this share of their largest size.
_GRAVITY_REDSHIFTS, _EARLY_SHARE = np.geomspace(1, 201, 40) - 1, 0.05
_test_of = lru_cache(maxsize=8)(InterpolationTest)
# The error of a compilation's nodes, by a model's fingerprint. Each element asks for it again.
_ERRORS: dict[tuple[str, InterpolationTest], float] = {}


def resolving_grid(model: UserModel) -> GrowthGrid:
    if _error(model, SHARP)[0] <= _TOLERANCE:
        return SHARP
    error, z = _error(model, _finest())
    if error > _TOLERANCE:
        raise InputError(
            f"{model.name} changes too sharply near z = {z:.3g} for the growth of structure, which "
            f"would be off by {error:.1%}. Smooth the feature, or narrow its prior."
        )
    return _finest()


@cache
def _finest() -> GrowthGrid:
    """This grid follows large jumps of the density, at over ten times the cost."""
    return GrowthGrid(480)


def _error(model: UserModel, grid: GrowthGrid) -> tuple[float, float]:
    """Returns the largest error over the draws, and the redshift that adds most to it."""
    assert model.draws is not None
    universe = cosmology([model], model.draws)
    slope = universe.hubble_distance(grid.z) / grid.a
    missed = slope @ (grid.weights[:, None] - grid.to_nodes) - universe.comoving_distance(grid.z)
    # A rejected point has NaN.
    steps = np.nan_to_num(np.diff(missed, prepend=0) / slope)
    return float(abs(steps.cumsum(axis=1)).max()), float(grid.z[abs(steps).max(axis=0).argmax()])


def require_late(name: str, gravity: ModifiedGravity, draws: Params) -> None:
    """Growth starts in general relativity, and the CMB's spectra form in it."""
    with np.errstate(all="ignore"):
        both = gravity.mu_and_sigma(_GRAVITY_REDSHIFTS, Cosmology(draws))
    for symbol, values in zip("μΣ", both, strict=True):
        departures = abs(np.atleast_2d(np.nan_to_num(values, nan=1.0)) - 1).max(axis=0)
        if departures[-1] > _EARLY_SHARE * departures.max():
            raise InputError(
                f"{name}: within its prior, {symbol} differs from 1 by {departures[-1]:.2g} at "
                f"z = {_GRAVITY_REDSHIFTS[-1]:.0f}, where the builtin engine assumes general "
                "relativity. Let the change fade by then, or narrow the prior."
            )


def too_sharp(models: Sequence[SectorModel], compilation: WhitenedCompilation) -> str | None:
    """Returns the name of a model whose distances or templates the nodes cannot follow."""
    if not compilation.nodes.tail.size:
        return None
    for model in models:
        if not isinstance(model, UserModel):
            continue
        # Without draws it is asked about its templates alone.
        expands = Effect.DARK_ENERGY in model.computes and model.draws is not None
        if expands and _distance_error(model, compilation) > TOLERANCE:
            return model.name
        calibration = model.calibration()
        if calibration and calibration.templates and _whitened(calibration, compilation) is None:
            return model.name
    return None


@lru_cache(maxsize=3)
def aligned(whole: WhitenedCompilation, compressed: WhitenedCompilation) -> WhitenedCompilation:
    return _test_of(compressed).aligned(whole)


def thinned(whole: WhitenedCompilation, models: Sequence[SectorModel]) -> WhitenedCompilation:
    """Returns the uncompressed compilation on the few nodes that a `too_sharp` model needs.

    A distance is a polynomial on each panel of the model's grid. Users' templates and panels that
    move know no such edges, and keep a node for each supernova.
    """
    users = [model for model in models if isinstance(model, UserModel)]
    if any(model.calibration() for model in users):
        return whole
    model = next(each for each in users if Effect.DARK_ENERGY in each.computes)
    if model.draws is None or model.moving_panels(model.draws) is not None:
        return whole
    return _on_panels(whole, tuple(model.grid().edges))


@lru_cache(maxsize=3)
def _on_panels(whole: WhitenedCompilation, edges: tuple[float, ...]) -> WhitenedCompilation:
    return replace(whole, nodes=piecewise_nodes(whole.nodes, edges, ORDER + 2))


def calibrations_of(
    models: Sequence[SectorModel], compilation: WhitenedCompilation
) -> tuple[SupernovaOffsets, ...]:
    """Returns the models' offsets in the space of `compilation`, for which none is `too_sharp`."""
    found = []
    for model in models:
        if (calibration := model.calibration()) is None:
            continue
        if calibration.templates is not None:
            ready = _whitened(calibration, compilation)
            assert ready is not None and ready.whitened is not None
            calibration = ready
            if not abs(ready.whitened).max() > 1e-8:
                raise InputError(f"{model.name}: templates is zero for all of these supernovae.")
        found.append(calibration)
    return tuple(found)


def _whitened(
    calibration: SupernovaOffsets, compilation: WhitenedCompilation
) -> SupernovaOffsets | None:
    templates = calibration.templates
    assert templates is not None
    if not compilation.nodes.tail.size:
        return replace(calibration, whitened=compilation.exact_columns_of(templates))
    # The tolerance is for amplitudes that the prior may well reach.
    test, scale = _test_of(compilation), 3 * calibration.sigma
    columns = test.whitened(scale * templates(compilation.nodes.z), scale * templates(test.z))
    if columns is None or not compilation.bins.can_hold(lambda z: scale * templates(z)):
        return None
    near = compilation.bins.of_calibrators(templates)
    return replace(calibration, whitened=columns / scale + near)


def _distance_error(model: UserModel, compilation: WhitenedCompilation) -> float:
    assert model.draws is not None
    test = _test_of(compilation)
    if (key := (model.fingerprint, test)) not in _ERRORS:
        universe = cosmology([model], model.draws)
        _ERRORS[key] = test.error(
            *(
                5 * np.log10(universe.transverse_distance(z) / np.log1p(z)).T
                for z in (compilation.nodes.z, test.z)
            )
        )
    return _ERRORS[key]
