"""The search for the posterior's peaks, by Levenberg-Marquardt climbs from many starts at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr, ndtri

from cobaya_sectors.arrays import Array, Indices, Mask
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.target import Integrand, Target, outlined, uniform_points

# A climb usually takes the first number of steps. One that passes the second is in a thin valley.
_TYPICAL_STEPS, _MAX_STEPS = 10, 60
# In z, where the prior has unit width.
_LONGEST_STEP = 2.0
_RESIDUAL_STEP = 1e-5
# An outline is climbed until it could gain less than this in ln L.
_ROUGH = 1.0
# In widths of the peak: wide enough to see past the numerical noise of a Boltzmann code.
_CURVATURE_STEP = 0.05
# Two points closer than this many widths are on one peak.
_SAME_PEAK = 3.0
# Two steps count as one if they differ by less than this share, which costs 4% of the gain.
_SAME_STEP = 0.2
# A peak this far below the best in ln(mass) does not matter.
NEGLIGIBLE = 12.0
# Climbs at one time: where calls are slow, and where they are not. In many dimensions a step
# takes thousands of calls, so the climbs together are held to about the last number.
_FEW_STARTS, _MANY_STARTS, _CLIMBING_CALLS = 8, 32, 100_000
# A sweep has up to this many coordinates: 2 million points in six dimensions.
_SWEPT, _SWEEP_BATCH = 6 * 2**21, 2**14


@dataclass(frozen=True, eq=False)
class Peak:
    z: Array
    # ln L − ½|z|², and minus its Hessian.
    height: float
    precision: Array

    @property
    def log_mass(self) -> float:
        """Return Laplace's estimate of this peak's ln Z."""
        return self.height - 0.5 * float(np.linalg.slogdet(self.precision)[1])

    @property
    def widths(self) -> Array:
        """Return the marginal width of each parameter, in those of its prior."""
        return np.sqrt(np.linalg.inv(self.precision).diagonal())

    def holds(self, other: "Peak") -> bool:
        """Tell whether each lies within the other: a spike on a broad hill is a peak of its own."""
        offset = other.z - self.z
        return bool(
            max(offset @ self.precision @ offset, offset @ other.precision @ offset) < _SAME_PEAK**2
        )


def calls_per_step(integrand: Integrand) -> int:
    d = integrand.dimension
    return d + 1 if integrand.target.evaluate_residuals else 1 + d * (d + 1)


def _gauss_newton(integrand: Integrand, z: Array, rows: Indices) -> tuple[Array, Array, Array]:
    """Return ln L, its gradient and minus its Hessian at `z[rows]`, from the residuals' slopes."""
    count, d = z.shape
    stencil = z[:, None, :] + _RESIDUAL_STEP * np.eye(d + 1, d, -1)
    _, found = integrand(stencil.reshape(-1, d), residuals=True)
    assert found.residuals is not None
    values = found.log_likelihood.reshape(count, d + 1)[rows]
    usable = values.min(axis=1) > -np.inf
    residuals = found.residuals.reshape(count, d + 1, -1)[rows]
    residuals[~usable] = 0
    jacobian = (residuals[:, 1:] - residuals[:, :1]) / _RESIDUAL_STEP
    gradient = -np.vecdot(jacobian, residuals[:, :1])
    return np.where(usable, values[:, 0], -np.inf), gradient, jacobian @ jacobian.mT


def _newton(integrand: Integrand, z: Array, precision: Array) -> tuple[Array, Array, Array]:
    """Return ln L and its two derivatives, from differences that follow the last `precision`."""
    count, d = z.shape
    first, second = np.triu_indices(d, 1)
    forward = np.vstack([np.eye(d), np.eye(d)[first] + np.eye(d)[second]])
    offsets = np.vstack([np.zeros(d), forward, -forward])
    to_steps = np.linalg.cholesky(precision) / _CURVATURE_STEP
    _, found = integrand((z[:, None, :] + offsets @ np.linalg.inv(to_steps)).reshape(-1, d))
    values = found.log_likelihood.reshape(count, -1)
    usable = np.abs(values).max(axis=1) < 1e100
    values = np.where(usable[:, None], values, 0.0)
    ahead, behind = np.split(values[:, 1:], 2, axis=1)
    bend = 2 * values[:, :1] - ahead - behind
    curvature = bend[:, :d, None] * np.eye(d)
    curvature[:, first, second] = (bend[:, d:] - bend[:, first] - bend[:, second]) / 2
    curvature[:, second, first] = curvature[:, first, second]
    gradient = np.vecdot(to_steps, (ahead - behind)[:, None, :d] / 2)
    # Away from a peak the curvature can have either sign. Its size still sets the step.
    sizes, axes = np.linalg.eigh(to_steps @ curvature @ to_steps.mT)
    sizes = np.abs(sizes).clip(max=1e14)
    return np.where(usable, values[:, 0], -np.inf), gradient, (axes * sizes[:, None, :]) @ axes.mT


