"""The derived parameters that papers quote, computed for samples after their run."""

from contextlib import suppress

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.physics.cosmology import NEEDS_RECOMBINATION
from cobaya_sectors.physics.effects import GEOMETRIC, Effect, union
from cobaya_sectors.physics.growth import sigma8
from cobaya_sectors.theory.switches import growth_grid

LABELS = {
    "omegam": r"\Omega_\mathrm{m}",
    "rdrag": r"r_\mathrm{d}",
    "rdragh": r"h r_\mathrm{d}",
    "sigma8": r"\sigma_8",
    "S8": "S_8",
}
# The fit to the matter spectrum holds for these.
_WITH_SIGMA8 = GEOMETRIC | Effect.GRAVITY


def derived(problem: Problem, x: Array) -> dict[str, Array]:
    """Give those of `LABELS` that mean something for these data and models, at a batch of points.

    r_d needs data that measure it, and σ8 an amplitude. Only the builtin engine gives any.
    """
    if problem.theory is None or not problem.on_builtin:
        return {}
    values = problem.inputs(x)
    with np.errstate(all="ignore"):
        cosmology = problem.theory.predict(values)
        found = {"omegam": cosmology.parameter("omegam")}
        needs = [block.needs for block in problem.blocks.values()]
        if any(NEEDS_RECOMBINATION.intersection(each.parameters) for each in needs):
            found |= {name: cosmology.parameter(name) for name in ("rdrag", "rdragh")}
        learned = {name for each in cosmology.learned for name in each.models}
        effects = union(model.effects for model in problem.models if model.name not in learned)
        # What a code was asked for the background alone may change the matter spectrum too.
        known = effects in _WITH_SIGMA8 and all(each.lmax for each in cosmology.learned)
        if known and {"logA", "ns"} <= values.keys():
            # A model that is too sharp for growth can still be fitted to the CMB's spectra.
            with suppress(InputError):
                found["sigma8"] = sigma8(cosmology, growth_grid(problem.models))
                found["S8"] = found["sigma8"] * np.sqrt(found["omegam"] / 0.3)
    return found
