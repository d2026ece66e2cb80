"""Whole spectra from the builtin engine, for other packages' likelihoods.

Our own likelihoods put a wall around the emulator's range. Others' cannot, so here the spectra go
on linearly past the range. The fit then keeps getting worse as the real one would, and an evidence
run checks that its posterior is inside.

Past the last multipoles of the fits, each spectrum is a fixed one from CAMB, scaled to join on.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.interpolate import CubicSpline

from cobaya_sectors.arrays import Array, Indices
from cobaya_sectors.physics import lensing
from cobaya_sectors.physics.cmb.anomalies import (
    PLACES,
    anomaly_fit,
    depth_factors,
    lensed_by_gravity,
    smoothing_factors,
)
from cobaya_sectors.physics.cmb.emulator import (
    INPUTS,
    LMAX,
    LOW_ELL,
    SPECTRA,
    amplitude,
    component_amplitudes,
    component_errors,
    fitted_emulator,
)
from cobaya_sectors.physics.cmb.gravity import ISW_LMAX, Isw, isw_of
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.growth import SMOOTH, GrowthGrid
from cobaya_sectors.physics.matter import matter_fit

HIGHEST_MULTIPOLE = 10_000
# TT and EE stay above this, as likelihoods take their logarithms and look them up in tables.
_LEAST_POWER = 1e-8


@cache
def _fixed_spectra() -> Array:
    """Returns TT, TE, EE, BB and the potential's, from ℓ = 0."""
    fit = anomaly_fit()
    spline = CubicSpline(fit.far_nodes, fit.far_spectra, axis=1)
    return np.pad(spline(np.arange(2, HIGHEST_MULTIPOLE + 1)), ((0, 0), (2, 0)))


@cache
def _slopes() -> Array:
    """Returns the change of the components along each input, in the middle of the range."""
    fit, steps = fitted_emulator().regression, 1e-3 * np.eye(len(INPUTS))
    return (fit.amplitudes(steps) - fit.amplitudes(-steps)) / 2e-3


@cache
def _isw_rows(isw: Isw) -> Array:
    """Returns the ISW effect's rows at every multipole, with no projection on the components."""
    spline = CubicSpline(fitted_emulator().nodes, isw.rows, axis=2)
    return np.pad(spline(np.arange(2, ISW_LMAX + 1)), ((0, 0), (0, 0), (2, 0)))


def _continued(spectra: Array, fixed: Array, lmax: int) -> Array:
    """Extends (points, spectra, multipoles) to `lmax`. The first spectrum sets the scale."""
    if (last := spectra.shape[-1] - 1) >= lmax:
        return spectra
    scale = spectra[:, :1, last:] / fixed[0, last]
    return np.concatenate([spectra, scale * fixed[:, last + 1 : lmax + 1]], axis=-1)


@dataclass(frozen=True, eq=False)
class Spectra:
    """D_ℓ in μK², and [L(L+1)]² C_L^φφ / 2π, from ℓ = 0 to `lmax`."""

    names: frozenset[str]
    lmax: int
    grid: GrowthGrid = SMOOTH

    @property
    def primary(self) -> bool:
        return not self.names.isdisjoint(SPECTRA)

    @cached_property
    def _components(self) -> Array:
        last = min(self.lmax, LMAX)
        return fitted_emulator().components(np.arange(last + 1))[..., : last + 1].copy()

    @cached_property
    def _anomalies(self) -> list[Array]:
        """These are the rows of T and of S, which need no projection on the components here."""
        fit, ell = anomaly_fit(), np.arange(2, min(self.lmax, LMAX) + 1)
        splines = (CubicSpline(fit.nodes, it, axis=2) for it in (fit.reionisation, fit.smoothing))
        return [np.pad(spline(ell), ((0, 0), (0, 0), (2, 0))) for spline in splines]

    @cached_property
    def potential(self) -> lensing.LensingBands:
        """This has the potential's spectrum at `lensing.MULTIPOLES`."""
        return lensing.LensingBands(2 / np.pi * np.eye(len(lensing.MULTIPOLES)), self.grid)

    @cached_property
    def _to_every_multipole(self) -> Array:
        ell = np.arange(min(self.lmax, lensing.LMAX) + 1)
        return lensing.spline_weights(lensing.MULTIPOLES, ell) * (ell > 1)

    def of(self, cosmology: Cosmology) -> dict[str, Array]:
        """Returns each spectrum as (points, lmax + 1)."""
        found = self._named(self._lensed(cosmology)) if self.primary else {}
        if "pp" in self.names:
            found["pp"] = self._whole_potential(cosmology.observe(self.potential))
        if "bb" in self.names:
            found["bb"] = np.tile(_fixed_spectra()[-2, : self.lmax + 1], (len(found["pp"]), 1))
        return found

    def lensed_errors(self, cosmology: Cosmology, members: Indices) -> dict[str, Array]:
        """Returns the change of TT, TE and EE under one of the emulator's errors at each point."""
        change = component_errors(cosmology)[members, np.arange(len(members))]
        return self._named(np.tensordot(change, self._components[: change.shape[1]], 1))

    def potential_errors(self, cosmology: Cosmology, members: Indices) -> dict[str, Array]:
        """Does the same for the potential, with the errors of the matter spectrum's fit."""
        change = self.potential.limber(cosmology) * matter_fit().limber_errors[members]
        return {"pp": self._whole_potential(self.potential.bands(cosmology, change))}

    def _named(self, lensed: Array) -> dict[str, Array]:
        whole = _continued(lensed, _fixed_spectra()[: len(SPECTRA)], self.lmax)
        return dict(zip(SPECTRA, whole.swapaxes(0, 1), strict=True))

    def _whole_potential(self, at_nodes: Array) -> Array:
        potential = at_nodes @ self._to_every_multipole
        return _continued(potential[:, None], _fixed_spectra()[-1:], self.lmax)[:, 0]

    def _lensed(self, cosmology: Cosmology) -> Array:
        places = cosmology.observe(PLACES)[:, : len(INPUTS)]
        beyond = (places - places.clip(-1, 1)) * amplitude(cosmology)[:, None] @ _slopes()
        amplitudes = cosmology.once(component_amplitudes).copy()
        amplitudes[:, : beyond.shape[1]] += beyond
        if cosmology.gravity is not None:
            plain, amplitudes = amplitudes, lensed_by_gravity(cosmology)
            amplitudes[:, : plain.shape[1]] += plain
        spectra = np.tensordot(amplitudes, self._components[: amplitudes.shape[1]], 1)
        for k, factors in enumerate((depth_factors(cosmology), smoothing_factors(cosmology))):
            if factors is not None:
                spectra += np.tensordot(factors, self._anomalies[k], 1)
        if cosmology.gravity is not None:
            self._add_isw(spectra, cosmology)
        powers = spectra[:, ::2, 2:]
        np.maximum(powers, _LEAST_POWER, out=powers)
        return spectra

    def _add_isw(self, spectra: Array, cosmology: Cosmology) -> None:
        isw, low_ee = isw_of(cosmology), spectra[:, SPECTRA.index("ee"), 2 : LOW_ELL[-1] + 1]
        low_ee *= isw.low_ee_ratio(cosmology)[:, : low_ee.shape[1]]
        rows = _isw_rows(isw)[..., : spectra.shape[-1]]
        spectra[..., : rows.shape[-1]] += np.tensordot(cosmology.once(isw.factors), rows, 1)