def climb(
    integrand: Integrand,
    starts: Array,
    max_calls: int,
    tolerance: float = 0.02,
    pull: Array | float = 1.0,
) -> list[Peak]:
    """Maximise ln L − ½ Σ pull z² from each start, until it could gain less than `tolerance`.

    A start that joins a higher one, or that has no likelihood, leaves no peak.
    """
    return climb_together([integrand], [starts], max_calls, tolerance, pull)[0]


def climb_together(
    integrands: Sequence[Integrand],
    starts: Sequence[Array],
    max_calls: int,
    tolerance: float = 0.02,
    pull: Array | float = 1.0,
) -> list[list[Peak]]:
    """Do `climb` for each integrand from its own starts. Steps that nearly agree take one point."""
    owners = np.repeat(np.arange(len(starts)), [len(each) for each in starts])
    z = np.concatenate(starts)
    (count, d), first = z.shape, integrands[0]
    least_squares = first.target.evaluate_residuals is not None
    identity, trial = np.eye(d), z.copy()
    height, gradient = np.full(count, -np.inf), np.zeros((count, d))
    precision = np.tile(1e3 * identity, (count, 1, 1))
    damping = np.zeros(count)
    kept, moving = np.ones(count, dtype=bool), np.arange(count)
    for _ in range(_MAX_STEPS):
        at = trial[moving]
        value, slope, curvature = _derivatives(integrands, owners[moving], at, precision[moving])
        value -= 0.5 * np.vecdot(pull * at, at)
        better = value > height[moving]
        up, down = moving[better], moving[~better]
        z[up], height[up] = at[better], value[better]
        gradient[up] = (slope - pull * at)[better]
        precision[up] = curvature[better] + pull * identity
        damping[up] /= 8
        if len(down):
            # Damping equal to the curvature along the failed step halves that step.
            failed = trial[down] - z[down]
            along = _squared_length(failed, precision[down]) / (np.vecdot(failed, failed) + 1e-300)
            damping[down] = 4 * damping[down] + along
        damped = precision + damping[:, None, None] * identity
        step = np.linalg.solve(damped, gradient[:, :, None])[:, :, 0]
        gain = 0.5 * np.vecdot(step, gradient)
        length = np.sqrt(np.vecdot(step, step))
        trial = z + step * (_LONGEST_STEP / np.maximum(length, _LONGEST_STEP))[:, None]

        kept &= np.isfinite(height)
        rivals = (owners == owners[:, None]) & kept & kept[:, None]
        kept[_joined(z, precision, rivals & (height > height[:, None]))] = False
        unfinished = kept & (gain > tolerance)
        if least_squares:
            # Here the predicted gain is reliable enough to abandon a hopeless start.
            best = np.where(rivals, height, -np.inf).max(axis=1)
            unfinished &= height + 10 * gain > best - 3 * NEGLIGIBLE
        if not len(moving := np.flatnonzero(unfinished)):
            break
        if len(integrands) > 1:
            trial[moving] = _merged(z[moving], trial[moving], damped[moving], owners[moving])
        spent = max(each.calls for each in integrands)
        if spent + len(moving) * calls_per_step(first) > max_calls:
            break
    return [
        [Peak(z[i], float(height[i]), precision[i]) for i in np.flatnonzero(kept & (owners == k))]
        for k in range(len(integrands))
    ]


def _derivatives(
    integrands: Sequence[Integrand], owners: Indices, z: Array, precision: Array
) -> Iterable[Array]:
    """Return ln L and its two derivatives at each point, for the integrand that owns it."""
    if integrands[0].target.evaluate_residuals is None:
        [integrand] = integrands
        return _newton(integrand, z, precision)
    # All get the same batch, so that they can share its predictions.
    places: dict[bytes, int] = {}
    rows = np.array([places.setdefault(point.tobytes(), len(places)) for point in z])
    points = np.empty((len(places), z.shape[1]))
    points[rows] = z
    found = [_gauss_newton(integrands[k], points, rows[owners == k]) for k in np.unique(owners)]
    return map(np.concatenate, zip(*found, strict=True))


