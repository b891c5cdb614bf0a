"""Compiled code on disk. A file is named after all that went into it, so it is never stale and never rewritten."""

import hashlib
import logging
import os
import pickle
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from driftwise.atomic import replacing

DAY = 86_400
UNUSED_DAYS = 30  # after which a file is deleted
_CHECKSUM = hashlib.sha256().digest_size


def load(key: str) -> Any:
    """What was saved under `key`, or None if that is missing, damaged or another key's."""
    path = _path(key)
    try:
        content = path.read_bytes()
    except OSError:
        return None
    if _checksum(key, content[_CHECKSUM:]) != content[:_CHECKSUM]:
        return None
    with suppress(OSError):  # the cache may be read-only
        if path.stat().st_mtime < time.time() - DAY:
            path.touch()
    return pickle.loads(content[_CHECKSUM:])


def save(key: str, value: object) -> None:
    path, content = _path(key), pickle.dumps(value)
    try:
        _prune(_folder())
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(_checksum(key, content) + content)
    except OSError:
        if load(key) is None:  # Windows cannot replace a file that another process has saved and is reading
            _warn(_folder())


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir()) / "driftwise" / "compiled"


def _path(key: str) -> Path:
    name = hashlib.sha256(key.encode()).hexdigest()
    return _folder() / name[:2] / name[2:32]


@cache
def _prune(folder: Path) -> None:
    for path in folder.glob("*/*"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - UNUSED_DAYS * DAY:
                path.unlink()


@cache
def _warn(folder: Path) -> None:
    logging.getLogger("driftwise").warning("Cannot write to %s; set NUMBA_CACHE_DIR to compile once.", folder)
