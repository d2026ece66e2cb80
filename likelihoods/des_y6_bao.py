"""The angular BAO of DES's six years."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from cobaya.model import Model

from cobaya_sectors.blocks.expansion import AngularProfile, ProfileBlock
from cobaya_sectors.data.bao import DESI_TRACERS
from cobaya_sectors.data.expansion import des_y6_summary, read_des_y6
from cobaya_sectors.data.releases import RELEASES, Release
from cobaya_sectors.errors import InputError
from cobaya_sectors.options import require_choice
from cobaya_sectors.physics.effects import PREDICTED, Effect
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory.compatibility import Validity
from cobaya_sectors.theory.components import InstallsRelease
from cobaya_sectors.theory.inputs import kept_likelihoods
from cobaya_sectors.theory.likelihood import BlockLikelihood

# DESI's tracers that reach into 0.6 < z < 1.2, where DES's galaxies are.
_SAME_VOLUME = ("LRG2", "LRG3+ELG1", "ELG2", "QSO")
_LOWEST, _HIGHEST = 0.6, DESI_TRACERS["dr1"]["QSO"]


class DESY6BAO(InstallsRelease, BlockLikelihood):
    """DES Y6's D_M/r_d at z = 0.851, with its whole profile of χ² (arXiv:2402.10696)."""

    _copied_in = ("cobaya.likelihoods.bao.desi",)
    source: str

    @classmethod
    def release_for(cls, options: Mapping[str, Any]) -> Release:
        return RELEASES["des_y6_bao"]

    @cached_property
    def _data(self) -> AngularProfile:
        where = f"{self.get_name()}: source"
        if require_choice(self.source, ("summary", "release"), where) == "summary":
            return des_y6_summary()
        return read_des_y6(self.release_files()["table"])

    def make_block(self, models: tuple[SectorModel, ...]) -> ProfileBlock:
        return ProfileBlock(self._data)

    def valid_for(self, builtin: bool) -> list[Validity]:
        return [Validity(PREDICTED & ~Effect.BAO_ERRORS, "holds its own errors")]

    def identity(self) -> dict[str, Any]:
        return {"sha256": self._data.hashes}

    def observations(self) -> dict[str, str]:
        return {"DES's BAO": "List DESY6BAO once."}

    def held_by(self, other: Any) -> bool:
        if not super().held_by(other):
            return False
        z = np.asarray(other.data["z"])
        return bool(((z > _LOWEST) & (z <= _HIGHEST)).any())

    def refuse_overlap(self, model: Model, *, comparing: bool = False) -> None:
        super().refuse_overlap(model, comparing=comparing)
        for other in [*model.likelihood.values(), *kept_likelihoods(model)]:
            held = other.observations() if isinstance(other, BlockLikelihood) else {}
            if any(f"DESI's {tracer}" in held for tracer in _SAME_VOLUME):
                raise InputError(
                    f"likelihood: {self.get_name()} and {other.get_name()} share part of their "
                    "sky at 0.6 < z < 1.2, so they cannot be multiplied as if independent. Keep "
                    f"one, or give DESIBAO `exclude: [{', '.join(_SAME_VOLUME)}]`."
                )
