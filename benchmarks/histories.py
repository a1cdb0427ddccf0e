"""Draws many histories, and holds each to the model of the rules.

    python -m benchmarks.histories [--histories 10000] [--first 0]
    python -m benchmarks.histories --without-each-rule

Each history has its number as its seed, and ten events. Every core is used.
The second form takes one rule at a time out of the product, and exits 1 unless the model notices.
"""

import argparse
import sys
from multiprocessing import Pool
from unittest import mock

from rag_eval_pipeline.history.bars import Bar
from rag_eval_pipeline.history.places import Rewrites
from rag_eval_pipeline_tests.support.history_machine import check_drawn_history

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
    "a drop is traced to where it began": (f"{HISTORY}.onsets._is_no_worse", lambda *_: False),
}


def draw(number: int) -> tuple[int, str]:
    """The history's number of runs, or else its breach."""
    try:
        return check_drawn_history(number), ""
    except AssertionError as breach:
        what = str(breach).partition(":")[0]
        return 0, "\n".join([f"History {number}: {what}", *breach.__notes__])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--histories", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--without-each-rule", action="store_true")
    arguments, runs, missed = parser.parse_args(), 0, 0
    numbers = range(arguments.first, arguments.first + arguments.histories)
    if arguments.without_each_rule:
        for rule, (name, stand_in) in WITHOUT.items():
            with mock.patch(name, stand_in):
                found = next((breach for _, breach in map(draw, numbers) if breach), None)
            missed += found is None
            print(f"Without '{rule}':", (found or "NOT NOTICED").splitlines()[0], flush=True)
        return int(missed > 0)
    with Pool() as pool:
        for drawn, (made, breach) in enumerate(pool.imap(draw, numbers, 10), 1):
            runs, missed = runs + made, missed + bool(breach)
            if breach:
                print(breach, flush=True)
            if drawn % 1000 == 0 or drawn == len(numbers):
                print(f"{drawn:,} histories, {runs:,} runs, {missed} breaches", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
