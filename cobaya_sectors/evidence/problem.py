"""An inference problem, read from a Cobaya model once: its priors, models, blocks and identity.

Evidence runs, checks and mocks all take their posterior from here. On the builtin engine it is
evaluated on whole batches of points, past Cobaya's `Model`. Otherwise it goes point by point.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from dataclasses import asdict
from functools import partial
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from cobaya.model import Model

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.blocks.block import Block, LeastSquaresBlock
from cobaya_sectors.blocks.shear import ShearBlock
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.functions import ArrayFunction, ParameterFunctions
from cobaya_sectors.evidence.identity import (
    describe_likelihoods,
    describe_sources,
    digest,
    fingerprint,
)
from cobaya_sectors.evidence.normalisation import describe_priors, external_target, normalise
from cobaya_sectors.evidence.peaks import best_fit
from cobaya_sectors.evidence.pointwise import CUT, Evaluator, as_evaluation, evaluate_rows
from cobaya_sectors.evidence.priors import Priors
from cobaya_sectors.evidence.target import Evaluation, Target
from cobaya_sectors.physics.effects import Effect
from cobaya_sectors.physics.predictions import Needs, Observable, Predictions
from cobaya_sectors.physics.sectors import switch_name
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory._cobaya import chi2_sums, kept_on
from cobaya_sectors.theory.full_spectra import FullSpectra
from cobaya_sectors.theory.likelihood import BlockLikelihood
from cobaya_sectors.theory.provided import ProvidedPredictions
from cobaya_sectors.theory.sectors import find_sectors

T = TypeVar("T")
# What has been computed at one batch of points: the predictions under None, and blocks' results.
Known: TypeAlias = dict[object, Any]

# Whatever a name or an option may hide, equal things have equal values at this many points.
_PROBES = 8
# The leeway of a parameter that moves the predictions one way, and so hides no second peak.
_MONOTONIC = 1.5


class ForwardModel:
    """A model's priors, predictions and likelihoods, on points of shape (points, parameters)."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.theory = find_sectors(model)
        self.models = self.theory.active_models(model) if self.theory else ()
        self.on_builtin = self.theory is not None and self.theory.batched
        # The likelihoods, by the names that results give them.
        self.labels = _labelled(model)
        self._ours = {k: v for k, v in self.labels.items() if isinstance(v, BlockLikelihood)}
        self._replaced: dict[str, Block] = {}
        # The mock data that its blocks hold, by label.
        self.mock_data: Mapping[str, Array] = {}
        # What has been computed at a batch already. A family keeps that for its other members.
        self._known_at: Callable[[Array], Known] = lambda x: {}
        self._common: Collection[int] = ()
        self._parameters = ParameterFunctions(model.parameterization)
        self._external = {name: ArrayFunction(*f) for name, f in model.prior.external.items()}
        self._derived = list(model.parameterization.derived_params())
        self._predicts_batches = len(model.theory) == int(self.on_builtin)
        self.takes_batches = self._predicts_batches and all(
            self.on_builtin
            if label in self._ours
            else hasattr(each, "batch_logp") and not (each.output_params or each.get_requirements())
            for label, each in self.labels.items()
        )

    @property
    def blocks(self) -> dict[str, Block]:
        """The blocks of the likelihoods that have one, by label."""
        return self._replaced or {label: each.block for label, each in self._ours.items()}

    def with_data(self, data: Mapping[str, Array]) -> Self:
        """Return a copy whose blocks hold other data. Cobaya's model keeps the real data."""
        assert self.takes_batches, "point-by-point calls would not see these data"
        mocked = copy(self)
        mocked._replaced = {
            label: each.with_data(data[label]) for label, each in self.blocks.items()
        }
        mocked.mock_data = data
        return mocked

    def sharing(
        self, blocks: dict[str, Block], common: Collection[int], known_at: Callable[[Array], Known]
    ) -> Self:
        """Return a copy that uses these equals of its blocks, and keeps results in `known_at`.

        `common` has the `id` of each block that other members hold too. Only theirs are kept.
        """
        member = copy(self)
        member._replaced, member._common, member._known_at = blocks, common, known_at
        return member

    def _asked(self, block: Block, method: str, predictions: Predictions, known: Known) -> Array:
        kept = known if id(block) in self._common else {}
        return once(kept, (id(block), method), getattr(block, method), predictions)

    def inputs(self, x: Array) -> dict[str, Array]:
        """Return all input parameters, constants included, from the sampled ones."""
        return self._parameters.inputs(x)

    def log_external(self, x: Array) -> Array:
        """Return the sum of the external ln priors, as they are written."""
        values = self.inputs(x)
        return sum((each(values, len(x)) for each in self._external.values()), np.zeros(len(x)))

    def predict(self, x: Array) -> Predictions:
        """Return what the blocks ask for, on any engine."""
        if self.theory is not None and self.on_builtin:
            return self.theory.predict(self.inputs(x))
        return _Recorded(self, x)

    def residuals(
        self, predictions: Predictions, outline: bool = False, known: Known | None = None
    ) -> dict[str, Array]:
        """Return the whitened residuals of each Gaussian block, or their outlines."""
        return {
            label: self._asked(
                block, "outline" if outline else "residuals", predictions, known or {}
            )
            for label, block in self.blocks.items()
            if isinstance(block, LeastSquaresBlock)
        }

    def log_likelihoods(self, point: Array) -> Array:
        """Return each ln L through Cobaya, past its cache, which would not know of mock data."""
        return np.asarray(self.model.loglikes(point, return_derived=False, cached=False))

    def evaluate(self, x: Array) -> Evaluation:
        """Evaluate a batch. Its columns are derived parameters, external ln priors, each ln L."""
        values, log_priors, excluded, allowed = self._allowed(x)
        if not (count := int(np.count_nonzero(allowed))):
            width = len(self._derived) + len(log_priors) + len(self.labels)
            nothing = np.full((len(x), width), -np.inf)
            return Evaluation(nothing[:, 0], nothing, excluded=excluded)
        blocks, known = self.blocks, self._known_at(x)
        with np.errstate(all="ignore"):
            predictions: Any = self.theory and once(known, None, self.theory.predict, values)
            logs = [
                self._asked(blocks[label], "log_likelihood", predictions, known)
                if label in blocks
                else each.batch_logp(**{name: values[name] for name in each.input_params})
                for label, each in self.labels.items()
            ]
            outputs = self.theory.output_params if self.theory else ()
            # A new mapping, as other members read the first through the predictions.
            values = values | {name: predictions.parameter(name) for name in outputs}
            for name, parts in chi2_sums(self.model):
                values[name] = -2 * sum((logs[i] for i in parts), np.zeros(count))
            self._parameters.add_derived(values, count)
        rows = np.array([*(values[name] for name in self._derived), *log_priors, *logs])
        columns = _spread(rows.T, allowed, -np.inf)
        total = columns[:, len(self._derived) :].sum(axis=1)
        return Evaluation(total, columns, excluded=excluded, failed=_failed(predictions, allowed))

    def _evaluate_residuals(self, x: Array, outline: bool = False) -> Evaluation:
        """Evaluate the Gaussian blocks, with external priors as cuts. ln L lacks its constant."""
        assert self.theory is not None
        values, _, excluded, allowed = self._allowed(x)
        if not allowed.any():
            return Evaluation(np.zeros(len(x)), residuals=np.zeros((len(x), 1)), excluded=excluded)
        known = self._known_at(x)
        with np.errstate(all="ignore"):
            predictions = once(known, None, self.theory.predict, values)
            parts = list(self.residuals(predictions, outline, known).values())
        residuals = _spread(np.concatenate(parts, axis=1), allowed, 0.0)
        return Evaluation(
            -0.5 * np.vecdot(residuals, residuals),
            residuals=residuals,
            excluded=excluded,
            failed=_failed(predictions, allowed),
        )

    def _allowed(self, x: Array) -> tuple[dict[str, Array], list[Array], dict[str, Mask], Mask]:
        """Return the inputs and ln priors within the cuts: as in Cobaya, no others go further."""
        values = self.inputs(x)
        logs = [prior(values, len(x)) for prior in self._external.values()]
        allowed = np.ones(len(x), dtype=bool)
        excluded = {}
        for name, log in zip(self._external, logs, strict=True):
            excluded[CUT + name] = cut = log == -np.inf
            allowed &= ~cut
        if not allowed.all():
            values = {name: value[allowed] for name, value in values.items()}
            logs = [log[allowed] for log in logs]
        return values, logs, excluded, allowed


