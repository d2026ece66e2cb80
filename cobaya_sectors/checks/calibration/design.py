"""Which mock comes where. Mock i never depends on how many there are, so a run can be extended."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np

from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.identity import random_stream
from cobaya_sectors.options import require_choice, require_integer, require_number

PRIOR, NULL, SINGLE, MIXED = KINDS = ("prior", "null", "single", "mixed")
AMPLITUDES = (2.0, 4.0, 6.0, 8.0)
PRECISION = 0.1
MAX_MOCKS = 10_000_000
_MAX_AMPLITUDE = 100.0
# Half of all mocks come from the prior, since four of the six criteria rest on those.
_CYCLE = (PRIOR, NULL, SINGLE, MIXED, PRIOR, PRIOR, NULL, PRIOR, SINGLE, PRIOR)


@dataclass(frozen=True)
class Design:
    kinds: tuple[str, ...] = KINDS
    # Of the injections, in Fisher units and rising order.
    amplitudes: tuple[float, ...] = AMPLITUDES
    seed: int = 1
    # The σ(ln Z) of each evidence.
    precision: float = PRECISION

    @classmethod
    def checked(
        cls, kinds: str | Iterable[str], amplitudes: Any, seed: int, precision: float
    ) -> Self:
        listed = [kinds] if isinstance(kinds, str) else kinds
        chosen = {require_choice(str(kind).lower(), KINDS, "kinds") for kind in listed}
        sizes = {
            require_number(each, "amplitudes: each", above=0, at_most=_MAX_AMPLITUDE)
            for each in ([amplitudes] if isinstance(amplitudes, Real | str) else amplitudes)
        }
        if not (chosen and sizes):
            raise InputError("kinds and amplitudes each need at least one value.")
        return cls(
            tuple(kind for kind in KINDS if kind in chosen),
            tuple(sorted(sizes)),
            require_integer(seed, "seed", 0, 2**31 - 1),
            require_number(precision, "precision", above=0.001, at_most=0.1),
        )

    def place(self, index: int) -> tuple[str, int]:
        """Return the kind of a mock, and how many of that kind come before it."""
        cycle = [kind for kind in _CYCLE if kind in self.kinds]
        rounds, step = divmod(index, len(cycle))
        kind = cycle[step]
        return kind, rounds * cycle.count(kind) + cycle[:step].count(kind)

    def stream(self, *key: Any) -> np.random.Generator:
        """Random numbers that depend on the seed and `key` alone."""
        return random_stream("mocks", self.seed, *key)


@dataclass(frozen=True, kw_only=True)
class MockOutcome:
    """What one mock gave on one data set. A mock that is set aside has only `doubts`."""

    # For each evidence that failed its checks, the reason.
    doubts: list[str]
    # For each sector. ln B is None where the prior fixes it.
    P: list[float] = field(default_factory=list)
    lnB: list[float | None] = field(default_factory=list)
    # The largest σ(ln Z).
    error: float = 0.0
    # Of a mock from the prior: for each parameter, the posterior mass below its true value.
    ranks: dict[str, float] = field(default_factory=dict)
    # Of the other kinds.
    verdict: str | None = None
    # Of one injected sector that missed its verdict: the condition or the outcome in its way.
    obstacle: str | None = None
    # Of a null mock: the p of each predictive check, under the baseline and averaged over models.
    baseline_checks: dict[str, float] = field(default_factory=dict)
    averaged_checks: dict[str, float] = field(default_factory=dict)

    @property
    def set_aside(self) -> bool:
        return not self.P


@dataclass(frozen=True, kw_only=True)
class MockRecord:
    index: int
    kind: str
    # The truth.
    pattern: str
    element: str
    amplitude: float | None
    parameters: dict[str, float]
    # By data set.
    outcomes: dict[str, MockOutcome]
