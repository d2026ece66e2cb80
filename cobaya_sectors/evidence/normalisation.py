"""A run's priors: the integral that Cobaya leaves out of external ones, and their record."""

from collections import defaultdict
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from cobaya.prior import Prior
from scipy.special import ndtri
from scipy.stats.qmc import Halton

from cobaya_sectors.arrays import Array
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.functions import ArrayFunction, ParameterFunctions
from cobaya_sectors.evidence.identity import digest, plain
from cobaya_sectors.evidence.integrate import integrate
from cobaya_sectors.evidence.priors import Priors
from cobaya_sectors.evidence.target import Evaluation, Settings, Target, uniform_points
from cobaya_sectors.theory._cobaya import parameterization_of

# Sobol nets and their points. The scatter of the nets gives the error.
_REPLICATES, _SIZE = 16, 2048
# All seeds share this error, so it must be small beside theirs.
_PRECISION = 1e-3
# The points at which the shape of an external prior is hashed. Saved records depend on it.
_PROBES = 512


@dataclass(frozen=True)
class Normalisation:
    """Subtract `log_integral` from a ln Z that took the external priors as they were written."""

    log_integral: float
    error: float
    # Whether the external priors only cut, and are constant elsewhere.
    only_cuts: bool
    reason: str


def normalise(prior: Prior) -> Normalisation:
    """Integrate the external priors over the one-dimensional ones, with a fixed seed.

    Args:
        prior: The `prior` of a Cobaya model.

    Returns:
        The logarithm of the integral as `log_integral`, with its `error`.

    Raises:
        InputError: If the priors are improper or undefined, or allow nothing.
    """
    if not prior.external:
        return Normalisation(0.0, 0.0, True, "None needed: there are no external priors.")
    names = ", ".join(map(repr, prior.external))
    target = external_target(prior)
    rng = np.random.default_rng(0)
    z = ndtri(uniform_points(len(target.priors), _SIZE, _REPLICATES, rng)).T
    logs = target.evaluate(target.priors.to_parameters(z)).log_likelihood
    if not (logs < np.inf).all():
        raise InputError(f"prior: {names} is NaN or +inf within the parameters' own priors.")
    allowed = logs[logs > -np.inf]
    error = np.inf
    if len(allowed):
        means = np.exp(logs - allowed.max()).reshape(_REPLICATES, _SIZE).mean(axis=1)
        log_integral = float(np.log(means.mean()) + allowed.max())
        error = float(means.std(ddof=1) / means.mean() / np.sqrt(_REPLICATES))
    if error > _PRECISION:
        # A prior far narrower than the ranges is an evidence problem of its own.
        try:
            result = integrate(target, Settings(precision=2 * _PRECISION), rng)
            problems = result.warnings
        except InputError as problem:
            problems = [str(problem)]
        if problems:
            raise InputError(
                f"prior: {names} cannot be normalised; it may be improper or allow nothing. "
                + " ".join(problems)
            )
        log_integral, error = result.lnZ, result.lnZ_err
    return Normalisation(
        log_integral,
        error,
        only_cuts=len(allowed) > 1 and not np.ptp(allowed),
        reason=f"Cobaya does not normalise external priors ({names}), so Z was divided by their "
        f"integral over the one-dimensional priors: ln = {log_integral:.4f} ± {error:.4f}.",
    )


def external_target(prior: Prior) -> Target:
    """Make the external priors a likelihood of just the sampled parameters that they read."""
    parameterization = parameterization_of(prior)
    used = set(prior.external_dependence)
    used.update(*(parameterization.input_dependencies.get(name, ()) for name in tuple(used)))
    varied = [i for i, name in enumerate(prior.params) if name in used] or [0]
    everything = Priors(dict(zip(prior.params, prior.pdf, strict=True)))
    medians = everything.to_parameters(np.zeros((1, len(everything))))
    parameters = ParameterFunctions(parameterization)
    externals = [ArrayFunction(*external) for external in prior.external.values()]

    def evaluate(x: Array) -> Evaluation:
        full = medians.T.repeat(len(x), axis=1).T
        full[:, varied] = x
        inputs = parameters.inputs(full)
        return Evaluation(np.sum([external(inputs, len(x)) for external in externals], axis=0))

    return Target(Priors({prior.params[i]: prior.pdf[i] for i in varied}), evaluate)


def describe_priors(prior: Prior) -> dict[str, dict[str, Any]]:
    """Return the `priors` of a run record."""
    found = {name: _distribution(pdf) for name, pdf in zip(prior.params, prior.pdf, strict=True)}
    behind = parameterization_of(prior).input_dependencies
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, external in prior.external.items():
        used = set(external.params).union(*(behind.get(each, ()) for each in external.params))
        groups[", ".join(sorted(used - behind.keys()))][name] = external
    for key, externals in groups.items():
        part = copy(prior)
        part.external = externals
        part.external_dependence = {name for each in externals.values() for name in each.params}
        found.setdefault(key, {})["external prior"] = _hash_of_shape(part)
    return found


def _distribution(pdf: Any) -> dict[str, Any]:
    low, high = pdf.support()
    numbers = {"min": low, "max": high}
    if pdf.dist.name != "uniform":
        numbers |= {"loc": 0, "scale": 1, **pdf.kwds}
    # Cobaya turns min and max into loc and scale, which rounds them.
    return {"dist": pdf.dist.name} | plain({k: float(f"{v:.12g}") for k, v in numbers.items()})


def _hash_of_shape(prior: Prior) -> str:
    """Hash values at fixed points, so that neither spelling nor a constant factor counts."""
    target = external_target(prior)
    axes = np.argsort(np.argsort(target.priors.names))
    # The first point is a corner.
    uniform = Halton(len(axes), scramble=False).random(_PROBES + 1)[1:, axes]
    logs = target.evaluate(target.priors.to_parameters(ndtri(uniform))).log_likelihood
    top = np.max(logs, where=np.isfinite(logs), initial=-1e300)
    return digest([f"{each:.5g}" for each in (top - logs).round(6)])[:8]
