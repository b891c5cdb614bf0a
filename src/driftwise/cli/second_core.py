"""A first run compiles on two cores: while it starts on what it needs first, a process starts on what it needs last.

They meet in the cache, so nothing passes between them, and the run does not depend on that process.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from driftwise.engine.strategy import Strategy

_YARDSTICKS = ("bah", "crp", "bcrp")  # which every result's figures need


@contextmanager
def compiling_ahead(strategies: Sequence["Strategy"]) -> Iterator[None]:
    """For a block that backtests these in turn. The process starts only if something has to be compiled."""
    from driftwise.numerics.compiler import before_compiling
    from driftwise.strategies import all_names

    names = [each.name for each in strategies if each.name in all_names() and not each.needs_input]
    started: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        import loky

        before_compiling.set(None)
        stack.callback(gc.set_threshold, *gc.get_threshold())
        stack.callback(gc.freeze)
        gc.set_threshold(20_000_000)  # clearing up after the compiler takes longer than the memory is worth
        if loky.cpu_count() > 1:
            quiet = subprocess.DEVNULL
            # With -P, nothing is imported from the user's folder.
            command = [
                sys.executable,
                "-P",
                "-m",
                __name__,
                *dict.fromkeys(reversed([*names[1:], *_YARDSTICKS])),
            ]
            process = stack.enter_context(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet))
            stack.callback(process.kill)
            started.append(process)

    with ExitStack() as stack:
        stack.callback(before_compiling.reset, before_compiling.set(start))
        yield
        for process in started:  # the figures that follow would do its last work over again
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)


def compile_steps(names: Sequence[str]) -> None:
    """All that is a strategy's own, and not the loop that they share."""
    import numpy as np

    from driftwise.engine.rules import Rules
    from driftwise.engine.strategy import Hindsight
    from driftwise.engine.trader import Trader
    from driftwise.reading.loading import load
    from driftwise.strategies import as_strategy

    market = load(np.array([[1.01, 0.99], [0.99, 1.01]]), kind="relatives")
    for strategy in map(as_strategy, names):
        online = (
            strategy.fit(market.moves[1:], market.assets) if isinstance(strategy, Hindsight) else strategy
        )
        Trader.fresh(online, Rules(), market).compile_step()


if __name__ == "__main__":
    gc.disable()
    compile_steps(sys.argv[1:])
    os._exit(0)  # the run may be waiting, and tidying up takes half a second
