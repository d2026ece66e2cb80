"""The hierarchical likelihood of black-hole binaries, for one curve z(d_GW) and many populations.

With the total rate marginalised under 1/R, L = Π_i ⟨p/π_i⟩ / ⟨p/p_draw⟩^N (Mandel, Farr & Gair
2019, arXiv:1809.02063). The means run over each event's samples and over the injections. p is
Power Law + Peak in the source's masses, times a Madau-Dickinson rate in the fiducial volume.

Each factor of p depends on one of m1, m2 and z. So samples are counted in fine bins of these, and
the sums for a batch of populations are one sparse product.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc, expit

from cobaya_sectors.arrays import Array, Indices

# Uniform priors. Masses are in solar masses.
PRIORS = {
    "alpha": (1.5, 12.0),
    "beta": (-4.0, 12.0),
    "m_min": (2.0, 10.0),
    "delta_m": (1.0, 10.0),
    "m_max": (50.0, 200.0),
    "peak_share": (0.0, 1.0),
    "peak_mass": (20.0, 50.0),
    "peak_width": (1.0, 10.0),
    "gamma": (-4.0, 12.0),
    "kappa": (0.0, 6.0),
    "z_peak": (0.5, 4.0),
}
LOWEST, HIGHEST = np.array([*PRIORS.values()]).T

# In ln m and in ln(1+z). Rounding errs both ways, so it averages out over the samples.
_STEP = 0.02
_LOG_MASS = np.arange(np.log(1.9), np.log(210), _STEP, dtype=np.float32)[:, None]
_X = (_STEP * (np.arange(150, dtype=np.float32) + 0.5))[:, None]
# So many populations at once stay in the processor's cache.
_CHUNK = 32
# Smaller factors count as zero, since products that underflow are slow.
_LEAST = 1e-9


class Draws(NamedTuple):
    """Detector-frame masses and distances in Mpc, and the density in these three of their draw."""

    m1: Array
    m2: Array
    distance: Array
    density: Array


@dataclass(frozen=True, eq=False)
class Mergers:
    events: Sequence[Draws]
    # Those that were found.
    injections: Draws

    @cached_property
    def logs(self) -> Draws:
        """Return the logarithms of all rows, with the density now that of the logarithms."""
        m1, m2, distance, density = np.log(np.hstack([*self.events, self.injections]))
        return Draws(m1, m2, distance, density + m1 + m2 + distance)

    @cached_property
    def sizes(self) -> Indices:
        return np.array([len(each.m1) for each in (*self.events, self.injections)])

    @cached_property
    def powers(self) -> Array:
        """Return the power of each sum in L."""
        return np.append(np.ones(len(self.events)), -len(self.events))


def _factors(populations: Array) -> list[Array]:
    """Return the densities in ln m1 and ln m2, and the rate, as (bins, populations)."""
    columns = populations.T.astype(np.float32)
    alpha, beta, low, delta, high, share, mean, width, gamma, kappa, z_peak = columns
    mass = np.exp(_LOG_MASS)
    rise = ((mass - low) / delta).clip(0.01, 0.99)
    taper = expit((1 / (1 - rise) - 1 / rise).clip(min=-25)) * (mass > low)
    law = (alpha - 1) * np.exp((1 - alpha) * (_LOG_MASS - np.log(low)))
    law /= 1 - (high / low) ** (1 - alpha)
    bell = np.exp(-0.5 * np.minimum(((mass - mean) / width) ** 2, 80))
    peak = mass * bell / (width * np.float32(np.sqrt(2 * np.pi)))
    below = ((np.log(high) - _LOG_MASS) / _STEP + 0.5).clip(0, 1)
    second = np.exp((beta + 1) * (_LOG_MASS - 3)) * taper
    # p(m2 | m1) is normalised up to m1, which is the middle of its bin.
    norm = np.cumsum(second, axis=0) - second / 2
    first = ((1 - share) * law + share * peak) * taper * below
    first = np.where(first > _LEAST, first, 0) / np.maximum(norm, np.float32(1e-25))
    rate = np.exp(gamma * _X) / (1 + np.exp((gamma + kappa) * (_X - np.log1p(z_peak))))
    return [first, np.where(taper > _LEAST, second, 0), rate / rate.max(axis=0)]


class Sums:
    """These are the Monte Carlo sums of the events and the injections, on one curve.

    `log_z` is ln z of each row, and `hosts` the mergers for each ln d at a constant rate.
    """

    def __init__(self, mergers: Mergers, log_z: Array, hosts: Array) -> None:
        self._mergers, logs = mergers, mergers.logs
        x, size = np.log1p(np.exp(log_z)), len(_LOG_MASS)
        first, second = (
            np.rint((mass - x - _LOG_MASS[0]) / _STEP).astype(int).clip(0, size - 1)
            for mass in (logs.m1, logs.m2)
        )
        self._bins = first, second, (x / _STEP).astype(int).clip(max=len(_X) - 1)
        group = np.repeat(np.arange(len(mergers.sizes)), mergers.sizes)
        self._starts = np.cumsum(mergers.sizes) - mergers.sizes
        weights = hosts * np.exp(-logs.density) / mergers.sizes[group]
        totals = np.add.reduceat(weights, self._starts)
        self._weights = (weights / totals[group]).astype(np.float32)
        self._log_scale = np.log(totals)
        rows, row = _distinct(group * size + first)
        columns, column = _distinct(self._bins[2] * size + second)
        self._counts = csr_array((self._weights, (row, column)))
        self._group, self._first = np.divmod(rows, size)
        self._rate, self._second = np.divmod(columns, size)
        self._by_group = csr_array(
            (np.ones(len(rows), np.float32), (self._group, np.arange(len(rows))))
        )

    def log_likelihood(self, populations: Array) -> Array:
        """Return ln L, up to a constant, for rows of the parameters in `PRIORS`."""
        parts = []
        for start in range(0, len(populations), 8 * _CHUNK):
            factors = _factors(populations[start : start + 8 * _CHUNK])
            for at in range(0, factors[0].shape[1], _CHUNK):
                some = (each[:, at : at + _CHUNK].copy() for each in factors)
                parts.append(self._by_group @ self._by_primary(*some))
        sums = np.hstack(parts).astype(float)
        logs = self._mergers.powers @ (np.log(sums.clip(min=1e-300)) + self._log_scale[:, None])
        return np.where((sums > 0).all(axis=0), logs, -np.inf)

    def shares(self, populations: Array) -> tuple[Array, Array]:
        """Return each row's mean share of its sum, and the effective sizes, (sums, populations)."""
        factors, shares, sizes = _factors(populations), [], []
        for start, size in zip(self._starts, self._mergers.sizes, strict=True):
            rows = slice(start, start + size)
            part = np.tile(self._weights[rows, None], len(populations))
            for factor, bins in zip(factors, self._bins, strict=True):
                part *= factor.take(bins[rows], 0)
            part /= np.ones(size, np.float32) @ part
            shares.append(part @ np.full(len(populations), 1 / len(populations), np.float32))
            sizes.append(1 / np.einsum("ij,ij->j", part, part))
        return np.concatenate(shares), np.array(sizes)

    def mass_fit(self, populations: Array, rng: np.random.Generator) -> Array:
        """Return each population's p that its detections have primary masses like the events'.

        Each event gives one mass from its posterior. They are counted in equally likely classes.
        """
        below = np.zeros((len(self._mergers.sizes), 1 + len(_LOG_MASS), len(populations)))
        below[self._group, 1 + self._first] = self._by_primary(*_factors(populations))
        below = below.cumsum(axis=1) / below.sum(axis=1, keepdims=True)
        events, detected = below[:-1], below[-1]
        drawn = (events < rng.random((len(events), 1, len(populations)))).sum(axis=1)
        ranks = rng.uniform(*(np.take_along_axis(detected, at, 0) for at in (drawn - 1, drawn)))
        classes = mass_classes(len(events))
        counts = np.array([np.histogram(each, classes, (0, 1))[0] for each in ranks.T])
        expected = len(events) / classes
        return chdtrc(classes - 1, np.square(counts - expected).sum(axis=1) / expected)

    def _by_primary(self, first: Array, second: Array, rate: Array) -> Array:
        """Return the part of each sum in each bin of m1 that it has, for each population."""
        inner = self._counts @ (second.take(self._second, 0) * rate.take(self._rate, 0))
        return inner * first.take(self._first, 0)


def mass_classes(events: int) -> int:
    """Return the usual number of classes for Pearson's χ² of so many events."""
    return round(2 * events**0.4)


def _distinct(keys: Indices) -> tuple[Indices, Indices]:
    """Do as `np.unique` with its inverse, for small integers and without a sort."""
    used = np.bincount(keys) > 0
    return np.flatnonzero(used), (np.cumsum(used) - 1)[keys]
