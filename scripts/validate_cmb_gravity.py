"""Hold the builtin engine's spectra under μ and Σ against ISiTGR, on posterior draws.

ISiTGR is built on an older CAMB, so what is compared is its change from its own general
relativity. That change is added to the builtin spectra without μ and Σ, and both sets go through
the released likelihoods. A draw takes 10 s for Planck, 30 s for ACT, and 2 min if curved.
"""

import argparse
from typing import Any, ClassVar

import isitgr
import numpy as np
from validate_cmb_anomalies import StockSpectra

from cobaya_sectors.arrays import Array
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.evidence.execute import run_evidence
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.physics.cmb.emulator import LMAX, SPECTRA
from cobaya_sectors.physics.cmb.spectra import Spectra
from cobaya_sectors.physics.gravity import Background, ModifiedGravity
from cobaya_sectors.physics.growth import SHARP

BINNED = [f"{name}{number}" for name in ("mu", "Sigma") for number in (1, 2, 3, 4)]
STEP_WIDTH = 0.1


class Binned(ModifiedGravity):
    """ISiTGR's four bins below z = 2, with smoothed steps between them."""

    sector = "pert"
    params: ClassVar = {
        name: {"prior": {"dist": "norm", "loc": 1, "scale": 0.3}} for name in BINNED
    }

    def mu_and_sigma(self, z: Array, cosmology: Background) -> tuple[Array, Array]:
        below = (1 - np.tanh((z - np.arange(0.5, 2.5, 0.5)[:, None]) / STEP_WIDTH)) / 2
        bins = np.diff(below, axis=0, prepend=0)
        values = np.transpose([cosmology.params[name] - 1 for name in BINNED])
        return 1 + values[:, :4] @ bins, 1 + values[:, 4:] @ bins


LENSED = {"Planck2018": None, "CMBLensing": None}
# The models, and the likelihoods beside DESI's BAO.
CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "planck": ({"pert": "mu_sigma"}, {"Planck2018": None}),
    "lensing": ({"pert": "mu_sigma"}, LENSED),
    "binned": ({"pert": {"binned": {"class": Binned}}}, LENSED | {"Growth": None}),
    "curvature": ({"pert": "mu_sigma", "E": "curvature"}, {"Planck2018": None}),
    "mnu": ({"pert": "mu_sigma", "nu": "mnu"}, {"Planck2018": None}),
    "neff": ({"pert": "mu_sigma", "rd": "neff"}, {"Planck2018": None}),
    "act": ({"pert": "mu_sigma"}, {"ACTDR6": None}),
}
_PLAIN = ("H0", "ombh2", "omch2", "ns", "tau", "omk", "nnu", "mnu", "mu0", *BINNED)


def isitgr_spectra(point: dict[str, float], lmax: int, relativity: bool) -> Array:
    """Return TT, TE, EE and the potential's spectrum, and zero past `lmax`."""
    given: dict[str, Any] = {name: point[name] for name in _PLAIN if name in point}
    given |= {"As": 1e-10 * np.exp(point["logA"]), "Sigma0": point.get("sigma0", 0.0)}
    given |= {"num_massive_neutrinos": 3} if "mnu" in point else {}
    given |= {"redshift_bins": True, "z_tw": STEP_WIDTH} if BINNED[0] in point else {}
    settings = isitgr.set_params(**given, lmax=lmax + 200, lens_potential_accuracy=5)
    settings.GR = int(relativity)
    results = isitgr.get_results(settings)
    lensed = results.get_lensed_scalar_cls(lmax, CMB_unit="muK").T[[0, 3, 1]]
    found = np.vstack([lensed, results.get_lens_potential_cls(lmax)[:, 0]])
    return np.pad(found, ((0, 0), (0, LMAX - lmax)))


def compare(case: str, packages: str, draws: int) -> None:
    models, data = CASES[case]
    given = {"sectors": models, "likelihood": data | {"DESIBAO": None}, "datasets": None}
    catalog = Catalog.read(given | {"packages_path": packages})
    builtin = build_model(catalog.model_input("default", catalog.elements[-1]))
    cmb = {f"cobaya_sectors.likelihoods.{name}": None for name in data if name != "Growth"}
    exact = build_model(
        {"theory": {"given": StockSpectra}, "likelihood": cmb, "packages_path": packages}
    )
    result = run_evidence(builtin, {"seed": 1, "precision": 0.05}).result
    samples, names = result.samples, list(builtin.prior.params)
    for name, column in zip(names, samples.points.T, strict=True):
        if name in ("mu0", "sigma0", *BINNED):
            mean = np.average(column, weights=samples.weights)
            error = np.sqrt(np.average((column - mean) ** 2, weights=samples.weights))
            print(f"{case}: {name} = {mean:.3f} ± {error:.3f}")

    def log_likelihoods(model: Any, point: dict[str, float]) -> Array:
        own = {name: point[name] for name in model.prior.params}
        logs = model.loglikes(own, as_dict=True, return_derived=False, cached=False)
        return np.array([logs[name] for name in cmb])

    spectra, errors = Spectra(frozenset({*SPECTRA, "pp"}), LMAX, SHARP), []
    lmax = LMAX if "ACTDR6" in data else 2700
    for draw in np.random.default_rng(1).choice(samples.points, draws, p=samples.weights):
        point = dict(zip(names, draw.tolist(), strict=True))
        universe: Any = Problem.of(builtin).predict(draw[None])
        plain = spectra.of(universe.without_gravity)
        changed, unchanged = (isitgr_spectra(point, lmax, each) for each in (False, True))
        rows = zip((*SPECTRA, "pp"), changed - unchanged, strict=True)
        exact.theory["given"].spectra = {name: plain[name][0] + row for name, row in rows}
        errors.append(log_likelihoods(builtin, point) - log_likelihoods(exact, point))
    total = np.sum(errors, axis=1)
    print(
        f"{case}: Δln L has the mean {total.mean():+.3f}, the rms {np.sqrt(np.mean(total**2)):.3f}",
        f"and the largest size {abs(total).max():.3f}",
        *result.warnings,
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages_path", help="where cobaya-install put the releases")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"of {', '.join(CASES)}")
    parser.add_argument("--draws", type=int, default=6, help="from each posterior")
    arguments = parser.parse_args()
    for case in arguments.cases:
        compare(case, arguments.packages_path, arguments.draws)


if __name__ == "__main__":
    main()
