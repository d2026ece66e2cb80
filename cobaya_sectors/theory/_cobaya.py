"""Every private name, patch and stack read of Cobaya's that this package relies on.

Cobaya tells a component neither what else the input lists nor which command is running, so those
facts are read from the calls in progress. Importing this module checks that Cobaya still has each
name, since a read that found nothing would switch a guard off without a word.
"""

import inspect
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from traceback import walk_stack
from types import ModuleType
from typing import Any, TypeVar

import cobaya
from cobaya.bib import get_bib_info
from cobaya.collection import SampleCollection
from cobaya.input import update_info
from cobaya.install import install
from cobaya.likelihoods.planck_2018_lowl.EE import EE
from cobaya.model import LogPosterior, Model, get_model
from cobaya.parameterization import Parameterization
from cobaya.post import post
from cobaya.prior import Prior
from cobaya.run import run
from cobaya.sampler import Sampler
from cobaya.theories.camb.camb import CAMB, CambTransfers
from cobaya.theories.classy import classy
from cobaya.theory import Theory
from cobaya.tools import get_scipy_1d_pdf
from pandas import DataFrame

from cobaya_sectors.arrays import Array

Kept = TypeVar("Kept")

# The attributes and methods that the code of each class must use.
PRIVATE_NAMES: dict[type, tuple[str, ...]] = {
    Model: ("_chi2_names", "_component_order"),
    Parameterization: ("_wrapped_input_funcs", "_wrapped_derived_funcs"),
    Prior: ("_parameterization",),
    Sampler: ("_set_rng",),
    SampleCollection: ("_data",),
    CAMB: ("_camb_transfers", "_transfer_requires"),
    classy: ("_get_derived_all",),
    EE: ("_stepEE",),
}
# The arguments and local variables that each function must have.
VARIABLES: dict[Callable[..., Any], tuple[str, ...]] = {
    Model.__init__: ("self", "post", "info_theory"),
    Model.logposterior: ("_no_check",),
    update_info: ("input_info",),
    post: ("out_combined",),
    run: ("sampler_name",),
    install: ("info",),
    get_bib_info: ("component", "component_infos"),
}


def require_names(owners: Mapping[Any, Sequence[str]]) -> None:
    """Raise a `RuntimeError` unless Cobaya's classes and functions use the names listed."""
    for owner, names in owners.items():
        if isinstance(owner, type):
            methods = filter(inspect.isfunction, vars(owner).values())
            used = {name for each in methods for name in inspect.unwrap(each).__code__.co_names}
        else:
            code = inspect.unwrap(owner).__code__
            used = {*code.co_varnames, *code.co_cellvars}
        if missing := [name for name in names if name not in used]:
            raise RuntimeError(
                f"cobaya-sectors cannot work with Cobaya {cobaya.__version__}, whose "
                f"{owner.__qualname__} has no {', '.join(missing)}. Install Cobaya 3.6.2."
            )


require_names(PRIVATE_NAMES)
require_names(VARIABLES)


def _running(function: Callable[..., Any]) -> Mapping[str, Any] | None:
    """Return the variables of the innermost running call of `function`, if there is one."""
    code = inspect.unwrap(function).__code__
    frames = (frame for frame, _ in walk_stack(inspect.currentframe()) if frame.f_code is code)
    return next((frame.f_locals for frame in frames), None)


def model_being_built() -> Model | None:
    return call["self"] if (call := _running(Model.__init__)) else None


def theories_being_built() -> list[str]:
    return list(call["info_theory"] or ()) if (call := _running(Model.__init__)) else []


def is_post() -> bool:
    """Tell whether the model being built is that of `post`, with only the added likelihoods."""
    return bool(call["post"]) if (call := _running(Model.__init__)) else False


def likelihoods_after_post() -> dict[str, Any]:
    """Return the `likelihood` block that a chain will have once `post` has reweighted it."""
    return call["out_combined"]["likelihood"] if is_post() and (call := _running(post)) else {}


def only_evaluated() -> bool:
    """Tell whether no sampler is about to run on the model that is being built."""
    # `run` hands over to `post` before it has chosen a sampler.
    sampler = (_running(run) or {}).get("sampler_name")
    return sampler == "evaluate" or _running(get_model) is not None


def input_being_updated() -> Mapping[str, Any]:
    """Return the user's input while Cobaya collects the defaults of its components."""
    return call["input_info"] if (call := _running(update_info)) else {}


def options_being_installed() -> Mapping[str, Any]:
    """Return the options of the component that `cobaya-install` is at."""
    return call["info"] if (call := _running(install)) else {}


def options_being_cited() -> Mapping[str, Any]:
    """Return the options of the component that `cobaya-bib` is at. A bare name has none."""
    call = _running(get_bib_info)
    return call["component_infos"].get(call["component"]) or {} if call else {}


def chi2_sums(model: Model) -> Sequence[tuple[str, list[int]]]:
    """Return each derived χ², with the positions of the likelihoods that it adds up."""
    return model._chi2_names


