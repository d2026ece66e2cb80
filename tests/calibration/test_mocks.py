"""The truths, the mock data and their evidences."""

from dataclasses import replace

import numpy as np
import pytest
from calibration_tools import RULER
from scipy.stats import chisquare, kstest
from supernova_tools import Survey

from cobaya_sectors.blocks.bao import BAOBlock
from cobaya_sectors.blocks.block import NoMocks
from cobaya_sectors.catalog.run import Study
from cobaya_sectors.checks.calibration.analysis import MockAnalysis, evidences, highest_peak
from cobaya_sectors.checks.calibration.design import Design
from cobaya_sectors.checks.calibration.mocks import draw_mock
from cobaya_sectors.checks.calibration.truths import Truth, Truths
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence import family
from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.evidence.execute import run_evidence
from cobaya_sectors.evidence.integrate import integrate
from cobaya_sectors.evidence.peaks import best_fit
from cobaya_sectors.evidence.problem import ForwardModel
from cobaya_sectors.evidence.target import Integrand, Settings


@pytest.fixture(scope="module")
def geometry():
    datasets = {"pantheon": "PantheonPlus", "union": "Union3"}
    return MockAnalysis(Study.check({"base": "compressed", "datasets": datasets}), Design())


@pytest.fixture(scope="module")
def cpl():
    catalog = {
        "base": "compressed",
        "sectors": {"E": ["cpl"]},
        "datasets": {"union": "Union3"},
        "pattern_prior": {"E": 0.8},
    }
    return MockAnalysis(Study.check(catalog), Design(kinds=("prior", "single")))


class Noiseless(Design):
    def stream(self, *key):
        return None if "noise" in key else super().stream(*key)


def test_compilations_share_the_bao_and_the_cmb_but_not_their_noise(geometry):
    for index in range(10):
        first, second = geometry.mock(index).data.values()
        for label in ("DESIBAO", "CompressedCMB"):
            assert np.array_equal(first[label], second[label])
    assert first["PantheonPlus"][-1] != second["Union3"][-1]
    assert not np.array_equal(first["DESIBAO"], geometry.mock(0).data["pantheon"]["DESIBAO"])


@pytest.mark.parametrize("dataset", ["pantheon", "union"])
@pytest.mark.parametrize("model", ["survey_modes", "low_z"])
def test_an_offset_of_8_units_costs_the_refitted_baseline_64(geometry, dataset, model):
    bench = geometry.bench
    [element] = [each for each in bench.elements.values() if each.name == model]
    centre = bench.centre(dataset)
    truth = Truth(
        element, dict(zip(bench.baseline(dataset).priors.names, centre, strict=True)), 8.0
    )

    def log_likelihood(truth):
        data = draw_mock(bench, Noiseless(), 0, [truth]).data[dataset]
        return best_fit(bench.baseline(dataset).with_data(data).target(), centre)[1]

    # The unit comes from a linear refit, and this one is exact.
    cost = 2 * (log_likelihood(replace(truth, amplitude=0.0)) - log_likelihood(truth))
    assert cost == pytest.approx(64, rel=0.01)


def test_injected_modes_have_their_amplitude(geometry):
    truth = geometry.mock(2).truth
    assert truth.element.name == "w_modes"
    assert np.linalg.norm([truth.parameters[f"s_E_{k}"] for k in (1, 2, 3)]) == pytest.approx(8)


def test_prior_draws_follow_the_pattern_prior_and_the_cut(cpl):
    truths = Truths(cpl.bench, Design(kinds=("prior",)))
    drawn = [next(truths.candidates(index)) for index in range(1000)]
    w, wa = np.array([[t.parameters["w"], t.parameters["wa"]] for t in drawn if t.element.models]).T
    assert chisquare([len(w), 1000 - len(w)], [800, 200]).pvalue > 0.01
    assert (w + wa < 0).all()
    # Of the 15.5 units of area that the cut keeps, 5 have w < −2.
    assert chisquare([sum(w < -2), sum(w >= -2)], len(w) * np.array([5, 10.5]) / 15.5).pvalue > 0.01


