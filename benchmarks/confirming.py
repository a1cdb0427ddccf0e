"""Simulates the default gates with `confirm`: what they catch, their false alarms and their calls.

    python -m benchmarks.confirming [--histories 40] [--seed 0] [--part table|streaks|groups]

Each history is a system with pass rates of its own, and ten harmless commits on main. At four of
them, a break and a thin drop are tried too. Every verdict comes from the product's `confirm` loop
and `decide`, against the baseline and a rising anchor. Commits of one history share replies, so
standard errors are taken over histories. Exits 1 if a goal is missed by more than two.
"""

import argparse
import itertools
import math
import random
import sys
from collections import defaultdict
from statistics import fmean, stdev

from rag_eval_pipeline_tests.support import noisy

SPREADS = {"coin": noisy.coin_tosses, "U": noisy.u_shaped}


def measure(draw, histories, *given, **how):
    """Each figure's mean and standard error."""
    found = defaultdict(list)
    for _ in range(histories):
        own = defaultdict(list)
        for change, decision, calls in noisy.trials(draw, *given, **how):
            own[change, "fail"].append(decision.verdict == "fail")
            own[change, "pass"].append(decision.verdict == "pass")
            own[change, "calls"].append(calls / given[0])
        for key, values in own.items():
            found[key].append(fmean(values))
    return {key: (fmean(one), stdev(one) / math.sqrt(len(one))) for key, one in found.items()}


def cell(figure, *, least=-math.inf, most=math.inf, form=".1%"):
    mean, error = figure
    is_met = mean + 2 * error >= least and mean - 2 * error <= most
    return f"{mean:{form}} ± {error:{form}}{' MISSED' * (not is_met)}"


def table(draw, histories):
    yield (
        "baseline | cases | spread | break fails | thin drop passes | harmless fails | harmless "
        "passes | calls a case"
    )
    for launched, cases, spread in itertools.product((True, False), (30, 100), SPREADS):
        found = measure(draw, histories, cases, SPREADS[spread], noisy.DEFAULTS, launched=launched)
        cells = (
            *("launched" if launched else "deployed", str(cases), spread),
            cell(found["broken", "fail"], least=0.95),
            cell(found["thinned", "pass"], most=0.1),
            cell(found["harmless", "fail"], most=0.05),
            cell(found["harmless", "pass"], least=0.42),
            cell(found["harmless", "calls"], most=6, form=".2f"),
        )
        yield " | ".join(cells)


def streaks(draw, histories):
    """A lucky run must not raise the anchor, and a cache must not make luck look confirmed."""
    yield "50 harmless commits on 30 cases | fail"
    for launched, caches in ((True, False), (False, False), (False, True)):
        how = {"launched": launched, "caches": caches, "changes": (), "length": 50}
        found = measure(draw, max(histories // 4, 2), 30, noisy.coin_tosses, noisy.DEFAULTS, **how)
        title = "launched" if launched else "deployed" + ", caching" * caches
        yield f"{title} | {cell(found['harmless', 'fail'], most=0.05)}"


def groups(draw, histories):
    yield "40 groups of 5 | harmless fails"
    for named, confirms in ((False, False), (True, False), (True, True)):
        how = {"launched": True, "changes": (), "group": 5, "named": named, "confirms": confirms}
        found = measure(draw, histories, 200, noisy.coin_tosses, noisy.ONE_GATE, **how)
        title = ("groups unknown", "groups known", "groups known, confirm")[named + confirms]
        yield f"{title} | {cell(found['harmless', 'fail'], most=0.05 if named else 1)}"


def main():
    parts = {"table": table, "streaks": streaks, "groups": groups}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--part", choices=parts)
    given, missed = parser.parse_args(), False
    for name in [given.part] if given.part else parts:
        for line in parts[name](random.Random(given.seed), given.histories):
            print(line, flush=True)
            missed |= "MISSED" in line
    return missed


if __name__ == "__main__":
    sys.exit(main())
