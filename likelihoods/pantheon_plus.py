"""The PantheonPlus supernova likelihood."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from cobaya.likelihood import Likelihood
from cobaya.model import Model

from cobaya_sectors.blocks.block import GaussianBlock, ParameterBlock
from cobaya_sectors.data.constraints import ABSOLUTE_MAGNITUDES, LADDER, STOCK_LADDERS
from cobaya_sectors.data.releases import RELEASES, Release
from cobaya_sectors.data.supernova_files import LAYOUTS, ReleaseLayout
from cobaya_sectors.errors import InputError
from cobaya_sectors.options import require_choice, require_number
from cobaya_sectors.theory.inputs import kept_likelihoods
from cobaya_sectors.theory.likelihood import BlockLikelihood
from cobaya_sectors.theory.supernovae import SupernovaRelease

WITH_CALIBRATORS = "pantheon_plus_sh0es"
_ONE_LADDER = "Calibrated supernovae measure H0 themselves. Keep one of the two."


class PantheonPlus(SupernovaRelease):
    """Pantheon+ without SH0ES: 1,590 light curves with z > 0.01 (arXiv:2202.04077).

    With a measured `M_B` they give H0, and the ten light curves of calibrators are left out.
    """

    _release = "pantheon_plus"
    M_B: str | Mapping[str, float] | None

    @classmethod
    def release_for(cls, options: Mapping[str, Any]) -> Release:
        return RELEASES["pantheon_plus"]

    def initialize(self) -> None:
        if self._magnitude is not None:
            self._release = WITH_CALIBRATORS
        super().initialize()

    @cached_property
    def _magnitude(self) -> tuple[float, float] | None:
        where, given = f"{self.get_name()}: M_B", getattr(self, "M_B", None)
        if given is None:
            return None
        if isinstance(given, str):
            found = ABSOLUTE_MAGNITUDES[require_choice(given, ABSOLUTE_MAGNITUDES, where)]
            return found.mean, found.error
        if not isinstance(given, Mapping) or set(given) != {"mean", "error"}:
            raise InputError(
                f"{where} must look like {{mean: -19.253, error: 0.027}}, or be one of "
                f"{', '.join(ABSOLUTE_MAGNITUDES)}, not {given!r}."
            )
        mean = require_number(given["mean"], f"{where}: mean", above=-20.3, at_most=-18.3)
        return mean, require_number(given["error"], f"{where}: error", above=0, at_most=1)

    @cached_property
    def _layout(self) -> ReleaseLayout:
        return replace(self._with_cut(LAYOUTS[self._release]), absolute_magnitude=self._magnitude)

    def why_no_split(self) -> str | None:
        return None if self._magnitude is None else "a measured M_B has no stat/sys split"

    def file_rows(self, block: GaussianBlock) -> int:
        if self._magnitude is not None:
            raise InputError(f"{self.get_name()}: with M_B it can have no cross-covariance.")
        return super().file_rows(block)

    def identity(self) -> dict[str, Any]:
        if self._magnitude is None:
            return super().identity()
        named = {"M_B": self.M_B} if isinstance(self.M_B, str) else {}
        return {**named, "absolute_magnitude": list(self._magnitude), **super().identity()}

    def notes(self) -> list[str]:
        if self._magnitude is None:
            return super().notes()
        note = "M_B = {:g} ± {:g} takes the place of the rows with a Cepheid distance."
        if self.M_B == "h0dn_2025":
            note += " It is not published, but from our run of H0DN without its Hubble flow."
        return [*super().notes(), note.format(*self._magnitude)]

    def observations(self) -> dict[str, str]:
        ladder = {LADDER: _ONE_LADDER} if self._layout.calibrators else {}
        return super().observations() | ladder

    def held_by(self, other: Likelihood) -> bool:
        local = type(other).__module__.startswith(STOCK_LADDERS)
        return super().held_by(other) or (local and self._layout.calibrators)

    def refuse_overlap(self, model: Model, *, comparing: bool = False) -> None:
        super().refuse_overlap(model, comparing=comparing)
        others = [*model.likelihood.values(), *kept_likelihoods(model)]
        for other in others if self._layout.calibrators else ():
            if not isinstance(other, BlockLikelihood) or other.observations():
                continue
            if isinstance(other.block, ParameterBlock) and "H0" in other.block.needs.parameters:
                raise InputError(
                    f"likelihood: {self.get_name()} holds {LADDER}, and the H0 of "
                    f"{other.get_name()} may rest on the same supernovae. {_ONE_LADDER}"
                )
