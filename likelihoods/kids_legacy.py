"""The cosmic shear of the complete Kilo-Degree Survey."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from cobaya.likelihood import Likelihood
from cobaya.theory import Provider

from cobaya_sectors.blocks.block import GaussianBlock
from cobaya_sectors.blocks.shear import ShearBlock, ShearData
from cobaya_sectors.data.constraints import KIDS
from cobaya_sectors.data.releases import RELEASES, Release
from cobaya_sectors.data.shear import kids_summary, read_kids
from cobaya_sectors.errors import InputError
from cobaya_sectors.options import require_choice, require_number
from cobaya_sectors.physics.growth import GrowthGrid
from cobaya_sectors.physics.shear_power import FEEDBACK_RANGES, HEATING, HEATING_PRIOR, RANGES
from cobaya_sectors.sectors.baseline import sampled
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory.likelihood import Variant
from cobaya_sectors.theory.structure import StructureLikelihood

_GROUP = "cosmic shear"
# Beyond this factor on their priors, the prediction is far from linear in the nuisances.
_WIDEST = 3
# A block takes longer to make than the rest of a Cobaya model, and all elements can share one.
_block = cache(ShearBlock)


@cache
def _read(**files: Path) -> ShearData:
    return read_kids(files)


class KiDSLegacy(StructureLikelihood):
    """KiDS-Legacy's 126 COSEBIs (arXiv:2503.19441), as a normalised Gaussian.

    The redshifts' shifts and the alignments are marginalised, and so is feedback unless `sampled`.
    """

    _fitted_ranges = RANGES

    feedback: str
    nonlinear: str
    nuisance_widths: float

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Any = None
    ) -> dict[str, Any]:
        found = super().get_modified_defaults(defaults, input_options)
        if (defaults | (input_options or {}))["feedback"] != "sampled":
            return found
        lowest, highest = HEATING_PRIOR
        heating = sampled({"min": lowest, "max": highest}, 7.7, 0.1, r"\log_{10} T_\mathrm{AGN}")
        return found | {"params": found["params"] | {HEATING: heating}}

    @classmethod
    def release_for(cls, options: Mapping[str, Any]) -> Release:
        return RELEASES["kids_legacy"]

    @cached_property
    def _data(self) -> ShearData:
        return kids_summary() if self.source == "summary" else _read(**self.release_files())

    def initialize(self) -> None:
        require_choice(self.feedback, ("marginalised", "sampled"), f"{self.get_name()}: feedback")
        require_choice(self.nonlinear, ("hmcode", "cut"), f"{self.get_name()}: nonlinear")
        require_number(self.nuisance_widths, f"{self.get_name()}: nuisance_widths", 0, _WIDEST)
        super().initialize()
        self.params = {HEATING: None} if self.feedback == "sampled" else {}

    def initialize_with_provider(self, provider: Provider) -> None:
        if self.feedback != "sampled" and HEATING in provider.model.parameterization.input_params():
            raise InputError(f"params: {HEATING} needs `feedback: sampled` in {self.get_name()}.")
        super().initialize_with_provider(provider)
        self.require_within(provider.model, dict([FEEDBACK_RANGES["T"]]), "", "")
        for theory in provider.model.components:
            # Cobaya's CAMB moves the nonlinear model's arguments out of `extra_args`.
            given = (getattr(theory, "extra_args", None) or {}) | getattr(theory, "nonlin_args", {})
            if names := [name for name, value in given.items() if "feedback" in str(value)]:
                raise InputError(
                    f"extra_args: {names[0]} adds feedback to the matter spectrum, and so does "
                    f"{self.get_name()}. Remove {names[0]}."
                )

    def block_on(self, grid: GrowthGrid) -> ShearBlock:
        cut, heated = self.nonlinear == "cut", self.feedback == "sampled"
        return _block(self._data, grid, cut, self.nuisance_widths, heated)

    def identity(self) -> dict[str, Any]:
        return {
            "feedback": self.feedback,
            "nonlinear": self.nonlinear,
            "nuisance_widths": float(self.nuisance_widths),
            "sha256": self._data.hashes,
        }

    def file_rows(self, block: GaussianBlock) -> int:
        return len(self._data.values)

    def observations(self) -> dict[str, str]:
        return {KIDS: "Keep KiDSLegacy once, and no published S8 that includes KiDS."}

    def held_by(self, other: Likelihood) -> bool:
        """Cobaya has no KiDS likelihood, and those of other packages go by many names."""
        names = (other.get_name(), type(other).__module__, type(other).__name__)
        return "kids" in " ".join(names).lower()

    def variants(self, models: Sequence[SectorModel]) -> Iterator[Variant]:
        yield from super().variants(models)
        words = "cosmic shear without its nonlinear scales"
        yield Variant(_GROUP, "linear scales", {"nonlinear": "cut"}, description=words)
        words = "priors twice as wide on the shear's redshifts and alignments"
        yield Variant(_GROUP, "wider nuisances", {"nuisance_widths": 2.0}, description=words)

    def notes(self) -> list[str]:
        if self.nonlinear == "cut":
            return []
        return [
            "pert: cosmic shear takes the nonlinear boost of general relativity at the same "
            "linear amplitude, with no screening. `nonlinear: cut` drops those scales."
        ]
