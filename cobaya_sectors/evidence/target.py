"""What an integrator takes and returns, and the Sobol points from which it draws."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import qmc

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.priors import Priors

PROGRESS = logging.getLogger("cobaya_sectors.progress")
# Reports begin after this many seconds, and grow rarer as the run goes on, to one a minute.
_FIRST_REPORT, _LONGEST_SILENCE = 5.0, 60.0
# A Sobol point has this many binary digits, which fit a 32-bit integer.
_BITS = 30


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A likelihood at a batch of points. Flagged points count as zero likelihood."""

    log_likelihood: Array
    # Quantities to keep with the samples, of shape (points, any).
    columns: Array | None = None
    # Whitened residuals r, of shape (points, any), where ln L = constant − ½|r|².
    residuals: Array | None = None
    # Points that the model rules out, by reason.
    excluded: dict[str, Mask] = field(default_factory=dict)
    # Points where the likelihood could not be computed, by reason.
    failed: dict[str, Mask] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Target:
    """The integral Z = ∫ L π. Each function takes parameter values of shape (points, parameters).

    Attributes:
        priors: The independent priors π.
        evaluate: The likelihood.
        evaluate_residuals: The same with `residuals` filled in, if ln L is all least squares.
        slow: Whether calls are dear enough to be worth saving.
        partial_residuals: Otherwise, the residuals of the part that is, always in batches.
        sweep: Whether a point costs so little that millions are tried in search of narrow peaks.
        outline: Rough residuals for the search, where the real ones have kinks far from any peak.
        hierarchy: The places of a scale, and then of the linear amplitudes that it multiplies.
        leeway: How many times the usual nonlinearity each parameter may have, and count as linear.
    """

    priors: Priors
    evaluate: Callable[[Array], Evaluation]
    evaluate_residuals: Callable[[Array], Evaluation] | None = None
    slow: bool = False
    partial_residuals: Callable[[Array], Evaluation] | None = None
    sweep: bool = False
    outline: Callable[[Array], Evaluation] | None = None
    hierarchy: tuple[int, ...] = ()
    leeway: Array | float = 1.0

    @property
    def guide(self) -> Callable[[Array], Evaluation] | None:
        """Return the function that gives whatever residuals there are."""
        return self.evaluate_residuals or self.partial_residuals


class Integrand:
    """A target in the Gaussian coordinates z, with a tally of the calls."""

    # The members of a family fall due together, and the first reports for them all.
    _last_report = -np.inf

    def __init__(self, target: Target) -> None:
        self.target = target
        self.dimension = len(target.priors)
        self.calls = 0
        self.rejected: Counter[str] = Counter()
        self._residual_count = 1
        self._stage = "sampling"
        self._began = time.monotonic()
        self._next_report = _FIRST_REPORT

    def report(self, stage: str) -> None:
        """Say what the run is doing now. That is logged only when a report is due."""
        self._stage = stage
        now = time.monotonic()
        if (seconds := now - self._began) > self._next_report:
            if now - Integrand._last_report >= _FIRST_REPORT:
                PROGRESS.info("%s: %s calls in %.0f s.", stage, f"{self.calls:,}", seconds)
                Integrand._last_report = now
            self._next_report = seconds + min(max(seconds / 2, _FIRST_REPORT), _LONGEST_SILENCE)

    def __call__(self, z: Array, residuals: bool = False) -> tuple[Array, Evaluation]:
        """Return the parameter values, and the evaluation with −∞ at every flagged point."""
        x = self.target.priors.to_parameters(z)
        evaluate = (residuals and self.target.evaluate_residuals) or self.target.evaluate
        found = evaluate(x)
        self.calls += len(x)
        self.report(self._stage)
        log_likelihood = found.log_likelihood
        flagged = np.zeros(len(x), dtype=bool)
        failed = {}
        for reason, mask in (found.excluded | found.failed).items():
            fresh = mask & ~flagged
            if count := int(np.count_nonzero(fresh)):
                self.rejected[reason] += count
                flagged |= fresh
                log_likelihood = np.where(fresh, -np.inf, log_likelihood)
                if reason in found.failed:
                    failed[reason] = fresh
        if not np.isfinite(found.log_likelihood).all():
            self._refuse_undefined(x, log_likelihood)
            if zeros := int(np.count_nonzero(np.isinf(log_likelihood) & ~flagged)):
                self.rejected["zero likelihood"] += zeros
        return x, Evaluation(log_likelihood, found.columns, found.residuals, failed=failed)

    def residuals(self, z: Array) -> Array:
        """Return the residuals of the target's `guide`, with NaN at points that have none."""
        assert self.target.guide is not None
        found = self.target.guide(self.target.priors.to_parameters(z))
        assert found.residuals is not None
        self.calls += 0 if self.target.slow else len(z)
        flags = [
            ~np.isfinite(found.log_likelihood),
            *found.excluded.values(),
            *found.failed.values(),
        ]
        if not (flagged := np.logical_or.reduce(flags)).all():
            self._residual_count = found.residuals.shape[1]
            return np.where(flagged[:, None], np.nan, found.residuals)
        return np.full((len(z), self._residual_count), np.nan)

    def _refuse_undefined(self, x: Array, log_likelihood: Array) -> None:
        undefined = np.flatnonzero(~(log_likelihood < np.inf))
        if len(undefined):
            first = undefined[0]
            values = zip(self.target.priors.names, x[first], strict=True)
            point = ", ".join(f"{name} = {value:.8g}" for name, value in values)
            raise InputError(
                f"The log-likelihood or an external prior is {log_likelihood[first]} at {point}. "
                "Return -inf where the model is ruled out, or narrow the prior."
            )


