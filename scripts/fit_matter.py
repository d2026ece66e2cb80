"""Fit the builtin engine's matter spectrum to the runs of scripts/run_matter_training.py."""

import argparse
from pathlib import Path

import numpy as np
from run_matter_training import NARROW, WAVENUMBERS, spectra
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from cobaya_sectors.arrays import Array
from cobaya_sectors.physics import lensing, matter
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.growth import SHARP, SMOOTH, growth_slope
from cobaya_sectors.physics.limber import DISTANCE_RANGE, Lenses, log_power
from cobaya_sectors.sectors.baseline import FIDUCIAL_PRIMORDIAL, at_fiducial

LOG_K = np.log(WAVENUMBERS)
# In ln k. The few nodes in redshift would alias the baryon wiggles, which lensing averages out.
SMOOTHING = 0.2
NARROW_WEIGHT = 5


class Training:
    def __init__(self, folder: Path) -> None:
        self.runs = [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))]
        self.cosmology = Cosmology({name: self.column(name) for name in NARROW})
        inside = [
            (self.column(name) - low) * (high - self.column(name))
            for name, (low, high) in NARROW.items()
        ]
        self.narrow = np.min(inside, axis=0) >= 0
        self.weights = np.where(self.narrow, NARROW_WEIGHT, 1.0)

    def column(self, name: str) -> Array:
        return np.array([run[name] for run in self.runs])


def least_squares(terms: Array, target: Array, weights: Array) -> Array:
    """`terms` has a row for each coefficient, shaped like `target`."""
    design = (terms * weights).reshape(len(terms), -1).T
    return np.linalg.lstsq(design, (target * weights).ravel())[0].astype(float)


def continued(spline: CubicSpline, log_k: Array) -> Array:
    """Return ln P with the wavenumbers last. Beyond those of the runs it is a power law."""
    known = np.clip(log_k, LOG_K[0], LOG_K[-1])
    return spline(known).T + spline(known, 1).T * (log_k - known)


def fit_rms(training: Training) -> dict[str, Array]:
    cosmology, late = training.cosmology, SMOOTH.z < matter.HIGHEST_REDSHIFT
    power, params = training.column("cold")[:, late], cosmology.params
    radii = np.tile(np.geomspace(*matter.RADII, 7), (len(power), 1))
    slope = growth_slope(cosmology, SMOOTH.z, SMOOTH, SMOOTH.to_nodes)
    at_8 = (training.column("fsigma8") / slope)[:, late] * np.exp(-params["logA"][:, None] / 2)
    at_radii, sigma8 = (
        matter.rms(WAVENUMBERS, power, each) for each in (radii, 800 / params["H0"][:, None])
    )
    target = np.log(at_8[..., None] * at_radii / sigma8)
    factors = {name: each[:, None, None] for name, each in matter.shape_factors(params).items()}
    factors |= {"r": matter.radius_factor(radii)[:, None], "a": SMOOTH.a[late, None] - 1}
    terms = matter.products((*matter.RMS_TERMS, "a", "aa"), factors)
    fitted = least_squares(terms, target, training.weights[:, None, None])
    misfit = np.tensordot(fitted, terms, 1) - target
    print(f"fσ: at most {abs(misfit).max():.3%}; narrow {abs(misfit[training.narrow]).max():.3%}")
    return {
        "rms": fitted[:-2],
        "rms_drift": np.append(0, fitted[-2:]),
        "rms_error": misfit[training.narrow].std(),
    }


