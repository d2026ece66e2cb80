"""The Cobaya theory `Sectors`, which runs the models that its switches turn on.

The builtin engine computes the predictions here, for one point or a batch. CAMB and CLASS run as
helper theories, and receive only the changes of the models that are on.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from cobaya.model import Model
from cobaya.theory import Provider, Theory
from cobaya.typing import unset_params
from numpy.typing import ArrayLike

from cobaya_sectors import __version__
from cobaya_sectors.arrays import Array, Params
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.cmb.emulator import LEAST_LMAX, SPECTRA
from cobaya_sectors.physics.cosmology import NEEDS_RECOMBINATION, OUTSIDE_FIT, Cosmology
from cobaya_sectors.physics.densities import SPEED_OF_LIGHT
from cobaya_sectors.physics.growth import sigma8
from cobaya_sectors.physics.learned import Learned
from cobaya_sectors.physics.matter import OUTSIDE_MATTER_FIT
from cobaya_sectors.physics.predictions import Observable
from cobaya_sectors.physics.recombination import PARAMETER_RANGES
from cobaya_sectors.physics.sectors import SECTORS, SOUND_HORIZON, switch_name
from cobaya_sectors.sectors.baseline import (
    FIDUCIAL,
    FIDUCIAL_PRIMORDIAL,
    baseline_parameters,
    cosmology,
    with_shipped,
)
from cobaya_sectors.sectors.model import SectorModel, sector_names
from cobaya_sectors.sectors.registry import make_model, named_options
from cobaya_sectors.sectors.user.model import UserModel
from cobaya_sectors.theory import inputs
from cobaya_sectors.theory._cobaya import is_post
from cobaya_sectors.theory.boltzmann import Switchboard, Switched
from cobaya_sectors.theory.camb_engine import CambEngine
from cobaya_sectors.theory.classy_engine import ClassyEngine
from cobaya_sectors.theory.compatibility import (
    blocks_in,
    require_compatible,
    require_constrained,
    require_sigma8,
)
from cobaya_sectors.theory.components import CachedDefaults, unless_declared
from cobaya_sectors.theory.engines import BUILTIN, CHANGES, Changes, Engine, as_batch, changes_at
from cobaya_sectors.theory.spectra import CL, ProvidedSpectra, require_emulated
from cobaya_sectors.theory.switches import (
    active_models,
    at_baseline,
    candidates,
    growth_grid,
    named_models,
    possible_parameters,
    prepared,
    read_switches,
    sector_parameters,
)

_CODES: dict[str, type[Switched]] = {"camb": CambEngine, "classy": ClassyEngine}
_HUBBLE_UNITS = {"km/s/Mpc": SPEED_OF_LIGHT, "1/Mpc": 1.0}


class Sectors(CachedDefaults, Switchboard):
    """Distances and the sound horizon in flat ΛCDM, with a switch for each sector of the model."""

    engine: Any
    models: Any
    allow_unconstrained: bool
    input_params: Sequence[str]

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Any = None
    ) -> dict[str, Any]:
        models, users = named_models((input_options or {}).get("models"))
        params: dict[str, Any] = baseline_parameters()
        prior: dict[str, Any] = {}
        for model in users:
            params |= model.parameters()
            prior |= model.prior_cuts()
        params = unless_declared(params) | dict.fromkeys(map(switch_name, sector_names(models)), 0)
        return {**defaults, "params": params} | ({"prior": prior} if prior else {})

    def initialize(self) -> None:
        where = f"theory: {self.get_name()}"
        inputs.check_no_stock_code()
        inputs.check_partners_stay()
        self._engine = Engine.read(self.engine, f"{where}: engine")
        named = named_options(self.models or {}, f"{where}: models")
        self._named = [make_model(*entry, f"{where}: models") for entry in named.items()]
        for sector in sector_names(self._named):
            if len(names := [model.name for model in self._named if sector in model.sectors]) > 1:
                raise InputError(f"{where}: models: {' and '.join(names)} both belong to {sector}.")
        self._required: set[str] = set()
        self._observables: set[Observable] = set()
        self._spectra_asked: dict[str, int] = {}
        # What other packages' likelihoods read as `Cl` from the builtin engine.
        self.spectra: ProvidedSpectra | None = None
        self._switches: dict[str, int] = {}
        self._baseline: dict[str, float] = {}
        self._code = None if self.batched else _CODES[self._engine.code].serving(self, self._engine)
        if self._code is not None:
            # The code may compute some of the baseline's parameters, such as H0, from others.
            self.params: dict[str, Any] = {}

    def get_helper_theories(self) -> dict[str, Theory]:
        return {} if self._code is None else self._code.theories()

    def update_for_helper_theories(self, helpers: dict[str, Theory]) -> None:
        # An updated input lists one set of parameters for all, and Cobaya would give each to one.
        listed = self.input_params
        if helpers:
            self.input_params = self.output_params = unset_params
        super().update_for_helper_theories(helpers)
        if self._code is not None and listed is not unset_params:
            self._code.keep_to(listed)

    def get_version(self) -> str:
        return __version__

    def get_can_support_params(self) -> set[str]:
        # `rdrag` is an input in fits of BAO alone.
        names = {*FIDUCIAL, *map(switch_name, sector_names(self._named)), "rdrag"}
        names |= self.withheld_parameters()
        if self.batched:
            names.update(inputs.FIXED_PHYSICS, inputs.readable_inputs(), self._learned_inputs())
        return names

    def _learned_inputs(self) -> set[str]:
        learned = self._engine.learned
        return {*learned.parameters, *learned.fixed} if learned else set()

    @property
    def learned(self) -> list[Learned]:
        """Return the changes that the builtin engine has from Boltzmann codes."""
        return with_shipped(self._active, self._engine.learned) if self.batched else []

    @property
    def uses_perturbations(self) -> bool:
        asked = any(each.perturbed for each in self._observables)
        return asked or bool(self._spectra_asked) or inputs.SIGMA8 in self._required

    @property
    def lmax(self) -> int:
        """Return how far a code must compute the spectra, or 0 for the background alone."""
        likelihoods = self.provider.model.likelihood.values()
        ours = (getattr(each, "_highest_multipole", 0) for each in likelihoods)
        asked = (self._spectra_asked.get(name, 0) for name in SPECTRA)
        return max(LEAST_LMAX, *ours, *asked) if self.uses_perturbations else 0

    def use_learned(self, learned: Learned) -> None:
        """Replace the input's `learned` by another fit of the same physics."""
        self._engine = replace(self._engine, learned=learned)

    def withheld_parameters(self) -> set[str]:
        """Return the models' parameters, which reach a code only through a switch that is on."""
        models = [model for sector in SECTORS for model in candidates(sector, ())]
        return possible_parameters([*models, *self._named])

    def get_can_provide_params(self) -> list[str]:
        if not self.batched:
            return []
        return inputs.outputs_to_offer(self, {*FIDUCIAL, *sector_parameters(self._named)})

    def get_can_provide_methods(self) -> dict[str, Any]:
        methods = super().get_can_provide_methods()
        if inputs.another_has(self, CL):
            del methods[CL]
        return methods if self.batched else {CHANGES: methods[CHANGES]}

    def must_provide(self, **requirements: Any) -> None:
        super().must_provide(**requirements)
        self._required.update(requirements.keys() & inputs.OUTPUTS)
        for name, lmax in requirements.get(CL, {}).items():
            self._spectra_asked[name.lower()] = max(lmax, self._spectra_asked.get(name.lower(), 0))
        if "observable" in requirements:
            self._observables.add(requirements["observable"]["of"])

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        self.active_models(provider.model)
        inputs.check_no_rival(provider.model, [self, *self.get_helper_theories().values()])
        inputs.check_inputs_are_tied(provider.model)
        if self.batched:
            others = self._prepare_products(provider.model)
            read = inputs.check_inputs_are_read(provider.model, self, inputs.FIXED_PHYSICS, others)
            fixed = (read & inputs.FIXED_PHYSICS.keys()) - sector_parameters(self._active)
            fixed -= self._learned_inputs()
            if learned := self._engine.learned:
                outputs = {*self._required, *self.output_params}
                inputs.check_as_learned(provider.model, learned, self._active, outputs, self.lmax)
            self._baseline = {name: inputs.FIXED_PHYSICS[name] for name in fixed}
        if self._required & NEEDS_RECOMBINATION:
            inputs.check_priors_in_fitted_range(provider.model)

    def _prepare_products(self, model: Model) -> dict[str, Collection[str]]:
        """Make ready for `Cl` and `sigma8`, and return the inputs of those that are asked for."""
        wanted: dict[str, Collection[str]] = {}
        if self._spectra_asked:
            for component in model.components:
                require_emulated(component)
            self.spectra = ProvidedSpectra(self._spectra_asked, growth_grid(self._active), self.log)
            wanted[CL] = self.spectra.inputs
        if inputs.SIGMA8 in self._required:
            require_sigma8(self._active, self._engine)
            self._grid = growth_grid(self._active)
            wanted[inputs.SIGMA8] = FIDUCIAL_PRIMORDIAL.keys()
        return wanted

    def active_models(self, model: Model) -> tuple[SectorModel, ...]:
        """Return the models that are on. Likelihoods ask first, as Cobaya readies them first."""
        if not self._switches:
            switches = read_switches(model, self._named)
            restated = inputs.restated(model) - sector_parameters(self._named)
            given = set(self.input_params) - restated
            blocks = list(blocks_in(model).values())
            if is_post():
                for sector in filter(switches.get, switches):
                    listed = candidates(sector, self._named)
                    meant = [each for each in listed if each.possible_parameters() & given]
                    inputs.check_basis_is_kept(meant, blocks)
            neutral = at_baseline(model.parameterization) - sector_parameters(self._named)
            chosen = active_models(switches, self._named, given, blocks, neutral)
            self._active = prepared(chosen, model, self._engine)
            self._check_models_own(model, given - neutral)
            self._check_switches_act(model, switches, given - neutral)
            require_compatible(self._active, model.likelihood, self._engine)
            self._switches = switches
        return self._active

    def _check_models_own(self, model: Model, given: set[str]) -> None:
        """A parameter of a model that this run cannot have would be ignored."""
        chosen = sector_parameters([*self._named, *self._active])
        if self.batched:
            inputs.check_fixed_physics(model, chosen | self._learned_inputs())
        possible = [each for sector in SECTORS for each in candidates(sector, self._named)]
        owned = chosen | (possible_parameters(possible) - inputs.FIXED_PHYSICS.keys())
        if stray := (given & self.withheld_parameters()) - owned:
            raise InputError(
                f"params: {', '.join(sorted(stray))} belongs to a model that is neither named "
                "under `models` nor switched on."
            )

    def _check_switches_act(
        self, model: Model, switches: Mapping[str, int], given: set[str]
    ) -> None:
        for active in self._active:
            if SOUND_HORIZON.name in active.covers and "rdrag" in self.input_params:
                home = SOUND_HORIZON.name
                sector = home if home in active.sectors else active.sectors[-1]
                raise InputError(
                    f"params: {switch_name(sector)} is 1, but rdrag is an input, so no model can "
                    "change it."
                )
        if not (is_post() or self.allow_unconstrained):
            require_constrained(model, self._active, self.batched)
        for sector in sector_names(self._named):
            idle = possible_parameters(candidates(sector, self._named)) & given
            if idle and not switches[sector]:
                inputs.check_idle_unread(model, idle, switch_name(sector))
                names = ", ".join(sorted(idle))
                self.mpi_warning(f"{switch_name(sector)} is 0, so {names} will change nothing.")

    @property
    def switches(self) -> dict[str, int]:
        return dict(self._switches)

    @property
    def batched(self) -> bool:
        return self._engine.code == BUILTIN

    def identity(self) -> dict[str, Any]:
        models = {model.name: asdict(model) for model in self._active}
        found: dict[str, Any] = {"engine": self._engine.name, "models": models}
        if self._code is not None:
            found |= {"options": self._engine.settings(), "version": self._code.get_version()}
        if learned := self.learned:
            found["learned"] = {each.name: each.label for each in learned}
        return found

    def sources(self) -> dict[str, Any]:
        """Return what all elements must share: the engine, and the code of users' models."""
        engine = self.identity()
        active = engine.pop("models")
        engine.pop("learned", None)
        return {"the engine": engine} | {
            f"the model {model.name}": model.fingerprint
            for model in self._named
            if isinstance(model, UserModel) and model.name in active
        }

    def prior_widths(self) -> dict[str, str]:
        """Return the physical width of each active sector's prior, in words."""
        return {
            sector: model.prior_width(inputs.prior_spreads(self.provider.model, model.parameters()))
            for model in self._active
            for sector in model.sectors
        }

    def predict(self, params: Params, learned: Sequence[Learned] | None = None) -> Cosmology:
        """Return the builtin engine's predictions for a batch, with other changes if `learned`."""
        if self._code is not None:
            raise InputError(f"engine: {self._engine.name} takes no batches, which this job needs.")
        if self._baseline:
            ones = np.ones_like(params["H0"])
            params = {**params, **{name: value * ones for name, value in self._baseline.items()}}
        universe = cosmology(self._active, params, self.learned if learned is None else learned)
        if inputs.SIGMA8 in self._required:
            with np.errstate(all="ignore"):
                found = sigma8(universe, self._grid)
            universe.reject(OUTSIDE_MATTER_FIT, np.isnan(found))
            universe.params = {**params, inputs.SIGMA8: found}
        return universe

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> bool:
        if self._code is not None:
            state[CHANGES] = changes_at(self._active, self._engine, params)
            return state[CHANGES].defined
        state["cosmology"] = universe = self.predict(as_batch(params))
        state["derived"] = {name: universe.parameter(name)[0] for name in self._required}
        for observable in self._observables:
            universe.observe(observable)
        if self.spectra is not None:
            state[CL] = self.spectra.at(universe)
        if OUTSIDE_FIT in universe.rejected:
            for name in PARAMETER_RANGES:
                inputs.check_fitted_range(name, params[name])
        return not universe.rejected

    def get_sector_changes(self) -> Changes:
        return self.current_state[CHANGES]

    def get_observable(self, observable: Observable) -> Array:
        return self.current_state["cosmology"].observe(observable)

    def get_Cl(self, ell_factor: bool = False, units: str = "FIRASmuK2") -> dict[str, Array]:
        """Return the lensed spectra and the lensing potential's, as Cobaya's CAMB does."""
        if self.spectra is None:
            raise InputError("get_Cl: no component has `Cl` among its requirements.")
        return self.spectra.get(lambda: self.current_state[CL], ell_factor, units)

    def get_comoving_radial_distance(self, z: ArrayLike) -> Array:
        """Return χ(z) in Mpc."""
        return self.current_state["cosmology"].comoving_distance(_redshifts(z))[0]

    def get_angular_diameter_distance(self, z: ArrayLike) -> Array:
        """Return D_A(z) in Mpc."""
        z = _redshifts(z)
        return self.current_state["cosmology"].transverse_distance(z)[0] / (1 + z)

    def get_Hubble(self, z: ArrayLike, units: str = "km/s/Mpc") -> Array:
        """Return H(z) in `km/s/Mpc` or `1/Mpc`."""
        distance = self.current_state["cosmology"].hubble_distance(_redshifts(z))[0]
        return _HUBBLE_UNITS[units] / distance


def find_sectors(model: Model) -> Sectors | None:
    """Return the model's `Sectors`, or None if it runs on a stock theory alone."""
    return next((each for each in model.theory.values() if isinstance(each, Sectors)), None)


def on_builtin(model: Model) -> bool:
    return (sectors := find_sectors(model)) is not None and sectors.batched


def _redshifts(z: ArrayLike) -> Array:
    return np.array(z, dtype=float, copy=None, ndmin=1)
