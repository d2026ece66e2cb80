"""The report where it is read: in a browser, printed, and in a paper that LaTeX compiles."""

import re
import shutil
import subprocess
import unicodedata
from io import BytesIO
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader
from report_tools import AWKWARD, parts_of, save_table, tables_of

from cobaya_sectors.data.references import entries_in
from cobaya_sectors.report.document import Listing, Plot, pieces, plain
from cobaya_sectors.report.exports import as_latex
from cobaya_sectors.report.write import write_report

ROOT = Path(__file__).parents[2]
_QUIET = "gpu quic background-networking component-update sync"
# The width between the margins of 15 mm, in CSS pixels.
PAPER = {"A4": (210 - 30) / 25.4 * 96, "Letter": (215.9 - 30) / 25.4 * 96}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    flags = ["--no-first-run", *(f"--disable-{feature}" for feature in _QUIET.split())]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Seven data sets side by side, under names that are long or mean something in LaTeX."""
    folder = tmp_path_factory.mktemp("wide")
    names = [*AWKWARD[1:4], *(f"a compilation with the long name {k}" for k in range(4))]
    save_table(folder, {"E": 1.0, "rd": -0.5}, datasets=names, seeds=1)
    write_report(folder, workers=1)
    return folder


def letters(text):
    """A PDF's text has other spaces, line ends and ligatures than the page's."""
    return re.sub(r"\s", "", unicodedata.normalize("NFKC", text)).replace("−", "-")


def shown(cell):
    return letters("".join(map("".join, pieces(plain(cell)))))


@pytest.mark.parametrize(
    ("study", "size"), [("reported", "A4"), ("reported", "Letter"), ("wide", "A4")]
)
def test_printed_pages_have_every_tables_last_column_and_the_bibtex(browser, request, study, size):
    folder = request.getfixturevalue(study)
    page = browser.new_page(viewport={"width": int(PAPER[size]), "height": 1000})
    page.goto((folder / "report.html").as_uri())
    page.emulate_media(media="print")
    # What sticks out would be cut off, or shrink the whole print.
    beyond = "e => e.getBoundingClientRect().right > innerWidth + 0.5"
    assert not page.evaluate(
        f"[...document.querySelectorAll('td, th, img')].filter({beyond}).map(e => e.textContent)"
    )
    # Reading the figures' paths back would take most of the time.
    page.evaluate("document.querySelectorAll('img').forEach(image => image.remove())")
    pages = PdfReader(BytesIO(page.pdf(format=size))).pages
    text = letters("".join(each.extract_text() for each in pages))
    tables = [table.printed() for table in tables_of(folder).values()]
    assert any(table.folded for table in tables)
    for table in tables:
        if table.folded and len(table.rows) > 15:
            assert letters(f"see report/{table.name}.csv") in text
            continue
        cells = [table.columns[-1].title, *(row[-1] for row in table.rows)]
        assert not [cell for cell in cells if shown(cell) not in text], table.name
    [references] = parts_of(folder, Listing)
    assert letters(references.text) in text


def test_the_page_alone_fits_desktop_and_phone(browser, reported, tmp_path):
    alone = Path(shutil.copy(reported / "report.html", tmp_path))
    requests, complaints = [], []
    page = browser.new_page()
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(alone.as_uri())
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 740})
        page.evaluate("scrollTo(0, 0)")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator(".lead").bounding_box()["y"] < 600
        boxes = [link.bounding_box() for link in page.locator("nav a").all()]
        assert max(box["x"] + box["width"] for box in boxes) <= width
        sizes = page.evaluate("[...document.images].map(i => [i.naturalWidth, i.clientWidth])")
        assert len(sizes) == len(parts_of(reported, Plot))
        # A picture that failed to load has no natural width.
        assert all(0 < 0.85 * natural < drawn for natural, drawn in sizes)
        page.get_by_role("link", name="Residuals", exact=True).click()
        assert 30 < page.locator("#residuals h2").bounding_box()["y"] < 200
    assert not page.locator("#table-elements table").is_visible()
    page.locator("#table-elements summary b").click()
    assert page.locator("#table-elements table").is_visible()
    with page.expect_download() as download:
        page.locator("#figure-w a").click()
    assert download.value.path().read_bytes() == (reported / "report/w.pdf").read_bytes()
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert not complaints


def test_a_table_scrolled_to_its_far_corner_keeps_its_labels(browser, reported):
    page = browser.new_page(viewport={"width": 360, "height": 300})
    page.goto((reported / "report.html").as_uri())
    frame = page.locator("#table-sectors .scroll")
    assert all(frame.evaluate("e => (e.scrollTo(9999, 9999), [e.scrollLeft, e.scrollTop])"))
    outer = frame.bounding_box()
    for label in ("thead th", "tbody .key", ".group span"):
        box = frame.locator(label).last.bounding_box()
        assert outer["x"] <= box["x"] < outer["x"] + outer["width"], label
        assert outer["y"] <= box["y"] < outer["y"] + outer["height"], label
    assert frame.locator("tbody .key").last.bounding_box()["width"] < outer["width"] / 2


def test_latex_compiles_every_table_and_figure_and_bibtex_every_entry(reported, wide, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on PATH")
    shutil.copytree(reported / "report", tmp_path, dirs_exist_ok=True)
    # Folders of earlier releases bring the tables of `check` and `calibrate`.
    for k, folder in enumerate([wide, ROOT / "tests/formats/format_1"]):
        for name, table in tables_of(folder).items():
            (tmp_path / f"other{k}_{name}.tex").write_text(as_latex(table), encoding="utf-8")
    cited = entries_in((tmp_path / "references.bib").read_text(encoding="utf-8"))
    files = (
        path for top in ("likelihoods", "cobaya_sectors") for path in (ROOT / top).rglob("*.bibtex")
    )
    rest = entries_in("\n".join(path.read_text(encoding="utf-8") for path in files))
    unused = "\n".join(entry for key, entry in rest.items() if key not in cited)
    (tmp_path / "rest.bib").write_text(unused, encoding="utf-8")
    lines = [
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\nocite{*}",
        *(rf"\input{{{path.name}}}\clearpage" for path in tmp_path.glob("*.tex")),
        *(rf"\includegraphics{{{path.name}}}\clearpage" for path in tmp_path.glob("*.pdf")),
        r"\bibliographystyle{plain}\bibliography{references,rest}\end{document}",
    ]
    (tmp_path / "paper.tex").write_text("\n".join(lines))
    latex = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    for command in (latex, ["bibtex", "paper"], latex):
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, errors="replace"
        )
        assert done.returncode == 0, done.stdout[-1500:]
    assert "Missing character" not in (tmp_path / "paper.log").read_text(errors="replace")
    assert (tmp_path / "paper.bbl").read_text().count(r"\bibitem") == len(cited | rest)
