"""The manual against the product: its links, its examples, and the names that it lists."""

import re
import shlex
import shutil
import sys
from keyword import iskeyword
from pathlib import Path
from typing import NamedTuple

import pytest
from cobaya.bib import bib_script
from cobaya.doc import doc_script
from cobaya.input import update_info
from cobaya.yaml import yaml_load

from cobaya_sectors import aggregate, likelihoods, samplers
from cobaya_sectors.catalog.catalog import Catalog
from cobaya_sectors.catalog.source import DEFAULT, find_catalog, shipped_names
from cobaya_sectors.cli import _COMMANDS, SHIPPED_CATALOGS, main
from cobaya_sectors.sectors.registry import MODELS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMPONENTS = [
    "cobaya_sectors.Sectors",
    "cobaya_sectors.Evidence",
    *(f"{each.__name__}.{name}" for each in (likelihoods, samplers) for name in each.__all__),
]
# These calls take a whole study or read one, and have tests of their own.
NEEDS_A_STUDY = re.compile(
    r"cobaya_sectors\.(run|tension|import_input|check|calibrate|write_report)\(|read_run\("
)


class Example(NamedTuple):
    page: str
    line: int
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def examples(language):
    return [
        Example(page.name, text.count("\n", 0, found.start()) + 1, found[2])
        for page in PAGES
        for text in [page.read_text(encoding="utf-8")]
        for found in FENCE.finditer(text)
        if found[1] == language
    ]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def read_with_its_inputs(path):
    """Cobaya refuses a component or an option that does not exist."""
    catalog = Catalog.read(path)
    for dataset in catalog.datasets:
        update_info(catalog.model_input(dataset, catalog.elements[-1]))


@pytest.fixture
def beside_the_examples(tmp_path, monkeypatch):
    """A working folder with the files that the pages name."""
    here = tmp_path / "study"
    for copy in (here / "docs/examples", tmp_path / "models"):
        shutil.copytree(ROOT / "docs/examples", copy)
    tutorial = next(each.code for each in examples("python") if each.page == "extending.md")
    shipped = (ROOT / "docs/examples/my_models.py").read_text(encoding="utf-8")
    (here / "my_models.py").write_text(shipped + tutorial, encoding="utf-8")
    monkeypatch.chdir(here)
    yield
    sys.modules.pop("my_models", None)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    dead = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            dead.append(link)
    assert not dead


def test_the_readme_links_every_page():
    readme = prose(PAGES[0])
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme]


@pytest.mark.parametrize("example", examples("yaml"), ids=str)
def test_yaml_examples_are_read(example, beside_the_examples):
    content = yaml_load(example.code)
    (path := Path("example.yaml")).write_text(example.code, encoding="utf-8")
    if "runs" in content:
        assert aggregate(path)["datasets"]
    elif "theory" in content or "output" in content:
        update_info({"likelihood": {"one": None}} | content)
    else:
        read_with_its_inputs(path)


@pytest.mark.parametrize("path", sorted(ROOT.glob("docs/examples/*.yaml")), ids=lambda p: p.name)
def test_example_catalogs_are_read(path):
    read_with_its_inputs(path)


def test_commands_parse(monkeypatch):
    for command in _COMMANDS:
        monkeypatch.setattr(
            f"cobaya_sectors.commands.{command}{'_' * iskeyword(command)}", lambda _: 0
        )
    scripts = "".join(each.code for each in examples("sh") + examples("bash"))
    lines = re.findall(r"^(?:mpirun -n \d+ )?cobaya-sectors (.*)", scripts, re.MULTILINE)
    assert lines
    for line in lines:
        assert main(shlex.split(line, comments=True)) == 0


@pytest.mark.parametrize(
    "example", [each for each in examples("python") if not NEEDS_A_STUDY.search(each.code)], ids=str
)
def test_python_examples_run(example, beside_the_examples):
    exec(compile(example.code, str(example), "exec"), {"__name__": "example"})


def test_the_catalog_page_and_help_name_all_that_ships():
    assert sorted(SHIPPED_CATALOGS) == sorted(shipped_names())
    page = (ROOT / "docs/catalog.md").read_text(encoding="utf-8")
    rows = " ".join(line for line in page.splitlines() if line.startswith("|"))
    names = [*SHIPPED_CATALOGS, *MODELS, *likelihoods.__all__, *find_catalog(DEFAULT).content]
    assert not [name for name in names if f"`{name}`" not in rows]


@pytest.mark.parametrize("component", COMPONENTS)
def test_cobaya_doc_and_bib(component, capsys):
    assert doc_script([component]) == 0
    [options] = yaml_load(capsys.readouterr().out).values()
    assert options[component]
    bib_script([component])
    own_entries = capsys.readouterr().out.partition(f"### {component} ")[2].partition("\n### ")[0]
    assert re.search(r"^@\w+\{", own_entries, re.MULTILINE)
    # A component with no file of its own silently gets that of its base class.
    if ".samplers." in component:
        assert "{" + component.rpartition(".")[2].lower() in own_entries
    assert ("nautilus" in own_entries) == component.endswith("Nautilus")
