"""rag-eval noise"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.commands.noise import ask_twice
from rag_eval_pipeline.errors import some_of
from rag_eval_pipeline.reports.wording import figure, short_commit
from rag_eval_pipeline.verdict.noise import CLEAN_PASSES, POWER, REPEATS_TRIED, GateNoise

_FEW = 10


@click.command()
@shared.config_option
@shared.suite_option
@shared.commit_option
@shared.output_option
def noise(config: str | None, output: Path | None, **flags: Any) -> int:
    """Ask one commit twice, to learn which drops its gates can see, and how to set them."""
    suites = {}
    with shared.open_evaluation(config, **flags) as evaluation:
        commit = evaluation.commit()
        for name, pipeline in evaluation.suites.items():
            if pipeline.plan.target is None:
                shared.say("has no target to ask.", name, "bold")
                continue
            suites[name] = found = ask_twice(pipeline.scorer(), commit)
            asked = f"at {short_commit(commit.key)}, asked twice with repeats: {found.repeats}"
            shared.say(asked, name, "bold")
            for gate in found.gates:
                shared.say("", f"\n{gate.name}", "bold")
                for line in _findings(gate, found.repeats):
                    shared.say(f"    {line}")
            for warning in found.warnings:
                shared.show_warning(warning)
            for error in found.errors:
                shared.show_error(error)
    shared.emit_json({"format": 1, "commit_sha": commit.key, "suites": suites}, output)
    return 2 if any(found.errors for found in suites.values()) else 0


def _findings(gate: GateNoise, repeats: int) -> Iterator[str]:
    unstable = gate.unstable_cases
    listed = f": {some_of(unstable, 5)}" if unstable else ""
    yield f"Unstable cases: {len(unstable):,} of {gate.cases:,}{listed}."
    yield f"Means: {figure(gate.means[0])} and {figure(gate.means[1])}."
    if gate.smallest_drop is None:
        yield "Smallest drop detected: unknown, or none is large enough. See: rag-eval selftest"
    else:
        often = f" ({POWER:.0%} of the time)" if unstable else ""
        yield f"Smallest drop detected{often}: {figure(gate.smallest_drop)}."
    if not unstable:
        if gate.false_alarms:
            yield "The commit fails this gate as it stands."
        yield "No noise was seen, so any margin will do, with repeats: 1. So would max_worse: 0."
        return
    at_margin = "" if gate.margin is None else f" at a margin of {gate.margin:g}"
    unsettled = (
        "" if gate.inconclusive is None else f"{gate.inconclusive:.0%} inconclusive{at_margin}, "
    )
    yield f"Harmless commits: about {unsettled}{gate.false_alarms:.0%} fail."
    ways = [f"max_drop: {gate.suggested_margin:g} with repeats: {repeats}"]
    if gate.suggested_repeats and gate.suggested_repeats != repeats:
        ways.append(f"this gate with repeats: {gate.suggested_repeats}")
    if gate.suggested_max_worse is not None:
        ways.append(f"max_worse: {gate.suggested_max_worse}")
    if gate.suggested_repeats != repeats:
        yield f"Suggested, so that at least {CLEAN_PASSES:.0%} of them pass: {'; or '.join(ways)}."
    if gate.inconclusive is not None and gate.suggested_repeats is None:
        yield f"To keep this gate, add cases: even {REPEATS_TRIED[-1]} repeats fall short."
    if len(unstable) < _FEW:
        yield "So few cases moved that these figures are rough."
