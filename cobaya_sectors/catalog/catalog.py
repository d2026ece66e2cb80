"""A catalog: the elements and data sets of a study, and the Cobaya input of each run."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

from cobaya.component import ComponentNotFoundError, get_component_class

from cobaya_sectors import likelihoods
from cobaya_sectors.averaging.plan import DEFAULT_DATASET, Element, Plan, read_max_active
from cobaya_sectors.averaging.posterior import Priors
from cobaya_sectors.blocks.block import Block
from cobaya_sectors.catalog.elements import (
    Alternative,
    CatalogElement,
    elements_of,
    for_data,
    read_sectors,
)
from cobaya_sectors.catalog.forecast import Forecast
from cobaya_sectors.catalog.messages import naming
from cobaya_sectors.catalog.overrides import Overrides
from cobaya_sectors.catalog.samplers import SamplerChoice
from cobaya_sectors.catalog.source import (
    CatalogLike,
    CatalogSource,
    absolute,
    as_mapping,
    find_catalog,
)
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.files.storage import require_file_name
from cobaya_sectors.likelihoods.sirens import Sirens
from cobaya_sectors.likelihoods.spectral_sirens import SpectralSirens
from cobaya_sectors.options import require_integer
from cobaya_sectors.physics.sectors import (
    PROPAGATION,
    SECTORS,
    pattern_of,
    switch_name,
    with_declared,
)
from cobaya_sectors.sectors.registry import named_options
from cobaya_sectors.theory.engines import BUILTIN, Engine
from cobaya_sectors.theory.likelihood import BlockLikelihood
from cobaya_sectors.theory.supernovae import SupernovaLikelihood

Likelihoods: TypeAlias = dict[str, dict[str, Any]]

_PREFIX = "cobaya_sectors.likelihoods."


def read_datasets(source: CatalogSource) -> dict[str, Likelihoods]:
    where = f"{source.where}: datasets"
    common = _block(source.content["likelihood"], source, f"{source.where}: likelihood")
    swapped = as_mapping(source.content["datasets"], where) or {DEFAULT_DATASET: None}
    datasets: dict[str, Likelihoods] = {}
    for key, entries in swapped.items():
        name = require_file_name(str(key), where)
        if name.lower() in map(str.lower, datasets):
            raise InputError(f"{where}: {name} is listed twice, apart from its letter case.")
        own = _block(entries, source, f"{where}: {name}")
        datasets[name] = common | {like: common.get(like, {}) | own[like] for like in own}
        if not datasets[name]:
            raise InputError(f"{where}: {name} has no likelihood.")
    return datasets


def _siren_blocks(block: Likelihoods, where: str) -> list[Block]:
    """Returns the data of one data set that a detection basis depends on."""
    kinds = {name: likelihood_class(name, options, where) for name, options in block.items()}
    return [
        kind(dict(block[name]), name).block
        for name, kind in kinds.items()
        if issubclass(kind, Sirens | SpectralSirens)
    ]


def _block(entries: Any, source: CatalogSource, where: str) -> Likelihoods:
    block = {}
    if isinstance(entries, Mapping):
        entries = {
            name: {"external": entry} if _is_function(entry) else entry
            for name, entry in entries.items()
        }
    for name, options in named_options(entries or {}, where).items():
        if not options and "." in name and (source.folder / name).is_file():
            raise InputError(
                f"{where}: {name} is a file. Name its likelihood too, as in "
                f"`Supernovae: {{data_file: {name}}}`."
            )
        elsewhere = options.keys() & {"class", "external", "python_path"}
        if name in likelihoods.__all__ and not elsewhere:
            name = _PREFIX + name
        if options.get("class") in likelihoods.__all__ and "python_path" not in options:
            options["class"] = _PREFIX + options["class"]
        if "python_path" in options:
            options["python_path"] = absolute(options["python_path"], source.folder)
        component = likelihood_class(name, options, where)
        if issubclass(component, BlockLikelihood):
            for key in options:
                if key == "path" or key.endswith("_file"):
                    options[key] = absolute(options[key], source.folder)
        if issubclass(component, SupernovaLikelihood) and source.content["convention"]:
            options.setdefault("convention", source.content["convention"])
        block[name] = options
    return block


def _is_function(entry: Any) -> bool:
    """Spots Cobaya's short form of `external`. Other text is more likely a misplaced option."""
    return callable(entry) or str(entry).startswith(("lambda", "import_module"))


def likelihood_class(name: str, options: dict[str, Any], where: str) -> type:
    if "external" in options:
        return object
    try:
        return get_component_class(
            name,
            kind="likelihood",
            component_path=options.get("python_path"),
            class_name=options.get("class"),
            not_found_level="debug",
        )
    except ComponentNotFoundError:
        wanted = str(options.get("class", name)).removeprefix(_PREFIX)
        error = unknown("likelihood", wanted, likelihoods.__all__, where)
        raise InputError(f"{error} Others go by their full names, as in Cobaya.") from None


THEORY = "cobaya_sectors.Sectors"
_MAX_SEEDS = 10_000


