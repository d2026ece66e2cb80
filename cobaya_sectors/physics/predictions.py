"""What a data block may ask of a cosmology, whichever engine computes it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.sectors import EXPANSION, SOUND_HORIZON


class Observable(ABC):
    """A prediction beyond distances and parameters, such as band powers, by either route."""

    # The parameters beyond the baseline's that the builtin engine reads for it.
    inputs: tuple[str, ...] = ()
    # The sectors whose models change it.
    sectors: tuple[str, ...] = (EXPANSION.name, SOUND_HORIZON.name)
    # Whether `from_builtin` includes what has been learned from a Boltzmann code.
    follows_learned = False

    @property
    def perturbed(self) -> bool:
        """Tells whether it depends on more than the background."""
        return "logA" in self.inputs

    @abstractmethod
    def from_builtin(self, cosmology: Cosmology) -> Array:
        """Returns one row for each point."""

    @abstractmethod
    def requirements(self) -> dict[str, Any]:
        """Returns what `from_provider` needs of a Boltzmann code, in Cobaya's syntax."""

    @abstractmethod
    def from_provider(self, provider: Any) -> Array:
        """Returns one row, from Cobaya's provider."""


class Predictions(Protocol):
    """Predictions for a batch of points. Lengths are in Mpc.

    A point that the engine rejects has NaN in what it affects, and is flagged in `rejected`
    under the reason.
    """

    rejected: dict[str, Mask]

    def transverse_distance(self, z: Array) -> Array:
        """Gives the comoving angular diameter distance.

        Args:
            z: Redshifts.

        Returns:
            D_M in Mpc, of shape (points, len(z)).
        """

    def hubble_distance(self, z: Array) -> Array:
        """Gives the Hubble distance.

        Args:
            z: Redshifts.

        Returns:
            D_H = c/H in Mpc, of shape (points, len(z)).
        """

    def parameter(self, name: str) -> Array:
        """Gives an input or a derived parameter.

        Args:
            name: Its name in CAMB, such as `rdrag`, `rstar`, or `thetastar`, which is 100 θ*.

        Returns:
            Its values in CAMB's units, of shape (points,).
        """

    def observe(self, observable: Observable) -> Array:
        """Returns one row for each point."""


@dataclass(frozen=True, eq=False)
class Needs:
    """What a block will ask for, so that a Boltzmann code can be told beforehand.

    Attributes:
        transverse_distance: The redshifts at which it asks for D_M.
        hubble_distance: The redshifts at which it asks for D_H.
        parameters: The names of the input and derived parameters that it reads.
        observables: Its other predictions, such as band powers.
    """

    transverse_distance: Array | None = None
    hubble_distance: Array | None = None
    parameters: tuple[str, ...] = ()
    observables: tuple[Observable, ...] = ()
