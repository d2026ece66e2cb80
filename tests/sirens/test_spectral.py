"""Spectral sirens: the sums, the built-in summary, its range, and users' files."""

from typing import ClassVar

import numpy as np
import pytest
import spectral_siren_tools as plain
from cobaya.model import get_model
from cobaya_sectors.likelihoods import SpectralSirens
from inputs import SECTORS, model_of
from scipy.stats import kstest
from siren_tools import universe

from cobaya_sectors.blocks import siren_marginal
from cobaya_sectors.blocks.siren_curve import RATIO
from cobaya_sectors.blocks.siren_marginal import Marginaliser
from cobaya_sectors.blocks.siren_population import Draws, Mergers
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.data.siren_injections import Thresholds, read_injections
from cobaya_sectors.data.spectral_siren import gwtc3, listed_events, read_mergers
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.audit import audit
from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.evidence.execute import run_evidence
from cobaya_sectors.evidence.learned import RIM, SHARE_IN_RIM
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.target import Samples
from cobaya_sectors.physics.propagation import DistanceRatio, ModifiedPropagation
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.sectors.models.propagation import FrictionModes, Xi

FIDUCIAL = cosmology((), at_fiducial())
LIMITS = Thresholds(1.0, 10.0)
XI = np.geomspace(0.3, 10, 200)
DIRECT_XI, DIRECT_FOUR = -0.585, -0.834


class Wiggle(SectorModel, ModifiedPropagation):
    name = "wiggle"
    sector = "GW"
    params: ClassVar = {"A": {"prior": {"min": 0.02, "max": 0.03}}}

    def log_distance_ratio(self, z, params):
        return params["A"][:, None] * np.sin(40 * np.minimum(z, 0.8))


@pytest.fixture(scope="module")
def mock():
    rng = np.random.default_rng(1)
    return plain.mock_events(12, 500, 1.0, rng), *plain.mock_injections(80_000, rng)


@pytest.fixture
def files(mock, tmp_path):
    events, rows, found = mock
    path = plain.write_injections(tmp_path / "i.hdf", rows, found, "O4", np.random.default_rng(0))
    return plain.write_events(tmp_path, events), path


def test_binned_sums_follow_a_plain_likelihood_on_any_curve(mock):
    events, rows, found = mock
    mergers = Mergers([Draws(*each) for each in events], Draws(*rows[:, found]))
    marginaliser, rng = Marginaliser.of(mergers, FIDUCIAL), np.random.default_rng(2)
    universes = universe(np.array([68.2, 55, 80, 68.2]), np.array([1, 0.5, 2, 6]))
    curves = np.exp(DistanceRatio(plain.Z).log_distance(universes))
    ours, theirs = [], []
    all_numbers, _ = marginaliser.space.numbers(RATIO.log_distance(universes))
    for numbers, curve in zip(all_numbers, curves, strict=True):
        populations = plain.TRUTH * np.exp(0.1 * rng.standard_normal((3, 11)))
        populations[:, 4] = 190
        ours += [*marginaliser.sums(numbers).log_likelihood(populations)]
        theirs += [
            plain.plain_log_likelihood(events, rows[:, found], curve, each) for each in populations
        ]
    assert np.ptp(theirs) > 3
    # The rounding of 500 samples to bins, which is largest where a population ends.
    np.testing.assert_allclose(ours, theirs, atol=0.15)


def test_the_summary_gives_the_direct_joint_evidences():
    block = SpectralSirens().block
    assert len(gwtc3().events) == 59
    assert block.log_likelihood(FIDUCIAL) == pytest.approx(0, abs=1e-6)
    logs = block.log_likelihood(universe(Xi0=XI))
    # From scripts/validate_spectral_sirens.py, whose integrals use neither bins nor the fit.
    assert np.log(np.exp(logs).mean()) == pytest.approx(DIRECT_XI, abs=0.1)
    assert block.log_likelihood(universe(Xi0=4.0)) == pytest.approx(DIRECT_FOUR, abs=0.1)


def test_residuals_give_the_likelihood_of_real_and_mock_data():
    block, points = SpectralSirens().block, universe(np.array([50, 68, 90]), np.array([0.3, 2, 30]))
    for each in block, block.with_data(block.simulate(FIDUCIAL, np.random.default_rng(0))[0]):
        total = each.log_likelihood(points) + 0.5 * np.square(each.residuals(points)).sum(axis=1)
        assert np.ptp(total) < 1e-8


def test_a_mock_without_noise_peaks_at_its_truth_and_fails_the_check_far_from_it():
    block = SpectralSirens().block
    block = block.with_data(block.simulate(universe(Xi0=0.5), None)[0])
    assert XI[block.log_likelihood(universe(Xi0=XI)).argmax()] == pytest.approx(0.5, rel=0.02)
    check = block.components(universe(Xi0=np.array([0.5, 10])), None)["redshifts"]
    assert check.tail()[0] > 0.9 > 0.01 > check.tail()[1]


def siren_model(model, priors, engine="builtin"):
    theory = {SECTORS: {"models": model, "engine": engine}}
    params = {"H0": 68.2, "ombh2": 0.0223, "omch2": 0.1175, "A_GW": 1} | priors
    return model_of({"SpectralSirens": None}, params, theory)


