"""Evidences with other packages' likelihoods of the CMB, whose calls are the only slow part.

Our own Planck stands in for them while the whole prior is searched. Its samples are then shifted
and stretched to where quadratic fits find the real peak, nuisance parameters included, and a new
integration starts from them. No such start fits a hierarchy's funnel, so there they are reweighted.
"""

import logging
import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from cobaya.log import LoggedError
from cobaya.model import Model

from cobaya_sectors.arrays import Array
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.build import build_model, silenced
from cobaya_sectors.evidence.integrate import integrate
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.spectra_readers import spectra_readers
from cobaya_sectors.evidence.surrogate import reweighted, twin_input, widened
from cobaya_sectors.evidence.target import Integrand, Result, Samples, Settings, Target
from cobaya_sectors.theory._cobaya import kept_on
from cobaya_sectors.theory.full_spectra import FullSpectra

_OURS = "cobaya_sectors.likelihoods."
# A likelihood of spectra that end below this multipole leaves the posterior nearly as it was.
_LOW_ELL = 100
# A nuisance parameter starts at this share of its prior's width.
_FIRST_WIDTH = 0.1
# In one round, the most that a width grows, and the longest step in widths.
_GROWTH, _LONGEST_STEP = 3.0, 8.0
_MOST_ROUNDS = 25
# The fits take samples whose ln posterior is this near to a Gaussian's.
_BULK = 1.0
# Uneven weights are trusted if this many draws are worth this share of their number.
_FEWEST_DRAWS, _LEAST_SHARE = 2000, 0.6


def stand_in_for(model: Model) -> Problem | None:
    """Return the problem with our likelihoods in place of those that read `Cl`, if there is one."""
    return kept_on(model, "stand-in", lambda: _build(Problem.of(model)))


def _build(problem: Problem) -> Problem | None:
    model, readers = problem.model, spectra_readers(problem.model)
    if not readers or problem.theory is None:
        return None
    info: dict[str, Any] = twin_input(model, problem.theory, without=readers)
    asked = [each.asked for each in readers.values()]
    kinds = {type(each).__name__: each for each in model.likelihood.values()}
    if not any(isinstance(each, FullSpectra) for each in kinds.values()):
        if any("pp" not in each and max(each.values()) > _LOW_ELL for each in asked):
            info["likelihood"][_OURS + "Planck2018"] = None
            info["params"]["A_planck"] = model.info()["params"].get("A_planck", 1.0)
        else:
            info["params"].pop("tau", None)
    if any("pp" in each for each in asked) and "CMBLensing" not in kinds:
        info["likelihood"][_OURS + "CMBLensing"] = {"release": "planck_2018"}
    try:
        # The user asked for no stand-in, so its errors are none of theirs.
        with silenced(logging.CRITICAL):
            found = Problem.of(build_model(info))
    except (InputError, LoggedError):
        return None
    usable = found.takes_batches and set(found.priors.names) <= set(problem.priors.names)
    return found if usable else None


