"""Stock inputs become catalogs that build, keep their priors, and account for every entry."""

import re

import numpy as np
import pytest
from cobaya.cosmo_input import create_input
from cobaya.input import update_info
from cobaya.yaml import yaml_dump

import cobaya_sectors
from cobaya_sectors import import_input
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.importing.changes import Kind
from cobaya_sectors.cli import main
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.sectors.registry import MODELS

DESI = "desi_y3_cosmo_bindings.cobaya_likelihoods"


def flat(low, high, **more):
    return {"prior": {"min": low, "max": high}, **more}


# As DESI fits its BAO alone.
BAO_ALONE = {
    "theory": {"camb": {"extra_args": {"num_massive_neutrinos": 1, "dark_energy_model": "ppf"}}},
    "likelihood": {f"{DESI}.bao_likelihoods_v1p2.desi_bao_all": None},
    "params": {
        "H0": 68.0,
        "ombh2": 0.0222,
        "omm": flat(0.01, 0.99, drop=True),
        "omch2": {"value": "lambda omm, mnu, ombh2, H0: omm*(H0/100)**2 - mnu / 93.14 - ombh2"},
        "hrdrag": flat(10, 1000),
        "rdrag": {"value": "lambda hrdrag, H0: 100 * hrdrag / H0"},
        "mnu": 0.06,
        "tau": 0.0544,
        "omk": {"value": 0.0},
        "wa": {"value": 0.0},
        "w": flat(-3, 1),
        "omegam": None,
    },
}


def generated(code, **choices):
    preset = {"preset": f"planck_2018_{code}", "dark_energy": "de_w_wa", "like_bao": "BAO_desi_dr2"}
    return create_input(**preset | choices)


def model_of(imported):
    catalog = Catalog.read(imported.catalog)
    return build_model(catalog.model_input("default", catalog.elements[-1]))


def told(imported, kind):
    return [change.what for change in imported.changes if change.kind == kind]


