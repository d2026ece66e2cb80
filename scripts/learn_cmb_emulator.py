"""Learn the CMB emulator from CAMB, with the calls and the regression that learn any model.

The calls are kept in FOLDER, so the script resumes. Needs the `camb` extra.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import combinations_with_replacement, product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from cobaya.model import Model
from cobaya.theory import Provider
from scipy import stats

from cobaya_sectors.arrays import Array, Indices
from cobaya_sectors.catalog.messages import tracked
from cobaya_sectors.learning.calls import Code, Point
from cobaya_sectors.learning.fit import fit_polynomial
from cobaya_sectors.parallel import is_lead
from cobaya_sectors.physics.cmb.emulator import (
    EMULATOR_FILE,
    INPUTS,
    LMAX,
    SPECTRA,
    Emulator,
    amplitude,
    emulator_inputs,
    fitted_emulator,
)
from cobaya_sectors.physics.densities import N_EFF
from cobaya_sectors.physics.sectors import switch_name
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology
from cobaya_sectors.sectors.models.ruler import Ruler
from cobaya_sectors.sectors.registry import make_model

# Products of inputs, each as sorted rows.
Terms: TypeAlias = set[tuple[int, ...]]

NAMES = list(INPUTS)
# A call saves the spectra at these multipoles, so new ones would void all saved calls.
NODES = fitted_emulator().nodes
EARLY = ("radiation", "baryons", "equality", "ns", "thetastar")
LATE = ("lensing", "lensing_slope", "isw", "decay")
# The range over the extent of the calls. It is wider where the spectra's response is linear.
MARGINS = {"curvature": 1.8, "lensing_slope": 1.3, "isw": 1.4, "decay": 1.3}
OPTIONS = {"w_modes": {"capture": 0.99}}
# The ruler's shift of ln r* at some of its quantiles.
_RULER_QUANTILES = {0: -0.026, 0.12: -0.01, 0.35: 0, 0.65: 0, 0.88: 0.01, 1: 0.026}
_DIMENSIONS = 14


class SpectraCode(Code):
    """Its calls hold the CMB's spectra alone, at the accuracy that `engine: camb` has for ACT."""

    def perturbed_model(self) -> Model:
        return self.model_for({"Cl": dict.fromkeys(SPECTRA, self.lmax)})

    def perturbations(self, provider: Provider) -> Array:
        return self.spectra(provider)


def late_point(pick: float, normal: Array) -> tuple[str, Point]:
    """Return a model's name and parameters, several times wider than BAO allow."""
    if pick < 0.45:
        amplitudes = normal * (3.5, 3.5, 3.5, 1.5, 1.5)
        return "w_modes", {f"s_E_{i + 1}": s for i, s in enumerate(amplitudes)}
    if pick < 0.75:
        w = float(np.clip(-0.7 + 0.4 * normal[0], -1.5, 0.3))
        return "cpl", {"w": w, "wa": min(-3.1 * (1 + w) + 0.45 * normal[1], -0.55 - w)}
    if pick < 0.87:
        return "curvature", {"omk": 0.006 * normal[0]}
    return "wcdm", {"w": -1 + 0.05 * normal[0]}


def design(uniform: Array) -> tuple[tuple[str, str], Point]:
    """Turn a point of the unit cube into the names of a call's models, and its parameters."""
    # On [−1, 1] and denser in the middle, where posteriors lie.
    baryons, matter, tilt, depth, power = 2 * stats.beta(2, 2).ppf(uniform[:5]) - 1
    if uniform[6] < 0.45:
        extra = 2 + 2 * uniform[7] - N_EFF
        early, point = "neff", {"nnu": N_EFF + extra}
    else:
        shift = np.interp(uniform[7], [*_RULER_QUANTILES], [*_RULER_QUANTILES.values()])
        early, point, extra = "ruler", {"s_rd_1": shift / Ruler().modes[0, 0]}, 0.0
    late, more = late_point(uniform[8], stats.norm.ppf(0.005 + 0.99 * uniform[9:]))
    tau = 0.06 + 0.04 * depth
    point |= {
        # A call moves H0 from here to where it gives θ*.
        "H0": 68 + 6 * extra,
        "thetastar": 1.0409 - 0.0025 * extra + 0.002 * (2 * uniform[5] - 1),
        "ombh2": 0.02245 + 0.0007 * extra + 0.001 * baryons,
        "omch2": 0.122 + 0.0145 * extra + 0.012 * matter,
        "ns": 0.969 + 0.035 * extra + 0.04 * tilt,
        "tau": tau,
        "logA": 2.936 + 2 * tau + 0.04 * extra + 0.06 * power,
    }
    return (early, late), {key: float(value) for key, value in (point | more).items()}


def code_with(names: Sequence[str], folder: Path) -> Code:
    entries = {name: OPTIONS.get(name, {}) for name in names}
    params: dict[str, Any] = {}
    for name, options in entries.items():
        model = make_model(name, options, "")
        params |= model.parameters() | {switch_name(model.sector): 1}
    theory = {"cobaya_sectors.Sectors": {"engine": "camb", "models": entries}}
    return SpectraCode({"theory": theory, "params": params}, LMAX, folder)


