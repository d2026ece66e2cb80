"""A smooth likelihood of ℓ = ln d from the posterior samples of one siren's distance.

The samples come as text or in LIGO/Virgo's HDF5 files, and are fitted by a sum of Gaussians in ℓ.
"""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.siren_events import DistanceMixture, fiducial_log_distance
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.files.tables import MAX_LINES, Columns, positions, read_table, refuse_misspelt
from cobaya_sectors.files.text import unreadable
from cobaya_sectors.physics.predictions import Predictions
from cobaya_sectors.weights import effective_size

# A distance posterior has one or two peaks and a tail. The histogram is far finer than any.
_MOST_COMPONENTS = 5
_BINS = 256
# Of the samples' deviation: no component may collapse onto a few samples.
_NARROWEST = 0.1
# Expectation-maximisation creeps where components overlap, and gains little there.
_MAX_STEPS = 2000
# The gain in the samples' total ln L at which a fit stops.
_TOLERANCE = 2e-3

DISTANCE = ("luminosity_distance_Mpc", "luminosity_distance", "distance", "d_L", "d_GW", "dist")
_COLUMNS = {"distance": DISTANCE, "weight": ("weight", "weights")}
# The priors that are a power of the distance.
_POWERS = {"euclidean": 2, "uniform": 0, "log_uniform": -1}
# Those that are uniform in comoving volume, and the power of 1+z that multiplies them.
_VOLUMES = {"comoving_volume": 0, "source_frame": -1}
PRIORS = (*_POWERS, *_VOLUMES)
HDF5 = (".h5", ".hdf5", ".hdf")
# Fewer would leave the posterior's mean uncertain by over a tenth of its width.
_LEAST_SAMPLES = 100
_DESIGNATION = re.compile(r"GW\d{6}(_\d{6})?")
# Events that the catalogs list both with their time of day and without it.
_SHORT_NAMES = {
    name: name.partition("_")[0]
    for name in ("GW150914_095045", "GW170817_124104", "GW190412_053044", "GW190521_030229")
}


def real_event(name: str) -> str | None:
    """Return the one spelling of the real event that a name or a file's name stands for."""
    name = name.upper()
    if found := _DESIGNATION.search(name):
        return _SHORT_NAMES.get(found[0], found[0])
    return name if name.startswith("GW") else None


def likelihood_from_samples(
    path: Path, label: str, prior: str, fiducial: Predictions | None = None
) -> DistanceMixture:
    """Fit a file's samples, or its posterior `label`. Priors in volume need `fiducial`."""
    distance, weights = read_samples(path, label)
    weights = weights * euclidean_over_prior(distance, prior, fiducial)
    distinct = len(np.unique(distance[weights > 0]))
    if distinct < _LEAST_SAMPLES or effective_size(weights) < _LEAST_SAMPLES:
        raise InputError(
            f"{path}: fewer than {_LEAST_SAMPLES} effective, distinct samples are too few for a "
            "distance likelihood."
        )
    return distance_likelihood(np.log(distance), weights)


def read_samples(path: Path, label: str = "") -> tuple[Array, Array]:
    """Read the distances in Mpc, and their weights."""
    columns = read_columns(path, label, {})
    return columns["distance"], columns["weight"]


def read_columns(path: Path, label: str, others: Columns) -> dict[str, Array]:
    """Read the samples' `distance`, their `weight` and these other columns."""
    wanted = {**_COLUMNS, **others}
    if path.suffix.lower() in HDF5:
        columns = _read_hdf5(path, label, wanted)
        if missing := [name for name in others if name not in columns]:
            raise InputError(f"{path}: the samples have no column {others[missing[0]][0]}.")
    else:
        table = read_table(path, {"distance": DISTANCE, **others}, _COLUMNS)
        if "weight" not in table:
            refuse_misspelt(table.unread, _COLUMNS["weight"], str(path))
        columns = {name: table.numbers(name) for name in wanted if name in table}
    distance = columns["distance"]
    weights = columns.setdefault("weight", np.ones_like(distance))
    if (bad := ~(np.isfinite(distance * weights) & (distance > 0) & (weights >= 0))).any():
        raise InputError(
            f"{path}: sample {bad.argmax() + 1} needs a positive distance and a weight of at "
            "least 0."
        )
    return columns


