"""Angular spectra of tracers of matter (LoVerde & Afshordi 2008, arXiv:0809.5112):

    C_ℓ^ab = ∫ dχ W_a(χ) W_b(χ) P(k = (ℓ + ½)/D_M(χ), z) / D_M²(χ).

A `Tracer` gives the weights, and `limber` the sum. The builtin engine knows P at the nodes of the
growth grid, as the linear growth δ² times a fit of HMcode-2020. The fit's inputs are the distance,
which sets k, the linear variance, which sets the nonlinear boost, and the spectrum's shape. So with
modified gravity the boost is that of general relativity at the same linear amplitude.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, cached_property, partial
from weakref import proxy

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.physics import matter
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.growth import SMOOTH, GrowthGrid, growth_factor

# The most that ln D_M may differ from the fiducial, and that ln σ² may exceed it.
DISTANCE_RANGE, VARIANCE_RANGE = 0.6, 1.6
# σ in spheres of this many Mpc sets the nonlinear boost.
NONLINEAR_RADIUS = np.array([8.0])


class Lenses:
    """The matter at the nodes of the growth grid. Arrays have the shape (points, nodes)."""

    def __init__(self, cosmology: Cosmology, rms: Array, grid: GrowthGrid = SMOOTH) -> None:
        # A cosmology keeps its lenses, and would never be freed at once if they kept it too.
        self.cosmology, self.grid = proxy(cosmology), grid
        self.distances = cosmology.once(SMOOTH.lens_distances)[0]
        self.growth2 = growth_factor(cosmology, grid, _to_lenses(grid)) ** 2
        variance = np.exp(2 * matter.log_rms(cosmology, NONLINEAR_RADIUS, rms))
        self.variances = self.growth2 * variance[:, None]

    @staticmethod
    def of(cosmology: Cosmology, grid: GrowthGrid) -> "Lenses":
        """Returns the lenses that all tracers share."""
        return cosmology.once(_maker(grid))

    @cached_property
    def factors(self) -> dict[str, Array]:
        """The inputs of the fits of P: those of `place`, and the shape's c, b and n."""
        fit = matter.matter_fit()
        return self.factors_about(fit.distances, fit.log_variances)

    def factors_about(self, distances: Array, log_variances: Array) -> dict[str, Array]:
        """Returns `factors` for these fiducial values."""
        own = place(self.distances / distances, self.variances * np.exp(-log_variances))
        return matter.shape_factors(self.cosmology.params) | own

    def reach(self) -> dict[str, Array]:
        """Rates each input from 0 in the middle of the fits' range to 1 at its edge."""
        highest = np.clip(self.factors["t"].max(axis=0), 0, 1 - 1e-9)
        return matter.shape_reach(self.cosmology) | {
            "the distances": abs(self.factors["u"]).max(axis=0),
            "the amplitude of structure": 2 * np.arctanh(highest) / VARIANCE_RANGE,
        }


@cache
def _to_lenses(grid: GrowthGrid) -> Array:
    return grid.integration(SMOOTH.z)


@cache
def mean_at_lenses(grid: GrowthGrid) -> Array:
    """Maps f on `grid` to values at the lenses that keep its integral with any smooth function."""
    return grid.weights[:, None] * SMOOTH.interpolation(grid.z).T / SMOOTH.weights


@cache
def _maker(grid: GrowthGrid) -> Callable[[Cosmology], Lenses]:
    return partial(Lenses, rms=matter.matter_fit().rms, grid=grid)


def place(distance: Array, variance: Array) -> dict[str, Array]:
    """Turns D_M and σ² over the fiducial, each (points, nodes), into factors (nodes, points).

    u is the scaled logarithm of the distance, and t rises with σ² from −1 to 1.
    """
    ratio = np.minimum(variance, 1e30)
    return {
        "u": np.log(distance).T.copy() / DISTANCE_RANGE,
        "t": ((ratio - 1) / (ratio + 1)).T.copy(),
    }


def log_power(coefficients: Array, terms: tuple[str, ...], factors: dict[str, Array]) -> Array:
    """Evaluates a fit of shape (nodes, multipoles, terms), as (nodes, multipoles, points)."""
    return coefficients @ matter.products(terms, factors).transpose(1, 0, 2)


class Tracer(ABC):
    """One or several fields on the sky, each an integral of matter along the line of sight."""

    @abstractmethod
    def weights(self, lenses: Lenses) -> Array:
        """Returns dχ W_a W_b / D_M², of shape (pairs of fields, nodes, points)."""


def limber(weights: Array, power: Array) -> Array:
    """Sums P of shape (nodes, scales, points) into spectra of shape (points, pairs, scales)."""
    return np.einsum("jlp,ajp->pal", power, weights)
