"""The optimiser beside its rivals on objectives that move, and `tuned` beside the setting that it starts from.

The rivals' regrets take about half an hour a seed, so they are kept in the folder `--cache`.
"""

import argparse
import json
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
from moving_problems import PROBLEMS, SEEN, STEPS, UNSEEN
from moving_rivals import Tpe, Wdbo, WindowedBotorch
from scipy.stats import gmean

import driftwise as dw
from driftwise.bayesopt import Box, Optimizer

RIVALS = {"W-DBO": Wdbo, "TPE": Tpe, "BoTorch": WindowedBotorch}


def ours(dimensions, seed):
    return Optimizer(Box(np.zeros(dimensions), 1), seed=seed)


def run(make, problem, seed, steps):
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


def cached_regret(rival, name, seed, options):
    file = options.cache / f"{rival.__name__} {name} {seed}.json"
    if not file.exists() or len(json.loads(file.read_text())) < options.steps:
        options.cache.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(run(rival, PROBLEMS[name], seed, options.steps)[0]))
    return np.mean(json.loads(file.read_text())[: options.steps])


def print_regrets(options):
    print(
        f"| objective | driftwise | {' | '.join(RIVALS)} | over the best rival |\n|---|--:|--:|--:|--:|--:|"
    )
    ratios = {}
    for name, problem in PROBLEMS.items():
        own = np.mean([run(ours, problem, seed, options.steps)[0] for seed in range(5)])
        rivals = [
            np.mean([cached_regret(rival, name, seed, options) for seed in range(options.seeds)])
            for rival in RIVALS.values()
        ]
        ratios[name] = own / min(rivals)
        print(
            f"| {name} | {' | '.join(f'{each:.3g}' for each in [own, *rivals])} | {ratios[name]:.2f} |",
            flush=True,
        )
    for title, names in {"seen": SEEN, "unseen": UNSEEN, "all": PROBLEMS}.items():
        print(f"Geometric mean, {title}: {gmean([ratios[name] for name in names]):.2f}")


def print_speed(options):
    """Steps 10 to 40, after both models have begun and our code has been compiled."""
    own, rival = (np.median(run(make, SEEN["circling peak"], 0, 40)[1][10:]) for make in (ours, Wdbo))
    print(f"A step: driftwise {1000 * own:.1f} ms, W-DBO {1000 * rival:.0f} ms, ratio {rival / own:.0f}")


def print_tuned(options):
    print(
        "| dataset | fee | `olmar` | `tuned` over it, median of 3 seeds | worst seed |\n|---|--:|--:|--:|--:|"
    )
    space, medians = {"window": (2, 30), "epsilon": (1, 100)}, []
    for name in ("djia", "msci", "sp500", "tse", "nyse-o", "nyse-n"):
        market = dw.load(name)
        for fee in (0, 0.001):
            fixed = dw.backtest("olmar", market, fee=fee).wealth
            ratios = [
                dw.backtest(dw.Tuned("olmar", space, seed=s), market, fee=fee).wealth / fixed
                for s in range(3)
            ]
            medians.append(np.median(ratios))
            print(f"| {name} | {fee} | {fixed:.3g} | {medians[-1]:.2f} | {min(ratios):.2f} |", flush=True)
    print(f"Geometric mean: {gmean(medians):.2f}")


if __name__ == "__main__":
    tables = {"speed": print_speed, "regret": print_regrets, "tuned": print_tuned}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", default="speed", choices=tables)
    parser.add_argument("--seeds", type=int, default=1, help="of each rival")
    parser.add_argument("--steps", type=int, default=STEPS, help="stop each run early")
    parser.add_argument("--cache", type=Path, default=Path("build/moving-optimum"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tables[arguments.table](arguments)
