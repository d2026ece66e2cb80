"""Choose the CMB emulator's components that only learned models use.

Some are what the calls of scripts/learn_models.py in FOLDER need. The rest are general: other
physics scales each spectrum, and shifts and sharpens its peaks, by amounts that vary slowly with ℓ,
and at low ℓ it changes the ISW effect and reionisation's bump. Afterwards, run
build_cmb_summaries.py again, and learn_models.py for each model.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from learn_models import subject
from numpy.polynomial.chebyshev import chebvander

from cobaya_sectors.arrays import Array
from cobaya_sectors.learning.changes import projection
from cobaya_sectors.learning.rounds import Goal, Learner
from cobaya_sectors.physics.cmb.emulator import EMULATOR_FILE, LMAX, Emulator, fitted_emulator

MODELS, FROM_CALLS = ("neff", "ede", "electron_mass"), 22
# Calls that differ from ΛCDM by more, over the noise, lie far from any posterior and count less.
_TYPICAL_CHANGE = 100


def called(name: str, folder: Path, basis: Array) -> Array:
    """Returns how each call changes the spectra, over the noise."""
    learned = subject(name, folder)
    changes = Learner(learned, Goal(), lambda calls, *_: calls, 1).changes(learned.code.saved())[1]
    assert changes is not None
    missed = changes.missed * projection(LMAX)[1] / fitted_emulator().noise.ravel()
    rows = (changes.outputs[:, : len(basis)] @ basis + missed)[changes.known]
    return rows / np.maximum(np.linalg.norm(rows, axis=1) / _TYPICAL_CHANGE, 1)[:, None] ** 2


def general(emulator: Emulator, known: Array) -> Array:
    """Returns smooth changes of the spectra, over the noise, with less weight on the finer ones."""
    nodes, centre = emulator.nodes, np.zeros((1, len(emulator.offset)))
    typical = emulator.regression(centre).reshape(emulator.noise.shape)
    slope = np.gradient(typical, nodes, axis=1)
    # The acoustic oscillation turns by a radian in 50 multipoles.
    shapes = np.array([typical, 50 * slope, 50**2 * np.gradient(slope, nodes, axis=1)])
    shapes /= emulator.noise
    leading = known[:8].reshape(-1, *typical.shape) * np.linalg.norm(shapes[0]) / 2
    high = chebvander(2 * (nodes / LMAX) ** 0.3 - 1, 19).T / (1 + np.arange(20)[:, None]) ** 2
    low = chebvander(np.log10(nodes.clip(max=200) / 20), 9).T
    low = 10 * (low - low[:, -1:]) / (1 + np.arange(10)[:, None]) ** 1.5
    modulated = np.concatenate([shapes, leading])[:, None] * high[:, None]
    changes = np.concatenate([modulated.reshape(-1, *typical.shape), shapes[0] * low[:, None]])
    # All three spectra alike, and each by itself.
    masks = np.vstack([np.ones(3), 0.1 * np.eye(3)])[:, None, :, None]
    return (masks * changes).reshape(-1, typical.size)


def extended(basis: Array, rows: Array, size: int) -> Array:
    """Appends the principal components of what `basis` leaves of the rows."""
    span = np.linalg.qr(basis.T).Q
    more = np.linalg.svd(rows - rows @ span @ span.T, full_matrices=False).Vh
    return np.concatenate([basis, more[: size - len(basis)]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, emulator = parser.parse_args().folder, fitted_emulator()
    old = (emulator.basis / emulator.noise).reshape(len(emulator.basis), -1)
    known = old[: len(emulator.regression.basis)]
    calls = np.concatenate([called(name, folder, old) for name in MODELS])
    basis = extended(known, calls, len(known) + FROM_CALLS)
    basis = extended(basis, general(emulator, known), len(old))[len(known) :]
    further = basis.reshape(-1, *emulator.noise.shape) * emulator.noise
    replace(emulator, further=further).write(EMULATOR_FILE)


if __name__ == "__main__":
    main()
