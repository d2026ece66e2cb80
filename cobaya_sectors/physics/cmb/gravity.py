"""What μ(z) and Σ(z) change in the spectra that the emulator gives for general relativity.

**The integrated Sachs-Wolfe effect** is a line-of-sight integral of dG, where G = Σδ/a is the
lensing potential over its early value. So TT is quadratic in G's history, as is EE, which sees
it by rescattering. TE is taken to be linear. Near the horizon growth depends on scale, which enters
to first order in μ − 1 and Σ − 1. These forms are tabulated.

**Lensing** by two independent potentials is, very nearly, lensing by one and then by the other. So
a change ΔC_L of the potential's spectrum acts on each point's own lensed spectra, as exp(K[ΔC_L]).
K is the first order of lensing in the correlation functions on a flat sky (Lewis & Challinor 2006,
astro-ph/0601594, sections 4.2 and 5.3), and is a matrix on the emulator's components.
That is 1.5% off, as the first lensing also distorts the second's deflections. So K is corrected to
give CAMB's derivatives at one cosmology.

scripts/fit_cmb_gravity.py rebuilds the tables.
"""

from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import block_diag
from scipy.special import j0, j1, jv, roots_legendre

from cobaya_sectors.arrays import Array
from cobaya_sectors.physics import lensing
from cobaya_sectors.physics.cmb.emulator import INPUTS, LMAX, LOW_ELL, fitted_emulator
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.fit_files import read_fit, write_fit
from cobaya_sectors.physics.growth import SHARP, SMOOTH, GrowthGrid, growth_factor
from cobaya_sectors.physics.limber import Lenses
from cobaya_sectors.physics.matter import matter_fit

FIT_FILE = Path(__file__).with_name("gravity.npz")
FORMAT = 1

# Sums over ℓ and L go this far in these steps, and correlation functions to this angle in radians.
_LAST_MULTIPOLE, _STEP, _LARGEST_ANGLE, _ANGLES = 9000, 6, 0.12, 700
# The ISW effect's own TT falls as ℓ⁻³ past the first multipole, and is negligible past the second.
_ISW_BEND, ISW_LMAX = 70, 1000
# Past the emulator's last multipole, D_ℓ falls as this power.
_TAIL = -3.0
# The largest relative change of the peaks' lensing, and the largest ISW power at `_SHARP_ELL` in
# μK², that have been held to ISiTGR.
_LENSING_RANGE, _SHARP_RANGE, _SHARP_ELL = 0.6, 30.0, 100
# Over the posteriors that were compared, ln Z differs from ISiTGR's by this rms times that change.
_ERROR_PER_LENSING = 0.55


@dataclass(frozen=True, eq=False)
class GravityFit:
    """The variables are G − 1 at `redshifts`, and then the modes near the horizon."""

    redshifts: Array
    horizon: Array  # (μ − 1 and Σ − 1, redshifts, modes)
    # TT and TE over 10¹⁰ A_s, as (variables, 2, the emulator's first nodes).
    linear: Array
    # TT likewise, as the upper triangles of (multipoles, variables, variables).
    multipoles: Array
    quadratic: Array
    # EE at LOW_ELL for each of these optical depths, and its linear terms as (variables, depths,
    # LOW_ELL). The quadratic term is a sum of squares, of (variables, squares, LOW_ELL).
    depths: Array
    low_ee: Array
    rescattering: Array
    rescattered: Array
    # The mean ln(k/k_pivot) at each multipole, and the n_s of the tables.
    tilts: Array
    ns: float
    # CAMB's lensed spectra at the emulator's nodes, and their derivatives by ln C_L^φφ along the
    # spline of each Limber L.
    lensed: Array
    lensing_slopes: Array
    made_by: str

    def write(self, path: Path) -> None:
        arrays = asdict(self)
        tables = {k: v.astype(np.float32) for k, v in arrays.items() if np.ndim(v) > 1}
        write_fit(path, FORMAT, arrays | tables)


@cache
def gravity_fit() -> GravityFit:
    return GravityFit(**read_fit(FIT_FILE, FORMAT))


def _grid_of(cosmology: Cosmology) -> GrowthGrid:
    assert cosmology.gravity is not None
    return SMOOTH if cosmology.gravity.smooth else SHARP


