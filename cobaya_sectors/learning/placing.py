"""Which of many draws from the posteriors are worth a call of the code."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from cobaya_sectors.arrays import Array
from cobaya_sectors.physics.regression import FILLED, Regression, kernel


def outermost(places: Array) -> list[int]:
    """Return the rows that reach furthest past the calls, one on each side of each input.

    `places` is (draws, inputs), from −1 to 1 over the range. The furthest row comes first.
    """
    sides = np.hstack([places, -places])
    furthest = sides.max(axis=0, initial=0)
    order = [side for side in np.argsort(-furthest) if furthest[side] > FILLED]
    return list(dict.fromkeys(int(sides[:, side].argmax()) for side in order))


def most_telling(
    regression: Regression, inputs: Array, weights: Array, taken: Sequence[int], count: int
) -> list[int]:
    """Return `count` rows of `inputs`: those `taken`, and then the best to add, one by one.

    The best takes the most off the process's variance, summed over the rows with their `weights`
    (Cohn 1996, Neural Networks 9, 1071). That needs no value of the function, only its places.
    """
    x, points = (inputs - regression.middle) / regression.lengths, regression.points
    across = kernel(points, x, regression.ripple)
    factor = cho_factor(kernel(points, points, regression.ripple) + np.diag(regression.noise))
    covariance = kernel(x, x, regression.ripple) - across.T @ cho_solve(factor, across)
    weights = weights * (regression.gate[0] + inputs @ regression.gate[1:]) ** 2
    chosen: list[int] = []
    for number in range(count):
        variances = np.diag(covariance).clip(min=0) + regression.noise.min()
        gains = weights @ covariance**2 / variances
        gains[chosen] = -1
        chosen.append(row := taken[number] if number < len(taken) else int(gains.argmax()))
        covariance -= np.outer(covariance[row], covariance[row] / variances[row])
    return chosen
