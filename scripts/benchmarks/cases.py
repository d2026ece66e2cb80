"""What is timed, and the targets as fractions of T."""

from dataclasses import dataclass, replace

# The likelihood calls that PolyChord made for one ΛCDM evidence, at Cobaya's default settings.
STOCK_CALLS = 34_823


@dataclass(frozen=True)
class Case:
    name: str
    command: str
    target: float | None = None
    # Saved as catalog.yaml.
    catalog: str = ""
    # Untimed commands that prepare the folder.
    before: tuple[str, ...] = ()
    # The command prints the seconds of its own inner loop, on one core.
    warm: bool = False
    large: bool = False
    # A yardstick of its own, in place of T.
    against: "Case | None" = None


def _call(module: str, call: str) -> str:
    return f'python -c "from benchmarks import {module}; print({module}.{call})"'


def _python(call: str) -> str:
    return f'python -c "import cobaya_sectors; cobaya_sectors.{call}"'


def _warm(name: str, call: str, target: float | None = None, large: bool = False) -> Case:
    return Case(name, _call("warm", call), target, warm=True, large=large)


_RUN = "cobaya-sectors run -o out"
_OWN = f"{_RUN} catalog.yaml --no-report"
_BASE = "base: compressed\n"
_PANTHEON = "datasets: {pantheon_plus: PantheonPlus}\n"
_LOOSE = "sampler: {Evidence: {precision: 0.03}}\nseeds: [1]\n"
_MOCKS = "cobaya-sectors calibrate catalog.yaml -o out --mocks"
_HARD = """base: compressed
datasets: {sn: {Union3: , Constraints: {mean: {H0: 72.5}, error: {H0: 1.1}}}}
sectors:
  E:
"""
_STEP = (
    _HARD
    + """    step:
      sector: E
      params: {a: [-0.4, 0.4], z_t: [0.001, 2]}
      rho_de: "lambda z, a, z_t: 1 + a / (1 + (z / z_t)**3)"
"""
)
_WAVES = (
    _HARD
    + """    waves:
      sector: E
      params: {a: [0, 0.25], k: [2, 50], phase: [0, 6.283]}
      rho_de: "lambda z, a, k, phase: 1 + a * np.cos(k * np.log1p(z) + phase) * np.exp(-z * z)"
"""
)
_THIN_SHEET = _BASE + "sectors: {E: [cpl]}\nlikelihood: {}\ndatasets: {cmb: CompressedCMB}\n"


def _copies(model: str) -> str:
    return ", ".join(f"{model}{k}: {{class: {model}, sigma: {0.5 + k / 4}}}" for k in range(9))


_THOUSAND_ELEMENTS = (
    f"{_BASE}sectors: {{E: {{{_copies('w_modes')}}}, rd: {{{_copies('ruler')}}}, "
    f"SN: {{{_copies('low_z')}}}}}\nseeds: [1]\n{_PANTHEON}"
)

_THIRTY_SAMPLES = "sectors: {E: cpl}\ndatasets:\n" + "".join(
    f"  above_{k}: {{PantheonPlus: {{z_min: {k / 1000}}}}}\n" for k in range(11, 41)
)

