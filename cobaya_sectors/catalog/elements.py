"""A catalog's elements: every way to choose at most one alternative for each sector."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from cobaya_sectors.averaging.plan import MAX_SECTORS
from cobaya_sectors.blocks.block import Block
from cobaya_sectors.catalog.source import absolute, known_spelling, with_known_keys
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.problem import changes_predictions
from cobaya_sectors.files.storage import require_file_name
from cobaya_sectors.options import require_flag, require_number
from cobaya_sectors.physics.sectors import SECTORS, SUPERNOVAE, with_declared
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.sectors.registry import (
    MODELS,
    check_compatible,
    is_builtin,
    is_user_model,
    make_model,
    named_options,
    option_names,
)
from cobaya_sectors.sectors.user.definition import find_file

BASELINE = "baseline"
MAX_ELEMENTS = 100_000


@dataclass(frozen=True)
class Alternative:
    label: str
    model: SectorModel
    # Relative to the other alternatives of its sector.
    weight: float = 1.0
    # The label of the split model that this is part of.
    family: str | None = None

    def fits_with(self, other: "Alternative") -> bool:
        # Two parts of one family are an alternative of their own already.
        related = self.family is not None and self.family == other.family
        return not related and set(self.model.sectors).isdisjoint(other.model.sectors)


@dataclass(frozen=True)
class CatalogElement:
    # In the order of their sectors.
    alternatives: tuple[Alternative, ...]

    @property
    def name(self) -> str:
        return "+".join(each.label for each in self.alternatives) or BASELINE

    @property
    def models(self) -> tuple[SectorModel, ...]:
        return tuple(each.model for each in self.alternatives)

    @property
    def cosmological(self) -> tuple[str, ...]:
        """Return the labels of the models that change predictions.

        Elements with the same share them.
        """
        return tuple(each.label for each in self.alternatives if changes_predictions(each.model))

    @property
    def sectors(self) -> frozenset[str]:
        return frozenset(sector for model in self.models for sector in model.sectors)

    @property
    def weight(self) -> float:
        return math.prod((each.weight for each in self.alternatives), start=1.0)


def read_sectors(
    sectors: Any, sigma: Any, declared: Any, where: str, folder: Path
) -> dict[str, tuple[Alternative, ...]]:
    """Returns each sector's alternatives. One that carries several sectors is under the first."""
    table = with_declared(declared, f"{where}: declare")
    listed = with_known_keys(sectors, table, "sector", f"{where}: sectors")
    widths = with_known_keys(sigma, table, "sector", f"{where}: sigma")
    if not listed:
        # A plain fit of the baseline. Its pattern needs a bit, which no element turns on.
        return {SECTORS[0]: ()}
    for sector, width in widths.items():
        require_number(width, f"{where}: sigma: {sector}", above=0)
    found = []
    for sector in (sector for sector in table if sector in listed):
        place = f"{where}: sectors: {sector}"
        if not listed[sector]:
            raise InputError(f"{place} lists no model. Leave the sector out to keep it off.")
        for label, options in named_options(listed[sector], place).items():
            weight = require_number(options.pop("weight", 1), f"{place}: {label}: weight", above=0)
            if is_user_model(label, options):
                options["declare"] = declared
                offsets = widths.get(SUPERNOVAE.name if sector in SECTORS else sector)
                choices = _user_alternatives(label, options, weight, offsets, place, folder)
            else:
                if sector in (declared or ()):
                    options["declare"] = {sector: table[sector].declaration()}
                choices = [_builtin(label, options, weight, widths.get(sector), place)]
            if sector not in (whole := choices[-1].model).sectors:
                raise InputError(f"{place}: {whole.name} belongs to the sector {whole.sector}.")
            found += choices
    _check_together(found, f"{where}: sectors")
    return {
        sector: tuple(each for each in found if each.model.sector == sector)
        for sector in table
        if any(sector in each.model.sectors for each in found)
    }


