"""The covariance C of the ln Z_i, and the errors that follow from it: Var f = ∇fᵀ C ∇f.

C holds the runs' own errors, unless a user gives a covariance, in Python or in a file. To that come
errors that evidences share, such as an emulator's: Cov(ln Z_i, ln Z_j) = Σ_m a_im a_jm. More seeds
do not reduce these, and in a Bayes factor the part that is common to all elements cancels.
Runs from common draws are correlated in the same way, but within the errors that they quote.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.averaging.posterior import Groups, Labels
from cobaya_sectors.averaging.seeds import Combined
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.files.matrices import character_limit, read_matrix
from cobaya_sectors.files.tables import (
    MAX_LINES,
    MAX_LINES_ABOVE,
    TableLayout,
    first_plain_row,
    first_possible_row,
    header_key,
    readings,
)
from cobaya_sectors.files.text import (
    BLANKS,
    BLOCK,
    filled_lines,
    fitted_row,
    has_decimal_comma,
    is_comment,
    is_number,
    parse_numbers,
    split_line,
    split_rows,
    text_lines,
    text_pieces,
)

# Relative to the largest entry: room for a matrix that was printed with six digits.
_TOLERANCE = 1e-5
# The test of its eigenvalues takes seconds at this size, and grows as the cube.
MAX_SIZE = 4000
# What may head the column of row names.
_CORNERS = ("", "element", "name")
# An element, or a (data set, element) pair.
Name: TypeAlias = str | tuple[str, str]


class Loadings(NamedTuple):
    """The errors a of one data set's evidences, with a column for each member of each source."""

    matrix: csr_array
    # By the source's name and number of members.
    columns: dict[tuple[str, int], range]

    def only(self, rows: Labels) -> "Loadings":
        kept = np.isin(np.arange(self.matrix.shape[0]), rows)
        return self._replace(matrix=csr_array(self.matrix * kept[:, None]))


@dataclass(frozen=True)
class Entries:
    """C within one data set or between two: some entries, plus a product a bᵀ for each factor.

    Independent evidences have one entry each, and shared errors stay as factors, so nothing here
    grows as the square of the catalog.
    """

    rows: Labels
    columns: Labels
    values: Array
    factors: tuple[tuple[csr_array, csr_array], ...] = ()

    def with_entries(self, rows: Labels, columns: Labels, values: Array) -> Self:
        """Add entries. Those at the same place add up wherever they are used."""
        rows, columns = np.append(self.rows, rows), np.append(self.columns, columns)
        return type(self)(rows, columns, np.append(self.values, values), self.factors)

    def errors(self, count: int) -> Array:
        """Return σ(ln Z_i) of each of `count` elements."""
        variances = np.bincount(self.rows, self.values * (self.rows == self.columns), count)
        return root(sum(((a * b).sum(axis=1) for a, b in self.factors), variances.astype(float)))

    def between(self, left: Array, right: Array) -> float:
        """Return the covariance of two quantities with these gradients."""
        shared = sum((left @ a) @ (right @ b) for a, b in self.factors)
        return float((left[self.rows] * self.values) @ right[self.columns] + shared)

    def of_ratios(self, left: Groups, left_base: Array, right: Groups, right_base: Array) -> Array:
        """Return, for each group k, the covariance of ln(sum_k / base) on the left and the right.

        Each base is given by the gradient of its log. The two sides share their labels.
        """
        count = len(left.ln_sums)
        row_group, column_group = left.labels[self.rows], right.labels[self.columns]
        own_left = left.shares[self.rows] * self.values
        own_right = right.shares[self.columns]
        total = (
            np.bincount(row_group, own_left * own_right * (row_group == column_group), count)
            - np.bincount(row_group, own_left * right_base[self.columns], count)
            - np.bincount(column_group, left_base[self.rows] * self.values * own_right, count)
            + self.between(left_base, right_base)
        )
        for a, b in self.factors:
            x, y = _gradients(left) @ a, _gradients(right) @ b
            total += (x * y).sum(axis=1) - x @ (right_base @ b) - y @ (left_base @ a)
        return total

    def ratio_errors(self, groups: Groups, base: Array) -> Array:
        """Return σ of ln(sum_k / base), for each group k."""
        return root(self.of_ratios(groups, base, groups, base))

    def odds_error(self, ln_p: Array, inside: Mask) -> float:
        """Return σ(ln odds) of a set of elements, from ∂ln odds/∂ln Z_i = ±p(i | D, its side)."""
        sides = Groups.of(ln_p, inside.astype(np.intp), 2)
        gradient = np.where(inside, 1, -1) * sides.shares
        return float(root(self.between(gradient, gradient)))

    def probability_error(self, ln_p: Array, inside: Mask) -> float:
        """Return the error of a probability, σ(P) = P (1−P) σ(ln odds)."""
        p = np.exp(ln_p)
        return float(p[inside].sum() * p[~inside].sum()) * self.odds_error(ln_p, inside)

    def probability_errors(self, ln_p: Array, groups: Groups) -> Array:
        """Return σ of the posterior probability of each group."""
        errors = np.exp(groups.ln_sums) * self.ratio_errors(groups, np.exp(ln_p))
        # Against the total, the error of a group that holds nearly all of it is lost in rounding.
        largest = groups.ln_sums.argmax()
        errors[largest] = self.probability_error(ln_p, groups.labels == largest)
        return errors


