"""Files that appear whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if the block ends well. Links and permissions stay."""
    target = path.resolve()
    with TemporaryDirectory(dir=target.parent, prefix=".driftwise-") as folder:
        draft = Path(folder) / target.name
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
