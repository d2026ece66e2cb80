"""A compilation in a space where its total covariance is the identity, whole or compressed.

There, data = nodes · 5 log₁₀(D_M/x) + intercept · m + M q + unit noise. Compression projects on
the span of all those columns and of the redshift bins. What lies outside is noise under every
model, and only its χ² is kept. So one space serves all offsets, fits and mocks.

ln(D_M/x) is smooth in x = ln(1+z), so its values at a few Chebyshev nodes give it at every row.
Calibrators have no part in the nodes. They are a bin of their own, at their mean redshift. Only
whole data keep the redshift of each, for offsets that change among them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.blocks.supernova_compilation import LOW_Z_EDGE, LOW_Z_OFFSET, Compilation, Modes
from cobaya_sectors.errors import InputError

# `w_modes` ends here with a kink, which no polynomial follows. Rows beyond it are their own nodes.
_SMOOTH_UP_TO = 2.5
# The nodes must carry this wave in x to within _PROBE_ERROR standard deviations of the data.
# Twelve cosines in w reach a wavenumber of 29, and exponentiating them adds weak overtones.
_PROBE_WAVENUMBER = 36.0
_PROBE_MAGNITUDES = 1e-4
_PROBE_ERROR = 2e-7
# The numbers of nodes that are tried in turn, before every redshift becomes one.
_COUNTS = range(8, 68, 4)
# One even and one odd term, as either alone can vanish by symmetry.
_TAIL_TERMS = 2
# Rows times nodes: as large as the largest covariance matrix that is read.
_MAX_ENTRIES = 20_000**2
# A direction that holds less than this share of some columns' norm is their rounding error.
_ROUNDING = 1e-10

# The bins of the residuals' checks and figures, narrow where supernovae are many.
_BIN_EDGES = np.concatenate(
    [[0, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25], np.arange(3, 11) / 10, [1.2, 1.5, 2, 1e3]]
)

# In standard deviations of the data. It bounds the error, and ln L is off by a fraction of it.
TOLERANCE = 0.01
# A function is tested at so many redshifts, over twenty times as many as there are nodes.
_PROBES = 1500
# No supernova is measured better, in magnitudes.
_SMALLEST_ERROR = 0.1
# Calibrators lie at these redshifts. They fix their mean to 0.02 mag, so an offset that varies by
# under half of that among them is taken at their mean redshift.
_CALIBRATOR_REDSHIFTS, _CALIBRATOR_SPREAD = np.geomspace(0.0012, 0.017, 200), 0.01


@dataclass(frozen=True, eq=False)
class SupernovaNodes:
    z: Array
    # Whitened change of the data for one magnitude at each node: (data, nodes).
    columns: Array
    # Magnitudes at the nodes → the last Chebyshev terms, in standard deviations of the data:
    # (nodes, terms). They are negligible if the nodes resolve the model. Exact nodes have none.
    tail: Array


def exact_nodes(compilation: Compilation) -> SupernovaNodes:
    """Every distinct redshift is a node."""
    z = np.unique(compilation.z[compilation.flow])
    return SupernovaNodes(z, _exact_columns(compilation, z), np.empty((len(z), 0)))


def _exact_columns(compilation: Compilation, z: Array) -> Array:
    """Return the whitened columns of redshifts that are nodes themselves."""
    if len(compilation.z) * len(z) > _MAX_ENTRIES:
        raise InputError(
            f"{compilation.source}: {len(z):,} redshifts need a distance of their own, and the "
            f"limit for {len(compilation.z):,} rows is {_MAX_ENTRIES // len(compilation.z):,}. "
            f"Round or bin the redshifts, above all those past {_SMOOTH_UP_TO}."
        )
    at_node = np.equal.outer(compilation.z, z) & compilation.flow[:, None]
    return compilation.whiten(at_node.astype(float))


def fewest_nodes(compilation: Compilation) -> SupernovaNodes:
    """Find the fewest nodes that the precision of the data allows."""
    smooth = compilation.flow & (compilation.z <= _SMOOTH_UP_TO)
    distinct = len(np.unique(compilation.z[smooth]))
    probe_at_rows = compilation.whiten(_probe(compilation.z) * compilation.flow[:, None])
    for count in _COUNTS:
        if count >= distinct:
            break
        nodes = _chebyshev_nodes(compilation, count)
        if np.linalg.norm(nodes.columns @ _probe(nodes.z) - probe_at_rows) < _PROBE_ERROR:
            return nodes
    return exact_nodes(compilation)


def piecewise_nodes(exact: SupernovaNodes, edges: Sequence[float], count: int) -> SupernovaNodes:
    """Return at most `count` nodes between each two `edges` in x, within which D_M is smooth."""
    x, points = np.log1p(exact.z), chebpts1(count)
    to_coefficients = np.linalg.inv(chebvander(points, count - 1))
    z, columns = [], []
    for rows in np.split(np.arange(len(x)), x.searchsorted(edges)):
        if len(rows) <= count:
            z.append(exact.z[rows])
            columns.append(exact.columns[:, rows])
            continue
        middle, half_range = (x[rows[-1]] + x[rows[0]]) / 2, np.ptp(x[rows]) / 2
        polynomials = chebvander((x[rows] - middle) / half_range, count - 1)
        z.append(np.expm1(middle + half_range * points))
        columns.append(exact.columns[:, rows] @ (polynomials @ to_coefficients))
    nodes = np.concatenate(z)
    return SupernovaNodes(nodes, np.hstack(columns), np.empty((len(nodes), 0)))


def _probe(z: Array) -> Array:
    phase = _PROBE_WAVENUMBER * np.log1p(z)
    return _PROBE_MAGNITUDES * np.column_stack([np.cos(phase), np.sin(phase)])


def _chebyshev_nodes(compilation: Compilation, count: int) -> SupernovaNodes:
    smooth = compilation.flow & (compilation.z <= _SMOOTH_UP_TO)
    x = np.log1p(compilation.z[smooth])
    middle, half_range = (x.max() + x.min()) / 2, np.ptp(x) / 2
    points = chebpts1(count)
    to_coefficients = np.linalg.inv(chebvander(points, count - 1))
    polynomials = np.zeros((len(smooth), count))
    polynomials[smooth] = chebvander((x - middle) / half_range, count - 1)
    polynomials = compilation.whiten(polynomials)
    tail = to_coefficients.T * np.linalg.norm(polynomials, axis=0)
    distant = np.unique(compilation.z[compilation.flow & ~smooth])
    distant_columns = _exact_columns(compilation, distant)
    return SupernovaNodes(
        z=np.concatenate([np.expm1(middle + half_range * points), distant]),
        columns=np.hstack([polynomials @ to_coefficients, distant_columns]),
        tail=np.pad(tail[:, -_TAIL_TERMS:], ((0, len(distant)), (0, 0))),
    )


@dataclass(frozen=True, eq=False)
class Bins:
    """The occupied redshift bins, low ≤ z < high. Any calibrators come first, with both 0."""

    low: Array
    high: Array
    # The mean redshift, weighted by inverse variance, and the number of rows.
    z: Array
    count: Array
    # Whitened change of the data for one magnitude in each bin.
    columns: Array

    @property
    def calibrators(self) -> Array:
        """Return the calibrators' column, or no column."""
        return self.columns[:, self.high == 0]

    def can_hold(self, magnitudes: Callable[[Array], Array]) -> bool:
        """Tell whether functions of z are nearly constant among any calibrators."""
        if not self.calibrators.size:
            return True
        return bool(np.ptp(magnitudes(_CALIBRATOR_REDSHIFTS), axis=0).max() < _CALIBRATOR_SPREAD)

    def of_calibrators(self, magnitudes: Callable[[Array], Array]) -> Array:
        """Return what functions of z, (len(z), any), do to the calibrators."""
        near = self.high == 0
        return self.columns[:, near] @ magnitudes(self.z)[near]


