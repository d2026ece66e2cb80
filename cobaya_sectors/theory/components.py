"""Our components' defaults and data releases, as Cobaya's input and installer ask for them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from cobaya.component import ComponentNotFoundError, HasDefaults, get_component_class
from cobaya.log import get_logger

from cobaya_sectors.data.releases import Release, locate
from cobaya_sectors.errors import InputError
from cobaya_sectors.theory._cobaya import input_being_updated, options_being_installed

SOURCE_VARIABLE = "COBAYA_SECTORS_INSTALL_FROM"
_READ: dict[type, dict[str, Any]] = {}
_METHODS: dict[type, dict[str, Any]] = {}


class CachedDefaults(HasDefaults):
    """This mixin reads the YAML once, since a catalog builds dozens of models.

    Defaults that depend on the user's options belong in `get_modified_defaults`.
    """

    @classmethod
    def get_defaults(cls, return_yaml: bool = False, *args: Any, **kwargs: Any) -> Any:
        # Users' subclasses may compute their defaults from their options.
        if return_yaml or not cls.__module__.startswith("cobaya_sectors."):
            return super().get_defaults(return_yaml, *args, **kwargs)
        if cls not in _READ:
            _READ[cls] = super().get_defaults()
        return deepcopy(_READ[cls])

    def get_can_provide_methods(self) -> dict[str, Any]:
        """Cobaya would inspect every attribute of the class each time."""
        if (kind := type(self)) not in _METHODS:
            _METHODS[kind] = super().get_can_provide_methods()
        return dict(_METHODS[kind])


def unless_declared(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return default parameters, less those that another package declares otherwise.

    Cobaya refuses two defaults that differ, even where one is only `params = {"H0": None}`.
    """
    others = [*_declared_in("likelihood"), *_declared_in("theory")]
    return {
        name: entry
        for name, entry in params.items()
        if all(each.get(name, entry) == entry for each in others)
    }


def _declared_in(section: str) -> Iterator[Mapping[str, Any]]:
    blocks = input_being_updated().get(section) or {}
    for name, block in blocks.items():
        options = block if isinstance(block, dict) else {"external": block}
        kind: Any = options.get("external")
        if not kind and not str(options.get("class") or name).startswith("cobaya_sectors."):
            # Cobaya reports that itself.
            with suppress(ComponentNotFoundError):
                path = options.get("python_path")
                kind = get_component_class(name, section, path, options.get("class"))
        if isinstance(kind, type) and hasattr(kind, "get_defaults"):
            yield (kind.get_defaults(input_options=options) | options).get("params") or {}


class InstallsRelease(HasDefaults):
    """This mixin lets `cobaya-install` fetch a pinned release. Subclasses write `release_for`.

    Unlike Cobaya's InstallableLikelihood it checks nothing at construction, so a likelihood that
    uses its built-in summary needs no packages path.
    """

    # A folder that holds the release's files, to be read in place of the installed ones.
    path: str | None = None
    # For cobaya-install: a folder, an archive or a mirror's address in place of GitHub.
    install_from: str | None = None

    @classmethod
    def release_for(cls, options: Mapping[str, Any]) -> Release:
        """Return the release that these options select. They include the class's defaults."""
        raise NotImplementedError

    @classmethod
    def releases_for(cls, options: Mapping[str, Any]) -> list[Release]:
        """Return all that is to be installed, for a likelihood that reads several."""
        return [cls.release_for(options)]

    def release_files(self, roles: Iterable[str] | None = None) -> dict[str, Path]:
        """Return the checked files by role, or raise an error that says how to get them."""
        options = vars(self)
        return locate(self.release_for(options), options["packages_path"], self.path, roles)

    @classmethod
    def is_installed(cls, path: str | None = None, data: bool = True, **_: Any) -> bool:
        """Answer Cobaya's check, in which `path` is the packages path."""
        if data:
            options = cls._install_options()
            try:
                for release in cls.releases_for(options):
                    locate(release, path, options["path"])
            except InputError:
                return False
        return True

    @classmethod
    def install(cls, path: str, data: bool = True, **_: Any) -> bool:
        """`force` is ignored: a file is either the pinned one already, or is replaced."""
        from cobaya_sectors.data.install import install_release

        if not data:
            return True
        log = get_logger(cls.__name__)
        options = cls._install_options()
        source = options["install_from"] or os.environ.get(SOURCE_VARIABLE)
        try:
            for release in cls.releases_for(options):
                if options["path"] is None:
                    install_release(release, path, str(source) if source else None, log.info)
                else:
                    locate(release, path, options["path"])
        except InputError as error:
            log.error(str(error))
            return False
        return True

    @classmethod
    def _install_options(cls) -> dict[str, Any]:
        """Return the defaults, updated with this component's block in the input being installed."""
        given = options_being_installed()
        return {**cls.get_defaults(input_options=given), **given}
