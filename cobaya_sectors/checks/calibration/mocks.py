"""Mock data for every data set of a catalog, from one truth."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.block import NoMocks
from cobaya_sectors.blocks.supernova import SupernovaBlock
from cobaya_sectors.checks.calibration.bench import Bench
from cobaya_sectors.checks.calibration.design import Design
from cobaya_sectors.checks.calibration.truths import Truth
from cobaya_sectors.errors import InputError

_MAX_ATTEMPTS = 1000
# In the prior's unit Gaussian coordinates.
_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Mock:
    truth: Truth
    # By data set and block.
    data: dict[str, dict[str, Array]]


def draw_mock(bench: Bench, design: Design, index: int, truths: Iterable[Truth]) -> Mock:
    """Draw data from the first truth that the model does not rule out."""
    for truth in islice(truths, _MAX_ATTEMPTS):
        try:
            data = {k: _simulate(bench, design, index, truth, k) for k in bench.plan.datasets}
        except NoMocks as error:
            # Past an emulator's range. An injection can shrink, but the prior must stay whole.
            if truth.amplitude is not None:
                continue
            raise InputError(
                f"{error} Or give every data set the same spectra, or leave `prior` out of the "
                "kinds of mocks."
            ) from None
        if all(data.values()):
            return Mock(truth, data)
    raise InputError(f"mock {index}: the model ruled out every truth that was tried.")


def _simulate(
    bench: Bench, design: Design, index: int, truth: Truth, dataset: str
) -> dict[str, Array]:
    """Draw data, or none if the truth is ruled out. Equal blocks always get equal noise."""
    problem = bench.problem(dataset, truth.element)
    point = np.array([[truth.parameters[name] for name in problem.priors.names]])
    # An injection holds even where the catalog fixes an amplitude.
    inputs = problem.inputs(point)
    inputs |= {name: np.array([value]) for name, value in truth.parameters.items()}
    data = {}
    assert problem.theory is not None
    with np.errstate(all="ignore"):
        predictions = problem.theory.predict(inputs)
        for label, block in problem.blocks.items():
            noise = design.stream(index, "noise", bench.identity(dataset, label))
            if isinstance(block, SupernovaBlock) and len(block.offsets.sigma):
                # The offsets are added by hand, so the mock also tests their marginalisation.
                unit = design.stream(index, "offsets").standard_normal(len(block.offsets.sigma))
                shift = block.injection(block.offsets.sigma * unit[None])[0]
                if truth.amplitude is not None:
                    shift *= truth.amplitude / fisher_norm(bench, dataset, label, shift)
                off = bench.baseline(dataset).blocks[label]
                data[label] = off.simulate(predictions, noise)[0] + shift
            elif truth.selection and truth.selection.spectra.label == label:
                data[label] = truth.selection.data(predictions, noise)
            else:
                data[label] = block.simulate(predictions, noise)[0]
    finite = all(np.isfinite(row).all() for row in data.values())
    return data if finite and not any(map(np.any, predictions.rejected.values())) else {}


def fisher_norm(bench: Bench, dataset: str, label: str, shift: Array) -> float:
    """Return √Δχ² of a shift of one block's data, after the baseline is refitted to all blocks."""
    baseline = bench.baseline(dataset)
    block = baseline.blocks[label]
    assert isinstance(block, SupernovaBlock)
    predictions = baseline.predict(bench.centre(dataset)[None])
    shifted = block.with_data(block.simulate(predictions, None)[0] + shift)
    absorbed = _baseline_directions(bench, dataset)[label] @ shifted.residuals(predictions)[0]
    chi2 = shifted.gaussian.chi2(shifted.model(predictions))[0]
    if absorbed @ absorbed >= (1 - 1e-8) * chi2:
        raise InputError(
            f"{dataset}: the supernova offsets change nothing that the baseline cannot, so they "
            "cannot be injected. Calibrate with --kinds prior,null."
        )
    return float(np.sqrt(chi2 - absorbed @ absorbed))


@cache
def _baseline_directions(bench: Bench, dataset: str) -> dict[str, Array]:
    """Return each Gaussian block's part of an orthonormal basis of what the baseline can move."""
    baseline = bench.baseline(dataset)
    priors = baseline.priors
    z = priors.to_gaussian(bench.centre(dataset)[None])
    points = priors.to_parameters(z + _STEP * np.eye(len(priors) + 1, len(priors), -1))
    residuals = baseline.residuals(baseline.predict(points))
    slopes = {label: (rows[1:] - rows[0]) / _STEP for label, rows in residuals.items()}
    # In these coordinates every prior is a unit Gaussian, which holds what the data leave free.
    fisher = np.eye(len(priors)) + sum(slope @ slope.T for slope in slopes.values())
    factor = np.linalg.cholesky(fisher)
    return {label: np.linalg.solve(factor, slope) for label, slope in slopes.items()}
