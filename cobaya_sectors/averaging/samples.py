"""Model-averaged posterior samples, for GetDist."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from getdist import MCSamples

from cobaya_sectors.arrays import Array
from cobaya_sectors.averaging.aggregate import RunSetLike, aggregate, load
from cobaya_sectors.averaging.pooled import Pooled
from cobaya_sectors.averaging.sources import RunSet
from cobaya_sectors.averaging.summary import Summary
from cobaya_sectors.errors import InputError, unknown
from cobaya_sectors.evidence.readers import PosteriorSamples, read_samples
from cobaya_sectors.evidence.readers.sampler_output import from_getdist_rows, parse_rows, read_text
from cobaya_sectors.files.storage import beside
from cobaya_sectors.physics.sectors import switch_name

FOLDER = "averaged"


class _Part(NamedTuple):
    """This is one run that counts in the average."""

    samples: PosteriorSamples | Pooled
    weight: float
    pattern: str
    priors: Mapping[str, Mapping[str, Any]]


def averaged_samples(
    source: RunSetLike,
    dataset: str | None = None,
    *,
    fill: Mapping[str, float] | None = None,
    **options: Any,
) -> MCSamples:
    """Mix all elements' samples on one data set, each element weighted by p(i|D).

    Args:
        source: A run folder, a manifest, or the rows of one.
        dataset: The data set's name, which is needed if there are several.
        fill: The value that a parameter takes where it is not varied: `{"w": -1, "wa": 0}`.
        **options: `sectors`, `pattern_prior` and `weights`, as in `aggregate`.

    Returns:
        GetDist samples of the switches, the parameters that all elements have, and those of `fill`.

    Raises:
        InputError: If a name is unknown, or an element that has a prior has no samples.
    """
    loaded = load(source, **options)
    datasets = loaded.plan.datasets
    if dataset is None and len(datasets) > 1:
        raise InputError(f"name one of the data sets {', '.join(datasets)}.")
    if dataset is not None and dataset not in datasets:
        raise unknown("data set", dataset, datasets)
    return mixture(loaded, aggregate(loaded), dataset or datasets[0], fill or {})


def mixture(source: RunSet, summary: Summary, dataset: str, fill: Mapping[str, float]) -> MCSamples:
    return _mixed(list(_parts(source, summary, dataset)), summary.sectors, dataset, fill)


def mixture_of_pooled(
    found: Mapping[str, Pooled], summary: Summary, dataset: str, fill: Mapping[str, float]
) -> MCSamples:
    parts = []
    for name, samples in found.items():
        element = summary.datasets[dataset].elements[name]
        ends = {
            key: dict(zip(("min", "max"), samples.range_of(key), strict=True))
            for key in samples.names
        }
        parts.append(_Part(samples, element.p, element.pattern, ends))
    return _mixed(parts, summary.sectors, dataset, fill)


def _mixed(
    parts: Sequence[_Part], sectors: Sequence[str], dataset: str, fill: Mapping[str, float]
) -> MCSamples:
    switches = [switch_name(sector) for sector in sectors]
    varied = dict.fromkeys(name for part in parts for name in part.samples.names)
    if stray := fill.keys() - varied.keys():
        raise unknown("parameter", min(stray), varied, "fill")
    names = [
        name
        for name in varied
        if name not in switches
        and (name in fill or all(name in part.samples.names for part in parts))
    ]
    if not names:
        raise InputError(
            f"data set {dataset!r}: no parameter is common to all elements. Give the value that "
            "each takes where it is not varied (--fill)."
        )
    labels = {name: label for part in parts for name, label in part.samples.labels.items()}
    points = np.vstack([_columns(part, names, fill) for part in parts])
    weights = np.concatenate([part.weight * part.samples.weights for part in parts])
    ranges = {name: _range(parts, name, fill) for name in names}
    kept = weights > 0
    return for_getdist(
        Pooled(names + switches, points[kept], weights[kept], labels, ranges), dataset
    )


def for_getdist(samples: Pooled, label: str) -> MCSamples:
    # GetDist would say that it removed no burn-in.
    with redirect_stdout(None):
        return MCSamples(
            samples=samples.points,
            weights=samples.weights,
            names=samples.names,
            labels=[samples.labels.get(name, name.replace("_", r"\_")) for name in samples.names],
            ranges=dict(samples.ranges),
            label=label,
            sampler="uncorrelated",
        )


def write_samples(samples: MCSamples, folder: Path, dataset: str) -> Path:
    """Save under `folder`, and return the root for `getdist.loadMCSamples`."""
    root = _root(folder, dataset)
    root.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=root.parent) as scratch:
        samples.saveAsText(str(Path(scratch, root.name)))
        for path in Path(scratch).iterdir():
            path.replace(root.with_name(path.name))
    return root


def saved_samples(folder: Path, dataset: str) -> PosteriorSamples:
    """Read what `write_samples` saved. The switches are the last columns."""
    root = _root(folder, dataset)
    if not (path := beside(root, ".txt")).exists():
        raise InputError(f"{dataset!r} has no saved samples (`aggregate --samples` saves them).")
    return from_getdist_rows(root, path, parse_rows(read_text(path), path))[0]


def _root(folder: Path, dataset: str) -> Path:
    return folder / FOLDER / quote(dataset, safe="+").replace(".", "%2E")


def _parts(source: RunSet, summary: Summary, dataset: str) -> Iterator[_Part]:
    runs = {
        (run.record.element, run.record.sampler, run.record.seed, run.record.lnZ): run
        for run in source.runs
        if run.record.dataset == dataset
    }
    for name, element in summary.datasets[dataset].elements.items():
        for entry in element.runs if element.prior > 0 else ():
            run = runs[name, entry.sampler, entry.seed, entry.lnZ]
            if run.root is None:
                raise InputError(f"element {name!r} has no samples: list it by its `root`.")
            samples, weight = read_samples(run.root, run.format), element.p * entry.weight
            yield _Part(samples, weight, element.pattern, run.record.priors)


def _range(parts: Sequence[_Part], name: str, fill: Mapping[str, float]) -> list[float | None]:
    """Return the bounds that hold in every element.

    GetDist needs them for a density that touches one.
    """
    ends = []
    for part in parts:
        if name in part.samples.names:
            prior = part.priors.get(name, {})
            ends += [float(prior.get("min", -np.inf)), float(prior.get("max", np.inf))]
        else:
            ends.append(fill[name])
    return [end if np.isfinite(end) else None for end in (min(ends), max(ends))]


def _columns(part: _Part, names: Sequence[str], fill: Mapping[str, float]) -> Array:
    samples = part.samples
    values = {**fill, **dict(zip(samples.names, samples.points.T, strict=True))}
    columns = [*(values[name] for name in names), *map(float, part.pattern)]
    return np.column_stack([np.broadcast_to(each, len(samples.weights)) for each in columns])
