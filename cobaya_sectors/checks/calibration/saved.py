"""What a calibration finds, as calibration.json holds it. Nothing here imports Cobaya."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from importlib.resources import files
from os import PathLike
from pathlib import Path
from types import MappingProxyType

from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.errors import InputError
from cobaya_sectors.files.json_object import JsonObject
from cobaya_sectors.files.storage import reading
from cobaya_sectors.physics.sectors import sector_named

FORMAT = 1
RESULTS, TABLE, FOLDER = "calibration.json", "calibration.csv", "calibration"
PASSED, FAILED, UNDECIDED = "passed", "failed", "undecided"
MISSING = "missing"
# The calibration of a shipped catalog lies beside it, under its name and this ending.
SHIPPED, ENDING = Path(str(files("cobaya_sectors.yaml_configs"))), ".calibration.json"


class Rate(JsonObject):
    """`count` events in `of` mocks, with Wilson's 68% interval. With no mocks there is no rate."""

    count: int
    of: int
    rate: float | None
    low: float | None
    high: float | None


class Criterion(JsonObject):
    """One criterion, whose `status` is passed, failed or undecided."""

    name: str
    status: str
    text: str


class EvidenceCounts(JsonObject):
    """How many of the mocks' evidences were doubted, and for what reasons."""

    total: int
    doubted: int
    mocks_set_aside: int
    largest_error: float
    reasons: dict[str, int]


class ReliabilityPoint(JsonObject):
    """The mocks with P from `low` to `high`: how often the sector was `on`, and its 95% `band`."""

    low: float
    high: float
    count: int
    P: float
    on: Rate
    band: list[float]


class Coverage(JsonObject, keys={"within_68": "68", "within_95": "95"}):
    """How often a parameter's central intervals held the truth, and a histogram of its ranks."""

    within_68: Rate
    within_95: Rate
    ranks: list[int]


class SectorRates(JsonObject):
    """How often null mocks gave a sector each level of support, and its verdict."""

    weak: Rate
    supported: Rate
    strong: Rate
    verdict: Rate


class FalsePositives(JsonObject):
    """The claims that were made of null mocks."""

    any_verdict: Rate
    misfit: Rate
    sectors: dict[str, SectorRates]
    # Where any sector reached that level. Version 0.2.0 did not count these.
    any_weak: Rate | None = None
    any_supported: Rate | None = None
    any_strong: Rate | None = None


class Uniformity(JsonObject):
    """A predictive check's p on null mocks, in tenths. `p` is that of a χ² test of uniformity."""

    counts: list[int]
    failed: Rate
    too_good: Rate
    p: float


class NullDistribution(JsonObject):
    """A histogram of a sector's ln B on null mocks, and the p-value of the `observed` one."""

    observed: float | None
    p: float | None
    exceeding: int
    of: int
    edges: list[float]
    counts: list[int]


class RecoveryPoint(JsonObject):
    """How often an injection of `amplitude` Fisher units was found."""

    amplitude: float
    mean_lnB: float | None
    supported: Rate
    verdict: Rate
    # The chance failures of a predictive check, which come before any sector's verdict.
    misfit: Rate | None = None
    # How often each condition or outcome was what denied the verdict, the commonest first.
    obstacles: Mapping[str, int] = MappingProxyType({})


class Recovery(JsonObject):
    """The recovery of one model's injections, in rising amplitude."""

    sector: str
    model: str
    points: list[RecoveryPoint]


class Confusion(JsonObject):
    """The `counts` of each verdict (columns) for each truth (rows), at the largest amplitude."""

    truths: list[str]
    verdicts: list[str]
    counts: list[list[int]]
    amplitude: float


class DatasetCalibration(JsonObject):
    """The calibration on one data set."""

    status: str
    criteria: list[Criterion]
    evidences: EvidenceCounts
    reliability: dict[str, list[ReliabilityPoint]]
    coverage: dict[str, Coverage]
    false_positives: FalsePositives
    null: dict[str, NullDistribution]
    recovery: list[Recovery]
    confusion: Confusion
    # By check: its p averaged over the models, and that of the baseline, which is the truth.
    predictive: Mapping[str, Uniformity] = MappingProxyType({})
    baseline_predictive: Mapping[str, Uniformity] = MappingProxyType({})


