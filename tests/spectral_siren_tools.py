"""Brute-force catalogs of black-hole binaries, and a plain likelihood, with no code of ours."""

import h5py
import numpy as np
from scipy.integrate import cumulative_trapezoid

TRUTH = (3.4, 1.1, 5.0, 4.8, 87.0, 0.04, 34.0, 3.6, 2.7, 3.0, 2.0)
Z = np.linspace(1e-4, 8, 4000)
MASS = np.geomspace(2, 200, 4000)
# A measurement is Gaussian in ln m1, ln m2 and ln d.
ERRORS = np.array([0.1, 0.15, 0.25])


def distances(H0=68.2, omegam=0.302):
    """d_L and dV/dz at `Z`."""
    hubble = 299_792.458 / H0 / np.sqrt(omegam * (1 + Z) ** 3 + 1 - omegam)
    comoving = cumulative_trapezoid(hubble, Z, initial=0) + Z[0] * hubble[0]
    return (1 + Z) * comoving, comoving**2 * hubble


def wave_distance(Xi0):
    return distances()[0] * (Xi0 + (1 - Xi0) * (1 + Z) ** -1.9)


def mass_density(m1, m2, population):
    alpha, beta, low, delta, high, share, mean, width = population[:8]

    def taper(m):
        t = (m - low).clip(1e-9, delta - 1e-9)
        return (m > low) / (1 + np.exp((delta / t + delta / (t - delta)).clip(-50, 600)))

    law = (1 - alpha) * m1**-alpha / (high ** (1 - alpha) - low ** (1 - alpha))
    peak = np.exp(-0.5 * ((m1 - mean) / width) ** 2) / (width * np.sqrt(2 * np.pi))
    fine = low + np.geomspace(1e-2, 200, 600)
    norm = np.interp(m1, fine, cumulative_trapezoid(fine**beta * taper(fine), fine, initial=0))
    first = ((1 - share) * law + share * peak) * taper(m1) * (m1 < high)
    return first * m2**beta * taper(m2) * (m2 <= m1) / (norm + 1e-200)


def redshift_density(population):
    gamma, kappa, peak = population[8:]
    rate = (1 + Z) ** gamma / (1 + ((1 + Z) / (1 + peak)) ** (gamma + kappa))
    return rate * distances()[1] / (1 + Z)


def plain_log_likelihood(events, injections, curve, population):
    """Events and injections are rows of m1, m2, d and their density. `curve` is d_GW at `Z`."""
    m1, m2, distance, density = np.hstack([*events, injections])
    z = np.interp(distance, curve, Z)
    per_distance = np.interp(z, Z, redshift_density(population) / np.gradient(curve, Z))
    ours = mass_density(m1 / (1 + z), m2 / (1 + z), population) * per_distance / (1 + z) ** 2
    parts = np.split(ours / density, np.cumsum([len(each[0]) for each in events]))
    with np.errstate(divide="ignore"):
        logs = np.log([part.mean() for part in parts])
    return logs[:-1].sum() - len(events) * logs[-1]


def _inverse(values, density, rng, size):
    total = cumulative_trapezoid(density, values, initial=0)
    return np.interp(rng.random(size), total / total[-1], values)


def _observe(m1, m2, distance, rng):
    """Measure each merger, and detect it by the loudness of what was measured."""
    seen = np.log([m1, m2, distance]).T + ERRORS * rng.standard_normal((len(m1), 3))
    chirp = np.exp(0.6 * (seen[:, 0] + seen[:, 1]) - 0.2 * np.logaddexp(seen[:, 0], seen[:, 1]))
    horizon = 3500 * (chirp / 30) ** (5 / 6) / (1 + (chirp / 90) ** 2)
    return seen, np.exp(seen[:, 2]) < horizon


def _farthest(m1):
    """Mergers and injections alike end at this distance, where few are still detected."""
    return np.where(m1 < 400, 14_000 * (m1 / 70) ** (5 / 6) / (1 + (m1 / 200) ** 2), 0)


