"""A user's entry under `models` or `sectors` is made into a `SectorModel` here."""

import hashlib
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from cobaya_sectors.arrays import Array, Params
from cobaya_sectors.blocks.supernova_compilation import MAX_SIGMA, NAMED_TEMPLATES, SupernovaOffsets
from cobaya_sectors.errors import InputError
from cobaya_sectors.options import require_number
from cobaya_sectors.physics.distances import STANDARD_GRID, DistanceGrid
from cobaya_sectors.physics.effects import NO_EFFECT, Effect, read_effects, union
from cobaya_sectors.physics.engines import EngineChange, keyword_effects
from cobaya_sectors.physics.quadrature import Panels
from cobaya_sectors.physics.recombination import X_REFERENCE
from cobaya_sectors.physics.sectors import TABLE, Sector, outside, with_declared
from cobaya_sectors.sectors.baseline import at_fiducial
from cobaya_sectors.sectors.model import CHANGES, KINDS, SectorModel
from cobaya_sectors.sectors.user.definition import (
    Definition,
    read_cuts,
    read_definition,
    read_formulas,
    read_parameters,
    read_sectors,
)
from cobaya_sectors.sectors.user.formula import Formula
from cobaya_sectors.sectors.user.history import FIRST_EDGES, X_END, DarkEnergyHistory, resolved

# A model is checked on so many draws from its prior. Fingerprints hold values at these redshifts.
DRAWS = 256
_SUPERNOVA_REDSHIFTS = np.geomspace(0.02, 1.1, 48)
_TEST_REDSHIFTS = np.expm1(np.geomspace(0.005, X_END, 48))
# A typical point of a late-time model moves r_d by less.
_MAX_EARLY_SHIFT = 1e-4
# Edges, depth and the shift of r_d, by the model and its draws. A catalog asks for each many times.
_RESOLUTIONS: dict[str, tuple[tuple[float, ...], int, float]] = {}


@dataclass(frozen=True)
class Parts:
    """What is left of a definition once it is checked."""

    options: dict[str, Any]
    sectors: dict[str, Sector]
    parameters: dict[str, dict[str, Any]]
    cuts: dict[str, Any]
    formulas: dict[str, Formula]
    sharp_at: tuple[Formula, ...]
    calibration: SupernovaOffsets | None
    # Those of the formulas, the templates and the kinds of change that the class inherits.
    computes: Effect