def training_set(folder: Path, count: int, workers: int | None) -> tuple[Array, Array, str]:
    """Return (inputs, calls), the spectra over their amplitude, and the name of the code."""
    groups = defaultdict(list)
    # Any number of the first Sobol points covers the range evenly.
    for names, point in map(design, stats.qmc.Sobol(_DIMENSIONS, rng=6).random_base2(12)[:count]):
        groups[names].append(point)
    inputs, spectra = [], []
    for names, points in groups.items():
        code = code_with(names, folder)
        calls = code.at(points, partial(tracked, shown=True), workers)
        if failed := [call.point for call in calls if not len(call.perturbations)]:
            raise SystemExit(f"{code.description} fails at {failed[0]}.")
        rows = [call.inputs[-1] for call in calls]
        params = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        universe = cosmology(code.models, params, learned=())
        inputs.append(emulator_inputs(universe))
        spectra.append([call.perturbations for call in calls] / amplitude(universe)[:, None])
    return np.hstack(inputs), np.concatenate(spectra), code.description


def powers(names: Sequence[str], degree: int) -> Terms:
    rows = [*map(NAMES.index, names)]
    return {term for n in range(degree + 1) for term in combinations_with_replacement(rows, n)}


def times(left: Terms, right: Terms) -> Terms:
    return {tuple(sorted(a + b)) for a, b in product(left, right)}


def factors() -> Indices:
    """Return the monomials, which were chosen by the error on calls left out of the fit."""
    chosen = powers(NAMES[:-1], 1) | powers(EARLY, 2) | powers(["lensing_slope"], 2)
    chosen |= times(powers(["radiation"], 2), powers(["radiation", "equality"], 1))
    chosen |= times(powers(["lensing"], 1), powers([*EARLY, "lensing"], 1)) | powers(["ruler"], 3)
    # Reionisation's bump is far from linear in τ, and its place depends on the late expansion.
    chosen |= powers(["tau"], 5) | times(powers(["tau"], 2), powers([*EARLY[:-1], "decay"], 1))
    chosen |= times(powers(["tau"], 1), powers(["ruler", "curvature", "lensing_slope"], 1))
    terms = sorted(chosen, key=lambda term: (-len(term), term))
    return np.transpose([[*term, *[-1] * (len(terms[0]) - len(term))] for term in terms])


def cube(inputs: Array) -> tuple[Array, Array]:
    """Return the affine map that takes out the inputs' main trends and puts them in ±1."""
    transform, offset = np.eye(len(NAMES)), np.zeros(len(NAMES))
    # The last input only guards the range, and comes scaled.
    for row, name in enumerate(NAMES[:-1]):
        follows = len(EARLY) if name in LATE else int(name in EARLY[1:])
        design = np.vstack([inputs[:follows], np.ones(inputs.shape[1])]).T
        transform[row, :follows] = -np.linalg.lstsq(design, inputs[row])[0][:-1]
        values = transform[row] @ inputs
        half_width = MARGINS.get(name, 1.05) * np.ptp(values) / 2
        transform[row] /= half_width
        offset[row] = -(values.max() + values.min()) / 2 / half_width
    return transform, offset


def noise(spectra: Array) -> Array:
    """Return the error at each node of a survey somewhat better than Planck and ACT together."""
    tt, _, ee = spectra.mean(axis=0).reshape(len(SPECTRA), -1)
    tt, ee = tt + 10 * (NODES / 3000) ** 2, ee + 0.005 + 3 * (NODES / 2000) ** 2
    return np.array([tt, np.sqrt(tt * ee / 2), ee]) / np.sqrt(NODES * np.gradient(NODES) / 2)


def fit(inputs: Array, spectra: Array, code: str) -> Emulator:
    (transform, offset), errors = cube(inputs), noise(spectra)
    x = (transform @ inputs).T + offset
    regression = fit_polynomial(x, spectra, errors.ravel(), factors())
    made_by = f"scripts/learn_cmb_emulator.py on {len(x)} calls of {code}"
    # scripts/widen_cmb_basis.py renews the components that only learned models use.
    further = fitted_emulator().further
    return Emulator(transform, offset, regression, NODES, further, errors, made_by)


def print_ranges(emulator: Emulator) -> None:
    print("The range of each input, with the others at Planck's fit:")
    fitted = at_fiducial(H0=67.3, ombh2=0.02237, omch2=0.12, logA=3.044, ns=0.965, tau=0.054)
    centre = emulator_inputs(cosmology([], fitted))
    ends = centre + ([-1, 1] - emulator.coordinates(centre)) / np.diag(emulator.transform)[:, None]
    for name, [value], (low, high) in zip(NAMES, centre, ends, strict=True):
        print(f"{name:18} {value:.5g}: {low:.5g} to {high:.5g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--calls", type=int, default=512)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    found = training_set(arguments.folder, arguments.calls, arguments.workers)
    if is_lead():
        emulator = fit(*found)
        emulator.write(EMULATOR_FILE)
        print(emulator.made_by)
        print_ranges(emulator)


if __name__ == "__main__":
    main()
