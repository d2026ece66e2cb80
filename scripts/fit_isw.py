"""Tabulate how the CMB's spectra follow the history of the lensing potential.

Takes about 5 s. Needs the `camb` extra, for general relativity's transfer functions alone.
"""

from typing import Any

import camb
import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.linalg import block_diag
from scipy.special import spherical_jn

from cobaya_sectors.arrays import Array
from cobaya_sectors.physics.cmb.emulator import LOW_ELL, fitted_emulator
from cobaya_sectors.physics.cmb.gravity import FIT_FILE, IswFit, potential_history
from cobaya_sectors.physics.densities import T_CMB
from cobaya_sectors.physics.growth import SHARP, X_START
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology

FIDUCIAL = {"H0": 68.0, "ombh2": 0.0224, "omch2": 0.1185, "ns": 0.968, "tau": 0.055}
PIVOT = 0.05
CELLS = 127
QUADRATIC_MULTIPOLES = np.array([2, 3, 5, 8, 13, 22, 36, 60, 100, 170, 300])
MULTIPOLES = np.array([int(ell) for ell in fitted_emulator().nodes if ell <= 300])
# Above this multipole, rescattering of the late quadrupole changes nothing.
LAST_RESCATTERED = 40
# In 1/Mpc. The last is far inside the horizon.
HORIZON_WAVENUMBERS = np.append(np.geomspace(5e-6, 0.02, 48), 10.0)
HORIZON_MODES = 40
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


def main() -> None:
    settings = {"lmax": 400, "max_eta_k": 2400, "lSampleBoost": 50, "DoLensing": False}
    results = camb.get_results(camb.set_params(**FIDUCIAL, **settings))
    transfers = results.get_cmb_transfer_data()
    k = transfers.q
    chi = np.linspace(0, results.comoving_radial_distance(np.expm1(X_START)), CELLS + 1)
    z = np.append(0, results.redshift_at_comoving_radial_distance(chi[1:]))
    middles = (chi[1:] + chi[:-1]) / 2
    thermal = results.get_background_time_evolution(results.tau0 - middles)
    survival = thermal["visibility"] / thermal["opacity"]

    universe = cosmology([], at_fiducial(logA=3.045, **FIDUCIAL))
    fiducial = potential_history(universe, SHARP)[0] @ SHARP.interpolation(z)
    # The transfer function is read where the ISW effect arises.
    node, coarse = np.searchsorted(z, 1.0), np.geomspace(k[0], k[-1], 150)
    weyl = results.get_redshift_evolution(coarse, z[node : node + 1], ["Weyl"])[:, 0, 0]
    source = 2 * CubicSpline(np.log(coarse), weyl / coarse**2)(np.log(k)) / (1 + fiducial[node])

    near, horizon = k < HORIZON_WAVENUMBERS[-2], horizon_response(results, z)
    to_k = CubicSpline(np.log(HORIZON_WAVENUMBERS[:-1]), np.eye(len(horizon)))
    to_k = to_k(np.log(k.clip(HORIZON_WAVENUMBERS[0])[near]))
    horizon = np.tensordot(to_k, horizon, 1)

    def transfer(by_cell: Array) -> Array:
        """Return (k, variables): the history at the nodes, and then δμ and δΣ there."""
        direct = source[:, None] * by_node(by_cell)
        extra = np.zeros((len(k), horizon.shape[-1]))
        extra[near] = (direct[near, None] @ horizon)[:, 0]
        return np.hstack([direct, extra])

    # The quadrupole that an electron in each cell sees, from each earlier cell.
    lags = cell_means(2, k[:, None] * (chi - middles[0]))
    ahead = np.subtract.outer(np.arange(CELLS), np.arange(CELLS))
    quadrupole = np.where(ahead >= 0, lags[near][:, ahead], 0)

    # In μK², for 10¹⁰ A_s = 1.
    power = 4e2 * np.pi * T_CMB**2 * (k / PIVOT) ** (FIDUCIAL["ns"] - 1) * np.gradient(np.log(k))
    linear, quadratic, rescattering, wavenumbers = [], [], [], []
    for ell in np.union1d(MULTIPOLES, QUADRATIC_MULTIPOLES):
        weights = power * ell * (ell + 1) / (2 * np.pi)
        spin = np.sqrt((ell - 1.0) * ell * (ell + 1) * (ell + 2))
        [index] = np.flatnonzero(ell == transfers.L)
        whole_t, whole_e = transfers.delta_p_l_k[:2, index] * [[1], [spin]]
        bessel = cell_means(ell, k[:, None] * chi)
        t, e = transfer(bessel * survival), np.zeros((len(k), CELLS))
        late = t[:, : CELLS + 1] @ fiducial
        if ell <= LAST_RESCATTERED:
            phases = k[near, None] * middles
            scattered = thermal["visibility"] * chi[1] * spherical_jn(ell, phases) / phases**2
            e[near] = 0.75 * spin * (quadrupole @ scattered[..., None])[..., 0]
        e = transfer(e)
        if ell in MULTIPOLES:
            early, polarised = weights * (whole_t - late), weights * whole_e
            linear.append([2 * early @ t, polarised @ t + weights * whole_t @ e])
        if ell in LOW_ELL:
            rescattering.append(2 * (polarised @ e) / (polarised @ whole_e))
        if ell in QUADRATIC_MULTIPOLES:
            quadratic.append(t.T * weights @ t)
            wavenumbers.append(np.average(np.log(k / PIVOT), weights=weights * late**2))

    # A few combinations of δμ and δΣ hold all that happens near the horizon.
    forms, relative, own = np.array(quadratic), np.transpose(rescattering), slice(CELLS + 1, None)
    seen = forms[:, own, own].sum(axis=0) / PLATEAU + relative[own] @ relative[own].T
    # Histories are taken to be random walks, which covers both smooth ones and steps.
    walks = np.kron(np.eye(2), np.triu(np.ones((CELLS + 1, CELLS + 1))))
    modes = np.linalg.eigh(walks.T @ seen @ walks).eigenvectors[:, ::-1][:, :HORIZON_MODES]
    reduction = block_diag(np.eye(CELLS + 1), walks @ modes)
    fit = IswFit(
        redshifts=z,
        horizon=np.linalg.solve(walks.T, modes).reshape(2, CELLS + 1, -1),
        linear=np.tensordot(reduction.T, np.transpose(linear), 1),
        multipoles=QUADRATIC_MULTIPOLES,
        quadratic=np.triu(reduction.T @ forms @ reduction),
        rescattering=reduction.T @ relative,
        tilts=np.array(wavenumbers),
        ns=FIDUCIAL["ns"],
        made_by=f"scripts/fit_isw.py on CAMB {camb.__version__}",
    )
    fit.write(FIT_FILE)
    print(fit.made_by)


if __name__ == "__main__":
    main()
