"""The builtin engine: a batch of homogeneous universes.

The expansion rate is the sum of `Densities` at the nodes of a grid, from which each distance is one
matrix product. No finite parameter gives NaN, except at a point that is rejected with a reason.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, partial, reduce
from operator import add, attrgetter
from typing import Any, TypeVar

import numpy as np

from cobaya_sectors.arrays import Array, Mask, Params
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics import learned as learning
from cobaya_sectors.physics.densities import HUBBLE_LENGTH, N_EFF, Densities
from cobaya_sectors.physics.distances import (
    NEAR_EDGES,
    STANDARD_GRID,
    DistanceGrid,
    checked_x,
    transverse,
)
from cobaya_sectors.physics.gravity import ModifiedGravity, slip
from cobaya_sectors.physics.interaction import Interaction
from cobaya_sectors.physics.neutrinos import DegenerateMasses, ExtraRadiation
from cobaya_sectors.physics.quadrature import Panels
from cobaya_sectors.physics.recombination import (
    REIONISATION_Z,
    X_REFERENCE,
    fitted_recombination,
    reionisation_redshift,
)
from cobaya_sectors.physics.sound_horizon import (
    EARLY_GRID,
    SoundHorizon,
    epochs,
    integrated_sound_horizon,
    standard_sound_horizon,
)

Change = TypeVar("Change")
Result = TypeVar("Result")

NO_EXPANSION = "H² is not positive at some redshift"
PAST_ANTIPODE = "the closed universe is smaller than the horizon"
OUTSIDE_FIT = "outside the range of the recombination fit"
OVERFLOW = "a density or a distance overflows"

# A smaller share of the density before recombination moves r_d by under 1e-7.
_NEGLIGIBLE_SHARE = 3e-7
# Within these limits of ω, and of √K χ, products of distances are floating-point numbers.
_MAX_DENSITY, _MAX_OPEN_ANGLE = 1e120, 100.0
# Any data give zero likelihood long before this limit of |μ| and |Σ|.
_MAX_GRAVITY = 1e4
# The time in which light travels 1 Mpc, in Gyr.
_LIGHT_TIME = 3.261563777e-3

# NumPy would warn of the points that are then rejected.
_quietly = np.errstate(all="ignore")


# On a few points these take a third of the time of `min` and `max`. They too pass NaN on.
def _smallest(values: Any) -> float:
    return values.item(values.argmin())


def _largest(values: Array) -> float:
    return values.item(values.argmax())


class Cosmology:
    """Implements `Predictions`. `params` holds H0, ombh2 and omch2, and whatever else is sampled.

    `log_ruler` shifts ln r_d and ln r*. `changes` are the models that are on, in which observables
    look for what concerns them. `learned` holds what a Boltzmann code adds to the predictions.
    Other keywords, such as `log_dark_energy`, go to `Densities`.
    """

    @_quietly
    def __init__(
        self,
        params: Params,
        log_ruler: tuple[Array, Array] | None = None,
        grid: DistanceGrid = STANDARD_GRID,
        changes: Sequence[object] = (),
        learned: Sequence[learning.Learned] = (),
        **species: Any,
    ) -> None:
        self.rejected: dict[str, Mask] = {}
        self.params = params
        self._log_ruler = log_ruler
        self._changes = changes
        self._horizon: SoundHorizon | None = None
        self._results: dict[object, Any] = {}
        if radiation := self.change(ExtraRadiation):  # type: ignore[type-abstract]
            species["extra_species"] = radiation.extra_species(params)
        if masses := self.change(DegenerateMasses):  # type: ignore[type-abstract]
            species |= {"neutrino_mass": masses.mass_sum(params), "massive": 3}
        self.learned = learned
        self._background = self._learned_changes(0) if learned else None
        if self._background is not None:
            species["unlisted"] = self._background[:, learning.MATTER]
        self.densities = densities = Densities(params, **species)
        self._curvature = densities.today("curvature") if "curvature" in densities.species else None

        self._graded = _smallest(densities.species["dark_energy"].today) < 0
        self._grid = grid.graded if self._graded else grid
        self._sample_rate()
        if self._curvature is not None:
            angle = np.sqrt(abs(self._curvature)) / HUBBLE_LENGTH * self._to_reference()
            closed = self.reject(PAST_ANTIPODE, (self._curvature < 0) & (angle > 3.1))
            self._inverse_rate[closed | self.reject(OVERFLOW, angle > _MAX_OPEN_ANGLE)] = np.nan

    def _sample_rate(self) -> None:
        densities, grid = self.densities, self._grid
        self._early_dark_energy: Array | None = None
        if densities.species["dark_energy"].shared:
            density = densities.total(grid.x)
        else:
            density = densities.of("dark_energy", grid.x)
            self._early_dark_energy = abs(density[:, grid.probes] / grid.matter_at_probes)
            density += densities.total(grid.x, without=("dark_energy",))
        self._inverse_rate = self._inverse_root(self._with_learned(density, grid.x))

    def learned_inputs(self, stage: int) -> Params:
        if not stage:
            return self.params
        found = {**self.params, "thetastar": self._derived("thetastar")}
        if (species := self.densities.extra_species) is not None:
            found["nnu"] = N_EFF + species
        return found

    def _learned_changes(self, stage: int) -> Array | None:
        if not (found := [each for each in self.learned if each.has(stage)]):
            return None
        params = self.learned_inputs(stage)
        return reduce(add, (each.changes(stage, params) for each in found))

    @cached_property
    def learned_perturbations(self) -> Array | None:
        """Returns the learned changes of spectra, lensing and growth, with a row for each point."""
        return self._learned_changes(1)

    def _with_learned(self, density: Array, x: Array) -> Array:
        """Adds the learned change of H² to Σω at `x`."""
        if self._background is not None:
            values = self._background[:, learning.EXPANSION]
            weights = learning.EXPANSION_NODES.weights(np.exp(-x / 2))
            share = values @ weights.T if x.ndim == 1 else np.vecdot(weights, values[:, None])
            density += share * learning.plain_density(self.params, x)
            # The code took its added matter from Λ, and `densities` from any dark energy.
            density += self._background[:, learning.MATTER, None]
        return density

    def _inverse_root(self, density: Array) -> Array:
        """Returns 1/√ω in the place of `density`, with NaN at the points that this rejects."""
        if not 0 < _smallest(density) <= _largest(density) < _MAX_DENSITY:
            stops = self.reject(NO_EXPANSION, np.fmin.reduce(density, axis=1) <= 0)
            overflows = self.reject(OVERFLOW, ~stops & ~(density.max(axis=1) < _MAX_DENSITY))
            density[stops | overflows] = np.nan
        return np.reciprocal(np.sqrt(density, out=density), out=density)

    def comoving_distance(self, z: Array) -> Array:
        return abs(self._inverse_rate @ self._grid.comoving_weights(z))

    def transverse_distance(self, z: Array) -> Array:
        return self._transverse(self.comoving_distance(z))

    def hubble_distance(self, z: Array) -> Array:
        # Where H grows many thousandfold within a panel, the error of interpolation can exceed
        # D_H. Such a point has zero likelihood, but NaN if a distance is left negative.
        return abs(self._inverse_rate @ self._grid.hubble_weights(z))

    def parameter(self, name: str) -> Array:
        return self.params[name] if name in self.params else self._derived(name)

    @_quietly
    def _derived(self, name: str) -> Array:
        return DERIVED[name](self)

    @_quietly
    def observe(self, observable: Any) -> Array:
        """Computes an `Observable` once. That class builds on this one."""
        return self.once(observable.from_builtin)

    def once(self, compute: Callable[["Cosmology"], Result]) -> Result:
        """Returns `compute(self)`, kept for whichever other block asks for it."""
        if compute not in self._results:
            self._results[compute] = compute(self)
        return self._results[compute]

    def change(self, kind: type[Change]) -> Change | None:
        for each in self._changes:
            if isinstance(each, kind):
                return each
        return None

    @cached_property
    def gravity(self) -> ModifiedGravity | None:
        return self.change(ModifiedGravity)  # type: ignore[type-abstract]

    @property
    def without_gravity(self) -> "Cosmology":
        """Returns the same backgrounds under general relativity."""
        return self if self.gravity is None else self.once(Cosmology._in_relativity)

    def _in_relativity(self) -> "Cosmology":
        twin = copy(self)
        twin.gravity, twin._results, twin._horizon = None, {}, self.sound_horizon
        return twin

    def mu_and_sigma(self, z: Array) -> Array:
        """Returns μ and Σ of the model of `gravity`, of shape (2, points, len(z))."""
        assert self.gravity is not None
        both = np.broadcast_arrays(*self.gravity.mu_and_sigma(z, self))
        return np.clip(both, -_MAX_GRAVITY, _MAX_GRAVITY)

    @property
    def sound_horizon(self) -> SoundHorizon:
        if self._horizon is None:
            horizon = standard_sound_horizon(self.densities)
            if (early := self._early_points()) is not None:
                integrated = integrated_sound_horizon(self.densities, early)
                for whole, part in zip(horizon, integrated, strict=True):
                    whole[early] = part
            self.reject(OUTSIDE_FIT, np.isnan(horizon.rdrag + horizon.rstar))
            if (change := self._background) is not None:
                radii = np.exp(change[:, [learning.LOG_RDRAG, learning.LOG_RSTAR]].clip(-1, 1)).T
                beyond = horizon.beyond + change[:, learning.BEYOND]
                horizon = SoundHorizon(horizon.rdrag * radii[0], horizon.rstar * radii[1], beyond)
            if self._log_ruler is not None:
                drag, star = map(np.exp, self._log_ruler)
                horizon = SoundHorizon(horizon.rdrag * drag, horizon.rstar * star, horizon.beyond)
            self._horizon = horizon
        return self._horizon

    def imprinted_rdrag(self) -> Array:
        """Returns the r_d that the matter spectrum carries, which no ruler model scales."""
        if not self.learned:
            return standard_sound_horizon(self.densities).rdrag
        return self.sound_horizon.rdrag * np.exp(-self._log_ruler[0] if self._log_ruler else 0)

    def omegam(self) -> Array:
        added = 0.0 if self._background is None else self._background[:, learning.MATTER]
        return self.densities.omegam() + added / self.densities.h2 + self.gained_matter()

    def gained_matter(self) -> Array | float:
        """Returns the Ω of dark matter that the species `dark_energy` holds today."""
        model = self.change(Interaction)  # type: ignore[type-abstract]
        return (
            0.0 if model is None else model.matter_share(self.params) * _omega("dark_energy", self)
        )

    def last_scattering_distance(self) -> Array:
        """Returns D_M(z*)."""
        return self._transverse(self._to_last_scattering)[:, 0]

    def lens_distances(self, z: Array) -> tuple[Array, Array]:
        """Returns D_M to each lens and D_M(χ* − χ)/D_M(χ*), each of shape (points, len(z))."""
        lens, source = self.comoving_distance(z), self._to_last_scattering
        return self._transverse(lens), self._transverse(source - lens) / self._transverse(source)

    def redshifts(self) -> Array:
        """Returns z_drag and z*, of shape (2, points)."""
        z = np.expm1(epochs(self.densities, self.densities.total(EARLY_GRID.x)))
        self.reject(OUTSIDE_FIT, np.isnan(z[0] + z[1]))
        return z if self._background is None else z + self._background[:, learning.REDSHIFTS].T

    def ruler_shift(self) -> Array:
        """Returns the change that a model makes to ln r* by hand."""
        return np.zeros_like(self.densities.h2) if self._log_ruler is None else self._log_ruler[1]

    def dark_energy_share(self, z: Array) -> Array:
        """Returns Ω_DE(z)/Ω_DE(0), of shape (points, len(z))."""
        share = self.densities.h2[:, None] * (self.hubble_distance(z) / HUBBLE_LENGTH) ** 2
        return share * self.densities.species["dark_energy"].dilution(np.log1p(z))

    def slip_today(self) -> Array:
        """Returns η = Φ/Ψ at z = 0."""
        if self.gravity is None:
            return np.ones_like(self.densities.h2)
        return slip(*self.gravity.mu_and_sigma(np.zeros(1), self))[:, 0]

    def early_dark_energy(self) -> Array:
        """Returns the largest ratio of dark energy to matter at and before recombination."""
        if self._early_dark_energy is None:
            return np.zeros_like(self.densities.h2)
        return self._early_dark_energy.max(axis=1) / self.densities.matter_at_recombination

    def age(self) -> Array:
        """Returns the time since the Big Bang, ∫ dx/H, in Gyr."""
        start, end = EARLY_GRID.integration(np.array([X_REFERENCE, EARLY_GRID.edges[-1]])).T
        early = HUBBLE_LENGTH * self.densities.total(EARLY_GRID.x) ** -0.5 @ (end - start)
        self.reject(NO_EXPANSION, np.isnan(early))
        return _LIGHT_TIME * (self._to_reference(in_time=True) + early)

    def _to_reference(self, in_time: bool = False) -> Array:
        """Returns the comoving distance to X_REFERENCE, or c times the light's travel time."""
        weights = self._grid.to_reference
        return self._inverse_rate @ (weights * np.exp(-self._grid.x) if in_time else weights)

    @cached_property
    def _to_last_scattering(self) -> Array:
        return (self._to_reference() + self.sound_horizon.beyond)[:, None]

    def _transverse(self, comoving: Array) -> Array:
        if self._curvature is None:
            return comoving
        return transverse(comoving, self._curvature / HUBBLE_LENGTH**2)

    def _early_points(self) -> Mask | slice | None:
        """Finds the points at which more than matter and radiation counts before recombination."""
        if not self.densities.standard:
            return slice(None)
        if self._early_dark_energy is None:
            return None
        early, matter = self._early_dark_energy, self.densities.matter_at_recombination
        if _largest(early) <= _NEGLIGIBLE_SHARE * _smallest(matter):
            return None
        counts = early.max(axis=1) > _NEGLIGIBLE_SHARE * matter
        return counts if counts.any() else None

    def reject(self, reason: str, points: Mask) -> Mask:
        if np.count_nonzero(points):
            self.rejected[reason] = points | self.rejected.get(reason, False)
        return points


