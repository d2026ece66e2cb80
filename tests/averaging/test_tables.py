"""Tables as people save them, and the files of priors, weights and covariances."""

import numpy as np
import pytest
from averaging.catalogs import GEOMETRY, SECTORS, as_csv, bayes_factors, only, rows
from hypothesis import given, settings
from hypothesis import strategies as st

from cobaya_sectors import InputError, aggregate
from cobaya_sectors.averaging.covariance import EvidenceCovariance
from cobaya_sectors.averaging.sources import read_patterns

CLEAN = as_csv(rows())
STRIPPED = as_csv([row | {"pattern": int(row["pattern"])} for row in rows()])
# Unquoted, so that an ordinary YAML loader would take 010 for eight.
FLOW = [", ".join(f"{key}: {value}" for key, value in row.items()) for row in rows()]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_text(text, newline="")
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CLEAN),
        ("a.tsv", as_csv(rows(), "\t")),
        (
            "a.csv",
            "\ufeffMy evidences\r\n\r\n"
            + as_csv(rows(), ";").replace(".", ",").replace("\n", "\r\n"),
        ),
        ("a.txt", "# " + as_csv(rows(), " ").replace("lnZ_err", "logzerr").replace("lnZ", "LOGZ")),
        ("a.csv", as_csv([row | {"pattern": "'" + row["pattern"]} for row in rows(comment="ok")])),
        ("a.csv", as_csv(rows(dataset="", seed="", weight="", sampler=""))),
        ("a.yaml", "".join(f"- {{{entry}}}\n" for entry in FLOW)),
        ("a.yml", "sectors: [E, rd, SN]\nruns:\n" + "".join(f"- {{{entry}}}\n" for entry in FLOW)),
        ("a.yaml", "".join(entry[9:].replace(",", ": {", 1) + "}\n" for entry in FLOW)),
    ],
    ids=range(9),
)
def test_every_spelling_gives_the_same_summary(saved, name, text):
    found, clean = aggregate(saved(text, name)), aggregate(rows())
    assert {**found, "notes": []} == clean
    assert all(note.startswith(f"{name}: lnZ = ") for note in found["notes"])


def test_the_error_column_that_was_chosen_is_named(saved):
    summary = aggregate(saved(as_csv(rows(err=5)).replace("lnZ_err", "sigma_logZ")))
    assert summary["notes"] == ["table.csv: lnZ = lnZ, lnZ_err = sigma_logZ."]
    assert summary["datasets"] == aggregate(rows())["datasets"]


def test_patterns_that_a_spreadsheet_made_numbers(saved):
    with pytest.raises(InputError, match=r"line 2.*leading zeros, name the sectors"):
        aggregate(saved(STRIPPED))
    assert aggregate(saved(STRIPPED), sectors="E,rd,SN") == aggregate(rows())


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 7), st.sampled_from(["{}", "{}.0", None])), min_size=1))
def test_a_damaged_pattern_is_restored_or_refused(entries):
    true = [f"{number:03b}" for number, _ in entries]
    cells = [
        form.format(int(bits)) if form else bits
        for bits, (_, form) in zip(true, entries, strict=True)
    ]
    try:
        assert read_patterns(cells, SECTORS, str)[0] == true
    except InputError:
        assert any(form is None for _, form in entries)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("ruler,010", "ruler,8"), "line 4: the pattern '8'"),
        (CLEAN.replace("ruler,010", "ruler,10"), "line 4: the pattern 10 has 2 bits"),
        (CLEAN.replace("ruler,010", "ruler,"), "line 4: the pattern is missing"),
        (CLEAN.replace("889.467", "nan"), "line 2.*finite"),
        (CLEAN.replace("889.467", "-1e300"), "'baseline'.*not a usable evidence"),
        (CLEAN.replace("889.467,0.01", "889.467,-0.01"), "line 2: lnZ_err is negative"),
        (CLEAN.replace("889.467,0.01", "889.467,"), "line 2: lnZ_err is missing"),
        (CLEAN + "ruler,100,889,0.01\n", "line 14: the pattern of 'ruler' is '100', but '010'"),
        (CLEAN + "Ruler,010,889,0.01\n", "spelled 'Ruler', but 'ruler'"),
        (as_csv(rows(wieght=2)), "'wieght' meant to be 'weight'"),
        (as_csv(rows(seed=1.5)), "not a whole number"),
        (as_csv(rows(seed=1, weight=1) + rows(seed=2, weight=2)), "the weight of 'baseline'"),
        (as_csv(rows(dataset="x") + rows(dataset="")), "line 14: the dataset is missing"),
        (
            as_csv(rows(dataset="x") + rows(dataset="y")[1:]),
            "'y' has no finished run of 'baseline'",
        ),
    ],
    ids=range(14),
)
def test_bad_tables(saved, text, message):
    with pytest.raises(InputError, match=message):
        aggregate(saved(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("just words", "expected a list of runs"),
        ("sectors: {E: [cpl]}\ndatasets: {union3: Union3}", "looks like a catalog"),
        ("- a\n- b", "entry 1: expected a mapping"),
        ("runs: []", "no entries"),
        ("runs: []\nsector: [E]", "Did you mean 'sectors'"),
        ("- {element: a, pattern: 0, lnZ: [1, 2], lnZ_err: 1}", "lnZ must be one value"),
        ("- {element: a, pattern: 0, lnZ: 1, lnZ_err: 1, wieght: 2}", "meant to be 'weight'"),
    ],
)
def test_bad_yaml(saved, text, message):
    with pytest.raises(InputError, match=message):
        aggregate(saved(text, "a.yaml"))


