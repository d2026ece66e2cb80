"""The base of our Cobaya likelihoods: a data block, fed by whichever theory is present.

With `correlated_with`, the block is the Gaussian of its own data given those of its partners, so
that the product of all the likelihoods is the joint one.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.model import Model, as_requirement_list
from cobaya.theory import Provider

from cobaya_sectors import __version__
from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.block import Block, ConditionalBlock, GaussianBlock
from cobaya_sectors.blocks.forecast import signature, with_errors_scaled
from cobaya_sectors.data.descriptions import described
from cobaya_sectors.data.references import references
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.files.storage import sha256_of
from cobaya_sectors.files.tables import read_table
from cobaya_sectors.options import existing_file
from cobaya_sectors.physics.cosmology import NEEDS_RECOMBINATION
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory._cobaya import collect_requirements, only_evaluated, options_being_cited
from cobaya_sectors.theory.compatibility import HoldsBlock
from cobaya_sectors.theory.components import CachedDefaults
from cobaya_sectors.theory.inputs import kept_likelihoods, short_names
from cobaya_sectors.theory.provided import ProvidedPredictions, distance_requirements
from cobaya_sectors.theory.sectors import find_sectors

_COLUMNS = {"row": ("row", "i"), "column": ("column", "j"), "value": ("covariance", "cov", "value")}
_FORECAST = ("model", "params", "errors", "signature", "size", "data")
_KEEP_ONE = "Keep one. A catalog has the default `likelihood` and `datasets` unless it gives both."


@dataclass(frozen=True)
class Variant:
    """Another way to set a likelihood up. Those of one group and name make one robustness row."""

    group: str
    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    # Why it cannot be tried on these data.
    skipped: str | None = None
    # Whether the evidence under these models can depend on it.
    matters: Callable[[Sequence[SectorModel]], bool] = field(default=lambda models: True)
    # The choice in words, for a report's reader: a phrase such as "BAO without DESI's QSO".
    description: str = ""


class BlockLikelihood(HoldsBlock, CachedDefaults, Likelihood):
    """This makes a block a Cobaya likelihood. Subclasses write `make_block` and `identity`."""

    # Cobaya would turn an error into ln L = −∞, which silently changes an evidence.
    stop_at_error = True
    # Other likelihoods whose errors are correlated with these, and a table of the covariance.
    correlated_with: list[str] | str | None = None
    cross_covariance_file: str | None = None
    # Predicted data in place of the measurements, as a catalog's key `forecast` writes them.
    forecast: dict[str, Any] | None = None
    # How the modules of other packages' likelihoods of the same data begin.
    _copied_in: ClassVar[tuple[str, ...]] = ()
    # A group of the robustness table, and the values of the option `release` that it tries.
    _releases: ClassVar[tuple[str, Collection[str]]] = ("", ())

    def make_block(self, models: tuple[SectorModel, ...]) -> Block:
        """Return the block under the models that are switched on.

        Cobaya asks for requirements before the switches are known, so this is called with no
        models at start-up, and again if any is on. Keep what is slow in a cache.
        """
        raise NotImplementedError

    def join(self, model: Model) -> None:
        """Adapt to the engine and to the other likelihoods, before the block is made again."""

    def identity(self) -> dict[str, Any]:
        """Return the options and hashes that comparable runs must share, as JSON values."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        """Return facts that belong beside every result from this likelihood."""
        return []

    def observations(self) -> dict[str, str]:
        """Label the data that no other likelihood may hold too, with advice in case one does."""
        return {}

    def held_by(self, other: Likelihood) -> bool:
        """Tell whether a likelihood without `observations` is known to hold the same data."""
        return type(other).__module__.startswith(self._copied_in)

    def variants(self, models: Sequence[SectorModel]) -> Iterator[Variant]:
        """Yield the options that the robustness table tries, for a catalog of these models."""
        apart = {"correlated_with": None, "cross_covariance_file": None}
        words = "correlated likelihoods taken as independent"
        yield Variant("cross-covariance", "factorised", apart, description=words)
        group, releases = self._releases
        for release in releases:
            title = described(group, {"class": type(self).__name__, "release": release}).title
            words = f"{title}, in place of the release used"
            yield Variant(group, release, {"release": release}, description=words)

    def file_rows(self, block: GaussianBlock) -> int:
        """Count the data points as a cross-covariance file does."""
        return block.gaussian.size

    def whitened(self, block: GaussianBlock, columns: Array) -> Array:
        """Turn changes of the data, a row for each of `file_rows`, into those of the residuals."""
        return block.whiten(columns)

    def data_signature(self) -> float | None:
        """Return a number that two set-ups share only if a mock of one is valid in the other."""
        return signature(self._block)

    def use_mock(self, data: Array) -> None:
        """Replace the measurements by a row of `Block.simulate`. `identity` does not follow."""
        self._block = self._block.with_data(data)

    def initialize(self) -> None:
        self._block = self._baseline_block = self.make_block(())
        self._predictions: ProvidedPredictions | None = None

    def get_version(self) -> str:
        return __version__

    @classmethod
    def get_bibtex(cls) -> str | None:
        """Return the papers for the options in the input of `cobaya-bib`."""
        if not cls.__module__.startswith("cobaya_sectors."):
            return super().get_bibtex()
        return references(cls.__name__, {**cls.get_defaults(), **options_being_cited()})

    def get_requirements(self) -> list[tuple[str, Any]]:
        needs = self._block.needs
        requirements = distance_requirements(needs)
        if self._predictions is not None:
            return requirements + self._predictions.requirements(needs)
        # Parameters wait until the theory is known. Their names depend on it, and one that is
        # asked for now would be taken away from CLASS. Every theory offers `rdrag`.
        early = needs.observables or NEEDS_RECOMBINATION.intersection(needs.parameters)
        # Cobaya refuses a component that needs nothing.
        return requirements + ([("rdrag", None)] if early or not requirements else [])

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        model = provider.model
        first_call = self._predictions is None
        asked = self.get_requirements()
        self._predictions = ProvidedPredictions(provider)
        if not first_call:
            return
        self.refuse_overlap(model, comparing=only_evaluated())
        self.join(model)
        sectors = find_sectors(model)
        models = sectors.active_models(model) if sectors else ()
        if _partner_names(self):
            self._block = _conditional_block(self, model, models)
        elif models:
            self._block = self.make_block(models)
        if self.forecast is not None:
            self._block = _forecast_block(self, self.forecast)
            self.mpi_warning("A forecast: these are predicted data, and not the measurements.")
        if as_requirement_list(self.get_requirements()) != as_requirement_list(asked):
            collect_requirements(model, {}, changed=self)

    def refuse_overlap(self, model: Model, *, comparing: bool = False) -> None:
        """A model that is only for `comparing` may hold another package's copy of the data."""
        mine = self.observations()
        for other in [*model.likelihood.values(), *kept_likelihoods(model)] if mine else ():
            if other is self:
                continue
            theirs = other.observations() if isinstance(other, BlockLikelihood) else {}
            advice = {label: mine[label] for label in mine.keys() & theirs.keys()}
            # Whatever labels its own data is known by those labels alone.
            if not (theirs or comparing) and self.held_by(other):
                advice = {"the same data": _KEEP_ONE}
            if advice:
                label = min(advice)
                raise InputError(
                    f"likelihood: {self.get_name()} and {other.get_name()} both hold {label}, "
                    f"so they cannot be multiplied as if independent. {advice[label]}"
                )

    def logp(self, **params_values: Any) -> float:
        assert self._predictions is not None
        return self._block.log_likelihood(self._predictions).item()


