"""The models of GW in catalogs, in hand-written inputs and on every engine."""

import numpy as np
import pytest
from inputs import NORMAL, SECTORS, log_likelihoods, model_of
from own_tools import TRANSITION
from siren_tools import EXAMPLES, Survey, sirens_from, write_table

from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.jobs import build_model
from cobaya_sectors.checks.leakage import leakage
from cobaya_sectors.errors import InputError
from cobaya_sectors.pipeline import run
from cobaya_sectors.report.saved import Saved
from cobaya_sectors.sectors.baseline import FIDUCIAL, at_fiducial, baseline_parameters, cosmology
from cobaya_sectors.sectors.models.propagation import FrictionModes, Xi
from cobaya_sectors.theory.sectors import find_sectors

TABLE = {"data_file": str(EXAMPLES / "mock_sirens.csv"), "mock": True}


def friction_catalog(**datasets):
    return {"base": "compressed", "sectors": {"GW": ["friction_modes"]}, "datasets": datasets}


def test_friction_is_the_slope_of_the_ratio_and_ends():
    model, x = FrictionModes(fisher="raw", cosines=3), np.linspace(0, 1.6, 1601)
    params = at_fiducial(s_GW_1=0.2, s_GW_2=0.0, s_GW_3=-0.1)
    ratio = model.log_distance_ratio(np.expm1(x), params)[0]
    phase = np.pi * np.minimum(x / np.log(3.5), 1)
    expected = np.sqrt(2) * (0.2 * np.cos(phase / 2) - 0.1 * np.cos(2.5 * phase))
    assert ratio[0] == 0
    np.testing.assert_allclose(np.gradient(ratio, x), expected, atol=1e-3)


@pytest.mark.parametrize("sirens", [None, [[0.05, 0.1]], [[2.0, 0.5]], [[0.3, 0.01], [1, 0.02]]])
def test_default_prior_is_as_wide_as_is_physical(sirens):
    model, x = FrictionModes(sirens=sirens), np.linspace(0, np.log(3.5), 1001)
    rows = model.sigma * np.eye(len(model.amplitude_names))
    params = at_fiducial(**dict(zip(model.amplitude_names, rows, strict=True)))
    ratio = model.log_distance_ratio(np.expm1(x), params)
    widths = [np.linalg.norm(each, axis=0).max() for each in (ratio, np.gradient(ratio, x, axis=1))]
    # One of the three limits is reached, to the rounding of σ.
    assert 0.99 < max(widths[0] / 0.5, widths[1], model.sigma / 2) < 1.001


def test_a_fisher_unit_costs_one_in_chi2_of_the_unpooled_sirens():
    block = sirens_from(EXAMPLES / "mock_sirens.csv").block
    model = FrictionModes(fisher="block").for_data([block])
    names, events = model.amplitude_names, block.events
    params = at_fiducial(**dict(zip(names, np.eye(len(names)), strict=True)))
    shifts = model.log_distance_ratio(events.z, params) / events.total_error
    np.testing.assert_allclose(shifts @ shifts.T, np.eye(len(names)), atol=0.01)
    # Ξ0 maps onto the basis of these sirens. Refitting the baseline absorbs a part.
    found = Xi().projected("GW", {"Xi0": 1.05}, [block])
    whole = Xi().log_distance_ratio(events.z, at_fiducial(Xi0=1.05)) / events.total_error
    assert np.linalg.norm(whole) > np.linalg.norm(found.modes) > 10 * found.remainder[0]


def test_hand_written_input_equals_the_catalogs(tmp_path):
    write_table(Survey(count=300, max_distance=2e4), tmp_path / "t")
    sirens = {"Sirens": {"data_file": str(tmp_path / "t")}}
    given = friction_catalog(a=sirens) | {"sectors": {"GW": {"friction_modes": {"capture": 0.999}}}}
    catalog = Catalog.read(given | {"likelihood": {}})
    planned = build_model(catalog.model_input("a", catalog.elements[1]))
    names = [name for name in planned.prior.params if name not in FIDUCIAL]
    assert len(names) > 1

    theory = {SECTORS: {"models": {"friction_modes": {"capture": 0.999}}}}
    written = model_of(sirens, {"A_GW": 1} | dict.fromkeys(names, NORMAL), theory)
    assert find_sectors(written).identity() == find_sectors(planned).identity()
    point = FIDUCIAL | dict.fromkeys(names, 0.7)
    assert log_likelihoods(written, **point) == log_likelihoods(planned, **point)
    for wrong in names[:1], [*names, "s_GW_12"]:
        with pytest.raises(InputError, match=f"friction_modes takes {', '.join(names)}\\."):
            model_of(sirens, {"A_GW": 1} | dict.fromkeys(wrong, NORMAL), theory)