def test_prior_draws_follow_a_smooth_external_prior():
    catalog = RULER | {"prior": {"local": "lambda H0: -0.5 * (H0 - 73)**2"}}
    trials = MockAnalysis(Study.check(catalog), Design(kinds=("prior",)))
    H0 = [trials.mock(index).truth.parameters["H0"] for index in range(300)]
    assert kstest(np.array(H0) - 73, "norm").pvalue > 0.01


def test_a_sector_without_fisher_units_is_injected_through_its_detection_model(cpl):
    trial = cpl.run(1)
    assert (trial.kind, trial.pattern, trial.element) == ("single", "1", "w_modes (default)")


def test_the_forward_model_has_the_evidence_of_the_sampler(cpl):
    """With the normalisation of the cut, 0.25 in ln Z."""
    bench = cpl.bench
    [found] = evidences(
        [bench.problems("union")], bench.priors.ln_element, 0.02, np.random.default_rng(1)
    )
    for i, element in bench.elements.items():
        record = run_evidence(bench.study.job("union", element).model, {"seed": 1}).record
        assert found.results[i].lnZ == pytest.approx(record.lnZ, abs=0.06)


def test_a_mock_has_cobayas_posterior_on_both_sides_of_a_cut(cpl):
    bench, rng = cpl.bench, np.random.default_rng(4)
    [element] = [each for each in bench.elements.values() if each.name == "cpl"]
    real, data = bench.problem("union", element), cpl.mock(0).data["union"]
    fresh = ForwardModel(build_model(bench.study.catalog.model_input("union", element)))
    for label, likelihood in fresh.labels.items():
        likelihood.use_mock(data[label])
    x = real.priors.to_parameters(rng.standard_normal((40, len(real.priors))))
    before = real.evaluate(x).log_likelihood
    ours = Integrand(real.with_data(data).target())(real.priors.to_gaussian(x))[1].log_likelihood
    theirs = [fresh.model.logpost(point) for point in x] - real.priors.log_density(x)
    assert 0 < np.isinf(ours).sum() < len(x)
    assert ours == pytest.approx(theirs, rel=1e-7)
    assert np.array_equal(real.evaluate(x).log_likelihood, before)


def test_shared_draws_give_the_evidences_of_separate_runs(geometry):
    bench, rng, pulls = geometry.bench, np.random.default_rng(2), []
    for index in (0, 2, 17, 18):
        datasets = [
            {i: each.with_data(data) for i, each in bench.problems(name).items()}
            for name, data in geometry.mock(index).data.items()
        ]
        shared = evidences(datasets, bench.priors.ln_element, 0.05, rng)
        for elements, found in zip(datasets, shared, strict=True):
            for i, quick in found.results.items():
                exact = integrate(elements[i].target(), Settings(precision=0.01), rng)
                assert quick.lnZ_err <= 0.05
                pulls.append((quick.lnZ - exact.lnZ) / np.hypot(quick.lnZ_err, exact.lnZ_err))
    assert np.abs(pulls).max() < 4
    assert np.sqrt(np.mean(np.square(pulls))) < 1.3


@pytest.mark.parametrize(
    "corner",
    [
        {"H0": 50.1, "ombh2": 0.0249, "omch2": 0.159, "s_E_1": -8, "s_E_2": 6, "s_E_3": -8},
        {"H0": 89.9, "ombh2": 0.0191, "omch2": 0.081, "s_E_1": 8, "s_E_2": -6, "s_E_3": 8},
    ],
)
def test_far_corners_of_the_prior_are_found_without_a_hint(geometry, corner):
    bench, rng = geometry.bench, np.random.default_rng(3)
    [true] = [i for i, each in bench.elements.items() if each.name == "w_modes+survey_modes"]
    mock = draw_mock(bench, geometry.design, 0, [Truth(bench.elements[true], corner, None)])
    for name, data in mock.data.items():
        elements = {i: each.with_data(data) for i, each in bench.problems(name).items()}
        [found] = evidences([elements], bench.priors.ln_element, 0.05, rng)
        assert found.trusted
        target = elements[true].target()
        told = integrate(
            target, Settings(precision=0.03), rng, known=[highest_peak(target, [corner])]
        )
        assert found.results[true].lnZ == pytest.approx(told.lnZ, abs=0.15)