@dataclass(frozen=True, eq=False)
class WhitenedCompilation:
    data: Array
    nodes: SupernovaNodes
    low_z: Array
    bins: Bins
    # The survey modes and each survey's offset. None where the models at hand do not need them.
    modes: Modes | None
    surveys: Array | None
    # The number of rows and ln det C_total of the full compilation.
    size: int
    log_determinant: float
    # The χ² outside this space. It has size − len(data) degrees of freedom.
    leftover_chi2: float = 0.0
    # A node for each calibrator, where the data are whole and have any.
    calibrators: SupernovaNodes | None = None

    @property
    def intercept(self) -> Array:
        """Return the column of one magnitude in every row."""
        return self.bins.columns.sum(axis=1)

    def columns_of(self, magnitudes: Callable[[Array], Array]) -> Array:
        """Return the columns of offsets that are functions of z which the nodes can follow."""
        return self.nodes.columns @ magnitudes(self.nodes.z) + self.bins.of_calibrators(magnitudes)

    def exact_columns_of(self, magnitudes: Callable[[Array], Array]) -> Array:
        """Return the columns of any functions of z, where every redshift is a node."""
        if self.calibrators is None:
            return self.columns_of(magnitudes)
        flow, near = (each.columns @ magnitudes(each.z) for each in (self.nodes, self.calibrators))
        return flow + near


