"""Tabulate how the CMB's spectra follow the history of the lensing potential.

Takes about a minute. Needs the `camb` extra, which is run for general relativity alone.
"""

from typing import Any

import camb
import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.linalg import block_diag
from scipy.special import spherical_jn

from cobaya_sectors.arrays import Array
from cobaya_sectors.physics.cmb.emulator import LMAX, LOW_ELL, fitted_emulator
from cobaya_sectors.physics.cmb.gravity import FIT_FILE, GravityFit, potential_history
from cobaya_sectors.physics.densities import T_CMB
from cobaya_sectors.physics.growth import SHARP, X_START
from cobaya_sectors.physics.lensing import LIMBER_MULTIPOLES, spline_weights
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology

FIDUCIAL = {"H0": 68.0, "ombh2": 0.0224, "omch2": 0.1185, "ns": 0.968, "tau": 0.055}
LOG_A, PIVOT = 3.045, 0.05
DEPTHS = np.array([0.02, 0.032, 0.043, 0.055, 0.067, 0.08, 0.095, 0.115])
CELLS = 127
QUADRATIC_MULTIPOLES = np.array([2, 3, 5, 8, 13, 22, 36, 60, 100, 170, 300])
MULTIPOLES = np.array([int(ell) for ell in fitted_emulator().nodes if ell <= 300])
# Above this multipole, rescattering of the late quadrupole changes nothing.
LAST_RESCATTERED = 40
# In 1/Mpc. The last is far inside the horizon.
HORIZON_WAVENUMBERS = np.append(np.geomspace(5e-6, 0.02, 48), 10.0)
HORIZON_MODES = 40
# So many squares hold the ISW effect's own EE at each multipole.
SQUARES = 6
# TT at low ℓ, over 10¹⁰ A_s.
PLATEAU = 48.0


def horizon_response(results: Any, z: Array) -> Array:
    """Return what the potential gains near the horizon, as (k, nodes, δμ and δΣ at the nodes).

    With K = k/aH, w = v/K, y = δ − 3Φ and ' = d/d ln a, matter and Λ obey

        y' = −K² w,     w' = Ψ − 3Ωw/2,     Δ = y + 3Φ + 3w.

    Far inside the horizon that is the growth equation. Outside it, only the slip matters.
    """
    step, matter = 1e-5, results.Params.omegam
    changes = step * np.hstack([np.zeros((2 * len(z), 1)), np.eye(2 * len(z))])
    gravity = 1 + changes.reshape(2, len(z), -1)

    def fields(log_a: float, state: Array, mu: Array, sigma: Array) -> tuple[Array, Array]:
        density = matter * np.exp(-3 * log_a)
        share, rate = density / (density + 1 - matter), results.h_of_z(0) * np.exp(log_a)
        square = (HORIZON_WAVENUMBERS[:, None] / rate) ** 2 / (density + 1 - matter)
        y, w = state
        plain = -1.5 * share * (y + 3 * w) / (square + 4.5 * share * (2 * sigma - mu))
        return np.array([-square * w, mu * plain - 1.5 * share * w]), sigma * plain

    times = -np.log1p(z)
    ones = np.ones((len(HORIZON_WAVENUMBERS), changes.shape[1]))
    # The growing mode of matter has w = 2Φ/3 and Δ = −2K²Φ/3.
    state = np.array([2 / 3 * fields(times[-1], np.array([ones, ones]), *ones[:2])[0][0] - 5, ones])
    state[1] = 2 / 3
    history = [fields(times[-1], state, *gravity[:, -1])[1]]
    for node in range(len(z) - 2, -1, -1):
        span, start, end = times[node] - times[node + 1], gravity[:, node + 1], gravity[:, node]
        for part in np.arange(8) / 8:
            # The midpoint rule, with μ and Σ linear between the nodes.
            slope = np.zeros_like(state)
            for ahead in (0, 1 / 16):
                at, moved = part + ahead, state + slope * span * ahead
                slope = fields(times[node + 1] + at * span, moved, *start + at * (end - start))[0]
            state = state + slope * span / 8
        history.append(fields(times[node], state, *end)[1])
    found = np.stack(history[::-1], axis=1)
    response = (found[..., 1:] - found[..., :1]) / step
    return response[:-1] - response[-1]


def cell_means(ell: int, phases: Array) -> Array:
    """Return the mean of j_ℓ between neighbours along the last axis."""
    x = np.arange(0, abs(phases).max() + 1, 0.05)
    integral = CubicSpline(x, cumulative_trapezoid(spherical_jn(ell, x), x, initial=0))
    return np.diff(integral(phases.clip(min=0))) / np.diff(phases)


