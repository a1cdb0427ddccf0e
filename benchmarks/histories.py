"""Draws many histories, and holds each to the model of the rules.

    python -m benchmarks.histories [--histories 10000] [--seed 1]
    python -m benchmarks.histories --without-each-rule

The second form takes one rule at a time out of the product, and exits 1 unless the model notices.
"""

import argparse
import sys
import time
from collections import Counter
from unittest import mock

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from rag_eval_pipeline.history.bars import Bar
from rag_eval_pipeline.history.places import Rewrites
from rag_eval_pipeline_tests.support.history_machine import Histories

HISTORY = "rag_eval_pipeline.history"
# A rule, and what stands in its place.
WITHOUT = {
    "the anchor rises with a gain": (
        "rag_eval_pipeline.verdict.levels.has_gained",
        lambda *_: False,
    ),
    "a merge keeps what either side earned": (
        f"{HISTORY}.reading.merged",
        lambda bars, earlier: (earlier or bars or [Bar()])[0],
    ),
    "levels follow rewritten commits": (f"{HISTORY}.reading.find_rewrites", lambda *_: Rewrites()),
    "runs that history overtook meet by their levels": (
        f"{HISTORY}.standings.Runs._is_out_of_date",
        lambda *_: False,
    ),
    "the baseline is asked today": ("rag_eval_pipeline.verdict.drift._drifted", lambda *_: set()),
    "a drop is traced to where it began": (f"{HISTORY}.reading._is_no_worse", lambda *_: False),
}


def draw(histories: int, number: int, tally: Counter) -> str | None:
    """The first breach, if there is one."""

    @seed(number)
    class Counted(Histories):
        def teardown(self):
            tally.update(histories=1, runs=sum(map(len, self.model.runs.values())))
            super().teardown()

    chosen = settings(
        max_examples=histories,
        stateful_step_count=12,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    try:
        run_state_machine_as_test(Counted, settings=chosen)
    except AssertionError as breach:
        return "\n".join([str(breach), *getattr(breach, "__notes__", ())])
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--histories", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without-each-rule", action="store_true")
    arguments, missed = parser.parse_args(), 0
    if not arguments.without_each_rule:
        breach = draw(arguments.histories, arguments.seed, tally := Counter())
        print(f"{dict(tally)} in {time.process_time():.0f} s of CPU. {breach or 'No breach.'}")
        return int(breach is not None)
    for rule, (name, stand_in) in WITHOUT.items():
        with mock.patch(name, stand_in):
            breach = draw(arguments.histories, arguments.seed, tally := Counter())
        missed += breach is None
        found = breach.partition(":")[0].partition("\n")[0] if breach else "NOT NOTICED"
        print(f"Without '{rule}': {found}, after {tally['histories']:,} histories", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
