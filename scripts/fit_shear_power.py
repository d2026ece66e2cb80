"""Fit the matter spectrum of cosmic shear to the runs of scripts/run_shear_training.py."""

import argparse
from pathlib import Path

import numpy as np
from run_shear_training import BACKGROUND, NARROW, WAVENUMBERS
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.physics import matter
from cobaya_sectors.physics import shear_power as fit
from cobaya_sectors.physics.growth import SMOOTH
from cobaya_sectors.physics.lensing import spline_weights
from cobaya_sectors.physics.limber import DISTANCE_RANGE, Lenses
from cobaya_sectors.sectors.baseline import cosmology
from cobaya_sectors.sectors.models.expansion import CPL, Curvature

LOG_K = np.log(WAVENUMBERS)
# In ln k. The few nodes in redshift would alias the baryon wiggles, which lensing averages out.
SMOOTHING = 0.25
NARROW_WEIGHT = 3
# Each run serves at any distance, as that only sets the wavenumber. These are added to its own u.
OFFSETS, OFFSET_WEIGHTS = np.array([0, -0.3, 0.3]), np.array([1, 0.2, 0.2])
RIDGE = 0.01
ERROR_MEMBERS = 6


def smoothed(log_power: Array) -> Array:
    """Smooth, and add back the smoothed remainder, which keeps the curvature of ln P."""

    def once(values: Array) -> Array:
        padded = np.pad(values, ((0, 0), (0, 0), (40, 40)), "reflect", reflect_type="odd")
        return gaussian_filter1d(padded, SMOOTHING / (LOG_K[1] - LOG_K[0]))[..., 40:-40]

    first = once(log_power)
    return first + once(log_power - first)


def at_multipoles(values: Array, log_distances: Array, slope: bool = True) -> Array:
    """Read rows of `values` at k = (ℓ + ½)/D_M. Beyond the table they go on straight, or flat."""
    log_k = np.log(fit.MULTIPOLES + 0.5) - log_distances[..., None]
    known, found = np.clip(log_k, LOG_K[0], LOG_K[-1]), np.empty_like(log_k)
    for run, row in enumerate(values):
        spline = CubicSpline(LOG_K, row)
        found[..., run, :] = spline(known[..., run, :])
        if slope:
            found[..., run, :] += spline(known[..., run, :], 1) * (log_k - known)[..., run, :]
    return found


class Training:
    def __init__(self, folder: Path) -> None:
        runs = [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))]
        self.made_by = f"scripts/fit_shear_power.py, {len(runs)} runs of CAMB {runs[0]['version']}"
        names = (*BACKGROUND, "logA", "ns", fit.HEATING, "sigma8")
        self.params = {name: np.concatenate([run[name] for run in runs]) for name in names}
        linear, nonlinear, heated = (
            np.concatenate([run[name] for run in runs])
            for name in ("linear", "nonlinear", "heated")
        )
        universe = cosmology([CPL(), Curvature()], self.params)
        lenses = Lenses.of(universe, SMOOTH)
        self.factors = fit.power_factors(lenses)
        self.reach = np.max(list(fit.power_reach(lenses, self.factors).values()), axis=0)
        amplitude = np.log(lenses.growth2[:, fit.NODES]) + self.params["logA"][:, None]
        self.gravity = smoothed(nonlinear) - amplitude[..., None]
        self.feedback, self.boost = heated - nonlinear, smoothed(nonlinear[:1] - linear[:1])
        inside = [(self.params[k] - a) * (b - self.params[k]) for k, (a, b) in NARROW.items()]
        self.narrow = np.min(inside, axis=0) >= 0
        s8 = self.params["sigma8"] * np.sqrt(universe.omegam() / 0.3)
        # Shear alone allows much of the wide box, but only near its S8.
        allowed = np.exp(-0.5 * (np.log(s8 / 0.81) / 0.15) ** 2)
        self.weights = (0.2 + allowed) * np.where(self.narrow, NARROW_WEIGHT, 1.0)

    def solve(self, node: int, terms: tuple[str, ...], rows: Mask, about: Array | None) -> Array:
        """Fit gravity's ln P less `about` at one node, or else the feedback, on these runs.

        Returns the coefficients, and below them the misfits of the narrow runs.
        """
        factors = {k: (v[node] if v.ndim > 1 else v)[rows] for k, v in self.factors.items()}
        factors["u"] = factors["u"] + OFFSETS[:, None]
        log_distances = np.log(matter.matter_fit().distances[node]) + DISTANCE_RANGE * factors["u"]
        if about is None:
            target = at_multipoles(self.feedback[rows, node], log_distances, slope=False)
        else:
            target = at_multipoles(self.gravity[rows, node], log_distances) - about
        # The spline that is nearest to it, over the multipoles that count.
        near = (fit.FIT_MULTIPOLES[0] <= fit.MULTIPOLES) & (
            fit.FIT_MULTIPOLES[-1] >= fit.MULTIPOLES
        )
        spline = spline_weights(fit.FIT_MULTIPOLES, fit.MULTIPOLES[near])
        target = target[..., near] @ np.linalg.pinv(spline)
        weights = OFFSET_WEIGHTS[:, None] * self.weights[rows]
        design = matter.products(terms, factors).transpose(1, 2, 0)
        left, right = (
            (each * weights[..., None]).reshape(-1, each.shape[-1]) for each in (design, target)
        )
        found = np.linalg.solve(left.T @ left + RIDGE**2 * np.eye(len(terms)), left.T @ right)
        return np.vstack([found, (design[0] @ found - target[0])[self.narrow[rows]]]).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that of scripts/run_shear_training.py")
    training = Training(parser.parse_args().folder)
    log_distances = np.log(matter.matter_fit().distances[fit.NODES])
    fiducial = at_multipoles(training.gravity[0], log_distances)
    boost = at_multipoles(training.boost[0], log_distances)
    covered = training.reach < 1.1
    everywhere = np.isfinite(training.reach)
    parts = [
        np.split(np.array(nodes), [len(terms)], axis=2)
        for terms, nodes in (
            (
                fit.GRAVITY_TERMS,
                [training.solve(j, fit.GRAVITY_TERMS, covered, p) for j, p in enumerate(fiducial)],
            ),
            (
                fit.FEEDBACK_TERMS,
                [
                    training.solve(j, fit.FEEDBACK_TERMS, everywhere, None)
                    for j in range(len(boost))
                ],
            ),
        )
    ]
    (gravity, first), (feedback, second) = parts
    print(f"{covered.sum()} spectra. Narrow rms of ln P: {first.std():.2%} and {second.std():.2%}")
    misfit = (first + second).reshape(-1, first.shape[2]).T
    _, sizes, axes = np.linalg.svd(misfit / np.sqrt(len(misfit)), full_matrices=False)
    errors = (sizes[:, None] * axes)[:ERROR_MEMBERS].reshape(-1, *first.shape[:2])
    share = -np.expm1(-boost)
    found = fit.ShearPower(np.exp(fiducial), share, gravity, feedback, errors, training.made_by)
    found.write(fit.FIT_FILE)


if __name__ == "__main__":
    main()
