"""Finding a model by the name that users type."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cache
from importlib import import_module
from itertools import combinations
from pkgutil import iter_modules
from typing import Any

from cobaya_sectors.blocks.supernova_compilation import NAMED_TEMPLATES
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.physics.sectors import KNOWN, SECTORS, Sector, with_declared
from cobaya_sectors.sectors import models
from cobaya_sectors.sectors.basis import ModeModel
from cobaya_sectors.sectors.model import CHANGES, SectorModel
from cobaya_sectors.sectors.user.model import user_model


def _discover() -> list[type[SectorModel]]:
    """Finds the named models in sectors/models/, detection models first and else as written."""
    found = [
        member
        for module in iter_modules(models.__path__, f"{models.__name__}.")
        for member in vars(import_module(module.name)).values()
        if isinstance(member, type)
        and issubclass(member, SectorModel)
        and member.__module__ == module.name
        and "name" in vars(member)
    ]
    return sorted(found, key=lambda model: not model.detects)


MODELS: dict[str, type[SectorModel]] = {model.name: model for model in _discover()}
# A Cobaya input can choose these by their parameters alone, as `w` and `wa` choose cpl. Any other
# model is chosen by name, and neither its name nor its parameters' are kept from users' models.
_INFERRED = (
    *("w_modes", "cpl", "wcdm", "curvature", "ruler", "neff", "electron_mass", "drag"),
    *("survey_modes", "low_z", "growth_modes", "mu_sigma", "friction_modes", "xi"),
)


def builtin_models(sector: str) -> list[SectorModel]:
    return [_builtin(model, {}) for model in MODELS.values() if model.sector == sector]


def inferred_models(sector: str, named: Sequence[SectorModel] = ()) -> list[SectorModel]:
    """Returns the sector's models that parameters alone can choose, beside the `named` ones."""
    taken = {name for model in named for name in model.parameters()}
    return [
        model for model in _inferred_in(sector) if taken.isdisjoint(model.possible_parameters())
    ]


@cache
def _inferred_in(sector: str) -> list[SectorModel]:
    """Every Cobaya model that is built asks for these a dozen times."""
    return [MODELS[name]() for name in _INFERRED if MODELS[name].sector == sector]


@cache
def baseline_values() -> dict[str, float]:
    """Returns the value at which each parameter of an inferred model changes nothing."""
    entries = (entry for name in _INFERRED for entry in MODELS[name]().parameters().items())
    return {name: entry["ref"]["loc"] for name, entry in entries}


def _builtin(kind: type[SectorModel], options: Mapping[str, Any]) -> SectorModel:
    """Functions of z have to be integrated and resolved, so they are read as a user's are."""
    own = {key: value for key, value in options.items() if key != "declare"}
    if own != options:
        kind = _moved(kind, _destination(options["declare"]))  # type: ignore[arg-type]
    templates = getattr(kind, "templates", NAMED_TEMPLATES[0])
    if hasattr(kind, "w") or hasattr(kind, "rho_de") or templates not in NAMED_TEMPLATES:
        return user_model(kind.name, options, kind)
    return kind(**own)


def _destination(declaration: Any) -> Sector:
    table = with_declared(declaration)
    if len(declaration or ()) != 1:
        raise InputError("declare must hold one sector, to which the model moves.")
    return table[next(iter(declaration))]


@cache
def _moved(kind: type[SectorModel], sector: Sector) -> type[SectorModel]:
    """Returns the model's class as a member of a declared sector."""
    if issubclass(kind, ModeModel):
        raise InputError(f"{kind.name} is in the Fisher units of {kind.sector}, so it stays there.")
    if missing := kind().effects & ~sector.effects:
        names = ", ".join(str(effect.name).lower() for effect in missing)
        raise InputError(f"{kind.name} needs {names} among the `effects` of {sector.name}.")

    def entry(self: SectorModel) -> dict[str, Any]:
        return kind.entry(self) | {"declare": {sector.name: sector.declaration()}}

    members = {"sector": sector.name, "table": KNOWN | {sector.name: sector}, "entry": entry}
    return type(kind.__name__, (kind,), members)


