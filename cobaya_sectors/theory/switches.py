"""Reading the switches of a Cobaya model, and the models that they turn on."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from cobaya.model import Model
from cobaya.parameterization import Parameterization

from cobaya_sectors.arrays import Params
from cobaya_sectors.blocks.block import Block
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.distances import distance_grid
from cobaya_sectors.physics.effects import Effect
from cobaya_sectors.physics.engines import EngineChange
from cobaya_sectors.physics.gravity import ModifiedGravity
from cobaya_sectors.physics.growth import SHARP, SMOOTH, GrowthGrid
from cobaya_sectors.physics.sectors import SECTORS, switch_name
from cobaya_sectors.sectors.baseline import FIDUCIAL
from cobaya_sectors.sectors.model import SectorModel, sector_names
from cobaya_sectors.sectors.registry import (
    baseline_values,
    check_compatible,
    inferred_models,
    is_user_model,
    make_model,
    named_options,
)
from cobaya_sectors.sectors.user.formula import blaming
from cobaya_sectors.sectors.user.history import edge_quantiles
from cobaya_sectors.sectors.user.model import DRAWS, UserModel
from cobaya_sectors.sectors.user.resolution import require_late, resolving_grid
from cobaya_sectors.theory.engines import BUILTIN, Engine
from cobaya_sectors.theory.inputs import restated

_WHERE = "theory: cobaya_sectors.Sectors: models"
# Cuts may leave as little as 1/200 of the prior before the draws fall short.
_MAX_TRIES = 200 * DRAWS
# Unbounded priors are drawn out to this tail, which is 4.3 σ of a Gaussian.
_TAIL = 1e-5
# Those of the default w_modes, for which the smooth growth grid still serves.
_MOST_DISTANCE_NODES = len(distance_grid(36).x)
# For finer modes this gives ln L of the sharp grid to 1e-4, at a tenth of its cost.
_FINE = GrowthGrid(32)


def read_switches(model: Model, named: Sequence[SectorModel]) -> dict[str, int]:
    constants = model.parameterization.constant_params()
    switches = {}
    for sector in sector_names(named):
        name = switch_name(sector)
        for label, likelihood in model.likelihood.items():
            if sector not in SECTORS and name in likelihood.input_params:
                raise InputError(f"declare: {name} is a parameter of {label}. Rename {sector}.")
        if constants.get(name) not in (0, 1):
            found = f"is {constants[name]:g}" if name in constants else "is sampled or computed"
            raise InputError(
                f"params: {name} {found}, but a switch must be fixed to 0 or 1. "
                "Each pattern takes its own run."
            )
        switches[sector] = int(constants[name])
    return switches


def at_baseline(parameterization: Parameterization) -> set[str]:
    """Return the parameters that are fixed where they change nothing, as `omk: 0` is."""
    constants = parameterization.constant_params()
    return {name for name, value in baseline_values().items() if constants.get(name) == value}


def candidates(sector: str, named: Sequence[SectorModel]) -> list[SectorModel]:
    """Return the sector's model if one is named, or else all that its parameters could mean."""
    return [model for model in named if sector in model.sectors] or inferred_models(sector, named)


def sector_parameters(models: Sequence[SectorModel]) -> set[str]:
    return {name for model in models for name in model.parameters()}


def possible_parameters(models: Sequence[SectorModel]) -> set[str]:
    """Return the parameters on any data, since data can decide how many modes a model has."""
    return {name for model in models for name in model.possible_parameters()}


def active_models(
    switches: Mapping[str, int],
    named: Sequence[SectorModel],
    given: Collection[str],
    blocks: Sequence[Block],
    neutral: Collection[str] = (),
) -> tuple[SectorModel, ...]:
    """Choose for each sector that is on the model whose parameters are those `given`.

    Parameters that are `neutral`, being fixed at the baseline, may be left over.
    """
    active = []
    for sector in filter(switches.get, switches):
        choices = [each.for_data(blocks) for each in candidates(sector, named)]
        model = _model_for(sector, choices, given, neutral)
        if off := [switch_name(each) for each in model.sectors if not switches[each]]:
            raise InputError(
                f"params: {switch_name(sector)} is 1 but {off[0]} is 0, and the model "
                f"{model.name} changes both sectors. Switch on all of its sectors, or none."
            )
        if sector == model.sector:
            active.append(model)
    return tuple(active)


def _model_for(
    sector: str, models: Sequence[SectorModel], given: Collection[str], neutral: Collection[str]
) -> SectorModel:
    switch = switch_name(sector)
    if not models:
        raise InputError(f"params: {switch} is 1, but this version has no model of {sector}.")
    present = possible_parameters(models).intersection(given)
    needed = present.difference(neutral) or present
    if fitting := [model for model in models if needed <= model.parameters().keys() <= present]:
        return max(fitting, key=lambda model: len(model.parameters()))
    expected = "; ".join(f"{model.name} takes {', '.join(model.parameters())}" for model in models)
    raise InputError(
        f"params: {switch} is 1, but the parameters of {sector} "
        f"({', '.join(sorted(present)) or 'none'}) are not those of one model: {expected}."
    )


