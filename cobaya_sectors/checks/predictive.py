"""Predictive checks whose p is uniform on data drawn from the model that they test.

Let r be the whitened residuals of all blocks, with the Gaussian priors as further data, and J their
Jacobian. The fit leaves r̂ = (1 − H) r, with H = J(JᵀJ)⁻¹Jᵀ. A check's scores y = Qᵀr̂ then have the
covariance 1 − QᵀHQ, and their χ² against it has as many degrees of freedom as that has rank. It is
the Δχ² that freeing those directions would gain. A posterior predictive p ignores H, and so crowds
towards ½ wherever the fit is what decides the residual.

A sector's amplitudes lose their prior where the data measure them. So p is uniform whatever their
true values, 0 included, and a signal that is larger than its prior expects is no misfit.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.block import MEASURED, TOTAL, Component, Worst
from cobaya_sectors.checks.results import Check
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.physics.predictions import Predictions

# In posterior deviations: well above the numerical noise of a Boltzmann code.
_STEP = 0.1
# A direction with less than this share of its variance left is absorbed by the fit. One with less
# than this share of the posterior's precision is not measured.
_NEGLIGIBLE = 1e-6
# Below this share of the precision, a direction is held by the terms that have no residuals.
_OURS = 0.5


@dataclass(frozen=True, eq=False)
class LinearFit:
    """The fit as a linear one about `centre`. The rows of `spread` span the posterior."""

    problem: Problem
    centre: Array
    spread: Array
    rng: np.random.Generator

    @cached_property
    def predictions(self) -> Predictions:
        """Return the predictions at the centre, a step along each row, and a step against each."""
        return self.problem.predict(self._points)

    @cached_property
    def components(self) -> dict[str, dict[str, Component]]:
        """Return each block's statistics at those points."""
        blocks = self.problem.blocks.items()
        return {label: block.components(self.predictions, self.rng) for label, block in blocks}

    def check(self, component: Component) -> Check | None:
        """Test one of the `components`, unless the fit absorbs all of it."""
        if isinstance(component, Worst):
            worst = min(filter(None, map(self.check, component.parts)), key=lambda each: each.p)
            return Check(p=float(component.chance(worst.p)), chi2=worst.chi2, dof=worst.dof)
        assert component.scores is not None
        scores, (whitener, gradient) = component.scores, self._free_fit
        absorbed = whitener @ _slopes(scores)
        refitted = scores[0] - gradient @ absorbed
        _, sizes, axes = np.linalg.svd(absorbed, full_matrices=False)
        left, squares = 1 - sizes**2, (axes @ refitted) ** 2
        kept = left > _NEGLIGIBLE
        chi2 = component.chi2[0] - scores[0] @ scores[0] + refitted @ refitted - squares.sum()
        chi2 = max(float(chi2 + np.sum(squares[kept] / left[kept])), 0.0)
        dof = component.dof - int(np.count_nonzero(~kept))
        return Check(p=float(chdtrc(dof, chi2)), chi2=chi2, dof=dof) if dof > 0 else None

    @cached_property
    def absorbed(self) -> dict[str, Array]:
        """Return each Gaussian block's A: its fitted residuals have the covariance 1 − AᵀA."""
        whitener = self._solved(self._rows)[0]
        return {label: whitener @ _slopes(rows) for label, rows in self._residuals.items()}

    @cached_property
    def _points(self) -> Array:
        return self.centre + _STEP * np.vstack([0 * self.centre, self.spread, -self.spread])

    @cached_property
    def _residuals(self) -> dict[str, Array]:
        return self.problem.residuals(self.predictions)

    @cached_property
    def _pulls(self) -> Array:
        return self.problem.priors.to_gaussian(self._points)

    @cached_property
    def _rows(self) -> Array:
        return np.hstack([*self._residuals.values(), self._pulls[:, ~self.problem.priors.uniform]])

    @cached_property
    def _free_fit(self) -> tuple[Array, Array]:
        priors = self.problem.priors
        named = [name for model in self.problem.models for name in model.parameters()]
        amplitudes = np.isin(priors.names, named) & ~priors.uniform
        roots = self._solved(self._rows)[0] @ _slopes(self._pulls[:, amplitudes])
        variances, axes = np.linalg.eigh(roots.T @ roots)
        rows = [
            self._pulls[:, ~priors.uniform & ~amplitudes],
            self._pulls[:, amplitudes] @ axes[:, variances > 1 - MEASURED],
        ]
        for label, residuals in self._residuals.items():
            # A block's own total leaves out what it frees itself.
            total = self.components[label].get(TOTAL)
            rows.append(residuals if total is None or total.scores is None else total.scores)
        return self._solved(np.hstack(rows))

    def _solved(self, rows: Array) -> tuple[Array, Array]:
        """Return W with WᵀW = (JᵀJ)⁻¹, and WJᵀr, which a fit to these residuals takes to 0."""
        jacobian, (precision, gradient) = _slopes(rows), self._other_terms
        sizes, axes = np.linalg.eigh(jacobian @ jacobian.T + precision)
        whitener = axes.T / np.sqrt(np.where(sizes > _NEGLIGIBLE, sizes, np.inf))[:, None]
        return whitener, whitener @ (jacobian @ rows[0] + gradient)

    @cached_property
    def _other_terms(self) -> tuple[Array | float, Array | float]:
        """Return the precision and gradient of terms without residuals, where those matter."""
        if (
            len(self._residuals) == len(self.problem.labels)
            and self.problem.normalisation.only_cuts
        ):
            return 0.0, 0.0
        jacobian = _slopes(self._rows)
        sizes, axes = np.linalg.eigh(jacobian @ jacobian.T)
        # In these steps the whole precision is 1, and at the best fit the whole gradient is 0.
        theirs, rest = axes[:, sizes < _OURS], 1 - sizes[sizes < _OURS]
        return theirs * rest @ theirs.T, -theirs @ (theirs.T @ jacobian @ self._rows[0])


def _slopes(values: Array) -> Array:
    """Differences are central, or one-sided where a step leaves the range of the model."""
    ahead, behind = np.split((values[1:] - values[0]) / _STEP, 2)
    sides = np.array([ahead, -behind])
    known = np.isfinite(sides)
    return np.where(known, sides, 0.0).sum(axis=0) / known.sum(axis=0).clip(min=1)