def whiten(
    compilation: Compilation,
    nodes: SupernovaNodes,
    modes: Modes | None,
    surveys: Array | None = None,
) -> WhitenedCompilation:
    return WhitenedCompilation(
        data=compilation.whiten(compilation.reduced_mu),
        nodes=nodes,
        low_z=compilation.whiten(np.where(compilation.z < LOW_Z_EDGE, LOW_Z_OFFSET, 0.0)),
        bins=_bins(compilation),
        modes=modes and replace(modes, columns=compilation.whiten(modes.columns)),
        surveys=None if surveys is None else compilation.whiten(surveys),
        size=len(compilation.z),
        log_determinant=compilation.log_determinant,
    )


def compress(whole: WhitenedCompilation) -> WhitenedCompilation:
    """Reduce a likelihood, by one QR factorisation, to as many dimensions as it has columns."""
    modes = whole.modes
    mode_columns = modes.columns if modes else np.empty((whole.size, 0))
    groups = [whole.nodes.columns, whole.bins.columns, whole.low_z[:, None], mode_columns]
    ends = np.cumsum([group.shape[1] for group in groups])
    stacked = np.column_stack([*groups, whole.data])
    if whole.surveys is None:
        inside, outside = np.vsplit(np.linalg.qr(stacked, mode="r"), [ends[-1]])
        surveys = None
    else:
        # The surveys' axes follow the others, so a mock is valid with and without them.
        axes = np.linalg.qr(stacked).Q[:, : ends[-1]]
        more, sizes, _ = np.linalg.svd(
            whole.surveys - axes @ (axes.T @ whole.surveys), full_matrices=False
        )
        axes = np.hstack([axes, more[:, sizes > _ROUNDING * np.linalg.norm(whole.surveys)]])
        inside, surveys = axes.T @ stacked, axes.T @ whole.surveys
        outside = whole.data - axes @ inside[:, -1]
    nodes, bins, low_z, mode_columns, data = np.hsplit(inside, ends)
    return replace(
        whole,
        data=data[:, 0],
        nodes=replace(whole.nodes, columns=nodes),
        low_z=low_z[:, 0],
        bins=replace(whole.bins, columns=bins),
        modes=modes and replace(modes, columns=mode_columns),
        surveys=surveys,
        leftover_chi2=float(np.sum(outside**2)),
    )


def _bins(compilation: Compilation) -> Bins:
    upper_edge = np.digitize(compilation.z, _BIN_EDGES) * compilation.flow
    occupied, bin_of_row = np.unique(upper_edge, return_inverse=True)
    members = np.eye(len(occupied))[bin_of_row]
    weight = 1 / compilation.variances
    return Bins(
        low=_BIN_EDGES[(occupied - 1).clip(min=0)],
        high=_BIN_EDGES[occupied],
        z=(weight * compilation.z) @ members / (weight @ members),
        count=members.sum(axis=0),
        columns=compilation.whiten(members),
    )


