"""A catalog's `forecast`: its data become the noiseless prediction of one model.

The prediction is made here, on the catalog's engine, and written into each likelihood's option
`forecast`. So a run's Cobaya input holds all that it needs, and no run repeats the fit.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from cobaya_sectors.blocks.forecast import noiseless
from cobaya_sectors.catalog.elements import BASELINE, Alternative, CatalogElement
from cobaya_sectors.catalog.messages import naming
from cobaya_sectors.catalog.source import as_mapping, known_spelling, with_known_keys
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.evidence.identity import digest
from cobaya_sectors.evidence.peaks import best_fit, find_peaks
from cobaya_sectors.evidence.problem import ForwardModel, Problem
from cobaya_sectors.evidence.target import Integrand
from cobaya_sectors.options import require_number
from cobaya_sectors.sectors.registry import MODELS, check_compatible, make_model
from cobaya_sectors.theory.likelihood import spellings

_KEYS = ("model", "params", "errors")
# Beyond these, the rounding of the predictions would show, or the data would say nothing.
_SMALLEST_SCALE, _LARGEST_SCALE = 0.01, 100.0
_SEARCH_CALLS = 10**6
# A fitted value is kept to so many digits, which are the same on every machine.
_DIGITS = 6


@dataclass(frozen=True, eq=False)
class Forecast:
    truth: CatalogElement
    # The parameters of the truth that the catalog fixes.
    given: dict[str, float]
    # One factor on all errors, or one for each likelihood or `type` that is named.
    errors: float | dict[str, float]
    # The truth's Cobaya input on the real data, by data set.
    inputs: dict[str, dict[str, Any]]
    where: str
    _made: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        entry: Any,
        alternatives: Sequence[Alternative],
        inputs_of: Callable[[CatalogElement], dict[str, dict[str, Any]]],
        where: str,
    ) -> Self:
        """`entry` is a mapping of model, params and errors, or just the model."""
        keys = with_known_keys(
            {"model": entry} if isinstance(entry, str) else entry, _KEYS, "key", where
        )
        truth = _element(str(keys.get("model") or BASELINE), alternatives, f"{where}: model")
        given = {
            str(name): require_number(value, f"{where}: params: {name}")
            for name, value in as_mapping(keys.get("params"), f"{where}: params").items()
        }
        errors, place = keys.get("errors", 1), f"{where}: errors"
        if isinstance(errors, Mapping):
            errors = {str(k): _scale(value, f"{place}: {k}") for k, value in errors.items()}
        else:
            errors = _scale(errors, place)
        return cls(truth, given, errors, inputs_of(truth), where)

    def applied(self, dataset: str, likelihoods: Mapping[str, Any]) -> dict[str, Any]:
        """Return a data set's `likelihood` block with the predictions in it."""
        if (key := digest([dataset, likelihoods])) not in self._made:
            with naming(self.where):
                self._made[key] = self._options(self.inputs[dataset] | {"likelihood": likelihoods})
        return {
            name: (options or {}) | {"forecast": self._made[key][name]}
            for name, options in likelihoods.items()
        }

    @cached_property
    def _values(self) -> dict[str, float]:
        """One truth serves all data sets: the best fit to the first."""
        models = [ForwardModel(build_model(deepcopy(each))) for each in self.inputs.values()]
        sampled = [name for each in models for name in each.model.prior.params]
        for name in self.given.keys() - set(sampled):
            raise unknown(f"parameter of {self.truth.name}", name, dict.fromkeys(sampled), "params")
        words = [word for each in models for word in spellings(each.labels)]
        for word in self.errors if isinstance(self.errors, dict) else ():
            known_spelling(word, words, "likelihood", "errors")
        first = next(iter(self.inputs.values()))
        return self.given | _completed(first, models[0].model.prior.params, self.given)

    def _options(self, truth_input: dict[str, Any]) -> dict[str, Any]:
        forward = ForwardModel(build_model(deepcopy(truth_input)))
        if real := [label for label in forward.labels if label not in forward.blocks]:
            raise InputError(
                f"{real[0]} cannot take predicted data. Use likelihoods with a block, such as "
                "those of cobaya_sectors.likelihoods."
            )
        values = _completed(truth_input, forward.model.prior.params, self._values)
        with np.errstate(all="ignore"):
            predictions = forward.predict(np.array([[*values.values()]]))
            data = {label: noiseless(each, predictions) for label, each in forward.blocks.items()}
        reasons = [reason for reason, points in predictions.rejected.items() if points.any()]
        told = ", ".join(f"{name} = {value:.{_DIGITS}g}" for name, value in values.items())
        if reasons or not all(np.isfinite(row).all() for row in data.values()):
            raise InputError(f"{self.truth.name} has no prediction at {told}. {' '.join(reasons)}")
        scales = self._scales(forward)
        return {
            name: {
                "model": self.truth.name,
                "params": values,
                "errors": scales[label],
                "signature": forward.labels[label].data_signature(),
                # A compressed likelihood's mock ends in many zeros.
                "size": len(data[label]),
                "data": np.trim_zeros(data[label], "b").tolist(),
            }
            for label, name in zip(forward.labels, forward.model.likelihood, strict=True)
        }

    def _scales(self, forward: ForwardModel) -> dict[str, float]:
        if not isinstance(self.errors, dict):
            return dict.fromkeys(forward.labels, self.errors)
        given = {word.lower(): scale for word, scale in self.errors.items()}
        scales = dict.fromkeys(forward.labels, 1.0)
        # Names come after types, and so overrule them.
        for word, labels in spellings(forward.labels).items():
            if word.lower() in given:
                scales |= dict.fromkeys(labels, given[word.lower()])
        return scales


