"""Cobaya's `Cl` on the builtin engine, and what it takes to trust another package's use of it."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from cobaya.model import as_requirement_list
from cobaya.theory import Theory

from cobaya_sectors.arrays import Array
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.cmb.anomalies import PLACES, furthest_outside
from cobaya_sectors.physics.cmb.emulator import SPECTRA
from cobaya_sectors.physics.cmb.spectra import HIGHEST_MULTIPOLE, Spectra
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.densities import T_CMB
from cobaya_sectors.physics.growth import GrowthGrid

CL = "Cl"
# What each of Cobaya's units makes of μK².
_UNITS = {"FIRASmuK2": 1.0, "muK2": 1.0, "FIRASK2": 1e-12, "K2": 1e-12, "1": 1e-12 / T_CMB**2}
_USE_A_CODE = "Use `engine: camb` or `engine: classy`."


def spectra_asked(component: Theory) -> dict[str, int]:
    """Return the highest multipole of each spectrum that a component requires."""
    return {
        name.lower(): int(lmax)
        for each in as_requirement_list(component.get_requirements() or [])
        if each.name == CL
        for name, lmax in (each.options or {}).items()
    }


def require_emulated(component: Theory) -> None:
    """Refuse a component that asks for spectra which the builtin engine lacks."""
    asked = spectra_asked(component)
    # BB is a fixed spectrum, which is close enough only to correct a lensing reconstruction.
    offered = {*SPECTRA, "pp", "bb"} if "pp" in asked else set(SPECTRA)
    if lacking := sorted(asked.keys() - offered):
        raise InputError(
            f"{component.get_name()} needs the spectrum {lacking[0].upper()}, but the builtin "
            f"engine has only TT, TE, EE and the lensing potential. {_USE_A_CODE}"
        )
    if (highest := max(asked.values(), default=0)) > HIGHEST_MULTIPOLE:
        raise InputError(
            f"{component.get_name()} needs spectra up to ℓ = {highest}, but those of the "
            f"builtin engine end at {HIGHEST_MULTIPOLE}. {_USE_A_CODE}"
        )


class RangeWatch:
    """Only an evidence run can tell whether its posterior is in range. Others are warned."""

    def __init__(self, log: logging.Logger) -> None:
        self._log, self._calls, self._outside = log, 0, 0

    def note(self, places: Array) -> None:
        self._calls += 1
        if name := furthest_outside(places):
            self._outside += 1
            if np.log10(self._outside).is_integer():
                self._log.warning(
                    "%d of %d points were outside the CMB emulator's range, the last in %s, and "
                    "ln L is not to be trusted there. That is harmless far from the posterior. If "
                    "it goes on once the sampler has settled, use `engine: camb`.",
                    self._outside,
                    self._calls,
                    name,
                )


class ProvidedSpectra:
    """The spectra of a Cobaya model's current point, in the form that Cobaya's CAMB gives them."""

    def __init__(self, asked: Mapping[str, int], grid: GrowthGrid, log: logging.Logger) -> None:
        self.spectra = spectra = Spectra(frozenset(asked), int(max(2, *asked.values())), grid)
        self._watch = RangeWatch(log)
        self._served: Mapping[str, Array] | None = None
        self._ell = ell = np.arange(spectra.lmax + 1)
        self._to_plain = 2 * np.pi / np.maximum(ell * (ell + 1.0), 1)

    @property
    def inputs(self) -> tuple[str, ...]:
        return PLACES.inputs if self.spectra.primary else self.spectra.potential.inputs

    def at(self, cosmology: Cosmology) -> dict[str, Array]:
        """Return the spectra of one point."""
        with np.errstate(all="ignore"):
            found = self.spectra.of(cosmology)
        if self.spectra.primary:
            self._watch.note(cosmology.observe(PLACES))
        return {name: rows[0] for name, rows in found.items()}

    @contextmanager
    def serving(self, spectra: Mapping[str, Array]) -> Iterator[None]:
        """Give these in place of the current point's, to likelihoods that are called directly."""
        self._served = spectra
        try:
            yield
        finally:
            self._served = None

    def get(self, current: Callable[[], Any], ell_factor: bool, units: str) -> dict[str, Array]:
        """`current` returns the current point's spectra."""
        if units not in _UNITS:
            raise InputError(f"get_Cl: units must be one of {', '.join(_UNITS)}, not {units!r}.")
        found: dict[str, Any] = {"ell": self._ell.copy()}
        for name, power in (self._served or current()).items():
            if name == "pp":
                found[name] = power * (1.0 if ell_factor else self._to_plain**2 / (2 * np.pi))
            else:
                found[name] = power * (_UNITS[units] * (1.0 if ell_factor else self._to_plain))
        return found | ({"et": found["te"]} if "te" in found else {})
