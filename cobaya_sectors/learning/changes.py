"""From a code's calls to the changes that they make to the builtin engine's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from cobaya_sectors.arrays import Array, Mask, Params
from cobaya_sectors.learning.calls import (
    CONVERGENCE,
    DERIVED,
    EXPANSION_Z,
    GROWTH_RATE,
    RADII,
    Call,
)
from cobaya_sectors.physics import learned as layout
from cobaya_sectors.physics.cmb import emulator
from cobaya_sectors.physics.cmb.spectra import Spectra
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.densities import HUBBLE_LENGTH
from cobaya_sectors.physics.growth import total_rms
from cobaya_sectors.physics.learned import Learned
from cobaya_sectors.sectors.baseline import cosmology
from cobaya_sectors.sectors.model import SectorModel

_UNLIMITED = np.array([[-np.inf], [np.inf]])
# Mixtures of components with less weight than this lie almost wholly beyond the last multipole.
_UNSEEN = 0.02


@cache
def metric(stage: int, lmax: int) -> Array:
    """Return the matrix that turns a change of a stage's outputs into about its pulls on data."""
    units = np.ones(layout.OUTPUTS[stage])
    if not stage:
        units[[layout.LOG_RDRAG, layout.LOG_RSTAR, layout.BEYOND]] = 2e-3, 2e-4, 3.0
        units[layout.MATTER], units[layout.EXPANSION] = 2e-3, 0.01
        return np.diag(1 / units)
    basis = projection(lmax)[0]
    spectra = np.linalg.cholesky(basis @ basis.T + _UNSEEN**2 * np.eye(len(basis)))
    # Each of the many values of lensing and growth is known to about 10%.
    return block_diag(spectra, np.diag(10 * units[len(basis) :]))


@dataclass(frozen=True, eq=False)
class Changes:
    """One stage's inputs and outputs, with a row for each call, and NaN where it gave none."""

    inputs: Array
    outputs: Array
    # For the perturbations: the CMB emulator's coordinates, and the part of the spectra that its
    # components miss, over the noise.
    coordinates: Array
    missed: Array

    @property
    def known(self) -> Mask:
        return np.isfinite(self.outputs.sum(axis=1))

    def less(self, reference: Self) -> Self:
        """Take off the mean of the same code's differences in ΛCDM."""
        outputs, missed = reference.outputs.mean(axis=0), reference.missed.mean(axis=0)
        return replace(self, outputs=self.outputs - outputs, missed=self.missed - missed)


class Comparison:
    """The builtin engine under `models`, held against a code's calls."""

    def __init__(self, blank: Learned, models: Sequence[SectorModel], exact: bool) -> None:
        """`exact` says that the builtin engine has the code's background already."""
        self._blank, self._models, self._exact = replace(blank, limits=_UNLIMITED), models, exact

    @np.errstate(all="ignore")
    def of(self, calls: Sequence[Call]) -> list[Changes | None]:
        """Return the changes of each stage, or None if there are none to learn."""
        background = None if self._exact else self._stage(calls, 0)
        return [background, self._stage(calls, 1) if self._blank.lmax else None]

    def _stage(self, calls: Sequence[Call], stage: int) -> Changes | None:
        done = np.array([len(call.inputs) > stage for call in calls])
        if not (kept := [call for call in calls if len(call.inputs) > stage]):
            return None
        rows = [call.inputs[stage] for call in kept]
        params = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        shift = self._background(params, np.array([call.backgrounds[stage] for call in kept]))
        parts = [shift, *np.zeros((2, len(kept), 0))]
        if stage:
            universe = self._universe(params, None if self._exact else shift)
            params = dict(universe.learned_inputs(stage))
            parts = self._perturbations(universe, np.array([call.perturbations for call in kept]))
        return Changes(
            *(_spread(each, done) for each in (self._blank.inputs(stage, params), *parts))
        )

    def _universe(self, params: Params, shift: Array | None) -> Cosmology:
        return cosmology(self._models, params, [self._blank.shifted(shift, None)])

    def _background(self, params: Params, values: Array) -> Array:
        code = dict(zip(DERIVED, values.T, strict=False))
        plain, shift = self._universe(params, None), np.zeros((len(values), layout.OUTPUTS[0]))
        for column, name in ((layout.LOG_RDRAG, "rdrag"), (layout.LOG_RSTAR, "rstar")):
            shift[:, column] = np.log(code[name] / plain.parameter(name))
        shift[:, layout.REDSHIFTS] = (
            np.array([code["zdrag"], code["zstar"]]) - plain.redshifts()
        ).T
        shift[:, layout.MATTER] = (code["omegam"] - plain.omegam()) * plain.densities.h2
        x = np.log1p(EXPANSION_Z)
        added = (HUBBLE_LENGTH * values[:, len(DERIVED) :]) ** 2 - plain.densities.total(x)
        shift[:, layout.EXPANSION] = added / layout.plain_density(params, x)
        distance = self._universe(params, shift).last_scattering_distance()
        shift[:, layout.BEYOND] = 100 * code["rstar"] / code["thetastar"] - distance
        return shift

    def _perturbations(self, universe: Cosmology, values: Array) -> list[Array]:
        count, ones = len(values), np.ones(len(values))
        growth = np.stack([GROWTH_RATE.in_spheres(universe, r * ones) for r in RADII], axis=2)
        rms = np.transpose([total_rms(universe, r * ones) for r in RADII])
        ours = np.hstack([universe.observe(CONVERGENCE), growth.reshape(count, -1), rms])
        spectra, others = np.split(values, [-ours.shape[1]], axis=1)
        basis, noise, inverse = projection(self._blank.lmax)
        amplitudes = emulator.component_amplitudes(universe)
        added = spectra / noise - amplitudes @ basis[: amplitudes.shape[1]]
        if universe.gravity is not None:
            added -= _change_by_gravity(universe, self._blank.lmax) / noise
        added /= emulator.amplitude(universe)[:, None]
        outputs = np.hstack([added @ inverse, np.log(others / ours)])
        return [outputs, universe.once(emulator.coordinates).T, added - added @ inverse @ basis]


def _change_by_gravity(universe: Cosmology, lmax: int) -> Array:
    """Return what the builtin engine adds for μ and Σ by itself, laid out as a call's spectra."""
    nodes, whole = emulator.fitted_emulator().nodes, Spectra(frozenset(emulator.SPECTRA), lmax)
    changed, plain = whole.of(universe), whole.of(universe.without_gravity)
    ell = nodes[nodes <= lmax].astype(int)
    return np.hstack([(changed[name] - plain[name])[:, ell] for name in emulator.SPECTRA])


@cache
def projection(lmax: int) -> tuple[Array, Array, Array]:
    """Return the emulator's components over the noise, that noise, and their pseudo-inverse."""
    fitted = emulator.fitted_emulator()
    computed = fitted.nodes <= lmax
    noise = fitted.noise.astype(float)
    # Foregrounds hide TT at high ℓ, where codes are least accurate too.
    noise[0] *= np.minimum(1 + (fitted.nodes / 2000) ** 5, 20)
    noise = noise[:, computed].ravel()
    basis = fitted.basis[..., computed].reshape(len(fitted.basis), -1) / noise
    return basis, noise, np.linalg.pinv(basis, rcond=_UNSEEN).astype(float)


def _spread(values: Array, rows: Mask) -> Array:
    full = np.full((len(rows), values.shape[1]), np.nan)
    full[rows] = values
    return full
