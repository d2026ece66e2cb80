"""One evidence run on a Cobaya model. The sampler and `cobaya-sectors run` both come here."""

import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from cobaya.model import Model
from threadpoolctl import ThreadpoolController

from cobaya_sectors.evidence import chain, checkpoint, record
from cobaya_sectors.evidence.audit import Audit, audit, audit_together
from cobaya_sectors.evidence.chain import Chain, make_chain, write_updated_input
from cobaya_sectors.evidence.checkpoint import Checkpoint
from cobaya_sectors.evidence.family import as_members, grouped
from cobaya_sectors.evidence.identity import digest, random_stream
from cobaya_sectors.evidence.integrate import integrate, integrate_in_common
from cobaya_sectors.evidence.options import Options
from cobaya_sectors.evidence.pointwise import Evaluator, evaluate_on_cores, worker_count
from cobaya_sectors.evidence.problem import Problem
from cobaya_sectors.evidence.record import RunRecord
from cobaya_sectors.evidence.recording import SAMPLER, make_record
from cobaya_sectors.evidence.spectra_readers import in_batches
from cobaya_sectors.evidence.stand_in import integrate_from_stand_in, stand_in_for
from cobaya_sectors.evidence.surrogate import integrate_with_twin, twin_of
from cobaya_sectors.evidence.target import Result, Samples, Settings, Target
from cobaya_sectors.files.storage import beside, write_atomically

_MAX_CALLS_IN_BATCHES = 5_000_000


@dataclass(frozen=True, eq=False)
class EvidenceRun:
    record: RunRecord
    chain: Chain
    # All the weighted draws. Its lnZ lacks the external priors' normalisation.
    result: Result


@dataclass(frozen=True)
class Host:
    """Cobaya, when it runs the input. It writes the updated input itself, and may have MPI."""

    evaluator: Evaluator
    ranks: int


class OtherMethod(Protocol):
    """Another sampler in place of ours: a dataclass of its options."""

    def cobaya_name(self) -> str: ...

    def labels(self) -> Options:
        """Return the seed, data set and element."""

    def integrate(self, target: Target, rng: np.random.Generator) -> Result: ...

    def signed(self, record: RunRecord) -> RunRecord:
        """Return the record with this sampler's name, stopping rule and version."""


def run_evidence(
    model: Model,
    options: Mapping[str, Any] | None = None,
    prefix: Path | None = None,
    input_hash: str | None = None,
    *,
    start: Samples | None = None,
    host: Host | None = None,
    method: OtherMethod | None = None,
) -> EvidenceRun:
    """Compute the evidence of a Cobaya model.

    Args:
        model: The model, as from `cobaya.get_model`.
        options: The options of the `Evidence` sampler, such as `precision` and `seed`.
        prefix: Where to write the chain and the record, over any others. A checkpoint there is
            continued. By default nothing is written.
        input_hash: What the record names as its input. By default it is the run's own hash.
        start: Samples of a similar posterior, from which the proposal starts.
        host: Cobaya's ranks, if Cobaya runs the input.
        method: Another sampler, which brings its own options.

    Returns:
        The run's `record`, its `chain`, and all its weighted draws as `result`.

    Raises:
        InputError: If an option is bad, or the model cannot be integrated as it stands.
    """
    given = method.labels() if method else Options.from_mapping(options)
    block = {method.cobaya_name(): method} if method else {SAMPLER: given}
    problem = Problem.of(model)
    run_hash = hash_of_run(problem, method or given)
    seed = secrets.randbits(32) if given.seed is None else given.seed
    if host and host.ranks > 1:
        evaluator, workers = host.evaluator, host.ranks
    else:
        workers = worker_count(model)
        evaluator = in_batches(problem) or partial(evaluate_on_cores, model, workers)
    calls = None
    if prefix is not None:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        if not problem.takes_batches:
            path = beside(prefix, checkpoint.SUFFIX)
            evaluator = calls = Checkpoint(path, run_hash, seed, evaluator, workers)
            if path.exists():
                calls.load(len(model.likelihood))
            seed = calls.seed
            # Without it, `cobaya-run --resume` would not take over the checkpoint.
            if host is None:
                write_updated_input(model, block, prefix)
    rng = random_stream(seed, given.dataset, given.element)
    try:
        result, audited = _integrate(problem, given, rng, start, evaluator, method)
    except BaseException:
        if calls is not None:
            calls.save()
        raise
    done = make_record(problem, replace(given, seed=seed), result, audited, run_hash, input_hash)
    run = EvidenceRun(
        method.signed(done) if method else done,
        make_chain(model, problem.priors, result, rng),
        result,
    )
    if prefix is not None:
        _save(run, model, None if host else block, prefix)
    return run


