"""The default screen of each command has at most 30 lines of 80 columns, and keeps the answer."""

import re
from io import StringIO
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from report_tools import AWKWARD, parts_of, save_table, tables_of
from rich.cells import cell_len
from rich.console import Console

from cobaya_sectors import aggregate
from cobaya_sectors.averaging.summary import Misfit, Range, Summary
from cobaya_sectors.checks.calibration.saved import Rate
from cobaya_sectors.checks.calibration.shipped import standing
from cobaya_sectors.checks.results import RobustnessRow, Shift
from cobaya_sectors.cli import main
from cobaya_sectors.report import brief, tables
from cobaya_sectors.report.document import Cards, Paragraph
from cobaya_sectors.report.saved import Saved
from cobaya_sectors.report.write import sections_of

FORMAT_1 = Path(__file__).parents[1] / "formats" / "format_1"
EIGHT = ["E", "rd", "SN", "pert", "GW", "nu", "CMB", "BAO"]
SAVED = ["results/study/summary.json", "results/study/report.html"]


def screen(printer, *arguments):
    printer(*arguments, console=Console(file=(file := StringIO()), width=80))
    lines = file.getvalue().splitlines()
    assert len(lines) <= 30 and max(map(cell_len, lines)) <= 80
    assert "\x1b" not in file.getvalue()
    return lines


def words(lines):
    return " ".join(" ".join(lines).split())


def catalog_of(sectors, datasets, rng, spread=2.0):
    """Two models for each sector and at most two sectors on, with ranges."""
    models = [(k, f"model_{k}{letter}") for k in range(len(sectors)) for letter in "ab"]
    pairs = (pair for pair in combinations(models, 2) if pair[0][0] != pair[1][0])
    elements = [(), *((model,) for model in models), *pairs]
    patterns = ["".join(str(int(k in dict(e))) for k in range(len(sectors))) for e in elements]
    rows = []
    for dataset in datasets:
        gains = {name: spread * rng.normal() for _, name in models}
        for element, pattern in zip(elements, patterns, strict=True):
            names = [name for _, name in element]
            shared = {"dataset": dataset, "element": "+".join(names) or "baseline"}
            rows.append(
                shared | {"pattern": pattern, "lnZ": sum(map(gains.get, names)), "lnZ_err": 0.01}
            )
    prior = dict.fromkeys(patterns, 1 / len(set(patterns)))
    summary = aggregate(rows, sectors=sectors, pattern_prior=prior)
    for result in (r for each in summary.datasets.values() for r in each.sectors.values()):
        ends = {"low": result.lnB - 0.7, "high": result.lnB + 0.4, "covers_widths": True}
        result["range"] = Range(**ends, low_choice="wide", high_choice="narrow")
    return summary


