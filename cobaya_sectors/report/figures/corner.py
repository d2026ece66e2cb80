"""Contours of posteriors and of their mixtures, in corner plots and in single panels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from contourpy import LineType, contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cobaya_sectors.arrays import Array
from cobaya_sectors.averaging.pooled import Pooled
from cobaya_sectors.report.document import symbol
from cobaya_sectors.report.figures.layout import (
    COLUMN,
    GREY,
    PAGE,
    Sheet,
    guide,
    keys_of,
    literal,
    look,
    mathematics,
    panels,
    tag,
)
from cobaya_sectors.weights import effective_size

Span: TypeAlias = tuple[float, float]
# The parts of a mixture have weights that sum to their probabilities.
Mixtures: TypeAlias = Mapping[str, Sequence[Pooled]]

# A cell is then about one point wide in a panel of five.
_BINS = 96
# In standard deviations. Scott's rule would smooth a part of few points to a bare Gaussian.
_MAX_BANDWIDTH = 0.5
# Filled contours of more data sets would hide each other.
MAX_FILLED = 4
# The axes leave out this much probability at each end, so that stray points set no scale.
_TAIL = 0.002


def centres(span: Span) -> Array:
    return span[0] + (np.arange(_BINS) + 0.5) * (span[1] - span[0]) / _BINS


def density(
    parts: Sequence[tuple[Array, Array]], spans: Sequence[Span], walled: bool = False
) -> Array:
    """Return each cell's probability, from parts of (points, weights) that may lie off the grid.

    Each part is smoothed with its own covariance, so a narrow one stays narrow beside a broad one,
    after shrinking it towards its mean by as much as the smoothing widens it. Shrinking would
    empty the edge of a prior, so a `walled` grid is smoothed less, and reflects what leaves it.
    """
    low, high = np.array(spans).T
    # Twice the grid, or what is smoothed over one edge would come back in at the other.
    shape = (2 * _BINS,) * len(spans)
    waves = [np.fft.fftfreq(size) for size in shape[:-1]] + [np.fft.rfftfreq(shape[-1])]
    k = 2 * np.pi * np.stack(np.meshgrid(*waves, indexing="ij"), axis=-1)
    total = np.zeros(k.shape[:-1], dtype=complex)
    for points, weights in parts:
        x = (points - low) / (high - low) * _BINS
        mean = np.average(x, axis=0, weights=weights)
        covariance = np.atleast_2d(np.cov(x.T, aweights=weights, ddof=0))
        # Scott's rule, and a quarter more, since the shrinking takes most of its bias away.
        bandwidth = min(_MAX_BANDWIDTH, 1.25 * effective_size(weights) ** (-1 / (len(spans) + 4)))
        bandwidth, shrunk = (
            (0.7 * bandwidth, 1) if walled else (bandwidth, np.sqrt(1 - bandwidth**2))
        )
        cells = np.floor(mean + shrunk * (x - mean) + _BINS / 2)
        inside = ((cells >= 0) & (cells < shape)).all(axis=1)
        index = np.ravel_multi_index(tuple(cells[inside].T.astype(np.intp)), shape)
        counts = np.bincount(index, weights[inside], np.prod(shape)).reshape(shape)
        spread = np.einsum("...i,...i", k @ covariance, k)
        total += np.fft.rfftn(counts) * np.exp(-0.5 * bandwidth**2 * spread)
    smooth = np.fft.irfftn(total, shape, range(len(shape)))
    if walled:
        for axis in range(len(shape)):
            smooth = smooth + np.roll(np.flip(smooth, axis), _BINS, axis)
    middle = (slice(_BINS // 2, _BINS // 2 + _BINS),) * len(shape)
    return smooth[middle].clip(0) / sum(weights.sum() for _, weights in parts)


def level_holding(cells: Array, probability: float) -> float:
    """Find the contour that encloses this probability."""
    falling = np.sort(cells, axis=None)[::-1]
    return float(falling.take(np.searchsorted(falling.cumsum(), probability), mode="clip"))


def corner(mixtures: Mixtures, names: Sequence[str]) -> Figure:
    """Each panel shows the parts of a mixture that have its parameters."""
    spans = {name: _span(mixtures, name) for name in names}
    width, left, below = COLUMN if len(names) <= 3 else PAGE, 0.62, 0.56
    side = (width - left - 0.06) / len(names)
    sheet = Sheet(width, below + side * len(names), keys_of(list(mixtures), marker=""))
    for row, y in enumerate(names):
        for column, x in enumerate(names[: row + 1]):
            axes = sheet.axes(
                left + column * side, below + (len(names) - 1 - row) * side, side, side
            )
            _overlay(axes, mixtures, {name: spans[name] for name in (x, y)})
            axes.set(xlim=spans[x], ylim=(0, 1.08) if x == y else spans[y])
            axes.set_xticks(_ticks(spans[x]) if y == names[-1] else [])
            axes.set_yticks(_ticks(spans[y]) if row and not column else [])
            if y == names[-1]:
                axes.tick_params(axis="x", labelrotation=35)
                axes.set_xlabel(_title(mixtures, x))
                axes.xaxis.set_label_coords(0.5, -0.37 / side)
            if row and not column:
                axes.set_ylabel(_title(mixtures, y))
                axes.yaxis.set_label_coords(-0.44 / side, 0.5)
    return sheet.figure


class Panel(NamedTuple):
    title: str
    x: str
    y: str
    # Every panel of a figure has the same keys, which its legend names. A value may be empty.
    mixtures: Mixtures


def in_panels(shown: Sequence[Panel]) -> Figure:
    """Panels of the same two parameters share their axes."""
    shared = len({(each.x, each.y) for each in shown}) == 1
    figure, places = panels(len(shown), keys_of(list(shown[0].mixtures), marker=""), shared=shared)
    everything = {
        f"{k}{key}": v for k, each in enumerate(shown) for key, v in each.mixtures.items()
    }
    for axes, (title, x, y, mixtures) in zip(places, shown, strict=True):
        spans = {name: _span(everything if shared else mixtures, name) for name in (x, y)}
        _overlay(axes, mixtures, spans)
        if (x, y) == ("w", "wa"):
            # The cosmological constant.
            axes.axvline(-1, color=GREY, linewidth=0.5, zorder=0.5)
            guide(axes)
        axes.set(
            xlim=spans[x], ylim=spans[y], xlabel=_title(mixtures, x), ylabel=_title(mixtures, y)
        )
        axes.yaxis.set_label_coords(-0.4 / (axes.get_position().width * figure.get_figwidth()), 0.5)
        tag(axes, title)
    return figure


def contours(found: Mapping[tuple[str, str], Pooled], x: str, y: str) -> Figure:
    """Overlay one element's data sets, or several elements in a panel for each data set."""
    datasets, elements = (list(dict.fromkeys(names)) for names in zip(*found, strict=True))
    if len(elements) == 1:
        return in_panels([Panel(elements[0], x, y, {d: [each] for (d, _), each in found.items()})])
    overlays = ({e: [found[d, e]] if (d, e) in found else [] for e in elements} for d in datasets)
    return in_panels([Panel(d, x, y, each) for d, each in zip(datasets, overlays, strict=True)])


