"""Tensions against closed forms, quadrature, anesthetic and a published figure."""

import json
import math
from io import StringIO

import numpy as np
import pytest
from rich.console import Console
from scipy import stats

from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.checks.tension.run import tension
from cobaya_sectors.checks.tension.statistics import GroupFit, Tensions, compare, n_sigma
from cobaya_sectors.cli import main
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.files.yaml import dump_yaml
from cobaya_sectors.report.saved import Saved
from cobaya_sectors.report.sections.tension import print_tensions
from cobaya_sectors.report.write import sections_of

SMALL = {"base": "compressed", "sectors": {"rd": ["ruler"]}, "datasets": None}
SPECTRA = {"sectors": {"rd": ["ruler"]}, "datasets": None}


def measured(mean, error):
    return {"class": "Constraints", "mean": mean, "error": error}


# Both measure H0 and omch2, 2σ apart in each. Only one measures ombh2.
GAUSSIANS = SMALL | {
    "likelihood": {
        "near": measured({"H0": 72, "omch2": 0.12}, {"H0": 1.6, "omch2": 0.003}),
        "far": measured(
            {"H0": 68, "omch2": 0.13, "ombh2": 0.022}, {"H0": 1.2, "omch2": 0.004, "ombh2": 2e-4}
        ),
    },
    "sectors": {"E": ["wcdm"]},
}


def agrees(pair, **expected):
    return all(abs(pair[key] - value) < 3 * pair[f"{key}_err"] for key, value in expected.items())


def test_gaussians_have_the_closed_form_under_a_model_that_neither_sees():
    lnR = math.log(40 * 0.08 / (2 * math.pi * 2 * 0.005)) - 4
    sigma = stats.norm.isf(stats.chi2.sf(8, 2) / 2)
    baseline, wcdm = tension(GAUSSIANS).pairs
    for pair in (baseline, wcdm):
        assert (pair.a, pair.b, pair.status) == ("near", "far", "resolved")
        assert agrees(pair, lnR=lnR, lnS=1 - 4, d=2, n_sigma=sigma)
        assert pair.n_sigma_err < 0.05


def test_desi_against_dovekie_is_that_of_a_quadrature_and_near_the_published():
    catalog = SMALL | {"likelihood": {"DESIBAO": {"variables": "linear"}, "DESDovekie": None}}
    [pair] = tension(catalog, element="baseline").pairs
    read = Catalog.read(catalog)
    problem = Problem.of(build_model(read.model_input("default", read.elements[0])))
    edges = [np.linspace(50, 90, 161), np.linspace(0.019, 0.025, 5), np.linspace(0.08, 0.16, 81)]
    grid = np.meshgrid(*((each[1:] + each[:-1]) / 2 for each in edges))
    bao, supernovae = problem.evaluate(np.reshape(grid, (3, -1)).T).columns[:, -2:].T

    def figures(lnL):
        weights = np.exp(lnL - lnL.max())
        mean = np.average(lnL, weights=weights)
        variance = np.average((lnL - mean) ** 2, weights=weights)
        return np.array([lnL.max() + np.log(weights.mean()), mean, -2 * variance])

    lnR, lnS, d = figures(bao + supernovae) - figures(bao) - figures(supernovae)
    assert agrees(pair, lnR=lnR, lnS=lnS, d=d, n_sigma=n_sigma(lnS, d))
    # Ong, Yallup & Handley (arXiv:2603.05472) find 1.96 ± 0.04 by nested sampling.
    assert abs(pair.n_sigma - 1.96) < 2.5 * math.hypot(pair.n_sigma_err, 0.04)


def fit(lnZ, mean_lnL, d_G, **rest):
    errors = {"lnZ_err": 0.01, "mean_lnL_err": 0.02, "d_G_err": 0.05}
    blank = {"shared_errors": {}, "priors": {}, "likelihoods": {}, "warnings": [], "unresolved": []}
    return GroupFit(lnZ=lnZ, mean_lnL=mean_lnL, d_G=d_G, **errors, **blank | rest)


