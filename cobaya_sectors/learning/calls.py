"""Calls of a Boltzmann code for learning, each saved as the code gave it.

A call first computes the background at the point asked for. Then it moves H0 until θ* is the one
asked for too, in a few more runs of the background alone, and computes the perturbations there.
"""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from cobaya.model import Model
from cobaya.theory import Provider

from cobaya_sectors.arrays import Array
from cobaya_sectors.evidence.build import build_model, silenced, without_mpi
from cobaya_sectors.evidence.identity import digest
from cobaya_sectors.parallel import parallel_map
from cobaya_sectors.physics import learned, lensing, matter
from cobaya_sectors.physics.cmb.emulator import SPECTRA, fitted_emulator
from cobaya_sectors.physics.fit_files import read_fit, write_fit
from cobaya_sectors.physics.growth import WAVENUMBERS, GrowthRate
from cobaya_sectors.sectors.baseline import baseline_parameters, primordial_parameters
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.theory.engines import Engine
from cobaya_sectors.theory.sectors import find_sectors

Point: TypeAlias = dict[str, float]
# Shows the progress of results, given their number and a description.
Tracker: TypeAlias = Callable[[Iterator[Any], int, str], Iterator[Any]]

FORMAT = 1
EXPANSION_Z = (learned.EXPANSION_NODES.values**-2 - 1).clip(0)
GROWTH_RATE = GrowthRate(1 / learned.GROWTH_NODES.values - 1)
RADII = np.exp(learned.RADIUS_NODES.values)
CONVERGENCE = lensing.LensingBands(np.eye(len(lensing.MULTIPOLES)))
# A call's `background` holds these, and then H/c at EXPANSION_Z in 1/Mpc.
DERIVED = ("rdrag", "rstar", "thetastar", "zdrag", "zstar", "omegam")

_THEORY = "cobaya_sectors.Sectors"
_TOTAL = ("delta_tot", "delta_tot")
# In ln θ*, this is Planck's error. d ln θ*/d ln H0 is about 0.19 in ΛCDM.
_ANGLE_TOLERANCE, _ANGLE_SLOPE, _MOST_STEPS = 3e-4, 0.19, 8


@dataclass(frozen=True, eq=False)
class Call:
    """What the code gave at one point. It lacks whatever the code refused to compute."""

    point: Point
    # The code's inputs and its background, at the point and then at the H0 that gives its θ*.
    inputs: list[Point]
    backgrounds: Array
    # The spectra at the emulator's nodes, C_L^κκ, fσ(z, R) and σ(R), end to end.
    perturbations: Array


