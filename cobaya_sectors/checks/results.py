"""What the checks find, as diagnostics.json and robustness.json hold it.

Each file is tied by `input_hash` to the summary that it was made for.
"""

import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

from cobaya_sectors.averaging.status import listing
from cobaya_sectors.averaging.summary import Summary
from cobaya_sectors.files.json_object import JsonObject
from cobaya_sectors.files.storage import reading, write_atomically
from cobaya_sectors.physics.sectors import (
    BASELINE,
    INCONCLUSIVE,
    LEANING,
    MISFIT,
    MIXED,
    UNDETERMINED,
)

FORMAT = 1
DIAGNOSTICS, ROBUSTNESS = "diagnostics.json", "robustness.json"
# The parts of `check`, any of which can be skipped.
PARTS = ("leakage", "cross-check", "robustness")
# A predictive p above this says that the errors are too large.
TOO_GOOD = 0.999


class _OfSummary(JsonObject):
    file_name: ClassVar[str]

    format: int
    # Release 0.1.0 did not record it.
    version: str | None = None
    input_hash: str

    def write(self, folder: Path) -> None:
        """Save the file in a run folder."""
        write_atomically(folder / self.file_name, json.dumps(self, allow_nan=False) + "\n")

    @classmethod
    def read(cls, folder: str | PathLike[str], summary: Summary) -> Self | None:
        """Load a folder's file, or return None if it has none that was made for this summary."""
        if not (path := Path(folder, cls.file_name)).exists():
            return None
        with reading(path, "result", FORMAT, "Delete it, and run again.") as content:
            return cls.from_json(content) if content["input_hash"] == summary.input_hash else None


class Condition(JsonObject):
    """One of the conditions under which a sector explains the data."""

    name: str
    holds: bool
    text: str


class Verdict(JsonObject):
    """The verdict on one data set, with the sectors at each level of support."""

    name: str
    unresolved: bool
    failed_checks: list[str]
    supported: list[str]
    weak: list[str]
    imprecise: Sequence[str] = ()
    conditions: dict[str, list[Condition]]
    # Releases before 0.3.0 saved none of the rest. These checks have a p above 0.999.
    errors_too_large: Sequence[str] = ()
    # Of all patterns but the baseline against it. None if the prior excludes either.
    lnB_any: float | None = None
    # The sectors between which an `undetermined` verdict cannot choose.
    degenerate: Sequence[str] = ()


class Check(JsonObject):
    """The chance `p` that data drawn from the model would fit it worse."""

    p: float
    # The statistic, and its degrees of freedom, both without what the fit absorbs.
    chi2: float
    dof: int
    # Before release 0.3.0, the one sector that had to pass it.
    judges: str | None = None


class Predictive(JsonObject):
    """The p of each predictive check, averaged over all elements and within each pattern."""

    averaged: dict[str, float]
    patterns: dict[str, dict[str, float]]


class ElementFit(JsonObject):
    """An element's best fit. Gains are in χ² over the baseline, and None if that has no prior."""

    best: dict[str, float]
    chi2: float
    chi2_parts: dict[str, float]
    gain: float | None
    net_gain: float | None
    gain_parts: dict[str, float] | None
    predictive: dict[str, Check]
    # What each likelihood's block describes, in a layout that depends on its "kind".
    residuals: dict[str, Any]


class Band(JsonObject):
    """The model-averaged quantiles of a curve, each a list over redshift."""

    label: str
    sector: str
    quantiles: list[list[float]]


class HubbleBand(Band):
    """The band of H(z) in km/s/Mpc, with the baseline's best fit."""

    baseline: list[float] | None


class Bands(JsonObject):
    """The bands of departures from the baseline, and of H(z) if the builtin engine knows it."""

    departures: list[Band]
    H: HubbleBand | None = None


class Basis(JsonObject):
    """What one Fisher unit of each of a model's modes changes."""

    sector: str
    amplitudes: list[str]
    eigenvalues: list[float]
    curves: dict[str, list[list[float]]]
    log_rd: list[float] | None = None


class BasisPlace(JsonObject):
    """Equally weighted draws of a model, along its sector's default modes and off them."""

    sector: str
    modes: list[list[float]]
    remainder: list[float]


class DatasetDiagnostics(JsonObject):
    """The diagnostics on one data set."""

    verdict: Verdict
    baseline: str | None
    predictive: Predictive
    elements: dict[str, ElementFit]
    bands: Bands
    places: dict[str, BasisPlace]
    left_out: list[str]


class SwapDiagnostics(JsonObject, keys={"from_": "from"}):
    """A swap of data sets, with the patterns that `lost` and `gained` most."""

    from_: str
    to: str
    tv: float
    stable: bool
    label: str | None
    delta: dict[str, float]
    lost: str
    gained: str