def test_the_switch_alone_finds_the_basis_of_the_listed_sirens():
    model = model_of({"Sirens": TABLE}, {"A_GW": 1, "s_GW_1": NORMAL, "s_GW_2": NORMAL})
    [active] = find_sectors(model).active_models(model)
    assert active == FrictionModes().for_data([sirens_from(EXAMPLES / "mock_sirens.csv").block])
    assert active.sigma == 2


def test_data_sets_must_share_a_basis():
    catalog = friction_catalog(real={"Sirens": None}, mock={"Sirens": TABLE})
    with pytest.raises(InputError, match="real and mock have different sirens"):
        Catalog.read(catalog)
    catalog["sectors"]["GW"] = {"friction_modes": {"sirens": [[0.3, 0.01]]}}
    assert Catalog.read(catalog).elements[1].models[0].sirens == ((0.3, 0.01),)
    catalog["sectors"]["GW"] = {"friction_modes": {"sirens": [0.3, 0.01]}}
    with pytest.raises(InputError, match="pairs of z"):
        Catalog.read(catalog)


def test_the_sector_needs_sirens():
    with pytest.raises(InputError, match=r"Add cobaya_sectors\.likelihoods\.Sirens"):
        model_of({"DESIBAO": None}, {"A_GW": 1, "s_GW_1": NORMAL})


@pytest.mark.parametrize("engine", ["camb", "classy"])
def test_engines_agree(engine):
    params = baseline_parameters() | {"A_GW": 1} | Xi().parameters()
    builtin, other = (
        model_of({"Sirens": TABLE}, params, {SECTORS: {"engine": each}})
        for each in ("builtin", engine)
    )
    for Xi0 in 1.2, 1.1:
        found = [log_likelihoods(each, **FIDUCIAL, Xi0=Xi0) for each in (builtin, other)]
        # Distances agree to 1e-5, and these sirens measure 4e-3.
        np.testing.assert_allclose(*found, rtol=0, atol=0.02)


def test_a_sharp_model_of_the_user_is_resolved():
    entry = {"Transition": TRANSITION}
    catalog = Catalog.read(
        {
            "base": "compressed",
            "sectors": {"E": entry},
            "likelihood": {"Sirens": TABLE},
            "datasets": {"a": None},
        }
    )
    model = build_model(catalog.model_input("a", catalog.elements[-1]))
    [likelihood], active = model.likelihood.values(), find_sectors(model).active_models(model)
    cosmos = cosmology(active, at_fiducial(delta_w=0.5, z_t=0.1))
    nodes, z = likelihood.block.nodes, likelihood.block.events.z
    found = nodes.curves(cosmos).distance @ nodes.interpolation(np.log1p(z)) + np.log(np.log1p(z))
    np.testing.assert_allclose(found, np.log((1 + z) * cosmos.transverse_distance(z)), atol=2e-5)


def test_no_leakage():
    catalog = friction_catalog(mock={"Sirens": TABLE})
    catalog["sectors"] = {"rd": ["ruler"], "GW": ["friction_modes", "xi"]}
    tests = leakage(catalog, workers=1)["tests"]
    assert {"friction_modes", "xi"} <= {test["model"] for test in tests}
    assert all(test["passed"] for test in tests)


def test_the_forecast_finds_its_injection_and_says_mock(tmp_path):
    write_table(Survey(), tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_text() == (EXAMPLES / "mock_sirens.csv").read_text()
    summary = run(EXAMPLES / "mock_forecast.yaml", tmp_path / "r", report=False)
    result = summary["datasets"]["mock_sirens"]
    assert result["sectors"]["GW"]["lnB"] > 5
    assert "GW: MOCK DATA" in str(result["notes"])
    assert Saved(tmp_path / "r").has_mock_data


def test_full_has_every_pattern():
    catalog = Catalog.read("compressed_full")
    assert len({each.pattern for each in catalog.plan.elements.values()}) == 32
    model = build_model(catalog.model_input("union3", catalog.elements[-1]))
    assert set(find_sectors(model).switches.values()) == {1}
    assert np.isfinite(model.get_valid_point(10, random_state=np.random.default_rng(0))[1].logpost)