YARDSTICK = _warm("T", "stock_evidence()")
CASES = (
    _warm("One 7-dimensional evidence, σ ≤ 0.01", "evidence('w_modes+ruler')", 10_000),
    _warm("One `cpl` evidence, σ ≤ 0.01", "evidence('cpl')"),
    _warm("One 11-dimensional evidence on spectra, σ ≤ 0.02", "spectra_evidence()", 3000),
    _warm("One ΛCDM point through Cobaya's `Model`", "point('baseline')", 25 * STOCK_CALLS),
    _warm("One 7-dimensional point, likewise", "point('w_modes+ruler')", 25 * STOCK_CALLS),
    replace(
        _warm("One ΛCDM point on spectra, likewise", "spectra_point()", 500),
        against=_warm("S", "stock_spectra_point()"),
    ),
    Case("`--help`", "cobaya-sectors --help"),
    Case("`run --no-report`: 270 evidences", f"{_RUN} --no-report", 20),
    Case("`run --no-report` on one core", f"{_RUN} --no-report -j 1"),
    Case("`run`, with range and report", _RUN, 10),
    Case("`cobaya_sectors.run()` in Python", _python("run()"), 20),
    Case("`run compressed --no-report`: 108 evidences", f"{_RUN} compressed --no-report", 130),
    _warm("The default's 30 elements on one compilation, σ ≤ 0.05", "families()"),
    *(
        Case(
            f"`cobaya-run evidence.yaml`, `engine: {engine}`",
            "cobaya-run evidence.yaml",
            before=(_call("inputs", f"cobaya_input('{engine}')"),),
        )
        for engine in ("builtin", "camb", "classy")
    ),
    Case("`run cmb --no-report`: 108 evidences", f"{_RUN} cmb --no-report"),
    Case("`run extended --no-report`: 405 evidences", f"{_RUN} extended --no-report"),
    Case("`run planck --no-report`", f"{_RUN} planck --no-report", 2),
    Case("`run act --no-report`", f"{_RUN} act --no-report"),
    Case("`run growth --no-report`", f"{_RUN} growth --no-report"),
    Case("`run full`", f"{_RUN} full", 1),
    Case("`run rivals`: 1,062 evidences", f"{_RUN} rivals", 2),
    Case("`run` on CAMB: 12 evidences", _OWN, catalog=f"{_BASE}engine: camb\n{_PANTHEON}{_LOOSE}"),
    Case(
        "`run` on CLASS: 4 evidences",
        _OWN,
        catalog=f"{_BASE}engine: classy\nsectors: {{E: cpl, rd: ruler}}\n{_PANTHEON}{_LOOSE}",
    ),
    Case("`run`: a step at a free redshift, three seeds", _OWN, 20, _STEP),
    Case("`run`: waves of a free frequency, three seeds", _OWN, 20, _WAVES),
    Case("`run`: `cpl` on the CMB alone, three seeds", _OWN, 20, _THIN_SHEET),
    _warm("A 10-dimensional funnel, one seed", "hard('funnel')", 20),
    _warm("A 60-dimensional Gaussian, one seed", "hard('gaussian_60')", 20),
    Case("`report`", "cobaya-sectors report out", before=(_RUN,)),
    Case("`table`", "cobaya-sectors table out", 100, before=(f"{_RUN} --no-report",)),
    Case(
        "`cobaya_sectors.load().table()` in Python",
        "python -c \"import cobaya_sectors as c; print(c.load('out').table())\"",
        100,
        before=(f"{_RUN} --no-report",),
    ),
    Case("`profile`: wa on four data sets", "cobaya-sectors profile desi_dr2 cpl wa -o out", 30),
    Case(
        "`cobaya_sectors.profile()` in Python, likewise",
        _python("profile('desi_dr2', 'cpl', 'wa')"),
        30,
    ),
    Case("`profile`: fde_zc of `ede`", "cobaya-sectors profile rivals ede fde_zc -o out", 30),
    Case("`grid`", "cobaya-sectors grid geometry -o out"),
    Case("`status`", "cobaya-sectors status out", before=(f"{_RUN} --no-report",)),
    Case("`tension`: the default's 30 elements", "cobaya-sectors tension -o out", 1),
    Case("`tension`: one element", "cobaya-sectors tension -o out --element w_modes", 30),
    Case(
        "`cobaya_sectors.tension()`: one element",
        _python("tension(element='w_modes')"),
        30,
    ),
    Case("`check`", "cobaya-sectors check -o out", 3),
    Case(
        "`calibrate`: 1,000 mocks of the default on one compilation", f"{_MOCKS} 1000", 1, _PANTHEON
    ),
    Case(
        "`calibrate`: 1,000 mocks from the prior of `compressed`",
        f"{_MOCKS} 1000 --kinds prior",
        4,
        _BASE + _PANTHEON,
    ),
    Case(
        "`aggregate`: 10,000 records",
        "cobaya-sectors aggregate records",
        100,
        before=(_call("records", "run_folder(10_000)"),),
    ),
    Case(
        "`cobaya_sectors.aggregate()` in Python, likewise",
        _python("aggregate('records')"),
        100,
        before=(_call("records", "run_folder(10_000)"),),
    ),
    Case(
        "`aggregate`: a table of 10,000 rows",
        "cobaya-sectors aggregate table.csv -o out",
        100,
        before=(_call("records", "table(10_000)"),),
    ),
    Case(
        "`aggregate`: 100,000 records",
        "cobaya-sectors aggregate records",
        6,
        before=(_call("records", "run_folder(100_000)"),),
        large=True,
    ),
    Case(
        "`table`: 1,000 elements",
        "cobaya-sectors table out",
        catalog=_THOUSAND_ELEMENTS,
        before=(_OWN,),
        large=True,
    ),
    *(
        Case(f"{work}: one element on 30 data sets", command, catalog=_THIRTY_SAMPLES, large=True)
        for work, command in {
            "`tension`": "cobaya-sectors tension catalog.yaml -o out --element cpl",
            "`cobaya_sectors.tension()`": _python("tension('catalog.yaml', element='cpl')"),
            "`profile`": "cobaya-sectors profile catalog.yaml cpl wa -o out",
            "`cobaya_sectors.profile()`": _python("profile('catalog.yaml', 'cpl', 'wa')"),
        }.items()
    ),
    Case("`run`: 1,000 elements", _OWN, catalog=_THOUSAND_ELEMENTS, large=True),
    Case(
        "`run`: 20,000 supernovae, 36 evidences",
        _OWN,
        catalog=_BASE + "datasets: {mock: {Supernovae: {data_file: supernovae.csv}}}",
        before=(_call("inputs", "supernovae(20_000)"),),
        large=True,
    ),
    Case(
        "`run`: 20,000 supernovae with a matrix of systematics",
        _OWN,
        catalog=_BASE + "datasets: {mock: {Supernovae: "
        "{data_file: supernovae.csv, covariance_file: covariance.npy, systematics_only: true}}}",
        before=(_call("inputs", "supernovae(20_000, matrix=True)"),),
        large=True,
    ),
    Case(
        "`run`: 10,000 sirens, 12 evidences",
        _OWN,
        catalog=_BASE + "sectors: {E: w_modes, GW: friction_modes}\n"
        "datasets: {mock: {Sirens: {data_file: sirens.csv, mock: true}}}",
        before=(_call("inputs", "sirens(10_000)"),),
        large=True,
    ),
    Case(
        "`calibrate`: 10,000 mocks from the prior of `compressed`",
        f"{_MOCKS} 10000 --kinds prior",
        catalog=_BASE + _PANTHEON,
        large=True,
    ),
    _warm("Peer: nautilus on our likelihood", "peer('w_modes+ruler', 'nautilus')", large=True),
    _warm("Peer: dynesty on our likelihood", "peer('w_modes+ruler', 'dynesty')", large=True),
)
