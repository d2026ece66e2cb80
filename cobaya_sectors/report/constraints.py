"""The tables that a paper quotes: each element's parameters, its fit, and its profiles."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from cobaya_sectors.averaging.constraints import PRIORS, TOO_FEW, Constraint, FitResult, Interval
from cobaya_sectors.averaging.pooled import reference_of
from cobaya_sectors.averaging.profiles import Profiles
from cobaya_sectors.averaging.status import UNRESOLVED
from cobaya_sectors.averaging.summary import ElementResult, Summary
from cobaya_sectors.data.descriptions import forecast_notice
from cobaya_sectors.report.document import (
    Cell,
    Column,
    Formula,
    Number,
    Parameter,
    Prose,
    Table,
    in_words,
    stem,
    titled,
)
from cobaya_sectors.report.tables import DATASET, ELEMENT, named, ours

# The names of a data set and of an element.
Names: TypeAlias = tuple[str, str]

# Elements are compared in these, and in their own parameters while those are few.
_COMPARED, _MOST_OWN = ("omegam", "H0", "rdragh", "sigma8", "S8"), 4
# As in GetDist, errors that differ by less than this share are written as one.
_ALIKE = 0.1
_FIGURES = {
    "chi2": "χ²",
    "delta_chi2": "Δχ²",
    "n_sigma": "Nσ",
    "delta_AIC": "ΔAIC",
    "delta_DIC": "ΔDIC",
    "mean_lnL": "⟨ln L⟩",
    "D_KL": "D_KL",
    "d_G": "d_G",
}
_FITS = (
    "χ² is at the best fit, without normalising constants and with the exponents of Gaussian "
    "priors. Differences are from the baseline. Nσ is given where Wilks' theorem applies. D_KL "
    "and the dimensionality d_G leave out amplitudes that are marginalised analytically."
)


def quoted(found: Constraint, level: int = 68) -> Formula:
    """Write a mean with its errors as GetDist does, or the 95% limit if that is one-sided."""
    if None in found.interval95:
        return _limit(found.interval95, found.std, 95, level)
    low, high = interval = found[f"interval{level}"]
    if low is None or high is None:
        # The peak is at an edge, and yet the 95% interval is closed.
        return _limit(interval, found.std, level, level)
    alike = level == 68 and abs(high + low - 2 * found.mean) < _ALIKE * (found.mean - low)
    return _with_errors(
        found.mean, *([found.std] if alike else [high - found.mean, found.mean - low])
    )


def _with_errors(centre: float, *errors: float) -> Formula:
    spec = digits_of(max(errors))
    value, *sizes = (format(each, f"z{spec}") for each in (centre, *errors))
    if sizes[0] == sizes[-1]:
        return Formula.of(f"{value} ± {sizes[0]}", rf"{value} \pm {sizes[0]}")
    above, below = format(errors[0], f"+z{spec}"), format(-errors[1], f"+{spec}")
    return Formula.of(f"{value} {above}/{below}", f"{value}^{{{above}}}_{{{below}}}")


def _limit(interval: Interval, scale: float, level: int, usual: int) -> Formula:
    low, high = interval
    if (end := high if low is None else low) is None:
        return Formula.of("unconstrained", r"\mathrm{unconstrained}")
    bound = f"{'<' if low is None else '>'} {end:z{digits_of(scale)}}"
    if level == usual:
        return Formula.of(bound, bound)
    return Formula.of(f"{bound} ({level}%)", rf"{bound}\ ({level}\%)")


def digits_of(error: float) -> str:
    """Keep two digits of an error."""
    return f".{max(1 - math.floor(math.log10(error)), 0) if error > 0 else 6}f"


def _symbol(name: str, among: Iterable[str]) -> Parameter:
    return Parameter("w0" if name == "w" and "wa" in among else name)


def _references(summary: Summary) -> dict[str, ElementResult]:
    return {name: each.elements[reference_of(each)] for name, each in summary.datasets.items()}


def _figures(element: ElementResult, reference: ElementResult) -> dict[str, float | None]:
    fit, base = (each.fit or FitResult() for each in (element, reference))
    found = {key: fit.get(key) for key in _FIGURES}
    found["chi2"] = sum(fit.chi2.values()) if fit.chi2 else None
    for key in ("AIC", "DIC"):
        if None not in (fit.delta_chi2, fit.get(key), base.get(key)):
            found[f"delta_{key}"] = fit[key] - base[key]
    return found


def _figure(key: str, value: float | None) -> Cell:
    signed = key.startswith("delta")
    return None if value is None else Number(value, spec=".1f", signed=signed and bool(value))


def _element(summary: Summary, pair: Names) -> ElementResult:
    return summary.datasets[pair[0]].elements[pair[1]]


def _cut_by_priors(summary: Summary, pairs: Iterable[Names]) -> Iterator[str]:
    """Name the unconstrained parameters, and those of the baseline that reach an edge.

    A model's own parameter often rests on the edge at which the model is off, as a mass does.
    """
    references = _references(summary)
    for pair in pairs:
        shared = references[pair[0]].parameters or {}
        for name, each in (_element(summary, pair).parameters or {}).items():
            if each.interval95.count(None) >= (1 if name in shared else 2):
                yield name


def _caption(summary: Summary, pairs: Sequence[Names], text: str) -> str:
    """Add the reasons not to quote some of these results."""
    doubts = {
        "Unresolved, and not to be quoted": lambda each: each.status == UNRESOLVED,
        "Too few samples for a 95% limit, which more seeds would give": lambda each: (
            (each.ess or TOO_FEW) < TOO_FEW
        ),
    }
    for doubt, applies in doubts.items():
        names = [f"{e} on {titled(d)}" for d, e in pairs if applies(_element(summary, (d, e)))]
        if names:
            text += f" {doubt}: {in_words(names)}."
    if cut := dict.fromkeys(_cut_by_priors(summary, pairs)):
        text += (
            f" In some fits the prior cuts off {in_words([*cut])}, so a wider one could move the "
            "other numbers."
        )
    datasets = dict.fromkeys(name for name, _ in pairs)
    notices = dict.fromkeys(forecast_notice(summary.datasets[d].likelihoods) for d in datasets)
    return " ".join([*filter(None, notices), text])


def _limits(level: int) -> str:
    return f"Means with {level}% credible intervals" + ("" if level == 95 else ", or 95% limits")


def of_element(summary: Summary, element: str, datasets: Sequence[str], level: int = 68) -> Table:
    """List one element's parameters and each likelihood's χ², with a column for each data set."""
    pairs = [(dataset, element) for dataset in datasets]
    results = [_element(summary, pair) for pair in pairs]
    parameters = [each.parameters or {} for each in results]
    names = dict.fromkeys(name for each in parameters for name in each)
    rows: list[list[Cell]] = [
        [_symbol(name, names), *(quoted(p[name], level) if name in p else None for p in parameters)]
        for name in names
    ]
    parts = [(each.fit and each.fit.chi2) or {} for each in results]
    for label in sorted(dict.fromkeys(name for each in parts for name in each), key=PRIORS.__eq__):
        rows.append([f"χ² {label}", *(_figure("chi2", each.get(label)) for each in parts)])
    and_fit = ", and χ² at the best fit" if any(parts) else ""
    caption = _caption(summary, pairs, f"{element}: {_limits(level).lower()}{and_fit}.")
    columns = [*ours(parameter="Parameter"), *named(datasets)]
    return Table(stem("element", element), caption, columns, rows, data=flat(summary, pairs))


def comparison(summary: Summary, pairs: Sequence[Names], level: int = 68) -> Table:
    """Lay the elements out as DESI's papers do, each with a row for each data set."""
    found = [_element(summary, pair).parameters or {} for pair in pairs]
    references = _references(summary).values()
    usual = {*_COMPARED, "rdrag", *(name for each in references for name in each.parameters or ())}
    own = list(dict.fromkeys(name for each in found for name in each if name not in usual))
    names = [*_COMPARED[:2], *own] if 0 < len(own) <= _MOST_OWN else _COMPARED
    # Other samplers' runs may have other names for everything.
    if not all("omegam" in each for each in found):
        first = dict.fromkeys(name for each in found for name in each)
        names = list(dict.fromkeys([*names, *list(first)[: len(_COMPARED)]]))
    columns = [ELEMENT, DATASET]
    for name in names:
        symbols = dict.fromkeys(_symbol(name, each) for each in found if name in each)
        title = Prose("w or w_0") if len(symbols) > 1 else next(iter(symbols), name)
        columns.append(Column(name, title))
    rows = [
        [element, dataset, *(quoted(each[name], level) if name in each else None for name in names)]
        for (dataset, element), each in zip(pairs, found, strict=True)
    ]
    caption = _caption(summary, pairs, f"{_limits(level)}, for each element by itself.")
    return Table("constraints", caption, columns, rows, keys=2, data=flat(summary, pairs))


