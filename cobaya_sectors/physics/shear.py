"""Cosmic shear with intrinsic alignments, as weighted sums of its spectra such as COSEBIs.

For galaxies of distribution n(z), the kernel in the Limber integral of limber.py is

    W(χ) = (3/2) Ω_m H0² (1+z) Σ D_M(χ) ∫ dz' n(z') D_M(χ' − χ)/D_M(χ') − A C Ω_m n H/D.

The second term is the nonlinear alignment model (Bridle & King 2007, arXiv:0705.0166). Its D is the
point's own growth, and is 1 today. Neither μ nor Σ enters it otherwise.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq

from cobaya_sectors.arrays import Array, Params
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics import matter
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.densities import HUBBLE_LENGTH
from cobaya_sectors.physics.distances import X_MODES, transverse
from cobaya_sectors.physics.growth import COLD, SMOOTH, WAVENUMBERS, GrowthGrid, growth_factor
from cobaya_sectors.physics.lensing import spline_weights
from cobaya_sectors.physics.limber import NONLINEAR_RADIUS, Lenses, Tracer, limber, place
from cobaya_sectors.physics.predictions import Observable
from cobaya_sectors.physics.quadrature import Grid
from cobaya_sectors.physics.sectors import EXPANSION, GROWTH
from cobaya_sectors.physics.shear_power import (
    FEEDBACK_RANGES,
    FIT_MULTIPOLES,
    HEATING,
    MULTIPOLES,
    NODES,
    RANGES,
    REDSHIFTS,
    exponent,
    feedback_exponent,
    feedback_factors,
    power_factors,
    power_reach,
    shear_power,
)

# C₁ρ_crit, for C₁ = 5e-14 Mpc³/(h² M_sun).
ALIGNMENT_UNIT = 0.013877
# The fewest slices of the line of sight, and those on a Boltzmann code, where they cost nothing.
_SLICES, _PROVIDED_SLICES = 20, 64
_LIKELY_HEATING = 7.6
_TOTAL, _WEYL = ("delta_tot", "delta_tot"), ("Weyl", "Weyl")
# In 1/Mpc: how far a code computes P, and where linear growth no longer depends on scale.
_HIGHEST_K, _SMALL_SCALE = 15.0, 0.5


class Sightline(NamedTuple):
    """A batch of universes at the slices. Arrays have the shape (slices, points) or (points,)."""

    hubble_distances: Array
    distances: Array
    # K in 1/Mpc², which is positive in an open universe.
    curvature: Array
    # k²(Φ+Ψ)/2 over δ, in 1/Mpc².
    potential: Array
    # Ω_m/D(z).
    tides: Array


@dataclass(frozen=True, eq=False)
class Sources:
    """Galaxies in tomographic bins."""

    z: Array
    # n(z) is the cubic spline through these and through n(0) = 0, moved up by `shifts`.
    densities: Array  # (bins, len(z))
    shifts: Array
    # The amplitudes A.
    alignments: Array

    def at(self, z: Array) -> Array:
        """Returns each bin's n(z), not normalised."""
        knots = np.append(0, self.z)
        splines = (CubicSpline(knots, np.append(0, n), extrapolate=False) for n in self.densities)
        return np.nan_to_num([n(z - shift) for n, shift in zip(splines, self.shifts, strict=True)])


