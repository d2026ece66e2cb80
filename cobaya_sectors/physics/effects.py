"""The physics that a model can change.

A model has effects. An engine or a likelihood lists those that it is valid for, and
`theory.compatibility` compares the two. Every such list names its members, so an effect that is
added here is refused everywhere until it is vouched for.
"""

from collections.abc import Iterable
from enum import Flag, auto
from functools import reduce
from operator import or_
from typing import Any

from cobaya_sectors.errors import unknown


class Effect(Flag):
    """One kind of departure from flat ΛCDM, or a union of several."""

    DARK_ENERGY = auto()
    CURVATURE = auto()
    EARLY_DARK_ENERGY = auto()
    RADIATION = auto()
    RECOMBINATION = auto()
    NEUTRINO_MASS = auto()
    RULER = auto()
    GRAVITY = auto()
    SUPERNOVA_OFFSETS = auto()
    GW_PROPAGATION = auto()
    INTERACTION = auto()
    LOW_ELL_DEPTH = auto()
    PEAK_SMOOTHING = auto()
    BAO_ERRORS = auto()

    @property
    def words(self) -> str:
        """Returns the effects as a message names them."""
        return " or ".join(_WORDS[each] for each in self)


_WORDS = {
    Effect.DARK_ENERGY: "late dark energy",
    Effect.CURVATURE: "curvature",
    Effect.EARLY_DARK_ENERGY: "early dark energy",
    Effect.RADIATION: "extra radiation",
    Effect.RECOMBINATION: "a change of recombination",
    Effect.NEUTRINO_MASS: "a neutrino mass",
    Effect.RULER: "a rescaled sound horizon",
    Effect.GRAVITY: "a change of growth or lensing",
    Effect.SUPERNOVA_OFFSETS: "an offset of the supernovae",
    Effect.GW_PROPAGATION: "a damping of gravitational waves",
    Effect.INTERACTION: "an exchange of energy with dark matter",
    Effect.LOW_ELL_DEPTH: "an offset of τ at low ℓ",
    Effect.PEAK_SMOOTHING: "a rescaled smoothing of the CMB's peaks",
    Effect.BAO_ERRORS: "a widening of BAO errors",
}

NO_EFFECT = Effect(0)
# Those that leave perturbations and the early universe to standard physics.
GEOMETRIC = (
    Effect.DARK_ENERGY
    | Effect.CURVATURE
    | Effect.RULER
    | Effect.SUPERNOVA_OFFSETS
    | Effect.GW_PROPAGATION
    | Effect.LOW_ELL_DEPTH
    | Effect.PEAK_SMOOTHING
    | Effect.BAO_ERRORS
)
BEFORE_RECOMBINATION = Effect.EARLY_DARK_ENERGY | Effect.RADIATION | Effect.RECOMBINATION
# Those under which an engine's predictions keep their meaning, for data that assume nothing more.
PREDICTED = (
    GEOMETRIC | BEFORE_RECOMBINATION | Effect.NEUTRINO_MASS | Effect.GRAVITY | Effect.INTERACTION
)


def union(effects: Iterable[Effect]) -> Effect:
    return reduce(or_, effects, NO_EFFECT)


def read_effects(value: Any, where: str = "effects") -> Effect:
    """Reads an `Effect`, a name such as `recombination`, or a list of those."""
    if isinstance(value, list | tuple):
        return union(read_effects(each, where) for each in value)
    if isinstance(value, Effect):
        return value
    if (name := str(value).upper()) not in Effect.__members__:
        raise unknown("effect", value, map(str.lower, Effect.__members__), where)
    return Effect[name]
