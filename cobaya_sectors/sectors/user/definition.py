"""Reading and checking what a user wrote: YAML options, on top of a class if there is one."""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from keyword import iskeyword
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.files.storage import sha256_of
from cobaya_sectors.physics.cosmology import RESERVED
from cobaya_sectors.physics.engines import EngineChange
from cobaya_sectors.physics.sectors import switch_name
from cobaya_sectors.sectors.baseline import FIDUCIAL
from cobaya_sectors.sectors.model import CHANGES, KINDS, SectorModel, written_out
from cobaya_sectors.sectors.user.formula import (
    BASELINE_ARGUMENTS,
    Formula,
    as_function,
    as_real,
    blaming,
)


def find_file(module: str, folder: Path) -> Path | None:
    """Returns the source of `package.module` under `folder`, if it is there."""
    invalidate_caches()
    *packages, last = module.split(".")
    spec = PathFinder.find_spec(last, [str(folder.joinpath(*packages))])
    return Path(spec.origin) if spec and spec.origin else None


def load_class(name: str, python_path: Any) -> tuple[type, list[str]]:
    """Loads `module.Class` from `python_path`, or else an installed package, with its hashes."""
    module_name, _, class_name = name.rpartition(".")
    if not all(part.isidentifier() for part in (*module_name.split("."), class_name)):
        raise InputError(f"expected a name such as my_models.Thawing, not {name!r}.")
    if not isinstance(python_path, str | Path | None):
        raise InputError(f"python_path must be a folder, not {python_path!r}.")
    folder = Path(python_path or ".").expanduser().resolve()
    path = find_file(module_name, folder)
    if path is None and python_path is not None:
        raise InputError(f"python_path: there is no {module_name}.py in {folder}.")
    try:
        module, hashes = _run(module_name, path, folder) if path else _installed(module_name)
    except Exception as error:
        hint = "" if path else " Set python_path to the folder of its file."
        raise InputError(f"importing {path or module_name} failed: {error!r}.{hint}") from error
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    if class_name not in classes:
        raise unknown("class", class_name, classes, str(path or module_name))
    return classes[class_name], sorted(hashes.values())


def _installed(name: str) -> tuple[ModuleType, dict[Path, str]]:
    module = import_module(name)
    path = _file_of(module)
    return module, {path: sha256_of(path)} if path else {}


def _run(name: str, path: Path, folder: Path) -> tuple[ModuleType, dict[Path, str]]:
    """Python's own caches would miss an edit, and mix up two folders' files of one name."""
    if path in _LOADED and all(
        file.is_file() and sha256_of(file) == digest for file, digest in _LOADED[path][1].items()
    ):
        return _LOADED[path]
    spec = spec_from_file_location(name, path)
    assert spec is not None
    module, before = module_from_spec(spec), dict(sys.modules)
    sys.modules[name] = module
    sys.path.insert(0, str(folder))
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    finally:
        sys.path.remove(str(folder))
        # By name too, as the folder may hold a whole Python environment.
        own = {
            key: file
            for key, each in list(sys.modules.items())
            if each is not before.get(key)
            and (file := _file_of(each))
            and file.is_relative_to(folder)
            and file.relative_to(folder).parts[0].removesuffix(".py") == key.partition(".")[0]
        }
        for key in own:
            del sys.modules[key]
        if name in before:
            sys.modules[name] = before[name]
    _LOADED[path] = module, {file: sha256_of(file) for file in {path, *own.values()}}
    return _LOADED[path]


def _file_of(module: ModuleType) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file) if isinstance(file, str) and Path(file).is_file() else None


KEYS = ("sector", "sectors", "params", "prior", *CHANGES, "sharp_at", "sigma")
_PLACING = ("class", "python_path", "only", "declare", "description")
_PARAMETER_KEYS = ("prior", "ref", "proposal", "latex", "value")
_TAKEN = {"z", *FIDUCIAL, *RESERVED, "logA", "As", "ns", "tau", "TCMB"}
# The methods of `SectorModel` that follow from what a model writes.
_INTERNAL = ("omega_k", "log_ruler", "calibration", "parameters", "prior_cuts")
# For each file: the module, and the hash of that file and of each neighbour that it imported.
_LOADED: dict[Path, tuple[ModuleType, dict[Path, str]]] = {}


