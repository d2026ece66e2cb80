"""The leakage test: a model changes nothing while it is off, and only its sectors when on.

Each element of at most one model is built twice through Cobaya: as it is, and with one more model
named, its parameters sampled and its switch left at 0. Both then meet the same mock data.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
from cobaya.model import Model
from scipy.special import logsumexp

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.block import LeastSquaresBlock, NoMocks
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.elements import Alternative, CatalogElement
from cobaya_sectors.catalog.messages import naming, tracked
from cobaya_sectors.catalog.source import DEFAULT, CatalogLike
from cobaya_sectors.checks.results import Leak, Leakage
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.build import build_model, without_mpi
from cobaya_sectors.evidence.identity import random_stream
from cobaya_sectors.evidence.integrate import integrate
from cobaya_sectors.evidence.problem import ForwardModel, Problem
from cobaya_sectors.evidence.target import Settings
from cobaya_sectors.parallel import parallel_map
from cobaya_sectors.physics.effects import Effect
from cobaya_sectors.physics.engines import EngineChange, keyword_effects
from cobaya_sectors.physics.sectors import EXPANSION, GROWTH, SOUND_HORIZON, switch_name
from cobaya_sectors.theory._cobaya import collect_requirements
from cobaya_sectors.weights import resample

# Relative. A whole species of neutrinos moves H(z) by under 1e-4, and CAMB's r_d jumps by 2e-5.
MAX_EXPANSION, MAX_RULER = 3e-4, 1e-4
_REDSHIFTS = np.linspace(0, 2.5, 11)
_TRESPASS_DRAWS, _MAX_TRIES = 15, 300
# In Fisher units, χ² and ln Z. An idle model should give 0, so these only allow for rounding.
MAX_SHIFT, MAX_CHI2, MAX_LNZ = 0.01, 1e-4, 0.01
_DRAWS, _SLOW_DRAWS = 256, 4


def trespasses(catalog: Catalog, dataset: str, alternative: Alternative) -> dict[str, str]:
    """Tell how the model changes each sector that is not its own."""
    model = alternative.model
    found = {home: each.words for home, each in model.outside().items()}
    if isinstance(model, EngineChange):
        found = dict(_in_the_code(catalog, dataset, alternative)) | found
    return {sector: how for sector, how in found.items() if sector not in model.covers}


def _in_the_code(
    catalog: Catalog, dataset: str, alternative: Alternative
) -> Iterator[tuple[str, str]]:
    """Tell what a Boltzmann code makes of the model's arguments, with the baseline held fixed."""
    off = build_model(catalog.model_input(dataset, CatalogElement(())))
    if ForwardModel(off).on_builtin:
        return
    on = build_model(catalog.model_input(dataset, CatalogElement((alternative,))))
    theory = ForwardModel(on).theory
    assert theory is not None
    for model in (off, on):
        collect_requirements(model, {"Hubble": {"z": _REDSHIFTS}, "rdrag": None})
    rng = random_stream("trespass", dataset, alternative.label)
    held = dict(zip(off.prior.params, off.get_valid_point(1000, random_state=rng)[0], strict=True))
    rate, ruler = _background(off)
    expansions, rulers = [], []
    keywords: dict[str, Effect] = {}
    for _ in islice(_computed_points(on, held, rng), _TRESPASS_DRAWS):
        other_rate, other_ruler = _background(on)
        # H(z)² − H(0)² is the matter's alone, so it stays even where H0 follows from θ.
        squares = other_rate**2 - rate**2
        expansions.append(np.abs((squares - squares[0]) / (2 * rate**2)).max())
        rulers.append(abs(other_ruler / ruler - 1))
        keywords |= keyword_effects(theory.get_sector_changes().arguments)
    if not rulers:
        raise InputError(f"the code rejected all of {_MAX_TRIES} draws from the model's prior.")
    if max(expansions) > MAX_EXPANSION:
        yield EXPANSION.name, f"H(z) by up to {max(expansions):.2%}"
    # Late dark energy reaches recombination in a corner of its prior, as that of cpl does.
    if (typical := np.median(rulers)) > MAX_RULER:
        yield SOUND_HORIZON.name, f"r_d typically by {typical:.2%}"
    # Any background changes growth, so only a keyword shows a change of gravity.
    if named := sorted(name for name, effect in keywords.items() if effect == Effect.GRAVITY):
        yield GROWTH.name, ", ".join(named)


