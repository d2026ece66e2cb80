"""What may run with what: the models' effects against the engine's and the likelihoods' lists.

No rule here asks whose class a model is, so a user's is held to those of the built-in model with
the same physics. All of it is decided before a prediction is computed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cobaya.model import Model, as_requirement_list

from cobaya_sectors.blocks.block import Block
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.cmb.emulator import SPECTRA, ComponentSums
from cobaya_sectors.physics.effects import GEOMETRIC, NO_EFFECT, PREDICTED, Effect
from cobaya_sectors.physics.engines import EngineChange
from cobaya_sectors.physics.predictions import Observable
from cobaya_sectors.physics.sectors import (
    BAO_ANOMALIES,
    CMB_ANOMALIES,
    EXPANSION,
    GROWTH,
    SOUND_HORIZON,
    SUPERNOVAE,
    TABLE,
    home_of,
)
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory.engines import (
    BUILTIN,
    ENGINES,
    ISITGR,
    ISITGR_BESIDE_GRAVITY,
    Engine,
    modifies_gravity,
)
from cobaya_sectors.theory.spectra import spectra_asked

# The effects that each engine applies from a model's own methods.
_APPLIED = {
    BUILTIN: GEOMETRIC | Effect.RADIATION | Effect.GRAVITY | Effect.INTERACTION,
    "camb": GEOMETRIC | Effect.RADIATION,
    "classy": GEOMETRIC | Effect.RADIATION,
}
_RULERS = {"rdrag", "rstar", "thetastar"}
_LATE_PARAMETERS = {"H0", "omegam", "omega_de", "omk", "w", "wa", "thetastar", "DAstar"}


@dataclass(frozen=True)
class Validity:
    """The effects that one assumption of a likelihood allows."""

    allowed: Effect
    # It follows the likelihood's name in a message.
    assumption: str = "was not written for such physics"
    advice: str = "Leave one of the two out."


EMULATED = Validity(
    GEOMETRIC | Effect.RADIATION | Effect.GRAVITY,
    "takes the builtin engine's emulated spectra",
    "Use an engine that computes the model, or CompressedCMB.",
)
FITTED = Validity(
    GEOMETRIC | Effect.GRAVITY,
    "takes the builtin engine's matter spectrum, fitted to a standard early universe",
    "Use `engine: camb` or `engine: classy`.",
)


class HoldsBlock:
    """The mark of this package's likelihoods. Another's may well have an attribute `block`."""

    _block: Block

    @property
    def block(self) -> Block:
        return self._block

    def valid_for(self, builtin: bool) -> list[Validity]:
        """Return the assumptions made on the builtin engine or on a code. Each must hold."""
        return [Validity(PREDICTED)]


def blocks_in(model: Model) -> dict[str, Block]:
    """Return the blocks of the likelihoods that are ours, by their names in the input."""
    likelihoods = model.likelihood.items()
    return {name: each.block for name, each in likelihoods if isinstance(each, HoldsBlock)}


def require_compatible(
    models: Sequence[SectorModel], likelihoods: Mapping[str, Any], engine: Engine
) -> None:
    """Raise an `InputError` that says why, unless these models can run on these data here."""
    for model in models:
        if not model.effects:
            raise InputError(f"The model {model.name} declares no effect, so nothing can run it.")
        if model.effects != engine.has_learned(model):
            _require_engine(model, engine)
    if engine.name == ISITGR and modifies_gravity(models):
        allowed = ISITGR_BESIDE_GRAVITY
        if any(map(_reads_temperature, likelihoods.values())):
            # At μ = Σ = 1 and Ω_k = 0.002, its quadrupole is 8% above general relativity's.
            allowed &= ~Effect.CURVATURE
        for model in models:
            if refused := model.effects & ~allowed:
                raise InputError(
                    f"engine: isitgr cannot run the model {model.name} with pert on, as its "
                    f"modified growth does not tend to general relativity's under {refused.words}."
                    " Use `engine: builtin`."
                )
    for name, likelihood in likelihoods.items():
        follows = _follows_learned(likelihood)
        if engine.learned and not follows:
            raise InputError(f"{name} cannot follow what is learned from a Boltzmann code.")
        for model in models:
            # What was learned from a code is held to the assumptions that are made on a code.
            learned = engine.has_learned(model) if follows else NO_EFFECT
            parts = (model.effects & ~learned, engine.code == BUILTIN), (learned, False)
            for effects, builtin in parts:
                for validity in _validities(likelihood, builtin):
                    if refused := effects & ~validity.allowed:
                        raise InputError(
                            f"{name} {validity.assumption}, so it cannot follow the model "
                            f"{_with_effect(model, refused)} {validity.advice}"
                        )


def _observables(likelihood: Any) -> Sequence[Observable]:
    block = getattr(likelihood, "block", None) if isinstance(likelihood, HoldsBlock) else None
    return block.needs.observables if block else ()


def _follows_learned(likelihood: Any) -> bool:
    return all(each.follows_learned for each in _observables(likelihood) if each.perturbed)


def _reads_temperature(likelihood: Any) -> bool:
    if isinstance(likelihood, HoldsBlock):
        return any(isinstance(each, ComponentSums) for each in _observables(likelihood))
    return "tt" in spectra_asked(likelihood)


def require_sigma8(models: Sequence[SectorModel], engine: Engine) -> None:
    for model in models:
        if refused := model.effects & ~(FITTED.allowed | engine.has_learned(model)):
            raise InputError(
                f"params: sigma8 {FITTED.assumption}, so it cannot follow the model "
                f"{_with_effect(model, refused)} {FITTED.advice}"
            )


def _require_engine(model: SectorModel, engine: Engine) -> None:
    name, code, effects = engine.name, engine.code, model.effects
    if isinstance(model, EngineChange):
        if engine.name_for(model) is None:
            needed = (
                f"`engine: {each}`" if each in ENGINES else f"the fork `module: {each}`"
                for each in model.engines
            )
            raise InputError(
                f"engine: {name} cannot run the model {model.name}, "
                f"which needs {' or '.join(needed)}."
            )
        # It vouches for what its arguments do, and its methods serve the builtin engine alone.
        name, code, effects = BUILTIN, BUILTIN, model.computes
    if refused := effects & ~_APPLIED[code]:
        advice = "Hand it to a Boltzmann code with `engine_arguments`, and no formulas."
        if refused in _APPLIED[BUILTIN]:
            advice = "Use `engine: builtin`."
        elif refused == Effect.EARLY_DARK_ENERGY:
            advice = f"It moves r_d at most draws from its prior. {advice} Or give it as `ruler`."
        raise InputError(
            f"engine: {name} cannot run the model {_with_effect(model, refused)} {advice}"
        )


def _validities(likelihood: Any, builtin: bool) -> Iterator[Validity]:
    if isinstance(likelihood, HoldsBlock):
        yield from likelihood.valid_for(builtin)
        return
    # Another package's reads the engine's products, and an engine refuses those that it lacks.
    yield Validity(PREDICTED)
    asked = spectra_asked(likelihood)
    if builtin and not asked.keys().isdisjoint(SPECTRA):
        yield EMULATED
    if builtin and "pp" in asked:
        yield FITTED
    if "ee" in asked and "pp" not in asked:
        yield Validity(
            PREDICTED & ~Effect.LOW_ELL_DEPTH,
            "reads the polarisation of the true τ",
            "Use cobaya_sectors.likelihoods.Planck2018 or ACTDR6 in its place.",
        )
    if BAO_ANOMALIES.name in likelihood.type_list:
        yield Validity(
            PREDICTED & ~Effect.BAO_ERRORS,
            "holds its own errors",
            "Use cobaya_sectors.likelihoods.DESIBAO or BAO in its place.",
        )
    if SUPERNOVAE.name in likelihood.type_list:
        yield Validity(
            PREDICTED & ~Effect.SUPERNOVA_OFFSETS,
            "holds its own magnitudes",
            f"Where {SUPERNOVAE.switch} is 1, the supernovae must come from "
            "cobaya_sectors.likelihoods, such as PantheonPlus.",
        )


def _with_effect(model: SectorModel, refused: Effect) -> str:
    if refused & ~model.assumed:
        return f"{model.name}, whose effect is {(refused & ~model.assumed).words}."
    return f"{model.name}, which declares no `effects` and so may be {refused.words}."


def require_constrained(model: Model, active: Sequence[SectorModel], builtin: bool) -> None:
    """Refuse a sector that is switched on although no listed data can see it."""
    seen = set().union(*(_sectors_seen(each, builtin) for each in model.likelihood.values()))
    for sector, effects in ((each.table[k], each.effects) for each in active for k in each.sectors):
        # Data see a declared sector as they see the built-in ones with its effects.
        homes = [sector] if sector.name in TABLE else map(home_of, effects & sector.effects)
        if unseen := [home for home in homes if home.name not in seen]:
            raise InputError(
                f"params: {sector.switch} is 1, but no listed data can constrain the sector "
                f"{sector.name}. Add cobaya_sectors.likelihoods.{unseen[0].seen_by}, or leave "
                f"{sector.name} out."
            )


def _sectors_seen(likelihood: Any, builtin: bool) -> set[str]:
    supernovae, bao = (each.name in likelihood.type_list for each in (SUPERNOVAE, BAO_ANOMALIES))
    if not isinstance(likelihood, HoldsBlock):
        # It may read whatever the engine computes.
        others = [SUPERNOVAE] if supernovae else [SOUND_HORIZON, *([] if builtin else [GROWTH])]
        asked = spectra_asked(likelihood)
        required = {each.name for each in as_requirement_list(likelihood.get_requirements() or [])}
        if asked or "sigma8" in required:
            others.append(GROWTH)
        if "tt" in asked or "ee" in asked:
            others.append(CMB_ANOMALIES)
        return {sector.name for sector in (EXPANSION, *others)}
    needs = likelihood.block.needs
    distances = needs.transverse_distance is not None or needs.hubble_distance is not None
    direct = {
        EXPANSION.name: distances or not _LATE_PARAMETERS.isdisjoint(needs.parameters),
        SOUND_HORIZON.name: not _RULERS.isdisjoint(needs.parameters),
        SUPERNOVAE.name: supernovae,
        GROWTH.name: "sigma8" in needs.parameters,
        BAO_ANOMALIES.name: bao,
    }
    return set(filter(direct.get, direct)).union(*(each.sectors for each in needs.observables))
