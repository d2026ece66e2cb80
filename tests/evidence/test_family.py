"""Evidences from common draws, against closed forms, a grid, and each problem alone."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from cobaya_sectors.averaging.aggregate import aggregate, summarise
from cobaya_sectors.catalog.jobs import run_together
from cobaya_sectors.catalog.run import Study, run
from cobaya_sectors.evidence import execute, importance
from cobaya_sectors.evidence.annealing import Annealing
from cobaya_sectors.evidence.family import as_members, integrate_together
from cobaya_sectors.evidence.integrate import drawn_again, integrate, integrate_in_common
from cobaya_sectors.evidence.peaks import find_peaks
from cobaya_sectors.evidence.priors import Priors
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.record import RunRecord
from cobaya_sectors.evidence.refit import nonlinearity, refitted_parameters
from cobaya_sectors.evidence.target import Evaluation, Integrand, Settings, Target, outlined

SETTINGS = Settings(precision=0.02)
PRIORS = Priors({name: stats.norm() for name in "abc"})
DESIGN = np.array([[9.0, 2, 0], [0, 6, 3], [1, 0, 5], [4, 4, 4]])
SMALL = {
    "base": "compressed",
    "sectors": {"rd": ["ruler"], "SN": ["low_z"]},
    "datasets": {"union": "Union3", "des": "DESDovekie"},
    "seeds": [1, 2],
}


def least_squares(residuals, hierarchy=()):
    def evaluate(x):
        found = residuals(x)
        return Evaluation(-0.5 * np.vecdot(found, found), residuals=found)

    return Target(PRIORS, evaluate, evaluate, hierarchy=hierarchy)


def linear(data, scale=1.0):
    """Return a target, and its ln Z: the data are Gaussian once the parameters are integrated."""
    design = scale * DESIGN
    marginal = stats.multivariate_normal(cov=np.eye(4) + design @ design.T)
    return least_squares(lambda x: data - x @ design.T), marginal.logpdf(data) + 2 * np.log(
        2 * np.pi
    )


def test_errors_and_their_covariance_are_the_scatter_about_the_closed_form():
    shifts = [[0, 0, 0, 0], [0.1, 0, 0, 0], [1, -0.5, 0, 1], [0, 1, 1, 0]]
    targets, truths = zip(*map(linear, np.array(shifts) + 2.0, [1, 1, 1.2, 0.8]), strict=True)
    misses, quoted = [], []
    for seed in range(100):
        results = integrate_in_common(targets, SETTINGS, np.random.default_rng(seed))
        assert len({label for each in results for label in each.common_draws}) == 1
        parts = np.array([own for each in results for own in each.common_draws.values()])
        assert np.linalg.norm(parts, axis=1) == pytest.approx([each.lnZ_err for each in results])
        misses.append([each.lnZ for each in results] - np.array(truths))
        quoted.append(parts @ parts.T)
    # Each evidence, and each one's Bayes factor over the first.
    slopes = np.vstack([np.eye(4), np.eye(4)[1:] - np.eye(4)[0]])
    errors = np.sqrt(np.vecdot(slopes @ np.mean(quoted, axis=0), slopes))
    pulls = misses @ slopes.T / errors
    # Both limits are 3.5 standard errors for 100 seeds.
    assert np.abs(pulls.mean(axis=0)).max() < 0.35
    assert pulls.std(axis=0) == pytest.approx(1, abs=0.25)
    # Taken as independent, the two nearly equal problems would get several times this error.
    assert errors[4] < np.hypot(*errors[:2]) / 4


@pytest.mark.parametrize("seed", range(5))
def test_a_member_with_a_second_peak_or_a_distant_one_goes_its_own_way(seed):
    def folded(x):
        """Near the others' peak at a = 0.5 this is their likelihood. Its twin is at a = −0.5."""
        return 4.5 - np.column_stack([np.abs(x[:, 0]), x[:, 1:]]) @ DESIGN.T

    plain, truths = zip(*(linear(np.full(4, level)) for level in (4.5, -9.0, 4.7)), strict=True)
    targets = [plain[0], least_squares(folded), *plain[1:]]
    first, twin, distant, last = integrate_in_common(targets, SETTINGS, np.random.default_rng(seed))
    assert (twin, distant.common_draws) == (None, {})
    assert first.common_draws.keys() == last.common_draws.keys() != set()
    for result, truth in zip((first, distant, last), truths, strict=True):
        assert abs(result.lnZ - truth) < 4 * result.lnZ_err


