"""Users' functions of parameters, applied to arrays whether or not they were written for them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from cobaya.parameterization import Parameterization

from cobaya_sectors.arrays import Array, Params
from cobaya_sectors.theory._cobaya import parameter_functions

# The first points, at which the call on arrays is held against calls on single numbers.
_CHECKED_POINTS = 16


class ArrayFunction:
    """Calls a function once on whole arrays if that gives what it gives point by point."""

    def __init__(self, function: Callable[..., Any], arguments: Iterable[str]) -> None:
        self._function = function
        self._arguments = list(arguments)
        self._takes_arrays = True
        self._unchecked = _CHECKED_POINTS

    def __call__(self, values: Params, points: int) -> Array:
        arrays = {name: values[name] for name in self._arguments}
        if self._takes_arrays and points > 1:
            try:
                # Copies, because `x += 1` is harmless on a number.
                whole = np.asarray(
                    self._function(**{k: v.copy() for k, v in arrays.items()}), float
                )
            except Exception:
                # A real fault is raised again below, at the point that causes it.
                whole = np.empty(0)
            if whole.shape == (points,) and self._agrees(arrays, whole):
                return whole
            self._takes_arrays = False
        return self._one_by_one(arrays, points)

    def _one_by_one(self, arrays: Params, points: int) -> Array:
        rows = ({name: array[i] for name, array in arrays.items()} for i in range(points))
        return np.array([self._function(**row) for row in rows], dtype=float).reshape(points)

    def _agrees(self, arrays: Params, whole: Array) -> bool:
        """`a - np.mean([a, b])` has the right shape on arrays, and the wrong values.

        One point of every later batch is checked too, as `np.any` may act on rare points only.
        """
        count = min(self._unchecked, len(whole))
        self._unchecked = max(self._unchecked - count, 1)
        single = self._one_by_one(arrays, count)
        return np.allclose(whole[:count], single, rtol=1e-10, atol=0, equal_nan=True)


class ParameterFunctions:
    """This evaluates a Cobaya model's functions of parameters on whole arrays."""

    def __init__(self, parameterization: Parameterization) -> None:
        self._sampled = list(parameterization.sampled_params())
        self._constants = parameterization.constant_params()
        self._inputs, self._derived = (
            {name: ArrayFunction(*function) for name, function in functions.items()}
            for functions in parameter_functions(parameterization)
        )

    def inputs(self, x: Array) -> dict[str, Array]:
        """Return all input parameters, constants included, from the sampled ones."""
        values = {name: np.full(len(x), value) for name, value in self._constants.items()}
        values.update(zip(self._sampled, x.T, strict=True))
        for name, function in self._inputs.items():
            values[name] = function(values, len(x))
        return values

    def add_derived(self, values: dict[str, Array], points: int) -> None:
        """Add the derived functions to `values`, which holds the inputs and outputs."""
        for name, function in self._derived.items():
            values[name] = function(values, points)
