"""Models of the sound horizon, sector rd."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cobaya_sectors.arrays import Array, Params
from cobaya_sectors.physics.densities import N_EFF
from cobaya_sectors.physics.effects import Effect
from cobaya_sectors.physics.engines import EngineChange
from cobaya_sectors.physics.learned import ShipsLearned
from cobaya_sectors.physics.neutrinos import ExtraRadiation
from cobaya_sectors.physics.sectors import SOUND_HORIZON
from cobaya_sectors.sectors.baseline import sampled
from cobaya_sectors.sectors.basis import ModeModel
from cobaya_sectors.sectors.model import SectorModel

# Any data give zero likelihood long before this |Δ ln r_d|, and NaN if r_d overflows.
_MAX_SHIFT = 30.0


@dataclass(frozen=True)
class _Rescaling(ModeModel):
    sector = SOUND_HORIZON.name

    def _factor(self, amplitude: Array) -> Array:
        # On one point, `clip` takes twice as long.
        return np.exp(np.minimum(np.maximum(self.modes[0, 0] * amplitude, -_MAX_SHIFT), _MAX_SHIFT))

    def prior_width(self, std: Mapping[str, float]) -> str:
        return f"δ ln r_d = ±{self.modes[0, 0] * std[self.amplitude_names[0]]:.2%}"


@dataclass(frozen=True)
class Ruler(_Rescaling):
    """r_d and r* both scale by e^c."""

    name = "ruler"
    description = "a sound horizon rescaled by one factor, for BAO and the CMB alike"
    detects = True

    def ruler(self, s_rd_1: Array) -> Array:
        return self._factor(s_rd_1)


@dataclass(frozen=True)
class Drag(_Rescaling):
    """r_d alone scales by e^c."""

    name = "drag"
    description = "a sound horizon rescaled for BAO alone"

    def drag(self, s_rd_1: Array) -> Array:
        return self._factor(s_rd_1)


@dataclass(frozen=True)
class Neff(SectorModel, ExtraRadiation, ShipsLearned):
    """The number of neutrino species. The massless ones vary, and helium follows from BBN."""

    name = "neff"
    description = "a free number of neutrino species, N_eff"
    sector = SOUND_HORIZON.name
    params: ClassVar = {"nnu": sampled({"min": 2, "max": 4}, N_EFF, 0.02, r"N_\mathrm{eff}")}

    def extra_species(self, params: Params) -> Array:
        return params["nnu"] - N_EFF


@dataclass(frozen=True)
class ElectronMass(SectorModel, EngineChange, ShipsLearned):
    """The electron's mass at z > 50 over today's (Hart & Chluba 2020, arXiv:1912.03986)."""

    name = "electron_mass"
    description = "another mass of the electron at recombination"
    sector = SOUND_HORIZON.name
    engines = ("classy",)
    effects = Effect.RECOMBINATION
    params: ClassVar = {"me_ratio": sampled({"min": 0.95, "max": 1.05}, 1.0, 0.001, "m_e/m_{e,0}")}

    def engine_arguments(self, engine: str, params: Mapping[str, float]) -> dict[str, Any]:
        return {
            "varying_fundamental_constants": "instantaneous",
            "varying_transition_redshift": 50,
            "varying_me": params["me_ratio"],
        }


@dataclass(frozen=True)
class EarlyDarkEnergy(SectorModel, EngineChange, ShipsLearned):
    """A scalar field with V ∝ (1 − cos θ)³ (Smith, Poulin & Amin 2020, arXiv:1908.06995).

    It starts at `theta_i`, and its share of the density peaks at `fde_zc` at the redshift z_c.
    """

    name = "ede"
    description = "axion-like early dark energy"
    sector = SOUND_HORIZON.name
    engines = ("camb",)
    effects = Effect.EARLY_DARK_ENERGY
    params: ClassVar = {
        "fde_zc": sampled({"min": 0.001, "max": 0.5}, 0.05, 0.01, r"f_\mathrm{EDE}"),
        "log10_zc": sampled({"min": 3, "max": 4.3}, 3.56, 0.05, r"\log_{10} z_c"),
        "theta_i": sampled({"min": 0.1, "max": 3.1}, 2.7, 0.1, r"\theta_i"),
    }

    def engine_arguments(self, engine: str, params: Mapping[str, float]) -> dict[str, Any]:
        return {
            "dark_energy_model": "EarlyQuintessence",
            "n": 3,
            "use_zc": True,
            "fde_zc": params["fde_zc"],
            "zc": 10 ** params["log10_zc"],
            "theta_i": params["theta_i"],
        }
