"""The truths of mocks: points of the prior, or the baseline's best fit with sectors injected."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import softmax

from cobaya_sectors.arrays import Array
from cobaya_sectors.catalog.elements import Alternative, CatalogElement
from cobaya_sectors.checks.calibration.bench import Bench
from cobaya_sectors.checks.calibration.design import MIXED, PRIOR, SINGLE, Design
from cobaya_sectors.checks.calibration.selection import Selection, Spectra
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.integrate import integrate
from cobaya_sectors.evidence.learned import RIM
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.target import Evaluation, Samples, Settings, Target
from cobaya_sectors.physics.cmb.emulator import COORDINATES
from cobaya_sectors.sectors.basis import DEFAULT_SIGMA, ModeModel
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.sectors.registry import builtin_models

_BATCH = 64
# An injection that the model rules out is tried in this many directions, and then at half its size.
_DIRECTIONS, _HALVINGS = 8, 20
# Amplitudes are this small where their size in Fisher units is measured, so that they act linearly.
_LINEAR = 1e-3


@dataclass(frozen=True)
class Truth:
    element: CatalogElement
    # By name. They serve every data set that has a parameter of that name.
    parameters: Mapping[str, float] = field(default_factory=dict)
    # Of each injected model, in Fisher units. None for a draw from the prior.
    amplitude: float | None = 0.0
    # What it was drawn under, and its data must be too.
    selection: Selection | None = None


class Truths:
    def __init__(self, bench: Bench, design: Design) -> None:
        self._bench, self._design = bench, design
        self._spectra = spectra = Spectra.of(bench)
        self._selection = None
        # A selection is one on the data alone only for data sets that have those data.
        if spectra and PRIOR in design.kinds and bench.shares(spectra.label):
            self._selection = Selection(bench, spectra)
        injected = {SINGLE, MIXED}.intersection(design.kinds)
        self._injectable = [_injectable(bench, sector) for sector in bench.free if injected]
        self._singles = [(each,) for choices in self._injectable for each in choices]
        pairs = [
            [(one, other) for one in first for other in second]
            for first, second in combinations(self._injectable, 2)
        ]
        # Every pair of sectors comes once before any comes again.
        rounds = range(max(map(len, pairs), default=0))
        self._mixed = [pair[k % len(pair)] for k in rounds for pair in pairs]

    def scaled_sectors(self) -> dict[str, float]:
        """Return the sectors whose injections are shrunk, each with its factor."""
        scales = {each.model.sector: _injection_scale(each.model) for (each,) in self._singles}
        return {sector: scale for sector, scale in scales.items() if scale < 1}

    def injected_elements(self) -> list[CatalogElement]:
        mixed = self._mixed if MIXED in self._design.kinds else []
        return [CatalogElement(each) for each in (*self._singles, *mixed)]

    def candidates(self, index: int) -> Iterator[Truth]:
        """The truth of a mock, and those to take in turn if the model rules it out.

        A point that the model rules out has no likelihood, so its element loses that share of
        its prior. Drawing the element again as well does the same to the mocks.
        """
        kind, number = self._design.place(index)
        rng, sizes = self._design.stream(index, "truth"), self._design.amplitudes
        if kind == PRIOR:
            while True:
                yield self._from_prior(rng)
        alternatives: tuple[Alternative, ...] = ()
        size = 0.0
        if kind == SINGLE:
            step, which = divmod(number, len(self._singles))
            alternatives, size = self._singles[which], sizes[~(step % len(sizes))]
        elif kind == MIXED:
            alternatives, size = self._mixed[number % len(self._mixed)], sizes[-1]
        for attempt in range(_DIRECTIONS * _HALVINGS):
            truth = self._injection(alternatives, size / 2 ** (attempt // _DIRECTIONS), rng)
            if self._spectra and alternatives:
                yield from self._refitted(truth, self._spectra)
            else:
                yield truth

    def _from_prior(self, rng: np.random.Generator) -> Truth:
        bench = self._bench
        prior = softmax(bench.priors.ln_element)
        values: dict[str, float] = {}
        if self._selection:
            element, values = self._selection.truth(rng)
        else:
            element = bench.elements[int(rng.choice(len(prior), p=prior))]
        for dataset in bench.plan.datasets:
            problem = bench.problem(dataset, element)
            if not values.keys() >= set(problem.priors.names):
                values = _prior_draw(problem, rng) | values
        return Truth(element, values, None, self._selection)

    def _injection(
        self, alternatives: tuple[Alternative, ...], amplitude: float, rng: np.random.Generator
    ) -> Truth:
        bench, element = self._bench, CatalogElement(alternatives)
        values: dict[str, float] = {}
        for dataset in bench.plan.datasets:
            names = bench.baseline(dataset).priors.names
            values = dict(zip(names, bench.centre(dataset).tolist(), strict=True)) | values
        problem = bench.problem(bench.plan.datasets[0], element)
        for model in problem.models:
            if names := _fisher_amplitudes(model):
                direction = rng.standard_normal(len(names))
                direction *= _injection_scale(model) * amplitude / np.linalg.norm(direction)
                values.update(zip(names, direction.tolist(), strict=True))
            elif model.hierarchy:
                values |= _scaled(model, _prior_draw(problem, rng), amplitude)
        return Truth(element, values, amplitude)

    def _refitted(self, truth: Truth, spectra: Spectra) -> Iterator[Truth]:
        """Move the baseline to keep the spectra, and so θ*, in the emulator's range.

        Fisher units leave the baseline's directions out, so the amplitude stays what it was.
        A truth in the rim of that range is left out, as a run would refuse to judge its data.
        So is one that the move takes out of the prior, as a large injection can do to H0.
        """
        problem = self._bench.problem(spectra.dataset, truth.element)
        names = problem.priors.names
        points, _ = spectra.refitted(problem, np.array([[truth.parameters[k] for k in names]]))
        covered = (np.abs(problem.predict(points).observe(COORDINATES)) < RIM).all()
        if covered and not problem.priors.beyond_reach(points).any():
            moved = dict(zip(names, points[0].tolist(), strict=True))
            yield replace(truth, parameters={**truth.parameters, **moved})


def _fisher_amplitudes(model: SectorModel) -> list[str]:
    """The names of a model's parameters, if they are in Fisher units."""
    raw = getattr(model, "fisher", None) == "raw"
    return [] if raw else list(getattr(model, "amplitude_names", ()))


