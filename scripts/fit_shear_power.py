"""Fit the matter spectrum of cosmic shear to the runs of scripts/run_shear_training.py."""

import argparse
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from run_shear_training import ALONE, BACKGROUND, NARROW, WAVENUMBERS
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.blocks.gaussian import Gaussian
from cobaya_sectors.blocks.shear import PIVOT
from cobaya_sectors.data.shear import kids_summary
from cobaya_sectors.physics import matter
from cobaya_sectors.physics import shear_power as fit
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.growth import SMOOTH, sigma8
from cobaya_sectors.physics.lensing import spline_weights
from cobaya_sectors.physics.limber import DISTANCE_RANGE, Lenses
from cobaya_sectors.physics.shear import Galaxies
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology
from cobaya_sectors.sectors.models.expansion import CPL, Curvature

LOG_K = np.log(WAVENUMBERS)
# In ln k. The few nodes in redshift would alias the baryon wiggles, which lensing averages out.
SMOOTHING = 0.13
NEAR_WEIGHT = 9
# Each run serves at any distance, as that only sets the wavenumber. These are added to its own u.
OFFSETS, OFFSET_WEIGHTS = np.array([0, -0.3, 0.3]), np.array([1, 0.05, 0.05])
RIDGE = 0.03
# The terms to choose from, and how many are kept. The runs hold few histories, for e and g.
GRAVITY = (
    matter.terms_of(("utcnhbeg", 2), ("utcnhb", 3), ("utcnh", 4), ("utc", 6), ("utceg", 3)),
    70,
)
FEEDBACK = matter.terms_of(("Tutfhcn", 4), ("Tutf", 5), ("Ttfcn", 5)), 100
# The spline in ℓ weighs a relative error of P by this, against one of KiDS's signal from that node.
SHAPE_WEIGHT = 0.02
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


@cache
def kids_response() -> Array:
    """Return what P at each node and multipole adds to KiDS's whitened data, at the pivot."""
    data, universe = kids_summary(), Cosmology(at_fiducial(**PIVOT))
    lenses = Lenses.of(universe, SMOOTH)
    weights = Galaxies(data.sources, SMOOTH).weights(lenses)[..., 0]
    weights *= lenses.growth2[0, fit.NODES] * np.exp(PIVOT["logA"])
    modes = np.einsum("aj,nl->jlan", weights, data.windows)
    whitener = Gaussian.from_covariance(data.values, data.covariance, "KiDS").whitener
    return modes.reshape(*modes.shape[:2], -1) @ whitener


def knot_response(fiducial: Array) -> Array:
    """Return the same for ln P at `FIT_MULTIPOLES`."""
    spline = spline_weights(fit.FIT_MULTIPOLES, fit.MULTIPOLES)
    return spline @ (kids_response() * fiducial[..., None])


def at_knots(log_ratios: Array, response: Array) -> Array:
    """Return ln of the values at `FIT_MULTIPOLES` whose spline best stands in for these ratios.

    A spline so coarse cannot follow P everywhere, but it can keep the sums that a survey measures.
    """
    ratios, spline = np.exp(log_ratios), spline_weights(fit.FIT_MULTIPOLES, fit.MULTIPOLES)
    near = (fit.FIT_MULTIPOLES[0] <= fit.MULTIPOLES) & (fit.FIT_MULTIPOLES[-1] >= fit.MULTIPOLES)
    signal = ratios @ response
    size = np.vecdot(signal, signal)[..., None]
    measured, relative = spline @ response, spline[:, near] / ratios[..., None, near]
    left = measured @ measured.T / size[..., None] + SHAPE_WEIGHT**2 * relative @ relative.mT
    right = signal @ measured.T / size + SHAPE_WEIGHT**2 * relative.sum(axis=-1)
    return np.log(np.linalg.solve(left, right[..., None])[..., 0])