class Stage(JsonObject):
    """An earlier stage, which must have passed for a later one to be trusted."""

    stage: int
    sectors: list[str]
    status: str
    mocks: int
    folder: str | None


class CalibrationSettings(JsonObject):
    """The arguments of `calibrate`, with the catalog's thresholds."""

    kinds: list[str]
    amplitudes: list[float]
    seed: int
    precision: float
    thresholds: dict[str, float]
    version: str


class Calibration(JsonObject):
    """The content of calibration.json, whose `status` is passed, failed or undecided."""

    format: int
    plan_hash: str
    settings: CalibrationSettings
    headline: str
    sectors: list[str]
    mocks: int
    kinds: dict[str, int]
    stage: int
    status: str
    trusted: bool
    false_alarm: float
    earlier: list[Stage]
    scaled_injections: dict[str, float]
    datasets: dict[str, DatasetCalibration]
    # By data set, in a calibration that came with the package.
    fingerprints: Mapping[str, str] = MappingProxyType({})


def plan_hash(plan: Plan) -> str:
    """Hash a plan without the thresholds, which a folder may change and a calibration records."""
    content = json.dumps(asdict(replace(plan, thresholds={})), sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()


def read_calibration(folder: str | PathLike[str]) -> Calibration | None:
    """The results of the calibration in a run folder, or None if it has none."""
    if not (path := Path(folder, RESULTS)).exists():
        return None
    calibration = _read(path)
    if calibration.plan_hash != plan_hash(Plan.read(Path(folder))):
        raise InputError(f"{path} was made for another catalog than the run beside it. Move it.")
    return calibration


def shipped_calibrations() -> dict[str, Calibration]:
    """Return the calibrations that came with the package, by the names of their catalogs."""
    paths = sorted(SHIPPED.glob(f"*{ENDING}"))
    return {path.name.removesuffix(ENDING): _read(path) for path in paths}


def _read(path: Path) -> Calibration:
    with reading(path, "calibration", FORMAT, "Run `calibrate` again.") as content:
        return Calibration.from_json(content)


def stage_name(sectors: Sequence[str]) -> str:
    return f"Stage {stage_of(sectors)} ({', '.join(sectors)})"


def stage_of(sectors: Iterable[str]) -> int:
    return max(sector_named(sector).stage for sector in sectors)


def earlier_stages(sectors: Sequence[str], folders: Iterable[Path]) -> list[Stage]:
    """Return each earlier stage that has any of `sectors`, from the folders that are named.

    A folder also brings the stages that it was itself calibrated after. The name of a shipped
    catalog stands for its shipped calibration.
    """
    known: dict[int, Stage] = {}
    named: dict[int, Stage] = {}
    for folder in folders:
        own = read_calibration(folder)
        if (found := own or shipped_calibrations().get(str(folder))) is None:
            raise InputError(f"after: {folder} holds no {RESULTS}. Calibrate that stage first.")
        stage = found.stage
        if stage >= stage_of(sectors) or stage in named:
            raise InputError(
                f"after: {folder} is of stage {stage} and this catalog of stage "
                f"{stage_of(sectors)}. Name one folder for each earlier stage."
            )
        if lacking := [each for each in _up_to(sectors, stage) if each not in found.sectors]:
            raise InputError(f"after: {folder} did not calibrate {', '.join(lacking)}.")
        named[stage] = Stage(
            stage=stage,
            sectors=found.sectors,
            status=found.status,
            mocks=found.mocks,
            folder=str(folder.absolute()) if own else None,
        )
        known |= {each.stage: each for each in found.earlier}
    known |= named
    return [
        known.get(stage)
        or Stage(stage=stage, sectors=_up_to(sectors, stage), status=MISSING, mocks=0, folder=None)
        for stage in sorted({sector_named(sector).stage for sector in sectors})[:-1]
    ]


def _up_to(sectors: Sequence[str], stage: int) -> list[str]:
    return [sector for sector in sectors if sector_named(sector).stage <= stage]