def test_any_sector_names_and_no_models_guessed_from_free_names():
    table = [row | {"element": f"run {k}"} for k, row in enumerate(rows())]
    summary = aggregate(table, sectors=["salt", "pepper", "oil"])
    assert bayes_factors(summary) == bayes_factors(aggregate(rows()))
    assert only(summary)["sectors"]["oil"]["models"] == {}
    assert "salt,oil" in only(summary)["pairs"]


def test_priors_and_weights_from_files(saved):
    prior = {"000": 0.4, "010": 0.3, "001": 0.2, "100": 0.1}
    expected = aggregate(rows(), pattern_prior=prior, weights={"low_z": 3})
    assert only(expected)["elements"]["low_z"]["prior"] == pytest.approx(0.15)
    as_yaml = saved("".join(f"{bits}: {p}\n" for bits, p in prior.items()), "prior.yaml")
    as_table = saved(as_csv([{"pattern": k, "prior": p} for k, p in prior.items()]), "prior.csv")
    weights = saved("element,weight\nlow_z,3\n", "weights.csv")
    assert aggregate(rows(), pattern_prior=as_yaml, weights=weights) == expected
    column = [row | {"weight": 3 if row["element"] == "low_z" else None} for row in rows()]
    assert aggregate(column, pattern_prior=as_table) == expected


def test_covariance_files(saved, tmp_path):
    factors = np.random.default_rng(2).normal(0, 0.05, (12, 12))
    matrix, names = factors @ factors.T, list(GEOMETRY)
    expected = only(aggregate(rows(), covariance=EvidenceCovariance(names, matrix)))
    np.save(tmp_path / "bare.npy", matrix)
    np.savetxt(tmp_path / "bare.txt", matrix)
    np.savetxt(tmp_path / "headed.txt", matrix[::-1, ::-1], header=" ".join(names[::-1]))
    labelled = [
        {"": f"default/{row}"} | {f"default/{names[j]}": matrix[i, j] for j in range(11, -1, -1)}
        for i, row in enumerate(names)
    ]
    saved(as_csv(labelled), "labelled.csv")
    for name in ("bare.npy", "bare.txt", "headed.txt", "labelled.csv"):
        found = only(aggregate(rows(), covariance=tmp_path / name))["sectors"]["SN"]
        assert found["lnB_err"] == pytest.approx(expected["sectors"]["SN"]["lnB_err"])
    with pytest.raises(InputError, match="Did you mean 'low_z'"):
        aggregate(rows(), covariance=saved("ruler,baseline,low_zz\n1,0,0\n0,1,0\n0,0,1\n"))
    with pytest.raises(InputError, match="12 × 12"):
        aggregate(rows(), covariance=saved("1 0\n0 1\n"))


def test_a_models_name_shows_that_one_bit_has_lost_its_zeros():
    def table(model):
        evidence = {"lnZ": -1, "lnZ_err": 0.1}
        return [
            {"element": name, "pattern": k, **evidence} for k, name in enumerate(["base", model])
        ]

    with pytest.raises(InputError, match="entry 2: low_z is a model of SN, but"):
        aggregate(table("low_z"))
    assert aggregate(table("low_z"), sectors="SN")["sectors"] == ["SN"]
    assert aggregate(table("cpl"))["sectors"] == ["E"]