def _scaled(model: SectorModel, drawn: Mapping[str, float], amplitude: float) -> dict[str, float]:
    """Scale a draw of a model's amplitudes to cost Δχ² = amplitude² on the reference data."""
    scale, *linear = model.hierarchy

    def times(factor: float) -> dict[str, Any]:
        return {scale: drawn[scale]} | {name: factor * drawn[name] for name in linear}

    small = model.amplitudes(**times(_LINEAR))
    return times(_LINEAR * amplitude / math.hypot(*small.modes[0], small.remainder[0]))


def _injection_scale(model: SectorModel) -> float:
    """Where the data are so weak that a Fisher unit is unphysical, it shrinks with the prior."""
    return model.default_sigma() / DEFAULT_SIGMA if isinstance(model, ModeModel) else 1.0


def _injectable(bench: Bench, sector: str) -> list[Alternative]:
    """Return the catalog's models that have Fisher units, or else the sector's detection model."""
    if usable := [each for each in bench.alternatives(sector) if _has_fisher_units(each.model)]:
        return usable
    blocks = [*bench.baseline(bench.plan.datasets[0]).blocks.values()]
    for model in (each.for_data(blocks) for each in builtin_models(sector)[:1]):
        if _has_fisher_units(model):
            return [Alternative(f"{model.name} (default)", model)]
    raise InputError(
        f"kinds: the sector {sector} has no Fisher units in which to inject a signal. "
        "Calibrate with the kinds `prior,null`."
    )


def _has_fisher_units(model: SectorModel) -> bool:
    offsets_alone = model.calibration() and not model.parameters()
    return bool(_fisher_amplitudes(model) or model.hierarchy or offsets_alone)


def _prior_draw(problem: Problem, rng: np.random.Generator) -> dict[str, float]:
    priors = problem.priors
    if problem.normalisation.only_cuts:
        allowed = np.empty((0, len(priors)))
        while not len(allowed):
            points = priors.to_parameters(rng.standard_normal((_BATCH, len(priors))))
            logs = problem.log_external(points)
            allowed = points[logs > -np.inf]
        point = allowed[0]
    else:
        samples = _prior_samples(problem)
        point = rng.choice(samples.points, p=samples.weights)
    return dict(zip(priors.names, point.tolist(), strict=True))


@cache
def _prior_samples(problem: Problem) -> Samples:
    """Sample external priors that do more than cut."""

    def evaluate(points: Array) -> Evaluation:
        return Evaluation(problem.log_external(points))

    settings = Settings(precision=1e-3, fallback=False)
    result = integrate(Target(problem.priors, evaluate), settings, np.random.default_rng(0))
    if result.warnings:
        raise InputError(f"prior: mocks cannot be drawn from it. {result.warnings[0]}")
    return result.samples