class Diagnostics(_OfSummary):
    """The content of diagnostics.json. Curves are given at the redshifts `z`."""

    file_name = DIAGNOSTICS

    verdict: str
    thresholds: dict[str, float]
    z: list[float]
    quantiles: list[float]
    bases: dict[str, Basis]
    datasets: dict[str, DatasetDiagnostics]
    swaps: list[SwapDiagnostics]

    @property
    def failed_checks(self) -> dict[str, list[str]]:
        """Return the predictive checks that the model average fails, by data set."""
        return {name: dataset.verdict.failed_checks for name, dataset in self.datasets.items()}


class Leak(JsonObject):
    """What `model`, switched off, does to `element`. A figure is None if it is not finite."""

    dataset: str
    element: str
    model: str
    # None if the two cannot be built side by side, so that there is nothing to test.
    passed: bool | None
    # The largest shift of the whitened predictions, in Fisher units; the largest |Δχ²|; Δ ln Z.
    shift: float | None
    chi2: float | None
    lnZ: float | None
    note: str | None


class Leakage(JsonObject):
    """The leakage test, which has `passed` if none of its `tests` failed."""

    passed: bool
    tests: list[Leak]


class CrossCheckRun(JsonObject):
    """One evidence from two samplers, with the `gap` between them in ln Z."""

    dataset: str
    element: str
    lnZ: float
    lnZ_err: float
    other_lnZ: float
    other_err: float
    gap: float
    allowed: float
    passed: bool


class CrossCheck(JsonObject):
    """The evidences that an independent `sampler` computed again."""

    passed: bool
    sampler: str
    runs: list[CrossCheckRun]


class Shift(JsonObject):
    """A sector's ln B under a choice, and its change, which is None if it had no ln B before."""

    lnB: float
    shift: float | None
    shift_err: float | None


class RobustnessRow(JsonObject):
    """What one choice does, by data set and sector, or the reason why it is `skipped`."""

    group: str
    choice: str
    # The choice in words. Releases before 0.3.0 saved none.
    description: str | None = None
    skipped: str | None
    note: str | None
    datasets: dict[str, dict[str, Shift]]


class WidthCurve(JsonObject):
    """η(ρ) = ln B(ρσ) − ln B(σ), with None at a point that has no result."""

    eta: list[float | None]
    eta_err: list[float | None]


class WidthCurves(JsonObject):
    """A sector's curve on each data set, at the factors `rho` on its prior's width."""

    rho: list[float]
    datasets: dict[str, WidthCurve]


class Mover(JsonObject):
    """A choice that is among those that move a sector's ln B most."""

    group: str
    choice: str
    description: str | None
    lnB: float
    shift: float


class Robustness(_OfSummary):
    """The content of robustness.json. A test that was never run is None, and cannot fail."""

    file_name = ROBUSTNESS

    cross_check: CrossCheck | None
    leakage: Leakage | None
    rows: list[RobustnessRow]
    widths: dict[str, WidthCurves]
    passed: bool
    # The summary's ln B, by data set and sector.
    reference: dict[str, dict[str, float | None]]
    # By data set and sector, the largest first. Releases before 0.3.0 saved none.
    movers: dict[str, dict[str, list[Mover]]] | None = None


def verdict_sentence(verdict: Verdict) -> str:
    """Put a verdict in plain words."""
    name, supported = verdict.name, verdict.supported
    if verdict.unresolved:
        return f"{name}: an evidence is unresolved."
    if name == MISFIT:
        return f"{name}: the model average fails the check of {listing(verdict.failed_checks)}."
    if name == MIXED:
        return f"{name}: {' and '.join(supported)} are each supported."
    if name == UNDETERMINED:
        return (
            f"{name}: the data want a change (ln B = {verdict.lnB_any:.2f} against ΛCDM), but "
            f"cannot tell {' from '.join(verdict.degenerate)}."
        )
    if name == BASELINE:
        return f"{name}: the data prefer no change (ln B = {verdict.lnB_any:.2f} for any change)."
    # Releases before 0.3.0 called a leaning verdict inconclusive.
    if name not in (LEANING, INCONCLUSIVE):
        return f"{name}: a change of {supported[0]} explains the data."
    if supported:
        reasons = "; ".join(
            each.text for each in verdict.conditions[supported[0]] if not each.holds
        )
        return f"{name}: {supported[0]} is supported, but does not explain the data ({reasons})."
    if verdict.imprecise:
        return f"{name}: ln B would support {' and '.join(verdict.imprecise)}, but is imprecise."
    if verdict.weak:
        return f"{name}: no sector is supported; {' and '.join(verdict.weak)} only weakly."
    return f"{name}: no sector has even weak support."


def as_text(name: str) -> str:
    """Guard a name for CSV, as a spreadsheet would run text that starts like a formula."""
    return f"'{name}" if name.lstrip().startswith(tuple("=+-@")) else name
