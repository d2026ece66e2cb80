"""The matter spectrum at the scales of cosmic shear. scripts/fit_shear_power.py rebuilds the fit.

It is CAMB's HMcode-2020 (Mead et al. 2021, arXiv:2009.01858), as for the CMB's lensing, but out to
ℓ = 5·10⁴. There haloes remember the expansion history, and feedback removes up to 30% of the power:

    P = A_s δ²(z) P_fiducial × exp[gravity(c, b, n, u, t, h, e, g) + feedback(T, f, c, n, u, t, h)].

Both exponents are polynomials at each node and multipole. Beyond the letters of `Lenses.factors`,
h is H0, T is log10 T_AGN, f is the baryons' share of matter, e is the change of √Ω_m(z) from flat
ΛCDM, and g its integral over ln a, which tells when haloes formed.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cobaya_sectors.arrays import Array
from cobaya_sectors.physics import matter
from cobaya_sectors.physics.densities import HUBBLE_LENGTH
from cobaya_sectors.physics.distances import X_MODES
from cobaya_sectors.physics.fit_files import read_fit, write_fit
from cobaya_sectors.physics.growth import SMOOTH, WIDE_COLD_RANGE, GrowthGrid, wide_reach
from cobaya_sectors.physics.learned import plain_density
from cobaya_sectors.physics.limber import Lenses, mean_at_lenses

FIT_FILE = Path(__file__).with_name("shear_power.npz")
FORMAT = 2

HEATING = "logT_AGN"
# KiDS's uniform prior.
HEATING_PRIOR = (7.3, 8.3)
RANGES = matter.RANGES | {"omch2": WIDE_COLD_RANGE}
FEEDBACK_RANGES = {
    "T": (HEATING, (7.0, 8.6)),
    "f": ("Ω_b/Ω_m", (0.06, 0.36)),
    "h": ("H0", (43, 105)),
}
# The most that √Ω_m(z) may differ from flat ΛCDM's.
HISTORY_RANGE = 0.3

# Matter beyond z = 2.5 lenses too few galaxies to count.
NODES = slice(int((np.log1p(SMOOTH.z) < X_MODES).sum()))
REDSHIFTS = SMOOTH.z[NODES]
# P is a cubic spline in ln ℓ through the first, and the fit's exponents through the second.
MULTIPOLES = np.geomspace(2, 5e4, 80)
FIT_MULTIPOLES = np.array([8, 25, 60, 130, 260, 500, 900, 1600, 3000, 6000, 13000, 30000])

# These factors differ from node to node.
_LOCAL = "uteg"


@dataclass(frozen=True, eq=False)
class ShearPower:
    # P/(A_s δ²) in Mpc³ without feedback, and the share of it that is not linear theory's.
    fiducial: Array  # (nodes, MULTIPOLES)
    nonlinear_share: Array
    gravity: Array  # (nodes, FIT_MULTIPOLES, terms)
    feedback: Array
    # Each term is a product of letters, such as "ttc".
    gravity_terms: NDArray[np.str_]
    feedback_terms: NDArray[np.str_]
    # Changes of ln P, whose outer products add up to the covariance of the fit's errors.
    errors: Array  # (members, nodes, FIT_MULTIPOLES)
    made_by: str

    @cached_property
    def label(self) -> str:
        """Tells one fit from another."""
        return hashlib.sha256(self.gravity.tobytes() + self.feedback.tobytes()).hexdigest()[:8]

    def write(self, path: Path) -> None:
        write_fit(path, FORMAT, asdict(self))


@cache
def shear_power() -> ShearPower:
    return ShearPower(**read_fit(FIT_FILE, FORMAT))


class Polynomial:
    """`coefficients` have the shape (nodes, multipoles, terms), and absorb any `fixed` factors."""

    def __init__(self, terms: Iterable[str], coefficients: Array, **fixed: float) -> None:
        merged: dict[tuple[str, str], Array] = defaultdict(lambda: np.zeros(coefficients.shape[:2]))
        for term, row in zip(terms, np.moveaxis(coefficients, 2, 0), strict=True):
            free = sorted(letter for letter in term if letter not in fixed)
            local = "".join(letter for letter in free if letter in _LOCAL)
            common = "".join(letter for letter in free if letter not in _LOCAL)
            merged[local, common] += row * np.prod([fixed.get(letter, 1.0) for letter in term])
        self._coefficients = np.dstack(list(merged.values()))
        # Each term is a local product times one that all nodes share.
        local_terms, common_terms = zip(*merged, strict=True)
        self._local, self._common = _with_stems(local_terms), _with_stems(common_terms)
        self._local_rows = np.searchsorted(self._local, local_terms)
        self._common_rows = np.searchsorted(self._common, common_terms)

    def __call__(self, factors: dict[str, Array]) -> Array:
        """Returns an array of shape (nodes, multipoles, points)."""
        local = matter.products(self._local, {k: v for k, v in factors.items() if k in _LOCAL})
        shared = {k: v for k, v in factors.items() if k not in _LOCAL}
        common = matter.products(self._common, shared)[self._common_rows]
        found = np.empty((*self._coefficients.shape[:2], common.shape[1]))
        # The terms of one node fit in the processor's cache, and those of all nodes do not.
        for node, coefficients in enumerate(self._coefficients):
            terms = local[self._local_rows, node]
            terms *= common
            np.matmul(coefficients, terms, out=found[node])
        return found


def _with_stems(terms: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({term[:size] for term in terms for size in range(len(term) + 1)}))


@cache
def exponent(heating: float | None) -> Polynomial:
    """Returns the sum of both exponents at this log10 T_AGN, or with T as a factor."""
    fit, limits = shear_power(), FEEDBACK_RANGES["T"][1]
    fixed = {} if heating is None else {"T": matter.scaled(np.array(heating), limits).item()}
    terms = [*fit.gravity_terms, *fit.feedback_terms]
    return Polynomial(terms, np.dstack([fit.gravity, fit.feedback]), **fixed)


@cache
def feedback_exponent() -> Polynomial:
    return Polynomial(shear_power().feedback_terms, shear_power().feedback)


def feedback_factors(heating: Array, baryon_share: Array, hubble: Array) -> dict[str, Array]:
    return {
        "T": matter.scaled(heating, FEEDBACK_RANGES["T"][1]),
        "f": matter.scaled(np.log(baryon_share), np.log(FEEDBACK_RANGES["f"][1])),
        "h": matter.scaled(np.log(hubble), np.log(FEEDBACK_RANGES["h"][1])),
    }


@cache
def _from_grid(grid: GrowthGrid) -> Array:
    """Maps e on `grid` to e and g at the nodes. e is smoothed, as haloes do not follow a step."""
    means = mean_at_lenses(grid)
    return np.vstack([means[:, NODES].T, grid.integration(REDSHIFTS).T]) / HISTORY_RANGE


def power_factors(lenses: Lenses, heating: Array) -> dict[str, Array]:
    """Returns the factors of both polynomials, as (nodes, points) or (points,)."""
    cosmology, grid = lenses.cosmology, lenses.grid
    params, densities = cosmology.params, cosmology.densities
    total = densities.matter_today + densities.today("massive_neutrino")
    plain = plain_density({**params, "omch2": total - params["ombh2"]}, -np.log(grid.a))
    change = cosmology.once(grid.hubble_distance) / HUBBLE_LENGTH - plain**-0.5
    # Radiation is in the first term alone, and dark energy is negligible where that matters.
    change *= np.sqrt(total)[:, None] * np.where(grid.z < 20, grid.a**-1.5, 0.0)
    history = dict(zip("eg", np.split(_from_grid(grid) @ change.T, 2), strict=True))
    local = {letter: lenses.factors[letter][NODES] for letter in "ut"}
    heated = feedback_factors(heating, params["ombh2"] / total, params["H0"])
    return lenses.factors | local | history | heated


def power_reach(lenses: Lenses, factors: dict[str, Array]) -> dict[str, Array]:
    """Rates each input from 0 in the middle of the fit's range to 1 at its edge."""
    return lenses.reach() | {
        "omch2": wide_reach(lenses.cosmology),
        HEATING: np.broadcast_to(abs(factors["T"]), factors["h"].shape),
        "H0": abs(factors["h"]),
        "the expansion history": abs(factors["e"]).max(axis=0),
    }
