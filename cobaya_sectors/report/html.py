"""The page is built here as a tree, so that no text can become markup. It has no script."""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import PurePath
from xml.etree.ElementTree import Element, SubElement, tostring

from cobaya_sectors.report import document as parts
from cobaya_sectors.report.document import Cell, Code, Flag, Formula, Number, Prose, pieces, stem
from cobaya_sectors.report.figures.layout import COLUMN, Images

GENERATOR = '<meta name="generator" content="cobaya-sectors">'
TITLE = "Which sector do the data want changed?"
FOLDER = "report"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_TYPES = {".pdf": "application/pdf", ".csv": "text/csv", ".svg": "image/svg+xml"}
# A larger file is linked to, and so does not travel with the page.
_MAX_EMBEDDED = 1_000_000
# A page-wide figure fills the text's width, and its 9 pt labels stay readable at the least.
_PIXELS_PER_INCH, _LEAST_PIXELS_PER_INCH = 130, 88
# In characters: the width of A4 or Letter, and that beyond which a cell or a row's key wraps.
_PAPER, _LONG, _LONG_KEY = 116, 28, 44
# On paper, words wrap in a column this narrow, and a folded table gets at most so many rows.
_WRAPPED, _FOLDED_ROWS = 11, 15
# No line may break inside a formula.
_FORMULA = re.compile("ln B = | = ")
_MOODS = {True: "good", False: "bad", None: "so-so"}


def as_html(
    sections: Mapping[str, Sequence[parts.Part]],
    subtitle: str,
    images: Mapping[str, Images],
    downloads: Mapping[str, bytes],
) -> str:
    root = Element("html", lang="en")
    head = _add(root, "head")
    _add(head, "meta", charset="utf-8")
    _add(head, "meta", name="generator", content="cobaya-sectors")
    _add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    _add(head, "title", TITLE)
    _add(head, "style").text = files(__package__).joinpath("page.css").read_text("utf-8")
    body = _add(root, "body")
    header = _add(body, "header")
    _add(header, "h1", TITLE)
    _add(header, "p", subtitle, "subtitle")
    navigation, main = _add(body, "nav"), _add(body, "main")
    writer = _Writer(images, downloads)
    for title, section in sections.items():
        _add(navigation, "a", title, href=f"#{stem(title)}")
        place = _add(main, "section", id=stem(title))
        _add(place, "h2", title)
        for part in section:
            writer.add(place, part)
    return "<!DOCTYPE html>\n" + tostring(root, encoding="unicode", method="html") + "\n"


class _Writer:
    """A writer numbers the figures and tables as they come."""

    def __init__(self, images: Mapping[str, Images], downloads: Mapping[str, bytes]) -> None:
        self._images, self._downloads = images, downloads
        self._counts: Counter[str] = Counter()

    def add(self, parent: Element, part: parts.Part) -> None:
        match part:
            case parts.Heading():
                _add(parent, "h3", part.text)
            case parts.Paragraph():
                _add(
                    parent,
                    "p",
                    _unbroken(part.text) if part.kind == "lead" else part.text,
                    part.kind,
                )
            case parts.Bullets():
                box = _add(parent, "div", style="notes")
                _add(box, "h4", part.title)
                items = _add(box, "ul")
                for line in part.lines:
                    _add(items, "li", line)
            case parts.Cards():
                _cards(parent, part)
            case parts.Listing():
                box = _add(parent, "details", style="on-screen")
                self._links(_add(box, "summary", part.caption), {"file": part.file_name})
                _add(box, "pre").text = part.text
                copy = _add(parent, "div", style="on-paper")
                _add(copy, "p", part.caption, "aside")
                _add(copy, "pre").text = part.text
            case parts.Plot():
                self._plot(parent, part)
            case parts.Table():
                self._table(parent, part.printed())

    def _plot(self, parent: Element, plot: parts.Plot) -> None:
        image = self._images[plot.name]
        box = _add(
            parent, "figure", style="wide" if image.width > COLUMN else "", id=f"figure-{plot.name}"
        )
        picture = _add(_add(box, "div", style="scroll"), "img", alt=plot.caption.split(". ")[0])
        picture.set("src", _data_address(".svg", image.svg))
        picture.set("width", f"{image.width * _PIXELS_PER_INCH:.0f}")
        picture.set("height", f"{image.height * _PIXELS_PER_INCH:.0f}")
        # On a phone, a wide figure scrolls: it would be unreadable if it shrank.
        picture.set("style", f"min-width:{image.width * _LEAST_PIXELS_PER_INCH:.0f}px")
        caption = self._caption(box, "figcaption", "Figure", plot.caption)
        self._links(caption, {"PDF": f"{plot.name}.pdf"})

    def _table(self, parent: Element, table: parts.Table) -> None:
        outer, inner = ("details", "summary") if table.folded else ("figure", "figcaption")
        box = _add(parent, outer, style="table", id=f"table-{table.name}")
        caption = self._caption(box, inner, "Table", table.caption)
        self._links(caption, {"LaTeX": f"{table.name}.tex", "CSV": f"{table.name}.csv"})
        _grid(_add(box, "div", style="scroll", tabindex="0"), table, range(len(table.columns)))
        # Paper neither scrolls nor unfolds, so it gets its own copy, in blocks of a page's width.
        blocks = _blocks_on_paper(table)
        if table.folded or blocks[1:]:
            box.set("class", "table on-screen")
            copy = _add(parent, "figure", style="table on-paper")
            (title := _add(copy, "figcaption")).extend(caption[:2])
            if table.folded and len(table.rows) > _FOLDED_ROWS:
                _add(title, "span", f" Not printed: see {FOLDER}/{table.name}.csv.")
                return
            for columns in blocks:
                _grid(_add(copy, "div", style="scroll"), table, columns)

    def _caption(self, parent: Element, tag: str, kind: str, text: str) -> Element:
        self._counts[kind] += 1
        caption = _add(parent, tag)
        _add(caption, "b", f"{kind} {self._counts[kind]}. ")
        _add(caption, "span", Prose(text))
        return caption

    def _links(self, parent: Element, names: Mapping[str, str]) -> None:
        for label, name in names.items():
            content = self._downloads[name]
            small = len(content) <= _MAX_EMBEDDED
            target = _data_address(PurePath(name).suffix, content) if small else f"{FOLDER}/{name}"
            _add(parent, "a", label, "file", href=target, download=name, title=f"{FOLDER}/{name}")