def audited(model, values):
    samples = Samples(np.c_[values], np.ones(len(values)))
    return audit(model, samples, np.random.default_rng(0), rejected=[])


def test_an_evidence_carries_the_error_and_is_unresolved_on_curves_that_the_summary_lacks():
    inside = audited(siren_model({"xi": None}, Xi.params), [0.3, 1, 2, 10])
    assert not inside.unresolved
    assert 0.02 < np.linalg.norm([*inside.shared_errors.values()]) < 0.15
    wide = siren_model({"xi": None}, {"Xi0": {"prior": {"min": 0.1, "max": 50}}})
    assert "the size of d_GW" in audited(wide, [1, 2, 30]).unresolved[0]
    wiggle = siren_model({"wiggle": {"class": Wiggle}}, Wiggle.params)
    [sharp] = audited(wiggle, [0.02, 0.03]).unresolved
    assert "too sharp" in sharp and "Narrow the priors" in sharp


def test_repeated_events_are_refused():
    name, theory = "cobaya_sectors.likelihoods.SpectralSirens", {"cobaya_sectors.Sectors": None}
    params = {"H0": 68, "ombh2": 0.0223, "omch2": 0.118}
    twice = {name: None, "again": {"class": name}}
    with pytest.raises(InputError, match="both hold GW190408"):
        get_model({"likelihood": twice, "theory": theory, "params": params})


def test_camb_gives_the_same_likelihood_errors_and_range():
    pytest.importorskip("camb")
    wide = {"Xi0": {"prior": {"min": 0.1, "max": 50}}}
    ours, theirs = (siren_model({"xi": None}, wide, engine) for engine in ("builtin", "camb"))
    for xi in 0.4, 3.0:
        assert theirs.loglike([xi])[0] == pytest.approx(ours.loglike([xi])[0], abs=2e-3)
    errors = [[*audited(each, [0.4, 3.0]).shared_errors.values()] for each in (ours, theirs)]
    np.testing.assert_allclose(*errors, atol=2e-3)
    assert "the size of d_GW" in audited(theirs, [1, 30]).unresolved[0]


def test_the_mode_of_friction_spans_the_binaries_and_its_prior_is_in_range():
    block = SpectralSirens().block
    model = FrictionModes().for_data([block])
    steps = np.linspace(-4, 4, 81)
    universes = cosmology([model], at_fiducial(s_GW_1=model.sigma * steps))
    weights = np.exp(block.log_likelihood(universes) - steps**2 / 2)
    in_rim = np.max([*block.reach(universes).values()], axis=0) > RIM
    assert np.average(in_rim, weights=weights) < SHARE_IN_RIM / 2
    # One Fisher unit costs a mock a χ² of about 1, and goes on growing out to z = 1.
    mock = block.with_data(block.simulate(FIDUCIAL, None)[0])
    small = cosmology([model], at_fiducial(s_GW_1=0.1))
    assert -2 * mock.log_likelihood(small) / 0.1**2 == pytest.approx(1, rel=0.2)
    near, far = DistanceRatio(np.array([0.3, 1])).from_builtin(small)[0]
    assert far / near == pytest.approx(np.log(2) / np.log(1.3), rel=0.1)


def test_a_catalog_writes_the_binaries_into_the_basis():
    data = {"gw": {"Sirens": None, "SpectralSirens": None}}
    content = {"base": "compressed", "sectors": {"GW": ["friction_modes"]}, "datasets": data}
    [model] = Catalog.read(content).elements[-1].models
    assert model.sirens[1] == pytest.approx(gwtc3().as_bright, rel=2e-3)


def test_the_check_of_the_masses_is_uniform_at_the_truth_and_fails_with_the_peak_moved(mock):
    _, rows, found = mock
    moved, tails = np.array(plain.TRUTH), []
    moved[6] = 48
    for seed in range(12):
        rng = np.random.default_rng(seed)
        events = [Draws(*each) for each in plain.mock_events(150, 100, 1.0, rng)]
        marginaliser = Marginaliser.of(Mergers(events, Draws(*rows[:, found])), FIDUCIAL)
        sums = marginaliser.sums(marginaliser.space.origin)
        tails.append(sums.mass_fit(np.array([plain.TRUTH, moved]), rng))
    right, wrong = np.transpose(tails)
    assert kstest(right, "uniform").pvalue > 0.01 > np.median(wrong)
    real = SpectralSirens().block.components(FIDUCIAL, None)["masses"]
    assert real.tail() == pytest.approx(gwtc3().mass_fit.mean(), abs=0.05)


@pytest.mark.parametrize("layout", ["O3", "O4"])
def test_sensitivity_files_give_the_found_injections_in_the_detectors_frame(mock, tmp_path, layout):
    _, rows, found = mock
    path = plain.write_injections(tmp_path / "i.h5", rows, found, layout, np.random.default_rng(0))
    read = np.array(read_injections(path, LIMITS)[0])
    far = read[2] > 10
    ratios = (read / rows[:, found])[:, far]
    np.testing.assert_allclose(ratios[:3], 1, rtol=2e-3)
    np.testing.assert_allclose(ratios[3], ratios[3].mean(), rtol=2e-3)
    with pytest.raises(InputError, match="no injection has a false-alarm rate"):
        read_injections(path, Thresholds(0.01, 10))