_NO_ENTRIES = Entries(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))


def _gradients(groups: Groups) -> csr_array:
    """Return ∂ ln sum_k / ∂ ln Z_i."""
    shape = len(groups.ln_sums), len(groups.labels)
    return csr_array((groups.shares, (groups.labels, np.arange(shape[1]))), shape=shape)


def root(variance: Array | float) -> Array:
    """Fully correlated evidences can leave a variance a rounding error below zero."""
    return np.sqrt(np.maximum(variance, 0))


@dataclass(frozen=True)
class EvidenceCovariance:
    """The covariance of ln Z between the named elements, each with its runs combined.

    The diagonal replaces those elements' own errors. The others stay independent.

    Args:
        names: For each row an element, which then holds within every data set, or a
            (data set, element) pair.
        matrix: The covariance, symmetric and positive semi-definite.
        source: What to call it in error messages.
    """

    names: Sequence[Name]
    matrix: Array
    source: str = "covariance"


class PlacedCovariance:
    """A user's covariance, checked and laid over a plan's data sets and elements."""

    def __init__(self, given: EvidenceCovariance | None, plan: Plan) -> None:
        given = given or EvidenceCovariance((), np.zeros((0, 0)))
        self.matrix = _checked(given)
        self._across = any(not isinstance(name, str) for name in given.names)
        places = {name: i for i, name in enumerate(plan.elements)}
        found: dict[str, dict[int, int]] = {dataset: {} for dataset in plan.datasets}
        for row, name in enumerate(given.names):
            if self._across and isinstance(name, str):
                raise InputError(
                    f"{given.source}: {name!r} needs a data set, as other names have one."
                )
            datasets, element = (
                (plan.datasets, name) if isinstance(name, str) else (name[:1], name[1])
            )
            if element not in places:
                raise unknown("element", element, places, given.source)
            for dataset in datasets:
                if dataset not in found:
                    raise unknown("data set", dataset, found, given.source)
                if found[dataset].setdefault(places[element], row) != row:
                    raise InputError(f"{given.source}: {name!r} is named twice.")
        self._places: dict[str, tuple[Labels, Labels]] = {
            dataset: (np.fromiter(rows, np.intp), np.fromiter(rows.values(), np.intp))
            for dataset, rows in found.items()
        }

    def within(self, dataset: str, errors: Array, drawn: Loadings) -> Entries:
        """The covariance in one data set, whose runs quote `errors` and have common draws."""
        rest = self._unnamed(dataset, drawn)
        common = drawn.only(rest)
        # The quoted errors include those of the common draws.
        own = errors**2 - (common.matrix**2).sum(axis=1)
        entries = self._block(dataset, dataset).with_entries(rest, rest, own[rest])
        return with_shared(entries, common, common)

    def across(self, first: str, second: str, left: Loadings, right: Loadings) -> Entries:
        entries = self._block(first, second) if self._across else _NO_ENTRIES
        left, right = (
            left.only(self._unnamed(first, left)),
            right.only(self._unnamed(second, right)),
        )
        return with_shared(entries, left, right)

    def _unnamed(self, dataset: str, drawn: Loadings) -> Labels:
        """Return the elements whose errors the user's covariance does not replace."""
        return np.delete(np.arange(drawn.matrix.shape[0]), self._places[dataset][0])

    def _block(self, first: str, second: str) -> Entries:
        (left, rows), (right, columns) = self._places[first], self._places[second]
        i, j = np.nonzero(block := self.matrix[np.ix_(rows, columns)])
        return Entries(left[i], right[j], block[i, j])


