"""Catalogs whose physics only CAMB has. The data need its background alone, which is quick."""

import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

from cobaya_sectors import calibrate, check
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.learning import CACHE_VARIABLE, with_learning
from cobaya_sectors.catalog.run import run
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.evidence.execute import run_evidence
from cobaya_sectors.files.yaml import dump_yaml
from cobaya_sectors.learning.calls import Code
from cobaya_sectors.physics.engines import EngineChange
from cobaya_sectors.physics.learned import read_learned

pytest.importorskip("camb")


class Masses(EngineChange):
    """The physics of the built-in mnu, whose background the builtin engine has in closed form."""

    sector = "nu"
    engines = ("camb",)
    params: ClassVar = {"total": [0, 1]}

    def engine_arguments(self, engine, params):
        return {"mnu": params["total"], "num_massive_neutrinos": 3}


class Erratic(Masses):
    def engine_arguments(self, engine, params):
        return {"mnu": 0.15 * (1 + np.sin(1e5 * params["total"]))}


def catalog_of(model, **more):
    data = {"likelihood": {"DESIBAO": None, "CompressedCMB": None}, "datasets": {}}
    sectors = {
        "E": ["wcdm"],
        "nu": [model if isinstance(model, str) else {"own": {"class": model}}],
    }
    return {"sectors": sectors, "engine": "camb", "seeds": [1, 2, 3], **data, **more}


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    cache = tmp_path_factory.mktemp("calls")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(CACHE_VARIABLE, str(cache))
        yield run(catalog_of(Masses), workers=1), cache


def evidences(summary):
    [dataset] = summary.datasets.values()
    return list(dataset.elements.values())


def test_a_learned_model_has_the_evidences_of_the_same_physics_in_closed_form(learned):
    summary, _ = learned
    exact = run(catalog_of("mnu", engine="builtin"), workers=1)
    assert summary.learned["own"].calls <= 150
    assert summary.learned["own"].rms_error < 0.08
    for ours, theirs in zip(evidences(summary), evidences(exact), strict=True):
        assert ours.status == "resolved"
        # Each has a sampling error of about 0.01.
        assert ours.lnZ == pytest.approx(theirs.lnZ, abs=0.05)


def test_a_later_study_makes_no_call(learned, monkeypatch):
    monkeypatch.setattr(Code, "_call", lambda *_: pytest.fail("the code was called"))
    assert evidences(run(catalog_of(Masses), workers=1)) == evidences(learned[0])
    narrower = run(catalog_of(Masses, params={"total": {"prior": [0, 0.5]}}), workers=1)
    assert narrower.learned == learned[0].learned


def test_learning_resumes_from_its_saved_calls(learned, monkeypatch, tmp_path):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    call, made = Code._call, []

    def counted(self, point):
        if len(made) == 10:
            made.append(None)
            raise KeyboardInterrupt
        made.append(point)
        return call(self, point)

    monkeypatch.setattr(Code, "_call", counted)
    catalog = Catalog.read(catalog_of(Masses))
    with pytest.raises(KeyboardInterrupt):
        with_learning(catalog, False, 1)
    fit = read_learned(Path(with_learning(catalog, False, 1).learned["own"]))
    assert (fit.label, len(made) - 1) == (learned[0].learned["own"].fit, fit.calls)


def own_input(**params):
    catalog = with_learning(Catalog.read(catalog_of(Masses)), False, 1)
    [element] = [each for each in catalog.elements if each.name == "own"]
    model_input = catalog.model_input(*catalog.datasets, element)
    model_input["params"] |= params
    return model_input


def test_its_error_is_in_the_record_and_its_edge_is_unresolved(learned):
    record = run_evidence(build_model(own_input()), {"seed": 1}).record
    [errors] = record.shared_errors.values()
    assert 0 < np.linalg.norm(errors) < 0.05 and not record.unresolved
    beyond = run_evidence(build_model(own_input(total={"prior": [1.5, 2]})), {"seed": 1}).record
    assert "edge of what was learned of own" in beyond.unresolved[0]


