from cyclopts import App

from driftwise.cli.discovery import add_commands

command = App(help="Compute a paper's table, beside the published figures.")
add_commands(command, __name__, __path__)
