"""Finds commands, so that adding one is adding a module."""

import pkgutil
from collections.abc import Iterable
from importlib import import_module

from cyclopts import App


def add_commands(app: App, package: str, path: Iterable[str]) -> None:
    for module in pkgutil.iter_modules(path):
        app.command(import_module(f"{package}.{module.name}").command, name=module.name)
