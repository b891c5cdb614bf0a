from inspect import getdoc
from typing import Any

from driftwise.cli.options import Json
from driftwise.cli.output import print_json, print_table, print_text
from driftwise.parameters import parameters_of


def command(name: str | None = None, /, *, json: Json = False) -> None:
    """Show the strategies and the bundled datasets, or one strategy's parameters.

    Parameters
    ----------
    name
        A strategy.
    """
    from driftwise.reading.options import BUNDLED
    from driftwise.strategies import all_names

    strategies = [_describe(each) for each in ([name] if name else all_names())]
    if json:
        print_json({"strategies": strategies, "datasets": list(BUNDLED)})
    elif name:
        rows = [[key, *details.values()] for key, details in strategies[0]["parameters"].items()]
        print_table(["parameter", "default", "valid", "meaning"], rows, strategies[0]["summary"], text=4)
    else:
        rows = [
            [
                f"{each['name']} (hindsight)" if each["hindsight"] else each["name"],
                each["summary"],
                ", ".join(each["parameters"]),
            ]
            for each in strategies
        ]
        print_table(["strategy", "what it does", "parameters"], rows, text=3)
        print_text(f"Bundled datasets: {', '.join(BUNDLED)}.\nFor a strategy's defaults: driftwise list NAME")


def _describe(spec: str) -> dict[str, Any]:
    from driftwise.strategies import as_strategy

    strategy = as_strategy(spec)
    parameters = {
        key: {
            "default": each.write(each.checked(each.default, key)) if each.read else each.default,
            "valid": each.valid_values,
            "help": each.help,
        }
        for key, each in parameters_of(type(strategy)).items()
    }
    summary = (getdoc(strategy) or "").partition("\n")[0]
    return {
        "name": strategy.name,
        "hindsight": strategy.hindsight,
        "summary": summary,
        "parameters": parameters,
    }
