"""The result of an import: the catalog, and what became of each thing in the input."""

import textwrap
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from cobaya_sectors.files.yaml import dump_yaml


class Kind(StrEnum):
    """The headings of the list, gravest first."""

    UNSOLVED = "Does not run as it is"
    LEFT_OUT = "Left out, which changes the fit"
    REPLACED = "Replaced, which changes the data, the model or the prior"
    ADDED = "Added"
    TRANSLATED = "Translated"
    KEPT = "Kept"
    UNUSED = "Not needed, and without effect on the fit"


class Change(NamedTuple):
    kind: Kind
    # As the input names it.
    what: str
    # What it became, and what that does.
    effect: str


@dataclass(frozen=True)
class Imported:
    """A stock input as a catalog.

    Attributes:
        catalog: The catalog, which `run` takes as it is.
        changes: For each thing in the input, its `kind` of change, `what` it is and the `effect`.
    """

    catalog: dict[str, Any]
    changes: list[Change]

    @property
    def runs(self) -> bool:
        """Tell whether the catalog's models could be built, but for data yet to be installed."""
        return all(change.kind != Kind.UNSOLVED for change in self.changes)

    def lines(self, width: int = 80) -> list[str]:
        """List the changes under their headings. Things with the same fate share an item."""
        lines = []
        for kind in Kind:
            items: dict[str, list[str]] = {}
            for change in self.changes:
                if change.kind == kind:
                    items.setdefault(change.effect, []).append(change.what)
            if items:
                lines.append(f"{kind}:")
            for effect, names in items.items():
                # A line break in a user's name must not end a comment of the catalog.
                item = f"{', '.join(names)}: {effect}"
                lines += textwrap.wrap(
                    "".join(each if each.isprintable() else " " for each in item),
                    width,
                    initial_indent="- ",
                    subsequent_indent="  ",
                    break_on_hyphens=False,
                    break_long_words=False,
                )
        return lines

    def text(self) -> str:
        """Write the catalog as YAML, under the changes as comments."""
        comments = ["Made by `cobaya-sectors import`.", *self.lines(96)]
        return "".join(f"# {line}\n" for line in comments) + "\n" + dump_yaml(self.catalog)
