"""Each element's parameters and fit as summary.json holds them, and their comparison."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from scipy.special import chdtrc, ndtri

from cobaya_sectors.evidence.record import RunRecord
from cobaya_sectors.files.json_object import JsonObject

# The lower and the upper end. An end is None where the interval reaches an edge of the prior.
Interval: TypeAlias = list[float | None]
# The key of the priors' part among a fit's χ².
PRIORS = "priors"
# Fewer effective samples leave the end of a 95% interval uncertain by over 0.12σ.
TOO_FEW = 500
_INFORMATION = ("mean_lnL", "D_KL", "d_G")


class Constraint(JsonObject):
    """A parameter's marginal posterior in one element. An interval has None at an open end."""

    mean: float
    std: float
    interval68: Interval
    interval95: Interval


class FitResult(JsonObject):
    """An element's best fit and information criteria. A figure that is not known is None."""

    # These three come from the runs' records, and the others from the element's model.
    mean_lnL: float | None = None
    D_KL: float | None = None
    d_G: float | None = None
    best: dict[str, float] | None = None
    lnL: float | None = None
    # By likelihood, without normalising constants. `priors` has the exponents of Gaussian priors.
    chi2: dict[str, float] | None = None
    p_D: float | None = None
    # The parameters that the baseline lacks, if Wilks' theorem applies to them.
    wilks_dof: int | None = None
    # These four are computed from the above, and from the baseline's.
    delta_chi2: float | None = None
    n_sigma: float | None = None
    AIC: float | None = None
    DIC: float | None = None


class Description(JsonObject):
    """What an element's samples and model add to its entry in the summary."""

    parameters: dict[str, Constraint]
    fit: FitResult
    # The effective number of samples behind `parameters`.
    ess: float


def information(runs: Sequence[RunRecord], weights: Sequence[float]) -> FitResult:
    """Average ⟨ln L⟩, D_KL and d_G over the runs that have them, weighted as in ln Z."""
    known = [(run, w) for run, w in zip(runs, weights, strict=True) if run.mean_lnL is not None]
    if not (total := sum(weight for _, weight in known)):
        return FitResult()
    means = {key: sum(getattr(run, key) * w for run, w in known) / total for key in _INFORMATION}
    return FitResult.from_json(means)


def compared(fit: FitResult, reference: FitResult, to_baseline: bool) -> FitResult:
    """Add AIC = χ² + 2k and DIC = χ² + 2p_D and, against the baseline, Δχ² and its Nσ.

    A model that widens a covariance lowers χ² without fitting anything. Both criteria therefore
    count its change of ln det C, as the likelihood does.
    """
    if fit.chi2 is None or fit.best is None or reference.chi2 is None:
        return fit
    chi2 = sum(fit.chi2.values())
    deviance = chi2 + _constant(fit) - _constant(reference)
    delta = chi2 - sum(reference.chi2.values()) if to_baseline else None
    found = {
        "delta_chi2": delta,
        "n_sigma": None if delta is None or not fit.wilks_dof else n_sigma(-delta, fit.wilks_dof),
        "AIC": deviance + 2 * len(fit.best),
        "DIC": None if fit.p_D is None else deviance + 2 * fit.p_D,
    }
    return FitResult.from_json(fit | found)


def _constant(fit: FitResult) -> float:
    return -2 * fit["lnL"] - sum(chi2 for name, chi2 in fit["chi2"].items() if name != PRIORS)


def n_sigma(gain: float, dof: int) -> float:
    """Give the Gaussian deviation whose two tails hold the chance of a larger gain in χ²."""
    p = chdtrc(dof, max(gain, 0.0))
    # Where p underflows, the degrees of freedom change the result by under 1%.
    return abs(float(ndtri(p / 2))) if p > 1e-300 else math.sqrt(gain)
