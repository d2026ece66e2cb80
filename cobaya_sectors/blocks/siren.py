"""The likelihood of bright sirens, as a density in each host's z and measured ℓ = ln d_GW:

L = Π_i ∫ dz n(z|θ) N(z_i | z, σ_z,i) L_i(ℓ(z|θ)) / β(θ),

where n counts the hosts and β the detected ones (Mandel, Farr & Gair 2019, arXiv:1809.02063).
Without a threshold, n/β does not depend on θ.

The Gaussian in z is split into narrower patches. Across one, ℓ is linear in ln x, so that it
convolves with the event's Gaussians in closed form. Unlike a sum over points, this stays smooth
when the distance is known far better than the redshift.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from cobaya_sectors.arrays import Array, Indices, Mask
from cobaya_sectors.blocks.block import TOTAL, Component, GaussianBlock, LeastSquaresBlock
from cobaya_sectors.blocks.gaussian import Gaussian
from cobaya_sectors.blocks.siren_events import (
    Curves,
    Events,
    Population,
    SirenNodes,
    draw_detected,
    draw_measurements,
    farthest_host,
    fiducial_log_distance,
    threshold_scatter,
)
from cobaya_sectors.physics.predictions import Predictions
from cobaya_sectors.physics.propagation import DistanceRatio

# More bins of residuals would crowd a figure.
_MOST_DRAWN = 30

# This many patches, with this share of the width, leave a ripple of 2e-3 for an exact distance.
_PATCHES, _NARROWING = 16, 0.42
_MOMENT_NODES = 8
# One patch serves where σ_z/z is below both this and that share of the error of ℓ.
_SMALL, _SHARE = 0.03, 0.2
# Among more near events than this, one patch also serves below this skewness of ℓ, roughly.
_MANY, _SKEW = 200, 0.02
# So many numbers at once stay in the processor's cache.
_CHUNK = 2**16

# No event can gain this much in ln L over a perfect fit at the fiducial point.
_HEADROOM = 100.0
# From this many events on, the mean of their uniform ranks is Gaussian.
_ENOUGH_FOR_RANKS = 10

# Pairs of z and σ(ln d).
Pooled: TypeAlias = tuple[tuple[float, float], ...]

# In ln(1+z): a tenth of the shortest wave among twelve cosines.
_BIN = 0.02


@cache
def _unit_gaussian(size: int) -> tuple[Array, Array]:
    nodes, weights = hermegauss(size)
    return nodes, weights / weights.sum()


def is_near(events: Events) -> Mask:
    narrowest = np.where(events.weights > 0, events.widths, np.inf).min(axis=1)
    drift = events.z_error / np.maximum(events.z, 1e-12)
    near = drift > np.minimum(_SMALL, _SHARE * narrowest)
    if near.sum() > _MANY:
        near &= (drift**2 > _SKEW * np.hypot(drift, narrowest)) | (drift > 2 * _SMALL)
    return near


@dataclass(frozen=True, eq=False)
class Patches:
    """Gaussians in ln x, in the order of their events."""

    event: Indices
    # ln ∫ n N dz at the fiducial point.
    log_mass: Array
    centre: Array
    width: Array
    # From the nodes to a curve's mean over each patch, and to its rise over one width.
    to_mean: Array
    to_rise: Array

    @classmethod
    def of(cls, events: Events, nodes: SirenNodes, split: Mask) -> Self:
        """Make one patch for each event, or several for those that are `split`."""
        steps, shares = _unit_gaussian(_PATCHES)
        event, step = np.nonzero(split[:, None] | (np.arange(_PATCHES) == 0))
        narrowing = np.where(split, _NARROWING, 1.0)[event]
        error = events.z_error[event]
        middle = events.z[event] + error * np.sqrt(1 - narrowing**2) * steps[step]
        inner, weights = _unit_gaussian(_MOMENT_NODES)
        z = np.maximum(middle[:, None] + np.outer(narrowing * error, inner), 1e-12)
        x = np.log1p(z)
        weights = weights * nodes.fiducial_hosts(x) / (1 + z)
        mass = weights.sum(axis=1)
        centre = np.vecdot(weights, np.log(x)) / mass
        width = np.sqrt(np.vecdot(weights, (np.log(x) - centre[:, None]) ** 2) / mass)
        below, above = (nodes.interpolation(np.exp(centre + side * width)) for side in (-1, 1))
        log_mass = np.log(mass * np.where(split[event], shares[step], 1.0))
        return cls(event, log_mass, centre, width, (above + below) / 2, (above - below) / 2)

    def log_distance(self, curves: Curves) -> tuple[Array, Array]:
        """Return the mean and the deviation of ℓ in each patch."""
        distance = curves.distance
        return self.centre + distance @ self.to_mean, self.width + distance @ self.to_rise


class OneByOne:
    """Events that no Gaussian in ℓ describes each have an integral over z of their own."""

    def __init__(self, events: Events, nodes: SirenNodes, near: Mask) -> None:
        self._patches = patches = Patches.of(events, nodes, near)
        # One term for each pair of a patch and a component of its event.
        self._patch, component = np.nonzero(events.weights[patches.event])
        self._event = event = patches.event[self._patch]
        self._starts = np.searchsorted(event, range(len(events)))
        self._means = events.measured[event] + events.offsets[event, component]
        self._variances = events.widths[event, component] ** 2
        weights = events.weights[event, component] / np.sqrt(2 * np.pi)
        self._log_weights = patches.log_mass[self._patch] + np.log(weights)

    def log_likelihood(self, distance: Array, host_change: Array) -> Array:
        """Return ln L, given `host_change`, which is `Curves.hosts` less the fiducial one."""
        step = max(_CHUNK // len(self._patch), 1)
        chunks = [slice(start, start + step) for start in range(0, len(distance), step)]
        return np.concatenate([self._sum(Curves(distance[at], host_change[at])) for at in chunks])

    def _sum(self, curves: Curves) -> Array:
        mean, deviation = self._patches.log_distance(curves)
        variance = np.square(deviation)[:, self._patch] + self._variances
        logs = (curves.hosts @ self._patches.to_mean)[:, self._patch] + self._log_weights
        logs -= 0.5 * np.square(mean[:, self._patch] - self._means) / variance
        largest = np.maximum.reduceat(logs, self._starts, axis=1)
        terms = np.exp(logs - largest[:, self._event]) / np.sqrt(variance)
        return (largest + np.log(np.add.reduceat(terms, self._starts, axis=1))).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Compressed:
    """Events that are Gaussian in ℓ reduce to one small triangular system, however many."""

    patches: Patches
    # The scatter of each ℓ from the peculiar velocity, at the fiducial point.
    drift: Array
    # Its model is `Curves.distance`.
    gaussian: Gaussian
    # Σ ln n is `log_hosts`, plus these weights on the change of `Curves.hosts`.
    log_hosts: float
    host_weights: Array

    @classmethod
    def of(cls, events: Events, nodes: SirenNodes) -> Self:
        patches = Patches.of(events, nodes, np.zeros(len(events), dtype=bool))
        drift = patches.log_distance(nodes.fiducial)[1][0]
        error = np.hypot(events.error, drift)
        columns = np.vstack([patches.to_mean, events.measured - patches.centre]) / error
        triangle = np.asarray(np.linalg.qr(columns.T, mode="r"))
        log_norm = -float(np.log(np.sqrt(2 * np.pi) * error).sum())
        gaussian = Gaussian(triangle[:, -1], triangle[:, :-1].T.copy(), log_norm, len(events))
        return cls(patches, drift, gaussian, patches.log_mass.sum(), patches.to_mean.sum(axis=1))

    def log_likelihood(self, distance: Array, host_change: Array) -> Array:
        hosts = self.log_hosts + host_change @ self.host_weights
        return self.gaussian.log_likelihood(distance) + hosts


def nodes_for(
    events: Events, threshold: float | None, evolution: float, fiducial: Predictions, fineness: int
) -> SirenNodes:
    x_top = float(np.log1p(events.z + 8 * events.z_error).max())
    if threshold is not None:
        x, log_distance = fiducial_log_distance(fiducial)
        x_top = max(x_top, float(np.interp(farthest_host(events, threshold), log_distance, x)))
    return SirenNodes(x_top, evolution, fiducial, fineness)


class SirenBlock(LeastSquaresBlock):
    """`threshold` is the largest measured ℓ that is detected, or None for no selection."""

    def __init__(self, events: Events, threshold: float | None, nodes: SirenNodes) -> None:
        self.events, self.threshold, self.nodes = events, threshold, nodes
        self.needs = nodes.needs
        self._latest_mock: tuple[bytes, Self] | None = None
        self._as_gaussian = Compressed.of(events, nodes)
        near = is_near(events)
        singly = near | (np.count_nonzero(events.weights, axis=1) > 1)
        self._parts: list[Compressed | OneByOne] = [self._as_gaussian]
        if singly.any():
            self._parts = [OneByOne(events.select(singly), nodes, near[singly])]
            if not singly.all():
                self._parts.append(Compressed.of(events.select(~singly), nodes))
        self.population = (
            None if threshold is None else Population(nodes, threshold, threshold_scatter(events))
        )

    def log_likelihood(self, predictions: Predictions) -> Array:
        return self._log_likelihood(self.nodes.curves(predictions))

    def _log_likelihood(self, curves: Curves) -> Array:
        change = curves.hosts - self.nodes.fiducial.hosts
        if self.population is None:
            change, norm = 0 * change, np.array(self._as_gaussian.log_hosts)
        else:
            norm = len(self.events) * self.population.log_detected(curves)
        return sum((part.log_likelihood(curves.distance, change) for part in self._parts), -norm)

    @cached_property
    def _perfect_fit(self) -> float:
        """Return roughly the ln L of events that lie exactly on the fiducial curve."""
        fiducial, rough = self.nodes.fiducial, self._as_gaussian
        if self.population is None:
            return rough.gaussian.log_norm
        norm = len(self.events) * self.population.log_detected(fiducial).item()
        return rough.gaussian.log_norm + rough.log_hosts - norm

    def residuals(self, predictions: Predictions) -> Array:
        return self.residuals_at(self.nodes.curves(predictions))

    def residuals_at(self, curves: Curves) -> Array:
        """Return the residuals of a Gaussian in ℓ, which set the curvature, and one for the rest.

        The last is large, so it corrects the value and the slope of ln L and bends nothing.
        """
        total = 2 * (
            self._perfect_fit + _HEADROOM * len(self.events) - self._log_likelihood(curves)
        )
        rows = self._as_gaussian.gaussian.residuals(curves.distance)
        squares = np.vecdot(rows, rows)
        # Far from the peak, heavy tails can leave less than the Gaussian's share.
        rows *= np.sqrt(total / np.maximum(squares, total))[:, None]
        return np.column_stack([rows, np.sqrt(np.maximum(total - squares, 0))])

    def chi2_parts(self, predictions: Predictions) -> dict[str, Array]:
        return {TOTAL: 2 * (self._perfect_fit - self.log_likelihood(predictions))}

    def simulate(self, predictions: Predictions, rng: np.random.Generator | None) -> Array:
        """Draw rows of every z and then every measured ℓ, with new hosts under a threshold."""
        events, curves = self.events, self.nodes.curves(predictions)
        if rng is not None and self.threshold is not None:
            setting = events, self.nodes, self.threshold
            points = zip(curves.distance, curves.hosts, strict=True)
            return np.array([draw_detected(*setting, *point, rng) for point in points])
        measured, drift = self._as_gaussian.patches.log_distance(curves)
        if rng is not None:
            true = measured + drift * rng.standard_normal(drift.shape)
            measured = draw_measurements(events, true, rng)
        return np.hstack([np.broadcast_to(events.z, measured.shape), measured])

    def with_data(self, data: Array) -> Self:
        # Every element of a catalog asks for the same mock in turn.
        if self._latest_mock is None or self._latest_mock[0] != data.tobytes():
            z, measured = np.split(data, 2)
            events = replace(self.events, z=z, measured=measured)
            self._latest_mock = data.tobytes(), type(self)(events, self.threshold, self.nodes)
        return self._latest_mock[1]

    def components(
        self, predictions: Predictions, rng: np.random.Generator
    ) -> dict[str, Component]:
        curves, count = self.nodes.curves(predictions), len(self.events)
        checks = {"distances": Component(np.square(self._scores(curves)).sum(axis=1), count)}
        if self.population is not None and count >= _ENOUGH_FOR_RANKS:
            # The V/V_max test: whether the hosts fill the volume that the threshold allows.
            ranks = self.population.share_within(curves, self.events.z)
            checks["redshifts"] = Component(12 * count * (ranks.mean(axis=1) - 0.5) ** 2, 1)
        return checks

    def describe(self, predictions: Predictions, absorbed: Array) -> dict[str, Any]:
        """Return the scores of one point, averaged in bins of equal counts.

        Raw residuals would show the selection: near the threshold only the low ones are detected.
        """
        z, scores = self.events.z, self._scores(self.nodes.curves(predictions))[0]
        bins = np.array_split(np.argsort(z), min(len(z), _MOST_DRAWN))
        panel = {
            "x": [float(z[rows].mean()) for rows in bins],
            "residual": [float(scores[rows].mean()) for rows in bins],
            "error": [len(rows) ** -0.5 for rows in bins],
            "x_label": "$z$",
            "y_label": r"$\Delta\ln d_\mathrm{GW}\,/\,\sigma$",
            "log_x": False,
        }
        return {"kind": "sirens", "title": "siren distance residuals", "panels": [panel]}

    def _scores(self, curves: Curves) -> Array:
        """Map each measured ℓ to a unit Gaussian, given its host's redshift and its detection."""
        events, threshold = self.events, self.threshold
        model, _ = self._as_gaussian.patches.log_distance(curves)
        means = model[:, :, None] - events.offsets
        widths = np.hypot(events.widths, self._as_gaussian.drift[:, None])

        def log_below(value: Array | float) -> Array:
            return logsumexp(log_ndtr((value - means) / widths), b=events.weights, axis=2)

        log_share = log_below(events.measured[:, None])
        if threshold is not None:
            # An event exactly at the threshold would have an infinite score.
            log_share -= log_below(max(threshold, events.measured.max() + 0.01 / len(events)))
        return ndtri_exp(np.minimum(log_share, -1e-16))