def test_a_table_of_injections_and_other_distance_priors(mock, files, tmp_path):
    events, rows, found = mock
    table, path = files[0], tmp_path / "found.csv"
    np.savetxt(path, rows[:, found].T, delimiter=",", header="m1_det,m2_det,d_L,p_draw")
    table.write_text(table.read_text().replace("euclidean", "Uniform", 1))
    mergers = read_mergers(listed_events(table), path, LIMITS, FIDUCIAL)
    np.testing.assert_allclose(mergers.injections, rows[:, found])
    np.testing.assert_allclose(mergers.events[0].density, 1)
    np.testing.assert_allclose(np.sort(mergers.events[1].density), np.sort(events[1][3]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mock1,1.h5", "other,0.h5", "in line 2 too"),
        ("1.h5", "lost.h5", "no file"),
        ("euclidean", "volume", "prior"),
        ("C01:Mixed", "C01", "posterior"),
    ],
)
def test_faults_in_the_table_of_events(files, old, new, message):
    table, path = files
    table.write_text(table.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        SpectralSirens({"events_file": table, "injections_file": path})


@pytest.mark.parametrize(
    ("factors", "message"), [((1, 1, 1e-3, 1), "Check the units"), ((40, 1, 1, 1), "heavier")]
)
def test_events_that_the_injections_do_not_describe(mock, files, factors, message):
    table, path = files
    plain.write_events(table.parent, [mock[0][0] * np.c_[list(factors)], *mock[0][1:]])
    with pytest.raises(InputError, match=message):
        SpectralSirens({"events_file": table, "injections_file": path})


def test_a_marginal_likelihood_is_kept_until_its_files_change(mock, files, monkeypatch):
    calls = []
    monkeypatch.setattr(siren_marginal, "marginalised", lambda *a: calls.append(a) or gwtc3())
    options = dict(zip(("events_file", "injections_file"), files, strict=True))
    for _ in range(2):
        SpectralSirens(options)
    assert len(calls) == 1
    SpectralSirens(options | {"false_alarm_rate": 0.5})
    plain.write_events(files[0].parent, [each[:, 1:] for each in mock[0]])
    SpectralSirens(options)
    assert len(calls) == 3


@pytest.mark.parametrize(
    ("samples", "injections", "message"),
    [(500, 60, "Give more injections"), (8, 3000, "mock0 counts as about")],
)
def test_too_few_effective_draws_are_refused(mock, monkeypatch, samples, injections, message):
    events, rows, found = mock
    draws = [Draws(*events[0][:, :samples]), *(Draws(*each) for each in events[1:])]
    mergers = Mergers(draws, Draws(*rows[:, found][:, :injections]))
    # The prior serves as the proposal: with 12 events it is near enough to count effective sizes.
    prior = siren_marginal.Proposal(np.zeros((10, 11)), np.ones(1), np.zeros((1, 11)), [np.eye(11)])
    monkeypatch.setattr(Marginaliser, "proposals", lambda self: [prior] * 5)
    monkeypatch.setattr(siren_marginal, "_CURVES", 4)
    with pytest.raises(InputError, match=message):
        siren_marginal.marginalised(mergers, FIDUCIAL, ("mock0", *"abcdefghijk"), "", "mine")


def test_an_event_that_no_population_can_make_is_refused(mock):
    events, rows, found = mock
    light = events[0] * np.c_[[1, 1.5 / events[0][1].max(), 1, 1]]
    mergers = Mergers([Draws(*each) for each in (light, *events[1:])], Draws(*rows[:, found]))
    with pytest.raises(InputError, match=r"mine: .* under 2 or over 200"):
        siren_marginal.marginalised(mergers, FIDUCIAL, tuple("abcdefghijkl"), "", "mine")


def test_friction_beside_spectra_is_one_peak_with_the_evidence_of_a_grid():
    catalog = {"sectors": {"GW": ["friction_modes"]}, "datasets": {"s": "SpectralSirens"}}
    read = Catalog.read(catalog)
    off, on = (build_model(read.model_input("s", each)) for each in read.elements)
    runs = [run_evidence(each, {"seed": 1, "precision": 0.01}) for each in (off, on)]
    assert runs[1].record.diagnostics["search"] == "one peak"
    # The other data fix the rest so well that the sirens see one cosmology.
    problem, samples = Problem.of(on), runs[1].result.samples
    x = np.tile(samples.weights @ samples.points, (400, 1))
    k = problem.priors.names.index("s_GW_1")
    x[:, k] = on.prior.pdf[k].ppf((np.arange(400) + 0.5) / 400)
    likelihood = np.exp(problem.blocks["SpectralSirens"].log_likelihood(problem.predict(x)))
    lnB = runs[1].record.lnZ - runs[0].record.lnZ
    assert lnB == pytest.approx(np.log(likelihood.mean() / likelihood[200]), abs=0.04)
