"""A screen has at most 30 lines of 80 columns, whatever the size of the results.

Each of its parts comes in ever longer versions. All start at their shortest, and grow in the order
of their importance while lines are left.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from itertools import groupby, takewhile
from os import PathLike
from pathlib import PurePath
from typing import TypeAlias

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from cobaya_sectors.report.document import one_line, titled

LINES, WIDTH = 30, 80
# A longer name of a data set, sector or model loses its middle.
MAX_NAME = 20
# No paragraph may crowd out the table.
_MAX_PARAGRAPH = 6


class Need(IntEnum):
    """The order in which the parts of a screen get their lines."""

    ALWAYS = 0
    ANSWER = 1
    SECTORS = 2
    CAVEATS = 3
    DETAIL = 4
    SPARE = 5


Lines: TypeAlias = list[Text]
Versions: TypeAlias = list[tuple[Need, Lines]]
Paths: TypeAlias = Sequence[str | PathLike[str]]
BLANK: Versions = [(Need.ALWAYS, [Text()])]


def aligned(rows: Sequence[Sequence[str]], names: int = 1) -> Lines:
    """Lay out a table under its first row. The columns after the `names` are numbers."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines: Lines = []
    for row in rows:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = (
            c + g if k < names else g + c for k, (c, g) in enumerate(zip(row, gaps, strict=True))
        )
        lines.append(clipped("  ".join(cells), "" if lines else "dim"))
    return lines


def growing(lines: Lines, least: int, need: Need, rows: int = 0) -> Versions:
    """Offer the first lines, and say that there are more. A table has a header and `rows`."""
    more, whole = Text("...", "dim"), max(len(lines), rows + 1 if rows else 0)
    sizes = range(min(least, len(lines)), len(lines) + 1)
    return [(need, [*lines[:k], more] if k < whole else lines) for k in sizes]


def prose(sentences: Sequence[str], need: Need, least: int = 0, style: str = "") -> Versions:
    """Offer ever more whole sentences. The first gets `least` lines, even if that cuts it."""
    if not (said := [each for each in sentences if each]):
        return []
    longer = (wrapped(" ".join(said[: k + 1]), LINES, style) for k in range(1, len(said)))
    versions = [wrapped(said[0], most, style) for most in (least, _MAX_PARAGRAPH)]
    versions += takewhile(lambda lines: len(lines) <= _MAX_PARAGRAPH, longer)
    return [(need, lines) for lines in versions]


def wrapped(text: str, most: int, style: str = "", width: int = WIDTH, indent: int = 0) -> Lines:
    # No line may break inside "ln B = 2".
    whole = one_line(text).replace("ln B", "ln\xa0B").replace(" = ", "\xa0=\xa0")
    lines: list[str] = []
    for word in whole.split(" "):
        if lines and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(" " * indent + word if lines else word)
    if len(lines) > most > 0:
        last = lines[most - 1]
        while " " in last.strip() and cell_len(last) > width - 4:
            last = last.rpartition(" ")[0]
        lines[most - 1] = f"{last} ..."
    return [clipped(line.replace("\xa0", " "), style, width) for line in lines[:most]]


def clipped(line: str, style: str = "", width: int = WIDTH) -> Text:
    text = Text(line, style)
    if text.cell_len > width:
        text.truncate(width - 3, overflow="crop")
        text.append("...")
    return text


def short(name: str, most: int = MAX_NAME) -> str:
    name = one_line(titled(name))
    return name if len(name) <= most else f"{name[: most // 2 - 1]}..{name[1 - most // 2 :]}"


def show(parts: Sequence[Versions], rest: str, saved: Paths, console: Console | None) -> None:
    """Give each part the longest version that there is room for. Paths are never cut."""
    page = any(str(path).endswith(".html") for path in saved)
    further = f"{'Next, open the report. ' if page else ''}--verbose adds {rest}."
    closing = wrapped(further, 2, "dim")
    for _, together in groupby(saved, key=lambda path: PurePath(path).parent):
        first, *others = together
        names = [str(first), *(PurePath(path).name for path in others)]
        closing.append(Text(one_line(f"Saved {' and '.join(names)}")))
    closing += [] if saved else [Text("Not saved: give -o DIR.")]
    chosen = [part[0][1] if part else [] for part in parts]
    room = LINES - sum(map(len, chosen)) - sum(math.ceil(each.cell_len / WIDTH) for each in closing)
    for need in Need:
        for k, part in enumerate(parts):
            for lines in (lines for each, lines in part if each == need):
                if (more := len(lines) - len(chosen[k])) <= room:
                    chosen[k], room = lines, room - more
    lines = [line for each in (*chosen, closing) for line in each]
    (console or Console()).print(Text("\n").join(lines), soft_wrap=True)