def _mergers(count, Xi0, population, rng):
    """Yield batches of m1, m2 and d in the detector's frame."""
    second = mass_density(np.full_like(MASS, 49), MASS.clip(max=49), population)
    second *= (MASS / MASS.clip(max=49)) ** population[1]
    below = cumulative_trapezoid(second, MASS, initial=0)
    first = mass_density(MASS, MASS, population) * below / (second + 1e-300)
    curve, nearer = wave_distance(Xi0), cumulative_trapezoid(redshift_density(population), Z)
    # No time goes on redshifts that are surely too high for a mass.
    within = curve[:-1:20] < 1.1 * _farthest(MASS[::20, None] * (1 + Z[:-1:20]))
    last = (20 * (1 + (within * np.arange(within.shape[1])).max(axis=1))).clip(max=len(nearer) - 1)
    most = np.interp(MASS, MASS[::20], nearer[last])
    while True:
        m1 = _inverse(MASS, first * most, rng, count)
        m2 = np.interp(rng.random(count) * np.interp(m1, MASS, below), below, MASS)
        z = np.interp(rng.random(count) * np.interp(m1, MASS, most), np.r_[0, nearer], Z)
        rows = np.array([m1 * (1 + z), m2 * (1 + z), np.interp(z, Z, curve)])
        yield rows[:, rows[2] < _farthest(rows[0])]


def mock_events(count, samples, Xi0, rng, population=TRUTH):
    """Return each event's samples under a prior that is flat in the masses and d² in distance."""
    found, mergers = np.empty((0, 3)), _mergers(5000, Xi0, population, rng)
    while len(found) < count:
        seen, loud = _observe(*next(mergers), rng)
        found = np.vstack([found, seen[loud]])
    events = []
    for centre in found[:count] + ERRORS**2 * [1, 1, 3]:
        kept = np.empty((0, 3))
        while len(kept) < samples:
            rows = np.exp(centre + ERRORS * rng.standard_normal((4 * samples, 3)))
            allowed = (rows[:, 0] >= rows[:, 1]) & (rows[:, 2] < _farthest(rows[:, 0]))
            kept = np.vstack([kept, rows[allowed]])
        events.append(np.vstack([kept[:samples].T, kept[:samples, 2] ** 2]))
    return events


def mock_injections(count, rng):
    """Return rows of m1, m2, d and their density, and which were found."""
    m1 = 2 * 200 ** rng.random(count)
    ratio = rng.random(count) ** 0.5
    distance = _farthest(m1) * rng.random(count) ** (1 / 2)
    density = ratio / m1**2 * distance / _farthest(m1) ** 2
    found = _observe(m1, m1 * ratio, distance, rng)[1]
    return np.array([m1, m1 * ratio, distance, density]), found


def write_events(folder, events):
    """Write PESummary's layout, and return the table that lists the files."""
    lines = ["name,samples,label,prior"]
    for index, rows in enumerate(events):
        with h5py.File(folder / f"{index}.h5", "w") as file:
            table = np.rec.fromarrays(rows[:3], names="mass_1,mass_2,luminosity_distance")
            file["C01:Mixed/posterior_samples"] = table
        lines.append(f"mock{index},{index}.h5,C01:Mixed,euclidean")
    (folder / "events.csv").write_text("\n".join(lines))
    return folder / "events.csv"


def write_injections(path, rows, found, run, rng):
    """Write the layout of "O3" or "O4", in the source's frame, with spins and mixture weights."""
    m1, m2, distance, density = rows
    curve = distances(67.9, 0.3065)[0]
    z = np.interp(distance, curve, Z)
    weights = rng.uniform(0.5, 2, len(z))
    density = weights * density * (1 + z) ** 2 * np.interp(z, Z, np.gradient(curve, Z))
    columns = {"mass1_source": m1 / (1 + z), "mass2_source": m2 / (1 + z), "redshift": z}
    for body in (1, 2):
        spin = rng.standard_normal((3, len(z)))
        size = rng.uniform(0.01, 1, len(z))
        spin *= size / np.linalg.norm(spin, axis=0)
        columns |= {f"spin{body}{axis}": part for axis, part in zip("xyz", spin, strict=True)}
        density = density / (4 * np.pi * size**2)
    rates = np.where(found & (rng.random(len(z)) < 0.5) == [[True], [False]], 0.1, 30)
    rates[:, ~found] = 30
    with h5py.File(path, "w") as file:
        if run == "O3":
            columns |= {"sampling_pdf": density, "mixture_weight": weights, "distance": distance}
            columns |= {"ifar_gstlal": 1 / rates[0], "ifar_mbta": 1 / rates[1]}
            file.create_group("injections").update(columns)
        else:
            key = "lnpdraw_" + "_".join(columns)
            columns |= {key: np.log(density), "weights": weights}
            columns |= {"o4a_gstlal_far": rates[0], "o4a_mbta_far": rates[1]}
            file["events"] = np.rec.fromarrays(list(columns.values()), names=list(columns))
    return path
