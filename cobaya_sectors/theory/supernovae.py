"""What the supernova likelihoods share: their options, and the block under each calibration."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.block import GaussianBlock
from cobaya_sectors.blocks.forecast import signature
from cobaya_sectors.blocks.supernova import CONVENTIONS, SupernovaBlock, marginalise
from cobaya_sectors.blocks.supernova_compilation import DEFAULT_TRACE_SHARE, Modes, rank_holding
from cobaya_sectors.blocks.supernova_compression import WhitenedCompilation
from cobaya_sectors.data.releases import RELEASES, NotInstalled, Release
from cobaya_sectors.data.supernova import (
    LENDER,
    SupernovaData,
    SupernovaSource,
    builtin_summary,
    hubble_diagram,
    load,
)
from cobaya_sectors.data.supernova_files import (
    LAYOUTS,
    MAX_ROWS_WITH_MATRIX,
    HubbleDiagram,
    ReleaseLayout,
)
from cobaya_sectors.errors import InputError
from cobaya_sectors.options import existing_file, require_choice, require_integer, require_number
from cobaya_sectors.physics.sectors import SUPERNOVAE
from cobaya_sectors.sectors.basis import offset_amplitudes
from cobaya_sectors.sectors.model import Amplitudes, SectorModel
from cobaya_sectors.sectors.user.resolution import aligned, calibrations_of, thinned, too_sharp
from cobaya_sectors.theory.components import InstallsRelease
from cobaya_sectors.theory.likelihood import BlockLikelihood, Variant

# A catalog builds the same few blocks for many elements. Uncompressed ones take much memory.
_BUILDERS = [
    (dimensions, lru_cache(maxsize=kept)(marginalise))
    for dimensions, kept in ((500, 64), (2000, 3), (math.inf, 0))
]


def _have(models: Sequence[SectorModel], *columns: str) -> bool:
    calibrations = filter(None, (model.calibration() for model in models))
    return any(calibration.columns in columns for calibration in calibrations)


def _have_survey_modes(models: Sequence[SectorModel]) -> bool:
    return _have(models, "survey_modes", "survey_trends")


_CUTS = {
    "z > 0.023": (0.023, "no supernovae below z = 0.023, where peculiar velocities count"),
    "z > 0.1": (0.1, "no supernovae below z = 0.1, which come from older surveys"),
}
_CONVENTIONS_IN_WORDS = {
    "excess": "SN off with the survey's published errors, and SN on with more",
    "split": "SN off without the survey's systematic errors, which is known to be wrong: a large "
    "ln B for SN then says only that they are needed",
}


class SupernovaLikelihood(BlockLikelihood):
    """Subclasses say where the data come from."""

    type = SUPERNOVAE.name
    convention: str
    trace_share: float
    rank: int | None
    # These have no default in YAML, as Cobaya resumes no run whose list of options has changed.
    z_min: float | None
    z_max: float | None

    def supernovae(self, with_modes: bool = True, with_surveys: bool = False) -> SupernovaData:
        """Return the whitened data. Finding the survey modes can be slow, and needs more files."""
        source, compressed = self._source, self._compresses()
        # A compressed space has the surveys' axes after those of the modes.
        share = self.trace_share if with_modes or (with_surveys and compressed) else None
        return load(source, share, compressed, with_surveys)

    @property
    def _source(self) -> SupernovaSource:
        return self._files

    def _with_cut(self, layout: ReleaseLayout) -> ReleaseLayout:
        """Return the layout with this likelihood's range of redshift."""
        limits: dict[str, Any] = {
            key: require_number(value, f"{self.get_name()}: {key}")
            for key in ("z_min", "z_max")
            if (value := getattr(self, key, None)) is not None
        }
        return replace(layout, **limits)

    def borrows_modes(self) -> bool:
        raise NotImplementedError

    def why_no_split(self) -> str | None:
        """Say why the survey modes cannot be taken out of the covariance, if they cannot."""
        borrowed = "these data have no stat/sys split and borrow the modes of Pantheon+"
        return borrowed if self.borrows_modes() else None

    def uncompressed(self, with_modes: bool, with_surveys: bool, model: str) -> SupernovaData:
        """Return the data with a node for each supernova, which the named model needs."""
        return load(self._files, self.trace_share if with_modes else None, False, with_surveys)

    @cached_property
    def _files(self) -> SupernovaSource:
        raise NotImplementedError

    def initialize(self) -> None:
        name = self.get_name()
        self.convention = require_choice(self.convention, CONVENTIONS, f"{name}: convention")
        self.trace_share = require_number(self.trace_share, f"{name}: trace_share", 0, 1)
        if self.rank is not None:
            self.rank = require_integer(self.rank, f"{name}: rank", 1, MAX_ROWS_WITH_MATRIX)
        if self.convention == "split" and (reason := self.why_no_split()):
            raise InputError(
                f"{name}: `convention: split` takes the survey's own systematic modes out of its "
                f"covariance, but {reason}. Use `convention: excess`."
            )
        super().initialize()

    def make_block(self, models: tuple[SectorModel, ...]) -> SupernovaBlock:
        with_modes = self.convention == "split" or _have_survey_modes(models)
        self._with_surveys = _have(models, "survey_offsets")
        # This is the identity that all elements share, even one that needs every supernova.
        self._data = self.supernovae(with_modes, self._with_surveys)
        compilation, self._sharp_model = self._compilation_for(models, with_modes)
        rank = self._rank(compilation.modes) if compilation.modes else None
        build = next(each for most, each in _BUILDERS if len(compilation.data) <= most)
        return build(compilation, calibrations_of(models, compilation), self.convention, rank)

    def data_signature(self) -> float | None:
        # A model may add axes to the compilation's space, but keeps the first ones.
        return signature(self._baseline_block)

    def file_rows(self, block: GaussianBlock) -> int:
        return len(self._diagram().kept)

    def whitened(self, block: GaussianBlock, columns: Array) -> Array:
        diagram = self._diagram()
        return block.whiten(diagram.compilation.whiten(columns[diagram.kept]))

    def _diagram(self) -> HubbleDiagram:
        if self._compresses():
            raise InputError(
                f"{self.get_name()}: a cross-covariance needs every supernova. Set "
                "`source: release` on it, or `compress: false` where there is no summary."
            )
        return hubble_diagram(self._files)

    def _compresses(self) -> bool:
        raise NotImplementedError

    def amplitudes(self, model: SectorModel) -> Amplitudes:
        """Project a model of the supernovae's offsets on the survey modes of these data.

        Args:
            model: A model that shifts the magnitudes, such as `make_model` gives.

        Returns:
            Where each of its templates, at one prior standard deviation, lies in the modes.

        Raises:
            InputError: If the files that the modes need are not installed.
        """
        compilation, _ = self._compilation_for((model,), with_modes=True)
        assert compilation.modes is not None
        rank = self._rank(compilation.modes)
        calibrations = calibrations_of((model,), compilation)
        offsets = marginalise(compilation, calibrations, rank=rank).offsets
        modes = compilation.modes.columns[:, :rank]
        return offset_amplitudes(offsets.columns * offsets.sigma, compilation.intercept, modes)

    def _compilation_for(
        self, models: tuple[SectorModel, ...], with_modes: bool
    ) -> tuple[WhitenedCompilation, str | None]:
        """Return the data to fit, and the name of any model too sharp for compressed data."""
        with_surveys = _have(models, "survey_offsets")
        compilation = self.supernovae(with_modes, with_surveys).compilation
        if (sharp := too_sharp(models, compilation)) is not None:
            whole = self.uncompressed(with_modes, with_surveys, sharp).compilation
            compilation = thinned(aligned(whole, compilation), models)
        return compilation, sharp

    def variants(self, models: Sequence[SectorModel]) -> Iterator[Variant]:
        yield from super().variants(models)
        for name, (z, words) in _CUTS.items():
            # A cut that the catalog makes already is never undone.
            tighter = z > (getattr(self, "z_min", None) or 0)
            yield Variant("supernovae", name, {"z_min": z} if tighter else {}, description=words)
        if not _have_survey_modes(models):
            reason = "the catalog has no survey modes"
            yield Variant("supernovae", "rank, convention", skipped=reason)
            return

        def matters(active: Sequence[SectorModel]) -> bool:
            return self.convention == "split" or _have_survey_modes(active)

        for share in (0.9, 0.95, 0.99):
            options: dict[str, Any] = {"trace_share": share, "rank": None}
            words = f"the survey modes that hold {share:.0%} of the systematic variance"
            yield Variant("supernovae", f"{share:.0%} of trace", options, None, matters, words)
        for convention in CONVENTIONS:
            refused = convention == "split" and self.why_no_split()
            skipped = "it has no stat/sys split of its own" if refused else None
            options, words = {"convention": convention}, _CONVENTIONS_IN_WORDS[convention]
            yield Variant("supernovae", convention, options, skipped, description=words)

    def observations(self) -> dict[str, str]:
        return {f"the supernova table {self._data.hashes['table'][:12]}": "List it once."}

    def identity(self) -> dict[str, Any]:
        return {
            "convention": self.convention,
            "trace_share": self.trace_share,
            "rank": self.rank,
            "sha256": dict(self._data.hashes),
        }

    def notes(self) -> list[str]:
        notes, modes = list(self._data.notes), self._data.compilation.modes
        if self._sharp_model is not None:
            notes.append(f"{self._sharp_model} is sharp, so it is fitted to every supernova.")
        if self._with_surveys and self._data.borrows_surveys:
            notes.append("Survey offsets: borrowed from Pantheon+, as these data name no surveys.")
        if modes is None:
            return notes
        last = self._rank(modes) - 1
        about = f"Survey modes: rank {last + 1}, ±{modes.rms[last]:.3f} mag rms at σ = 1, "
        if self.borrows_modes():
            about += "borrowed from Pantheon+, as these data have no stat/sys split."
            inherited = builtin_summary(LENDER).caveats
        else:
            about += (
                f"with {modes.trace_share[last]:.0%} of the systematic trace and "
                f"{modes.matter_share[last]:.0%} of the systematic variance of Ωm."
            )
            inherited = ()
        return [*notes, about, *self._data.caveats, *inherited]

    def _rank(self, modes: Modes) -> int:
        name = self.get_name()
        rank = rank_holding(self.trace_share, modes.trace_share)
        if rank > modes.rank:
            kind = "Borrowed modes" if self.borrows_modes() else "The summary's modes"
            advice = "" if self.borrows_modes() else " For more, set `source: release`."
            raise InputError(
                f"{name}: trace_share is {self.trace_share:g}. {kind} hold "
                f"{DEFAULT_TRACE_SHARE:g} of the trace.{advice}"
            )
        if self.rank is not None and self.rank > rank:
            raise InputError(
                f"{name}: rank is {self.rank}, but trace_share {self.trace_share:g} keeps only "
                f"{rank} modes, and rank can only lower that."
            )
        return self.rank or rank


