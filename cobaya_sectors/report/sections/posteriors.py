"""The model-averaged posterior as curves in redshift, and the bases that they are made of."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.checks.results import Basis, BasisPlace
from cobaya_sectors.physics.sectors import EXPANSION
from cobaya_sectors.report.document import (
    Cell,
    Heading,
    Number,
    Parameter,
    Part,
    Plot,
    Prose,
    Table,
    in_words,
    stem,
)
from cobaya_sectors.report.figures import curves
from cobaya_sectors.report.saved import Saved
from cobaya_sectors.report.tables import DATASET, SECTOR, batches, largest, ours

_AVERAGED = (
    "Lines are medians, and bands hold 68% and 95% of the posterior, averaged over all elements"
)
_QUANTILES = ours(q025="2.5%", q16="16%", median="Median", q84="84%", q975="97.5%")
_DEPARTURE_OF_W = "$1+w(z)$"
# The draws of more models would hide each other.
_MAX_MODELS = 6


def curves_section(saved: Saved) -> Iterator[Part]:
    if saved.diagnostics:
        z, bases = np.array(saved.diagnostics.z), saved.diagnostics.bases
        yield from (*_departures(saved, z), *_hubble_rate(saved, z))
        yield _band_table(saved, z)
        if found := [*_bases(saved, bases, z), *_places(saved, bases)]:
            yield Heading("The detection bases")
            yield from found


def _plain(label: str) -> str:
    """Strip an axis label of its mathtext."""
    return re.sub(r"\\(?:rm|math[a-z]+|left|right|[,;!])|[$\\{}]", "", label)


def _is_w(sector: str, label: str) -> bool:
    """The diagnostics hold 1+w, and readers expect w."""
    return label == _DEPARTURE_OF_W and sector == EXPANSION.name


def _departures(saved: Saved, z: Array) -> Iterator[Plot]:
    found: dict[tuple[str, str], dict[str, Array]] = defaultdict(dict)
    for name, dataset in saved.diagnosed.items():
        for band in dataset.bands.departures:
            found[band.sector, band.label][name] = np.array(band.quantiles)
    for (sector, label), quantiles in found.items():
        chances = [f"{saved.datasets[name].sectors[sector].P:.2f}" for name in quantiles]
        rest = (
            f"{_AVERAGED}. The sector is on with P = {in_words(chances)}, and the rest lies on "
            "the baseline, in grey. A band is also narrow where the models allow little change, "
            "whatever the data say."
        )
        if _is_w(sector, label):
            w = {name: rows - 1 for name, rows in quantiles.items()}
            draw = partial(curves.bands, z, w, "$w(z)$", -1)
            yield Plot("w", f"The equation of state of dark energy. {rest}", draw)
        else:
            caption = f"The change in {saved.spelled(sector)}: {_plain(label)}. {rest}"
            draw = partial(curves.bands, z, quantiles, label, 0)
            yield Plot(stem("band", sector, _plain(label)), caption, draw)


def _hubble_rate(saved: Saved, z: Array) -> Iterator[Plot]:
    found = {name: each.bands.H for name, each in saved.diagnosed.items() if each.bands.H}
    if not found:
        return
    rates = {name: np.array(each.quantiles) for name, each in found.items()}
    if all(each.baseline for each in found.values()):
        rates = {
            name: 100 * (rows / np.array(found[name].baseline) - 1) for name, rows in rates.items()
        }
        caption = f"The expansion rate H(z), against the baseline's best fit. {_AVERAGED}."
        yield Plot("hubble_rate", caption, partial(curves.bands, z, rates, r"$\Delta H/H$ [%]", 0))
    else:
        rates = {name: rows / (1 + z) for name, rows in rates.items()}
        draw = partial(curves.bands, z, rates, "$H/(1+z)$ [km/s/Mpc]", None)
        yield Plot("hubble_rate", f"The expansion rate. {_AVERAGED}.", draw)


def _band_table(saved: Saved, z: Array) -> Table:
    rows: list[list[Cell]] = []
    for name, dataset in saved.diagnosed.items():
        for band in filter(None, [*dataset.bands.departures, dataset.bands.H]):
            label, shift = Prose(_plain(band.label)), 0
            if _is_w(band.sector, band.label):
                label, shift = Prose("w(z)"), -1
            rows += [
                [name, label, Number(at, spec=".2f"), *(Number(q + shift) for q in quantiles)]
                for at, *quantiles in zip(z.tolist(), *band.quantiles, strict=True)
            ]
    return Table(
        "bands",
        "The quantiles of the model-averaged curves.",
        [DATASET, *ours(curve="Curve", z="z"), *_QUANTILES],
        rows,
        keys=3,
        chosen=[k for k in range(len(rows)) if k % len(z) % 10 == 0],
        folded=True,
    )


def _bases(saved: Saved, bases: Mapping[str, Basis], z: Array) -> Iterator[Part]:
    rows: list[list[Cell]] = []
    for model, basis in bases.items():
        sector, names = basis.sector, basis.amplitudes
        shapes = {label: np.array(each) for label, each in basis.curves.items()}
        if shapes:
            yield Plot(
                stem("basis", model),
                f"The basis functions of {model}, in {saved.spelled(sector)}. Each is the change "
                "for an amplitude of one Fisher unit, which moves the reference data by Δχ² = 1.",
                partial(curves.basis, z, shapes, names),
            )
        for k, name in enumerate(names):
            rms = {label: np.sqrt(np.mean(each[k] ** 2)) for label, each in shapes.items()}
            sizes = {f"{_plain(label)}, rms": size for label, size in rms.items()}
            sizes |= {"δ ln r_d": basis.log_rd[k]} if basis.log_rd else {}
            rows += [
                [sector, model, Parameter(name), Prose(what), Number(float(size), spec=".3g")]
                for what, size in sizes.items()
            ]
    if rows:
        yield Table(
            "bases",
            f"The physical size of one Fisher unit of each mode, for z ≤ {z[-1]:g}.",
            [SECTOR, *ours(model="Model", amplitude="Amplitude", quantity="Quantity", size="Size")],
            rows,
            keys=3,
            folded=True,
        )


def _places(saved: Saved, bases: Mapping[str, Basis]) -> Iterator[Part]:
    rows: list[list[Cell]] = []
    for sector in saved.sectors:
        found = {
            name: {model: each for model, each in dataset.places.items() if each.sector == sector}
            for name, dataset in saved.diagnosed.items()
        }
        found = {name: places for name, places in found.items() if places}
        models = list(dict.fromkeys(model for places in found.values() for model in places))
        # Alone, the modes themselves are in the corner plots.
        if len(models) < 2 and set(models) <= bases.keys():
            continue
        rows += [_place_row(n, sector, *item) for n, each in found.items() for item in each.items()]
        drawn = _likeliest(saved, sector, models)
        caption = (
            f"Posterior draws of the models of {saved.spelled(sector)}, each alone, projected on "
            "the sector's detection modes s, in Fisher units. The remainder is the part of a "
            "model's shift that no mode captures. The cross is the baseline."
        )
        if len(drawn) < len(models):
            caption += f" These are the {len(drawn)} likeliest models."
        for some in batches(found, 3):
            yield Plot(stem("models", sector), caption, partial(curves.places, some, drawn))
    if rows:
        titles = ours(model="Model", captured="Along the modes", remainder="Remainder")
        yield Table(
            "models",
            "How much of each model's shift from the baseline the detection modes capture: the "
            "posterior mean and standard deviation of the norms, in Fisher units.",
            [SECTOR, DATASET, *titles],
            rows,
            keys=3,
            folded=True,
        )


def _likeliest(saved: Saved, sector: str, models: list[str]) -> list[str]:
    results = [each.sectors[sector].models for each in saved.shown.values()]
    factors = {model: [each[model].lnB for each in results if model in each] for model in models}
    return largest(factors, lambda lnB: max(lnB, default=-np.inf), _MAX_MODELS)


def _place_row(dataset: str, sector: str, model: str, place: BasisPlace) -> list[Cell]:
    norms = np.linalg.norm(place.modes, axis=1), np.array(place.remainder)
    moments = (Number(float(each.mean()), float(each.std()), ".2f") for each in norms)
    return [sector, dataset, model, *moments]
