"""Tension statistics from three fits, and tension.json. Nothing here imports Cobaya.

For groups A and B under one prior (Handley & Lemos 2019, arXiv:1902.04029):

    ln R = ln Z_AB − ln Z_A − ln Z_B
    ln S = ⟨ln L⟩_AB − ⟨ln L⟩_A − ⟨ln L⟩_B, which is ln R freed of the prior's width
    d = d_A + d_B − d_AB, the number of directions that both constrain

If Gaussian posteriors agree, d − 2 ln S follows χ² with d degrees of freedom, which gives Nσ.
"""

import math
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import chdtrc, ndtri_exp

from cobaya_sectors.averaging.status import IMPRECISE, RESOLVED, UNRESOLVED
from cobaya_sectors.evidence.record import RunRecord
from cobaya_sectors.files.json_object import JsonObject
from cobaya_sectors.files.storage import reading

FORMAT = 1
FILE_NAME, FOLDER = "tension.json", "tension"
# The status of a pair whose fits cannot be made, or cannot be compared.
REFUSED = "refused"
_AVERAGED = ("lnZ", "mean_lnL", "d_G")
_FIGURES = ("lnR", "lnS", "d", "n_sigma")
# Nσ needs a d that lies this many errors above zero.
_CLEAR_OF_ZERO = 3
# Among dozens of small runs, a few meet one large weight by chance, which their average dilutes.
_DOUBTED_SHARE = 0.2


class GroupFit(JsonObject):
    """One group of likelihoods under one element, over its seeds. The keys are a run record's."""

    lnZ: float
    lnZ_err: float
    mean_lnL: float
    mean_lnL_err: float
    d_G: float
    d_G_err: float
    shared_errors: dict[str, list[float]]
    priors: dict[str, dict[str, Any]]
    likelihoods: dict[str, dict[str, Any]]
    warnings: list[str]
    unresolved: list[str]

    @classmethod
    def of(cls, records: Sequence[RunRecord]) -> Self:
        """Average the runs. An error is that which they state, unless they scatter more."""
        found: dict[str, Any] = {}
        for key in _AVERAGED:
            values, errors = np.array(
                [[getattr(run, key), getattr(run, f"{key}_err")] for run in records], dtype=float
            ).T
            scatter = values.var(ddof=1) if len(records) > 1 else 0.0
            variance = max(np.mean(errors**2), scatter) / len(records)
            found |= {key: float(values.mean()), f"{key}_err": math.sqrt(variance)}
        first, doubted = records[0], [run for run in records if run.warnings]
        return cls(
            **found,
            shared_errors=first.shared_errors,
            priors=first.priors,
            likelihoods=first.likelihoods,
            warnings=doubted[0].warnings if len(doubted) > _DOUBTED_SHARE * len(records) else [],
            unresolved=next((run.unresolved for run in records if run.unresolved), []),
        )


class Tension(JsonObject):
    """The groups `a` and `b` of a data set under one element. A figure is None if it has `reasons`.

    The `status` is resolved, imprecise (the errors are in doubt), unresolved or refused.
    """

    dataset: str
    element: str
    a: str
    b: str
    lnR: float | None
    lnR_err: float | None
    lnS: float | None
    lnS_err: float | None
    d: float | None
    d_err: float | None
    n_sigma: float | None
    n_sigma_err: float | None
    status: str
    reasons: list[str]


class Tensions(JsonObject):
    """The content of tension.json. `pandas.DataFrame(tensions.pairs)` makes a table of it."""

    format: int
    version: str
    pairs: list[Tension]
    # Says so if the data are not real.
    forecast: str | None = None

    @classmethod
    def read(cls, folder: str | PathLike[str]) -> Self | None:
        """Load the tension.json of a folder.

        Args:
            folder: The output folder of `tension`.

        Returns:
            Its content, or None if there is no such file.

        Raises:
            InputError: If the file is unreadable, or of a newer format.
        """
        if not (path := Path(folder, FILE_NAME)).exists():
            return None
        with reading(path, "result", FORMAT, "Delete it, and run again.") as content:
            return cls.from_json(content)


