"""Reading a supernova table and its matrices into a compilation, cut on both axes and checked.

The checks refuse mistakes that would otherwise give a number, and a wrong one. A Union FITS image
has z in its first row, μ in its first column, and C⁻¹ in the rest.
"""

import io
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.linalg import cho_solve
from scipy.special import chdtrc

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.blocks.gaussian import cholesky, masked
from cobaya_sectors.blocks.supernova_compilation import Compilation, survey_columns
from cobaya_sectors.errors import InputError, pip_advice
from cobaya_sectors.files.matrices import read_covariance
from cobaya_sectors.files.tables import (
    SAME_HOST,
    DataTable,
    MissingColumns,
    first_repeat,
    positions,
    read_table,
)
from cobaya_sectors.files.text import BLOCK, opener_of, unreadable

# Turns Pantheon+'s standardised apparent magnitude into a distance modulus, to well within the
# intercept's prior.
M_B_CORR_OFFSET = 19.3
COLUMNS = ("z", "z_hel", "mu", "error", "name", "survey")
RENORMALISED = "muerr_renorm"
_CALIBRATOR_COLUMNS = {"calibrator": ("IS_CALIBRATOR",), "host_mu": ("CEPH_DIST",)}

_MAX_REDSHIFT = 10.0
# In ln(1+z): 6000 km/s, ten times the Sun's motion and a galaxy's together.
_MAX_FRAME_DIFFERENCE = 0.02
# For H0 = 70, D_M/ln(1+z) stays within 5% of this up to z = 2.5.
_TYPICAL_REDUCED_MU = 5 * np.log10(4500.0)
# H0 = 50 and H0 = 100 are 0.8 mag from H0 = 70.
_MAX_INTERCEPT = 1.5
# A polynomial in ln(1+z) of this degree follows any plausible cosmology.
_SMOOTH_DEGREE = 5
# A χ² about it with a smaller chance than this is significant.
_UNLIKELY = 1e-6
# Less, where significant, is noted here and leads the results as a misfit.
_MAX_CHI2_PER_ROW = 2.0
# Too little scatter is refused only together with such errors, since a forecast may have none.
_MIN_CHI2_PER_ROW = 0.1
_IMPLAUSIBLE_ERROR = 0.99  # mag

MAX_ROWS = 100_000
_MAX_SURVEYS = 200
# Such a matrix takes 3.2 GB.
MAX_ROWS_WITH_MATRIX = 20_000


@dataclass(frozen=True)
class ReleaseLayout:
    """Each column is given by the header spellings that it may have, in order of preference."""

    z: tuple[str, ...] = ("zHD", "z", "zCMB", "redshift")
    z_hel: tuple[str, ...] = ("zHEL", "zhelio")
    mu: tuple[str, ...] = ("mu", "m_b_corr", "distance_modulus", "distmod", "mb", "mag")
    error: tuple[str, ...] = (
        "muerr_final",
        # SNANA's MUERR beside it lacks the weight of contaminants, and is not for cosmology.
        RENORMALISED,
        "muerr",
        "mu_error",
        "sigma_mu",
        "dmu",
        "dmb",
        "error",
        "err",
        "sigma",
    )
    name: tuple[str, ...] = ("CID", "name", "SNID")
    survey: tuple[str, ...] = ("IDSURVEY",)
    # The columns that must be there. A user who names one makes it so.
    required: tuple[str, ...] = ("z", "mu")
    # Columns that are given by their number, from 1.
    numbered: tuple[tuple[str, int], ...] = ()
    # Added to `mu`. None: M_B_CORR_OFFSET if the column is m_b_corr, else nothing.
    magnitude_offset: float | None = None
    # Only rows with z_min < z ≤ z_max are kept, in the matrices too.
    z_min: float = 0.0
    z_max: float = math.inf
    # Each row is a fixed node of redshift, which borrows the same columns under any cut.
    binned: bool = False
    # The matrix lacks the statistical variances, which are the squares of `error`.
    systematics_only: bool = False
    # The rows with IS_CALIBRATOR are kept whatever their redshift, at the distance CEPH_DIST.
    calibrators: bool = False
    # The mean and error of a measured M_B, which takes the calibrators' place.
    absolute_magnitude: tuple[float, float] | None = None

    @property
    def cut(self) -> str:
        others = " or a Cepheid distance" if self.calibrators else ""
        if self.z_max == math.inf:
            return f"z > {self.z_min:g}{others}"
        return f"{self.z_min:g} < z ≤ {self.z_max:g}{others}"

    def changes_of(self, default: "ReleaseLayout") -> dict[str, float]:
        """Return the limits of z that differ from the default's, for the identity of the data."""
        limits = {"z_min": self.z_min, "z_max": self.z_max}
        return {key: z for key, z in limits.items() if z != getattr(default, key)}

    def keeps(self, z: Array, calibrators: Mask, source: object) -> Mask:
        flow = (z > self.z_min) & (z <= self.z_max) & ~calibrators
        if flow.sum() < 2:
            cut = replace(self, calibrators=False).cut
            raise InputError(
                f"{source}: fewer than two supernovae have {cut}. Check z_min and z_max."
            )
        return flow | calibrators


