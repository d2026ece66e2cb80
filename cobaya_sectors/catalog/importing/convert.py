"""`cobaya-sectors import` from Python."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Any

from cobaya.parameterization import reduce_info_param

from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.importing.changes import Change, Imported, Kind
from cobaya_sectors.catalog.importing.likelihoods import Likelihoods
from cobaya_sectors.catalog.importing.parameters import TAU_ONCE, Parameters
from cobaya_sectors.catalog.importing.renaming import arguments, in_our_names, is_input, substituted
from cobaya_sectors.catalog.jobs import Job
from cobaya_sectors.catalog.learning import only_in_code
from cobaya_sectors.catalog.messages import naming
from cobaya_sectors.catalog.source import MAPPING, absolute, as_mapping
from cobaya_sectors.data.releases import NotInstalled
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.identity import describe_stock
from cobaya_sectors.files.storage import write_atomically
from cobaya_sectors.files.yaml import read_yaml
from cobaya_sectors.physics.engines import EngineChange
from cobaya_sectors.sectors.model import SectorModel

_CODES = re.compile(r"camb|classy|cobaya_sectors\.Sectors")
_PRECISION = re.compile(
    r".*(accuracy|boost|max|margin|halofit|hmcode|non[ _]?linear|tol_|k_per).*|output|lensing",
    re.IGNORECASE,
)
# Settings with the values at which they say what the baseline, or one of the models, has anyway.
_AS_BUILT_IN = {
    "dark_energy_model": ("ppf", "fluid", "DarkEnergyPPF", "EarlyQuintessence"),
    "use_ppf": ("yes",),
    "n": (3,),
    "use_zc": (True,),
    "neutrino_hierarchy": ("degenerate",),
    "pivot_scalar": (0.05,),
    "k_pivot": (0.05,),
    "varying_fundamental_constants": ("instantaneous",),
    "N_ncdm": (0, 1),
}
_PLUMBING = ("engine", "renames", "ignore_obsolete")
_TRANSLATED_KEYS = ("theory", "likelihood", "params", "prior", "packages_path")
_OTHER_KEYS = {
    "sampler": (Kind.REPLACED, "Evidence, which gives posterior samples as well as ln Z."),
    "output": (Kind.UNUSED, "the folder is `-o DIR` of `cobaya-sectors run`."),
    "post": (Kind.LEFT_OUT, "a catalog has no post-processing. Import the changed input."),
}


def import_input(
    stock: str | PathLike[str] | Mapping[str, Any],
    output: str | PathLike[str] | None = None,
    *,
    force: bool = False,
) -> Imported:
    """Turn a stock Cobaya input into a catalog on the builtin engine.

    This runs the input's Python, as `cobaya-run` would.

    Args:
        stock: The input for CAMB or CLASS, as a path or a mapping. A chain's .updated.yaml will do.
        output: The file that gets the catalog, under the list of changes. With none, nothing is
            written.
        force: Whether to replace a file that holds something else.

    Returns:
        The `catalog`, and the `changes`: all that was translated, replaced, added or left out.

    Raises:
        InputError: If it is no Cobaya input, none of its data can be used, or `output` is taken.
    """
    where = "input" if isinstance(stock, Mapping) else str(stock)
    given = as_mapping(deepcopy(stock) if isinstance(stock, Mapping) else read_yaml(where), where)
    with naming(where):
        if "sectors" in given or not given.get("likelihood"):
            raise InputError("it is no Cobaya input, which has `likelihood` and no `sectors`.")
        imported = _imported(given)
    if output is not None:
        path, text = Path(output), imported.text()
        if path.exists() and (path.is_dir() or (Path(where).exists() and path.samefile(where))):
            raise InputError(f"{path} is the input, or a folder. Name a new file for the catalog.")
        if path.exists() and not force and path.read_bytes() != text.encode():
            raise InputError(f"{path} exists. Replace it with --force (force=True in Python).")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text)
    return imported


def _imported(given: dict[str, Any]) -> Imported:
    """Only building the model shows what a kept likelihood reads. In doubt, nothing is dropped."""
    for read in ((), ("logA", "ns"), ("logA", "ns", "tau")):
        listed = as_mapping(given["likelihood"], "likelihood").items()
        likelihoods = Likelihoods({str(name): entry for name, entry in listed}, [], read)
        likelihoods.translate()
        if not (likelihoods.ours or likelihoods.kept):
            raise InputError("likelihood: the builtin engine can feed none of them.")
        catalog, parameters = _translated(given, likelihoods)
        error = _tried(catalog, parameters)
        if not (error and likelihoods.may_read_spectra):
            break
    if isinstance(error, NotInstalled):
        told = f"`cobaya-sectors install CATALOG` must fetch them first. {error.cause}"
        parameters.changes.append(Change(Kind.ADDED, "data to install", told))
    elif error:
        told = str(error).removeprefix(f"{MAPPING}: ")
        parameters.changes.append(Change(Kind.UNSOLVED, "the catalog", told))
    return Imported(catalog, parameters.changes)


def _translated(
    given: dict[str, Any], likelihoods: Likelihoods
) -> tuple[dict[str, Any], Parameters]:
    changes = likelihoods.changes
    blocks = {key: as_mapping(given.get(key), key) for key in ("theory", "params", "prior")}
    settings = _settings(blocks["theory"], changes)
    entries, former = in_our_names(blocks["params"], settings, changes)
    parameters = Parameters(entries, likelihoods, changes)
    parameters.translate(settings.get("theta_H0_range"))
    _list_settings(settings, parameters.models, changes)
    priors = _priors(blocks["prior"], [former, parameters.constants], parameters)
    for key in (key for key in given if key not in _TRANSLATED_KEYS):
        kind, effect = _OTHER_KEYS.get(key, (Kind.UNUSED, "options of one Cobaya run."))
        changes.append(Change(kind, str(key), effect))
    for options in likelihoods.kept.values():
        # Cobaya takes it from the working folder, and a catalog from its own.
        if isinstance(options, dict) and "python_path" in options:
            options["python_path"] = absolute(options["python_path"], Path.cwd())
    catalog = _sectors(parameters.models, changes) | {
        "likelihood": likelihoods.ours | likelihoods.kept,
        "datasets": None,
        "params": None,
    }
    catalog |= {"prior": priors} if priors else {}
    if path := given.get("packages_path"):
        catalog["packages_path"] = absolute(path, Path.cwd())
        changes.append(Change(Kind.KEPT, "packages_path", "as it is."))
    return catalog, parameters


def _settings(theories: Mapping[str, Any], changes: list[Change]) -> dict[str, Any]:
    """Return the `extra_args` of the Boltzmann code, and list the theories as gone."""
    settings: dict[str, Any] = {}
    for name, entry in theories.items():
        options = describe_stock(name, as_mapping(entry, f"theory: {name}"))["options"]
        if not _CODES.fullmatch(str(name)):
            changes.append(Change(Kind.LEFT_OUT, name, "a catalog has no further theories."))
            continue
        told = "the builtin engine, which emulates CAMB. `engine: camb` or `classy` calls the code."
        changes.append(Change(Kind.REPLACED, name, told))
        settings |= as_mapping(options.pop("extra_args", None), f"theory: {name}: extra_args")
        settings |= {key: value for key, value in options.items() if value and key not in _PLUMBING}
        if (path := (entry or {}).get("path")) not in (None, "global"):
            told = (
                "if that copy of the code is modified, its changes are not in the builtin engine."
            )
            changes.append(Change(Kind.LEFT_OUT, f"path: {path}", told))
    return settings


def _list_settings(
    settings: Mapping[str, Any], models: Sequence[SectorModel], changes: list[Change]
) -> None:
    masses = 3 if any("mnu" in model.parameters() for model in models) else 1
    for key, value in settings.items():
        kind, effect = Kind.LEFT_OUT, "settings that the builtin engine does not have."
        counts = key in ("num_massive_neutrinos", "deg_ncdm") or (key == "N_ncdm" and value > 1)
        if counts and value != masses:
            kind, effect = Kind.REPLACED, f"the mass is shared by {masses} species, not {value}."
        elif counts or value in _AS_BUILT_IN.get(key, ()):
            kind, effect = Kind.UNUSED, "as the builtin engine has it."
        elif key == "theta_H0_range":
            kind, effect = Kind.TRANSLATED, "the range of H0, if θ was sampled."
        elif key == "bbn_predictor":
            kind, effect = Kind.REPLACED, "helium follows CAMB's default BBN table."
        elif _PRECISION.fullmatch(str(key)):
            kind, effect = Kind.UNUSED, "the builtin engine has its own precision."
        changes.append(Change(kind, f"{key} = {value}", effect))


def _priors(
    given: Mapping[str, Any], rewrites: Sequence[Mapping[str, str]], parameters: Parameters
) -> dict[str, Any]:
    """Return the external priors whose parameters the catalog still has."""
    kept = {}
    inputs = {name for name, entry in parameters.entries.items() if is_input(entry)}
    for name, function in given.items():
        for expressions in rewrites:
            function = substituted(function, expressions)
        lacking = {*arguments(function)} - inputs
        if arguments(function) == ["tau"] and parameters.likelihoods.adds_tau:
            parameters.changes.append(Change(Kind.REPLACED, name, TAU_ONCE))
        elif not lacking:
            kept[name] = function
            told = "an external prior, now normalised. It acts where all its parameters exist."
            parameters.changes.append(Change(Kind.KEPT, name, told))
        elif {*arguments(function)} <= parameters.likelihoods.nuisances.keys():
            parameters.changes.append(Change(Kind.UNUSED, name, "its parameters have gone."))
        else:
            told = f"an external prior that needs {', '.join(sorted(lacking))}."
            parameters.changes.append(Change(Kind.LEFT_OUT, name, told))
    return kept


def _sectors(models: Sequence[SectorModel], changes: list[Change]) -> dict[str, Any]:
    """Two models of one sector would never be on together, so the second gets its own."""
    found: dict[str, Any] = {"sectors": {}}
    for model in models:
        if (sector := model.sector) in found["sectors"]:
            sector = f"with_{model.name}"
            effects = [str(effect.name).lower() for effect in model.effects]
            found.setdefault("declare", {})[sector] = {"effects": effects}
            told = f"a sector for {model.name}, so that it can be on beside another model."
            changes.append(Change(Kind.ADDED, sector, told))
        found["sectors"][sector] = [model.name]
        if isinstance(model, EngineChange) and only_in_code(model):
            found["engine"] = model.engines[0]
            changes.append(Change(Kind.ADDED, "engine", f"{model.name} needs {model.engines[0]}."))
    if not models:
        told = "it is empty, for a fit of ΛCDM alone. Remove it to try the default models."
        changes.append(Change(Kind.ADDED, "sectors", told))
    return found


def _tried(catalog: dict[str, Any], parameters: Parameters) -> InputError | None:
    """Build the catalog's models. Where a model's prior is too wide for that, take its own."""

    def failure() -> InputError | None:
        entries: Any = parameters.entries.items()
        reduced = {name: reduce_info_param(entry) for name, entry in entries}
        catalog["params"] = {name: None if it == {} else it for name, it in reduced.items()}
        try:
            read = Catalog.read(catalog)
            for element in (read.elements[0], read.elements[-1]):
                Job.prepare(read, next(iter(read.datasets)), element)
        except InputError as error:
            return error
        return None

    error = failure()
    for model in parameters.models:
        for name, entry in model.parameters().items():
            ends = entry["prior"].get("min", -1e300), entry["prior"].get("max", 1e300)
            cause, effect = "the builtin engine goes no further", f"ln B of {model.name} rises by"
            named = error and re.search(rf"\b{re.escape(name)}\b", str(error))
            if named and parameters.narrow(name, *ends, cause, effect):
                error = failure()
    return error