def require_all_listed(given, imported):
    """Each entry of the input is named in the list, under its own name or as we spell it."""
    listed = " ".join(f"{change.what} {change.effect}" for change in imported.changes)
    names = [
        key for block in ("theory", "likelihood", "params", "prior") for key in given.get(block, ())
    ]
    names += [key for code in given["theory"].values() for key in code.get("extra_args") or ()]
    names += given.keys() - {"theory", "likelihood", "params", "prior"}
    assert not [name for name in names if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", listed)]


@pytest.mark.parametrize("code", ["camb", "classy"])
@pytest.mark.parametrize(
    "choices",
    [
        {"like_sn": "Union3", "like_H0": "Riess2020"},
        {"geometry": "omegak", "primordial": "SFSR_DESpriors"},
        {"matter": "Omegab, Omegam", "hubble": "H"},
        {"neutrinos": "varying_Neff", "like_cmb": "planck_NPIPE_CamSpec", "dark_energy": "de_w"},
        {"primordial": "SFSR_t_nrun", "like_cmb": "planck_2018_bk18", "like_des": "des_y1_shear"},
    ],
    ids=lambda choices: next(iter(choices.values())),
)
def test_cobayas_generated_inputs(code, choices):
    given = generated(code, **choices)
    if "neutrinos" in choices:
        del given["likelihood"]["planckpr4lensing"]
    imported = import_input(given)
    assert imported.runs, imported.lines()
    require_all_listed(given, imported)
    left_out = {"bicep_keck_2018", "des_y1.shear", "r", "nrun"} if "like_des" in choices else set()
    assert {what for what in told(imported, Kind.LEFT_OUT) if "=" not in what} == left_out


def test_camb_and_class_inputs_give_the_same_model():
    choices = {"geometry": "omegak", "matter": "Omegab, Omegam", "hubble": "H"}
    camb, classy = (
        model_of(import_input(generated(code, **choices))) for code in ("camb", "classy")
    )
    point = {"H0": 68, "omegab": 0.048, "omegam": 0.305, "logA": 3.05, "ns": 0.965, "tau": 0.055}
    point |= {"w": -0.9, "wa": -0.3, "omk": 0.001, "A_planck": 1}
    assert camb.logprior(point) == pytest.approx(classy.logprior(point))
    assert camb.logpost(point) == pytest.approx(classy.logpost(point)) and camb.logpost(point) > 0


def test_priors_are_kept_through_changes_of_variable():
    given = generated("classy", primordial="SFSR_DESpriors", neutrinos="varying_Neff", hubble="H")
    del given["likelihood"]["planck_2018_lensing.clik"], given["params"]["H0"]
    given["params"]["h"] = {"prior": {"dist": "norm", "loc": 0.7, "scale": 0.05}}
    given["params"]["N_ur"] = flat(1, 3)
    given["prior"] = {"low": "lambda h, N_ur: np.where(h < N_ur, 0, -np.inf)"}
    imported = import_input(given)
    params = imported.catalog["params"]
    assert params["H0"]["prior"] == {"dist": "norm", "loc": 70, "scale": 5}
    assert params["nnu"]["prior"] == {"min": 2.0132, "max": 4.0132}
    cut = eval(imported.catalog["prior"]["low"], {"np": np})
    assert (cut(H0=99, nnu=2.0132), cut(H0=101, nnu=2.0132)) == (0, -np.inf)
    model = model_of(imported)
    point = dict.fromkeys(model.prior.params, 1) | {"As_1e9": 2.1}
    assert model.parameterization.to_input(point)["logA"] == pytest.approx(np.log(21))


def test_what_changes_the_prior_is_said():
    imported = import_input(generated("camb"))
    effects = {what: effect for kind, what, effect in imported.changes if kind == Kind.REPLACED}
    assert "uniform on [20, 100]" in effects["theta_MC_100, cosmomc_theta"]
    # Lensing is fitted for 0.06 ≤ omch2 ≤ 0.2.
    assert effects["omch2"].endswith(f"by {np.log(0.989 / 0.14):.2f}.")
    assert not {"H0", "omch2"} & {*told(imported, Kind.KEPT)}
    assert "early_matter_domination" in told(imported, Kind.ADDED)


def test_an_updated_input_gives_the_catalog_of_the_input_itself():
    given = generated("camb", like_cmb="planck_NPIPE_CamSpec", like_sn="PantheonPlus")
    del given["likelihood"]["planckpr4lensing"]
    plain, updated = import_input(given), import_input(update_info(given))
    assert updated.runs and not told(updated, Kind.LEFT_OUT)
    assert updated.catalog["likelihood"] == plain.catalog["likelihood"]
    assert updated.catalog["params"].keys() - plain.catalog["params"].keys() == {"A_planck"}


def test_desis_fit_of_bao_alone_gives_its_published_values():
    imported = import_input(BAO_ALONE)
    require_all_listed(BAO_ALONE, imported)
    assert imported.catalog["sectors"] == {"E": ["wcdm"]} and not told(imported, Kind.LEFT_OUT)
    catalog = imported.catalog | {"seeds": [1], "pattern_prior": {"E": 0}}
    found = cobaya_sectors.run(catalog).datasets["default"].elements["baseline"].parameters
    # arXiv:2503.14738, to a tenth of their errors.
    assert found["omegam"].mean == pytest.approx(0.2975, abs=0.0009)
    assert found["hrdrag"].mean == pytest.approx(101.54, abs=0.07)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        ("cpl", {"w": -1, "wa": flat(-2, 1)}),
        ("wcdm", {"w": -0.9}),
        ("mnu", {"mnu": flat(0, 5)}),
        ("mnu", {"mnu": 0}),
        ("lensing_smoothing", {"Alens": flat(0, 10)}),
        (
            "ede",
            {
                "fde_zc": flat(0.001, 0.5),
                "theta_i": flat(0.1, 3.1),
                "log10z_c": flat(3, 4.3, drop=True),
                "zc": "lambda log10z_c: 10**log10z_c",
            },
        ),
    ],
)
def test_models_are_found_through_the_registry(model, params):
    given = generated("camb", dark_energy="lambda")
    given["params"] |= params
    imported = import_input(given)
    assert imported.catalog["sectors"] == {MODELS[model].sector: [model]}
    assert imported.runs and "engine" not in imported.catalog, imported.lines()


GAUSSIAN_TAU = {"dist": "norm", "loc": 0.0566, "scale": 0.0058}


@pytest.mark.parametrize(
    ("likelihood", "kept"),
    [
        ("lambda H0: -(H0 - 70)**2", set()),
        ("lambda sigma8: -(sigma8 - 0.8)**2", {"logA", "ns"}),
        ({"external": "lambda _self: 0", "requires": {"Cl": {"tt": 2000}}}, {"logA", "ns", "tau"}),
    ],
)
def test_a_kept_likelihood_keeps_the_parameters_that_it_reads(likelihood, kept):
    given = generated("camb") | {"likelihood": {"mine": likelihood}}
    given["params"]["tau"] = {"prior": GAUSSIAN_TAU}
    imported = import_input(given)
    params = imported.catalog["params"]
    assert imported.runs and params.keys() & {"logA", "ns", "tau"} == kept
    assert all(params[name]["prior"] == given["params"][name]["prior"] for name in kept)


