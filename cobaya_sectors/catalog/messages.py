"""Progress, and Cobaya's errors and log, as the user of a catalog should see them."""

import logging
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

from cobaya.log import LoggedError
from cobaya.tools import resolve_packages_path

from cobaya_sectors.catalog.source import MAPPING, CatalogSource, absolute
from cobaya_sectors.data.releases import NotInstalled
from cobaya_sectors.errors import InputError
from cobaya_sectors.evidence.build import silenced, without_mpi
from cobaya_sectors.parallel import is_lead, ranks

T = TypeVar("T")

# Work that ends sooner says nothing. Later lines come less often, so that a log stays short.
QUIET_SECONDS = 5.0
_LONGEST_SILENCE_SECONDS = 600.0
# Cobaya's own advice lacks the folder, without which a first installation fails.
_STOCK_ADVICE = re.compile(r"(.*?)\s*To install it, run `(cobaya-install [^`]+)`\.?", re.DOTALL)
_subject = ContextVar("subject", default="")


@contextmanager
def naming(where: str) -> Iterator[None]:
    """Let bad input and progress name `where`, once.

    Cobaya's log would repeat itself for every element, and even logging makes it start MPI.
    """
    token = _subject.set(where)
    try:
        with silenced(logging.CRITICAL), without_mpi():
            yield
    except NotInstalled as error:
        raise (error if error.cause.startswith(where) else error.after(f"{where}:")) from None
    except (InputError, LoggedError) as error:
        message = str(error)
        if stock := _STOCK_ADVICE.fullmatch(message):
            command = tuple(stock[2].split())
            raise NotInstalled(f"{where}: {stock[1]}", command, resolve_packages_path()) from None
        raise InputError(message if message.startswith(where) else f"{where}: {message}") from None
    finally:
        _subject.reset(token)


@contextmanager
def advising_install(source: CatalogSource) -> Iterator[None]:
    """Where one thing is missing, give the command that gets all that the catalog needs."""
    try:
        yield
    except NotInstalled as error:
        command = error.command
        if source.where != MAPPING:
            flags = [word for word in command if word == "--upgrade"]
            command = ("cobaya-sectors", "install", source.where, *flags)
        path = absolute(source.content["packages_path"], source.folder) or error.packages_path
        raise replace(error, command=command, packages_path=path) from None


def tracked(results: Iterator[T], total: int, description: str, shown: bool) -> Iterator[T]:
    """Yield `results`, with a progress bar on a terminal, and otherwise a line now and then."""
    with _progress_of_evidences(shown):
        if not (shown and total and is_lead()):
            yield from results
        elif sys.stderr.isatty():
            yield from _with_bar(results, total, description)
        else:
            yield from _with_lines(results, total, description)


def tell(line: str) -> None:
    # One write, so that workers' lines do not mix. On a terminal it replaces the bar.
    erase = "\r\x1b[K" if sys.stderr.isatty() else ""
    sys.stderr.write(f"{erase}{line}\n")
    sys.stderr.flush()


class _NamedLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(": ".join(filter(None, [_subject.get(), record.getMessage()])))


@contextmanager
def _progress_of_evidences(shown: bool) -> Iterator[None]:
    """Show what a slow evidence logs, or hide it. Workers that are forked meanwhile do the same."""
    logger: Any = logging.getLogger("cobaya_sectors.progress")
    before = logger.handlers, logger.propagate, logger.isEnabledFor
    # No level would do: `silenced` overrides them all.
    logger.handlers, logger.propagate, logger.isEnabledFor = [_NamedLines()], False, lambda _: shown
    try:
        yield
    finally:
        logger.handlers, logger.propagate, logger.isEnabledFor = before


def _with_lines(results: Iterator[T], total: int, description: str) -> Iterator[T]:
    start, done, ended = time.monotonic(), 0, threading.Event()

    def count() -> float:
        elapsed = time.monotonic() - start
        finished = done + ranks.held_back()
        tell(f"{description}: {finished} of {total} after {timedelta(seconds=round(elapsed))}")
        return elapsed

    def keep_counting() -> None:
        pause = QUIET_SECONDS
        while not ended.wait(pause):
            pause = min(max(2 * QUIET_SECONDS, count() / 5), _LONGEST_SILENCE_SECONDS)

    # A thread, as one result may take hours. Workers are forked long before it first writes.
    (counter := threading.Thread(target=keep_counting, daemon=True)).start()
    try:
        for result in results:
            done += 1
            yield result
    finally:
        ended.set()
        counter.join()
    if time.monotonic() - start > QUIET_SECONDS:
        count()


def _with_bar(results: Iterator[T], total: int, description: str) -> Iterator[T]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    # No thread draws it and no stream is taken over: forked workers would inherit their locks.
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        yield from bar.track(results, total, description=description)
