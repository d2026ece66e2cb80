"""Every kind of model against every likelihood and engine, as built in and as a user writes it."""

from importlib import import_module
from pkgutil import iter_modules
from typing import ClassVar

import numpy as np
import pytest
from engine_tools import CODES, ISITGR, asking, logs_at, model_on
from inputs import OURS

from cobaya_sectors import likelihoods
from cobaya_sectors.blocks.bao_outlier import OutlyingTracer
from cobaya_sectors.blocks.supernova_compilation import LOW_Z_EDGE, LOW_Z_OFFSET
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.kit import OwnData
from cobaya_sectors.physics.cmb.anomalies import DepthOffset, PeakSmoothing
from cobaya_sectors.physics.effects import PREDICTED, Effect
from cobaya_sectors.physics.engines import EngineChange
from cobaya_sectors.physics.gravity import ModifiedGravity
from cobaya_sectors.physics.interaction import Interaction
from cobaya_sectors.physics.neutrinos import ExtraRadiation
from cobaya_sectors.physics.propagation import ModifiedPropagation
from cobaya_sectors.sectors.registry import MODELS, make_model
from cobaya_sectors.theory.compatibility import require_compatible
from cobaya_sectors.theory.engines import Engine
from cobaya_sectors.theory.likelihood import BlockLikelihood

BUILT_IN = {name: kind() for name, kind in MODELS.items()}


class Species(ExtraRadiation):
    def extra_species(self, params):
        return params["nnu"] - 3.044


class Electron(EngineChange):
    engines = ("classy",)

    def engine_arguments(self, engine, params):
        changing = {"varying_fundamental_constants": "instantaneous"}
        return changing | {"varying_transition_redshift": 50, "varying_me": params["me_ratio"]}


class Masses(EngineChange):
    engines = ("camb", "classy")

    def engine_arguments(self, engine, params):
        return {"mnu": params["mnu"], "num_massive_neutrinos": 3}


class Axion(EngineChange):
    engines = ("camb",)

    def engine_arguments(self, engine, params):
        field = {"dark_energy_model": "EarlyQuintessence", "n": 3, "use_zc": True}
        return (
            field | {"zc": 10 ** params["log10_zc"]} | {k: params[k] for k in ("fde_zc", "theta_i")}
        )


class Slip(EngineChange, ModifiedGravity):
    engines = ("builtin", "isitgr")

    def mu_and_sigma(self, z, cosmology):
        share = cosmology.dark_energy_share(z)
        return [1 + cosmology.params[name][:, None] * share for name in ("mu0", "sigma0")]

    def engine_arguments(self, engine, params):
        return {"MG_parameterization": "muSigma", "mu0": params["mu0"], "Sigma0": params["sigma0"]}


class Growing(ModifiedGravity):
    def mu_and_sigma(self, z, cosmology):
        return BUILT_IN["growth_modes"].mu_and_sigma(z, cosmology)


class Leaking(ModifiedPropagation):
    def log_distance_ratio(self, z, params):
        xi = params["Xi0"][:, None]
        return np.log(xi + (1 - xi) / (1 + z) ** 1.9)


class Friction(ModifiedPropagation):
    def log_distance_ratio(self, z, params):
        return BUILT_IN["friction_modes"].log_distance_ratio(z, params)


class Decaying(Interaction):
    def rho_de(self, z, xi_de):
        return (1 + z) ** xi_de

    def matter_share(self, params):
        return params["xi_de"] / 3


class Offset(DepthOffset):
    def depth_offset(self, params):
        return params["delta_tau"]


class Smoothing(PeakSmoothing):
    def smoothing(self, params):
        return params["Alens"]


class Outlier(OutlyingTracer):
    def error_factor(self):
        return 3


def cosines(z, s_E_1, s_E_2, s_E_3):
    phase = np.pi * np.minimum(np.log1p(z) / np.log(3.5), 1)
    return -1 + sum(
        (a * s_E_1 + b * s_E_2 + c * s_E_3) * np.sqrt(2) * np.cos((k + 0.5) * phase)
        for k, (a, b, c) in enumerate(BUILT_IN["w_modes"].modes)
    )


