"""The likelihood of black-hole binaries, whose masses stand in for their redshifts."""

from functools import cached_property
from pathlib import Path
from typing import Any

from cobaya_sectors.blocks.spectral_siren import Marginal, SpectralSirenBlock
from cobaya_sectors.data.siren_injections import Thresholds
from cobaya_sectors.data.siren_samples import HDF5, real_event
from cobaya_sectors.data.spectral_siren import gwtc3, own_marginal
from cobaya_sectors.errors import InputError
from cobaya_sectors.options import existing_file, require_flag, require_number
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory.likelihood import BlockLikelihood


class SpectralSirens(BlockLikelihood):
    """GWTC-3's or your own black-hole binaries, with their masses and rate marginalised."""

    events_file: str | Path | None
    injections_file: str | Path | None
    false_alarm_rate: float
    snr: float
    mock: bool

    @cached_property
    def _marginal(self) -> Marginal:
        name = self.get_name()
        require_flag(self.mock, f"{name}: mock")
        if self.events_file is None:
            for key in ("injections_file", *Thresholds._fields, "mock"):
                if getattr(self, key) != self.get_defaults()[key]:
                    raise InputError(f"{name}: {key} needs an events_file. GWTC-3 is built in.")
            return gwtc3()
        if self.injections_file is None:
            raise InputError(f"{name}: events_file needs an injections_file, for the selection.")
        table = existing_file(self.events_file, f"{name}: events_file")
        injections = existing_file(self.injections_file, f"{name}: injections_file")
        limits = (
            float(require_number(getattr(self, key), f"{name}: {key}", above=0))
            for key in Thresholds._fields
        )
        return own_marginal(table, injections, Thresholds(*limits), cosmology((), at_fiducial()))

    def make_block(self, models: tuple[SectorModel, ...]) -> SpectralSirenBlock:
        return SpectralSirenBlock(self._marginal)

    def identity(self) -> dict[str, Any]:
        own, digest = self.events_file is not None, self._marginal.digest
        return {"own": own, "mock": self.mock, "sha256": digest}

    def observations(self) -> dict[str, str]:
        real = filter(None, map(real_event, self._marginal.events))
        labels = [f"the black-hole binaries {self._marginal.digest[:12]}", *real]
        return dict.fromkeys(labels, "List each event once.")

    def notes(self) -> list[str]:
        count = len(self._marginal.events)
        notes = [
            f"GW: the redshifts of {count} black-hole binaries rest on a Power Law + Peak "
            "distribution of masses that does not change with redshift."
        ]
        if self.mock:
            notes.insert(0, f"GW: MOCK DATA ({count} binaries). Every result is a forecast.")
        if self.events_file is None:
            notes.append(
                "GW: GWTC-3's samples are a third party's thinned copy, and its injections were "
                "drawn from a neural network's fit to the detection probability of O3. That fit's "
                "own error is unknown, and not in ln B."
            )
        elif Path(str(self.injections_file)).suffix.lower() in HDF5:
            notes.append(
                f"GW: the events are taken to be all those of the injections' runs with under "
                f"{self.false_alarm_rate:g} false alarms a year, or in O1 and O2 with a "
                f"signal-to-noise ratio over {self.snr:g}."
            )
        return notes
