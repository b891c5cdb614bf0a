"""Keeps a command from writing over its own input."""

from collections.abc import Iterable
from pathlib import Path

from driftwise.errors import InputError


def check_outputs(inputs: Iterable[str | Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that is also an input or another output, or that has no folder."""
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(
                f"{path} is already read or written by this command. Choose another file to write to."
            )
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise InputError(f"Cannot write {path}: name a file in a folder that exists.")
        taken.add(path.resolve())
