"""The plan: which elements are averaged, with what priors, and where their runs are kept."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, asdict, dataclass, field
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Self, TypeAlias

from cobaya_sectors.averaging.status import Thresholds
from cobaya_sectors.errors import InputError
from cobaya_sectors.files.storage import reading, write_json
from cobaya_sectors.options import require_integer
from cobaya_sectors.physics.sectors import TABLE, with_declared

FORMAT = 1
FILE_NAME = "plan.json"
DEFAULT_DATASET = "default"
MAX_SECTORS = 64
_Words: TypeAlias = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Element:
    """One member of the catalog."""

    pattern: str
    # Relative to the other elements of its pattern.
    weight: float = 1.0
    # In the order of their sectors.
    models: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Every element is run on every data set."""

    sectors: Sequence[str]
    elements: Mapping[str, Element]
    datasets: Sequence[str] = (DEFAULT_DATASET,)
    seeds: Sequence[int] = ()
    # None for uniform, a probability for each pattern, or one for each sector.
    pattern_prior: Mapping[str, float] | None = None
    # Those that differ from the defaults of `Thresholds`.
    thresholds: Mapping[str, float] = field(default_factory=dict)
    # The resolved catalog, of which averaging reads only the titles.
    catalog: Mapping[str, Any] = field(default_factory=dict)
    # What the summary repeats of each model: its `description`, and the name of its `offsets`.
    # Words change no number, so plans are compared and hashed without them.
    words: InitVar[_Words | None] = None
    # Patterns with more sectors on have no prior. It is not hashed either: the elements show it.
    max_active: InitVar[int | None] = None

    def __post_init__(self, words: _Words | None, max_active: int | None) -> None:
        vars(self)["max_active"] = max_active
        vars(self)["words"] = words or {}
        # Tuples throughout, so that a plan equals itself read back from JSON.
        for name in ("sectors", "datasets", "seeds"):
            values = tuple(getattr(self, name))
            if len(set(values)) < len(values):
                raise InputError(f"{name}: {', '.join(map(str, values))} names one twice.")
            object.__setattr__(self, name, values)
        if not (self.elements and self.datasets):
            raise InputError("there is nothing to average: no element or no data set.")
        if not 0 < len(self.sectors) <= MAX_SECTORS:
            raise InputError(f"sectors: give 1 to {MAX_SECTORS}, not {len(self.sectors)}.")
        for sector in self.sectors:
            if not isinstance(sector, str) or "," in sector or is_bits(sector) or not sector:
                raise InputError(f"sectors: {sector!r} must be a name, without a comma.")
        elements = {name: self._checked(name, each) for name, each in self.elements.items()}
        object.__setattr__(self, "elements", elements)
        Thresholds.from_mapping(self.thresholds)

    @property
    def model_words(self) -> _Words:
        return vars(self)["words"]

    @property
    def most_on(self) -> int:
        """Return the most sectors that the prior lets be on together."""
        return min(read_max_active(vars(self)["max_active"]), len(self.sectors))

    @cached_property
    def limits(self) -> Thresholds:
        return Thresholds.from_mapping(self.thresholds)

    @cached_property
    def titles(self) -> dict[str, str]:
        """Return the titles that the catalog gives to the sectors that it declares."""
        declared = with_declared(self.catalog.get("declare")).values()
        return {each.name: each.title for each in declared if each.title and each.name not in TABLE}

    def _checked(self, name: str, element: Element) -> Element:
        if not is_bits(element.pattern) or len(element.pattern) != len(self.sectors):
            raise InputError(
                f"element {name!r}: the pattern {element.pattern!r} must be text with one 0 or 1 "
                f"for each of {', '.join(self.sectors)}."
            )
        weight = non_negative(element.weight, f"the weight of element {name!r}")
        return Element(element.pattern, weight, tuple(element.models))

    def write(self, folder: Path) -> None:
        content = {"format": FORMAT, **asdict(self), "words": self.model_words}
        cut = {"max_active": self.most_on} if self.most_on < len(self.sectors) else {}
        write_json(folder / FILE_NAME, content | cut)

    @classmethod
    def read(cls, folder: Path) -> Self:
        with reading(folder / FILE_NAME, "plan", FORMAT) as content:
            del content["format"]
            elements = {name: Element(**each) for name, each in content.pop("elements").items()}
            return cls(elements=elements, **content)


def read_max_active(value: object) -> int:
    """Return the most sectors that may be on together."""
    return MAX_SECTORS if value is None else require_integer(value, "max_active", 1, MAX_SECTORS)


def dispute_root(folder: Path, dataset: str, element: str) -> Path:
    """Return the prefix under which `check` files a run that contradicts the element's."""
    return folder.joinpath("runs", dataset, element, "dispute")


def run_root(folder: Path, dataset: str, element: str, seed: int) -> Path:
    """Return the output prefix of one run in a run folder."""
    return folder.joinpath("runs", dataset, element, f"seed{seed}")


def is_bits(text: object) -> bool:
    return isinstance(text, str) and bool(text) and not text.strip("01")


def non_negative(value: object, what: str) -> float:
    if isinstance(value, float | Real) and not isinstance(value, bool):
        number = float(value)
        if 0 <= number < math.inf:
            return number
    raise InputError(f"{what} must be a finite number, 0 or more, not {value!r}.")
