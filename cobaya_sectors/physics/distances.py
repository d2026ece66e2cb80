"""Distances from the expansion rate, in Mpc.

D_H = c/H, χ(z) = ∫₀^z D_H dz', and D_M = sinh(√K χ)/√K with K = Ω_k H0²/c²
(Hogg 1999, astro-ph/9905116).
"""

from functools import cache, cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from cobaya_sectors.arrays import Array
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.densities import HUBBLE_LENGTH
from cobaya_sectors.physics.quadrature import Grid
from cobaya_sectors.physics.recombination import X_REFERENCE

# The detection modes end at z = 2.5, with a kink, so a panel ends there too.
X_MODES = float(np.log(3.5))
# Earlier times at which to look for dark energy. No distance uses them.
_PROBES = (X_REFERENCE, 9.0)
# Under negative dark energy H² vanishes in the near future: at x = −0.004 if Ω_m = 27 and w = −3.
# Panels must then shrink towards today.
NEAR_EDGES = (0.005, 0.02, 0.08, 0.3)


class DistanceGrid:
    """Turns 1/√ω at the nodes `x` into distances, by one matrix product."""

    def __init__(self, grid: Grid, probes: ArrayLike = _PROBES) -> None:
        self._grid = grid
        self.edges = grid.edges
        self.x: Array = np.append(grid.x, probes)
        self.probes = slice(len(grid.x), None)
        self.matter_at_probes: Array = np.exp(3 * self.x[self.probes])
        self.to_reference = self._scaled(grid.integration(np.array([X_REFERENCE])))[:, 0]

    @cached_property
    def graded(self) -> "DistanceGrid":
        """Returns the grid with `NEAR_EDGES` too."""
        edges, sizes = self._grid.edges, self._grid.sizes
        finer = np.union1d(edges, NEAR_EDGES)
        within = edges.searchsorted(finer[1:]) - 1
        counts = np.where(finer[1:] <= NEAR_EDGES[-1], 12, np.take(sizes, within))
        return DistanceGrid(Grid(finer.tolist(), counts.tolist()), self.x[self.probes])

    def comoving_weights(self, z: Array) -> Array:
        return _weights(self, np.asarray(z, float).tobytes(), True)

    def hubble_weights(self, z: Array) -> Array:
        return _weights(self, np.asarray(z, float).tobytes(), False)

    def _scaled(self, weights: Array) -> Array:
        scaled = HUBBLE_LENGTH * np.exp(self._grid.x)[:, None] * weights
        return np.pad(scaled, ((0, len(self.x) - len(scaled)), (0, 0)))


def checked_x(z: Array) -> Array:
    highest = np.expm1(X_REFERENCE)
    if len(outside := z[~((z >= 0) & (z <= highest))]):
        raise InputError(
            f"The builtin engine gives distances for 0 ≤ z ≤ {highest:.0f}, not z = {outside[0]}."
        )
    return np.log1p(z)


@lru_cache(maxsize=64)
def _weights(grid: DistanceGrid, redshifts: bytes, integrate: bool) -> Array:
    z = np.frombuffer(redshifts)
    x = checked_x(z)
    if integrate:
        return grid._scaled(grid._grid.integration(x))
    return grid._scaled(grid._grid.interpolation(x)) / (1 + z)


def transverse(comoving: Array, curvature: Array) -> Array:
    """Returns D_M from χ, of shape (points, distances), and K, of shape (points,)."""
    angle = np.sqrt(abs(curvature))[:, None] * comoving + 1e-30  # sin(a)/a at a = 0
    return comoving * np.where(curvature[:, None] > 0, np.sinh(angle), np.sin(angle)) / angle


@cache
def distance_grid(late_nodes: int = 24) -> DistanceGrid:
    """The default holds 1e-6 wherever w(z) is as smooth as in CPL."""
    return DistanceGrid(Grid((0.0, X_MODES, 3.0, X_REFERENCE), (late_nodes, 14, 10)))


STANDARD_GRID = distance_grid()
