"""Parameters under the names and in the units that catalogs use, with their priors unchanged."""

import ast
from collections.abc import Mapping
from typing import Any, TypeAlias

from cobaya.parameterization import expand_info_param

from cobaya_sectors.catalog.importing.changes import Change, Kind
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.densities import N_EFF

Entries: TypeAlias = dict[str, dict[str, Any]]

# Those of CLASS and its EDE fork, and Planck's, which Cobaya takes too.
_NAMES = {
    "ombh2": "omega_b omegabh2",
    "omch2": "omega_cdm omegach2",
    "omegam": "Omega_m",
    "omegab": "Omega_b",
    "omegac": "Omega_cdm",
    "omegal": "Omega_Lambda",
    "omk": "Omega_k omegak",
    "As": "A_s",
    "logA": "ln10^{10}A_s ln_A_s_1e10",
    "ns": "n_s",
    "nrun": "alpha_s",
    "nrunrun": "beta_s",
    "tau": "tau_reio",
    "zrei": "z_reio zre",
    "w": "w0_fld",
    "wa": "wa_fld",
    "nnu": "Neff N_eff",
    "rdrag": "rs_drag",
    "TCMB": "T_cmb",
    "YHe": "yhe",
    "Alens": "A_L",
    "me_ratio": "varying_me",
    "fde_zc": "fEDE",
    "log10_zc": "log10z_c",
    "theta_i": "thetai_scf",
}
_RENAMED = {theirs: ours for ours, names in _NAMES.items() for theirs in names.split()}
# What one massive species adds to N_eff, at CLASS's default temperature.
_PER_MASSIVE_SPECIES = 1.0132
_RADIATION = ("N_ur", "Neff", "N_eff", "nnu")
_FIELDS = ("prior", "value", "derived", "drop", "periodic", "latex")
CODE_NAMES = frozenset([*_NAMES, "h", "m_ncdm", "N_ur", "mnu", "H0", *_RENAMED])


def is_input(entry: Mapping[str, Any]) -> bool:
    return "prior" in entry or "value" in entry


def formula(entry: Mapping[str, Any]) -> Any:
    """Return the function behind a parameter, if it has one."""
    found = entry.get("value", entry.get("derived"))
    return found if isinstance(found, str) or callable(found) else None


def arguments(function: Any) -> list[str]:
    """List the parameters of a `lambda`. Any other function is left for Cobaya to read."""
    return [each.arg for each in tree.args.args] if (tree := _parsed(function)) else []