def _save(run: EvidenceRun, model: Model, sampler: dict[str, Any] | None, prefix: Path) -> None:
    """Without the `sampler` block, the updated input is left to Cobaya."""
    # The record marks a run as finished, so it goes first and comes last.
    beside(prefix, record.SUFFIX).unlink(missing_ok=True)
    if sampler is not None:
        write_updated_input(model, sampler, prefix)
    write_atomically(beside(prefix, chain.SUFFIX), run.chain.text())
    run.record.write(beside(prefix, record.SUFFIX))
    beside(prefix, checkpoint.SUFFIX).unlink(missing_ok=True)


@dataclass(frozen=True, eq=False)
class SharedRun:
    """A run that has been integrated with its family, and lacks only its record and chain."""

    problem: Problem
    options: Options
    result: Result
    audited: Audit

    def finish(self, prefix: Path | None) -> RunRecord:
        """Return the record, and save the run as `run_evidence` does."""
        problem, given, result = self.problem, self.options, self.result
        _check_batches(problem, result)
        done = make_record(problem, given, result, self.audited, hash_of_run(problem, given), None)
        if prefix is not None:
            _save(EvidenceRun(done, self.chain, result), problem.model, {SAMPLER: given}, prefix)
        return done

    @cached_property
    def chain(self) -> Chain:
        rng = random_stream(self.options.seed, self.options.dataset, self.options.element)
        return make_chain(self.problem.model, self.problem.priors, self.result, rng)


def run_family(problems: Sequence[Problem], options: Sequence[Options]) -> dict[int, SharedRun]:
    """Return by their places the runs that common draws serve. Options differ in labels only."""
    rng = random_stream(options[0].seed, [(each.dataset, each.element) for each in options])
    members, settings = as_members(problems), _settings(problems[0], options[0])
    runs = {}
    with _thread_pools().limit(limits=1, user_api="blas"):
        found = integrate_in_common([each.target() for each in members], settings, rng)
        results = {i: result for i, result in enumerate(found) if result}
        for places in grouped(result and tuple(result.common_draws) for result in found):
            if places[0] in results:
                audits = audit_together(
                    [members[i] for i in places], [results[i] for i in places], rng
                )
                for i, audited in zip(places, audits, strict=True):
                    runs[i] = SharedRun(problems[i], options[i], results[i], audited)
    return runs


def hash_of_run(problem: Problem, options: Any) -> str:
    """`options` is an `Options` or an `OtherMethod`."""
    # Saved runs that leave these two at their defaults were hashed so.
    given = asdict(options) | {"max_calls": options.max_calls or 1_000_000}
    if not given.get("min_ess"):
        given.pop("min_ess", None)
    return digest([problem.fingerprint, given])


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _settings(problem: Problem, options: Options) -> Settings:
    # What the prior's normalisation leaves of the error budget.
    variance = max(options.precision**2 - problem.normalisation.error**2, options.precision**2 / 4)
    max_calls = options.max_calls or (
        _MAX_CALLS_IN_BATCHES if problem.takes_batches else Settings.max_calls
    )
    return Settings(
        precision=math.sqrt(variance),
        max_calls=max_calls,
        fallback=options.fallback,
        min_ess=options.min_ess,
    )


def _check_batches(problem: Problem, result: Result) -> None:
    assert result.columns is not None
    best = np.argmax(result.log_likelihood)
    problem.check_batches(result.samples.points[best], result.columns[best])


def _integrate(
    problem: Problem,
    options: Options,
    rng: np.random.Generator,
    start: Samples | None,
    evaluator: Evaluator,
    method: OtherMethod | None,
) -> tuple[Result, Audit]:
    settings = _settings(problem, options)
    # Our matrices are too small to gain from threads. A slow likelihood's may not be.
    with _thread_pools().limit(limits=1 if problem.takes_batches else None, user_api="blas"):
        target = problem.target(evaluator)
        if method:
            result = method.integrate(target, rng)
        elif start is None and (twin := twin_of(problem.model)):
            result = integrate_with_twin(target, twin, settings, rng)
        elif start is None and (stand_in := stand_in_for(problem.model)):
            result = integrate_from_stand_in(target, stand_in, settings, rng)
        else:
            result = integrate(target, settings, rng, start)
        found = audit(problem.model, result.samples, rng, result.rejected, target)
    _check_batches(problem, result)
    return result, found
