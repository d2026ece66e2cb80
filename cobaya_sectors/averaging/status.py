"""How far a result can be trusted and why, by thresholds that a catalog can set."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from enum import Enum
from typing import Any, Self, TypeAlias, TypedDict

from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.options import require_integer, require_number

_FRACTIONS = {"seed_agreement", "stable_tv", "predictive_p", "gain_share"}
RESOLVED, IMPRECISE, UNRESOLVED = "resolved", "imprecise", "unresolved"
# Longer lists of names are cut, so that a message stays within a line or two.
NAMES_SHOWN = 4


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """The limits of statuses, predictive checks and the verdict."""

    # `resolved` takes this many seeds, and at most these errors of ln Z_A and of ln B.
    seeds: int = 3
    pattern_error: float = 0.1
    bayes_error: float = 0.2
    # The chance that honest errors fail the test of agreement anywhere in one data set.
    seed_agreement: float = 1e-3
    # Two samplers may differ in ln Z by the larger of this and of 3σ.
    sampler_gap: float = 0.1
    stable_tv: float = 0.01
    # The scale of ln B.
    weak: float = 1.0
    supported: float = 2.5
    strong: float = 5.0
    # A predictive check fails below this.
    predictive_p: float = 0.01
    # A sector that explains the data has over this share of the largest gain in χ².
    gain_share: float = 0.5
    # The ln B that E must keep with rd and SN both on.
    survival: float = 1.0

    @classmethod
    def from_mapping(cls, given: Mapping[str, Any] | None, where: str = "thresholds") -> Self:
        known = [field.name for field in fields(cls)]
        values: dict[str, Any] = {}
        for key, value in (given or {}).items():
            if (name := str(key).lower()) not in known:
                raise unknown("threshold", key, known, where)
            place = f"{where}: {key}"
            if name == "seeds":
                values[name] = require_integer(value, place, 1, 10_000)
            elif name in _FRACTIONS:
                values[name] = require_number(value, place, above=0, at_most=1)
            else:
                values[name] = require_number(value, place, above=0)
        found = cls(**values)
        if not found.weak <= found.supported <= found.strong:
            raise InputError(
                f"{where}: weak, supported and strong must rise, but are "
                f"{found.weak:g}, {found.supported:g} and {found.strong:g}."
            )
        return found

    def allowed_gap(self, error: float, other_error: float) -> float:
        """Return how far the ln Z of two samplers may differ."""
        return max(self.sampler_gap, 3 * math.hypot(error, other_error))

    @property
    def scale(self) -> tuple[tuple[float, str], ...]:
        """Return the words for a ln B in favour, strongest first."""
        return (self.strong, "strong"), (self.supported, "supported"), (self.weak, "weak")


DEFAULTS = Thresholds()


class Doubt(Enum):
    """Each reason for a status other than `resolved`, gravest first."""

    CUT_SHORT = "part of a posterior cannot be computed"
    SAMPLERS = "samplers disagree"
    SOURCES = "code, options or data differ from those of another run"
    SCATTER = "seeds disagree beyond their errors"
    WARNING = "the sampler warns"
    FEW_SEEDS = "fewer than {seeds} seeds"
    PATTERN_ERROR = "σ(ln Z) of a pattern is above {pattern_error:g}"
    BAYES_ERROR = "σ(ln B) is above {bayes_error:g}"
    BORDERLINE = "the errors leave open whether the swap is stable"


# For each doubt, the first few things that raised it, and how many did.
Doubts: TypeAlias = dict[Doubt, tuple[list[str], int]]


def doubt(kind: Doubt, about: str) -> Doubts:
    return {kind: ([about], 1)}


def merged(parts: Iterable[Doubts]) -> Doubts:
    total: Doubts = {}
    for part in parts:
        for kind, (names, count) in part.items():
            known, so_far = total.get(kind, ([], 0))
            total[kind] = (known + names)[:NAMES_SHOWN], so_far + count
    return total


def status_of(doubts: Doubts) -> str:
    if Doubt.CUT_SHORT in doubts or Doubt.SAMPLERS in doubts:
        return UNRESOLVED
    return IMPRECISE if doubts else RESOLVED


class _Judgement(TypedDict):
    status: str
    reasons: list[str]


def judged(doubts: Doubts, limits: Thresholds) -> _Judgement:
    """Return the `status` and `reasons` of a result, as keyword arguments."""
    reasons = [
        f"{kind.value.format_map(vars(limits))}: {listing(*doubts[kind])}"
        for kind in Doubt
        if kind in doubts
    ]
    return {"status": status_of(doubts), "reasons": reasons}


def listing(names: Sequence[str], count: int | None = None) -> str:
    """Join the first few of `count` names."""
    shown = names[:NAMES_SHOWN]
    more = (count or len(names)) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def listed(found: Mapping[str, Sequence[str]]) -> list[str]:
    """Write a note for each remark that holds for some names."""
    return [
        f"{text}: {listing(list(dict.fromkeys(names)))}." for text, names in found.items() if names
    ]
