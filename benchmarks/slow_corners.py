"""The strategies that cost most on wide or long markets, beside another checkout, whose `src` folder you give.

As in `python benchmarks/slow_corners.py ../released/src`. Each side runs in a process of its own, after compiling.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

CASES = [
    ("anticor", (500, 250)),
    ("ons", (3000, 500)),
    ("mix", (3000, 500)),
    *((spec, name) for spec in ("bk", "bnn") for name in ("nyse-o", "nyse-n")),
]


def measure():
    import driftwise as dw

    def random_market(assets, periods):
        random = np.random.default_rng(0)
        common = random.normal(0.0003, 0.01, (periods, 1)) * random.uniform(0.5, 1.5, assets)
        own = random.standard_t(4, (periods, assets)) * random.uniform(0.005, 0.02, assets)
        return dw.load(np.exp(common + own), kind="relatives")

    for spec, data in CASES:
        market, times = dw.load(data) if isinstance(data, str) else random_market(*data), []
        dw.backtest(spec, random_market(10, 100))
        while sum(times) < 4:
            began = perf_counter()
            wealth = dw.backtest(spec, market).wealth
            times.append(perf_counter() - began)
        print(json.dumps([np.median(times), wealth]))


def measured_in(source):
    environment = os.environ | {"PYTHONPATH": str(source)}
    return map(
        json.loads,
        subprocess.check_output([sys.executable, __file__, "--here"], env=environment).splitlines(),
    )


if __name__ == "__main__" and sys.argv[1:] == ["--here"]:
    measure()
elif __name__ == "__main__":
    sides = measured_in(Path(__file__).parents[1] / "src"), measured_in(sys.argv[1])
    print(
        "| strategy | market | seconds | the other's | times faster | wealths differ by |\n|---|---|--:|--:|--:|--:|"
    )
    for (spec, data), (seconds, wealth), (theirs, their_wealth) in zip(CASES, *sides, strict=True):
        gap = abs(wealth / their_wealth - 1)
        print(f"| `{spec}` | {data} | {seconds:.2f} | {theirs:.2f} | {theirs / seconds:.1f} | {gap:.0e} |")
