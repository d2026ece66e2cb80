"""Resuming: the checkpoint of a slow run, and the test that a finished run still holds.

A run is a function of its seed, so a resumed one asks for the same points in the same order. It
gets the saved answers until they run out, and so ends with the unbroken run's numbers. No hash sees
all that a likelihood reads, or a fix in a later version, so one saved ln L is computed again.
"""

import io
import time
from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from cobaya.model import Model

from cobaya_sectors import __version__
from cobaya_sectors.arrays import Array
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.audit import emulated_blocks
from cobaya_sectors.evidence.integrate import integrate
from cobaya_sectors.evidence.pointwise import Evaluator, Rows
from cobaya_sectors.evidence.problem import ForwardModel, Problem
from cobaya_sectors.evidence.record import RunRecord
from cobaya_sectors.evidence.recording import SAMPLER
from cobaya_sectors.evidence.target import Settings
from cobaya_sectors.files.storage import write_atomically

FORMAT = 1
SUFFIX = ".calls.npz"
_SECONDS_BETWEEN_SAVES = 60.0
# In ln L: above a Boltzmann code's change between machines, below any change of data that matters.
SAME_LIKELIHOOD = 1e-3
# In ln L: several times an emulator's error, by which two of its fits differ.
_REFIT = 0.3
# In ln L: what a new fit of recombination, with θ* moved by 1e-6, does 3σ from the best fit.
_NEW_RECOMBINATION = 0.02


class Checkpoint:
    """An evaluator that remembers. `run_hash` names the model, the data and the options."""

    def __init__(self, path: Path, run_hash: str, seed: int, evaluate: Evaluator, ranks: int):
        self.seed = seed
        self._path, self._run_hash, self._evaluate = path, run_hash, evaluate
        self._step = 32 * ranks
        self._done: list[tuple[Array, Array, list[str]]] = []
        self._saved: tuple[Array, Array, list[str]] = np.empty((0, 0)), np.empty((0, 0)), []
        self._replayed = 0
        self._saved_at = time.monotonic()

    def load(self, outputs: int) -> None:
        """Take over the saved seed and calls. The last `outputs` columns sum to ln L."""
        try:
            with np.load(self._path, allow_pickle=False) as saved:
                same = saved["format"] == FORMAT and saved["run_hash"] == self._run_hash
                x, table, reasons = saved["x"], saved["table"], saved["reasons"][saved["reason"]]
                self.seed = int(saved["seed"])
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise InputError(
                f"{self._path}: not a readable checkpoint ({error}). Start anew with --force."
            ) from None
        if same:
            # Other people's likelihoods do not say what data they read, so ask one again.
            best = np.argmax(table[:, -outputs:].sum(axis=1))
            now = self._evaluate(x[best, None])[0][0, -outputs:]
            same = np.allclose(now, table[best, -outputs:], rtol=0, atol=SAME_LIKELIHOOD)
        if not same:
            raise changed_since(self._path)
        self._saved = x, table, reasons.tolist()

    def __call__(self, x: Array) -> Rows:
        first = len(self._done)
        known = self._replay(x)
        for start in range(known, len(x), self._step):
            points = x[start : start + self._step]
            self._done.append((points, *self._evaluate(points)))
            if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
                self.save()
        return self._joined(first)[1:]

    def save(self) -> None:
        if not self._done or self._replayed < len(self._saved[0]):
            return
        x, table, reasons = self._joined(0)
        names, indices = np.unique(reasons, return_inverse=True)
        content = io.BytesIO()
        header = {"format": FORMAT, "run_hash": self._run_hash, "seed": str(self.seed)}
        np.savez(content, x=x, table=table, reasons=names, reason=indices, **header)  # type: ignore
        write_atomically(self._path, content.getvalue())
        self._saved_at = time.monotonic()

    def _replay(self, x: Array) -> int:
        """Return how many of the first points have saved answers."""
        rows = slice(self._replayed, self._replayed + len(x))
        points, table, reasons = (part[rows] for part in self._saved)
        if not len(points):
            return 0
        if not np.allclose(points, x[: len(points)], rtol=1e-10, atol=0):
            # Another machine's rounding has led the run elsewhere. It goes on unaided.
            self._replayed = len(self._saved[0])
            return 0
        self._done.append((np.asarray(points), np.asarray(table), list(reasons)))
        self._replayed += len(points)
        return len(points)

    def _joined(self, first: int) -> tuple[Array, Array, list[str]]:
        points, tables, reasons = zip(*self._done[first:], strict=True)
        return np.concatenate(points), np.concatenate(tables), [r for rs in reasons for r in rs]


def changed_since(path: Path) -> InputError:
    return InputError(
        f"{path}: the data, the model or the options have changed since this was written, so the "
        "run cannot be resumed. Choose another output, or replace it with --force."
    )


def refit_allowance(model: Model, versions: Mapping[str, str]) -> float:
    """Return how far ln L may have moved since a run by other `versions`."""
    ours = [each for name, each in versions.items() if name.startswith("cobaya_sectors")]
    if __version__ in ours:
        return 0.0
    if emulated_blocks(ForwardModel(model)):
        return _REFIT
    return _NEW_RECOMBINATION if ours else 0.0


def still_gives(model: Model, done: RunRecord) -> bool:
    """Tell whether the model has the run's emulators, and gives the ln L of its best draw."""
    # Two fits of an emulator differ by more than either's error if their codes' versions differ.
    emulators = {block.emulator for block in emulated_blocks(ForwardModel(model)).values()}
    if done.shared_errors and not emulators <= done.shared_errors.keys():
        return False
    if (point := done.diagnostics.get("max_lnL_at")) is None or done.max_lnL is None:
        return True
    now = model.loglike(point, return_derived=False)
    allowed = SAME_LIKELIHOOD + refit_allowance(model, done.versions)
    return bool(np.isclose(now, done.max_lnL, rtol=0, atol=allowed)) and (
        not done.sampler.startswith(SAMPLER)
        or "search" in done.diagnostics
        or _found_again(model, done, allowed)
    )


def _found_again(model: Model, done: RunRecord, allowed: float) -> bool:
    """Tell whether a run from before the thorough search has the ln Z that this search finds."""
    if not (problem := Problem.of(model)).takes_batches:
        return True
    now = integrate(problem.target(), Settings(precision=0.02), np.random.default_rng(0))
    gap = now.lnZ - problem.normalisation.log_integral - done.lnZ
    return abs(gap) < allowed + max(0.05, 5 * np.hypot(now.lnZ_err, done.lnZ_err))
