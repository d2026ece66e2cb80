"""The BibTeX entries of our likelihoods, by the releases that their options select."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from cobaya_sectors.data.constraints import ABSOLUTE_MAGNITUDES, CONSTRAINTS

_ENTRY = re.compile(r"^@\w+\s*\{\s*([^,\s]+)\s*,.*?(?=^@|^%|\Z)", re.MULTILINE | re.DOTALL)
_PLANCK, _ACT = ["Aghanim:2019ame", "planck-low-py"], ["ACT:DR6spectra", "candl"]
_ACT_LENSING = ["ACT:2023dou", "ACT:2023kun"]
_FOREST = ("DESI:2025zpo", "DESI:2026lya")
_BY_RELEASE = {
    "DESIBAO": {"dr2": ["DESI:2025zgx", "DESI:2025zpo"], "dr1": ["DESI:2024mwx"]},
    "Growth": {"desi_dr1": ["DESI:2024jxi"], "sdss": ["Alam:2020sor"]},
    "Chronometers": {"favale_2023": ["Favale:2023lnp", "Moresco:2020fbm"]},
    "CMBLensing": {
        "act_planck": [*_ACT_LENSING, "Carron:2022eyg"],
        "act_planck_spt": [*_ACT_LENSING, "Carron:2022eyg", "SPT-3G:2024atg", "Qu:2025joint"],
        "act_dr6": _ACT_LENSING,
        "planck_2018": ["Aghanim:2018oex"],
    },
    "CompressedCMB": {
        "planck_pr4": ["Lemos:2023xhs"],
        "desi_dr2": ["Lemos:2023xhs", "DESI:2025zgx"],
        "planck_2018": _PLANCK,
        "act_dr6": _ACT,
    },
}


def entries_in(text: str) -> dict[str, str]:
    return {entry[1]: entry[0].strip() for entry in _ENTRY.finditer(text)}


def references(name: str, options: Mapping[str, Any]) -> str | None:
    """Return BibTeX for our likelihood `name`, or None if there is no such likelihood.

    `options` are those of an input with the defaults filled in, or those that a run recorded.
    `borrowed: False` among them says that no survey modes of Pantheon+ were used.
    """
    texts = _texts()
    # A user's class may have the name of one of ours, but its run records `options`.
    if name not in texts or "options" in options:
        return None
    entries = entries_in("".join(texts.values()))
    keys = _keys(name, options, list(entries_in(texts[name])))
    return "\n".join(entries[key] for key in keys) or "% Cite the source of your own data."


@cache
def _texts() -> dict[str, str]:
    return {
        file.name.removesuffix(".bibtex"): file.read_text(encoding="utf-8")
        for file in files("cobaya_sectors.likelihoods").iterdir()
        if file.name.endswith(".bibtex")
    }


def _keys(name: str, options: Mapping[str, Any], listed: list[str]) -> list[str]:
    if name in _BY_RELEASE:
        keys = _BY_RELEASE[name].get(str(options.get("release")), listed)
        if options.get("corrected") and options["release"] != "planck_2018":
            keys = [*keys, "candl"]
        if options.get("lya") == "alcock_paczynski":
            keys = [*keys, "DESI:2026lya"]
        unused = _FOREST if "Lya" in (options.get("exclude") or ()) else ()
        return [key for key in keys if key not in unused]
    if name == "Constraints":
        published = CONSTRAINTS.get(str(options.get("release")))
        return [published.reference] if published else ["cobaya-sectors"]
    if measured := ABSOLUTE_MAGNITUDES.get(str(options.get("M_B"))):
        return [*listed, measured.reference]
    if name == "ACTDR6":
        return listed + (_PLANCK if options.get("with_planck", options.get("planck")) else [])
    if name == "Planck2018":
        used = {
            "planck-low-py": options.get("low_ell_tt", options.get("low_tt", True)),
            "Pagano:2019tci": options.get("low_ell_ee", options.get("low_ee")) == "sroll2",
        }
        return [key for key in listed if used.get(key, True)]
    if name in ("Supernovae", "Union3", "Union3_1"):
        has_modes = options.get("stat_covariance_file") or options.get("systematics_only")
        borrows = options.get("borrowed", not has_modes)
        return [key for key in listed if borrows or key != "Brout2022"]
    if name == "SpectralSirens" and (options.get("events_file") or options.get("own")):
        return []
    if name == "Sirens":
        from cobaya_sectors.data.siren import gw170817

        builtin = list(gw170817().hashes)
        if options.get("data_file") or options.get("sha256", builtin) != builtin:
            return []
    return listed
