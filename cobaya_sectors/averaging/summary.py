"""The results of averaging, as summary.json holds them and in plain words."""

import json
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

from cobaya_sectors.averaging.constraints import Constraint, FitResult
from cobaya_sectors.averaging.status import DEFAULTS, IMPRECISE, UNRESOLVED, Thresholds, listing
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.record import LADDER_MISFIT
from cobaya_sectors.files.json_object import JsonObject
from cobaya_sectors.files.storage import reading, write_atomically, write_json
from cobaya_sectors.physics.sectors import sector_named

FORMAT = 1
FILE_NAME = "summary.json"
# Indenting makes writing four times slower, and nobody reads a larger summary by eye.
_MAX_INDENTED_RUNS = 2000
PHRASES = {"strong": "strong support", "supported": "support", "weak": "weak support"}
# A run checks few draws, so its p must be below this share of the diagnostics' limit.
_PLAINLY = 0.1
# The p of a check that a run has no complaint about.
_FITS = 0.5
# How a run's note on borrowed modes begins, and the offsets that are made of them.
_BORROWABLE = {
    "Survey modes": ("survey_modes", "survey_trends"),
    "Survey offsets": ("survey_offsets",),
}


class Judged(JsonObject):
    """A result whose `status` is resolved, imprecise or unresolved, for the `reasons` given."""

    status: str
    reasons: list[str]


class Misfit(JsonObject):
    """A likelihood that a run's posterior fits badly: its predictive p, and χ² for its points."""

    p: float
    chi2: float
    points: int


class RunResult(JsonObject):
    """One run of an element, with its `weight` in their mean. Samplers differ in what they tell."""

    sampler: str
    seed: int | None = None
    lnZ: float
    lnZ_err: float
    stopping_rule: str | None = None
    resolution: int | None = None
    ess: float | None = None
    calls: int | None = None
    rejected_fraction: float | None = None
    prior_normalisation: str | None = None
    warnings: list[str]
    unresolved: Sequence[str] = ()
    misfits: dict[str, Misfit] | None = None
    input_hash: str | None = None
    weight: float


class PatternResult(Judged):
    """A pattern's evidence and its status, and its posterior probability `p` with `p_status`."""

    lnZ: float
    lnZ_err: float
    prior: float
    p: float
    p_err: float
    p_status: str


class ElementResult(PatternResult):
    """An element's evidence and posterior probability, with the runs that they come from."""

    pattern: str
    models: list[str]
    runs: list[RunResult]
    fit: FitResult | None = None
    # `run` and `table` add these two, and most of `fit`. `ess` counts the samples behind them.
    parameters: dict[str, Constraint] | None = None
    ess: float | None = None


class ModelResult(Judged):
    """The Bayes factor of the elements that contain a model, against its sector being off."""

    lnB: float
    lnB_err: float
    prior_widths: list[str]
    # What the model is, in words, and the name of the supernova offsets that it marginalises.
    description: str | None = None
    offsets: str | None = None


class Range(JsonObject):
    """The lowest and highest ln B of a sector under other priors, and the choice behind each."""

    low: float
    high: float
    low_choice: str
    high_choice: str
    # False if only the pattern prior was varied, and not the sector's prior widths.
    covers_widths: bool


class SectorResult(Judged):
    """A sector's probability `P` of being on, and its ln B, which is None if the prior fixes it."""

    prior: float
    P: float
    P_err: float
    lnB: float | None
    lnB_err: float | None
    prior_widths: list[str]
    models: dict[str, ModelResult]
    # Only a sector that a catalog declares has its title here.
    title: str | None = None
    # Absent without a Bayes factor, and from the summaries of releases before 0.3.0.
    range: Range | None = None
    # How far its posterior is from its prior, in nats, where the prior widths were varied.
    information: float | None = None
    untested: bool = False


class PairResult(JsonObject):
    """The probability that two sectors are both on."""

    P: float
    P_err: float
    status: str


class ParameterResult(JsonObject):
    """A parameter's moments, averaged over the elements that have it, of probability `P`."""

    mean: float
    std: float
    P: float


