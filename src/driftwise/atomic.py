"""Files that appear whole or not at all."""

import os
import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ABANDONED_SECONDS = 60  # a draft that has not grown for so long was left by a process that was killed


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if the block ends well. Links and permissions stay.

    The draft lies beside the file: on Windows, one from a temporary folder would keep that folder's privacy.
    """
    target = path.resolve()
    prefix = f".driftwise-{zlib.crc32(os.fsencode(target.name)):08x}-"
    for earlier in target.parent.glob(f"{prefix}*"):
        with suppress(OSError):
            if earlier.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                earlier.unlink()
    draft = target.with_name(f"{prefix}{secrets.token_hex(4)}{target.suffix}")
    draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    try:
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
