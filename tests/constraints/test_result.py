"""The tables, samples and figures of a finished run, from the command and from Python."""

import io
import pickle
import shutil
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
from report_tools import plots_of, tables_of

import cobaya_sectors
from cobaya_sectors.cli import main
from cobaya_sectors.errors import InputError

TESTS = Path(__file__).parents[1]
CATALOG = {
    "base": "compressed",
    "sectors": {"E": ["cpl", "wcdm"], "SN": ["low_z"]},
    "datasets": {"50% & $x$": "Union3"},
    "seeds": [1, 2],
}
[DATA] = CATALOG["datasets"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("constraints") / "run"
    cobaya_sectors.run(CATALOG, folder, report=False, workers=1)
    return folder


@pytest.fixture
def result(finished):
    return cobaya_sectors.load(finished)


def test_w_is_never_averaged_over_models_that_mean_different_things_by_it(result, finished):
    dataset = result.datasets[DATA]
    assert "w" not in dataset.parameters and {"H0", "wa"} <= dataset.parameters.keys()
    w0, w = (dataset.elements[name].parameters["w"].mean for name in ("cpl", "wcdm"))
    assert w0 - w > 0.2
    tables = tables_of(finished)
    assert {row[0] for row in tables["parameters"].rows} >= {"H0", "omegam"}
    assert not {row[0] for row in tables["parameters"].rows} & {"w", "wa"}
    assert tables["parameters"].caption.startswith("Averages")
    assert {"contours_cpl", "contours", "omegam_rdragh"} <= plots_of(finished).keys()


def test_the_criteria_follow_from_the_fits(result):
    fits = {name: each.fit for name, each in result.datasets[DATA].elements.items()}
    base, cpl, low_z = fits["baseline"], fits["cpl"], fits["low_z"]
    assert cpl.delta_chi2 == pytest.approx(2 * (base.lnL - cpl.lnL))
    assert pytest.approx(sum(cpl.chi2.values()) + 2 * 5) == cpl.AIC
    # For a Gaussian posterior, p_D and d_G count the parameters.
    assert (base.p_D, base.d_G) == pytest.approx((3, 3), abs=0.3)
    assert pytest.approx(cpl.delta_chi2 + 4, abs=0.6) == cpl.DIC - base.DIC
    # Wider errors lower χ², and the criteria must not take that for a better fit.
    assert low_z.delta_chi2 < 0 < low_z.AIC - base.AIC
    assert pytest.approx(2 * (base.lnL - low_z.lnL)) == low_z.AIC - base.AIC
    assert [name for name, fit in fits.items() if fit.n_sigma is not None] == ["cpl", "wcdm"]


def test_samples_have_the_tables_numbers(result):
    samples, told = result.samples("low_z+cpl"), result.datasets[DATA].elements["cpl+low_z"]
    for name in ("wa", "omegam", "rdrag"):
        assert samples.mean(name) == pytest.approx(told.parameters[name].mean, rel=1e-6)
    assert samples.ranges.getLower("wa") == -3
    omegam = (samples["ombh2"] + samples["omch2"] + 0.000645) / (samples["H0"] / 100) ** 2
    np.testing.assert_allclose(samples["omegam"], omegam, rtol=1e-4)
    averaged = result.averaged_samples()
    assert averaged.mean("A_E") == pytest.approx(result.datasets[DATA].sectors["E"].P)
    assert (
        "omegam" in averaged.getParamNames().list() and "w" not in averaged.getParamNames().list()
    )


def test_a_folder_without_constraints_gets_the_same_ones_from_its_chains(
    result, finished, tmp_path
):
    folder = shutil.copytree(finished, tmp_path / "run")
    for path in folder.glob("runs/*/*/posterior.npz"):
        path.write_bytes(path.read_bytes()[:100])
    cobaya_sectors.aggregate(folder).write(folder)
    assert cobaya_sectors.load(folder).datasets[DATA].elements["cpl"].parameters is None
    assert cobaya_sectors.load(folder).table("cpl", workers=1) == result.table("cpl")
    assert cobaya_sectors.load(folder).datasets[DATA].elements["cpl"].fit.n_sigma > 2


def test_the_command_prints_text_latex_and_csv(result, finished, capsys):
    def printed(*options):
        assert main(["table", str(finished), *options]) == 0
        return capsys.readouterr().out

    assert "w or w_0" in printed()
    latex = printed("--element", "cpl", "--format", "latex")
    assert r"50\% \& \$x\$" in latex and r"\pm" in latex
    frame = pd.read_csv(io.StringIO(printed("--format", "csv")), float_precision="round_trip")
    assert frame["H0_low95"].tolist() == pd.DataFrame(result.table())["H0_low95"].tolist()
    assert main(["table", str(finished), "--element", "clp"]) == 1
    assert "Did you mean 'cpl'" in capsys.readouterr().err
    assert "50% &amp; $x$" in result.table()._repr_html_()


def test_a_saved_profile_is_in_the_report_of_its_own_runs_only(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "run")
    cobaya_sectors.profile(CATALOG, "wcdm", "w", folder)
    cobaya_sectors.profile(CATALOG | {"likelihood": "DESIBAO"}, "baseline", "omegam", folder)
    assert [name for name in plots_of(folder) if "profile" in name] == ["profile_wcdm_w"]


def test_a_catalog_without_sectors_is_a_plain_fit_with_enough_samples():
    catalog = {"sectors": {}, "likelihood": "DESIBAO", "datasets": {}, "seeds": [1]}
    result = cobaya_sectors.run(catalog | {"sampler": {"Evidence": {"precision": 0.3}}})
    [row] = result.table()
    # DESI DR2's own fit of its BAO.
    assert (row["omegam"], row["omegam_std"]) == pytest.approx((0.2975, 0.0086), abs=0.001)
    assert (row["rdragh"], row["rdragh_std"]) == pytest.approx((101.54, 0.73), abs=0.1)
    assert row["ess"] > 1000
    assert result.samples().mean("omegam") == pytest.approx(row["omegam"], abs=0.001)
    copy = pickle.loads(pickle.dumps(result))
    assert copy == result and copy.table() == [row]
    with pytest.raises(InputError, match="no runs behind it"):
        copy.samples()


@pytest.mark.parametrize(("end", "cut"), [(0.16, True), (0.3, False)])
def test_a_table_says_when_a_prior_of_the_baseline_cuts_the_posterior(end, cut):
    """The ladder's H0 of 73.6 and Ωm of 0.33 put ω_c at 0.157."""
    catalog = {
        "sectors": {},
        "likelihood": {},
        "datasets": {"ladder": "PantheonPlusSH0ES"},
        "params": {"ombh2": 0.0223, "omch2": {"prior": {"min": 0.05, "max": end}}},
    }
    table = cobaya_sectors.run(catalog).table()
    assert ("prior cuts off omch2" in " ".join(repr(table).split())) == cut
    assert (abs(table[0]["omegam"] - 0.332) > 0.005) == cut


def test_a_boltzmann_codes_few_draws_are_filled_up_from_its_twin():
    catalog = {"base": "compressed", "sectors": {}, "datasets": {}, "seeds": [1]}
    [exact] = cobaya_sectors.run(catalog).table()
    result = cobaya_sectors.run(
        catalog | {"engine": "camb", "sampler": {"Evidence": {"precision": 0.1}}}, workers=1
    )
    [row] = result.table()
    assert result.datasets["default"].elements["baseline"].runs[0].ess < 300 < 1000 < row["ess"]
    for key in ("H0_low95", "H0_high95"):
        assert row[key] == pytest.approx(exact[key], abs=0.25 * exact["H0_std"])
    assert row["chi2"] == pytest.approx(exact["chi2"], abs=0.1)


def test_few_draws_are_filled_up_from_the_code_where_the_twin_lacks_a_parameter():
    catalog = {"base": "compressed", "sectors": {}, "datasets": {}, "seeds": [1], "engine": "camb"}
    catalog |= {"params": {"kd": None}, "sampler": {"Evidence": {"precision": 0.1}}}
    result = cobaya_sectors.run(catalog, workers=1)
    [row] = result.table()
    assert result.datasets["default"].elements["baseline"].runs[0].ess < 300 < 500 < row["ess"]
    # Planck 2018 has a damping wavenumber of 0.1409 ± 0.0003 per Mpc.
    assert row["kd"] == pytest.approx(0.1409, abs=0.001)


@pytest.mark.parametrize("release", ["format_1", "format_2"])
def test_folders_of_earlier_releases_open(release):
    result = cobaya_sectors.load(TESTS / "formats" / release)
    assert result.bayes_factors()[0]["lnB"] is not None
    assert "<table>" in result._repr_html_()


def test_the_notebook_runs(tmp_path):
    notebook = nbformat.read(TESTS.parent / "docs/examples/tour.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", [])]
    assert not [each.text for each in outputs if each.get("name") == "stderr"]
    shown = [each.get("data", {}) for each in outputs]
    assert sum("<svg" in each.get("image/svg+xml", "") for each in shown) == 3
    assert sum("<table" in each.get("text/html", "") for each in shown) == 5


def test_other_samplers_runs_get_intervals_of_their_own_parameters(tmp_path):
    for name in ("off", "on"):
        for path in (TESTS / "readers/fixtures/polychord").glob("done.*"):
            shutil.copy(path, tmp_path / f"{name}{path.suffix}")
    (manifest := tmp_path / "runs.csv").write_text("element,pattern,root\na,0,off\nb,1,on\n")
    result = cobaya_sectors.load(manifest)
    rows = result.table()
    name = result.samples("a").getParamNames().list()[0]
    assert rows[0][name] == pytest.approx(result.datasets["default"].parameters[name].mean)
    assert rows[0]["chi2"] is None and rows[0]["D_KL"] > 0
    assert f" {name} " in repr(rows) and "Too few samples" in repr(rows)
