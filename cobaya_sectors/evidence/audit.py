"""Whether a posterior lies where its model can be computed, whichever sampler found it.

A point where the model fails counts as zero likelihood, and beyond an emulator's range ln L is made
to fall. Either leaves ln Z right only if the posterior has died away before it gets there. How much
lies beyond cannot be known, so no share is stated.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from cobaya.model import Model
from numpy.typing import NDArray

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.block import Emulated
from cobaya_sectors.evidence.learned import RIM, SHARE_IN_RIM, appraise
from cobaya_sectors.evidence.pointwise import CUT
from cobaya_sectors.evidence.problem import ForwardModel, Known, Problem, once
from cobaya_sectors.evidence.spectra_readers import spectra_readers
from cobaya_sectors.evidence.target import Result, Samples, Target
from cobaya_sectors.physics.sectors import SUPERNOVAE
from cobaya_sectors.weights import resample

_POINTS_FOR_RANGE, _POINTS_FOR_ERRORS = 2000, 128
# Probes go in rounds, and stop at the first if it finds nothing.
_ROUNDS, _SLOW_PROBES, _FAST_PROBES = 4, 256, 1024
# A flat wall 3σ from the peak of a Gaussian stops about this share of the probes.
_SHARE_STOPPED = 0.003
_OTHERS = np.geomspace(1, _SLOW_PROBES, 32).astype(int)
# An edge is placed to 2⁻¹² of a step, and held against the median height of this many samples.
_HALVINGS, _TYPICAL = 12, 15


@dataclass(frozen=True)
class Audit:
    """What an audit adds to the `RunRecord`, under the record's own names."""

    unresolved: list[str] = field(default_factory=list)
    shared_errors: dict[str, list[float]] = field(default_factory=dict)
    diagnostics: dict[str, float] = field(default_factory=dict)


def audit(
    model: Model,
    samples: Samples,
    rng: np.random.Generator,
    rejected: Iterable[str] | None = None,
    target: Target | None = None,
) -> Audit:
    """Why an evidence with this posterior is unresolved, and the errors of its emulators.

    `rejected` names why the sampler's calls gave no likelihood, if it tells. Without a failure
    among them, the model is not probed. `target` stands in for the model's own.
    """
    [found] = _emulators([problem := Problem.of(model)], [samples], rng)
    if rejected is not None and not any_failure(rejected):
        return found
    return _with_failures(found, target or problem.target(), samples, rng)


def audit_together(
    members: Sequence[Problem], results: Sequence[Result], rng: np.random.Generator
) -> list[Audit]:
    """Do `audit` for members of a family whose results come from the same draws."""
    found = _emulators(members, [each.samples for each in results], rng)
    return [
        _with_failures(own, member.target(), result.samples, rng)
        if any_failure(result.rejected)
        else own
        for member, result, own in zip(members, results, found, strict=True)
    ]


def _with_failures(
    found: Audit, target: Target, samples: Samples, rng: np.random.Generator
) -> Audit:
    failures = failing_edges(target, samples, rng)
    return replace(found, unresolved=failures + found.unresolved)


def any_failure(rejected: Iterable[str]) -> bool:
    """Tell whether any of these reasons for a missing likelihood was not meant."""
    return not all(reason.startswith((CUT, "zero likelihood")) for reason in rejected)


def failing_edges(target: Target, samples: Samples, rng: np.random.Generator) -> list[str]:
    """Return a sentence for each kind of failure that the posterior runs into.

    Each probe steps from a sample away from another, near or far, so it follows the posterior's
    local shape. One that fails counts if the posterior is still high where the failures begin.
    """
    priors = target.priors
    size = _SLOW_PROBES if target.slow else _FAST_PROBES
    needed = math.ceil(_SHARE_STOPPED * _ROUNDS * size)
    # Over a step, a Gaussian's ln p typically falls by d (stride + stride²). That much is allowed.
    fall = 1.5 + len(priors) / 4
    stride = math.sqrt(0.25 + fall / len(priors)) - 0.5
    stopped: list[tuple[str, Array]] = []
    found = False
    for _ in range(_ROUNDS):
        rows, counts = resample(samples.weights, size, rng)
        start = priors.to_gaussian(samples.points[rng.permutation(np.repeat(rows, counts))])
        end = start + stride * _steps(start, rng)
        failures = _probe(target, end)[1]
        failed = rng.permutation(np.flatnonzero(failures != ""))
        while len(failed) and not found:
            some, failed = failed[:needed], failed[needed:]
            kept, heights = _edges(target, start[some], end[some], fall)
            stopped += zip(failures[some[kept]], priors.to_parameters(end[some[kept]]), strict=True)
            # A peak that is piled against the edge may be the foot of a far larger one.
            found = len(stopped) >= needed or (
                len(kept) > 0 and heights.max() > np.median(_probe(target, start[:_TYPICAL])[0])
            )
        if found or not stopped:
            break
    places = dict(stopped if found else ())
    return [
        f"The posterior runs into a region where the model fails ({reason}), as at "
        + ", ".join(f"{name} = {x:.4g}" for name, x in zip(priors.names, place, strict=True))
        + ". ln Z lacks whatever lies there. Mend the model, or cut that region from the prior."
        for reason, place in places.items()
    ]


def _steps(z: Array, rng: np.random.Generator) -> Array:
    """Return the step to each point from the nearest of between one and hundreds of others."""
    white = np.linalg.svd(z - z.mean(axis=0), full_matrices=False).U
    squares, steps = np.vecdot(white, white), []
    for rows, count in zip(np.array_split(np.arange(len(z)), len(_OTHERS)), _OTHERS, strict=True):
        others = rng.choice(len(z), count, replace=False)
        distances = squares[rows, None] + squares[others] - 2 * white[rows] @ white[others].T
        nearest = others[np.where(distances > 1e-16, distances, np.inf).argmin(axis=1)]
        # This makes up for half of the shortening that choosing the nearest brings.
        steps.append((z[rows] - z[nearest]) * count ** (0.5 / z.shape[1]))
    return np.concatenate(steps)


