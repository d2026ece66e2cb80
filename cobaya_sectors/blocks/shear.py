"""Cosmic shear, with the errors of its redshifts, alignments and feedback in the covariance.

Within their priors the prediction is close to linear in the shifts δz, in the bins' amplitudes of
alignment and in log T_AGN. So they are marginalised by adding the mean and the covariance of what
they change, at the fiducial cosmology, to the model and to the data's covariance. The prior of
log T_AGN is uniform, and the data favour its lower edge, so `Scatter` then restores its shape.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import block_diag
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.block import TOTAL, Component, Emulated, GaussianBlock, Worst
from cobaya_sectors.blocks.gaussian import Gaussian
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.growth import SMOOTH, GrowthGrid
from cobaya_sectors.physics.limber import Lenses, limber
from cobaya_sectors.physics.predictions import Needs, Predictions
from cobaya_sectors.physics.shear import Galaxies, HeatedShearModes, ShearModes, Sources
from cobaya_sectors.physics.shear_power import (
    FIT_MULTIPOLES,
    HEATING,
    HEATING_PRIOR,
    REDSHIFTS,
    shear_power,
)

# The point at which the nuisances and the nonlinear scales are weighed. Its S8 is 0.82.
PIVOT = {"H0": 68.0, "ombh2": 0.0223, "omch2": 0.1185, "logA": 3.06, "ns": 0.967}
# What the cut leaves of the nonlinear correction has at most this χ², as in DES's scale cuts.
NONLINEAR_CHI2 = 1.0
# The correction is split into ranges about these redshifts, since gravity may change each alone.
_EPOCHS = (0.1, 0.4, 0.9)
# These are closer than the noise even where a forecast divides the errors by 100.
_HEATING_STEPS = 200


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


def _pivot(size: int = 1, **more: Array) -> Cosmology:
    return Cosmology({name: np.full(size, value) for name, value in PIVOT.items()} | more)


@cache
def _observable(data: ShearData, grid: GrowthGrid, heated: bool = False) -> ShearModes:
    return (HeatedShearModes if heated else ShearModes)(data.sources, data.windows, grid)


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


@cache
def feedback_changes(data: ShearData) -> Array:
    """Return what log T_AGN adds to the prediction, in a row for each equal part of its prior."""
    edges = np.linspace(*HEATING_PRIOR, _HEATING_STEPS + 1)
    heated = _pivot(_HEATING_STEPS, **{HEATING: (edges[1:] + edges[:-1]) / 2})
    fixed = _pivot().observe(_observable(data, SMOOTH))
    return heated.observe(_observable(data, SMOOTH, True)) - fixed


class Scatter:
    """The true distribution of whitened residuals along the axis on which a nuisance moves them.

    `changes` are its equally likely effects, with a mean of zero. The whitening includes their
    covariance, so along that axis a residual is one of them plus noise of less than unit variance.
    """

    def __init__(self, changes: Array) -> None:
        axis = np.linalg.eigh(changes.T @ changes)[1][:, -1]
        self._axis = axis * np.sign(changes[-1] @ axis)
        self._offsets = changes @ self._axis
        self._noise = np.sqrt(1 - self._offsets.var())
        self._end = abs(self._offsets).max() + 30 * self._noise
        along = np.linspace(-self._end, self._end, 601)
        logs = self._log_density(along)
        bracket = along[logs.argmax() + np.array([-1, 0, 1])]
        peak = minimize_scalar(lambda x: -self._log_density(x), tuple(bracket))
        # This is what the density's peak adds to the ln of a unit Gaussian's.
        self.log_peak = -float(peak.fun)
        roots = np.sign(along - peak.x) * np.sqrt(2 * (self.log_peak - logs).clip(min=0))
        self._root = CubicSpline(along, roots)

    def _log_density(self, along: Array) -> Array:
        exponents = -0.5 * (np.subtract.outer(along, self._offsets) / self._noise) ** 2
        return logsumexp(exponents, axis=-1) - np.log(len(self._offsets) * self._noise)

    def residuals(self, whitened: Array) -> Array:
        """Return residuals whose squares add up to −2 ln L, but for a constant."""
        along = whitened @ self._axis
        known = along.clip(-self._end, self._end)
        root = self._root(known) + (along - known) / self._noise
        return whitened + np.outer(root - along, self._axis)

    def noise(self, unit: Array, rng: np.random.Generator) -> Array:
        """Turn rows of unit Gaussian noise into draws of the whitened residuals."""
        change = (self._noise - 1) * (unit @ self._axis) + rng.choice(self._offsets, len(unit))
        return unit + np.outer(change, self._axis)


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
    """`cut` drops nonlinear scales, and `widths` scales the priors of δz and the alignments.

    If it is `heated`, log T_AGN is a parameter and is not marginalised.
    """

    # The rms of ln L less CAMB's, over the w0 and wa that today's data allow.
    model_error = 0.01

    def __init__(
        self,
        data: ShearData,
        grid: GrowthGrid = SMOOTH,
        cut: bool = False,
        widths: float = 1.0,
        heated: bool = False,
    ) -> None:
        self.observable = _observable(data, grid, heated)
        self.needs = Needs(parameters=self.observable.parameters, observables=(self.observable,))
        self._offset, nuisances = (widths**2 * each for each in nuisance_moments(data))
        self._kept = linear_combinations(data) if cut else None
        self._feedback = None
        if not heated:
            changes = feedback_changes(data)
            self._offset += changes.mean(axis=0)
            nuisances += np.cov(changes.T, bias=True)
            self._feedback = self._cut(changes - changes.mean(axis=0))
        self._nuisances = self._cut(self._cut(nuisances).T)
        self._measure(self._cut(data.values), self._cut(self._cut(data.covariance).T))

    def _measure(self, values: Array, noise: Array) -> None:
        self._noise = noise
        self.gaussian = Gaussian.from_covariance(values, noise + self._nuisances, "cosmic shear")
        if self._kept is None:
            colour, bins = (
                np.linalg.inv(self.gaussian.whitener),
                len(self.observable.sources.shifts),
            )
            pairs = np.repeat(np.triu_indices(bins), len(self.observable.windows), axis=1)
            spectra = [colour[:, (pairs == index).any(axis=0)] for index in range(bins)]
            self._bin_axes = np.linalg.qr(spectra).Q
        changes = self._feedback
        self._scatter = None if changes is None else Scatter(changes @ self.gaussian.whitener)

    def _cut(self, modes: Array) -> Array:
        return modes if self._kept is None else modes @ self._kept.T

    def model(self, predictions: Predictions) -> Array:
        return self._cut(predictions.observe(self.observable) + self._offset)

    def _residuals(self, model: Array) -> Array:
        whitened = self.gaussian.residuals(model)
        return self._scatter.residuals(whitened) if self._scatter else whitened

    def _log_likelihood(self, model: Array) -> Array:
        residuals = self._residuals(model)
        peak = self.gaussian.log_norm + (self._scatter.log_peak if self._scatter else 0.0)
        return peak - 0.5 * np.vecdot(residuals, residuals)

    def residuals(self, predictions: Predictions) -> Array:
        return self._residuals(self.model(predictions))

    def outline(self, predictions: Predictions) -> Array:
        """Leave out `Scatter`, whose gentle bend would pass for a model with further peaks."""
        return super().residuals(predictions)

    def log_likelihood(self, predictions: Predictions) -> Array:
        return self._log_likelihood(self.model(predictions))

    def chi2_parts(self, predictions: Predictions) -> dict[str, Array]:
        residuals = self.residuals(predictions)
        return {TOTAL: np.vecdot(residuals, residuals)}

    def simulate(self, predictions: Predictions, rng: np.random.Generator | None) -> Array:
        exact = super().simulate(predictions, None)
        if rng is None:
            return exact
        unit = rng.standard_normal(exact.shape)
        return exact + (self._scatter.noise(unit, rng) if self._scatter else unit)

    def whiten(self, columns: Array) -> Array:
        return super().whiten(self._cut(columns.T).T)

    def with_noise_scaled(self, scale: float) -> Self:
        """Return a copy with the same data, whose errors but not priors are `scale` times these."""
        other = copy(self)
        values = self.gaussian.target @ np.linalg.inv(self.gaussian.whitener)
        other._measure(values, self._noise * scale**2)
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
        changed = [self._log_likelihood(model) for model in models]
        return np.transpose(changed - self.log_likelihood(cosmology))

    def components(
        self, predictions: Predictions, rng: np.random.Generator
    ) -> dict[str, Component]:
        """Test the worst bin's spectra, too, where a wrong n(z) or alignment would show."""
        found = super().components(predictions, rng)
        if self._kept is None:
            residuals = found[TOTAL].scores
            assert residuals is not None
            found["worst redshift bin"] = Worst.among(residuals, self._bin_axes)
        return found

    def describe(self, predictions: Predictions, absorbed: Array) -> dict[str, Any]:
        whitened = self.gaussian.residuals(self.model(predictions))[0]
        residuals = np.linalg.solve(self.gaussian.whitener.T, whitened)
        pulls = residuals / np.sqrt(np.diag(self._noise + self._nuisances))
        if self._kept is not None:
            panels = [_panel("Combination of COSEBIs", r"$\Delta/\sigma$", pulls)]
        else:
            # The higher modes are strongly correlated with the first two.
            by_mode = pulls.reshape(-1, len(self.observable.windows)).T
            panels = [
                _panel("Pair of redshift bins", rf"$\Delta E_{n}/\sigma$", by_mode[n - 1])
                for n in (1, 2)
            ]
            bins = Worst.among(whitened, self._bin_axes).parts
            excess = np.array([(each.chi2 - each.dof) / np.sqrt(2 * each.dof) for each in bins])
            panels.append(_panel("Redshift bin", r"$(\chi^2 - \nu)/\sqrt{2\nu}$", excess))
        return {"kind": "shear", "title": "Cosmic shear residuals", "panels": panels}


def _panel(x_label: str, y_label: str, pulls: Array) -> dict[str, Any]:
    return {
        "x": list(range(1, len(pulls) + 1)),
        "residual": pulls.tolist(),
        "error": [1.0] * len(pulls),
        "x_label": x_label,
        "y_label": y_label,
        "log_x": False,
    }
