"""The robustness table: how far each choice moves each ln B, and the curves η(ρ).

A choice's evidences come from reweighting where that is reliable, and from new runs where not. A
shift's error is that of Σ (∂ln B'/∂ln Z − ∂ln B/∂ln Z) δln Z, so what both sides share cancels.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TypeAlias

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.averaging.posterior import Priors, inclusion, ln_posterior
from cobaya_sectors.averaging.ranges import FACTORS
from cobaya_sectors.averaging.status import listed
from cobaya_sectors.averaging.summary import Summary
from cobaya_sectors.catalog.run import Study
from cobaya_sectors.checks.results import Mover, RobustnessRow, Shift, WidthCurve, WidthCurves
from cobaya_sectors.checks.robustness.choices import (
    PARTITION,
    PATTERN_PRIOR,
    REFINEMENT,
    WIDTH,
    Choice,
)
from cobaya_sectors.checks.robustness.evidences import ChoiceEvidence, ChoiceTask, Found, computed
from cobaya_sectors.checks.robustness.reweighting import Changes, reweighted
from cobaya_sectors.errors import InputError

# By data set and element, the key of an evidence.
_Keys: TypeAlias = dict[str, dict[str, str]]

# The choices that are named beside a sector's range.
_MOVERS = 3


@dataclass(frozen=True)
class BayesFactor:
    lnB: float
    # ∂ln B/∂ln Z, by the evidence's key.
    slopes: dict[str, float]


def bayes_factors(
    plan: Plan, keys: Mapping[str, str], evidences: Mapping[str, ChoiceEvidence]
) -> dict[str, BayesFactor]:
    """Compute ln B of each sector that the prior leaves open. `keys` names elements' evidences."""
    priors = Priors.of(plan)
    for name, needed in zip(plan.elements, priors.needed, strict=True):
        if needed and name not in keys:
            raise InputError(f"it needs {name}, which the catalog's pattern prior excludes")
    names = [keys.get(name, "") for name in plan.elements]
    lnZ = np.array([evidences[key].lnZ if key else 0.0 for key in names])
    ln_p, found = ln_posterior(lnZ, priors), {}
    for sector, on, lnB in zip(plan.sectors, priors.bits.T, inclusion(lnZ, priors)[1], strict=True):
        if np.isnan(lnB):
            continue
        sides = np.where(on, np.logaddexp.reduce(ln_p[on]), np.logaddexp.reduce(ln_p[~on]))
        slopes: dict[str, float] = defaultdict(float)
        for key, slope in zip(names, np.where(on, 1, -1) * np.exp(ln_p - sides), strict=True):
            for part in filter(None, (key, key and evidences[key].base)):
                slopes[part] += float(slope)
        found[sector] = BayesFactor(float(lnB), dict(slopes))
    return found


def shift(
    before: BayesFactor | None, after: BayesFactor, evidences: Mapping[str, ChoiceEvidence]
) -> Shift:
    """An evidence that both use counts only by the change of its slope."""
    if before is None:
        return Shift(lnB=after.lnB, shift=None, shift_err=None)
    variance, common = 0.0, defaultdict[str, Array | float](float)
    for key in before.slopes | after.slopes:
        slope, evidence = after.slopes.get(key, 0.0) - before.slopes.get(key, 0.0), evidences[key]
        variance += (slope * evidence.error) ** 2
        for label, parts in evidence.common_draws.items():
            variance -= slope**2 * float(np.vdot(parts, parts))
            common[label] += slope * np.array(parts)
    error = math.sqrt(max(variance + sum(float(np.vdot(v, v)) for v in common.values()), 0))
    return Shift(lnB=after.lnB, shift=after.lnB - before.lnB, shift_err=error)


def robustness(
    study: Study,
    summary: Summary,
    choices: Sequence[Choice],
    folder: Path | None,
    progress: bool = False,
    workers: int | None = None,
) -> tuple[list[RobustnessRow], dict[str, WidthCurves]]:
    """Compute the `rows` and `widths` of robustness.json."""
    catalog, choices = study.catalog, [*map(_where_it_has_inputs, choices)]
    own: _Keys = {dataset: {} for dataset in catalog.datasets}
    known = {}
    for dataset, element in study.pairs:
        own[dataset][element.name] = key = ChoiceTask(catalog, dataset, element).key()
        result = summary.datasets[dataset].elements[element.name]
        known[key] = ChoiceEvidence(result.lnZ, result.lnZ_err)
    tasks: dict[str, ChoiceTask] = {}
    changes: Changes = defaultdict(dict)
    keys = [_keys_of(study, choice, own, tasks, changes) for choice in choices]
    new = {
        pair: {k: c for k, c in each.items() if k not in known} for pair, each in changes.items()
    }
    found: Found = {**known}
    for (dataset, name), told in reweighted(study, summary, new, folder, progress, workers).items():
        base = own[dataset][name]
        for key, each in told.items():
            found[key] = (
                each
                if isinstance(each, str)
                else ChoiceEvidence(known[base].lnZ + each.value, each.error, base=base)
            )
    wanted = {key: task for key, task in tasks.items() if key not in found}
    found |= computed(wanted, study.fast, folder, progress, workers)
    rows = [_row(study, *each, own, found) for each in zip(choices, keys, strict=True)]
    shown = (choice.width is None or choice.width[1] in FACTORS for choice in choices)
    return list(compress(rows, shown)), _curves(choices, rows)


