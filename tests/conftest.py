import json
from types import SimpleNamespace

import pytest

from driftwise.cli.app import main


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process: cli("list", "--json").json()."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, json=lambda: json.loads(out))

    return run