def smooth(z, ln_dw, u_E_1, u_E_2, u_E_3, u_E_4, u_E_5, u_E_6, u_E_7, u_E_8):
    phase = np.pi * np.minimum(np.log1p(z) / np.log(3.5), 1)
    units = enumerate([u_E_1, u_E_2, u_E_3, u_E_4, u_E_5, u_E_6, u_E_7, u_E_8])
    return -1 + np.exp(ln_dw) / 2 * sum(u * np.cos((k + 0.5) * phase) for k, u in units)


# The same physics as each built-in model, under the same parameters' names.
TWINS = {
    "w_modes": {"w": cosines},
    "w_smooth": {"w": smooth},
    "cpl": {"w": "lambda z, w, wa: w + wa * z / (1 + z)"},
    "wcdm": {"rho_de": "lambda z, w: (1 + z) ** (3 + 3 * w)"},
    "curvature": {"curvature": "lambda omk: omk"},
    "ruler": {"ruler": lambda s_rd_1: np.exp(BUILT_IN["ruler"].modes[0, 0] * s_rd_1)},
    "drag": {"drag": lambda s_rd_1: np.exp(BUILT_IN["drag"].modes[0, 0] * s_rd_1)},
    "neff": {"class": Species},
    "electron_mass": {"class": Electron},
    "ede": {"class": Axion},
    "mnu": {"class": Masses},
    "interacting": {"class": Decaying},
    "tau_offset": {"class": Offset},
    "lensing_smoothing": {"class": Smoothing},
    "bao_outlier": {"class": Outlier},
    "low_z": {"templates": lambda z: LOW_Z_OFFSET * (z < LOW_Z_EDGE)},
    "sn_evolution": {"templates": "lambda z: 0.1 * np.log2(1 + z)"},
    "mu_sigma": {"class": Slip},
    "growth_modes": {"class": Growing},
    "xi": {"class": Leaking},
    "friction_modes": {"class": Friction},
}
ENGINES = {"builtin": "builtin", "camb": "camb", "classy": "classy", "isitgr": ISITGR}
# Written from the physics, and not from the package's lists. All else must run.
EARLY, GRAVITY = {"neff", "electron_mass", "ede"}, {"mu_sigma", "growth_modes"}
# These run on the builtin engine as learned from their codes. Their twins need the codes.
LEARNED = {"mnu", "ede", "electron_mass"}
BEYOND_ENGINE = {
    "builtin": set(),
    "camb": {"electron_mass", "interacting", *GRAVITY},
    "classy": {"ede", "interacting", *GRAVITY},
    "isitgr": {"electron_mass", "interacting", "growth_modes"},
}
# Only the full spectra see these.
OF_SPECTRA = {"tau_offset", "lensing_smoothing"}
OF_SURVEYS = {"survey_modes", "survey_trends", "survey_offsets"}
# On any engine, and on the builtin one too.
BEYOND_DATA = {
    "CompressedCMB": (EARLY, set()),
    "CompressedCMB planck_2018": (EARLY | GRAVITY | {"interacting"}, set()),
    "CompressedCMB act_dr6": (EARLY | GRAVITY | {"interacting"}, set()),
    **dict.fromkeys(("Planck2018", "ACTDR6"), ((), {"interacting"})),
    **dict.fromkeys(("Growth", "CMBLensing"), ((), {"interacting"})),
    "KiDSLegacy": ((), {"interacting"}),
    "DESY6BAO": ({"bao_outlier"}, set()),
    "another package's supernovae": ({"low_z", "sn_evolution", *OF_SURVEYS}, set()),
}


def point_of(name):
    """One step from the baseline in each parameter."""
    entries = BUILT_IN[name].parameters().items()
    return {key: entry["ref"]["loc"] + entry["proposal"] for key, entry in entries}


def twin_of(name):
    return TWINS[name] | {"sector": BUILT_IN[name].sector, "params": point_of(name)}


