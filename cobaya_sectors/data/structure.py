"""Growth rates and CMB lensing band powers, from their releases and the built-in summaries.

The growth rates have the geometry and the spectrum's slope marginalised. That keeps the rows of fσ8
and drops the rest, so no distance is counted here and in BAO too. The band powers are in C_L^κκ,
with the primary CMB marginalised in their covariance. `lensing_corrections` undoes that.
"""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import numpy as np
from scipy.linalg import block_diag

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.gaussian import finite_simulation_factor, masked
from cobaya_sectors.blocks.structure import GrowthData, LensingCorrections, LensingData
from cobaya_sectors.data.releases import (
    ACT_LENSING,
    PLANCK_LENSING,
    PLANCK_LENSING_CORRECTION,
    SPT_LENSING,
    Release,
    read_json_summary,
    summary_path,
)
from cobaya_sectors.files.matrices import read_covariance
from cobaya_sectors.files.storage import sha256_of
from cobaya_sectors.files.tables import read_table
from cobaya_sectors.physics.cmb.emulator import SPECTRA, SpectrumSums, stacked_windows
from cobaya_sectors.physics.fit_files import read_fit
from cobaya_sectors.physics.lensing import LMAX, MULTIPOLES, spline_weights

GROWTH_RELEASES = ("desi_dr1", "sdss")
GROWTH_FORMAT = 1
# h r_d in Mpc of the cosmology in which DESI's spheres have the radius 8 Mpc/h.
_SHAPEFIT_RULER = 99.0792

LENSING_RELEASES = {
    "act_planck": [ACT_LENSING],
    "act_planck_spt": [ACT_LENSING, SPT_LENSING],
    "act_dr6": [ACT_LENSING],
    "planck_2018": [PLANCK_LENSING, PLANCK_LENSING_CORRECTION],
}
LENSING_FORMAT = 1
# The corrections take D_ℓ as a cubic spline through these, which is good to 0.001σ in the bands.
RESPONSE_MULTIPOLES = np.arange(18, 3000, 20)

_L = np.arange(LMAX + 1)
# ACT's baseline, 40 ≤ L ≤ 763.
ACT_BANDS = slice(2, -6)
# The simulations behind the covariances, as in act_dr6_lenslike. The joint one has Planck's.
ACT_SIMULATIONS, JOINT_SIMULATIONS = 796, 400
# SPT's last band, which has an error of 60%, reaches past LMAX. There C_L^κκ falls as this power.
_TAIL_SLOPE = -1.8


def read_sdss(files: Mapping[str, Path]) -> GrowthData:
    """Read BOSS and eBOSS galaxies and eBOSS quasars, which the release takes as independent."""
    columns = {name: (name,) for name in ("z", "value", "quantity")}
    z, values, covariances = [], [], []
    for tracer in ("lrg", "qso"):
        table = read_table(files[f"{tracer}_table"], columns, default_columns=tuple(columns))
        rows = np.array(table.text("quantity")) == "f_sigma8"
        z.append(table.numbers("z")[rows])
        values.append(table.numbers("value")[rows])
        covariances.append(masked(read_covariance(files[f"{tracer}_covariance"], len(rows)), rows))
    hashes = {role: sha256_of(path) for role, path in files.items()}
    return GrowthData(np.hstack(z), np.hstack(values), block_diag(*covariances), None, hashes)


def read_shapefit(path: Path) -> GrowthData:
    """Read a row for each independent tracer: name, z, D_V/r_d, D_H/D_M, fσ_s8 and m+n, and then
    the upper triangle of their covariance, row by row, in units of 1e-4.
    """
    z, values, variances = np.loadtxt(path, usecols=(1, 4, 13), unpack=True)
    hashes = {"table": sha256_of(path)}
    return GrowthData(z, values, np.diag(1e-4 * variances), _SHAPEFIT_RULER, hashes)


@cache
def growth_summary(release: str) -> GrowthData:
    content = read_json_summary(f"growth_{release}.json", GROWTH_FORMAT)
    z, values, covariance = (np.array(content[key]) for key in ("z", "values", "covariance"))
    return GrowthData(z, values, covariance, content["fiducial_ruler"], content["hashes"])


