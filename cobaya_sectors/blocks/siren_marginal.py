"""The likelihood of spectral sirens with the population integrated out, fitted over curves.

Each of some hundred curves gets its own importance sample of populations. The proposal is learned
from earlier curves: its centre follows the curve's numbers, and its shape is a mixture.
"""

from dataclasses import dataclass
from itertools import cycle, product
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_triangular
from scipy.special import logsumexp, ndtr
from scipy.stats import multivariate_t, qmc
from sklearn.mixture import GaussianMixture

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.siren_curve import SIZE, CurveSpace, bumps, terms
from cobaya_sectors.blocks.siren_population import HIGHEST, LOWEST, Mergers, Sums
from cobaya_sectors.blocks.spectral_siren import SCALES, Marginal
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.predictions import Predictions
from cobaya_sectors.weights import effective_size

# The injections need this many effective draws for each event (Farr 2019, arXiv:1904.10879), and
# each event this many effective samples.
INJECTIONS_PER_EVENT, SAMPLES_PER_EVENT = 4, 10
# At most this share of the populations' posterior may lack those injections.
_MOST_STARVED = 0.05
# Rows are summed with random signs into so many groups, which give the sums' error to 3%.
_GROUPS = 512
# Of all the errors, so many principal axes are kept, and as many random mixtures of the rest.
_AXES = 16
_DEGREES, _COMPONENTS = 10, 6
_BANDS = np.linspace(-0.8, 0.8, 5)
_KEPT, _FOR_SHARES = 150, 24
_CURVES, _DRAWS, _CENTRES = 720, 2560, 300
# Curves whose first numbers differ by this much are neighbours.
_NEIGHBOURS = 0.12
# The fit may miss an unlikely curve by this share of its fall in ln L.
_SLACK = 0.015
_LARGEST_ERROR = 0.5
# The prior deviation of each polynomial term.
_WIDE = 10.0


def populations_at(z: Array) -> Array:
    """Return the populations at coordinates in which the prior is a unit Gaussian."""
    return LOWEST + (HIGHEST - LOWEST) * ndtr(z)


def _possible(log_likelihood: Array) -> Array:
    if not np.isfinite(log_likelihood).any():
        raise InputError(
            "on some curves d_GW(z), no population that was tried can make all these events. "
            "Leave out any that may be under 2 or over 200 solar masses at the source."
        )
    return log_likelihood


def _trend(numbers: Array) -> Array:
    return np.concatenate([numbers, numbers[..., :1] ** [0, 2, 3]], axis=-1)


