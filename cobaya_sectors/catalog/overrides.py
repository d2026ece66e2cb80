"""A catalog's `params` and `prior`, applied to the elements that they concern."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from cobaya.input import merge_params_info, update_info
from cobaya.parameterization import expand_info_param, reduce_info_param
from cobaya.tools import get_external_function, getfullargspec

from cobaya_sectors.catalog.messages import naming
from cobaya_sectors.catalog.source import CatalogSource, as_mapping
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.options import require_number
from cobaya_sectors.physics.cosmology import DERIVED
from cobaya_sectors.physics.sectors import SECTORS, switch_name
from cobaya_sectors.sectors.baseline import baseline_parameters
from cobaya_sectors.sectors.model import SectorModel, sector_names
from cobaya_sectors.sectors.registry import baseline_values, inferred_models
from cobaya_sectors.sectors.user.model import UserModel
from cobaya_sectors.theory.switches import sector_parameters

# The words for an input that nothing reads, and an output that nothing computes.
_UNUSED = re.compile("Could not find (anything to use|whom)|the builtin engine does not compute")
_EVERY_DATASET = "If a likelihood class of only some data sets has it, use that class's `params`."
_ON_A_CODE = " A Boltzmann code's other derived parameters need `engine: camb` or `engine: classy`."


@dataclass(frozen=True)
class Overrides:
    params: dict[str, Any]
    prior: dict[str, Any]
    # The parameters that only some elements have.
    _of_models: frozenset[str]

    @classmethod
    def read(cls, source: CatalogSource, models: list[SectorModel]) -> Self:
        params = as_mapping(source.content["params"], f"{source.where}: params")
        prior = as_mapping(source.content["prior"], f"{source.where}: prior")
        in_catalog = sector_parameters(models)
        # The theory would take the parameters of these for theirs, and ignore them while off.
        builtin = [model for sector in SECTORS for model in inferred_models(sector)]
        for name in params:
            place = f"{source.where}: params: {name}"
            if name in map(switch_name, sector_names(models)):
                raise InputError(f"{place} is a switch, which each element sets. Use `sectors`.")
            with naming(place):
                expanded = expand_info_param(params[name])
                _arguments(expanded)
                if isinstance(value := expanded.get("value"), int | float):
                    require_number(value, place)
            owners = [model.name for model in builtin if name in model.parameters()]
            if owners and name not in in_catalog and value != baseline_values().get(name):
                raise InputError(f"{place} belongs to {owners[0]}, which is not under `sectors`.")
        cuts = {name for model in (*models, *builtin) for name in model.prior_cuts()}
        for name, cut in prior.items():
            if cut is None and name not in cuts:
                raise unknown("cut", name, sorted(cuts), f"{source.where}: prior")
            with naming(f"{source.where}: prior: {name}"):
                _arguments(cut)
        return cls(params, prior, frozenset(in_catalog))

    @contextmanager
    def suggesting(self, model_input: dict[str, Any], where: str) -> Iterator[None]:
        """Where Cobaya finds no use for one of `params`, name the nearest that has one."""
        try:
            yield
        except InputError as error:
            if not _UNUSED.search(str(error)):
                raise
            known = {*baseline_parameters(), *DERIVED, *self._of_models}
            with suppress(InputError), naming(where):
                known.update(update_info({**model_input, "params": {}})["params"])
            known -= set(map(switch_name, SECTORS))
            for name in self.params:
                if name not in known and f"'{name}'" in str(error):
                    found = unknown("parameter", name, sorted(known), f"{where}: params")
                    on_code = _ON_A_CODE if "builtin engine" in str(error) else ""
                    raise InputError(f"{found} {_EVERY_DATASET}{on_code}") from None
            raise

    def without(self, names: Iterable[str]) -> Self:
        """Returns the overrides for inputs that lack these parameters."""
        return replace(self, _of_models=self._of_models.union(names))

    def entry(self, model: SectorModel) -> dict[str, Any]:
        """Returns the model's options. Cobaya lets no input replace a cut that a theory brings."""
        entry = model.entry()
        if isinstance(model, UserModel) and (replaced := self.prior.keys() & model.prior_cuts()):
            entry["prior"] = {**(entry.get("prior") or {}), **dict.fromkeys(sorted(replaced))}
        return entry

    def apply(self, models: Iterable[SectorModel]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the `params` and `prior` blocks of the element with these models."""
        params = baseline_parameters()
        prior: dict[str, Any] = {}
        for model in models:
            params |= model.parameters()
            prior |= model.prior_cuts()
        absent = self._of_models - params.keys()
        given = dict(self.params)
        # One function may take another, in any order.
        while unfit := self._unfit(given, absent):
            given = {name: entry for name, entry in given.items() if name not in unfit}
            # A parameter that the element has in its own right stays, as it was.
            absent |= unfit - params.keys()
        merged = merge_params_info([params, given], default_derived=False)
        for name, entry in merged.items():
            _require_whole_normal(name, entry.get("prior"))
        prior |= {name: cut for name, cut in self.prior.items() if not absent & _arguments(cut)}
        return (
            {name: reduce_info_param(entry) or None for name, entry in merged.items()}
            | {name: entry for name, entry in given.items() if isinstance(entry, int | float)},
            {name: cut for name, cut in prior.items() if cut is not None},
        )

    def _unfit(self, given: Mapping[str, Any], absent: frozenset[str]) -> set[str]:
        """Returns the entries that need what is absent, or else that only such entries needed."""
        if unfit := {name for name in given if absent & {name, *_arguments(given[name])}}:
            return unfit
        entries = {name: expand_info_param(entry) for name, entry in given.items()}
        gone = [entry for name, entry in self.params.items() if name not in given]
        kept = [entry.get("value") for entry in entries.values()]
        kept += [cut for cut in self.prior.values() if not absent & _arguments(cut)]
        idle = set().union(*map(_arguments, gone)).difference(*map(_arguments, kept))
        return {
            name
            for name in idle & entries.keys()
            if entries[name].get("drop") and "prior" in entries[name]
        }


def _require_whole_normal(name: str, prior: Any) -> None:
    """Cobaya fails with a bare KeyError where SciPy would take 0 and 1."""
    normal = isinstance(prior, Mapping) and prior.get("dist") == "norm"
    if normal and not ({"loc", "scale"} <= prior.keys() or {"min", "max"} & prior.keys()):
        raise InputError(f"params: {name}: a `norm` prior needs both `loc` and `scale`.")


def _arguments(entry: Any) -> set[str]:
    """Returns the parameters on which a cut, or a parameter given as a function, depends."""
    if isinstance(entry, Mapping):
        return _arguments(entry.get("value")) | _arguments(entry.get("derived"))
    if isinstance(entry, str) or callable(entry):
        return set(getfullargspec(get_external_function(entry)).args)
    return set()