def pooled(catalogs: Sequence[Events], others: Sequence[tuple[float, float]] = ()) -> Pooled:
    """Pool sirens in narrow bins, rounded so that every machine derives the same prior.

    `others` are further pairs of z and σ(ln d).
    """
    rows = [np.column_stack([events.z, events.total_error]) for events in catalogs]
    redshifts, errors = np.vstack([*rows, *others]).T
    x, weights = np.log1p(redshifts), errors**-2
    _, bins = np.unique(x // _BIN, return_inverse=True)
    total = np.bincount(bins, weights)
    pairs = zip(np.expm1(np.bincount(bins, weights * x) / total), total**-0.5, strict=True)
    return tuple((float(f"{z:.4g}"), float(f"{error:.3g}")) for z, error in pairs)


class ReferenceSirens(GaussianBlock):
    """Only redshifts and errors count where sirens are the reference of a detection basis."""

    def __init__(self, sirens: Pooled) -> None:
        z, error = np.array(sirens).T.copy()
        self._ratio = DistanceRatio(z)
        self.needs = self._ratio.needs
        self.gaussian = Gaussian.from_covariance(np.zeros(len(z)), np.diag(error**2), "sirens")

    def model(self, predictions: Predictions) -> Array:
        return self._ratio.log_distance(predictions)