class Galaxies(Tracer):
    """The shapes of `sources`, in pairs of bins (1, 1), (1, 2), … (2, 2), …"""

    def __init__(self, sources: Sources, grid: GrowthGrid, slices: int = _SLICES) -> None:
        # Where growth has a finer grid, Σ or H may have steps.
        late = Grid((0.0, X_MODES), (max(slices, int((grid.a > np.exp(-X_MODES)).sum())),))
        self.z: Array = np.expm1(late.x)
        steps = late.integration(np.array([X_MODES]))[:, 0] * (1 + self.z)
        self._steps = steps[:, None]
        self._growth = grid.integration(np.append(0, self.z))
        # P/z is smoother than P, which vanishes at the observer.
        self._to_nodes = SMOOTH.interpolation(self.z)[NODES] * self.z / REDSHIFTS[:, None]

        edges = np.linspace(0, sources.z[-1], 2001)
        z = (edges[1:] + edges[:-1]) / 2
        shares = sources.at(z)
        shares /= shares.sum(axis=1, keepdims=True)
        # z/D_M is smooth. Beyond the last slice it is taken as it is there, for 0.1% of galaxies.
        basis = late.interpolation(np.log1p(z))
        held = np.minimum(z, np.expm1(X_MODES))
        behind = shares[:, None] * np.clip((edges[1:] - self.z[:, None]) / edges[1], 0, 1)
        self._behind = behind.sum(axis=2)[..., None]
        self._inverse_distance = behind @ (basis / held).T * self.z
        # These values of n keep its integral with any smooth function.
        density = (shares * (z == held)) @ basis.T / steps
        self._aligned = (ALIGNMENT_UNIT * sources.alignments[:, None] * density)[..., None]

    def weights(self, lenses: Lenses) -> Array:
        return self._to_nodes @ self.sliced(self._sightline(lenses.cosmology, lenses.grid))

    def _sightline(self, cosmology: Cosmology, grid: GrowthGrid) -> Sightline:
        densities, omegam = cosmology.densities, cosmology.omegam()
        potential = np.outer(1.5 * (1 + self.z) / HUBBLE_LENGTH**2, omegam * densities.h2)
        if cosmology.gravity is not None:
            potential *= cosmology.mu_and_sigma(self.z)[1].T
        growth = growth_factor(cosmology, grid, self._growth).T.copy()
        curvature = densities.today("curvature") if "curvature" in densities.species else 0.0
        return Sightline(
            cosmology.hubble_distance(self.z).T.copy(),
            cosmology.transverse_distance(self.z).T.copy(),
            np.asarray(curvature) / HUBBLE_LENGTH**2,
            potential,
            omegam * growth[0] / growth[1:],
        )

    def sliced(self, line: Sightline) -> Array:
        """Returns dχ W_a W_b / D_M², of shape (pairs, slices, points)."""
        # D_M(χ' − χ)/D_M(χ') = cos χ − D_M(χ) cos χ'/D_M(χ'), and z = 2.5 is before any equator.
        cosine = np.sqrt(abs(1 + line.curvature * line.distances**2))
        kernels = self._inverse_distance @ (cosine / line.distances)
        kernels *= -line.distances
        kernels += self._behind * cosine
        kernels *= line.potential
        kernels -= self._aligned * (line.tides / (line.hubble_distances * line.distances))
        weighted = kernels * (self._steps * line.hubble_distances)
        return np.concatenate([each * weighted[i:] for i, each in enumerate(kernels)])


@dataclass(frozen=True, eq=False)
class ShearModes(Observable):
    """C_ℓ at `MULTIPOLES` times `windows`, for each pair of bins in turn.

    Its feedback is fixed, in the middle of KiDS's posterior.
    """

    inputs = ("logA", "ns")
    sectors = (EXPANSION.name, GROWTH.name)
    # What `from_provider` reads, which a block lists in its `Needs`.
    parameters = ("omegam", *RANGES)

    sources: Sources
    windows: Array  # (modes, multipoles)
    grid: GrowthGrid = SMOOTH

    @cached_property
    def tracer(self) -> Galaxies:
        return Galaxies(self.sources, self.grid)

    @cached_property
    def _to_modes(self) -> Array:
        return self.node_windows(shear_power().fiducial)

    def node_windows(self, fiducial: Array) -> Array:
        """Maps P over this `fiducial` at `FIT_MULTIPOLES` to the modes, at each node."""
        return (self.windows * fiducial[:, None]) @ spline_weights(FIT_MULTIPOLES, MULTIPOLES).T

    def heating(self, params: Params) -> Array:
        """Returns log10 T_AGN for each point, or one value for all."""
        return np.array([_LIKELY_HEATING])

    def reach(self, cosmology: Cosmology) -> dict[str, Array]:
        lenses = Lenses.of(cosmology, self.grid)
        return power_reach(lenses, power_factors(lenses, self.heating(cosmology.params)))

    def power(self, lenses: Lenses) -> Array:
        """Returns P over the fit's `fiducial`, of shape (nodes, FIT_MULTIPOLES, points)."""
        cosmology = lenses.cosmology
        factors = power_factors(lenses, self.heating(cosmology.params))
        inside = matter.within_range(cosmology, power_reach(lenses, factors))
        power = exponent(None if HEATING in self.inputs else _LIKELY_HEATING)(factors)
        # The likelihood is zero long before e^30, and would be NaN if P overflowed.
        np.exp(np.minimum(power, 30, out=power), out=power)
        power *= (lenses.growth2[:, NODES].T * np.exp(cosmology.params["logA"]) * inside)[:, None]
        return power

    def modes(self, weights: Array, power: Array) -> Array:
        """Returns a row for each point, from a tracer's `weights` and the result of `power`."""
        return limber(weights, self._to_modes @ power).reshape(power.shape[-1], -1)

    def from_builtin(self, cosmology: Cosmology) -> Array:
        lenses = Lenses.of(cosmology, self.grid)
        return self.modes(self.tracer.weights(lenses), self.power(lenses))

    @cached_property
    def _provided(self) -> Galaxies:
        return Galaxies(self.sources, self.grid, _PROVIDED_SLICES)

    def requirements(self) -> dict[str, Any]:
        z = {"z": np.append(self._provided.z, REDSHIFTS)}
        power = {"z": [0.0, *REDSHIFTS, 2.6], "k_max": _HIGHEST_K, "nonlinear": (False, True)}
        return {
            "Pk_interpolator": power | {"vars_pairs": [_TOTAL, COLD, _WEYL]},
            "angular_diameter_distance": z,
            "comoving_radial_distance": z,
            "Hubble": {"z": np.append(0, self._provided.z)},
        }

    def from_provider(self, provider: Any) -> Array:
        """The code gives the spectrum without feedback, which is the fit's on every engine."""
        z = self._provided.z
        omegam = provider.parameter("omegam")
        line = _provided_sightline(provider, z, omegam)
        spectrum = provider.get_Pk_interpolator(_TOTAL, extrap_kmin=1e-5, extrap_kmax=1e6)
        wavenumbers = (MULTIPOLES + 0.5) / line.distances
        power = spectrum.P(z[:, None], wavenumbers, grid=False)
        feedback = _provided_feedback(provider, omegam, self.heating(provider.params))
        power *= np.exp(SMOOTH.interpolation(z)[NODES].T @ feedback)
        return limber(self._provided.sliced(line), (power @ self.windows.T)[..., None]).reshape(
            1, -1
        )