@contextmanager
def outlined(integrands: Sequence[Integrand]) -> Iterator[None]:
    """Meanwhile, each integrand gives its target's outline in place of the residuals."""
    targets = [each.target for each in integrands]
    for each, target in zip(integrands, targets, strict=True):
        if rough := target.outline:
            whole = target.evaluate_residuals and rough
            each.target = replace(target, evaluate_residuals=whole, partial_residuals=rough)
    try:
        yield
    finally:
        for each, target in zip(integrands, targets, strict=True):
            each.target = target


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What an integration is asked for.

    Attributes:
        precision: The σ(ln Z) to reach.
        max_calls: The most likelihood calls to make.
        fallback: Whether a more general method takes over when the checks of the first one fail.
        min_ess: The effective draws to make, if the precision takes fewer and the calls allow.
    """

    precision: float = 0.01
    max_calls: int = 1_000_000
    fallback: bool = True
    min_ess: int = 0


@dataclass(frozen=True, eq=False)
class Samples:
    """Weighted posterior samples.

    Attributes:
        points: Parameter values of shape (points, parameters).
        weights: One weight for each point.
    """

    points: Array
    weights: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """An evidence, its posterior samples, and how they were found."""

    lnZ: float
    lnZ_err: float
    # "importance", or "nested" for another sampler.
    method: str
    # Their weights sum to 1. The next two fields have a row for each.
    samples: Samples
    log_likelihood: Array
    columns: Array | None
    draws: int
    ess: float
    calls: int
    rejected: dict[str, int]
    # The highest point of the posterior that was found. `peaks.best_fit` polishes it.
    peak: Array
    diagnostics: dict[str, Any] = field(default_factory=dict)
    # Reasons not to trust lnZ within lnZ_err.
    warnings: list[str] = field(default_factory=list)
    # The most calls that the run was allowed.
    max_calls: int = Settings.max_calls
    # As in `RunRecord`.
    shared_errors: dict[str, list[float]] = field(default_factory=dict)
    common_draws: dict[str, list[float]] = field(default_factory=dict)


@lru_cache(maxsize=64)
def _net(dimension: int, size: int) -> NDArray[np.uint32]:
    points = qmc.Sobol(dimension, scramble=False, bits=_BITS).random(size)
    return (points.T * 2**_BITS).astype(np.uint32, order="C")


def uniform_points(dimension: int, size: int, replicates: int, rng: np.random.Generator) -> Array:
    """Return points in the open unit cube, of shape (dimension, replicates × size).

    Each run of `size` points, a power of two, is the net under its own random digital shift. That
    makes every point uniform and the replicates independent, at no cost beside a new scrambling.
    """
    shifts = rng.integers(2**_BITS, size=(dimension, replicates, 1), dtype=np.uint32)
    shifted = _net(dimension, size)[:, None, :] ^ shifts
    return (shifted.reshape(dimension, -1) + 0.5) * 2.0**-_BITS
