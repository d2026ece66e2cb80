"""The thorough search, for posteriors with several peaks, curved ridges or funnels.

A dense survey of the prior comes first. A mixture is then fitted to L^β π while β rises to 1, so
that it follows all that has volume. Climbs from the survey's summits add the peaks that are too
narrow for that. Each draw is weighted as one of the sum of all proposals so far (Veach & Guibas
1995, the balance heuristic), so a region that one draw has found stays heavy until it is covered.

Several integrands may share one annealing. It then follows the sum of their posteriors, each scaled
by its highest peak. Each climbs from the summits itself, and has its own weights and checks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import logsumexp, ndtri, softmax

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.evidence import importance
from cobaya_sectors.evidence.importance import Draws, Measured
from cobaya_sectors.evidence.mixture import Mixture, free_numbers
from cobaya_sectors.evidence.peaks import Peak, distinct, more_peaks
from cobaya_sectors.evidence.refit import Coordinates
from cobaya_sectors.evidence.target import Integrand, Settings
from cobaya_sectors.weights import effective_size, resample

# Draws in one round: at least this many, and this many for each number of a component. Calls
# that go point by point get a quarter. With fewer than the last, peaks may be missed.
_ROUND, _PER_NUMBER, _LARGEST_ROUND, _SMALLEST_ROUND = 2048, 64, 2**15, 256
# The survey is this many rounds' worth. With 8,192 points it has 8 in each 0.1% of the prior.
_SURVEY_ROUNDS = 4
# In more dimensions, no affordable number of draws can fit a mixture at each temperature.
_MOST_ANNEALED = 16
_MOST_ROUNDS, _MOST_POLISHES, _ATTEMPTS = 80, 20, 4
# The cost of weighting grows as the square of the number of rounds that are kept.
_REMEMBERED = 4
# Of the draws that are spread over the peaks, each gets a share by this power of its mass.
_EVENING = 0.15
# The levels of β ln L above its mean. A Gaussian of up to ten parameters stays within the first.
_LEVELS, _LEVEL_HEIGHT = 12, 5.0
# Only the heaviest peaks get a component of their own. The fit covers the others.
_MOST_PEAKS = 16
# Final draws that look for spikes at this precision: usually, and where calls are cheapest.
_PROBED_PRECISION, _PROBING, _PROBING_SWEPT = 0.01, 2**14, 2**17
# Calls are cheap beside a wrong number, so a poor proposal is used if its weights are bounded.
_MIN_EFFICIENCY = 0.02


@dataclass(frozen=True, eq=False)
class _Proposal:
    """The mixture in the leading coordinates, and their prior in any others."""

    mixture: Mixture
    coordinates: Coordinates
    cube_dimension: int

    def sample(self, cube: Array) -> tuple[Array, Array, Array, slice]:
        fitted = self.mixture.dimension + 2
        t = self.mixture.draw(cube[:fitted])
        z, log_factor = self.coordinates.to_gaussian(np.vstack([t, ndtri(cube[fitted:])]))
        return t, z, self.log_ratio(t) - log_factor, slice(None)

    def log_ratio(self, t: Array) -> Array:
        return self.mixture.log_density(t) - self.coordinates.log_prior(t)


class _Pool:
    """The draws of the survey and of the latest rounds that could still matter."""

    def __init__(self, dimension: int, scales: Array, tops: Array) -> None:
        """`scales` are the prior's widths in the hard coordinates, and `tops` each highest ln L."""
        self.t, self._scales = np.empty((dimension, 0)), scales
        self._centres, self._cells = KDTree([scales]), np.empty(0, dtype=np.intp)
        # With the refitted parameters integrated out: that of their sum, and of each integrand.
        self.log_likelihood, self._own = np.empty(0), np.empty((len(tops), 0))
        self._tops = (tops - tops[0])[:, None]
        self._rounds: list[tuple[float, _Proposal]] = []
        self._round_of = np.empty(0, dtype=int)
        # ln(draws × proposal / prior) of each round at each point, and ln of their sum.
        self._log_terms, self._log_coverage = np.empty((0, 0)), np.empty(0)

    def add(self, proposal: _Proposal, draws: Sequence[Draws]) -> Mask:
        """Take in each integrand's draws. Return which of them have a likelihood, and so stay."""
        if len(self._rounds) > _REMEMBERED:
            self._keep(self._round_of != 1)
            self._round_of -= self._round_of > 1
            self._log_terms = np.delete(self._log_terms, 1, axis=0)
            del self._rounds[1]
        log_weights = np.array([each.joined("log_weights") for each in draws])
        kept = log_weights.max(axis=0) > -np.inf
        t, log_size = draws[0].joined("t")[kept].T, np.log(len(draws[0]))
        self._round_of = np.append(self._round_of, np.full(t.shape[1], len(self._rounds)))
        self._rounds.append((log_size, proposal))
        fresh = np.array([log + each.log_ratio(t) for log, each in self._rounds])
        earlier = np.vstack([self._log_terms, log_size + proposal.log_ratio(self.t)])
        self._log_terms, self.t = np.hstack([earlier, fresh]), np.hstack([self.t, t])
        self._cells = np.append(self._cells, self._nearest(t))
        self._log_coverage = logsumexp(self._log_terms, axis=0)
        found = log_weights[:, kept] + fresh[-1] - log_size
        self._own, total = np.hstack([self._own, found]), np.logaddexp.reduce(found - self._tops)
        self.log_likelihood = np.concatenate([self.log_likelihood, total])
        return kept

    def _keep(self, kept: Mask) -> None:
        self.t, self._log_terms = self.t[:, kept], self._log_terms[:, kept]
        self.log_likelihood, self._round_of = self.log_likelihood[kept], self._round_of[kept]
        self._log_coverage, self._cells = self._log_coverage[kept], self._cells[kept]
        self._own = self._own[:, kept]

    def divide(self, centres: Array) -> None:
        """Give each peak the points that are nearest to it. `centres` has a row for each."""
        self._centres = KDTree(centres / self._scales)
        self._cells = self._nearest(self.t)

    def _nearest(self, t: Array) -> NDArray[np.intp]:
        return self._centres.query(t[: len(self._scales)].T / self._scales)[1]

    def weights(self, beta: float = 1.0) -> Array:
        """Return the weights for L^β π, with more given to light regions on the way to a peak.

        A thin peak can be light until β is nearly 1, and a narrow lobe can lie behind a light neck.
        A fit would lose either. So each peak's surroundings keep a share at every level of ln L.
        """
        weights, levels = self._levelled(beta)
        cells = self._cells * _LEVELS + levels
        masses = np.bincount(cells, weights) / weights.sum() + 1e-300
        evened = masses**_EVENING / (masses**_EVENING).sum()
        return weights * (1 + (0.7 if beta < 1 else 0.25) * evened / masses)[cells]

    def _levelled(self, beta: float) -> tuple[Array, NDArray[np.intp]]:
        """Return the plain weights for L^β π, and each draw's level of ln L."""
        logs = beta * self.log_likelihood - self._log_coverage
        weights = np.exp((logs - logs.max()).clip(min=-200))
        rise = beta * (self.log_likelihood - np.average(self.log_likelihood, weights=weights))
        return weights, (rise / _LEVEL_HEIGHT).clip(0, _LEVELS - 1).astype(np.intp)

    def high_share(self) -> float:
        """Return the share of Z that lies well above the posterior's mean ln L."""
        weights, levels = self._levelled(1.0)
        return float(weights[levels > 0].sum() / weights.sum())

    def _worth(self, beta: float) -> float:
        """Return the effective size at β, in which no draw counts for over 1% of the weight."""
        weights = self.weights(beta)
        return effective_size(weights.clip(max=weights.sum() / 100))

    def cooled(self, beta: float, fewest: float) -> float:
        """Return the next β, at which the draws keep 40% of their worth. Forget the lightest."""
        wanted = max(self._worth(beta) / 2.5, fewest)
        low, high = np.log(max(beta, 1e-30)), 0.0
        if self._worth(1.0) >= wanted:
            low = high
        while high - low > 0.05:
            middle = (low + high) / 2
            enough = self._worth(np.exp(middle)) >= wanted
            low, high = (middle, high) if enough else (low, middle)
        beta = min(max(float(np.exp(low)), 1.2 * beta), 1.0)
        weights = self.weights(beta)
        level = np.average(self.log_likelihood, weights=weights)
        self._keep((weights > 1e-4 * weights.mean()) | (self.log_likelihood > level))
        return beta

    def unseen_shares(self, proposal: _Proposal, draws: Sequence[Draws]) -> Array:
        """Return the share of each Z that these draws found where the final ones hardly go."""
        relative = self._own - [[each.lnZ if each.ess else np.inf] for each in draws]
        unseen = relative - proposal.log_ratio(self.t) > np.log(len(draws[0]) / 10)
        return np.exp((relative - self._log_coverage).clip(max=50)).sum(axis=1, where=unseen)


