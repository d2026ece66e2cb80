"""Fit the matter spectrum of cosmic shear to the runs of scripts/run_shear_training.py."""

import argparse
from pathlib import Path

import numpy as np
from run_shear_training import BACKGROUND, NARROW, WAVENUMBERS
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.blocks.gaussian import Gaussian
from cobaya_sectors.blocks.shear import PIVOT
from cobaya_sectors.data.shear import kids_summary
from cobaya_sectors.physics import matter
from cobaya_sectors.physics import shear_power as fit
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.growth import SMOOTH
from cobaya_sectors.physics.lensing import spline_weights
from cobaya_sectors.physics.limber import DISTANCE_RANGE, Lenses, limber
from cobaya_sectors.physics.shear import ShearModes
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology
from cobaya_sectors.sectors.models.expansion import CPL, Curvature

LOG_K = np.log(WAVENUMBERS)
# In ln k. The few nodes in redshift would alias the baryon wiggles, which lensing averages out.
SMOOTHING = 0.25
NARROW_WEIGHT = 3
# Each run serves at any distance, as that only sets the wavenumber. These are added to its own u.
OFFSETS, OFFSET_WEIGHTS = np.array([0, -0.3, 0.3]), np.array([1, 0.2, 0.2])
RIDGE = 0.01
ERROR_MEMBERS = 4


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
        self.factors = fit.power_factors(lenses, self.params[fit.HEATING])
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
        # The fit's errors are measured where a posterior with KiDS can lie, within 3σ in S8.
        self.likely = self.narrow & (abs(s8 - 0.81) < 0.055)

    def regress(
        self, terms: tuple[str, ...], rows: Mask, table: Array, fiducial: Array | None
    ) -> list[Array]:
        """Fit the runs `rows` of `table`, which is ln P with a `fiducial`, or else a ratio's ln.

        Returns the coefficients and the likely runs' misfits, each as (nodes, multipoles, any).
        """
        nodes = [
            self._solve(node, terms, rows, table, None if fiducial is None else fiducial[node])
            for node in range(table.shape[1])
        ]
        return np.split(np.array(nodes), [len(terms)], axis=2)

    def _solve(
        self, node: int, terms: tuple[str, ...], rows: Mask, table: Array, about: Array | None
    ) -> Array:
        factors = {k: (v[node] if v.ndim > 1 else v)[rows] for k, v in self.factors.items()}
        factors["u"] = factors["u"] + OFFSETS[:, None]
        log_distances = np.log(matter.matter_fit().distances[node]) + DISTANCE_RANGE * factors["u"]
        target = at_multipoles(table[rows, node], log_distances, slope=about is not None)
        if about is not None:
            target -= about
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
        return np.vstack([found, (design[0] @ found - target[0])[self.likely[rows]]]).T


def error_members(misfits: Array, fiducial: Array) -> Array:
    """Return the principal components of the misfits, ranked by what they do to KiDS's χ²."""
    data, universe = kids_summary(), Cosmology(at_fiducial(**PIVOT))
    observable, lenses = ShearModes(data.sources, data.windows), Lenses.of(universe, SMOOTH)
    amplitude = lenses.growth2[0, fit.NODES, None, None] * np.exp(PIVOT["logA"])
    changes = observable.node_windows(fiducial) @ (amplitude * misfits)
    modes = limber(observable.tracer.weights(lenses), changes).reshape(misfits.shape[2], -1)
    whitened = modes @ Gaussian.from_covariance(data.values, data.covariance, "KiDS").whitener
    print(f"Near the posterior the fit misses by {np.sqrt((whitened**2).sum(axis=1).mean()):.3f}σ.")
    mixtures = np.linalg.svd(whitened, full_matrices=False)[0][:, :ERROR_MEMBERS]
    return np.moveaxis(misfits @ mixtures, 2, 0) / np.sqrt(len(mixtures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that of scripts/run_shear_training.py")
    training = Training(parser.parse_args().folder)
    log_distances = np.log(matter.matter_fit().distances[fit.NODES])
    fiducial = at_multipoles(training.gravity[0], log_distances)
    boost = at_multipoles(training.boost[0], log_distances)
    covered = training.reach < 1.1
    everywhere = np.isfinite(training.reach)
    gravity, first = training.regress(fit.GRAVITY_TERMS, covered, training.gravity, fiducial)
    feedback, second = training.regress(fit.FEEDBACK_TERMS, everywhere, training.feedback, None)
    share = -np.expm1(-boost)
    errors = error_members(first + second, np.exp(fiducial))
    found = fit.ShearPower(np.exp(fiducial), share, gravity, feedback, errors, training.made_by)
    found.write(fit.FIT_FILE)


if __name__ == "__main__":
    main()