def _omega(species: str, cosmology: Cosmology) -> Array:
    return cosmology.densities.today(species) / cosmology.densities.h2


def _abundance(name: str, cosmology: Cosmology) -> Array:
    baryons, species = cosmology.densities.today("baryons"), cosmology.densities.extra_species
    return fitted_recombination().abundance(
        name, baryons, np.zeros_like(baryons) if species is None else species
    )


def _reionisation(cosmology: Cosmology) -> Array:
    if "tau" not in cosmology.params:
        raise InputError("params: zrei follows from tau, which has no prior or value. Remove zrei.")
    baryons, helium = cosmology.densities.today("baryons"), _abundance("YHe", cosmology)
    distance = cosmology.hubble_distance(REIONISATION_Z)
    return reionisation_redshift(cosmology.params["tau"], baryons, helium, distance)


# The derived parameters have CAMB's names and units, and the aliases of Cobaya's stock inputs.
_OF_RECOMBINATION: dict[str, Callable[[Cosmology], Array]] = {
    "rdrag": attrgetter("sound_horizon.rdrag"),
    "rdragh": lambda c: c.parameter("rdrag") * c.params["H0"] / 100,
    "rstar": attrgetter("sound_horizon.rstar"),
    "thetastar": lambda c: 100 * c.sound_horizon.rstar / c.last_scattering_distance(),
    "DAstar": lambda c: c.last_scattering_distance() / 1e3,
    "zdrag": lambda c: c.redshifts()[0],
    "zstar": lambda c: c.redshifts()[1],
}
NEEDS_RECOMBINATION = frozenset(_OF_RECOMBINATION)
DERIVED: dict[str, Callable[[Cosmology], Array]] = {
    **_OF_RECOMBINATION,
    "omegam": Cosmology.omegam,
    "omegamh2": lambda c: c.omegam() * c.densities.h2,
    "omegab": partial(_omega, "baryons"),
    "omegac": lambda c: _omega("dark_matter", c) + c.gained_matter(),
    "omeganu": partial(_omega, "massive_neutrino"),
    "omnuh2": lambda c: c.densities.today("massive_neutrino"),
    **dict.fromkeys(("omega_de", "omegal"), lambda c: _omega("dark_energy", c) - c.gained_matter()),
    "age": Cosmology.age,
    # As in CAMB, every neutrino counts as radiation here.
    "zeq": lambda c: c.densities.matter_at_recombination / c.densities.relativistic() - 1,
    **dict.fromkeys(("YHe", "yheused"), partial(_abundance, "YHe")),
    **dict.fromkeys(("Y_p", "YpBBN"), partial(_abundance, "Y_p")),
    "DH": partial(_abundance, "DH"),
    "zrei": _reionisation,
    "eta0": Cosmology.slip_today,
}
# Data and results read these by name, so no parameter of a model or a likelihood may shadow them.
RESERVED = (NEEDS_RECOMBINATION - {"rdragh"}) | {"omegam", "omega_de", "eta0"}


