"""Models of the propagation of gravitational waves, sector GW."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar

import numpy as np

from cobaya_sectors.arrays import Array, Params
from cobaya_sectors.blocks.block import Block
from cobaya_sectors.blocks.siren import Pooled, ReferenceSirens, SirenBlock, pooled
from cobaya_sectors.blocks.siren_events import MAX_REDSHIFT
from cobaya_sectors.blocks.spectral_siren import SpectralSirenBlock
from cobaya_sectors.data.siren import gw170817
from cobaya_sectors.errors import InputError
from cobaya_sectors.options import require_number
from cobaya_sectors.physics.distances import X_MODES
from cobaya_sectors.physics.propagation import ModifiedPropagation
from cobaya_sectors.physics.sectors import PROPAGATION
from cobaya_sectors.sectors.baseline import sampled
from cobaya_sectors.sectors.basis import MAX_COSINES, CosineModes, Reference, geometry_reference
from cobaya_sectors.sectors.model import SectorModel

_MAX_PAIRS = 1000
# The default prior keeps d ln(d_GW/d_EM)/dx within this, as that of growth keeps μ − 1.
_FRICTION_LIMIT = 1.0
# Sirens give zero likelihood long before this |ln(d_GW/d_EM)|, and NaN if a distance overflows.
_MAX_LOG_RATIO = 30.0
_X = np.linspace(0, X_MODES, 401)


@dataclass(frozen=True)
class FrictionModes(CosineModes, ModifiedPropagation):
    """d ln(d_GW/d_EM)/dx = Σ c_k √2 cos((k−½)πx/X) up to X = ln 3.5, and 0 beyond."""

    name = "friction_modes"
    description = "a free friction on gravitational waves, in the modes that sirens measure"
    sector = PROPAGATION.name
    detects = True
    width_limit = 0.5

    # The pairs of z and σ(ln d) that define the basis. Left out, they are those of the run's
    # likelihoods, and GW170817 until these are known.
    sirens: Any = None

    def __post_init__(self) -> None:
        if self.sirens is not None:
            vars(self)["sirens"] = _checked_pairs(self.sirens, f"{self.name}: sirens")
        super().__post_init__()

    def entry(self) -> dict[str, Any]:
        return super().entry() | {"sirens": self.sirens and list(map(list, self.sirens))}

    def for_data(self, blocks: Sequence[Block]) -> SectorModel:
        catalogs = [block.events for block in blocks if isinstance(block, SirenBlock)]
        spectral = [b.marginal.as_bright for b in blocks if isinstance(b, SpectralSirenBlock)]
        if self.sirens is not None or not (catalogs or spectral):
            return self
        # Not the number that a default σ became under the other basis.
        return replace(self, sirens=pooled(catalogs, spectral), sigma=self.entry()["sigma"])

    def possible_parameters(self) -> set[str]:
        return {f"s_{self.sector}_{index + 1}" for index in range(MAX_COSINES)}

    def reference(self) -> Reference:
        return _reference(self.sirens or pooled([gw170817().events]))

    def raw_departures(self) -> Array:
        # The mode of nearby sirens is a spike of friction today, which the ratio alone would let
        # reach ±5.
        ratio = self.integrals(_X)
        friction = np.diff(ratio) / np.diff(_X)
        return np.hstack([ratio, friction * self.width_limit / _FRICTION_LIMIT])

    def log_distance_ratio(self, z: Array, params: Params) -> Array:
        ratio = self.amplitude_rows(params) @ (self.modes.T @ self.integrals(np.log1p(z)))
        return ratio.clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)

    def prior_width(self, std: Mapping[str, float]) -> str:
        deviations = np.array([std[name] for name in self.amplitude_names])
        return f"δ ln d_GW = ±{self.physical_width(deviations, self.integrals(_X)):.2g} (z < 2.5)"


@cache
def _reference(sirens: Pooled) -> Reference:
    return Reference((*geometry_reference().blocks, ReferenceSirens(sirens)))


def _checked_pairs(pairs: Any, where: str) -> Pooled:
    listed = isinstance(pairs, list | tuple) and 0 < len(pairs) <= _MAX_PAIRS
    if not (listed and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs)):
        raise InputError(
            f"{where} must list 1 to {_MAX_PAIRS} pairs of z and σ(ln d), such as "
            f"[[0.1, 0.05], [0.4, 0.08]], not {pairs!r:.60}."
        )
    return tuple(
        (
            require_number(z, f"{where}: z", above=0, at_most=MAX_REDSHIFT),
            require_number(error, f"{where}: σ(ln d)", above=0),
        )
        for z, error in pairs
    )


@dataclass(frozen=True)
class Xi(SectorModel, ModifiedPropagation):
    """d_GW/d_EM = Ξ0 + (1−Ξ0)/(1+z)^n (Belgacem et al. 2018, arXiv:1805.08731)."""

    name = "xi"
    description = "gravitational-wave distances that tend to Ξ0 times those of light"
    sector = PROPAGATION.name
    params: ClassVar = {
        "Xi0": sampled({"dist": "loguniform", "a": 0.3, "b": 10}, 1.0, 0.05, r"\Xi_0")
    }
    monotonic = ("Xi0",)

    n: float = 1.9

    def __post_init__(self) -> None:
        require_number(self.n, f"{self.name}: n", above=0, at_most=10)

    def log_distance_ratio(self, z: Array, params: Params) -> Array:
        ratio = 1 + (params["Xi0"][:, None] - 1) * (1 - (1 + z) ** -self.n)
        return np.log(ratio.clip(np.exp(-_MAX_LOG_RATIO), np.exp(_MAX_LOG_RATIO)))

    def prior_width(self, std: Mapping[str, float]) -> str:
        return f"δΞ0 = ±{std['Xi0']:.2g}"
