"""What another sampler must provide, and the Cobaya sampler that runs it as `Evidence` is run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np
from cobaya.yaml import yaml_dump
from scipy.special import ndtri

from cobaya_sectors.arrays import Array
from cobaya_sectors.errors import InputError, pip_advice, unknown
from cobaya_sectors.evidence.chain import SAMPLER_TYPE
from cobaya_sectors.evidence.options import Options
from cobaya_sectors.evidence.record import RunRecord
from cobaya_sectors.evidence.sampler import Evidence
from cobaya_sectors.evidence.target import Integrand, Result, Samples, Target
from cobaya_sectors.options import require_integer
from cobaya_sectors.weights import effective_size, resample

# The posterior draws that are evaluated again, for their derived parameters.
_KEPT = 4000
_MOST_CALLS = 10**9


@dataclass(frozen=True, eq=False)
class Estimate:
    lnZ: float
    lnZ_err: float
    # In the Gaussian coordinates of the priors.
    points: Array
    log_weights: Array
    live_points: int
    warnings: Sequence[str] = ()


class Cube:
    """An integrand on the unit cube, where nested samplers work."""

    def __init__(self, integrand: Integrand) -> None:
        self._integrand = integrand
        # Bounds need two dimensions. A spare one integrates to 1.
        self.dimension = max(integrand.dimension, 2)

    def to_gaussian(self, points: Array) -> Array:
        return ndtri(points[:, : self._integrand.dimension].clip(1e-16, 1 - 1e-16))

    def log_likelihood(self, points: Array) -> Array:
        return self._integrand(self.to_gaussian(points))[1].log_likelihood


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """The fields are the sampler's options. The first three are as for `Evidence`."""

    package: ClassVar[str]

    seed: int | None = None
    dataset: str | None = None
    element: str | None = None
    max_calls: int = 20_000_000

    @classmethod
    def from_mapping(cls, options: Mapping[str, Any]) -> Self:
        where, known = f"sampler: {cls.name()}", [field.name for field in fields(cls)]
        if not find_spec(cls.package):
            # PyPI's `nautilus` is another project.
            project = cls.package.replace("nautilus", "nautilus-sampler")
            raise InputError(f"{where} is not installed. {pip_advice(project)}")
        given: dict[str, Any] = {}
        for key, value in options.items():
            if key not in known:
                raise unknown("option", key, known, where)
            # YAML reads 1e6 as a float.
            whole = isinstance(value, float) and value.is_integer()
            given[key] = int(value) if whole else value
        method = cls(**given)
        method.labels()
        require_integer(method.max_calls, f"{where}: max_calls", 1, _MOST_CALLS)
        method.check(where)
        return method

    @classmethod
    def cobaya_name(cls) -> str:
        return f"cobaya_sectors.samplers.{cls.__name__.removesuffix('Method')}"

    @classmethod
    def name(cls) -> str:
        """Return the sampler's name in a catalog and in run records."""
        return cls.cobaya_name().rpartition(".")[2].lower()

    def labels(self) -> Options:
        return Options.from_mapping(
            {"seed": self.seed, "dataset": self.dataset, "element": self.element}
        )

    def signed(self, record: RunRecord) -> RunRecord:
        versions = record.versions | {self.package: import_module(self.package).__version__}
        return replace(
            record, sampler=self.name(), stopping_rule=self.stopping_rule(), versions=versions
        )

    @abstractmethod
    def check(self, where: str) -> None:
        """Raise an InputError for a bad option."""

    @abstractmethod
    def stopping_rule(self) -> str: ...

    @abstractmethod
    def estimate(self, integrand: Integrand, rng: np.random.Generator) -> Estimate | None:
        """Integrate, or give None if `max_calls` is too few."""

    def integrate(self, target: Target, rng: np.random.Generator) -> Result:
        """Return the estimate, with its posterior thinned."""
        if (found := self.estimate(integrand := Integrand(target), rng)) is None:
            raise InputError(f"{self.name()} did not finish within max_calls = {self.max_calls}.")
        weights = np.exp(found.log_weights - found.log_weights.max())
        rows, counts = resample(weights, _KEPT, rng)
        x, kept = integrand(found.points[rows])
        warnings = list(found.warnings)
        if counts @ target.priors.beyond_reach(x) > 1e-3 * _KEPT:
            warnings.append("The posterior piles up in the outermost 1e-10 of a parameter's prior.")
        return Result(
            lnZ=found.lnZ,
            lnZ_err=found.lnZ_err,
            method=self.name(),
            samples=Samples(x, counts / _KEPT),
            log_likelihood=kept.log_likelihood,
            columns=kept.columns,
            draws=found.live_points,
            ess=effective_size(weights),
            calls=integrand.calls,
            rejected=dict(integrand.rejected),
            peak=x[np.argmax(kept.log_likelihood + target.priors.log_density(x))],
            warnings=warnings,
        )


class Wrapper(Evidence):
    supports_periodic_params = True

    _kind: type[Method]

    @classmethod
    def get_defaults(cls, return_yaml: bool = False, *_: Any, **__: Any) -> Any:
        """Return the method's options alone. Cobaya would add those of `Evidence`, to no effect."""
        defaults = asdict(cls._kind()) | {"sampler_type": SAMPLER_TYPE}
        return yaml_dump(defaults) if return_yaml else defaults

    def _read_options(self) -> None:
        self._given = {field.name: getattr(self, field.name) for field in fields(self._kind)}
        self._method = self._kind.from_mapping(self._given)
