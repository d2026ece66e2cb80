"""Found injections, from LIGO/Virgo/KAGRA's sensitivity files or from a table.

The HDF5 files give a density in source-frame masses, redshift and Cartesian spins. It becomes one
in detector-frame masses and distance, for spins that follow the prior of the events' samples:
isotropic, and uniform in size.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.blocks.siren_population import Draws
from cobaya_sectors.data.siren_samples import DISTANCE, HDF5
from cobaya_sectors.errors import InputError
from cobaya_sectors.files.tables import read_table
from cobaya_sectors.files.text import unreadable
from cobaya_sectors.physics.densities import SPEED_OF_LIGHT

# In the detector's frame.
MASSES = {
    "m1": ("mass_1", "m1_detector_frame_Msun", "m1_det"),
    "m2": ("mass_2", "m2_detector_frame_Msun", "m2_det"),
}
_TABLE = {**MASSES, "distance": DISTANCE, "density": ("p_draw",)}
_LOG_DENSITY = (
    "lnpdraw_mass1_source_mass2_source_redshift_spin1x_spin1y_spin1z_spin2x_spin2y_spin2z"
)
_SEMIANALYTIC = "semianalytic_observed_phase_maximized_snr_net"
# The files' own cosmology, and the share by which their distances may differ from its.
_H0, _OMEGAM, _TOLERANCE = 67.9, 0.3065, 0.01
_Z = np.linspace(0, 10, 10_001)
_HUBBLE = SPEED_OF_LIGHT / _H0 / np.sqrt(_OMEGAM * (1 + _Z) ** 3 + 1 - _OMEGAM)
_COMOVING = cumulative_trapezoid(_HUBBLE, _Z, initial=0)
_LUMINOSITY = (1 + _Z) * _COMOVING


class Thresholds(NamedTuple):
    # A year.
    false_alarm_rate: float
    # For the runs that have no searches' results.
    snr: float


def read_injections(path: Path, thresholds: Thresholds) -> tuple[Draws, Callable[[Draws], Mask]]:
    """Return the found injections, and a test of whether samples lie within their reach."""
    if path.suffix.lower() in HDF5:
        found = _read_hdf5(path, thresholds)
    else:
        table = read_table(path, _TABLE)
        found = Draws(*map(table.numbers, Draws._fields))
    rows = np.array(found)
    if (bad := ~(np.isfinite(rows) & (rows > 0)).all(axis=0) | (found.m1 < found.m2)).any():
        raise InputError(
            f"{path}: found injection {bad.argmax() + 1} needs masses with m1 ≥ m2, a distance "
            "and a density, all positive."
        )
    ends = _extent(found).max(axis=1, keepdims=True)
    return found, lambda draws: (_extent(draws) <= ends).all(axis=0)


def _extent(draws: Draws) -> Array:
    """Return rows that injections bound from above: the distance, m1, 1/m2 and m1/m2.

    A limit of mass may have been set in either frame.
    """
    z = np.interp(draws.distance, _LUMINOSITY, _Z)
    masses = draws.m1, draws.m1 / (1 + z), 1 / draws.m2, (1 + z) / draws.m2
    return np.array([draws.distance, *masses, draws.m1 / draws.m2])


def _read_hdf5(path: Path, thresholds: Thresholds) -> Draws:
    """O3's files have a group `injections`, and later ones a table `events`."""
    import h5py  # Slow to import, and most runs read no such file.

    try:
        with h5py.File(path, "r") as file:
            if (rows := file.get("injections", file.get("events"))) is None:
                raise InputError(f"{path}: it holds neither `injections` nor `events`.")
            names = list(rows) if isinstance(rows, h5py.Group) else list(rows.dtype.names or ())
            if not (found := _found(rows, names, thresholds)).any():
                raise InputError(f"{path}: no injection has a false-alarm rate that passes.")
            return _in_detector(path, names, lambda name: rows[name][()][found].astype(float))
    except OSError as error:
        raise unreadable(path, error) from None


def _found(rows: Any, names: list[str], thresholds: Thresholds) -> Mask:
    rate, snr = thresholds
    tests = [rows[name][()] > 1 / rate for name in names if name.startswith("ifar")]
    tests += [rows[n][()] < rate for n in names if n.endswith("_far") or n.startswith("far_")]
    if _SEMIANALYTIC in names:
        tests.append(rows[_SEMIANALYTIC][()] > snr)
    if {"name", "optimal_snr_net"} <= set(names):
        early = np.isin(rows["name"][()].astype(bytes), [b"o1", b"o2"])
        tests.append(early & (rows["optimal_snr_net"][()] > snr))
    return np.any(tests, axis=0)


def _in_detector(path: Path, names: list[str], column: Callable[[str], Array]) -> Draws:
    spins = [[f"spin{body}{axis}" for axis in "xyz"] for body in (1, 2)]
    key = _LOG_DENSITY if _LOG_DENSITY in names else "sampling_pdf"
    source = "mass1_source", "mass2_source", "redshift"
    if missing := [name for name in (*source, key, *spins[0], *spins[1]) if name not in names]:
        raise InputError(f"{path}: the injections have no column {missing[0]}.")
    m1, m2, z = map(column, source)
    density = np.exp(column(key)) if key == _LOG_DENSITY else column(key)
    for name in {"weights", "mixture_weight"}.intersection(names):
        density /= column(name)
    for components in spins:
        density *= sum(column(name) ** 2 for name in components)
    distance = np.interp(z, _Z, _LUMINOSITY)
    for name in {"distance", "luminosity_distance"}.intersection(names):
        if not np.allclose(column(name), distance, rtol=_TOLERANCE):
            raise InputError(
                f"{path}: its {name} is not that of its redshifts, in Mpc, for H0 = {_H0} and "
                f"Ωm = {_OMEGAM}. Give a table in the detector's frame."
            )
    stretch = np.interp(z, _Z, _COMOVING + (1 + _Z) * _HUBBLE)
    return Draws(m1 * (1 + z), m2 * (1 + z), distance, density / ((1 + z) ** 2 * stretch))
