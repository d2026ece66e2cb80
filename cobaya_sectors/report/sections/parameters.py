"""Each element's parameters and fit, its profiles, and the averages that mean the same in all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cobaya_sectors.averaging import profiles
from cobaya_sectors.averaging.pooled import Pooled, reference_of
from cobaya_sectors.averaging.summary import DatasetResult
from cobaya_sectors.catalog.posteriors import Names, Posteriors
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.record import SUFFIX, RunRecord
from cobaya_sectors.files.storage import beside
from cobaya_sectors.report import constraints
from cobaya_sectors.report.document import (
    Cell,
    Heading,
    Number,
    Paragraph,
    Parameter,
    Part,
    Plot,
    Table,
    stem,
)
from cobaya_sectors.report.figures import corner
from cobaya_sectors.report.figures.profile import profile
from cobaya_sectors.report.saved import Saved, mixture, root_of
from cobaya_sectors.report.tables import batches, largest, named, ours

# The likeliest elements of one model that are shown, and those of several.
_MOST_SINGLE, _MOST_COMBINED = 20, 3
# The contours of more elements would hide each other.
_MOST_OVERLAID = corner.MAX_FILLED
# A corner plot of more parameters is unreadable at a page's width.
_MAX_DRAWN = 5
_AVERAGED_FIRST = ("omegam", "H0", "S8")


def parameters_section(saved: Saved) -> Iterator[Part]:
    if saved.plan:
        yield from _elements(saved)
    yield from _profiles(saved)
    found = {name: _averages(dataset) for name, dataset in saved.shown.items()}
    if names := list(dict.fromkeys(name for each in found.values() for name in each)):
        yield Heading("Averages over models")
        yield from _corner(saved, sorted(names, key=lambda name: name not in _AVERAGED_FIRST))
        yield _table(found, names)


def _elements(saved: Saved) -> Iterator[Part]:
    summary, elements = saved.summary, _shown(saved)
    pairs = [(dataset, element) for element in elements for dataset in saved.shown]
    posteriors = Posteriors(summary, saved.folder)
    try:
        posteriors.complete(pairs, fit=False)
        singles = ((d, e) for d, e in pairs if len(saved.datasets[d].elements[e].models) <= 1)
        samples = {pair: posteriors.samples(*pair, fit=False) for pair in singles}
    except InputError as error:
        yield Paragraph(f"The elements' own posteriors are not drawn: {error}", "aside")
        samples = {}
    everything = [(d, e) for d, each in saved.datasets.items() for e in each.elements]
    numbers = constraints.flat(summary, everything)
    if all(summary.datasets[d].elements[e].parameters for d, e in pairs):
        yield replace(constraints.comparison(summary, pairs), data=numbers)
    if not all((fit := summary.datasets[d].elements[e].fit) and fit.chi2 for d, e in pairs):
        yield Paragraph(
            "“cobaya-sectors table” adds the best fits and derived parameters.", "aside"
        )
    yield replace(constraints.fits(summary, pairs), data=constraints.fits(summary, everything))
    yield from _contours(saved, samples)
    for element in elements:
        yield replace(constraints.of_element(summary, element, list(saved.shown)), folded=True)


def _shown(saved: Saved) -> list[str]:
    """List the baseline, each model by itself, and the likeliest combinations, in their order."""
    first = next(iter(saved.shown.values()))
    chances = {
        name: max(each.elements[name].p for each in saved.shown.values())
        for name, element in first.elements.items()
        if element.prior > 0 and all(name in each.elements for each in saved.shown.values())
    }
    single = {name: p for name, p in chances.items() if len(first.elements[name].models) <= 1}
    combined = {name: p for name, p in chances.items() if name not in single}
    kept = {reference_of(first), *largest(single, float, _MOST_SINGLE)}
    kept.update(largest(combined, float, _MOST_COMBINED))
    return [name for name in chances if name in kept]


def _contours(saved: Saved, samples: Mapping[Names, Pooled]) -> Iterator[Plot]:
    if not samples:
        return
    first = next(iter(saved.shown.values()))
    baseline = reference_of(first)
    by_element: dict[str, dict[str, list[Pooled]]] = {}
    for (dataset, element), each in samples.items():
        by_element.setdefault(element, {})[dataset] = [each]
    names = {element: _common(each) for element, each in by_element.items()}
    yield from _distance_scale(saved, samples, names)
    if baseline not in names:
        return
    levels, beside_h0 = _levels(len(saved.shown)), {}
    for element, mixtures in by_element.items():
        own = [name for name in names[element] if name not in names[baseline]]
        # Of many amplitudes, the first is their scale or the best measured.
        own = own[:1] if len(own) > _MAX_DRAWN else own
        caption = f"The parameters of {element}. {levels}"
        if len(own) == 1 and "H0" in names[element]:
            beside_h0[element] = corner.Panel(element, own[0], "H0", mixtures)
        elif len(own) == 2:
            draw = partial(corner.in_panels, [corner.Panel(element, own[0], own[1], mixtures)])
            yield Plot(stem("contours", element), caption, draw)
        elif own:
            yield Plot(stem("contours", element), caption, partial(corner.corner, mixtures, own))
    for panels in batches(beside_h0, 9):
        caption = f"Each model's own parameter against H_0. {levels}"
        yield Plot("contours", caption, partial(corner.in_panels, list(panels.values())))


def _distance_scale(
    saved: Saved, samples: Mapping[Names, Pooled], names: Mapping[str, list[str]]
) -> Iterator[Plot]:
    """Overlay the elements in Ωm and h r_d or, where no data measure r_d, in Ωm and H0."""
    common = set.intersection(*map(set, names.values()))
    if not {"omegam", y := "rdragh" if "rdragh" in common else "H0"} <= common:
        return
    first = next(iter(saved.shown.values()))
    baseline = reference_of(first)
    chances = {name: np.inf if name == baseline else first.elements[name].p for name in names}
    drawn = largest(chances, float, _MOST_OVERLAID)
    for datasets in batches(saved.shown, 6):
        some = {(d, e): each for (d, e), each in samples.items() if d in datasets and e in drawn}
        caption = "The matter density and the distance scale, for each element by itself. "
        caption += _levels(len(drawn if drawn[1:] else datasets))
        if len(drawn) < len(names):
            caption += f" The likeliest of {len(names) - 1} models are drawn."
        yield Plot(stem("omegam", y), caption, partial(corner.contours, some, "omegam", y))


def _common(mixtures: corner.Mixtures) -> list[str]:
    first, *others = (part.names for parts in mixtures.values() for part in parts)
    return [name for name in first if all(name in each for each in others)]


def _levels(overlaid: int) -> str:
    return f"Contours hold {'68% and 95%' if overlaid <= corner.MAX_FILLED else '68%'}."


def _profiles(saved: Saved) -> Iterator[Part]:
    for found in profiles.saved_profiles(saved.folder):
        datasets = found.datasets.items()
        kept = {
            d: each for d, each in datasets if each.identity == _identity(saved, d, found.element)
        }
        if len(kept) < len(datasets):
            yield Paragraph(
                f"A saved profile of {found.parameter} in {found.element} is left out, as these "
                "runs do not have its data and priors.",
                "aside",
            )
        if kept:
            table = constraints.profile(
                shown := profiles.Profiles.from_json(found | {"datasets": kept})
            )
            caption = (
                f"The profile likelihood of {found.parameter} in {found.element}, over its "
                "marginal posterior. They differ where the volume of the prior matters. Bars are "
                "the profile's 68% and 95% confidence intervals."
            )
            yield from (Plot(table.name, caption, partial(profile, shown)), table)


def _identity(saved: Saved, dataset: str, element: str) -> str | None:
    elements = saved.datasets[dataset].elements if dataset in saved.datasets else {}
    if element not in elements:
        return None
    record = beside(root_of(saved.folder, dataset, element, elements[element].runs[0]), SUFFIX)
    return profiles.of_record(RunRecord.read(record)) if saved.plan and record.exists() else None


def _averages(dataset: DatasetResult) -> dict[str, tuple[float, float]]:
    """Give the mean and deviation of each quantity that every element has."""
    found = {
        name: (each.mean, each.std)
        for name, each in dataset.parameters.items()
        if each.P > 1 - 1e-12 and not name.startswith("chi2")
    }
    elements = [each for each in dataset.elements.values() if each.prior > 0]
    chances, own = [each.p for each in elements], [each.parameters or {} for each in elements]
    for name in own[0]:
        if name not in found and all(name in each for each in own):
            means, deviations = np.array([(each[name].mean, each[name].std) for each in own]).T
            mean = float(chances @ means)
            found[name] = mean, float(np.sqrt(chances @ (deviations**2 + (means - mean) ** 2)))
    if all(own):
        found = {name: each for name, each in found.items() if all(name in p for p in own)}
    return found if len(elements) > 1 else {}


def _corner(saved: Saved, names: Sequence[str]) -> Iterator[Part]:
    try:
        mixtures = {dataset: mixture(saved, dataset) for dataset in saved.shown}
    except InputError as error:
        yield Paragraph(f"There are no corner plots: {error}", "aside")
        return
    common = _common(mixtures)
    if drawn := [name for name in names if name in common][: len(_AVERAGED_FIRST)]:
        caption = "Averages over all elements, each weighted by its posterior probability."
        if len(drawn) > 1:
            caption += f" {_levels(len(mixtures))}"
        yield Plot("corner", caption, partial(corner.corner, mixtures, drawn))


def _table(found: Mapping[str, Mapping[str, tuple[float, float]]], names: Sequence[str]) -> Table:
    def cell(moments: tuple[float, float] | None) -> Cell:
        return moments and Number(*moments, constraints.digits_of(moments[1]))

    return Table(
        "parameters",
        "Averages over all elements: the mean and standard deviation of each quantity that means "
        "the same in all. They include the uncertainty about the model.",
        [*ours(parameter="Parameter"), *named(found, "mean_")],
        [[Parameter(name), *(cell(each.get(name)) for each in found.values())] for name in names],
    )
