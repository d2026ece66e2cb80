"""Groups of a data set's likelihoods, and the Cobaya input of one group alone."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import combinations
from typing import Any, Self, TypeAlias

from cobaya.input import update_info
from cobaya.model import as_requirement_list

from cobaya_sectors.catalog.catalog import THEORY, Catalog
from cobaya_sectors.catalog.elements import CatalogElement
from cobaya_sectors.catalog.posteriors import connected
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.physics.effects import Effect
from cobaya_sectors.physics.sectors import SUPERNOVAE
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory.inputs import short_names
from cobaya_sectors.theory.likelihood import spellings

# The labels of likelihoods, in the data set's order.
Group: TypeAlias = tuple[str, ...]
# As a user gives one: "DESIBAO+CMB", or a list of such names.
GroupLike: TypeAlias = str | Sequence[str]


@dataclass(frozen=True)
class PartCatalog(Catalog):
    """A catalog of the likelihoods `kept` of one `dataset`, under whatever name a run gives it."""

    dataset: str = ""
    kept: tuple[str, ...] = ()

    def model_input(self, dataset: str, element: CatalogElement) -> dict[str, Any]:
        given = super().model_input(self.dataset, element)
        # A model that these data cannot see stays on, so that every part has the same prior.
        given["theory"][THEORY]["allow_unconstrained"] = True
        return given | {"likelihood": {name: given["likelihood"][name] for name in self.kept}}


@dataclass(frozen=True)
class Likelihoods:
    """A data set's likelihoods, as the model of one of its elements holds them."""

    catalog: Catalog
    dataset: str
    problem: Problem
    # By label, each one's name in the input, and the parameters that it brings or takes.
    names: dict[str, str]
    brought: dict[str, set[str]]

    @classmethod
    def of(cls, catalog: Catalog, dataset: str, problem: Problem) -> Self:
        names = dict(zip(problem.labels, problem.model.likelihood, strict=True))
        of_theory = {name for each in problem.model.theory.values() for name in each.input_params}
        brought = {}
        for label, name in names.items():
            block: Any = {"likelihood": {name: catalog.datasets[dataset][name]}}
            declared = update_info(block).get("params") or ()
            brought[label] = {*declared, *set(problem.labels[label].input_params) - of_theory}
        return cls(catalog, dataset, problem, names, brought)

    def pairs(self) -> Iterator[tuple[Group, Group]]:
        """Yield each pair of likelihoods. Those that are not independent count as one."""
        links = (
            (label, other)
            for label in self.names
            for other in self._partners(label) + self._corrected_with(label)
        )
        return combinations(map(tuple, connected(self.names, links)), 2)

    def pair(self, words: Sequence[Sequence[str]]) -> tuple[Group, Group] | None:
        """Return the two groups that the words name, or None if this data set lacks a member."""
        known = {word.lower(): labels for word, labels in spellings(self.problem.labels).items()}
        if not all(word.lower() in known for side in words for word in side):
            return None
        a, b = (set().union(*(known[word.lower()] for word in side)) for side in words)
        if a & b:
            raise InputError(f"between: {min(a & b)} is in both groups.")
        for group in (a, b):
            for label in sorted(group):
                if apart := [other for other in self._partners(label) if other not in group]:
                    raise InputError(
                        f"between: {label} has a cross-covariance with {apart[0]}, so it is not "
                        "independent of it. Put the two in one group."
                    )
        return self.ordered(a), self.ordered(b)

    def ordered(self, labels: set[str]) -> Group:
        return tuple(label for label in self.names if label in labels)

    def part(self, group: Group) -> PartCatalog:
        """Return the catalog of this group alone, without the parameters that only others have."""
        others = [self.brought[label] for label in self.names if label not in group]
        absent = set().union(*others).difference(*(self.brought[label] for label in group))
        derived = self.problem.model.parameterization.derived_params().keys()
        asked = {
            each.name
            for label in group
            for each in as_requirement_list(self.problem.labels[label].get_requirements() or [])
        }
        # A derived parameter may need those that have gone, and changes no evidence.
        if asked.isdisjoint(derived & self.catalog.overrides.params.keys()):
            absent |= derived
        whole = {each.name: getattr(self.catalog, each.name) for each in fields(self.catalog)}
        whole["overrides"] = self.catalog.overrides.without(absent)
        return PartCatalog(
            **whole, dataset=self.dataset, kept=tuple(self.names[label] for label in group)
        )

    def kinds(self, group: Group) -> Group:
        """Return the labels, with one word for any compilation of supernovae."""
        types = {label: self.problem.labels[label].type_list for label in group}
        return tuple(SUPERNOVAE.name if SUPERNOVAE.name in types[each] else each for each in group)

    def seen(self, group: Group, element: CatalogElement) -> CatalogElement:
        """Leave out the models that cannot change these data, so that elements share the fit."""
        kinds = set(self.kinds(group))

        def acts(model: SectorModel) -> bool:
            if SUPERNOVAE.name not in kinds:
                return model.effects != Effect.SUPERNOVA_OFFSETS or bool(model.parameters())
            return model.effects != Effect.RULER or len(kinds) > 1

        return CatalogElement(tuple(each for each in element.alternatives if acts(each.model)))

    def _partners(self, label: str) -> list[str]:
        partners = self.problem.likelihoods[self.names[label]].get("correlated_with", ())
        return [other for other, name in self.names.items() if short_names(name)[0] in partners]

    def _corrected_with(self, label: str) -> list[str]:
        corrected = self.problem.likelihoods[self.names[label]].get("corrected")
        return sorted(spellings(self.problem.labels).get("CMB", ())) if corrected else []


def pairs_in(
    datasets: Sequence[Likelihoods], between: Sequence[GroupLike] | None
) -> dict[str, list[tuple[Group, Group]]]:
    """Return the pairs of groups to compare, by data set."""
    if between is None:
        found = {each.dataset: list(each.pairs()) for each in datasets}
        if not any(found.values()):
            raise InputError("A tension needs two independent likelihoods in one data set.")
        return found
    sides = [] if isinstance(between, str) else between
    words = [re.split("[+,]", side) if isinstance(side, str) else side for side in sides]
    words = [short_names([str(word).strip() for word in side]) for side in words]
    if len(words) != 2 or not all(words):
        raise InputError("between: give two groups of likelihoods, such as DESIBAO+CMB and SN.")
    known = {word.lower(): word for each in datasets for word in spellings(each.problem.labels)}
    for word in (word for side in words for word in side if word.lower() not in known):
        raise unknown("likelihood", word, known.values(), "between")
    found = {each.dataset: [pair] for each in datasets if (pair := each.pair(words))}
    if not found:
        raise InputError("between: no data set has all of these likelihoods.")
    return found