@pytest.mark.parametrize("seed", range(3))
def test_the_ladder_follows_a_signal_that_piles_the_scale_against_its_bound(seed):
    """The amplitude is measured to 1%, and is 4σ of the widest prior that the scale allows."""
    priors = Priors({"a": stats.uniform(-3, 3), "b": stats.norm(), "c": stats.norm()})

    def residuals(x):
        return np.column_stack([100 - 25 * np.exp(x[:, 0]) * x[:, 1], 5 * x[:, 2]])

    target = replace(least_squares(residuals, (0, 1)), priors=priors)
    result = integrate(target, replace(SETTINGS, fallback=False), np.random.default_rng(seed))
    scales = -3 * (np.arange(4000) + 0.5) / 4000
    logs = stats.norm.logpdf(100, scale=np.hypot(1, 25 * np.exp(scales)))
    truth = logsumexp(logs, b=1 / 4000) + np.log(2 * np.pi / 26) / 2
    assert (result.diagnostics["search"], result.warnings) == ("ladder", [])
    assert abs(result.lnZ - truth) < 4 * result.lnZ_err


@pytest.mark.parametrize("stray", [False, True])
def test_a_shared_ladder_gives_the_integral_over_the_scale(stray, monkeypatch):
    """a sets the scale of b, so at each a the evidence has a closed form."""
    if stray:
        # Any first draws then seem to have a heavy tail.
        monkeypatch.setattr(importance, "_HEAVY_WEIGHT", 1)
        monkeypatch.setattr(importance, "_MAX_PARETO_SHAPE", -np.inf)
    scales, datasets = np.linspace(-7, 7, 401), np.array([[3, 1], [2, 1.5], [3.5, 0.5]])

    def design(a):
        return np.array([[3 * np.exp(a / 2), 1 + 0 * a], [np.exp(a / 2), 8 + 0 * a]]).T.mT

    targets = [
        least_squares(lambda x, y=y: y - np.vecdot(design(x[:, 0]), x[:, None, 1:]), (0, 1))
        for y in datasets
    ]
    covariances = np.eye(2) + design(scales) @ design(scales).mT
    results = integrate_in_common(targets, SETTINGS, np.random.default_rng(1))
    for result, y in zip(results, datasets, strict=True):
        logs = -(np.linalg.inv(covariances) @ y @ y + np.linalg.slogdet(covariances)[1]) / 2
        truth = logsumexp(logs + stats.norm.logpdf(scales), b=scales[1] - scales[0])
        assert (result.diagnostics["search"], result.draws > 4096) == ("ladder", stray)
        assert abs(result.lnZ - truth) < 4 * result.lnZ_err


@pytest.fixture(scope="module")
def study():
    return Study.check(SMALL, workers=1)


def problems_of(study, family):
    return [Problem.of(study.job(*pair).model) for pair in study.families[family]]


def test_families_hold_the_compilations_and_calibrations_of_one_cosmology(study):
    names = [sorted({element.name for _, element in each}) for each in study.families]
    assert names == [["baseline", "low_z"], ["ruler", "ruler+low_z"]]
    assert list(map(len, study.families)) == [4, 4]
    # These have the same parameters and priors, but mean other things by them.
    for sectors in (
        {"E": {"w_modes": None, "other": {"class": "w_modes", "fisher": "raw"}}},
        {"rd": {"ruler": None, "other": {"class": "ruler", "sigma": 1}}},
    ):
        rivals = Study.check(SMALL | {"sectors": sectors}, workers=1)
        assert list(map(len, rivals.families)) == [2, 2, 2]


