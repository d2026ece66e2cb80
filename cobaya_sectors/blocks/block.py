"""The interface of a data block, and the Gaussian blocks that belong to no one probe.

A block holds one data set, and turns a batch of `Predictions` into normalised ln L. It may also
draw mocks, and split its residuals into the statistics of the predictive checks.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import chdtrc, log_ndtr, ndtri, roots_hermitenorm

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.gaussian import Gaussian
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.predictions import Needs, Predictions

# The name of the component that is the whole block.
TOTAL = "total"
# The checks leave an amplitude free if the data remove more than this share of its prior variance.
MEASURED = 0.25
_NORMAL_NODES, _NORMAL_WEIGHTS = roots_hermitenorm(64)


class Emulated(ABC):
    """A block with emulated predictions tells an evidence run how far to trust them."""

    # The measured error in ln Z that differs from model to model, beyond `errors`.
    model_error: float = 0.0
    # Whether it is the likelihood that is emulated, and not the builtin engine's predictions.
    on_every_engine = False
    # What to do about a posterior that leaves the range.
    advice = "Use `engine: camb`, or add data such as BAO that narrow the posterior."

    @property
    @abstractmethod
    def emulator(self) -> str:
        """Return the emulator's name. Blocks that share it share their errors."""

    @abstractmethod
    def reach(self, cosmology: Cosmology) -> dict[str, Array]:
        """Return each input's place in the emulator's range: 0 in the middle, 1 at the edge."""

    @abstractmethod
    def errors(self, cosmology: Cosmology) -> Array:
        """Return changes of ln L, (points, members), whose products add up to its covariance."""

    def other_errors(self, cosmology: Cosmology) -> dict[str, Array]:
        """Return errors of ln L from other sources, by name. Each counts once for all blocks."""
        return {}


@dataclass(frozen=True, eq=False)
class Component:
    """For data drawn at a point, its `chi2` follows χ² with `dof` degrees of freedom.

    A statistic with another distribution overrides `tail`.
    """

    chi2: Array
    dof: int
    # Whitened residuals, (points, any), whose squares are all of `chi2` that a model can change.
    # With them, a check allows for what the fit absorbs.
    scores: Array | None = field(default=None, kw_only=True)

    @classmethod
    def along(cls, whitened: Array, axes: Array) -> Self:
        """Test whitened residuals along the orthonormal columns of `axes`."""
        scores = whitened @ axes
        return cls(np.vecdot(scores, scores), axes.shape[1], scores=scores)

    def tail(self) -> Array:
        """Return the chance, at each point, that replicated data would give a larger `chi2`."""
        return chdtrc(self.dof, self.chi2)


@dataclass(frozen=True, eq=False)
class Worst(Component):
    """One check for several like `parts`, so that their number does not add to the false alarms."""

    parts: tuple[Component, ...]
    # The mean correlation between the χ² of two parts.
    correlation: float

    @classmethod
    def among(cls, whitened: Array, axes: Array) -> Self:
        """Test whitened residuals along each of `axes`, of shape (parts, residuals, dof)."""
        parts = tuple(Component.along(whitened, each) for each in axes)
        shared = [np.sum((first.T @ second) ** 2) for first, second in combinations(axes, 2)]
        chi2, dof = np.max([part.chi2 for part in parts], axis=0), axes.shape[2]
        return cls(chi2, dof, parts, float(np.mean(shared)) / dof, scores=whitened)

    def chance(self, least: Array | float) -> Array:
        """Return how often the smallest p of the parts is below `least`, from a Gaussian copula."""
        common = np.sqrt(self.correlation) * _NORMAL_NODES
        limits = np.add.outer(-ndtri(least), common) / np.sqrt(1 - self.correlation)
        failing = -np.expm1(len(self.parts) * log_ndtr(limits))
        return np.average(failing, axis=-1, weights=_NORMAL_WEIGHTS)

    def tail(self) -> Array:
        return self.chance(super().tail())


class NoMocks(InputError):
    """A block that has no forward model for its data."""