def _merged(z: Array, trial: Array, metric: Array, owners: Indices) -> Array:
    """Return the trial points, each moved to that of an earlier integrand if they nearly agree."""
    allowed = _SAME_STEP**2 * _squared_length(trial - z, metric)
    merged, free = trial.copy(), np.arange(len(z))
    while len(free):
        leading, free = np.split(free, [np.count_nonzero(owners[free] == owners[free[0]])])
        offsets = trial[leading] - trial[free, None]
        distances = np.vecdot(offsets @ metric[free], offsets)
        near = distances.min(axis=1) < allowed[free]
        merged[free[near]] = trial[leading[distances.argmin(axis=1)[near]]]
        free = free[~near]
    return merged


def _squared_length(vectors: Array, metrics: Array) -> Array:
    return np.einsum("...i,...ij,...j->...", vectors, metrics, vectors)


def _joined(z: Array, precision: Array, higher: Mask) -> Indices:
    """Return the points that share a peak with one that is `higher`, as in `Peak.holds`."""
    low, high = np.nonzero(higher)
    for side in (0, 1):
        offsets = (z[high] - z[low])[:, None]
        near = np.vecdot(offsets @ precision[(low, high)[side]], offsets)[:, 0] < _SAME_PEAK**2
        low, high = low[near], high[near]
    return low


def fitted_peaks(
    integrands: Sequence[Integrand], max_calls: int, rng: np.random.Generator
) -> list[list[Peak]]:
    """Return for each least-squares integrand the peaks that its fits reach, heaviest first."""
    d = integrands[0].dimension
    # The prior's centre converges first, and the others stop as they join it.
    spread = ndtri(uniform_points(d, _FEW_STARTS, 1, rng)).T
    starts = [first := np.vstack([np.zeros(d), spread[1:]])] * len(integrands)
    if integrands[0].target.outline:
        with outlined(integrands):
            rough = climb_together(integrands, starts, max_calls, _ROUGH)
        starts = [np.array([peak.z for peak in own]) if own else first for own in rough]
    return [distinct(own) for own in climb_together(integrands, starts, max_calls)]