def _read_hdf5(path: Path, label: str, wanted: Columns) -> dict[str, Array]:
    """GWTC-1 keeps each posterior in `<label>_posterior`, later catalogs in `<label>/...`."""
    import h5py  # Slow to import, and most runs read no such file.

    try:
        with h5py.File(path, "r") as file:
            posteriors: dict[str, h5py.Dataset] = {}
            for name, item in file.items():
                table = item.get("posterior_samples") if isinstance(item, h5py.Group) else item
                has_distance = isinstance(table, h5py.Dataset) and "distance" in _fields(
                    table, wanted
                )
                if has_distance and not name.lower().endswith("prior"):
                    posteriors[name.removesuffix("_posterior")] = table
            table = posteriors[_chosen(path, label.removesuffix("_posterior"), list(posteriors))]
            if table.size > MAX_LINES:
                raise InputError(f"{path}: more than the limit of {MAX_LINES:,} samples.")
            return {
                name: np.asarray(table[field], dtype=float).ravel()
                for name, field in _fields(table, wanted).items()
            }
    except OSError as error:
        raise unreadable(path, error) from None


def _fields(table: Any, wanted: Columns) -> dict[str, str]:
    """Return the field that holds each of our columns, among those with one number a sample."""
    names = [name for name in table.dtype.names or () if table.dtype[name].kind in "fiu"]
    return {
        column: names[at]
        for column, spellings in wanted.items()
        for at in positions(names, spellings)[:1]
    }


def _chosen(path: Path, label: str, labels: list[str]) -> str:
    if not labels:
        raise InputError(f"{path}: it holds no table of posterior samples with a {DISTANCE[1]}.")
    if label and label not in labels:
        raise unknown("posterior", label, labels, str(path))
    if not label and len(labels) > 1:
        raise InputError(
            f"{path}: it holds several posteriors. Name one in the column `label`: "
            f"{', '.join(labels)}."
        )
    return label or labels[0]


def euclidean_over_prior(distance: Array, prior: str, fiducial: Predictions | None) -> Array:
    """Return d² over one of the `PRIORS`, up to a factor."""
    if prior in _POWERS:
        return distance ** (2.0 - _POWERS[prior])
    assert fiducial is not None
    x, log_distance = fiducial_log_distance(fiducial)
    z = np.expm1(x)
    # With d = (1+z) D_M: dV = D_M² D_H dz, and dd = (D_M + (1+z) D_H) dz.
    stretch = fiducial.transverse_distance(z)[0] / fiducial.hubble_distance(z)[0] + 1 + z
    return np.interp(np.log(distance), log_distance, stretch * (1 + z) ** (2 - _VOLUMES[prior]))


def distance_likelihood(log_distance: Array, weights: Array) -> DistanceMixture:
    """Fit samples that `weights` turn into the posterior under the prior d², or e^{3ℓ} dℓ.

    Fitting that posterior puts the accuracy where hosts are, and the prior divides out exactly.
    """
    counts, edges = np.histogram(log_distance, _BINS, weights=weights)
    effective = effective_size(weights)
    filled = counts > 0
    at, counts = ((edges[1:] + edges[:-1]) / 2)[filled], counts[filled] * effective / counts.sum()
    best, best_score = _fit(at, counts, 1)
    for size in range(2, _MOST_COMPONENTS + 1):
        fit, log_likelihood = _fit(at, counts, size)
        # Akaike's criterion, with three numbers for each further component.
        if (score := log_likelihood - 3 * (size - 1)) <= best_score:
            break
        best, best_score = fit, score
    logs = np.log(best.weights) - 3 * best.means + 4.5 * best.widths**2
    shares = np.exp(logs - logs.max())
    return DistanceMixture(shares / shares.sum(), best.means - 3 * best.widths**2, best.widths)


def _fit(at: Array, counts: Array, size: int) -> tuple[DistanceMixture, float]:
    """Fit a histogram by expectation-maximisation, starting from slices of equal weight."""
    slices = (size * (counts.cumsum() - counts / 2) / counts.sum()).astype(int)
    shares = (slices == np.arange(size)[:, None]) + 1e-3
    least = _NARROWEST**2 * np.cov(at, aweights=counts, ddof=0)
    log_likelihood = -math.inf
    for _ in range(_MAX_STEPS):
        shares *= counts / shares.sum(axis=0)
        totals = shares.sum(axis=1)
        weights, means = totals / totals.sum(), shares @ at / totals
        squares = (at - means[:, None]) ** 2
        widths = np.sqrt(np.maximum(np.vecdot(shares, squares) / totals, least))
        bells = np.exp(-0.5 * squares / widths[:, None] ** 2)
        shares = (weights / widths)[:, None] * bells + 1e-300
        previous, log_likelihood = log_likelihood, float(counts @ np.log(shares.sum(axis=0)))
        if log_likelihood - previous < _TOLERANCE:
            break
    return DistanceMixture(weights, means, widths), log_likelihood