class Block(ABC):
    """A block is one data set, independent of the others. Only `log_likelihood` is compulsory.

    Attributes:
        needs: The redshifts, parameters and observables that it reads from the predictions.
    """

    needs: Needs

    @property
    def emulated(self) -> Emulated | None:
        """Return what answers for the predictions, if they come from an emulator."""
        return self if isinstance(self, Emulated) else None

    @abstractmethod
    def log_likelihood(self, predictions: Predictions) -> Array:
        """Evaluate the likelihood.

        Args:
            predictions: The cosmology at a batch of points.

        Returns:
            The normalised ln L, of shape (points,).
        """

    def simulate(self, predictions: Predictions, rng: np.random.Generator | None) -> Array:
        """Draw mock data.

        Args:
            predictions: The cosmology at a batch of points.
            rng: The source of the noise, or None for mocks without noise.

        Returns:
            One row for each point, which suits `with_data` of this likelihood under any models.

        Raises:
            NoMocks: If the block has no forward model for its data.
        """
        raise NoMocks(f"{type(self).__name__} cannot draw mock data.")

    def with_data(self, data: Array) -> Self:
        """Put a mock in place of the measurements.

        Args:
            data: One row of `simulate`.

        Returns:
            A cheap copy of the block that holds the mock.

        Raises:
            NoMocks: If the block has no forward model for its data.
        """
        raise NoMocks(f"{type(self).__name__} cannot take mock data.")

    def components(
        self, predictions: Predictions, rng: np.random.Generator
    ) -> dict[str, Component]:
        """Compute the statistics of the predictive checks.

        Args:
            predictions: The cosmology at a batch of points.
            rng: The source of draws of whatever the block marginalises.

        Returns:
            Each statistic by its name. By default there are none.
        """
        return {}

    def chi2_parts(self, predictions: Predictions) -> dict[str, Array]:
        """Split χ² into the parts that the diagnostics list.

        Args:
            predictions: The cosmology at a batch of points.

        Returns:
            Terms of shape (points,) by name, whose sum is −2 ln L up to a constant.
        """
        return {TOTAL: -2 * self.log_likelihood(predictions)}

    def fitted_parameters(self) -> float:
        """Return the effective number of amplitudes marginalised inside, which lower χ²."""
        return 0.0

    def describe(self, predictions: Predictions, absorbed: Array) -> dict[str, Any]:
        """Describe the residuals of one best fit, for the report.

        Args:
            predictions: The cosmology at that one point.
            absorbed: A matrix A such that the fit leaves whitened residuals of covariance 1 − AᵀA.

        Returns:
            JSON values, under a `kind` that says how to draw them. By default there are none.
        """
        return {}


class LeastSquaresBlock(Block):
    """A block whose residuals let a fit use Gauss-Newton steps."""

    @abstractmethod
    def residuals(self, predictions: Predictions) -> Array:
        """Return r, of shape (points, any), such that ln L = constant − ½|r|²."""

    def outline(self, predictions: Predictions) -> Array:
        """Return residuals by which to judge the posterior's shape across the whole prior.

        A block gives its own where `residuals` have kinks that no data cause, far from any fit.
        """
        return self.residuals(predictions)


class GaussianBlock(LeastSquaresBlock):
    """A Gaussian block has a fixed covariance. A subclass sets `gaussian` and defines `model`.

    Its mocks are whitened, so a subclass whose covariance depends on the models draws them itself.

    Attributes:
        gaussian: The data and their covariance, from `Gaussian.from_covariance`.
    """

    gaussian: Gaussian
    # False where the models that are on change it.
    fixed_covariance: ClassVar[bool] = True

    @abstractmethod
    def model(self, predictions: Predictions) -> Array:
        """Predict the data.

        Args:
            predictions: The cosmology at a batch of points.

        Returns:
            The model vector that `gaussian` takes, with one row for each point.
        """

    def residuals(self, predictions: Predictions) -> Array:
        return self.gaussian.residuals(self.model(predictions))

    def all_residuals(self) -> tuple[Array, Array]:
        """Return the target and whitener of all residuals, even those that no model changes."""
        return self.gaussian.target, self.gaussian.whitener

    def whiten(self, columns: Array) -> Array:
        """Turn changes of the data into changes of `all_residuals`.

        A subclass whose model vector is not in the space of its data needs its own.
        """
        return self.gaussian.whitener.T @ columns

    def log_likelihood(self, predictions: Predictions) -> Array:
        return self.gaussian.log_likelihood(self.model(predictions))

    def simulate(self, predictions: Predictions, rng: np.random.Generator | None) -> Array:
        return self.gaussian.simulate(self.model(predictions), rng)

    def with_data(self, data: Array) -> Self:
        other = copy(self)
        # Past `__setattr__`, as a subclass may be frozen.
        vars(other)["gaussian"] = self.gaussian.with_data(data)
        return other

    def components(
        self, predictions: Predictions, rng: np.random.Generator
    ) -> dict[str, Component]:
        scores = self.gaussian.residuals(self.model(predictions))
        chi2 = np.vecdot(scores, scores) + self.gaussian.chi2_floor
        return {TOTAL: Component(chi2, self.gaussian.size, scores=scores)}

    def chi2_parts(self, predictions: Predictions) -> dict[str, Array]:
        return {TOTAL: self.gaussian.chi2(self.model(predictions))}


