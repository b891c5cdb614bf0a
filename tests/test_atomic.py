import os
import subprocess
import sys

import pytest

from driftwise.atomic import replacing

KILLED = """
import os, pathlib, sys
from driftwise.atomic import replacing
with replacing(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    os._exit(1)
"""


def test_a_killed_write_keeps_the_file_and_a_later_one_clears_its_draft(tmp_path):
    path = tmp_path / "weights.csv"
    path.write_text("old")
    subprocess.run([sys.executable, "-c", KILLED, path])
    (left,) = set(tmp_path.iterdir()) - {path}
    assert (path.read_text(), left.read_text()) == ("old", "half")
    os.utime(left, (0, 0))
    with replacing(path) as draft:
        draft.write_text("new")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["new"]


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
def test_a_new_file_is_as_open_as_any_and_a_private_one_is_never_open(tmp_path):
    plain, path = tmp_path / "plain", tmp_path / "new"
    plain.touch()
    with replacing(path) as draft:
        assert draft.parent == tmp_path  # on Windows it inherits that folder's permissions
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o400)
    with replacing(path) as draft:
        draft.write_text("secret")
        assert draft.stat().st_mode & 0o077 == 0
    assert path.stat().st_mode & 0o777 == 0o400
