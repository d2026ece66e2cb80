"""KiDS-Legacy's COSEBIs (Wright et al. 2025, arXiv:2503.19441), from the release or the summary.

COSEBIs (Schneider, Eifler & Krause 2010, arXiv:1002.2136) are E_n = ∫ dℓ ℓ C_ℓ W_n(ℓ)/2π, with
W_n(ℓ) = ∫ dθ θ T_n(θ) J₀(ℓθ). T_n is a polynomial of degree n + 1 in ln θ. The T_n are orthonormal
over θ, and orthogonal to θ and θ³, which separates E modes from B modes.
"""

from collections.abc import Mapping
from configparser import ConfigParser
from functools import cache
from pathlib import Path

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.linalg import cholesky, null_space
from scipy.special import j0, ndtri, roots_legendre

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.shear import ShearData
from cobaya_sectors.data.releases import summary_path
from cobaya_sectors.errors import InputError
from cobaya_sectors.files.storage import sha256_of
from cobaya_sectors.physics.fit_files import read_fit
from cobaya_sectors.physics.lensing import spline_weights
from cobaya_sectors.physics.shear_power import MULTIPOLES

SUMMARY, FORMAT = "kids_legacy.npz", 1
KIDS_ANGLES = np.radians([2 / 60, 300 / 60])
_ALIGNMENT = "intrinsic_alignment_parameters"


def cosebi_filters(multipoles: Array, modes: int, angles: Array = KIDS_ANGLES) -> Array:
    """Return W_n(ℓ), of shape (modes, len(multipoles)), for the two `angles` in radians."""
    nodes, weights = roots_legendre(int(200 + multipoles.max() * angles[1] / 2))
    theta, weights = angles.mean() + np.ptp(angles) / 2 * nodes, weights / 2
    basis = legvander(2 * np.log(theta / angles[0]) / np.log(angles[1] / angles[0]) - 1, modes + 1)
    conditions = weights * (theta / angles[1]) ** np.array([[1], [3]])
    filters: list[Array] = []
    for degree in range(2, modes + 2):
        terms = basis[:, : degree + 1]
        rows = np.vstack([conditions, *(weights * earlier for earlier in filters)])
        coefficients = null_space(rows @ terms)[:, 0]
        values = terms @ coefficients * np.sign(coefficients[-1])
        filters.append(values / np.sqrt(weights @ values**2))
    measure = np.ptp(angles) * weights * theta
    return np.transpose([filters @ (measure * j0(ell * theta)) for ell in multipoles])


def cosebi_windows(modes: int) -> Array:
    """Return the matrix that turns C_ℓ of the convergence at `MULTIPOLES` into E_n."""
    # W_n has a period of 72 in ℓ.
    ell = np.append(np.arange(MULTIPOLES[0], 200, 0.5), np.arange(200, MULTIPOLES[-1], 8))
    spin = (ell + 2) * (ell + 1) * ell * (ell - 1) / (ell + 0.5) ** 4
    # A sharp end would leave a part of the filters' last oscillation.
    taper = np.sin(np.pi * np.minimum(1 - ell / ell[-1], 0.5)) ** 2
    measure = np.gradient(ell) * ell * spin * taper / (2 * np.pi)
    # The spline goes through ℓ C_ℓ, which varies far less than C_ℓ.
    spline = spline_weights(MULTIPOLES, ell) * MULTIPOLES[:, None] / ell
    return (cosebi_filters(ell, modes) * measure) @ spline.T


def correlated_prior(files: Mapping[str, Path], section: str, role: str) -> tuple[Array, Array]:
    """Return the mean and Cholesky factor of a prior that the release gives in whitened form."""
    factor = cholesky(np.loadtxt(files[role]), lower=True)
    whitened = [float(entry.split()[1]) for entry in _section(files["priors"], section).values()]
    return factor @ whitened, factor


def alignment_amplitudes(files: Mapping[str, Path], normal: Array) -> Array:
    """Return each bin's A f_red (M/M_pivot)^β for standard normal draws, (draws, 2 + bins)."""
    mean, factor = correlated_prior(files, _ALIGNMENT, "alignment_covariance")
    amplitude, slope, log_masses = np.split(mean + normal @ factor.T, [1, 2], axis=1)
    fixed = _section(files["values"], _ALIGNMENT)
    red = [float(fixed[f"f_r_{i + 1}"]) for i in range(log_masses.shape[1])]
    return amplitude * red * 10 ** (slope * (log_masses - float(fixed["log10_m_piv"])))


def _section(path: Path, name: str) -> dict[str, str]:
    parser = ConfigParser()
    parser.read_string(path.read_text(encoding="utf-8"))
    return dict(parser[name])


def read_kids(files: Mapping[str, Path]) -> ShearData:
    from scipy.stats import qmc

    try:
        from astropy.io import fits
    except ImportError:
        raise InputError(
            "KiDSLegacy: `source: release` reads a FITS file. Run `pip install astropy`, or use "
            "`source: summary`."
        ) from None

    with fits.open(files["table"]) as tables:
        modes, counts = tables["En"].data, tables["NZ_SOURCE"].data
        bins = range(1, modes["BIN2"].max() + 1)
        values, covariance, z = (
            np.array(each, dtype=float)
            for each in (modes["VALUE"], tables["COVMAT"].data, counts["Z_MID"])
        )
        densities = np.array([counts[f"BIN{i}"] for i in bins], dtype=float)
        windows = cosebi_windows(int(modes["ANGBIN"].max()))
    shifts, factor = correlated_prior(files, "nofz_shifts", "shift_covariance")
    cube = qmc.Sobol(2 + len(bins), scramble=False).random_base2(16) + 2.0**-17
    amplitudes = alignment_amplitudes(files, ndtri(cube))
    return ShearData(
        values=values,
        covariance=covariance,
        windows=windows,
        z=z,
        densities=densities,
        shifts=shifts,
        shift_covariance=factor @ factor.T,
        alignments=amplitudes.mean(axis=0),
        alignment_covariance=np.cov(amplitudes.T),
        hashes={role: sha256_of(path) for role, path in files.items()},
    )


@cache
def kids_summary() -> ShearData:
    """Read the summary that scripts/build_shear_summary.py writes."""
    found = read_fit(summary_path(SUMMARY), FORMAT)
    del found["made_by"]
    found["hashes"] = dict(found["hashes"].tolist())
    return ShearData(**found)
