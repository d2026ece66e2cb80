"""Hold learned physics against published results and against its own code, for docs/validation.md.

published           the shipped models' Bayes factors and limits
shipped A+B ...     ln L against real calls on fresh posterior points, as in `mnu`, `cpl+mnu`
users NAME ...      a model that nothing was tuned to: calls, errors, and direct reweighting
scatter NAME        ln Z from independent trainings against their quoted errors
"""

import argparse
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
from scipy.special import logsumexp

from cobaya_sectors.arrays import Array
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.elements import CatalogElement
from cobaya_sectors.catalog.learning import CACHE_VARIABLE, with_learning
from cobaya_sectors.catalog.run import run
from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.evidence.execute import EvidenceRun, run_evidence
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.learning.rounds import Goal
from cobaya_sectors.physics.engines import EngineChange
from cobaya_sectors.physics.regression import MEMBERS
from cobaya_sectors.sectors.registry import MODELS
from cobaya_sectors.weights import resample

LOCAL_H0 = {"Constraints": {"mean": {"H0": 73.04}, "error": {"H0": 1.04}}}
LINEAR = {"DESIBAO": {"variables": "linear"}, "Planck2018": None}
LENSED = {"DESIBAO": None, "Planck2018": None, "CMBLensing": None}
DEFAULT = LENSED | {"PantheonPlus": None}
DISTANCES = {
    "likelihood": {"DESIBAO": None, "PantheonPlus": None},
    "params": {"ombh2": {"prior": {"dist": "norm", "loc": 0.0222, "scale": 0.0005}}},
}
PUBLISHED: list[tuple[str, dict[str, Any]]] = [
    ("mnu", LINEAR),
    ("ede", LINEAR),
    ("electron_mass", {"DESIBAO": None, "Planck2018": None, "PantheonPlus": None}),
    ("mnu", LENSED),
    ("cpl+mnu", LENSED),
    ("neff", LENSED),
]


class Running(EngineChange):
    sector, engines, effects = "rd", ("camb",), "recombination"
    params: ClassVar = {"running": [-0.1, 0.1]}

    def engine_arguments(self, engine: str, params: Mapping[str, float]) -> dict[str, Any]:
        return {"nrun": params["running"]}


class Helium(Running):
    params: ClassVar = {"helium": [0.1, 0.4]}

    def engine_arguments(self, engine: str, params: Mapping[str, float]) -> dict[str, Any]:
        return {"YHe": params["helium"]}


class Three(Running):
    params: ClassVar = Running.params | Helium.params | {"running2": [-0.1, 0.1]}

    def engine_arguments(self, engine: str, params: Mapping[str, float]) -> dict[str, Any]:
        return {"nrun": params["running"], "nrunrun": params["running2"], "YHe": params["helium"]}


class Decaying(EngineChange):
    """Some more dark matter, which decays to radiation at 100 km/s/Mpc."""

    sectors, engines, effects = ("E", "rd"), ("classy",), ("dark_energy", "radiation")
    params: ClassVar = {"unstable": [1e-5, 0.02]}

    def engine_arguments(self, engine: str, params: Mapping[str, float]) -> dict[str, Any]:
        return {"omega_ini_dcdm": params["unstable"], "Gamma_dcdm": 100}


USERS: dict[str, Any] = {"running": Running, "helium": Helium, "three": Three, "decaying": Decaying}


def catalog_of(names: str, data: Mapping[str, Any], **keys: Any) -> Catalog:
    sectors = {MODELS[name].sector: [name] for name in names.split("+")}
    return Catalog.read({"sectors": sectors, "likelihood": data, "datasets": {}, **keys})


def problem_of(catalog: Catalog, element: CatalogElement) -> Problem:
    return Problem.of(build_model(catalog.model_input(catalog.plan.datasets[0], element)))


def evidence(catalog: Catalog, element: CatalogElement, precision: float = 0.02) -> EvidenceRun:
    return run_evidence(problem_of(catalog, element).model, {"seed": 1, "precision": precision})


def error_of(found: EvidenceRun, plain: EvidenceRun) -> float:
    """Returns the error of ln B against ΛCDM that the emulators and learned models quote."""
    own, other = (each.record.shared_errors or {} for each in (found, plain))
    parts = [np.subtract(own.get(key, 0.0), other.get(key, 0.0)) for key in own | other]
    return float(np.linalg.norm(np.concatenate(parts)))


def misses(
    ours: Catalog, code: Catalog, element: CatalogElement, count: int
) -> tuple[Array, EvidenceRun]:
    """Returns ln L of the code less ours, at fresh draws from our posterior, and that run."""
    samples = (found := evidence(ours, element, 0.05)).result.samples
    x = samples.points[np.repeat(*resample(samples.weights, count, np.random.default_rng(2)))]
    real = problem_of(code, element).target().evaluate(x).log_likelihood
    return real - problem_of(ours, element).evaluate(x).log_likelihood, found


def worded(own: tuple[Array, EvidenceRun], plain: tuple[Array, EvidenceRun]) -> str:
    """`plain` is the same in ΛCDM. Its mean is the code's own, and cancels in ln B."""
    found, offset = own[0] - plain[0].mean(), plain[0]
    error = np.hypot(*(each.std(ddof=1) / len(each) ** 0.5 for each in (found, offset)))
    shift = logsumexp(found) - np.log(len(found))
    rms = np.sqrt(np.mean(found**2))
    return (
        f"rms {rms:.3f} at {len(found)} points; ln B moves by {shift:+.3f} ± {error:.3f}, "
        f"and quotes {error_of(own[1], plain[1]):.3f}"
    )


