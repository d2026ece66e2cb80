"""Cosmic shear, with the errors of its redshifts and alignments in the covariance.

Within their priors the prediction is close to linear in the shifts δz and in the bins' amplitudes
of alignment. So they are marginalised by adding the mean and the covariance of what they change,
at the fiducial cosmology, to the model and to the data's covariance.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.block import Component, Emulated, GaussianBlock
from cobaya_sectors.blocks.gaussian import Gaussian, transformed
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.growth import SMOOTH, GrowthGrid
from cobaya_sectors.physics.limber import Lenses, limber
from cobaya_sectors.physics.predictions import Needs, Predictions
from cobaya_sectors.physics.shear import Galaxies, ShearModes, Sources
from cobaya_sectors.physics.shear_power import FIT_MULTIPOLES, REDSHIFTS, shear_power

# The point at which the nuisances and the nonlinear scales are weighed. Its S8 is 0.81.
PIVOT = {"H0": 68.0, "ombh2": 0.0223, "omch2": 0.1185, "logA": 3.04, "ns": 0.967, "logT_AGN": 7.6}
# What the cut leaves of the nonlinear correction has at most this χ², as in DES's scale cuts.
NONLINEAR_CHI2 = 1.0
# The correction is split into ranges about these redshifts, since gravity may change each alone.
_EPOCHS = (0.1, 0.4, 0.9)


@dataclass(frozen=True, eq=False)
class ShearData:
    # Ordered as `ShearModes` is.
    values: Array
    covariance: Array
    windows: Array
    # As in `Sources`, with the means and covariances of the priors.
    z: Array
    densities: Array
    shifts: Array
    shift_covariance: Array
    alignments: Array
    alignment_covariance: Array
    hashes: dict[str, str]

    @property
    def sources(self) -> Sources:
        return Sources(self.z, self.densities, self.shifts, self.alignments)


def _pivot() -> Cosmology:
    return Cosmology({name: np.array([value]) for name, value in PIVOT.items()})


@cache
def _observable(data: ShearData, grid: GrowthGrid) -> ShearModes:
    return ShearModes(data.sources, data.windows, grid)


@cache
def nuisance_moments(data: ShearData) -> tuple[Array, Array]:
    """Return the mean and the covariance of what δz and the alignments add to the prediction."""
    observable, cosmology = _observable(data, SMOOTH), _pivot()
    lenses = Lenses.of(cosmology, SMOOTH)
    power = observable.power(lenses)

    def moved(step: Array) -> Array:
        shifts, alignments = np.split(np.append(data.shifts, data.alignments) + step, 2)
        sources = replace(data.sources, shifts=shifts, alignments=alignments)
        return observable.modes(Galaxies(sources, SMOOTH).weights(lenses), power)[0]

    steps = np.linalg.cholesky(block_diag(data.shift_covariance, data.alignment_covariance)).T
    up, down = (np.array([moved(sign * step) for step in steps]) for sign in (1, -1))
    slopes, bends = (up - down) / 2, (up + down) / 2 - moved(np.zeros(len(steps)))
    return bends.sum(axis=0), slopes.T @ slopes


def nonlinear_parts(data: ShearData) -> Array:
    """Return rows that add up to the nonlinear correction, one for each range of ℓ and of z."""
    observable, cosmology, fit = _observable(data, SMOOTH), _pivot(), shear_power()
    lenses = Lenses.of(cosmology, SMOOTH)
    epochs = [np.interp(REDSHIFTS, _EPOCHS, row) for row in np.eye(len(_EPOCHS))]
    patches = np.einsum("ej,lm->jlem", epochs, np.eye(len(FIT_MULTIPOLES)))
    power = observable.power(lenses) * patches.reshape(*patches.shape[:2], -1)
    modes = observable.node_windows(fit.fiducial * fit.nonlinear_share) @ power
    return limber(observable.tracer.weights(lenses), modes).reshape(power.shape[-1], -1)


@cache
def linear_combinations(data: ShearData) -> Array:
    """Return, as rows, combinations of the data that the nonlinear correction hardly changes.

    Its leading principal components are dropped, until what is left of all its parts is under
    `NONLINEAR_CHI2`, both added up and added in squares. The rows have unit covariance.
    """
    covariance = data.covariance + nuisance_moments(data)[1]
    whitener = Gaussian.from_covariance(data.values, covariance, "cosmic shear").whitener
    parts = nonlinear_parts(data) @ whitener
    axes = np.linalg.svd(parts)[2]
    scores = parts @ axes.T
    left = np.cumsum([(scores**2).sum(axis=0)[::-1], scores.sum(axis=0)[::-1] ** 2], axis=1)
    return axes[::-1][left.max(axis=0) < NONLINEAR_CHI2] @ whitener.T


class ShearBlock(GaussianBlock, Emulated):
    """`widths` scales the priors of δz and the alignments, and `cut` drops nonlinear scales."""

    # The rms of ln L less CAMB's, over the w0 and wa that today's data allow.
    model_error = 0.01

    def __init__(
        self, data: ShearData, grid: GrowthGrid = SMOOTH, cut: bool = False, widths: float = 1.0
    ) -> None:
        self.observable = _observable(data, grid)
        self.needs = Needs(parameters=self.observable.parameters, observables=(self.observable,))
        self._offset, nuisances = (widths**2 * each for each in nuisance_moments(data))
        self._kept = linear_combinations(data) if cut else None
        self._noise, self._nuisances = data.covariance, nuisances
        if self._kept is not None:
            self._noise = transformed(data.covariance, self._kept)
            self._nuisances = transformed(nuisances, self._kept)
        covariance = self._noise + self._nuisances
        self.gaussian = Gaussian.from_covariance(self._cut(data.values), covariance, "cosmic shear")

    def _cut(self, modes: Array) -> Array:
        return modes if self._kept is None else modes @ self._kept.T

    def model(self, predictions: Predictions) -> Array:
        return self._cut(predictions.observe(self.observable) + self._offset)

    def whiten(self, columns: Array) -> Array:
        return super().whiten(self._cut(columns.T).T)

    def with_noise_scaled(self, scale: float) -> Self:
        """Return a copy with the same data, whose errors but not priors are `scale` times these."""
        other = copy(self)
        other._noise = self._noise * scale**2
        values = self.gaussian.target @ np.linalg.inv(self.gaussian.whitener)
        covariance = other._noise + self._nuisances
        other.gaussian = Gaussian.from_covariance(values, covariance, "cosmic shear")
        return other

    @property
    def emulator(self) -> str:
        return f"matter fit {shear_power().label}, shear"

    def reach(self, cosmology: Cosmology) -> dict[str, Array]:
        return self.observable.reach(cosmology)

    def errors(self, cosmology: Cosmology) -> Array:
        observable = self.observable
        lenses = Lenses.of(cosmology, observable.grid)
        weights, power = observable.tracer.weights(lenses), observable.power(lenses)
        varied = (power * np.exp(error[..., None]) for error in shear_power().errors)
        models = (self._cut(observable.modes(weights, each) + self._offset) for each in varied)
        changed = [self.gaussian.log_likelihood(model) for model in models]
        return np.transpose(changed - self.log_likelihood(cosmology))

    def components(
        self, predictions: Predictions, rng: np.random.Generator
    ) -> dict[str, Component]:
        """Test each bin's spectra, too, where a wrong n(z) or alignment would show."""
        found = super().components(predictions, rng)
        if self._kept is None:
            residuals, colour = self.residuals(predictions), np.linalg.inv(self.gaussian.whitener)
            bins = len(self.observable.sources.shifts)
            pairs = np.repeat(np.triu_indices(bins), len(self.observable.windows), axis=1)
            for index in range(bins):
                axes = np.linalg.qr(colour[:, (pairs == index).any(axis=0)])[0]
                found[f"redshift bin {index + 1}"] = Component.along(residuals, axes)
        return found

    def describe(self, predictions: Predictions, absorbed: Array) -> dict[str, Any]:
        residuals = np.linalg.solve(self.gaussian.whitener.T, self.residuals(predictions)[0])
        pulls = residuals / np.sqrt(np.diag(self._noise + self._nuisances))
        # The higher modes are strongly correlated with the first two.
        shown = {r"$\Delta/\sigma$": pulls}
        if self._kept is None:
            by_mode = pulls.reshape(-1, len(self.observable.windows)).T
            shown = {rf"$\Delta E_{n}/\sigma$": by_mode[n - 1] for n in (1, 2)}
        label = "Pair of redshift bins" if self._kept is None else "Combination of COSEBIs"
        panels = [
            {"x": list(range(1, len(each) + 1)), "residual": each.tolist()}
            | {"error": [1.0] * len(each), "x_label": label, "y_label": name, "log_x": False}
            for name, each in shown.items()
        ]
        return {"kind": "shear", "title": "Cosmic shear residuals", "panels": panels}
