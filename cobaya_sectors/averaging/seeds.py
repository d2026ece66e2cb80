"""One evidence for an element from its runs, once these are known to be comparable.

Runs are averaged by inverse variance, first over the seeds of each sampler and then over samplers.
Runs whose labels, likelihoods or priors contradict each other are refused.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from operator import attrgetter
from statistics import median_low
from typing import Any

from scipy.special import fdtrc

from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.averaging.status import (
    DEFAULTS,
    Doubt,
    Doubts,
    Thresholds,
    doubt,
    listing,
    merged,
)
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.evidence.record import RunRecord
from cobaya_sectors.physics.sectors import SECTORS, switch_name

# A quoted error is itself an estimate, taken to come from 16 replicates: good to 18%.
ERROR_DEGREES = 15
# Errors within this factor of the median are taken for estimates of one and the same error.
ALIKE = 2
# Differences in ln Z below this are rounding, even between runs that quote no error.
ROUNDING = 1e-6
# Far beyond any real evidence, and small enough that squares and sums stay finite.
_LARGEST = 1e15


@dataclass(frozen=True)
class Mean:
    lnZ: float
    error: float
    # The weight of each value that went in. They sum to 1.
    weights: list[float]
    agree: bool = True


@dataclass(frozen=True)
class Combined:
    lnZ: float
    error: float
    runs: list[RunRecord]
    weights: list[float]
    doubts: Doubts


def combine(
    name: str, runs: Sequence[RunRecord], elements: int, limits: Thresholds = DEFAULTS
) -> Combined:
    """Average the runs of element `name`, one of `elements`, and test them against each other."""
    by_sampler: dict[str, list[RunRecord]] = defaultdict(list)
    for run in _distinct(name, runs):
        by_sampler[run.sampler.lower()].append(run)
    level = limits.seed_agreement / elements
    means = {sampler: _of_one_sampler(each, level) for sampler, each in by_sampler.items()}
    parts = list(means.values())
    total = _mean([each.lnZ for each in parts], [each.error for each in parts], level)
    kept = [run for each in by_sampler.values() for run in each]
    weights = [a * b for a, part in zip(total.weights, parts, strict=True) for b in part.weights]
    return Combined(total.lnZ, total.error, kept, weights, _doubts(name, kept, means, limits))


def _distinct(name: str, runs: Sequence[RunRecord]) -> list[RunRecord]:
    """A run that is listed twice counts once."""
    seen: dict[tuple[object, ...], RunRecord] = {}
    for run in runs:
        which = (run.lnZ, run.lnZ_err) if run.seed is None else (run.seed,)
        first = seen.setdefault((run.sampler.lower(), *which), run)
        if (first.lnZ, first.lnZ_err) != (run.lnZ, run.lnZ_err):
            raise InputError(
                f"element {name!r} has seed {run.seed} twice from one sampler, with ln Z "
                f"{first.lnZ} ± {first.lnZ_err} and {run.lnZ} ± {run.lnZ_err}. Runs with one "
                "seed are not independent: drop one, or correct its element, data set or seed."
            )
    return list(seen.values())


def _of_one_sampler(runs: list[RunRecord], level: float) -> Mean:
    """Runs with like errors get equal weights.

    Weighting by noisy errors would understate the error of the mean. It would also bias ln Z low,
    as an importance sampler that misses its heaviest points finds both less Z and a smaller error.
    """
    if len(runs) == 1:
        return Mean(runs[0].lnZ, runs[0].lnZ_err, [1.0])
    # Among runs that have errors, a zero is a blank, not a claim to be exact.
    largest = max(run.lnZ_err for run in runs)
    errors = [run.lnZ_err or largest for run in runs]
    typical = median_low(errors)
    alike = [typical / ALIKE <= error <= typical * ALIKE for error in errors]
    pool = [error for error, pooled in zip(errors, alike, strict=True) if pooled]
    common = math.hypot(*pool) / math.sqrt(len(pool))
    errors = [common if pooled else error for error, pooled in zip(errors, alike, strict=True)]
    return _mean([run.lnZ for run in runs], errors, level, len(runs) if all(alike) else 1)


def _mean(values: list[float], errors: list[float], level: float, pooled: int = 1) -> Mean:
    """The inverse-variance mean. Values that disagree get the error that their scatter shows."""
    if len(values) == 1:
        return Mean(values[0], errors[0], [1.0])
    precisions = [max(error, ROUNDING) ** -2 for error in errors]
    total = sum(precisions)
    weights = [precision / total for precision in precisions]
    mean = values[0] + sum(
        w * (value - values[0]) for w, value in zip(weights, values, strict=True)
    )
    degrees = len(values) - 1
    scatter = (
        sum(w * (value - mean) ** 2 for w, value in zip(weights, values, strict=True)) / degrees
    )
    # With estimated errors, χ² per degree of freedom follows F, whose tail is the heavier.
    if fdtrc(degrees, ERROR_DEGREES * pooled, scatter * total) <= level:
        return Mean(mean, math.sqrt(scatter), weights, agree=False)
    return Mean(mean, math.hypot(*(w * e for w, e in zip(weights, errors, strict=True))), weights)


def _doubts(name: str, runs: list[RunRecord], means: dict[str, Mean], limits: Thresholds) -> Doubts:
    # Seeds word one fault alike, but for their figures, so one run speaks for all.
    reasons = next((run.unresolved for run in runs if run.unresolved), [])
    found = [doubt(Doubt.CUT_SHORT, f"{name} ({reason})") for reason in reasons]
    for (first, a), (second, b) in combinations(means.items(), 2):
        gap = abs(a.lnZ - b.lnZ)
        if gap > limits.allowed_gap(a.error, b.error):
            found.append(doubt(Doubt.SAMPLERS, f"{name} ({first} and {second}, by {gap:.2f})"))
            break
    if not all(mean.agree for mean in means.values()):
        found.append(doubt(Doubt.SCATTER, name))
    for warning in dict.fromkeys(warning for run in runs for warning in run.warnings):
        found.append(doubt(Doubt.WARNING, f"{name} ({warning})"))
    seeds = [run.seed for run in runs]
    if len(set(seeds) - {None}) + seeds.count(None) < limits.seeds:
        found.append(doubt(Doubt.FEW_SEEDS, name))
    return merged(found)


def check_run(run: RunRecord, plan: Plan) -> None:
    """Refuse a run that the plan does not have, or whose switches contradict its pattern."""
    if run.element not in plan.elements:
        raise unknown("element", run.element, plan.elements)
    try:
        sound = math.hypot(run.lnZ, run.lnZ_err) < _LARGEST and run.lnZ_err >= 0
    except TypeError:
        sound = False
    if not sound:
        raise InputError(f"ln Z = {run.lnZ!r} ± {run.lnZ_err!r} is not a usable evidence.")
    pattern = plan.elements[str(run.element)].pattern
    bits = dict(zip(plan.sectors, pattern, strict=True)) if run.switches else {}
    for sector, bit in run.switches.items():
        # A_planck = 1 is no switch, but one of our sectors must be off unless it has a bit.
        is_sector = sector in bits or sector in SECTORS or sector in run.prior_widths
        if is_sector and bit != int(bits.get(sector, 0)):
            raise InputError(
                f"the run has {switch_name(sector)} = {bit}, which contradicts its pattern "
                f"{pattern} (bits: {', '.join(plan.sectors)})."
            )


def common_likelihoods(runs: Sequence[RunRecord]) -> tuple[dict[str, Any], list[str]]:
    """Return the likelihoods that a data set's runs share, and notes on what went unchecked."""
    known = [run for run in runs if run.likelihoods]
    if not known:
        return {}, [
            "The runs do not say which data and likelihoods they used, so it could not be checked "
            "that these, and their normalisation, are the same within a data set."
        ]
    first = known[0]
    for run in known:
        if run.likelihoods != first.likelihoods:
            raise InputError(
                f"{_label(first)} and {_label(run)} cannot be compared, as their likelihoods "
                f"differ in {_difference(first.likelihoods, run.likelihoods)}."
            )
    silent = list(dict.fromkeys(str(run.element) for run in runs if not run.likelihoods))
    note = (
        f"Runs of {listing(silent)} do not say which data and likelihoods they used, so they "
        "could not be checked against the others."
    )
    return first.likelihoods, [note] if silent else []


