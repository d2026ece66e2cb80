"""Our likelihoods' data in words, by the options that a run records of them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cobaya_sectors.data.constraints import CONSTRAINTS


class Described(NamedTuple):
    # Short enough for a sentence that names all the data.
    title: str
    text: str = ""


_PREFIX = "cobaya_sectors.likelihoods."
_BAO = "baryon acoustic oscillations of galaxies, quasars and the Lyman-α forest"
_COMPRESSED = "the acoustic scale and the physical densities from {}, without the spectra"
_LENSING = "the power spectrum of the lensing potential, reconstructed from the maps of {}"
# By class, and then by the option `release`.
_DATA: dict[str, Mapping[str | None, tuple[str, str]]] = {
    "DESIBAO": {"dr2": ("DESI DR2 BAO", _BAO), "dr1": ("DESI DR1 BAO", _BAO)},
    "DESY6BAO": {None: ("DES Y6 BAO", "the angular scale of baryon oscillations at z = 0.85")},
    "Chronometers": {None: ("cosmic chronometers", "H(z) from the ages of passive galaxies")},
    "Planck2018": {
        None: ("Planck 2018 spectra", "the CMB's TT, TE and EE spectra: plik_lite, and low ℓ")
    },
    "ACTDR6": {None: ("ACT DR6 spectra", "the CMB's TT, TE and EE spectra, without foregrounds")},
    "CompressedCMB": {
        "planck_pr4": ("compressed Planck PR4", _COMPRESSED.format("Planck PR4")),
        "desi_dr2": (
            "DESI's compressed CMB",
            _COMPRESSED.format("Planck PR4, as DESI quotes them"),
        ),
        "planck_2018": ("compressed Planck 2018", _COMPRESSED.format("Planck 2018")),
        "act_dr6": ("compressed ACT DR6", _COMPRESSED.format("ACT DR6")),
    },
    "CMBLensing": {
        "act_planck": ("ACT + Planck lensing", _LENSING.format("ACT DR6 and Planck PR4")),
        "act_planck_spt": (
            "ACT + Planck + SPT lensing",
            _LENSING.format("ACT DR6, Planck PR4 and SPT-3G"),
        ),
        "act_dr6": ("ACT DR6 lensing", _LENSING.format("ACT DR6")),
        "planck_2018": ("Planck 2018 lensing", _LENSING.format("Planck 2018")),
    },
    "Growth": {
        "desi_dr1": ("DESI DR1 growth rates", "fσ8 from redshift-space distortions"),
        "sdss": ("SDSS growth rates", "fσ8 from redshift-space distortions"),
    },
    "KiDSLegacy": {
        None: ("KiDS-Legacy shear", "the weak lensing of galaxies in six bins of redshift")
    },
    "PantheonPlus": {None: ("Pantheon+", "distances to type Ia supernovae of many surveys")},
    "Union3": {None: ("Union3", "distances to type Ia supernovae, at 22 nodes in redshift")},
    "PantheonPlusSH0ES": {
        None: ("Pantheon+ with SH0ES", "distances to type Ia supernovae, calibrated by Cepheids")
    },
    "Union3_1": {None: ("Union3.1", "Union3's supernovae, with consistent masses of their hosts")},
    "DESDovekie": {
        None: ("DES-Dovekie", "distances to DES's and nearby type Ia supernovae, recalibrated")
    },
    "DESY5": {None: ("DES Y5", "distances to DES's and nearby type Ia supernovae, as of 2024")},
    "Supernovae": {None: ("", "the study's own table of distances to supernovae")},
    "BAO": {None: ("", "the study's own measurements of baryon acoustic oscillations")},
    "Sirens": {None: ("bright sirens", "gravitational-wave distances to hosts of known redshift")},
    "SpectralSirens": {
        None: ("spectral sirens", "black-hole binaries, whose masses stand in for their redshifts")
    },
}


def described(name: str, identity: Mapping[str, Any]) -> Described:
    """Put a run's likelihood in words. One that is not ours keeps the name that its user gave."""
    kind, name = str(identity.get("class", name)), name.removeprefix(_PREFIX)
    if kind == "Constraints" and "cov" in identity:
        values = (
            f"{parameter} = {mean:g} ± {identity['cov'][k][k] ** 0.5:g}"
            for k, (parameter, mean) in enumerate(identity["mean"])
        )
        if published := CONSTRAINTS.get(str(identity.get("release"))):
            return Described(published.title, f"the published {', '.join(values)}")
        return Described(", ".join(values), "a Gaussian constraint")
    # A user's class may have the name of one of ours, but its run records `options`.
    releases = {} if "options" in identity else _DATA.get(kind, {})
    title, text = releases.get(None) or releases.get(str(identity.get("release"))) or ("", "")
    cuts = ", ".join(_departures(kind, identity)) if title else ""
    return Described(f"{title} ({cuts})" if cuts else title or name, text)


def forecast_notice(likelihoods: Mapping[str, Any]) -> str | None:
    """Say that a run's `likelihoods` hold predicted data, if they do. Every output shows this."""
    made = {
        name.removeprefix(_PREFIX): identity["forecast"]
        for name, identity in likelihoods.items()
        if isinstance(identity, Mapping) and "forecast" in identity
    }
    if not made:
        return None
    scales = {name: f"×{each['errors']:g}" for name, each in made.items()}
    listed = ", ".join(f"{scale} for {name}" for name, scale in scales.items() if scale != "×1")
    errors = listed if len(common := set(scales.values())) > 1 else common.pop()
    model = next(iter(made.values()))["model"]
    return f"FORECAST, not real data: the noiseless prediction of {model}, with errors {errors}."


def _departures(kind: str, identity: Mapping[str, Any]) -> list[str]:
    """Word the options that change which data are used."""
    z_min, z_max, part = (identity.get(key) for key in ("z_min", "z_max", "part"))
    found = [
        identity.get("mock") and ("forecast" if "forecast" in identity else "mock"),
        kind == "ACTDR6" and identity.get("planck") and "with Planck 2018",
        {"sroll2": "SRoll2", False: "no low-ℓ EE"}.get(identity.get("low_ee", "")),
        part in ("shape", "scale") and f"{part} only",
        identity.get("lya") and "with the forest's Alcock-Paczynski effect",
        (given := identity.get("absolute_magnitude")) and "M_B = {:g} ± {:g}".format(*given),
        identity.get("nonlinear") == "cut" and "linear scales only",
        z_min is not None and f"z > {z_min}",
        z_max is not None and f"z ≤ {z_max}",
        *(f"no {tracer}" for tracer in identity.get("exclude") or ()),
    ]
    return [each for each in found if each]
