"""Growth and the Limber integral against a general-purpose solver."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import model_of
from own_tools import DOCS, TRANSITION, cobaya_model
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline

from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.densities import photons_and_neutrinos
from cobaya_sectors.physics.gravity import ModifiedGravity
from cobaya_sectors.physics.growth import SHARP, SMOOTH, growth_factor, growth_slope
from cobaya_sectors.physics.lensing import MULTIPOLES, LensingBands
from cobaya_sectors.physics.matter import OUTSIDE_MATTER_FIT
from cobaya_sectors.sectors.baseline import FIDUCIAL, FIDUCIAL_PRIMORDIAL, at_fiducial, cosmology
from cobaya_sectors.sectors.registry import MODELS

Z = np.array([0.05, 0.295, 0.51, 0.919, 1.491, 3.0])
MATTER = FIDUCIAL["ombh2"] + FIDUCIAL["omch2"]
DARK = 1e-4 * FIDUCIAL["H0"] ** 2 - MATTER - photons_and_neutrinos(np.zeros(1))[0]
TABLE = np.linspace(0, 9, 2000)
LOG_LIGHT = np.log(photons_and_neutrinos(TABLE))
SPECTRUM = LensingBands(np.eye(len(MULTIPOLES)))
# A tenth of the 0.2% that fσ8 may differ from CAMB by.
TOLERANCE = 2e-4


def rate(x, log_dark_energy):
    light = np.exp(np.interp(x, TABLE, LOG_LIGHT))
    return np.sqrt(MATTER * np.exp(3 * x) + light + DARK * np.exp(log_dark_energy(x)))


def solved(log_dark_energy=lambda x: 0.0, mu=lambda x: 1.0):
    """δ and δ' at Z from δ'' + (2 + H'/H) δ' = 1.5 μ Ω_m δ, in arbitrary units."""

    def slopes(log_a, state):
        x = -log_a
        friction = (
            2 + np.log(rate(x - 1e-5, log_dark_energy) / rate(x + 1e-5, log_dark_energy)) / 2e-5
        )
        source = 1.5 * mu(x) * MATTER * np.exp(3 * x) / rate(x, log_dark_energy) ** 2
        return state[1], source * state[0] - friction * state[1]

    times = -np.log1p(Z[::-1])
    return solve_ivp(slopes, (-8, 0), (1, 1), t_eval=times, rtol=1e-7, max_step=0.05).y[:, ::-1]


def ours(universe, grid=SMOOTH):
    weights = grid.integration(Z)
    return np.vstack(
        [growth_factor(universe, grid, weights), growth_slope(universe, Z, grid, weights)]
    )


@pytest.fixture(scope="module")
def unit():
    """The solver's δ in our units, which early times fix."""
    ratio = ours(cosmology((), at_fiducial())) / solved()
    assert np.ptp(ratio) / ratio.mean() < TOLERANCE
    return ratio.mean()


def with_models(*names, **params):
    models = [MODELS[name]() for name in names]
    return cosmology(models, at_fiducial(**FIDUCIAL_PRIMORDIAL | params))


@settings(max_examples=6)
@given(st.lists(st.floats(-4, 4), min_size=6, max_size=6))
def test_modes_of_w_and_mu_match_the_solver(unit, amplitudes):
    w_modes, modes = MODELS["w_modes"](), MODELS["growth_modes"]()
    params = at_fiducial(
        **dict(zip(w_modes.amplitude_names + modes.amplitude_names, amplitudes, strict=True))
    )
    raw = (modes.modes @ amplitudes[3:])[:3]
    table = w_modes.log_dark_energy(TABLE, params)[0]

    def mu(x):
        share = (rate(0, lambda x: 0) / rate(x, lambda x: 0)) ** 2
        return 1 + share * raw @ np.cos(np.arange(3) * np.pi * min(x / np.log(3.5), 1))

    expected = unit * solved(CubicSpline(TABLE, table), mu)
    assert ours(cosmology([w_modes, modes], params)) == pytest.approx(expected, rel=TOLERANCE)


def test_a_step_in_w_gets_the_fine_grid(unit):
    model = cobaya_model(TRANSITION, {"Growth": None})
    [likelihood] = model.likelihood.values()
    assert likelihood.block.observable.grid is SHARP
    [theory] = model.theory.values()
    universe = theory.predict(at_fiducial(delta_w=0.5, z_t=0.4))
    [active] = theory.active_models(model)
    params = universe.params
    expected = unit * solved(lambda x: active.log_dark_energy(np.array([max(x, 0)]), params).item())
    assert ours(universe, SHARP) == pytest.approx(expected, rel=TOLERANCE)


def test_sigma_scales_lensing_twice_and_leaves_growth():
    universe = with_models("mu_sigma", mu0=0.0, sigma0=np.array([0.0, 0.4, -0.4, 0.8]))
    plain, up, down, far = universe.observe(SPECTRUM)
    assert (up > plain).all()
    # Quadratic in Σ0, so three values give a fourth.
    assert far == pytest.approx(3 * up - 3 * plain + down, rel=1e-10)
    assert np.ptp(ours(universe)[:4], axis=0) == pytest.approx(0, abs=1e-14)
    assert plain == pytest.approx(with_models().observe(SPECTRUM)[0], rel=1e-12)