def test_the_statistics_are_anesthetics():
    anesthetic = pytest.importorskip("anesthetic.tension")
    from anesthetic.samples import Samples

    rows = [(-20.0, -9.5, 4.2), (-8.0, -2.0, 3.1), (-9.0, -3.0, 2.6)]
    columns = ["logZ", "logL_P", "d_G"]
    theirs = anesthetic.tension_stats(*(Samples([row], columns=columns) for row in rows))
    ours = compare("", "", "a", "b", [fit(*row) for row in rows])
    for key, name in {"lnR": "logR", "lnS": "logS", "d": "d_G", "n_sigma": "sigma"}.items():
        assert ours[key] == pytest.approx(theirs[name].iloc[0])


def test_extreme_suspiciousness():
    assert n_sigma(5, 1) == 0
    assert n_sigma((1 - 100**2) / 2, 1) == pytest.approx(100, abs=1e-3)


def test_what_cannot_be_computed_has_a_reason_and_no_number():
    whole, half = fit(-20, -9, 4), fit(-8, -2, 3)
    cases = {
        "refused": [whole, half, "It cannot be built."],
        "unresolved": [whole, half, fit(-8, -2, 3, unresolved=["It is at the edge."])],
    }
    for status, fits in cases.items():
        pair = compare("", "", "a", "b", fits)
        assert (pair.status, pair.lnR, pair.n_sigma) == (status, None, None)
        assert pair.reasons[0].startswith("b alone: It ")
    apart = compare("", "", "a", "b", [fit(-16, -4, 6), half, half])
    assert (apart.lnR, apart.n_sigma) == (0, None) and "no direction" in apart.reasons[0]
    doubted = compare("", "", "a", "b", [whole, half, fit(-8, -2, 3, warnings=["Heavy."])])
    assert doubted.status == "imprecise" and doubted.n_sigma > 0


def test_an_emulators_error_counts_only_as_far_as_it_does_not_cancel():
    fits = [fit(-20, -9, 4, shared_errors={"e": [0.8, 0.4]}), fit(-8, -2, 3)]
    pair = compare("", "", "a", "b", [*fits, fit(-8, -2, 3, shared_errors={"e": [0.5, 0.0]})])
    assert pair.lnR_err == pytest.approx(0.5, abs=1e-3)


@pytest.fixture
def few_draws(monkeypatch):
    monkeypatch.setattr("cobaya_sectors.checks.tension.fits._CALLS", 0)


def test_lensing_stays_with_the_spectra_that_correct_it(few_draws):
    # The half without spectra has no τ, so it must do without what the catalog says of it.
    params = {"tau": {"prior": {"min": 0.02, "max": 0.1}}, "z": {"derived": "lambda tau: 1 / tau"}}
    catalog = SPECTRA | {"params": params}
    [pair] = tension(catalog, element="baseline").pairs
    assert (pair.a, pair.b, pair.status) == ("DESIBAO", "Planck2018+CMBLensing", "resolved")
    [pair] = tension(catalog, between=("planck2018", "CMBLensing"), element="baseline").pairs
    assert (pair.status, pair.lnR) == ("refused", None)
    assert "CMBLensing is another likelihood" in pair.reasons[0]


def test_a_prior_that_ties_the_groups_together_is_refused(few_draws):
    catalog = SPECTRA | {"prior": {"tied": "lambda H0, ns: np.where(H0 < 90 * ns, 0, -np.inf)"}}
    [pair] = tension(catalog, between=("BAO", "Planck2018"), element="baseline").pairs
    assert pair.status == "refused" and "prior of H0, ns" in pair.reasons[0]


def test_a_cross_covariance_keeps_its_likelihoods_together(tmp_path, few_draws):
    (path := tmp_path / "cross.txt").write_text("row column value\n1 1 0.5\n")
    tied = {"correlated_with": "far", "cross_covariance_file": str(path)}
    own = GAUSSIANS["likelihood"]
    catalog = GAUSSIANS | {"likelihood": own | {"near": own["near"] | tied, "DESIBAO": None}}
    [pair] = tension(catalog, element="baseline").pairs
    assert (pair.a, pair.b) == ("near+far", "DESIBAO")
    with pytest.raises(InputError, match="near has a cross-covariance with far"):
        tension(catalog, between=("near", "far"))