def read_lensing(name: str, files_of: Callable[[Release], Mapping[str, Path]]) -> LensingData:
    releases = LENSING_RELEASES[name]
    files = [files_of(release) for release in releases]
    if name == "planck_2018":
        values, covariance, windows, bands = _planck(*files)
    else:
        values, covariance, bands = _act(name != "act_dr6", *files)
        beyond = np.arange(LMAX, bands.shape[1]) / LMAX
        windows = np.column_stack([bands[:, :LMAX], bands[:, LMAX:] @ beyond**_TAIL_SLOPE])
    hashes = {
        f"{release.name}/{role}": file.checksum
        for release in releases
        for role, file in release.files.items()
    }
    return LensingData(
        bands @ np.arange(bands.shape[1]) / bands.sum(axis=1),
        values,
        covariance,
        spline_weights(MULTIPOLES, _L) @ windows.T,
        hashes,
    )


def _act(
    with_planck: bool, files: Mapping[str, Path], spt: Mapping[str, Path] | None = None
) -> tuple[Array, Array, Array]:
    values, windows = np.loadtxt(files["table"]), np.loadtxt(files["windows"])
    kept = np.zeros(len(values), dtype=bool)
    kept[ACT_BANDS] = True
    if with_planck:
        planck = np.loadtxt(files["planck_table"])
        values, kept = np.append(values, planck), np.append(kept, [True] * len(planck))
        windows = np.vstack([windows, np.loadtxt(files["planck_windows"])])
    if spt is not None:
        with np.load(spt["table"]) as muse:
            # Its windows start at L = 1.
            added = np.pad(muse["bpwf"], ((0, 0), (1, 0)))
            values, kept = np.append(values, muse["d_kk"]), np.append(kept, [True] * len(added))
        windows = np.vstack([np.pad(windows, ((0, 0), (0, len(added.T) - len(windows.T)))), added])
    covariance = np.loadtxt((spt or files)["joint_covariance" if with_planck else "covariance"])
    simulations = JOINT_SIMULATIONS if with_planck else ACT_SIMULATIONS
    covariance *= finite_simulation_factor(simulations, int(kept.sum()))
    return values[kept], masked(covariance, kept), windows[kept]


def _planck(
    files: Mapping[str, Path], correction: Mapping[str, Path]
) -> tuple[Array, Array, Array, Array]:
    """The correction for how the reconstruction's bias follows C_L joins the windows and data.

    The covariance is used as released, as Cobaya's own likelihood does.
    """
    values = np.loadtxt(files["table"], usecols=4) + np.loadtxt(correction["table"], usecols=1)
    bands, response = (_planck_windows(release, len(values)) for release in (files, correction))
    scale = np.pi / 2  # from [L(L+1)]² C_L^φφ / 2π
    return scale * values, scale**2 * np.loadtxt(files["covariance"]), bands + response, bands


def _planck_windows(files: Mapping[str, Path], size: int) -> Array:
    windows = np.zeros((size, LMAX + 1))
    for band, window in enumerate(windows, 1):
        multipoles, weights = np.loadtxt(files[f"window{band}"], unpack=True)
        window[multipoles.astype(int)] = weights
    return windows


@cache
def lensing_summary(release: str) -> LensingData:
    content = read_json_summary(f"lensing_{release}.json", LENSING_FORMAT)
    centres, values, covariance, windows = (
        np.array(content[key]) for key in ("centres", "values", "covariance", "windows")
    )
    return LensingData(centres, values, covariance, windows, content["hashes"])


@cache
def lensing_corrections(release: str) -> LensingCorrections:
    """Read the summary that scripts/build_lensing_corrections.py writes."""
    found = read_fit(summary_path(f"lensing_corrections_{release}.npz"), LENSING_FORMAT)
    nodes = np.equal.outer(RESPONSE_MULTIPOLES, range(RESPONSE_MULTIPOLES[-1] + 1)).astype(float)
    response = SpectrumSums(stacked_windows(dict.fromkeys(SPECTRA, nodes)), found["response"])
    arrays = {name: found[name] for name in ("covariance", "windows", "fiducial", "offset")}
    return LensingCorrections(**arrays, response=response, sha256=str(found["sha256"]))