class Problem(ForwardModel):
    """A forward model that may be integrated: checked, with normalised priors and an identity."""

    @classmethod
    def of(cls, model: Model) -> "Problem":
        """Read a model, or return the problem that was read from it before."""
        return kept_on(model, "problem", lambda: cls(model))

    def __init__(self, model: Model) -> None:
        if not model.prior.d():
            raise InputError("params: no parameter has a prior, so there is nothing to integrate.")
        super().__init__(model)
        self._require_accuracy()
        for likelihood in self._ours.values():
            likelihood.refuse_overlap(model)
        self.priors = Priors(dict(zip(model.prior.params, model.prior.pdf, strict=True)))
        self.normalisation = normalise(model.prior)
        # The rest is what a run record says of the problem.
        self.likelihoods = describe_likelihoods(model)
        self.sources = describe_sources(model)
        self.described_priors = describe_priors(model.prior)
        self.fingerprint = fingerprint(model)
        self.switches = self.theory.switches if self.theory else {}
        self.prior_widths = self.theory.prior_widths() if self.theory else {}
        self._batches_checked = False

    @property
    def family(self) -> str:
        """A key that problems share only if they may share predictions and draws.

        They then have the same parameters, priors, cosmological models and kinds of block.
        """
        return kept_on(self.model, "family", Problem.of(self.model)._probe)[0]

    @property
    def block_keys(self) -> dict[str, object]:
        """By label, keys that only equal blocks share, mock data apart. Empty without a family."""
        return kept_on(self.model, "family", Problem.of(self.model)._probe)[1]

    def _probe(self) -> tuple[str, dict[str, object]]:
        if self.theory is None or not (target := self.target()).evaluate_residuals:
            return self.fingerprint, {}
        z = np.random.default_rng(0).normal(0, 0.3, (_PROBES, len(self.priors)))
        found = self.evaluate(x := self.priors.to_parameters(z))
        if found.columns is None or not (usable := np.isfinite(found.log_likelihood)).any():
            return self.fingerprint, {}
        logs = found.columns[usable, -len(self.labels) :].T
        blocks = zip(self.labels, self.likelihoods.values(), logs, strict=True)
        switches = set(map(switch_name, self.switches))
        family = [
            self.priors.names,
            self.described_priors,
            {name: values for name, values in self.inputs(x).items() if name not in switches},
            [[each.name, asdict(each)] for each in self.models if changes_predictions(each)],
            # A point that one member's kind of block cannot compute is lost to them all.
            sorted(type(block).__name__ for block in self.blocks.values()),
            target.outline is None,
        ]
        return digest(family), {label: (digest(told), own.tobytes()) for label, told, own in blocks}

    def target(self, evaluator: Evaluator | None = None) -> Target:
        """Return the integrand, whose likelihood includes the external priors as they are written.

        `evaluator` stands in for the point-by-point calls of a model that takes no batches.
        """
        gaussian = sum(isinstance(each, LeastSquaresBlock) for each in self.blocks.values())
        residuals = self._evaluate_residuals if gaussian and self._predicts_batches else None
        # Only the emulated spectra and cosmic shear need one.
        spectra = any(isinstance(each, FullSpectra) for each in self._ours.values())
        shear = any(isinstance(each, ShearBlock) for each in self.blocks.values())
        outlined = residuals and (spectra or shear)
        outline = partial(self._evaluate_residuals, outline=True) if outlined else None
        if not self.takes_batches:
            rows = evaluator or partial(evaluate_rows, self.model)
            return Target(
                self.priors,
                lambda x: as_evaluation(self.model, rows(x)),
                slow=True,
                partial_residuals=residuals,
                outline=outline,
            )
        if gaussian == len(self.labels) and self.normalisation.only_cuts:
            names = self.priors.names
            sampled = [m.hierarchy for m in self.models if set(m.hierarchy) <= set(names)]
            leeway = self._leeway_on_spectra() if spectra else 1.0
            places = tuple(names.index(name) for name in next(filter(None, sampled), ()))
            return Target(
                self.priors,
                self.evaluate,
                residuals,
                outline=outline,
                hierarchy=places,
                leeway=leeway,
            )
        sweep = self.theory is None
        return Target(
            self.priors, self.evaluate, partial_residuals=residuals, sweep=sweep, outline=outline
        )

    def _leeway_on_spectra(self) -> Array:
        """The outline is linear in τ. Only a learned fit bends it, far outside its own range."""
        known = {name: _MONOTONIC for model in self.models for name in model.monotonic}
        return np.array([(known | {"tau": np.inf}).get(name, 1.0) for name in self.priors.names])

    def other_terms(self, point: Array) -> dict[str, float]:
        """Return the ln L of each likelihood that is no block, and the external ln priors."""
        terms = {}
        if len(self._ours) < len(self.labels):
            logs = zip(self.labels, self.log_likelihoods(point), strict=True)
            terms = {label: float(log) for label, log in logs if label not in self._ours}
        if not self.normalisation.only_cuts:
            target = external_target(self.model.prior)
            values = point[[*map(self.priors.names.index, target.priors.names)]]
            # From their peak, as users write them with any constant, and some elements lack them.
            log = target.evaluate(values[None]).log_likelihood[0]
            terms["external priors"] = float(log - best_fit(target, values)[1])
        return terms

    def check_batches(self, point: Array, columns: Array) -> None:
        """Refuse batched likelihoods that differ from Cobaya's at a point. Once is enough."""
        if not self.takes_batches or self._batches_checked:
            return
        names = list(self.model.likelihood)
        single = self.log_likelihoods(point)
        for name, ours, theirs in zip(names, columns[-len(names) :], single, strict=True):
            if not np.isclose(ours, theirs, rtol=1e-9, atol=1e-4):
                raise InputError(
                    f"likelihood: {name} gives ln L = {ours:.6f} in a batch but {theirs:.6f} "
                    "through `logp`. The two must agree."
                )
        self._batches_checked = True

    def _require_accuracy(self) -> None:
        """Before 2.1, CAMB's integral over k raises Planck's ln L only in a flat universe."""
        if self.theory is None or (told := self.theory.identity())["engine"] != "camb":
            return
        if [*map(int, told["version"].split(".")[:2])] >= [2, 1]:
            return
        curved = any(Effect.CURVATURE in each.effects for each in self.models)
        chosen = any("AccuracyBoost" in key for key in told["options"].get("extra_args") or ())
        if curved and not chosen and _fits_plancks_spectra(self.model):
            raise InputError(
                "engine: at this CAMB's default accuracy, Planck's ln B for curvature is 0.18 too "
                "low. Install CAMB 2.1, or give every element, flat or not, `engine: {camb: "
                "{extra_args: {Accuracy.IntkAccuracyBoost: 3, lSampleBoost: 2}}}`."
            )


