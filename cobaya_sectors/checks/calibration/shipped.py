"""Whether a run is calibrated: in its own folder, or by a calibration that came with the package.

scripts/ship_calibration.py saves one beside a shipped catalog. Nothing here imports Cobaya.
"""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.averaging.posterior import Priors
from cobaya_sectors.checks.calibration.saved import (
    MISSING,
    PASSED,
    UNDECIDED,
    Calibration,
    shipped_calibrations,
    stage_name,
)
from cobaya_sectors.files.storage import write_atomically


@dataclass(frozen=True)
class Standing:
    """`status` is that of the `calibration`, or missing if there is none. `text` says it."""

    status: str
    trusted: bool
    text: str
    calibration: Calibration | None = None
    # Whether it came with the package.
    shipped: bool = False


def standing(plan: Plan | None, own: Calibration | None = None) -> Standing:
    """Judge a run by its folder's `own` calibration, or else by a shipped one of the same plan.

    A few mocks in the folder, which decide nothing, do not hide a shipped calibration.
    """
    if (own is None or own.status == UNDECIDED) and plan and (found := _shipped_for(plan)):
        text = f"{found.headline} That calibration came with the package."
        return Standing(found.status, found.trusted, text, found, shipped=True)
    if own is not None:
        return Standing(own.status, own.trusted, own.headline, own)
    if plan is None:
        return Standing(MISSING, False, "These results are not calibrated on mocks.")
    scope = "is not calibrated for this catalog"
    if passed := _passed_datasets(plan):
        scope = f"passed its calibration on {', '.join(passed)}, but is not calibrated on the rest"
    text = f"{stage_name(plan.sectors)} {scope}: `cobaya-sectors calibrate` tests it on mocks."
    return Standing(MISSING, False, text)


def _passed_datasets(plan: Plan) -> list[str]:
    """Name the plan's data sets that some shipped calibration covers, and on which it passed."""
    passed = {
        found.fingerprints[name]
        for found in shipped_calibrations().values()
        for name, each in found.datasets.items()
        if each.status == PASSED
    }
    return [name for name, key in fingerprints(plan).items() if key in passed]


def _shipped_for(plan: Plan) -> Calibration | None:
    """Find one that covers every data set of the plan, under whatever names it gives them."""
    wanted = fingerprints(plan)
    for found in shipped_calibrations().values():
        known = {found.fingerprints[name]: each for name, each in found.datasets.items()}
        if known.keys() >= set(wanted.values()):
            datasets = {name: known[key] for name, key in wanted.items()}
            return Calibration.from_json(found | {"datasets": datasets, "fingerprints": wanted})
    return None


def fingerprints(plan: Plan) -> dict[str, str]:
    """Hash, for each data set, all that a catalog can do to its probabilities and verdict.

    Seeds and the sampler only set the numerical error. Numbers are rounded, because a computed
    default, such as a prior's width, differs between machines in its last digits.
    """
    catalog = {key: value for key, value in plan.catalog.items() if key != "sampler"}
    data = catalog.pop("data", {})
    priors = np.exp(Priors.of(plan).ln_element).tolist()
    elements = {
        name: [each.pattern, each.models, prior]
        for (name, each), prior in zip(plan.elements.items(), priors, strict=True)
    }
    common = [plan.sectors, elements, asdict(plan.limits), catalog]

    def hashed(content: object) -> str:
        rounded = json.loads(json.dumps(content), parse_float=_rounded, parse_int=_rounded)
        return hashlib.sha256(json.dumps(rounded, sort_keys=True).encode()).hexdigest()[:16]

    return {name: hashed([common, data.get(name)]) for name in plan.datasets}


def _rounded(number: str) -> float:
    return float(f"{float(number):.6g}")


def ship(calibration: Calibration, plan: Plan, path: Path) -> None:
    """Save the calibration of a plan with its fingerprints, and without this machine's folders."""
    earlier = [each | {"folder": None} for each in calibration.earlier]
    content = calibration | {"earlier": earlier, "fingerprints": fingerprints(plan)}
    short = json.loads(json.dumps(content), parse_float=_rounded)
    write_atomically(path, json.dumps(short, separators=(",", ":")) + "\n")
