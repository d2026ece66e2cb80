"""Cobaya inputs that would give a wrong number are refused here, before a run starts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood, LikelihoodCollection
from cobaya.model import Model
from cobaya.theories.cosmo import BoltzmannBase
from cobaya.theory import Theory, TheoryCollection
from cobaya.tools import str_to_list
from cobaya.typing import unset_params
from scipy.stats.qmc import Halton

from cobaya_sectors.blocks.block import Block
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.cosmology import DERIVED, RESERVED
from cobaya_sectors.physics.densities import N_EFF, NEUTRINO_MASS, T_CMB
from cobaya_sectors.physics.learned import Learned
from cobaya_sectors.physics.predictions import Observable
from cobaya_sectors.physics.recombination import PARAMETER_RANGES
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory._cobaya import (
    is_post,
    likelihoods_after_post,
    model_being_built,
    theories_being_built,
)
from cobaya_sectors.theory.compatibility import HoldsBlock, blocks_in

# Inputs written for CAMB often state these.
FIXED_PHYSICS = {"mnu": NEUTRINO_MASS, "nnu": N_EFF, "TCMB": T_CMB}
SIGMA8 = "sigma8"
# The builtin engine's derived parameters.
OUTPUTS = (*DERIVED, SIGMA8)
# An unbounded prior may put this much of its mass outside the fit.
_PRIOR_TAIL = 1e-9
_OURS = "cobaya_sectors.likelihoods."
# The builtin engine's derived parameters that a code's own physics may change unseen.
_NOT_LEARNED = {"omeganu", "omnuh2", "omega_de", "omegal", "zeq", "zrei", "eta0", "DH"}
_NOT_LEARNED |= {"YHe", "yheused", "Y_p", "YpBBN"}
_PRIMORDIAL = ("logA", "ns", "tau")
# Quasi-random draws for a width that is only quoted in words.
_PRIOR_DRAWS = 4096


def readable_inputs() -> set[str]:
    """Return the inputs of all observables, since Cobaya assigns them before any is asked for."""
    declared = [kind.inputs for kind in _subclasses(Observable)]
    return set(_PRIMORDIAL).union(*(names for names in declared if isinstance(names, tuple)))


def _subclasses(base: Any) -> Iterator[type[Observable]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _subclasses(kind)


def check_inputs_are_read(
    model: Model, theory: Theory, optional: Collection[str], others: Mapping[str, Collection[str]]
) -> set[str]:
    """Return the inputs that observables read, and the `others` that the theory's products do.

    Those in `optional` may be given or left out.
    """
    read: set[str] = set()
    used = set(model.prior.external_dependence).union(
        *model.parameterization.input_dependencies.values(),
        *(each.input_params for each in model.components if each is not theory),
    )
    wanted = {name: set(inputs) for name, inputs in others.items()}
    for name, block in blocks_in(model).items():
        wanted[name] = {each for asked in block.needs.observables for each in asked.inputs}
        used.update(block.needs.parameters)
    for name, inputs in wanted.items():
        if missing := inputs.difference(theory.input_params, optional):
            raise InputError(
                f"params: {name} needs {', '.join(sorted(missing))} on the builtin engine. "
                "Give each a prior or a value, without `drop`."
            )
        read |= inputs
    idle = readable_inputs().intersection(theory.input_params).difference(read, used, optional)
    if idle and not is_post():
        raise InputError(
            f"params: on the builtin engine no likelihood of this run reads "
            f"{', '.join(sorted(idle))}. Remove it, or add the data that it is meant for."
        )
    return read


def prior_spreads(model: Model, names: Collection[str]) -> dict[str, float]:
    """Return standard deviations under the one-dimensional priors, through functions too."""
    pdfs = dict(zip(model.prior.params, model.prior.pdf, strict=True))
    spreads = {name: pdfs[name].std() if name in pdfs else 0.0 for name in names}
    if computed := model.parameterization.input_dependencies.keys() & names:
        # The first point is a corner.
        uniform = Halton(len(pdfs), scramble=False).random(_PRIOR_DRAWS + 1)[1:]
        points = np.transpose([pdf.ppf(u) for pdf, u in zip(pdfs.values(), uniform.T, strict=True)])
        rows = [dict(model.parameterization.to_input(point)) for point in points]
        spreads |= {name: np.nanstd([row[name] for row in rows]) for name in computed}
    return spreads


def outputs_to_offer(theory: Theory, inputs: Collection[str]) -> list[str]:
    """Return the builtin engine's derived parameters, less those that another component has.

    While Cobaya hands out the parameters, this also explains one that nothing computes.
    """
    if (model := model_being_built()) is None:
        return list(OUTPUTS)
    others = [each for each in model.components if not isinstance(each, type(theory))]
    if theory.output_params is unset_params and not is_post():
        _check_outputs(model, others, inputs)
    theirs = {name for each in others for name in each.get_can_provide_params()} - RESERVED
    return [name for name in OUTPUTS if name not in theirs]


def another_has(theory: Theory, product: str) -> bool:
    """Tell whether a theory beside ours, in the model being built, offers the product."""
    model = model_being_built()
    others = [each for each in model.theory.values() if each is not theory] if model else []
    return any(product in each.get_can_provide_methods() for each in others)


def _check_outputs(model: Model, others: Collection[Theory], inputs: Collection[str]) -> None:
    prefixes = [getattr(each, "output_params_prefix", None) for each in others]
    if any(each.get_allow_agnostic() for each in others) or any(p is not None for p in prefixes):
        return
    computed = set(OUTPUTS).union(*map(_outputs_of, others))
    for name in model.parameterization.output_params():
        if name in inputs and name not in computed:
            angle = " To sample θ in its place, use `engine: camb`." if name == "H0" else ""
            raise InputError(
                f"params: {name} has no `prior` or `value`, which makes it a derived parameter, "
                f"but the builtin engine takes it as an input. Give its prior too.{angle}"
            )
        if name not in computed and not name.startswith("chi2__"):
            raise InputError(
                f"params: {name!r} is a derived parameter that the builtin engine does not "
                f"compute. It has {', '.join(OUTPUTS)}. Remove it, write it as a function of "
                "those, or use `engine: camb` or `engine: classy` if that code has it."
            )


def _outputs_of(component: Theory) -> Iterator[str]:
    """Yield every name that Cobaya could give the component as an output."""
    yield from component.get_can_provide_params()
    yield from component.output_params
    for option in ("params", "provides"):
        yield from str_to_list(getattr(component, option, None) or ())


def check_inputs_are_tied(model: Model) -> None:
    """A likelihood may not constrain a copy of a cosmological quantity that no theory sees."""
    if is_post():
        return
    behind = model.parameterization.input_dependencies
    seen = {name for theory in model.theory.values() for name in theory.input_params}
    seen = seen.union(*(behind.get(name, ()) for name in seen))
    free = set(model.input_params) - behind.keys() - seen
    # A likelihood may have a nuisance parameter of its own by a name such as `age`.
    declared = {name for each in model.likelihood.values() for name in getattr(each, "params", ())}
    if untied := free & set(OUTPUTS) - (declared - RESERVED):
        name = min(untied)
        raise InputError(
            f"params: {name} has a prior or a value, but the theory computes its own from H0, "
            f"ombh2 and omch2, and the two would be unrelated. Leave {name} derived, or write one "
            "of those three as a function of it."
        )
    readers = [each for each in model.likelihood.values() if "Mb" in each.input_params]
    if "Mb" in free and readers and all("Mb" in each.type_list for each in readers):
        raise InputError(
            f"likelihood: {readers[0].get_name()} measures Mb, which no supernova likelihood here "
            "reads, so it would say nothing of H0. Give it to PantheonPlus as `M_B`, or use "
            "Cobaya's own supernovae with `use_abs_mag: true`."
        )


def restated(model: Model) -> set[str]:
    """Return the parameters that only repeat the baseline's value."""
    constants = model.parameterization.constant_params()
    return {name for name, value in FIXED_PHYSICS.items() if constants.get(name) == value}