def _builtin(
    label: str, options: dict[str, Any], weight: float, sigma: float | None, where: str
) -> Alternative:
    name = known_spelling(options.get("class", label), MODELS, "model", where)
    if options.pop("class", None) is None:
        label = name
    if sigma is not None and "sigma" in option_names(name, where):
        options.setdefault("sigma", sigma)
    return Alternative(label, make_model(name, options, where), weight)


def _user_alternatives(
    label: str,
    options: dict[str, Any],
    weight: float,
    sigma: float | None,
    where: str,
    folder: Path,
) -> list[Alternative]:
    """Returns the model, after its parts if it is to be split."""
    split = require_flag(options.pop("split", False), f"{where}: {label}: split")
    module = str(options.get("class", label)).rpartition(".")[0]
    if module and options.get("python_path") is None and find_file(module, folder):
        options["python_path"] = "."
    if "python_path" in options:
        options["python_path"] = absolute(options["python_path"], folder)
    model = make_model(label, options, where)
    if sigma is not None and model.calibration() is not None and "sigma" not in options:
        model = make_model(label, options | {"sigma": sigma}, where)
    if not split:
        return [Alternative(model.name, model, weight)]
    if len(model.sectors) == 1:
        raise InputError(f"{where}: {model.name} has one sector, so there is nothing to split.")
    parts = [
        make_model("_".join([model.name, *only]), model.entry() | {"only": list(only)}, where)
        for count in range(1, len(model.sectors))
        for only in combinations(model.sectors, count)
    ]
    return [Alternative(each.name, each, weight, model.name) for each in (*parts, model)]


def _check_together(alternatives: Sequence[Alternative], where: str) -> None:
    taken = {BASELINE}
    for each in alternatives:
        if "+" in require_file_name(each.label, where):
            raise InputError(
                f"{where}: {each.label!r} may not hold +, which joins an element's models."
            )
        if each.label.lower() in taken:
            raise InputError(f"{where}: the name {each.label.lower()!r} is taken twice.")
        taken.add(each.label.lower())
    for each in alternatives:
        if not is_builtin(each.model) or each.model.sector not in SECTORS:
            for other in filter(each.fits_with, alternatives):
                check_compatible([each.model, other.model], where)


def for_data(
    alternative: Alternative, blocks: Mapping[str, Sequence[Block]], where: str
) -> Alternative:
    """Returns the alternative with the basis that `blocks`, by data set, give it."""
    found = {name: alternative.model.for_data(each) for name, each in blocks.items() if each}
    first, model = next(iter(found.items()), ("", alternative.model))
    if names := [name for name, other in found.items() if other is not model and other != model]:
        raise InputError(
            f"{where}: the data sets {first} and {names[0]} have different sirens, so they would "
            f"give {alternative.label} different bases and priors. Run a catalog for each, or set "
            "the model's option `sirens` to the pairs of z and σ(ln d) that are to serve both."
        )
    return replace(alternative, model=model)


def elements_of(
    sectors: Mapping[str, Sequence[Alternative]], max_active: int = MAX_SECTORS
) -> tuple[CatalogElement, ...]:
    """Lists the elements, from the baseline to those with `max_active` sectors on."""
    # The number of ways to choose 0, 1, 2, ... alternatives.
    ways = [1]
    for size in map(len, sectors.values()):
        ways = [same + size * fewer for same, fewer in zip([*ways, 0], [0, *ways], strict=True)]
    if (count := sum(ways[: max_active + 1])) > MAX_ELEMENTS:
        raise InputError(f"sectors gives {count} elements. The limit is {MAX_ELEMENTS}.")
    choices: list[tuple[Alternative, ...]] = [()]
    for alternatives in sectors.values():
        choices += [
            (*chosen, each)
            for each in alternatives
            for chosen in choices
            if all(map(each.fits_with, chosen))
            and sum(len(one.model.sectors) for one in (*chosen, each)) <= max_active
        ]
    return tuple(sorted(map(CatalogElement, choices), key=lambda element: len(element.sectors)))
