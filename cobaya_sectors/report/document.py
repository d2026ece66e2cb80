"""A report is made of these parts, which `terminal`, `html` and `exports` each render.

The names and symbols in them are spelled here too, for every form alike.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The page and LaTeX show this many rows of a table. Its CSV file has all.
MAX_ROWS = 200
# A name with a control character in it must not drive a terminal, or end a line of a file.
_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029], " ")
_SUBSCRIPTED = re.compile(
    r"\b(r_d|a_rd|D_[MHVL]|d_(?:GW|EM|L)|N_eff|Z_A|P_(?:αβ?|β)|ρ_DE|m_e|H_0|w_0|D_KL|d_G)\b"
)
_SPELLED_OUT = {"mu(z)-1": "μ(z) − 1", "Sigma(z)-1": "Σ(z) − 1", "eta(z)-1": "η(z) − 1"}
# The shipped data sets, as a paper would name them.
_TITLES = {"pantheon_plus": "Pantheon+", "union3": "Union3", "des_dovekie": "DES-Dovekie"}
# Before the subscript, the subscript, and after it.
_SYMBOLS = {
    "H0": ("H", "0", " [km/s/Mpc]"),
    "ombh2": ("ω", "b", ""),
    "omch2": ("ω", "c", ""),
    "omegam": ("Ω", "m", ""),
    "omk": ("Ω", "k", ""),
    "rdrag": ("r", "d", " [Mpc]"),
    "rdragh": ("h r", "d", " [Mpc]"),
    "sigma8": ("σ", "8", ""),
    "S8": ("S", "8", ""),
    "mnu": ("Σm", "ν", " [eV]"),
    "logA": ("ln(10¹⁰ A", "s", ")"),
    "ns": ("n", "s", ""),
    "tau": ("τ", "", ""),
    "w0": ("w", "0", ""),
    "wa": ("w", "a", ""),
    "nnu": ("N", "eff", ""),
    "mu0": ("μ", "0", ""),
    "sigma0": ("Σ", "0", ""),
}
_AMPLITUDE = re.compile(r"s_([A-Za-z]+)_(\d+)")


class Prose(str):
    """In words of ours, symbols such as r_d get their subscripts. A plain str is literal."""


class Parameter(str):
    """Readers see a parameter's symbol if it has one, and CSV keeps its name."""


class Code(str):
    """Pattern bits and hashes are set in a fixed-width font."""


class Formula(str):
    """A number that LaTeX sets otherwise than text does, such as one with unequal errors."""

    latex: str

    @classmethod
    def of(cls, text: str, latex: str) -> "Formula":
        formula = cls(text)
        formula.latex = latex
        return formula


class Flag(NamedTuple):
    """A status is shown in colour. `good` is None for one that is neither good nor bad."""

    text: str
    good: bool | None
    # What CSV and the saved results call it, if that is not the text.
    key: str | None = None


class Number(NamedTuple):
    value: float
    error: float | None = None
    # A format specification, for the value and its error.
    spec: str = ".3f"
    signed: bool = False
    strong: bool = False

    def parts(self) -> list[str]:
        value = format(self.value, ("+z" if self.signed else "z") + self.spec)
        if self.error is None:
            return [value]
        error = format(self.error, self.spec)
        # An error that rounds to nothing would claim an exact value.
        return [value, f"{error[:-1]}1" if self.error and not error.strip("0.") else error]


Cell: TypeAlias = str | Number | Flag | None