def check_fixed_physics(model: Model, of_models: Collection[str]) -> None:
    for name, value in FIXED_PHYSICS.items():
        if name in model.input_params and name not in {*of_models, *restated(model)}:
            raise InputError(
                f"params: the builtin engine only models {name} = {value}. "
                "Use `engine: camb` or `engine: classy`."
            )


def check_as_learned(
    model: Model,
    learned: Learned,
    active: Sequence[SectorModel],
    outputs: Collection[str],
    lmax: int,
) -> None:
    """An input must have the models and constants of the calls, and ask only for what they gave."""
    if learned.calls and lmax > learned.lmax:
        known = f"up to ℓ = {learned.lmax}" if learned.lmax else "for the background alone"
        raise InputError(
            f"engine: {learned.name} was learned {known}, and these data need more. "
            "Run a catalog that has them."
        )
    if off := set(learned.models).difference(each.name for each in active):
        raise InputError(f"engine: learned: it holds the model {min(off)}, which is not on.")
    if unknown := _NOT_LEARNED.intersection(outputs).difference(model.input_params):
        raise InputError(f"params: {min(unknown)} is not among what is learned from a code.")
    constants = model.parameterization.constant_params()
    for name, value in learned.fixed.items():
        if constants.get(name) != value:
            raise InputError(f"params: {learned.name} was learned with {name} fixed to {value:g}.")
    if missing := set(learned.parameters).difference(model.input_params):
        raise InputError(f"params: {learned.name} needs a prior or a value for {min(missing)}.")


