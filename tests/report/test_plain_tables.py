"""Reports of evidences alone, with any names and at any size."""

import json
from pathlib import Path

import matplotlib
import pytest
from pypdf import PdfReader
from report_tools import (
    AWKWARD,
    Page,
    clipped_or_colliding,
    paragraphs_of,
    parts_of,
    plots_of,
    read_csv,
    save_table,
    tables_of,
)

from cobaya_sectors.averaging.aggregate import aggregate
from cobaya_sectors.cli import main
from cobaya_sectors.errors import InputError
from cobaya_sectors.report import write
from cobaya_sectors.report.document import MAX_ROWS, Bullets
from cobaya_sectors.report.figures.layout import render, styled
from cobaya_sectors.report.write import write_report

FIVE = {"E": 3.0, "rd": -0.4, "SN": 1.2, "pert": -2.0, "GW": 0.02}


@pytest.mark.parametrize(
    ("gains", "options", "expected"),
    [
        ({"E": 6, "x": 3}, {}, "for changing late expansion (E), at ln B = 6.00"),
        (
            FIVE,
            {"datasets": "abcdefgh"},
            "(E) with every data set; supernova calibration (SN) with f",
        ),
        (
            FIVE,
            {"datasets": "abcdefgh"},
            "weak support for changing GW propagation (GW) with 4 of 8 data sets; sound horizon",
        ),
        ({"E": 1.1}, {}, "none reaches ln B = 2.5. There is weak support for changing late"),
        ({"E": 0.9}, {}, "There is not even weak support for changing a sector."),
        ({"E": 6}, {"seeds": 1}, "These numbers are imprecise."),
        ({"E": 6}, {"pattern_prior": {"E": 1}}, "The prior fixes every sector"),
        ({"E": 3}, {"datasets": "ab"}, "With every data set there is support for"),
        ({"E": 0.8}, {"datasets": "ab"}, "ln B = 1.10. With a there is no support for any sector."),
    ],
)
def test_the_opening_words_follow_the_numbers(tmp_path, gains, options, expected):
    save_table(tmp_path, gains, **options)
    assert expected in paragraphs_of(tmp_path, "lead")


def test_samplers_that_disagree_support_nothing(tmp_path):
    rows = [("off", "0", 0, "a"), ("on", "1", 9, "a"), ("on", "1", 7, "b")]
    keys = ("element", "pattern", "lnZ", "sampler")
    aggregate([dict(zip(keys, row, strict=True), lnZ_err=0.01) for row in rows]).write(tmp_path)
    assert "no conclusion" in (lead := paragraphs_of(tmp_path, "lead"))
    assert "support" not in lead
    assert not tables_of(tmp_path)["sectors"].rows[0][4].strong


def test_awkward_names_stay_text_in_every_form(tmp_path):
    folder = tmp_path / "deep" / "results"
    save_table(folder, dict.fromkeys(AWKWARD[:3], 2.0), datasets=AWKWARD[2:])
    assert main(["report", str(folder)]) == 0
    page = Page(folder / "report.html")
    assert "script" not in dict(page.tags)
    assert all(name in page.text for name in AWKWARD)
    drawn = PdfReader(folder / "report" / "sectors.pdf").pages[0].extract_text().replace(" ", "")
    assert all(name.replace(" ", "") in drawn for name in AWKWARD)
    assert {row["dataset"] for row in read_csv(folder, "sectors")} == {"'=1+1", *AWKWARD[3:]}
    assert r"50\% \& \${\textbackslash}bad" in (folder / "report" / "sectors.tex").read_text()
    assert {path.parent for path in tmp_path.rglob("*.pdf")} == {folder / "report"}


@pytest.mark.parametrize(
    ("gains", "options"),
    [
        ({"E": 140.0}, {}),
        (FIVE, {"datasets": ["planck_2018", "act_dr6", "act_dr6_with_planck"]}),
        (FIVE, {"datasets": [f"compilation_{k}" for k in range(10)]}),
        ({f"a sector with a very long name {k}": k - 2.0 for k in range(7)}, {"datasets": "ab"}),
    ],
)
def test_no_text_of_a_figure_is_cut_off_or_overlaps(tmp_path, gains, options):
    save_table(tmp_path, gains, **options)
    with styled():
        for name, plot in plots_of(tmp_path).items():
            assert not clipped_or_colliding(plot.draw()), name


