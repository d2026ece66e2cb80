"""Models of growth and lensing, sector pert: μ moves matter and Σ bends light."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import block_diag

from cobaya_sectors.arrays import Array, Params
from cobaya_sectors.blocks.structure import GrowthBlock, LensingBlock
from cobaya_sectors.data.cmb import compressed_cmb
from cobaya_sectors.data.structure import growth_summary, lensing_summary
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.distances import X_MODES
from cobaya_sectors.physics.engines import EngineChange
from cobaya_sectors.physics.gravity import Background, ModifiedGravity, slip
from cobaya_sectors.physics.sectors import GROWTH
from cobaya_sectors.sectors.baseline import FIDUCIAL_PRIMORDIAL, at_fiducial, sampled
from cobaya_sectors.sectors.basis import ModeModel, Reference, geometry_reference
from cobaya_sectors.sectors.model import SectorModel

_COSINES = 3
_WIDTH_REDSHIFTS = np.linspace(0, 2.5, 51)


@cache
def _reference() -> Reference:
    bao, _ = geometry_reference().blocks
    growth, lensing = growth_summary("desi_dr1"), lensing_summary("act_planck")
    cmb = compressed_cmb("planck_pr4", primordial=True)
    return Reference((bao, cmb, GrowthBlock(growth), LensingBlock(lensing)), FIDUCIAL_PRIMORDIAL)


@lru_cache(maxsize=16)
def _raw_functions(redshifts: bytes) -> Array:
    z = np.frombuffer(redshifts)
    phases = np.pi * np.outer(np.arange(_COSINES), np.minimum(np.log1p(z) / X_MODES, 1))
    return Cosmology(at_fiducial()).dark_energy_share(z) * np.cos(phases)


def _departures(mu: Array, sigma: Array) -> dict[str, Array]:
    return {
        r"$\mu(z)-1$": mu - 1,
        r"$\Sigma(z)-1$": sigma - 1,
        r"$\eta(z)-1$": slip(mu, sigma) - 1,
    }


@dataclass(frozen=True)
class GrowthModes(ModeModel, ModifiedGravity):
    """μ−1 and Σ−1 are each the fiducial Ω_DE(z)/Ω_DE(0) times Σ c_k cos(kπ min(x, X)/X), k ≤ 2."""

    name = "growth_modes"
    description = "a free μ(z) for growth and Σ(z) for lensing, in the best-measured modes"
    sector = GROWTH.name
    detects = True
    smooth = True
    width_limit = 1.0

    @property
    def raw_size(self) -> int:
        return 2 * _COSINES

    @property
    def raw_groups(self) -> tuple[int, ...]:
        return _COSINES, _COSINES

    def reference(self) -> Reference:
        return _reference()

    def raw_departures(self) -> Array:
        functions = _raw_functions(_WIDTH_REDSHIFTS.tobytes())
        return block_diag(functions, functions)

    def mu_and_sigma(self, z: Array, cosmology: Background) -> tuple[Array, Array]:
        return self._at(z, cosmology.params)

    def curves(self, z: Array, params: Params) -> dict[str, Array]:
        return _departures(*self._at(z, params))

    def _at(self, z: Array, params: Params) -> tuple[Array, Array]:
        raw, functions = self.amplitude_rows(params) @ self.modes.T, _raw_functions(z.tobytes())
        return 1 + raw[:, :_COSINES] @ functions, 1 + raw[:, _COSINES:] @ functions

    def prior_width(self, std: Mapping[str, float]) -> str:
        scaled = self.raw_departures().T @ self.modes * [std[name] for name in self.amplitude_names]
        mu, sigma = np.linalg.norm(scaled, axis=1).reshape(2, -1).max(axis=1)
        return f"δμ ≤ ±{mu:.2g}, δΣ ≤ ±{sigma:.2g}"


@dataclass(frozen=True)
class MuSigma(SectorModel, EngineChange, ModifiedGravity):
    """μ = 1 + μ0 Ω_DE(z)/Ω_DE(0) and Σ = 1 + Σ0 Ω_DE(z)/Ω_DE(0), with the point's own Ω_DE.

    This is the form of Simpson et al. 2013 (arXiv:1212.3339).
    """

    name = "mu_sigma"
    description = "modified gravity, with μ − 1 and Σ − 1 in proportion to dark energy"
    sector = GROWTH.name
    engines = ("builtin", "isitgr")
    smooth = True
    params: ClassVar = {
        "mu0": sampled({"min": -1, "max": 1}, 0.0, 0.1, r"\mu_0"),
        "sigma0": sampled({"min": -1, "max": 1}, 0.0, 0.03, r"\Sigma_0"),
    }

    def mu_and_sigma(self, z: Array, cosmology: Background) -> tuple[Array, Array]:
        share, params = cosmology.dark_energy_share(z), cosmology.params
        return 1 + params["mu0"][:, None] * share, 1 + params["sigma0"][:, None] * share

    def curves(self, z: Array, params: Params) -> dict[str, Array]:
        """The curves are drawn on the background of ΛCDM."""
        return _departures(*self.mu_and_sigma(z, Cosmology(at_fiducial(**params))))

    def engine_arguments(self, engine: str, params: Mapping[str, float]) -> dict[str, Any]:
        return {"MG_parameterization": "muSigma", "mu0": params["mu0"], "Sigma0": params["sigma0"]}
