"""The CMB's lensed TT, TE and EE in μK², emulated from CAMB (Lewis et al. 2000, astro-ph/9911177).

    D_ℓ = A_s e^{−2τ} Σ_k a_k(x) B_k(ℓ)

This is a `Regression`: the B_k are principal components, and the a_k polynomials in coordinates x,
in which CAMB's calls fill the cube |x| ≤ 1. scripts/learn_cmb_emulator.py rebuilds it. ΛCDM needs
40 B_k. Further ones span the smooth changes that other physics makes, which are learned likewise.

Besides moving θ*, a late-time model changes lensing (Lewis & Challinor 2006, astro-ph/0601594) and
the integrated Sachs-Wolfe effect (ISW).
Both follow from the potential's decay g: the linear growth over that in matter and radiation alone.
With u = χ/χ*, and the Limber approximation,

    lensing(q) = χ*³ ∫ du (1−u)² g² P(q/u),        ISW = ∫ du (dg/du)² u,

at the multipole q χ*, where P is a fixed matter spectrum. Curvature puts D_M in place of χ. They
need only rise and fall with the real thing: the emulator learns the rest from CAMB.
"""

import hashlib
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.sparse import csr_array, vstack

from cobaya_sectors.arrays import Array
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics import learned
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.densities import N_EFF, PHOTONS, SPECIES_DENSITY
from cobaya_sectors.physics.fit_files import read_fit, write_fit
from cobaya_sectors.physics.growth import SMOOTH, growth_factor
from cobaya_sectors.physics.predictions import Observable
from cobaya_sectors.physics.regression import Regression
from cobaya_sectors.physics.sectors import EXPANSION, GROWTH, SOUND_HORIZON

EMULATOR_FILE = Path(__file__).with_name("emulator.npz")
FORMAT = 2
SPECTRA = ("tt", "te", "ee")
LMAX = 6325
# The multipoles of the likelihoods of polarisation at low ℓ.
LOW_ELL = np.arange(2, 30)

_SHAPE = 0.125  # Γh of the matter spectrum, in 1/Mpc
_FIDUCIAL_DISTANCE = 13_900.0  # to last scattering, in Mpc
# The lensing that smooths the peaks, and that which feeds the damping tail.
_MULTIPOLES = np.array([150.0, 600.0])[:, None, None]

# In the emulator's order, with the words that a message uses for each.
INPUTS = {
    "radiation": "N_eff",
    "baryons": "ombh2",
    "equality": "omch2",
    "ns": "ns",
    "thetastar": "θ*",
    "tau": "tau",
    "ruler": "the ruler's shift",
    "curvature": "curvature",
    "lensing": "the lensing amplitude",
    "lensing_slope": "the shape of lensing",
    "isw": "the late ISW effect",
    "decay": "the decay of the potential",
    "early_dark_energy": "dark energy before recombination",
}
# The largest ratio of dark energy to matter at recombination, where the emulator has none.
EARLY_DARK_ENERGY_LIMIT = 3e-5
_FIDUCIAL_LOG_A = 3.045

_PRIMORDIAL = ("logA", "ns", "tau")
# Lensing carries power down from higher multipoles, so a code's last ones are its least accurate.
LEAST_LMAX = 3000
_CUBE = np.array([[-1.0], [1.0]])


@dataclass(frozen=True, eq=False)
class Emulator:
    # x = transform @ inputs + offset
    transform: Array
    offset: Array
    # From x to the spectra at the nodes, laid end to end, over A_s e^{−2τ}.
    regression: Regression
    nodes: Array
    # The B_k that only learned models use, as (components, spectra, nodes).
    further: Array
    # Roughly the error at each node of a survey somewhat better than Planck and ACT together.
    noise: Array
    made_by: str

    def coordinates(self, inputs: Array) -> Array:
        return self.transform @ inputs + self.offset[:, None]

    @cached_property
    def basis(self) -> Array:
        """Holds all the B_k, as (components, spectra, nodes)."""
        return np.concatenate([self.regression.basis.reshape(-1, *self.noise.shape), self.further])

    @cached_property
    def label(self) -> str:
        """Tells one fit from another."""
        return hashlib.sha256(self.regression.trend.tobytes()).hexdigest()[:8]

    @cached_property
    def basis_label(self) -> str:
        """Tells one set of B_k from another. Summaries and learned models are made for one."""
        return hashlib.sha256(self.basis.tobytes()).hexdigest()[:8]

    def components(self, multipoles: NDArray[np.integer]) -> Array:
        """Return B_k of shape (components, spectra, LMAX + 1), but zero at other multipoles."""
        filled = np.zeros((*self.basis.shape[:2], LMAX + 1))
        filled[..., multipoles] = CubicSpline(self.nodes, self.basis, axis=2)(multipoles)
        filled[..., :2] = 0
        return filled

    def projected(self, rows: Array, weights: Array) -> Array:
        """Returns the amplitudes of the B_k that best match each of (rows, spectra, nodes)."""
        nodes = self.nodes.astype(int)
        basis = CubicSpline(self.nodes, self.basis, axis=2)(nodes)
        design, values = ((each * weights).reshape(len(each), -1).T for each in (basis, rows))
        return np.linalg.lstsq(design, values)[0].T.astype(float)

    def write(self, path: Path) -> None:
        fit = self.regression
        # Single precision holds these to under 10⁻³ of the noise, and halves the file.
        single = {name: getattr(fit, name).astype(np.float32) for name in ("basis", "misses")}
        arrays = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        arrays |= replace(fit, **single).arrays("regression")
        write_fit(path, FORMAT, arrays | {"further": self.further.astype(np.float32)})