def _check_size(size: int, source: str) -> None:
    if size > MAX_SIZE:
        raise InputError(
            f"{source}: {size:,} evidences are past the limit of {MAX_SIZE:,}. "
            "Name only those that are correlated."
        )


def _checked(given: EvidenceCovariance) -> Array:
    _check_size(len(given.names), source := given.source)
    matrix, size = np.asarray(given.matrix, dtype=float), len(given.names)
    if matrix.shape != (size, size):
        raise InputError(f"{source}: its shape is {matrix.shape}, but it names {size} evidences.")
    if not np.isfinite(matrix).all():
        raise InputError(f"{source}: every entry must be finite.")
    slack = _TOLERANCE * np.abs(matrix).max(initial=0)
    if (uneven := np.argwhere(np.abs(matrix - matrix.T) > slack)).size:
        i, j = uneven[0]
        raise InputError(
            f"{source}: not symmetric between {given.names[i]!r} and {given.names[j]!r}."
        )
    # Singular is allowed: an error that all evidences share has rank 1.
    if size and (least := np.linalg.eigvalsh(matrix)[0]) < -slack * np.sqrt(size):
        raise InputError(f"{source}: not positive semi-definite (an eigenvalue is {least:.3g}).")
    return (matrix + matrix.T) / 2


def loadings(evidences: Sequence[Combined], field: str) -> Loadings:
    """Collect the records' `shared_errors` or `common_draws`, with their runs' weights."""
    sources: dict[tuple[str, int], range] = {}
    width, rows, weights, spans, values = 0, [], [], [], list[float]()
    for row, evidence in enumerate(evidences):
        for run, weight in zip(evidence.runs, evidence.weights, strict=True):
            for name, errors in getattr(run, field).items():
                if (key := (name, len(errors))) not in sources:
                    sources[key] = range(width, width := width + len(errors))
                rows.append(row)
                weights.append(weight)
                spans.append(sources[key])
                values += errors
    sizes = np.array([*map(len, spans)], np.intp)
    places = np.repeat(np.array(rows, np.intp), sizes), _joined(spans)
    matrix = csr_array((np.repeat(weights, sizes) * values, places), shape=(len(evidences), width))
    return Loadings(matrix, sources)


def _joined(spans: Iterable[range]) -> Labels:
    return np.fromiter(chain.from_iterable(spans), np.intp)


def with_shared(entries: Entries, left: Loadings, right: Loadings) -> Entries:
    """Add to `entries` the covariance of the left evidences, as rows, with the right ones."""
    if not (keys := sorted(left.columns.keys() & right.columns.keys())):
        return entries
    a, b = (each.matrix[:, _joined(each.columns[key] for key in keys)] for each in (left, right))
    return replace(entries, factors=(*entries.factors, (a, b)))


class _Names:
    """The evidences that a file may name, in any spelling that leaves no doubt."""

    def __init__(self, order: Sequence[tuple[str, str]]) -> None:
        self.exact: dict[str, Name] = {"/".join(pair): pair for pair in order}
        self.exact |= {element: element for _, element in order}
        keys = Counter(map(header_key, self.exact))
        self._loose = {
            key: name for text, name in self.exact.items() if keys[key := header_key(text)] == 1
        }

    def get(self, cell: str) -> Name | None:
        return self.exact.get(cell) or self._loose.get(header_key(cell))

    def count(self, cells: Sequence[str]) -> int:
        return sum(not is_number(cell) and self.get(cell) is not None for cell in cells)


def read_evidence_covariance(path: Path, order: Sequence[tuple[str, str]]) -> EvidenceCovariance:
    """A square table headed by names, or a bare matrix over the (data set, element) of `order`."""
    names = _Names(order)
    if path.suffix.lower() not in (".npy", ".npz") and (header := _header(path, names, len(order))):
        return _read_named(path, header, names)
    _check_size(len(order), str(path))
    return EvidenceCovariance(order, read_matrix(path, len(order)), str(path))


