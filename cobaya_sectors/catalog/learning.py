"""Which elements of a catalog need a Boltzmann code, and their inputs once that has been learned.

An element's subject is the widened baseline with those of its models that hand the code
arguments. Elements that share a subject share its calls, whatever their other models and data.
"""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from cobaya.log import LoggedError
from cobaya.parameterization import expand_info_param
from cobaya.tools import get_cache_path

from cobaya_sectors.catalog.catalog import THEORY, Catalog
from cobaya_sectors.catalog.elements import BASELINE, CatalogElement
from cobaya_sectors.catalog.messages import naming, tell, tracked
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.build import build_model, silenced
from cobaya_sectors.evidence.identity import digest
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.learning.calls import Code
from cobaya_sectors.learning.rounds import Goal, Learner, Subject
from cobaya_sectors.parallel import is_lead, on_lead
from cobaya_sectors.parallel.workers import one_thread
from cobaya_sectors.physics.cmb.emulator import fitted_emulator
from cobaya_sectors.physics.engines import EngineChange
from cobaya_sectors.physics.learned import FORMAT, PRIMORDIAL, Learned, ShipsLearned, read_learned
from cobaya_sectors.physics.neutrinos import DegenerateMasses
from cobaya_sectors.physics.sectors import switch_name
from cobaya_sectors.sectors.baseline import FIDUCIAL
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.sectors.registry import baseline_values
from cobaya_sectors.theory.compatibility import require_compatible
from cobaya_sectors.theory.engines import BUILTIN, Engine
from cobaya_sectors.theory.inputs import FIXED_PHYSICS

CACHE_VARIABLE = "COBAYA_SECTORS_CACHE"
_GOAL = Goal()


def problem_with(
    catalog: Catalog, dataset: str, element: CatalogElement, blank: Learned
) -> Problem:
    model_input = catalog.model_input(dataset, element)
    model_input["theory"][THEORY]["engine"] = {BUILTIN: {"learned": blank}}
    with naming(catalog.source.where):
        return Problem.of(build_model(model_input))


def subject_of(
    pairs: Sequence[tuple[Catalog, str, CatalogElement]],
    name: str,
    models: Sequence[SectorModel],
    widening: Sequence[str],
    lmax: int,
    root: Path,
) -> Subject:
    """Describe the learning of `models` and the `widening` parameters, for the posteriors given."""
    catalog, dataset, element = pairs[0]
    blank = Learned(name, tuple(model.name for model in models), tuple(widening), lmax=lmax)
    first = problem_with(catalog, dataset, element, blank)
    sectors: Any = first.theory
    given, mapping = catalog.model_input(dataset, element), first.model.parameterization
    own = [*widening, *(each for model in models for each in model.parameters())]
    inputs, constants = [n for n in own if n in sectors.input_params], mapping.constant_params()
    blank = replace(
        blank,
        parameters=tuple(each for each in inputs if each not in constants),
        fixed={each: constants[each] for each in inputs if each in constants},
    )
    needed = set(own).union(*(mapping.input_dependencies.get(each, ()) for each in own))
    needed -= {*FIDUCIAL, *PRIMORDIAL}
    params = {key: entry for key, entry in given["params"].items() if key in needed}
    params |= {switch_name(sector): 1 for model in models for sector in model.sectors}
    theory = given["theory"][THEORY]
    entries = {model.name: theory["models"][model.name] for model in models}
    code_input = {
        "theory": {THEORY: {"engine": catalog.source.content["engine"], "models": entries}},
        "params": params,
        "packages_path": given.get("packages_path"),
    }
    code = Code(code_input, lmax, root)
    analytic = all(
        isinstance(m, DegenerateMasses) or not isinstance(m, EngineChange) for m in models
    )
    exact = analytic and not widening and not code.engine.options.get("extra_args")
    active = [model for model in first.models if model.name in blank.models]
    return Subject(
        blank, code, active, exact, [cache(partial(problem_with, *p, blank)) for p in pairs]
    )


def with_learning(
    catalog: Catalog, progress: bool, workers: int | None, goal: Goal = _GOAL
) -> Catalog:
    """Return the catalog on the builtin engine, once what only its code computes is learned.

    It comes back as it is if it has nothing to learn, or needs more of the code than is learned.
    """
    where = catalog.source.where
    engine = Engine.read(catalog.source.content["engine"], f"{where}: engine")
    if not engine.learn or catalog.learned is not None:
        return catalog
    try:
        with silenced(logging.CRITICAL):
            subjects = _subjects(catalog, engine)
    except (InputError, LoggedError) as error:
        # If the code refuses the input too, it will say so itself.
        if progress and is_lead():
            reason = str(error).removeprefix(f"{where}: ")
            tell(f"Nothing is learned, so {engine.name} is called at every point. {reason}")
        return catalog
    if not subjects:
        return catalog
    with naming(where), one_thread("blas"):
        files = {name: _learn(*each, goal, progress, workers) for name, each in subjects.items()}
    return replace(catalog, learned=files)


