"""Union3.1, chronometers, DES's BAO, the forest's full shape and the named constraints."""

from dataclasses import replace

import numpy as np
import pytest
from cobaya_sectors.likelihoods import DESIBAO, DESY6BAO, Chronometers, Constraints, Union3_1
from inputs import log_likelihoods, model_of
from scipy.stats import kstest, multivariate_normal, norm
from supernova_tools import Dense, Universe

import cobaya_sectors
from cobaya_sectors.data.constraints import ABSOLUTE_MAGNITUDES, CONSTRAINTS
from cobaya_sectors.data.descriptions import described
from cobaya_sectors.data.references import references
from cobaya_sectors.data.releases import RELEASES
from cobaya_sectors.errors import InputError
from cobaya_sectors.files.storage import sha256_of
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology

FOREST = {"lya": "alcock_paczynski"}
GALAXIES = ["BGS", "LRG1", "LRG2", "LRG3+ELG1", "ELG2", "QSO"]
UNIVERSES = cosmology([], at_fiducial(H0=np.array([62.0, 68.0, 75.0])))
OWN_CHRONOMETERS = """
import numpy as np
from cobaya_sectors.kit import MeasuredBlock, Measurement, Needs, OwnData

class Chronometers(OwnData):
    def make_block(self, models):
        z = np.array([0.6])
        rate = lambda universe: 299792.458 / universe.hubble_distance(z)
        return MeasuredBlock(Measurement.of([97.0], 49.0), Needs(hubble_distance=z), rate)
"""


def fit(likelihood, output=None):
    catalog = {"sectors": {}, "datasets": {}, "seeds": [1], "likelihood": likelihood}
    return cobaya_sectors.run(catalog, output, report=False).datasets["default"]


@pytest.mark.parametrize(
    ("likelihood", "parameter", "mean", "std"),
    [
        ({"Union3_1": None}, "omegam", 0.335, 0.025),
        ({"Chronometers": None}, "H0", 71.3, 4.3),
        ({"DESIBAO": FOREST | {"exclude": GALAXIES}}, "omegam", 0.325, 0.018),
    ],
    ids=["Union3.1", "chronometers", "forest"],
)
def test_each_alone_gives_its_known_fit(likelihood, parameter, mean, std):
    found = fit(likelihood).elements["baseline"].parameters[parameter]
    # Priors differ between the analyses, which moves a mean by a fraction of its error.
    assert found.mean == pytest.approx(mean, abs=0.25 * std)
    assert found.std == pytest.approx(std, rel=0.1)


def test_union3_1_is_its_table_and_matrix(shared):
    folder = shared / "releases/Union3.1"
    z, mu = np.loadtxt(folder / "bins_union_3_1.csv", delimiter=",", skiprows=1, usecols=(1, 4)).T
    dense = Dense(z, z, mu, np.loadtxt(folder / "union3_1_cov.txt").reshape(22, 22))
    likelihood = Union3_1({})
    assert likelihood.block.log_likelihood(Universe()) == pytest.approx(
        dense.log_likelihood(Universe()), abs=1e-6
    )
    assert "third parties" in likelihood.notes()[-1]


def test_union3_1_reads_a_fits_file_as_its_release(shared, tmp_path, monkeypatch):
    fits = pytest.importorskip("astropy.io.fits")
    folder, files = shared / "releases/Union3.1", RELEASES["union3_1"].files
    z, mu = np.loadtxt(folder / "bins_union_3_1.csv", delimiter=",", skiprows=1, usecols=(1, 4)).T
    precision = np.linalg.inv(np.loadtxt(folder / "union3_1_cov.txt").reshape(22, 22))
    path = tmp_path / files["table"].name
    fits.writeto(path, np.block([[0, z], [mu[:, None], precision]]))
    monkeypatch.setitem(files, "table", replace(files["table"], checksum=sha256_of(path)))
    release = Union3_1({"source": "release", "path": str(tmp_path), "z_min": 0.12})
    expected = Union3_1({"z_min": 0.12}).block.log_likelihood(UNIVERSES)
    assert release.block.log_likelihood(UNIVERSES) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", [Chronometers, DESY6BAO])
def test_mocks_scatter_as_their_checks_expect(kind):
    block, rng = kind({}).block, np.random.default_rng(2)
    truth = cosmology([], at_fiducial())
    mocks = (block.with_data(block.simulate(truth, rng)[0]) for _ in range(300))
    tails = [mock.components(truth, rng)["total"].tail()[0] for mock in mocks]
    assert kstest(tails, "uniform").pvalue > 0.01


