"""The evidence by tempered sequential Monte Carlo, which shares nothing with `Evidence`'s search.

A population follows p_β ∝ r^(1−β) (Lπ)^β from a reference r at β = 0 to the posterior at β = 1, in
the Gaussian coordinates of the priors. Most of its moves are draws from a fitted mixture q. At
β = 1, ln Z is a bridge (Meng & Wong 1996) between those draws and the chains, so the errors of the
temperatures do not add up.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, gammaln

from cobaya_sectors.arrays import Array
from cobaya_sectors.evidence.target import Integrand
from cobaya_sectors.weights import effective_size, resample

_MOST_COMPONENTS = 100
_NEGLIGIBLE = 1e-8
# The reference is this much wider than a uniform prior: the outer 0.1% gets 3% of the particles.
_WIDENING = 1.6
# The share of a generation that stays effective at the next temperature.
_SURVIVING = 0.45
# How often each move is tried: a draw from the mixture, a step within one of its components,
# a difference of two particles, one coordinate anew from the reference, and a slide along a funnel.
_MOVES = np.array([0.7, 0.12, 0.04, 0.06, 0.08])
# Where p/q exceeds the first, the mixture has a gap. Beyond the second, chains stand in for draws.
_GAP, _CAP = 20, 100
_MOST_ROUNDS = 30
# The β that the population overshoots to.
_COLDEST = 2.0


def _scaled(logs: Array) -> Array:
    """Return exp(logs) over each column's largest. The floor avoids slow subnormal numbers."""
    values = logs - logs.max(axis=0)
    return np.exp(np.maximum(values, -100, out=values), out=values)


def log_sum(logs: Array) -> Array:
    """Return ln Σ exp along the first axis, several times faster than SciPy's does."""
    return logs.max(axis=0) + np.log(_scaled(logs).sum(axis=0))