class DatasetResult(Judged):
    """The results on one data set. `pairs` has keys such as "E,rd"."""

    sectors: dict[str, SectorResult]
    pairs: dict[str, PairResult]
    patterns: dict[str, PatternResult]
    elements: dict[str, ElementResult]
    parameters: dict[str, ParameterResult]
    # What identifies each likelihood, which differs from class to class.
    likelihoods: dict[str, Any]
    notes: list[str]

    @property
    def borrowed_modes(self) -> list[str]:
        """Return the models whose supernova offsets these data lack, and borrow from Pantheon+."""
        lent = (note.partition(":")[0] for note in self.notes if "borrowed from Pantheon+" in note)
        kinds = {kind for what in lent for kind in _BORROWABLE.get(what, ())}
        if not kinds:
            return []
        models = (each for sector in self.sectors.values() for each in sector.models.items())
        return [name for name, model in models if (model.offsets or name) in kinds]


class Swap(Judged, keys={"from_": "from"}):
    """The change of each pattern's and sector's probability from one data set to another."""

    from_: str
    to: str
    tv: float
    tv_err: float
    stable: bool
    # The sector that gains most, if the swap is not stable.
    label: str | None
    delta: dict[str, float]
    delta_err: dict[str, float]
    delta_P: dict[str, float]
    delta_P_err: dict[str, float]


class LearnedModel(JsonObject):
    """What was learned from a Boltzmann code. `rms_error` is in ln L, at fresh calls."""

    calls: int
    rms_error: float
    code: str
    # Tells one fit from another.
    fit: str


class Summary(JsonObject):
    """The content of summary.json.

    `summary.datasets["union3"].sectors["E"].lnB` and
    `summary["datasets"]["union3"]["sectors"]["E"]["lnB"]` are the same number.
    """

    format: int
    sectors: list[str]
    pattern_prior: dict[str, float] | None
    thresholds: dict[str, float]
    datasets: dict[str, DatasetResult]
    swaps: list[Swap]
    notes: list[str]
    versions: dict[str, list[str]]
    input_hash: str
    learned: dict[str, LearnedModel] | None = None

    @property
    def limits(self) -> Thresholds:
        """Return the `thresholds` as an object with attributes."""
        return Thresholds.from_mapping(self.thresholds)

    def __repr__(self) -> str:
        lines = [warning] if (warning := misfit_warning(self)) else []
        for name, dataset in self.datasets.items():
            lines.append(f"{name}: {headline(dataset, self.limits)}")
            for sector, each in dataset.sectors.items():
                lnB = "none" if each.lnB is None else f"{each.lnB:+z.3f} ± {each.lnB_err:.3f}"
                P = f"{each.P:.4f} ± {each.P_err:.4f}"
                if each.range and each.range.covers_widths:
                    lnB += f" (range {each.range.low:+z.2f} to {each.range.high:+z.2f})"
                status = f"{each.status}, untested" if each.untested else each.status
                lines.append(f"  {sector}: P = {P}, ln B = {lnB}, {status}")
        lines += [
            f"{swap.from_} → {swap.to}: TV = {swap.tv:.4f} ± {swap.tv_err:.4f}, {swap.status}"
            for swap in self.swaps
        ]
        return "\n".join(lines)

    def write(self, place: str | PathLike[str], *, force: bool = False) -> Path:
        """Save the summary as JSON.

        Args:
            place: A folder, which gets summary.json, or a file name that ends in .json.
            force: Whether to replace the results of other runs or priors.

        Returns:
            The path of the file.

        Raises:
            InputError: If the file holds anything else, and `force` is not set.
        """
        path = _file(place)
        if path.exists() and not force:
            advice = "Save to another folder, or replace it with --force (force=True in Python)."
            try:
                same = self.read(path).input_hash == self.input_hash
            except InputError as error:
                raise InputError(f"{error} {advice}") from None
            if not same:
                raise InputError(f"{path} holds results from other runs or priors. {advice}")
        path.parent.mkdir(parents=True, exist_ok=True)
        elements = (each for data in self.datasets.values() for each in data.elements.values())
        if sum(len(element.runs) for element in elements) <= _MAX_INDENTED_RUNS:
            write_json(path, self)
        else:
            write_atomically(path, json.dumps(self, allow_nan=False))
        return path

    @classmethod
    def read(cls, place: str | PathLike[str]) -> Self:
        """Load a summary that this or an earlier release saved.

        Args:
            place: A folder with a summary.json, or a file name that ends in .json.

        Returns:
            The summary.

        Raises:
            InputError: If the file is missing, damaged, or from a newer release.
        """
        with reading(_file(place), "summary", FORMAT) as content:
            return cls.from_json(content)