class Training:
    def __init__(self, folder: Path) -> None:
        runs = [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))]
        self.made_by = f"scripts/fit_shear_power.py, {len(runs)} runs of CAMB {runs[0]['version']}"
        names = (*BACKGROUND, "logA", "ns", fit.HEATING, "sigma8")
        params = {name: np.concatenate([run[name] for run in runs]) for name in names}
        linear, nonlinear, heated = (
            np.concatenate([run[name] for run in runs])
            for name in ("linear", "nonlinear", "heated")
        )
        universe = cosmology([CPL(), Curvature()], params)
        lenses = Lenses.of(universe, SMOOTH)
        self.factors = fit.power_factors(lenses, params[fit.HEATING])
        self.covered = np.max(list(fit.power_reach(lenses, self.factors).values()), axis=0) < 1.1
        amplitude = np.log(lenses.growth2[:, fit.NODES]) + params["logA"][:, None]
        self._gravity = smoothed(nonlinear) - amplitude[..., None]
        self._feedback = heated - nonlinear
        self._log_distances = np.log(matter.matter_fit().distances[fit.NODES])
        self.fiducial = np.exp(at_multipoles(self._gravity[0], self._log_distances))
        boost = at_multipoles(smoothed(nonlinear[:1] - linear[:1])[0], self._log_distances)
        self.nonlinear_share = -np.expm1(-boost)

        def inside(box: dict[str, Any]) -> Mask:
            return np.all(
                [(a <= params[k]) & (params[k] <= b) for k, (a, b) in box.items()], axis=0
            )

        params["S8"] = params["sigma8"] * np.sqrt(universe.omegam() / 0.3)
        # Shear alone allows much of the wide box, but only near its S8.
        allowed = np.exp(-0.5 * (np.log(params["S8"] / 0.81) / 0.15) ** 2)
        self.weights = (0.2 + allowed) ** 2 * np.where(
            inside(NARROW) | inside(ALONE), NEAR_WEIGHT, 1
        )
        # The fit's errors are measured where a posterior with KiDS can lie, within 3σ in S8.
        self.likely = inside(NARROW) & (abs(params["S8"] - 0.81) < 0.055)
        misses = abs(sigma8(universe) / params["sigma8"] - 1)[inside(ALONE)]
        print(f"Where shear alone can lie, σ8 misses by up to {np.nanmax(misses):.2%}.")

    def _factors_at(self, node: int) -> dict[str, Array]:
        """Return factors that broadcast to (offsets, covered runs)."""
        found = {k: (v[node] if v.ndim > 1 else v)[self.covered] for k, v in self.factors.items()}
        return found | {"u": found["u"] + OFFSETS[:, None]}

    def targets(self, node: int) -> tuple[Array, Array]:
        """Return the exponents of gravity and of feedback, as (offsets, covered runs, knots)."""
        log_distances = self._log_distances[node] + DISTANCE_RANGE * self._factors_at(node)["u"]
        gravity = at_multipoles(self._gravity[self.covered, node], log_distances)
        gravity -= np.log(self.fiducial[node])
        feedback = at_multipoles(self._feedback[self.covered, node], log_distances, slope=False)
        response = kids_response()[node] * self.fiducial[node, :, None]
        plain = at_knots(gravity, response)
        return plain, at_knots(gravity + feedback, response) - plain

    def regress(
        self, targets: Array, candidates: tuple[str, ...], count: int
    ) -> tuple[NDArray[np.str_], Array, Array]:
        """Return the terms, and their coefficients and likely misfits as (nodes, knots, any)."""
        weights = (OFFSET_WEIGHTS[:, None] * self.weights[self.covered]).ravel()
        likely, grams, moments, designs = self.likely[self.covered], [], [], []
        for node, target in enumerate(targets):
            design = matter.products(candidates, self._factors_at(node))
            designs.append(design[:, 0, likely])
            rows = design.reshape(len(candidates), -1) * weights
            grams.append(rows @ rows.T + RIDGE**2 * np.eye(len(candidates)))
            moments.append(rows * weights @ target.reshape(len(weights), -1))
        gram, moment = np.array(grams), np.array(moments)
        kept = best_terms(gram, moment @ knot_response(self.fiducial), count)
        found = np.linalg.solve(gram[:, kept][:, :, kept], moment[:, kept]).mT
        misfits = found @ np.array(designs)[:, kept] - targets[:, 0, likely].mT
        return np.array(candidates)[kept], found, misfits


def best_terms(gram: Array, moment: Array, count: int) -> list[int]:
    """From the constant on, add the term that most lowers the squared misfit of all nodes."""
    kept = [0]
    while len(kept) < count:
        last = kept[-1]
        overlap = gram[:, :, [last]] / gram[:, [last]][:, :, [last]]
        gram, moment = gram - overlap * gram[:, [last]], moment - overlap * moment[:, [last]]
        left = np.setdiff1d(np.arange(gram.shape[1]), kept)
        gains = np.vecdot(moment[:, left], moment[:, left]) / gram[:, left, left]
        kept.append(left[gains.sum(axis=0).argmax()])
    return kept


def error_members(misfits: Array, fiducial: Array) -> Array:
    """Return the principal components of the misfits, ranked by what they do to KiDS's χ²."""
    whitened = np.einsum("jlr,jld->rd", misfits, knot_response(fiducial))
    print(f"Near the posterior the fit misses by {np.sqrt((whitened**2).sum(axis=1).mean()):.3f}σ.")
    mixtures = np.linalg.svd(whitened, full_matrices=False)[0][:, :ERROR_MEMBERS]
    return np.moveaxis(misfits @ mixtures, 2, 0) / np.sqrt(len(mixtures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that of scripts/run_shear_training.py")
    training = Training(parser.parse_args().folder)
    targets = np.stack([training.targets(node) for node in range(len(fit.REDSHIFTS))], axis=1)
    gravity_terms, gravity, first = training.regress(targets[0], *GRAVITY)
    feedback_terms, feedback, second = training.regress(targets[1], *FEEDBACK)
    fit.ShearPower(
        fiducial=training.fiducial,
        nonlinear_share=training.nonlinear_share,
        gravity=gravity,
        feedback=feedback,
        gravity_terms=gravity_terms,
        feedback_terms=feedback_terms,
        errors=error_members(first + second, training.fiducial),
        made_by=training.made_by,
    ).write(fit.FIT_FILE)


if __name__ == "__main__":
    main()