def by_node(by_cell: Array) -> Array:
    """Turn the response to the potential's rise across each cell into that to its values."""
    return np.diff(by_cell, prepend=0, append=0)


class LineOfSight:
    """The transfer functions at one optical depth, and their response to the potential."""

    def __init__(self, tau: float) -> None:
        settings = {"lmax": 400, "max_eta_k": 2400, "lSampleBoost": 50, "DoLensing": False}
        results = camb.get_results(camb.set_params(**FIDUCIAL | {"tau": tau}, **settings))
        self._transfers = results.get_cmb_transfer_data()
        self.k = k = self._transfers.q
        chi = np.linspace(0, results.comoving_radial_distance(np.expm1(X_START)), CELLS + 1)
        self.z = z = np.append(0, results.redshift_at_comoving_radial_distance(chi[1:]))
        self._chi, self._middles = chi, (chi[1:] + chi[:-1]) / 2
        self._thermal = results.get_background_time_evolution(results.tau0 - self._middles)

        universe = cosmology([], at_fiducial(logA=LOG_A, **FIDUCIAL))
        self.history = potential_history(universe, SHARP)[0] @ SHARP.interpolation(z)
        # The transfer function is read where the ISW effect arises.
        node, coarse = np.searchsorted(z, 1.0), np.geomspace(k[0], k[-1], 150)
        weyl = results.get_redshift_evolution(coarse, z[node : node + 1], ["Weyl"])[:, 0, 0]
        potential = CubicSpline(np.log(coarse), weyl / coarse**2)(np.log(k))
        self._source = 2 * potential / (1 + self.history[node])

        self._near, horizon = k < HORIZON_WAVENUMBERS[-2], horizon_response(results, z)
        to_k = CubicSpline(np.log(HORIZON_WAVENUMBERS[:-1]), np.eye(len(horizon)))
        to_k = to_k(np.log(k.clip(HORIZON_WAVENUMBERS[0])[self._near]))
        self._horizon = np.tensordot(to_k, horizon, 1)

        # The quadrupole that an electron in each cell sees, from each earlier cell.
        lags = cell_means(2, k[:, None] * (chi - self._middles[0]))
        ahead = np.subtract.outer(np.arange(CELLS), np.arange(CELLS))
        self._quadrupole = np.where(ahead >= 0, lags[self._near][:, ahead], 0)

    def weights(self, ell: int) -> Array:
        """Return what sums a product of transfer functions into D_ℓ in μK², for 10¹⁰ A_s = 1."""
        power = (self.k / PIVOT) ** (FIDUCIAL["ns"] - 1) * np.gradient(np.log(self.k))
        return 2e2 * T_CMB**2 * ell * (ell + 1) * power

    def temperature(self, ell: int) -> tuple[Array, Array]:
        """Return general relativity's transfer function, and its response to each variable."""
        survival = self._thermal["visibility"] / self._thermal["opacity"]
        bessel = cell_means(ell, self.k[:, None] * self._chi)
        return self._whole(ell)[0], self._response(bessel * survival)

    def polarisation(self, ell: int) -> tuple[Array, Array]:
        """Do the same for E."""
        spin = np.sqrt((ell - 1.0) * ell * (ell + 1) * (ell + 2))
        by_cell = np.zeros((len(self.k), CELLS))
        if ell <= LAST_RESCATTERED:
            phases = self.k[self._near, None] * self._middles
            depths = self._thermal["visibility"] * self._chi[1]
            scattered = 0.75 * spin * depths * spherical_jn(ell, phases) / phases**2
            by_cell[self._near] = (self._quadrupole @ scattered[..., None])[..., 0]
        return spin * self._whole(ell)[1], self._response(by_cell)

    def low_ee(self) -> tuple[Array, Array]:
        """Return EE at LOW_ELL, and its linear response as (LOW_ELL, variables)."""
        power, linear = [], []
        for ell in LOW_ELL.tolist():
            whole, response = self.polarisation(ell)
            power.append(self.weights(ell) * whole @ whole)
            linear.append(2 * self.weights(ell) * whole @ response)
        return np.array(power), np.array(linear)

    def _whole(self, ell: int) -> Array:
        [index] = np.flatnonzero(ell == self._transfers.L)
        return self._transfers.delta_p_l_k[:, index]

    def _response(self, by_cell: Array) -> Array:
        """Return (k, variables): the history at the nodes, and then δμ and δΣ there."""
        direct = self._source[:, None] * by_node(by_cell)
        extra = np.zeros((len(self.k), self._horizon.shape[-1]))
        extra[self._near] = (direct[self._near, None] @ self._horizon)[:, 0]
        return np.hstack([direct, extra])