def test_members_give_their_own_likelihoods_from_one_prediction(study, monkeypatch):
    problems, rng = problems_of(study, 1), np.random.default_rng(1)
    x = problems[0].priors.to_parameters(rng.normal(0, 0.1, (5, 4)))
    truth = problems[0].predict(x[:1])
    for _ in range(2):
        blocks = problems[0].blocks.items()
        problems.append(problems[0].with_data({k: b.simulate(truth, rng)[0] for k, b in blocks}))
    alone = [each.evaluate(x).columns for each in problems]
    members, theory, calls = as_members(problems), type(problems[0].theory), []
    predict = theory.predict
    monkeypatch.setattr(theory, "predict", lambda *given: calls.append(1) or predict(*given))
    assert np.array_equal([each.evaluate(x).columns for each in members], alone)
    assert len(calls) == 1


def test_a_family_agrees_with_a_grid_and_with_each_member_alone(study):
    problems, rng = problems_of(study, 0), np.random.default_rng(1)
    for problem, result in zip(problems, integrate_together(problems, SETTINGS, rng), strict=True):
        alone = integrate(problem.target(), Settings(precision=0.005), rng)
        assert result.common_draws
        assert abs(result.lnZ - alone.lnZ) < 4 * np.hypot(result.lnZ_err, alone.lnZ_err)
        points, weights = alone.samples.points, alone.samples.weights
        root = np.linalg.cholesky(np.cov(points.T, aweights=weights))
        # On a smooth peak, the trapezium rule with steps of 0.5σ is exact for our purposes.
        grid = weights @ points + np.mgrid[-6:6:25j, -6:6:25j, -6:6:25j].reshape(3, -1).T @ root.T
        logs = problem.evaluate(grid).log_likelihood + problem.priors.log_density(grid)
        truth = logsumexp(logs, b=np.linalg.det(root / 2))
        assert abs(result.lnZ - truth) < 4 * result.lnZ_err
        mean = result.samples.weights @ result.samples.points
        assert np.abs(np.linalg.solve(root, mean - weights @ points)).max() < 0.1


def test_averaging_carries_the_covariance_of_common_draws(study):
    jobs = [study.job(*pair) for pair in study.pairs]
    records = [each for seed in (1, 2) for each in run_together(jobs, seed, None)]
    summary = summarise(study.plan, records)

    def error(slopes):
        """Sum the runs' parts in each set of draws, for a quantity with these slopes."""
        sums = {}
        for record in records:
            [(label, parts)] = record.common_draws.items()
            sums[label] = sums.get(label, 0) + slopes(record) / 2 * np.array(parts)
        return np.linalg.norm(np.concatenate([*sums.values()]))

    def slope_of_P(record, dataset):
        result = summary.datasets[dataset]
        excess = record.switches["SN"] - result.sectors["SN"].P
        return (record.dataset == dataset) * result.elements[record.element].p * excess

    own = summary.datasets["des"].sectors["SN"].P_err
    assert own == pytest.approx(error(lambda record: slope_of_P(record, "des")))
    change = error(lambda record: slope_of_P(record, "des") - slope_of_P(record, "union"))
    assert summary.swaps[0].delta_P_err["SN"] == pytest.approx(change)
    apart = summarise(study.plan, [replace(each, common_draws={}) for each in records])
    assert own < apart.datasets["des"].sectors["SN"].P_err