def test_a_users_own_supernovae_take_one_mock_in_every_element(tmp_path):
    """Without noise, and with no offset, each element's block must fit the mock exactly."""
    survey = Survey()
    options = survey.write(tmp_path) | {"stat_covariance_file": str(tmp_path / "stat.txt")}
    np.savetxt(options["stat_covariance_file"], np.diag(survey.error**2))
    catalog = {
        "base": "compressed",
        "sectors": {"SN": ["survey_modes", "low_z"]},
        "datasets": {"own": {"Supernovae": options}},
    }
    trials = MockAnalysis(Study.check(catalog), Design())
    data = draw_mock(trials.bench, Noiseless(), 1, [trials.mock(1).truth]).data["own"]
    for element in trials.bench.problems("own").values():
        block = element.with_data(data).blocks["Supernovae"]
        predictions = element.predict(trials.bench.centre("own")[None])
        assert block.gaussian.chi2(block.model(predictions)) < 1e-6
    assert trials.run(2).outcomes["own"].lnB[0] > 2.5


def doubting(result):
    """As a fit that stalled far below its peak would come back."""
    low = {"lnZ": result.lnZ - 1000, "log_likelihood": result.log_likelihood - 1000}
    return replace(result, warnings=["Stalled."], **low)


def test_a_doubted_evidence_is_tried_again_and_then_sets_its_mock_aside(monkeypatch):
    trials = MockAnalysis(Study.check(RULER), Design(kinds=("null",)))
    [sound] = trials.run(0).outcomes.values()

    retry_fails = False

    def ruler_fails(target, settings, *arguments):
        result = integrate(target, settings, *arguments)
        fails = len(target.priors) == 4 and (retry_fails or not settings.fallback)
        return doubting(result) if fails else result

    monkeypatch.setattr(family, "integrate", ruler_fails)
    [mended] = trials.run(0).outcomes.values()
    assert mended.lnB == pytest.approx(sound.lnB, abs=0.05)
    assert not mended.doubts
    retry_fails = True
    [lost] = trials.run(0).outcomes.values()
    assert (lost.set_aside, lost.doubts, lost.verdict) == (True, ["Stalled."], None)


def test_a_doubt_that_cannot_matter_is_counted_and_the_mock_kept(monkeypatch):
    trials = MockAnalysis(Study.check(RULER), Design(kinds=("single",), amplitudes=(12.0,)))

    def baseline_fails(target, *arguments):
        result = integrate(target, *arguments)
        return replace(result, warnings=["Tail."]) if len(target.priors) == 3 else result

    monkeypatch.setattr(family, "integrate", baseline_fails)
    [outcome] = trials.run(0).outcomes.values()
    assert outcome.doubts == ["Tail."]
    assert outcome.P[0] > 1 - 1e-5


def test_past_an_emulators_range_an_injection_shrinks_and_the_prior_is_refused(monkeypatch):
    simulate = BAOBlock.simulate

    def limited(block, predictions, rng):
        if abs(predictions.parameter("rdrag")[0] / 147.6 - 1) > 0.017:
            raise NoMocks("Outside the range.")
        return simulate(block, predictions, rng)

    monkeypatch.setattr(BAOBlock, "simulate", limited)
    study = Study.check(RULER)
    # 8 units are 2.2% of r_d.
    assert MockAnalysis(study, Design(kinds=("single",))).mock(0).truth.amplitude == 4
    with pytest.raises(InputError, match=r"Outside the range\. .* leave `prior` out"):
        MockAnalysis(study, Design())


def test_a_built_in_sector_without_fisher_units_takes_no_injection():
    outlier = Study.check(RULER | {"sectors": {"BAO": ["bao_outlier"]}})
    with pytest.raises(InputError, match="sector BAO has no Fisher units"):
        MockAnalysis(outlier, Design())
