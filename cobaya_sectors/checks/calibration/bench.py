"""The problems that real runs integrate, from which mocks are drawn and into which they are put."""

from functools import cache

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.averaging.posterior import Priors
from cobaya_sectors.catalog.elements import Alternative, CatalogElement
from cobaya_sectors.catalog.run import Study
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.identity import digest
from cobaya_sectors.evidence.peaks import best_fit, find_peaks
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.target import Integrand

_SEARCH_CALLS = 10**6


class Bench:
    """A catalog made ready for mocks: the problem of each element on each data set."""

    def __init__(self, study: Study) -> None:
        self.study, self.plan = study, study.plan
        self.priors = Priors.of(self.plan)
        places = {name: i for i, name in enumerate(self.plan.elements)}
        # Those that the prior allows, by their place in the plan.
        self.elements = {places[each.name]: each for each in study.catalog.elements}
        allowed = self.priors.bits[self.priors.needed]
        varies = [on.any() and not on.all() for on in allowed.T]
        # The sectors that the prior holds neither on nor off.
        self.free = [sector for sector, free in zip(self.plan.sectors, varies, strict=True) if free]
        self._problems: dict[tuple[str, str], Problem] = {}
        self.centre, self.identity = cache(self._centre), cache(self._identity)

    def problem(self, dataset: str, element: CatalogElement) -> Problem:
        if (key := (dataset, element.name)) not in self._problems:
            problem = Problem.of(self.study.job(dataset, element).model)
            if others := [label for label in problem.labels if label not in problem.blocks]:
                raise InputError(
                    f"likelihood: {others[0]} cannot draw mock data. Calibration needs likelihoods "
                    "with a block, such as those of cobaya_sectors.likelihoods."
                )
            self._problems[key] = problem
        return self._problems[key]

    def problems(self, dataset: str) -> dict[int, Problem]:
        return {i: self.problem(dataset, element) for i, element in self.elements.items()}

    def baseline(self, dataset: str) -> Problem:
        return self.problem(dataset, CatalogElement(()))

    def alternatives(self, sector: str) -> list[Alternative]:
        """Return the catalog's models that carry this sector and no other."""
        models = self.study.catalog.alternatives
        return [each for each in models if each.model.sectors == (sector,)]

    def shares(self, label: str) -> bool:
        """Tell whether every data set has this likelihood, with the same data and options."""
        held = [name for name in self.plan.datasets if label in self.baseline(name).blocks]
        same = len({self.identity(name, label) for name in held}) == 1
        return same and len(held) == len(self.plan.datasets)

    def _identity(self, dataset: str, label: str) -> str:
        """Return a key that is equal wherever the same data are used in the same way."""
        return digest([label, self.baseline(dataset).labels[label].identity()])

    def _centre(self, dataset: str) -> Array:
        """Return the baseline's best fit to the real data."""
        target = self.baseline(dataset).target()
        peaks = find_peaks(Integrand(target), _SEARCH_CALLS, np.random.default_rng(0))
        return best_fit(target, target.priors.to_parameters(peaks[0].z[None])[0])[0]
