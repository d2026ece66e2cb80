"""Problems that differ only in their data, integrated together.

A prediction of the CMB costs twenty times a supernova likelihood, and does not depend on the
compilation or its calibration. So the members of a family are called on the same batches of points.
The first computes the predictions, and each block that several of them hold is evaluated once.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from cobaya_sectors.arrays import Array
from cobaya_sectors.blocks.block import Block
from cobaya_sectors.evidence.integrate import integrate, integrate_in_common
from cobaya_sectors.evidence.peaks import Peak
from cobaya_sectors.evidence.problem import Known, Problem
from cobaya_sectors.evidence.target import Result, Settings

# The search asks each member for two batches in turn, and the second may differ between them.
_BATCHES_KEPT = 3
# Each member holds its own weights and columns, so more than these take turns.
_MOST_MEMBERS = 32


def family_of(problem: Problem) -> str | None:
    """Return the problem's family, or None if it can share no draws."""
    return problem.family if problem.block_keys else None


def grouped(keys: Iterable[Hashable | None]) -> list[list[int]]:
    """Return the places of equal keys, in groups of a workable size. Each None stays alone."""
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[object() if key is None else key].append(place)
    return [
        part.tolist()
        for each in places.values()
        for part in np.array_split(each, -(-len(each) // _MOST_MEMBERS))
    ]


def as_members(problems: Sequence[Problem]) -> list[Problem]:
    """Return copies of one family's problems that compute what they have in common once."""
    blocks: dict[object, Block] = {}
    batches: deque[tuple[Array, Known]] = deque(maxlen=_BATCHES_KEPT)

    def known_at(x: Array) -> Known:
        for points, known in batches:
            if np.array_equal(points, x):
                return known
        batches.appendleft((x, {}))
        return batches[0][1]

    def common(problem: Problem, label: str, block: Block) -> Block:
        mock = problem.mock_data[label].tobytes() if problem.mock_data else None
        return blocks.setdefault((problem.block_keys[label], mock), block)

    held = [
        {label: common(each, label, own) for label, own in each.blocks.items()} for each in problems
    ]
    holders = Counter(id(block) for own in held for block in own.values())
    repeated = {key for key, count in holders.items() if count > 1}
    return [each.sharing(own, repeated, known_at) for each, own in zip(problems, held, strict=True)]


def integrate_together(
    problems: Sequence[Problem],
    settings: Settings,
    rng: np.random.Generator,
    known: Sequence[Sequence[Peak]] = (),
) -> list[Result]:
    """Return what `integrate` would for each problem, from common draws wherever those serve."""
    results: dict[int, Result | None] = {}
    known = known or [()] * len(problems)
    for places in grouped(map(family_of, problems)):
        if len(places) > 1:
            targets = [each.target() for each in as_members([problems[i] for i in places])]
            found = integrate_in_common(targets, settings, rng, known=[known[i] for i in places])
            results.update(zip(places, found, strict=True))
    return [
        results.get(i) or integrate(each.target(), settings, rng, None, known[i])
        for i, each in enumerate(problems)
    ]