def n_sigma(lnS: float, d: float) -> float:
    """Return the two-sided Gaussian deviation that is as improbable as this suspiciousness."""
    if (chi2 := d - 2 * lnS) <= 0:
        return 0.0
    p = chdtrc(d, chi2)
    # Where p underflows, the first term of its expansion serves.
    ln_p = math.log(p) if p else (d / 2 - 1) * math.log(chi2 / 2) - chi2 / 2 - math.lgamma(d / 2)
    return abs(float(ndtri_exp(ln_p - math.log(2))))


def usable(fit: GroupFit | str) -> bool:
    return not (isinstance(fit, str) or fit.unresolved)


def compare(
    dataset: str, element: str, a: str, b: str, fits: Sequence[GroupFit | str | None]
) -> Tension:
    """Make a pair from the fits of both groups, of `a` and of `b`. A text says why one failed.

    The first may be None if one of the others is not `usable`.
    """
    names = (f"{a} with {b}", f"{a} alone", f"{b} alone")

    def pair(status: str, reasons: list[str], **figures: float) -> Tension:
        blank = {f"{key}{end}": None for key in _FIGURES for end in ("", "_err")}
        whose = {"dataset": dataset, "element": element, "a": a, "b": b}
        return Tension.from_json(whose | blank | figures | {"status": status, "reasons": reasons})

    named = dict(zip(names, fits, strict=True))
    if absent := [f"{name}: {fit}" for name, fit in named.items() if isinstance(fit, str)]:
        return pair(REFUSED, absent)
    made = {name: fit for name, fit in named.items() if isinstance(fit, GroupFit)}
    if edges := [f"{name}: {text}" for name, fit in made.items() for text in fit.unresolved]:
        return pair(UNRESOLVED, edges)
    joint, *halves = made.values()
    if unlike := [text for half in halves for text in _differences(half, joint)]:
        return pair(REFUSED, unlike)
    doubts = [f"{name}: {text}" for name, fit in made.items() for text in fit.warnings]
    status, figures = IMPRECISE if doubts else RESOLVED, _figures(joint, halves)
    if "n_sigma" not in figures:
        cause = "they share no direction, the prior matters too much, or the draws are too few"
        doubts.append(f"{a} with {b}: d is not clearly above 0: {cause}.")
    return pair(status, doubts, **figures)


def _figures(joint: GroupFit, halves: Sequence[GroupFit]) -> dict[str, float]:
    # An emulator's error moves ln Z and ⟨ln L⟩ alike, and mostly cancels against the joint fit.
    shared = [
        np.linalg.norm(errors - sum(np.array(half.shared_errors.get(name, 0)) for half in halves))
        for name, errors in ((k, np.array(v)) for k, v in joint.shared_errors.items())
    ]

    def excess(key: str, *more: Any) -> tuple[float, float]:
        errors = [fit[f"{key}_err"] for fit in (joint, *halves)]
        return joint[key] - sum(half[key] for half in halves), math.hypot(*errors, *more)

    (lnR, lnR_err), (lnS, lnS_err) = excess("lnZ", *shared), excess("mean_lnL", *shared)
    lost, d_err = excess("d_G")
    d = -lost
    found = {"lnR": lnR, "lnR_err": lnR_err, "lnS": lnS, "lnS_err": lnS_err, "d": d, "d_err": d_err}
    if d <= _CLEAR_OF_ZERO * d_err:
        return found
    # The errors of ln S and d come from the same draws, so they are added as if fully correlated.
    span = abs(n_sigma(lnS - lnS_err, d) - n_sigma(lnS + lnS_err, d))
    span += abs(n_sigma(lnS, d - d_err) - n_sigma(lnS, d + d_err))
    return found | {"n_sigma": n_sigma(lnS, d), "n_sigma_err": span / 2}


def _differences(half: GroupFit, joint: GroupFit) -> list[str]:
    """Say where a half is not the joint fit with the other group's likelihoods taken out."""
    found = [
        f"{name.rpartition('.')[2]} is another likelihood beside the other group than without it, "
        "as lensing is when corrected with the spectra. Put the two in one group."
        for name, identity in half.likelihoods.items()
        if identity != joint.likelihoods[name]
    ]
    # An external prior stands under the names of all the parameters that it ties together.
    touching = [key for key in joint.priors if not half.priors.keys().isdisjoint(key.split(", "))]
    return found + [
        f"The prior of {key} depends on parameters of both groups, so no half has it alone."
        for key in dict.fromkeys([*touching, *half.priors])
        if half.priors.get(key) != joint.priors.get(key)
    ]