def fits(summary: Summary, pairs: Sequence[Names]) -> Table:
    references = _references(summary)
    rows: list[list[Cell]] = []
    for dataset, element in pairs:
        figures = _figures(_element(summary, (dataset, element)), references[dataset])
        rows.append([element, dataset, *(_figure(*each) for each in figures.items())])
    columns = [ELEMENT, DATASET, *(Column(key, Prose(title)) for key, title in _FIGURES.items())]
    return Table("fits", _caption(summary, pairs, _FITS), columns, rows, keys=2)


def records(summary: Summary, pairs: Iterable[Names]) -> Iterator[dict[str, Any]]:
    """Yield every number of each element on each data set, under flat keys."""
    references = _references(summary)
    for dataset, name in pairs:
        element = _element(summary, (dataset, name))
        fit = element.fit or FitResult()
        row: dict[str, Any] = {"element": name, "dataset": dataset}
        row |= {key: getattr(element, key) for key in ("status", "lnZ", "lnZ_err", "p", "ess")}
        row |= _figures(element, references[dataset]) | {"AIC": fit.AIC, "DIC": fit.DIC}
        row |= {f"chi2_{label}": chi2 for label, chi2 in (fit.chi2 or {}).items()}
        for parameter, found in (element.parameters or {}).items():
            values = (found.mean, found.std, *found.interval68, *found.interval95)
            endings = ("", "_std", "_low68", "_high68", "_low95", "_high95")
            row |= {parameter + end: value for end, value in zip(endings, values, strict=True)}
            if parameter in (fit.best or ()):
                row[f"{parameter}_best"] = fit["best"][parameter]
        yield row