@dataclass(frozen=True)
class Definition:
    """The values of `KEYS` that are set, and the `effects` of an `EngineChange`."""

    values: dict[str, Any]
    instance: object
    code_hashes: list[str]
    # The user's own words for the model, if there are any.
    description: str

    @property
    def interfaces(self) -> list[type]:
        """Returns the kinds of change from `physics` that the class implements by inheritance."""
        return [kind for kind in (*KINDS, EngineChange) if isinstance(self.instance, kind)]


def read_definition(options: Mapping[str, Any]) -> Definition:
    kind, hashes = options.get("class", object), list[str]()
    if isinstance(kind, str):
        kind, hashes = load_class(kind, options.get("python_path"))
    if not isinstance(kind, type):
        raise InputError(f"class must be a name such as my_models.Thawing, not {kind!r}.")
    members = _members(kind)
    accepted = [
        name
        for name, each in inspect.signature(kind).parameters.items()
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    ]
    keys = (*KEYS, "effects") if issubclass(kind, EngineChange) else KEYS
    settings = [name for name, value in members.items() if not callable(value)]
    for key in options:
        if key not in (known := (*keys, *_PLACING, *settings, *accepted)):
            raise unknown("key", key, known)
    attributes = {key: options[key] for key in settings if key in options and key not in keys}
    with blaming(f"making a {kind.__name__}"):
        instance = type(kind.__name__, (kind,), attributes)(
            **{key: options[key] for key in accepted if key in options}
        )
    own = {*members, *vars(instance)}
    values = {key: getattr(instance, key) for key in keys if key in own}
    if isinstance(instance, SectorModel) and instance.declared:
        values["effects"] = instance.declared
    for key in (key for key in keys if key in options):
        merges = isinstance(options[key], Mapping) and isinstance(values.get(key), Mapping)
        values[key] = {**values[key], **options[key]} if merges else options[key]
    if "log_dark_energy" in own:
        if any(values.get(key) is not None for key in ("w", "rho_de")):
            raise InputError("give one of w, rho_de and log_dark_energy.")
        names = [*_mapping(values.get("params"), "params"), *FIDUCIAL]
        values["rho_de"] = _as_density(instance.log_dark_energy, names)
    if "sigma" in options:
        vars(instance)["sigma"] = options["sigma"]
    values = {key: value for key, value in values.items() if value is not None}
    return Definition(values, instance, hashes, _description(kind, options))


def _description(kind: type, options: Mapping[str, Any]) -> str:
    """A parent's words would describe another model, so only the class's own count."""
    written = {} if kind is object else vars(kind)
    given = options.get("description") or written.get("description")
    docstring = (written.get("__doc__") or "").strip().partition("\n\n")[0]
    # A dataclass without a docstring is given its signature for one.
    if not isinstance(given, str):
        given = "" if docstring.startswith(f"{kind.__name__}(") else docstring
    return " ".join(given.split()).removesuffix(".")


def _as_density(log_dark_energy: Callable[..., Array], names: list[str]) -> Formula:
    """Makes `rho_de` of a closed form, so that it is checked and resolved like any other."""

    def density(z: Array, **point: Array) -> Array:
        if np.ndim(z) == 2:
            rows = (dict(zip(point, row, strict=True)) for row in np.hstack([*point.values()]))
            return np.array([density(nodes, **row) for nodes, row in zip(z, rows, strict=True)])
        params = {name: np.ravel(values) for name, values in point.items()}
        values = np.exp(log_dark_energy(np.log1p(np.ravel(z)), params))
        return values if np.ndim(point["H0"]) else values.reshape(np.shape(z))

    return Formula("log_dark_energy", density, tuple(names), takes_z=True)


def _members(kind: type) -> dict[str, Any]:
    """Returns the public attributes that the user wrote. A misspelt one would be ignored."""
    members = {
        name: value
        for base in reversed(kind.__mro__)
        if base is not SectorModel
        for name, value in vars(base).items()
        if not name.startswith("_")
    }
    for name in members.keys() - set(KEYS):
        if name in _INTERNAL:
            raise InputError(f"{name} is not read from your class. Write any of {', '.join(KEYS)}.")
        if near := get_close_matches(name.lower(), set(KEYS) - members.keys(), 1, cutoff=0.88):
            raise InputError(
                f"the class has {name}. Rename it to {near[0]}, or to _{name} if unrelated."
            )
    return members


