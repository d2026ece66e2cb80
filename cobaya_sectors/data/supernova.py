"""Supernova data in the form that the likelihood takes, from files or from a summary.

Files are read once for each process. A summary is a compressed compilation as plain arrays, with
a JSON header. No compression survives every cut in redshift, so a second file has what a cut needs:
each row's redshift, survey and 5 log₁₀(D_M/x), and the covariance as a sparse statistical part
and the leading eigenvectors of the rest.
"""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.supernova_compilation import (
    Compilation,
    ModeProfile,
    Modes,
    borrowed,
    cumulative_rms,
    survey_modes,
    with_measured_intercept,
)
from cobaya_sectors.blocks.supernova_compression import (
    Bins,
    SupernovaNodes,
    WhitenedCompilation,
    compress,
    exact_nodes,
    fewest_nodes,
    whiten,
)
from cobaya_sectors.data.releases import summary_path
from cobaya_sectors.data.supernova_files import (
    M_B_CORR_OFFSET,
    MAX_ROWS_WITH_MATRIX,
    HubbleDiagram,
    ReleaseLayout,
    read_hubble_diagram,
)
from cobaya_sectors.errors import InputError
from cobaya_sectors.files.storage import sha256_of, write_atomically

FORMAT = 2
_Part = TypeVar("_Part", SupernovaNodes, Bins, Modes, ModeProfile)

# The release whose survey modes and surveys serve the compilations that have none.
LENDER = "pantheon_plus"


@dataclass(frozen=True, eq=False)
class SupernovaData:
    """A compilation ready for the likelihood, and where it came from."""

    compilation: WhitenedCompilation
    # SHA-256 of each source file, by its role.
    hashes: dict[str, str]
    notes: tuple[str, ...]
    # About the origin of the survey modes. A borrower inherits them.
    caveats: tuple[str, ...] = ()
    # What this compilation lends to those without modes of their own.
    profile: ModeProfile | None = None
    # The header of the errors that were read from a table.
    error_column: str | None = None
    # Whether the data name no surveys, and so take the lender's.
    borrows_surveys: bool = False


def write_summary(path: Path, data: SupernovaData, made_by: str) -> None:
    compilation = data.compilation
    header = {
        "made_by": made_by,
        "hashes": data.hashes,
        "notes": data.notes,
        "caveats": data.caveats,
        "borrows_surveys": data.borrows_surveys,
        "size": compilation.size,
        "log_determinant": compilation.log_determinant,
        "leftover_chi2": compilation.leftover_chi2,
    }
    arrays: dict[str, Any] = {
        key: getattr(compilation, key) for key in ("data", "low_z", "surveys")
    }
    parts: dict[str, Any] = {
        "nodes": compilation.nodes,
        "bins": compilation.bins,
        "modes": compilation.modes,
        "profile": data.profile,
    }
    for prefix, part in parts.items():
        if part is not None:
            arrays |= {f"{prefix}.{f.name}": getattr(part, f.name) for f in fields(part)}
    write_archive(path, header, arrays)


def write_archive(path: Path, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, header=json.dumps({"format": FORMAT, **header}), **arrays)
    write_atomically(path, buffer.getvalue())


def _read_archive(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].item())
    if header["format"] != FORMAT:
        raise InputError(f"{path}: summary format {header['format']}; this version reads {FORMAT}.")
    return header, arrays


def read_summary(path: Path) -> SupernovaData:
    header, arrays = _read_archive(path)

    def part(kind: type[_Part], prefix: str) -> _Part:
        return kind(**{field.name: arrays[f"{prefix}.{field.name}"] for field in fields(kind)})

    compilation = WhitenedCompilation(
        data=arrays["data"],
        nodes=part(SupernovaNodes, "nodes"),
        low_z=arrays["low_z"],
        bins=part(Bins, "bins"),
        modes=part(Modes, "modes"),
        surveys=arrays["surveys"],
        size=header["size"],
        log_determinant=header["log_determinant"],
        leftover_chi2=header["leftover_chi2"],
    )
    profile = part(ModeProfile, "profile") if "profile.z" in arrays else None
    notes, caveats = tuple(header["notes"]), tuple(header["caveats"])
    return SupernovaData(
        compilation, header["hashes"], notes, caveats, profile, None, header["borrows_surveys"]
    )


def _read_rows(release: str, layout: ReleaseLayout) -> HubbleDiagram:
    """Cut the built-in rows of a release."""
    header, rows = _read_archive(summary_path(f"{release}_rows.npz"))
    if "base" in header:
        rows |= _read_archive(summary_path(f"{header['base']}_rows.npz"))[1]
    near = rows.get("calibrators", np.full(len(rows["z"]), False))
    kept = layout.keeps(rows["z"], near, title := header["title"])
    stat = np.zeros((len(kept), len(kept)))
    stat[tuple(rows["stat.places"])] = rows["stat.values"]
    stat, z = stat[np.ix_(kept, kept)], rows["z"][kept]
    vectors = rows["vectors"][kept] * rows["units"][kept, None]
    mu = rows["reduced_mu"][kept] + 25 + 5 * np.log10((1 + z) * np.log1p(z))
    mu[near[kept]] = rows.get("calibrated", ())
    total = stat + vectors * rows["signs"] @ vectors.T
    compilation = Compilation(z, z, mu, total, title, near[kept])
    surveys = rows["surveys"][kept].tolist() if "surveys" in rows else None
    note = f"{title}: {len(z)} rows of {len(kept)}, those with {layout.cut}."
    return HubbleDiagram(compilation, rows["z"], kept, stat, surveys, (note,))


