"""The marginal likelihoods of spectral sirens: GWTC-3's, and those kept from users' own files."""

import hashlib
import json
import logging
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from cobaya_sectors.blocks.siren_curve import CurveSpace
from cobaya_sectors.blocks.siren_population import Draws, Mergers
from cobaya_sectors.blocks.spectral_siren import Marginal
from cobaya_sectors.data.releases import summary_path
from cobaya_sectors.data.siren_injections import MASSES, Thresholds, read_injections
from cobaya_sectors.data.siren_samples import PRIORS, euclidean_over_prior, read_columns, real_event
from cobaya_sectors.errors import InputError
from cobaya_sectors.files.storage import reading, sha256_of, write_json
from cobaya_sectors.files.tables import read_table, refuse_misspelt
from cobaya_sectors.options import require_choice
from cobaya_sectors.physics.predictions import Predictions

SUMMARY = "spectral_sirens_gwtc3.json"
# It must rise with any change of the population, its priors, the curves' numbers or `terms`.
FORMAT = 2
LEAST_EVENTS, MOST_EVENTS = 10, 1000
# An event's samples are thinned to so many.
MOST_SAMPLES = 2000

_REQUIRED = {"samples": ("samples", "samples_file"), "prior": ("prior", "distance_prior")}
_OPTIONAL = {"name": ("name", "event", "id"), "label": ("label",)}
_SPACE = "nodes", "fiducial", "log_volume"
_ARRAYS = "centres", "coefficients", "members", "strain", "mass_fit"
# An event's median distance in Mpc, and its median secondary mass in the detector, lie within.
_DISTANCES, _SECONDARY = (30.0, 20_000.0), (3.0, 400.0)


def write_marginal(path: Path, marginal: Marginal) -> None:
    arrays = {key: getattr(marginal.space, key) for key in _SPACE}
    arrays |= {key: getattr(marginal, key) for key in _ARRAYS}
    arrays["members"] = arrays["members"].round(5)
    header = {"format": FORMAT, "digest": marginal.digest, "events": marginal.events}
    write_json(path, header | {key: values.tolist() for key, values in arrays.items()})


def read_marginal(path: Path) -> Marginal:
    with reading(path, "marginal likelihood", FORMAT, "Delete it.") as content:
        space = CurveSpace(*(np.array(content[key]) for key in _SPACE))
        arrays = {key: np.array(content[key]) for key in _ARRAYS}
        return Marginal(space, **arrays, events=tuple(content["events"]), digest=content["digest"])


@cache
def gwtc3() -> Marginal:
    return read_marginal(summary_path(SUMMARY))


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps([FORMAT, *parts]).encode()).hexdigest()


@dataclass(frozen=True)
class Event:
    name: str
    path: Path
    label: str
    prior: str


def listed_events(path: Path) -> list[Event]:
    table = read_table(path, _REQUIRED, _OPTIONAL, max_rows=MOST_EVENTS)
    refuse_misspelt(table.unread, [] if "label" in table else ["label"], str(path))
    if len(table) < LEAST_EVENTS:
        raise InputError(f"{path}: a population needs at least {LEAST_EVENTS} events.")
    events: list[Event] = []
    seen: dict[str, int] = {}
    cells = (table.text(key) for key in ("name", "samples", "label", "prior"))
    for row, (name, file, label, prior) in enumerate(zip(*cells, strict=True)):
        where, samples = table.where(row), path.parent / Path(file).expanduser()
        if not samples.is_file():
            raise InputError(f"{where}: there is no file {samples}.")
        require_choice(prior.lower(), PRIORS, f"{where}: prior")
        events.append(Event(name or samples.name, samples, label, prior.lower()))
        for key in filter(None, (name.upper(), real_event(events[-1].name), sha256_of(samples))):
            if seen.setdefault(key, row) != row:
                raise InputError(f"{where}: this event is in line {table.line(seen[key])} too.")
    return events


def read_mergers(
    events: list[Event], injections: Path, thresholds: Thresholds, fiducial: Predictions
) -> Mergers:
    found, covers = read_injections(injections, thresholds)
    kept = []
    for event in events:
        draws = _samples(event, fiducial)
        # The population must end where the injections do, or its selection is unknown.
        if (covered := covers(draws)).mean() < 0.5:
            raise InputError(
                f"{event.path}: most samples are heavier, lighter or farther than any found "
                f"injection in {injections.name}. Leave the event out, or give injections that "
                "reach it."
            )
        kept.append(Draws(*np.array(draws)[:, covered]))
    return Mergers(kept, found)


def _samples(event: Event, fiducial: Predictions) -> Draws:
    columns = read_columns(event.path, event.label, MASSES)
    m1, m2, distance, weight = (columns[key] for key in ("m1", "m2", "distance", "weight"))
    if not (np.isfinite(m1) & (m2 > 0) & (m1 >= m2)).all() or not weight.any():
        raise InputError(f"{event.path}: every sample needs mass_1 ≥ mass_2 > 0, and some weight.")
    for values, (low, high), unit in (distance, _DISTANCES, "Mpc"), (m2, _SECONDARY, "suns"):
        if not low < (median := np.median(values)) < high:
            raise InputError(
                f"{event.path}: a median of {median:.3g} {unit} is outside the {low:g} to "
                f"{high:g} of black-hole binaries. Check the units, or leave the event out."
            )
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weight))[:MOST_SAMPLES]
    prior = distance**2 / euclidean_over_prior(distance, event.prior, fiducial)
    return Draws(m1[rows], m2[rows], distance[rows], prior[rows] / weight[rows])


def own_marginal(
    table: Path, injections: Path, thresholds: Thresholds, fiducial: Predictions
) -> Marginal:
    """Return the marginal likelihood that is kept beside `table`, computing it the first time."""
    events = listed_events(table)
    rows = [(each.name, sha256_of(each.path), each.label, each.prior) for each in events]
    digest = digest_of(rows, sha256_of(injections), thresholds)
    path = table.with_name(f"{table.stem}.{digest[:12]}.marginal.json")
    if not path.exists():
        if not os.access(path.parent, os.W_OK):
            raise InputError(f"{table}: its folder must be writable, as the result is kept there.")
        # Slow to import, and needed once.
        from cobaya_sectors.blocks.siren_marginal import marginalised

        mergers = read_mergers(events, injections, thresholds, fiducial)
        names = tuple(each.name for each in events)
        logging.getLogger("SpectralSirens").warning(
            "Integrating over the population takes some minutes. It will be kept in %s.", path
        )
        write_marginal(path, marginalised(mergers, fiducial, names, digest, str(table)))
    return read_marginal(path)