_PLAIN_FIELDS = [field.name for field in fields(Emulator) if field.type is not Regression]


@cache
def fitted_emulator() -> Emulator:
    found = read_fit(EMULATOR_FILE, FORMAT)
    plain = {name: found[name] for name in _PLAIN_FIELDS}
    return Emulator(**plain, regression=Regression.read(found, "regression"))


def _power(fraction: Array) -> Array:
    """Returns k T²(k) up to a constant, at k = multipole/D_M for each of _MULTIPOLES."""
    q = _MULTIPOLES / (_FIDUCIAL_DISTANCE * _SHAPE) / fraction
    return q / (1 + q * (1.7 + 9 * np.sqrt(q) + q)) ** 2


def late_summaries(cosmology: Cosmology) -> dict[str, Array]:
    """Returns the lensing and ISW integrals for unit primordial power, each of shape (points,)."""
    weights = SMOOTH.weights
    distance = cosmology.last_scattering_distance()[:, None]
    lens, efficiency = cosmology.once(SMOOTH.lens_distances)
    fraction = lens / distance
    speed = cosmology.once(SMOOTH.hubble_distance) / (SMOOTH.a * distance)  # du/dx
    solved = cosmology.once(SMOOTH.solve)
    early = SMOOTH.a + solved.offset
    potential = growth_factor(cosmology, SMOOTH, SMOOTH.to_nodes) / early
    decay = (potential * SMOOTH.a - solved.slope) / early  # dg/dx
    deflection = speed * (efficiency * potential) ** 2
    lensing, small_scales = deflection * _power(fraction) @ weights
    return {
        "lensing": np.log(lensing * (distance[:, 0] / _FIDUCIAL_DISTANCE) ** 3),
        "lensing_slope": small_scales / lensing,
        "isw": (decay**2 / speed * fraction) @ weights,
        "decay": decay @ weights,
    }


def emulator_inputs(cosmology: Cosmology) -> Array:
    """Returns `INPUTS` as (inputs, points). Spectra are nearer linear in ln(1+z_eq) than in ω_c."""
    params, densities = cosmology.params, cosmology.densities
    values = late_summaries(cosmology.without_gravity)
    values["lensing"] += params["logA"]
    radiation = np.zeros_like(params["ns"])
    if (species := densities.extra_species) is not None:
        radiation = np.log1p(species * SPECIES_DENSITY / (PHOTONS + N_EFF * SPECIES_DENSITY))
    values |= {name: cosmology.parameter(name) for name in ("ns", "tau", "thetastar")}
    values |= {
        "radiation": radiation,
        "baryons": np.log(params["ombh2"]),
        "equality": np.log(densities.matter_at_recombination) - radiation,
        "ruler": cosmology.ruler_shift(),
        "curvature": densities.today("curvature"),
        # 1 at the limit, and slow to grow past it.
        "early_dark_energy": np.log2(1 + cosmology.early_dark_energy() / EARLY_DARK_ENERGY_LIMIT),
    }
    return np.array([values[name] for name in INPUTS])


def amplitude(cosmology: Cosmology) -> Array:
    """Returns A_s e^{−2τ} up to a constant, which scales the spectra at fixed inputs."""
    exponent = cosmology.params["logA"] - _FIDUCIAL_LOG_A - 2 * cosmology.params["tau"]
    # The likelihood is zero long before e^30, and would be NaN if the spectra overflowed.
    return np.exp(np.minimum(exponent, 30))


def spectrum_windows(spectrum: str, weights: Array) -> csr_array:
    """Makes rows over TT, TE and EE laid end to end, from rows over one spectrum from ℓ = 0."""
    rows, ell = np.nonzero(weights)
    columns = SPECTRA.index(spectrum) * (LMAX + 1) + ell
    shape = (len(weights), len(SPECTRA) * (LMAX + 1))
    return csr_array((weights[rows, ell], (rows, columns)), shape=shape)


def stacked_windows(by_spectrum: dict[str, Array]) -> csr_array:
    return vstack([spectrum_windows(*entry) for entry in by_spectrum.items()], format="csr")


def coordinates(cosmology: Cosmology) -> Array:
    """Returns x as (inputs, points). Far outside the range, its square must not overflow."""
    return fitted_emulator().coordinates(emulator_inputs(cosmology)).clip(-1e30, 1e30)