def _probe(target: Target, z: Array) -> tuple[Array, NDArray[np.object_]]:
    """Return ln p in the priors' Gaussian coordinates, and why the model fails at each point."""
    with np.errstate(all="ignore"):
        found = target.evaluate(target.priors.to_parameters(z))
    log_density = found.log_likelihood - 0.5 * np.vecdot(z, z)
    failures = np.where(np.isnan(log_density), "ln L is NaN", "").astype(object)
    for reason, points in reversed(found.failed.items()):
        failures[points] = reason
    for points in found.excluded.values():
        failures[points], log_density[points] = "", -np.inf
    return log_density, failures


def _edges(target: Target, good: Array, bad: Array, fall: float) -> tuple[NDArray[np.intp], Array]:
    """Return the steps where ln p drops by under `fall` before failures begin, and ln p there."""
    rows, heights = np.arange(len(good)), _probe(target, good)[0]
    floor = heights - fall
    for _ in range(_HALVINGS):
        middle = (good[rows] + bad[rows]) / 2
        log_density, failures = _probe(target, middle)
        failed = failures != ""
        bad[rows[failed]] = middle[failed]
        good[rows[~failed]], heights[rows[~failed]] = middle[~failed], log_density[~failed]
        if not len(rows := rows[heights[rows] > floor[rows]]):
            break
    return rows, heights[rows]


def emulated_blocks(problem: ForwardModel) -> dict[str, Emulated]:
    """Return the emulated blocks by likelihood. Most are so on the builtin engine alone."""
    names = dict(zip(problem.labels, problem.model.likelihood, strict=True))
    ours = {
        names[label]: emulated
        for label, block in problem.blocks.items()
        if (emulated := block.emulated) and (problem.on_builtin or emulated.on_every_engine)
    }
    return ours | spectra_readers(problem.model)


def _emulators(
    problems: Sequence[Problem], samples: Sequence[Samples], rng: np.random.Generator
) -> list[Audit]:
    """An emulator says how near its edge each sample is, so it needs no probes."""
    if not any(emulated_blocks(each) or (each.theory and each.theory.learned) for each in problems):
        return [Audit()] * len(problems)
    points, weights = _aligned(samples)
    pooled = weights.mean(axis=0)

    def posterior(size: int) -> tuple[Any, Array]:
        """Return predictions for draws from all the posteriors, and each one's weights of them."""
        rows, counts = resample(pooled, size, rng)
        shares = counts * weights[:, rows] / pooled[rows]
        return problems[0].predict(points[rows]), shares / shares.sum(axis=1, keepdims=True)

    # Unequal weights take more points for the same precision.
    sizes = _POINTS_FOR_RANGE, _POINTS_FOR_ERRORS * min(len(problems), 2)
    # Each point of a Boltzmann code is a slow call, so one small set serves both ends.
    drawn = map(posterior, sizes) if problems[0].on_builtin else [posterior(_SLOW_PROBES)] * 2
    (many, all_many_weights), (few, all_few_weights) = drawn
    known: Known = {}
    found = []
    for problem, many_weights, few_weights, learned in zip(
        problems,
        all_many_weights,
        all_few_weights,
        appraise(problems, points, weights, rng),
        strict=True,
    ):
        shares, unresolved = [], [doubt for each in learned for doubt in each.doubts()]
        errors = {key: own for each in learned for key, own in each.shared_errors().items()}
        # Models of the supernovae alone leave an emulator's inputs as they are.
        models = "+".join(m.name for m in problem.models if m.sectors != (SUPERNOVAE.name,))
        for name, block in emulated_blocks(problem).items():
            reach = once(known, (id(block), "reach"), block.reach, many)
            in_rim = np.array(list(reach.values())) > RIM
            shares.append(float(in_rim.any(axis=0) @ many_weights))
            if shares[-1] > SHARE_IN_RIM:
                unresolved.append(
                    f"{name}: the posterior runs into the edge of the emulator's range, mostly in "
                    f"{list(reach)[np.argmax(in_rim @ many_weights)]}. ln Z lacks whatever lies "
                    f"beyond. {block.advice}"
                )
            # Likelihoods on one emulator share its errors.
            own = few_weights @ once(known, id(block), block.errors, few)
            errors[block.emulator] = (own + errors.get(block.emulator, 0.0)).tolist()
            errors |= {k: [float(few_weights @ v)] for k, v in block.other_errors(few).items()}
            if block.model_error:
                errors[f"{block.emulator} for {models or 'baseline'}"] = [block.model_error]
        found.append(
            Audit(unresolved, errors, {"share_at_emulator_edge": max(shares, default=0.0)})
        )
    return found


def _aligned(samples: Sequence[Samples]) -> tuple[Array, Array]:
    """Return the distinct points of all the samples, and a row of weights for each sample."""
    points = np.concatenate([each.points for each in samples])
    # One number for each point is far quicker to sort than its row.
    marks = (points * np.sqrt(2 + np.arange(points.shape[1]))).sum(axis=1)
    _, first, places = np.unique(marks, return_index=True, return_inverse=True)
    parts = np.split(places, np.cumsum([len(each.weights) for each in samples])[:-1])
    weights = [
        np.bincount(own, each.weights / each.weights.sum(), len(first))
        for own, each in zip(parts, samples, strict=True)
    ]
    return points[first], np.array(weights)