@dataclass(frozen=True, eq=False)
class Proposal:
    slopes: Array
    weights: Array
    means: Array
    covariances: Array

    @classmethod
    def fitted(cls, numbers: Array, z: Array, components: int = _COMPONENTS) -> "Proposal":
        """Fit equally weighted draws `z`, each from the posterior of the curve in `numbers`."""
        trend, centre = _trend(numbers), z.mean(axis=0)
        ridge = 1e-3 * len(z) * np.eye(trend.shape[1])
        slopes = np.linalg.solve(trend.T @ trend + ridge, trend.T @ (z - centre))
        mixture = GaussianMixture(components, reg_covar=1e-3, random_state=0, tol=0.01)
        mixture.fit(z - trend @ slopes)
        return cls(slopes, mixture.weights_, mixture.means_, mixture.covariances_)

    def draw(self, numbers: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return coordinates of populations, and ln of the prior over the proposal at each."""
        parts = [
            multivariate_t(mean, covariance, df=_DEGREES)
            for mean, covariance in zip(self.means, self.covariances, strict=True)
        ]
        counts = rng.multinomial(size, self.weights)
        z = np.vstack([part.rvs(n, rng) for part, n in zip(parts, counts, strict=True) if n])
        own = logsumexp([part.logpdf(z) for part in parts], axis=0, b=self.weights[:, None])
        z += _trend(numbers) @ self.slopes
        return z, -0.5 * (z**2 + np.log(2 * np.pi)).sum(axis=1) - own


def nearest(proposals: list[Proposal], numbers: Array) -> Proposal:
    return proposals[np.abs(_BANDS - numbers[0]).argmin()]


class Survey(NamedTuple):
    """These are the integrals over populations, with a row of each field for each curve."""

    curves: Array
    log_likelihood: Array
    error: Array
    # Changes of ln L that other samples and injections might bring.
    members: Array
    # For the poorest event and for the injections: the median effective size.
    effective: Array
    # The share of the populations' posterior that has too few effective injections.
    starved: Array
    # The event with the fewest effective samples.
    poorest: Array
    # The posterior predictive p of the primary masses.
    mass_fit: Array

    @property
    def likely(self) -> Array:
        """Return weights that favour the curves which a posterior may hold."""
        return np.exp((self.log_likelihood - self.log_likelihood.max()) / 2)


class Integral(NamedTuple):
    log_likelihood: float
    error: float
    # Equally weighted draws from the posterior of the population.
    draws: Array
    sums: Sums


@dataclass(frozen=True, eq=False)
class Marginaliser:
    mergers: Mergers
    space: CurveSpace
    rng: np.random.Generator

    @classmethod
    def of(cls, mergers: Mergers, fiducial: Predictions, seed: int = 0) -> "Marginaliser":
        distances = np.concatenate([event.distance for event in mergers.events])
        return cls(mergers, CurveSpace.of(np.log(distances), fiducial), np.random.default_rng(seed))

    def sums(self, numbers: Array) -> Sums:
        return Sums(self.mergers, *self.space.redshifts(numbers, self.mergers.logs.distance))

    def integral(self, numbers: Array, proposal: Proposal, size: int) -> Integral:
        sums = self.sums(numbers)
        z, logs = proposal.draw(numbers, size, self.rng)
        logs += _possible(sums.log_likelihood(populations_at(z)))
        weights = np.exp(logs - logs.max())
        total = float(logs.max() + np.log(weights.mean()))
        error = float(np.sqrt(1 / effective_size(weights) - 1 / size))
        # The logarithm of an unbiased mean is low by half its variance.
        return Integral(total + error**2 / 2, error, self._resampled(z, weights, _KEPT), sums)

    def pilot(self, curves: Array) -> Proposal:
        """Find the fiducial curve's posterior by tempering, and follow it out to `curves`."""
        origin, size = self.space.origin, 3000
        sums = self.sums(origin)
        z, logs = self.rng.standard_normal((size, len(LOWEST))), np.zeros(size)
        for _ in range(12):
            found = _possible(sums.log_likelihood(populations_at(z)))
            for power in np.geomspace(1, 1e-3, 40):
                tempered = power * (logs + found)
                weights = np.exp(tempered - tempered.max())
                if effective_size(weights) > size / 20:
                    break
            kept = self._resampled(z, weights, size)
            proposal = Proposal.fitted(np.tile(origin, (size, 1)), kept, 1)
            z, logs = proposal.draw(origin, size, self.rng)
        # More events narrow the posterior, so the first step is shorter. The steps then double.
        first = 0.3 * min(np.sqrt(60 / len(self.mergers.events)), 1)
        extents = np.minimum(first * 2 ** np.arange(2 - np.log2(first)), 1)
        for extent, some in zip(extents, cycle(np.array_split(curves, 4))):
            nearer = origin + extent * (some - origin)
            draws = [self.integral(numbers, proposal, 1024).draws for numbers in nearer]
            proposal = Proposal.fitted(np.repeat(nearer, _KEPT, axis=0), np.vstack(draws))
        return proposal

    def proposals(self) -> list[Proposal]:
        """Return one for each of `_BANDS`, since the posterior changes shape along the range."""
        found = [self.pilot(self.rng.permutation(self.design(96)))] * len(_BANDS)
        for _ in range(2):
            curves = self.design(120)
            draws = np.array([self.integral(c, nearest(found, c), 2048).draws for c in curves])
            bands = [np.argsort(np.abs(curves[:, 0] - middle))[:40] for middle in _BANDS]
            found = [
                Proposal.fitted(np.repeat(curves[rows], _KEPT, axis=0), np.vstack([*draws[rows]]))
                for rows in bands
            ]
        return found

    def design(self, count: int) -> Array:
        """Spread curves over the range. Most have a small departure in shape, as models do."""
        numbers = 2 * qmc.Halton(SIZE, rng=self.rng).random(count) - 1
        numbers[:, 0] = np.sin(numbers[:, 0] * 1.2) / np.sin(1.2)
        numbers[:, 1] *= np.abs(numbers[:, 1]) ** 0.5
        lengths = np.linalg.norm(numbers[:, 2:], axis=1, keepdims=True)
        numbers[:, 2:] *= self.rng.random((count, 1)) / lengths
        numbers[count // 2 :, 1:] *= self.rng.uniform(0, 0.5, (count - count // 2, 1))
        return numbers

    def survey(self, design: Array, proposals: list[Proposal], size: int) -> Survey:
        """Integrate over populations on each of these curves, with `size` draws."""
        mergers = self.mergers
        powers, sizes = (np.repeat(each, mergers.sizes) for each in (mergers.powers, mergers.sizes))
        signs = self.rng.choice([-1, 1], len(sizes))
        groups = self.rng.integers(_GROUPS, size=len(sizes))
        rows = []
        for numbers in design:
            found = self.integral(numbers, nearest(proposals, numbers), size)
            shares, effective = found.sums.shares(populations_at(found.draws[:_FOR_SHARES]))
            # To first order, ln L moves by each row's share of its sum when that row is redrawn.
            members = np.bincount(groups, signs * powers * (shares - 1 / sizes), _GROUPS)
            least = np.array([effective[:-1].min(axis=0), effective[-1]])
            starved = np.mean(effective[-1] < INJECTIONS_PER_EVENT * len(mergers.events))
            poorest = np.median(effective[:-1], axis=1).argmin()
            fit = found.sums.mass_fit(populations_at(found.draws[:_FOR_SHARES]), self.rng).mean()
            rows.append((*found[:2], members, np.median(least, axis=1), starved, poorest, fit))
        return Survey(design, *map(np.array, zip(*rows, strict=True)))

    def _resampled(self, z: Array, weights: Array, size: int) -> Array:
        return z[self.rng.choice(len(z), size, p=weights / weights.sum())]


def _regression(rows: Array, centres: Array, values: Array, noise: Array) -> tuple[Array, Array]:
    """Fit a Gaussian process. Return the map from values to coefficients, and their error's root.

    The data choose its height, and the scatter that the rounding to bins adds to `noise`.
    """
    sizes, axes = np.linalg.eigh(bumps(centres, centres))
    unit = axes[:, sizes > 1e-4] / np.sqrt(sizes[sizes > 1e-4])
    smooth = _WIDE * np.eye(rows.shape[1] - len(centres))
    fits: list[Array] = []
    for height, scatter in product(np.geomspace(0.3, 5, 5), np.geomspace(0.04, 1, 9)):
        prior, error = block_diag(smooth, height * unit), np.hypot(noise, scatter)
        scaled = rows @ prior / error[:, None]
        factor = np.linalg.cholesky(scaled.T @ scaled + np.eye(prior.shape[1]))
        taken = solve_triangular(factor, scaled.T @ (values / error), lower=True)
        chi2 = np.sum((values / error) ** 2) - taken @ taken
        score = chi2 / 2 + np.log(error).sum() + np.log(np.diag(factor)).sum()
        if not fits or score < fits[0]:
            fits = [score, solve_triangular(factor, prior.T, lower=True).T, error]
    _, root, error = fits
    return root @ (rows @ root).T / error**2, root


def _few_members(members: Array, rows: Array) -> Array:
    """Return fewer changes of the coefficients, which give `rows` nearly the same covariance."""
    leading, rest = np.split(members @ np.linalg.svd(rows @ members).Vh.T, [_AXES], axis=1)
    mixing = np.random.default_rng(0).standard_normal((rest.shape[1], _AXES))
    return np.hstack([leading, rest @ mixing / np.sqrt(_AXES)])


def checked_strain(survey: Survey, events: tuple[str, ...], where: str) -> Array:
    """Return how near each curve's sums are to too few effective draws, or refuse the catalog."""
    likely = survey.likely
    # An event's sum enters L linearly, so its noise averages out over populations and brings no
    # bias. The injections' sum is raised to −N, so a few bad populations can.
    strain = np.array([SAMPLES_PER_EVENT / survey.effective[:, 0], survey.starved / _MOST_STARVED])
    samples, injections = np.average(survey.effective, axis=0, weights=likely)
    if (starved := np.average(survey.starved, weights=likely)) > _MOST_STARVED:
        raise InputError(
            f"{where}: the injections count as about {injections:,.0f} effective draws. A "
            f"population needs {INJECTIONS_PER_EVENT} for each event, and {starved:.0%} of the "
            "likely ones have fewer. Give more injections."
        )
    if np.average(strain[0], weights=likely) > 1:
        raise InputError(
            f"{where}: {events[np.bincount(survey.poorest, likely).argmax()]} counts as about "
            f"{samples:.0f} effective samples, and needs {SAMPLES_PER_EVENT}. Give more samples, "
            "or leave it out if it is no black-hole binary of this population."
        )
    return strain.max(axis=0)


def fitted(
    survey: Survey, space: CurveSpace, events: tuple[str, ...], digest: str, where: str
) -> Marginal:
    """Fit the curves' ln L, or say why the sums or the fit cannot be trusted."""
    curves, likely, strain = survey.curves, survey.likely, checked_strain(survey, events, where)
    drop = survey.log_likelihood.max() - survey.log_likelihood
    centres = curves[:_CENTRES].round(4)
    rows = terms(curves, centres)
    # A curve's own error rises with its ln L, and would bias the fit.
    noise = np.hypot(np.median(survey.error), _SLACK * drop)
    solver, root = _regression(rows, centres, -drop, noise)
    coefficients = solver @ -drop
    relative = rows - terms(space.origin[None], centres)
    spread = np.linalg.norm(relative @ root, axis=1)
    if not (typical := np.average(spread, weights=likely)) < _LARGEST_ERROR:
        raise InputError(
            f"{where}: the marginal likelihood could be computed only to {typical:.2g} in ln L. "
            "Power Law + Peak may not describe these events."
        )
    members = _few_members(np.hstack([root, solver @ survey.members]), likely[:, None] * relative)
    near = np.exp(-0.5 * ((SCALES[:, None] - curves[:, 0]) / _NEIGHBOURS) ** 2)
    near /= near.sum(axis=1, keepdims=True)
    tables = near @ strain, near @ survey.mass_fit
    return Marginal(space, centres, coefficients, members, *tables, events, digest)


def marginalised(
    mergers: Mergers, fiducial: Predictions, events: tuple[str, ...], digest: str, where: str
) -> Marginal:
    """Compute the marginal likelihood. The seed is fixed, so equal data give equal results."""
    marginaliser = Marginaliser.of(mergers, fiducial)
    try:
        survey = marginaliser.survey(marginaliser.design(_CURVES), marginaliser.proposals(), _DRAWS)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return fitted(survey, marginaliser.space, events, digest, where)
