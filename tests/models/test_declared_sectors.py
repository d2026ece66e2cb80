"""Sectors that a catalog declares, one language for all models, and whose names bind what."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from cobaya.model import get_model

import cobaya_sectors
from cobaya_sectors import InputError, SectorModel
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.physics.engines import EngineChange
from cobaya_sectors.physics.learned import ShipsLearned
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology
from cobaya_sectors.sectors.registry import MODELS, make_model

BENT = {"sector": "K", "params": {"omk": [-0.1, 0.1]}, "curvature": "lambda omk: omk"}
DECLARE = {"K": {"title": "spatial <curvature>", "effects": ["curvature"]}}
SMALL = {"base": "compressed", "datasets": {"union3": "Union3"}, "seeds": [1]}
CATALOG = SMALL | {"declare": DECLARE, "sectors": {"K": {"bent": BENT}, "E": ["wcdm"]}}


def last_model(catalog):
    read = Catalog.read(SMALL | catalog)
    return get_model(read.model_input("union3", read.elements[-1]))


def test_a_declared_sector_runs_aggregates_and_reports(tmp_path):
    summary = cobaya_sectors.run(CATALOG, tmp_path)
    found = summary["datasets"]["union3"]
    patterns = {name: each["pattern"] for name, each in found["elements"].items()}
    assert patterns == {"baseline": "00", "wcdm": "10", "bent": "01", "wcdm+bent": "11"}
    stock = cobaya_sectors.run(SMALL | {"sectors": {"E": ["curvature"]}}, report=False)
    ours, same = found["elements"]["bent"], stock["datasets"]["union3"]["elements"]["curvature"]
    assert abs(ours["lnZ"] - same["lnZ"]) < 4 * np.hypot(ours["lnZ_err"], same["lnZ_err"]) < 0.1
    assert cobaya_sectors.aggregate(tmp_path)["datasets"]["union3"]["sectors"] == found["sectors"]
    [page] = tmp_path.rglob("*.html")
    assert "patial &lt;curvature&gt;" in page.read_text(encoding="utf-8")


def test_a_built_in_model_moves_to_a_declared_sector():
    moved = last_model({"declare": DECLARE, "sectors": {"K": ["curvature"], "E": ["wcdm"]}})
    point = {"H0": 68, "ombh2": 0.0223, "omch2": 0.1185, "w": -0.97, "omk": 0.003}
    assert moved.parameterization.constant_params()["A_K"] == 1
    assert moved.logpost(point) == last_model(CATALOG).logpost(point)


def test_a_shipped_sector_can_be_declared_anew():
    declare = {"K": DECLARE["K"], "nu": {"effects": "radiation"}}
    sectors = {"nu": ["neff"], "K": ["curvature"], "rd": ["ruler"]}
    assert Catalog.read({"declare": declare, "sectors": sectors}).sectors == ("rd", "K", "nu")


def test_no_signal_is_injected_into_a_sector_without_a_basis(tmp_path):
    with pytest.raises(InputError, match="sector K has no Fisher units"):
        cobaya_sectors.calibrate(CATALOG, tmp_path, mocks=8)


def test_declared_sectors_follow_the_five_in_the_order_of_their_declaration():
    step = {"sector": "A", "templates": "low_z"}
    catalog = {
        "base": "compressed",
        "declare": DECLARE | {"A": {"effects": "supernova_offsets"}},
        "sectors": {"A": {"step": step}, "K": {"bent": BENT}, "rd": ["ruler"]},
    }
    assert Catalog.read(catalog).plan.sectors == ("rd", "K", "A")


def test_a_title_or_an_unused_declaration_leaves_fingerprints_alone():
    def fingerprint(declare):
        return Catalog.read(CATALOG | {"declare": declare}).alternatives[-1].model.fingerprint

    other = {"Q": {"effects": "gravity"}, "K": {"effects": "curvature"}}
    assert fingerprint(other) == fingerprint(DECLARE)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"declare": None}, "sector 'K'"),
        ({"declare": ["K"]}, "declare must hold"),
        ({"declare": {"K": {"title": "bent"}}}, "K must list its effects"),
        ({"declare": {"K": {"effects": "curvatur"}}}, "K: effects.*curvature"),
        ({"declare": DECLARE | {"sn": DECLARE["K"]}}, "name of a sector"),
        ({"declare": DECLARE | {"mixed": DECLARE["K"]}}, "or a verdict"),
        ({"declare": {"a,b": DECLARE["K"]}}, "a sector's name is"),
        ({"declare": {"K": {"effects": "ruler"}}}, "curvature changes the sector E"),
        ({"sectors": {"K": {"bent": BENT}, "E": ["curvature"]}}, "both give curvature"),
        ({"sectors": {"K": ["curvature"], "E": {"c": {"class": "curvature"}}}}, "both give curv"),
        ({"sectors": {"K": ["cpl"]}}, "cpl needs dark_energy among the `effects` of K"),
        ({"sectors": {"K": ["ruler"]}}, "ruler is in the Fisher units of rd"),
        ({"sectors": {"nu": ["cpl"]}}, "cpl belongs to the sector E"),
        ({"params": {"A_K": 1}}, "is a switch"),
    ],
)
def test_an_unsound_declaration_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        Catalog.read(CATALOG | change)


def test_a_declared_sector_needs_data_that_see_its_effects():
    step = {"sector": "A", "templates": "low_z"}
    catalog = {
        "base": "compressed",
        "declare": {"A": {"effects": "supernova_offsets"}},
        "sectors": {"A": {"step": step}},
    }
    with pytest.raises(InputError, match=r"constrain the sector A\. Add .*PantheonPlus"):
        last_model(catalog | {"datasets": {"union3": None}})


def test_a_switch_may_not_fix_a_likelihoods_parameter():
    data = {"union3": {"Union3": None, "other": "lambda A_K: -A_K**2"}}
    with pytest.raises(InputError, match="A_K is a parameter of other"):
        last_model(CATALOG | {"datasets": data})


@pytest.mark.parametrize("name", MODELS)
def test_each_built_in_class_is_also_a_users_class(name):
    builtin = MODELS[name]()
    mine = make_model("mine", {"class": MODELS[name]}, "test")
    assert (mine.effects, mine.parameters()) == (builtin.effects, builtin.parameters())
    assert (mine.prior_cuts(), mine.calibration()) == (builtin.prior_cuts(), builtin.calibration())
    if isinstance(builtin, ShipsLearned) and isinstance(builtin, EngineChange):
        # A user's class has no fit that ships, and is learned from its code in a run.
        return
    steps, z = np.array([-1.0, 0.5]), np.array([0.1, 0.7, 2.3])
    entries = builtin.parameters().items()
    params = at_fiducial(**{k: e["ref"]["loc"] + steps * e["proposal"] for k, e in entries})
    ours, theirs = (
        each.transverse_distance(z) / each.parameter("rdrag")[:, None]
        for each in (cosmology([builtin], params), cosmology([mine], params))
    )
    # The two integrate on different grids, each good to 1e-5.
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


@dataclass(frozen=True)
class Slope(SectorModel):
    name, sector = "slope", "E"
    params: ClassVar = {"w": [-3, 0]}

    def w(self, w):
        return w


def test_a_built_in_model_can_be_written_as_a_users_is(monkeypatch):
    monkeypatch.setitem(MODELS, "slope", Slope)
    point = {"H0": 68, "ombh2": 0.0223, "omch2": 0.1185, "w": -0.97}
    ours, same = (
        last_model({"base": "compressed", "sectors": {"E": [name]}}) for name in ("slope", "wcdm")
    )
    assert ours.logpost(point) == pytest.approx(same.logpost(point), abs=1e-3)


@dataclass(frozen=True)
class Mass(SectorModel, EngineChange):
    name, sector, engines, effects = "mass", "E", ("camb",), "neutrino_mass"
    params: ClassVar = {"mnu": [0, 1]}

    def engine_arguments(self, engine, params):
        return {"mnu": params["mnu"]}


def test_a_new_built_in_model_leaves_its_parameters_to_catalogs_that_do_not_list_it(monkeypatch):
    pytest.importorskip("camb")
    monkeypatch.setitem(MODELS, "mass", Mass)
    catalog = {
        "base": "compressed",
        "engine": "camb",
        "likelihood": ["DESIBAO"],
        "sectors": {"E": ["wcdm"]},
    }
    model = last_model(catalog | {"params": {"mnu": 0.3, "omnuh2": None}})
    point = {"H0": 68, "ombh2": 0.0223, "omch2": 0.1185, "w": -1}
    derived = model.loglikes(point, as_dict=True)[1]
    assert derived["omnuh2"] == pytest.approx(0.3 / 93.1, rel=0.01)