def _title(mixtures: Mixtures, name: str) -> str:
    labels = (part.labels.get(name) for parts in mixtures.values() for part in parts)
    if (label := next(filter(None, labels), None)) is None:
        return literal(name, 14)
    unit = parts[2] if (parts := symbol(name)) and "[" in parts[2] else ""
    return mathematics(f"${label}${unit}", name)


def _overlay(axes: Axes, mixtures: Mixtures, spans: Mapping[str, Span]) -> None:
    for k, parts in enumerate(mixtures.values()):
        if found := _columns(parts, list(spans)):
            # A narrow posterior beside broad ones gets a grid of its own.
            own = {name: _span({"": parts}, name) for name in spans}
            walled = any(set(span) & set(_range(parts, name)) for name, span in own.items())
            cells = density(found, list(own.values()), walled)
            _draw(axes, [*map(centres, own.values())], cells, k, len(mixtures) <= MAX_FILLED)


def _draw(axes: Axes, grids: Sequence[Array], cells: Array, k: int, filled: bool) -> None:
    colour, _, dashes = look(k)
    if cells.ndim == 1:
        axes.plot(grids[0], cells / cells.max(), color=colour, linestyle=dashes)
        return
    # A border of zeros closes the contours that reach the edge.
    x, y = (np.pad(grid, 1, "reflect", reflect_type="odd") for grid in grids)
    lines = contour_generator(x, y, np.pad(cells.T, 1), line_type=LineType.Separate)
    for probability, alpha in ((0.95, 0.1), (0.68, 0.22)) if filled else ((0.68, 0),):
        outlines = PolyCollection(
            lines.lines(level_holding(cells, probability)),  # type: ignore[arg-type]
            facecolor=to_rgba(colour, alpha),
            edgecolor=colour,
            linewidth=0.7,
            linestyle=dashes,
        )
        axes.add_collection(outlines, autolim=False)


def _columns(parts: Sequence[Pooled], names: Sequence[str]) -> list[tuple[Array, Array]]:
    return [
        (part.points[:, [part.names.index(name) for name in names]], part.weights)
        for part in parts
        if set(names) <= set(part.names)
    ]


def _span(mixtures: Mixtures, name: str) -> Span:
    ends: list[float] = []
    edges: list[float] = []
    for parts in mixtures.values():
        if found := _columns(parts, [name]):
            values, weights = (np.concatenate(each).ravel() for each in zip(*found, strict=True))
            ends += [
                *np.quantile(values, [_TAIL, 1 - _TAIL], method="inverted_cdf", weights=weights)
            ]
            edges += _range(parts, name)
    margin = 0.06 * (max(ends) - min(ends)) or 1.0
    return float(max(min(ends) - margin, min(edges))), float(min(max(ends) + margin, max(edges)))


def _range(parts: Sequence[Pooled], name: str) -> Span:
    ends = [end for part in parts if name in part.names for end in part.range_of(name)]
    return min(ends), max(ends)


def _ticks(span: Span) -> list[float]:
    """Place ticks, but none near an edge, where the next panel's would meet it."""
    margin = 0.1 * (span[1] - span[0])
    low, high = span[0] + margin, span[1] - margin
    marks = MaxNLocator(3, steps=[1, 2, 3, 4, 5, 10]).tick_values(low, high)
    return [mark for mark in marks if low <= mark <= high]