def spellings(labels: Mapping[str, Likelihood]) -> dict[str, set[str]]:
    """Return the labels that each word stands for: a Cobaya `type` such as CMB, or a name."""
    found: dict[str, set[str]] = {}
    for label, likelihood in labels.items():
        for kind in likelihood.type_list:
            found.setdefault(kind, set()).add(label)
    return found | {label: {label} for label in labels}


def forecast_identity(likelihood: BlockLikelihood) -> dict[str, Any]:
    """The data follow from these, but for last digits that differ between machines."""
    if (given := likelihood.forecast) is None:
        return {}
    return {"mock": True, "forecast": {key: given[key] for key in _FORECAST[:3]}}


def _forecast_block(likelihood: BlockLikelihood, given: Any) -> Block:
    where, block = f"{likelihood.get_name()}: forecast", likelihood.block
    if not isinstance(given, Mapping) or set(given) != set(_FORECAST):
        raise InputError(
            f"{where} is not written by hand. Give `forecast` in a catalog, from which "
            "`cobaya-sectors grid` makes Cobaya inputs."
        )
    if _partner_names(likelihood):
        raise InputError(f"{where}: a cross-covariance cannot take part in one.")
    ours, theirs = likelihood.data_signature(), given["signature"]
    if ours is not None and theirs is not None and not np.isclose(ours, theirs, rtol=1e-7):
        raise InputError(
            f"{where}: its data were predicted for other options, or for another form of this "
            "likelihood than these models use."
        )
    data = np.pad(np.array(given["data"], dtype=float), (0, given["size"] - len(given["data"])))
    try:
        return with_errors_scaled(block.with_data(data), given["errors"])
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _partner_names(likelihood: BlockLikelihood) -> list[str]:
    if bool(likelihood.correlated_with) != bool(likelihood.cross_covariance_file):
        raise InputError(
            f"{likelihood.get_name()}: correlated_with and cross_covariance_file go together."
        )
    return short_names(likelihood.correlated_with)


