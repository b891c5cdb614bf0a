"""Keeps a command from writing over its own input."""

import os
import re
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from pathlib import Path

from driftwise.errors import InputError

typed_arguments: ContextVar[Sequence[str]] = ContextVar("typed_arguments")


def check_outputs(inputs: Iterable[str | Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that is or would become an input, is another output, or has no folder."""
    taken = [Path(path).expanduser() for path in inputs if path]
    folders = [path for path in taken if path.is_dir()]
    taken += [file for folder in folders for file in folder.iterdir() if not _is_page(file)]
    for path in (each.expanduser() for each in outputs if each):
        if any(_same(path, other) for other in taken) or _mentions(path) > 1:
            raise InputError(
                f"{path} is already read or written by this command. Choose another file, so as not to overwrite it."
            )
        if not _is_page(path) and any(_same(path.parent, folder) for folder in folders):
            raise InputError(
                f"{path} is in the folder of prices, and would be read as prices next time. Write it elsewhere."
            )
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise InputError(f"Cannot write {path}: name a file in a folder that exists.")
        taken.append(path)


def _mentions(path: Path) -> int:
    """How many of the typed arguments name this file, alone or inside a spec: signals, targets, groups and the like."""
    parts = ({each.partition("=")[2], *re.split(r"[=,()+]", each), each} for each in typed_arguments.get(()))
    files = ([name for name in map(os.path.expanduser, names) if os.path.isfile(name)] for names in parts)  # noqa: PTH113
    return sum(any(_same(path, Path(name)) for name in names) for names in files)


def _is_page(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm")


def _same(first: Path, second: Path) -> bool:
    """Only the file system knows whether letter case matters."""
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()
