"""From evidences that are already computed, or a plan and its run records, to the summary."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from cobaya_sectors import __version__
from cobaya_sectors.averaging import seeds, tables
from cobaya_sectors.averaging.covariance import (
    EvidenceCovariance,
    PlacedCovariance,
    loadings,
    read_evidence_covariance,
    with_shared,
)
from cobaya_sectors.averaging.dataset import Dataset, describe, swap, swapped_pairs
from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.averaging.pooled import attach
from cobaya_sectors.averaging.posterior import Priors, alternatives
from cobaya_sectors.averaging.ranges import Widths, with_ranges
from cobaya_sectors.averaging.seeds import Combined
from cobaya_sectors.averaging.sources import RunSet, read_folder
from cobaya_sectors.averaging.status import DEFAULTS, Doubts, listed, listing
from cobaya_sectors.averaging.summary import FORMAT, LearnedModel, Summary
from cobaya_sectors.averaging.tables import Numbers
from cobaya_sectors.data.descriptions import forecast_notice
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.evidence.record import RunRecord

# By data set and element.
_Runs: TypeAlias = dict[str, dict[str, list[RunRecord]]]
# Stands in for an element that has no prior and was not run.
_NOT_RUN = Combined(0.0, 0.0, [], [], {})
# A run folder, a manifest, a table, or the rows of either.
RunSetLike: TypeAlias = str | PathLike[str] | Iterable[Mapping[str, Any]] | RunSet


def aggregate(
    source: RunSetLike,
    *,
    sectors: str | Sequence[str] | None = None,
    pattern_prior: Numbers | None = None,
    weights: Numbers | None = None,
    covariance: EvidenceCovariance | str | PathLike[str] | None = None,
) -> Summary:
    """Compute pattern and sector probabilities, with errors and statuses. Nothing is written.

    Args:
        source: A run folder, a manifest, a table, or rows such as
            `{"element": "cpl", "pattern": "100", "lnZ": -724.7, "lnZ_err": 0.3}`.
        sectors: The names of a pattern's bits.
        pattern_prior: The probability of each pattern or of each sector, or a file of them, in
            place of the source's own.
        weights: The weights of elements within their patterns, given likewise.
        covariance: The covariance of ln Z between elements, or a file that holds it.

    Returns:
        The summary, which its `write` method saves.

    Raises:
        InputError: If the source is bad or incomplete, or its runs cannot be compared.
    """
    loaded = load(source, sectors=sectors, pattern_prior=pattern_prior, weights=weights)
    records = [run.record for run in loaded.runs]
    if isinstance(covariance, str | PathLike):
        order = dict.fromkeys((str(each.dataset), str(each.element)) for each in records)
        covariance = read_evidence_covariance(Path(covariance), list(order))
    summary = summarise(loaded.plan, records, covariance, loaded.notes, loaded.widths)
    # A run folder keeps the constraints beside the runs, in runs/DATASET/ELEMENT.
    if loaded.plan.catalog and (root := loaded.runs[0].root):
        attach(summary, {}, root.parents[3])
    return summary


def load(
    source: RunSetLike,
    *,
    sectors: str | Sequence[str] | None = None,
    pattern_prior: Numbers | None = None,
    weights: Numbers | None = None,
) -> RunSet:
    """Read the runs once, for both `aggregate` and `averaged_samples`."""
    names = tables.sector_names(sectors)
    if isinstance(source, str | PathLike):
        read = read_folder if Path(source).is_dir() else tables.read_listing
        loaded = read(Path(source), names)
    else:
        loaded = source if isinstance(source, RunSet) else tables.read_rows(source, names)
    changes: dict[str, Any] = {}
    if pattern_prior is not None:
        changes["pattern_prior"] = tables.read_numbers(pattern_prior)
    if weights is not None:
        elements = changes["elements"] = dict(loaded.plan.elements)
        for name, weight in tables.read_numbers(weights).items():
            if name not in elements:
                raise unknown("element", name, elements, "weights")
            elements[name] = replace(elements[name], weight=weight)
    return replace(loaded, plan=replace(loaded.plan, **changes)) if changes else loaded


def summarise(
    plan: Plan,
    records: Iterable[RunRecord],
    covariance: EvidenceCovariance | None = None,
    notes: Sequence[str] = (),
    widths: Widths | None = None,
) -> Summary:
    """Average records, each naming its `element` and, if the plan has several, its `dataset`."""
    # First, as a wrong label would otherwise show up as a missing pattern.
    sorted_runs = _sorted_into(plan, records)
    priors = Priors.of(plan)
    _require_all(plan, priors, sorted_runs)
    placed = PlacedCovariance(covariance, plan)
    divisions = alternatives(plan)
    datasets, results, shared, drawn = [], {}, {}, {}
    for name, runs in sorted_runs.items():
        flat = [run for each in runs.values() for run in each]
        try:
            likelihoods, unchecked = seeds.common_likelihoods(flat)
            doubts = seeds.doubts_of_sources(flat)
            evidences = [
                _combined(each, runs.get(each, []), doubts.get(each, {}), plan)
                for each in plan.elements
            ]
            seeds.check_shared_priors(plan, runs)
        except InputError as error:
            raise InputError(f"data set {name!r}: {error}") from None
        errors = np.array([each.error for each in evidences])
        shared[name] = loadings(evidences, "shared_errors")
        drawn[name] = loadings(evidences, "common_draws")
        within = with_shared(placed.within(name, errors, drawn[name]), shared[name], shared[name])
        data = Dataset(name, priors, evidences, within, plan.limits, plan.sectors)
        datasets.append(data)
        of_runs = dict.fromkeys(note for run in flat for note in run.notes)
        forecast = filter(None, [forecast_notice(flat[0].likelihoods)])
        remarks = [*forecast, *of_runs, *unchecked, *_notes(data, plan, runs)]
        results[name] = describe(data, plan, divisions, likelihoods, remarks)
    swaps = []
    for x, y in swapped_pairs(datasets):
        across = placed.across(x.name, y.name, drawn[x.name], drawn[y.name])
        across = with_shared(across, shared[x.name], shared[y.name])
        swaps.append(swap(x, y, across, plan.sectors))
    summary = Summary(
        format=FORMAT,
        sectors=list(plan.sectors),
        pattern_prior={key: float(p) for key, p in (plan.pattern_prior or {}).items()} or None,
        thresholds=asdict(plan.limits),
        datasets=results,
        swaps=swaps,
        notes=list(notes),
        versions=_versions(datasets),
        input_hash=_input_hash(plan, datasets, covariance),
        learned={name: LearnedModel(**it) for name, it in plan.catalog.get("learned", {}).items()},
    )
    return with_ranges(summary, widths or {})


def _sorted_into(plan: Plan, records: Iterable[RunRecord]) -> _Runs:
    runs: _Runs = {name: {} for name in plan.datasets}
    only = plan.datasets[0] if len(plan.datasets) == 1 else ""
    for run in records:
        dataset = run.dataset or only
        if dataset not in runs:
            raise unknown("data set", run.dataset, runs, f"a run of {run.element!r}")
        try:
            seeds.check_run(run, plan)
        except InputError as error:
            raise InputError(f"data set {dataset!r}, element {run.element!r}: {error}") from None
        runs[dataset].setdefault(str(run.element), []).append(run)
    return runs


def _require_all(plan: Plan, priors: Priors, runs: _Runs) -> None:
    needed = [name for name, wanted in zip(plan.elements, priors.needed, strict=True) if wanted]
    for dataset, found in runs.items():
        if missing := [repr(name) for name in needed if name not in found]:
            raise InputError(
                f"data set {dataset!r} has no finished run of {listing(missing)}. Leaving an "
                "element out would change the prior: run it, or give it a weight of 0."
            )


def _combined(element: str, runs: list[RunRecord], doubts: Doubts, plan: Plan) -> Combined:
    seeds.check_same_priors(runs)
    found = seeds.combine(element, runs, len(plan.elements), plan.limits) if runs else _NOT_RUN
    return replace(found, doubts=found.doubts | doubts) if doubts else found


def _notes(data: Dataset, plan: Plan, runs: Mapping[str, list[RunRecord]]) -> list[str]:
    found = defaultdict(list)
    used = data.covariance.errors(len(plan.elements)).tolist()
    for name, evidence, error in zip(plan.elements, data.evidences, used, strict=True):
        if len(evidence.runs) < len(runs.get(name, ())):
            found["A run that is listed twice counts once"].append(name)
        if evidence.runs and error == 0:
            found["An error of 0 is taken to mean an exact evidence"].append(name)
        if error < 0.9 * evidence.error:
            found["The covariance gives a smaller error than the runs do, and is used"].append(name)
    return listed(found)


def _versions(datasets: Sequence[Dataset]) -> dict[str, list[str]]:
    """List every version of each package that had a part in the results."""
    runs = (run for data in datasets for each in data.evidences for run in each.runs)
    pairs = {pair for run in runs for pair in run.versions.items()}
    versions = defaultdict(list)
    for package, version in sorted(pairs | {("cobaya_sectors", __version__)}):
        versions[package].append(version)
    return dict(versions)


def _input_hash(
    plan: Plan, datasets: Sequence[Dataset], covariance: EvidenceCovariance | None
) -> str:
    inputs: list[Any] = [plan.sectors, [(k, e.pattern) for k, e in plan.elements.items()]]
    for data in datasets:
        runs = [
            [(float(run.lnZ), float(run.lnZ_err), run.seed) for run in each.runs]
            for each in data.evidences
        ]
        inputs.append((data.name, runs, data.priors.ln_element.round(10).tolist()))
    if plan.limits != DEFAULTS:
        inputs.append(plan.limits)
    digest = hashlib.sha256(repr(inputs).encode())
    if covariance:
        digest.update(repr(covariance.names).encode())
        digest.update(np.asarray(covariance.matrix, dtype=float).tobytes())
    return digest.hexdigest()
