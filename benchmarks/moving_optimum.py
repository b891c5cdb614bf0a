"""The optimiser beside its rivals on objectives that move, and `tuned` beside the setting that it starts from.

The rivals' regrets take about half an hour a seed, so they are kept in the folder `--cache`.
"""

import argparse
import json
import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path
from time import perf_counter

import numpy as np
from moving_problems import PROBLEMS, SEEN, STEPS, UNSEEN
from moving_rivals import DESIGN, Tpe, Wdbo, WindowedBotorch
from scipy.stats import gmean

import driftwise as dw
from driftwise.bayesopt import Box, Optimizer

RIVALS = {"W-DBO": Wdbo, "TPE": Tpe, "BoTorch": WindowedBotorch}


def ours(dimensions, seed):
    return Optimizer(Box(np.zeros(dimensions), 1), seed=seed)


def run(make, problem, seed, steps=STEPS):
    """The regret of each step, and the seconds that the optimiser took over it."""
    optimizer, noise, regrets, seconds = (
        make(problem.dimensions, seed),
        np.random.default_rng([seed, 1]),
        [],
        [],
    )
    for step in range(steps):
        start = perf_counter()
        point = optimizer.ask(step / STEPS)
        asked = perf_counter()
        value, regret = problem.evaluate(point, step, noise)
        evaluated = perf_counter()
        optimizer.tell(point, value, step / STEPS)
        seconds.append(asked - start + perf_counter() - evaluated)
        regrets.append(float(regret))
    return regrets, seconds


def cached_regrets(rival, name, seed, folder):
    file = folder / f"{rival.__name__} {name} {seed}.json"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(run(rival, PROBLEMS[name], seed)[0]))
    return json.loads(file.read_text())


def print_regrets(options):
    """The last column leaves out the steps in which the rivals draw random points."""
    print(f"| objective | driftwise | {' | '.join(RIVALS)} | ratio | after step {DESIGN} |")
    print("|---" + "|--:" * 6 + "|")
    ratios = {}
    groups = {"seen": SEEN, "unseen": UNSEEN, "all": PROBLEMS}
    for name, problem in groups[options.objectives].items():
        own = np.mean([run(ours, problem, seed)[0] for seed in range(5)], axis=0)
        rivals = np.mean(
            [
                [cached_regrets(rival, name, seed, options.cache) for rival in RIVALS.values()]
                for seed in range(options.seeds)
            ],
            axis=0,
        )
        ratios[name] = [own[first:].mean() / rivals[:, first:].mean(axis=1).min() for first in (0, DESIGN)]
        cells = [f"{each.mean():.3g}" for each in (own, *rivals)] + [f"{each:.2f}" for each in ratios[name]]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for title, names in groups.items():
        if names.keys() <= ratios.keys():
            print(f"Geometric means, {title}: {gmean([ratios[name] for name in names]).round(2)}")


def print_speed(options):
    """Steps 10 to 40, after both models have begun and our code has been compiled."""
    own, rival = (np.median(run(make, SEEN["circling peak"], 0, 40)[1][10:]) for make in (ours, Wdbo))
    print(f"A step: driftwise {1000 * own:.1f} ms, W-DBO {1000 * rival:.0f} ms, ratio {rival / own:.0f}")


def print_tuned(options):
    """Wealth over the given setting's, and in brackets that of the tuned part alone: medians over seeds."""
    olmar = dw.Tuned("olmar", {"window": (2, 30), "epsilon": (1, 100)})
    print_gains([olmar], ("djia", "msci", "sp500", "tse", "nyse-o", "nyse-n"), range(3))
    # The rule for leaving the given setting was fixed before it met these.
    others = map(dw.Tuned, ("olmar-e", "rmr", "cwmr", "ons"))
    print_gains(others, ("us-stocks", "etfs", *options.panels), range(1))


def print_gains(strategies, datasets, seeds):
    print(f"| strategy | fee | {' | '.join(datasets)} |\n|---" + "|--:" * (1 + len(datasets)) + "|")
    gains = []
    for tuned, fee in product(strategies, (0, 0.001)):
        for market in map(dw.load, datasets):
            given, pairs = dw.backtest(tuned.strategy, market, fee=fee).wealth, []
            for seed in seeds:
                result = dw.backtest(replace(tuned, seed=seed), market, fee=fee)
                shares = result.beliefs["shares"]
                grown = shares.iloc[-1] / [tuned.anchor, 1 - tuned.anchor]
                pairs.append([result.wealth / given, grown["tuned"] / grown["given"]])
            gains.append(np.median(pairs, axis=0))
        cells = (f"{whole:.2f} ({part:.2f})" for whole, part in gains[-len(datasets) :])
        print(f"| `{tuned.strategy.name}` | {fee} | {' | '.join(cells)} |", flush=True)
    print(f"Geometric means: {gmean(gains).round(2)}\n")


if __name__ == "__main__":
    tables = {"speed": print_speed, "regret": print_regrets, "tuned": print_tuned}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", default="speed", choices=tables)
    parser.add_argument("--seeds", type=int, default=1, help="of each rival")
    parser.add_argument("--objectives", default="all", choices=("all", "seen", "unseen"))
    parser.add_argument("--panels", nargs="*", default=[], help="more price files for tuned")
    parser.add_argument("--cache", type=Path, default=Path("build/moving-optimum"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tables[arguments.table](arguments)
