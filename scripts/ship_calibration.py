"""Calibrate a shipped catalog, and save the results beside it for `run` to quote.

python scripts/ship_calibration.py geometry
python scripts/ship_calibration.py growth --mocks 500 --datasets pantheon_plus --after geometry
"""

import argparse
from pathlib import Path

from cobaya_sectors.averaging.plan import Plan
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.checks.calibration.design import AMPLITUDES, KINDS
from cobaya_sectors.checks.calibration.run import calibrate
from cobaya_sectors.checks.calibration.saved import ENDING, SHIPPED
from cobaya_sectors.checks.calibration.shipped import ship


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog", choices=sorted(path.stem for path in SHIPPED.glob("*.yaml")))
    parser.add_argument("--mocks", type=int, default=1000)
    parser.add_argument("--kinds", nargs="+", default=KINDS)
    parser.add_argument("--amplitudes", type=float, nargs="+", default=AMPLITUDES)
    parser.add_argument("--datasets", nargs="+", help="the catalog's data sets, if not all")
    parser.add_argument("--after", default=(), help="the shipped catalog of the stage before")
    parser.add_argument("-o", type=Path, help="where the mocks go (default: build/CATALOG)")
    parser.add_argument("--resume", action="store_true", help="keep the mocks that are there")
    parser.add_argument("-j", type=int, help="the number of processes")
    given = parser.parse_args()
    folder = given.o or Path("build", given.catalog)
    catalog = given.catalog
    if given.datasets:
        listed = Catalog.read(catalog).source.content["datasets"]
        catalog = {"base": catalog, "datasets": {name: listed[name] for name in given.datasets}}
    calibration = calibrate(
        catalog,
        folder,
        mocks=given.mocks,
        kinds=given.kinds,
        amplitudes=given.amplitudes,
        after=given.after,
        force=not given.resume,
        progress=True,
        workers=given.j,
    )
    ship(calibration, Plan.read(folder), SHIPPED / f"{given.catalog}{ENDING}")
    print(calibration.headline)


if __name__ == "__main__":
    main()