def _header(path: Path, names: _Names, size: int) -> TableLayout | None:
    """A line of names above the numbers is never skipped as a title: their order must count."""
    start = next(text_pieces(path, BLOCK), "").split("\n")
    top = list(islice(filled_lines(start), MAX_LINES_ABOVE))
    first_row = first_plain_row(top)
    if first_row == first_possible_row(top) == MAX_LINES_ABOVE:
        raise InputError(f"{path}: the matrix must start in the first {first_row:,} filled lines.")

    def heads_rows(layout: TableLayout, known: int) -> bool:
        """Tell a header with misspelt names by its width."""
        below = next((text for _, text in top[layout.start :] if not is_comment(text)), "")
        cells = split_line(below, layout.separator)
        plain = layout.separator != BLANKS and not is_comment(top[layout.start - 1][1])
        return (
            len(cells) == len(layout.names) > 1
            and is_number(cells[-1])
            and not any(map(is_number, layout.names))
            and (known > 0 or (plain and len(cells) == size))
        )

    best, most = None, 0
    for layout in chain.from_iterable(readings(top, index) for index in range(first_row)):
        known = names.count(layout.names)
        # Of equals the last, since a title may mention the names too.
        if known >= most and (known > 1 or heads_rows(layout, known)):
            best, most = layout, known
    return best


def _read_named(path: Path, header: TableLayout, names: _Names) -> EvidenceCovariance:
    heads, rows = _rows(path, header, names)
    columns = {at: name for at, head in enumerate(heads) if (name := names.get(head))}
    _check_size(size := len(columns), str(path))
    titles = [heads[at] for at in columns]
    # The other columns hold the rows' names, or nothing that counts.
    others: dict[int, list[str]] = {at: [] for at in range(len(heads)) if at not in columns}
    matrix, count, decimal_comma = np.empty((size, size)), 0, False
    for count, (number, row) in enumerate(islice(rows, size + 1), 1):
        if count <= size:
            cells = [row[at].strip() for at in columns]
            decimal_comma = decimal_comma or has_decimal_comma(cells)
            where = partial(_where, path, number, titles)
            matrix[count - 1] = parse_numbers(cells, where, decimal_comma)
            for at, kept in others.items():
                kept.append(row[at].strip())
    strangers = [heads[at] for at in others if header_key(heads[at]) not in _CORNERS]
    if count != size:
        if strangers:
            raise unknown("element", strangers[0], names.exact, str(path))
        raise InputError(f"{path}: each of its {size} columns needs one row of that name.")
    if "dataset" in map(header_key, strangers):
        raise InputError(
            f"{path}: give a data set in the names, as in union3/cpl, not in a column."
        )
    labels = max(others.values(), key=names.count, default=[])
    order = list(columns.values())
    if names.count(labels) and (places := _places(path, labels, order, names)) != sorted(places):
        matrix = matrix[places]
    return EvidenceCovariance(order, matrix, str(path))


def _rows(
    path: Path, header: TableLayout, names: _Names
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """Return a head for every column, and the rows with their line numbers."""
    lines = filled_lines(text_lines(path, character_limit(MAX_SIZE), BLOCK, MAX_LINES))
    rows = split_rows(path, islice(lines, header.start, None), header.separator)
    heads, first = header.names, list(islice(rows, 1))
    # R and pandas leave the corner out.
    if names.get(heads[0]) and any(names.count(row[:1]) for _, row in first):
        heads = ["", *heads]
    return heads, (
        (number, fitted_row(path, number, row, len(heads), header.separator))
        for number, row in chain(first, rows)
    )


def _where(path: Path, line: int, heads: list[str], column: int) -> str:
    return f"{path}, line {line}, column {heads[column]}"


def _places(path: Path, labels: list[str], order: list[Name], names: _Names) -> list[int]:
    """Return the row of each name in `order`."""
    rows = {names.get(label): row for row, label in enumerate(labels)}
    if None in rows:
        raise unknown("row name", labels[rows[None]], names.exact, str(path))
    if rows.keys() != set(order):
        raise InputError(f"{path}: each of its {len(order)} columns needs one row of that name.")
    return [rows[name] for name in order]
