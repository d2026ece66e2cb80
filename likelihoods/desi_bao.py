"""DESI's baryon acoustic oscillations."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from cobaya_sectors.likelihoods.bao import BAOLikelihood

from cobaya_sectors.data.bao import DESI_TRACERS, BAOData, desi_summary, read_bao, with_rows_of
from cobaya_sectors.data.releases import RELEASES, Release
from cobaya_sectors.errors import InputError
from cobaya_sectors.options import require_choice
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory.components import InstallsRelease
from cobaya_sectors.theory.likelihood import Variant

# A tracer's effective redshift moves by less than this between releases.
_SAME_TRACER = 0.02
_BROADBAND = "alcock_paczynski"
# The forms of the likelihood that the robustness table tries: `part`, `variables`, and in words.
_FORMS = {
    "joint": ("joint", "log", "BAO as one Gaussian in the logarithms of shape and scale"),
    "factorised": ("factorised", "log", "BAO with shape and scale taken as independent"),
    "linear": ("joint", "linear", "BAO as DESI's own Gaussian in distances, not their logarithms"),
}


class DESIBAO(InstallsRelease, BAOLikelihood):
    """DESI DR2 or DR1 BAO, as a normalised Gaussian in shape ln(D_M/D_H) and scale ln(D_V/r_d)."""

    _copied_in = ("cobaya.likelihoods.bao.desi",)
    release: str
    exclude: list[str] | str | None
    source: str
    # It has no default in YAML, as Cobaya resumes no run whose list of options has changed.
    lya: str | None

    @classmethod
    def release_for(cls, options: Mapping[str, Any]) -> Release:
        release = require_choice(options["release"], DESI_TRACERS, "DESIBAO: release")
        return RELEASES[f"desi_{release}"]

    def initialize(self) -> None:
        name = self.get_name()
        self._tracers = DESI_TRACERS[require_choice(self.release, DESI_TRACERS, f"{name}: release")]
        require_choice(self.source, ("summary", "release"), f"{name}: source")
        forest = getattr(self, "lya", None) or "bao"
        self._broadband = require_choice(forest, ("bao", _BROADBAND), f"{name}: lya") != "bao"
        if self._broadband and self.release != "dr2":
            raise InputError(f"{name}: `lya: {_BROADBAND}` is a result of `release: dr2`.")
        listed = self.exclude if isinstance(self.exclude, list) else [self.exclude]
        self._excluded = sorted(
            require_choice(tracer, self._tracers, f"{name}: exclude")
            for tracer in listed
            if tracer is not None
        )
        super().initialize()

    @cached_property
    def _data(self) -> BAOData:
        if self.source == "summary":
            data = desi_summary(self.release)
        else:
            files = self.release_files(["table", "covariance"])
            data = read_bao(files["table"], files["covariance"])
        return with_rows_of(data, desi_summary("dr2_lya"), "lya") if self._broadband else data

    def _left_out(self) -> list[float]:
        return [self._tracers[name] for name in self._excluded]

    def variants(self, models: Sequence[SectorModel]) -> Iterator[Variant]:
        yield from super().variants(models)
        for tracer in self._tracers:
            used = f"DESI's {tracer}" in self.observations()
            without = {"exclude": [*self._excluded, tracer]} if used else {}
            yield Variant("BAO", f"no {tracer}", without, description=f"BAO without {tracer}")
        if self.part in ("shape", "scale"):
            yield Variant("BAO", "joint")
            yield Variant("BAO", "factorised", skipped="only shape or only scale is used")
            return
        for name, (part, variables, words) in _FORMS.items():
            yield Variant("BAO", name, {"part": part, "variables": variables}, description=words)

    def identity(self) -> dict[str, Any]:
        forest = {"lya": _BROADBAND} if self._broadband else {}
        return {"release": self.release, "exclude": self._excluded, **forest, **super().identity()}

    def notes(self) -> list[str]:
        if not self._broadband or "Lya" in self._excluded:
            return super().notes()
        quoted = (
            "The Lyman-α rows are DESI's Alcock-Paczynski result as third parties quote it. Check "
            "them against arXiv:2607.27410 before you publish."
        )
        return [*super().notes(), quoted]

    def observations(self) -> dict[str, str]:
        advice = (
            "List DESIBAO once: `part: joint` keeps the covariance of shape and scale, "
            "`part: factorised` drops it on purpose, and DR2 contains DR1."
        )
        used = self._measurements.z
        tracers = {f"DESI's {name}": advice for name, z in self._tracers.items() if z in used}
        return tracers | super().observations()

    def held_by(self, other: Any) -> bool:
        if not super().held_by(other):
            return False
        gaps = np.subtract.outer(np.asarray(other.data["z"]), self._measurements.z)
        return bool((np.abs(gaps) < _SAME_TRACER).any())
