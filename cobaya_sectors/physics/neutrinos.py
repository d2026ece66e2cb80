"""Massless species beyond the baseline's: ω = ΔN (7/8)(4/11)^{4/3} ω_γ e^{4x}.

The baseline has N_eff = 3.044 (Bennett et al. 2021, arXiv:2012.02726).
"""

from abc import ABC, abstractmethod

import numpy as np

from cobaya_sectors.arrays import Array, Params

# Of ΔN and ΔN², for the drag epoch and z*. Fitted to CAMB for 1 ≤ N_eff ≤ 5.
_HELIUM_SHIFT = np.array([[4.130e-4, -1.68e-5], [4.943e-4, -1.97e-5]])


class ExtraRadiation(ABC):
    """A model that adds massless neutrinos."""

    @abstractmethod
    def extra_species(self, params: Params) -> Array:
        """Computes the number of species that the model adds.

        Args:
            params: An array of shape (points,) for each parameter.

        Returns:
            ΔN = N_eff − 3.044, of shape (points,).
        """


class DegenerateMasses(ABC):
    """A model in which all three neutrinos have one mass."""

    @abstractmethod
    def mass_sum(self, params: Params) -> Array:
        """Returns Σm in eV, of shape (points,)."""


def epoch_shifts(species: Array) -> Array:
    """Returns the change of x at the drag epoch and z*, as faster expansion makes more helium."""
    return _HELIUM_SHIFT @ np.array([species, species**2])