def flat(summary: Summary, pairs: Iterable[Names]) -> Table:
    return table_of(list(records(summary, pairs)))


def table_of(found: Sequence[Mapping[str, Any]]) -> Table:
    keys = dict.fromkeys(key for row in found for key in row)
    cells = ([row.get(key) for key in keys] for row in found)
    rows = [[Number(each) if isinstance(each, float) else each for each in row] for row in cells]
    return Table("numbers", "", [Column(key, key) for key in keys], rows)


def profile(found: Profiles) -> Table:
    """Set the profile's confidence intervals beside the posterior's credible ones."""
    rows: list[list[Cell]] = []
    numbers = []
    for dataset, each in found.datasets.items():
        marginal, spec = each.posterior, digits_of(each.posterior.std)
        kinds = {"profile": (each.best, each), "posterior": (marginal.mean, marginal)}
        for kind, (centre, result) in kinds.items():
            ends = result["interval68"], result["interval95"]
            intervals = (_interval(interval, marginal.std) for interval in ends)
            rows.append([dataset, kind, Number(centre, spec=spec), *intervals])
            keys = ("dataset", "kind", "centre", "low68", "high68", "low95", "high95")
            numbers.append(
                dict(zip(keys, (dataset, kind, centre, *ends[0], *ends[1]), strict=True))
            )
    edges = [titled(name) for name, each in found.datasets.items() if each.at_edge]
    caption = (
        f"{found.parameter} in {found.element}: the profile's best fit and confidence intervals, "
        "and the posterior's mean and credible intervals."
    )
    if edges:
        caption += f" On {in_words(edges)} the profile meets an edge, so follows Feldman & Cousins."
    for name, each in found.datasets.items():
        caption += "".join(f" {titled(name)}: {warning}" for warning in each.warnings)
    notices = dict.fromkeys(each.notice for each in found.datasets.values())
    caption = " ".join([*filter(None, notices), caption])
    columns = [DATASET, *ours(kind="From", centre="Centre", interval68="68%", interval95="95%")]
    table = Table(stem("profile", found.element, found.parameter), caption, columns, rows, keys=2)
    return replace(table, data=table_of(numbers))


def _interval(interval: Interval, scale: float) -> Formula:
    if None in interval:
        return _limit(interval, scale, 0, 0)
    text = "[{:z{spec}}, {:z{spec}}]".format(*interval, spec=digits_of(scale))
    return Formula.of(text, text)
