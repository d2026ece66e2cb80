"""A block with other data and smaller errors. Priors keep their widths, those marginalised too."""

from copy import copy
from dataclasses import replace
from typing import TypeVar

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.bao import BAOBlock
from cobaya_sectors.blocks.bao_outlier import OutlierBlock
from cobaya_sectors.blocks.block import Block, GaussianBlock, NoMocks
from cobaya_sectors.blocks.gaussian import Gaussian, cholesky
from cobaya_sectors.blocks.shear import ShearBlock
from cobaya_sectors.blocks.structure import StructureBlock
from cobaya_sectors.blocks.supernova import INTERCEPT_PRIOR, SupernovaBlock
from cobaya_sectors.physics.predictions import Predictions

_Gaussian = TypeVar("_Gaussian", bound=GaussianBlock)


def noiseless(block: Block, predictions: Predictions) -> Array:
    """Return the mock of one point without noise, with any offsets as they fit the real data."""
    data = block.simulate(predictions, None)[0]
    if isinstance(block, SupernovaBlock) and len(block.offsets.sigma):
        fitted = block.describe(predictions, np.empty(0))["q"]
        data += block.injection(np.array([fitted]))[0]
    return data


def signature(block: Block) -> float | None:
    """Return a number that follows the real data, and the coordinates in which mocks are given."""
    if not isinstance(block, GaussianBlock):
        return None
    data = block.compilation.data if isinstance(block, SupernovaBlock) else block.gaussian.target
    return float(np.sqrt(data**2 @ np.arange(1, len(data) + 1)) + data.sum())


def with_errors_scaled(block: Block, scale: float) -> Block:
    """Return a copy whose covariance is scale² times this one's, with the same data."""
    if scale == 1:
        return block
    if isinstance(block, SupernovaBlock):
        return _scaled_supernovae(block, scale)
    if isinstance(block, OutlierBlock):
        return block.with_errors(lambda plain: _scaled_gaussian(plain, scale))
    if isinstance(block, ShearBlock):
        return block.with_noise_scaled(scale)
    if not isinstance(block, GaussianBlock) or not block.fixed_covariance:
        raise NoMocks(f"{type(block).__name__} has no fixed covariance that could be scaled.")
    return _scaled_gaussian(block, scale)


def _scaled_gaussian(block: _Gaussian, scale: float) -> _Gaussian:
    old = block.gaussian
    other = copy(block)
    if isinstance(block, BAOBlock):
        # Its checks and figures follow from the measurements, and some of that is cached.
        vars(other).pop("_shape_and_scale", None)
        covariance = block.measurements.covariance * scale**2
        vars(other)["measurements"] = replace(block.measurements, covariance=covariance)
    if isinstance(block, StructureBlock):
        vars(other)["_errors"] = vars(block)["_errors"] * scale
    vars(other)["gaussian"] = Gaussian(
        target=old.target / scale,
        whitener=old.whitener / scale,
        log_norm=old.log_norm - old.size * float(np.log(scale)),
        size=old.size,
        chi2_floor=old.chi2_floor / scale**2,
    )
    return other


def _scaled_supernovae(block: SupernovaBlock, scale: float) -> SupernovaBlock:
    """Whiten by the new errors, in whose units the intercept's and the offsets' priors grow."""
    old, offsets = block.compilation, block.offsets
    priors = np.column_stack([INTERCEPT_PRIOR * old.intercept, offsets.columns * offsets.sigma])
    covariance = block.factor @ block.factor.T + (scale**-2 - 1) * priors @ priors.T
    factor = cholesky(covariance, len(covariance), "the scaled supernovae")
    compilation = replace(
        old,
        data=old.data / scale,
        nodes=replace(old.nodes, columns=old.nodes.columns / scale, tail=old.nodes.tail / scale),
        low_z=old.low_z / scale,
        bins=replace(old.bins, columns=old.bins.columns / scale),
        # Only the making of a block reads these.
        modes=None,
        surveys=None,
        log_determinant=old.log_determinant + 2 * old.size * float(np.log(scale)),
        leftover_chi2=old.leftover_chi2 / scale**2,
    )
    offsets = replace(
        offsets, columns=offsets.columns / scale, factor=factor, bins=compilation.bins
    )
    basis, triangle = np.linalg.qr(offsets.whiten(compilation.nodes.columns))
    return replace(
        block,
        compilation=compilation,
        factor=factor,
        basis=basis,
        triangle=triangle,
        offsets=offsets,
    )
