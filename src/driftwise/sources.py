"""The one answer to "has the code changed?", for machine code, live snapshots and finished sweeps alike."""

import hashlib
import re
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^(?:from|import) (driftwise[\w.]*)(?: import ([\w, ]+))?", re.MULTILINE)


@cache
def source_digest(*modules: str) -> str:
    """A digest of these modules of ours, and of all that they reach through imports at their top level."""
    reached, pending = set(modules), list(modules)
    while pending:
        new = _read(pending.pop())[1] - reached
        reached |= new
        pending += new
    return hashlib.sha256(b"".join(sorted(_read(module)[0] for module in reached))).hexdigest()


@cache
def _read(module: str) -> tuple[bytes, frozenset[str]]:
    """A module's digest and its imports. Nothing, for a name that is no module."""
    stem = _ROOT.joinpath(*module.split("."))
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    if not path.is_file():
        return b"", frozenset()
    source, imported = path.read_text("utf-8"), set()
    for parent, names in _IMPORT.findall(source):
        imported.add(parent)
        if _ROOT.joinpath(*parent.split(".")).is_dir():
            imported |= {f"{parent}.{name}" for name in re.findall(r"\w+", names)}
    return hashlib.sha256(source.encode()).digest(), frozenset(imported)