class HeatedShearModes(ShearModes):
    """These modes take the strength of feedback as a parameter."""

    inputs = (*ShearModes.inputs, HEATING)  # type: ignore[assignment]

    def heating(self, params: Params) -> Array:
        return params[HEATING]


def _provided_sightline(provider: Any, z: Array, omegam: Array) -> Sightline:
    def amplitude(pair: tuple[str, str], at: Array | float) -> Array:
        return np.sqrt(provider.get_Pk_interpolator(pair, nonlinear=False).P(at, _SMALL_SCALE))

    distances = provider.get_angular_diameter_distance(z) * (1 + z)
    farthest = provider.get_comoving_radial_distance(z)[None, -1:]

    def miss(angle2: float) -> float:
        return transverse(farthest, angle2 / farthest[0] ** 2).item() - distances[-1]

    growth = amplitude(_TOTAL, z).reshape(-1, 1)
    return Sightline(
        1 / provider.get_Hubble(z, units="1/Mpc")[:, None],
        distances[:, None],
        brentq(miss, -2, 9) / farthest[0] ** 2,
        amplitude(_WEYL, z).reshape(-1, 1) / growth,
        omegam * amplitude(_TOTAL, 0.0) / growth,
    )


def _provided_feedback(provider: Any, omegam: Array, heating: Array) -> Array:
    """Returns the change of ln P, of shape (nodes, MULTIPOLES)."""
    fit, linear = matter.matter_fit(), provider.get_Pk_interpolator(COLD, nonlinear=False)
    variances = matter.rms(WAVENUMBERS, linear.P(REDSHIFTS, WAVENUMBERS), NONLINEAR_RADIUS).T ** 2
    distances = provider.get_angular_diameter_distance(REDSHIFTS)[None] * (1 + REDSHIFTS)
    factors = place(distances / fit.distances[NODES], variances / np.exp(fit.log_variances[NODES]))
    factors["u"] = factors["u"].clip(-1, 1)
    # Feedback depends only weakly on the spectrum's shape, which is held at the fit's edge.
    factors |= matter.shape_factors({k: provider.parameter(k).clip(*v) for k, v in RANGES.items()})
    hubble = provider.get_Hubble(0.0)
    baryon_share = provider.parameter("ombh2") / (omegam * (hubble / 100) ** 2)
    factors |= feedback_factors(heating, baryon_share, hubble)
    for letter, (name, (low, high)) in FEEDBACK_RANGES.items():
        if abs(factors[letter]).max() > 1 + 1e-12:
            raise InputError(
                f"params: the feedback on cosmic shear is fitted for {low:g} ≤ {name} ≤ {high:g}, "
                "which a point has left. Narrow the priors."
            )
    change = feedback_exponent()(factors)[..., 0]
    return change @ spline_weights(FIT_MULTIPOLES, MULTIPOLES)
