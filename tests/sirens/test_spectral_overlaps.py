"""Users' black-hole binaries: events that are listed twice, and samples beyond the injections."""

from dataclasses import replace

import numpy as np
import pytest
import spectral_siren_tools as plain
from cobaya_sectors.likelihoods import SpectralSirens

from cobaya_sectors.blocks import siren_marginal
from cobaya_sectors.data.siren_injections import Thresholds
from cobaya_sectors.data.spectral_siren import gwtc3, listed_events, read_mergers
from cobaya_sectors.errors import InputError
from cobaya_sectors.sectors.baseline import at_fiducial, cosmology

RELEASED = "IGWN-GWTC2p1-v2-GW190521_030229_PEDataRelease_mixed_{}.h5"


@pytest.fixture(scope="module")
def events():
    return plain.mock_events(12, 300, 1.0, np.random.default_rng(1))


def injections(folder, least_mass=0):
    rows, found = plain.mock_injections(40_000, np.random.default_rng(2))
    kept, path = rows[:, found & (rows[1] > least_mass)], folder / "found.csv"
    np.savetxt(path, kept.T, delimiter=",", header="m1_det,m2_det,d_L,p_draw")
    return path


def name_as_released(table, row, kind):
    """Give a row of the table no name, and its file the name that it has in the release."""
    (table.parent / f"{row}.h5").rename(table.parent / RELEASED.format(kind))
    table.write_text(table.read_text().replace(f"mock{row},{row}.h5", f",{RELEASED.format(kind)}"))


def test_events_are_known_by_the_names_of_their_released_files(events, tmp_path, monkeypatch):
    table = plain.write_events(tmp_path, events)
    name_as_released(table, 0, "nocosmo")
    monkeypatch.setattr(siren_marginal, "marginalised", lambda *a: replace(gwtc3(), events=a[2]))
    own = SpectralSirens({"events_file": table, "injections_file": injections(tmp_path)})
    assert "GW190521" in own.observations().keys() & SpectralSirens({}).observations().keys()

    name_as_released(table, 1, "cosmo")
    with pytest.raises(InputError, match="in line 2 too"):
        listed_events(table)


def test_the_population_ends_where_the_injections_do_at_low_masses_too(events, tmp_path):
    least = min(np.quantile(each[1], 0.2) for each in events)
    listed, fiducial = listed_events(plain.write_events(tmp_path, events)), at_fiducial()
    path = injections(tmp_path, least)
    mergers = read_mergers(listed, path, Thresholds(1.0, 10.0), cosmology((), fiducial))
    assert min(each.m2.min() for each in mergers.events) > least
