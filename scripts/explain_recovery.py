"""Why strong injections miss their verdict: their size beside the prior, and their best rival.

python scripts/explain_recovery.py [CATALOG] [--each 12]
"""

import argparse
from collections import defaultdict

import numpy as np

from cobaya_sectors.blocks.supernova import SupernovaBlock
from cobaya_sectors.catalog.elements import CatalogElement
from cobaya_sectors.catalog.run import Study
from cobaya_sectors.checks.calibration.analysis import MockAnalysis, evidences
from cobaya_sectors.checks.calibration.bench import Bench
from cobaya_sectors.checks.calibration.design import PRECISION, SINGLE, Design
from cobaya_sectors.checks.calibration.mocks import Mock, fisher_norm
from cobaya_sectors.parallel.workers import one_thread

AMPLITUDE, PRIOR_DRAWS = 8.0, 200


def prior_size(bench: Bench, dataset: str, element: CatalogElement) -> float:
    """Return the rms of the supernova offsets under their prior, in Fisher units, or else NaN."""
    for label, block in bench.problem(dataset, element).blocks.items():
        if isinstance(block, SupernovaBlock) and len(sigma := block.offsets.sigma):
            draws = sigma * np.random.default_rng(0).standard_normal((PRIOR_DRAWS, len(sigma)))
            sizes = [fisher_norm(bench, dataset, label, each) for each in block.injection(draws)]
            return float(np.sqrt(np.mean(np.square(sizes))))
    return np.nan


def against_baseline(bench: Bench, dataset: str, mock: Mock) -> tuple[float, float, str]:
    """Return ln B of the injected model and of the best one of another sector, with its name."""
    alone = {i: each for i, each in bench.elements.items() if len(each.alternatives) < 2}
    problems = {i: bench.problem(dataset, alone[i]).with_data(mock.data[dataset]) for i in alone}
    [found] = evidences([problems], bench.priors.ln_element, PRECISION, np.random.default_rng(0))
    lnZ = {alone[i].name: result.lnZ for i, result in found.results.items()}
    truth, baseline = mock.truth.element, lnZ[CatalogElement(()).name]
    rivals = [each.name for each in alone.values() if each.sectors - truth.sectors]
    rival = max(rivals, key=lnZ.__getitem__)
    return lnZ[truth.name] - baseline, lnZ[rival] - baseline, rival


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog", nargs="?", default="geometry")
    parser.add_argument("--each", type=int, default=12, help="the injections of each model")
    given = parser.parse_args()
    trials = MockAnalysis(Study.check(given.catalog), Design((SINGLE,), (AMPLITUDE,)))
    bench, mocks = trials.bench, defaultdict(list)
    for mock in map(trials.mock, range(given.each * len(trials.truths.injected_elements()))):
        mocks[mock.truth.element.name].append(mock)
    print("Medians of ln B against the baseline, and of the injected model's lead on its rival.")
    print("model", "data set", "prior in units", "own", "rival", "lead", "usual rival", sep="\t")
    for name, injected in mocks.items():
        for dataset in bench.plan.datasets:
            found = (against_baseline(bench, dataset, mock) for mock in injected)
            own, rival, names = zip(*found, strict=True)
            size = prior_size(bench, dataset, injected[0].truth.element)
            medians = np.median([own, rival, np.subtract(own, rival)], axis=1).round(1)
            print(name, dataset, f"{size:.1f}", *medians, max(names, key=names.count), sep="\t")


if __name__ == "__main__":
    with one_thread("blas"):
        main()