def _unbroken(text: str) -> str:
    return _FORMULA.sub(lambda found: found[0].replace(" ", "\xa0"), text)


def _cards(parent: Element, cards: parts.Cards) -> None:
    grid = _add(parent, "div", style="cards")
    for title, (flags, lines) in cards.cards.items():
        box = _add(grid, "div", style="card")
        _add(box, "h3", title)
        for flag in flags:
            _flag(box, flag)
        for line in lines:
            _add(box, "p", _unbroken(line))


def _blocks_on_paper(table: parts.Table) -> list[list[int]]:
    """Share the columns evenly among as few blocks as fit. Titles and long cells wrap there."""
    widths = []
    for k, column in enumerate(table.columns):
        texts = [row[k] for row in table.rows if isinstance(row[k], str)]
        wraps = k >= table.keys and texts and not table.is_numeric(k)
        words = " ".join([column.title, *map(str, texts if wraps else ())]).split()
        least = min(table.width(k), _WRAPPED) if wraps else table.width(k)
        widths.append(min(max([least, *map(len, words)]), _LONG))
    if table.has_groups:
        # The groups have rows of their own, so their column takes not even the gap beside it.
        widths[0] = -2
    splits = (list(table.side_by_side(widths, most)) for most in range(_PAPER // 2, _PAPER + 1, 2))
    return min(splits, key=len)


def _grid(parent: Element, table: parts.Table, columns: Sequence[int]) -> None:
    """A row's keys share one cell and a group's name has a row, so that both can stay in view."""
    keys = {k: table.width(k) for k in range(table.has_groups, table.keys)}
    others = [k for k in columns if k >= table.keys]
    grid = _add(parent, "table")
    header = _add(_add(grid, "thead"), "tr")
    titles = [column.title for column in table.columns]
    widths = {k: min(max(width, len(titles[k])), _LONG_KEY) for k, width in keys.items()}
    _keys(header, titles, widths, "col")
    for k in others:
        _add(header, "th", titles[k], "number" if table.is_numeric(k) else "", scope="col")
    for i, row in enumerate(table.rows):
        if not i or (table.has_groups and not table.continues(i)):
            body = _add(grid, "tbody")
            if table.has_groups:
                line = _add(body, "tr", style="group")
                title = _add(line, "th", scope="rowgroup", colspan=str(len(others) + 1))
                _cell(title, "span", row[0])
        _keys(line := _add(body, "tr"), row, widths, "row")
        for k in others:
            _cell(line, "td", row[k])


def _keys(line: Element, row: Sequence[Cell], widths: Mapping[int, int], scope: str) -> None:
    label = _add(_add(line, "th", style="key", scope=scope), "div") if widths else line
    for k, width in widths.items():
        _cell(label, "span", row[k]).set("style", f"--size:{width}")


def _cell(parent: Element, tag: str, cell: Cell) -> Element:
    if isinstance(cell, Number):
        value, *error = (part.replace("-", "−") for part in cell.parts())
        place = _add(parent, tag, value, "number strong" if cell.strong else "number")
        if error:
            _add(place, "span", f" ± {error[0]}", "error")
    elif isinstance(cell, Flag):
        _flag(place := _add(parent, tag), cell)
    elif isinstance(cell, Formula):
        place = _add(parent, tag, cell.replace("-", "−"), "number")
    else:
        place = _add(parent, tag, style="long" if len(cell or "") > _LONG else "")
        _write(_add(place, "code") if isinstance(cell, Code) else place, cell or "")
    return place


def _flag(parent: Element, flag: Flag) -> None:
    _add(parent, "span", flag.text, f"flag {_MOODS[flag.good]}")


def _add(parent: Element, tag: str, text: str = "", style: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, attributes | ({"class": style} if style else {}))
    _write(element, text)
    return element


def _write(element: Element, text: str) -> None:
    for base, subscript in pieces(text):
        if len(element):
            element[-1].tail = (element[-1].tail or "") + base
        else:
            element.text = (element.text or "") + base
        if subscript:
            SubElement(element, "sub").text = subscript


def _data_address(suffix: str, content: bytes) -> str:
    return f"data:{_TYPES.get(suffix, 'text/plain')};base64,{b64encode(content).decode()}"
