"""Linear growth of baryons and cold dark matter, for any background and any μ.

With ' = d/d ln a, H in 100 km/s/Mpc and ω = ω_b + ω_c,

    (a²H δ')' = 3 μ ω δ / (2aH).

The massive neutrino counts in H but not in the source, as on scales below its free streaming.
Integrated twice this is a Volterra equation, which a few matrix products solve for all points. It
starts in the growing mode of matter and radiation (Mészáros 1974, A&A 37, 225).

The growth rate is fσ(R, z) = dσ/d ln a, in spheres of radius R. fσ8 has R = 8 Mpc/h. ShapeFit's
fσ_s8 (Brieden et al. 2021, arXiv:2106.07641) has R = 8 r_d / (h r_d)_fiducial, a fixed number of
sound horizons. That r_d is the one imprinted on the matter spectrum: no ruler model scales it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from cobaya_sectors.arrays import Array
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics import learned, matter
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.densities import BASELINE_RADIATION, HUBBLE_LENGTH
from cobaya_sectors.physics.distances import X_MODES
from cobaya_sectors.physics.predictions import Observable
from cobaya_sectors.physics.quadrature import Grid
from cobaya_sectors.physics.sectors import EXPANSION, GROWTH

# z = 244, where dark energy is negligible and the growing mode has a closed form.
X_START = 5.5
_START = np.exp(-X_START)
# Each adds a term to a series that converges factorially.
_ITERATIONS = 5

# A Boltzmann code gives P(k) at these, in 1/Mpc, a step in ln a before and after each redshift.
WAVENUMBERS = np.geomspace(1e-3, 1.95, 500)
_STEP = 0.02
COLD = ("delta_nonu", "delta_nonu")
# Cosmic shear covers this omch2, and so does σ8, whose fit is then extrapolated.
WIDE_COLD_RANGE = (0.045, 0.28)


class Solution(NamedTuple):
    """The solved growth has one row for each point."""

    # δ − a and a²Hδ' at the start, in the growing mode of matter and radiation: δ = a + 2a_eq/3.
    offset: Array
    momentum: Array
    # The right-hand side and δ' at the nodes.
    source: Array
    slope: Array


class GrowthGrid:
    """Nodes in x = ln(1+z), and integrals over ln a from the start."""

    def __init__(self, late_nodes: int) -> None:
        earlier = late_nodes // 3 + 2
        self._grid = Grid((0.0, X_MODES, 3.0, X_START), (late_nodes, earlier, earlier))
        self.z: Array = np.expm1(self._grid.x)
        self.a: Array = np.exp(-self._grid.x)
        self.weights: Array = self._grid.integration(np.array([X_START]))[:, 0]
        self.to_nodes = self.integration(self.z)

    def integration(self, z: Array) -> Array:
        return self.weights[:, None] - self._grid.integration(np.log1p(z))

    def interpolation(self, z: Array) -> Array:
        return self._grid.interpolation(np.log1p(z))

    def hubble_distance(self, cosmology: Cosmology) -> Array:
        return cosmology.hubble_distance(self.z)

    def lens_distances(self, cosmology: Cosmology) -> tuple[Array, Array]:
        return cosmology.lens_distances(self.z)

    def solve(self, cosmology: Cosmology) -> Solution:
        matter = cosmology.densities.matter_today[:, None]
        # Extra neutrinos are left out of the start, as when the CMB emulator was trained.
        others = cosmology.densities.species.keys() - {"massive_neutrino"}
        neutrino = cosmology.densities.total(np.array([X_START]), without=others)
        radiation = BASELINE_RADIATION + neutrino * _START**4
        inverse_rate = cosmology.once(self.hubble_distance) / HUBBLE_LENGTH
        pull, drag = inverse_rate * (1.5 / self.a) * matter, inverse_rate / self.a**2
        if cosmology.gravity is not None:
            pull *= cosmology.mu_and_sigma(self.z)[0]
        offset = 2 * radiation / 3 / matter
        start, momentum = _START + offset, _START * np.sqrt(matter * _START + radiation)

        def slope_from(source: Array) -> Array:
            slope = source @ self.to_nodes
            slope += momentum
            slope *= drag
            return slope

        source = pull * (self.a + offset)
        for _ in range(_ITERATIONS):
            source = slope_from(source) @ self.to_nodes
            source += start
            source *= pull
        return Solution(offset, momentum, source, slope_from(source))


# The first resolves every built-in model. The second is for a w(z) or a μ(z) with steps.
SMOOTH, SHARP = GrowthGrid(14), GrowthGrid(120)


def growth_slope(cosmology: Cosmology, z: Array, grid: GrowthGrid, weights: Array) -> Array:
    """Returns δ' = fδ, of shape (points, len(z)). `weights` is `grid.integration(z)`."""
    solved = cosmology.once(grid.solve)
    momentum = solved.momentum + solved.source @ weights
    return momentum * cosmology.hubble_distance(z) * ((1 + z) ** 2 / HUBBLE_LENGTH)


def growth_factor(cosmology: Cosmology, grid: GrowthGrid, weights: Array) -> Array:
    """Returns δ at the redshifts z for which `weights` is `grid.integration(z)`."""
    solved = cosmology.once(grid.solve)
    return _START + solved.offset + solved.slope @ weights


def wide_reach(cosmology: Cosmology) -> Array:
    """Rates omch2 from 0 in the middle of `WIDE_COLD_RANGE` to 1 at its edge."""
    return abs(matter.scaled(np.log(cosmology.params["omch2"].clip(0)), np.log(WIDE_COLD_RANGE)))


