"""Gaussian constraints on parameters, such as a local H0 or ω_b from BBN."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.model import Model
from cobaya.tools import get_external_function, getfullargspec

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.block import ParameterBlock
from cobaya_sectors.blocks.user_data import as_covariance
from cobaya_sectors.data.constraints import (
    CAVEATS,
    CONSTRAINTS,
    LADDER,
    SPOILED_BY,
    STOCK_LADDERS,
    Published,
)
from cobaya_sectors.errors import InputError
from cobaya_sectors.options import require_choice, require_number
from cobaya_sectors.physics.predictions import Needs, Predictions
from cobaya_sectors.sectors.baseline import primordial_parameters
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory.compatibility import Validity
from cobaya_sectors.theory.components import unless_declared
from cobaya_sectors.theory.likelihood import BlockLikelihood

_S8 = {"S8": "lambda sigma8, omegam: sigma8 * (omegam / 0.3) ** 0.5"}


class _OfFunctions(ParameterBlock):
    """Some of the parameters are `functions` of others, which Cobaya evaluates only afterwards."""

    def __init__(self, plain: ParameterBlock, derived: Mapping[str, Any]) -> None:
        self.gaussian, self._names = plain.gaussian, plain.needs.parameters
        self.functions: dict[str, tuple[Any, list[str]]] = {}
        wanted, leaves = list(self._names), []
        for name in wanted:
            if name not in derived:
                leaves.append(name)
            elif name not in self.functions:
                function = get_external_function(derived[name])
                arguments = getfullargspec(function).args
                self.functions[name] = np.vectorize(function, otypes=[float]), arguments
                wanted += arguments
        self.needs = Needs(parameters=tuple(dict.fromkeys(leaves)))

    def _value(self, name: str, predictions: Predictions) -> Array:
        if name not in self.functions:
            return predictions.parameter(name)
        function, arguments = self.functions[name]
        return function(*(self._value(each, predictions) for each in arguments))

    def model(self, predictions: Predictions) -> Array:
        return np.transpose([self._value(name, predictions) for name in self._names])


class Constraints(BlockLikelihood):
    """A normalised Gaussian measurement of sampled or derived parameters, or a published one."""

    mean: Mapping[str, float] | None
    error: Mapping[str, float] | None
    covariance: list[list[float]] | None
    # It has no default in YAML, as Cobaya resumes no run whose list of options has changed.
    release: str | None

    # The derived parameters that the input gives as functions.
    _derived: Mapping[str, Any] = MappingProxyType({})

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Any = None
    ) -> dict[str, Any]:
        published = CONSTRAINTS.get(str((input_options or {}).get("release")))
        if published and published.parameter in _S8:
            return {**defaults, "params": unless_declared(primordial_parameters("logA", "ns"))}
        return defaults

    def initialize(self) -> None:
        if self._published:
            # They are defaults for the theory. A stock code takes logA by way of As, and drops it.
            self.params: dict[str, Any] = {}
            self._derived = _S8
        super().initialize()

    @cached_property
    def _published(self) -> Published | None:
        name, release = self.get_name(), getattr(self, "release", None)
        if release is None:
            return None
        if (self.mean, self.error, self.covariance) != (None, None, None):
            raise InputError(f"{name}: give either `release` or your own `mean` and its errors.")
        return CONSTRAINTS[require_choice(release, CONSTRAINTS, f"{name}: release")]

    def join(self, model: Model) -> None:
        if self._published:
            return
        infos = model.parameterization.derived_params_info().items()
        own = {name: it["derived"] for name, it in infos if it["derived"] is not True}
        self._derived = own if "S8" in model.parameterization.labels() else own | _S8
        self._block = self.make_block(())

    def make_block(self, models: tuple[SectorModel, ...]) -> ParameterBlock:
        mean = self._mean()
        values = np.array(list(mean.values()))
        block = ParameterBlock(list(mean), values, self._covariance(), self.get_name())
        return _OfFunctions(block, self._derived) if mean.keys() & self._derived else block

    def identity(self) -> dict[str, Any]:
        values = {"mean": list(map(list, self._mean().items())), "cov": self._covariance().tolist()}
        return {"release": self.release, **values} if self._published else values

    def valid_for(self, builtin: bool) -> list[Validity]:
        if not self._published:
            return super().valid_for(builtin)
        effects, assumption = SPOILED_BY[self._published.parameter]
        return [*super().valid_for(builtin), Validity(~effects, assumption)]

    def observations(self) -> dict[str, str]:
        return dict.fromkeys(self._published.observed if self._published else (), "Keep one.")

    def held_by(self, other: Likelihood) -> bool:
        return type(other).__module__.startswith(STOCK_LADDERS) and LADDER in self.observations()

    def notes(self) -> list[str]:
        if not (it := self._published):
            return []
        caveats = (CAVEATS[key] for key in (*it.observed, it.parameter) if key in CAVEATS)
        return [f"The {it.parameter} of {it.title} {caveat}" for caveat in caveats]

    def _mean(self) -> dict[str, float]:
        if self._published:
            return {self._published.parameter: self._published.mean}
        where = f"{self.get_name()}: mean"
        if not self.mean or not isinstance(self.mean, Mapping):
            raise InputError(f"{where} must look like {{H0: 73.04}}, not {self.mean!r}.")
        return {
            name: require_number(value, f"{where}: {name}") for name, value in self.mean.items()
        }

    def _covariance(self) -> Array:
        if self._published:
            return np.array([[self._published.error**2]])
        name, names = self.get_name(), list(self._mean())
        if (self.error is None) == (self.covariance is None):
            raise InputError(f"{name}: give either `error` or `covariance`.")
        if self.error is None:
            return as_covariance(self.covariance, len(names), name)
        if not isinstance(self.error, Mapping) or set(self.error) != set(names):
            raise InputError(f"{name}: error needs an entry for each of {', '.join(names)}.")
        errors = [
            require_number(self.error[key], f"{name}: error: {key}", above=0) for key in names
        ]
        return np.diag(np.square(errors))
