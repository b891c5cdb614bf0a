"""`sweep`: strategies by parameters by seeds by markets by fees."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

import loky
import numpy as np

from driftwise import progress
from driftwise.analysis.sweeping.batches import WIDTH, Backlog, Outcome, Run
from driftwise.analysis.sweeping.local import run_locally
from driftwise.analysis.sweeping.plan import SweepArguments, SweepPlan, plan_sweep
from driftwise.analysis.sweeping.store import RunStore, is_built_in
from driftwise.analysis.sweeping.table import Sweep
from driftwise.parameters import takes

_logger = logging.getLogger("driftwise")


@takes(SweepArguments)
def sweep(given: SweepArguments) -> Sweep:
    """Run every combination, and judge the best setting out of sample."""
    jobs = given.jobs or loky.cpu_count()  # which heeds affinity and a container's quota
    plan, scheduler = plan_sweep(given), given.scheduler
    with closing(RunStore(given.store, plan.datasets)) as kept:
        sheet = _Sheet(plan, kept)
        runs = sheet.resume()
        if sheet.resumed:
            _logger.info("%d of %d runs were kept from an earlier sweep.", sheet.resumed, len(sheet.errors))
        with progress.task("Sweeping", len(runs)) as advance, _each_warning_once():

            def record(batch: list[Run], outcomes: list[Outcome]) -> None:
                sheet.record(batch, outcomes)
                advance(len(batch))

            if scheduler is None:
                run_locally(plan.datasets, Backlog(runs, record), jobs)
            elif runs:
                from driftwise.analysis.sweeping.cluster import run_on_cluster

                run_on_cluster(plan.datasets, Backlog(runs, record), scheduler)
    if failed := [error for error in sheet.errors if error]:
        _logger.warning(
            "%d of %d runs failed; see the error column. The first: %s",
            len(failed),
            len(sheet.errors),
            failed[0],
        )
    return Sweep.of(plan, sheet.figures, sheet.errors, sheet.resumed, jobs)


class _Sheet:
    """The outcome of every run of a plan, as they come in."""

    def __init__(self, plan: SweepPlan, store: RunStore) -> None:
        self.plan, self.store, self.resumed = plan, store, 0
        self.errors = [setting.error for setting in plan.settings] * len(plan.scenarios)
        self.figures = np.zeros(
            (len(self.errors), WIDTH)
        )  # unlike a fill, costs nothing before the cores start
        self.specs = [setting.spec if is_built_in(setting.strategy) else "" for setting in plan.settings]

    def resume(self) -> list[Run]:
        """Fill in what the store has, and return the runs that are left."""
        runs = []
        for number, scenario in enumerate(self.plan.scenarios):
            kept = self.store.read(scenario, self.specs)
            rows = enumerate(zip(self.plan.settings, kept, strict=True), start=number * len(self.specs))
            for row, (setting, outcome) in rows:
                if outcome is not None:
                    self.figures[row, : len(outcome)] = outcome
                    self.resumed += 1
                elif setting.strategy is None:
                    self.figures[row] = np.nan
                else:
                    runs.append(Run(row, scenario, setting.strategy))
        return runs

    def record(self, batch: list[Run], outcomes: list[Outcome]) -> None:
        """A failure is not stored, so that the next sweep tries it again."""
        finished = []
        for run, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, str):
                self.errors[run.row], self.figures[run.row] = outcome, np.nan
            else:
                self.figures[run.row, : len(outcome)] = outcome
                if spec := self.specs[run.row % len(self.specs)]:
                    finished.append((run.scenario, spec, outcome))
        self.store.write(finished)


@contextmanager
def _each_warning_once() -> Iterator[None]:
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count = len(seen)
        seen.add(record.getMessage())
        return len(seen) > count

    _logger.addFilter(is_new)
    try:
        yield
    finally:
        _logger.removeFilter(is_new)