def find_peaks(integrand: Integrand, max_calls: int, rng: np.random.Generator) -> list[Peak]:
    """Return the peaks that climbs from across the prior reach, heaviest first."""
    d, target = integrand.dimension, integrand.target
    integrand.report("searching for peaks")
    [peaks] = fitted_peaks([integrand], max_calls, rng) if target.evaluate_residuals else [[]]
    while not peaks and integrand.calls < max_calls:
        size = min(128 * d if target.slow else 4096, max((max_calls - integrand.calls) // 4, 1))
        z = ndtri(uniform_points(d, 1 << (size.bit_length() - 1), 1, rng)).T
        heights = integrand(z)[1].log_likelihood - 0.5 * np.vecdot(z, z)
        z, heights = z[heights > -np.inf], heights[heights > -np.inf]
        count = _affordable_starts(integrand, max_calls)
        # Half start anywhere: the slopes of a narrow peak are lower than a broad one's summit.
        starts = [*_summits(heights, z)[: (count + 1) // 2], *range(len(z))]
        peaks = _climbed(integrand, [], z[list(dict.fromkeys(starts))[:count]], max_calls)
    if not peaks:
        raise InputError(
            f"No point with a usable likelihood was found in {integrand.calls} calls across the "
            f"prior. Calls that gave none: {dict(integrand.rejected)}. Check the model and priors."
        )
    return peaks


def more_peaks(
    integrands: Sequence[Integrand],
    known: Sequence[list[Peak]],
    z: Array,
    heights: Array,
    places: Array,
    max_calls: int,
) -> list[list[Peak]]:
    """Add each one's peaks above the points `z` that top their neighbours in `places`."""
    if not (summits := _summits(heights, places)[: _affordable_starts(integrands[0], max_calls)]):
        return list(known)
    found = climb_together(integrands, [z[summits]] * len(integrands), max_calls)
    return [distinct(old + new) for old, new in zip(known, found, strict=True)]


def swept_peaks(
    integrand: Integrand, known: list[Peak], max_calls: int, rng: np.random.Generator
) -> list[Peak]:
    """Add the peaks that a sweep of up to millions of points finds on the known peaks' slopes.

    A narrow peak can be the heaviest and yet stand out from a broad one's slope in only a millionth
    of the prior. Points there are still low, so they are told by being higher than expected.
    """
    d, uniform = integrand.dimension, integrand.target.priors.uniform
    integrand.report("sweeping the prior for narrow peaks")
    size = min(2 ** (9 + 2 * d), _SWEPT // d, (max_calls - integrand.calls) * 9 // 10)
    # Past some ten dimensions, no sweep is dense enough to meet what the climbs have missed.
    batches = size // _SWEEP_BATCH if d <= 12 else 0
    count, top = _affordable_starts(integrand, max_calls), max(peak.height for peak in known)
    starts, surprises = np.empty((0, d)), np.empty(0)
    for _ in range(batches):
        cube = uniform_points(d, _SWEEP_BATCH, 1, rng).T
        z = ndtri(cube)
        expected = np.full(len(z), -np.inf)
        for peak in known[:_FEW_STARTS]:
            # A likelihood is Gaussian in the parameters themselves, if in anything.
            slope = np.exp(-0.5 * peak.z**2) / np.sqrt(2 * np.pi)
            offsets = np.where(uniform, (cube - ndtr(peak.z)) / slope, z - peak.z)
            fall = np.vecdot(offsets @ (peak.precision - np.eye(d)), offsets)
            expected = np.maximum(expected, peak.height + 0.5 * (peak.z @ peak.z - fall))
        found = integrand(z)[1].log_likelihood
        excess = (found - expected) / (np.abs(top - expected) + NEGLIGIBLE)
        starts, surprises = np.vstack([starts, z]), np.concatenate([surprises, excess])
        best = np.argpartition(-surprises, count)[:count]
        starts, surprises = starts[best], surprises[best]
    return _climbed(integrand, known, starts[surprises > 0], max_calls)


def best_fit(target: Target, start: Array, tolerance: float = 1e-6) -> tuple[Array, float]:
    """Find the best fit near a point.

    Uniform priors only bound the fit. Gaussian ones add their exponents, and others their ½z².

    Args:
        target: The priors and the likelihood.
        start: The parameter values to start from.
        tolerance: The fit ends when ln L could gain less than this.

    Returns:
        The parameter values of the best fit, and its ln L.
    """
    integrand = Integrand(target)
    pull = np.where(target.priors.uniform, 1e-6, 1.0)
    z = target.priors.to_gaussian(start[None])
    peaks = climb(integrand, z, max_calls=10**6, tolerance=tolerance, pull=pull)
    x, found = integrand(peaks[0].z[None] if peaks else z)
    return x[0], float(found.log_likelihood[0])


def _affordable_starts(integrand: Integrand, max_calls: int) -> int:
    calls = min(max_calls - integrand.calls, _CLIMBING_CALLS)
    most = _FEW_STARTS if integrand.target.slow else _MANY_STARTS
    return int(np.clip(calls // (_TYPICAL_STEPS * calls_per_step(integrand)), 1, most))


def _summits(heights: Array, places: Array) -> list[int]:
    """Return the rows that are higher than their nearest neighbours, highest first."""
    # The search for neighbours is slow in many dimensions, so only the higher points have one.
    rows = np.argsort(-heights)[: max(2**15 // places.shape[1] ** 2, 256)]
    if len(rows) < 2:
        return rows.tolist()
    _, neighbours = KDTree(places).query(places[rows], k=min(len(places), 2 * places.shape[1] + 3))
    return rows[heights[rows] >= heights[neighbours].max(axis=1)].tolist()


def _climbed(integrand: Integrand, known: list[Peak], starts: Array, max_calls: int) -> list[Peak]:
    return distinct(known + climb(integrand, starts, max_calls)) if len(starts) else known


def distinct(peaks: list[Peak]) -> list[Peak]:
    """Return each peak that matters once, heaviest first."""
    kept: list[Peak] = []
    for peak in sorted(peaks, key=lambda peak: -peak.height):
        if not any(higher.holds(peak) for higher in kept):
            kept.append(peak)
    masses = np.array([peak.log_mass for peak in kept])
    return [kept[i] for i in np.argsort(-masses) if masses[i] > masses.max() - NEGLIGIBLE]