def integrate_from_stand_in(
    target: Target, stand_in: Problem, settings: Settings, rng: np.random.Generator
) -> Result:
    """Compute the evidence of `target`, with the calls that finding its posterior took."""
    slow, priors, ours = Integrand(target), target.priors, stand_in.target()
    shared = [priors.names.index(name) for name in stand_in.priors.names]
    rough = Settings(precision=settings.precision / 3, max_calls=2_000_000)
    known = widened(integrate(ours, rough, rng), shared, priors, rng)
    moved = None if known.warnings else _moved(slow, known, shared, settings.max_calls // 2, rng)
    if moved and ours.hierarchy and (result := _reweight(slow, moved, settings, rng)):
        about = {"search": "stand-in", "stand_in_lnZ": known.lnZ}
        return replace(result, diagnostics=result.diagnostics | about)
    left = replace(settings, max_calls=settings.max_calls - slow.calls)
    result = integrate(target, left, rng, moved.samples if moved else None)
    rejected = dict(slow.rejected + Counter(result.rejected))
    return replace(result, calls=result.calls + slow.calls, rejected=rejected)


def _reweight(
    slow: Integrand, known: Result, settings: Settings, rng: np.random.Generator
) -> Result | None:
    """Take enough draws to show a long tail of the weights, which a few hundred can miss."""
    size = max(_FEWEST_DRAWS, math.ceil(settings.precision**-2))
    if slow.calls + size > settings.max_calls / 2:
        return None
    rows = rng.choice(len(known.samples.weights), size, p=known.samples.weights)
    x, exact = slow(slow.target.priors.to_gaussian(known.samples.points[rows]))
    equal = Samples(x, np.full(size, 1 / size))
    drawn = replace(known, samples=equal, log_likelihood=known.log_likelihood[rows], draws=size)
    result = reweighted(drawn, exact)
    if result is None or result.ess < _LEAST_SHARE * size:
        return None
    # The samples have no heavy tails, so as after annealing this much of Z may go unseen.
    error = max(math.hypot(known.lnZ_err, result.lnZ_err), settings.precision / 2)
    peak = x[np.argmax(exact.log_likelihood + slow.target.priors.log_density(x))]
    return replace(result, lnZ_err=error, peak=peak, calls=slow.calls, rejected=dict(slow.rejected))


def _moved(
    slow: Integrand, known: Result, shared: list[int], max_calls: int, rng: np.random.Generator
) -> Result | None:
    """Shift and stretch the samples onto the real posterior, or give None if no fit settles."""
    priors, weights, d = slow.target.priors, known.samples.weights, slow.dimension
    scales = np.where(np.isin(np.arange(d), shared), 1.0, _FIRST_WIDTH)
    z = priors.to_gaussian(known.samples.points)
    expected = known.log_likelihood - 0.5 * np.vecdot(z, z)
    z *= scales
    centre = weights @ z
    factor = np.linalg.cholesky(np.atleast_2d(np.cov(z.T, aweights=weights))).T
    volume = np.linalg.slogdet(factor).logabsdet - np.log(scales).sum()
    white = (z - centre) @ np.linalg.inv(factor)
    # The fits leave out how far the stand-in is from a Gaussian, since the samples keep that.
    skew = expected + 0.5 * np.vecdot(white, white)
    # One probe far out in a tail that is no Gaussian's would spoil a fit.
    bulk = weights * (abs(skew - weights @ skew) < _BULK)
    size = (d + 1) * (d + 2)
    slow.report("moving to the likelihoods' own peak")
    for _ in range(min(_MOST_ROUNDS, max_calls // size)):
        probes = white[rows := rng.choice(len(white), size, p=bulk / bulk.sum())]
        places = centre + probes @ factor
        heights = slow(places)[1].log_likelihood - 0.5 * np.vecdot(places, places) - skew[rows]
        if (usable := np.isfinite(heights)).mean() < 0.75:
            factor = factor / 2
            continue
        slope, curvature = _quadratic(probes[usable], heights[usable])
        bends, axes = np.linalg.eigh(curvature)
        # Away from a peak the curvature can have either sign. Its size still sets the width.
        bends = np.maximum(abs(bends), _GROWTH**-2)
        step = slope @ axes / np.sqrt(bends)
        length = np.linalg.norm(step)
        step *= min(1, _LONGEST_STEP / length) / np.sqrt(bends)
        centre = centre + axes @ step @ factor
        factor = (axes / np.sqrt(bends)) @ axes.T @ factor
        if length < 2 and abs(np.log(bends)).max() < 1:
            z = centre + white @ factor
            # This is the ln L whose posterior the moved samples follow, with the same Z.
            logs = expected + 0.5 * np.vecdot(z, z) + volume - np.linalg.slogdet(factor).logabsdet
            samples = Samples(priors.to_parameters(z), weights)
            return replace(known, samples=samples, log_likelihood=logs)
    return None


def _quadratic(x: Array, heights: Array) -> tuple[Array, Array]:
    """Return the gradient and minus the Hessian of the least-squares fit, at x = 0."""
    d = x.shape[1]
    first, second = np.triu_indices(d)
    design = np.column_stack([np.ones(len(x)), x, x[:, first] * x[:, second]])
    found = np.linalg.lstsq(design, heights)[0]
    upper = np.zeros((d, d))
    upper[first, second] = found[1 + d :]
    return found[1 : 1 + d], -(upper + upper.T)
