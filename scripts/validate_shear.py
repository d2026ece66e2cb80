"""Measure KiDSLegacy against the published S8, pyccl, and the sampling of all its nuisances."""

import argparse
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp, ndtri, softmax
from scipy.stats import gaussian_kde, norm, qmc

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.gaussian import Gaussian
from cobaya_sectors.blocks.shear import PIVOT, ShearBlock
from cobaya_sectors.data import shear
from cobaya_sectors.data.releases import RELEASES, locate
from cobaya_sectors.evidence.build import build_model
from cobaya_sectors.evidence.readers import read_samples
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.growth import SMOOTH, total_rms
from cobaya_sectors.physics.limber import Lenses
from cobaya_sectors.physics.shear import Galaxies, Sources

# KiDS's own priors, which are uniform in these and in S8.
PRIORS = {
    "H0": (64.0, 82.0),
    "ombh2": (0.019, 0.026),
    "omch2": (0.051, 0.255),
    "ns": (0.84, 1.1),
    "logT_AGN": (7.3, 8.3),
}
S8_PROPOSAL = norm(0.805, 0.03)
MULTIPOLES = np.geomspace(2, 1e5, 200)


@cache
def filters() -> tuple[Array, Array]:
    ell = np.append(np.arange(2, 300, 0.5), np.arange(300, MULTIPOLES[-1], 7))
    # A sharp end at ℓ = 4e4 would leave enough of the last oscillation to move χ² by 0.1.
    taper = np.clip(2 - 2 * ell / ell[-1], 0, 1)
    return ell, shear.cosebi_filters(ell, 6) * taper * ell / (2 * np.pi)


def ccl_cosmology(point: Mapping[str, float], **options: Any) -> Any:
    import pyccl

    h = point["H0"] / 100
    camb = {"halofit_version": "mead2020_feedback", "HMCode_logT_AGN": point["logT_AGN"]}
    return pyccl.Cosmology(
        Omega_c=point["omch2"] / h**2,
        Omega_b=point["ombh2"] / h**2,
        Omega_k=point.get("omk", 0.0),
        h=h,
        n_s=point["ns"],
        A_s=1e-10 * np.exp(point["logA"]),
        w0=point.get("w", -1.0),
        wa=point.get("wa", 0.0),
        m_nu=[0.06, 0, 0],
        matter_power_spectrum="camb",
        extra_parameters={"camb": camb | {"kmax": 30, "dark_energy_model": "ppf"}},
        **options,
    )


def ccl_cosebis(universe: Any, sources: Sources, **spectrum: Any) -> Array:
    """Use none of the package's kernels, spectra or windows."""
    import pyccl

    z = np.linspace(0, 4, 801)
    tracers = []
    for n, shift, amplitude in zip(
        sources.densities, sources.shifts, sources.alignments, strict=True
    ):
        spline = CubicSpline([0, *sources.z], [0, *n])
        counts = np.where(z > shift, spline(z - shift), 0)
        bias = z, np.full_like(z, amplitude)
        tracers.append(pyccl.WeakLensingTracer(universe, dndz=(z, counts), ia_bias=bias))
    spectra = [
        pyccl.angular_cl(universe, a, b, MULTIPOLES, limber_integration_method="spline", **spectrum)
        for i, a in enumerate(tracers)
        for b in tracers[i:]
    ]
    ell, weights = filters()
    fine = CubicSpline(np.log(MULTIPOLES), spectra * MULTIPOLES, axis=1)(np.log(ell)) / ell
    return np.trapezoid(fine[:, None] * weights, ell).ravel()


def prior_draws(box: Mapping[str, Any], size: int) -> tuple[dict[str, Array], Array]:
    """Return points, and their S8 on the builtin engine."""
    *cube, last = qmc.Sobol(len(box) + 1, rng=1).random(size).T
    points = {name: a + (b - a) * x for (name, (a, b)), x in zip(box.items(), cube, strict=True)}
    unit, s8 = Cosmology(points | {"logA": np.zeros(size)}), S8_PROPOSAL.ppf(last)
    unit_s8 = total_rms(unit, 800 / points["H0"]) * np.sqrt(unit.omegam() / 0.3)
    return points | {"logA": 2 * np.log(s8 / unit_s8)}, s8


def summarise(title: str, s8: Array, log_likelihoods: Array) -> Array:
    """Print the marginal of S8, and return the points' weights."""
    weights = softmax(np.nan_to_num(log_likelihoods, nan=-np.inf) - S8_PROPOSAL.logpdf(s8))
    grid = np.linspace(0.7, 0.9, 801)
    density = gaussian_kde(s8, weights=weights)(grid)
    order = np.argsort(-density)
    held = grid[order[np.cumsum(density[order]) < 0.683 * density.sum()]]
    mode, mean = held[0], weights @ s8
    print(
        f"{title}: S8 = {mode:.4f} +{held.max() - mode:.4f} −{mode - held.min():.4f}, mean "
        f"{mean:.4f} ± {np.sqrt(weights @ (s8 - mean) ** 2):.4f}, "
        f"{1 / (weights @ weights):.0f} effective points",
        flush=True,
    )
    return weights


def builtin_posterior(block: ShearBlock, size: int) -> tuple[dict[str, Array], Array]:
    """Return `size` draws from the posterior of KiDS alone, and their S8."""
    points, s8 = prior_draws(PRIORS, 2**16)
    parts = np.array_split(np.arange(len(s8)), 64)
    logs = [block.log_likelihood(Cosmology(select(points, rows))) for rows in parts]
    feedback = "sampled" if "logT_AGN" in block.observable.inputs else "marginalised"
    weights = summarise(f"builtin, feedback {feedback}", s8, np.concatenate(logs))
    rows = np.random.default_rng(1).choice(len(s8), size, p=weights)
    return select(points, rows), s8[rows]