LAYOUTS = {
    "pantheon_plus": ReleaseLayout(mu=("m_b_corr",), z_min=0.01),
    "pantheon_plus_sh0es": ReleaseLayout(mu=("m_b_corr",), z_min=0.01, calibrators=True),
    "union3": ReleaseLayout(binned=True),
    "union3_1": ReleaseLayout(binned=True),
    "des_dovekie": ReleaseLayout(),
    "des_y5": ReleaseLayout(error=("MUERR_FINAL",), systematics_only=True),
}


@dataclass(frozen=True, eq=False)
class HubbleDiagram:
    compilation: Compilation
    # The redshifts of all the table's rows, and which of those are in the compilation.
    z: Array
    kept: Mask
    # The kept rows' statistical variances or covariance, unless a file of its own holds that.
    stat: Array | None
    # Each kept row's survey. None if the table names none.
    surveys: list[str] | None
    notes: tuple[str, ...]
    # The header of the column of errors, if one is used.
    error_column: str | None = None

    def survey_offsets(self, source: object) -> Array:
        assert self.surveys is not None
        if "" in self.surveys or len(set(self.surveys)) > _MAX_SURVEYS:
            raise InputError(
                f"{source}: survey_offsets needs a survey in every row, and at most {_MAX_SURVEYS} "
                "different ones. Check IDSURVEY, or name another column as `survey` in `columns`."
            )
        return survey_columns(self.surveys)

    def stat_covariance(self, files: Mapping[str, Path]) -> Array:
        if self.stat is not None:
            return np.diag(self.stat) if self.stat.ndim == 1 else self.stat.copy()
        path = files["stat_covariance"]
        stat = masked(read_covariance(path, len(self.kept)), self.kept)
        cholesky(stat, len(stat), str(path), large=True)
        return stat


def read_hubble_diagram(files: Mapping[str, Path], layout: ReleaseLayout) -> HubbleDiagram:
    """Read the `table` among `files`, and the `covariance` unless the rows are independent."""
    path, matrix_path = files["table"], files.get("covariance")
    matrix = None
    if path.name.lower().endswith((".fits", ".fit", ".fits.gz")):
        if matrix_path is not None:
            raise InputError(f"{path} holds its own covariance: leave covariance_file out.")
        table, matrix = read_union_fits(path, MAX_ROWS_WITH_MATRIX)
        matrix_path, uses_errors = path, False
    else:
        uses_errors = matrix_path is None or layout.systematics_only
        table = _read_table(path, layout, uses_errors)
    if matrix_path is not None and len(table) > MAX_ROWS_WITH_MATRIX:
        raise InputError(
            f"{path}: {len(table):,} supernovae are too many. The limit is "
            f"{MAX_ROWS_WITH_MATRIX:,} with a covariance matrix and {MAX_ROWS:,} without."
        )
    z = table.numbers("z")
    z_hel = table.numbers("z_hel") if "z_hel" in table else z
    near = table.numbers("calibrator") == 1 if layout.calibrators else np.full(len(z), False)
    kept = layout.keeps(z, near, path)
    check_redshifts(table, z, z_hel, kept)
    offset = layout.magnitude_offset
    if offset is None:
        offset = M_B_CORR_OFFSET if positions([table.header("mu")], ["m_b_corr"]) else 0.0

    variances = positive_errors(table, kept)[kept] ** 2 if uses_errors else None
    if matrix_path is None:
        assert variances is not None
        check_distinct(table, z, kept)
        covariance, stat_variances = variances, None
    else:
        matrix = read_covariance(matrix_path, len(z)) if matrix is None else matrix
        covariance, stat_variances = masked(matrix, kept), variances
        del matrix  # The uncut one need not stay beside the factor.
        if variances is not None:
            check_lacks_variances(covariance, variances, matrix_path)
            covariance[np.diag_indices_from(covariance)] += variances
    mu = table.numbers("mu") + offset
    if layout.calibrators:
        mu -= near * table.numbers("host_mu")
    source = str(matrix_path or path)
    compilation = Compilation(z[kept], z_hel[kept], mu[kept], covariance, source, near[kept])
    check_magnitudes(compilation, table, offset)
    error_column = table.header("error") if uses_errors else None
    errors = [error_column, f"the matrix in {matrix_path.name}" if matrix_path else None]
    notes = _what_was_read(table, kept, layout.cut, offset, " and ".join(filter(None, errors)))
    notes += scatter(compilation) + repeats(compilation)
    surveys = list(compress(table.text("survey"), kept)) if "survey" in table else None
    return HubbleDiagram(compilation, z, kept, stat_variances, surveys, notes, error_column)