class _Recorded:
    """The `Predictions` of a Boltzmann code, which itself holds only its latest point."""

    def __init__(self, forward: ForwardModel, points: Array) -> None:
        self.rejected: dict[str, Mask] = {}
        provided = ProvidedPredictions(forward.model.provider)
        needs = [block.needs for block in forward.blocks.values()]
        rows = []
        for point in points:
            computed = np.isfinite(forward.log_likelihoods(point)).all()
            rows.append(dict(_answers(provided, needs)) if computed else {})
        blank = {key: np.full_like(value, np.nan) for key, value in max(rows, key=len).items()}
        self._values = {key: np.concatenate([(row or blank)[key] for row in rows]) for key in blank}

    def transverse_distance(self, z: Array) -> Array:
        return self._values["transverse", z.tobytes()]

    def hubble_distance(self, z: Array) -> Array:
        return self._values["hubble", z.tobytes()]

    def parameter(self, name: str) -> Array:
        return self._values[name]

    def observe(self, observable: Observable) -> Array:
        return self._values[observable]


def _answers(provided: Predictions, needs: Iterable[Needs]) -> Iterable[tuple[Any, Array]]:
    for each in needs:
        if (z := each.transverse_distance) is not None:
            yield ("transverse", z.tobytes()), provided.transverse_distance(z)
        if (z := each.hubble_distance) is not None:
            yield ("hubble", z.tobytes()), provided.hubble_distance(z)
        yield from ((name, provided.parameter(name)) for name in each.parameters)
        yield from ((asked, provided.observe(asked)) for asked in each.observables)


