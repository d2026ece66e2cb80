"""The base of the likelihoods of the CMB's full spectra: Planck 2018 and ACT DR6.

Planck's plik_lite and low-ℓ EE (arXiv:1907.12875), and SRoll2's (arXiv:1908.09856), are installed
and read by Cobaya's own likelihoods. Their numbers then go into our normalised block. The built-in
summaries hold only what the emulator can predict, so any other theory gets the releases.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
from cobaya.likelihoods.planck_2018_highl_plik.TTTEEE_lite_native import TTTEEE_lite_native
from cobaya.likelihoods.planck_2018_lowl.EE import EE
from cobaya.likelihoods.planck_2018_lowl.EE_sroll2 import EE_sroll2
from cobaya.model import Model
from cobaya.tools import VersionCheckError

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.cmb_spectra import (
    BandPowers,
    GaussianBands,
    MeasuredDepth,
    Part,
    SpectraBlock,
    TabulatedMultipoles,
)
from cobaya_sectors.data import cmb
from cobaya_sectors.data.releases import NotInstalled, Release, locate
from cobaya_sectors.options import require_choice
from cobaya_sectors.physics.cmb.anomalies import PLACES
from cobaya_sectors.physics.cmb.emulator import SPECTRA, stacked_windows
from cobaya_sectors.sectors.baseline import primordial_parameters
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory._cobaya import table_step
from cobaya_sectors.theory.compatibility import EMULATED, Validity
from cobaya_sectors.theory.components import InstallsRelease, unless_declared
from cobaya_sectors.theory.likelihood import BlockLikelihood
from cobaya_sectors.theory.sectors import on_builtin
from cobaya_sectors.theory.spectra import RangeWatch

_STOCK = (TTTEEE_lite_native, EE)
# The part of `cmb.SPECTRA_PARTS` for each release of low-ℓ EE.
LOW_EE = {"planck_2018": "low_ee", "sroll2": "low_ee_sroll2"}
_STOCK_MODULES = "cobaya.likelihoods.planck_"


@dataclass(frozen=True, eq=False)
class PlanckData:
    bands: BandPowers
    low_ee: TabulatedMultipoles
    # Of the numbers read, since Cobaya's installer pins no checksums.
    sha256: str


def missing_stock(packages_path: str | None, wanted: Sequence[Any]) -> list[Any]:
    def present(stock: Any) -> bool:
        try:
            return bool(packages_path) and stock.is_installed(path=packages_path, show_error=False)
        except VersionCheckError:
            return False

    return [stock for stock in wanted if not present(stock)]


def _loaded(packages_path: str | None, wanted: Sequence[Any]) -> list[Any]:
    if missing := missing_stock(packages_path, wanted):
        folders = " and ".join(stock.install_options["directory"] for stock in missing)
        place = f"in {packages_path}" if packages_path else "as no packages_path is set"
        command = ("cobaya-install", *(stock.get_qualified_class_name() for stock in missing))
        raise NotInstalled(f"Planck 2018: cannot find {folders}, {place}.", command, packages_path)
    return [stock({}, packages_path=packages_path) for stock in wanted]


def _checksum(*arrays: Array) -> str:
    return hashlib.sha256(np.concatenate(arrays, axis=None).astype("<f4").tobytes()).hexdigest()


@cache
def read_planck(packages_path: str | None) -> PlanckData:
    plik, low_ee = _loaded(packages_path, _STOCK)
    weights = {
        name: _weights(plik, bins) for name, bins in zip(SPECTRA, plik.used_bins, strict=True)
    }
    return PlanckData(
        BandPowers(plik.X_data, plik.cov, stacked_windows(weights)),
        TabulatedMultipoles.of(low_ee.probEE, table_step(low_ee)),
        _checksum(plik.X_data, plik.weights, plik.cov, low_ee.probEE),
    )


def _weights(plik: Any, bins: Array) -> Array:
    ell = np.arange(plik.lmax + 1)
    inside = (plik.blmin[bins, None] <= ell) & (ell <= plik.blmax[bins, None])
    return inside * plik.weights[ell]


@dataclass(frozen=True, kw_only=True)
class Contents:
    # plik_lite, with the release of `low_ee` if that is not False.
    planck: bool
    low_tt: bool
    act: bool
    low_ee: str | bool = "planck_2018"

    def stock(self) -> list[Any]:
        """Return Cobaya's likelihoods that install and read these data."""
        planck = [*_STOCK] if self.planck else []
        return [*planck, EE_sroll2] if self.low_ee == "sroll2" else planck

    def releases(self) -> list[Release]:
        return list(compress([cmb.PLANCK_LOW_TT, cmb.ACT_DR6], [self.low_tt, self.act]))

    def parts(self) -> list[str]:
        """Name the parts, of `cmb.SPECTRA_PARTS`. Planck is cut where ACT takes over."""
        parts = []
        if self.planck:
            parts.append("plik_lite_below_act" if self.act else "plik_lite")
        if self.planck and self.low_ee:
            parts.append(LOW_EE[str(self.low_ee)])
        if self.low_tt:
            parts.append("low_tt")
        if self.act:
            parts.append("act_dr6")
        return parts

    @property
    def gain(self) -> str:
        return "A_act" if self.act else "A_planck"