def test_a_family_that_can_share_nothing_gives_its_members_lone_records(study, monkeypatch):
    def refuse(targets, settings, rng):
        return [None] * len(targets)

    monkeypatch.setattr(execute, "integrate_in_common", refuse)
    summary = run(SMALL, workers=2)
    for dataset, element in study.pairs:
        found = summary.datasets[dataset].elements[element.name]
        alone = [study.job(dataset, element).run(seed, None).lnZ for seed in (1, 2)]
        assert [each.lnZ for each in found.runs] == alone
        assert found.parameters


def test_a_resumed_family_gives_the_unbroken_runs_numbers(tmp_path):
    unbroken = run(SMALL, tmp_path, workers=2)
    lost, kept = (tmp_path / f"runs/des/{name}/seed2.record.json" for name in ("low_z", "baseline"))
    before, written = RunRecord.read(lost), kept.stat().st_mtime_ns
    lost.unlink()
    assert dict(run(SMALL, tmp_path, workers=1)) == dict(unbroken) == dict(aggregate(tmp_path))
    assert (RunRecord.read(lost), kept.stat().st_mtime_ns) == (before, written)


def test_members_share_an_annealing_and_each_keeps_its_own_second_peak():
    """a enters as a feature's place would. At each a, b and c integrate in closed form."""
    grid = np.linspace(-6, 6, 4001)
    design = DESIGN[:, 1:]

    def misses(a, data):
        return data - np.outer(np.sin(2 * a), DESIGN[:, 0]) - np.outer(a, [0, 0.5, 0, 0])

    datasets = np.array([[4, 1, 0, 2], [4.5, 1.5, -0.5, 2], [3.5, 0, 1, 3]])
    targets = [
        least_squares(lambda x, y=y: misses(x[:, 0], y) - x[:, 1:] @ design.T) for y in datasets
    ]
    marginal = stats.multivariate_normal(cov=np.eye(4) + design @ design.T)
    results = integrate_in_common(targets, SETTINGS, np.random.default_rng(1))
    assert len({label for each in results for label in each.common_draws}) == 1
    for result, y in zip(results, datasets, strict=True):
        logs = marginal.logpdf(misses(grid, y)) + stats.norm.logpdf(grid)
        truth = logsumexp(logs, b=grid[1] - grid[0]) + 2 * np.log(2 * np.pi)
        assert result.diagnostics["search"] == "annealing"
        assert result.diagnostics["peaks"] > 1
        assert abs(result.lnZ - truth) < 3 * result.lnZ_err


@pytest.mark.parametrize("fallback", [True, False])
def test_members_whose_quick_draws_fail_share_an_annealing_if_they_may(fallback, monkeypatch):
    def doubted(path, members, *_):
        return [(None, ["doubted"])] * len(members)

    monkeypatch.setattr("cobaya_sectors.evidence.integrate._measured", doubted)
    targets, truths = zip(*(linear(np.full(4, level)) for level in (4.5, 4.7, 4.2)), strict=True)
    settings = replace(SETTINGS, fallback=fallback)
    results = integrate_in_common(targets, settings, np.random.default_rng(1))
    if not fallback:
        assert results == [None] * 3
        return
    assert len({label for each in results for label in each.common_draws}) == 1
    for result, truth in zip(results, truths, strict=True):
        assert result.diagnostics["search"] == "annealing"
        assert abs(result.lnZ - truth) < 4 * result.lnZ_err


def test_members_that_pass_in_different_attempts_of_an_annealing_are_all_served(monkeypatch):
    checked, attempts = Annealing._checked, []

    def doubting_one_at_first(self, proposal, draws):
        attempts.append(found := checked(self, proposal, draws))
        return found if len(attempts) > 1 else [(found[0][0], ["doubted"]), *found[1:]]

    monkeypatch.setattr(Annealing, "_checked", doubting_one_at_first)
    # The later draws are more, as they are after a real failure.
    monkeypatch.setattr(importance, "_draws_needed", lambda *_: 2048 * (1 + len(attempts)))
    datasets = np.array([[4, 1, 0, 2], [4.5, 1.5, -0.5, 2], [3.5, 0, 1, 3]])
    targets = [
        least_squares(
            lambda x, y=y: y - np.column_stack([np.exp(2 * x[:, 0]), x[:, 1:]]) @ DESIGN.T
        )
        for y in datasets
    ]
    first, *others = integrate_in_common(targets, SETTINGS, np.random.default_rng(1))
    assert len(attempts) == 2
    for result, target in zip([first, *others], targets, strict=True):
        alone = integrate(target, SETTINGS, np.random.default_rng(2))
        assert abs(result.lnZ - alone.lnZ) < 4 * np.hypot(result.lnZ_err, alone.lnZ_err)