def test_of_a_thousand_elements_the_likeliest_are_printed_and_all_are_kept(tmp_path):
    summary = save_table(tmp_path, FIVE, datasets="ab", copies=32, seeds=1)
    table = tables_of(tmp_path)["elements"]
    assert (len(table.rows), len(table.printed().rows)) == (2048, MAX_ROWS)
    for name, dataset in summary["datasets"].items():
        elements = dataset["elements"]
        likeliest = sorted(elements, key=lambda each: -elements[each]["p"])[: MAX_ROWS // 2]
        assert {row[1] for row in table.printed().rows if row[0] == name} == set(likeliest)


def test_notes_stand_beside_their_sector(tmp_path):
    save_table(tmp_path, FIVE)
    content = json.loads((path := tmp_path / "summary.json").read_text())
    content["datasets"]["default"]["notes"] = ["GW: too near.", "Lensing is cut.", "Something."]
    path.write_text(json.dumps(content))
    lists = {part.title: part.lines for part in parts_of(tmp_path, Bullets)}
    assert {title: lines for title, lines in lists.items() if title[:2] in ("On", "No")} == {
        "On GW propagation (GW)": ["GW: too near."],
        "On growth and lensing (pert)": ["Lensing is cut."],
        "Notes": ["Something."],
    }
    assert "not calibrated" in paragraphs_of(tmp_path, "aside")


def test_a_rebuild_removes_its_old_figures_and_none_of_the_users_files(tmp_path):
    save_table(tmp_path, {"E": 1, "rd": 2})
    write_report(tmp_path)
    (mine := tmp_path / "report" / "mine.pdf").write_text("mine")
    assert (old := tmp_path / "report" / "coactivation.pdf").exists()
    save_table(tmp_path, {"E": 1})
    write_report(tmp_path)
    assert mine.exists()
    assert not old.exists()


@pytest.mark.parametrize("name", ["report.html", "report/sectors.tex"])
def test_a_users_own_report_is_not_overwritten(tmp_path, name):
    save_table(tmp_path, {"E": 1})
    (mine := tmp_path / name).parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    with pytest.raises(InputError, match="Move it away"):
        write_report(tmp_path)
    assert mine.read_text() == "mine"


def test_a_full_disk_leaves_the_old_page_whole_and_the_next_rebuild_works(tmp_path, monkeypatch):
    save_table(tmp_path, {"E": 1})
    before = write_report(tmp_path).read_bytes()
    save_table(tmp_path, {"E": 2})
    write_bytes = Path.write_bytes

    def fill(path, content):
        if content.startswith(b"<!DOCTYPE"):
            write_bytes(path, content[:100])
            raise OSError("No space left on device")
        write_bytes(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill)
        assert main(["report", str(tmp_path)]) == 1
    assert (tmp_path / write.PAGE).read_bytes() == before
    assert write_report(tmp_path).read_bytes() != before


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "not a folder with a summary.json"), ("{", "not a readable"), ("{}", "not a readable")],
)
def test_a_folder_without_results_is_named(tmp_path, capsys, content, message):
    if content:
        (tmp_path / "summary.json").write_text(content)
    assert main(["report", str(tmp_path)]) == 1
    assert message in capsys.readouterr().err


def test_a_users_matplotlib_settings_change_nothing_and_are_kept(tmp_path):
    save_table(tmp_path, {"E": 1})
    plot = plots_of(tmp_path)["patterns"]
    plain = render(plot)
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight", "font.size": 30}):
        assert render(plot) == plain
        assert matplotlib.rcParams["font.size"] == 30


def test_aggregate_writes_a_report_when_asked_and_never_leaves_an_old_one(tmp_path):
    table, page = tmp_path / "evidences.csv", tmp_path / "out" / "report.html"
    for lnZ, option in ((1.25, "--report"), (3.75, "--force")):
        table.write_text(f"element,pattern,lnZ,lnZ_err\noff,0,0,0.1\non,1,{lnZ},0.1\n")
        assert main(["aggregate", str(table), "-o", str(page.parent), option]) == 0
        assert f"ln B = {lnZ}" in Page(page).text


def test_a_declared_sector_is_named_by_its_title(tmp_path):
    summary = save_table(tmp_path, {"E": 3.0, "K": 3.0})
    summary.datasets["default"].sectors["K"]["title"] = title = "spatial <curvature> & $co$"
    summary.write(tmp_path)
    text = Page(write_report(tmp_path, workers=1)).text
    assert f", and {title} (K), at ln B = 3.00" in text
