"""The first run of a command, with nothing compiled, beside the second.

Give the `src` folder of another checkout to time it too, as in `python benchmarks/first_run.py ../released/src`.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

COMMANDS = ("backtest djia -s olmar", "compare djia")


def first_and_second(command, source):
    seconds = []
    with TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(source)}
        for _ in range(2):
            began = perf_counter()
            arguments = [sys.executable, "-m", "driftwise", *command.split()]
            subprocess.run(arguments, env=environment, check=True, capture_output=True)
            seconds.append(perf_counter() - began)
    return seconds


def main():
    print("| command | code | first run, s | second, s | first over ours |\n|---|---|--:|--:|--:|")
    for command in COMMANDS:
        ours, second = first_and_second(command, Path(__file__).parents[1] / "src")
        print(f"| `{command}` | this | {ours:.1f} | {second:.1f} | 1 |", flush=True)
        for source in sys.argv[1:]:
            first, second = first_and_second(command, source)
            print(f"| `{command}` | {source} | {first:.1f} | {second:.1f} | {first / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