class Column(NamedTuple):
    # CSV has the key as its header, and readers see the title.
    key: str
    title: str


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    # The leading columns that say what a row is about. They repeat where a table is split.
    keys: int = 1
    # Whether the first of several key columns groups the rows, and is printed once for each group.
    grouped: bool = True
    # The rows to print, if not the first ones.
    chosen: Sequence[int] | None = None
    # Whether the page shows the table only when asked.
    folded: bool = False
    # What the CSV file holds, if the cells are too condensed for a program to read.
    data: "Table | None" = None

    def printed(self, most: int | None = MAX_ROWS) -> "Table":
        """Keep what readers see: at most `most` of the chosen rows, and no empty column."""
        rows = (self.rows if self.chosen is None else [self.rows[k] for k in self.chosen])[:most]
        kept = [k for k in range(len(self.columns)) if k == 0 or any(row[k] for row in rows)]
        caption = self.caption
        if len(rows) < len(self.rows):
            caption += f" {len(rows):,} of {len(self.rows):,} rows; the CSV file has all."
        return replace(self, caption=Prose(caption), rows=rows, chosen=None)._with_columns(kept)

    def without(self, *keys: str) -> "Table":
        """Leave out columns by their keys. As in CSV, KEY_err is the errors of a column."""
        names = [column.key for column in self.columns]
        rows = [list(row) for row in self.rows]
        for row, k in product(rows, range(len(names))):
            if f"{names[k]}_err" in keys and isinstance(cell := row[k], Number):
                row[k] = cell._replace(error=None)
        kept = [k for k, name in enumerate(names) if name not in keys]
        return replace(self, rows=rows)._with_columns(kept)

    def hiding(self, *keys: str) -> "Table":
        """Leave out columns that only a program needs, which CSV keeps."""
        return replace(self.without(*keys), data=self.data or self)

    def side_by_side(self, widths: Sequence[int], most: int) -> Iterator[list[int]]:
        """Yield the key columns with as many others as fit `most` characters, until all are."""
        group = list(range(self.keys))
        for k in range(self.keys, len(widths)):
            if len(group) > self.keys and sum(widths[j] + 2 for j in [*group, k]) > most:
                yield group
                group = list(range(self.keys))
            group.append(k)
        yield group

    def _with_columns(self, kept: Sequence[int]) -> "Table":
        return replace(
            self,
            columns=[self.columns[k] for k in kept],
            rows=[[row[k] for k in kept] for row in self.rows],
            keys=sum(k < self.keys for k in kept),
            grouped=self.grouped and 0 in kept,
        )

    @property
    def has_groups(self) -> bool:
        return self.grouped and self.keys > 1

    def continues(self, row: int) -> bool:
        """Tell whether a row is in the group of the row above."""
        return self.has_groups and row > 0 and self.rows[row][0] == self.rows[row - 1][0]

    def width(self, column: int) -> int:
        """Count the characters of a column's longest cell."""
        return max((len(plain(row[column])) for row in self.rows), default=0)

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], Number | Formula) for row in self.rows)


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    # Called later, perhaps in another process.
    draw: Callable[[], "Figure"]


@dataclass(frozen=True)
class Paragraph:
    text: str
    # A style of the page: lead, aside or warning.
    kind: str = ""


@dataclass(frozen=True)
class Bullets:
    title: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Cards:
    """Short answers stand side by side: under each title, its flags and its lines."""

    cards: Mapping[str, tuple[Sequence[Flag], Sequence[str]]]


@dataclass(frozen=True)
class Listing:
    """The page shows this file as it is."""

    file_name: str
    caption: str
    text: str


@dataclass(frozen=True)
class Heading:
    text: str


Part: TypeAlias = Table | Plot | Paragraph | Bullets | Cards | Listing | Heading


def plain(cell: Cell) -> str:
    if isinstance(cell, Number):
        return " ± ".join(cell.parts())
    return cell.text if isinstance(cell, Flag) else cell or ""


def one_line(text: str) -> str:
    return text.translate(_CONTROLS)


def titled(name: str) -> str:
    return _TITLES.get(name, name)


def symbol(name: str) -> tuple[str, str, str] | None:
    """Give a parameter's symbol in three parts, of which the second is a subscript."""
    found = _AMPLITUDE.fullmatch(name)
    return ("s", ",".join(found.groups()), "") if found else _SYMBOLS.get(name)


def pieces(text: str) -> Iterator[tuple[str, str]]:
    """Yield runs of text, each with the subscript that follows it. A plain str has none."""
    if isinstance(text, Parameter) and (parts := symbol(text)):
        yield from (parts[:2], (parts[2], ""))
        return
    whole = one_line(titled(text))
    if not isinstance(text, Prose):
        yield whole, ""
        return
    for spelling, greek in _SPELLED_OUT.items():
        whole = whole.replace(spelling, greek)
    for k, piece in enumerate(_SUBSCRIPTED.split(whole)):
        base, _, subscript = piece.partition("_") if k % 2 else (piece, "", "")
        yield base, subscript


def stem(*names: str) -> str:
    """Join names into one that is safe as a file name on any system, and as a label in LaTeX."""
    return re.sub(r"[^a-z0-9]+", "_", "_".join(names).lower())[:60].strip("_")


def in_words(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def with_minus(text: str) -> str:
    """Set the hyphens of negative numbers as minus signs."""
    return re.sub(r"(?<!\w)-(?=\d)", "−", text)