@cache
def release_part(
    name: str, packages_path: str | None, path: str | None
) -> tuple[Part, dict[str, str]]:
    """Read a part of the spectra from its release, with the hashes of that."""
    if release := {"low_tt": cmb.PLANCK_LOW_TT, "act_dr6": cmb.ACT_DR6}.get(name):
        files = locate(release, packages_path, path)
        hashes = {file.name: file.checksum for file in release.files.values()}
        if name == "low_tt":
            return cmb.read_low_tt(files), hashes
        return GaussianBands.of(cmb.read_act(files), release.title, efficiency="P_act"), hashes
    if name == LOW_EE["sroll2"]:
        [stock] = _loaded(packages_path, [EE_sroll2])
        table = TabulatedMultipoles.of(stock.probEE, table_step(stock))
        return table, {"SRoll2": _checksum(stock.probEE)}
    planck = read_planck(packages_path)
    bands, hashes = planck.bands, {"plik_lite and low-ℓ EE": planck.sha256}
    if name == "low_ee":
        return planck.low_ee, hashes
    if name == "plik_lite_below_act":
        bands = bands.select(bands.last_multipoles() <= cmb.PLANCK_CUTS_FOR_ACT[bands.spectra()])
    return GaussianBands.of(bands, "Planck 2018 plik_lite"), hashes


@cache
def _stand_in_for_low_ee() -> Part:
    return MeasuredDepth.of(*cmb.ACT_TAU)


class FullSpectra(InstallsRelease, BlockLikelihood):
    """This is the base of the likelihoods of CMB spectra. Subclasses write `contents`."""

    source: str

    @classmethod
    def contents(cls, options: Mapping[str, Any]) -> Contents:
        """Return the data that these options select. They include the class's defaults."""
        raise NotImplementedError

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Any = None
    ) -> dict[str, Any]:
        params = unless_declared(primordial_parameters("logA", "ns", "tau"))
        return {**defaults, "params": params | dict(defaults["params"])}

    @classmethod
    def releases_for(cls, options: Mapping[str, Any]) -> list[Release]:
        return cls.contents(options).releases()

    @classmethod
    def _stock_to_install(cls, path: str | None, data: bool) -> list[Any]:
        return missing_stock(path, cls.contents(cls._install_options()).stock()) if data else []

    @classmethod
    def is_installed(cls, path: str | None = None, data: bool = True, **options: Any) -> bool:
        return super().is_installed(path, data, **options) and not cls._stock_to_install(path, data)

    @classmethod
    def install(cls, path: str, data: bool = True, **options: Any) -> bool:
        done = [stock.install(path, **options) for stock in cls._stock_to_install(path, data)]
        return super().install(path, data, **options) and all(done)

    @property
    def holds_planck(self) -> bool:
        return self._contents.planck

    @property
    def planck_gain(self) -> str | None:
        """Return the parameter that calibrates Planck's maps, if this likelihood has them."""
        return self._contents.gain if self.holds_planck else None

    def initialize(self) -> None:
        source = require_choice(self.source, ("summary", "release"), f"{self.get_name()}: source")
        self._summarised = source == "summary"
        self._contents = self.contents(vars(self))
        self._watch = RangeWatch(self.log)
        super().initialize()

    def valid_for(self, builtin: bool) -> list[Validity]:
        return [EMULATED] if builtin else super().valid_for(builtin)

    def join(self, model: Model) -> None:
        if self._summarised and not on_builtin(model):
            self._summarised = False
            self._block = self.make_block(())

    def _parts(self) -> list[tuple[Part, dict[str, str]]]:
        if self._summarised:
            return [cmb.spectra_summary(name) for name in self._contents.parts()]
        return [
            release_part(name, self.packages_path, self.path) for name in self._contents.parts()
        ]

    def make_block(self, models: tuple[SectorModel, ...]) -> SpectraBlock:
        parts = [] if self.holds_planck else [_stand_in_for_low_ee()]
        parts += [part for part, _ in self._parts()]
        return SpectraBlock(parts, self._contents.gain)

    def identity(self) -> dict[str, Any]:
        hashes = {name: value for _, own in self._parts() for name, value in own.items()}
        contents = asdict(self._contents)
        # Runs that were saved before there was a choice have the default.
        if self._contents.low_ee == Contents.low_ee:
            del contents["low_ee"]
        return {**contents, "sha256": hashes}

    def held_by(self, other: Any) -> bool:
        held = self._contents
        modules = ["2018_highl", "NPIPE_highl"] if held.planck else []
        if held.planck and held.low_ee:
            modules.append("2018_lowl.EE")
        if held.low_tt:
            modules.append("2018_lowl.TT")
        return type(other).__module__.startswith(tuple(_STOCK_MODULES + each for each in modules))

    def observations(self) -> dict[str, str]:
        return cmb.PRIMARY_CMB

    def notes(self) -> list[str]:
        if not self._contents.planck:
            return ["ACT DR6 has a Gaussian in τ in place of Planck's polarisation at low ℓ."]
        return ["Planck's low-ℓ TT is in two log-normal bins."] if self._contents.low_tt else []

    def logp(self, **params_values: Any) -> float:
        assert self._predictions is not None
        self._watch.note(self._predictions.observe(PLACES))
        return super().logp(**params_values)
