"""The figures on spectral sirens in docs/validation.md.

Usage: PYTHONPATH=tests python scripts/validate_spectral_sirens.py COMMAND, which is one of
    direct SAMPLES NETWORK, halves SAMPLES NETWORK, ranks CATALOGS, mocks EVENTS CATALOGS,
    slopes, own FOLDER
"""

import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import spectral_siren_tools as plain
from build_spectral_siren_summary import found_injections, read_events
from cobaya_sectors.likelihoods import SpectralSirens
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp, ndtri, softmax
from scipy.stats import kstest

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.siren_curve import RATIO
from cobaya_sectors.blocks.siren_marginal import (
    Marginaliser,
    Proposal,
    checked_strain,
    nearest,
    populations_at,
)
from cobaya_sectors.blocks.siren_population import HIGHEST, LOWEST, Draws, Mergers
from cobaya_sectors.errors import InputError
from cobaya_sectors.physics.cosmology import Cosmology
from cobaya_sectors.physics.propagation import DistanceRatio
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology
from cobaya_sectors.sectors.models.propagation import FrictionModes, Xi

FIDUCIAL = cosmology((), at_fiducial())
XI = np.geomspace(0.3, 10, 400)
# How the mocks' best population changes with ln Ξ0.
DEGENERACY = np.array([-0.04, -0.03, 0.1, 0.5, 8, -0.008, 4, 0.9, 3.3, 0, 0])


def with_xi(values: Array, n: float = 1.9) -> Cosmology:
    return cosmology([Xi(n=n)], at_fiducial(Xi0=values))


def gwtc3(samples: str, network: str) -> Marginaliser:
    mergers = Mergers([*read_events(samples).values()], found_injections(Path(network)))
    return Marginaliser.of(mergers, FIDUCIAL, seed=1)


def mock(events: list[Array], injections: int, rng: np.random.Generator) -> Mergers:
    rows, detected = plain.mock_injections(injections, rng)
    return Mergers([Draws(*each) for each in events], Draws(*rows[:, detected]))


def curves_of(marginaliser: Marginaliser, values: Array) -> Array:
    return marginaliser.space.numbers(RATIO.log_distance(with_xi(values)))[0]


