"""Other packages' likelihoods that read the builtin engine's spectra, on batches of points.

The spectra of a batch are computed together. Each likelihood is then called on one row at a time,
past Cobaya's `Model` if it needs nothing else.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from cobaya.model import Model, as_requirement_list

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.block import Emulated
from cobaya_sectors.blocks.cmb_spectra import SpectraBlock
from cobaya_sectors.evidence.pointwise import Evaluator, Rows, evaluate_rows, joined
from cobaya_sectors.evidence.problem import ForwardModel
from cobaya_sectors.physics.cmb.anomalies import reach_of
from cobaya_sectors.physics.cmb.emulator import SPECTRA, fitted_emulator
from cobaya_sectors.physics.cmb.gravity import gravity_errors
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.matter import matter_fit
from cobaya_sectors.physics.regression import MEMBERS
from cobaya_sectors.theory._cobaya import kept_on
from cobaya_sectors.theory.compatibility import HoldsBlock
from cobaya_sectors.theory.sectors import find_sectors
from cobaya_sectors.theory.spectra import CL, ProvidedSpectra, spectra_asked

# An error is exaggerated by this factor, so that its effect stands out from a table's steps.
_MAGNIFIED = 8.0
# The spectra of this many points take 80 MB at the most.
_BATCH = 200


class SpectraReader(Emulated):
    """One such likelihood. The `params` of a cosmology hold its nuisance parameters too."""

    def __init__(self, model: Model, name: str, provided: ProvidedSpectra) -> None:
        self._model, self._provided, self._spectra = model, provided, provided.spectra
        self._likelihood = likelihood = model.likelihood[name]
        self._place = list(model.likelihood).index(name)
        # It has asked for none if another theory reads the spectra for it.
        self.asked = spectra_asked(likelihood) or dict.fromkeys(self._spectra.names, 0)
        self._lensing = "pp" in self.asked
        self.model_error = 0.0 if self._lensing else SpectraBlock.model_error
        required = {each.name for each in as_requirement_list(likelihood.get_requirements() or [])}
        self.stands_alone = required <= {CL, *model.input_params} and not likelihood.output_params

    def log_likelihood(self, cosmology: Cosmology) -> Array:
        return self._at(cosmology, cosmology.once(self._spectra.of))

    def _at(self, cosmology: Cosmology, spectra: Mapping[str, Array]) -> Array:
        names, columns = zip(*cosmology.params.items(), strict=True)
        logs = np.full(len(columns[0]), np.nan)
        computed = np.isfinite(np.sum([rows[:, 2] for rows in spectra.values()], axis=0))
        for row, values in enumerate(np.transpose(columns).tolist()):
            if computed[row]:
                with self._provided.serving({name: rows[row] for name, rows in spectra.items()}):
                    logs[row] = self._call(dict(zip(names, values, strict=True)))
        return logs

    def _call(self, point: dict[str, float]) -> float:
        model, likelihood = self._model, self._likelihood
        if not self.stands_alone:
            sampled = [point[name] for name in model.prior.params]
            return model.loglikes(sampled, return_derived=False, cached=False)[self._place]
        state: dict[str, Any] = {}
        model.provider.set_current_input_params(point)
        own = {name: point[name] for name in likelihood.input_params}
        refused = likelihood.calculate(state, want_derived=False, **own) is False
        return -np.inf if refused else state["logp"]

    @property
    def emulator(self) -> str:
        # Under the names of our own blocks, whose errors are the same.
        if self._lensing:
            return f"matter fit {matter_fit().label}, lensing"
        return f"CMB emulator {fitted_emulator().label}"

    def reach(self, cosmology: Cosmology) -> dict[str, Array]:
        found = self._spectra.potential.reach(cosmology) if self._lensing else {}
        return found if self.asked.keys().isdisjoint(SPECTRA) else found | reach_of(cosmology)

    def other_errors(self, cosmology: Cosmology) -> dict[str, Array]:
        return {} if self._lensing else gravity_errors(cosmology)

    def errors(self, cosmology: Cosmology) -> Array:
        """Try one member at each point, as calls are dear. The mean over points is unbiased."""
        spectra = cosmology.once(self._spectra.of)
        size = len(matter_fit().limber_errors) if self._lensing else MEMBERS
        members = np.arange(len(cosmology.params["H0"])) % size
        vary = self._spectra.potential_errors if self._lensing else self._spectra.lensed_errors
        changes = vary(cosmology, members)
        above, below = (
            self._at(cosmology, spectra | {k: spectra[k] + step * v for k, v in changes.items()})
            for step in (_MAGNIFIED, -_MAGNIFIED)
        )
        return size * np.eye(size)[members] * (above - below)[:, None] / (2 * _MAGNIFIED)


def spectra_readers(model: Model) -> dict[str, SpectraReader]:
    """Return the likelihoods that depend on the builtin engine's `Cl`, by their names."""
    return kept_on(model, "spectra readers", lambda: _readers(model))


def _readers(model: Model) -> dict[str, SpectraReader]:
    sectors = find_sectors(model)
    if sectors is None or (provided := sectors.spectra) is None:
        return {}
    # Any likelihood may depend on another theory that reads them.
    indirect = any(map(spectra_asked, model.theory.values()))
    return {
        name: SpectraReader(model, name, provided)
        for name, each in model.likelihood.items()
        if not isinstance(each, HoldsBlock) and (indirect or spectra_asked(each))
    }


def in_batches(problem: ForwardModel) -> Evaluator | None:
    """Return an evaluator that batches the theory and our blocks, if all the rest are readers."""
    model, readers = problem.model, spectra_readers(problem.model)
    labels = dict(zip(model.likelihood, problem.labels, strict=True))
    alone = {labels[name]: each for name, each in readers.items() if each.stands_alone}
    blocks: dict[str, Any] = problem.blocks | alone
    if not alone or len(blocks) < len(labels) or len(model.theory) > 1:
        return None
    batched = problem.sharing(blocks, (), lambda x: {})

    def rows(x: Array) -> Rows:
        try:
            found = batched.evaluate(x)
        except Exception:
            # Cobaya decides whether a likelihood's error rejects a point or stops the run.
            return evaluate_rows(model, x)
        assert found.columns is not None
        reasons = np.full(len(x), "", dtype=object)
        for reason, points in (found.failed | found.excluded).items():
            reasons[points] = reason
        return np.where((reasons == "")[:, None], found.columns, -np.inf), reasons.tolist()

    return lambda x: joined([*map(rows, np.array_split(x, 1 + len(x) // _BATCH))])
