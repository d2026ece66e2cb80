"""The options of an evidence run."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.evidence.target import Settings
from cobaya_sectors.options import require_flag, require_integer, require_number

_WHERE = "sampler: Evidence"
# Every draw is kept in memory.
_MOST_CALLS, _MOST_ESS = 10_000_000, 100_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """These are the sampler's options, which Evidence.yaml describes."""

    seed: int | None = None
    precision: float = Settings.precision
    max_calls: int | None = None
    fallback: bool = Settings.fallback
    min_ess: int = Settings.min_ess
    dataset: str | None = None
    element: str | None = None

    @classmethod
    def from_mapping(cls, options: Mapping[str, Any] | None) -> Self:
        given = dict(options or {})
        known = [field.name for field in fields(cls)]
        for key in given:
            if key not in known:
                raise unknown("option", key, known, _WHERE)
        given = {name: getattr(cls, name) for name in known} | given
        if given["seed"] is not None:
            given["seed"] = require_integer(given["seed"], f"{_WHERE}: seed", 0, 2**63 - 1)
        given["precision"] = require_number(
            given["precision"], f"{_WHERE}: precision", above=1e-4, at_most=1
        )
        calls = given["max_calls"]
        # YAML reads 1e6 as a float.
        calls = int(calls) if isinstance(calls, float) and calls.is_integer() else calls
        if calls is not None:
            given["max_calls"] = require_integer(calls, f"{_WHERE}: max_calls", 1000, _MOST_CALLS)
        given["min_ess"] = require_integer(given["min_ess"], f"{_WHERE}: min_ess", 0, _MOST_ESS)
        require_flag(given["fallback"], f"{_WHERE}: fallback")
        for label in ("dataset", "element"):
            if not isinstance(given[label], str | None):
                raise InputError(f"{_WHERE}: {label} must be text, so quote {given[label]!r}.")
        return cls(**given)
