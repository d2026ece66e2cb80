"""Hold the emulator against `engine: camb` on posterior points, none of which it was trained on.

CAMB's ln L are kept in a file, which the tests read too. Only the points that it lacks are run,
so delete it for another version of CAMB. Needs the `camb` extra.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.model import Model

from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.evidence.execute import run_evidence
from cobaya_sectors.files.storage import write_json
from cobaya_sectors.sectors.registry import MODELS

EXACT_FILE = Path(__file__).parents[1] / "tests/cmb/camb_log_likelihoods.json"
# These settings test CAMB's own integral over k, and its interpolation in ℓ.
FINE = {"extra_args": {"Accuracy.IntkAccuracyBoost": 3, "lSampleBoost": 2}}
JOINT, LENSED = "ACTDR6 with Planck", "Planck2018 with lensing"
_LIKELIHOODS: dict[str, dict[str, Any]] = {
    JOINT: {"ACTDR6": {"with_planck": True}},
    LENSED: {"Planck2018": None, "CMBLensing": None},
}
# The CMB likelihood, the models, the number of points and CAMB's options.
# All take DESI DR2 and Pantheon+ too.
CASES: list[tuple[str, list[str], int, dict[str, Any]]] = [
    ("Planck2018", [], 20, {}),
    ("Planck2018", ["w_modes"], 20, {}),
    ("Planck2018", ["cpl"], 20, {}),
    ("Planck2018", ["ruler"], 20, {}),
    ("Planck2018", ["neff"], 20, {}),
    ("Planck2018", ["curvature"], 16, {}),
    ("ACTDR6", [], 8, {}),
    ("ACTDR6", ["w_modes", "ruler"], 8, {}),
    ("ACTDR6", ["neff"], 8, {}),
    ("ACTDR6", ["curvature"], 8, {}),
    (JOINT, [], 8, {}),
    ("Planck2018", [], 10, FINE),
    ("Planck2018", ["curvature"], 10, FINE),
    (LENSED, [], 8, {}),
    (LENSED, ["w_modes", "ruler"], 12, {}),
]


def case_input(cmb: str, models: list[str]) -> dict[str, Any]:
    params: dict[str, Any] = {}
    for name in models:
        params |= MODELS[name]().parameters() | {f"A_{MODELS[name].sector}": 1}
    likelihoods = _LIKELIHOODS.get(cmb, {cmb: None}) | dict.fromkeys(["DESIBAO", "PantheonPlus"])
    return {
        "likelihood": {f"cobaya_sectors.likelihoods.{k}": v for k, v in likelihoods.items()},
        "params": params,
    }


def on_engine(engine: str | dict[str, Any], info: dict[str, Any], packages_path: str) -> Model:
    theory = {"cobaya_sectors.Sectors": {"engine": engine}}
    return build_model(info | {"theory": theory, "packages_path": packages_path})


def log_likelihood(model: Model, point: dict[str, float]) -> float:
    return float(np.sum(model.loglikes(point, return_derived=False)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages_path", help="where cobaya-install put the releases")
    arguments = parser.parse_args()
    saved = json.loads(EXACT_FILE.read_bytes()) if EXACT_FILE.exists() else {}
    print("case, points, rms of Δln L, Δln Z = CAMB − emulator, the error that the run quotes")
    for seed, (cmb, models, size, options) in enumerate(CASES):
        label = f"{cmb} {'+'.join(models) or 'baseline'}{', fine' if options else ''}"
        info = case_input(cmb, models)
        emulated = on_engine("builtin", info, arguments.packages_path)
        run = run_evidence(emulated, {"seed": seed})
        case = saved.setdefault(label, {"input": info, "points": [], "lnL": []})
        samples = run.result.samples
        draws = np.random.default_rng(seed).choice(samples.points, size, p=samples.weights)
        if len(missing := draws[len(case["lnL"]) :]):
            exact = on_engine({"camb": options}, info, arguments.packages_path)
            for draw in missing.tolist():
                point = dict(zip(emulated.prior.params, draw, strict=True))
                case["lnL"].append(log_likelihood(exact, point))
                case["points"].append(point)
                write_json(EXACT_FILE, saved)
        errors = np.subtract(case["lnL"], [log_likelihood(emulated, x) for x in case["points"]])
        shift, spread = np.log(np.exp(errors).mean()), errors.std(ddof=1) / np.sqrt(len(errors))
        quoted = np.linalg.norm(np.concatenate([*run.record.shared_errors.values()]))
        print(
            f"{label:28} {len(errors):3} {np.sqrt(np.mean(errors**2)):.3f} "
            f"{shift:+.3f} ± {spread:.3f} {quoted:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