class MovingCosmology(Cosmology):
    """Integrates on each point's own `panels`, which end at X_REFERENCE."""

    def __init__(self, params: Params, panels: Panels, **changes: Any) -> None:
        self._panels = panels
        super().__init__(params, **changes)

    def _sample_rate(self) -> None:
        super()._sample_rate()
        if self._graded:
            self._panels = self._panels.with_edges(NEAR_EDGES)
        rate = self._inverse_root(self._total(self._panels.x))
        self._light = HUBBLE_LENGTH * np.exp(self._panels.x) * rate

    def comoving_distance(self, z: Array) -> Array:
        return abs(self._panels.integrate(self._light, checked_x(z))) + self._rejections()

    @np.errstate(all="ignore")
    def hubble_distance(self, z: Array) -> Array:
        return HUBBLE_LENGTH / np.sqrt(self._total(checked_x(z))) + self._rejections()

    def _to_reference(self, in_time: bool = False) -> Array:
        light = self._light * np.exp(-self._panels.x) if in_time else self._light
        return np.vecdot(light, self._panels.weights) + self._rejections()[:, 0]

    def _total(self, x: Array) -> Array:
        return self._with_learned(self.densities.total(x), x)

    def _rejections(self) -> Array:
        """Returns a column with NaN at the rejected points, and 0 at the others."""
        return 0 * self._inverse_rate[:, :1] * self._light[:, :1]