def test_fits_are_shared_saved_and_tied_to_their_catalog(tmp_path, few_draws):
    catalog = {"base": "compressed", "sectors": {"SN": ["low_z"]}}
    found = tension(catalog, tmp_path)
    assert len(found.pairs) == 3 * 3 * 2 and Tensions.read(tmp_path) == found
    # Three without supernovae, and three for each compilation and element with them.
    saved = sorted((tmp_path / "tension").iterdir())
    assert len(saved) == 3 + 3 * 3 * 2
    for path in saved:
        content = json.loads(path.read_text())
        path.write_text(json.dumps(content | {"lnZ": content["lnZ"] + 1}))
    again = tension(catalog, tmp_path, between=("BAO", ["Union3"]), element=["LOW_Z"])
    [before] = [p for p in found.pairs if (p.a, p.b, p.element) == ("DESIBAO", "Union3", "low_z")]
    assert [pair.lnR for pair in again.pairs] == [pytest.approx(before.lnR - 1)]
    with pytest.raises(InputError, match="holds another run"):
        tension(SMALL, tmp_path)
    tension(SMALL, tmp_path, element="baseline", force=True)
    assert len([*(tmp_path / "tension").iterdir()]) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"between": ("DESI", "CMB")}, "between.*DESI"),
        ({"between": ("BAO+CMB", "CompressedCMB")}, "CompressedCMB is in both"),
        ({"between": "BAO"}, "two groups"),
        ({"element": "rular"}, "rular"),
    ],
)
def test_bad_choices_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        tension(SMALL, **options)


def test_the_terminal_has_at_most_30_lines_however_much_there_is():
    half = fit(-8, -2, 3, warnings=["A long doubt. " * 30])
    pairs = [
        compare("set", "+".join(["model"] * 9) + str(i), "A" * 50, f"[B{k}]", [half, half, half])
        for k in range(20)
        for i in range(50)
    ]
    console = Console(file=StringIO(), width=80)
    print_tensions(Tensions(format=1, version="", pairs=pairs, forecast="FORECAST"), console)
    lines = console.file.getvalue().splitlines()
    # The command adds one.
    assert len(lines) < 30 and max(map(len, lines)) <= 80
    assert lines[0] == "FORECAST" and "has the rest" in lines[-1]


def test_the_terminal_keeps_the_largest_tensions():
    half = fit(-8, -2, 3)
    pairs = [
        compare("set", element, "A", f"B{k}", [fit(-20, -4 - k, 4), half, half])
        for k in range(10)
        for element in ("baseline", "cpl")
    ]
    console = Console(file=StringIO(), width=80)
    print_tensions(Tensions(format=1, version="", pairs=pairs), console)
    printed = console.file.getvalue()
    assert "7 of 10" in printed and "1 A vs B9" in printed and "B2" not in printed


def test_groups_are_not_fitted_together_if_one_fails_alone(tmp_path, few_draws):
    catalog = {"sectors": {"E": ["cpl"]}, "likelihood": ["DESIBAO", "Planck2018"], "seeds": [1]}
    [pair] = tension(catalog | {"datasets": None}, tmp_path, element="cpl").pairs
    assert pair.status == "unresolved" and pair.reasons[0].startswith("Planck2018 alone")
    assert len([*(tmp_path / "tension").iterdir()]) == 2


def test_the_command_adds_to_a_run_and_its_report(tmp_path, capsys, few_draws):
    (path := tmp_path / "mine.yaml").write_text(dump_yaml(SMALL | {"forecast": "ruler"}))
    common = [str(path), "-o", str(folder := tmp_path / "out"), "-q"]
    assert main(["run", *common, "--no-report"]) == 0
    assert "Tensions" not in sections_of(Saved(folder))
    assert capsys.readouterr().out.startswith("FORECAST")
    assert main(["tension", *common, "--between", "BAO", "CMB"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("FORECAST") and "1 DESIBAO vs CompressedCMB" in printed
    baseline, ruler = Tensions.read(folder).pairs
    assert ruler.lnS > baseline.lnS
    table = sections_of(Saved(folder))["Tensions"][1]
    assert [row[0] for row in table.rows] == ["baseline", "ruler"]
    assert table.rows[0][1].value == baseline.n_sigma