@dataclass(frozen=True)
class Catalog:
    source: CatalogSource
    sectors: tuple[str, ...]
    # Those that the pattern prior allows.
    elements: tuple[CatalogElement, ...]
    datasets: dict[str, Likelihoods]
    overrides: Overrides
    sampler: SamplerChoice
    plan: Plan
    forecast: Forecast | None = None
    # The file of each `subject`, once the builtin engine stands in for the Boltzmann code.
    learned: dict[str, str] | None = None

    @classmethod
    def read(cls, catalog: CatalogLike | CatalogSource) -> Self:
        source = catalog if isinstance(catalog, CatalogSource) else find_catalog(catalog)
        content, where = source.content, source.where
        with naming(where):
            sectors = read_sectors(
                content["sectors"], content["sigma"], content["declare"], where, source.folder
            )
            datasets = read_datasets(source)
            if (name := PROPAGATION.name) in sectors:
                blocks = {key: _siren_blocks(data, where) for key, data in datasets.items()}
                sectors[name] = tuple(for_data(each, blocks, where) for each in sectors[name])
            elements = elements_of(sectors, read_max_active(content["max_active"]))
            models = [each.model for choices in sectors.values() for each in choices]
            overrides = Overrides.read(source, models)
            plan = Plan(
                sectors=tuple(sectors),
                elements={element.name: _planned(element, tuple(sectors)) for element in elements},
                datasets=tuple(datasets),
                seeds=_seeds(content["seeds"], f"{where}: seeds"),
                pattern_prior=as_mapping(content["pattern_prior"], f"{where}: pattern_prior")
                or (None if models else dict.fromkeys(sectors, 0.0)),
                max_active=content["max_active"],
                thresholds=as_mapping(content["thresholds"], f"{where}: thresholds"),
                words={each.label: _words(each) for some in sectors.values() for each in some},
            )
            allowed = zip(elements, Priors.of(plan).needed, strict=True)
            elements = tuple(element for element, needed in allowed if needed)
            sampler = SamplerChoice.read(content["sampler"], f"{where}: sampler")
            real = cls(source, tuple(sectors), elements, datasets, overrides, sampler, plan)
            if (entry := content["forecast"]) is None:
                return real
            forecast = Forecast.read(entry, real.alternatives, real._inputs, f"{where}: forecast")
        return replace(real, forecast=forecast)

    def _inputs(self, element: CatalogElement) -> dict[str, dict[str, Any]]:
        """Returns the input on each data set of an element that may have sectors of its own."""
        wider = replace(self, sectors=(*self.sectors, *sorted(element.sectors)))
        return {dataset: wider.model_input(dataset, element) for dataset in self.datasets}

    @property
    def declared(self) -> dict[str, dict[str, Any]]:
        """The plan keeps these declarations, of the sectors that have models."""
        table = with_declared(self.source.content["declare"])
        rows = (table[name] for name in self.sectors if name not in SECTORS)
        return {row.name: row.declaration() | {"title": row.title} for row in rows}

    @property
    def alternatives(self) -> list[Alternative]:
        """This lists each model of the elements once."""
        listed = (each for element in self.elements for each in element.alternatives)
        return list({each.label: each for each in listed}.values())

    def element(self, name: str) -> CatalogElement:
        return next(each for each in self.elements if each.name == name)

    def handed(self, element: CatalogElement) -> list[Alternative]:
        """Returns the element's models that hand the catalog's Boltzmann code physics to learn."""
        engine = Engine.read(self.source.content["engine"], f"{self.source.where}: engine")
        return [each for each in element.alternatives if engine.is_handed(each.model)]

    def subject(self, element: CatalogElement) -> str:
        """Names what is learned for the element."""
        return CatalogElement(tuple(self.handed(element))).name

    def _engine(self, element: CatalogElement) -> Any:
        if self.learned is None:
            return self.source.content["engine"]
        file = self.learned.get(self.subject(element))
        return {BUILTIN: {"learned": file}} if file else BUILTIN

    def model_input(self, dataset: str, element: CatalogElement) -> dict[str, Any]:
        """Returns the Cobaya input of one element on one data set, without sampler and output."""
        params, prior = self.overrides.apply(element.models)
        # The theory learns of a declared sector from its model, so has no switch where it is off.
        known = [sector for sector in self.sectors if sector in (*SECTORS, *element.sectors)]
        switches = {switch_name(sector): int(sector in element.sectors) for sector in known}
        models = {model.name: self.overrides.entry(model) or None for model in element.models}
        likelihoods = {name: options or None for name, options in self.datasets[dataset].items()}
        if self.forecast:
            likelihoods = self.forecast.applied(dataset, likelihoods)
        blocks = {
            "theory": {THEORY: {"engine": self._engine(element), "models": models or None}},
            "likelihood": likelihoods,
            "params": params | switches,
            "prior": prior,
            "packages_path": absolute(self.source.content["packages_path"], self.source.folder),
        }
        return deepcopy({key: block for key, block in blocks.items() if block})


def _planned(element: CatalogElement, sectors: tuple[str, ...]) -> Element:
    pattern = pattern_of(element.sectors, sectors)
    return Element(pattern, element.weight, tuple(each.label for each in element.alternatives))


def _words(alternative: Alternative) -> dict[str, str]:
    offsets = alternative.model.calibration()
    told = {"description": alternative.model.description, "offsets": offsets and offsets.columns}
    return {key: text for key, text in told.items() if text}


def _seeds(seeds: Any, where: str) -> tuple[int, ...]:
    if not isinstance(seeds, list | tuple | range) or not 0 < len(seeds) <= _MAX_SEEDS:
        raise InputError(f"{where} must be a list such as [1, 2, 3], of at most {_MAX_SEEDS}.")
    return tuple(require_integer(seed, f"{where}: each seed", 0, 2**31 - 1) for seed in seeds)