def _computed_points(
    model: Model, held: dict[str, float], rng: np.random.Generator
) -> Iterator[Array]:
    """Draws of the other parameters from their priors. The model holds each as it is yielded."""
    for drawn in model.prior.sample(_MAX_TRIES, ignore_external=True, random_state=rng):
        point = np.array([*map(held.get, model.prior.params, drawn)])
        if np.isfinite(model.logpost(point)):
            yield point


def _background(model: Model) -> tuple[Array, float]:
    """Return H(z) and r_d at the model's latest point."""
    return np.array(model.provider.get_Hubble(_REDSHIFTS)), model.provider.get_param("rdrag")


def leakage(
    catalog: CatalogLike | Catalog = DEFAULT, progress: bool = False, workers: int | None = None
) -> Leakage:
    """Test every model of a catalog for leakage, on every data set.

    Args:
        catalog: A catalog's name, path or content.
        progress: Whether to show a progress bar.
        workers: The number of processes. By default it suits the work and the machine.

    Returns:
        Whether all `tests` have `passed`, and the figures of each.

    Raises:
        InputError: If the catalog is bad, or one of its elements cannot be built.
    """
    study = catalog if isinstance(catalog, Catalog) else Catalog.read(catalog)
    models = study.alternatives
    elements = [CatalogElement(()), *(CatalogElement((each,)) for each in models)]
    pairs = [(dataset, element) for dataset in study.datasets for element in elements]

    def tests_of(pair: tuple[str, CatalogElement]) -> list[Leak]:
        with naming(f"leakage test of {pair[1].name} on {pair[0]}"), without_mpi():
            return [*_trespassing(study, *pair), *_toggled(study, *pair, models)]

    seconds = 0.2 if study.source.content["engine"] == "builtin" else math.inf
    results = parallel_map(tests_of, pairs, seconds=seconds, workers=workers)
    tests = [test for each in tracked(results, len(pairs), "Leakage", progress) for test in each]
    return Leakage(passed=all(test.passed is not False for test in tests), tests=tests)


def _leak(
    labels: tuple[str, str, str],
    passed: bool | None,
    note: str | None = None,
    figures: tuple[float, ...] = (math.nan,) * 3,
) -> Leak:
    shift, chi2, lnZ = (figure if math.isfinite(figure) else None for figure in figures)
    names = dict(zip(("dataset", "element", "model"), labels, strict=True))
    return Leak(**names, passed=passed, shift=shift, chi2=chi2, lnZ=lnZ, note=note)


def _trespassing(catalog: Catalog, dataset: str, element: CatalogElement) -> Iterator[Leak]:
    for each in element.alternatives:
        for sector, how in trespasses(catalog, dataset, each).items():
            note = f"it changes {sector} ({how}) while {switch_name(sector)} is 0"
            yield _leak((dataset, element.name, each.label), False, note)


def _toggled(
    catalog: Catalog, dataset: str, element: CatalogElement, models: list[Alternative]
) -> Iterator[Leak]:
    idle = [each for each in models if all(map(each.fits_with, element.alternatives))]
    if not idle:
        return
    rng = random_stream("leakage", dataset, element.name)
    plain_input = catalog.model_input(dataset, element)
    plain = Problem.of(build_model(plain_input))
    truth = _valid_points(plain.model, 1, rng)
    mock = _mock(plain, truth, rng)
    _install(plain, mock)
    points = _typical_points(plain, rng)
    for each in idle:
        labels = dataset, element.name, each.label
        given = catalog.model_input(dataset, CatalogElement((*element.alternatives, each)))
        given["params"] |= dict.fromkeys(map(switch_name, each.model.sectors), 0)
        before, after = plain_input["params"], given["params"]
        if changed := [name for name in plain.priors.names if after.get(name) != before.get(name)]:
            yield _leak(labels, False, note=f"it redefines {', '.join(changed)}")
            continue
        try:
            with naming("refused"):
                loaded = ForwardModel(build_model(given))
        except InputError as error:
            yield _leak(labels, None, note=str(error))
            continue
        _install(loaded, mock)
        with np.errstate(all="ignore"):
            figures = _differences(plain, loaded, points, rng)
        limits = zip(figures, (MAX_SHIFT, MAX_CHI2, MAX_LNZ), strict=True)
        yield _leak(labels, all(abs(figure) <= limit for figure, limit in limits), figures=figures)