class InterpolationTest:
    """This compares what the Chebyshev nodes make of a function with its values at `z`."""

    def __init__(self, compilation: WhitenedCompilation) -> None:
        self._compilation = compilation
        nodes, bins = compilation.nodes, compilation.bins
        # The nodes after these are single supernovae.
        self._count = int(np.count_nonzero(nodes.tail.any(axis=1)))
        points = chebpts1(self._count)
        half_range, middle = np.polyfit(points, np.log1p(nodes.z[: self._count]), 1)
        spread = np.expm1(middle + half_range * np.linspace(-1, 1, _PROBES))
        # A step counts as a bin's edge only if it is exactly there.
        edges = np.concatenate([bins.low, np.nextafter(bins.high, 0)])
        z = np.concatenate([spread, edges[(edges > spread[0]) & (edges < spread[-1])]])
        self.z: Array = np.unique(z[self._members(z).any(axis=1)])
        self._range = middle, half_range
        self._interpolation = self._interpolation_at(self.z)
        self._weights = np.maximum(bins.count / _SMALLEST_ERROR**2, (bins.columns**2).sum(axis=0))

    def error(self, at_nodes: Array, at_z: Array) -> float:
        """Bound the error in standard deviations, for the worst column of magnitudes."""
        misses = np.nan_to_num(self._interpolation @ at_nodes[: self._count] - at_z) ** 2
        worst = [misses[inside].max(axis=0, initial=0) for inside in self._members(self.z).T]
        return float(np.sqrt(self._weights @ np.array(worst)).max())

    def whitened(self, at_nodes: Array, at_z: Array) -> Array | None:
        """Whiten the columns if each is a smooth function plus steps at the bins' edges."""
        nodes, bins = self._compilation.nodes, self._compilation.bins
        node_steps, steps = (self._members(z).astype(float) for z in (nodes.z, self.z))
        heights = np.linalg.lstsq(
            steps - self._interpolation @ node_steps[: self._count],
            at_z - self._interpolation @ at_nodes[: self._count],
            rcond=1e-8,
        )[0]
        smooth = at_nodes - node_steps @ heights
        if self.error(smooth, at_z - steps @ heights) > TOLERANCE:
            return None
        return nodes.columns @ smooth + bins.columns @ heights

    def aligned(self, whole: WhitenedCompilation) -> WhitenedCompilation:
        """Rotate the uncompressed compilation so that its first axes are the compressed one's.

        No likelihood changes, and a mock drawn in either space is then valid in the other.
        """
        small = self._compilation
        distant = np.equal.outer(whole.nodes.z, small.nodes.z[self._count :])
        smooth = self._interpolation_at(whole.nodes.z) * ~distant.any(axis=1, keepdims=True)
        ours = [whole.nodes.columns @ np.hstack([smooth, distant]), whole.bins.columns]
        theirs = [small.nodes.columns, small.bins.columns]
        if whole.modes and small.modes:
            rank = min(whole.modes.rank, small.modes.rank)
            ours.append(whole.modes.columns[:, :rank])
            theirs.append(small.modes.columns[:, :rank])
        if whole.surveys is not None and small.surveys is not None:
            ours.append(whole.surveys)
            theirs.append(small.surveys)
        axes, triangle = np.linalg.qr(np.hstack(ours), mode="complete")
        size = len(small.data)
        # The rotation that takes one set of columns to the other.
        left, _, right = np.linalg.svd(np.hstack(theirs) @ triangle[:size].T)
        rotation = axes.T
        rotation[:size] = left @ right @ rotation[:size]
        near = whole.calibrators
        return replace(
            whole,
            data=rotation @ whole.data,
            nodes=replace(whole.nodes, columns=rotation @ whole.nodes.columns),
            calibrators=near and replace(near, columns=rotation @ near.columns),
            low_z=rotation @ whole.low_z,
            bins=replace(whole.bins, columns=rotation @ whole.bins.columns),
            modes=whole.modes and replace(whole.modes, columns=rotation @ whole.modes.columns),
            surveys=None if whole.surveys is None else rotation @ whole.surveys,
        )

    def _interpolation_at(self, z: Array) -> Array:
        (middle, half_range), degree = self._range, self._count - 1
        polynomials = chebvander((np.log1p(z) - middle) / half_range, degree)
        return polynomials @ np.linalg.inv(chebvander(chebpts1(self._count), degree))

    def _members(self, z: Array) -> Mask:
        bins = self._compilation.bins
        return (bins.low <= z[:, None]) & (z[:, None] < bins.high)