class Mixture:
    """Student's t distributions, whose tails are nearer to a Gaussian's in more dimensions."""

    def __init__(self, shares: Array, means: Array, covariances: Array, dof: float = 0) -> None:
        self.shares, self.means, self.covariances = shares / shares.sum(), means, covariances
        d = means.shape[1]
        self.dof = dof or 4.0 + 2 * d
        self.roots = np.linalg.cholesky(covariances * (1 + 1e-10 * np.eye(d)))
        self._whiten = np.linalg.inv(self.roots)
        self._affine = np.concatenate([self._whiten, -self._whiten @ means[:, :, None]], axis=2)
        self._logs = np.log(self.shares) - np.log(self.roots.diagonal(0, 1, 2)).sum(axis=1)
        self._logs += gammaln((self.dof + d) / 2) - gammaln(self.dof / 2)
        self._logs -= d / 2 * math.log(self.dof * math.pi)

    def proposal(self, z: Array) -> Self:
        """Add heavy tails, weight to small components, and a broad share for what they miss.

        In that share, the coordinates that the particles z leave wide follow the prior alone.
        """
        d, tight = z.shape[1], z.std(axis=0) < 0.25
        spare = 0.25 * min(1, (10 / d) ** 2)
        broad = (np.cov(z.T) + 1e-3 * self.covariances.mean(axis=0)) * np.outer(tight, tight)
        shares = (1 - spare) / 1.5 * (self.shares + 0.5 / len(self.shares))
        return type(self)(
            np.append(shares, [spare / 2] * 2),
            np.vstack([self.means, *[z.mean(axis=0) * tight] * 2]),
            np.vstack([self.covariances, [scale * broad + np.diag(~tight) for scale in (1, 5)]]),
            2 + d**2 / 12,
        )

    def terms(self, z: Array) -> Array:
        """Return ln of each component's part of the density, of shape (components, points)."""
        terms = np.empty((len(self.shares), len(z)))
        columns = np.ones((z.shape[1] + 1, len(z)))
        columns[:-1] = z.T
        for affine, row in zip(self._affine, terms, strict=True):
            np.einsum("dn,dn->n", white := affine @ columns, white, out=row)
        terms /= self.dof
        terms += 1
        np.log(terms, out=terms)
        terms *= -(self.dof + z.shape[1]) / 2
        terms += self._logs[:, None]
        return terms

    def log_density(self, z: Array) -> Array:
        return log_sum(self.terms(z))

    def step(self, z: Array, size: Array, rng: np.random.Generator) -> Array:
        """Take a Crank–Nicolson step that is reversible under the mixture.

        Size 1 is a fresh draw.
        """
        (n, d), near = z.shape, size < 1
        k = rng.choice(np.arange(len(self.shares)), len(z), p=self.shares)
        terms = self.terms(z[near])
        odds = _scaled(terms).cumsum(axis=0)
        k[near] = (odds < odds[-1] * rng.random(terms.shape[1])).sum(axis=0)
        noise, moved = rng.standard_normal((n, d)), z - self.means[k]
        spread = np.full(n, float(self.dof))
        for each in np.unique(k):
            rows = np.flatnonzero(k == each)
            noise[rows] = noise[rows] @ self.roots[each].T
            spread[rows] += near[rows] * np.square(moved[rows] @ self._whiten[each].T).sum(axis=1)
        noise *= (size * np.sqrt(spread / rng.chisquare(self.dof + d * near)))[:, None]
        return self.means[k] + np.sqrt(1 - size**2)[:, None] * moved + noise

    def refitted(self, z: Array, weights: Array, prune: bool = False) -> Self:
        """Make one round of expectation–maximisation.

        A component with few points keeps its shape.
        """
        terms, d = self.terms(z), z.shape[1]
        parts = _scaled(terms)
        total = parts.sum(axis=0)
        shares = parts @ (weights / total)
        kept = shares > _NEGLIGIBLE
        # A component must gain more than its parameters would overfit, or hold a mode of its own.
        for k in np.argsort(shares)[:-1] if prune else ():
            own = parts[k] / np.maximum(total, parts[k])
            part = weights * own / (weights @ own)
            gain = part @ -np.log(1.01 - own)
            if not kept[k] or gain < min(0.4 + 0.3 * d * (d + 3) * (part @ part), 3):
                kept[k], total = False, total - parts[k]
        parts, old = parts[kept], self.covariances[kept]
        parts *= weights / parts.sum(axis=0)
        shares = parts.sum(axis=1)
        parts /= shares[:, None]
        means, scatter = parts @ z, np.empty_like(old)
        for k, part in enumerate(parts):
            rows = np.flatnonzero(part > 1e-3 * part.max())
            offsets = z[rows] - means[k]
            scatter[k] = (offsets.T * part[rows]) @ offsets
        points, inertia = 1 / np.square(parts).sum(axis=1)[:, None, None], 2 + d + d**2 / 8
        size = np.linalg.solve(old, scatter).trace(0, 1, 2)[:, None, None] / d
        prior = old * (size * points + 3) / (points + 2)
        return type(self)(shares, means, (points * scatter + inertia * prior) / (points + inertia))

    def seeded(self, z: Array, share: float, shrink: Array) -> Self:
        """Add a component at each point: a smaller copy of the one that covers it best."""
        parents = self.covariances[self.terms(z).argmax(axis=0)]
        return type(self)(
            np.append(self.shares, np.full(len(z), share)),
            np.vstack([self.means, z]),
            np.vstack([self.covariances, shrink[:, None, None] * parents]),
        )

    def adapted(self, z: Array, weights: Array, log_p: Array, rng: np.random.Generator) -> Self:
        """Refitted, with new components where the normalised density p most exceeds it."""
        fit, d = self.refitted(z, weights).refitted(z, weights, prune=True), z.shape[1]
        excess = (log_p - fit.log_density(z)).clip(max=8)
        poor = np.flatnonzero((excess > 1.5) & (weights > _NEGLIGIBLE))
        room = min(_MOST_COMPONENTS, len(z) // d**2 * 2) - len(fit.shares)
        count = min(round(30 * weights[poor].sum()) + (excess[poor] > 3).any(), room, 16)
        if count < 1:
            return fit
        odds = 0.5 * np.log(weights[poor]) + excess[poor] + rng.gumbel(size=len(poor))
        born = poor[np.argsort(-odds)[:count]]
        # A point that is denser than its component by e^excess lies in that much less volume.
        fit = fit.seeded(z[born], 0.3 / len(fit.shares), np.exp(-2 * excess[born] / d))
        return fit.refitted(z, weights).refitted(z, weights)


class Funnel:
    """The centres and widths of all coordinates, as functions of the one that most sets widths."""

    def __init__(self, z: Array, rng: np.random.Generator) -> None:
        standard = (z - z.mean(axis=0)) / (z.std(axis=0) + 1e-300)
        slopes = standard.T @ _log_sizes(z - np.median(z, axis=0))
        scores = np.square(slopes - np.diag(slopes.diagonal())).sum(axis=1) ** 2 + 1e-300
        self.axis = rng.choice(len(scores), p=scores / scores.sum())
        self.origin, self.width = z[:, self.axis].mean(), z[:, self.axis].std() + 1e-300
        powers = np.vander(standard[:, self.axis], 3, increasing=True)
        weights, fit = np.ones_like(z), np.linalg.pinv(powers)
        for _ in range(3):
            normal = weights.T @ (powers[:, :, None] * powers[:, None]).reshape(-1, 9)
            moments = ((weights * z).T @ powers)[:, :, None]
            self.centres = (np.linalg.pinv(normal.reshape(-1, 3, 3)) @ moments)[:, :, 0].T
            self.log_widths = fit @ _log_sizes(z - powers @ self.centres)
            self.log_widths[0] = self.log_widths[:, self.axis] = 0
            weights = np.exp(-2 * (powers @ self.log_widths).clip(-8, 8))
        self.strength = np.linalg.norm(self.log_widths[1])

    def step(self, z: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Slide along the axis, carrying the other coordinates, and return ln Jacobian too."""
        here, shift = (z[:, self.axis] - self.origin) / self.width, 1.5 * rng.normal(size=len(z))
        old, new = (np.vander(t, 3, increasing=True) for t in (here, here + shift))
        growth = ((new - old) @ self.log_widths).clip(-30, 30)
        return new @ self.centres + (z - old @ self.centres) * np.exp(growth), growth.sum(axis=1)


def _log_sizes(offsets: Array) -> Array:
    return np.log(np.abs(offsets) + 1e-3 * np.median(np.abs(offsets), axis=0) + 1e-300)


class OutOfCallsError(Exception):
    """The sampler would exceed its `max_calls`."""


@dataclass(frozen=True, eq=False)
class Generation:
    """Particles of one temperature: states of chains, and draws from the mixture."""

    z: Array
    # ln(Lπ/r)
    gain: Array
    # ln of the weights, which add up to the evidence at this β.
    logs: Array
    beta: float
    mixture: Mixture
    # ln(p/q) along the chains, of shape (steps, chains), and at the draws.
    ratios: tuple[Array, ...] = ()

    def weights(self, beta: float) -> Array:
        logs = self.logs + (beta - self.beta) * self.gain
        return np.exp(logs - log_sum(logs))

    def next_beta(self, limit: float) -> float:
        wanted = _SURVIVING * effective_size(self.weights(self.beta))

        def surplus(log_step: float) -> float:
            return effective_size(self.weights(self.beta + math.exp(log_step))) - wanted

        if self.beta == limit or surplus(highest := math.log(limit - self.beta)) > 0:
            return limit
        return min(self.beta + math.exp(brentq(surplus, -740, highest, xtol=0.02)), limit)


class Tempering:
    def __init__(
        self, integrand: Integrand, chains: int, max_calls: int, rng: np.random.Generator
    ) -> None:
        self.integrand, self.chains, self.max_calls, self.rng = integrand, chains, max_calls, rng
        self.widths = np.where(integrand.target.priors.uniform, _WIDENING, 1.0)
        # Points, with their gains, that may belong to a mode which the mixture lacks.
        self.landmarks = [np.empty((0, integrand.dimension)), np.empty(0)]

    def run(self, precision: float) -> tuple[Generation, float, float, bool]:
        """The posterior, ln Z, its error, and whether ln Z has stopped drifting."""
        last = self._first()
        while last.beta < 1:
            last = self._advance(last, last.next_beta(1), 1)
        last = self._overshoot(last)
        rounds: list[Generation] = []
        while len(rounds) < _MOST_ROUNDS:
            rounds.append(self._advance(last, 1.0, min(2 + len(rounds) / 2, 4)))
            last = _pooled(rounds[-3:])
            if len(rounds) < 3:
                continue
            counted = rounds[(len(rounds) + 1) // 3 :][-6:]
            (lnZ, error), half = _bridge(counted), len(counted) // 2
            early, late = _bridge(counted[:half]), _bridge(counted[half:])
            drift = late[0] - early[0]
            settled = abs(drift) < 2 * math.hypot(early[1], late[1])
            gaps = float(np.mean(rounds[-1].ratios[0] > lnZ + math.log(_GAP)))
            # Gaps that the chains see hint at others, which no statistical error shows.
            error = math.hypot(error, drift / 2, min(gaps, 0.03))
            # A thin sheet is never covered whole, so ever more gaps are borne.
            if settled and error < precision and gaps < 0.005 * 3 ** (len(rounds) - 3):
                break
        return last, lnZ, error, settled

    def _log_reference(self, z: Array) -> Array:
        squares = np.square(z) @ self.widths**-2
        return -0.5 * squares - np.log(self.widths * math.sqrt(2 * math.pi)).sum()

    def _gain(self, z: Array) -> Array:
        if self.integrand.calls + len(z) > self.max_calls:
            raise OutOfCallsError
        log_ratio = 0.5 * np.square(z) @ (self.widths**-2 - 1) + np.log(self.widths).sum()
        return self.integrand(z)[1].log_likelihood + log_ratio

    def _first(self) -> Generation:
        """Draws from the reference, and landmarks from a survey of the prior."""
        (z, gain), d, drawn = self.landmarks, len(self.widths), 0
        while len(z) < self.chains // 5:
            fresh = self.widths * self.rng.standard_normal((4 * self.chains, d))
            allowed, drawn = (found := self._gain(fresh)) > -np.inf, drawn + len(fresh)
            z, gain = np.vstack([z, fresh[allowed]]), np.append(gain, found[allowed])
        reference = Mixture(np.ones(1), np.zeros((1, d)), np.diag(self.widths**2)[None])
        first = Generation(z, gain, np.full(len(z), -math.log(drawn)), 0.0, reference)
        # A narrow peak may hide in the skirts of a broad one, and blind draws alone can hit it.
        # Many are of no use in many dimensions, or where the likelihood is narrow throughout.
        broad = d <= 8 and first.next_beta(1) > 1e-3 and not self.integrand.target.slow
        best = []
        for _ in range((100 if d < 5 else 400) if broad else 4):
            gain = self._gain(z := self.rng.standard_normal((4000, d)))
            height = gain + self._log_reference(z) + 0.5 * np.vecdot(z, z)
            rows = np.argpartition(-height, 400)[:400]
            best.append((z[rows], gain[rows]))
        self.landmarks = list(map(np.concatenate, zip(*best, strict=True)))
        return first

    def _overshoot(self, posterior: Generation) -> Generation:
        """Return the posterior, and what colder generations find in the neck of a funnel."""
        path = [last := posterior]
        while len(path) < 20:
            path.append(last := self._advance(last, last.next_beta(_COLDEST), 1))
            if path[-2].beta == _COLDEST and log_sum(last.logs) < log_sum(path[-2].logs) + 0.1:
                break
        parts = []
        for each in path:
            # A cold generation's few hot particles would outweigh the rest.
            logs = each.logs + (1 - each.beta) * each.gain
            fit, logs = each.mixture, logs.clip(max=np.quantile(logs, 0.95))
            parts.append(
                (each.z, each.gain, logs, fit.shares, fit.means, each.beta * fit.covariances)
            )
        z, gain, logs, shares, means, shapes = map(np.concatenate, zip(*parts, strict=True))
        return Generation(z, gain, logs, 1.0, Mixture(shares, means, shapes))

    def _fit(self, last: Generation, beta: float) -> Mixture:
        """Fit the mixture for p_β, with a small component at each landmark that stands out."""
        lnZ, roots = log_sum(last.logs + (beta - last.beta) * last.gain), last.weights(beta) ** 0.5
        # Light particles are fitted too, as they hold the small modes.
        rows, counts = resample(roots, (8 if last.beta == 1 else 3) * self.chains, self.rng)
        z, weights = last.z[rows], counts * roots[rows]
        log_p = self._log_reference(z) + beta * last.gain[rows] - lnZ
        mixture = last.mixture.adapted(z, weights / weights.sum(), log_p, self.rng)
        if z.shape[1] > 20:
            return mixture
        n, found = self.chains, [self.landmarks]
        if beta < 0.2:
            found.append([last.z, last.gain])
        else:
            # A spike on top of a peak is sought in the components' cores.
            cores = Mixture(mixture.shares, mixture.means, 0.2 * mixture.covariances)
            found.append([z := cores.step(z[:1].repeat(n, 0), np.ones(n), self.rng), self._gain(z)])
        z, gain = map(np.concatenate, zip(*found, strict=True))

        def excess(z: Array, gain: Array) -> Array:
            # Heavy tails would hide a landmark.
            cover = Mixture(mixture.shares + 0.01, mixture.means, mixture.covariances, 30)
            return self._log_reference(z) + beta * gain - lnZ - cover.log_density(z)

        order = np.argsort(-(heights := excess(z, gain)))[: len(z) // 3]
        self.landmarks = [each[order[heights[order] > 0]] for each in (z, gain)]
        z, gain = z[order[:200]], gain[order[:200]]
        for _ in range(4):
            if (heights := excess(z, gain)).max() < 2.5:
                break
            mixture = mixture.seeded(z[[heights.argmax()]], 1e-3, np.array([0.12]))
        return mixture

    def _advance(self, last: Generation, beta: float, wanted: float) -> Generation:
        """Metropolis chains on p_β that start from the last particles and are renewed so often."""
        self.integrand.report(f"SMC at β = {beta:.2g}")
        rng, n, mixture = self.rng, self.chains, self._fit(last, beta)
        rows = np.repeat(*resample(last.weights(beta), n, rng))
        z, gain = start, _ = last.z[rows], last.gain[rows]
        funnel, proposal = Funnel(z, rng), mixture.proposal(z)
        odds = _MOVES * [1, 1, 1, 1, np.clip(20 * funnel.strength**2, 1, 15)]
        log_p, log_q = self._log_reference(z) + beta * gain, proposal.log_density(z)
        along: list[Array] = []
        draws, renewals = [], 0.0
        while len(along) < 3 or (renewals < wanted and len(along) < 12 * wanted):
            move = rng.choice(len(odds), n, p=odds / odds.sum())
            size = np.where(move == 0, 1, 0.999 * 10 ** -rng.random(n))
            new, fitted, jacobian = z.copy(), move < 2, np.zeros(n)
            new[fitted] = proposal.step(z[fitted], size[fitted], rng)
            ends = start[rng.integers(n, size=(2, np.count_nonzero(move == 2)))]
            new[move == 2] += np.square(size[move == 2, None]) * (ends[0] - ends[1])
            axes = rng.integers(z.shape[1], size=np.count_nonzero(move == 3))
            new[move == 3, axes] = self.widths[axes] * rng.standard_normal(len(axes))
            new[move == 4], jacobian[move == 4] = funnel.step(z[move == 4], rng)
            new_gain = self._gain(new)
            new_p, new_q = self._log_reference(new) + beta * new_gain, proposal.log_density(new)
            rise = np.where(move == 3, beta * (new_gain - gain), new_p - log_p + jacobian)
            taken = rise - fitted * (new_q - log_q) > -rng.standard_exponential(n)
            z, gain = np.where(taken[:, None], new, z), np.where(taken, new_gain, gain)
            log_p, log_q = np.where(taken, new_p, log_p), np.where(taken, new_q, log_q)
            renewals += float(np.square(size[taken & fitted]).sum()) / n
            along.append(log_p - log_q)
            draws.append((new[move == 0], new_gain[move == 0], (new_p - new_q)[move == 0]))
        z, gain, ratio = map(np.concatenate, zip((z, gain, along[-1]), *draws, strict=True))
        # The first states are still those that the mixture was fitted to.
        ratios, drawn = (np.array(along[len(along) // 2 :]), ratio[n:]), len(z) - n
        found = Generation(z, gain, ratio, beta, mixture, ratios)
        logs = -np.logaddexp(-math.log(_CAP) - _bridge([found], _CAP)[0], -ratio) - math.log(drawn)
        logs[:n] += math.log(drawn / _CAP / n)
        alive = gain > -np.inf
        return replace(found, z=z[alive], gain=gain[alive], logs=logs[alive])


def _pooled(rounds: Sequence[Generation]) -> Generation:
    sizes = np.array([effective_size(each.weights(1)) for each in rounds])
    shares = np.log(sizes / sizes.sum())
    parts = [(r.z, r.gain, r.logs + share) for r, share in zip(rounds, shares, strict=True)]
    z, gain, logs = map(np.concatenate, zip(*parts, strict=True))
    return Generation(z, gain, logs, 1.0, rounds[-1].mixture)


def _bridge(rounds: Sequence[Generation], cap: float = 0) -> tuple[float, float]:
    """Return ln Z and its error from bridge sampling.

    Z = ⟨p/m⟩ over the draws ÷ ⟨q/m⟩ over the chains, with m = q + p/(cap Z).
    Chains are slow to fill the mixture's gaps, so by default the cap leaves them only what is too
    rare for the draws to reach.
    """
    draws = np.concatenate([each.ratios[1] for each in rounds])
    cap = cap or len(draws) / 10

    def overlaps(level: float) -> tuple[Array, Array]:
        chains = [expit(level - each.ratios[0]).mean(axis=0) for each in rounds]
        return np.concatenate(chains), cap * expit(draws - level)

    along = np.concatenate([each.ratios[0].ravel() for each in rounds])
    low, high = along.min() - 50, max(along.max(), draws.max()) + 50
    level = brentq(lambda at: np.diff([each.mean() for each in overlaps(at)])[0], low, high)
    variance = sum(each.var() / each.mean() ** 2 / len(each) for each in overlaps(level))
    return level - math.log(cap), math.sqrt(variance)