@dataclass(frozen=True)
class UserModel(SectorModel):
    """A model whose functions are checked and resolved over its prior. Each has a subclass."""

    # Of the code and options, and once prepared of what the functions return too.
    fingerprint: str

    parts: ClassVar[Parts]
    # The rest are set on the instance, by `prepared`.
    draws: ClassVar[Params | None] = None
    # |Δ ln r_d| from dark energy before recombination, at a typical draw.
    early_shift: ClassVar[float] = 0.0
    # The known effects of the keywords that it hands to the run's Boltzmann code.
    _handed: ClassVar[Effect] = NO_EFFECT
    _formulas: ClassVar[dict[str, Formula]]
    _history: ClassVar[DarkEnergyHistory | None] = None

    @property
    def sectors(self) -> tuple[str, ...]:
        return tuple(self.parts.sectors)

    def entry(self) -> dict[str, Any]:
        return deepcopy(self.parts.options)

    @property
    def params(self) -> Mapping[str, Any]:
        return self.parts.parameters

    @property
    def prior(self) -> Mapping[str, Any]:
        return self.parts.cuts

    def prior_width(self, std: Mapping[str, float]) -> str:
        widths = [super().prior_width({name: each for name, each in std.items() if each})]
        if self.parts.calibration is not None:
            widths.append(f"δμ = ±{self.parts.calibration.sigma:g} × templates")
        return ", ".join(filter(None, widths)) or "no free parameter"

    @property
    def computes(self) -> Effect:
        if self.early_shift > _MAX_EARLY_SHIFT:
            return self.parts.computes | Effect.EARLY_DARK_ENERGY
        return self.parts.computes

    @property
    def effects(self) -> Effect:
        return super().effects | self._handed

    def handing(self, arguments: Mapping[str, Any]) -> "UserModel":
        """Returns the model with the effects that a code's arguments show, listed or not."""
        model = copy(self)
        vars(model)["_handed"] = union(keyword_effects(arguments).values())
        return model

    def prepared(self, draws: Params) -> "UserModel":
        if self.draws is not None:
            return self
        step = -(-len(draws["H0"]) // DRAWS)
        draws = {name: values[::step] for name, values in draws.items()}
        formulas = {
            key: each.verified(draws, _TEST_REDSHIFTS if each.takes_z else None)
            for key, each in self.parts.formulas.items()
        }
        # A table that the class reads is in no hash of its code.
        few = {name: values[:8] for name, values in draws.items()}
        outputs = [each(few, _TEST_REDSHIFTS) for each in formulas.values()]
        model = copy(self)
        vars(model).update(
            fingerprint=_digest(self.fingerprint, *outputs), draws=draws, _formulas=formulas
        )
        for key in formulas.keys() & {"w", "rho_de"}:
            vars(model).update(model._resolve(formulas[key], key == "w", draws))
        # Values that are not allowed show now, and not in the middle of a run.
        model.omega_k(draws)
        model.log_ruler(draws)
        return model

    def _resolve(self, formula: Formula, is_w: bool, draws: Params) -> dict[str, Any]:
        sharp_at = [
            one.verified(draws) for each in self.parts.sharp_at for one in each.split(draws)
        ]
        history = DarkEnergyHistory(
            formula, is_w, tuple(each for each in sharp_at if each.arguments)
        )
        fixed = [each(draws)[0, 0] for each in sharp_at if not each.arguments]
        edges = {*FIRST_EDGES, *np.log1p(np.clip(fixed, 0, 1e8)).tolist()}
        key = _digest(self.fingerprint, *(draws[name] for name in self.parts.parameters))
        if key not in _RESOLUTIONS:
            found, shift = resolved(replace(history, edges=tuple(sorted(edges))), draws)
            _RESOLUTIONS[key] = found.edges, found.depth, shift
        final, depth, shift = _RESOLUTIONS[key]
        return {"_history": replace(history, edges=final, depth=depth), "early_shift": shift}

    def log_dark_energy(self, x: Array, params: Params) -> Array | None:
        history = self.prepared(params)._history
        return None if history is None else history.log_density(x, params)

    def grid(self) -> DistanceGrid:
        if Effect.DARK_ENERGY not in self.parts.computes:
            return STANDARD_GRID
        assert self._history is not None, "the grid depends on the prior: call `prepared` first"
        return self._history.grid

    def sharp_x(self, params: Params) -> Array:
        history = self.prepared(params)._history
        return np.empty(0) if history is None else np.unique(history.panels(params).edges)

    def moving_panels(self, params: Params) -> Panels | None:
        history = self.prepared(params)._history
        return history.panels(params, X_REFERENCE) if history and history.moving else None

    def _value(self, key: str, params: Params) -> Array | None:
        if key not in self.parts.formulas:
            return None
        formula = self.prepared(params)._formulas[key]
        values = formula(params)
        if CHANGES[key] == Effect.RULER:
            formula.require(values > 0, "a positive factor", values, params)
        return values[:, 0]

    def _part(self, sector: str) -> SectorModel:
        # A class that implements a kind of change itself cannot be taken apart.
        if len(self.sectors) == 1 or type(self).__bases__ != (UserModel,):
            return self
        return user_model(self.name, self.entry() | {"only": sector})

    def calibration(self) -> SupernovaOffsets | None:
        return self.parts.calibration


def _digest(text: str, *arrays: Array) -> str:
    """Hashes the arrays rounded, so that machines agree."""
    rounded = (np.round(np.arcsinh(array), 6) + 0.0 for array in arrays)
    return hashlib.sha256(b"".join([text.encode(), *map(np.ndarray.tobytes, rounded)])).hexdigest()


def user_model(name: str, options: Mapping[str, Any], builtin: type | None = None) -> UserModel:
    """Makes a model of a user's entry, or of the class and options of a `builtin` model."""
    try:
        definition = read_definition({**options, "class": builtin} if builtin else options)
        # Words change no number, so a run stays the same run when they are edited.
        parts = _parts(name, definition, {k: v for k, v in options.items() if k != "description"})
        declared = read_effects(definition.values.get("effects", ()))
        _require_sectors("effects", declared, list(parts.sectors.values()))
    except InputError as error:
        message = str(error)
        raise InputError(message if message.startswith(f"{name}:") else f"{name}: {message}") from (
            error.__cause__
        )
    members: dict[str, Any] = {"name": name, "parts": parts, "declared": declared}
    members |= {"sector": next(iter(parts.sectors)), "table": TABLE | parts.sectors}
    members["description"] = _in_words(definition, parts)
    for kind in definition.interfaces:
        for key in (*vars(kind), *inspect.get_annotations(kind)):
            if not key.startswith("_"):
                if not hasattr(definition.instance, key):
                    raise InputError(f"{name}: a {kind.__name__} must have `{key}`.")
                members[key] = staticmethod(getattr(definition.instance, key))
    if isinstance(definition.instance, EngineChange):
        _check_engines(name, definition, parts)
    settings = {key: value for key, value in parts.options.items() if key != "python_path"}
    text = json.dumps([definition.code_hashes, settings], default=_text_of, sort_keys=True)
    templates = parts.calibration and parts.calibration.templates
    fingerprint = _digest(text, *([templates(_SUPERNOVA_REDSHIFTS)] if templates else []))
    return type(name, (UserModel, *definition.interfaces), members)(fingerprint)


def _in_words(definition: Definition, parts: Parts) -> str:
    """Describe a model by its user's words, or else by the formulas that were typed for it."""
    keys = [*parts.formulas, *(["templates"] if parts.calibration else [])]
    formulas = (
        f"{key} = {text.partition(':')[2].strip() or text}"
        for key in keys
        if isinstance(text := definition.values[key], str)
    )
    words = definition.description or "; ".join(formulas)
    if words and "only" in parts.options:
        return f"{words} (its part in {', '.join(parts.sectors)})"
    return words


def _check_engines(name: str, definition: Definition, parts: Parts) -> None:
    """A Boltzmann code reads `engine_arguments` alone, and the builtin engine all but those."""
    assert isinstance(definition.instance, EngineChange)
    builtin = "builtin" in definition.instance.engines
    if parts.formulas and not builtin:
        raise InputError(
            f"{name}: only the builtin engine would read {', '.join(parts.formulas)}, and "
            "`engines` does not list it. A Boltzmann code gets `engine_arguments` and nothing else."
        )
    if builtin and not parts.formulas and definition.interfaces == [EngineChange]:
        raise InputError(
            f"{name}: `engines` lists builtin, which does not read `engine_arguments`, so the "
            "model would change nothing there."
        )


def _parts(name: str, definition: Definition, options: dict[str, Any]) -> Parts:
    values = definition.values
    table = with_declared(options.pop("declare", None))
    parameters = read_parameters(values.get("params"), table)
    cuts = read_cuts(values.get("prior"), parameters)
    named = isinstance(values.get("templates"), str) and values["templates"] in NAMED_TEMPLATES
    formulas = {
        key: []
        if key == "templates" and named
        else read_formulas(key, values[key], parameters, name)
        for key in (*CHANGES, "sharp_at")
        if key in values
    }
    sectors = _checked_sectors(definition, table)
    # The entry keeps what it needs to stand alone, and no title, which changes no number.
    if declared := [sector for sector in sectors if sector.name not in TABLE]:
        options["declare"] = {sector.name: sector.declaration() for sector in declared}
    if "w" in values and "rho_de" in values:
        raise InputError("give w or rho_de, not both.")
    if "sharp_at" in values and not values.keys() & {"w", "rho_de"}:
        raise InputError("sharp_at describes w or rho_de, and there is neither.")
    if "sigma" in options and "templates" not in values and "class" not in options:
        raise InputError("sigma is the prior width of `templates`, and there are none.")
    if not definition.interfaces and (unused := parameters.keys() - _used(formulas, cuts)):
        raise InputError(f"params: no function takes {min(unused)}.")
    if options.get("only") is not None:
        only = read_sectors(options["only"], table, "only")
        if not set(only) <= set(names := [sector.name for sector in sectors]):
            raise InputError(f"only must name some of its sectors, {', '.join(names)}.")
        if len(only) < len(sectors):
            if definition.interfaces:
                raise InputError(f"a {definition.interfaces[0].__name__} cannot be split.")
            sectors = [sector for sector in sectors if sector.name in only]
            kept = union(sector.effects for sector in sectors)
            effect_of = CHANGES | {"sharp_at": Effect.DARK_ENERGY}
            formulas = {key: each for key, each in formulas.items() if effect_of[key] in kept}
            used = _used(formulas, cuts)
            parameters = {key: each for key, each in parameters.items() if key in used}
            cuts = {key: cut for key, cut in cuts.items() if cut[1] <= used}
    effects = [CHANGES[key] for key in formulas.keys() & CHANGES.keys()]
    effects += [KINDS[kind] for kind in definition.interfaces if kind in KINDS]
    calibration = None
    if "templates" in formulas:
        sigma = require_number(values.get("sigma", 1.0), "sigma", above=0, at_most=MAX_SIGMA)
        if columns := formulas.pop("templates"):
            calibration = SupernovaOffsets("templates", sigma, _as_columns(columns))
        else:
            calibration = SupernovaOffsets(values["templates"], sigma)
    return Parts(
        options=options,
        sectors={sector.name: sector for sector in sectors},
        parameters=parameters,
        cuts={key: cut for key, (cut, _) in cuts.items()},
        sharp_at=tuple(formulas.pop("sharp_at", ())),
        formulas={key: each for key, [each] in formulas.items()},
        calibration=calibration,
        computes=union(effects),
    )


def _checked_sectors(definition: Definition, table: Mapping[str, Sector]) -> list[Sector]:
    """Returns the model's sectors. Its declared ones take their effects from its built-in ones."""
    values = definition.values
    changes = {key: effect for key, effect in CHANGES.items() if key in values}
    if not (changes or definition.interfaces):
        raise InputError(f"it changes nothing. Give it one of {', '.join(CHANGES)}.")
    if ("sector" in values) == ("sectors" in values):
        raise InputError("give it either `sector`, such as E, or `sectors`, such as [E, rd].")
    names = read_sectors(values.get("sector", values.get("sectors")), table, "sector")
    declared = [table[name] for name in names if name not in TABLE]
    free = ~union(sector.effects for sector in declared)
    sectors = [
        replace(sector, effects=sector.effects & free, assumed=sector.assumed & free)
        for sector in TABLE.values()
        if sector.name in names
    ] + declared
    for key, effect in changes.items():
        _require_sectors(key, effect, sectors)
    for kind in KINDS.keys() & definition.interfaces:
        _require_sectors(kind.__name__, KINDS[kind], sectors)
    for sector in sectors:
        if not (definition.interfaces or sector.effects & union(changes.values())):
            raise InputError(f"it declares the sector {sector.name}, but changes nothing there.")
    return sectors


def _require_sectors(source: str, effects: Effect, sectors: Sequence[Sector]) -> None:
    if missing := next(iter(outside(effects, sectors)), None):
        raise InputError(
            f"{source} changes the sector {missing}, which it does not declare. Set "
            f"`sectors: [{', '.join([*(sector.name for sector in sectors), missing])}]`."
        )


def _used(
    formulas: Mapping[str, Sequence[Formula]], cuts: Mapping[str, tuple[Any, set[str]]]
) -> set[str]:
    """Returns the arguments, and whatever shapes their prior through a cut."""
    used = {name for group in formulas.values() for each in group for name in each.arguments}
    for _ in cuts:
        used.update(*(coupled for _, coupled in cuts.values() if coupled & used))
    return used


def _as_columns(formulas: Sequence[Formula]) -> Callable[[Array], Array]:
    point = at_fiducial()
    verified = [each.verified(point, _SUPERNOVA_REDSHIFTS) for each in formulas]
    return lambda z: np.vstack([each(point, z) for each in verified]).T


def _text_of(value: Any) -> Any:
    """Spells what JSON lacks: arrays, and the functions and classes of a Python session."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    with suppress(OSError, TypeError):
        return inspect.getsource(value)
    return getattr(value, "__qualname__", None) or str(value)