def peak_lensing() -> dict[str, Array]:
    """Return the lensed spectra, and their change with each spline of the potential's spectrum."""
    settings = {"lmax": LMAX + 1000, "lens_potential_accuracy": 4, "halofit_version": "mead2020"}
    results = camb.get_results(camb.set_params(**FIDUCIAL, As=1e-10 * np.exp(LOG_A), **settings))
    potential = results.get_lens_potential_cls(results.Params.max_l)[:, 0]
    nodes, step = fitted_emulator().nodes, 0.05

    def lensed(factor: Array | float) -> Array:
        found = results.get_lensed_cls_with_spectrum(factor * potential, LMAX, CMB_unit="muK")
        return CubicSpline(np.arange(2, LMAX + 1), found[2:, [0, 3, 1]])(nodes).T

    changes = step * spline_weights(LIMBER_MULTIPOLES, np.arange(len(potential)))
    slopes = [(lensed(1 + change) - lensed(1 - change)) / (2 * step) for change in changes]
    return {"lensed": lensed(1.0), "lensing_slopes": np.array(slopes)}


def main() -> None:
    sight = LineOfSight(FIDUCIAL["tau"])
    linear, quadratic, wavenumbers = [], [], []
    for ell in np.union1d(MULTIPOLES, QUADRATIC_MULTIPOLES):
        weights, (whole_t, t) = sight.weights(ell), sight.temperature(ell)
        late = t[:, : CELLS + 1] @ sight.history
        if ell in MULTIPOLES:
            whole_e, e = sight.polarisation(ell)
            early = weights * (whole_t - late)
            linear.append([2 * early @ t, weights * whole_e @ t + weights * whole_t @ e])
        if ell in QUADRATIC_MULTIPOLES:
            quadratic.append(t.T * weights @ t)
            wavenumbers.append(np.average(np.log(sight.k / PIVOT), weights=weights * late**2))
    low_ee, rescattering = map(
        np.array, zip(*(LineOfSight(tau).low_ee() for tau in DEPTHS), strict=True)
    )

    # A few combinations of δμ and δΣ hold all that happens near the horizon.
    forms, own = np.array(quadratic), slice(CELLS + 1, None)
    relative = np.moveaxis(rescattering, -1, 0) / low_ee
    seen = forms[:, own, own].sum(axis=0) / PLATEAU
    seen += np.einsum("vdl,wdl->vw", relative[own], relative[own]) / len(DEPTHS)
    # Histories are taken to be random walks, which covers both smooth ones and steps.
    walk = np.triu(np.ones((CELLS + 1, CELLS + 1)))
    walks = np.kron(np.eye(2), walk)
    modes = np.linalg.eigh(walks.T @ seen @ walks).eigenvectors[:, ::-1][:, :HORIZON_MODES]
    reduction = block_diag(np.eye(CELLS + 1), walks @ modes)

    # The ISW effect's own EE comes from electrons long after reionisation, whatever the depth.
    rescattered, histories = [], block_diag(walk, walks)
    for ell in LOW_ELL.tolist():
        response = np.sqrt(sight.weights(ell))[:, None] * sight.polarisation(ell)[1]
        axes = np.linalg.svd(response @ histories, full_matrices=False).U[:, :SQUARES]
        rescattered.append(reduction.T @ response.T @ axes)
    fit = GravityFit(
        redshifts=sight.z,
        horizon=np.linalg.solve(walks.T, modes).reshape(2, CELLS + 1, -1),
        linear=np.tensordot(reduction.T, np.transpose(linear), 1),
        multipoles=QUADRATIC_MULTIPOLES,
        quadratic=np.triu(reduction.T @ forms @ reduction),
        depths=DEPTHS,
        low_ee=low_ee,
        rescattering=np.tensordot(reduction.T, relative * low_ee, 1),
        rescattered=np.stack(rescattered, axis=-1),
        tilts=np.array(wavenumbers),
        ns=FIDUCIAL["ns"],
        **peak_lensing(),
        made_by=f"scripts/fit_cmb_gravity.py on CAMB {camb.__version__}",
    )
    fit.write(FIT_FILE)
    print(fit.made_by)


if __name__ == "__main__":
    main()
