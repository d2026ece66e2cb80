"""Adaptive importance sampling: pilot draws shape the proposal, and fresh draws measure Z.

Several integrands with the same priors may take the same draws. The proposal then follows the sum
of their posteriors, and each has its own weights, error and checks.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self, TypeAlias

import numpy as np

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.evidence.proposal import Proposal
from cobaya_sectors.evidence.target import Integrand, Settings, uniform_points
from cobaya_sectors.weights import effective_size, pareto_shape

# Points in one call: enough to hide Python's overhead, few enough to stay in the processor's cache.
_CHUNK = 1024
# The error is the scatter of at least this many replicates, so it is itself good to 18%.
_REPLICATES = 16
# A shorter Sobol net is no better than random points.
_SMALLEST_REPLICATE = 32
# A proposal that has not settled after this many pilots is of the wrong shape.
_MAX_PILOTS = 12
# With fewer effective draws, the weights' variance is itself unknown.
_MIN_ESS = 100
# Below this share of effective draws, the scatter of replicates understates the error.
_MIN_EFFICIENCY = 0.2
# Above this the weights behave as if they had no variance, which an error bar needs.
_MAX_PARETO_SHAPE = 0.5
# k̂ is blind to scale, and is often large for weights that are all but equal. It counts only if
# the largest weight is this many times the mean.
_HEAVY_WEIGHT = 15
# Integrands differ smoothly and in few directions, where Sobol points leave this share of the
# variance that those differences add.
_SPREAD_LEFT = 0.25
# After annealing, a bent Gaussian whose weights have a smaller variance gets this many draws.
BENT_FITS, _REMEASURED = 0.6, 2**14
BLIND_SPOT = "The proposal misses a part of the posterior that its pilots had found."


class Drawable(Protocol):
    """A proposal, as a map from the unit cube."""

    @property
    def cube_dimension(self) -> int: ...

    def sample(self, cube: Array) -> tuple[Array, Array, Array, Mask | slice]:
        """Return the points in its own coordinates and in z, and ln(proposal / prior) at them.

        The last item picks the points of `cube` that fall within the prior. Only those are given.
        """


@dataclass(frozen=True, eq=False)
class Chunk:
    # In the proposal's own coordinates.
    t: Array
    x: Array
    log_likelihood: Array
    log_weights: Array
    columns: Array | None


@dataclass(frozen=True, eq=False)
class Draws:
    chunks: list[Chunk]
    # The ln weights of all draws, of shape (replicates, size). The chunks lack those out of bounds.
    replicates: Array

    @classmethod
    def take(
        cls,
        integrands: Sequence[Integrand],
        proposal: Drawable,
        size: int,
        replicates: int,
        rng: np.random.Generator,
    ) -> list[Self]:
        """Return the same points, as weighted by each integrand."""
        cube = uniform_points(proposal.cube_dimension, size, replicates, rng)
        chunks: list[list[Chunk]] = [[] for _ in integrands]
        # A draw beyond a bound counts, with no weight.
        totals = np.full((len(integrands), size * replicates), -np.inf)
        count = max(round(size * replicates / _CHUNK), 1)
        pieces = zip(np.array_split(cube, count, 1), np.array_split(totals, count, 1), strict=True)
        for piece, places in pieces:
            t, z, log_ratio, inside = proposal.sample(piece)
            for integrand, own, place in zip(integrands, chunks, places, strict=True):
                x, found = integrand(z)
                place[inside] = log_weights = found.log_likelihood - log_ratio
                own.append(Chunk(t.T, x, found.log_likelihood, log_weights, found.columns))
        return list(map(cls, chunks, totals.reshape(-1, replicates, size)))

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.chunks + other.chunks, np.vstack([self.replicates, other.replicates])
        )

    def __len__(self) -> int:
        return self.replicates.size

    @property
    def label(self) -> str:
        """Equal points have equal labels, in whichever process or folder."""
        return hashlib.sha256(self.chunks[0].x[:4].tobytes()).hexdigest()[:12]

    def joined(self, name: str) -> Array:
        """Return one field of all the chunks."""
        return np.concatenate([getattr(chunk, name) for chunk in self.chunks])

    @cached_property
    def _log_scale(self) -> float:
        return float(self.replicates.max(initial=-1e300))

    @cached_property
    def weights(self) -> Array:
        """Return the weights, scaled so that the largest is 1, unless all are 0."""
        return np.exp(self.joined("log_weights") - self._log_scale)

    @cached_property
    def ess(self) -> float:
        return effective_size(self.weights)

    @property
    def variance(self) -> float:
        """The weights' variance over their squared mean, which is N σ²(ln Z) for random draws."""
        return len(self) / max(self.ess, 1.0) - 1

    @property
    def lnZ(self) -> float:
        return float(np.log(self.weights.sum() / len(self)) + self._log_scale)

    @cached_property
    def deviations(self) -> Array:
        """Return each replicate's part in the error.

        Their products give the covariance of two ln Z.
        """
        means = np.exp(self.replicates - self._log_scale).mean(axis=1)
        return (means / means.mean() - 1) / np.sqrt(len(means) * (len(means) - 1))

    @property
    def lnZ_err(self) -> float:
        return float(np.linalg.norm(self.deviations))