def test_what_was_not_learned_is_refused(learned):
    with pytest.raises(InputError, match="own, which is not on"):
        build_model(own_input(A_nu=0))
    with pytest.raises(InputError, match="omnuh2 is not among what is learned"):
        build_model(own_input(omnuh2=None))
    with pytest.raises(InputError, match="own was learned for the background alone"):
        build_model(own_input() | {"likelihood": {"cobaya_sectors.likelihoods.Planck2018": None}})


def test_other_commands_make_no_call(learned, monkeypatch, tmp_path):
    monkeypatch.setattr(Code, "_call", lambda *_: pytest.fail("the code was called"))
    catalog = catalog_of(Masses, seeds=[1])
    rows = check(catalog, skip=["leakage", "cross-check"], workers=1).rows
    [spectra] = [row for row in rows if row.group == "CMB block"]
    assert "learned for the background alone" in spectra.skipped
    assert any(row.datasets for row in rows if row.group == "BAO")
    calibrate(catalog, mocks=2, kinds=["null"], workers=1)


@pytest.mark.skipif(
    not (shutil.which("mpirun") and find_spec("mpi4py")), reason="needs Open MPI and mpi4py"
)
def test_ranks_learn_the_fit_of_one_process(learned, mpi_environment, tmp_path):
    model = {
        "own": {"class": f"{Path(__file__).stem}.Masses", "python_path": str(Path(__file__).parent)}
    }
    (catalog := tmp_path / "own.yaml").write_text(
        dump_yaml(catalog_of(Masses) | {"sectors": {"E": ["wcdm"], "nu": [model]}})
    )
    command = [sys.executable, "-m", "cobaya_sectors", "grid", catalog, "-o", tmp_path / "out"]
    environment = mpi_environment | {CACHE_VARIABLE: str(tmp_path / "calls")}
    subprocess.run(["mpirun", "-n", "2", *command], env=environment, check=True, timeout=300)
    [path] = (tmp_path / "calls").glob("*/fit-*.npz")
    assert read_learned(path).label == learned[0].learned["own"].fit
    inputs = (tmp_path / "out/grid/inputs").rglob("*.yaml")
    assert sum(str(path) in each.read_text() for each in inputs) == 2 * 3


def test_learning_that_fails_says_so():
    catalog = catalog_of(Erratic, sectors={"nu": [{"own": {"class": Erratic}}]}, seeds=[1])
    own = evidences(run(catalog, workers=1))[-1]
    assert own.status == "unresolved"
    assert "Learning own failed" in " ".join(own.reasons)


@pytest.mark.parametrize(
    "changes",
    [
        {"engine": {"camb": {"learn": False}}},
        {"params": {"cosmomc_theta": {"prior": [0.01, 0.011]}, "H0": {"derived": True}}},
        {"sectors": {"E": ["wcdm"]}},
    ],
)
def test_the_code_itself_runs_where_nothing_is_or_can_be_learned(changes):
    catalog = Catalog.read(catalog_of(Masses) | changes)
    assert with_learning(catalog, False, 1) is catalog


def test_a_widened_baseline_is_learned_for_every_element():
    content = catalog_of("mnu", sectors={"E": ["wcdm"]}, params={"mnu": 0.2})
    catalog = with_learning(Catalog.read(content), False, 1)
    point = {"H0": 67.0, "ombh2": 0.0223, "omch2": 0.1178, "w": -1.02}
    for element in catalog.elements:
        ours, code = (
            build_model(each.model_input(*catalog.datasets, element))
            for each in (catalog, replace(catalog, learned=None))
        )
        given = {name: point[name] for name in ours.prior.params}
        # The baseline's mass would give a ln L that differs by tens.
        assert ours.loglike(given)[0] == pytest.approx(code.loglike(given)[0], abs=0.15)