def _read_table(path: Path, layout: ReleaseLayout, uses_errors: bool) -> DataTable:
    required = [*layout.required, "error"] if uses_errors else layout.required
    optional = [name for name in ("z_hel", "name", "survey") if name not in required]
    try:
        return read_table(
            path,
            {name: getattr(layout, name) for name in required}
            | (_CALIBRATOR_COLUMNS if layout.calibrators else {}),
            {name: getattr(layout, name) for name in optional},
            numbered=dict(layout.numbered),
            max_rows=MAX_ROWS,
        )
    except MissingColumns as error:
        raise InputError(
            f"{error} Give other headers in `columns`, or for a table without a header the "
            "columns' numbers from 1, as in `columns: {z: 2, mu: 3, error: 4}`."
        ) from None


def _what_was_read(
    table: DataTable, kept: Mask, cut: str, offset: float, errors: str
) -> tuple[str, ...]:
    cut = "" if kept.all() else f" of {len(kept)}, those with {cut}"
    z_hel = table.header("z_hel" if "z_hel" in table else "z")
    mu = table.header("mu") + (f" {offset:+g}" if offset else "")
    columns = f"{table.taken('z')}, z_hel = {z_hel}, μ = {mu}, error = {errors}"
    return (f"{table.path.name}: {kept.sum()} rows{cut}; {columns}.",)


def check_redshifts(table: DataTable, z: Array, z_hel: Array, kept: Mask) -> None:
    impossible = (z <= 0) | (z > _MAX_REDSHIFT)
    if impossible.any():
        row = int(impossible.argmax())
        raise InputError(
            f"{table.where(row)}: {table.header('z')} is {z[row]:g}, but a redshift must be above "
            f"0 and at most {_MAX_REDSHIFT:g}."
        )
    apart = kept & (np.abs(z_hel - z) > _MAX_FRAME_DIFFERENCE * (1 + z))
    if apart.any():
        row = int(apart.argmax())
        raise InputError(
            f"{table.where(row)}: {table.header('z_hel')} is {z_hel[row]:g} and "
            f"{table.header('z')} is {z[row]:g}, too far apart for one object. If the table has no "
            f"real heliocentric redshifts, set `columns: {{z_hel: {table.header('z')}}}`."
        )


def positive_errors(table: DataTable, kept: Mask) -> Array:
    errors = table.numbers("error")
    impossible = kept & (errors <= 0)
    if impossible.any():
        row = int(impossible.argmax())
        raise InputError(
            f"{table.where(row)}: {table.header('error')} is {errors[row]:g}, but an error must be "
            "positive."
        )
    return errors


def check_distinct(table: DataTable, z: Array, kept: Mask) -> None:
    """Two rows of one supernova are correlated, which an error column cannot say."""
    names = [name if used else "" for name, used in zip(table.text("name"), kept, strict=True)]
    if rows := first_repeat(names, np.log1p(z), SAME_HOST):
        first, second = rows
        raise InputError(
            f"{table.where(second)}: {names[second]!r} is listed twice, at the same redshift as in "
            f"line {table.line(first)}, and would count as two independent supernovae. Keep one "
            "row, or give a `covariance_file`. If they are two supernovae, rename one."
        )


def repeats(compilation: Compilation) -> tuple[str, ...]:
    """Note repeated rows, which a forecast or a large table with few digits has by right."""
    rows = np.column_stack([compilation.z, compilation.mu, compilation.variances])
    count = len(rows) - len(np.unique(rows, axis=0))
    note = f"{count} rows repeat another's z, μ and error, and count as further supernovae."
    return (note,) if count else ()