def test_a_prior_that_stands_for_low_ell_polarisation_is_not_counted_beside_acts():
    given = generated("camb") | {"likelihood": {"act_dr6_cmbonly.ACTDR6CMBonly": None}}
    given["params"]["tau"] = {"prior": GAUSSIAN_TAU}
    given["prior"] = {"low_ell": "lambda tau: stats.norm.logpdf(tau, 0.0566, 0.0058)"}
    imported = import_input(given)
    assert {"tau", "low_ell"} <= {*told(imported, Kind.REPLACED)}
    model = model_of(imported)
    assert "low_ell" not in model.prior.external
    assert model.prior.pdf[model.prior.params.index("tau")].dist.name == "uniform"


def test_neutrinos_of_class_that_the_baseline_lacks_are_said():
    def imported(params=None, **settings):
        theory = {"classy": {"extra_args": settings}}
        return import_input(BAO_ALONE | {"theory": theory, "params": params})

    assert "CLASS has 4.057" in " ".join(imported(N_ncdm=1, m_ncdm=0.06).lines(200))
    three = imported(N_ncdm=3, N_ur=0.00441, m_ncdm="0.02,0.02,0.02")
    assert "N_ncdm = 3" in told(three, Kind.REPLACED)
    with pytest.raises(InputError, match="deg_ncdm: 3"):
        imported({"m": flat(0, 1, drop=True), "m_ncdm": "lambda m: f'{m},{m},{m}'"}, N_ncdm=3)


def test_desis_bbn_is_refused_beside_a_free_neff():
    given = generated("camb", neutrinos="varying_Neff")
    given["likelihood"] = {"bao.desi_dr2": None, f"{DESI}.bbn_likelihoods.schoneberg2024": None}
    imported = import_input(given)
    assert not imported.runs and "standard N_eff" in imported.changes[-1].effect


def test_sdss_growth_rates_are_left_out_before_anything_is_installed():
    imported = import_input(generated("camb", like_bao="BAO_planck_latest"))
    assert told(imported, Kind.LEFT_OUT) == [
        f"bao.sdss_dr16_baoplus_{tracer}" for tracer in ("lrg", "elg", "qso")
    ]


def test_likelihoods_that_are_not_the_stock_ones_stay():
    likelihood = {"bao.desi_dr2.desi_bao_lya": None, "bao.desi_dr2.desi_bao_qso": None}
    likelihood |= {"mine": "lambda a, H0: -(a - H0)**2"}
    given = BAO_ALONE | {
        "likelihood": likelihood,
        "params": BAO_ALONE["params"] | {"a": flat(60, 70)},
    }
    imported = import_input(given)
    assert imported.runs and {"mine", "a"} <= {*told(imported, Kind.KEPT)}
    excluded = imported.catalog["likelihood"]["DESIBAO"]["exclude"]
    assert excluded == ["BGS", "LRG1", "LRG2", "LRG3+ELG1", "ELG2"]
    other = import_input(given | {"likelihood": {"sn.pantheonplus": {"use_abs_mag": True}}})
    assert [*other.catalog["likelihood"]] == ["sn.pantheonplus"]


def test_the_command_writes_a_catalog_and_overwrites_nothing(tmp_path, capsys):
    given = BAO_ALONE | {"odd\nseeds: [7]": 1}
    (source := tmp_path / "input.yaml").write_text(yaml_dump(given))
    command = ["import", str(source), "-o", str(path := tmp_path / "catalog.yaml")]
    assert main(command) == 0 and "wcdm" in capsys.readouterr().out
    assert main(command[:2]) == 0 and capsys.readouterr().out == path.read_text()
    assert Catalog.read(path).plan.seeds == (1, 2, 3)
    path.write_text("seeds: [4]\n")
    assert main(command) == 1 and path.read_text() == "seeds: [4]\n"
    assert main([*command[:3], str(source), "--force"]) == 1
    assert main([*command, "--force"]) == 0
    source.write_text(yaml_dump(BAO_ALONE | {"likelihood": {"nowhere.Mine": None}}))
    assert main(command[:2]) == 3 and Kind.UNSOLVED in capsys.readouterr().out


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sectors": {"E": "cpl"}}, "no Cobaya input"),
        (BAO_ALONE | {"likelihood": {"des_y1.joint": None}}, "can feed none"),
        (BAO_ALONE | {"params": ["H0"]}, "params must hold"),
        (BAO_ALONE | {"params": {"H0": "lambda x y"}}, "not a number or a Python function"),
    ],
)
def test_bad_inputs_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        import_input(given)
