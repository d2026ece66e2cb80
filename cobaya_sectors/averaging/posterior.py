"""Priors π(i) = π(A) π(i|A) on elements, and the posteriors p(i|D) ∝ π(i) Z_i, without errors.

Sums are taken in logs. Leading axes of ln Z, such as one over mocks, are kept.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.averaging.plan import Plan, is_bits, non_negative
from cobaya_sectors.averaging.status import NAMES_SHOWN, listing
from cobaya_sectors.errors import InputError, unknown

Labels: TypeAlias = NDArray[np.intp]
# The first two labels of `Alternatives`.
OFF, UNNAMED = 0, 1


@dataclass(frozen=True)
class Groups:
    """A partition of the terms of a sum, such as Σ π(i) Z_i."""

    # The group of each term.
    labels: Labels
    # ln of each group's sum: −∞ where it is empty.
    ln_sums: Array
    # ln of each term's share of its own group.
    ln_shares: Array

    @classmethod
    def of(cls, ln_terms: Array, labels: Labels, count: int) -> Self:
        ln_sums = np.full(count, -np.inf)
        np.logaddexp.at(ln_sums, labels, ln_terms)
        return cls(labels, ln_sums, ln_terms - np.where(ln_sums > -np.inf, ln_sums, 0)[labels])

    @property
    def shares(self) -> Array:
        """Return the gradient of each group's ln sum: ∂ln Z_A/∂ln Z_i = π(i|A) Z_i / Z_A."""
        return np.exp(self.ln_shares)


@dataclass(frozen=True)
class Priors:
    """A plan as arrays. Elements keep the plan's order."""

    patterns: list[str]
    # ln π(A), for each of `patterns`.
    ln_pattern: Array
    # For each element: its place in `patterns`, ln π(i|A), ln π(i), and its bit in each sector.
    pattern_index: Labels
    ln_within: Array
    ln_element: Array
    bits: Mask

    @property
    def needed(self) -> Mask:
        """Return the elements that have a prior above zero, on which the results depend."""
        return self.ln_element > -np.inf

    @classmethod
    def of(cls, plan: Plan) -> Self:
        """Work out the prior of each element.

        Args:
            plan: The elements with their weights, and the pattern prior.

        Returns:
            The priors, in the order of the plan's elements.

        Raises:
            InputError: If the prior is bad, or lies on a pattern that has no element.
        """
        elements = plan.elements.values()
        patterns, index = np.unique([each.pattern for each in elements], return_inverse=True)
        bits = np.array([[bit == "1" for bit in pattern] for pattern in patterns])
        filled = {each.pattern for each in elements if each.weight > 0}
        prior, most = plan.pattern_prior or {}, plan.most_on
        with np.errstate(divide="ignore"):
            if any(is_bits(key) for key in prior):
                table = _from_table(prior, plan.sectors, patterns.tolist(), filled, most)
                ln_pattern = np.log(table)
            else:
                on = _sector_probabilities(prior, plan.sectors, filled, most)
                ln_pattern = np.log(np.where(bits, on, 1 - on)).sum(axis=1)
            if most < len(plan.sectors):
                ln_pattern[bits.sum(axis=1) > most] = -np.inf
                if (total := np.logaddexp.reduce(ln_pattern)) == -np.inf:
                    raise InputError(f"max_active: {most} leaves no pattern that has a prior.")
                ln_pattern -= total
            ln_weights = np.log([each.weight for each in elements])
        ln_within = Groups.of(ln_weights, index, len(patterns)).ln_shares
        ln_element = ln_pattern[index] + ln_within
        return cls(patterns.tolist(), ln_pattern, index, ln_within, ln_element, bits[index])

    @classmethod
    def of_elements(cls, patterns: Sequence[str], priors: Sequence[float]) -> Self:
        """Make the priors from each element's pattern and π(i), as a summary lists them."""
        names, index = np.unique(patterns, return_inverse=True)
        sums = Groups.of(ln_element := np.log(priors), index, len(names))
        bits = np.array([[bit == "1" for bit in pattern] for pattern in patterns])
        return cls(names.tolist(), sums.ln_sums, index, sums.ln_shares, ln_element, bits)


def _from_table(
    table: Mapping[str, float],
    sectors: Sequence[str],
    patterns: list[str],
    filled: set[str],
    most: int,
) -> Array:
    for key in table:
        if not is_bits(key) or len(key) != len(sectors):
            raise InputError(
                f"pattern prior: {key!r} is not a pattern of {', '.join(sectors)}. Name either "
                f"sectors or patterns, and quote a pattern, as in '{'1':0>{len(sectors)}}'."
            )
    total = sum(non_negative(p, f"pattern prior: {key!r}") for key, p in table.items())
    unlisted = sorted(filled - table.keys())
    # Only a table that already sums to 1 says that the patterns left out have no prior.
    if total == 0 or (unlisted and not math.isclose(total, 1, abs_tol=1e-3)):
        hint = f" and leaves out {listing(unlisted)}" if unlisted else ""
        raise InputError(
            f"pattern prior: the table sums to {total:g}{hint}. "
            "List every pattern, or make the listed ones sum to 1."
        )
    allowed = [key for key, p in table.items() if p > 0 and key.count("1") <= most]
    _require(allowed, len(set(allowed) - filled), filled, sectors)
    return np.array([table.get(pattern, 0) / total for pattern in patterns])


