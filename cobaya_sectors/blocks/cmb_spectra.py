"""The likelihood of the CMB's spectra: a product of parts, each with residuals of unit variance.

A gain A, such as A_planck, divides every D_ℓ by A², and a polarisation efficiency P each E by P.
At low ℓ, TT is log-normal in two bins (Prince & Dunkley 2022, arXiv:2104.05715), and EE is
Planck's table (Planck 2018 V, arXiv:1907.12875).

Each part has a summary, which serves the builtin engine. The emulator's spectra span 96 dimensions,
so a QR factorisation leaves that many residuals of the band powers and a constant χ², exactly.

The emulator's spectra freeze where an input leaves its range, and ln L falls by ½(excess/WALL)²
there. That leads a fit from anywhere in the prior back into the range, and `reach` tells whether
the posterior then keeps clear of the edge.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from cobaya_sectors.arrays import Array, Indices, Mask
from cobaya_sectors.blocks.block import Emulated, GaussianBlock, NoMocks
from cobaya_sectors.blocks.gaussian import Gaussian
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.cmb.anomalies import (
    ADDED,
    DEPTHS,
    PLACES,
    RESCATTERED,
    STRAIGHT,
    anomaly_fit,
    furthest_outside,
    reach_of,
    with_added,
)
from cobaya_sectors.physics.cmb.emulator import (
    INPUTS,
    LMAX,
    SPECTRA,
    ComponentSums,
    SpectrumSums,
    component_errors,
    fitted_emulator,
    spectrum_windows,
)
from cobaya_sectors.physics.cmb.gravity import gravity_errors
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.predictions import Needs, Predictions

# A D_ℓ that is not positive fits nothing, but must leave ln L finite.
_TINY = 1e-30
# In half-widths of the range: narrow, so that next to no evidence lies outside it.
WALL = 0.02
# A figure averages the bands over this many multipoles.
_PANEL_STEP = 50
# The most that a summary changes ln L of one tabulated multipole.
_TABLE_TOLERANCE = 2e-4
# The outline has the emulator's inputs up to lensing, whose range is about ±4σ of the data, and
# ln(10¹⁰A_s e^{−2τ}), A and P, each known to 0.5%. It only guides the search, so rough values do.
_OUTLINED, _RANGE_IN_SIGMA = list(INPUTS).index("lensing") + 1, 4.0
_LOG_AMPLITUDE, _SCALE_SIGMA = 2.936, 0.005


@dataclass(frozen=True, eq=False)
class Part:
    """A part of the likelihood has ln L = log_norm − ½(|target − model|² + chi2_floor)."""

    sums: ComponentSums
    target: Array
    log_norm: float
    # As in `Gaussian`.
    size: int
    chi2_floor: float

    @property
    def parameters(self) -> tuple[str, ...]:
        return ()

    def changed(self, sums: Array, predictions: Predictions) -> Array:
        """Return the engine's `sums` with what `physics.cmb.anomalies` makes of them."""
        return with_added(self.sums, sums, predictions)

    def model(self, sums: Array, predictions: Predictions, smooth: bool) -> Array:
        """Return the model vector from `sums`, to which the gain is applied."""
        raise NotImplementedError

    def summary(self) -> Self:
        """Return the part as the builtin engine needs it, without the release's own numbers."""
        return replace(self, sums=ComponentSums(self.sums.components))


@dataclass(frozen=True, eq=False)
class BandPowers:
    values: Array
    covariance: Array
    windows: csr_array

    def select(self, rows: Mask) -> "BandPowers":
        return BandPowers(self.values[rows], self.covariance[rows][:, rows], self.windows[rows])

    def spectra(self) -> Indices:
        """Return each band's index in SPECTRA, which is also how many E's it holds."""
        return self._last_columns() // (LMAX + 1)

    def last_multipoles(self) -> Indices:
        return self._last_columns() % (LMAX + 1)

    def _last_columns(self) -> Indices:
        return np.maximum.reduceat(self.windows.indices, self.windows.indptr[:-1])