def potential_history(cosmology: Cosmology, grid: GrowthGrid) -> Array:
    """Returns δ/a over its early value, less 1, at the nodes of `grid`."""
    early = grid.a + cosmology.once(grid.solve).offset
    return growth_factor(cosmology, grid, grid.to_nodes) / early - 1


def _falling(ell: Array) -> Array:
    """Returns the rough shape of the ISW effect's own TT, which guides it between the tables' ℓ."""
    return 1 / (1 + (ell / _ISW_BEND) ** 3)


class Isw:
    """The tables, for histories that are solved on one grid. ΔD_ℓ is `factors` times `rows`."""

    def __init__(self, grid: GrowthGrid) -> None:
        fit, emulator = gravity_fit(), fitted_emulator()
        self._grid = grid
        # A history with steps is read at the tables' own redshifts, so that it does not ring.
        self._z = grid.z if grid is SMOOTH else fit.redshifts
        self._to_z = grid.interpolation(self._z)
        to_tables = grid.interpolation(fit.redshifts) if grid is SMOOTH else np.eye(len(self._z))
        self._horizon = to_tables @ fit.horizon
        folding = block_diag(to_tables, np.eye(fit.horizon.shape[-1]))
        forms = fit.quadratic + np.triu(fit.quadratic, 1).mT
        self._forms = np.hstack(folding @ forms @ folding.T)
        self._rescattering = np.tensordot(folding, fit.rescattering, 1)
        self._rescattered = np.tensordot(folding, fit.rescattered, 1)
        self._depth_weights = CubicSpline(fit.depths, np.eye(len(fit.depths)))

        self.rows = np.zeros((len(folding) + len(fit.multipoles), *emulator.noise.shape))
        self.rows[: len(folding), :2, : fit.linear.shape[-1]] = np.tensordot(folding, fit.linear, 1)
        splines = lensing.spline_weights(fit.multipoles, emulator.nodes)
        self.rows[len(folding) :, 0] = (
            splines * _falling(emulator.nodes) / _falling(fit.multipoles)[:, None]
        )
        # The components cannot match all three spectra at low ℓ, where only TT is read from them.
        weights = 1 / emulator.noise
        weights[1:, : len(LOW_ELL)] *= 1e-3
        weights[0, : len(LOW_ELL)] = weights[0, len(LOW_ELL)]
        self.components = emulator.projected(self.rows, weights)

    def _variables(self, cosmology: Cosmology) -> tuple[Array, Array]:
        """Returns the difference and the sum of the model's and general relativity's."""
        plain = potential_history(cosmology.without_gravity, self._grid) @ self._to_z
        departures = cosmology.mu_and_sigma(self._z) - 1
        history = potential_history(cosmology, self._grid) @ self._to_z
        history += departures[1] * (1 + history)
        horizon = (departures @ self._horizon).sum(axis=0)
        return np.hstack([history - plain, horizon]), np.hstack([history + plain, horizon])

    def factors(self, cosmology: Cosmology) -> Array:
        """Returns the linear terms, and then the change of the ISW's own TT at its multipoles."""
        fit, params = gravity_fit(), cosmology.params
        change, total = cosmology.once(self._variables)
        forms = (change @ self._forms).reshape(len(change), len(fit.multipoles), -1)
        exponents = params["logA"][:, None] + np.outer(params["ns"] - fit.ns, fit.tilts)
        power = np.exp(np.minimum(exponents, 30))
        return np.hstack([change * power[:, :1], np.einsum("plv,pv->pl", forms, total) * power])

    def low_ee_ratio(self, cosmology: Cosmology) -> Array:
        """Returns EE over that of general relativity, as (points, LOW_ELL)."""
        fit, change = gravity_fit(), cosmology.once(self._variables)[0]
        # The troughs of EE move with the optical depth.
        weights = self._depth_weights(cosmology.params["tau"].clip(*fit.depths[[0, -1]]))
        added = np.einsum("pd,pdl->pl", weights, np.tensordot(change, self._rescattering, 1))
        added += np.square(np.tensordot(change, self._rescattered, 1)).sum(axis=1)
        return (1 + added / np.exp(weights @ np.log(fit.low_ee))).clip(1 / 3, 3)


_isw_on = cache(Isw)


