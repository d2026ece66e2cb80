"""This section shows where the data depart from the best fits, and whether the catalog fits them.

Each likelihood describes its own residuals, in a layout that depends on its kind, so those are
the only results that are read by key.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cobaya_sectors.checks.results import TOO_GOOD, DatasetDiagnostics
from cobaya_sectors.report import tables, wording
from cobaya_sectors.report.document import (
    Bullets,
    Cell,
    Column,
    Flag,
    Heading,
    Number,
    Part,
    Plot,
    Prose,
    Table,
    stem,
    titled,
)
from cobaya_sectors.report.figures.curves import LINEAR_MAGNITUDES, Panel, hubble_diagrams, overlaid
from cobaya_sectors.report.saved import Saved
from cobaya_sectors.report.tables import DATASET, ELEMENT, OUTCOME, measured, named, ours

_COMPONENTS = {
    "y": "shape y",
    "dv_perp": "Δv⊥",
    "y_v_cross": "correlation of y and v",
    "Mq": "Mq̂",
    "r_perp": "r⊥",
    "r_perp_binned": "r⊥, binned",
    "calibrators": "H0 of the ladder",
    "r_perp_within_bins": "r⊥, within bins",
}
# Each is a column of a table, which must stay readable.
_MAX_ELEMENTS, _MAX_PATTERNS = 8, 8
_SYMBOLS = (
    "Of BAO, y is the shape, a_rd the common offset of the scale and Δv⊥ the rest of it. Of "
    "supernovae, Mq̂ is what a model's calibration offsets explain and r⊥ the rest."
)
_PART = ours(block="Block", component="Component")
# Each is a row of Hubble diagrams, and a page holds three.
_MAX_MODELS = 3
# Residuals that agree to this share of their errors would only hide each other.
_ALIKE = 0.2
_ABOUT = "Data minus the baseline's best fit to each data set"


def _gains(saved: Saved) -> Table:
    """Divide the gain in χ² of the best elements of one sector, and of the best of all."""
    datasets = {name: each.elements for name, each in saved.diagnosed.items() if each.baseline}
    alone, best = defaultdict(list), []
    for name, elements in datasets.items():
        best.append(max(elements, key=lambda element: elements[element].net_gain or 0))
        for element, each in elements.items():
            if saved.datasets[name].elements[element].pattern.count("1") == 1:
                alone[element].append(each.net_gain or 0)
    shown = list(dict.fromkeys([*tables.largest(alone, max, _MAX_ELEMENTS), *best]))
    rows: list[list[Cell]] = []
    for name, elements in datasets.items():
        found = [elements[element] for element in shown]
        parts = [each.gain_parts or {} for each in found]
        for part in dict.fromkeys(part for each in parts for part in each):
            sizes = (Number(each.get(part, 0.0), None, ".1f", True) for each in parts)
            rows.append([name, *_split(saved, name, part), *sizes])
        totals = {"gain": [e.gain for e in found], "net gain": [e.net_gain for e in found]}
        for title, gains in totals.items():
            numbers = (measured(gain, None, ".1f", signed=True, strong=True) for gain in gains)
            rows.append([name, "all", title, *numbers])
    return Table(
        "gains",
        "How an element's gain in χ² over the baseline divides among the data. The net gain is "
        "less the effective number of parameters that the element adds. Shown are elements "
        "that change one sector, and each data set's best.",
        [DATASET, *_PART, *named(shown, "gain_")],
        rows,
        keys=3,
    )


def _predictive(saved: Saved) -> Table:
    limit = saved.thresholds.predictive_p
    chances = defaultdict(list)
    for name, dataset in saved.diagnosed.items():
        for bits in dataset.predictive.patterns:
            chances[bits].append(saved.datasets[name].patterns[bits].p)
    patterns = sorted(chances, key=lambda bits: -sum(chances[bits]))
    rows: list[list[Cell]] = []
    for name, dataset in saved.diagnosed.items():
        found = dataset.predictive
        for check, averaged in found.averaged.items():
            values = [averaged, *(found.patterns[bits].get(check) for bits in patterns)]
            numbers = (tables.predictive_p(p, limit) for p in values)
            good = Flag("errors too large", None) if averaged > TOO_GOOD else None
            told = good or tables.outcome(averaged >= limit)
            rows.append([name, *_split(saved, name, check), told, *numbers])
    columns = [OUTCOME, Column("p", "Averaged")]
    columns += [Column(f"p_{b}", tables.changed(saved.sectors, b, " + ")) for b in patterns]
    table = Table(
        "predictive",
        "Predictive p-values: how often data like these would fit worse, averaged over all "
        "elements and for the likeliest patterns, named by what they change. Bold marks a p below "
        f"{limit:g}, which is a poor fit, or above {TOO_GOOD:g}, which says that the errors are "
        f"too large. {_SYMBOLS}",
        [DATASET, *_PART, *columns],
        rows,
        keys=3,
    )
    return table.hiding(*(f"p_{bits}" for bits in patterns[_MAX_PATTERNS:]))


def _split(saved: Saved, dataset: str, name: str) -> tuple[str, str]:
    block, _, part = name.rpartition(".")
    title = wording.block_title(saved.datasets[dataset], block or name)
    return title, Prose(_COMPONENTS.get(part, part) if block else "")


def residuals_section(saved: Saved) -> Iterator[Part]:
    if saved.diagnostics:
        yield from (*_blocks(saved), _rulers(saved), *_supernovae(saved))
        yield from (Heading("Goodness of fit"), _gains(saved), _predictive(saved))
        left_out = tables.remarks(saved.diagnosed, lambda each: each.left_out)
        yield Bullets("Left out of the diagnostics", left_out)


def _baseline_residuals(dataset: DatasetDiagnostics) -> Mapping[str, Panel]:
    return dataset.elements[dataset.baseline].residuals if dataset.baseline else {}


def _blocks(saved: Saved) -> Iterator[Plot]:
    """Make one figure for each block that saves `panels`, and for BAO."""
    series: dict[str, dict[str, Any]] = defaultdict(dict)
    captions = {}
    for name, dataset in saved.diagnosed.items():
        for block, each in _baseline_residuals(dataset).items():
            source = wording.block_title(saved.datasets[name], block)
            if each["kind"] == "bao":
                series[block][name] = list(_bao_panels(each))
                captions[block] = (
                    f"BAO shape y = ln(D_M/D_H) and scale v = ln(D_V/r_d), from {source}. "
                    f"{_ABOUT}. "
                    "Δv⊥ is what remains of Δv when a common change of the ruler is taken out, "
                    "with the error bars of Δv."
                )
            elif each.get("panels"):
                series[block][name] = each["panels"]
                title = each.get("title", "Residuals")
                captions[block] = f"{title[:1].upper()}{title[1:]}, from {source}. {_ABOUT}."
    for block, found in series.items():
        (name, first), *others = found.items()
        if others and all(_alike(first, panels) for _, panels in others):
            found = {name: first}
            captions[block] += (
                f" Drawn for {titled(name)}; the others differ by under {_ALIKE:g} of an error bar."
            )
        elif others:
            captions[block] += " Points are offset for clarity."
        yield Plot(stem("residuals", block), captions[block], partial(overlaid, found))


def _alike(panels: Sequence[Panel], others: Sequence[Panel]) -> bool:
    return [each["x"] for each in panels] == [each["x"] for each in others] and all(
        np.allclose(one["residual"], other["residual"], 0, _ALIKE * np.array(one["error"]))
        and np.allclose(one["error"], other["error"], _ALIKE, 0)
        for one, other in zip(panels, others, strict=True)
    )


def _bao_panels(residuals: Panel) -> Iterator[Panel]:
    shape, scale = residuals["y"], residuals["v"]
    for rows, key, label in (
        (shape, "residual", r"$\Delta y$ [%]"),
        (scale, "residual", r"$\Delta v$ [%]"),
        (scale, "perp", r"$\Delta v_\perp$ [%]"),
    ):
        if rows["z"]:
            values, errors = ([100 * x for x in rows[name]] for name in (key, "error"))
            yield {
                "x": rows["z"],
                "residual": values,
                "error": errors,
                "x_label": "$z$",
                "y_label": label,
            }


def _rulers(saved: Saved) -> Table:
    rows: list[list[Cell]] = []
    for name, dataset in saved.diagnosed.items():
        for block, each in _baseline_residuals(dataset).items():
            if ruler := each.get("a_rd"):
                value, error = ruler["value"], ruler["error"]
                pull = Number(value / error, spec=".1f", signed=True) if error else None
                fixed = Number(ruler["error_at_fixed_model"], spec=".4f")
                title = wording.block_title(saved.datasets[name], block)
                rows.append([name, title, Number(value, error, ".4f", True), pull, fixed])
    titles = ours(block="Block", a_rd="a_rd", pull="Pull", fixed="Error at a fixed model")
    return Table(
        "ruler",
        "The common offset a_rd of the BAO scale from the baseline's best fit, with the "
        "scatter that the fit leaves in it. It locates a residual, and is no estimate of the "
        "ruler's amplitude.",
        [DATASET, *titles],
        rows,
    )


def _supernovae(saved: Saved) -> Iterator[Part]:
    found: dict[str, dict[str, Panel]] = defaultdict(dict)
    for name, dataset in saved.diagnosed.items():
        for element, described in dataset.elements.items():
            blocks = {b: r for b, r in described.residuals.items() if r["kind"] == "supernovae"}
            for block, each in blocks.items():
                if each["q"] or element == dataset.baseline:
                    found[name if len(blocks) == 1 else f"{name}, {block}"][element] = each
    if not found:
        return
    every = [(element, each) for results in found.values() for element, each in results.items()]
    models = list(dict.fromkeys(element for element, each in every if each["q"]))[:_MAX_MODELS]
    caption = (
        "The binned Hubble diagram, about the best fit of each supernova model alone. The residual "
        "Δμ splits into Mq̂, which that model's calibration offsets explain, and the rest, "
        "r⊥, drawn a little to the right."
        if models
        else f"The binned Hubble diagram. {_ABOUT}."
    )
    caption += (
        " Residuals are about their weighted mean, and neighbouring bins are correlated. The axis "
        f"is logarithmic beyond ±{LINEAR_MAGNITUDES:g} mag."
    )
    if any(each["high"][0] == 0 for _, each in every):
        caption += " On the distance ladder, the leftmost point is that of the calibrators."
    for some in tables.batches(found, 3):
        rows = [
            {(name, element): each.get(element) for name, each in some.items()}
            for element in models or [every[0][0]]
        ]
        yield Plot("hubble_diagram", caption, partial(hubble_diagrams, rows))
    yield _binned(found, models or [every[0][0]])


def _binned(found: Mapping[str, Mapping[str, Panel]], drawn: Sequence[str]) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            element,
            Number(z),
            tables.count(size),
            Number(residual, error, ".4f", True),
            *(Number(part, None, ".4f", True) for part in split),
        ]
        for name, results in found.items()
        for element, each in results.items()
        for z, size, residual, error, *split in zip(
            *(each[key] for key in ("z", "count", "residual", "error", "Mq", "r_perp")), strict=True
        )
    ]
    titles = ours(z="z", count="Rows", residual="Δμ", Mq="Mq̂", r_perp="r⊥")
    return Table(
        "hubble_diagram",
        "The binned Hubble diagram and its split, in magnitudes.",
        [DATASET, ELEMENT, *titles],
        rows,
        keys=3,
        chosen=[k for k, row in enumerate(rows) if row[1] in drawn],
        folded=True,
    )
