import shutil

import numpy as np
import pytest
from cobaya_sectors.likelihoods import DESY5

from cobaya_sectors.data import cmb
from cobaya_sectors.data.releases import RELEASES, locate
from cobaya_sectors.errors import InputError


@pytest.mark.parametrize(
    "name", sorted(RELEASES.keys() - {"union3_1", "des_y6_bao", "kids_legacy"})
)
def test_pins_match_cobayas_data(name, packages_path):
    roles = ["table"] if name == "des_y5" else ["table", "covariance"]
    assert list(locate(name, packages_path, roles=roles)) == roles


def test_des_y5_has_its_own_modes_without_a_statistical_matrix():
    assert set(RELEASES["des_y5"].files) == {"table", "covariance"}
    assert not DESY5({}, initialize=False).borrows_modes()


def test_the_pin_matches_dovekies_statistical_matrix(shared):
    found = locate("des_dovekie", None, shared / "releases", ["stat_covariance"])
    assert found["stat_covariance"].name.startswith("STATONLY")


def test_a_rebuilt_matrix_does_not_pass_for_the_official_one(shared, tmp_path):
    rebuilt = shared / "releases/PantheonPlus/Pantheon+SH0ES_STATONLY_rebuilt.cov"
    shutil.copy(rebuilt, tmp_path / "Pantheon+SH0ES_STATONLY.cov")
    with pytest.raises(InputError, match="wrong checksum"):
        locate("pantheon_plus", None, tmp_path, ["stat_covariance"])


def test_the_compressed_cmb_is_that_of_the_release(shared):
    (path,) = (shared / "releases/Planck-PR4-early").glob("*.margestats")
    names = [name.rstrip("*") for name in np.loadtxt(path, str, skiprows=3, usecols=0)]
    rows = [names.index(name) for name in cmb.PARAMETERS]
    mean, deviation = np.loadtxt(path, skiprows=3, usecols=(1, 2))[rows].T * cmb.UNITS
    correlation = np.loadtxt(path.with_suffix(".corr"))[np.ix_(rows, rows)]
    ours, covariance = cmb._moments("planck_pr4")
    # Our θ* has seven digits, and the files eight.
    np.testing.assert_allclose(ours, mean, rtol=5e-7)
    np.testing.assert_allclose(covariance, correlation * np.outer(deviation, deviation), rtol=2e-7)


def test_errors_say_what_is_missing(tmp_path):
    with pytest.raises(InputError, match=r"lcparam_full.txt is not installed.*--release union3"):
        locate("union3", tmp_path)
    with pytest.raises(InputError, match=r"no lcparam_full.txt under.*CobayaSampler/sn_data"):
        locate("union3", None, tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        locate("union3", None, tmp_path / "absent")
    with pytest.raises(InputError, match="no stat_covariance"):
        locate("union3", tmp_path, roles=["stat_covariance"])
    with pytest.raises(InputError, match="Did you mean 'union3'"):
        locate("union", tmp_path)
