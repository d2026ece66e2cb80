"""The spectrum of the CMB's lensing convergence (Lewis & Challinor 2006, astro-ph/0601594).

In the Limber integral of limber.py,

    C_L^κκ ∝ ∫ dχ [D_M(χ* − χ)/D_M(χ*)]² [Σ ω δ (1+z)]² P(k = (L + ½)/D_M(χ), z),

where P is the fitted spectrum of the potential for unit growth, with its nonlinear boost. The
builtin engine scales CAMB's exact spectrum by this integral's ratio to its value there.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

from cobaya_sectors.arrays import Array
from cobaya_sectors.physics import learned, matter
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.growth import SMOOTH, GrowthGrid
from cobaya_sectors.physics.limber import Lenses, Tracer, limber, log_power, mean_at_lenses
from cobaya_sectors.physics.predictions import Observable
from cobaya_sectors.physics.sectors import EXPANSION, GROWTH

LMAX = 2500
# C_L is a cubic spline in ln L through these, to 1e-4 in every band.
MULTIPOLES = np.unique(np.round(np.linspace(2**0.25, LMAX**0.25, 40) ** 4)).astype(int)
# Its ratio between two models is smoother still.
LIMBER_MULTIPOLES = np.array([8, 22, 55, 120, 240, 450, 850, 2500])

# Of ln P, in the letters of `Lenses.factors`.
POWER_TERMS = (
    *("", "u", "c", "b", "n", "t"),
    *("uu", "uc", "ub", "un", "ut", "cc", "cb", "ct", "nt", "tt"),
    *("uuu", "uuc", "ucc", "ccc", "uut", "utt", "uct", "ttt"),
)


def spline_weights(nodes: NDArray[Any], multipoles: NDArray[Any]) -> Array:
    """Returns a spline in ln L as (nodes, multipoles). It is constant beyond the nodes."""
    spline = CubicSpline(np.log(nodes), np.eye(len(nodes)), axis=1)
    return spline(np.log(np.clip(multipoles, nodes[0], nodes[-1])))


class LastScattering(Tracer):
    """The lensing of the CMB. Its spectrum is that of the potential, for unit `potential`."""

    def weights(self, lenses: Lenses) -> Array:
        cosmology, grid = lenses.cosmology, lenses.grid
        # The factors that may jump.
        depth = cosmology.once(grid.hubble_distance) / grid.a
        if cosmology.gravity is not None:
            depth *= cosmology.mu_and_sigma(grid.z)[1] ** 2
        weights = depth @ mean_at_lenses(grid) * SMOOTH.weights
        efficiency = cosmology.once(SMOOTH.lens_distances)[1]
        return (weights * efficiency**2 * potential(lenses)).T.copy()[None]


def potential(lenses: Lenses) -> Array:
    """Returns A_s [ω δ (1+z)]², up to a constant."""
    cosmology = lenses.cosmology
    amplitude = np.exp(cosmology.params["logA"]) * cosmology.densities.matter_today**2
    return lenses.growth2 * amplitude[:, None] / SMOOTH.a**2


def limber_sums(lenses: Lenses, factors: dict[str, Array], power: Array) -> Array:
    """Returns the Limber sums, of shape (points, LIMBER_MULTIPOLES)."""
    spectrum = log_power(power, POWER_TERMS, factors)
    return limber(LastScattering().weights(lenses), np.exp(spectrum, out=spectrum))[:, 0]


@dataclass(frozen=True, eq=False)
class LensingBands(Observable):
    """C_L^κκ at `MULTIPOLES`, times `windows`."""

    inputs = ("logA", "ns")
    sectors = (EXPANSION.name, GROWTH.name)
    follows_learned = True

    windows: Array
    grid: GrowthGrid = SMOOTH

    @cached_property
    def _to_multipoles(self) -> Array:
        fit = matter.matter_fit()
        weights = spline_weights(LIMBER_MULTIPOLES, MULTIPOLES) * fit.convergence
        return weights / fit.limber[:, None]

    @cached_property
    def _to_bands(self) -> Array:
        return self._to_multipoles @ self.windows

    def bands(self, cosmology: Cosmology, limber: Array) -> Array:
        """Returns the bands from the Limber sums."""
        if (changes := cosmology.learned_perturbations) is None:
            return limber @ self._to_bands
        factors = np.exp(changes[:, learned.LENSING].clip(max=30))
        return (limber @ self._to_multipoles * factors) @ self.windows

    def reach(self, cosmology: Cosmology) -> dict[str, Array]:
        return Lenses.of(cosmology, self.grid).reach()

    def limber(self, cosmology: Cosmology) -> Array:
        lenses = Lenses.of(cosmology, self.grid)
        inside = matter.within_range(cosmology, lenses.reach())
        factors = lenses.factors | {"u": lenses.factors["u"] * inside}
        return limber_sums(lenses, factors, matter.matter_fit().power)

    def from_builtin(self, cosmology: Cosmology) -> Array:
        return self.bands(cosmology, self.limber(cosmology))

    def requirements(self) -> dict[str, Any]:
        # CLASS gives the potential only beside a spectrum that it lenses.
        return {"Cl": {"pp": LMAX, "tt": LMAX}}

    def from_provider(self, provider: Any) -> Array:
        potential = provider.get_Cl(ell_factor=True)["pp"]  # [L(L+1)]² C_L^φφ / 2π
        return np.pi / 2 * potential[None, MULTIPOLES] @ self.windows
