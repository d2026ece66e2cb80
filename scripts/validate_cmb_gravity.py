"""Hold the builtin engine's spectra under μ and Σ against ISiTGR, on posterior draws.

ISiTGR is built on an older CAMB, so what is compared is its change from its own general
relativity. That change is added to the builtin spectra without μ and Σ, and both sets go through
the released likelihoods. Growth rates are compared likewise. Each source's part is what ln L gains
when that part alone is ours. A draw takes 10 s for Planck, 30 s for ACT, and 2 min if curved.

With curvature, its modified equations miss general relativity at ℓ < 10 even where μ = Σ = 1. The
change is then taken from those equations at that point.
"""

import argparse
from types import SimpleNamespace
from typing import Any, ClassVar

import isitgr
import numpy as np
from validate_cmb_anomalies import StockSpectra

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.structure import GrowthBlock
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.evidence.execute import run_evidence
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.physics.cmb.emulator import LMAX, SPECTRA
from cobaya_sectors.physics.cmb.spectra import Spectra
from cobaya_sectors.physics.gravity import Background, ModifiedGravity
from cobaya_sectors.physics.growth import COLD, SHARP, GrowthRate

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


# The parts of the spectra that each effect changes, and their multipoles.
SOURCES = {
    "ISW": (("tt", "te"), slice(2, 301)),
    "rescattering": (("ee",), slice(2, 301)),
    "peaks": (SPECTRA, slice(301, None)),
    "reconstruction": (("pp",), slice(2, None)),
}


def run_isitgr(
    point: dict[str, float], lmax: int, relativity: bool, growth: GrowthRate | None, boost: float
) -> tuple[Array, Array]:
    """Return TT, TE, EE and the potential's spectrum, which are zero past `lmax`, and any fσ."""
    if relativity and "omk" in point:
        point, relativity = point | {"mu0": 0.0, "sigma0": 0.0}, False
    given: dict[str, Any] = {name: point[name] for name in _PLAIN if name in point}
    given |= {"As": 1e-10 * np.exp(point["logA"]), "Sigma0": point.get("sigma0", 0.0)}
    given |= {"num_massive_neutrinos": 3} if "mnu" in point else {}
    given |= {"redshift_bins": True, "z_tw": STEP_WIDTH} if BINNED[0] in point else {}
    if growth is not None:
        given["redshifts"] = sorted(growth.requirements()["Pk_interpolator"]["z"], reverse=True)
    settings = isitgr.set_params(**given, lmax=lmax + 200, lens_potential_accuracy=5)
    settings.GR, settings.Accuracy.AccuracyBoost = int(relativity), boost
    results = isitgr.get_results(settings)
    lensed = results.get_lensed_scalar_cls(lmax, CMB_unit="muK").T[[0, 3, 1]]
    found = np.vstack([lensed, results.get_lens_potential_cls(lmax)[:, 0]])
    spectra = np.pad(found, ((0, 0), (0, LMAX - lmax)))
    if growth is None:
        return spectra, np.empty(0)
    power = results.get_matter_power_interpolator(False, *COLD, hubble_units=False, k_hunit=False)
    provider = SimpleNamespace(
        get_Pk_interpolator=lambda *args, **options: power,
        unscaled_rdrag=lambda: results.get_derived_params()["rdrag"],
    )
    return spectra, growth.from_provider(provider)


def compare(case: str, packages: str, draws: int, seed: int, boost: float) -> None:
    models, data = CASES[case]
    given = {"sectors": models, "likelihood": data | {"DESIBAO": None}, "datasets": None}
    catalog = Catalog.read(given | {"packages_path": packages})
    builtin = build_model(catalog.model_input("default", catalog.elements[-1]))
    cmb = {f"cobaya_sectors.likelihoods.{name}": None for name in data if name != "Growth"}
    exact = build_model(
        {"theory": {"given": StockSpectra}, "likelihood": cmb, "packages_path": packages}
    )
    run = run_evidence(builtin, {"seed": 1, "precision": 0.05})
    result = run.result
    samples, names = result.samples, list(builtin.prior.params)
    for name, column in zip(names, samples.points.T, strict=True):
        if name in ("mu0", "sigma0", *BINNED):
            mean = np.average(column, weights=samples.weights)
            error = np.sqrt(np.average((column - mean) ** 2, weights=samples.weights))
            print(f"{case}: {name} = {mean:.3f} ± {error:.3f}")

    def log_likelihood(model: Any, point: dict[str, float]) -> float:
        own = {name: point[name] for name in model.prior.params}
        logs = model.loglikes(own, as_dict=True, return_derived=False, cached=False)
        return sum(logs[name] for name in cmb)

    def released(spectra: dict[str, Array], point: dict[str, float]) -> float:
        exact.theory["given"].spectra = spectra
        return log_likelihood(exact, point)

    problem, spectra = Problem.of(builtin), Spectra(frozenset({*SPECTRA, "pp"}), LMAX, SHARP)
    growth = next((each for each in problem.blocks.values() if isinstance(each, GrowthBlock)), None)
    # The lensing reconstruction's normalisation reads the spectra up to ℓ = 3000.
    lmax, errors = LMAX if "ACTDR6" in data else 3000, []
    rng = np.random.default_rng(seed)
    for draw in rng.choice(samples.points, draws, replace=False, p=samples.weights):
        point = dict(zip(names, draw.tolist(), strict=True))
        universe: Any = problem.predict(draw[None])
        ours, plain = map(spectra.of, (universe, universe.without_gravity))
        (changed, rates), (unchanged, plain_rates) = (
            run_isitgr(point, lmax, each, growth.observable if growth else None, boost)
            for each in (False, True)
        )
        rows = zip((*SPECTRA, "pp"), changed - unchanged, strict=True)
        theirs = {name: plain[name][0] + row for name, row in rows}
        reference = released(theirs, point)
        error = {"all": log_likelihood(builtin, point) - reference}
        for source, (own, ell) in SOURCES.items():
            mixed = {name: row.copy() for name, row in theirs.items()}
            for name in own:
                mixed[name][ell] = ours[name][0, ell]
            error[source] = released(mixed, point) - reference
        if growth is not None:
            model = growth.model(universe.without_gravity) * rates / plain_rates
            [error["growth"]] = growth.log_likelihood(universe) - growth.gaussian.log_likelihood(
                model
            )
            error["all"] += error["growth"]
        errors.append(error)
    for source in errors[0]:
        values = np.array([error[source] for error in errors])
        print(
            f"{case}, {source}: Δln L is {values.mean():+.3f} ± {values.std() / draws**0.5:.3f} on "
            f"average, with the rms {np.sqrt(np.mean(values**2)):.3f} and the largest size "
            f"{abs(values).max():.3f}"
        )
    quoted = run.record.shared_errors["CMB spectra under μ and Σ"]
    print(f"{case}: the evidence quotes {np.linalg.norm(quoted):.3f}", *result.warnings, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages_path", help="where cobaya-install put the releases")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"of {', '.join(CASES)}")
    parser.add_argument("--draws", type=int, default=8, help="from each posterior")
    parser.add_argument("--seed", type=int, default=2, help="of the draws")
    parser.add_argument("--boost", type=float, default=1.0, help="ISiTGR's AccuracyBoost")
    arguments = parser.parse_args()
    for case in arguments.cases:
        compare(case, arguments.packages_path, arguments.draws, arguments.seed, arguments.boost)


if __name__ == "__main__":
    main()
