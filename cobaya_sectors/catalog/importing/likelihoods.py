"""The likelihoods of a stock input, as ours where we have the same data or their nearest kin."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cobaya.component import ComponentNotFoundError
from cobaya.input import get_default_info
from cobaya.log import LoggedError

from cobaya_sectors import likelihoods as shipped
from cobaya_sectors.catalog.importing.changes import Change, Kind
from cobaya_sectors.data.bao import DESI_TRACERS
from cobaya_sectors.data.structure import LENSING_RELEASES
from cobaya_sectors.evidence.identity import describe_stock

_SAME = "the same data, normalised, so ln Z moves by a constant and no ln B does."
_SUPERNOVAE = {
    "sn.pantheonplus": "PantheonPlus",
    "sn.pantheonplusshoes": "PantheonPlusSH0ES",
    "sn.union3": "Union3",
    "sn.desdovekie": "DESDovekie",
    "sn.desy5": "DESY5",
}
# The tracers, as Cobaya's names of DR2's and DR1's likelihoods end.
_TRACERS = {
    "BGS": "bgs|bgs_z1",
    "LRG1": "lrg1|lrg_z1",
    "LRG2": "lrg2|lrg_z2",
    "LRG3+ELG1": "lrg3pluselg1|lrgpluselg_z1",
    "ELG2": "elg2|elg_z2",
    "QSO": "qso|qso_z1",
    "Lya": "lya",
}
_DESI = {
    "dr2": r"(?:bao\.desi_dr2|desi_y3_cosmo_bindings\..*\.desi_bao_all)(?:\.desi_bao_(\w+))?",
    "dr1": r"bao\.desi_2024_bao_(\w+)",
}
_HIGH_ELL = r"planck_(2018|npipe)_highl_.*|planck_2020_hillipop\..*"
_LOW_TT, _LOW_EE = r"planck_2018_lowl\.tt.*", r"planck_2018_lowl\.ee.*|planck_2020_lollipop\.lowle"
_ACT, _PLANCK_BELOW_ACT = r"act_dr6_(cmbonly|mflike).*", r".*planckactcut"
_ACT_LENSING = {"act": "act_dr6", "actplanck": "act_planck", "actplanckspt3g": "act_planck_spt"}
_WITH_GROWTH = r"bao\.sdss_(dr16_baoplus_(lrg|elg|qso)|dr12_consensus_(final|full_shape))"
_NEEDS_A_CODE = rf"des_y1\..*|bicep_keck.*|planck_2020_lollipop\..*|{_WITH_GROWTH}"
# Those of Cobaya's that read only the background.
_GEOMETRIC = r"(bao|sn|h0)\..*"
# Options that choose no data.
_PLAIN = {"package_install", "python_path", "variant", "lens_only", "H0_mean", "H0_std"}


@dataclass
class Likelihoods:
    """The translation of a `likelihood` block."""

    given: Mapping[str, Any]
    changes: list[Change]
    # Which of logA, ns and tau the kept likelihoods are taken to read.
    read_by_kept: tuple[str, ...] = ()
    ours: dict[str, Any] = field(default_factory=dict)
    # Other packages' likelihoods that stay as they are.
    kept: dict[str, Any] = field(default_factory=dict)
    # The parameters of those that have gone, each with its owner.
    nuisances: dict[str, str] = field(default_factory=dict)

    def translate(self) -> None:
        for name in self.given:
            steps = (self._bao, self._supernovae, self._constraint, self._spectra, self._lensing)
            if self._kind(name).startswith("cobaya_sectors."):
                self.ours[name.removeprefix("cobaya_sectors.likelihoods.")] = self.given[name]
                self.changes.append(Change(Kind.KEPT, name, "ours already."))
            elif self._matches(_NEEDS_A_CODE, name) and not self._matches(_LOW_EE, name):
                told = "the builtin engine cannot feed it. To use it, list it and set `engine`."
                self._note(Kind.LEFT_OUT, name, told)
            elif not any(step(name) for step in steps):
                self.kept[name] = self.given[name]
                told = "as it is. Unless it has `batch_logp`, runs go point by point, far slower."
                self.changes.append(Change(Kind.KEPT, name, told))
        if self.adds_tau:
            self.changes.append(Change(Kind.ADDED, "tau", "ACTDR6 brings a constraint on it."))

    @property
    def adds_tau(self) -> bool:
        """Tell whether ours measure τ at low ℓ, where the input's do not."""
        return self._any(_ACT) and not self._any(_LOW_EE)

    @property
    def may_read_spectra(self) -> bool:
        """Tell whether a kept likelihood may ask for the CMB's spectra or σ8."""
        return not all(self._matches(_GEOMETRIC, name) for name in self.kept)

    @property
    def primordial(self) -> set[str]:
        """Tell which of logA, ns and tau the likelihoods read."""
        if self.ours.keys() & {"Planck2018", "ACTDR6"}:
            return {"logA", "ns", "tau"}
        return {"logA", "ns"} if self.fit_structure else set()

    @property
    def fit_structure(self) -> bool:
        return bool(self.ours.keys() & {"CMBLensing", "Growth"})

    def _bao(self, name: str) -> bool:
        for release, pattern in _DESI.items():
            if not (match := self._matches(pattern, name)) or self._altered(name):
                continue
            part = match[1] or "all"
            held = [each for each, ends in _TRACERS.items() if re.fullmatch(f"all|{ends}", part)]
            blank = {"release": release, "variables": "linear", "exclude": [*DESI_TRACERS[release]]}
            options = self.ours.get("DESIBAO", blank)
            if held and options["release"] == release and {*held} <= {*options.get("exclude", ())}:
                left = [each for each in options.pop("exclude") if each not in held]
                self.ours["DESIBAO"] = options | ({"exclude": left} if left else {})
                return self._note(Kind.TRANSLATED, name, f"DESIBAO, {_SAME}")
        return False

    def _supernovae(self, name: str) -> bool:
        ours = _SUPERNOVAE.get(self._kind(name))
        if ours not in shipped.__all__ or self._altered(name):
            return False
        self.ours[str(ours)] = None
        prior = "The magnitude's prior is N(0, 1 mag²) in place of a flat one."
        return self._note(Kind.TRANSLATED, name, f"{ours}, {_SAME} {prior}")

    def _constraint(self, name: str) -> bool:
        options = _defaults(self._kind(name, False)) | self._options(name)
        if self._matches(r"h0\..*", name) and {"H0_mean", "H0_std"} <= options.keys():
            mean, error = {"H0": options["H0_mean"]}, {"H0": options["H0_std"]}
            self.ours[name.replace(".", "_")] = {
                "class": "Constraints",
                "mean": mean,
                "error": error,
            }
            return self._note(Kind.TRANSLATED, name, f"Constraints, {_SAME}")
        if self._matches(r"desi_y3_cosmo_bindings\..*\.cmb_standard_compression_pr4", name):
            if (inputs := options.get("input_params")) and len(inputs) != 3:
                return False
            self.ours["CompressedCMB"] = {"release": "desi_dr2"}
            return self._note(Kind.TRANSLATED, name, f"CompressedCMB, {_SAME}")
        if self._matches(r"desi_y3_cosmo_bindings\..*\.schoneberg2024(_fixed_nnu)?", name):
            self.ours["BBN"] = {"class": "Constraints", "release": "bbn_2024"}
            told = (
                "ombh2 = 0.02218 ± 0.00055 (arXiv:2401.15054), which holds at N_eff = 3.044 only."
            )
            return self._note(Kind.REPLACED, name, told)
        return False

    def _spectra(self, name: str) -> bool:
        """Several of Cobaya's likelihoods make one of ours. Low ℓ alone has none."""
        parts = "|".join([_HIGH_ELL, _LOW_TT, _LOW_EE, _ACT, _PLANCK_BELOW_ACT])
        if not (self._matches(parts, name) and self._any(f"{_HIGH_ELL}|{_ACT}")):
            return False
        if self._any(_ACT):
            with_planck = self._any(f"{_HIGH_ELL}|{_PLANCK_BELOW_ACT}")
            self.ours["ACTDR6"] = {"with_planck": with_planck}
            rest = "Planck's plik_lite below ACT, and its low-ℓ TT and 2018 EE"
            rest = rest if with_planck else "a Gaussian in τ for low ℓ"
            return self._note(Kind.REPLACED, name, f"ACTDR6: its CMB-only spectra, with {rest}.")
        low_ee = "sroll2" if self._any(".*sroll2") else self._any(_LOW_EE) and "planck_2018"
        self.ours["Planck2018"] = {"low_ell_tt": self._any(_LOW_TT), "low_ell_ee": low_ee}
        if self._matches(r"planck_2018_lowl\.ee.*|.*plik\.ttteee_lite.*", name):
            return self._note(Kind.TRANSLATED, name, f"Planck2018, {_SAME}")
        if self._matches(_LOW_TT, name):
            told = "its compression to two log-normal bins, in Planck2018."
        elif self._matches(_LOW_EE, name):
            told = "other data: the low-ℓ EE of Planck 2018, which prefers a lower τ."
        elif self._matches(r".*plik\.ttteee.*", name):
            told = "Planck2018's plik_lite, the same spectra with the foregrounds marginalised."
        else:
            told = "other data: Planck2018's plik_lite TT, TE and EE. Expect shifts of about 1σ."
        return self._note(Kind.REPLACED, name, told)

    def _lensing(self, name: str) -> bool:
        if self._matches(r"planck_2018_lensing\..*", name):
            release, same = "planck_2018", True
        elif self._matches("planckpr4lensing.*", name):
            release, same = "planck_2018", False
        elif self._matches(r"act_dr6_(spt_)?lenslike.*", name):
            variant = str(self._options(name).get("variant", "act_baseline"))
            data, _, multipoles = variant.rpartition("_")
            same = multipoles == "baseline" and _ACT_LENSING.get(data) in LENSING_RELEASES
            release = _ACT_LENSING.get(data, "")
            release = release if release in LENSING_RELEASES else "act_planck"
        else:
            return False
        if "CMBLensing" in self.ours:
            return self._note(Kind.LEFT_OUT, name, "a second reconstruction of the CMB's lensing.")
        self.ours["CMBLensing"] = {"release": release}
        ours = f"CMBLensing's release {release}"
        if not same:
            return self._note(Kind.REPLACED, name, f"other data: {ours}.")
        corrections = "It is corrected beside the spectra, and CMB-marginalised without them."
        return self._note(Kind.TRANSLATED, name, f"{ours}, {_SAME} {corrections}")

    def _note(self, kind: Kind, name: str, effect: str) -> bool:
        """List a likelihood that has gone, with any options of its own that went with it."""
        self.changes.append(Change(kind, name, effect))
        if kind != Kind.LEFT_OUT and (options := self._own_options(name)):
            told = f"options of {name}, whose counterpart does not have them."
            self.changes.append(Change(Kind.LEFT_OUT, ", ".join(options), told))
        own = [*(_defaults(self._kind(name, False)).get("params") or ())]
        own += [*(self._options(name).get("params") or ())]
        own += self._options(name).get("input_params") or ()
        self.nuisances |= dict.fromkeys(own, name)
        return True

    def _altered(self, name: str) -> bool:
        """Tell whether one of Cobaya's own likelihoods has been given other data or settings."""
        return bool(_defaults(self._kind(name, False)) and self._own_options(name))

    def _own_options(self, name: str) -> list[str]:
        """List the options that differ from the likelihood's defaults, and so may change it."""
        given = describe_stock(name, self._options(name))["options"]
        usual = describe_stock(name, _defaults(self._kind(name, False)))["options"]
        return [key for key in given if key not in _PLAIN and given[key] != usual.get(key)]

    def _options(self, name: str) -> dict[str, Any]:
        entry = self.given[name]
        return dict(entry) if isinstance(entry, Mapping) else {"external": entry} if entry else {}

    def _kind(self, name: str, lowercase: bool = True) -> str:
        options = self._options(name)
        kind = "" if "external" in options else str(options.get("class") or name)
        kind = kind.removeprefix("cobaya.likelihoods.")
        return kind.lower() if lowercase else kind

    def _matches(self, pattern: str, name: str) -> re.Match[str] | None:
        return re.fullmatch(pattern, self._kind(name))

    def _any(self, pattern: str) -> bool:
        return any(self._matches(pattern, name) for name in self.given)


def _defaults(kind: str) -> dict[str, Any]:
    """Return the default options of a likelihood, or none if its package is not installed."""
    with suppress(ComponentNotFoundError, LoggedError):
        return dict(get_default_info(kind, "likelihood") or {}) if kind else {}
    return {}
