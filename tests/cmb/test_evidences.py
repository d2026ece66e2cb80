"""Posteriors against published ones, the compressions, and the emulator's error in ln B."""

from dataclasses import replace

import numpy as np
import pytest
import yaml
from inputs import SECTORS, model_of

from cobaya_sectors.averaging.aggregate import summarise
from cobaya_sectors.averaging.plan import Element, Plan
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.run import Study, run
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.execute import run_evidence
from cobaya_sectors.evidence.pointwise import evaluate_rows
from cobaya_sectors.evidence.record import RunRecord

# ω_b, ω_c and 100 θ*. Planck's are with lensing, and ACT's with SRoll2 and its foregrounds.
PUBLISHED = {
    "Planck2018": {"ombh2": (0.02237, 15e-5), "omch2": (0.12, 12e-4), "thetastar": (1.0411, 31e-5)},
    "ACTDR6": {"ombh2": (0.02259, 17e-5), "omch2": (0.1238, 21e-4), "thetastar": (1.04075, 31e-5)},
}


def posterior(likelihoods, **blocks):
    model = model_of(likelihoods, {"thetastar": None}, **blocks)
    record = run_evidence(model, {"seed": 1, "precision": 0.005}).record
    assert not record.warnings
    return record.posterior


@pytest.mark.parametrize(
    ("name", "release"), [("Planck2018", "planck_2018"), ("ACTDR6", "act_dr6")]
)
def test_lcdm_is_as_published_and_as_compressed(name, release, cmb_packages):
    full = posterior({name: None}, packages_path=cmb_packages)
    for parameter, (mean, sigma) in PUBLISHED[name].items():
        assert full[parameter]["mean"] == pytest.approx(mean, abs=0.3 * sigma)
        assert full[parameter]["std"] == pytest.approx(sigma, rel=0.2)
    compressed = posterior({"CompressedCMB": {"release": release, "primordial": True}})
    for parameter in ("H0", "thetastar", "ombh2", "omch2", "logA", "ns"):
        found, expected = compressed[parameter], full[parameter]
        assert found == pytest.approx(expected, abs=0.04 * expected["std"])


def test_five_numbers_give_the_evidence_of_three_over_the_priors_volume():
    three, five = (
        run_evidence(model_of({"CompressedCMB": {"primordial": flag}}), {"seed": 1}).record
        for flag in (False, True)
    )
    assert five.lnZ - three.lnZ == pytest.approx(-np.log((3.91 - 1.61) * (1.2 - 0.8)), abs=0.03)
    # Lemos & Lewis's table.
    assert five.posterior["logA"] == pytest.approx({"mean": 3.0276, "std": 0.0175}, abs=1e-3)
    assert five.posterior["ns"] == pytest.approx({"mean": 0.96484, "std": 0.0047}, abs=3e-4)


@pytest.mark.parametrize("name", ["planck", "act"])
def test_the_catalogs_of_full_spectra_need_no_download(name, tmp_path):
    catalog = Catalog.read(name).source.content
    assert len(Catalog.read(name).plan.datasets) == 3
    smaller = {"datasets": {"union3": "Union3"}, "seeds": [1], "packages_path": str(tmp_path)}
    found = run(catalog | smaller, workers=1)["datasets"]["union3"]
    assert len(found["patterns"]) == 8
    # The emulator's error reaches the sectors that move the spectra.
    assert found["sectors"]["E"]["lnB_err"] > 0.02
    for element in found["elements"].values():
        [only] = element["runs"]
        assert only["lnZ_err"] <= 0.03
        assert not only["warnings"]
        assert only["lnZ_err"] < element["lnZ_err"] < 0.1


def test_engine_camb_corrects_the_emulators_evidence(cmb_packages, monkeypatch):
    """CAMB is replaced by the emulator plus a term whose effect on ln Z has a closed form."""
    emulated, exact = (
        model_of({"Planck2018": None}, theory={SECTORS: {"engine": e}}, packages_path=cmb_packages)
        for e in ("builtin", "camb")
    )
    before = run_evidence(emulated, {"seed": 1}).record
    ns, column = before.posterior["ns"], list(exact.prior.params).index("ns")

    def in_place_of_camb(model, workers, points):
        table, reasons = evaluate_rows(emulated, points)
        table[:, -1] += 0.4 + 0.1 * (points[:, column] - ns["mean"]) / ns["std"]
        return table, reasons

    monkeypatch.setattr("cobaya_sectors.evidence.execute.evaluate_on_cores", in_place_of_camb)
    after = run_evidence(exact, {"seed": 1, "precision": 0.02}).record
    assert after.calls == 200
    assert before.shared_errors and not after.shared_errors
    assert after.lnZ - before.lnZ == pytest.approx(0.4 + 0.1**2 / 2, abs=3 * 0.02)


def test_compressed_blocks_side_by_side_need_no_download():
    summary = run(Catalog.read("cmb").source.content | {"seeds": [1]}, workers=1)
    assert list(summary["datasets"]) == ["planck_pr4", "planck_2018", "act_dr6"]
    assert len(summary["swaps"]) == 3


def test_shared_errors_cancel_in_part_and_do_not_average_down():
    elements = {"off": Element("0"), "on": Element("1")}
    plan = Plan(sectors=("E",), elements=elements, datasets=("a", "b"), seeds=(1, 2, 3, 4))
    shared = {"off": [0.03, 0.04], "on": [0.03, -0.02]}
    records = [
        RunRecord(lnZ=0.0, lnZ_err=0.02, sampler="ours", seed=seed, dataset=dataset, element=name)
        for dataset in plan.datasets
        for name in elements
        for seed in plan.seeds
    ]
    alone = summarise(plan, records)
    summary = summarise(plan, [replace(r, shared_errors={"x": shared[r.element]}) for r in records])
    found = summary["datasets"]["a"]
    assert found["elements"]["off"]["lnZ_err"] == pytest.approx(np.hypot(0.01, 0.05))
    assert found["sectors"]["E"]["lnB_err"] == pytest.approx(np.sqrt(2 * 0.01**2 + 0.06**2))
    # The same error in both data sets leaves their difference as certain as before.
    assert summary["swaps"][0]["delta_err"] == pytest.approx(alone["swaps"][0]["delta_err"])


RULER_PRIOR = """
from cobaya.likelihood import Likelihood

class Ruler(Likelihood):
    def get_requirements(self):
        return {"rdrag": None}

    def logp(self, **_):
        return -0.5 * ((self.provider.get_param("rdrag") - 147.1) / 0.3) ** 2
"""


def test_curvature_on_planck_needs_more_accuracy_of_an_old_camb(
    cmb_packages, tmp_path, monkeypatch
):
    def checked(engine, data="Planck2018"):
        catalog = {
            "base": "compressed",
            "sectors": {"E": "curvature"},
            "datasets": {"planck": data},
        }
        Study.check(
            catalog | {"likelihood": "DESIBAO", "engine": engine, "packages_path": cmb_packages}
        )

    checked("camb")
    monkeypatch.setattr("camb.__version__", "2.0.5")
    with pytest.raises(InputError, match="default accuracy") as refusal:
        checked("camb")
    checked(yaml.safe_load(str(refusal.value).split("`")[1])["engine"])
    with pytest.raises(InputError, match="default accuracy"):
        checked("camb", {"ACTDR6": {"with_planck": True}})
    (tmp_path / "planck_priors.py").write_text(RULER_PRIOR)
    checked("camb", {"planck_priors.Ruler": {"python_path": str(tmp_path)}})