@dataclass(frozen=True, eq=False)
class GaussianBands(Part):
    title: str
    # The name of P, or "". Whitening mixes the spectra, so with a P each has its own `sums`.
    efficiency: str
    # For each point of the figure: its spectrum and ℓ. Its pull is residuals @ to_pulls + pulls.
    spectra: Indices
    multipoles: Array
    to_pulls: Array
    pulls: Array

    @classmethod
    def of(cls, bands: BandPowers, title: str, efficiency: str = "") -> Self:
        gaussian = Gaussian.from_covariance(bands.values, bands.covariance, title)
        spectra, mixing = bands.spectra(), gaussian.whitener
        if efficiency:
            mixing = np.hstack([mixing * (spectra[:, None] == i) for i in range(len(SPECTRA))])
        ell = bands.windows @ np.tile(np.arange(LMAX + 1), len(SPECTRA)) / bands.windows.sum(axis=1)
        groups, index = np.unique([spectra, ell // _PANEL_STEP], axis=1, return_inverse=True)
        weights = np.eye(groups.shape[1])[index.ravel()] / np.diag(bands.covariance)[:, None]
        to_pulls = np.linalg.cholesky(bands.covariance).T @ weights
        return cls(
            sums=SpectrumSums(bands.windows, mixing),
            target=gaussian.target,
            log_norm=gaussian.log_norm,
            size=gaussian.size,
            chi2_floor=0.0,
            title=title,
            efficiency=efficiency,
            spectra=groups[0].astype(np.intp),
            multipoles=ell @ weights / weights.sum(axis=0),
            to_pulls=to_pulls / np.linalg.norm(to_pulls, axis=0),
            pulls=np.zeros(groups.shape[1]),
        )

    @property
    def parameters(self) -> tuple[str, ...]:
        return (self.efficiency,) if self.efficiency else ()

    def model(self, sums: Array, predictions: Predictions, smooth: bool) -> Array:
        if not self.efficiency:
            return sums
        inverse = 1 / predictions.parameter(self.efficiency)[:, None]
        size = len(self.target)
        return sums[..., :size] + inverse * (sums[..., size:-size] + inverse * sums[..., -size:])

    def summary(self) -> Self:
        components = self.sums.components
        models = components.reshape(-1, len(self.target))
        span = np.linalg.qr(models.T).Q
        rest = self.target - span @ (self.target @ span)
        return replace(
            self,
            sums=ComponentSums((models @ span).reshape(len(components), -1)),
            target=self.target @ span,
            chi2_floor=float(rest @ rest),
            to_pulls=span.T @ self.to_pulls,
            pulls=rest @ self.to_pulls,
        )

    def panels(self, residuals: Array) -> list[dict[str, Any]]:
        """Return data − model in each spectrum, over its error, from the whitened residuals."""
        pulls = residuals @ self.to_pulls + self.pulls
        return [
            {
                "x": self.multipoles[rows].tolist(),
                "residual": pulls[rows].tolist(),
                "error": np.ones_like(pulls[rows]).tolist(),
                "x_label": rf"$\ell$, {self.title}",
                "y_label": rf"$\Delta D_\ell^{{{name.upper()}}}/\sigma$",
                "log_x": False,
            }
            for index, name in enumerate(SPECTRA)
            for rows in [self.spectra == index]
        ]


@dataclass(frozen=True, eq=False)
class LogNormalBins(Part):
    """TT at low ℓ: the mean D_ℓ of each bin has a log-normal density, so ln D is Gaussian."""

    sigma: Array

    @classmethod
    def of(cls, first: Array, last: Array, mu: Array, sigma: Array) -> Self:
        ell = np.arange(last.max() + 1)
        inside = (first[:, None] <= ell) & (ell <= last[:, None])
        windows = spectrum_windows("tt", inside / inside.sum(axis=1, keepdims=True))
        # The density's factor 1/D completes the square.
        log_norm = float(np.sum(sigma**2 / 2 - mu - np.log(sigma * np.sqrt(2 * np.pi))))
        sums = SpectrumSums(windows, np.eye(len(mu)))
        return cls(sums, (mu - sigma**2) / sigma, log_norm, len(mu), 0.0, sigma)

    def model(self, sums: Array, predictions: Predictions, smooth: bool) -> Array:
        return np.log(np.maximum(sums, _TINY)) / self.sigma


@dataclass(frozen=True, eq=False)
class TabulatedMultipoles(Part):
    """EE at low ℓ: ln L is tabulated in cells of D_ℓ, for each ℓ from 2.

    The residual ±√(2 ln(L_max/L)) reproduces it. It is constant in each cell, as Planck defines
    it, or else smooth between the cells' centres.
    """

    # The residuals of each ℓ, and NaN in the cells where interpolation gives them.
    table: Array

    @classmethod
    def of(cls, log_likelihoods: Array, step: float) -> Self:
        cells, size = log_likelihoods.shape
        highest = log_likelihoods.max(axis=0)
        side = np.sign(np.arange(cells)[:, None] - log_likelihoods.argmax(axis=0))
        sums = SpectrumSums(spectrum_windows("ee", np.eye(size, size + 2, 2)), np.eye(size) / step)
        table = side * np.sqrt(2 * (highest - log_likelihoods))
        return cls(sums, np.zeros(size), float(highest.sum()), size, 0.0, table.T)

    @cached_property
    def _lookup(self) -> tuple[Array, Array, Indices]:
        residuals = np.array([_filled(row) for row in self.table])
        # Past the table ln L falls steeply, at least 1/100 of a residual for each cell.
        slopes = np.diff(residuals, append=residuals[:, -1:] + 0.01)
        return residuals.ravel(), slopes.ravel(), residuals.shape[1] * np.arange(self.size)

    def changed(self, sums: Array, predictions: Predictions) -> Array:
        depths, ratio = predictions.observe(DEPTHS), predictions.observe(RESCATTERED)
        if ratio.shape[1]:
            sums = sums * ratio
        return sums * anomaly_fit().low_ee_ratio(*depths.T) if depths.shape[1] else sums

    def model(self, sums: Array, predictions: Predictions, smooth: bool) -> Array:
        residuals, slopes, starts = self._lookup
        position = np.maximum(sums - 0.5 if smooth else np.floor(sums), 0)
        index = np.fmin(position, self.table.shape[1] - 1).astype(np.intp)
        position -= index
        index += starts
        position *= slopes.take(index)
        position += residuals.take(index)
        return position

    def summary(self) -> Self:
        table = np.full_like(self.table, np.nan)
        for kept, row in zip(table, self.table, strict=True):
            worst: Any = [0, row.size - 1]
            while np.isnan(kept[worst]).any():
                kept[worst] = row[worst]
                # A mock's target lies about 1 from the residual, even where that is 0.
                errors = abs(_filled(kept) - row) * np.maximum(abs(row), 1)
                worst = errors.argmax() if errors.max() > _TABLE_TOLERANCE else worst
        return replace(super().summary(), table=table)


def _filled(values: Array) -> Array:
    known = np.flatnonzero(~np.isnan(values))
    return np.interp(np.arange(len(values)), known, values[known])


@dataclass(frozen=True, eq=False)
class MeasuredDepth(Part):
    """A Gaussian in τ stands in for polarisation at low ℓ."""

    parameters: ClassVar[tuple[str, ...]] = ("tau",)
    sigma: float

    @classmethod
    def of(cls, mean: float, sigma: float) -> Self:
        nothing = SpectrumSums(spectrum_windows("ee", np.ones((1, 1))), np.zeros((1, 0)))
        log_norm = -float(np.log(sigma * np.sqrt(2 * np.pi)))
        return cls(nothing, np.array([mean / sigma]), log_norm, 1, 0.0, sigma)

    def model(self, sums: Array, predictions: Predictions, smooth: bool) -> Array:
        depths = predictions.observe(DEPTHS)
        tau = depths[:, 0] if depths.shape[1] else predictions.parameter("tau")
        return np.broadcast_to(tau / self.sigma, sums.shape[:-1])[..., None]


class _Whitened(Gaussian):
    """A Gaussian whose whitener is the identity needs no product with that large matrix."""

    def residuals(self, model: Array) -> Array:
        return self.target - model


class SpectraBlock(GaussianBlock, Emulated):
    model_error = 0.02

    def __init__(self, parts: Sequence[Part], gain: str) -> None:
        self._parts, self._gain = parts, gain
        target = np.concatenate([part.target for part in parts])
        self.gaussian = self._measured = _Whitened(
            target,
            np.eye(len(target)),
            sum(part.log_norm for part in parts),
            sum(part.size for part in parts),
            sum(part.chi2_floor for part in parts),
        )
        shared = STRAIGHT, PLACES, ADDED, DEPTHS, RESCATTERED
        self.needs = Needs(
            parameters=(gain, *(name for part in parts for name in part.parameters)),
            observables=(*(part.sums for part in parts), *shared),
        )

    @property
    def emulator(self) -> str:
        return f"CMB emulator {fitted_emulator().label}"

    def model(self, predictions: Predictions, smooth: bool = True) -> Array:
        sums = [predictions.observe(part.sums) for part in self._parts]
        return self._model(sums, predictions, smooth)

    def _model(self, sums: Sequence[Array], predictions: Predictions, smooth: bool) -> Array:
        factor = (predictions.parameter(self._gain) ** -2)[:, None]
        pairs = zip(self._parts, sums, strict=True)
        models = [
            part.model(part.changed(own, predictions) * factor, predictions, smooth)
            for part, own in pairs
        ]
        return np.concatenate(models, axis=-1)

    def whiten(self, columns: Array) -> Array:
        raise InputError("The CMB's full spectra cannot take part in a cross-covariance.")

    def excess(self, predictions: Predictions) -> Array:
        """Return how far each input is past the emulator's range, in units of WALL."""
        x = predictions.observe(PLACES)
        return (x - np.clip(x, -1, 1)) / WALL

    def residuals(self, predictions: Predictions) -> Array:
        return np.hstack([super().residuals(predictions), self.excess(predictions)])

    def outline(self, predictions: Predictions) -> Array:
        """Return the inputs, in which the spectra are nearly linear, with no wall around them."""
        amplitude = predictions.parameter("logA") - 2 * predictions.parameter("tau")
        gains = [predictions.parameter(name) - 1 for name in self.needs.parameters if name != "tau"]
        scales = np.transpose([amplitude - _LOG_AMPLITUDE, *gains]) / _SCALE_SIGMA
        # This also rejects the points at which the inputs are undefined.
        predictions.observe(PLACES)
        inputs = predictions.observe(STRAIGHT)[:, :_OUTLINED] * _RANGE_IN_SIGMA
        return np.hstack([inputs, scales])

    def log_likelihood(self, predictions: Predictions) -> Array:
        model, excess = self.model(predictions, smooth=False), self.excess(predictions)
        return self.gaussian.log_likelihood(model) - 0.5 * np.vecdot(excess, excess)

    def simulate(self, predictions: Predictions, rng: np.random.Generator | None) -> Array:
        if outside := furthest_outside(predictions.observe(PLACES)):
            raise NoMocks(
                f"A mock's truth is outside the CMB emulator's range in {outside}. Narrow the "
                "priors that truths are drawn from, or use CompressedCMB."
            )
        return super().simulate(predictions, rng)

    def describe(self, predictions: Predictions, absorbed: Array) -> dict[str, Any]:
        if self.gaussian is not self._measured and self._measured.chi2_floor:
            # A summary's mock has no bands.
            return {}
        ends = np.cumsum([len(part.target) for part in self._parts])
        residuals = np.split(self.residuals(predictions)[0], ends)
        panels = []
        for part, whitened in zip(self._parts, residuals[:-1], strict=True):
            if isinstance(part, GaussianBands):
                panels += part.panels(whitened)
        return {"kind": "cmb_spectra", "title": "CMB band power residuals", "panels": panels}

    def reach(self, cosmology: Cosmology) -> dict[str, Array]:
        return reach_of(cosmology)

    def other_errors(self, cosmology: Cosmology) -> dict[str, Array]:
        return gravity_errors(cosmology)

    def errors(self, cosmology: Cosmology) -> Array:
        members = component_errors(cosmology)
        changes = np.concatenate([np.zeros_like(members[:1]), members])
        sums = [cosmology.observe(part.sums) + part.sums.of(changes) for part in self._parts]
        found = self.gaussian.log_likelihood(self._model(sums, cosmology, smooth=True))
        return (found[1:] - found[0]).T