def strength(lnB: float, limits: Thresholds = DEFAULTS) -> str | None:
    """Return the word for a Bayes factor in favour, if it earns one."""
    return next((word for threshold, word in limits.scale if lnB >= threshold), None)


def misfit_warning(
    summary: Summary,
    failed_checks: Mapping[str, Sequence[str]] | None = None,
    titled: Callable[[str], str] = str,
) -> str | None:
    """Word a misfit that the runs or a data set's failed checks show. It goes before any ln B."""
    limits, found = summary.limits, []
    for name, dataset in summary.datasets.items():
        failed = failed_checks[name] if failed_checks else ()
        if what := _misfits(dataset, limits, failed):
            found.append(f"{listing(what)} in {titled(name)}")
    if not found:
        return None
    return (
        f"Misfit: the average over all models fails on {listing(found)}. Check these data and "
        "their errors. If they are right, ln B there only ranks models that fit badly."
    )


def _misfits(dataset: DatasetResult, limits: Thresholds, failed_checks: Sequence[str]) -> list[str]:
    elements = [
        (each.p, next((run.misfits for run in each.runs if run.misfits is not None), {}))
        for each in dataset.elements.values()
    ]
    found, named = [], set()
    for name in dict.fromkeys(name for _, fits in elements for name in fits):
        p = sum(share * (fits[name].p if name in fits else _FITS) for share, fits in elements)
        if p < _PLAINLY * limits.predictive_p:
            fit = max((each for each in elements if name in each[1]), key=lambda e: e[0])[1][name]
            points = "1 point" if fit.points == 1 else f"{fit.points:,} points"
            found.append(f"{name} (χ² = {fit.chi2:,.0f} for {points})")
            # A wrong H0 of the ladder fails several checks of its supernovae.
            named.add(name.removeprefix(LADDER_MISFIT))
    others = [check for check in failed_checks if check.rpartition(".")[0] not in named]
    if others:
        found.append(f"the predictive {'checks' if others[1:] else 'check'} {listing(others)}")
    return found


def outstanding_models(datasets: Mapping[str, DatasetResult], limits: Thresholds) -> dict[str, str]:
    """Word each model that earns a stronger word than its sector, which is their average.

    The likeliest comes first. The keys of `datasets` are their names in the text, or empty.
    """
    found = [
        (result.lnB, model, word, name)
        for name, dataset in datasets.items()
        for sector in dataset.sectors.values()
        for model, result in sector.models.items()
        if (word := strength(result.lnB, limits))
        and sector.lnB is not None
        and result.lnB > sector.lnB
        and word != strength(sector.lnB, limits)
    ]
    told: dict[str, str] = {}
    for _, model, word, _ in (found := sorted(found, reverse=True)):
        if model not in told:
            factors = [
                f"{lnB:.2f}{name and ' with '}{name}"
                + (" on borrowed modes" if model in datasets[name].borrowed_modes else "")
                for lnB, *same, name in found
                if same == [model, word]
            ]
            told[model] = f"{model} has {PHRASES[word]} (ln B = {listing(factors)})"
    return told


def headline(dataset: DatasetResult, limits: Thresholds = DEFAULTS) -> str:
    """Say which sectors one data set of a summary wants changed."""
    if dataset.status == UNRESOLVED:
        return "no conclusion, as an evidence is unresolved."
    tested = {name: each.lnB for name, each in dataset.sectors.items() if each.lnB is not None}
    if not tested:
        return "the prior fixes every sector, so none is tested."
    findings = [
        f"{PHRASES[word]} for changing {_spelled(name, dataset.sectors[name])}, ln B = {lnB:.2f}"
        for name, lnB in sorted(tested.items(), key=lambda item: -item[1])
        if (word := strength(lnB, limits))
    ]
    nothing = f"no sector has even weak support (each sector's ln B is below {limits.weak:g})"
    sentences = ["; ".join(findings) or nothing]
    if models := outstanding_models({"": dataset}, limits):
        sentences.append(f"Among single models, {listing([*models.values()])}")
    if any(dataset.sectors[name].status == IMPRECISE for name in tested):
        sentences.append("These numbers are imprecise")
    return ". ".join(sentences) + "."


def _spelled(name: str, result: SectorResult) -> str:
    title = result.title or sector_named(name).title
    return f"{name} ({title})" if title else name


def _file(place: str | PathLike[str]) -> Path:
    path = Path(place)
    return path if path.suffix == ".json" and not path.is_dir() else path / FILE_NAME