def joint_evidence(
    marginaliser: Marginaliser, proposals: list[Proposal], universes: Cosmology
) -> tuple[float, float]:
    """Integrate the plain likelihood over equally likely universes and the population at once.

    Our own sums only choose where to evaluate it, so they cannot bias the result.
    """
    mergers, rng = marginaliser.mergers, marginaliser.rng
    curves = np.exp(DistanceRatio(plain.Z).log_distance(universes))
    parts = []
    for numbers in marginaliser.space.numbers(RATIO.log_distance(universes))[0]:
        z, log_ratio = nearest(proposals, numbers).draw(numbers, 4096, rng)
        guide = marginaliser.sums(numbers).log_likelihood(populations_at(z))
        parts.append((populations_at(z), log_ratio + guide, guide))
    points, logs, guides = map(np.concatenate, zip(*parts, strict=True))
    weights = np.exp(logs - logsumexp(logs))
    rows = rng.choice(len(logs), 100, p=weights)
    data = mergers.events, mergers.injections
    exact = [plain.plain_log_likelihood(*data, curves[k // 4096], points[k]) for k in rows]
    ratios = exact - guides[rows]
    scatter = np.var(softmax(ratios)) * len(rows)
    value = logsumexp(logs) - np.log(len(logs)) + logsumexp(ratios) - np.log(len(rows))
    return value, np.sqrt(weights @ weights + scatter)


def direct(samples: str, network: str) -> None:
    marginaliser = gwtc3(samples, network)
    proposals, block = marginaliser.proposals(), SpectralSirens().block
    shares = (np.arange(30) + 0.5) / 30
    H0, friction = 50 + 40 * shares, FrictionModes(sirens=[block.marginal.as_bright])
    amplitudes = friction.sigma * ndtri(shares)
    cases = {
        "fiducial": with_xi(1 + 0 * shares),
        "xi": with_xi(0.3 * (10 / 0.3) ** shares),
        "xi, n = 1": with_xi(0.3 * (10 / 0.3) ** shares, 1),
        "friction_modes": cosmology([friction], at_fiducial(s_GW_1=amplitudes)),
        "H0": cosmology((), at_fiducial(H0=H0, omch2=0.3 * (H0 / 100) ** 2 - 0.023)),
        "Xi0 = 4": with_xi(4 + 0 * shares),
    }
    base = None
    for name, universes in cases.items():
        value, error = joint_evidence(marginaliser, proposals, universes)
        base = value if base is None else base
        likelihood = np.exp(block.log_likelihood(universes))
        quoted = np.linalg.norm(np.average(block.errors(universes), axis=0, weights=likelihood))
        print(
            f"{name}: direct {value - base:.3f} ± {error:.3f}, "
            f"summary {np.log(likelihood.mean()):.3f} ± {quoted:.3f}",
            flush=True,
        )
    print("Ξ0:", np.exp(interval(block.log_likelihood(with_xi(XI)))))


def interval(log_likelihood: Array) -> Array:
    """Return the 16th, 50th and 84th percentiles of ln Ξ0."""
    total = np.cumsum(np.exp(log_likelihood - log_likelihood.max()))
    return np.interp([0.16, 0.5, 0.84], total / total[-1], np.log(XI))


def halves(samples: str, network: str, count: int = 24) -> None:
    """From a random half of all rows, ln B of `xi` scatters by the error of the whole."""
    whole = gwtc3(samples, network)
    curves = curves_of(whole, np.append(1, 0.3 * (10 / 0.3) ** ((np.arange(6) + 0.5) / 6)))
    proposals, rng = whole.proposals(), whole.rng
    draws = [nearest(proposals, each).draw(each, 4096, rng) for each in curves]

    def log_bayes(mergers: Mergers) -> float:
        sums = replace(whole, mergers=mergers).sums
        logs = [
            logsumexp(log_ratio + sums(numbers).log_likelihood(populations_at(z)))
            for numbers, (z, log_ratio) in zip(curves, draws, strict=True)
        ]
        return logsumexp(logs[1:]) - np.log(len(logs) - 1) - logs[0]

    def half(rows: Draws) -> Draws:
        return Draws(*rng.permutation(np.array(rows), axis=1)[:, ::2])

    events, injections = whole.mergers.events, whole.mergers.injections
    found = [log_bayes(Mergers([*map(half, events)], half(injections))) for _ in range(count)]
    shifts = np.array(found) - log_bayes(whole.mergers)
    print(f"{count} halves: ln B moves by {shifts.mean():.3f}, and scatters by {shifts.std():.3f}")


def marginal_in_xi(marginaliser: Marginaliser) -> Array:
    """Return ln L at `XI`, with the population marginalised. The guards of a user's run apply."""
    nodes = XI[::57]
    curves = curves_of(marginaliser, nodes)
    survey = marginaliser.survey(curves, [marginaliser.pilot(np.tile(curves, (4, 1)))] * 5, 4096)
    checked_strain(survey, ("an event",) * len(marginaliser.mergers.events), "mock")
    return CubicSpline(np.log(nodes), survey.log_likelihood)(np.log(XI))


def offsets(intervals: Array) -> str:
    low, middle, high = intervals.T
    return (
        f"ln Ξ0 is off by {middle.mean():.3f} ± {middle.std() / np.sqrt(len(middle)):.3f}, with "
        f"errors of {np.mean(high - low) / 2:.2f}. The 68% intervals hold {np.sum(low * high < 0)}."
    )


def ranks(catalogs: str) -> None:
    """Draw Ξ0 and the population from their priors. The truth's rank is then uniform."""
    found = []
    for seed in range(int(catalogs)):
        rng = np.random.default_rng(seed)
        truth, population = 0.3 * (10 / 0.3) ** rng.random(), rng.uniform(LOWEST, HIGHEST)
        mergers = mock(plain.mock_events(59, 300, truth, rng, population), 200_000, rng)
        try:
            logs = marginal_in_xi(Marginaliser.of(mergers, FIDUCIAL))
        except InputError:
            # A refusal depends on the data alone, so the other ranks stay uniform.
            continue
        total = np.cumsum(np.exp(logs - logs.max()))
        rank = np.interp(truth, XI, total / total[-1])
        found.append([rank, *(interval(logs) - np.log(truth))])
        shares, intervals = np.array(found)[:, 0], np.array(found)[:, 1:]
        print(
            f"{len(found)} of {seed + 1} catalogs: {offsets(intervals)} The 95% intervals hold "
            f"{np.sum(np.abs(shares - 0.5) < 0.475)}, and the ranks have "
            f"p = {kstest(shares, 'uniform').pvalue:.2f}.",
            flush=True,
        )


def mocks(events: str, catalogs: str, truth: float = 1.8) -> None:
    """Keep one truth. The priors of the population then shift Ξ0, by less as events are added."""
    found = []
    for seed in range(int(catalogs)):
        rng = np.random.default_rng(1000 + seed)
        mergers = mock(plain.mock_events(int(events), 600, truth, rng), 1500 * int(events), rng)
        with suppress(InputError):
            logs = marginal_in_xi(Marginaliser.of(mergers, FIDUCIAL))
            found.append(interval(logs) - np.log(truth))
            print(f"{len(found)} of {seed + 1} catalogs: {offsets(np.array(found))}", flush=True)


def slopes(truth: float = 1.8, step: float = 0.15) -> None:
    """The slope of ln L at the truth has the mean 0, and its variance is the information.

    No prior plays a part. The population is held fixed, or moves so as to hide the change of Ξ0.
    """
    found = []
    for seed in range(24):
        rng = np.random.default_rng(5000 + seed)
        mergers = mock(plain.mock_events(1000, 600, truth, rng), 1_000_000, rng)
        marginaliser, ends = Marginaliser.of(mergers, FIDUCIAL), []
        for shift in -step, step:
            sums = marginaliser.sums(curves_of(marginaliser, truth * np.exp([shift]))[0])
            ends.append(sums.log_likelihood(plain.TRUTH + np.outer([0, shift], DEGENERACY)))
        if np.isfinite(ends).all():
            found.append((ends[1] - ends[0]) / (2 * step))
    for name, each in zip(("fixed", "moving"), np.transpose(found), strict=True):
        bias, error = each.mean() / each.var(ddof=1), (each.var(ddof=1) * len(each)) ** -0.5
        print(f"{len(each)} catalogs, population {name}: ln Ξ0 is off by {bias:.3f} ± {error:.3f}")


def own(name: str, truth: float = 1.8) -> None:
    folder, rng = Path(name), np.random.default_rng(100)
    folder.mkdir(exist_ok=True)
    table = plain.write_events(folder, plain.mock_events(300, 4000, truth, rng))
    rows, found = plain.mock_injections(1_000_000, rng)
    path = plain.write_injections(folder / "injections.hdf", rows, found, "O4", rng)
    start = time.process_time()
    block = SpectralSirens({"events_file": str(table), "injections_file": str(path)}).block
    print(f"{found.sum()} found injections, {time.process_time() - start:.0f} CPU s")
    print("Ξ0:", np.exp(interval(block.log_likelihood(with_xi(XI)))))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
