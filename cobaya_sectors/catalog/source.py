"""Finding a catalog: a file, a shipped name or a mapping, with defaults for what it leaves out."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.files.yaml import read_yaml

CatalogLike: TypeAlias = str | PathLike[str] | Mapping[str, Any]

DEFAULT = "geometry"
# What messages call a catalog that is no file.
MAPPING = "catalog"
# The keys that the default catalog does not spell out.
_OPTIONAL = (
    "base",
    "declare",
    "sigma",
    "convention",
    "params",
    "prior",
    "pattern_prior",
    "max_active",
    "packages_path",
    "thresholds",
    "forecast",
)


@dataclass(frozen=True)
class CatalogSource:
    content: dict[str, Any]
    # For messages, and for the default output folder.
    where: str
    name: str
    # Relative paths in the catalog start here.
    folder: Path
    # The keys that the user wrote. A shipped catalog has none.
    own: dict[str, Any]

    def on_base(self, base: str) -> Self:
        """Return the user's own keys, with the rest from another shipped catalog."""
        return replace(self, content=find_catalog(self.own | {"base": base}).content)


def find_catalog(catalog: CatalogLike) -> CatalogSource:
    if isinstance(catalog, Mapping):
        given, where, name, folder = deepcopy(dict(catalog)), MAPPING, MAPPING, Path.cwd()
    else:
        path = _path(catalog)
        given, where, name, folder = read_yaml(path), str(catalog), path.stem, path.parent
        if given is None:
            raise InputError(f"{where} is empty. For the default catalog, give `{DEFAULT}`.")
    given = as_mapping(given, where)
    if "theory" in given and "sectors" not in given:
        raise InputError(f"{where} is an input for `cobaya-run`, not a catalog: it has `theory`.")
    defaults = dict.fromkeys(_OPTIONAL) | read_yaml(_shipped(DEFAULT))
    given = with_known_keys(given, defaults, "key", where)
    own = {} if folder == _shipped(DEFAULT).parent else given
    return CatalogSource(defaults | _on_base(given, where), where, name, folder.absolute(), own)


def _on_base(given: dict[str, Any], where: str) -> dict[str, Any]:
    """Fills in the keys of the shipped catalog that `base` names, and those of its own base."""
    if given.get("base") is None:
        return given
    base = known_spelling(given["base"], shipped_names(), "shipped catalog", f"{where}: base")
    return _on_base(read_yaml(_shipped(base)), base) | given


def as_mapping(value: Any, where: str) -> dict[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{where} must hold `key: value` lines, not {value!r:.60}.")
    return dict(value or {})


def absolute(path: Any, folder: Path) -> Any:
    """An input must run from any folder. What is no path is left for its reader to refuse."""
    return str(folder / Path(path).expanduser()) if isinstance(path, str | Path) else path


def known_spelling(name: object, known: Iterable[str], kind: str, where: str) -> str:
    """Returns `name` as it is spelled in `known`, whatever its letter case."""
    by_lowercase = {choice.lower(): choice for choice in known}
    if str(name).lower() not in by_lowercase:
        raise unknown(kind, name, by_lowercase.values(), where)
    return by_lowercase[str(name).lower()]


def with_known_keys(value: Any, known: Iterable[str], kind: str, where: str) -> dict[str, Any]:
    found = {}
    for key, entry in as_mapping(value, where).items():
        if (name := known_spelling(key, known, kind, where)) in found:
            raise InputError(f"{where}: {name} is given twice.")
        found[name] = entry
    return found


def _path(catalog: str | PathLike[str]) -> Path:
    path = Path(catalog)
    if path.is_file() or path.suffix or len(path.parts) != 1:
        return path
    if str(catalog) in (names := shipped_names()):
        return _shipped(str(catalog))
    if not path.exists():
        nearby = [each.name for each in Path().glob("*.yaml") if each.stem == path.name]
        raise unknown("catalog", str(catalog), [*nearby, *names], "no such file")
    if path.is_dir():
        raise InputError(
            f"{path} is a folder, not a catalog. Give its catalog, and then `-o {path}`."
        )
    return path


def shipped_names() -> list[str]:
    """Lists the shipped catalogs, those with no `base` first, but no inputs for `cobaya-run`."""
    found = {path.stem: read_yaml(path) for path in _shipped(DEFAULT).parent.glob("*.yaml")}
    names = (name for name, content in found.items() if "theory" not in content)
    return sorted(names, key=lambda name: ("base" in found[name], name))


def _shipped(name: str) -> Path:
    return Path(str(files("cobaya_sectors.yaml_configs") / f"{name}.yaml"))
