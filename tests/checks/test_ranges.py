"""The range of ln B, against runs under the other priors and against independent values."""

import numpy as np
import pytest

from cobaya_sectors import aggregate, run
from cobaya_sectors.averaging.ranges import read_widths
from cobaya_sectors.averaging.summary import Summary
from cobaya_sectors.catalog.run import Study, evidences
from cobaya_sectors.catalog.run_folder import claimed
from cobaya_sectors.checks.diagnostics import diagnose

SMALL = {"base": "compressed", "datasets": {"u": "Union3"}}
CATALOG = SMALL | {"sectors": {"E": ["w_modes", "w_smooth"], "SN": ["low_z"]}}


def diagnosed(catalog, folder):
    study = Study.check(catalog, workers=1)
    with claimed(folder, study.plan, False):
        diagnose(study, summary := evidences(study, folder, False, 1), folder, workers=1)
    return summary


def sectors(summary):
    return summary.datasets["u"].sectors


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    diagnosed(CATALOG, folder := tmp_path_factory.mktemp("range"))
    return folder


def assert_shifts_match(folder, sector, catalogs, limit):
    before, widths = Summary.read(folder).datasets["u"].elements, read_widths(folder)["u"]
    for k, catalog in enumerate(catalogs):
        for name, after in run(catalog, workers=1).datasets["u"].elements.items():
            if told := widths[name].sectors.get(sector):
                direct, error = after.lnZ - before[name].lnZ, told.errors[k]
                assert told.shifts[k] == pytest.approx(direct, abs=limit + 3 * error), name


@pytest.mark.parametrize(("sector", "sigma"), [("E", 2), ("SN", 1)])
def test_each_shift_matches_a_run_under_that_prior(folder, sector, sigma):
    others = [CATALOG | {"sigma": {sector: factor * sigma}} for factor in (0.5, 2)]
    # Three deviations of the difference of two runs.
    assert_shifts_match(folder, sector, others, 0.04)


def test_an_outliers_size_is_varied_and_its_tracer_counts_as_information(tmp_path):
    def catalog(factor):
        return SMALL | {"sectors": {"BAO": {"bao_outlier": {"factor": factor}}}}

    told = sectors(diagnosed(catalog(3), tmp_path))["BAO"]
    assert_shifts_match(tmp_path, "BAO", [catalog(3**0.5), catalog(33**0.5)], 0.04)
    assert told.information > 0.1 and not told.untested


def test_the_ends_are_those_of_the_four_choices(folder):
    told = sectors(Summary.read(folder))["SN"]
    found = [
        sectors(run(CATALOG | {"sigma": {"SN": sigma}}, workers=1))["SN"].lnB for sigma in (0.5, 2)
    ]
    for p in (0.25, 0.75):
        found.append(sectors(aggregate(folder, pattern_prior={"E": p, "SN": p}))["SN"].lnB)
    assert told.range.covers_widths
    assert [told.range.low, told.range.high] == pytest.approx([min(found), max(found)], abs=0.05)
    assert told.range.low_choice == "twice the prior width"


def test_a_folder_keeps_its_ranges_and_a_table_covers_the_pattern_prior(folder):
    saved = sectors(Summary.read(folder))
    assert sectors(aggregate(folder)) == saved == sectors(run(CATALOG, folder, report=False))
    lnZ = {"00": 0, "01": 2, "10": 3, "11": 2}
    rows = [{"element": k, "pattern": k, "lnZ": v, "lnZ_err": 0.1} for k, v in lnZ.items()]
    told = aggregate(rows, sectors=["A", "B"]).datasets["default"].sectors["A"]
    Z = np.exp(list(lnZ.values()))
    ends = [np.log((Z[2] + odds * Z[3]) / (Z[0] + odds * Z[1])) for odds in (3, 1 / 3)]
    assert [told.range.low, told.range.high] == pytest.approx(ends)
    assert (told.range.covers_widths, told.information, told.untested) == (False, None, False)


def test_a_uniform_prior_that_the_data_confine_costs_its_range(tmp_path):
    catalog = SMALL | {"sectors": {"E": ["wcdm"]}}
    diagnosed(catalog, tmp_path)
    ranges = ({"min": -1.75, "max": -0.25}, {"min": -6, "max": 0})
    assert_shifts_match(
        tmp_path, "E", [catalog | {"params": {"w": {"prior": r}}} for r in ranges], 0.04
    )


def test_a_gaussian_prior_under_a_cut_is_normalised_anew(tmp_path):
    def catalog(scale):
        prior = {"dist": "norm", "loc": -1, "scale": scale}
        cut = {"cut": "lambda w: np.where(w < -0.97, 0.0, -np.inf)"}
        return SMALL | {"sectors": {"E": ["wcdm"]}, "params": {"w": {"prior": prior}}, "prior": cut}

    diagnosed(catalog(0.04), tmp_path)
    assert_shifts_match(tmp_path, "E", [catalog(0.02), catalog(0.08)], 0.04)


def test_a_sector_that_the_data_cannot_see_is_untested(tmp_path):
    catalog = SMALL | {"sectors": {"rd": ["ruler"], "SN": ["low_z"]}, "sigma": {"SN": 0.05}}
    told = sectors(diagnosed(catalog, tmp_path))
    assert (told["SN"].untested, told["rd"].untested) == (True, False)
    # One linear mode with σ = 2 has the posterior variance 1/5, and its mean follows from ln B.
    lnB, P = told["rd"].lnB, told["rd"].P
    squared_mean = (2 * lnB + np.log(5)) / 5
    bit = P * np.log(2 * P) + (1 - P) * np.log(2 - 2 * P)
    expected = bit + (1 / 5 + squared_mean - 1 + np.log(5)) / 2
    assert told["rd"].information == pytest.approx(expected, abs=0.03)


def test_the_independent_values_at_other_widths(tmp_path):
    """They have σ = 1 and 4 in E and rd at once. The two shifts add, but for a small cross term."""
    catalog = {"base": "compressed", "datasets": {"u": "PantheonPlus"}}
    elements = diagnosed(catalog, tmp_path).datasets["u"].elements
    widths = read_widths(tmp_path)["u"]
    for k, expected in enumerate([1.95, 0.03]):
        sums = [0.0, 0.0]
        for name, each in elements.items():
            moved = sum(told.shifts[k] for s, told in widths[name].sectors.items() if s != "SN")
            sums[int(each.pattern[0])] += each.prior * np.exp(each.lnZ - 889 + moved)
        assert np.log(sums[1] / sums[0]) == pytest.approx(expected, abs=0.07)
