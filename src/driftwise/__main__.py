from driftwise.cli.app import run

run()
