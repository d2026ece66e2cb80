"""BAO of which one tracer, each equally likely, has larger errors than were published.

    L = (1/K) Σ_k N(data − model; S_k C S_k)

S_k multiplies the rows at the k-th redshift by a factor. The sum marginalises k exactly.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.bao import BAOBlock
from cobaya_sectors.blocks.block import TOTAL, Component, LeastSquaresBlock
from cobaya_sectors.physics.predictions import Predictions


class OutlyingTracer(ABC):
    """A model in which the errors of one BAO tracer are too small."""

    @abstractmethod
    def error_factor(self) -> float:
        """Gives the factor on that tracer's errors.

        Returns:
            A number above 1.
        """


class OutlierBlock(LeastSquaresBlock):
    """The mixture over tracers. Its mocks are those of the Gaussian block that it is made from."""

    def __init__(self, plain: BAOBlock, factor: float) -> None:
        self._plain, self._factor, self.needs = plain, factor, plain.needs
        z, whitener = plain.measurements.z, plain.gaussian.whitener
        self._tracers = np.unique(z)
        self._scales = np.where(self._tracers[:, None] == z, float(factor), 1.0)
        self._colour = np.linalg.inv(whitener)
        self._log_priors = -np.log(self._scales).sum(axis=1) - np.log(len(self._tracers))

    def _chi2(self, whitened: Array) -> Array:
        """Return χ² under each S_k C S_k, as (tracers, points)."""
        rescaled = (whitened @ self._colour / self._scales[:, None]) @ self._plain.gaussian.whitener
        return np.vecdot(rescaled, rescaled)

    def _log_mixture(self, whitened: Array) -> Array:
        terms = self._log_priors[:, None] - 0.5 * self._chi2(whitened)
        top = terms.max(axis=0)
        return top + np.log(np.exp(terms - top).sum(axis=0))

    def _chances(self, chi2: Array) -> Array:
        return softmax(self._log_priors[:, None] - 0.5 * chi2, axis=0)

    def chances(self, predictions: Predictions) -> Array:
        """Return the probability that each tracer is the outlier, as (tracers, points)."""
        return self._chances(self._chi2(self._plain.residuals(predictions)))

    def widened(self, ratio: float) -> Self:
        """Scale the outlier's own offset, which adds in quadrature to its published error."""
        return type(self)(self._plain, np.sqrt(1 + ratio**2 * (self._factor**2 - 1)))

    def with_errors(self, change: Callable[[BAOBlock], BAOBlock]) -> Self:
        """Return the mixture of the block that `change` makes of the Gaussian one."""
        return type(self)(change(self._plain), self._factor)

    def log_likelihood(self, predictions: Predictions) -> Array:
        return self._plain.gaussian.log_norm + self._log_mixture(self._plain.residuals(predictions))

    def residuals(self, predictions: Predictions) -> Array:
        """Return the Gaussian's residuals, scaled so that their squares add up to the mixture's."""
        whitened = self._plain.residuals(predictions)
        fall = np.logaddexp.reduce(self._log_priors) - self._log_mixture(whitened)
        shrink = 2 * fall.clip(min=0) / np.maximum(np.vecdot(whitened, whitened), 1e-300)
        return whitened * np.sqrt(shrink)[:, None]

    def outline(self, predictions: Predictions) -> Array:
        return self._plain.residuals(predictions)

    def simulate(self, predictions: Predictions, rng: np.random.Generator | None) -> Array:
        exact = self._plain.simulate(predictions, None)
        if rng is None:
            return exact
        noise = rng.standard_normal(exact.shape) @ self._colour
        scales = self._scales[rng.integers(len(self._scales), size=len(exact))]
        return exact + (noise * scales) @ self._plain.gaussian.whitener

    def with_data(self, data: Array) -> Self:
        mock = copy(self)
        mock._plain = self._plain.with_data(data)
        return mock

    def components(
        self, predictions: Predictions, rng: np.random.Generator
    ) -> dict[str, Component]:
        chi2 = self._chi2(self._plain.residuals(predictions))
        drawn = (self._chances(chi2).cumsum(axis=0)[:-1] < rng.random(chi2.shape[1])).sum(axis=0)
        return {TOTAL: Component(chi2[drawn, np.arange(len(drawn))], self._plain.gaussian.size)}

    def chi2_parts(self, predictions: Predictions) -> dict[str, Array]:
        change = self._plain.log_likelihood(predictions) - self.log_likelihood(predictions)
        return self._plain.chi2_parts(predictions) | {"outlier": 2 * change}

    def describe(self, predictions: Predictions, absorbed: Array) -> dict[str, Any]:
        chances = self.chances(predictions)[:, 0]
        outlier = {"z": self._tracers.tolist(), "probability": chances.tolist()}
        return self._plain.describe(predictions, absorbed) | {"outlier": outlier}