def _sector_probabilities(
    given: Mapping[str, float], sectors: Sequence[str], filled: set[str], most: int
) -> Array:
    for sector, p in given.items():
        if not isinstance(sector, str):
            raise InputError(f"pattern prior: {sector!r} was read as a number. Quote each pattern.")
        if sector not in sectors:
            raise unknown("sector", sector, sectors, "pattern prior")
        if non_negative(p, f"pattern prior: {sector!r}") > 1:
            raise InputError(f"pattern prior: the probability of {sector!r} is {p}, above 1.")
    on = [given.get(sector, 0.5) for sector in sectors]
    choices = ["0" if p == 0 else "1" if p == 1 else "01" for p in on]
    within = (pattern for pattern in filled if pattern.count("1") <= most)
    present = sum(all(map(str.__contains__, choices, pattern)) for pattern in within)
    counts = range(most - choices.count("1") + 1)
    missing = sum(math.comb(choices.count("01"), count) for count in counts) - present
    _require(_patterns(choices, most), missing, filled, sectors)
    return np.array(on, dtype=float)


def _patterns(choices: Sequence[str], most: int) -> Iterator[str]:
    """Yield in order the patterns of these bits that have at most `most` sectors on."""
    if most < choices.count("1"):
        return
    if not choices:
        yield ""
    for bit in choices[0] if choices else ():
        yield from (bit + rest for rest in _patterns(choices[1:], most - int(bit)))


def _require(
    allowed: Iterable[str], missing: int, filled: set[str], sectors: Sequence[str]
) -> None:
    """`allowed` may run to 2^64 patterns, so only the first few that are missing are sought."""
    if missing:
        first = list(islice((each for each in allowed if each not in filled), NAMES_SHOWN))
        raise InputError(
            f"no element with a weight above 0 has the pattern {listing(first, missing)} (bits: "
            f"{', '.join(sectors)}). Add one, or give the pattern a prior of 0."
        )


def ln_posterior(lnZ: Array, priors: Priors) -> Array:
    """Return ln p(i|D) = ln[π(i) Z_i / Σ_j π(j) Z_j], for ln Z of shape (..., elements)."""
    needed = priors.needed
    if np.shape(lnZ)[-1:] != needed.shape:
        raise InputError(f"ln Z has shape {np.shape(lnZ)}, but there are {len(needed)} elements.")
    lnZ = np.where(needed, lnZ, -np.inf)
    if not np.isfinite(lnZ[..., needed]).all():
        raise InputError("ln Z must be finite for every element that has a prior above 0.")
    ln_joint = lnZ - lnZ.max(axis=-1, keepdims=True) + priors.ln_element
    return ln_joint - np.logaddexp.reduce(ln_joint, axis=-1, keepdims=True)


def ln_odds(ln_p: Array, inside: Mask) -> Array:
    """ln[P/(1−P)] of a set of elements. Both sides are summed, so P near 1 loses nothing."""
    total = np.logaddexp.reduce
    return total(ln_p[..., inside], axis=-1) - total(ln_p[..., ~inside], axis=-1)


def probability(ln_p: Array, inside: Mask) -> Array:
    """The probability of a set of elements."""
    return expit(ln_odds(ln_p, inside))


def inclusion(lnZ: Array, priors: Priors) -> tuple[Array, Array]:
    """Compute each sector's probability of being on, and its Bayes factor.

    Args:
        lnZ: Natural logs of the evidences, of shape (..., elements).
        priors: The priors of these elements, from `Priors.of(plan)`.

    Returns:
        P and ln B, each of shape (..., sectors). ln B is NaN for a sector that the prior holds
        always on or always off.

    Raises:
        InputError: If `lnZ` has another shape, or is not finite for an element that has a prior.
    """
    ln_p = ln_posterior(lnZ, priors)
    after = np.stack([ln_odds(ln_p, on) for on in priors.bits.T], axis=-1)
    before = np.array([ln_odds(priors.ln_element, on) for on in priors.bits.T])
    return expit(after), after - np.where(np.isfinite(before), before, np.nan)


@dataclass(frozen=True)
class Alternatives:
    """The elements, divided by what they do in one sector."""

    # The first two groups have no name: the sector off, and on with no model named.
    names: list[str]
    labels: Labels


def alternatives(plan: Plan) -> list[Alternatives]:
    """Divide the elements once for each sector."""
    homes = _homes(plan)
    divisions = []
    for k in range(len(plan.sectors)):
        index = {"": UNNAMED}
        labels = [
            index.setdefault("+".join(m for m in each.models if k in homes[m]), len(index) + 1)
            if each.pattern[k] == "1"
            else OFF
            for each in plan.elements.values()
        ]
        divisions.append(Alternatives(["", *index], np.array(labels, dtype=np.intp)))
    return divisions


def _homes(plan: Plan) -> dict[str, set[int]]:
    """Return a model's sectors: those that are on wherever it appears, narrowed by its place."""
    homes: dict[str, set[int]] = defaultdict(lambda: set(range(len(plan.sectors))))
    for element in plan.elements.values():
        on = [k for k, bit in enumerate(element.pattern) if bit == "1"]
        for place, model in enumerate(element.models):
            homes[model] &= {on[place]} if len(on) == len(element.models) else set(on)
    return homes
