"""Bright sirens, the population that they are drawn from, and mocks of them.

An event is its host's redshift and a likelihood of ℓ = ln(d_GW/Mpc). Distance and volume are smooth
in x = ln(1+z), so a few nodes give them everywhere. A threshold on the measured ℓ lets β(θ) of the
hosts through. A mock event keeps the errors of a real one, and gets a new host and new noise.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.blocks.user_data import detected, log_detected
from cobaya_sectors.physics.distances import X_MODES
from cobaya_sectors.physics.predictions import Predictions
from cobaya_sectors.physics.propagation import DistanceRatio
from cobaya_sectors.physics.quadrature import Grid

# No host lies beyond.
MAX_REDSHIFT = 20.0
# Nodes for a unit of x, which follow twelve cosines, and those of the panel past the modes' kink.
_DENSITY, _LEAST, _DISTANT = 26, 8, 12
# Linear interpolation in so many steps gives the fiducial curves to about 1e-6.
_TABLE_SIZE = 2048

# The integral covers models whose ℓ lies this far below, or above, the fiducial one. Hosts end at
# the first limit, and all are detected before the second.
_NEARER, _FARTHER = math.log(10), math.log(30)
# Fewer than 3e-7 of the hosts scatter in from further out.
_DEVIATIONS = 5
# The trapezoid rule is all but exact once its steps in ℓ are shorter than the scatter.
_STEPS_PER_DEVIATION = 1.5
_LONGEST_STEP = 0.2
# A sharper threshold would change ln β by under 1e-3, and cost more nodes.
_LEAST_SCATTER = 0.01

# A mock's host is drawn from these cells in ln x, each under 1% wide.
_CELLS = 1024
# Hosts nearer than this share of the farthest hold under 1e-6 of the detections.
_NEAREST = 1e-4


class DistanceMixture(NamedTuple):
    """A sum of Gaussians in ℓ, whose weights add up to 1."""

    weights: Array
    means: Array
    widths: Array


@dataclass(frozen=True, eq=False)
class Events:
    # With the known part of the peculiar velocity removed. The error holds the rest.
    z: Array
    z_error: Array
    # The measured ℓ: the mean of the event's likelihood.
    measured: Array
    # That likelihood, about its mean: (events, components). Unused components have no weight.
    weights: Array
    offsets: Array
    widths: Array

    @classmethod
    def of(cls, z: Array, z_error: Array, likelihoods: Sequence[DistanceMixture]) -> Self:
        size = max(len(mixture.weights) for mixture in likelihoods)
        weights, means, widths = np.zeros((3, len(z), size))
        widths += 1
        for row, mixture in enumerate(likelihoods):
            used = slice(len(mixture.weights))
            weights[row, used], means[row, used], widths[row, used] = mixture
        measured = np.vecdot(weights, means)
        return cls(z, z_error, measured, weights, means - measured[:, None], widths)

    def __len__(self) -> int:
        return len(self.z)

    def select(self, rows: Mask) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def error(self) -> Array:
        """Return σ(ln d) of each event's likelihood."""
        return np.sqrt(np.vecdot(self.weights, self.offsets**2 + self.widths**2))

    @property
    def total_error(self) -> Array:
        """Return σ(ln d) with the peculiar velocity's share, roughly and with no cosmology."""
        return np.hypot(self.error, self.z_error / self.z)


class Curves(NamedTuple):
    """These are distance and hosts as (points, nodes), over powers of x that keep them finite."""

    # ln(d_GW/x), in Mpc.
    distance: Array
    # ln(n/x²), where n dx is proportional to the number of mergers seen from dx.
    hosts: Array


class SirenNodes:
    """Nodes run to `x_top`. Mergers per comoving volume and our time go as (1+z)^evolution."""

    def __init__(
        self, x_top: float, evolution: float, fiducial: Predictions, fineness: int
    ) -> None:
        edges = [0.0, min(x_top, X_MODES)]
        sizes = [_LEAST + math.ceil(_DENSITY * edges[1])]
        if x_top > X_MODES:
            edges, sizes = [*edges, x_top], [*sizes, _DISTANT]
        splits = np.arange(fineness * len(sizes) + 1) / fineness
        edges = np.interp(splits, range(len(edges)), edges).tolist()
        self._grid = Grid(edges, np.repeat(sizes, fineness).tolist())
        self.x_top = x_top
        self.x = x = self._grid.x
        self._ratio = DistanceRatio(np.expm1(x))
        self.needs = replace(self._ratio.needs, hubble_distance=self._ratio.z)
        self._log_x = np.log(x)
        self._host_factor = np.exp((1 + evolution) * x) / x**2
        self.fiducial = self.curves(fiducial)
        self._table_x = np.linspace(0, x_top, _TABLE_SIZE)
        self._table = Curves(*(np.vstack(self.fiducial) @ self.interpolation(self._table_x)))

    def curves(self, predictions: Predictions) -> Curves:
        z = self._ratio.z
        volume = predictions.transverse_distance(z) ** 2 * predictions.hubble_distance(z)
        distance = self._ratio.log_distance(predictions) - self._log_x
        return Curves(distance, np.log(volume * self._host_factor))

    def interpolation(self, x: Array) -> Array:
        """Return the weights, of shape (nodes, len(x)), that take a curve to `x`."""
        return self._grid.interpolation(x)

    def fiducial_hosts(self, x: Array) -> Array:
        """Return n(x) at the fiducial point, to about 1e-6."""
        return x**2 * np.exp(np.interp(x, self._table_x, self._table.hosts))

    def fiducial_x(self, log_distance: Array) -> Array:
        """Return the x, up to `x_top`, at which the fiducial ℓ has these values."""
        x, distance = self._table_x[1:], self._table.distance[1:]
        smooth = np.interp(log_distance, distance + np.log(x), distance)
        return np.minimum(np.exp(log_distance - smooth), self.x_top)


