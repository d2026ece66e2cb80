"""Profiles and best fits against closed forms, and against SciPy's optimiser through Cobaya."""

import numpy as np
import pytest
from cobaya.likelihood import Likelihood
from scipy.optimize import minimize

import cobaya_sectors
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.jobs import Job
from cobaya_sectors.cli import main
from cobaya_sectors.constraints.element import describe, pooled
from cobaya_sectors.constraints.profile import profile
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.readers import PosteriorSamples

CPL = {"base": "compressed", "sectors": {"E": ["cpl"]}, "datasets": {"u": "Union3"}, "seeds": [1]}


def posterior(chi2, ranges, batches=True):
    """A problem, and samples of it that owe nothing to the product."""

    class Formula(Likelihood):
        params = dict.fromkeys(ranges)

        def logp(self, _derived=None, **values):
            return -chi2(**values) / 2

    if batches:
        Formula.batch_logp = Formula.logp
    params = {name: {"prior": ends} for name, ends in ranges.items()}
    problem = Problem.of(build_model({"likelihood": {"formula": Formula}, "params": params}))
    rng = np.random.default_rng(1)
    x = problem.priors.to_parameters(rng.standard_normal((400_000, len(ranges))))
    weights = np.exp(-chi2(*x.T) / 2)
    x = x[rng.choice(len(x), 3000, p=weights / weights.sum())]
    return problem, [PosteriorSamples(list(ranges), x, np.full(len(x), 1 / len(x)), {})]


def like_early_dark_energy(f, z, h):
    """f = 0 fits for any z. f = 0.09 ± 0.03 fits better, but only in a narrow range of z."""
    return ((f - 0.09) / 0.03) ** 2 + (f * (z - 3.6) / 0.0005) ** 2 + ((h - 68 - 30 * f) / 0.5) ** 2


def test_a_profile_finds_the_fit_that_prior_volume_hides():
    ranges = {"f": [0, 0.3], "z": [3, 4.3], "h": [65, 78]}
    found = profile(*posterior(like_early_dark_energy, ranges), "f")
    np.testing.assert_allclose(
        found.delta_chi2, ((np.array(found.grid) - 0.09) / 0.03) ** 2, atol=0.02
    )
    assert found.interval68 == pytest.approx([0.06, 0.12], abs=5e-4)
    assert found.posterior.interval95[0] is None and found.posterior.mean < found.best - 0.015


def test_a_profile_changes_valley_where_another_is_lower():
    def valleys(a, b):
        return np.minimum(a**2 + (b / 0.5) ** 2 + 1, ((a - 2) / 0.7) ** 2 + ((b - 3) / 0.03) ** 2)

    problem, runs = posterior(valleys, {"a": [-6, 6], "b": [-4, 4]})
    found = profile(problem, runs, "a")
    a = np.array(found.grid)
    np.testing.assert_allclose(
        found.delta_chi2, np.minimum(a**2 + 1, ((a - 2) / 0.7) ** 2), atol=0.01
    )
    # A fit ends within 0.001 of the lowest χ².
    assert valleys(**describe(problem, *pooled([problem], [runs]), None).fit.best) < 1e-3


@pytest.mark.parametrize("batches", [True, False])
def test_a_fit_beyond_a_physical_edge_rests_on_it(batches):
    def like_a_mass(m, h):
        return ((m + 0.04) / 0.04) ** 2 + ((h - 68 + 10 * m) / 0.3) ** 2

    problem, runs = posterior(like_a_mass, {"m": [0, 0.4], "h": [64, 70]}, batches)
    found = profile(problem, runs, "m")
    assert found.best == pytest.approx(0, abs=1e-6) and found.at_edge
    # Feldman and Cousins give 1.10σ for a measurement 1σ beyond the edge.
    assert found.interval95 == pytest.approx([None, 0.044], abs=5e-4)
    # With m on its edge, h falls freely only to one side.
    other = profile(problem, runs, "h")
    shift = np.array(other.grid) - 68
    m = ((-25 - 10 * shift / 0.09) / (625 + 100 / 0.09)).clip(0)
    np.testing.assert_allclose(other.delta_chi2, like_a_mass(m, 68 + shift) - 1, atol=0.03)


def scipys(catalog, start, *held):
    """The lowest χ² through Cobaya's own calls, under SciPy's kinds of constraint."""
    catalog = Catalog.read(catalog)
    model = Job.prepare(catalog, "u", catalog.element("cpl")).model
    start, scale = np.array([start[name] for name in model.prior.params]), [1, 1e-4, 1e-3, 0.1, 0.3]
    names = list(model.prior.params)

    def at(steps):
        return dict(zip(names, start + steps * scale, strict=True))

    limits = [{"type": kind, "fun": lambda steps, f=f: f(**at(steps))} for kind, f in held]
    found = minimize(
        lambda steps: -2 * model.loglike(at(steps), return_derived=False),
        np.zeros(len(names)),
        method="SLSQP",
        constraints=limits,
        options={"eps": 1e-5, "ftol": 1e-8},
    )
    return found.fun


def test_a_derived_parameter_is_profiled_as_scipy_does_it():
    found = cobaya_sectors.profile(CPL, "cpl", "omegam").datasets["u"]
    start = {name: values[len(values) // 2] for name, values in found.points.items()}
    lowest = scipys(CPL, start)
    for end in found.interval95:

        def omegam(H0, ombh2, omch2, end=end, **_):
            return 100 * ((ombh2 + omch2 + 0.000645) / (H0 / 100) ** 2 - end)

        assert scipys(CPL, start, ("eq", omegam)) - lowest == pytest.approx(3.84, abs=0.04)


def test_a_fit_follows_a_cut_of_the_prior():
    catalog = CPL | {"prior": {"cut": "lambda w, wa: np.where(w + wa > -1.3, 0.0, -np.inf)"}}
    fit = cobaya_sectors.run(catalog).datasets["u"].elements["cpl"].fit
    assert fit.best["w"] + fit.best["wa"] == pytest.approx(-1.3, abs=0.005)
    lowest = scipys(CPL, fit.best, ("ineq", lambda w, wa, **_: w + wa + 1.3))
    assert -2 * fit.lnL == pytest.approx(lowest, abs=0.05)
    assert fit.n_sigma is None


def test_the_command_saves_a_profile_and_keeps_another_priors(tmp_path, capsys):
    (catalog := tmp_path / "wcdm.yaml").write_text(
        "{base: compressed, sectors: {E: wcdm}, datasets: {u: Union3}}"
    )
    command = ["profile", str(catalog), "wcdm", "w", "-o", str(tmp_path / "out"), "-q"]
    assert main(command) == 0
    assert "profile" in capsys.readouterr().out
    assert (tmp_path / "out/profiles/wcdm/w.pdf").read_bytes().startswith(b"%PDF")
    catalog.write_text(catalog.read_text()[:-1] + ", params: {w: {prior: {min: -2, max: 0}}}}")
    assert main(command) == 1
    assert "other data or priors" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"unknown parameter 'w0'\. Did you mean 'w'"):
        cobaya_sectors.profile(catalog, "wcdm", "w0")
    with pytest.raises(InputError, match="unknown element 'cpl'"):
        cobaya_sectors.profile(catalog, "cpl", "w")