def _valid_points(model: Model, count: int, rng: np.random.Generator) -> Array:
    """Draw near the parameters' `ref`, which for amplitudes is 0."""
    return np.array([model.get_valid_point(1000, random_state=rng)[0] for _ in range(count)])


def _mock(problem: Problem, truth: Array, rng: np.random.Generator) -> dict[str, Array]:
    """Draw data for each block. One that cannot draw mocks keeps its real data."""
    predictions, mock = problem.predict(truth), {}
    for label, block in problem.blocks.items():
        with suppress(NoMocks):
            mock[label] = block.simulate(predictions, rng)[0]
    return mock


def _install(forward: ForwardModel, mock: dict[str, Array]) -> None:
    """Put the data into Cobaya's own likelihoods, as its route is tested too."""
    for label, data in mock.items():
        forward.labels[label].use_mock(data)


def _typical_points(problem: Problem, rng: np.random.Generator) -> Array:
    """Draw from the posterior, unless calls are dear."""
    if not problem.takes_batches:
        return _valid_points(problem.model, _SLOW_DRAWS, rng)
    samples = integrate(problem.target(), Settings(precision=0.1), rng).samples
    return rng.permutation(samples.points[np.repeat(*resample(samples.weights, _DRAWS, rng))])


def _differences(
    plain: Problem, loaded: ForwardModel, points: Array, rng: np.random.Generator
) -> tuple[float, float, float]:
    """Return the shift, |Δχ²| and Δ ln Z, with the idle parameters drawn from their priors."""
    shared = [list(loaded.model.prior.params).index(name) for name in plain.priors.names]
    idle = loaded.model.prior.sample(len(points), ignore_external=True, random_state=rng)

    def widened(values: Array) -> Array:
        wide = idle.copy()
        wide[:, shared] = values
        return wide

    def prior_gain(values: Array) -> Array:
        return loaded.log_external(widened(values)) - plain.log_external(values)

    wide = widened(points)
    before, after = plain.predict(points), loaded.predict(wide)
    squares, gains = np.zeros(len(points)), np.zeros(len(points))
    for first, second in zip(plain.blocks.values(), loaded.blocks.values(), strict=True):
        gains += second.log_likelihood(after) - first.log_likelihood(before)
        if isinstance(first, LeastSquaresBlock) and isinstance(second, LeastSquaresBlock):
            squares += np.square(second.residuals(after) - first.residuals(before)).sum(axis=1)
    # Cobaya's own route, which is also the only one to likelihoods that are not ours.
    single = [
        (loaded.log_likelihoods(wide[k]) - plain.log_likelihoods(points[k])).sum()
        for k in range(_SLOW_DRAWS)
    ]
    if len(points) == _SLOW_DRAWS:
        gains = np.array(single)
    # Z changes by the posterior mean of the ratio of L π, over the prior mean of the ratio of π.
    # Both take the same idle values, so a cut on those alone cancels exactly.
    prior = plain.model.prior.sample(16 * len(points), ignore_external=True, random_state=rng)
    prior = np.resize(prior[np.isfinite(plain.log_external(prior))], points.shape)
    logs = gains + prior_gain(points), prior_gain(prior)
    lnZ = logsumexp(logs[0]) - logsumexp(logs[1]) if np.isfinite(logs).any() else 0.0
    return float(np.sqrt(squares.max())), float(2 * np.abs([*gains, *single]).max()), float(lnZ)