def isw_of(cosmology: Cosmology) -> Isw:
    return _isw_on(_grid_of(cosmology))


def _even_bessels(x: Array) -> list[Array]:
    """Returns J_0, J_2, J_4 and J_6. The recurrence is quick, but unstable at small x."""
    orders = [j0(x), j1(x)]
    for n in range(1, 6):
        orders.append(2 * n / x * orders[n] - orders[n - 1])
    for n in (2, 4, 6):
        orders[n][x < 1] = jv(n, x[x < 1])
    return orders[::2]


def _at_limber_multipoles() -> Array:
    """Returns the windows that fit a spline to C_L^κκ over its fiducial value."""
    splines = lensing.spline_weights(lensing.LIMBER_MULTIPOLES, lensing.MULTIPOLES)
    # A fit averages over the acoustic wiggles. Each L counts by its share of the deflections.
    weights = np.sqrt(np.gradient(lensing.MULTIPOLES) * matter_fit().convergence)
    return np.linalg.pinv(splines * weights) * (weights / matter_fit().convergence)[:, None]


@cache
def _lensing_matrices() -> Array:
    """Returns K as (L, from, to), for the fiducial C_L^κκ times the spline of each Limber L."""
    emulator, fiducial = fitted_emulator(), matter_fit().convergence
    ell = np.arange(_STEP / 2, _LAST_MULTIPOLE, _STEP)
    angles, weights = roots_legendre(_ANGLES)
    angles, weights = (angles + 1) * _LARGEST_ANGLE / 2, weights * _LARGEST_ANGLE / 2
    # Correlations end near twice the sound horizon. A gentle cut keeps the rest from ringing.
    weights *= angles * np.exp(-((angles / (0.75 * _LARGEST_ANGLE)) ** 12))
    zero, two, four, six = _even_bessels(np.outer(ell + 0.5, angles))

    # Beyond its multipoles the convergence goes on as a power law.
    logs = CubicSpline(np.log(lensing.MULTIPOLES), np.log(fiducial))
    inside = np.log(np.minimum(ell, lensing.LMAX))
    convergence = np.exp(logs(inside) + logs(inside, 1) * (np.log(ell) - inside))
    deflection = lensing.spline_weights(lensing.LIMBER_MULTIPOLES, ell) * convergence
    deflection *= 2 / np.pi * _STEP * (ell + 0.5) / (ell * (ell + 1))
    # The variance of two points' relative deflection, and its anisotropic part.
    variance, anisotropy = (deflection @ (1 - zero))[:, None], (deflection @ two)[:, None]

    spectra = CubicSpline(emulator.nodes, emulator.basis, axis=2)(np.minimum(ell, LMAX))
    spectra *= np.maximum(ell / LMAX, 1) ** _TAIL * (ell + 0.5) * _STEP / 2
    tt, te, ee = spectra.swapaxes(0, 1)
    nodes = emulator.nodes.astype(int)
    back = _even_bessels(np.outer(angles, nodes + 0.5))
    back = [each * np.outer(weights, nodes * (nodes + 1.0)) for each in back]

    def lensed(power: Array, own: Array, beside: Array, result: Array) -> Array:
        """Goes to a correlation function with the Bessel function `own`, and back with `result`."""
        return (anisotropy * (power @ beside) - variance * (power @ own)) @ result

    def polarised(e: Array, b: Array | float) -> tuple[Array, Array]:
        """Returns the changes of EE and BB."""
        plus = lensed(e + b, zero, two, back[0])
        minus = lensed(e - b, four, (two + six) / 2, back[2])
        return (plus + minus) / 2, (plus - minus) / 2

    # The lensed sky has B modes too, which the first order gives well from the lensed E.
    bb = CubicSpline(nodes, polarised(ee, 0.0)[1].sum(axis=0), axis=1)(np.minimum(ell, LMAX))
    bb *= np.maximum(ell / LMAX, 1) ** _TAIL * (ell + 0.5) * _STEP / 2
    with_t = lensed(tt, zero, two, back[0]), lensed(te, two, (zero + four) / 2, back[1])
    changes = np.stack([*with_t, polarised(ee, bb)[0]], axis=2)
    found = emulator.projected(np.concatenate(changes), 1 / emulator.noise)
    return _corrected(found.reshape(len(deflection), len(tt), -1))