@cache
def builtin_summary(release: str) -> SupernovaData:
    return read_summary(summary_path(f"{release}.npz"))


@dataclass(frozen=True)
class SupernovaSource:
    """Files and how to read them. Equal sources have equal contents, so they key the caches."""

    # (role, path, SHA-256)
    files: tuple[tuple[str, Path, str], ...]
    layout: ReleaseLayout
    borrows_modes: bool
    # The release whose built-in rows take the place of files.
    summary: str | None = None

    @classmethod
    def of(cls, paths: Mapping[str, Path], layout: ReleaseLayout, borrows_modes: bool) -> Self:
        files = tuple((role, path, sha256_of(path)) for role, path in sorted(paths.items()))
        return cls(files, layout, borrows_modes)

    @property
    def paths(self) -> dict[str, Path]:
        return {role: path for role, path, _ in self.files}

    @property
    def hashes(self) -> dict[str, str]:
        if self.summary:
            return builtin_summary(self.summary).hashes
        hashes = {role: digest for role, _, digest in self.files}
        if self.borrows_modes:
            hashes |= {f"{LENDER}.{k}": v for k, v in builtin_summary(LENDER).hashes.items()}
        return hashes


def load(
    source: SupernovaSource, mode_share: float | None, compressed: bool, with_surveys: bool = False
) -> SupernovaData:
    """Load data with the modes that hold `mode_share` of the trace, or for None with no modes."""
    return _LOADERS[compressed](source, mode_share, compressed, with_surveys)


def _loaded(
    source: SupernovaSource, mode_share: float | None, compressed: bool, with_surveys: bool
) -> SupernovaData:
    diagram = hubble_diagram(source)
    compilation = diagram.compilation
    if not compressed and len(compilation.z) > MAX_ROWS_WITH_MATRIX:
        raise InputError(
            f"{source.paths['table']}: more than {MAX_ROWS_WITH_MATRIX:,} supernovae need "
            "`compress: true`."
        )
    modes = None if mode_share is None else find_modes(source, mode_share)
    surveys = _find_surveys(source) if with_surveys else None
    near = np.flatnonzero(~compilation.flow)
    near_z = compilation.z[near]
    near_rows = np.equal.outer(range(len(compilation.z)), near).astype(float)
    if source.layout.absolute_magnitude is not None:
        mean, error = source.layout.absolute_magnitude
        compilation, merged = with_measured_intercept(compilation, mean + M_B_CORR_OFFSET, error)
        modes = modes and replace(modes, columns=merged(modes.columns))
        surveys = None if surveys is None else merged(surveys)
        near_rows = merged(near_rows)
    if compressed:
        whitened = compress(whiten(compilation, fewest_nodes(compilation), modes, surveys))
    else:
        whitened = whiten(compilation, exact_nodes(compilation), modes, surveys)
        if len(near):
            nodes = SupernovaNodes(near_z, compilation.whiten(near_rows), np.empty((len(near), 0)))
            whitened = replace(whitened, calibrators=nodes)
    return SupernovaData(
        whitened,
        source.hashes,
        diagram.notes,
        caveats=builtin_summary(source.summary).caveats if source.summary else (),
        error_column=diagram.error_column,
        borrows_surveys=diagram.surveys is None,
    )


# `check` goes round several cuts of each compilation. Only compressed data are small.
_LOADERS = {True: lru_cache(maxsize=64)(_loaded), False: lru_cache(maxsize=8)(_loaded)}


# Only the last, as it holds the full matrices.
@lru_cache(maxsize=1)
def hubble_diagram(source: SupernovaSource) -> HubbleDiagram:
    if source.summary:
        return _read_rows(source.summary, source.layout)
    return read_hubble_diagram(source.paths, source.layout)


def _profile() -> ModeProfile:
    profile = builtin_summary(LENDER).profile
    assert profile is not None
    return profile


def _borrowed(source: SupernovaSource, columns: Array) -> Array:
    diagram = hubble_diagram(source)
    if source.layout.binned:
        return borrowed(diagram.z, _profile(), columns)[diagram.kept]
    return borrowed(diagram.compilation.z, _profile(), columns)


def _find_surveys(source: SupernovaSource) -> Array:
    if (diagram := hubble_diagram(source)).surveys is None:
        return _borrowed(source, _profile().surveys)
    return diagram.survey_offsets(source.paths.get("table"))


@lru_cache(maxsize=4)
def find_modes(source: SupernovaSource, share: float) -> Modes:
    diagram = hubble_diagram(source)
    compilation = diagram.compilation
    if source.borrows_modes:
        columns = _borrowed(source, _profile().columns)
        return Modes(columns, _profile().trace_share, np.empty(0), cumulative_rms(columns))
    stat = diagram.stat_covariance(source.paths)
    systematic = np.subtract(compilation.covariance, stat, out=stat)
    blamed = source.paths.get("stat_covariance", compilation.source)
    return survey_modes(compilation, systematic, share, str(blamed))