# The final draws of one integrand, and the reasons to doubt them.
Measured: TypeAlias = tuple[Draws, list[str]]


def sample(
    integrands: Sequence[Integrand],
    proposal: Proposal,
    settings: Settings,
    rng: np.random.Generator,
    attempts: int,
) -> list[Measured]:
    """Measure each integrand. A further attempt is for those alone whose draws are in doubt."""
    integrands[0].report("sampling the peak")
    history: list[list[Draws]] = []
    found: dict[Integrand, Measured] = {}
    for attempt in range(attempts):
        proposal, variance, spread = _adapt(integrands, proposal, history, settings, attempt, rng)
        draws = measure(integrands, proposal, variance, settings, rng, spread=spread)
        pilots = [(pilot, proposal.log_ratio(pilot[0].joined("t").T)) for pilot in history[:-1]]
        for k, own in enumerate(draws):
            earlier = [(pilot[k], log_ratio) for pilot, log_ratio in pilots]
            found[integrands[k]] = own, doubts(own) or _blind_spots(own, earlier, settings)
        left = [k for k, each in enumerate(integrands) if found[each][1]]
        if (
            not left
            or attempt == attempts - 1
            or _calls_left(integrands, settings) < 3 * len(draws[0])
        ):
            break
        # These draws found what the pilots had missed, so they become a pilot themselves.
        history = [[each[k] for k in left] for each in (*history, draws)]
        integrands = [integrands[k] for k in left]
        proposal = _refit(integrands[0], proposal, history, thorough=True)
    return list(found.values())


def remeasured(
    integrands: Sequence[Integrand],
    draws: list[Draws],
    settings: Settings,
    rng: np.random.Generator,
) -> list[Draws]:
    """Return fresh draws from a bent Gaussian if one fits all that `draws` found, or else those.

    Where a thin ridge runs into a bound, it turns a corner in z. A mixture stops short of that
    corner, and no weight shows the loss. A bent Gaussian goes straight on to the bound.
    """
    priors, old = integrands[0].target.priors, pooled(draws)
    z, kept = priors.to_gaussian(x := old.joined("x")), old.weights > 0
    if old.ess < _MIN_ESS * len(priors) or _calls_left(integrands, settings) < 4 * _REMEASURED:
        return draws
    proposal = Proposal.from_samples(z[kept].T, old.weights[kept], priors.uniform)
    seen = Chunk(z, x, old.joined("log_likelihood"), old.joined("log_weights"), None)
    if not (variance := _forecast(proposal, Draws([seen], old.replicates))) < BENT_FITS:
        return draws
    fresh = measure(integrands, proposal, variance, settings, rng, fewest=_REMEASURED)
    if pooled(fresh).variance > BENT_FITS:
        return draws
    return [own if doubts(new) else new for own, new in zip(draws, fresh, strict=True)]


def _calls_left(integrands: Sequence[Integrand], settings: Settings) -> int:
    return settings.max_calls - max(each.calls for each in integrands)


def pooled(draws: Sequence[Draws]) -> Draws:
    """Return a pilot's points, weighted for the sum of all its integrands' posteriors."""
    if len(seen := [each for each in draws if each.ess]) < 2:
        return (seen or draws)[0]
    first, weights = seen[0], np.array([each.weights / each.weights.sum() for each in seen])
    log_weights = np.log(weights.sum(axis=0) + 1e-300)
    with np.errstate(invalid="ignore"):
        log_ratio = first.joined("log_likelihood") - first.joined("log_weights")
    log_likelihood = np.nan_to_num(log_weights + log_ratio, nan=-np.inf)
    chunk = Chunk(first.joined("t"), first.joined("x"), log_likelihood, log_weights, None)
    outside = np.full(len(first) - len(log_weights), -np.inf)
    return Draws([chunk], np.append(log_weights, outside)[None])