@pytest.fixture(scope="module")
def every_likelihood():
    """Not started, so that none reads its data."""
    modules = [import_module(each.name) for each in iter_modules(likelihoods.__path__, OURS)]
    kinds = {
        name: kind
        for module in modules
        for name, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, BlockLikelihood)
        if kind.__module__ == module.__name__
    }
    foreign = asking()["asking"]["external"]
    entries = {name: (kind, {}) for name, kind in kinds.items()} | {
        "CompressedCMB planck_2018": (kinds["CompressedCMB"], {"release": "planck_2018"}),
        "CompressedCMB act_dr6": (kinds["CompressedCMB"], {"release": "act_dr6"}),
        "a user's": (OwnData, {}),
        "another package's": (foreign, {}),
        "another package's supernovae": (foreign, {"type": "SN"}),
    }
    assert BEYOND_DATA.keys() < entries.keys()
    return {name: kind(options, initialize=False) for name, (kind, options) in entries.items()}


def refusal(models, data, engine):
    try:
        require_compatible(models, data, Engine.read(engine, "engine"))
    except InputError as error:
        return str(error)
    return None


def test_every_built_in_model_has_a_twin():
    # Their templates are each survey's own, which no function of z gives.
    assert MODELS.keys() - TWINS.keys() == OF_SURVEYS


@pytest.mark.parametrize("name", MODELS)
def test_a_model_and_its_twin_are_refused_alike(name, every_likelihood):
    twins = [make_model("twin", twin_of(name), "test")] if name in TWINS else []
    for engine, option in ENGINES.items():
        for label, likelihood in every_likelihood.items():
            anywhere, on_builtin = BEYOND_DATA.get(label, ((), ()))
            beyond = {
                *BEYOND_ENGINE[engine],
                *anywhere,
                *(on_builtin if engine == "builtin" else ()),
            }
            ours, *theirs = (
                refusal([m], {label: likelihood}, option) for m in (BUILT_IN[name], *twins)
            )
            assert (ours is not None) == (name in beyond), (engine, label, ours)
            # The same cause, in the same words up to the model's name.
            for each in theirs * (engine != "builtin" or name not in LEARNED):
                assert (each or "").partition("twin")[0] == (ours or "").partition(name)[0]


def logs_of_both(name, engine, data, **blocks):
    params = {f"A_{BUILT_IN[name].sector}": 1, **point_of(name), **blocks.pop("params", {})}
    data = {OURS + each: None for each in data}
    return [
        logs_at(model_on(engine, params, models, data, **blocks))
        for models in (name, {"twin": twin_of(name)})
    ]


# A twin has other nodes in z, good to 1e-6 in distances, at a point some 10σ from the data.
SAME = {"abs": 5e-3}
PRIMORDIAL = {"logA": 3.045, "ns": 0.967}


@pytest.mark.parametrize("engine", ["builtin", *CODES])
@pytest.mark.parametrize("name", [each for each in TWINS if each not in OF_SPECTRA])
def test_a_model_and_its_twin_give_the_same_likelihood_or_refusal(name, engine):
    data, params = ["DESIBAO", "PantheonPlus", "Sirens"], {}
    if name not in EARLY:
        data.append("CompressedCMB")
    if name in GRAVITY or (name not in {*EARLY, "interacting"} and engine == "builtin"):
        data, params = [*data, "Growth", "CMBLensing"], PRIMORDIAL
    if name in BEYOND_ENGINE[engine]:
        on = {f"A_{BUILT_IN[name].sector}": 1, **point_of(name), **params}
        for models in (name, {"twin": twin_of(name)}):
            with pytest.raises(InputError, match=f"{engine} cannot run the model"):
                model_on(engine, on, models, {OURS + each: None for each in data})
        return
    if engine == "builtin" and name in LEARNED:
        with pytest.raises(InputError, match="builtin cannot run the model twin"):
            logs_of_both(name, engine, data, params=params)
        return
    ours, theirs = logs_of_both(name, engine, data, params=params)
    assert np.isfinite(ours).all()
    assert theirs == pytest.approx(ours, **SAME)


@pytest.mark.parametrize(
    "name",
    [each for each in TWINS if each not in {*GRAVITY, *LEARNED, "interacting"}],
)
def test_so_do_they_on_the_emulated_spectra(name, packages_path):
    data = {
        OURS + "Planck2018": {"low_ell_tt": False},
        OURS + "DESIBAO": None,
        OURS + "Union3": None,
        OURS + "Sirens": None,
    }
    params = {f"A_{BUILT_IN[name].sector}": 1, "tau": 0.055, "A_planck": 1} | PRIMORDIAL
    ours, theirs = (
        logs_at(
            model_on("builtin", params | point_of(name), each, data, packages_path=packages_path)
        )
        for each in (name, {"twin": twin_of(name)})
    )
    assert theirs == pytest.approx(ours, **SAME)


