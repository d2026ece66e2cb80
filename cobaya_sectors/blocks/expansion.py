"""Two small probes of the expansion: measured rates H(z), and a profile of χ² in D_M/r_d."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.constants import speed_of_light
from scipy.interpolate import CubicSpline

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.block import GaussianBlock
from cobaya_sectors.blocks.gaussian import Gaussian
from cobaya_sectors.physics.predictions import Needs, Predictions


@dataclass(frozen=True, eq=False)
class ExpansionRates:
    """These are measurements of H(z), in km/s/Mpc."""

    z: Array
    values: Array
    covariance: Array
    hashes: dict[str, str]


class RateBlock(GaussianBlock):
    def __init__(self, data: ExpansionRates) -> None:
        self.gaussian = Gaussian.from_covariance(data.values, data.covariance, "chronometers")
        self.needs = Needs(hubble_distance=data.z)
        self._z = data.z

    def model(self, predictions: Predictions) -> Array:
        return speed_of_light / 1e3 / predictions.hubble_distance(self._z)

    def describe(self, predictions: Predictions, absorbed: Array) -> dict[str, Any]:
        colour = np.linalg.inv(self.gaussian.whitener)
        panel = {
            "x": self._z.tolist(),
            "residual": (self.residuals(predictions)[0] @ colour).tolist(),
            "error": np.linalg.norm(colour, axis=0).tolist(),
            "x_label": "$z$",
            "y_label": r"$\Delta H$ (km/s/Mpc)",
            "log_x": False,
        }
        return {"kind": "rates", "title": "Expansion rate residuals", "panels": [panel]}


@dataclass(frozen=True, eq=False)
class AngularProfile:
    """`deviations` is ±√(χ² − its least), rising with `ratios`, which are D_M/r_d at `z`."""

    z: float
    ratios: Array
    deviations: Array
    hashes: dict[str, str]


class ProfileBlock(GaussianBlock):
    """A profile with one minimum is a Gaussian in its signed deviation, which mocks shift.

    It is normalised in ln(D_M/r_d), as other BAO are. Past its ends it is constant, as in DES's
    own code.
    """

    def __init__(self, data: AngularProfile) -> None:
        self._logs = np.log(data.ratios)
        self._deviation = CubicSpline(self._logs, data.deviations)
        area = np.trapezoid(np.exp(-(data.deviations**2) / 2), self._logs)
        self._error = float(area / np.sqrt(2 * np.pi))
        self.gaussian = Gaussian.from_covariance(np.zeros(1), np.full((1, 1), self._error**2), "")
        self._z, self._best = np.array([data.z]), np.interp(0, data.deviations, data.ratios)
        self.needs = Needs(transverse_distance=self._z, parameters=("rdrag",))

    def model(self, predictions: Predictions) -> Array:
        ratio = predictions.transverse_distance(self._z) / predictions.parameter("rdrag")[:, None]
        return self._error * self._deviation(np.log(ratio).clip(*self._logs[[0, -1]]))

    def whiten(self, columns: Array) -> Array:
        """Take changes of D_M/r_d, as other BAO do, and not of its logarithm."""
        return super().whiten(columns / self._best)
