"""The base of the likelihoods of growth, lensing and shear."""

from collections.abc import Mapping
from typing import Any, ClassVar

from cobaya.model import Model
from cobaya.theory import Provider

from cobaya_sectors.blocks.block import GaussianBlock
from cobaya_sectors.errors import InputError
from cobaya_sectors.options import require_choice
from cobaya_sectors.physics.growth import GrowthGrid
from cobaya_sectors.physics.matter import RANGES
from cobaya_sectors.sectors.baseline import primordial_parameters
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory.compatibility import FITTED, Validity
from cobaya_sectors.theory.components import InstallsRelease, unless_declared
from cobaya_sectors.theory.inputs import prior_outside
from cobaya_sectors.theory.likelihood import BlockLikelihood
from cobaya_sectors.theory.sectors import on_builtin
from cobaya_sectors.theory.switches import growth_grid

# An unbounded prior may put this much of its mass outside the fit.
_PRIOR_TAIL = 1e-6


class StructureLikelihood(InstallsRelease, BlockLikelihood):
    """Subclasses write `block_on`, and the property `_data`."""

    # The parameters' ranges on the builtin engine.
    _fitted_ranges: ClassVar[Mapping[str, tuple[float, float]]] = RANGES

    release: str
    source: str
    _data: Any

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Any = None
    ) -> dict[str, Any]:
        return {**defaults, "params": unless_declared(primordial_parameters("logA", "ns"))}

    def block_on(self, grid: GrowthGrid) -> GaussianBlock:
        raise NotImplementedError

    def initialize(self) -> None:
        require_choice(self.source, ("summary", "release"), f"{self.get_name()}: source")
        # They are defaults for the theory. A stock code takes logA by way of As, and drops it.
        self.params: dict[str, Any] = {}
        super().initialize()

    def identity(self) -> dict[str, Any]:
        return {"release": self.release, "sha256": self._data.hashes}

    def valid_for(self, builtin: bool) -> list[Validity]:
        return [FITTED] if builtin else super().valid_for(builtin)

    def make_block(self, models: tuple[SectorModel, ...]) -> GaussianBlock:
        builtin = bool(models) and on_builtin(self.provider.model)
        return self.block_on(growth_grid(models, builtin))

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        if on_builtin(provider.model):
            where, advice = " on the builtin engine", ", or use `engine: camb`"
            self.require_within(provider.model, self._fitted_ranges, where, advice)

    def require_within(
        self, model: Model, ranges: Mapping[str, tuple[float, float]], where: str, advice: str
    ) -> None:
        """Refuse priors that leave the `ranges` of a fit."""
        if outside := prior_outside(model, ranges, _PRIOR_TAIL):
            name, value = outside
            lowest, highest = ranges[name]
            raise InputError(
                f"params: {name} reaches {value:.4g}, but {self.get_name()}{where} covers "
                f"{lowest} ≤ {name} ≤ {highest} only. Narrow the prior{advice}."
            )