def check_lacks_variances(systematic: Array, variances: Array, path: Path) -> None:
    """A matrix that holds the statistical variances already must not get them twice."""
    # Errors are rounded, hence the slack.
    rest = np.diag(systematic) - 0.9 * variances
    if (rest > 0).all() and np.linalg.eigvalsh(systematic - np.diag(0.9 * variances))[0] > 0:
        raise InputError(
            f"{path}: the matrix should hold systematics only, but it exceeds the table's errors "
            "in every direction, as a total covariance does. Unset `systematics_only`."
        )


def check_magnitudes(compilation: Compilation, table: DataTable, offset: float) -> None:
    """The intercept has the prior N(0, 1 mag²), so apparent magnitudes would pull on H0."""
    intercept = float(np.median(compilation.reduced_mu[compilation.flow]) - _TYPICAL_REDUCED_MU)
    if abs(intercept) > _MAX_INTERCEPT:
        raise InputError(
            f"{table.path}: {table.header('mu')} {offset:+g} lies {intercept:+.1f} mag from a "
            "distance modulus, and the intercept's prior is 0 ± 1 mag. If these are standardised "
            f"apparent magnitudes, set `magnitude_offset: {offset - intercept:.1f}`."
        )


def scatter(compilation: Compilation) -> tuple[str, ...]:
    """Refuse a covariance that cannot be these data's, and note one that fits them badly."""
    advice = "If it holds systematics only, set `systematics_only: true`."
    x, flow = np.log1p(compilation.z), compilation.flow[:, None]
    smooth = chebvander(2 * x / x.max() - 1, _SMOOTH_DEGREE)
    try:
        curves = compilation.whiten(np.hstack([smooth * flow, ~flow]))
    except InputError as error:
        if "positive definite" in str(error):
            raise InputError(f"{error} {advice}") from None
        raise
    data = compilation.whiten(compilation.reduced_mu)
    coefficients, _, fitted, _ = np.linalg.lstsq(curves, data)
    chi2, freedom = np.sum((data - curves @ coefficients) ** 2), len(data) - fitted
    typical_error = np.sqrt(np.median(compilation.variances))
    if typical_error >= _IMPLAUSIBLE_ERROR and chi2 < _MIN_CHI2_PER_ROW * freedom:
        raise InputError(
            f"{compilation.source}: the typical error is {typical_error:.2g} mag, far more than "
            "the supernovae scatter. Is this an inverse covariance or a correlation matrix?"
        )
    if freedom < 1 or chdtrc(freedom, chi2) > _UNLIKELY:
        return ()
    misfit = f"χ² about the best smooth curve is {chi2:.0f} for {freedom} degrees of freedom"
    if chi2 > _MAX_CHI2_PER_ROW * freedom:
        raise InputError(
            f"{compilation.source}: {misfit}, so the errors do not describe these magnitudes. Look "
            "for outliers or placeholders such as -99, and check that a matrix is in the table's "
            f"order. {advice}"
        )
    return (f"The supernovae scatter more than their errors allow: {misfit}.",)


def read_union_fits(path: Path, max_rows: int) -> tuple[DataTable, Array]:
    """Read the table of z and μ, and their covariance."""
    try:
        from astropy.io import fits
    except ImportError:
        raise InputError(f"{path}: FITS files need astropy. {pip_advice('astropy')}") from None
    try:
        # Opening the whole file would first unpack all of a gzipped image, however large.
        with opener_of(path)(path, "rb") as file:
            start = io.BytesIO(file.read(BLOCK))
        if not (header := fits.Header.fromfile(start)).get("NAXIS"):
            header = fits.Header.fromfile(start)
        if header.get("XTENSION", "IMAGE") != "IMAGE":
            raise InputError(f"{path}: a Union file is an image. Save a FITS table as text.")
        shape = tuple(header["NAXIS?*"].values())[::-1]
        if len(shape) != 2 or shape[0] != shape[1] or shape[0] < 3:
            raise InputError(f"{path}: a Union file is a square image, not of shape {shape}.")
        if (size := shape[0] - 1) > max_rows:
            raise InputError(f"{path}: {size:,} redshifts are past the limit of {max_rows:,}.")
        image = np.array(fits.getdata(path), dtype=float)
    except InputError:
        raise
    except EOFError:
        raise InputError(f"{path}: it is cut short, or holds no image.") from None
    except (OSError, IndexError, TypeError, ValueError, zlib.error) as error:
        raise unreadable(path, error) from None
    factor = cholesky(image[1:, 1:], size, f"{path}, inverted")
    cells = {"z": list(map(str, image[0, 1:])), "mu": list(map(str, image[1:, 0]))}
    table = DataTable(path, range(2, size + 2), {"z": "first row", "mu": "first column"}, cells)
    return table, cho_solve((factor, True), np.eye(size))
