"""The likelihood of bright sirens."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_sectors.blocks.siren import SirenBlock, nodes_for
from cobaya_sectors.data.siren import SirenData, check_selection, check_units, gw170817, load_sirens
from cobaya_sectors.data.siren_samples import real_event
from cobaya_sectors.errors import InputError
from cobaya_sectors.options import existing_file, require_choice, require_flag, require_number
from cobaya_sectors.physics.sectors import EXPANSION, PROPAGATION
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.sectors.registry import MODELS
from cobaya_sectors.theory.likelihood import BlockLikelihood

_FIDUCIAL = cosmology((), at_fiducial())
# A user's model may be sharper than ours, so it gets this many times the nodes.
_FINER = 6
# Sirens say next to nothing if a friction of order one moves them by fewer standard deviations.
_UNINFORMATIVE = 0.3


class Sirens(BlockLikelihood):
    """GW170817 or your own bright sirens, with peculiar velocities and selection."""

    data_file: str | Path | None
    velocity_error: float
    selection: str
    max_distance: float | None
    evolution: float
    mock: bool

    def initialize(self) -> None:
        name = self.get_name()
        require_choice(self.selection, ("distance", "none"), f"{name}: selection")
        require_number(self.evolution, f"{name}: evolution", above=-10, at_most=10)
        if require_number(self.velocity_error, f"{name}: velocity_error", at_most=10_000) < 0:
            raise InputError(f"{name}: velocity_error must be at least 0 km/s.")
        require_flag(self.mock, f"{name}: mock")
        for key in ("mock", "velocity_error"):
            if self.data_file is None and getattr(self, key) != self.get_defaults()[key]:
                raise InputError(f"{name}: {key} needs a data_file. GW170817 is built in as it is.")
        super().initialize()

    @cached_property
    def _data(self) -> SirenData:
        if self.data_file is None:
            return gw170817()
        path = existing_file(self.data_file, f"{self.get_name()}: data_file")
        return load_sirens(path, float(self.velocity_error), _FIDUCIAL)

    @cached_property
    def _threshold(self) -> float | None:
        """Return the threshold of detection in ln(d/Mpc), or None if selection is ignored."""
        where, measured = f"{self.get_name()}: max_distance", self._data.events.measured
        if self.selection == "none":
            if self.max_distance is not None:
                raise InputError(f"{where} has no meaning with `selection: none`.")
            return None
        if self.max_distance is None:
            # The farthest of N events falls short of the threshold by this much on average.
            return float(measured.max() + 1 / (3 * len(measured)))
        threshold = float(np.log(require_number(self.max_distance, where, above=0)))
        if measured.max() > threshold + 1e-9:
            raise InputError(
                f"{where} is {self.max_distance:g} Mpc, but siren {measured.argmax() + 1} is "
                f"measured at {np.exp(measured.max()):.5g} Mpc. Remove the events beyond it."
            )
        return threshold

    def make_block(self, models: tuple[SectorModel, ...]) -> SirenBlock:
        seen = {EXPANSION.name, PROPAGATION.name}
        sharp = any(each.name not in MODELS and seen & each.covers for each in models)
        where = str(self.data_file or self.get_name())
        return _block(self._data, self._threshold, self.evolution, _FINER if sharp else 1, where)

    def identity(self) -> dict[str, Any]:
        keys = "velocity_error", "selection", "max_distance", "evolution", "mock"
        return {key: getattr(self, key) for key in keys} | {"sha256": list(self._data.hashes)}

    def observations(self) -> dict[str, str]:
        real = filter(None, map(real_event, self._data.names))
        labels = [f"the siren table {self._data.hashes[0][:12]}", *real]
        return dict.fromkeys(labels, "List each event once.")

    def notes(self) -> list[str]:
        events, notes = self._data.events, []
        sirens = "one siren" if len(events) == 1 else f"{len(events):,} sirens"
        if self.mock:
            notes.append(f"GW: MOCK DATA ({sirens}, simulated). Every result is a forecast.")
        if np.linalg.norm(np.log1p(events.z) / events.total_error) < _UNINFORMATIVE:
            z = events.z.max()
            notes.append(
                f"GW: {sirens} within z = {z:.2g} can say almost nothing about propagation. Its "
                f"effect builds up with distance: a friction of order one changes d_GW by {z:.0%} "
                f"there, against an error of {np.sum(events.total_error**-2) ** -0.5:.0%}. "
                "Without other sirens, ln B_GW is near 0 and P_GW near its prior, which is no "
                "evidence for or against."
            )
        if self._threshold is None:
            notes.append(
                "GW: selection is ignored, which biases H0 and d_GW unless the sirens were chosen "
                "by redshift alone."
            )
        elif self.max_distance is None and self.data_file is not None:
            notes.append(
                f"GW: the sirens are taken to be all those measured within "
                f"{np.exp(self._threshold):,.0f} Mpc, just beyond the farthest. Set max_distance "
                "if you know the threshold."
            )
        notes += self._data.notes
        if self._data.unread:
            notes.append(f"Siren columns that were not read: {', '.join(self._data.unread)}.")
        return notes


@lru_cache(maxsize=16)
def _block(
    data: SirenData, threshold: float | None, evolution: float, fineness: int, where: str
) -> SirenBlock:
    check_units(data.events, _FIDUCIAL, where)
    nodes = nodes_for(data.events, threshold, evolution, _FIDUCIAL, fineness)
    block = SirenBlock(data.events, threshold, nodes)
    check_selection(block, where)
    return block
