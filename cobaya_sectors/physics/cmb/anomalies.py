"""A high τ and a rescaled smoothing of the peaks, as changes of the emulator's spectra.

    ΔD_ℓ = A_s e^{−2τ} [T_ℓ(τ) − T_ℓ(τ_edge) + Σ_j t_j S_jℓ]

T is CAMB's unlensed spectrum over A_s e^{−2τ}, which carries the emulator on from the highest τ of
its own range. The S_j are what A_lens changes (Calabrese et al. 2008, arXiv:0803.2309). Their
factors t_j are powers of (A_lens − 1) × the lensing amplitude, times the emulator's inputs.
scripts/fit_cmb_anomalies.py rebuilds both.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from cobaya_sectors.arrays import Array, Params
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.cmb.emulator import (
    COORDINATES,
    INPUTS,
    LOW_ELL,
    SPECTRA,
    ComponentSums,
    amplitude,
    component_amplitudes,
    coordinates,
    fitted_emulator,
    limits_of,
)
from cobaya_sectors.physics.cmb.gravity import gravity_reach, isw_of, lensing_amplitudes
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.fit_files import read_fit, write_fit
from cobaya_sectors.physics.predictions import Observable, Predictions
from cobaya_sectors.physics.sectors import CMB_ANOMALIES

FIT_FILE = Path(__file__).with_name("anomalies.npz")
FORMAT = 1
# The middle and half-width of each range. That of τ has no lower edge within any prior.
_DEPTH_RANGE, _SMOOTHING_RANGE = (0.06, 0.1), (1.0, 0.6)
_TAU = list(INPUTS).index("tau")
# What a message calls each column of `PLACES`.
_PLACE_NAMES = (*INPUTS.values(), "Alens")
_SHAPING = ("lensing", "radiation", "baryons", "equality", "ns", "thetastar", "lensing_slope")
_ROWS = [list(INPUTS).index(name) for name in _SHAPING]


class DepthOffset(ABC):
    """A model in which polarisation at low ℓ sees another optical depth than the true one."""

    @abstractmethod
    def depth_offset(self, params: Params) -> Array:
        """Computes by how much that polarisation misses τ.

        Args:
            params: An array of shape (points,) for each parameter.

        Returns:
            δτ, of shape (points,). The polarisation is that of τ − δτ at the same A_s e^{−2τ}.
        """


class PeakSmoothing(ABC):
    """A model that scales the lensing of TT, TE and EE, but not the lensing reconstruction."""

    @abstractmethod
    def smoothing(self, params: Params) -> Array:
        """Computes the factor on the potential's spectrum that lenses the peaks.

        Args:
            params: An array of shape (points,) for each parameter.

        Returns:
            A_lens, of shape (points,).
        """


def smoothing_terms(factor: Array, inputs: Array, centre: Array) -> Array:
    """Returns t_j as (points, terms), from A_lens and the emulator's (inputs, points)."""
    shape = (inputs - centre[:, None])[_ROWS]
    added = (factor - 1) * np.exp(shape[0])
    return np.vstack([added, added * shape, added**2, added**2 * shape[0], added**3]).T


@dataclass(frozen=True, eq=False)
class AnomalyFit:
    # The multipoles, which begin with LOW_ELL, and the rough error of each spectrum there.
    nodes: Array
    noise: Array
    depths: Array
    reionisation: Array  # T, as (depths, spectra, nodes)
    # The mean of the emulator's inputs over the runs.
    centre: Array
    smoothing: Array  # S, as (terms, spectra, nodes)
    # Lensed D_ℓ of TT, TE, EE and BB, and the potential's spectrum, at one point up to a high ℓ.
    far_nodes: Array
    far_spectra: Array
    made_by: str

    @cached_property
    def _spline(self) -> CubicSpline:
        return CubicSpline(self.depths, np.eye(len(self.depths)))

    def depth_weights(self, tau: Array) -> Array:
        """Returns the weight of each row of T, as (points, depths). τ stops at the table's ends."""
        return self._spline(np.clip(tau, self.depths[0], self.depths[-1]))

    def low_ee_ratio(self, tau: Array, start: Array) -> Array:
        """Returns EE at `tau` over that at `start`, at one A_s e^{−2τ}, as (points, LOW_ELL)."""
        logs = np.log(self.reionisation[:, SPECTRA.index("ee"), : len(LOW_ELL)])
        return np.exp((self.depth_weights(tau) - self.depth_weights(start)) @ logs)

    def write(self, path: Path) -> None:
        arrays = asdict(self)
        arrays |= {name: arrays[name].astype(np.float32) for name in ("noise", "smoothing")}
        write_fit(path, FORMAT, arrays)