def correlation_identity(likelihood: BlockLikelihood) -> dict[str, Any]:
    if not (names := _partner_names(likelihood)):
        return {}
    return {
        "correlated_with": names,
        "cross_covariance": sha256_of(_cross_covariance_file(likelihood)),
    }


def _conditional_block(
    likelihood: BlockLikelihood, model: Model, models: tuple[SectorModel, ...]
) -> ConditionalBlock:
    name, path = likelihood.get_name(), _cross_covariance_file(likelihood)
    partners = _partners(likelihood, model)
    for partner in partners:
        partner.join(model)
    own, *others = (_gaussian_block(each, models, name) for each in (likelihood, *partners))
    if not own.fixed_covariance:
        raise InputError(f"{name}: put correlated_with on the other likelihood, naming this one.")
    ends = np.cumsum([each.file_rows(block) for each, block in zip(partners, others, strict=True)])
    cross = _read_cross_covariance(path, likelihood.file_rows(own), ends[-1])
    halfway = np.split(likelihood.whitened(own, cross).T, ends[:-1])
    couplings = [
        each.whitened(block, columns)
        for each, block, columns in zip(partners, others, halfway, strict=True)
    ]
    return ConditionalBlock(own, others, couplings, str(path))


def _gaussian_block(
    likelihood: BlockLikelihood, models: tuple[SectorModel, ...], holder: str
) -> GaussianBlock:
    if not isinstance(block := likelihood.make_block(models), GaussianBlock):
        raise InputError(f"{holder}: correlated_with: {likelihood.get_name()} is not a Gaussian.")
    return block


def _cross_covariance_file(likelihood: BlockLikelihood) -> Path:
    where = f"{likelihood.get_name()}: cross_covariance_file"
    return existing_file(likelihood.cross_covariance_file, where)


def _partners(likelihood: BlockLikelihood, model: Model) -> list[BlockLikelihood]:
    where = f"{likelihood.get_name()}: correlated_with"
    others = {
        short_names(name)[0]: each
        for name, each in model.likelihood.items()
        if each is not likelihood and isinstance(each, BlockLikelihood)
    }
    taken = [name for each in others.values() for name in _partner_names(each)]
    names = _partner_names(likelihood)
    for name in names:
        if name not in others:
            raise unknown("likelihood", name, others, where)
        # Conditioning two blocks on a third would correlate them with each other.
        if name in taken or names.count(name) > 1 or others[name].correlated_with:
            raise InputError(f"{where}: {name} may take part in one cross-covariance only.")
    return [others[name] for name in names]


def _read_cross_covariance(path: Path, rows: int, columns: int) -> Array:
    """Read entries by index, since a bare matrix could be read transposed without an error."""
    table = read_table(path, _COLUMNS)
    indices = np.array([table.numbers("row"), table.numbers("column")]).T
    cross, seen = np.zeros((rows, columns)), set()
    for line, ((row, column), value) in enumerate(
        zip(indices, table.numbers("value"), strict=True)
    ):
        if row % 1 or column % 1 or not (1 <= row <= rows and 1 <= column <= columns):
            raise InputError(
                f"{table.where(line)}: row runs from 1 to {rows} and column from 1 to {columns}."
            )
        if (row, column) in seen:
            raise InputError(f"{table.where(line)}: this entry is listed twice.")
        seen.add((row, column))
        cross[int(row) - 1, int(column) - 1] = value
    return cross
