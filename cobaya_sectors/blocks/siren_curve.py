"""The few numbers by which spectral sirens know a curve d_GW(z).

A detector measures d_GW, so a curve is read as u = ln(z/z_fiducial) at the events' distances. The
first number is the mean of u. It picks one of the curves that Ξ0 gives, and polynomials describe
how u departs from that one. Each number is −1 and 1 at the ends of its range.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.interpolate import CubicSpline, make_interp_spline
from scipy.spatial.distance import cdist

from cobaya_sectors.arrays import Array
from cobaya_sectors.physics.predictions import Predictions
from cobaya_sectors.physics.propagation import DistanceRatio

REDSHIFTS = np.geomspace(0.003, 12, 72)
RATIO = DistanceRatio(REDSHIFTS)
# The largest rms in u of each polynomial, and of what they all leave.
RANGES = np.array([0.16, 0.1, 0.065, 0.05, 0.032, 0.028])
LEFTOVER = 0.012
SIZE = 1 + len(RANGES)

# Of the bumps, in each number: ln L varies fastest with the first.
_WIDTHS = np.array([0.18, 0.7, *[1.6] * (SIZE - 2)])
_LOG_Z = np.log(REDSHIFTS)
_XI, _POWER = np.geomspace(0.18, 14, 41), 1.9
# ln d at which curves are tabulated. Farther and nearer samples take the values at the ends.
_TABLE = np.linspace(np.log(20), np.log(20_000), 400)
# Far apart in ln d, so that one call interpolates all the rows of a batch.
_APART = 200.0


@dataclass(frozen=True, eq=False)
class CurveSpace:
    # ln d of equal shares of the events' samples.
    nodes: Array
    # At `REDSHIFTS`: the fiducial ln d, and ln of the volume for each ln z and unit of our time.
    fiducial: Array
    log_volume: Array

    @classmethod
    def of(cls, log_distances: Array, fiducial: Predictions) -> "CurveSpace":
        shares = np.concatenate([[0.001], (np.arange(46) + 0.5) / 46, [0.999]])
        z = REDSHIFTS
        volume = fiducial.transverse_distance(z) ** 2 * fiducial.hubble_distance(z) * z / (1 + z)
        nodes = np.quantile(log_distances, shares)
        return cls(nodes, RATIO.log_distance(fiducial)[0], np.log(volume[0]))

    def numbers(self, log_distance: Array) -> tuple[Array, Array]:
        """Return the numbers of curves at `REDSHIFTS`, and what they leave, over `LEFTOVER`."""
        u = self._departure(log_distance, self.nodes)
        means = self._family_means
        scale = u.mean(axis=1)
        rest = u - self._family_at_nodes(scale.clip(means[0], means[-1]))
        rest -= rest.mean(axis=1, keepdims=True)
        basis = self._basis_at_nodes
        shape = rest @ basis / len(self.nodes)
        leftover = np.std(rest - shape @ basis.T, axis=1) / LEFTOVER
        # Where a distance has two redshifts, no numbers describe the curve.
        falls = (np.diff(log_distance) <= 0) & (log_distance[:, 1:] < self.nodes[-1])
        leftover[falls.any(axis=1)] = np.inf
        scale = 2 * (scale - means[0]) / (means[-1] - means[0]) - 1
        return np.column_stack([scale, shape / RANGES]), leftover

    @cached_property
    def origin(self) -> Array:
        """Return the numbers of the fiducial curve."""
        return self.numbers(self.fiducial[None])[0][0]

    def redshifts(self, numbers: Array, log_distance: Array) -> tuple[Array, Array]:
        """Return ln z at each ln d on one curve, and the mergers for each ln d there."""
        scale = np.interp(numbers[0], [-1, 1], self._family_means[[0, -1]])
        u = self._family_at_table(scale) + self._basis(_TABLE) @ (numbers[1:] * RANGES)
        log_z = self._log_z(_TABLE) + u
        volume = np.exp(CubicSpline(_LOG_Z, self.log_volume)(log_z.clip(*_LOG_Z[[0, -1]])))
        hosts = np.log(volume * np.gradient(log_z, _TABLE).clip(min=0.02))
        # The table is evenly spaced, which saves a search. Nearby, the count goes as d³.
        place = (log_distance - _TABLE[0]) / (_TABLE[1] - _TABLE[0])
        cell = place.astype(int).clip(0, len(_TABLE) - 2)
        log_z, hosts = (y[cell] + (place - cell) * np.diff(y)[cell] for y in (log_z, hosts))
        return log_z, np.exp(hosts)

    @cached_property
    def _log_z(self) -> CubicSpline:
        return CubicSpline(self.fiducial, _LOG_Z)

    def _departure(self, log_distance: Array, at: Array) -> Array:
        rising = np.maximum.accumulate(np.nan_to_num(log_distance).clip(-50, 50), axis=1)
        u = _LOG_Z - self._log_z(rising.clip(self.fiducial[0] - 3, self.fiducial[-1] + 3))
        apart = _APART * np.arange(len(u))[:, None]
        wanted = at.clip(rising[:, :1], rising[:, -1:])
        return np.interp(wanted + apart, (rising + apart).ravel(), u.ravel())

    @cached_property
    def _family(self) -> Array:
        """Return ln d of the curves of Ξ0, in the order of their mean u."""
        xi = _XI[::-1, None]
        return self.fiducial + np.log(xi + (1 - xi) * (1 + REDSHIFTS) ** -_POWER)

    @cached_property
    def _family_means(self) -> Array:
        return self._departure(self._family, self.nodes).mean(axis=1)

    @cached_property
    def _family_at_nodes(self) -> CubicSpline:
        return CubicSpline(self._family_means, self._departure(self._family, self.nodes))

    @cached_property
    def _family_at_table(self) -> CubicSpline:
        # The slope of ln z counts too, so these are splines and not straight pieces.
        rows = [make_interp_spline(curve, _LOG_Z)(_TABLE) for curve in self._family]
        return CubicSpline(self._family_means, np.array(rows) - self._log_z(_TABLE))

    @cached_property
    def _basis_at_nodes(self) -> Array:
        return self._basis(self.nodes)

    def _basis(self, log_distance: Array) -> Array:
        """Return polynomials in a bounded function of z, orthonormal over the nodes."""

        def powers(at: Array) -> Array:
            return chebvander(1 - 2 / (1 + 2 * np.exp(self._log_z(at))), len(RANGES))

        triangle = np.linalg.qr(powers(self.nodes) / np.sqrt(len(self.nodes)), mode="r")
        triangle = triangle * np.sign(np.diag(triangle))[:, None]
        return (powers(log_distance) @ np.linalg.inv(triangle))[:, 1:]


def bumps(numbers: Array, centres: Array) -> Array:
    """Return a Gaussian about each centre, as (points, centres)."""
    return np.exp(-0.5 * cdist(numbers / _WIDTHS, centres / _WIDTHS, "sqeuclidean"))


def terms(numbers: Array, centres: Array) -> Array:
    """Return the polynomials and bumps that ln L is a sum of, as (points, terms)."""
    scale, shape = chebvander(numbers[:, 0], 4), numbers[:, 1:].T
    pairs = combinations_with_replacement(shape, 2)
    parts = [
        scale,
        *(scale[:, :3] * each[:, None] for each in shape),
        *(scale[:, :2] * (one * other)[:, None] for one, other in pairs),
    ]
    return np.hstack([*parts, bumps(numbers, centres)])
