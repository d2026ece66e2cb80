"""Learn a built-in model from CAMB or CLASS, as a catalog would a user's, and ship the fit.

The calls go where the posteriors of all its elements in `rivals` and `ladder` lie, and its own on
ACT. They are kept in FOLDER, so the script resumes.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.learning import subject_of
from cobaya_sectors.learning.rounds import Goal, Learner, Subject
from cobaya_sectors.physics.cmb.emulator import LMAX, fitted_emulator
from cobaya_sectors.physics.learned import SHIPPED, Learned, shipped
from cobaya_sectors.sectors.registry import MODELS

# Each model's code, the most calls to make of it, and how many go into a round.
CODES = {
    "mnu": ("camb", 204, 16),
    "neff": ("camb", 124, 16),
    "ede": ("camb", 586, 64),
    "electron_mass": ("classy", 80, 10),
}
# Its change is large and far from linear, and is learned better as a multiple of this parameter.
NEUTRAL = {"ede": ("fde_zc", 0.0)}
# A field that starts near the top of its potential, at π, waits there.
POLES = {"ede": {"theta_i": 3.29}}
# Beside mnu or curvature the ladder presses against the default prior, so the calls go past it.
WIDER = {"electron_mass": {"me_ratio": {"prior": [0.92, 1.08]}}}
CATALOGS = ("rivals", "ladder")
# The model is also learned alone on these.
OTHER_DATA = {
    "no_lensing": {"DESIBAO": None, "Planck2018": None},
    "act": {"DESIBAO": None, "ACTDR6": None, "Union3": None},
    "both": {"DESIBAO": None, "ACTDR6": {"with_planck": True}, "CMBLensing": None, "Union3": None},
}


def stale_fits() -> set[str]:
    """Returns the models that were learned for other components of the emulator."""
    return {name for name in CODES if shipped(name).basis != fitted_emulator().basis_label}


def subject(name: str, folder: Path) -> Subject:
    alone = {"sectors": {MODELS[name].sector: [name]}, "likelihood": {}, "datasets": OTHER_DATA}
    contents: list[dict[str, Any]] = [alone, *({"base": each} for each in CATALOGS)]
    common = {"engine": CODES[name][0], "params": WIDER.get(name, {})}
    catalogs = [Catalog.read(each | common) for each in contents]
    stale = stale_fits() - {name}
    pairs = [
        (catalog, dataset, element)
        for catalog in catalogs
        for dataset in catalog.datasets
        for element in catalog.elements
        if name in (names := element.name.split("+")) and stale.isdisjoint(names)
    ]
    found = subject_of(pairs, name, pairs[0][2].models, (), LMAX, folder)
    blank = replace(found.blank, poles=POLES.get(name, {}))
    return replace(found, blank=blank, neutral=NEUTRAL.get(name))


def ship(fit: Learned) -> None:
    made_by = f"scripts/learn_models.py on {fit.made_by}"
    replace(fit, made_by=made_by).write(SHIPPED / f"{fit.name}.npz")
    print(
        f"{fit.calls} calls: fresh ones err by {fit.rms_error:.3f} in ln L",
        *fit.doubts,
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=CODES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--calls", type=int)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    name = arguments.model
    goal = Goal(
        rms_error=0.0, calls=arguments.calls or CODES[name][1], calls_per_round=CODES[name][2]
    )
    learner = Learner(
        subject(name, arguments.folder), goal, lambda calls, *_: calls, arguments.workers
    )
    if name not in stale_fits():
        # This tells the first round which posteriors the present fit leaves uncovered.
        learner.serves(shipped(name))
    learner.learn(ship)


if __name__ == "__main__":
    main()