def test_a_users_radiation_is_refused_on_the_compressed_cmb():
    with pytest.raises(InputError, match=r"CompressedCMB assumes standard.*is extra radiation"):
        model_on("builtin", {"A_rd": 1}, {"twin": twin_of("neff")})


def test_a_new_effect_is_refused_until_a_list_names_it(every_likelihood, monkeypatch):
    assert set(PREDICTED) == set(Effect), "vouch for the new effect, or expect its refusal here"
    monkeypatch.setattr("cobaya_sectors.theory.compatibility.PREDICTED", ~Effect.CURVATURE)
    for label in ("DESIBAO", "a user's", "another package's"):
        found = refusal([BUILT_IN["curvature"]], {label: every_likelihood[label]}, "builtin")
        assert "was not written for such physics" in found


def handing(sector, keywords, **more):
    class Handing(EngineChange):
        engines: ClassVar = ["camb"]

        def engine_arguments(self, engine, params):
            return keywords

    return {"mine": {"class": Handing, "sector": sector, **more}}


@pytest.mark.parametrize(
    ("sector", "keywords", "more", "message"),
    [
        ("E", {"w": -0.9, "nnu": 3.044, "omk": 0}, {}, None),
        ("E", {"mnu": 0.3}, {"effects": "neutrino_mass"}, None),
        ("E", {"w": -0.9, "nnu": 3.5}, {}, "whose effect is extra radiation"),
        ("E", {"nnu": 3.5}, {"effects": Effect.DARK_ENERGY}, "whose effect is extra radiation"),
        ("rd", {"bbn_predictor": "x"}, {}, "declares no `effects` and so may be early dark"),
        ("rd", {}, {"effects": ["recombination"]}, "whose effect is a change of recombination"),
        ("E", {}, {"effects": ["radiation"]}, "effects changes the sector rd, which it does not"),
        ("rd", {}, {"effects": "recombinaton"}, "Did you mean 'recombination'"),
    ],
)
def test_what_is_handed_to_a_code_counts_declared_or_not(sector, keywords, more, message):
    arguments = "camb", {f"A_{sector}": 1}, handing(sector, keywords, **more)
    if message is None:
        assert np.isfinite(logs_at(model_on(*arguments))).all()
    else:
        with pytest.raises(InputError, match=message):
            model_on(*arguments)


def test_isitgr_refuses_any_dark_energy_beside_modified_gravity():
    handed = make_model("mine", handing("E", {"w": -0.8})["mine"], "test")
    for model in (BUILT_IN["wcdm"], make_model("twin", twin_of("wcdm"), "test"), handed):
        assert refusal([model], {}, ISITGR) is None
        assert "with pert on" in refusal([model, BUILT_IN["mu_sigma"]], {}, ISITGR)
    assert refusal([BUILT_IN["curvature"], BUILT_IN["mu_sigma"]], {}, ISITGR) is None


def test_curvature_that_is_handed_to_camb_needs_the_same_accuracy(packages_path, monkeypatch):
    monkeypatch.setattr("camb.__version__", "2.0.5")
    data = {OURS + "Planck2018": {"low_ell_tt": False}}
    flat, curved = (
        model_on("camb", {"A_E": 1}, handing("E", keywords), data, packages_path=packages_path)
        for keywords in ({"w": -0.9}, {"omk": 0.01})
    )
    Problem.of(flat)
    with pytest.raises(InputError, match="ln B for curvature"):
        Problem.of(curved)


def test_early_dark_energy_is_not_blamed_on_a_sector_that_it_declares():
    entry = {"sectors": ["E", "rd"], "params": {"f": [0, 0.1]}, "drag": "lambda f: 1 + f"}
    entry["rho_de"] = "lambda z, f: 1 + f * (1 + z) ** 3 / (1 + (z / 5000) ** 2)"
    with pytest.raises(InputError, match="is early dark energy") as refused:
        model_on("builtin", {"A_E": 1, "A_rd": 1}, {"mine": entry})
    assert "sector" not in str(refused.value)