def substituted(function: Any, expressions: Mapping[str, str]) -> Any:
    """Put expressions, such as "mnu / 3" or "0.06", in the place of a `lambda`'s arguments."""
    if not (tree := _parsed(function)) or expressions.keys().isdisjoint(arguments(function)):
        return function
    parts = {
        name: ast.parse(expressions.get(name, name), mode="eval").body
        for name in arguments(function)
    }

    class Substitution(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return parts.get(node.id, node)

    names = (
        node.id for part in parts.values() for node in ast.walk(part) if type(node) is ast.Name
    )
    listed = ", ".join(name for name in dict.fromkeys(names) if name != "np")
    return f"lambda {listed}: {ast.unparse(Substitution().visit(tree.body))}"


def body(name: str, entry: Mapping[str, Any]) -> str:
    """Return an expression for an input parameter in terms of what it follows from."""
    tree = _parsed(entry.get("value"))
    return ast.unparse(tree.body) if tree else name


def rewrite(entries: Entries, expressions: Mapping[str, str]) -> None:
    for entry in entries.values():
        for key in entry.keys() & {"value", "derived"}:
            entry[key] = substituted(entry[key], expressions)


def _parsed(function: Any) -> ast.Lambda | None:
    try:
        tree = ast.parse(function.strip(), mode="eval").body if isinstance(function, str) else None
    except (SyntaxError, ValueError):
        raise InputError(f"{function!r:.80} is not a number or a Python function.") from None
    return tree if isinstance(tree, ast.Lambda) else None


def in_our_names(
    params: Mapping[str, Any], settings: dict[str, Any], changes: list[Change]
) -> tuple[Entries, dict[str, str]]:
    """Return the parameters, and each former name as an expression in ours.

    Those that the code's `settings` fix are taken out of these, and count as fixed parameters.
    """
    fixed = {name: settings.pop(name) for name in [*settings] if name in CODE_NAMES}
    species = settings.get("deg_ncdm", 1)
    if isinstance(masses := fixed.get("m_ncdm"), str):
        fixed["m_ncdm"] = sum(map(float, masses.split(",")))
    entries, cosmetic = {}, set()
    for name, given in (fixed | dict(params)).items():
        whole: Any = expand_info_param(given)
        entries[name] = {key: whole[key] for key in _FIELDS if whole.get(key) is not None}
        cosmetic |= whole.keys() - {*_FIELDS}
    if cosmetic:
        told = "these fields of parameters only start a chain, or label it."
        changes.append(Change(Kind.UNUSED, ", ".join(sorted(cosmetic)), told))
    massive = _PER_MASSIVE_SPECIES * settings.get("N_ncdm", 0) * species
    if settings.get("N_ncdm", 0) > 1 and formula(entries.get("m_ncdm", {})):
        raise InputError(
            "params: m_ncdm gives several masses as text, which cannot be translated. Give one "
            "mass, with `N_ncdm: 1` and `deg_ncdm: 3`."
        )
    if massive and not any(is_input(entries.get(name, {})) for name in _RADIATION):
        told = f"N_eff is {N_EFF}. Without N_ur, CLASS has {N_EFF + massive:.3f}."
        changes.append(Change(Kind.REPLACED, "N_ur", told))
    # Ours = scale × theirs + shift.
    maps = {theirs: (ours, 1.0, 0.0) for theirs, ours in _RENAMED.items()}
    maps |= {"h": ("H0", 100, 0), "m_ncdm": ("mnu", species, 0), "N_ur": ("nnu", 1, massive)}
    for theirs in [name for name in entries if name in maps]:
        ours, scale, shift = maps[theirs]
        if is_input(entries[theirs]) and is_input(entries.get(ours, {})):
            continue
        moved = _mapped(entries.pop(theirs), scale, shift)
        if is_input(moved) or ours not in entries:
            entries[ours] = moved
        told = f"{ours} = {_affine(theirs, scale, shift)}, with the same prior."
        told = "under CAMB's names." if (scale, shift) == (1, 0) else told
        changes.append(Change(Kind.TRANSLATED, theirs, told))
    # A function may take a name that only the code computes, such as Neff.
    former = {
        theirs: _affine(ours, 1 / scale, -shift / scale)
        for theirs, (ours, scale, shift) in maps.items()
        if theirs not in entries
    }
    rewrite(entries, former)
    return entries, former


def _affine(name: str, scale: float, shift: float) -> str:
    scaled = name if scale == 1 else f"{scale:.12g} * {name}"
    return scaled if shift == 0 else f"{scaled} + {shift:.12g}"


def _mapped(entry: dict[str, Any], scale: float, shift: float) -> dict[str, Any]:
    """Return the entry of scale × parameter + shift."""
    if (scale, shift) == (1, 0) or not is_input(entry):
        return entry

    def moved(value: float, offset: float = shift) -> float:
        return float(f"{scale * value + offset:.12g}")

    if function := _parsed(entry.get("value")):
        value = _affine(f"({ast.unparse(function.body)})", scale, shift)
        return {"value": f"lambda {', '.join(arguments(entry['value']))}: {value}"}
    if "value" in entry:
        return {"value": moved(entry["value"])}
    prior = entry["prior"]
    prior = dict(prior) if isinstance(prior, Mapping) else {"min": prior[0], "max": prior[1]}
    if prior.keys().isdisjoint({"min", "max"}):
        prior = {"loc": 0, "scale": 1} | prior
    prior |= {key: moved(prior[key]) for key in prior.keys() & {"min", "max", "loc"}}
    return {"prior": prior | {key: moved(prior[key], 0) for key in prior.keys() & {"scale"}}}
