"""`Predictions` for the current point of a Cobaya model, from whichever theory it has."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from cobaya.theories.camb.camb import CambTransfers
from cobaya.theories.classy import classy
from cobaya.theory import HelperTheory, Provider

from cobaya_sectors.arrays import Array, Mask, Params
from cobaya_sectors.physics.densities import HUBBLE_LENGTH
from cobaya_sectors.physics.predictions import Needs, Observable
from cobaya_sectors.theory.classy_engine import last_scattering
from cobaya_sectors.theory.engines import CHANGES, as_batch
from cobaya_sectors.theory.sectors import Sectors, find_sectors

Change = TypeVar("Change")

_TABLES = ("CLASS_background", "CLASS_thermodynamics")


def _density(column: str, provider: Provider) -> float:
    """Read a density from the table, since users give CLASS its densities under many names."""
    return float(provider.get_CLASS_background()[column][-1] * HUBBLE_LENGTH**2)


def _thetastar(provider: Provider) -> float:
    found = last_scattering(provider.get_CLASS_background(), provider.get_CLASS_thermodynamics())
    return 100 * found.radius / found.distance


# CAMB's parameters, where the theory is Cobaya's own CLASS.
_FROM_TABLES: dict[str, Callable[[Provider], float]] = {
    "thetastar": _thetastar,
    "ombh2": partial(_density, "(.)rho_b"),
    "omch2": partial(_density, "(.)rho_cdm"),
}


def distance_requirements(needs: Needs) -> list[tuple[str, Any]]:
    wanted = {
        "angular_diameter_distance": needs.transverse_distance,
        "Hubble": needs.hubble_distance,
    }
    return [(name, {"z": z}) for name, z in wanted.items() if z is not None]


class ProviderWithModels:
    """Cobaya's provider, with the `change`, `params` and `parameter` of a `Cosmology`."""

    def __init__(
        self, provider: Provider, sectors: Sectors | None, parameter: Callable[[str], Array]
    ) -> None:
        self.parameter = parameter
        self._provider = provider
        self._sectors = sectors

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)

    @property
    def params(self) -> Params:
        return as_batch(self._provider.params)

    def unscaled_rdrag(self) -> float:
        """Return the code's own r_d, which its matter spectrum carries, before any ruler model."""
        shifts = self._provider.get_sector_changes().log_ruler if self._sectors else None
        return self._provider.get_param("rdrag") * np.exp(-shifts[0] if shifts else 0)

    def change(self, kind: type[Change]) -> Change | None:
        models = self._sectors.active_models(self._provider.model) if self._sectors else ()
        return next((model for model in models if isinstance(model, kind)), None)


class ProvidedPredictions:
    """These are the predictions at Cobaya's current point, as a batch of one."""

    def __init__(self, provider: Provider) -> None:
        self.rejected: dict[str, Mask] = {}
        self._provider = provider
        theories = provider.model.theory.values()
        on_class = any(isinstance(t, classy) and not isinstance(t, HelperTheory) for t in theories)
        self._from_tables = _FROM_TABLES if on_class else {}
        self._sectors = find_sectors(provider.model)
        self._builtin = self._sectors is not None and self._sectors.batched
        # CAMB gives 100 θ* as `thetastar`, but takes θ* under the same name.
        takes_angle = any(
            "thetastar" in each.input_params and isinstance(each, CambTransfers)
            for each in theories
        )
        self._factors = {"thetastar": 100.0} if takes_angle else {}

    def requirements(self, needs: Needs) -> list[tuple[str, Any]]:
        """Return all requirements but the distances."""
        names = [name for name in needs.parameters if name not in self._from_tables]
        if len(names) < len(needs.parameters):
            names += _TABLES
        wanted: list[tuple[str, Any]] = [(name, None) for name in names]
        for observable in needs.observables:
            asked = (
                {"observable": {"of": observable}} if self._builtin else observable.requirements()
            )
            wanted += asked.items()
        if needs.observables and self._sectors is not None and not self._builtin:
            # Or Cobaya would reuse ln L when only a model's parameters have changed.
            wanted.append((CHANGES, None))
        return wanted

    def transverse_distance(self, z: Array) -> Array:
        return (self._provider.get_angular_diameter_distance(z) * (1 + z))[None]

    def hubble_distance(self, z: Array) -> Array:
        return np.reciprocal(self._provider.get_Hubble(z, units="1/Mpc"))[None]

    def parameter(self, name: str) -> Array:
        if name in self._from_tables:
            return np.array([self._from_tables[name](self._provider)])
        return np.array([self._provider.get_param(name) * self._factors.get(name, 1.0)])

    def observe(self, observable: Observable) -> Array:
        if self._builtin:
            return self._provider.get_observable(observable)
        provider = ProviderWithModels(self._provider, self._sectors, self.parameter)
        return observable.from_provider(provider)