def spread_of(pilot: Sequence[Draws], together: Draws) -> float:
    """Return how many times fewer effective draws the worst served integrand has than their sum.

    One that has too few in any case will go its own way, and does not count.
    """
    served = [each.ess for each in pilot if each.ess > _MIN_EFFICIENCY * len(each)]
    return max(together.ess / min(served, default=math.inf), 1.0)


def power_of_two_below(number: float) -> int:
    return 1 << max(int(number).bit_length() - 1, 0)


def _draws_needed(variance: float, settings: Settings) -> float:
    """Return the draws that give the precision. Sobol points gain only in long replicates."""
    # The gain is counted as 1.4, so that a second round of draws is seldom needed.
    random = variance / settings.precision**2
    precise = max(random / 1.4, min(random, 128 * _REPLICATES), 10 / settings.precision)
    return max(precise, settings.min_ess * (1 + variance))


def _refit(
    integrand: Integrand, proposal: Proposal, history: list[list[Draws]], thorough: bool
) -> Proposal:
    """Fit to the latest pilots, each counting in proportion to its effective size."""
    recent = [draws for draws in map(pooled, history[-3:]) if draws.ess]
    if not recent:
        return proposal
    z = np.concatenate([draws.joined("t") for draws in recent]).T
    weights = np.concatenate([d.weights * (d.ess / d.weights.sum()) for d in recent])
    return proposal.refit(z, weights, integrand.target.priors.uniform, thorough)


def _adapt(
    integrands: Sequence[Integrand],
    proposal: Proposal,
    history: list[list[Draws]],
    settings: Settings,
    attempt: int,
    rng: np.random.Generator,
) -> tuple[Proposal, float, float]:
    """Improve the proposal while that is cheaper than more draws. Give its variance and spread."""
    terms = len(proposal.bent.coefficients)
    # A pilot needs some 16 draws for each term, and finer precision repays a better fit.
    wanted = max(256, 16 * terms, 0.04 / settings.precision**2)
    wanted *= 4**attempt / (2 if integrands[0].target.slow else 1)
    allowed = _calls_left(integrands, settings) // 2
    size = power_of_two_below(min(1.5 * wanted, allowed / 2, 2**14))
    previous, thorough = math.inf, attempt > 0
    for pilot in range(_MAX_PILOTS):
        history.append(Draws.take(integrands, proposal, size, 1, rng))
        draws = pooled(history[-1])
        allowed -= size
        # A variance near 1 means that half the draws are wasted. Past 2, no forecast holds.
        stalled = draws.variance > 0.8 * previous
        variance = previous = draws.variance
        thorough = thorough or (pilot > 0 and variance > 1)
        proposal = _refit(integrands[0], proposal, history, thorough)
        if variance < 2:
            settled = variance < (0.5 if thorough else 1 if pilot else 2)
            variance = min(variance, _forecast(proposal, draws))
            # Another pilot pays only if the final draws would number several pilots' worth.
            if stalled or (settled and _draws_needed(variance, settings) < 4.5 * size):
                break
        if allowed < size:
            break
        outgrown = pilot == 0 and _draws_needed(1, settings) > 2 * size
        if (stalled or outgrown) and 4 * size <= allowed and size < 4 * wanted:
            size *= 2
    # A posterior that was hard to fit may have tails that no pilot has seen.
    return proposal, max(variance, 1.0) if thorough else variance, spread_of(history[-1], draws)


def _reweighted(draws: Draws, log_ratio: Array, lnZ: float) -> Array:
    """Return the weights, over their mean, that these points would have under another proposal."""
    return np.exp((draws.joined("log_likelihood") - log_ratio - lnZ).clip(max=50))


def _forecast(proposal: Proposal, pilot: Draws) -> float:
    """Return the variance of the weights under a proposal that was fitted to `pilot`."""
    new_weights = _reweighted(pilot, proposal.log_ratio(pilot.joined("t").T), pilot.lnZ)
    # A fit flatters the points that it was made from, by about this much.
    flattery = 2 * len(proposal.bent.coefficients) / pilot.ess
    return max(float(new_weights @ pilot.weights / pilot.weights.sum()) - 1, 0.0) + flattery