def sigma8(cosmology: Cosmology, grid: GrowthGrid = SMOOTH) -> Array:
    """Returns σ8 of all matter today, in which the massive neutrino does not cluster.

    It is NaN outside the range of the fit, which rejects no point.
    """
    radius = 800 / cosmology.params["H0"]
    shape = matter.shape_reach(cosmology) | {"omch2": wide_reach(cosmology)}
    reach = [*shape.values(), abs(matter.radius_factor(radius))]
    inside = np.where(np.fmax.reduce(reach) > 1, np.nan, 1.0)
    return inside * total_rms(cosmology, radius, grid)


def total_rms(cosmology: Cosmology, radius: Array, grid: GrowthGrid = SMOOTH) -> Array:
    """Returns σ of all matter today, in spheres of one radius in Mpc for each point."""
    densities = cosmology.densities
    rms = np.exp(matter.log_rms(cosmology, radius, matter.matter_fit().rms))
    if (changes := cosmology.learned_perturbations) is not None:
        weights = learned.RADIUS_NODES.weights(np.log(radius))
        rms *= np.exp(np.vecdot(changes[:, learned.RMS], weights))
    cold = densities.matter_today / (densities.matter_today + densities.today("massive_neutrino"))
    return cold * rms * growth_factor(cosmology, grid, grid.weights[:, None])[:, 0]


@dataclass(frozen=True, eq=False)
class GrowthRate(Observable):
    inputs = ("logA", "ns")
    sectors = (EXPANSION.name, GROWTH.name)
    follows_learned = True

    z: Array
    # ShapeFit's fiducial h r_d in Mpc, or None for fσ8.
    fiducial_ruler: float | None = None
    grid: GrowthGrid = SMOOTH

    def __post_init__(self) -> None:
        if not np.all((self.z >= np.expm1(_STEP)) & (self.z <= matter.HIGHEST_REDSHIFT)):
            raise InputError(f"Growth rates need 0.021 ≤ z ≤ {matter.HIGHEST_REDSHIFT:g}.")

    @cached_property
    def _weights(self) -> Array:
        return self.grid.integration(self.z)

    @cached_property
    def _drift(self) -> Array:
        return np.exp(polyval(1 / (1 + self.z) - 1, matter.matter_fit().rms_drift))

    def _radius(self, cosmology: Cosmology) -> Array:
        if self.fiducial_ruler is None:
            return 800 / cosmology.params["H0"]
        return 8 / self.fiducial_ruler * cosmology.imprinted_rdrag()

    def reach(self, cosmology: Cosmology) -> dict[str, Array]:
        return self._reach(cosmology, self._radius(cosmology))

    def _reach(self, cosmology: Cosmology, radius: Array) -> dict[str, Array]:
        return matter.shape_reach(cosmology) | {"H0": abs(matter.radius_factor(radius))}

    def from_builtin(self, cosmology: Cosmology) -> Array:
        radius = self._radius(cosmology)
        inside = matter.within_range(cosmology, self._reach(cosmology, radius))
        return inside[:, None] * self.in_spheres(cosmology, radius)

    def in_spheres(self, cosmology: Cosmology, radius: Array) -> Array:
        """Returns fσ of shape (points, len(z)), for one radius in Mpc at each point."""
        log_rms = matter.log_rms(cosmology, radius, matter.matter_fit().rms)[:, None]
        if (changes := cosmology.learned_perturbations) is not None:
            sizes = learned.RADIUS_NODES.weights(np.log(radius))
            table = changes[:, learned.GROWTH].reshape(len(sizes), -1, sizes.shape[1])
            times = learned.GROWTH_NODES.weights(1 / (1 + self.z))
            log_rms = log_rms + np.vecdot(table, sizes[:, None]) @ times.T
        # The likelihood is zero long before e^30, and would be NaN if σ overflowed.
        rms = np.exp(np.minimum(log_rms, 30))
        return growth_slope(cosmology, self.z, self.grid, self._weights) * self._drift * rms

    @cached_property
    def _around(self) -> Array:
        return np.outer(np.exp([_STEP, -_STEP]), 1 + self.z) - 1

    def requirements(self) -> dict[str, Any]:
        # CAMB's and CLASS's own fσ8 differ in whether the neutrino counts, and fix the radius.
        power = {"z": self._around.ravel(), "k_max": 2.0, "vars_pairs": [COLD], "nonlinear": False}
        if self.fiducial_ruler is None:
            return {"Pk_interpolator": power, "Hubble": {"z": [0.0]}}
        return {"Pk_interpolator": power, "rdrag": None}

    def from_provider(self, provider: Any) -> Array:
        if self.fiducial_ruler is None:
            radius = 800 / provider.get_Hubble(0.0).item()
        else:
            radius = 8 / self.fiducial_ruler * provider.unscaled_rdrag()
        return self.provided_in_spheres(provider, np.array([radius])).T

    def provided_in_spheres(self, provider: Any, radii: Array) -> Array:
        """Returns a code's fσ, of shape (len(z), len(radii))."""
        spectrum = provider.get_Pk_interpolator(COLD, nonlinear=False)
        power = np.array([spectrum.P(z, WAVENUMBERS) for z in self._around.ravel()])
        before, after = matter.rms(WAVENUMBERS, power, radii).reshape(2, -1, len(radii))
        return (after - before) / (2 * _STEP)
