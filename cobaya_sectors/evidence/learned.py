"""How far an evidence can trust the changes that were learned from a Boltzmann code."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.evidence.problem import ForwardModel, Known
from cobaya_sectors.evidence.spectra_readers import spectra_readers
from cobaya_sectors.physics.learned import Learned
from cobaya_sectors.physics.regression import MEMBERS
from cobaya_sectors.weights import resample

# The rim of an emulator's range begins here. A tail that falls as a Gaussian's holds less beyond
# the edge than in the rim, so a rim with under this share of the posterior leaves ln Z alone.
RIM, SHARE_IN_RIM = 0.85, 0.01
# With a larger rms error in ln L the posterior itself is wrong, and so is an error taken over it.
LARGEST_ERROR = 0.7
# Two changes add, but each was learned without the other. Real calls of such pairs move ln Z by
# this multiple of the relative shift of r_d from ΛCDM's fit, which is in Mpc.
_CROSS_TERM, _PLAIN_RDRAG = 3.0, 147.5
_POINTS_FOR_RANGE, _POINTS_FOR_ERRORS = 400, 32


@dataclass(frozen=True, eq=False)
class Appraisal:
    learned: Learned
    # The input in which the posterior runs into the edge of the calls, if it does.
    edge: str | None
    share_in_rim: float
    # Changes of ln Z whose squares add up to its variance, and the rms error in ln L.
    members: list[float]
    rms_error: float
    # The error of ln Z from adding it to the changes before it, under the names of them all.
    cross_term: dict[str, list[float]]

    def shared_errors(self) -> dict[str, list[float]]:
        own = f"{self.learned.name} as learned in {self.learned.label}"
        return {own: self.members, **self.cross_term}

    def doubts(self) -> list[str]:
        name, found = self.learned.name, list(self.learned.doubts)
        advice = "Add data that narrow the posterior, or run its code with `learn: false`."
        if self.edge:
            found.append(
                f"The posterior runs into the edge of what was learned of {name}, mostly in "
                f"{self.edge}. ln Z is a guess beyond it. {advice}"
            )
        elif not self.rms_error <= LARGEST_ERROR:
            found.append(
                f"Too few calls lie near this posterior: {name} errs there by about "
                f"{self.rms_error:.1f} in ln L. {advice}"
            )
        return found


def _log_likelihoods(
    problems: Sequence[ForwardModel], x: Array, name: str, shifts: Sequence[Array | None]
) -> Array:
    """Return ln L as (problems, points), with the outputs of one `Learned` shifted."""
    sectors: Any = problems[0].theory
    moved = [each.shifted(*shifts) if each.name == name else each for each in sectors.learned]
    known: Known = {}
    with np.errstate(all="ignore"):
        predictions = sectors.predict(problems[0].inputs(x), moved)
        # Residuals are smooth where a tabulated ln L has steps.
        parts = [each.residuals(predictions, known=known).values() for each in problems]
        logs = -0.5 * np.array([sum((np.vecdot(r, r) for r in own), 0 * x[:, 0]) for own in parts])
        for row, problem in zip(logs, problems, strict=True):
            for reader in spectra_readers(problem.model).values():
                row += reader.log_likelihood(predictions)
        return logs


def log_likelihood_error(
    problem: ForwardModel, point: Array, name: str, misses: Sequence[Array | None]
) -> float:
    """Return by how much ln L is wrong at a point, where each stage's outputs have `misses`."""
    shifts = [None if each is None else np.outer([0, 1], each) for each in misses]
    return np.diff(_log_likelihoods([problem], np.tile(point, (2, 1)), name, shifts)).item()


def appraise(
    problems: Sequence[ForwardModel], points: Array, weights: Array, rng: np.random.Generator
) -> list[list[Appraisal]]:
    """Appraise each `Learned` that a family depends on. Each problem has a row of `weights`."""
    found: list[list[Appraisal]] = [[] for _ in problems]
    if (sectors := problems[0].theory) is None or not sectors.learned:
        return found
    pooled = weights.mean(axis=0)
    rows = rng.permutation(np.repeat(*resample(pooled, _POINTS_FOR_RANGE, rng)))
    shares, few = weights[:, rows] / pooled[rows], _POINTS_FOR_ERRORS
    universe: Any = problems[0].predict(points[rows])
    # Distances alone need no perturbations, wherever the posterior lies.
    stages = (0, 1) if sectors.uses_perturbations else (0,)
    inputs = [universe.learned_inputs(stage) for stage in stages]
    shift = abs(np.log(universe.parameter("rdrag") / _PLAIN_RDRAG)) if sectors.learned[1:] else 0
    names = [each.name for each in sectors.learned]
    for number, learned in enumerate(sectors.learned):
        reach: dict[str, Array] = {}
        shifts: list[Array | None] = [None, None]
        for stage, (regression, params) in enumerate(zip(learned.stages, inputs, strict=False)):
            if regression is not None:
                for name, place in learned.reach(stage, params).items():
                    reach[name] = np.maximum(place, reach.get(name, 0))
                errors = regression.errors(learned.inputs(stage, params)[:few])
                shifts[stage] = np.concatenate([0 * errors[0], *errors])
        if not reach:
            continue
        in_rim = np.array([*reach.values()]) > RIM
        x = np.tile(points[rows[:few]], (1 + MEMBERS, 1))
        logs = _log_likelihoods(problems, x, learned.name, shifts).reshape(len(found), -1, few)
        changes = np.nan_to_num(logs[:, 1:] - logs[:, :1], nan=LARGEST_ERROR)
        for own, problem, share, change in zip(found, problems, shares, changes, strict=True):
            outside = float(np.average(in_rim.any(axis=0), weights=share))
            mean = partial(np.average, axis=-1, weights=share[:few] + 1e-300)
            members, rms = mean(change), math.sqrt(mean(np.sum(change**2, axis=0)))
            # Another package's likelihood is not asked, so it counts as wrong by the fit's rms.
            foreign = learned.rms_error if len(problem.blocks) < len(problem.labels) else 0.0
            rest = math.hypot(foreign, learned.lost)
            cross = {}
            if number:
                size = _CROSS_TERM * float(np.average(shift, weights=share))
                cross[f"cross term of {'+'.join(names[: number + 1])}"] = [size]
            edge = [*reach][np.argmax(in_rim @ share)] if outside > SHARE_IN_RIM else None
            own.append(Appraisal(learned, edge, outside, [*members.tolist(), rest], rms, cross))
    return found
