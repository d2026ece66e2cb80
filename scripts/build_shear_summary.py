"""Compute the built-in summary of KiDS-Legacy from its release. It needs the `fits` extra."""

import argparse
from dataclasses import asdict
from pathlib import Path

from cobaya_sectors.data import shear
from cobaya_sectors.data.releases import RELEASES, locate, summary_path
from cobaya_sectors.physics.fit_files import write_fit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that of the release's files")
    data = shear.read_kids(locate(RELEASES["kids_legacy"], None, parser.parse_args().folder))
    about = {"hashes": list(data.hashes.items()), "made_by": "scripts/build_shear_summary.py"}
    write_fit(summary_path(shear.SUMMARY), shear.FORMAT, asdict(data) | about)


if __name__ == "__main__":
    main()