@cache
def anomaly_fit() -> AnomalyFit:
    return AnomalyFit(**read_fit(FIT_FILE, FORMAT))


@cache
def _in_components() -> tuple[Array, Array]:
    """Returns the rows of T and of S as amplitudes of the emulator's components."""
    fit, projected = anomaly_fit(), fitted_emulator().projected
    # The components were not made for polarisation at a high τ, which goes by `low_ee_ratio`.
    loose = 1 / fit.noise
    loose[1:, : len(LOW_ELL)] *= 1e-3
    return projected(fit.reionisation, loose), projected(fit.smoothing, 1 / fit.noise)


def emulated_depth(cosmology: Cosmology) -> Array:
    """Returns the τ at which the emulator's polynomials stop: the true one, if it is in range."""
    x = cosmology.once(coordinates)[_TAU]
    limits = np.broadcast_to(limits_of(cosmology), (2, len(INPUTS)))[:, _TAU]
    return cosmology.params["tau"] - (x - x.clip(*limits)) / fitted_emulator().transform[_TAU, _TAU]


def depth_factors(cosmology: Cosmology) -> Array | None:
    """Returns the factor of each row of T in ΔD_ℓ, or None if the emulator needs no help."""
    tau, emulated = cosmology.params["tau"], cosmology.once(emulated_depth)
    if np.array_equal(tau, emulated, equal_nan=True):
        return None
    fit = anomaly_fit()
    return (fit.depth_weights(tau) - fit.depth_weights(emulated)) * amplitude(cosmology)[:, None]


def _smoothing(cosmology: Cosmology) -> Array | None:
    model = cosmology.change(PeakSmoothing)  # type: ignore[type-abstract]
    return None if model is None else model.smoothing(cosmology.params)


def smoothing_factors(cosmology: Cosmology) -> Array | None:
    """Returns the factor of each row of S in ΔD_ℓ, or None if no model scales the smoothing."""
    if (factor := _smoothing(cosmology)) is None:
        return None
    emulator, (middle, half_width) = fitted_emulator(), _SMOOTHING_RANGE
    x = cosmology.once(coordinates).clip(-1, 1)
    inputs = np.linalg.inv(emulator.transform) @ (x - emulator.offset[:, None])
    factor = factor.clip(middle - half_width, middle + half_width)
    terms = smoothing_terms(factor, inputs, anomaly_fit().centre)
    return terms * amplitude(cosmology)[:, None]


def lensed_by_gravity(cosmology: Cosmology) -> Array:
    """Returns what lensing under μ and Σ adds to the amplitudes of the emulator's components."""
    plain = cosmology.once(component_amplitudes)
    factor, terms = _smoothing(cosmology), smoothing_factors(cosmology)
    if factor is None or terms is None:
        return lensing_amplitudes(cosmology, plain, 1.0)
    smoothed = terms @ _in_components()[1]
    smoothed[:, : plain.shape[1]] += plain
    return lensing_amplitudes(cosmology, smoothed, factor)


def _added(cosmology: Cosmology) -> Array:
    factors = depth_factors(cosmology), smoothing_factors(cosmology)
    added = [each @ _in_components()[k] for k, each in enumerate(factors) if each is not None]
    if cosmology.gravity is not None:
        isw = isw_of(cosmology)
        added += [lensed_by_gravity(cosmology), cosmology.once(isw.factors) @ isw.components]
    return np.sum(added, axis=0) if added else np.empty((len(cosmology.params["tau"]), 0))


