"""rag-eval selftest"""

from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.summary import STYLES
from rag_eval_pipeline.commands.selftest import GateTest, gates_on_replies, try_gates
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.reports.wording import short_commit

# A finding's verdict, and what to say of it.
_FINDINGS = {
    "fires": ("pass", ""),
    "cannot fire": ("fail", "No damage made it fail. Tighten its limit, or add cases."),
    "already fails": ("fail", "It fails on the undamaged replies, so this proves nothing:"),
    "error": ("error", "It cannot be applied on the undamaged replies:"),
}
_GRAPH_GATES = "A graph's health gates have their own test: rag-eval graph selftest."
_EXIT_CODES = {"pass": 0, "fail": 1, "error": 2}


@click.command()
@shared.config_option
@shared.suite_option
@shared.commit_option
@shared.verdict_output_option
def selftest(config: str | None, output: Path | None, **flags: Any) -> int:
    """Damage the stored replies, and show that each gate fires. Exits 1 if one does not.

    A commit without stored replies is asked once. No verdict is recorded.
    """
    suites = {}
    with shared.open_evaluation(config, **flags) as evaluation:
        commit, pipelines = evaluation.commit(), evaluation.suites
        has_graph = any(pipeline.plan.graph for pipeline in pipelines.values())
        gates = {name: pipeline.scorer().suite.gates for name, pipeline in pipelines.items()}
        if not any(map(gates_on_replies, gates.values())):
            if has_graph:
                raise ConfigError("There is no gate on replies to test.", _GRAPH_GATES)
            raise ConfigError(
                "There is no gate to test, so nothing can fail a commit.",
                "Add one to the suite, such as: gates: [{metric: nDCG@10, max_drop: 0.02}].",
            )
        for name, pipeline in pipelines.items():
            if not gates_on_replies(gates[name]):
                shared.show_warning(f"'{name}' has no gate on replies.")
                continue
            scorer = pipeline.scorer()
            pool = scorer.attempts.stored_in_full(commit) or scorer.attempts.ask_in_full(commit)
            suites[name] = try_gates(scorer, pool)
            shared.say(f"damaged replies against those of {short_commit(commit.key)}", name, "bold")
            for test in suites[name]:
                _show(test)
            if not scorer.suite.can_block:
                shared.show_warning("Nothing can block: the suite has no blocking gate.")
    if has_graph:
        shared.say(_GRAPH_GATES)
    findings = [test.finding for tests in suites.values() for test in tests]
    verdict = max((_FINDINGS[finding][0] for finding in findings), key=_EXIT_CODES.__getitem__)
    tally = f"{findings.count('fires'):,} of {len(findings):,} gates were shown to fire."
    shared.say(tally, f"Verdict: {verdict}.", STYLES[verdict])
    listed = {name: {"gates": tests} for name, tests in suites.items()}
    document = {"format": 1, "commit_sha": commit.key, "verdict": verdict, "suites": listed}
    shared.emit_json(document, output)
    return _EXIT_CODES[verdict]


def _show(test: GateTest) -> None:
    verdict, remark = _FINDINGS[test.finding]
    shared.say(
        test.name + ("" if test.blocking else " (only warns)"), test.finding, STYLES[verdict]
    )
    if remark:
        shared.say(f"    {remark} {test.undamaged if remark.endswith(':') else ''}".rstrip())
    lists = {
        "Caught": test.caught,
        "Stopped as an error": test.errored,
        "Missed": list(test.missed),
    }
    for title, damages in lists.items():
        if damages:
            shared.say(f"    {title}: {', '.join(damages)}.")