def fiducial_log_distance(fiducial: Predictions) -> tuple[Array, Array]:
    """Return a table of x and ℓ, for every redshift that a host can have."""
    z = np.geomspace(1e-5, MAX_REDSHIFT, 600)
    return np.log1p(z), np.log((1 + z) * fiducial.transverse_distance(z)[0])


def threshold_scatter(events: Events) -> float:
    """Return σ(ln d) near the threshold: the rms over the farthest quarter of the events."""
    farthest = np.argsort(events.measured)[3 * len(events) // 4 :]
    return max(float(np.sqrt(np.mean(events.error[farthest] ** 2))), _LEAST_SCATTER)


def farthest_host(events: Events, threshold: float) -> float:
    """Return the fiducial ℓ of the farthest host that β has to count."""
    return threshold + _DEVIATIONS * threshold_scatter(events) + _NEARER


class Population:
    """β(θ) by the trapezoid rule, on steps that are even in the fiducial ℓ."""

    def __init__(self, nodes: SirenNodes, threshold: float, scatter: float) -> None:
        self.threshold, self._scatter = threshold, scatter
        step = min(scatter / _STEPS_PER_DEVIATION, _LONGEST_STEP)
        top = (nodes.fiducial.distance @ nodes.interpolation(np.array([nodes.x_top]))).item()
        top += math.log(nodes.x_top)
        steps = np.arange(top, min(threshold, top) - _DEVIATIONS * scatter - _FARTHER, -step)[::-1]
        self.x = nodes.fiducial_x(steps)
        self._log_x = np.log(self.x)
        self._to_steps = nodes.interpolation(self.x)
        below = nodes.fiducial_x(steps - 0.01)
        # Backward differences at two spacings cancel each other's first-order error.
        lower = nodes.fiducial_x(steps - 0.02)
        slopes = (4 * np.log(self.x / below) - np.log(self.x / lower)) / 0.02
        self._weights = self.x**3 * slopes * step
        self._weights[-1] /= 2
        # Space is Euclidean before the first step, so the rest is a geometric series.
        self._weights[0] /= -math.expm1(-3 * step)

    def hosts(self, curves: Curves) -> tuple[Array, Array]:
        """Return the number of hosts at each step, and their ℓ."""
        counts = self._weights * np.exp(curves.hosts @ self._to_steps)
        return counts, curves.distance @ self._to_steps + self._log_x

    def log_detected(self, curves: Curves) -> Array:
        return log_detected(*self.hosts(curves), self.threshold, self._scatter)

    def share_within(self, curves: Curves, z: Array) -> Array:
        """Return the share of the detected hosts that lie nearer than each `z`, by point."""
        counts = detected(*self.hosts(curves), self.threshold, self._scatter)
        shares = (counts.cumsum(axis=1) - counts / 2) / counts.sum(axis=1, keepdims=True)
        return np.array([np.interp(np.log1p(z), self.x, row) for row in shares])


def draw_detected(
    events: Events,
    nodes: SirenNodes,
    threshold: float,
    distance: Array,
    hosts: Array,
    rng: np.random.Generator,
) -> Array:
    """Draw the redshifts and then the measured ℓ of a mock, from the curves of one point."""
    if not np.isfinite(distance + hosts).all():
        return np.full(2 * len(events), np.nan)
    edges = np.log(nodes.x_top * np.geomspace(_NEAREST, 1, _CELLS + 1))
    centres, cell = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    to_cells = nodes.interpolation(np.exp(centres))
    counts, true = np.exp(3 * centres + hosts @ to_cells), centres + distance @ to_cells

    log_x, offset, width = np.empty((3, len(events)))
    for row, (share, within) in enumerate(rng.random((len(events), 2))):
        offsets, widths = events.offsets[row, :, None], events.widths[row, :, None]
        seen = detected(events.weights[row, :, None] * counts, true - offsets, threshold, widths)
        cumulative = seen.cumsum()
        component, at = divmod(int(np.searchsorted(cumulative, share * cumulative[-1])), _CELLS)
        log_x[row] = edges[at] + within * cell
        offset[row], width[row] = events.offsets[row, component], events.widths[row, component]

    mean = log_x + distance @ nodes.interpolation(np.exp(log_x)) - offset
    noise = ndtri((1 - rng.random(len(events))) * ndtr((threshold - mean) / width))
    z = np.expm1(np.exp(log_x)) + events.z_error * rng.standard_normal(len(events))
    return np.concatenate([z, mean + width * noise])


def draw_measurements(events: Events, true: Array, rng: np.random.Generator) -> Array:
    """Draw the measured ℓ of every event, detected or not, from the true ones."""
    cumulative = events.weights.cumsum(axis=1)
    chosen = (rng.random((*true.shape, 1)) * cumulative[:, -1:] > cumulative).sum(axis=2)
    at = np.arange(len(events)), chosen
    return true - events.offsets[at] + events.widths[at] * rng.standard_normal(true.shape)