def test_slip_is_derived():
    params = {"A_pert": 1, "mu0": 0.25, "sigma0": -0.25, "eta0": None}
    model = model_of({"Growth": None}, params)
    derived = model.loglikes(FIDUCIAL | FIDUCIAL_PRIMORDIAL, as_dict=True)[1]
    assert derived["eta0"] == pytest.approx(2 * 0.75 / 1.25 - 1, rel=1e-6)


def test_the_ruler_changes_neither():
    model = model_of(
        {"DESIBAO": None, "Growth": None, "CMBLensing": None},
        {"A_rd": 1, "s_rd_1": {"prior": [-9, 9]}},
        {"cobaya_sectors.Sectors": {"models": ["ruler"]}},
    )
    off, on = (model.loglikes(FIDUCIAL | FIDUCIAL_PRIMORDIAL | {"s_rd_1": s})[0] for s in (0, 8))
    assert off[0] != on[0]
    assert list(off[1:]) == list(on[1:])


@pytest.mark.parametrize(
    "outside",
    [{"omch2": 0.21}, {"ns": 0.7}, {"logA": 5.0}, {"w": -0.1, "wa": 0.05}, {"H0": 140.0}],
    ids=str,
)
def test_points_outside_the_fit_are_rejected_alone(outside):
    inside = FIDUCIAL | FIDUCIAL_PRIMORDIAL | {"w": -1.0, "wa": 0.0}
    points = {name: np.array([value, outside.get(name, value)]) for name, value in inside.items()}
    universe = with_models("cpl", **points)
    assert np.isfinite(universe.observe(SPECTRUM)).all(axis=1).tolist() == [True, False]
    assert universe.rejected[OUTSIDE_MATTER_FIT].tolist() == [False, True]


def test_a_users_model_of_gravity(tmp_path):
    """The example of docs/growth.md."""
    [source] = re.findall(r"```python\n(.*?)```", (DOCS / "growth.md").read_text("utf-8"), re.S)
    (tmp_path / "my_gravity.py").write_text(source, "utf-8")
    entry = {"class": "my_gravity.PowerLaw", "python_path": str(tmp_path)}
    [theory] = cobaya_model(entry, {"Growth": None}, on=["pert"]).theory.values()
    found = ours(theory.predict(at_fiducial(g=0.3))) / ours(with_models())
    expected = solved(mu=lambda x: 1 + 0.3 * np.exp(-3 * x)) / solved()
    assert found == pytest.approx(expected, rel=TOLERANCE)


def test_lensing_is_smooth_as_last_scattering_passes_a_closed_universes_equator():
    """That happens at Ω_k = −0.22."""
    spectra = with_models("curvature", omk=np.linspace(-0.25, -0.19, 7)).observe(SPECTRUM)
    assert abs(np.diff(np.log(spectra), 2, axis=0)).max() < 0.01


class Step(ModifiedGravity):
    sector = "pert"

    def mu_and_sigma(self, z, cosmology):
        both = 1 + 0.3 * (z < cosmology.params["z_t"][:, None])
        return both, both


def test_steps_in_mu_and_sigma_get_the_fine_grid():
    entry = {"class": Step, "params": {"z_t": {"prior": {"min": 0.1, "max": 2}}}}
    model = cobaya_model(entry, {"Growth": None, "CMBLensing": None}, on=["pert"])
    [theory] = model.theory.values()
    growth, lensing = (each.block for each in model.likelihood.values())
    universe = theory.predict(at_fiducial(**FIDUCIAL_PRIMORDIAL, z_t=np.linspace(0.7, 1.3, 13)))
    found = ours(universe, growth.observable.grid)[[0, 13]] / ours(with_models())
    expected = solved(mu=lambda x: 1 + 0.3 * (x < np.log(1.7))) / solved()
    # The nodes misplace the step by up to half their spacing: 0.008 in x, times 0.3 × 1.5 Ωm/f.
    assert found == pytest.approx(expected, rel=3e-3)
    # On a coarse grid the band powers climb a staircase as the step moves.
    assert (np.diff(np.log(lensing.model(universe)), axis=0) > 1e-3).all()


class Fading(ModifiedGravity):
    sector = "pert"

    def mu_and_sigma(self, z, cosmology):
        sigma = 1 + 0.01 / (1 + z) ** cosmology.params["power"][:, None]
        return np.ones_like(sigma), sigma


def test_a_change_of_gravity_must_fade():
    def built(lowest):
        entry = {"class": Fading, "params": {"power": {"prior": [lowest, 3]}}}
        theory = {"cobaya_sectors.Sectors": {"models": {"fading": entry}}}
        return model_of({"CMBLensing": None}, {"A_pert": 1}, theory)

    built(1)
    with pytest.raises(InputError, match=r"fading: .*Σ differs from 1 by 0\.0\d+ at z = 200"):
        built(0)