def read_sectors(value: Any, known: Collection[str], where: str) -> tuple[str, ...]:
    """Returns one sector or a list of them, in the spelling and the order of `known`."""
    names = value if isinstance(value, list | tuple) else [value]
    for name in names or [None]:
        if str(name).lower() not in map(str.lower, known):
            raise unknown("sector", name, known, where)
    return tuple(sector for sector in known if sector.lower() in map(str.lower, names))


def read_parameters(block: Any, sectors: Collection[str]) -> dict[str, dict[str, Any]]:
    """Returns Cobaya's `params`, with `[min, max]` and fixed numbers written out."""
    found = {}
    for name, entry in _mapping(block, "params").items():
        if not isinstance(name, str) or not name.isidentifier() or iskeyword(name):
            raise InputError(f"params: {name!r} cannot be the name of a function's argument.")
        if name in (*_TAKEN, *map(switch_name, sectors)):
            raise InputError(f"params: the name {name} is taken. Choose another.")
        entry = written_out(entry)
        if not isinstance(entry, Mapping) or ("prior" in entry) == isinstance(
            entry.get("value"), Real
        ):
            raise InputError(
                f"params: {name} must be [min, max], a number or {{prior: ...}}, not {entry!r}."
            )
        if stray := [key for key in entry if key not in _PARAMETER_KEYS]:
            raise unknown("key", stray[0], _PARAMETER_KEYS, f"params: {name}")
        found[name] = dict(entry)
    return found


def read_cuts(block: Any, parameters: Mapping[str, Any]) -> dict[str, tuple[Any, set[str]]]:
    """Returns each entry of Cobaya's `prior`, with the model's parameters that it couples."""
    known, cuts = (*parameters, *FIDUCIAL), {}
    for name, cut in _mapping(block, "prior").items():
        if cut is None:
            continue
        coupled = set(Formula.read(cut, known, f"prior: {name}").arguments) - FIDUCIAL.keys()
        if not coupled:
            raise InputError(
                f"prior: {name} takes none of the model's parameters, so it would change the "
                "baseline in this model alone. Move it to the `prior` of the catalog or input."
            )
        cuts[name] = cut, coupled
    return cuts


def read_formulas(key: str, value: Any, parameters: Mapping[str, Any], name: str) -> list[Formula]:
    where, known = f"{name}: {key}", (*parameters, *BASELINE_ARGUMENTS)
    if isinstance(value, Formula):
        return [replace(value, where=f"{name}: {value.where}")]
    if key in ("w", "rho_de"):
        return [Formula.read(value, ("z", *known), where)]
    if key not in ("templates", "sharp_at"):
        return [Formula.read(value, known, where)]
    found = []
    for each in value if isinstance(value, list | tuple | np.ndarray) else [value]:
        if key == "sharp_at" and isinstance(each, Real):
            found.append(Formula.read(lambda redshift=each: redshift, (), where))
        elif key == "sharp_at":
            found.append(Formula.read(each, known, where))
        else:
            found += _templates(each, known, where)
    if not found and key == "templates":
        raise InputError(f"{where} is empty.")
    return found


def _templates(value: Any, known: tuple[str, ...], where: str) -> list[Formula]:
    """Returns one formula for each column that the function gives."""
    function = as_function(value, where)
    whole = Formula.read(function, ("z", *known), where)
    if whole.arguments or not whole.takes_z:
        raise InputError(
            f"{where} takes z alone. Its amplitudes are Gaussian, with the deviation `sigma`, and "
            "are marginalised for you."
        )
    with blaming(where):
        try:
            shape = as_real(function(z=np.float64(0.5))).shape
        except Exception:
            shape = as_real(function(z=np.array([0.2, 0.5]))).shape[:-1]
    if len(shape) > 1:
        raise InputError(f"{where} must give one value for each z, or a list of such.")
    if not shape:
        return [whole]

    def column(index: int) -> Formula:
        def template(z: Array) -> Any:
            return function(z=z)[index]

        return Formula.read(template, ("z",), where)

    return [column(index) for index in range(shape[0])]


def _mapping(block: Any, where: str) -> Mapping[Any, Any]:
    if not isinstance(block, Mapping | None):
        raise InputError(f"{where} must hold `name: value` lines, not {block!r:.60}.")
    return block or {}