def _corrected(matrices: Array) -> Array:
    """Adds what K misses of CAMB's derivatives, in proportion to the size of the spectra."""
    fit, emulator = gravity_fit(), fitted_emulator()
    spectra = np.concatenate([fit.lensed[None], fit.lensing_slopes])
    lensed, *slopes = emulator.projected(spectra, 1 / emulator.noise)
    missed = slopes - lensed @ matrices
    return matrices + (lensed / (lensed @ lensed))[:, None] * missed[:, None]


class _Lensing:
    """The lensing of the peaks, for histories that are solved on one grid."""

    def __init__(self, grid: GrowthGrid) -> None:
        self._bands = lensing.LensingBands(_at_limber_multipoles(), grid)
        emulator, matrices = fitted_emulator(), _lensing_matrices()
        self._matrices, self._whole = matrices, matrices.sum(axis=0)
        # Each L's share in what lensing does to the spectra in the middle of the emulator's range.
        [middle] = emulator.regression.amplitudes(np.zeros((1, len(INPUTS))))
        effects = middle @ matrices[:, : len(middle)]
        self._shares = effects @ effects.sum(axis=0) / np.sum(effects.sum(axis=0) ** 2)

    def _sums(self, cosmology: Cosmology) -> Array:
        """Rejects no point, so that a fit can find its way back from anywhere in the prior."""
        lenses = Lenses.of(cosmology, self._bands.grid)
        factors = {name: each.clip(-1, 1) for name, each in lenses.factors.items()}
        return lensing.limber_sums(lenses, factors, matter_fit().power)

    def change(self, cosmology: Cosmology) -> Array:
        """Returns ΔC_L^κκ over the fiducial C_L^κκ, at the Limber multipoles."""
        changed, plain = (
            self._bands.bands(each, self._sums(each))
            for each in (cosmology, cosmology.without_gravity)
        )
        # The sums overflow only where A_s or n_s is absurd, and the likelihood is zero anyway.
        return np.nan_to_num((changed - plain).clip(-10, 10), copy=False)

    def mean_change(self, cosmology: Cosmology) -> Array:
        return cosmology.once(self.change) @ self._shares

    def amplitudes(self, cosmology: Cosmology, plain: Array, smoothing: Array | float) -> Array:
        change = (cosmology.once(self.change).T * smoothing).T
        products = (change[:, :, None] * plain[:, None]).reshape(len(plain), -1)
        first = products @ self._matrices[:, : plain.shape[1]].reshape(products.shape[1], -1)
        # The higher orders take the change to be the same at every L.
        mean = (change @ self._shares)[:, None]
        second = mean / 2 * (first @ self._whole)
        return first + second + mean / 3 * (second @ self._whole)


_lensing_on = cache(_Lensing)


def lensing_amplitudes(cosmology: Cosmology, plain: Array, smoothing: Array | float) -> Array:
    """Returns the change of the components, given general relativity's and A_lens."""
    return _lensing_on(_grid_of(cosmology)).amplitudes(cosmology, plain, smoothing)


def gravity_reach(cosmology: Cosmology) -> dict[str, Array]:
    """Rates the changes from 0 for general relativity to 1 at the most that has been tested."""
    grid = _grid_of(cosmology)
    lensed = _lensing_on(grid).mean_change(cosmology)
    matter, multipoles = Lenses.of(cosmology, grid).reach(), gravity_fit().multipoles
    own = cosmology.once(isw_of(cosmology).factors)[:, -len(multipoles) :]
    sharp = own[:, multipoles.searchsorted(_SHARP_ELL)]
    return {
        "the lenses' matter spectrum": np.fmax.reduce(list(matter.values())),
        "gravity's change of lensing": abs(lensed) / _LENSING_RANGE,
        "the ISW effect of a sharp change in Σ": abs(sharp) / _SHARP_RANGE,
    }


def gravity_errors(cosmology: Cosmology) -> dict[str, Array]:
    """Returns the error of ln L at each point under its name, if μ or Σ can change."""
    if cosmology.gravity is None:
        return {}
    lensed = _lensing_on(_grid_of(cosmology)).mean_change(cosmology)
    return {"CMB spectra under μ and Σ": _ERROR_PER_LENSING * lensed}
