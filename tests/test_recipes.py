"""The manual's recipes run, and give the published values that stand beside them."""

import math
import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

import cobaya_sectors
from cobaya_sectors.averaging.profiles import Profiles
from cobaya_sectors.cli import main

DOCS = Path(__file__).parents[1] / "docs"
# A shipped catalog gives way to a file of its name. This one does a third of the work.
LIGHTER = "{base: desi_dr2, seeds: [1], sampler: {Evidence: {precision: 0.1}}}"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    here = tmp_path_factory.mktemp("recipes")
    shutil.copytree(DOCS / "examples", here / "docs/examples")
    (here / "desi_dr2").write_text(LIGHTER)
    page = (DOCS / "recipes.md").read_text(encoding="utf-8")
    with chdir(here):
        for line in re.findall(r"^cobaya-sectors (.*)", page, re.MULTILINE):
            # The report has tests of its own, and would double the time.
            words = shlex.split(line, comments=True) + ["--no-report"] * line.startswith("run")
            assert main(words) == 0, line
    return here / "results"


def rows(folder):
    return {(row["element"], row["dataset"]): row for row in cobaya_sectors.load(folder).table()}


def test_desis_table_of_extensions(results):
    found = rows(results / "desi_dr2")
    published = {
        ("baseline", "desi_cmb"): {"omegam": (0.3027, 0.0036)},
        ("curvature", "desi_cmb"): {"omk": (0.0023, 0.0011)},
        ("wcdm", "pantheon_plus"): {"w": (-0.995, 0.023)},
        ("cpl", "desi_cmb"): {"w": (-0.42, 0.21), "wa": (-1.75, 0.58)},
        ("cpl", "pantheon_plus"): {"w": (-0.838, 0.055), "H0": (67.51, 0.59)},
        ("cpl", "union3"): {"w": (-0.667, 0.088), "omegam": (0.3275, 0.0086)},
    }
    # DESI has Planck's later maps, which move parameters by up to 0.5σ and errors by 10%.
    for key, parameters in published.items():
        for name, (mean, std) in parameters.items():
            assert found[key][name] == pytest.approx(mean, abs=0.55 * std)
            # DESI prints an error to two digits, which leaves half of the last one open.
            rounding = 0.05 * 10 ** math.floor(math.log10(std))
            assert found[key][f"{name}_std"] == pytest.approx(std, abs=0.15 * std + rounding)
    sigmas = [found["cpl", name]["n_sigma"] for name in ("desi_cmb", "pantheon_plus", "union3")]
    assert sigmas == pytest.approx([3.1, 2.8, 3.8], abs=0.3)


def test_the_neutrino_mass_rests_on_its_edge(results):
    [found] = Profiles.read(results / "neutrinos/profiles/mnu/mnu.json").datasets.values()
    # χ² is flat within a few meV of zero, where the neutrinos are still relativistic today.
    assert found.best < 0.002 and found.at_edge and not found.warnings
    # GetDist gives 0.068 on a long MCMC run of this likelihood.
    assert found.posterior.interval95 == pytest.approx([None, 0.068], abs=0.005)
    assert found.interval95[1] < found.posterior.interval95[1]


def test_a_forecasts_table_says_that_it_is_one(results):
    assert repr(cobaya_sectors.load(results / "half_errors").table()).startswith("FORECAST")


def test_desis_fits_of_the_same_data(results):
    found = rows(results / "desi_without_spectra")
    published = {"bao": -4.7, "compressed_cmb": -8.0, "pantheon_plus": -4.9, "union3": -10.1}
    ours = {name: found["cpl", name]["delta_chi2"] for name in published}
    assert ours == pytest.approx(published, abs=0.06)
