"""Run CAMB for scripts/fit_shear_power.py: HMcode-2020's spectra, with and without feedback."""

import argparse
from pathlib import Path
from typing import Any

import camb
import numpy as np
from run_matter_training import camb_parameters
from scipy.interpolate import CubicSpline
from scipy.stats import qmc

from cobaya_sectors.physics.shear_power import REDSHIFTS
from cobaya_sectors.sectors.baseline import FIDUCIAL, FIDUCIAL_PRIMORDIAL

WAVENUMBERS = np.geomspace(2e-4, 30, 300)  # 1/Mpc
# Every third run is in the narrow box, where the posteriors of combined data are.
NARROW = {
    "H0": (62, 74),
    "ombh2": (0.0215, 0.023),
    "omch2": (0.11, 0.128),
    "w": (-1.3, -0.5),
    "wa": (-1.8, 0.4),
    "omk": (-0.02, 0.02),
    "ns": (0.94, 0.99),
    "sigma8": (0.65, 0.95),
    "logT_AGN": (7.2, 8.4),
}
WIDE = {
    "H0": (43, 105),
    "ombh2": (0.018, 0.026),
    "omch2": (0.045, 0.28),
    "w": (-2.2, -0.3),
    "wa": (-3.0, 1.5),
    "omk": (-0.2, 0.2),
    "ns": (0.75, 1.25),
    "sigma8": (0.3, 1.7),
    "logT_AGN": (7.0, 8.6),
}
# The last runs are where the posterior of shear alone is.
ALONE = {
    "H0": (60, 86),
    "ombh2": (0.018, 0.026),
    "omch2": (0.045, 0.28),
    "w": (-1.4, -0.6),
    "wa": (-1.0, 0.4),
    "omk": (-0.02, 0.02),
    "ns": (0.8, 1.2),
    "S8": (0.72, 0.9),
    "logT_AGN": (7.2, 8.4),
}
FIRST_ALONE = 900
BACKGROUND = ("H0", "ombh2", "omch2", "w", "wa", "omk")
# One set of transfer functions serves this many primordial spectra and strengths of feedback.
VARIATIONS = 3
_LOGARITHMIC = ("H0", "omch2", "sigma8")


def draw(box: dict[str, Any], unit: np.ndarray) -> dict[str, float]:
    return {
        name: low * (high / low) ** x if name in _LOGARITHMIC else low + (high - low) * x
        for (name, (low, high)), x in zip(box.items(), unit.tolist(), strict=True)
    }


def design(size: int) -> list[list[dict[str, float]]]:
    """The first run is the fiducial. Half of the others are flat ΛCDM."""
    cubes = [iter(qmc.Sobol(len(WIDE), rng=seed).random(4096)) for seed in (1, 2, 3)]
    plain, rng = {"w": -1.0, "wa": 0.0, "omk": 0.0}, np.random.default_rng(3)
    runs = [[FIDUCIAL | FIDUCIAL_PRIMORDIAL | plain | {"logT_AGN": 7.8}]]
    while len(runs) < size:
        box, cube = (WIDE, cubes[0]) if len(runs) % 3 else (NARROW, cubes[1])
        if len(runs) >= FIRST_ALONE:
            box, cube = ALONE, cubes[2]
        point = draw(box, next(cube)) | (plain if len(runs) % 2 else {})
        matter = (point["ombh2"] + point["omch2"]) / (point["H0"] / 100) ** 2
        if point["w"] + point["wa"] < -0.45 and -matter / 3 < point["omk"] < 0.95 - matter:
            shared = {name: point[name] for name in BACKGROUND}
            runs.append([draw(box, x) | shared for x in rng.random((VARIATIONS, len(box)))])
    return runs


def spectra(points: list[dict[str, float]]) -> dict[str, np.ndarray]:
    """Each array has a row for each point, and spectra then one for each redshift."""
    params = camb_parameters(
        {name: points[0][name] for name in BACKGROUND} | {"logA": 3.0},
        dark_energy_model="ppf",
        WantCls=False,
        redshifts=[*REDSHIFTS[::-1], 0.0],
        kmax=WAVENUMBERS[-1],
    )
    results = camb.get_transfer_functions(params)

    def power(version: str | None, heating: float) -> np.ndarray:
        results.Params.NonLinear = "NonLinear_pk" if version else "NonLinear_none"
        results.Params.NonLinearModel.set_params(version or "mead2020", HMCode_logT_AGN=heating)
        results.calc_power_spectra()
        k, _, table = results.get_linear_matter_power_spectrum(
            hubble_units=False, k_hunit=False, nonlinear=bool(version)
        )
        return CubicSpline(np.log(k), np.log(table[1:]), axis=1)(np.log(WAVENUMBERS))

    versions = {"linear": None, "nonlinear": "mead2020", "heated": "mead2020_feedback"}
    rows: list[dict[str, Any]] = []
    for point in points:
        results.Params.InitPower.set_params(As=1e-10, ns=point["ns"])
        power(None, point["logT_AGN"])
        if "S8" in point:
            point["sigma8"] = point.pop("S8") * np.sqrt(0.3 / params.omegam)
        log_a = point.get("logA") or 2 * np.log(point["sigma8"] / results.get_sigma8_0())
        results.Params.InitPower.set_params(As=1e-10 * np.exp(log_a), ns=point["ns"])
        found = {name: power(each, point["logT_AGN"]) for name, each in versions.items()}
        rows.append(point | found | {"logA": log_a, "sigma8": results.get_sigma8_0()})
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for one file a run; finished runs are kept")
    parser.add_argument("--runs", type=int, default=1300)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for index, points in enumerate(design(arguments.runs)):
        if not (path := arguments.folder / f"{index:04}.npz").exists():
            saved: dict[str, Any] = spectra(points)
            np.savez(path, **saved, version=camb.__version__)


if __name__ == "__main__":
    main()