def _scale(value: Any, where: str) -> float:
    if not _SMALLEST_SCALE <= (scale := require_number(value, where)) <= _LARGEST_SCALE:
        raise InputError(
            f"{where} is a factor on the errors, from {_SMALLEST_SCALE:g} to {_LARGEST_SCALE:g}, "
            f"not {scale:g}."
        )
    return float(scale)


def _element(name: str, alternatives: Sequence[Alternative], where: str) -> CatalogElement:
    """A model may be the catalog's, with its options, or any other that is built in."""
    listed = {each.label: each for each in alternatives}
    known = [BASELINE, *MODELS, *listed]
    labels = [known_spelling(word.strip(), known, "model", where) for word in name.split("+")]
    chosen = [
        listed.get(label) or Alternative(label, make_model(label, {}, where))
        for label in labels
        if label != BASELINE
    ]
    check_compatible([each.model for each in chosen], where)
    for each in chosen:
        if not (each.model.parameters() or each.model.calibration()):
            raise InputError(f"{where}: {each.label} changes no prediction, so cannot be a truth.")
    return CatalogElement(tuple(chosen))


def _completed(
    truth_input: dict[str, Any], sampled: Sequence[str], known: Mapping[str, float]
) -> dict[str, float]:
    """Return every sampled parameter. Those that are not `known` are fitted to the real data."""
    values = {name: known[name] for name in sampled if name in known}
    if len(values) < len(sampled):
        fixed = deepcopy(truth_input)
        for name, value in values.items():
            dropped = (fixed["params"].get(name) or {}).get("drop", False)
            fixed["params"][name] = {"value": value, "drop": dropped}
        target = Problem.of(build_model(fixed)).target()
        peak, *_ = find_peaks(Integrand(target), _SEARCH_CALLS, np.random.default_rng(0))
        best, _ = best_fit(target, target.priors.to_parameters(peak.z[None])[0])
        rounded = (float(f"{value:.{_DIGITS}g}") for value in best)
        values.update(zip(target.priors.names, rounded, strict=True))
    return {name: values[name] for name in sampled}