class Annealing:
    """One thorough search, with the parameters in `refitted` fitted anew at each point.

    Unless `adapt_all` is set, those are taken to be Gaussian about their fit, which is that of
    the first integrand. `peaks` has a list for each.
    """

    def __init__(
        self,
        integrands: Sequence[Integrand],
        peaks: Sequence[list[Peak]],
        refitted: Mask,
        adapt_all: bool,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self.peaks, self._integrands, integrand = list(peaks), integrands, integrands[0]
        self._integrand, self._settings, self._rng = integrand, settings, rng
        first, *others = (own[0] for own in peaks)
        self._coordinates = Coordinates(integrand, first, refitted, others)
        self._dimension = integrand.dimension if adapt_all else self._coordinates.hard
        self._scales = np.maximum(0.7 * self._coordinates.flat[: self._coordinates.hard], 1)
        tops = np.zeros(1)
        if others:
            # A peak's height lacks the constant of ln L.
            z = np.array([each.z for each in (first, *others)])
            tops = np.array([each(z)[1].log_likelihood.max() for each in integrands])
        self._pool = _Pool(self._dimension, self._scales, tops)
        slow = integrand.target.slow
        # A refit takes a few steps, of which some need a Jacobian.
        self._calls_per_draw = 1.0 if slow or not refitted.any() else 4.0 + 2 * refitted.sum()
        size = np.clip(_PER_NUMBER * free_numbers(self._dimension), _ROUND, _LARGEST_ROUND)
        affordable = self._draws_left() / 16
        self._size = importance.power_of_two_below(min(1.4 * size / (4 if slow else 1), affordable))
        self._reserve = (settings.max_calls - integrand.calls) / 3

    def sample(self) -> list[Measured]:
        """Return each integrand's final draws, and the reasons to doubt them."""
        survey = self._survey()
        annealed = self._dimension <= _MOST_ANNEALED
        self._integrand.report("surveying the prior")
        draws, kept = self._round(survey, _SURVEY_ROUNDS if annealed else 1 / 8)
        self.peaks = self._climb_from(draws[0].joined("x")[kept])
        hard = self._coordinates.hard
        centres = [self._coordinates.marginal(peak, hard)[0] for peak in self._all_peaks()]
        self._pool.divide(np.array(centres))
        fit, finished = self._anneal(survey) if annealed else (self._on_peaks(), True)
        # These stay in every proposal, whatever the fit does.
        guards = [(0.05, self._on_peaks()), (0.03, survey)]
        mixture = Mixture.of([(0.8, fit), (0.2, self._on_peaks())])
        # A spike within the bulk shows only as a heavy draw, the rarer the more dimensions.
        target = self._integrand.target
        most = 0 if target.slow or not annealed else _PROBING_SWEPT if target.sweep else _PROBING
        fewest = min(most, 2 ** (7 + 2 * self._dimension))
        # Only one that holds half the precision matters, and it is hit in proportion to its mass.
        fewest = int(fewest * min(_PROBED_PRECISION / self._settings.precision, 1))
        found: dict[int, Measured] = {}
        for attempt in range(_ATTEMPTS):
            fit, mixture, variance, spread = self._polish(mixture, guards, attempt)
            self._integrand.report("measuring the evidence")
            proposal = self._proposal(mixture)
            draws = importance.measure(
                self._integrands,
                proposal,
                variance,
                self._settings,
                self._rng,
                _MIN_EFFICIENCY,
                self._calls_per_draw,
                fewest,
                spread,
            )
            # Draws that have passed stay, as a further attempt is for the others.
            passed = {k: each for k, each in found.items() if not each[1]}
            found = dict(enumerate(self._checked(proposal, draws))) | passed
            if not any(each[1] for each in found.values()) or self._draws_left() < 2 * len(
                draws[0]
            ):
                break
            self._pool.add(proposal, draws)
            fit, mixture = self._refitted(fit, 1.0, guards)
        cut = []
        if not finished or self._size < _SMALLEST_ROUND:
            cut.append(f"max_calls = {self._settings.max_calls} cut the search for peaks short.")
        return [(own, doubts + cut) for own, doubts in found.values()]

    def _checked(self, proposal: _Proposal, draws: Sequence[Draws]) -> list[Measured]:
        precision = self._settings.precision
        blind = self._pool.unseen_shares(proposal, draws) > precision / 2
        unseen = ([importance.BLIND_SPOT] if each else [] for each in blind)
        return [
            (own, importance.doubts(own, _MIN_EFFICIENCY, precision) or spot)
            for own, spot in zip(draws, unseen, strict=True)
        ]

    def _draws_left(self) -> float:
        return (self._settings.max_calls - self._integrand.calls) / self._calls_per_draw

    def _spent(self) -> bool:
        return (self._draws_left() - self._size) * self._calls_per_draw < self._reserve

    def _proposal(self, mixture: Mixture) -> _Proposal:
        return _Proposal(mixture, self._coordinates, self._integrand.dimension + 2)

    def _round(self, mixture: Mixture, length: float = 1) -> tuple[list[Draws], Mask]:
        proposal, before = self._proposal(mixture), self._integrand.calls
        size = max(int(length * self._size), 1)
        draws = Draws.take(self._integrands, proposal, size, 1, self._rng)
        self._calls_per_draw = (self._integrand.calls - before) / size
        return draws, self._pool.add(proposal, draws)

    def _survey(self) -> Mixture:
        """Return the prior, with more draws near its bounds: features are often narrow there."""
        d, hard, flat = self._dimension, self._coordinates.hard, self._coordinates.flat
        widths = np.ones(d)
        widths[:hard] = self._scales
        stretched = np.flatnonzero(self._coordinates.uniform[:hard] & (flat[:hard] == 0))
        scales = np.vstack([widths, widths + 1.2 * np.eye(d)[stretched]])
        shares = np.array([max(len(stretched), 1), *np.ones(len(stretched))])
        return Mixture(shares / shares.sum(), 0 * scales, scales[:, :, None] ** 2 * np.eye(d))

    def _climb_from(self, survey: Array) -> list[list[Peak]]:
        t = self._pool.t[: self._coordinates.hard]
        heights = self._pool.log_likelihood + self._coordinates.log_prior(t)
        places = t.T / self._scales
        z = self._integrand.target.priors.to_gaussian(survey)
        allowed = self._integrand.calls + (self._settings.max_calls - self._integrand.calls) // 4
        return more_peaks(self._integrands, self.peaks, z, heights, places, allowed)

    def _all_peaks(self) -> list[Peak]:
        """Return the peaks of all the integrands, with the heaviest of each at one height."""
        top = self.peaks[0][0].height
        return distinct(
            [replace(p, height=p.height + (top - own[0].height)) for own in self.peaks for p in own]
        )

    def _on_peaks(self) -> Mixture:
        peaks = self._all_peaks()[:_MOST_PEAKS]
        shapes = [self._coordinates.marginal(peak, self._dimension) for peak in peaks]
        masses = softmax([peak.log_mass for peak in peaks])
        return Mixture(masses, *map(np.array, zip(*shapes, strict=True))).flattened()

    def _anneal(self, survey: Mixture) -> tuple[Mixture, bool]:
        """Return the fit at the last β, and whether that is 1."""
        fit, beta = survey, 0.0
        if not len(self._pool.log_likelihood):
            return self._on_peaks(), True
        for _ in range(_MOST_ROUNDS):
            beta = self._pool.cooled(beta, min(self._size, len(self._pool.log_likelihood)) / 6)
            self._integrand.report(f"annealing, at β = {beta:.2g}")
            fit, mixture = self._refitted(fit, beta, [(0.05, survey)])
            if beta == 1 or self._spent():
                break
            self._round(mixture)
        return fit, beta == 1

    def _polish(
        self, mixture: Mixture, guards: list[tuple[float, Mixture]], attempt: int
    ) -> tuple[Mixture, Mixture, float, float]:
        """Refit at β = 1 while that pays. Return the fit, the proposal, its variance and spread."""
        self._integrand.report("refining the proposal")
        fit, variance, high = mixture, np.inf, 0.0
        for _ in range(_MOST_POLISHES):
            together = importance.pooled(draws := self._round(mixture, 2**attempt)[0])
            previous, variance = variance, together.variance
            if not len(self._pool.log_likelihood):
                break
            fit, mixture = self._refitted(fit, 1.0, guards)
            # No draw may hold as much of Z as the precision, or its region is still unknown.
            even = self._pool.weights().sum() > 2 / max(self._settings.precision, 0.01)
            # While a neck gains mass from round to round, the fit has not reached its end.
            growing = 1.1 * high + 1e-4 < (high := self._pool.high_share())
            settled = variance < 0.7 or 0.8 * previous < variance < 1.5 * previous
            if self._spent() or (even and settled and not growing):
                break
        return fit, mixture, variance, importance.spread_of(draws, together)

    def _refitted(
        self, fit: Mixture, beta: float, guards: list[tuple[float, Mixture]]
    ) -> tuple[Mixture, Mixture]:
        """Return the fit to the pool at `beta`, and the proposal that is made of it."""
        t, weights = self._pool.t, self._pool.weights(beta)
        # The heaviest draws would pull the fit onto themselves, so each gets its own component.
        heaviest = np.argsort(-weights)[: min(8 + self._dimension, len(weights) // 4 + 1)]
        heavy = heaviest[weights[heaviest] > 5 * weights.sum() / self._size]
        rows, counts = resample(weights.clip(max=weights[heaviest[-1]]), 2 * self._size, self._rng)
        fit = fit.fitted(t[:, rows], counts.astype(float))
        if len(heavy):
            share = np.clip(weights[heavy].sum() / weights.sum(), 0.05, 0.5)
            fit = Mixture.of([(1 - share, fit), (share, fit.around(t[:, heavy]))])
        return fit, Mixture.of([(1.0, fit.flattened()), *guards])
