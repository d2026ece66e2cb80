"""The likelihood of a user's own supernova files."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cobaya_sectors.data.supernova import SupernovaSource
from cobaya_sectors.data.supernova_files import COLUMNS, RENORMALISED, ReleaseLayout
from cobaya_sectors.errors import InputError
from cobaya_sectors.files.tables import positions
from cobaya_sectors.options import existing_file, require_choice, require_integer, require_number
from cobaya_sectors.theory.supernovae import SupernovaLikelihood

_MAX_COLUMNS = 10_000
_FILE_OPTIONS = {
    "table": "data_file",
    "covariance": "covariance_file",
    "stat_covariance": "stat_covariance_file",
}


class Supernovae(SupernovaLikelihood):
    """Your own Hubble diagram, with a covariance matrix or a column of errors."""

    data_file: str | Path | None
    covariance_file: str | Path | None
    stat_covariance_file: str | Path | None
    systematics_only: bool
    columns: Mapping[str, str | int] | None
    magnitude_offset: float | None
    compress: bool

    def borrows_modes(self) -> bool:
        return self.stat_covariance_file is None and not self.systematics_only

    def _compresses(self) -> bool:
        return self.compress

    def identity(self) -> dict[str, Any]:
        layout, columns = self._files.layout, self._named_columns()
        # It changes the data, so runs that took MUERR from the same file must not pass for these.
        if (taken := self._data.error_column) and positions([taken], [RENORMALISED]):
            columns = {"error": taken} | columns
        return {
            "systematics_only": layout.systematics_only,
            "columns": columns,
            "magnitude_offset": layout.magnitude_offset,
            "z_min": layout.z_min,
            **layout.changes_of(ReleaseLayout()),
            "compress": self.compress,
            **super().identity(),
        }

    @cached_property
    def _files(self) -> SupernovaSource:
        name, layout = self.get_name(), self._layout()
        has_stat = self.stat_covariance_file is not None
        if self.covariance_file is None and (has_stat or layout.systematics_only):
            option = "stat_covariance_file" if has_stat else "systematics_only"
            raise InputError(f"{name}: {option} needs a covariance_file.")
        if has_stat and layout.systematics_only:
            raise InputError(
                f"{name}: with systematics_only the table's errors are the statistical part. To "
                "use stat_covariance_file, give the total covariance as covariance_file."
            )
        paths = {
            role: existing_file(getattr(self, option), f"{name}: {option}")
            for role, option in _FILE_OPTIONS.items()
            if role == "table" or getattr(self, option) is not None
        }
        return SupernovaSource.of(paths, layout, self.borrows_modes())

    def _layout(self) -> ReleaseLayout:
        name, offset = self.get_name(), self.magnitude_offset
        if offset is not None:
            offset = require_number(offset, f"{name}: magnitude_offset")
        layout = self._with_cut(
            ReleaseLayout(magnitude_offset=offset, systematics_only=self.systematics_only)
        )
        named = self._named_columns()
        spellings: dict[str, Any] = {
            k: (each,) for k, each in named.items() if isinstance(each, str)
        }
        numbered = tuple((k, each) for k, each in named.items() if isinstance(each, int))
        required = tuple(sorted({*layout.required, *named}))
        return replace(layout, required=required, numbered=numbered, **spellings)

    def _named_columns(self) -> dict[str, str | int]:
        where, columns = f"{self.get_name()}: columns", self.columns or {}
        if not isinstance(columns, Mapping):
            raise InputError(f"{where} must look like {{z: zcmb, mu: 3}}, not {columns!r}.")
        return {
            require_choice(key, COLUMNS, where): each
            if isinstance(each, str)
            else require_integer(each, f"{where}: {key}", 1, _MAX_COLUMNS)
            for key, each in columns.items()
        }
