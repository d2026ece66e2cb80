"""Physics that only a Boltzmann code has, as the change that it makes to the builtin predictions.

    prediction = builtin(parameters, late-time models) + change(parameters)

The change is the code's prediction less the builtin engine's, less that same difference in ΛCDM.
It is learned with a cosmological constant. Late-time models then act through the builtin engine,
and two learned models add their changes.

The background's change is a function of ω_b, ω_c, H0 and the model's parameters. That of the
perturbations takes θ* in place of H0, as the spectra do, and n_s, A_s and τ too.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from cobaya_sectors.arrays import Array, Params
from cobaya_sectors.physics.fit_files import read_fit, write_fit
from cobaya_sectors.physics.regression import Regression

FORMAT = 1
SHIPPED = Path(__file__).with_name("learned_models")


class Nodes:
    """Values at Chebyshev nodes stand for a polynomial, which is constant beyond them."""

    def __init__(self, low: float, high: float, count: int) -> None:
        self._middle, self._half = (high + low) / 2, (high - low) / 2
        self.values: Array = self._middle + self._half * chebpts2(count)
        self._inverse = np.linalg.inv(chebvander(chebpts2(count), count - 1))

    def weights(self, at: Array) -> Array:
        """Returns an array of the shape of `at`, and then of the nodes."""
        scaled = np.clip((at - self._middle) / self._half, -1, 1)
        return chebvander(scaled, len(self.values) - 1) @ self._inverse


# The change of H² is known against √a up to z = 400, and growth against a and ln(R/Mpc).
EXPANSION_NODES = Nodes(0.05, 1, 12)
GROWTH_NODES, RADIUS_NODES = Nodes(1 / 6, 0.97, 5), Nodes(np.log(8), np.log(18), 4)

# The background's changes: of ln r_d and ln r*, of the distance to z* that H(z) leaves unexplained,
# of z_drag and z*, of Ω_m h², and of H² over `plain_density`.
LOG_RDRAG, LOG_RSTAR, BEYOND, REDSHIFTS, MATTER = 0, 1, 2, slice(3, 5), 5
EXPANSION = slice(6, 18)
# The perturbations': of the spectra's components over A_s e^{−2τ}, of ln C_L^κκ, of ln fσ(z, R),
# and of ln σ(R) today.
SPECTRA, LENSING, GROWTH, RMS = slice(96), slice(96, 136), slice(136, 156), slice(156, 160)
OUTPUTS = (EXPANSION.stop, RMS.stop)

STANDARD_INPUTS = (("ombh2", "omch2", "H0"), ("ombh2", "omch2", "thetastar", "ns", "logA", "tau"))
# Lensing and growth do not depend on τ, so their data may leave it out.
PRIMORDIAL = {"logA": 3.045, "ns": 0.967, "tau": 0.055}
# The CMB emulator has τ in this range, and the changes hardly depend on it.
DEPTHS = (0.021, 0.096)
_REGRESSIONS = ("background", "perturbations", "places")


def plain_density(params: Params, x: Array) -> Array:
    """Returns ω(x) of baryons, cold dark matter and Λ alone, of shape (points, nodes)."""
    matter = (params["ombh2"] + params["omch2"])[:, None]
    return matter * np.expm1(3 * x) + 1e-4 * params["H0"][:, None] ** 2


@dataclass(frozen=True, eq=False)
class Learned:
    """The changes that some models and a widened baseline make together."""

    name: str
    models: tuple[str, ...] = ()
    # The code's inputs beyond ΛCDM's: those that vary, and the values of the rest.
    parameters: tuple[str, ...] = ()
    fixed: Mapping[str, float] = field(default_factory=dict)
    # A parameter p whose effect grows without bound towards such a value enters as ln(pole − p).
    poles: Mapping[str, float] = field(default_factory=dict)
    # Of the background, unless the builtin engine has that exactly, and of the perturbations.
    stages: tuple[Regression | None, Regression | None] = (None, None)
    # The lowest and highest coordinates of the CMB emulator at which its error has been learned.
    limits: Array = field(default_factory=lambda: np.array([[-1.0], [1.0]]))
    # Those coordinates where the code was called: against the second stage's inputs, and their
    # mean at the calls of its own ΛCDM.
    places: Regression | None = None
    origin: Array = field(default_factory=lambda: np.empty(0))
    # How far the code computed the spectra, and the label of the emulator's components.
    lmax: int = 0
    basis: str = ""
    calls: int = 0
    # In ln L, at the last fresh calls.
    rms_error: float = 0.0
    # In ln Z, from spectra finer than the emulator's components.
    lost: float = 0.0
    # Why no evidence from it can be trusted.
    doubts: tuple[str, ...] = ()
    made_by: str = ""
    # Added to each stage's outputs, with a row for each point of one batch.
    shifts: tuple[Array | None, Array | None] = (None, None)

    def inputs(self, stage: int, params: Params) -> Array:
        """Returns (points, inputs). The second stage needs `thetastar` among the `params`."""
        values: dict[str, Any] = {**PRIMORDIAL, **params}
        values["tau"] = np.clip(values["tau"], *DEPTHS)
        values |= {k: np.log(np.maximum(pole - values[k], 1e-3)) for k, pole in self.poles.items()}
        names = (*STANDARD_INPUTS[stage], *self.parameters)
        inputs = np.stack(np.broadcast_arrays(*(values[name] for name in names)), axis=1)
        inputs[:, :2] = np.log(inputs[:, :2])
        return inputs

    def has(self, stage: int) -> bool:
        return self.stages[stage] is not None or self.shifts[stage] is not None

    def changes(self, stage: int, params: Params) -> Array:
        """Returns (points, OUTPUTS[stage]), for a stage that it `has`."""
        regression, shift = self.stages[stage], self.shifts[stage]
        found: Any = 0.0 if regression is None else regression(self.inputs(stage, params))
        return found if shift is None else found + shift

    def reach(self, stage: int, params: Params) -> dict[str, Array]:
        if (regression := self.stages[stage]) is None:
            return {}
        names = (*STANDARD_INPUTS[stage], *self.parameters)
        places = zip(names, regression.reach(self.inputs(stage, params)).T, strict=True)
        # The emulator's own range bounds these two, and the changes are linear in them.
        return {name: place for name, place in places if name not in ("tau", "logA")}

    def shifted(self, background: Array | None, perturbations: Array | None) -> Self:
        return replace(self, shifts=(background, perturbations))

    @cached_property
    def label(self) -> str:
        """Tells one fit from another."""
        weights = b"".join(each.weights.tobytes() for each in self.stages if each)
        return hashlib.sha256(weights).hexdigest()[:8]

    def write(self, path: Path) -> None:
        apart = ("stages", "limits", "places", "origin", "shifts", "made_by")
        about = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in apart}
        arrays = {"about": json.dumps(about), "limits": self.limits, "made_by": self.made_by}
        arrays["origin"] = self.origin
        for name, stage in zip(_REGRESSIONS, (*self.stages, self.places), strict=True):
            arrays |= stage.arrays(name) if stage else {}
        write_fit(path, FORMAT, arrays)


@cache
def read_learned(path: Path) -> Learned:
    found = read_fit(path, FORMAT)
    about = json.loads(str(found["about"]))
    about |= {key: tuple(value) for key, value in about.items() if isinstance(value, list)}
    about |= {key: found[key] for key in ("limits", "origin", "made_by") if key in found}
    background, perturbations, places = (
        Regression.read(found, name) if f"{name}.weights" in found else None
        for name in _REGRESSIONS
    )
    return Learned(**about, stages=(background, perturbations), places=places)


class ShipsLearned:
    """This marks a built-in model whose changes scripts/learn_models.py has learned from a code."""


@cache
def shipped(name: str) -> Learned:
    return read_learned(SHIPPED / f"{name}.npz")
