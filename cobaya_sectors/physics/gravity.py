"""Scale-independent changes to gravity, sector pert.

k²Ψ = −4πG a² μ ρδ moves matter, and k²(Φ+Ψ)/2 = −4πG a² Σ ρδ bends light, so the slip is
η = Φ/Ψ = 2Σ/μ − 1. In general relativity all three are 1. The notation is that of Zhao et
al. 2010 (arXiv:1003.0001).
"""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol

from cobaya_sectors.arrays import Array, Params


class Background(Protocol):
    """What a model of gravity reads of a batch of universes."""

    params: Params

    def dark_energy_share(self, z: Array) -> Array:
        """Returns Ω_DE(z)/Ω_DE(0), of shape (points, len(z))."""


class ModifiedGravity(ABC):
    """A model of μ and Σ. Both must tend to 1 by z = 200, where growth starts."""

    # Whether μ and Σ are known to need no finer grid than general relativity does.
    smooth: ClassVar[bool] = False

    @abstractmethod
    def mu_and_sigma(self, z: Array, cosmology: Background) -> tuple[Array, Array]:
        """Computes the model's changes to gravity.

        Args:
            z: Redshifts.
            cosmology: The batch of universes. The parameters are `cosmology.params`.

        Returns:
            μ and Σ, each of shape (points, len(z)).
        """


def slip(mu: Array, sigma: Array) -> Array:
    """Returns η = Φ/Ψ."""
    return 2 * sigma / mu - 1