def _subjects(catalog: Catalog, engine: Engine) -> dict[str, tuple[Subject, str]]:
    """Return each subject by name, with a key of the inputs that it is to serve."""
    candidates = _other_inputs(catalog)
    handed = {
        catalog.subject(element): [each.model for each in catalog.handed(element)]
        for element in catalog.elements
    }
    own = {name for name, models in handed.items() if any(map(only_in_code, models))}
    if not (own or candidates):
        return {}
    blank, plain = Learned(BASELINE, parameters=candidates), CatalogElement(())
    baselines = [problem_with(catalog, dataset, plain, blank) for dataset in catalog.datasets]
    likelihoods = [each for problem in baselines for each in problem.labels.values()]
    widening = [n for n in candidates if all(n not in each.input_params for each in likelihoods)]
    if not (own or widening):
        return {}
    if not all(each.takes_batches and len(each.blocks) == len(each.labels) for each in baselines):
        raise InputError("Only the likelihoods of cobaya_sectors can test what is learned.")
    everywhere = widening or engine.options.get("extra_args")
    root = Path(os.environ.get(CACHE_VARIABLE) or Path(get_cache_path(), "sectors")).absolute()
    lmax = max(each.theory.lmax for each in baselines if each.theory)
    subjects = {}
    for name, models in handed.items():
        if everywhere or name in own:
            elements = [each for each in catalog.elements if catalog.subject(each) == name]
            pairs = [(catalog, dataset, each) for each in elements for dataset in catalog.datasets]
            subject = subject_of(pairs, name, models, widening, lmax, root)
            for problem in baselines:
                require_compatible(subject.code.models, problem.model.likelihood, engine)
            # What either engine refuses shows now, before any call is spent.
            key = [subject.code.folder.name, [build().fingerprint for build in subject.problems]]
            subjects[name] = subject, digest([key, fitted_emulator().basis_label, FORMAT])[:16]
    return subjects


def only_in_code(model: SectorModel) -> bool:
    """Tell whether the builtin engine can run a model only once a study has learned it."""
    builtin = isinstance(model, ShipsLearned) or BUILTIN in getattr(model, "engines", [BUILTIN])
    return not builtin


def _other_inputs(catalog: Catalog) -> tuple[str, ...]:
    """Return the inputs under `params` that ΛCDM lacks. Some may be a likelihood's own."""
    params = catalog.overrides.apply(())[0]
    neutral = baseline_values() | FIXED_PHYSICS
    entries = {name: expand_info_param(entry) for name, entry in params.items()}
    return tuple(
        name
        for name, entry in entries.items()
        if name not in {*FIDUCIAL, *PRIMORDIAL, "rdrag"}
        and not entry.get("drop")
        and ("prior" in entry or entry.get("value") not in (None, neutral.get(name)))
    )


def _learn(subject: Subject, key: str, goal: Goal, progress: bool, workers: int | None) -> str:
    """Return the file of a study's fit. It never changes, since the study's records name it."""
    folder = subject.code.folder
    path = folder / f"fit-{key}.npz"

    def report(fit: Learned) -> None:
        if progress and is_lead():
            error = f"fresh ones differ by {fit.rms_error:.2g} in ln L"
            tell(f"Learning {fit.name}: {fit.calls} calls of {fit.made_by}; {error}.")

    if path not in (saved := on_lead(lambda: sorted(folder.glob("fit-*.npz")))):
        learner = Learner(subject, goal, partial(tracked, shown=progress), workers)
        usable = (
            e for e in map(read_learned, saved) if e.basis in ("", fitted_emulator().basis_label)
        )
        best = max(usable, key=lambda each: each.calls, default=None)
        named = best and replace(best, name=subject.blank.name)
        fit = named if named and learner.serves(named) else learner.learn(report)
        on_lead(lambda: fit.write(path))
    return str(path)


def describe_learned(catalog: Catalog) -> dict[str, dict[str, Any]]:
    """Return what the plan and the summary say of each subject."""
    fits = {name: read_learned(Path(file)) for name, file in (catalog.learned or {}).items()}
    return {
        name: {
            "calls": fit.calls,
            "rms_error": fit.rms_error,
            "code": fit.made_by,
            "fit": fit.label,
        }
        for name, fit in fits.items()
    }