def limits_of(cosmology: Cosmology) -> Array:
    """Returns the lowest and highest x. Learned models mend the polynomials beyond the cube."""
    if not cosmology.learned:
        return _CUBE
    low, high = np.stack(np.broadcast_arrays(*(each.limits for each in cosmology.learned)), axis=1)
    return np.array([low.min(axis=0), high.max(axis=0)])


class _Coordinates(Observable):
    """Each point's place in the emulator's range, from −1 to 1. A code has no range to leave."""

    inputs = _PRIMORDIAL
    follows_learned = True

    def from_builtin(self, cosmology: Cosmology) -> Array:
        x = cosmology.once(coordinates).T
        if cosmology.learned:
            low, high = limits_of(cosmology)
            x = x / np.where(x < 0, -low, high)
        if (undefined := np.isnan(x.sum(axis=1))).any():
            for rejected in cosmology.rejected.values():
                undefined &= ~rejected
            cosmology.reject("the CMB emulator's inputs are undefined", undefined)
        return x

    def requirements(self) -> dict[str, Any]:
        return {}

    def from_provider(self, provider: Any) -> Array:
        return np.zeros((1, 0))


COORDINATES = _Coordinates()


def _frozen_coordinates(cosmology: Cosmology) -> Array:
    """Returns x as (points, inputs). The polynomials stop changing at the limits."""
    cosmology.observe(COORDINATES)
    return np.clip(cosmology.once(coordinates), *limits_of(cosmology)[..., None]).T


def component_amplitudes(cosmology: Cosmology) -> Array:
    """Returns A_s e^{−2τ} a_k, as (points, components)."""
    emulator = fitted_emulator()
    amplitudes = emulator.regression.amplitudes(_frozen_coordinates(cosmology))
    if (changes := cosmology.learned_perturbations) is not None:
        if stale := [
            e.name for e in cosmology.learned if e.basis not in ("", emulator.basis_label)
        ]:
            raise InputError(
                f"{stale[0]} was learned for another version of the CMB emulator. Run its catalog "
                "again in a new folder, which reuses the saved calls."
            )
        wider = changes[:, learned.SPECTRA].copy()
        wider[:, : amplitudes.shape[1]] += amplitudes
        amplitudes = wider
    amplitudes *= amplitude(cosmology)[:, None]
    return amplitudes


def component_errors(cosmology: Cosmology) -> Array:
    """Returns the emulator's own errors of those, as (members, points, its components).

    A learned change is the code less the emulator. So it takes off the emulator's error at the
    same point with that model alone and Λ, and puts back the error in ΛCDM.
    """
    errors_at = fitted_emulator().regression.amplitude_errors
    errors = errors_at(_frozen_coordinates(cosmology))
    for each in cosmology.learned:
        if each.places is not None:
            alone = each.places(each.inputs(1, cosmology.learned_inputs(1)))
            errors += errors_at(each.origin[None]) - errors_at(np.clip(alone, *each.limits))
    return errors * amplitude(cosmology)[:, None]


class ComponentSums(Observable):
    """Linear functions of the spectra, known by their values for each of the emulator's B_k."""

    inputs = _PRIMORDIAL
    sectors = (EXPANSION.name, SOUND_HORIZON.name, GROWTH.name)
    follows_learned = True

    def __init__(self, components: Array) -> None:
        self.components = components

    def of(self, amplitudes: Array) -> Array:
        """Returns the sums, from the amplitudes of the first few B_k or of all."""
        return amplitudes @ self.components[: amplitudes.shape[-1]]

    def from_builtin(self, cosmology: Cosmology) -> Array:
        return self.of(cosmology.once(component_amplitudes))

    def requirements(self) -> dict[str, Any]:
        raise NotImplementedError("Only the builtin engine has the emulator's components.")

    def from_provider(self, provider: Any) -> Array:
        raise NotImplementedError("Only the builtin engine has the emulator's components.")


class SpectrumSums(ComponentSums):
    """The functions (windows @ D_ℓ) @ mixing, which a Boltzmann code can give too."""

    def __init__(self, windows: csr_array, mixing: Array) -> None:
        self._windows, self._mixing = windows, mixing
        multipoles = windows.indices % (LMAX + 1)
        self._lmax = int(multipoles.max())
        super().__init__(self._of_spectra(fitted_emulator().components(np.unique(multipoles))))

    def _of_spectra(self, spectra: Array) -> Array:
        """Sum D_ℓ of shape (points, spectra, LMAX + 1)."""
        return (self._windows @ spectra.reshape(len(spectra), -1).T).T @ self._mixing

    def requirements(self) -> dict[str, Any]:
        return {"Cl": dict.fromkeys(SPECTRA, max(self._lmax, LEAST_LMAX))}

    def from_provider(self, provider: Any) -> Array:
        found = provider.get_Cl(ell_factor=True, units="FIRASmuK2")
        spectra = np.zeros((1, len(SPECTRA), LMAX + 1))
        spectra[0, :, : self._lmax + 1] = [found[name][: self._lmax + 1] for name in SPECTRA]
        return self._of_spectra(spectra)
