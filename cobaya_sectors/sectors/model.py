"""A model: one alternative to the baseline. Built-in models and users' are written alike."""

import inspect
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import cache
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from cobaya_sectors.arrays import Array, Params
from cobaya_sectors.blocks.bao_outlier import OutlyingTracer
from cobaya_sectors.blocks.block import Block
from cobaya_sectors.blocks.supernova_compilation import SupernovaOffsets
from cobaya_sectors.options import require_choice
from cobaya_sectors.physics.cmb.anomalies import DepthOffset, PeakSmoothing
from cobaya_sectors.physics.distances import STANDARD_GRID, DistanceGrid
from cobaya_sectors.physics.effects import NO_EFFECT, Effect, read_effects, union
from cobaya_sectors.physics.engines import EngineChange
from cobaya_sectors.physics.gravity import ModifiedGravity
from cobaya_sectors.physics.interaction import Interaction
from cobaya_sectors.physics.neutrinos import ExtraRadiation
from cobaya_sectors.physics.propagation import ModifiedPropagation
from cobaya_sectors.physics.quadrature import Panels
from cobaya_sectors.physics.sectors import KNOWN, SECTORS, TABLE, Sector, home_of, outside

# The effect of each function that a model can have, and of each kind of change it can inherit.
CHANGES = {
    "w": Effect.DARK_ENERGY,
    "rho_de": Effect.DARK_ENERGY,
    "curvature": Effect.CURVATURE,
    "ruler": Effect.RULER,
    "drag": Effect.RULER,
    "templates": Effect.SUPERNOVA_OFFSETS,
}
KINDS: dict[type, Effect] = {
    ExtraRadiation: Effect.RADIATION,
    ModifiedGravity: Effect.GRAVITY,
    ModifiedPropagation: Effect.GW_PROPAGATION,
    Interaction: Effect.INTERACTION,
    DepthOffset: Effect.LOW_ELL_DEPTH,
    PeakSmoothing: Effect.PEAK_SMOOTHING,
    OutlyingTracer: Effect.BAO_ERRORS,
}
# The methods through which engines read those functions.
_READERS = {
    "log_dark_energy": Effect.DARK_ENERGY,
    "omega_k": Effect.CURVATURE,
    "log_ruler": Effect.RULER,
    "calibration": Effect.SUPERNOVA_OFFSETS,
}
# Each sector's detection model. They enter themselves, as their bases are built from models.
_DETECTORS: dict[str, type["SectorModel"]] = {}


@dataclass(frozen=True, eq=False)
class Amplitudes:
    """Where points of a model lie in their sector's basis, in Fisher units.

    Attributes:
        modes: The amplitude along each detection mode, of shape (points, modes).
        remainder: The norm of the shift in the reference data that the modes do not capture.
    """

    modes: Array
    remainder: Array


