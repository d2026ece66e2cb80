"""The spectrum of the CMB's lensing convergence (Lewis & Challinor 2006, astro-ph/0601594).

In the Limber integral of limber.py,

    C_L^κκ ∝ ∫ dχ [D_M(χ* − χ)/D_M(χ*)]² [Σ ω δ (1+z)]² P(k = (L + ½)/D_M(χ), z),

where P is the fitted spectrum of the potential for unit growth, with its nonlinear boost. The
builtin engine scales CAMB's exact spectrum by this integral's ratio to its value there.

P is smoothed over the acoustic wiggles, which the sum over all lenses averages out. μ and Σ favour
some lenses over others, and then the wiggles show. `_unsmoothing` puts them back.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

from cobaya_sectors.arrays import Array
from cobaya_sectors.physics import learned, matter
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.growth import SHARP, SMOOTH, GrowthGrid, growth_factor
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


@cache
def _lens_shares(grid: GrowthGrid) -> Array:
    """Returns `MatterFit.lens_shares` for a function that is known at the nodes of `grid`."""
    shares = grid.interpolation(SHARP.z) @ matter.matter_fit().lens_shares
    return shares / shares.sum(axis=1, keepdims=True)


def _unsmoothing(cosmology: Cosmology, grid: GrowthGrid) -> Array:
    """Returns the factor that the smoothing of P takes from C_L^κκ at `MULTIPOLES`."""
    changed, plain = (
        growth_factor(each, grid, grid.to_nodes) for each in (cosmology, cosmology.without_gravity)
    )
    gain = (cosmology.mu_and_sigma(grid.z)[1] * changed / plain) ** 2
    exact, smoothed = gain @ _lens_shares(grid)
    return exact / smoothed


@cache
def _unsmoothing_on(grid: GrowthGrid) -> Callable[[Cosmology], Array]:
    return partial(_unsmoothing, grid=grid)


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
        changes = cosmology.learned_perturbations
        if changes is None and cosmology.gravity is None:
            return limber @ self._to_bands
        spectrum = limber @ self._to_multipoles
        if changes is not None:
            spectrum *= np.exp(changes[:, learned.LENSING].clip(max=30))
        if cosmology.gravity is not None:
            spectrum *= cosmology.once(_unsmoothing_on(self.grid))
        return spectrum @ self.windows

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