@pytest.mark.parametrize("seed", range(8))
def test_any_catalog_fits_and_shows_its_leading_sector_with_its_range(seed):
    rng = np.random.default_rng(seed)
    strange = [*AWKWARD, "\x1b[2J", "超新星" * 12, "long " * 30]
    sectors = [EIGHT[:1], EIGHT[:3], EIGHT, [*EIGHT, *strange[-3:]]][seed % 4]
    datasets = [[*"abc"], ["one"], strange, [f"set_{k}" for k in range(14)]][(seed + seed // 4) % 4]
    summary = catalog_of(sectors, datasets, rng, spread=[2.0, 200.0][seed // 4])
    summary["notes"] = ["A long caution. " * 30] * 5
    for each in summary.datasets.values():
        for element in each.elements.values():
            element.runs[0]["misfits"] = {"Supernovae": Misfit(p=0.0, chi2=537.0, points=194)}
    lines = screen(brief.print_answer, summary, None, standing(None), SAVED)
    assert lines[0].startswith("Misfit") and lines[-1] == f"Saved {SAVED[0]} and report.html"
    results = [each.sectors for each in summary.datasets.values()]
    leading = results[0][max(summary.sectors, key=lambda s: max(each[s].lnB for each in results))]
    ends = f"[{leading.range.low:z.1f},{leading.range.high:z.1f}]"
    assert any(f"{leading.lnB:+z.2f}" in line and ends in line for line in lines)
    assert "not calibrated" in words(lines)


def test_eight_sectors_on_three_data_sets_are_all_shown():
    summary = catalog_of(
        EIGHT, ["pantheon_plus", "union3", "des_dovekie"], np.random.default_rng(1)
    )
    for result in (r for each in summary.datasets.values() for r in each.sectors.values()):
        result.update(status="resolved", models={})
    summary.datasets["union3"].sectors["GW"]["untested"] = True
    lines = screen(brief.print_answer, summary, None, standing(None), SAVED)
    rows = {line.split()[0]: line for line in lines if "%" in line}
    assert list(rows) == EIGHT and "untested" in rows["GW"]
    for sector, row in rows.items():
        assert all(f"{each.sectors[sector].lnB:+z.2f}" in row for each in summary.datasets.values())


def test_a_large_catalog_in_doubt_shows_every_data_set_some_models_and_each_advice_once():
    names = ["pantheon_plus", "union3", "des_dovekie"]
    summary = catalog_of(EIGHT[:6], names, np.random.default_rng(3), spread=1.0)
    advice = "ln Z is a guess. Add data."
    for k, dataset in enumerate(summary.datasets.values()):
        cut = f"part of a posterior cannot be computed: model_0a (It ends in x{k}. {advice})"
        dataset.update(status="unresolved", reasons=["fewer than 3 seeds: baseline", cut])
        dataset.elements["model_0a"]["status"] = "unresolved"
        for result in dataset.sectors.values():
            result.update(status="unresolved", reasons=[])
    lines = screen(brief.print_answer, summary, None, standing(None), SAVED)
    assert "Pantheon+ ?? Union3 ?? DES-Dovekie ??" in words(lines)
    assert "The evidence of model_0a did not converge" in words(lines)
    assert sum(line.startswith(" model_") for line in lines) >= 3
    assert not re.search(r"[?*]\[", words(lines))
    *grave, slight = tables.doubts(summary.datasets)
    assert [advice in line for line in grave] == [True, False, False]
    assert grave[2].endswith("(It ends in x2.)") and slight.startswith("fewer than")


def test_a_run_names_its_data_and_baseline_and_verbose_adds_the_rest(folder, capsys):
    (folder / "report.html").unlink()
    assert main(["aggregate", str(folder), "--force"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 30 and "Swaps" not in words(lines)
    assert words(lines).startswith(
        "Changes to flat ΛCDM, tested with DESI DR2 BAO and compressed Planck PR4, plus each of "
        "Union3 and 50% & $x_1$ (DES-Dovekie)."
    )
    assert "is not calibrated" in words(lines)
    assert main(["aggregate", str(folder), "--verbose"]) == 0
    verbose = capsys.readouterr().out
    assert "Swaps" in verbose and verbose.splitlines()[-len(lines) :] == lines


def test_check_and_calibrate_fit_however_much_they_found():
    saved = Saved(FORMAT_1)
    [name], [sector] = saved.datasets, saved.sectors
    saved.robustness["rows"] = [
        RobustnessRow(
            group="g",
            choice=str(k),
            description=f"choice {k} " + "in many words " * (k % 9),
            datasets={name: {sector: Shift(lnB=k / 10, shift=k / 10 * (-1) ** k)}},
        )
        for k in range(200)
    ]
    lines = screen(brief.print_check, saved.summary, None, saved.robustness, SAVED)
    listed = [int(line.split("choice ")[1].split()[0]) for line in lines if "  choice " in line]
    assert listed[:3] == [199, 198, 197]
    [dataset] = saved.calibration.datasets.values()
    for criterion in dataset.criteria:
        criterion.update(status="failed", text="far off " * 40)
    saved.calibration["datasets"] = {f"set_{k}": dataset for k in range(40)}
    lines = screen(brief.print_mocks, saved.calibration, saved.plan, SAVED)
    assert all(part in words(lines) for part in (f"{dataset.null[sector].p:.3f}", "far off"))


def test_the_rate_of_weak_support_in_any_sector_is_shown_with_the_p_values():
    saved = Saved(FORMAT_1)
    [dataset] = saved.calibration.datasets.values()
    dataset.false_positives["any_weak"] = Rate(count=30, of=200, rate=0.15, low=0.13, high=0.18)
    sections = sections_of(saved)
    [table] = (p for p in sections["Calibration"] if "false_pos" in getattr(p, "name", ""))
    assert [row[2].value for row in table.rows if row[1] == "any sector"] == [0.15]
    told = words(sections["Answer"][-1].lines)
    assert "weak support in 15%" in told and f"p = {dataset.null['rd'].p:.2g}" in told
    lines = screen(brief.print_mocks, saved.calibration, saved.plan, SAVED)
    assert "30/200 (15%)" in words(lines) and "..." not in lines


def test_a_forecast_is_said_first_by_every_command(tmp_path):
    saved = Saved(FORMAT_1)
    made = {"forecast": {"model": "baseline", "errors": 1}}
    for likelihoods in (saved.datasets["union3"].likelihoods, saved.plan.catalog["data"]["union3"]):
        next(iter(likelihoods.values())).update(made)
    saved.summary.write(tmp_path)
    firsts = [
        screen(brief.print_answer, saved.summary, None, None, SAVED)[0],
        screen(brief.print_check, saved.summary, None, saved.robustness, SAVED)[0],
        screen(brief.print_mocks, saved.calibration, saved.plan, SAVED)[0],
        parts_of(tmp_path, Paragraph)[0].text,
    ]
    assert all(first.startswith("FORECAST, not real data") for first in firsts)


def test_borrowed_modes_are_named_wherever_their_ln_b_is(tmp_path):
    lnZ = {"baseline": 0, "survey_trends": 1.5, "low_z": -4}
    summary = aggregate(
        (
            {"element": name, "pattern": str(int(bool(z))), "lnZ": z, "lnZ_err": 0.01}
            for name, z in lnZ.items()
        ),
        sectors=["SN"],
    )
    summary.datasets["default"]["notes"] = ["Survey modes: rank 9, borrowed from Pantheon+."]
    lines = screen(brief.print_answer, summary, None, None, SAVED)
    assert "survey_trends has weak support (ln B = 1.50 on borrowed modes)" in words(lines)
    marked = [line.split()[0] for line in lines if "*" in line[1:]]
    assert marked == ["SN", "survey_trends"]
    summary.write(tmp_path)
    rows = tables_of(tmp_path)["sectors"].rows
    assert [row[2] for row in rows if "borrowed modes" in row[7]] == ["all", "survey_trends"]


@pytest.mark.parametrize(("gap", "tie"), [(0.005, True), (0.5, False)])
def test_a_tie_within_errors_has_no_winner(tmp_path, gap, tie):
    save_table(tmp_path, {"E": 2.0, "rd": 2.0 + gap, "SN": gap})
    [(_, (sector, pattern))] = parts_of(tmp_path, Cards)[0].cards.values()
    assert ("tied within errors" in sector) == ("tie within errors" in pattern) == tie
    assert "sound horizon" in sector and ("late expansion" in sector) == tie


def test_patterns_are_ranked_and_in_words(tmp_path):
    save_table(tmp_path, {"E": 2.0, "rd": -1.0})
    told = [row[1] for row in tables_of(tmp_path)["patterns"].rows]
    assert told == [
        "late expansion",
        "late expansion and sound horizon",
        "nothing",
        "sound horizon",
    ]
    assert list(Summary.read(tmp_path).datasets["default"].patterns) == ["00", "01", "10", "11"]