def check_same_priors(runs: Sequence[RunRecord]) -> None:
    """Runs of one element are repeats of one integral."""
    for told in (attrgetter("prior_widths"), attrgetter("priors")):
        known = list(filter(told, runs))
        for run in known[1:]:
            if told(run) != told(known[0]):
                raise InputError(
                    f"{_label(known[0])} and {_label(run)} cannot be combined, as their priors "
                    f"differ in {_difference(told(known[0]), told(run))}."
                )


def check_shared_priors(plan: Plan, runs: Mapping[str, Sequence[RunRecord]]) -> None:
    """An element keeps the priors of the baseline, and those that its models have alone.

    Otherwise a sector would get the credit for the narrower prior of some other parameter.
    """
    known = {name: run for name, each in runs.items() for run in each if run.priors}
    simplest: dict[tuple[str, ...], RunRecord] = {}
    for name, run in known.items():
        element = plan.elements[name]
        if len(element.models) == 1 or "1" not in element.pattern:
            simplest.setdefault(tuple(element.models), run)
    for name, run in known.items():
        for models in [(), *zip(plan.elements[name].models)]:
            part = simplest.get(models, run)
            first, second = _priors_shared_with(part, run), _priors_shared_with(run, part)
            if first != second:
                raise InputError(
                    f"{_label(part)} and {_label(run)} cannot be compared, as the parameters "
                    f"that they share have other priors: {_difference(first, second)}. Run them "
                    "with the same priors or, if the difference is meant, list ln Z in a table."
                )


