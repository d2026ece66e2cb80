"""One element's posterior on one data set, held against the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.averaging.ranges import FACTORS
from cobaya_sectors.blocks.block import TOTAL
from cobaya_sectors.blocks.supernova import SupernovaBlock
from cobaya_sectors.checks.predictive import LinearFit
from cobaya_sectors.checks.results import Check
from cobaya_sectors.checks.widths import SectorPrior
from cobaya_sectors.evidence.peaks import best_fit
from cobaya_sectors.evidence.priors import Priors
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.target import Samples
from cobaya_sectors.physics.predictions import Predictions
from cobaya_sectors.weights import resample

PRIORS = "priors"
# A uniform prior that keeps this share of its range holds its parameter fixed.
_SLIVER = 1e-9


def _held_at_top(priors: Priors, place: int) -> Priors:
    """Return the priors with one uniform prior shrunk to its upper end."""
    held = np.arange(len(priors)) == place
    low, high = priors.to_parameters(np.outer([-10.0, 10.0], held))
    return priors.stretched(np.where(held, _SLIVER, 1.0), (1 - _SLIVER) * (high - low))


def _rescaled(point: Array, hierarchy: Sequence[int], log_scale: float) -> Array:
    """Return the point that predicts the same at another scale."""
    moved, (scale, *amplitudes) = point.copy(), hierarchy
    moved[scale] = log_scale
    moved[amplitudes] *= np.exp(point[scale] - log_scale)
    return moved


@dataclass(frozen=True, eq=False)
class Fit:
    """Each figure is computed when it is first asked for."""

    problem: Problem
    samples: Samples
    rng: np.random.Generator
    draws: int = 64

    @cached_property
    def checks(self) -> dict[str, Check]:
        """Return the predictive checks, by the name "block.component"."""
        found: dict[str, Check | None] = {}
        for label, components in self.linear.components.items() if self.problem.blocks else ():
            if any(each.scores is None for each in components.values()):
                found |= self._over_draws(label)
            for name, each in components.items():
                if each.scores is not None:
                    found[f"{label}.{name}"] = self.linear.check(each)
        return {name: check for name, check in found.items() if check}

    @cached_property
    def linear(self) -> LinearFit:
        """Linearise the fit. A scale's best fit is its bound, so it is held at its mean."""
        points, weights, names = (
            self.samples.points,
            self.samples.weights,
            self.problem.priors.names,
        )
        centre, free = self.best, np.ones(len(names), dtype=bool)
        for model in self.problem.models:
            if model.hierarchy and set(model.hierarchy) <= set(names):
                places = [*map(names.index, model.hierarchy)]
                centre = _rescaled(centre, places, float(weights @ points[:, places[0]]))
                free[places[0]] = False
        spread = (
            np.linalg.cholesky(self._covariance[np.ix_(free, free)]).T @ np.eye(len(names))[free]
        )
        return LinearFit(self.problem, centre, spread, self.rng)

    @cached_property
    def offset_gains(self) -> dict[str, float]:
        """Return by supernova block how far the fitted offsets Mq̂ lower χ² at the best fit."""
        found = {}
        for label, block in self.problem.blocks.items():
            if isinstance(block, SupernovaBlock):
                means, variances = block.amplitudes(self.at_best)
                found[label] = float(np.sum(means**2 / variances))
        return found

    def width_shifts(self, sector: str) -> list[float | None]:
        """Return the change of ln Z at half and at twice the sector's prior width."""
        prior = SectorPrior(self.problem, sector, self.samples, self.rng)
        return [each.value if each else None for each in prior.shifts([*FACTORS])]

    @cached_property
    def at_best(self) -> Predictions:
        return self.problem.predict(self.best[None])

    @cached_property
    def best(self) -> Array:
        points, weights = self.samples.points, self.samples.weights
        # The mean of a curved posterior can lie outside it, so start from the sample nearest to it.
        offsets = (points - weights @ points) @ np.linalg.inv(
            np.linalg.cholesky(self._covariance).T
        )
        start = points[np.argmin(np.where(weights > 0, np.vecdot(offsets, offsets), np.inf))]
        target = self.problem.target()
        if target.hierarchy and target.priors.uniform[scale := target.hierarchy[0]]:
            # The widest scale makes any amplitudes cheapest, and a climb would only creep there.
            target = replace(target, priors=_held_at_top(target.priors, scale))
            middle = target.priors.to_parameters(np.zeros((1, len(start))))[0]
            start = _rescaled(start, target.hierarchy, middle[scale])
        return best_fit(target, start, 0.01 if target.slow else 1e-4)[0]

    @cached_property
    def _covariance(self) -> Array:
        return np.atleast_2d(np.cov(self.samples.points.T, aweights=self.samples.weights))

    @cached_property
    def chi2_parts(self) -> dict[str, float]:
        """Return the parts of χ² at the best fit, with the exponents of Gaussian priors."""
        return dict(self._parts())

    @cached_property
    def fitted_parameters(self) -> float:
        """Return the effective number of parameters, by which fitting lowers χ² on noise alone.

        A parameter with a Gaussian prior counts by the share of its variance that the data remove.
        """
        priors, weights = self.problem.priors, self.samples.weights
        z = priors.to_gaussian(self.samples.points)[:, ~priors.uniform]
        variances = weights @ (z - weights @ z) ** 2
        inside = sum(block.fitted_parameters() for block in self.problem.blocks.values())
        return len(priors) - float(variances.clip(max=1).sum()) + inside

    @property
    def net_chi2(self) -> float:
        return sum(self.chi2_parts.values()) + self.fitted_parameters

    def _over_draws(self, label: str) -> dict[str, Check]:
        """Average each tail over the posterior, which errs towards ½ if the block is overfitted."""
        rows, counts = resample(self.samples.weights, self.draws, self.rng)
        predictions, weights = self.problem.predict(self.samples.points[rows]), counts / self.draws
        return {
            f"{label}.{name}": Check(
                p=float(weights @ each.tail()), chi2=float(weights @ each.chi2), dof=each.dof
            )
            for name, each in self.problem.blocks[label].components(predictions, self.rng).items()
        }

    def _parts(self) -> Iterator[tuple[str, float]]:
        for label, block in self.problem.blocks.items():
            for name, chi2 in block.chi2_parts(self.at_best).items():
                yield f"{label}.{name}", float(chi2[0])
        for label, log in self.problem.other_terms(self.best).items():
            yield f"{label}.{TOTAL}", -2 * log
        priors = self.problem.priors
        z = priors.to_gaussian(self.best[None])[0, ~priors.uniform]
        yield PRIORS, float(z @ z)