@dataclass(frozen=True)
class SectorModel:
    """One alternative to flat ΛCDM. A user's class may derive from this one, but need not.

    A model has a `sector`, its `params`, any cuts under `prior`, and what it changes: `w`,
    `rho_de`, `sharp_at`, `curvature`, `ruler`, `drag` or `templates`, which take z and parameters
    by name. Dark energy with a closed form may be given as `log_dark_energy` instead. For other
    physics it inherits a kind of change, such as `ExtraRadiation` or `EngineChange`.

    The other methods are how the package reads a model, and follow from those.

    A built-in model also has a `name` and a `description`, and is a frozen dataclass whose fields
    are its options.
    """

    name: ClassVar[str]
    sector: ClassVar[str]
    # What it is, for a report's reader: a phrase such as "dark energy with a constant w".
    description: ClassVar[str] = ""
    # Whether this is its sector's detection model, whose modes the others are mapped onto.
    detects: ClassVar[bool] = False
    # Parameters that move the predictions one way, and so hide no second peak.
    monotonic: ClassVar[tuple[str, ...]] = ()
    # What the class lists as its `effects`: those that no function shows.
    declared: ClassVar[Effect] = NO_EFFECT
    # The known sectors, and those that were declared for this model.
    table: ClassVar[Mapping[str, Sector]] = KNOWN

    def __init_subclass__(cls) -> None:
        if vars(cls).get("detects"):
            _DETECTORS.setdefault(cls.sector, cls)
        if not isinstance(listed := vars(cls).get("effects"), property | None):
            cls.declared = read_effects(listed)
            delattr(cls, "effects")

    @property
    def params(self) -> Mapping[str, Any]:
        """Each parameter is [min, max], a fixed number, or an entry as in Cobaya's `params`."""
        return {}

    @property
    def prior(self) -> Mapping[str, Any]:
        """Cuts couple parameters, as in Cobaya's `prior` block."""
        return {}

    @property
    def hierarchy(self) -> tuple[str, ...]:
        """These are a scale, and then the amplitudes that it multiplies, which act linearly."""
        return ()

    def log_dark_energy(self, x: Array, params: Params) -> Array | None:
        """Returns ln[ρ_DE(x)/ρ_DE(0)] of shape (points, nodes), at nodes x = ln(1+z)."""
        return None

    def amplitudes(self, sector: str | None = None, **params: Array | float) -> Amplitudes:
        """Maps parameter values onto the detection basis of one of the model's sectors.

        Args:
            sector: The sector whose part of the model is mapped. By default it is the first.
            **params: A number or an array for each parameter. Those of the baseline that are left
                out take their fiducial values.

        Returns:
            One row for each point. It has no modes in a sector without a basis, such as SN.

        Raises:
            InputError: If the model does not belong to `sector`.
        """
        return self.projected(sector or self.sector, params)

    def projected(
        self, sector: str, params: Mapping[str, Any], blocks: Sequence[Block] = ()
    ) -> Amplitudes:
        """Returns `amplitudes` in the basis that a run with the data of `blocks` has."""
        part = self._part(require_choice(sector, self.sectors, f"{self.name}: sector"))
        return _DETECTORS.get(sector, SectorModel)().for_data(blocks)._detect(part, params)

    def _part(self, sector: str) -> "SectorModel":
        return self

    def _detect(self, model: "SectorModel", params: Mapping[str, Any]) -> Amplitudes:
        points = np.broadcast(0.0, *params.values()).size
        return Amplitudes(np.empty((points, 0)), np.zeros(points))

    @property
    def sectors(self) -> tuple[str, ...]:
        """The model carries the bit of each of these sectors. `sector` is the first."""
        return (self.sector,)

    @property
    def covers(self) -> set[str]:
        """It may change these: its sectors, and the built-in homes of its declared ones."""
        held = union(self.table[name].effects for name in self.sectors if name not in TABLE)
        return {*self.sectors, *(home_of(effect).name for effect in held)}

    @property
    def computes(self) -> Effect:
        """The model's own functions and methods give these effects."""
        kind: type = type(self)
        return _effects_of_class(kind)

    @property
    def assumed(self) -> Effect:
        """An `EngineChange` that lists no effects may have these."""
        if self.declared or not isinstance(self, EngineChange):
            return NO_EFFECT
        possible = (self.table[name].assumed for name in self.sectors)
        return union(effects for effects in possible if not effects & self.computes)

    @property
    def effects(self) -> Effect:
        """All the physics that the model changes decides what it may run with."""
        return self.computes | self.declared | self.assumed

    def outside(self) -> dict[str, Effect]:
        """Returns the effects that none of the model's sectors holds, by the sector they need."""
        return outside(self.effects, (self.table[name] for name in self.sectors))

    def entry(self) -> dict[str, Any]:
        """Returns the options that make this model again under `models` in a Cobaya input."""
        return asdict(self)

    def prepared(self, draws: Params) -> "SectorModel":
        """Returns the model with its resolution settled for points like `draws`."""
        return self

    def for_data(self, blocks: Sequence[Block]) -> "SectorModel":
        """Returns the model with whatever a run's data decide, such as its basis."""
        return self

    def parameters(self) -> dict[str, dict[str, Any]]:
        """Returns `params` written out as Cobaya's block, which the caller may change."""
        return {name: deepcopy(written_out(entry)) for name, entry in self.params.items()}

    def possible_parameters(self) -> set[str]:
        """Returns the names that `parameters` could have after `for_data`."""
        return set(self.parameters())

    def prior_cuts(self) -> dict[str, Any]:
        return dict(self.prior)

    def prior_width(self, std: Mapping[str, float]) -> str:
        """Words the prior's physical width, given each parameter's prior deviation."""
        return ", ".join(f"{name} ±{value:.2g}" for name, value in std.items())

    def grid(self) -> DistanceGrid:
        """Returns nodes that resolve `log_dark_energy`."""
        return STANDARD_GRID

    def sharp_x(self, params: Params) -> Array:
        """Returns the edges in x between which one point's `log_dark_energy` is smooth."""
        return np.empty(0)

    def moving_panels(self, params: Params) -> Panels | None:
        """Returns each point's own nodes, if no one `grid` serves them all."""
        return None

    def omega_k(self, params: Params) -> Array | None:
        """Returns Ω_k, or None if the model leaves it alone."""
        return self._value("curvature", params)

    def log_ruler(self, params: Params) -> tuple[Array, Array] | None:
        """Returns the changes of ln r_d and of ln r*, or None if the model has neither."""
        ruler, drag = self._value("ruler", params), self._value("drag", params)
        if ruler is None:
            return None if drag is None else (np.log(drag), np.zeros(len(drag)))
        shift = np.log(ruler)
        return (shift if drag is None else shift + np.log(drag)), shift

    def calibration(self) -> SupernovaOffsets | None:
        """Returns the supernova offsets to marginalise, if there are any."""
        name = getattr(self, "templates", None)
        return SupernovaOffsets(name, float(getattr(self, "sigma", 1.0))) if name else None

    def _value(self, key: str, params: Params) -> Array | None:
        """Calls the model's function `key` on a batch, if it has one."""
        if (function := getattr(self, key, None)) is None:
            return None
        return function(*[params[name] for name in _arguments(function.__func__)])


def written_out(entry: Any) -> Any:
    """Returns a parameter in Cobaya's long form, if it is [min, max] or a number."""
    if isinstance(entry, list | tuple) and len(entry) == 2:
        return {"prior": {"min": entry[0], "max": entry[1]}}
    return {"value": entry} if isinstance(entry, Real) else entry


def sector_names(models: Sequence[SectorModel]) -> tuple[str, ...]:
    """Returns the built-in sectors, followed by the declared ones that `models` belong to."""
    return tuple(dict.fromkeys([*SECTORS, *(name for model in models for name in model.sectors)]))


@cache
def _arguments(method: Any) -> list[str]:
    return list(inspect.signature(method).parameters)[1:]


@cache
def _effects_of_class(model: type) -> Effect:
    written = (
        effect
        for name, effect in (CHANGES | _READERS).items()
        if getattr(model, name, None) is not getattr(SectorModel, name, None)
    )
    return union([*written, *(effect for kind, effect in KINDS.items() if issubclass(model, kind))])