def fit_power(training: Training, lenses: Lenses, fiducial: Lenses) -> Array:
    """Each run serves at any distance, as that only sets the wavenumber."""
    factors = lenses.factors_about(fiducial.distances[0], np.log(fiducial.variances[0]))
    logs = np.log(training.column("weyl") / lensing.potential(lenses)[..., None])
    # Continued by its slope at either end, so that smoothing does not bend it.
    padded = np.pad(logs, ((0, 0), (0, 0), (50, 50)), "reflect", reflect_type="odd")
    smooth = gaussian_filter1d(padded, SMOOTHING / (LOG_K[1] - LOG_K[0]))[..., 50:-50]
    u = np.linspace(-1, 1, 17)[:, None]
    weights = (0.15 + np.exp(-((u / 0.3) ** 2))) * training.weights
    power = []
    for node, distance in enumerate(fiducial.distances[0]):
        terms = matter.products(lensing.POWER_TERMS, factors | {"u": u, "t": factors["t"][node]})
        spline = CubicSpline(LOG_K, smooth[:, node].T)
        rows = []
        for multipole in lensing.LIMBER_MULTIPOLES:
            log_k = np.log((multipole + 0.5) / distance) - DISTANCE_RANGE * u[:, 0]
            rows.append(least_squares(terms, continued(spline, log_k).T, weights))
        power.append(rows)
    return np.array(power)


def lens_shares(fiducial: Lenses, factors: dict[str, Array], power: Array) -> Array:
    """Return the terms of the Limber sum on the grid for steps, with CAMB's P and with the fit."""
    universe, to_sharp = fiducial.cosmology, SMOOTH.interpolation(SHARP.z).T
    depth = SHARP.weights * SHARP.hubble_distance(universe)[0] / SHARP.a
    [distances], [efficiency] = SHARP.lens_distances(universe)
    weyl = spectra({name: universe.params[name].item() for name in NARROW})["weyl"]
    at_lenses = [
        continued(CubicSpline(LOG_K, logs), np.log((lensing.MULTIPOLES + 0.5) / distance))
        for logs, distance in zip(to_sharp @ np.log(weyl), distances, strict=True)
    ]
    exact = (depth * efficiency**2)[:, None] * np.exp(at_lenses)

    weights = SMOOTH.lens_distances(universe)[1] ** 2 * lensing.potential(fiducial)
    terms = weights.T * np.exp(log_power(power, lensing.POWER_TERMS, factors)[..., 0])
    fitted = depth[:, None] * (to_sharp @ terms)
    to_multipoles = lensing.spline_weights(lensing.LIMBER_MULTIPOLES, lensing.MULTIPOLES)
    shares = exact / exact.sum(axis=0), fitted / fitted.sum(axis=0) @ to_multipoles
    return np.array(shares, np.float32)


def calibrate(training: Training, limber: Array) -> dict[str, Array]:
    """Against the runs with CAMB's exact lensing."""
    have = np.array(["convergence" in run for run in training.runs])
    exact = np.array([run["convergence"] for run in training.runs if "convergence" in run])
    limber, narrow = limber[have], training.narrow[have]
    mean = exact[narrow].mean(axis=0)
    ratio = limber / (exact[:, lensing.LIMBER_MULTIPOLES] / mean[lensing.LIMBER_MULTIPOLES])
    mean_limber = ratio[narrow].mean(axis=0)
    misfit = ratio / mean_limber - 1
    print(f"C_L: at most {abs(misfit).max():.3%}; narrow {abs(misfit[narrow]).max():.3%}")
    return {
        "convergence": mean[lensing.MULTIPOLES],
        "limber": mean_limber,
        "limber_errors": misfit[narrow] / np.sqrt(narrow.sum() - 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that of scripts/run_matter_training.py")
    training = Training(parser.parse_args().folder)
    found = fit_rms(training)
    lenses = Lenses(training.cosmology, found["rms"])
    universe = Cosmology(at_fiducial(**FIDUCIAL_PRIMORDIAL))
    fiducial = Lenses(universe, found["rms"])
    centre = {"distances": fiducial.distances[0], "log_variances": np.log(fiducial.variances[0])}
    power = fit_power(training, lenses, fiducial)
    found |= calibrate(training, lensing.limber_sums(lenses, lenses.factors_about(**centre), power))
    found["lens_shares"] = lens_shares(fiducial, fiducial.factors_about(**centre), power)
    made_by = (
        f"scripts/fit_matter.py, {len(training.runs)} runs of CAMB {training.runs[0]['version']}"
    )
    matter.MatterFit(**found, **centre, power=power, made_by=made_by).write(matter.FIT_FILE)


if __name__ == "__main__":
    main()
