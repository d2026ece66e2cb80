"""Timings on one core of one process, after imports and set-up. Each returns CPU seconds."""

import time
from typing import Any

import numpy as np
from cobaya.model import Model
from hard_posteriors import truths

from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.run import Study
from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.evidence.execute import run_evidence
from cobaya_sectors.evidence.family import integrate_together
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.target import Settings
from cobaya_sectors.physics.learned import PRIMORDIAL
from cobaya_sectors.samplers.dynesty import DynestyMethod
from cobaya_sectors.samplers.nautilus import NautilusMethod
from cobaya_sectors.sectors.baseline import FIDUCIAL, baseline_parameters

from .cases import STOCK_CALLS

_CENTRE = {**FIDUCIAL, **PRIMORDIAL, "A_planck": 1.0}
_ON_SPECTRA = dict.fromkeys(["DESIBAO", "Planck2018", "CMBLensing"])
_CMB_MEAN = np.array([1.041, 0.02223, 0.14208])
_CMB_ERROR = np.array([2.6e-4, 1.5e-4, 1.2e-3])


def _plain_cmb(_self: Any) -> float:
    """What a user of stock Cobaya writes for a compressed CMB. Only its cost matters here."""
    theta, baryons, dark = _self.provider.get_param(["thetastar", "ombh2", "omch2"])
    return -0.5 * np.sum((([theta, baryons, baryons + dark] - _CMB_MEAN) / _CMB_ERROR) ** 2)


def _seconds_a_call(model: Model, calls: int) -> float:
    centre = np.array([_CENTRE.get(name, 0.5) for name in model.prior.params])
    points = centre * np.random.default_rng(1).normal(1, 0.005, (calls + 1, len(centre)))
    model.logposterior(points[0])
    start = time.process_time()
    for point in points[1:]:
        model.logposterior(point)
    return (time.process_time() - start) / calls


def _stock_model(cmb: dict[str, Any], params: dict[str, Any]) -> Model:
    extra = {"mnu": 0.06, "nnu": 3.044, "num_massive_neutrinos": 1, "dark_energy_model": "ppf"}
    stock = {
        "theory": {"camb": {"extra_args": extra}},
        "likelihood": {"bao.desi_dr2": None, "sn.pantheonplus": None, **cmb},
        "params": baseline_parameters() | params,
    }
    return build_model(stock)


def stock_evidence() -> float:
    """Cobaya + CAMB on ΛCDM, DESI DR2, Pantheon+ and a compressed CMB, times PolyChord's calls."""
    cmb = {"external": _plain_cmb, "requires": ["thetastar", "ombh2", "omch2"]}
    return STOCK_CALLS * _seconds_a_call(_stock_model({"cmb": cmb}, {}), 400)


def stock_spectra_point() -> float:
    """One call of the same, with Planck's spectra and lensing in place of the compressed CMB."""
    parts = ("highl_plik.TTTEEE_lite_native", "lowl.EE", "lensing.native")
    planck = dict.fromkeys(f"planck_2018_{part}" for part in parts)
    params = {"As": 2.1e-9, "ns": _CENTRE["ns"], "tau": _CENTRE["tau"]}
    return _seconds_a_call(_stock_model(planck, params), 5)


def _model(element: str, **keys: Any) -> Model:
    catalog = Catalog.read(
        {"base": "compressed", "sectors": {"E": ["w_modes", "cpl"], "rd": "ruler"}, **keys}
    )
    [chosen] = [each for each in catalog.elements if each.name == element]
    return build_model(catalog.model_input("pantheon_plus", chosen))


def point(element: str) -> float:
    return _seconds_a_call(_model(element), 10_000)


def spectra_point() -> float:
    return _seconds_a_call(_model("baseline", likelihood=_ON_SPECTRA), 2000)


def evidence(element: str, precision: float = 0.01, **keys: Any) -> float:
    model = _model(element, **keys)
    run_evidence(model, {"seed": 0})
    start = time.process_time()
    records = [
        run_evidence(model, {"seed": seed, "precision": precision}).record for seed in range(1, 51)
    ]
    seconds = (time.process_time() - start) / len(records)
    if any(record.warnings for record in records):
        raise SystemExit("An evidence fell short of its precision.")
    return seconds


def spectra_evidence() -> float:
    """Return the seconds for 11 parameters on Planck's spectra and lensing, at σ ≤ 0.02."""
    return evidence("w_modes+ruler", 0.02, likelihood=_ON_SPECTRA)


def families() -> float:
    """Return the seconds for all the evidences that one mock of the default needs."""
    study = Study.check({"datasets": {"pantheon_plus": "PantheonPlus"}}, workers=1)
    problems = [Problem.of(study.job(*pair).model) for pair in study.pairs]
    start = time.process_time()
    for seed in range(10):
        integrate_together(problems, Settings(precision=0.05), np.random.default_rng(seed))
    return (time.process_time() - start) / 10


def hard(case: str) -> float:
    model = truths.cases()[case].model()
    start = time.process_time()
    run_evidence(model, {"seed": 101})
    return time.process_time() - start


def peer(element: str, sampler: str) -> float:
    """Another sampler at its default settings, on the same batched likelihood."""
    model = _model(element)
    method = {"nautilus": NautilusMethod, "dynesty": DynestyMethod}[sampler](seed=1)
    start = time.process_time()
    run_evidence(model, {"seed": 1}, method=method)
    return time.process_time() - start