def measure(
    integrands: Sequence[Integrand],
    proposal: Drawable,
    variance: float,
    settings: Settings,
    rng: np.random.Generator,
    efficiency: float = _MIN_EFFICIENCY,
    calls_per_draw: float = 1.0,
    fewest: int = 0,
    spread: float = 1.0,
) -> list[Draws]:
    """Draw until the precision is reached.

    Stopping as soon as the estimated error is small would favour runs that have not yet met a
    large weight, and so bias both ln Z and its error low. The number of draws is therefore set
    beforehand from the pilot, generously enough that more are seldom needed.

    For several integrands, `variance` is that of their `pooled` weights, and `spread` is as in
    `spread_of`.
    """

    def affordable() -> float:
        # The cost of a draw with a refit varies, so some calls are kept in hand.
        return _calls_left(integrands, settings) / (1.5 * calls_per_draw - 0.5)

    left = affordable()
    harmless = settings.precision if efficiency < _MIN_EFFICIENCY else 0.0
    variance += _SPREAD_LEFT * (spread - 1) * (1 + variance)
    wanted = max(_draws_needed(variance, settings), 4 * _MIN_ESS * variance)
    if spread > 1:
        # Each integrand is to get as many effective draws for its chain as it would alone.
        wanted = max(wanted, spread * max(10 / settings.precision, 2 * _MIN_ESS))
    # A hopeless proposal must leave most of the calls to the next attempt or the fallback.
    wanted = min(wanted, left if variance < 1 / efficiency else min(left / 8, 2**13))
    # Few long replicates beat many short ones, so a near miss is rounded up.
    total = min(max(1.3 * wanted, _REPLICATES * _SMALLEST_REPLICATE), left)
    size = power_of_two_below(total / _REPLICATES)
    draws = Draws.take(integrands, proposal, size, max(int(wanted / size), _REPLICATES), rng)

    def add(replicates: int) -> None:
        draws[:] = map(
            Draws.__add__, draws, Draws.take(integrands, proposal, size, replicates, rng)
        )

    def passed() -> list[Draws]:
        """More draws are spent only for those integrands that have passed so far."""
        return [each for each in draws if not doubts(each, efficiency, harmless)]

    if (extra := int(min(fewest - len(draws[0]), affordable()) / size)) > 0 and passed():
        add(extra)
    while growth := max((_growth(each, settings) for each in passed()), default=0.0):
        if (more := int(min(growth * len(draws[0]), affordable()) / size)) < 1:
            break
        add(more)
    return draws


def _growth(draws: Draws, settings: Settings) -> float:
    """Return by what share the draws are to grow, which is 0 once they are enough."""
    if draws.lnZ_err > settings.precision:
        return float(np.clip(1.5 * (draws.lnZ_err / settings.precision) ** 2 - 1, 0.5, 3))
    if draws.ess < settings.min_ess:
        return settings.min_ess / draws.ess - 1 + 2 / _REPLICATES
    return 0.0


def doubts(draws: Draws, efficiency: float = _MIN_EFFICIENCY, harmless: float = 0.0) -> list[str]:
    """Return the reasons to doubt the draws. A weight under `harmless`/2 of Z is not one."""
    if draws.ess < max(_MIN_ESS, efficiency * len(draws)):
        return [
            f"The proposal fits the posterior badly: {len(draws)} draws are worth {draws.ess:.0f}."
        ]
    heavy = 1 / draws.weights.sum() > max(_HEAVY_WEIGHT / len(draws), harmless / 2)
    if heavy and (shape := pareto_shape(draws.weights)) > _MAX_PARETO_SHAPE:
        return [f"The importance weights have a heavy tail (Pareto k = {shape:.2f})."]
    return []


def _blind_spots(draws: Draws, pilots: list[tuple[Draws, Array]], settings: Settings) -> list[str]:
    """Weights say nothing of where a proposal never goes, but an earlier pilot may have gone.

    Each pilot comes with the final proposal's ln(proposal / prior) at its points.
    """
    for pilot, log_ratio in pilots:
        # Where the weight would be this large, the final draws are unlikely to hold any point.
        unseen = _reweighted(pilot, log_ratio, draws.lnZ) > len(draws) / 10
        shares = np.exp((pilot.joined("log_weights")[unseen] - draws.lnZ).clip(max=50))
        if shares.sum() / len(pilot) > settings.precision / 2:
            return [BLIND_SPOT]
    return []