def _rescattered(cosmology: Cosmology) -> Array:
    if cosmology.gravity is None:
        return np.empty((len(cosmology.params["tau"]), 0))
    return isw_of(cosmology).low_ee_ratio(cosmology)


def _places(cosmology: Cosmology) -> Array:
    places = cosmology.observe(COORDINATES).copy()
    places[:, _TAU] = (cosmology.params["tau"].clip(-1e30, 1e30) - _DEPTH_RANGE[0]) / _DEPTH_RANGE[
        1
    ]
    if (factor := _smoothing(cosmology)) is None:
        return places
    return np.column_stack([places, (factor - _SMOOTHING_RANGE[0]) / _SMOOTHING_RANGE[1]])


class _OfEmulator(Observable):
    """A quantity that has no columns on a Boltzmann code, which needs no help and has no range."""

    inputs = COORDINATES.inputs
    follows_learned = True

    def __init__(self, function: Callable[[Cosmology], Array]) -> None:
        self._function = function

    def from_builtin(self, cosmology: Cosmology) -> Array:
        return self._function(cosmology)

    def requirements(self) -> dict[str, Any]:
        return {}

    def from_provider(self, provider: Any) -> Array:
        return np.empty((1, 0))


class _Depths(Observable):
    """The τ that polarisation at low ℓ sees, and that for which the engine has computed it.

    There are no columns if the two are the same.
    """

    inputs = COORDINATES.inputs
    sectors = (CMB_ANOMALIES.name,)
    follows_learned = True

    def from_builtin(self, cosmology: Cosmology) -> Array:
        seen, emulated = cosmology.params["tau"], cosmology.once(emulated_depth)
        if (model := cosmology.change(DepthOffset)) is not None:  # type: ignore[type-abstract]
            seen = seen - model.depth_offset(cosmology.params)
        elif np.array_equal(seen, emulated, equal_nan=True):
            return np.empty((len(seen), 0))
        return np.column_stack([seen, emulated])

    def requirements(self) -> dict[str, Any]:
        return {}

    def from_provider(self, provider: Any) -> Array:
        if (model := provider.change(DepthOffset)) is None:
            return np.empty((1, 0))
        if "tau" not in (params := provider.params):
            raise InputError(f"params: {model.name} needs tau as an input. Give it a prior.")
        return np.column_stack([params["tau"] - model.depth_offset(params), params["tau"]])


# ΔD_ℓ in the emulator's components, without columns where it is zero.
ADDED = _OfEmulator(_added)
# The factor that μ and Σ put on EE at LOW_ELL, without columns under general relativity.
RESCATTERED = _OfEmulator(_rescattered)
# Each point's place in the range that the emulator has with these changes, from −1 to 1.
PLACES = _OfEmulator(_places)
# The emulator's x, which unlike the places has no kink in the middle of a lopsided range.
STRAIGHT = _OfEmulator(lambda cosmology: cosmology.once(coordinates).T)
DEPTHS = _Depths()


def with_added(sums: ComponentSums, plain: Array, predictions: Predictions) -> Array:
    """Returns the `plain` values of `sums` with ΔD_ℓ. The block's `needs` must list `ADDED`."""
    added = predictions.observe(ADDED)
    return plain + sums.of(added) if added.shape[1] else plain


def reach_of(cosmology: Cosmology) -> dict[str, Array]:
    """Rates each input from 0 in the middle of its range to 1 at the edge."""
    reach = dict(zip(_PLACE_NAMES, abs(cosmology.observe(PLACES)).T, strict=False))
    return reach if cosmology.gravity is None else reach | gravity_reach(cosmology)


def furthest_outside(places: Array) -> str | None:
    """Returns the input that most exceeds its range, if any does."""
    reach = abs(places).max(axis=0)
    return _PLACE_NAMES[reach.argmax()] if (reach > 1).any() else None