def parameter_functions(parameterization: Parameterization) -> list[dict[str, tuple[Any, Any]]]:
    """Return the input and the derived functions with their arguments, in order of evaluation."""
    both = parameterization._wrapped_input_funcs, parameterization._wrapped_derived_funcs
    return [{name: (call, args) for name, (call, args, _) in each.items()} for each in both]


def parameterization_of(prior: Prior) -> Parameterization:
    return prior._parameterization


def log_posterior(model: Model, point: Array) -> LogPosterior:
    """Evaluate a point without Cobaya's checks, which would raise where the prior is only zero."""
    return model.logposterior(point, _no_check=True)


def collection_of(model: Model, names: Sequence[str], table: Array) -> SampleCollection:
    """Return weighted samples as a collection, which Cobaya itself fills one point at a time."""
    collection = SampleCollection(model, name="1", sample_type="nested")
    collection._data = DataFrame(table, columns=names)
    return collection


def table_step(low_ee: EE) -> float:
    """Return the step in D_ℓ, in μK², of the table of Planck's low-ℓ EE likelihood."""
    return low_ee._stepEE


def use_transfers(camb: CAMB, transfers: CambTransfers, *also_required: str) -> None:
    """Make `transfers` the helper that computes the transfer functions of `camb`."""
    transfers.requires = [*camb._transfer_requires, *also_required]
    camb._camb_transfers = transfers


class ClassyWithOwnDerived(classy):
    """Cobaya's CLASS, whose derived parameters come from `derived_values`."""

    def derived_values(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the outputs and the required parameters, once after each computation."""
        raise NotImplementedError

    def _get_derived_all(self, derived_requested: bool = True) -> tuple[Any, Any]:
        return self.derived_values()


class SelfSeededSampler(Sampler):
    """A sampler with its own random streams, whose `max_calls` may change when it resumes."""

    _at_resume_prefer_new = [*Sampler._at_resume_prefer_new, "max_calls", "min_ess"]  # noqa: RUF012

    def _set_rng(self) -> None:
        """Skip Cobaya's streams, which depend on the number of ranks."""


def kept_on(model: Model, key: str, make: Callable[[], Kept]) -> Kept:
    """Call `make` once for each model and key. The value lives as long as the model."""
    kept = vars(model).setdefault("cobaya_sectors", {})
    if key not in kept:
        kept[key] = make()
    return kept[key]


@contextmanager
def _replacing(model: Model, method: str, by: Callable[[Theory], Any]) -> Iterator[None]:
    for component in model.components:
        vars(component)[method] = by(component)
    try:
        yield
    finally:
        for component in model.components:
            del vars(component)[method]


@contextmanager
def watched(model: Model) -> Iterator[list[str]]:
    """Note each exception and refusal of a component, which Cobaya turns into −∞ without a word."""
    failures: list[str] = []

    def watch(component: Theory) -> Callable[..., Any]:
        calculate = component.calculate

        def noting(*args: Any, **kwargs: Any) -> Any:
            try:
                outcome = calculate(*args, **kwargs)
            except Exception as error:
                failures.append(f"{component.get_name()} raised {type(error).__name__}")
                raise
            if outcome is False:
                failures.append(f"{component.get_name()} gave no result")
            return outcome

        return noting

    with _replacing(model, "calculate", watch):
        yield failures


def collect_requirements(
    model: Model, added: dict[str, Any], changed: Theory | None = None
) -> None:
    """Compute `added` too, and what the component `changed` now asks for, with no second start-up.

    `Model.add_requirements` alone would repeat it. Likelihoods are written for one:
    `gaussian_mixture` fails in a second, and one that inverts its covariance in place would undo
    that. So all keep their provider, with its new routes.
    """
    if changed is not None:
        # Cobaya only ever adds to these.
        changed.input_params_extra.clear()
    provider, planned = model.provider, list(model._component_order)

    def skip(component: Theory) -> Callable[..., None]:
        return lambda *_: None

    with (
        _replacing(model, "initialize_with_params", skip),
        _replacing(model, "initialize_with_provider", skip),
    ):
        model.add_requirements(added)
    provider.requirement_providers = model.provider.requirement_providers
    model.provider = provider
    # Under `post`, Cobaya passes over the theories that nothing needed until now.
    for component in model._component_order:
        if component not in planned:
            component.initialize_with_provider(provider)


_DISTRIBUTIONS: dict[bytes, Any] = {}


@contextmanager
def distributions_reused() -> Iterator[None]:
    """Let models share equal priors. Freezing them in SciPy is a third of a model's building."""

    def reused(definition: Any) -> Any:
        if (key := pickle.dumps(definition)) not in _DISTRIBUTIONS:
            _DISTRIBUTIONS[key] = get_scipy_1d_pdf(definition)
        return _DISTRIBUTIONS[key]

    cobaya.prior.get_scipy_1d_pdf = reused
    try:
        yield
    finally:
        cobaya.prior.get_scipy_1d_pdf = get_scipy_1d_pdf


@contextmanager
def imported_as(name: str, fork: ModuleType) -> Iterator[None]:
    """Lend a renamed fork the one name under which Cobaya imports its code."""
    original = sys.modules.get(name)
    sys.modules[name] = fork
    try:
        yield
    finally:
        del sys.modules[name]
        if original is not None:
            sys.modules[name] = original
