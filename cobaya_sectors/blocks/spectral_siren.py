"""Spectral sirens: a fit that gives the marginal likelihood of any curve d_GW(z) in range.

L is 1 on the fiducial curve, because the evidences of the single events are not known.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import chdtri

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.block import Component, Emulated, LeastSquaresBlock
from cobaya_sectors.blocks.siren_curve import LEFTOVER, RATIO, REDSHIFTS, SIZE, CurveSpace, terms
from cobaya_sectors.blocks.siren_population import mass_classes
from cobaya_sectors.physics.predictions import Predictions

# The first number's values, at which the checks are tabulated and the best of it is looked for.
SCALES = np.linspace(-1, 1, 41)
# Above any ln L, so that the last residual is large and bends nothing.
_HEADROOM = 1e4
# The step of the differences that give the curvature: about the posterior's width.
_STEP = 0.2
_RATIO_STEP = 0.01


@dataclass(frozen=True, eq=False)
class Marginal:
    space: CurveSpace
    centres: Array
    # Of `terms`: ln L, and in columns the changes whose squares add up to its variance.
    coefficients: Array
    members: Array
    # At `SCALES`: how near the sums are to having too few effective draws, which is at 1.
    strain: Array
    # At `SCALES`: the posterior predictive p of the primary masses.
    mass_fit: Array
    events: tuple[str, ...]
    # Of the files and options that it was computed from.
    digest: str

    def change(self, numbers: Array, coefficients: Array) -> Array:
        """Return a sum of the terms, less the fiducial curve's. Past the range it is constant."""
        inside = numbers.clip(-1, 1)
        inside[:, 2:] /= np.maximum(np.linalg.norm(inside[:, 2:], axis=1, keepdims=True), 1)
        return terms(inside, self.centres) @ coefficients - self._at_origin @ coefficients

    @cached_property
    def _at_origin(self) -> Array:
        return terms(self.space.origin[None], self.centres)

    @cached_property
    def whitener(self) -> Array:
        """Return W, where WWᵀ is the curvature of −ln L on the fiducial curve, if positive."""
        steps, curvature = _STEP * np.eye(SIZE), np.zeros((SIZE, SIZE))
        for one, other in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            points = self.space.origin + one * steps[:, None] + other * steps
            values = self.change(points.reshape(-1, SIZE), self.coefficients)
            curvature -= one * other * values.reshape(SIZE, SIZE) / (2 * _STEP) ** 2
        sizes, axes = np.linalg.eigh(curvature)
        # An axis has no sign of its own, and mocks must be the same on every machine.
        axes *= np.sign(axes.sum(axis=0))
        return axes * np.sqrt(sizes.clip(min=0))

    @cached_property
    def slopes(self) -> Array:
        """Return how ln d at each of `REDSHIFTS` moves the whitened numbers of the fiducial."""
        space, steps = self.space, _RATIO_STEP * np.eye(len(REDSHIFTS))
        above, below = (space.numbers(space.fiducial + each)[0] for each in (steps, -steps))
        return (above - below) @ self.whitener / (2 * _RATIO_STEP)

    @cached_property
    def as_bright(self) -> tuple[float, float]:
        """Return z and σ(ln d) of the bright siren that measures a constant friction as well.

        It lies at the far end of the events, so that its mode is smooth across all of them.
        """
        space, x = self.space, np.log1p(REDSHIFTS)
        far = np.interp(space.nodes[-2], space.fiducial, x)
        change = _RATIO_STEP * np.minimum(x / far, 1)
        above, below = space.numbers(space.fiducial + np.array([change, -change]))[0]
        deviations = np.linalg.norm((above - below) @ self.whitener)
        return float(np.expm1(far)), float(2 * _RATIO_STEP / deviations)