def test_the_ladder_corrects_a_skewed_parameter_and_makes_the_draws_asked_for():
    """c has a log-uniform prior, and a likelihood that is far wider above its peak than below."""
    priors = Priors({"a": stats.uniform(-1, 1), "b": stats.norm(), "c": stats.loguniform(0.1, 10)})

    def skewed(c):
        return np.log(c) * (2.5 - 1.5 * np.tanh(np.log(c) / 2))

    def residuals(x):
        return np.column_stack([np.exp(x[:, 0]) * x[:, 1], skewed(x[:, 2])])

    target = replace(least_squares(residuals, (0, 1)), priors=priors)
    settings = replace(SETTINGS, fallback=False, min_ess=20_000)
    result = integrate(target, settings, np.random.default_rng(1))
    shares = (np.arange(4000) + 0.5) / 4000
    of_c = np.exp(-(skewed(0.1 * 100**shares) ** 2) / 2).mean()
    truth = np.log(of_c * np.mean((1 + np.exp(-2 * shares)) ** -0.5))
    assert (result.diagnostics["search"], result.warnings) == ("ladder", [])
    assert 20_000 <= result.ess < 30_000
    assert abs(result.lnZ - truth) < 4 * result.lnZ_err < 0.02


def test_a_family_draws_its_further_samples_once_and_alike_from_its_files(tmp_path, monkeypatch):
    """So coarse a precision leaves every member too few samples."""
    catalog, sizes = SMALL | {"seeds": [1], "sampler": {"Evidence": {"precision": 0.2}}}, []

    def noting(targets, *arguments):
        sizes.append(len(targets))
        return drawn_again(targets, *arguments)

    monkeypatch.setattr("cobaya_sectors.constraints.element.drawn_again", noting)
    unbroken = run(catalog, tmp_path, workers=1)
    assert sizes == [4, 4]
    assert all(each.ess > 1000 for each in unbroken.datasets["des"].elements.values())
    (tmp_path / "runs/des/low_z/posterior.npz").unlink()
    assert dict(run(catalog, tmp_path, workers=2)) == dict(unbroken)


def on_spectra(sectors):
    study = Study.check({"sectors": sectors, "datasets": {"des": "DESDovekie"}})
    return Problem.of(study.job(*study.pairs[-1]).model).target()


def test_the_ladder_carries_a_parameter_that_rests_on_its_bound():
    target = on_spectra({"E": ["w_smooth"], "nu": ["mnu"]})
    result = integrate(target, Settings(precision=0.05, fallback=False), np.random.default_rng(1))
    assert (result.diagnostics["search"], result.warnings) == ("ladder", [])


def test_on_spectra_all_but_the_hard_parameters_are_refitted():
    """A fit that starts outside the emulator's range stalls there, and the refit is refused."""
    integrand, rng = Integrand(on_spectra({"rd": ["ede"]})), np.random.default_rng(1)
    peak = find_peaks(integrand, 100_000, rng)[0]
    with outlined([integrand]):
        variation = nonlinearity(integrand, peak)
    hard = ~refitted_parameters(integrand, peak, variation, rng)
    assert set(np.array(integrand.target.priors.names)[hard]) <= {"fde_zc", "log10_zc", "theta_i"}