def test_only_morescos_chronometers_are_correlated(shared):
    folder = shared / "releases/Chronometers"
    z, rate, error, flag = np.loadtxt(folder / "CC_32_Favale2023_data.txt").T
    models = np.loadtxt(folder / "data_MM20.dat")
    imf, sps = (np.interp(z, models[:, 0], models[:, k]) / 100 for k in (1, 4))
    covariance = np.diag(error**2)
    for i in np.flatnonzero(flag):
        for j in set(np.flatnonzero(flag)) - {i}:
            covariance[i, j] = rate[i] * rate[j] * (imf[i] * imf[j] + sps[i] * sps[j])
    expected = multivariate_normal(rate, covariance).logpdf(
        299792.458 / UNIVERSES.hubble_distance(z)
    )
    found = Chronometers({"release": "favale_2023"}).block.log_likelihood(UNIVERSES)
    assert found == pytest.approx(expected, abs=1e-8)


class Ratios:
    def __init__(self, alpha):
        self.alpha = alpha

    def transverse_distance(self, z):
        return self.alpha[:, None] * 1627.70 * (1 + z)

    def parameter(self, name):
        return np.full(len(self.alpha), 147.8)


def test_des_bao_follows_its_profile_and_is_normalised(shared):
    folder = shared / "releases/DES-Y6-BAO"
    [path] = folder.glob("chi2profile*")
    alpha, chi2 = np.loadtxt(path, delimiter=",", skiprows=1).T
    wider = np.linspace(0.78, 1.22, 3000)
    for options in ({}, {"source": "release", "path": str(folder)}):
        found = DESY6BAO(options).block.log_likelihood(Ratios(wider))
        expected = np.interp(wider, alpha, chi2 - chi2.min())
        assert 2 * (found.max() - found) == pytest.approx(expected, abs=0.005)
    assert np.trapezoid(np.exp(found), np.log(wider)) == pytest.approx(1, abs=1e-4)


def test_the_forest_replaces_two_rows_and_no_others():
    def log_likelihood(**options):
        return DESIBAO({"variables": "linear", **options}).block.log_likelihood(UNIVERSES)

    z = np.array([2.33])
    model = np.hstack([UNIVERSES.hubble_distance(z), UNIVERSES.transverse_distance(z)])
    cross = 0.225 * 0.066 * 0.33
    forest = multivariate_normal([8.600, 39.32], [[0.066**2, cross], [cross, 0.33**2]])
    expected = forest.logpdf(model / UNIVERSES.parameter("rdrag")[:, None])
    assert log_likelihood(**FOREST) == pytest.approx(log_likelihood(exclude="Lya") + expected)
    assert "2607.27410" in references("DESIBAO", DESIBAO(FOREST).identity())


def test_named_constraints_are_those_of_their_tables(shared):
    tables = (shared / "releases/Priors-H0-BBN-S8").glob("*.txt")
    ours = {(each.mean, each.error) for name, each in CONSTRAINTS.items() if name != "h0dn_2025"}
    assert ours == {tuple(np.loadtxt(path)) for path in tables}
    whole, no_flow = np.loadtxt(shared / "releases/H0DN/DERIVED_MB_logH0.txt", usecols=(1, 2, 3, 4))
    hubble = 10 ** whole[2] * np.array([1, np.log(10) * whole[3]])
    assert CONSTRAINTS["h0dn_2025"][1:3] == pytest.approx(hubble, abs=0.01)
    assert ABSOLUTE_MAGNITUDES["h0dn_2025"][1:3] == pytest.approx(no_flow[:2], abs=1e-4)


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_named_constraints_have_words_and_a_paper(name):
    identity = {"class": "Constraints", **Constraints({"release": name}).identity()}
    assert CONSTRAINTS[name].title in described("x", identity).title
    assert references("Constraints", identity).count("eprint") == 1


@pytest.mark.parametrize("engine", ["builtin", "camb"])
def test_s8_is_cambs(engine):
    import camb

    point = {"H0": 68.0, "ombh2": 0.0223, "omch2": 0.118, "logA": 3.04, "ns": 0.965}
    params = camb.set_params(
        **{k: v for k, v in point.items() if k != "logA"}, As=np.exp(3.04) / 1e10, redshifts=[0]
    )
    s8 = camb.get_results(params).get_sigma8_0() * np.sqrt(params.omegam / 0.3)
    theory = {"cobaya_sectors.Sectors": {"engine": engine}}
    model = model_of({"Constraints": {"release": "des_y3"}}, theory=theory)
    # S8 lies 3σ from these data, so the fit's 0.1% in σ8 is 0.15 in ln L.
    expected = norm(0.776, 0.017).logpdf(s8)
    assert log_likelihoods(model, **point)[0] == pytest.approx(expected, abs=0.15)