def option_names(name: str, where: str) -> list[str]:
    if name not in MODELS:
        raise unknown("model", name, MODELS, where)
    return [option.name for option in fields(MODELS[name])]


def is_builtin(model: SectorModel) -> bool:
    return model.name in MODELS and not is_user_model(model.name, model.entry())


def is_user_model(name: str, options: Mapping[str, Any]) -> bool:
    """Tells whether an entry is a user's model: a class by its full name, or formulas."""
    kind = options.get("class", name)
    if not isinstance(kind, str) or "class" in options:
        return not isinstance(kind, str) or "." in kind
    defined = options.keys() & {"sector", "sectors", "params", *CHANGES}
    return name not in _INFERRED and ("." in name or bool(defined))


def make_model(name: str, options: Mapping[str, Any], where: str) -> SectorModel:
    """Makes a built-in model or a user's, as an entry under `models` of the theory would.

    Args:
        name: A built-in model such as `cpl`, a class such as `my_models.Thawing`, or the name to
            give to the model that `options` defines.
        options: The model's options or its definition, as in YAML.
        where: The words with which an error message begins.

    Returns:
        The model.

    Raises:
        InputError: If the name or an option is unknown, or the definition is unsound.
    """
    if is_user_model(name, options):
        return _make_user_model(name, options, where)
    known = option_names(name, where)
    for key in options:
        if key not in (*known, "declare"):
            raise unknown(f"option of {name}", key, known, where)
    try:
        return _builtin(MODELS[name], options)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _make_user_model(name: str, options: Mapping[str, Any], where: str) -> SectorModel:
    if "." in name and not options.keys() & {"class", *CHANGES}:
        name, options = name.rpartition(".")[2], {"class": name, **options}
    if name in _INFERRED:
        raise InputError(f"{where}: {name} is a built-in model. Give yours another name.")
    try:
        return user_model(name, options)
    except InputError as error:
        raise InputError(f"{where}: {error}") from error.__cause__


def check_compatible(models: Sequence[SectorModel], where: str) -> None:
    """Refuses models that cannot be on together."""
    for first, second in combinations(models, 2):
        both = f"{where}: {first.name} and {second.name} both"
        if sectors := set(first.sectors) & set(second.sectors):
            raise InputError(f"{both} belong to {min(sectors)}.")
        declared = {*first.sectors, *second.sectors} - set(SECTORS)
        if declared and (effects := first.effects & second.effects):
            raise InputError(
                f"{both} give {effects.words}, so they cannot be on together. "
                "List them in one sector."
            )
        for kind, shared in (
            ("parameter", first.parameters().keys() & second.parameters().keys()),
            ("prior", first.prior_cuts().keys() & second.prior_cuts().keys()),
        ):
            if shared:
                raise InputError(
                    f"{both} have a {kind} named {min(shared)}. Rename it in your model."
                )


def named_options(entries: Any, where: str) -> dict[str, dict[str, Any]]:
    """Reads names with their options from a name, a mapping as in Cobaya, or a list of those."""
    found: dict[str, dict[str, Any]] = {}
    for entry in entries if isinstance(entries, list | tuple) else [entries]:
        if not isinstance(entry, str | Mapping):
            raise InputError(f"{where}: expected a name or `name: {{options}}`, not {entry!r}.")
        for name, options in ({entry: None} if isinstance(entry, str) else entry).items():
            if not isinstance(options or {}, Mapping):
                raise InputError(f"{where}: the options of {name} must be a mapping: {options!r}.")
            if name in found:
                raise InputError(f"{where}: {name} is listed twice.")
            found[str(name)] = dict(options or {})
    return found
