"""A finished run is reused only while its model still gives its ln L."""

import json
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from cobaya_sectors import InputError, __version__, aggregate
from cobaya_sectors.catalog.run import Study, run
from cobaya_sectors.checks.diagnostics import diagnose_folder
from cobaya_sectors.evidence.checkpoint import still_gives
from cobaya_sectors.physics.cmb.emulator import fitted_emulator

SMALL = {
    "base": "compressed",
    "sectors": {"rd": "ruler"},
    "seeds": [1],
    "sampler": {"Evidence": {"precision": 0.05}},
}
LOCAL_H0 = """
from pathlib import Path
from cobaya.likelihood import Likelihood

class Local(Likelihood):
    params = {"H0": None}

    def batch_logp(self, H0):
        return -0.5 * (H0 - float(Path(__file__).with_suffix(".txt").read_text())) ** 2

    def logp(self, H0, **_):
        return self.batch_logp(H0)
"""


def test_a_file_that_no_hash_sees(tmp_path):
    (tmp_path / "local_h0.py").write_text(LOCAL_H0)
    (tmp_path / "local_h0.txt").write_text("73")
    catalog = SMALL | {"datasets": {"local": {"local_h0.Local": {"python_path": str(tmp_path)}}}}
    assert dict(run(catalog, tmp_path / "out")) == dict(run(catalog, tmp_path / "out"))
    (tmp_path / "local_h0.txt").write_text("72")
    with pytest.raises(InputError, match="comes from other inputs or data"):
        run(catalog, tmp_path / "out")


@pytest.mark.parametrize("version", ["0.1.0", __version__])
def test_only_another_version_may_have_had_another_fit_of_an_emulator(tmp_path, version):
    catalog = SMALL | {
        "datasets": {"growth": "Growth"},
        "likelihood": {"DESIBAO": None, "CompressedCMB": {"primordial": True}},
    }
    run(catalog, tmp_path)
    root = tmp_path / "runs/growth/baseline/seed1"
    record = json.loads((path := root.with_suffix(".record.json")).read_text())
    record["max_lnL"] += 0.05
    path.write_text(json.dumps(record).replace(f'"{__version__}"', f'"{version}"'))
    header = (path := root.with_suffix(".1.txt")).read_text().partition("\n")[0][2:]
    table = np.loadtxt(path)
    table[:, header.split().index("chi2")] -= 0.1
    np.savetxt(path, table, header=header)
    path = root.with_suffix(".updated.yaml")
    path.write_text(path.read_text().replace(__version__, version))
    for again in (lambda: run(catalog, tmp_path), lambda: diagnose_folder(tmp_path, workers=1)):
        with pytest.raises(InputError, match="code") if version == __version__ else nullcontext():
            again()


@pytest.mark.parametrize(
    ("version", "shift", "kept"),
    [("0.2.0", 0.005, True), ("0.2.0", 0.05, False), (__version__, 0.005, False)],
)
def test_only_an_earlier_version_may_have_had_another_recombination_fit(version, shift, kept):
    study = Study.check(SMALL | {"datasets": None}, workers=1)
    job = study.job(*study.pairs[0])
    done = job.run(1, None)
    moved = replace(done, max_lnL=done.max_lnL + shift, versions={"cobaya_sectors": version})
    assert still_gives(job.model, moved) == kept


def test_runs_on_another_cmb_emulator_open_but_are_not_mixed_with_ours(tmp_path):
    catalog = SMALL | {"datasets": {"planck": "Planck2018"}, "likelihood": "DESIBAO"}
    run(catalog, tmp_path, workers=1)
    ours = f"CMB emulator {fitted_emulator().label}"

    def relabelled(element):
        path = tmp_path / f"runs/planck/{element}/seed1.record.json"
        path.write_text(path.read_text().replace(ours, "CMB emulator 0123abcd"))
        return json.dumps(dict(aggregate(tmp_path)))

    assert "(the CMB emulator)" in relabelled("ruler")
    assert "(the CMB emulator)" not in relabelled("baseline")
    with pytest.raises(InputError, match="other code"):
        run(catalog, tmp_path, workers=1)