class SupernovaRelease(InstallsRelease, SupernovaLikelihood):
    """A public compilation, from its built-in summary or from the installed files."""

    _copied_in = ("cobaya.likelihoods.sn.",)
    # The name of its layout and summary, and by default of its pinned files.
    _release: str
    _has_summary: ClassVar[bool] = True
    source: str

    @classmethod
    def release_for(cls, options: Mapping[str, Any]) -> Release:
        return RELEASES[cls._release]

    def initialize(self) -> None:
        name = self.get_name()
        self.source = require_choice(self.source, ("summary", "release"), f"{name}: source")
        if self.source == "summary" and not self._has_summary:
            raise InputError(f"{name} has no built-in summary. Leave `source: release`.")
        if self.source == "summary" and self._own_stat_file is not None:
            raise InputError(f"{name}: stat_covariance_file needs `source: release`.")
        super().initialize()

    def borrows_modes(self) -> bool:
        has_stat = "stat_covariance" in self.release_for({}).files
        return not (has_stat or LAYOUTS[self._release].systematics_only)

    def supernovae(self, with_modes: bool = True, with_surveys: bool = False) -> SupernovaData:
        if self.source == "release":
            self._require_stat_file(with_modes)
        elif self._layout == LAYOUTS[self._release]:
            return builtin_summary(self._release)
        return super().supernovae(with_modes, with_surveys)

    @cached_property
    def _layout(self) -> ReleaseLayout:
        return self._with_cut(LAYOUTS[self._release])

    @property
    def _source(self) -> SupernovaSource:
        if self.source == "release":
            return self._files
        return SupernovaSource((), self._layout, self.borrows_modes(), self._release)

    def uncompressed(self, with_modes: bool, with_surveys: bool, model: str) -> SupernovaData:
        why = f"{self.get_name()}: {model} is too sharp for the built-in summary"
        try:
            self._require_stat_file(with_modes)
            hashes = self._files.hashes
        except NotInstalled as error:
            raise error.after(f"{why}, and needs the full release.") from None
        for role in hashes if with_modes else ("table", "covariance"):
            if hashes[role] != self._data.hashes.get(role):
                raise InputError(
                    f"{why}, which was made from another {role.replace('_', ' ')} than the "
                    "installed one. Set `source: release`, so that all elements use the same."
                )
        return super().uncompressed(with_modes, with_surveys, model)

    def identity(self) -> dict[str, Any]:
        cut = self._layout.changes_of(LAYOUTS[self._release])
        return {"source": self.source, **cut, **super().identity()}

    def observations(self) -> dict[str, str]:
        advice = "They share supernovae: list each under `datasets`, to be used in turn."
        return {"a public supernova compilation": advice} | super().observations()

    def _compresses(self) -> bool:
        return self.source == "summary"

    def _require_stat_file(self, with_modes: bool) -> None:
        if with_modes and self._needs_stat_file and "stat_covariance" not in self._files.paths:
            self.release_files(["stat_covariance"])  # Raises, and says how to install it.

    @property
    def _own_stat_file(self) -> str | None:
        return getattr(self, "stat_covariance_file", None)

    @property
    def _needs_stat_file(self) -> bool:
        return not (self.borrows_modes() or LAYOUTS[self._release].systematics_only)

    @cached_property
    def _files(self) -> SupernovaSource:
        pinned = self.release_for({}).files
        paths = self.release_files(role for role in pinned if role != "stat_covariance")
        if self._own_stat_file is not None:
            where = f"{self.get_name()}: stat_covariance_file"
            paths["stat_covariance"] = existing_file(self._own_stat_file, where)
        elif self._needs_stat_file:
            # Cobaya's own sn_data lacks it, and only the survey modes need it.
            with suppress(InputError):
                paths |= self.release_files(["stat_covariance"])
        return SupernovaSource.of(paths, self._layout, self.borrows_modes())