class ParameterBlock(GaussianBlock):
    """`mean` and `covariance` measure the parameters `names`, each times its entry in `units`."""

    def __init__(
        self,
        names: Sequence[str],
        mean: Array,
        covariance: Array,
        source: str,
        units: Array | float = 1.0,
    ) -> None:
        self.gaussian = Gaussian.from_covariance(mean, covariance, source)
        self.needs = Needs(parameters=tuple(names))
        self._units = units

    def model(self, predictions: Predictions) -> Array:
        values = [predictions.parameter(name) for name in self.needs.parameters]
        return np.array(values).T * self._units


class ConditionalBlock(GaussianBlock):
    """This is one block given others that it is correlated with, so that the product is the joint.

    With whitened residuals u of the others and v of this block, and K = cov(u, v), the variable
    v − Kᵀu is independent of u and has the covariance 1 − KᵀK. `couplings` has K for each of
    `others`, with a row for each of its `all_residuals`.
    """

    def __init__(
        self,
        block: GaussianBlock,
        others: Sequence[GaussianBlock],
        couplings: Sequence[Array],
        source: str,
    ) -> None:
        self._parts = [block, *others]
        self._marginal: GaussianBlock | None = block
        coupling, size = np.vstack(couplings), block.gaussian.size
        if np.linalg.norm(coupling, 2) >= 1:
            raise InputError(f"{source}: with it, the joint covariance is not positive definite.")
        targets, whiteners = [block.gaussian.target], [block.gaussian.whitener]
        for other, k in zip(others, couplings, strict=True):
            target, whitener = other.all_residuals()
            targets.append(-target @ k)
            whiteners.append(-whitener @ k)
        left = np.eye(size) - coupling.T @ coupling
        given = Gaussian.from_covariance(np.sum(targets, axis=0), left, source)
        log_norm = block.gaussian.log_norm + given.log_norm + size * np.log(2 * np.pi) / 2
        self.gaussian = Gaussian(
            given.target, np.vstack(whiteners) @ given.whitener, log_norm, size
        )
        self.needs = _joint_needs([part.needs for part in self._parts])

    @property
    def emulated(self) -> Emulated | None:
        return self._parts[0].emulated

    def model(self, predictions: Predictions) -> Array:
        return np.hstack([part.model(predictions) for part in self._parts])

    def simulate(self, predictions: Predictions, rng: np.random.Generator | None) -> Array:
        if rng is not None and not all(part.fixed_covariance for part in self._parts):
            raise NoMocks("Mocks cannot be drawn with a cross-covariance to supernovae.")
        return super().simulate(predictions, rng)

    def with_data(self, data: Array) -> Self:
        mock = super().with_data(data)
        mock._marginal = None
        return mock

    def components(
        self, predictions: Predictions, rng: np.random.Generator
    ) -> dict[str, Component]:
        # The block's own statistics keep their distributions, whatever they are correlated with.
        marginal = self._marginal.components(predictions, rng) if self._marginal else {}
        return marginal | super().components(predictions, rng)


def _joint_needs(parts: Sequence[Needs]) -> Needs:
    """Each block asks for its own redshifts. One set is enough to depend on the theory."""
    transverse = [
        part.transverse_distance for part in parts if part.transverse_distance is not None
    ]
    hubble = [part.hubble_distance for part in parts if part.hubble_distance is not None]
    return Needs(
        next(iter(transverse), None),
        next(iter(hubble), None),
        tuple(dict.fromkeys(name for part in parts for name in part.parameters)),
        tuple(dict.fromkeys(asked for part in parts for asked in part.observables)),
    )
