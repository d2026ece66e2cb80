"""Write likelihoods/summaries/spectral_sirens_gwtc3.json, in about six minutes.

Usage: python scripts/build_spectral_siren_summary.py SAMPLES NETWORK

SAMPLES is GWInferno's xarray_GWTC3_BBH_69evs_downsampled_1000samps_nospin.h5. NETWORK is the folder
trained_weights of tcallister/pdet, a fit to the chance that O3 detects a merger (arXiv:2408.16828).
"""

import json
import sys
from pathlib import Path

import h5py
import numpy as np
from astropy.cosmology import Planck15
from scipy.io import netcdf_file
from scipy.special import expit
from scipy.stats import beta, gamma, rv_histogram

from cobaya_sectors.arrays import Array, Mask
from cobaya_sectors.blocks.siren_marginal import marginalised
from cobaya_sectors.blocks.siren_population import Draws, Mergers
from cobaya_sectors.data.releases import summary_path
from cobaya_sectors.data.spectral_siren import SUMMARY, digest_of, write_marginal
from cobaya_sectors.files.storage import sha256_of
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology

WEIGHTS, SCALER = "weights_HLV_O3.hdf5", "scaler_HLV_O3.json"
# The network's training ends at these: a primary mass at the source in Planck15, and a distance.
HEAVIEST, FARTHEST = 100, 15_000
# With so many, the events' samples set the error and not the injections.
BATCHES, BATCH = 720, 25_000
# Injections go where the detected mergers of likely populations are, with wide tails.
LOG_MASS = rv_histogram(
    ([1, 3, 9, 10, 8, 27, 27, 8, 5, 2], np.log([2, 5, 8, 12, 20, 30, 50, 80, 120, 200, 300])),
    density=False,
)
MASS_RATIO = beta(2.5, 1)
# In Mpc over the chirp mass to the power 5/6, which sets the loudness. None is found beyond 450.
REACH, FAINTEST = gamma(3, scale=110), 450
_Z = np.geomspace(1e-4, 5, 2000)
_DISTANCES = Planck15.luminosity_distance(_Z).value


def covered(m1: Array, distance: Array) -> Mask:
    """The population must end where the injections do, or its selection is unknown."""
    at_source = m1 / (1 + np.interp(distance, _DISTANCES, _Z))
    return (at_source < HEAVIEST) & (np.log(m1) < LOG_MASS.support()[1]) & (distance < FARTHEST)


def chirp_mass(m1: Array, m2: Array) -> Array:
    return (m1 * m2) ** 0.6 / (m1 + m2) ** 0.2


def network_inputs(draws: Draws, rng: np.random.Generator) -> Array:
    """Give each merger a place, an orientation, and spins that follow the samples' prior."""
    m1, m2, gigaparsecs, count = draws.m1, draws.m2, draws.distance / 1000, len(draws.m1)
    q, chirp = m2 / m1, chirp_mass(m1, m2)
    inclination, *sizes = rng.random((3, count))
    sine_of_declination, *tilts = rng.uniform(-1, 1, (3, count))
    ascension, between, twice_polarisation = rng.uniform(0, 2 * np.pi, (3, count))
    along = np.multiply(sizes, tilts)
    across = np.sqrt(np.square(sizes) - along**2)
    across[1] *= q * (3 + 4 * q) / (4 + 3 * q)
    amplitude = chirp ** (5 / 6) / gigaparsecs
    return np.column_stack(
        [
            2 * np.log(amplitude * (1 + inclination**2) / 2),
            2 * np.log(amplitude * inclination),
            *(chirp, m1 + m2, q / (1 + q) ** 2, q),
            *(gigaparsecs, ascension, sine_of_declination, inclination),
            *(np.sin(twice_polarisation / 2), np.cos(twice_polarisation / 2)),
            (along[0] + q * along[1]) / (1 + q),
            (along[0] - along[1]) / 2,
            np.abs(across[0] + across[1] * np.exp(1j * between)),
        ]
    )


def detection_probability(network: Path, inputs: Array) -> Array:
    scaler = json.loads((network / SCALER).read_text())
    values = ((inputs - scaler["mean"]) / scaler["scale"]).astype(np.float32)
    with h5py.File(network / WEIGHTS) as file:
        for name in sorted(key for key in file if key.startswith("dense")):
            layer = file[name][name]
            output = values @ np.float32(layer["kernel:0"]) + np.float32(layer["bias:0"])
            values = np.maximum(output, output / 1000)
    # For the rest of O3, no detector was observing.
    return 0.9411 * expit(output[:, 0])


def found_injections(network: Path) -> Draws:
    rng, found = np.random.default_rng(0), []
    for _ in range(BATCHES):
        log_m1, q, reach = (
            each.rvs(size=BATCH, random_state=rng) for each in (LOG_MASS, MASS_RATIO, REACH)
        )
        m1 = np.exp(log_m1)
        unit = chirp_mass(m1, q * m1) ** (5 / 6)
        density = LOG_MASS.pdf(log_m1) * MASS_RATIO.pdf(q) * REACH.pdf(reach) / (m1**2 * unit)
        rows = np.array([m1, q * m1, reach * unit, density])
        rows = rows[:, covered(m1, reach * unit) & (q * m1 > 2) & (reach < FAINTEST)]
        chance = detection_probability(network, network_inputs(Draws(*rows), rng))
        found.append(rows[:, rng.random(len(chance)) < chance])
    return Draws(*np.hstack(found))


def read_events(samples: str) -> dict[str, Draws]:
    """Return O3's events by name."""
    events = {}
    with netcdf_file(samples, mmap=False) as file:
        names = [b"".join(row).decode() for row in file.variables["param"][:]]
        for name, values in file.variables.items():
            if name.startswith(("GW19", "GW20")):
                rows = dict(zip(names, values[:].astype(float), strict=True))
                z, m1, m2 = rows["redshift"], rows["mass_1"], rows["mass_2"]
                distance = np.interp(z, _Z, _DISTANCES)
                draws = np.array([m1 * (1 + z), m2 * (1 + z), distance, distance**2])
                events[name] = Draws(*draws[:, covered(draws[0], distance)])
    return events


if __name__ == "__main__":
    samples, network = sys.argv[1], Path(sys.argv[2])
    events, injections = read_events(samples), found_injections(network)
    print(f"{len(injections.m1):,} found injections")
    files = samples, network / WEIGHTS, network / SCALER
    digest = digest_of([sha256_of(path) for path in files], BATCHES * BATCH)
    mergers, fiducial = Mergers(list(events.values()), injections), cosmology((), at_fiducial())
    marginal = marginalised(mergers, fiducial, tuple(events), digest, "GWTC-3")
    write_marginal(summary_path(SUMMARY), marginal)