class Code:
    """A Boltzmann code with some models on. Its calls are kept in a folder of their own."""

    def __init__(self, model_input: Mapping[str, Any], lmax: int, root: Path) -> None:
        """`model_input` needs no likelihood, and only the `params` beyond ΛCDM's."""
        self._given, self.lmax, self._root = model_input, lmax, root
        self.engine = Engine.read(model_input["theory"][_THEORY]["engine"], "engine")

    def reference(self) -> Self:
        """Return the code's own ΛCDM. Its `extra_args` may be physics, so they are left out."""
        options = {k: v for k, v in self.engine.options.items() if k != "extra_args"}
        theory = {_THEORY: {"engine": {self.engine.code: options}}}
        return type(self)({**self._given, "theory": theory, "params": {}}, self.lmax, self._root)

    def model_for(self, wanted: Mapping[str, Any], **default_args: Any) -> Model:
        """Build a model that computes the background and the `wanted` requirements."""
        params = baseline_parameters() | primordial_parameters(*learned.PRIMORDIAL)
        engine, options = self.engine.code, dict(self.engine.options)
        if default_args:
            options["extra_args"] = default_args | options.get("extra_args", {})
        theory = {**self._given["theory"][_THEORY], "engine": {engine: options}}
        info = {"theory": {_THEORY: theory}, "likelihood": {"one": None}}
        model = build_model({**self._given, **info, "params": params | self._given["params"]})
        background = {**dict.fromkeys(DERIVED), "Hubble": {"z": EXPANSION_Z}}
        with without_mpi(), silenced(logging.WARNING):
            model.add_requirements({**background, **wanted})
        return model

    def perturbed_model(self) -> Model:
        """Build the model that `perturbations` reads. A subclass changes the two together."""
        power = GROWTH_RATE.requirements()["Pk_interpolator"]
        power |= {"z": [0.0, *power["z"]], "vars_pairs": [*power["vars_pairs"], _TOTAL]}
        spectra = dict.fromkeys(SPECTRA, self.lmax) | {"pp": lensing.LMAX}
        # As the builtin engine's lensing was fitted.
        accuracy = {"lens_potential_accuracy": 4} if self.engine.code == "camb" else {}
        return self.model_for({"Cl": spectra, "Pk_interpolator": power}, **accuracy)

    def perturbations(self, provider: Provider) -> Array:
        power = provider.get_Pk_interpolator(_TOTAL, nonlinear=False).P(0, WAVENUMBERS)
        parts = (
            self.spectra(provider),
            CONVERGENCE.from_provider(provider),
            GROWTH_RATE.provided_in_spheres(provider, RADII),
            matter.rms(WAVENUMBERS, power, RADII),
        )
        return np.concatenate(parts, axis=None)

    def spectra(self, provider: Provider) -> Array:
        """Return D_ℓ at the CMB emulator's nodes, end to end."""
        nodes = fitted_emulator().nodes.astype(int)
        found = provider.get_Cl(ell_factor=True, units="FIRASmuK2")
        return np.concatenate([found[name][nodes[nodes <= self.lmax]] for name in SPECTRA])

    @cached_property
    def _models(self) -> list[Model]:
        return [self.model_for({}), *([self.perturbed_model()] if self.lmax else [])]

    @property
    def models(self) -> Sequence[SectorModel]:
        """These know the effects of the arguments that they hand to the code."""
        sectors: Any = find_sectors(self._models[0])
        return sectors.active_models(self._models[0])

    @cached_property
    def description(self) -> str:
        sectors: Any = find_sectors(self._models[0])
        return f"{self.engine.name} {sectors.identity()['version']}"

    @cached_property
    def folder(self) -> Path:
        """Calls are shared by all inputs that differ only in their priors and data."""
        model = self._models[0]
        sectors: Any = find_sectors(model)
        told = sectors.identity()
        constants = model.parameterization.constant_params()
        inputs = {name: constants.get(name) for name in model.input_params}
        key = digest([told, inputs, self.lmax])
        return self._root / f"{'+'.join(told['models']) or 'baseline'}-{key[:16]}"

    def saved(self) -> list[Call]:
        return [_read(path) for path in sorted(self.folder.glob("call-*.npz"))]

    def at(self, points: Sequence[Point], track: Tracker, workers: int | None) -> list[Call]:
        """Call the code at each point, on all cores or ranks, unless that call is saved."""
        self.folder.mkdir(parents=True, exist_ok=True)
        calls = parallel_map(self._saved_or_called, points, workers=workers)
        return list(track(calls, len(points), f"Calling {self.engine.name}"))

    def _saved_or_called(self, point: Point) -> Call:
        path = self.folder / f"call-{digest(point)[:16]}.npz"
        if path.exists():
            return _read(path)
        with without_mpi(), silenced(logging.WARNING):
            call = self._call(point)
        write_fit(
            path,
            FORMAT,
            {
                "made_by": self.description,
                "points": json.dumps([call.point, *call.inputs]),
                "backgrounds": call.backgrounds,
                "perturbations": call.perturbations,
            },
        )
        return call

    def _call(self, point: Point) -> Call:
        call = Call(point, [], np.empty((0, 0)), np.empty(0))
        if (first := _background(self._models[0], point)) is None:
            return call
        call = replace(call, inputs=[first[0]], backgrounds=first[1][None])
        if not self.lmax or (moved := self._at_angle(point, first[1])) is None:
            return call
        if (last := _background(self._models[1], moved)) is None:
            return call
        backgrounds = np.array([first[1], last[1]])
        perturbations = self.perturbations(self._models[1].provider)
        return Call(point, [first[0], last[0]], backgrounds, perturbations)

    def _at_angle(self, point: Point, background: Array) -> Point | None:
        """Find the H0 of the point's θ* by the secant method."""
        slope, angle = _ANGLE_SLOPE, DERIVED.index("thetastar")
        miss = np.log(background[angle] / point["thetastar"])
        for _ in range(_MOST_STEPS):
            step = float(np.clip(-miss / slope, -0.25, 0.25))
            if abs(miss) < _ANGLE_TOLERANCE:
                return point
            point = point | {"H0": point["H0"] * float(np.exp(step))}
            # A short step cannot miss by much.
            if abs(step) < 0.01:
                return point
            if (found := _background(self._models[0], point)) is None:
                return None
            before, miss = miss, np.log(found[1][angle] / point["thetastar"])
            slope = max((miss - before) / step, _ANGLE_SLOPE / 4)
        return None


def _background(model: Model, point: Point) -> tuple[Point, Array] | None:
    """Run the code, and return its inputs and background, or None if it refuses the point."""
    values = {name: point[name] for name in model.prior.params}
    if not np.isfinite(model.loglike(values, return_derived=False)):
        return None
    provider = model.provider
    derived = [provider.get_param(name) for name in DERIVED]
    inputs = {name: float(value) for name, value in model.parameterization.input_params().items()}
    return inputs, np.array([*derived, *provider.get_Hubble(EXPANSION_Z, units="1/Mpc")])


def _read(path: Path) -> Call:
    found = read_fit(path, FORMAT)
    point, *inputs = json.loads(str(found["points"]))
    return Call(point, inputs, found["backgrounds"], found["perturbations"])