@dataclass(frozen=True, eq=False)
class SpectralSirenBlock(LeastSquaresBlock, Emulated):
    """A mock is a Gaussian measurement of the curve's numbers, as precise as the real catalog."""

    marginal: Marginal
    mock: Array | None = None

    needs = RATIO.needs
    on_every_engine = True
    advice = "Narrow the priors of what changes d_GW(z), or add data that do."

    def log_likelihood(self, predictions: Predictions) -> Array:
        return self._at(self._numbers(predictions)[0])

    def residuals(self, predictions: Predictions) -> Array:
        """Return residuals that set the curvature, and one that corrects the value and slope."""
        numbers, _ = self._numbers(predictions)
        if self.mock is not None:
            return self._whitened(numbers) - self.mock
        rows = self._whitened(numbers)
        rest = 2 * (_HEADROOM - self._at(numbers)) - np.vecdot(rows, rows)
        return np.column_stack([rows, np.sqrt(rest)])

    def outline(self, predictions: Predictions) -> Array:
        """Return residuals that are linear in ln d. The numbers bend, and stop at their range."""
        departure = RATIO.log_distance(predictions) - self.marginal.space.fiducial
        rows = departure @ self.marginal.slopes
        return rows if self.mock is None else rows - self.mock

    def simulate(self, predictions: Predictions, rng: np.random.Generator | None) -> Array:
        rows = self._whitened(self._numbers(predictions)[0])
        return rows if rng is None else rows + rng.standard_normal(rows.shape)

    def with_data(self, data: Array) -> Self:
        return replace(self, mock=data)

    def components(
        self, predictions: Predictions, rng: np.random.Generator
    ) -> dict[str, Component]:
        """Test whether the masses want all redshifts higher or lower, and fit their population."""
        numbers, _ = self._numbers(predictions)
        others = np.repeat(numbers, len(SCALES), axis=0)
        others[:, 0] = np.tile(SCALES, len(numbers))
        best = self._at(others).reshape(len(numbers), -1).max(axis=1)
        checks = {"redshifts": Component(2 * (best - self._at(numbers)).clip(min=0), 1)}
        # A mock has no masses.
        if self.mock is None:
            dof = mass_classes(len(self.marginal.events)) - 1
            tails = np.interp(numbers[:, 0], SCALES, self.marginal.mass_fit)
            checks["masses"] = Component(chdtri(dof, tails.clip(min=1e-300)), dof)
        return checks

    @property
    def emulator(self) -> str:
        return f"spectral sirens {self.marginal.digest[:12]}"

    def reach(self, cosmology: Predictions) -> dict[str, Array]:
        numbers, leftover = self._numbers(cosmology)
        strain = np.interp(numbers[:, 0], SCALES, self.marginal.strain)
        return {
            "the size of d_GW(z)": np.abs(numbers[:, 0]),
            "the slope of d_GW(z)": np.abs(numbers[:, 1]),
            "the bends of d_GW(z)": np.linalg.norm(numbers[:, 2:], axis=1),
            "features of d_GW(z) that are too sharp for it": leftover,
            "the effective number of samples or injections": strain,
        }

    def errors(self, cosmology: Predictions) -> Array:
        numbers, leftover = self._numbers(cosmology)
        # What the numbers leave changes each event's density by about twice its rms.
        unseen = 2 * np.sqrt(len(self.marginal.events)) * LEFTOVER * leftover.clip(max=1)
        errors = np.column_stack([self.marginal.change(numbers, self.marginal.members), unseen])
        return errors * (self.mock is None)

    def _numbers(self, predictions: Predictions) -> tuple[Array, Array]:
        log_distance = RATIO.log_distance(predictions)
        numbers, leftover = self.marginal.space.numbers(log_distance)
        numbers[~np.isfinite(log_distance).all(axis=1)] = np.nan
        return numbers, leftover

    def _whitened(self, numbers: Array) -> Array:
        return (numbers.clip(-1, 1) - self.marginal.space.origin) @ self.marginal.whitener

    def _at(self, numbers: Array) -> Array:
        if self.mock is None:
            return self.marginal.change(numbers, self.marginal.coefficients)
        rows = self._whitened(numbers)
        return rows @ self.mock - np.vecdot(rows, rows) / 2