def _labelled(model: Model) -> dict[str, Any]:
    """Our likelihoods go without their package, unless two would then share a name."""
    short = {
        name: name.rpartition(".")[2] if isinstance(likelihood, BlockLikelihood) else name
        for name, likelihood in model.likelihood.items()
    }
    uses = Counter(short.values())
    return {
        short[name] if uses[short[name]] == 1 else name: likelihood
        for name, likelihood in model.likelihood.items()
    }


def _fits_plancks_spectra(model: Model) -> bool:
    """A name is not enough: a user's `planck_priors.py` may hold only distances."""
    spectra = any(each.name == "Cl" for asked in model.requested().values() for each in asked)
    return spectra and any(
        each.holds_planck if isinstance(each, FullSpectra) else "planck" in type(each).__module__
        for each in model.likelihood.values()
    )


def changes_predictions(model: SectorModel) -> bool:
    """Tell whether a model does more than add offsets that the supernova block marginalises."""
    return model.effects != Effect.SUPERNOVA_OFFSETS or bool(model.params)


def once(known: Known, key: object, function: Callable[[Any], T], argument: Any) -> T:
    """Return `function(argument)`, unless its value is `known` under this key."""
    if key not in known:
        known[key] = function(argument)
    return known[key]


def _spread(values: Any, allowed: Mask, fill: float) -> Any:
    """Return rows for all points, from those of the allowed ones."""
    if len(values) == len(allowed):
        return values
    full = np.full((len(allowed), *values.shape[1:]), fill, dtype=values.dtype)
    full[allowed] = values
    return full


def _failed(predictions: Predictions | None, allowed: Mask) -> dict[str, Mask]:
    rejected = predictions.rejected if predictions is not None else {}
    return {reason: _spread(mask, allowed, False) for reason, mask in rejected.items()}