def movers(rows: Sequence[RobustnessRow], summary: Summary) -> dict[str, dict[str, list[Mover]]]:
    """Find the choices that move each ln B most, beside those of its range and mere relabelling."""
    found: dict[str, dict[str, list[Mover]]] = {}
    others = [row for row in rows if row.group not in (WIDTH, PATTERN_PRIOR, PARTITION, REFINEMENT)]
    for dataset, results in summary.datasets.items():
        for sector in results.sectors:
            moves = [
                Mover(
                    group=row.group,
                    choice=row.choice,
                    description=row.description,
                    lnB=each.lnB,
                    shift=each.shift,
                )
                for row in others
                if (each := row.datasets.get(dataset, {}).get(sector)) and each.shift
            ]
            moves.sort(key=lambda mover: -abs(mover.shift))
            found.setdefault(dataset, {})[sector] = moves[:_MOVERS]
    return found


def _where_it_has_inputs(choice: Choice) -> Choice:
    """Leave out the data sets that refuse a choice, as other data may a forecast's truth."""
    if (catalog := choice.catalog) is None:
        return choice
    refused = {}
    for dataset in catalog.datasets:
        try:
            catalog.model_input(dataset, catalog.elements[0])
        except InputError as error:
            refused[dataset] = str(error).removeprefix(f"{catalog.source.where}: ")
    return replace(choice, skipped_on={**refused, **choice.skipped_on})


def _keys_of(
    study: Study, choice: Choice, own: _Keys, tasks: dict[str, ChoiceTask], changes: Changes
) -> _Keys:
    """Name the evidences that the choice uses. Add them to `changes`, and any runs to `tasks`."""
    keys: _Keys = {}
    for dataset in own:
        if choice.skipped or dataset in choice.skipped_on:
            continue
        copies = {copy: own[dataset][name] for copy, name in choice.originals.items()}
        keys[dataset] = own[dataset] | copies
        for element in (choice.catalog or study.catalog).elements:
            if choice.catalog and choice.touches(dataset, element):
                task = ChoiceTask(choice.catalog, dataset, element, choice.group)
                tasks[key := task.key()] = task
            elif choice.free_scale or (choice.width and choice.width[0] in element.sectors):
                key = f"{own[dataset][element.name]}, {choice.name}"
            else:
                continue
            keys[dataset][element.name] = key
            changes[dataset, element.name][key] = choice
    return keys


def _row(study: Study, choice: Choice, keys: _Keys, own: _Keys, found: Found) -> RobustnessRow:
    evidences = {key: each for key, each in found.items() if not isinstance(each, str)}
    results, left_out = {}, dict(choice.skipped_on)
    warned: dict[str, list[str]] = {}
    for dataset, used in keys.items():
        if refusals := [str(found[key]) for key in used.values() if key not in evidences]:
            left_out[dataset] = refusals[0]
            continue
        try:
            after = bayes_factors(choice.plan or study.plan, used, evidences)
        except InputError as error:
            left_out[dataset] = str(error)
            continue
        before = bayes_factors(study.plan, own[dataset], evidences)
        results[dataset] = {
            sector: shift(before.get(sector), each, evidences) for sector, each in after.items()
        }
        for name, key in used.items():
            for warning in evidences[key].warnings:
                warned.setdefault(f"Imprecise ({warning})", []).append(f"{dataset}/{name}")
    reasons = "; ".join(dict.fromkeys(left_out.values()))
    notes = [choice.note, *listed(warned)]
    if results:
        notes += [f"not on {dataset}: {reason}" for dataset, reason in left_out.items()]
    return RobustnessRow(
        group=choice.group,
        choice=choice.name,
        description=choice.description or None,
        skipped=None if results else choice.skipped or reasons,
        note="; ".join(filter(None, notes)) or None,
        datasets=results,
    )


def _curves(choices: Sequence[Choice], rows: Sequence[RobustnessRow]) -> dict[str, WidthCurves]:
    """Collect η_α(ρ) = ln B_α(ρσ_α) − ln B_α(σ_α) from the rows that change a prior's width."""
    points = [(*each.width, row) for each, row in zip(choices, rows, strict=True) if each.width]
    shifts: dict[str, dict[str, dict[float, Shift]]] = {}
    for sector, rho, row in points:
        for dataset, by_sector in row.datasets.items():
            if sector in by_sector:
                shifts.setdefault(sector, {}).setdefault(dataset, {})[rho] = by_sector[sector]
    curves = {}
    for sector, datasets in shifts.items():
        rhos = sorted([1.0, *(rho for varied, rho, _ in points if varied == sector)])
        by_dataset = {name: _curve(rhos, known) for name, known in datasets.items()}
        curves[sector] = WidthCurves(rho=rhos, datasets=by_dataset)
    return curves


def _curve(rhos: list[float], known: Mapping[float, Shift]) -> WidthCurve:
    points = {1.0: (0.0, 0.0), **{k: (each.shift, each.shift_err) for k, each in known.items()}}
    eta, errors = zip(*(points.get(rho, (None, None)) for rho in rhos), strict=True)
    return WidthCurve(eta=list(eta), eta_err=list(errors))