def published(_: argparse.Namespace) -> None:
    for names, data in PUBLISHED:
        catalog = catalog_of(names, data)
        plain, own = (evidence(catalog, catalog.elements[i]) for i in (0, -1))
        lnB, samples = own.record.lnZ - plain.record.lnZ, own.result.samples
        print(f"{names} on {', '.join(data)}: ln B {lnB:.2f} ± {error_of(own, plain):.2f}")
        order = problem_of(catalog, catalog.elements[-1]).priors.names
        for name in ("H0", next(iter(catalog.elements[-1].models[-1].parameters()))):
            values, about = samples.points[:, order.index(name)], (own.record.posterior or {})[name]
            ends = np.quantile(
                values, [0.025, 0.95, 0.975], weights=samples.weights, method="inverted_cdf"
            )
            print(f"  {name} {about['mean']:.4g} ± {about['std']:.2g}; quantiles {ends.round(4)}")
        print(*own.record.unresolved or (), flush=True)


def shipped(arguments: argparse.Namespace) -> None:
    offsets: dict[str, tuple[Array, EvidenceRun]] = {}
    for names in arguments.names:
        code = "classy" if "electron_mass" in names else "camb"
        data = DEFAULT | (LOCAL_H0 if names.endswith("@H0") else {})
        keys = {"packages_path": arguments.packages_path}
        ours = catalog_of(names.removesuffix("@H0"), data, **keys)
        real = catalog_of(names.removesuffix("@H0"), data, engine=code, **keys)
        if code not in offsets:
            offsets[code] = misses(ours, real, ours.elements[0], arguments.points)
        found = misses(ours, real, ours.elements[-1], arguments.points)
        print(f"{names}: {worded(found, offsets[code])}", flush=True)


def users_catalog(name: str, arguments: argparse.Namespace) -> Catalog:
    # A model of both E and rd leaves no element with rd alone.
    others = ["drag"] if name == "decaying" else []
    sectors = {"E": ["cpl"], "rd": [*others, {name: {"class": USERS[name]}}]}
    keys = {"engine": USERS[name].engines[0], "packages_path": arguments.packages_path}
    data = DISTANCES if arguments.distances else {"likelihood": DEFAULT}
    return Catalog.read({"sectors": sectors, "datasets": {}, **data, **keys})


def users(arguments: argparse.Namespace) -> None:
    for name in arguments.names:
        ours = with_learning(real := users_catalog(name, arguments), True, arguments.workers)
        summary = run(ours, workers=arguments.workers)
        [dataset] = summary.datasets.values()
        rd = dataset.sectors["rd"]
        print(f"{name}: {summary.learned}; ln B of rd {rd.lnB:.3f} ± {rd.lnB_err:.3f}, {rd.status}")
        offset = misses(ours, real, ours.elements[0], arguments.points)
        for element in (each for each in ours.elements if name in each.name):
            found = misses(ours, real, element, arguments.points)
            print(f"  {element.name}: {worded(found, offset)}", flush=True)


def scatter(arguments: argparse.Namespace) -> None:
    for name in arguments.names:
        catalog, found = users_catalog(name, arguments), []
        catalog = replace(catalog, elements=tuple(e for e in catalog.elements if e.name == name))
        for seed in range(1, 1 + arguments.trainings):
            with TemporaryDirectory() as folder:
                os.environ[CACHE_VARIABLE] = folder
                goal = Goal(calls=arguments.calls, seed=seed)
                ours = with_learning(catalog, False, arguments.workers, goal)
                record = evidence(ours, ours.elements[0], 0.004).record
            [errors] = (v for k, v in (record.shared_errors or {}).items() if "learned" in k)
            # After the fit's members comes what no fit holds, which is alike in every training.
            found.append(
                (record.lnZ, record.lnZ_err, np.linalg.norm(errors[:MEMBERS]), errors[MEMBERS])
            )
            print(name, "ln Z {:.4f} ± {:.4f} ± {:.4f} ± {:.4f}".format(*found[-1]), flush=True)
        values, *errors = np.array(found).T
        sampling, fit, lost = np.sqrt(np.mean(np.square(errors), axis=1))
        print(
            f"scatter {values.std(ddof=1):.4f}; quoted {sampling:.4f} for the sampling, "
            f"{fit:.4f} for the fit and {lost:.4f} for what it cannot hold"
        )


def main() -> None:
    jobs = {job.__name__: job for job in (published, shipped, users, scatter)}
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("names", nargs="*", help="add @H0 to a shipped model for a local H0")
    parser.add_argument("-p", "--packages-path", type=lambda text: str(Path(text).absolute()))
    parser.add_argument("--points", type=int, default=12)
    parser.add_argument("--trainings", type=int, default=4)
    parser.add_argument("--calls", type=int, help="the most for each of the trainings")
    parser.add_argument("--distances", action="store_true", help="users: no CMB, so no spectra")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    jobs[arguments.job](arguments)


if __name__ == "__main__":
    main()