def test_a_users_s8_needs_no_definition_but_may_have_one():
    own = {"Constraints": {"mean": {"S8": 0.776}, "error": {"S8": 0.017}}}
    point, fixed = {"H0": 68.0, "ombh2": 0.0223, "omch2": 0.118}, {"logA": 3.04, "ns": 0.965}
    published = log_likelihoods(model_of({"Constraints": {"release": "des_y3"}}, fixed), **point)
    assert log_likelihoods(model_of(own, fixed), **point) == pytest.approx(published)
    defined = model_of(own, {"S8": {"derived": "lambda H0: H0 / 85"}})
    assert log_likelihoods(defined, **point) == pytest.approx(norm(0.776, 0.017).logpdf(0.8))


OWN_S8 = {
    "class": "cobaya_sectors.likelihoods.Constraints",
    "mean": {"S8": 0.815},
    "error": {"S8": 0.02},
}


def named(*releases):
    kind = "cobaya_sectors.likelihoods.Constraints"
    return {f"my.{name}": {"class": kind, "release": name} for name in releases}


@pytest.mark.parametrize(
    ("likelihoods", "message"),
    [
        ({"Union3_1": None, "Union3": None}, "both hold"),
        ({"DESY6BAO": None, "DESIBAO": None}, r"exclude: \[LRG2"),
        ({"DESIBAO": FOREST | {"release": "dr1"}}, "release: dr2"),
        (named("sh0es_2022", "h0dn_2025"), "distance ladder"),
        (named("kids_legacy", "des_y3_kids_1000"), "KiDS"),
        ({"KiDSLegacy": None, "my.KiDS_S8": OWN_S8}, "both hold the same data"),
        (named("bbn_2024", "cooke_2018"), "deuterium"),
        (named("sh0es"), "sh0es_2022"),
        ({"Constraints": {"release": "sh0es_2022", "mean": {"H0": 70}}}, "either"),
    ],
)
def test_overlaps_and_bad_options_are_refused(likelihoods, message):
    with pytest.raises(InputError, match=message):
        model_of(likelihoods)


@pytest.mark.parametrize(
    ("release", "sectors", "message"),
    [("bbn_2024", {"rd": ["neff"]}, "N_eff"), ("hsc_y3", {"pert": ["mu_sigma"]}, "relativity")],
)
def test_a_constraint_refuses_physics_that_its_paper_excluded(release, sectors, message):
    likelihood = {"DESIBAO": None, "Growth": None, "Constraints": {"release": release}}
    with pytest.raises(InputError, match=message):
        cobaya_sectors.run({"sectors": sectors, "datasets": {}, "likelihood": likelihood})


def test_des_bao_refuses_an_outlier_that_it_would_ignore():
    catalog = {"sectors": {"BAO": ["bao_outlier"]}, "datasets": {}}
    with pytest.raises(InputError, match="DESY6BAO holds its own errors"):
        cobaya_sectors.run(catalog | {"likelihood": {"DESY6BAO": None}})


def test_each_h0_says_what_it_assumes_and_shares():
    [ladder], [delays] = (
        Constraints({"release": r}).notes() for r in ("h0dn_2025", "tdcosmo_2025")
    )
    assert "any compilation" in ladder and "flat ΛCDM, with Ωm from Pantheon+" in delays


def test_a_forest_that_is_left_out_is_neither_noted_nor_cited():
    without = DESIBAO(FOREST | {"exclude": "Lya"})
    assert not without.notes() and "2607.27410" not in references("DESIBAO", without.identity())


@pytest.mark.parametrize("name", ["own_rates.Chronometers", "Chronometers"])
def test_a_users_chronometers_are_not_taken_for_ours(name, tmp_path):
    (tmp_path / f"{name.partition('.')[0]}.py").write_text(OWN_CHRONOMETERS)
    identity = fit({name: {"python_path": str(tmp_path)}}).likelihoods[name]
    assert described(name, identity) == (name, "")
    assert references(identity["class"], identity) is None


def test_a_release_is_refused_beside_its_own_table(shared):
    folder = shared / "packages/data/sn_data/Union3"
    files = {"data_file": "lcparam_full.txt", "covariance_file": "mag_covmat.txt"}
    own = {key: str(folder / name) for key, name in files.items()} | {"columns": {"z_hel": "zcmb"}}
    with pytest.raises(InputError, match="both hold the supernova table"):
        model_of({"Union3": None, "Supernovae": own})


def test_a_cross_covariance_with_des_bao_is_in_the_published_distance():
    # DES quotes D_M/r_d = 19.51 ± 0.41.
    assert DESY6BAO({}).block.whiten(np.array([[0.41]])).item() == pytest.approx(1, abs=0.05)
