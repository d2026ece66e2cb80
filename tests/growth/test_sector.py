"""The basis of pert, and the sector in a catalog."""

from dataclasses import replace

import numpy as np
import pytest
from inputs import model_of
from scipy.optimize import least_squares

from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.checks.leakage import leakage
from cobaya_sectors.evidence.execute import run_evidence
from cobaya_sectors.sectors.baseline import cosmology
from cobaya_sectors.sectors.registry import MODELS, make_model

MODES = MODELS["growth_modes"]()


@pytest.mark.parametrize("direction", [*np.eye(3), np.ones(3) / np.sqrt(3)], ids=str)
def test_a_fisher_unit_costs_one_after_refitting(direction):
    reference, size = MODES.reference(), 0.1
    injected = dict(zip(MODES.amplitude_names, size * direction, strict=True))
    mock = reference.whitened_model(cosmology([MODES], reference.at_fiducial(**injected)))
    start = reference.at_fiducial()

    def residuals(scales):
        point = {name: start[name] * scale for name, scale in zip(start, scales, strict=True)}
        return (reference.whitened_model(cosmology((), point)) - mock)[0]

    fit = least_squares(residuals, np.ones(len(start)))
    # The response is linear to a few percent at this size.
    assert 2 * fit.cost == pytest.approx(size**2, rel=0.03)


def test_capture_applies_to_mu_and_sigma_separately():
    """Σ's first eigenvalue alone is 90% of the sum, so one rule for both would drop μ."""
    modes = replace(MODES, capture=0.5)
    assert modes.modes.shape == (6, 2)
    assert np.linalg.matrix_rank(modes.modes[:3]) == np.linalg.matrix_rank(modes.modes[3:]) == 1


def test_the_default_sigma_keeps_the_prior_physical():
    def width(model):
        names = model.amplitude_names
        curves = model.curves(
            np.linspace(0, 2.5, 51), dict(zip(names, np.eye(len(names)), strict=True))
        )
        rows = [rows for label, rows in curves.items() if "eta" not in label]
        return model.sigma * np.linalg.norm(rows, axis=1).max()

    assert MODES.sigma == 2 and width(MODES) < 1
    finer = make_model("growth_modes", MODES.entry() | {"capture": 0.999}, "test")
    assert finer.sigma < 2 and width(finer) == pytest.approx(1, abs=0.01)
    assert make_model("growth_modes", {"capture": 0.999, "sigma": 3}, "test").entry()["sigma"] == 3


def test_mu_sigma_lies_in_the_basis():
    found = MODELS["mu_sigma"]().amplitudes(mu0=np.array([0.05, 0]), sigma0=np.array([0, 0.02]))
    lengths = np.linalg.norm(found.modes, axis=1)
    assert (lengths > 0.1).all() and (found.remainder < 0.15 * lengths).all()


def test_the_shipped_catalog_does_not_leak():
    catalog = Catalog.read("compressed_growth")
    assert len({element.sectors for element in catalog.elements}) == 16
    result = leakage(replace(catalog, datasets={"union3": catalog.datasets["union3"]}))
    assert result["passed"]
    assert any(test["model"] == "growth_modes" and test["passed"] for test in result["tests"])


def test_an_evidence_carries_the_errors_of_the_fit():
    model = model_of(
        {"DESIBAO": None, "CompressedCMB": {"primordial": True}, "Growth": None, "CMBLensing": None}
    )
    record = run_evidence(model, {"seed": 1, "precision": 0.05}).record
    assert record.diagnostics["share_at_emulator_edge"] == 0 and not record.warnings
    sizes = [np.linalg.norm(errors) for errors in record.shared_errors.values()]
    assert len(sizes) == 2 and min(sizes) > 0 and max(sizes) < 0.05


def test_a_posterior_at_the_edge_of_the_fit_is_unresolved():
    params = {"ns": {"prior": [1.22, 1.25], "ref": 1.235}, "ombh2": 0.0223, "omch2": 0.12, "H0": 68}
    [reason] = run_evidence(
        model_of({"Growth": None}, params), {"seed": 1, "precision": 0.05}
    ).record.unresolved
    assert "edge of the emulator's range, mostly in ns" in reason