def _priors_shared_with(run: RunRecord, other: RunRecord) -> dict[str, Any]:
    shared = run.priors.keys() & other.priors.keys()
    return {key: each for key, each in run.priors.items() if shared.issuperset(key.split(", "))}


def doubts_of_sources(runs: Sequence[RunRecord]) -> dict[str, Doubts]:
    """Doubt each element whose code differs. A hash also sees a comment, so none is refused."""
    first: dict[str, str] = {}
    return {
        str(run.element): doubt(Doubt.SOURCES, f"{run.element} ({name})")
        for run in runs
        for name, source in (run.sources | _emulator(run)).items()
        if first.setdefault(name, source) != source
    }


def _emulator(run: RunRecord) -> dict[str, str]:
    """Return the label of the run's CMB emulator, which the name of its errors gives."""
    found = (re.fullmatch(r"(CMB emulator) (\w+)", name) for name in run.shared_errors)
    return {f"the {each[1]}": each[2] for each in found if each}


def _label(run: RunRecord) -> str:
    return repr(run.element) + ("" if run.seed is None else f" (seed {run.seed})")


def _difference(first: Mapping[str, Any], second: Mapping[str, Any]) -> str:
    return listing(_differences(first, second, ""))


def _differences(first: Mapping[str, Any], second: Mapping[str, Any], prefix: str) -> list[str]:
    found = []
    for key in {**first, **second}:
        if key not in first or key not in second:
            found.append(f"{prefix}{key} (only in the {'first' if key in first else 'second'})")
        elif isinstance(first[key], Mapping) and isinstance(second[key], Mapping):
            found += _differences(first[key], second[key], f"{prefix}{key}: ")
        elif first[key] != second[key]:
            found.append(f"{prefix}{key} ({first[key]!r:.80} against {second[key]!r:.80})")
    return found
