"""The shape of the matter spectrum, fitted to CAMB. scripts/fit_matter.py rebuilds the fit.

All of the time dependence that a model can change is in the growth δ(z), which is not fitted.
The fit holds what is left: the transfer function, the neutrino's free streaming and HMcode-2020's
nonlinear boost (Mead et al. 2021, arXiv:2009.01858). Points outside its range are rejected.
"""

import hashlib
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from scipy.special import spherical_jn

from cobaya_sectors.arrays import Array, Params
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.fit_files import read_fit, write_fit

FIT_FILE = Path(__file__).with_name("matter.npz")
FORMAT = 1

RANGES = {"omch2": (0.06, 0.2), "ombh2": (0.018, 0.026), "ns": (0.75, 1.25)}
RADII = (7.0, 21.0)  # Mpc
HIGHEST_REDSHIFT = 5.0
# Of dark energy over matter at recombination: negligible, and the most that is let through.
_EARLY_SHARES = (1e-6, 2e-3)
OUTSIDE_MATTER_FIT = "outside the range of the matter spectrum's fit"


def terms_of(*groups: tuple[str, int]) -> tuple[str, ...]:
    """Returns each group's products up to its degree. Letters keep one order in all groups."""
    found = (
        "".join(term)
        for letters, degree in groups
        for size in range(degree + 1)
        for term in combinations_with_replacement(letters, size)
    )
    return tuple(dict.fromkeys(found))


# Each letter is a factor: c, b and n are `RANGES` scaled to [−1, 1], and r the radius.
RMS_TERMS = terms_of(("rcbn", 3))


@dataclass(frozen=True, eq=False)
class MatterFit:
    # ln[fσ(R) / (δ' e^{logA/2})] is a sum of `RMS_TERMS` and of a polynomial in a − 1.
    rms: Array
    rms_drift: Array
    rms_error: Array
    # At the nodes of the growth grid: the fiducial D_M and ln σ², and the coefficients of ln P.
    distances: Array
    log_variances: Array
    power: Array  # (nodes, multipoles, terms)
    # CAMB's mean C_L^κκ, and the Limber sums that correspond to it.
    convergence: Array
    limber: Array
    # Relative changes of the Limber sums, whose outer products add up to their covariance.
    limber_errors: Array
    # Each redshift's share of the fiducial C_L^κκ in CAMB's spectrum and in the fit's, which is
    # smoothed. The shape is (2, nodes of the grid for steps, multipoles).
    lens_shares: Array
    made_by: str

    @cached_property
    def label(self) -> str:
        """Tells one fit from another."""
        return hashlib.sha256(self.rms.tobytes() + self.power.tobytes()).hexdigest()[:8]

    def write(self, path: Path) -> None:
        write_fit(path, FORMAT, asdict(self))


@cache
def matter_fit() -> MatterFit:
    return MatterFit(**read_fit(FIT_FILE, FORMAT))


def rms(wavenumbers: Array, power: Array, radii: Array) -> Array:
    """Returns σ(R) in top-hat spheres, from P on wavenumbers evenly spaced in ln k."""
    x = wavenumbers[:, None] * radii[..., None, :]
    step = np.log(wavenumbers[1] / wavenumbers[0])
    return np.sqrt(
        power * wavenumbers**3 @ (3 * spherical_jn(1, x) / x) ** 2 * step / (2 * np.pi**2)
    )


def products(terms: tuple[str, ...], factors: dict[str, Array]) -> Array:
    """Returns a row for each term. Without its last letter, a term must be an earlier one."""
    rows = np.empty((len(terms), *np.broadcast_shapes(*(each.shape for each in factors.values()))))
    rows[0] = 1
    for row, term in zip(rows[1:], terms[1:], strict=True):
        np.multiply(rows[terms.index(term[:-1])], factors[term[-1]], out=row)
    return rows


def scaled(values: Array, limits: Array | tuple[float, float]) -> Array:
    return (2 * values - (limits[0] + limits[1])) / (limits[1] - limits[0])


def shape_factors(params: Params) -> dict[str, Array]:
    return {
        "c": scaled(np.log(params["omch2"].clip(0)), np.log(RANGES["omch2"])),
        "b": scaled(np.log(params["ombh2"].clip(0)), np.log(RANGES["ombh2"])),
        "n": scaled(params["ns"], RANGES["ns"]),
    }


def radius_factor(radius: Array) -> Array:
    return scaled(np.log(radius), np.log(RADII))


def log_rms(cosmology: Cosmology, radius: Array, coefficients: Array) -> Array:
    """Returns ln[σ(R)/δ] of baryons and cold dark matter, for R in Mpc."""
    terms = products(RMS_TERMS, shape_factors(cosmology.params) | {"r": radius_factor(radius)})
    return coefficients @ terms + cosmology.params["logA"] / 2


def shape_reach(cosmology: Cosmology) -> dict[str, Array]:
    """Rates each input from 0 in the middle of the fit's range to 1 at its edge."""
    reach = dict(zip(RANGES, map(abs, shape_factors(cosmology.params).values()), strict=True))
    least, most = _EARLY_SHARES
    early = np.log1p(cosmology.early_dark_energy() / least) / np.log1p(most / least)
    return reach | {"dark energy before recombination": early}


def within_range(cosmology: Cosmology, reach: dict[str, Array]) -> Array:
    """Returns 1 at the points that the fit covers. The others are rejected, and get NaN."""
    outside = np.fmax.reduce(list(reach.values())) > 1 + 1e-12
    return np.where(cosmology.reject(OUTSIDE_MATTER_FIT, outside), np.nan, 1.0)