def named_models(entries: Any) -> tuple[list[SectorModel], list[SectorModel]]:
    """Returns all models under `models`, and the users' own, which bring parameters and cuts."""
    models, users = [], []
    # Cobaya would bury the message here. `Sectors` raises it again as it starts.
    with suppress(InputError):
        for name, options in named_options(entries or {}, _WHERE).items():
            models.append(make_model(name, options, _WHERE))
            if is_user_model(name, options):
                users.append(models[-1])
    return models, users


def prepared(
    active: Sequence[SectorModel], model: Model, engine: Engine
) -> tuple[SectorModel, ...]:
    """Return the models, with users' own checked and resolved over the prior of `model`."""
    check_compatible(active, _WHERE)
    return tuple(
        _prepared(each, model, engine) if isinstance(each, UserModel) else each for each in active
    )


def growth_grid(models: Sequence[SectorModel], builtin: bool = True) -> GrowthGrid:
    """Return nodes on which growth resolves these models."""
    for model in models:
        if isinstance(model, UserModel) and Effect.DARK_ENERGY in model.computes:
            return resolving_grid(model) if builtin else SHARP
    # Weakly measured modes of w oscillate fast, and ask for more nodes in distances too.
    fine = any(len(each.grid().x) > _MOST_DISTANCE_NODES for each in models)
    own = any(isinstance(m, UserModel) and Effect.GRAVITY in m.computes for m in models)
    return SHARP if own else _FINE if fine else SMOOTH


def _prepared(own: UserModel, model: Model, engine: Engine) -> UserModel:
    for name, likelihood in model.likelihood.items():
        if shared := own.parameters().keys() & set(getattr(likelihood, "params", None) or ()):
            raise InputError(
                f"{own.name}: its parameter {min(shared)} is also one of {name}. Rename it."
            )
    _check_arguments(own, model)
    draws = _draws(own, model)
    ready = own.prepared(draws)
    if engine.code == BUILTIN and isinstance(own, ModifiedGravity):
        # It may read the parameters of other models too.
        middle = model.parameterization.to_input([pdf.median() for pdf in model.prior.pdf])
        others = {name: np.full(len(draws["H0"]), value) for name, value in middle.items()}
        require_late(own.name, own, others | dict(draws))
    if engine.code == BUILTIN or not isinstance(own, EngineChange):
        return ready
    if (code := engine.name_for(own)) is None:
        return ready
    point = model.parameterization.constant_params() | {k: float(v[0]) for k, v in draws.items()}
    with blaming(f"{own.name}: engine_arguments"):
        return ready.handing(own.engine_arguments(code, point))


def _check_arguments(own: UserModel, model: Model) -> None:
    """Formulas are evaluated before a Boltzmann code has run."""
    formulas = [*own.parts.formulas.values(), *own.parts.sharp_at]
    if formulas and (computed := FIDUCIAL.keys() - set(model.input_params)):
        raise InputError(
            f"params: the functions of {own.name} need {', '.join(sorted(computed))} as an input, "
            "not computed by the code. Give it a prior or a value."
        )
    other_mass = "mnu" in set(model.input_params) - restated(model)
    if other_mass and any("omegam" in each.arguments for each in formulas):
        raise InputError(
            f"{own.name}: the argument omegam counts the baseline's neutrino, but `params` has "
            "another mnu. Write the function with H0, ombh2 and omch2."
        )


def _draws(own: UserModel, model: Model) -> Params:
    """Draw allowed points, crowded towards the edges of the prior, where functions go wrong."""
    prior, names = model.prior, [*FIDUCIAL, *own.parameters()]
    # A stream for each name, so that a model gets the same draws in every element.
    streams = [np.random.default_rng(zlib.crc32(name.encode())) for name in prior.params]
    rows: list[list[float]] = []
    for _ in range(_MAX_TRIES // DRAWS):
        columns = [
            pdf.ppf(np.clip(edge_quantiles(stream, DRAWS), _TAIL, 1 - _TAIL))
            for pdf, stream in zip(prior.pdf, streams, strict=True)
        ]
        for point in np.reshape(columns, (-1, DRAWS)).T:
            values = FIDUCIAL | model.parameterization.to_input(point)
            if -np.inf not in prior.logps_external(values):
                rows.append([values[name] for name in names])
        if len(rows) >= DRAWS:
            break
    if not rows:
        raise InputError(f"prior: it excludes all of {_MAX_TRIES} draws for {own.name}.")
    return dict(zip(names, np.array(rows[:DRAWS], dtype=float).T, strict=True))
