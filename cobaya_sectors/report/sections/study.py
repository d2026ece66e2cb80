"""This section introduces the baseline, the data, the models and the words of the report."""

from collections import defaultdict
from collections.abc import Iterator

from cobaya_sectors.averaging.status import listing
from cobaya_sectors.data.descriptions import described
from cobaya_sectors.report import wording
from cobaya_sectors.report.document import Bullets, Cell, Paragraph, Part, Prose, Table, titled
from cobaya_sectors.report.saved import Saved
from cobaya_sectors.report.tables import SECTOR, ours

_TERMS = (
    "A pattern says which sectors are on. An element is a pattern with one model for each of "
    "those sectors, and has an evidence Z: the likelihood, averaged over its prior.",
    "P is the probability that a sector is on, whatever the others do. A sector's ln B averages "
    "its models, so one model can have support where its sector has none.",
    "A wider prior lowers ln B where the data want no large change. So each ln B has its prior's "
    "width beside it, and each sector's has a range: its lowest and highest value under other "
    "priors. Those choices move it far more than its numerical error does.",
    "The verdict names a sector only if it is supported and meets all the conditions under "
    "Sectors; if it misses one, the verdict is leaning. Mixed is support for two sectors, "
    "undetermined is support for a change but for no one sector, and baseline is support for "
    "no change.",
    "A sector is untested if its posterior is within 0.1 nat of its prior: the data cannot tell.",
    "Modes are the changes that BAO and the CMB measure best, or the patterns of a supernova "
    "survey's systematic errors. A change of one Fisher unit moves those data by Δχ² = 1.",
    "Converged, imprecise and not converged describe only the computation of a number. The saved "
    "files call them resolved, imprecise and unresolved.",
)


def study_section(saved: Saved) -> Iterator[Part]:
    baseline = wording.baseline(saved.summary)
    most = max(bits.count("1") for bits in next(iter(saved.datasets.values())).patterns)
    limit = f" and at most {most} at a time" if most < len(saved.sectors) else ""
    yield Paragraph(
        f"Every combination of the models below, at most one for each sector{limit}, is compared "
        f"with {baseline}, in which all sectors are off. Each data set is analysed on its own. "
        "Provenance has the priors of all parameters."
        if saved.plan
        else f"Each element is compared with {baseline}, in which all sectors are off."
    )
    if limit:
        yield Paragraph(
            "Since not all sectors can be on together, they compete: one that the data do not "
            "touch gets a negative ln B where others are wanted."
        )
    yield from (_data(saved), _models(saved), Bullets("The words of this report", _TERMS))


def _data(saved: Saved) -> Table:
    users = defaultdict(list)
    for name, dataset in saved.datasets.items():
        for likelihood in dataset.likelihoods.items():
            users[described(*likelihood)].append(titled(name))
    rows = [
        [title, text, "all" if len(names) == len(saved.datasets) else listing(names)]
        for (title, text), names in users.items()
    ]
    columns = ours(data="Data", description="What they are", datasets="In the data sets")
    return Table("data", "The data.", columns, rows)


def _models(saved: Saved) -> Table:
    rows: list[list[Cell]] = [
        [
            saved.spelled(sector),
            model,
            Prose(each.description or ""),
            Prose(listing(each.prior_widths)),
        ]
        for sector, result in next(iter(saved.datasets.values())).sectors.items()
        for model, each in result.models.items()
    ]
    titles = ours(model="Model", description="What it is", prior_width="Prior width")
    caption = f"The sectors and their models. {wording.borrowing(saved.datasets)}".strip()
    return Table("catalog", caption, [SECTOR, *titles], rows, keys=2)