def check_fitted_range(name: str, value: float) -> None:
    lowest, highest = PARAMETER_RANGES[name]
    if value < lowest or value > highest:
        raise InputError(
            f"params: {name} reaches {value:g}, but the builtin engine's "
            f"recombination is fitted for {lowest} ≤ {name} ≤ {highest} only."
        )


def check_priors_in_fitted_range(model: Model) -> None:
    if outside := prior_outside(model, PARAMETER_RANGES, _PRIOR_TAIL):
        check_fitted_range(*outside)


def prior_outside(
    model: Model, ranges: Mapping[str, tuple[float, float]], tail: float
) -> tuple[str, float] | None:
    """Find a parameter whose value, or more than `tail` of whose prior, leaves its range."""

    def inside(name: str, value: float) -> bool:
        return name not in ranges or ranges[name][0] <= value <= ranges[name][1]

    prior = model.prior
    values = list(model.parameterization.constant_params().items())
    for name, pdf, bounds in zip(prior.params, prior.pdf, prior.bounds(), strict=True):
        if not all(inside(name, end) for end in bounds):
            values += [(name, end) for end in pdf.interval(1 - tail)]
    return next((pair for pair in values if not inside(*pair)), None)


def check_no_stock_code() -> None:
    """Refuse a stock code before Cobaya assigns parameters, where it would fail less clearly."""
    for name in theories_being_built():
        if name in ("camb", "classy"):
            raise _rival(name, ())


def check_no_rival(model: Model, ours: Collection[Theory]) -> None:
    """No other theory may answer for a quantity that the switches govern."""
    governed = {
        name
        for theory in ours
        for name in (*theory.get_can_provide_methods(), *theory.get_can_provide_params())
    }
    requested = model.requested()
    for name, theory in model.theory.items():
        if theory in ours:
            continue
        answers = {each.name for each in requested.get(repr(theory), ())} & governed
        if isinstance(theory, BoltzmannBase) or (answers and theory.has_version()):
            raise _rival(name, answers)


def _rival(name: str, answers: Collection[str]) -> InputError:
    return InputError(
        f"theory: {name} stands beside Sectors, so likelihoods could read "
        f"{', '.join(sorted(answers)) or 'quantities'} from it that the switches never "
        "touched. Remove it: `engine: camb` or `engine: classy` runs it within Sectors, "
        "and takes its options, as in `engine: {camb: {extra_args: ...}}`."
    )


def check_idle_unread(model: Model, idle: Collection[str], switch: str) -> None:
    for name, likelihood in model.likelihood.items():
        needs = likelihood.block.needs.parameters if isinstance(likelihood, HoldsBlock) else ()
        if read := {*likelihood.input_params, *needs}.intersection(idle):
            raise InputError(
                f"likelihood: {name} reads {', '.join(sorted(read))}, but {switch} is 0, "
                "so the universe that it is compared with does not have that value."
            )


def kept_likelihoods(model: Model) -> Iterator[Likelihood]:
    """Rebuild our likelihoods whose χ² a chain keeps under `post`, to ask which data they hold."""
    for name, block in likelihoods_after_post().items():
        if name in model.likelihood or not isinstance(block, dict):
            continue
        if str(block.get("class") or name).startswith(_OURS):
            packages, no_theory = model.info().get("packages_path"), TheoryCollection({})
            try:
                yield LikelihoodCollection({name: block}, packages, theory=no_theory)[name]
            except InputError as error:
                model.log.warning("post: cannot tell if %s holds the added data: %s", name, error)


def check_partners_stay() -> None:
    """The χ² of a likelihood with `correlated_with` is conditional on its partners' data."""
    final = likelihoods_after_post()
    for name, block in final.items():
        partners = short_names(block.get("correlated_with")) if isinstance(block, dict) else []
        if gone := set(partners).difference(short_names(list(final))):
            raise InputError(
                f"post: {name} is correlated with {min(gone)}, which is not in the new chain. "
                f"Remove {name} too, and add it again without correlated_with."
            )


def check_basis_is_kept(models: Sequence[SectorModel], added: Sequence[Block]) -> None:
    """The chain's amplitudes belong to the basis that its own data gave."""
    for model in models:
        if model.for_data(added) is not model:
            raise InputError(
                f"post: the added data would give {model.name} another basis than the chain's. "
                "Make a new run, or fix the basis in both with the model's option `sirens`."
            )


def short_names(named: list[str] | str | None) -> list[str]:
    """Return the names of likelihoods without this package's prefix."""
    names = named if isinstance(named, list) else [named] if named else []
    return [str(name).removeprefix(_OURS) for name in names]