def select(points: Mapping[str, Array], rows: Any) -> dict[str, Any]:
    return {name: values[rows] for name, values in points.items()}


def camb_posterior(size: int) -> None:
    points, s8 = prior_draws(PRIORS, size)
    params = {k: {"prior": {"min": v.min(), "max": v.max()}} for k, v in points.items()}
    model = build_model(
        {
            "theory": {"cobaya_sectors.Sectors": {"engine": "camb"}},
            "likelihood": {"cobaya_sectors.likelihoods.KiDSLegacy": {"feedback": "sampled"}},
            "params": params | {"sigma8": None, "omegam": None},
        }
    )
    logs, derived = zip(*(model.loglike(select(points, row)) for row in range(size)), strict=True)
    found = dict(zip(model.parameterization.derived_params(), np.transpose(derived), strict=True))
    exact = found["sigma8"] * np.sqrt(found["omegam"] / 0.3)
    # The points were drawn in the builtin S8, which is CAMB's times a function of the rest.
    logs = logs + np.log(exact / s8) + S8_PROPOSAL.logpdf(exact) - S8_PROPOSAL.logpdf(s8)
    summarise("camb", exact, logs)
    print(f"The engines' S8 differ by up to {abs(exact / s8 - 1).max():.2%}")


def against_pyccl(block: ShearBlock, points: Mapping[str, Array], size: int) -> None:
    """χ² has the release's own covariance, and the nuisances are drawn from their priors."""
    data, rng = shear.kids_summary(), np.random.default_rng(2)
    gaussian, found = Gaussian.from_covariance(data.values, data.covariance, "KiDS"), []
    for row in range(size):
        shifts = rng.multivariate_normal(data.shifts, data.shift_covariance)
        alignments = rng.multivariate_normal(data.alignments, data.alignment_covariance)
        sources = replace(data.sources, shifts=shifts, alignments=alignments)
        ours = Cosmology(select(points, [row])).observe(replace(block.observable, sources=sources))
        theirs = ccl_cosebis(ccl_cosmology(select(points, row)), sources)[None]
        found.append((gaussian.chi2(ours) - gaussian.chi2(theirs))[0])
    print(
        f"pyccl: Δχ² has the rms {np.sqrt(np.mean(np.square(found))):.3f} and reaches "
        f"{np.abs(found).max():.3f}. {(np.abs(found) > 0.3).sum()} of {size} are beyond 0.3"
    )


def run_posterior(root: Path, size: int) -> dict[str, Array]:
    samples = read_samples(root)
    rows = np.random.default_rng(1).choice(samples.points, size, p=samples.weights)
    heating = np.random.default_rng(2).uniform(*PRIORS["logT_AGN"], size)
    return {name: rows[:, samples.names.index(name)] for name in PIVOT} | {"logT_AGN": heating}


def against_sampling(block: ShearBlock, points: Mapping[str, Array], path: Path) -> None:
    """Average the likelihood over the 14 nuisances as the release defines them."""
    data, universe = shear.kids_summary(), Cosmology(points)
    files = locate(RELEASES["kids_legacy"], None, path)
    gaussian = Gaussian.from_covariance(data.values, data.covariance, "KiDS")
    normal = ndtri(qmc.Sobol(14, rng=3).random(2048))
    mean, factor = shear.correlated_prior(files, "nofz_shifts", "shift_covariance")
    draws = mean + normal[:, :6] @ factor.T, shear.alignment_amplitudes(files, normal[:, 6:])
    lenses = Lenses.of(universe, SMOOTH)
    power, logs = block.observable.power(lenses), []
    for shifts, alignments in zip(*draws, strict=True):
        tracer = Galaxies(replace(data.sources, shifts=shifts, alignments=alignments), SMOOTH)
        logs.append(gaussian.log_likelihood(block.observable.modes(tracer.weights(lenses), power)))
    change = logsumexp(logs, axis=0, b=1 / len(logs)) - block.log_likelihood(universe)
    print(f"sampled nuisances: ln L changes by {change.mean():+.3f} ± {change.std():.3f}")


def against_sampled_feedback(points: Mapping[str, Array]) -> None:
    """Average the likelihood over log T_AGN, at each point's own cosmology."""
    data, ones = shear.kids_summary(), np.ones_like(points["H0"])
    heated, heating = ShearBlock(data, heated=True), np.linspace(7.325, 8.275, 20)
    logs = [heated.log_likelihood(Cosmology({**points, "logT_AGN": t * ones})) for t in heating]
    change = logsumexp(logs, axis=0, b=1 / len(logs))
    change -= ShearBlock(data).log_likelihood(Cosmology(points))
    print(f"sampled feedback: ln L changes by {change.mean():+.3f} ± {change.std():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the folder of the release's files")
    parser.add_argument("--pyccl", type=int, default=60, help="points at which to call pyccl")
    parser.add_argument("--camb", type=int, default=0, help="points for a posterior on CAMB")
    parser.add_argument(
        "--chain", type=Path, help="of a ΛCDM fit to more data, to compare there too"
    )
    arguments = parser.parse_args()
    block = ShearBlock(shear.kids_summary(), heated=True)
    builtin_posterior(ShearBlock(shear.kids_summary()), 0)
    points, _ = builtin_posterior(block, 400)
    posteriors = {"KiDS alone": points}
    if arguments.chain:
        posteriors[str(arguments.chain)] = run_posterior(arguments.chain, 400)
    for title, draws in posteriors.items():
        print(title)
        against_sampling(block, draws, arguments.release)
        against_sampled_feedback(draws)
        against_pyccl(block, draws, arguments.pyccl)
    if arguments.camb:
        camb_posterior(arguments.camb)


if __name__ == "__main__":
    main()
