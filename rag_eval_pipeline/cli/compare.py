"""rag-eval compare"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.errors import ConfigError, InputError, counted

if TYPE_CHECKING:
    from rag_eval_pipeline.reports.ranking import CaseChange, HeadToHead, SideRanking

_CASES_SHOWN = 15


@click.command()
@click.argument("sides", nargs=-1, required=True)
@shared.config_option
@shared.suite_option
@shared.commit_option
@click.option("--strict", is_flag=True, help="Exit 1 when a blocking gate is inconclusive.")
@click.option(
    "--metric", help="Order the sides by this. Default: the first gated one that differs."
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the page to this file, not to the store.",
)
@shared.verdict_output_option
def compare(
    sides: tuple[str, ...],
    config: str | None,
    metric: str | None,
    html: Path | None,
    output: Path | None,
    **flags: Any,
) -> int:
    """Say which of SIDES is best: commits, or suites and variants at one commit.

    With two, A B, the gates hold B to A. One suite's name stands for it and its variants.

    Stored replies are used; a side that has none is evaluated, where its target can be launched.
    """
    from rag_eval_pipeline.commands.ranking import (
        check_metric,
        head_to_head,
        line_ups,
        publish_page,
        rank_sides,
        replies_of,
    )

    results, rankings = {}, {}
    with shared.open_evaluation(config, **flags) as evaluation:
        lined_up = line_ups(evaluation, sides)
        if html and len(lined_up) > 1:
            raise ConfigError("--html is one page, for one suite.", "Choose one with --suite.")
        for line_up in lined_up.values():
            check_metric(metric, line_up[-1][1])
        for suite, line_up in lined_up.items():
            asked = {name: (scorer, replies_of(name, scorer, at)) for name, scorer, at in line_up}
            if len(sides) == 2:
                results[suite] = head_to_head(*(asked[name] for name, _, _ in line_up))
            title = sides[0] if len(sides) == 1 else line_up[-1][1].suite.plan.entry
            if len(asked) > 1 and (ranking := rank_sides(asked, metric)):
                rankings[title if len(sides) == 1 else suite] = ranking
                publish_page(
                    evaluation.open_store(), title, ranking, [*asked], results.get(suite), html
                )
    if len(sides) == 2:
        return _finish_two(sides, results, rankings, output)
    return _finish_many(rankings, output)


def _finish_two(
    sides: Sequence[str],
    results: Mapping[str, "HeadToHead"],
    rankings: Mapping[str, "SideRanking"],
    output: Path | None,
) -> int:
    from rag_eval_pipeline.cli.ranking import show_conclusion, show_page
    from rag_eval_pipeline.cli.summary import STYLES
    from rag_eval_pipeline.reports.ranking import gates_have_spoken
    from rag_eval_pipeline.verdict.gates import exit_code, worst

    a, b = sides
    gates = [gate for result in results.values() for gate in result.gates]
    for name, result in results.items():
        shared.say(f"{a} to {b}", name, "bold")
        _show(result)
        if ranking := rankings.get(name):
            if not gates_have_spoken(result):
                show_conclusion(ranking)
            show_page(ranking)
    verdict = worst(result.verdict for result in results.values())
    # Without a gate nothing could have failed, so "pass" would say nothing.
    if gates or verdict != "pass" or not rankings:
        shared.say("", f"Verdict: {verdict}", STYLES[verdict])
    document = {"format": 1, "a": a, "b": b, "verdict": verdict, "suites": results}
    shared.emit_json(document | {"rankings": rankings}, output)
    return exit_code(verdict, gates)


def _finish_many(rankings: Mapping[str, "SideRanking"], output: Path | None) -> int:
    from rag_eval_pipeline.cli.ranking import show_ranking

    if not rankings:
        raise InputError(
            "The sides share no scored case.", "Evaluate them all on the same golden set."
        )
    for name, ranking in rankings.items():
        show_ranking(name, ranking)
    shared.emit_json({"format": 1, "rankings": rankings}, output)
    return max({"error": 2, "fail": 1}.get(ranking.verdict, 0) for ranking in rankings.values())


def _show(result: "HeadToHead") -> None:
    from rag_eval_pipeline.cli.summary import show_comparison, show_gates
    from rag_eval_pipeline.errors import some_of

    for notice in result.notices:
        shared.show_warning(notice)
    if result.comparison.shared:
        show_comparison(result.comparison)
    show_cases("Worse", result.worse)
    show_cases("Better", result.better)
    show_gates(result.gates)
    if removed := result.comparison.removed:
        shared.show_warning(
            f"Cases that only the first side has ({len(removed):,}): {some_of(removed)}."
        )
    for error in result.errors:
        shared.show_error(error)


def show_cases(title: str, changes: Sequence["CaseChange"]) -> None:
    from rag_eval_pipeline.cli.summary import show_table
    from rag_eval_pipeline.reports.wording import figure, one_line

    if not changes:
        return
    rest = (
        f"; the first {_CASES_SHOWN} here, and all in the JSON"
        if len(changes) > _CASES_SHOWN
        else ""
    )
    shared.say(f"{counted(len(changes), 'case')}{rest}", f"{title}:", "bold")
    rows = []
    for change in changes[:_CASES_SHOWN]:
        metric, values = max(change.metrics.items(), key=lambda one: abs(one[1][0] - one[1][1]))
        rows.append([change.id, one_line(change.question, 70), metric, *map(figure, values)])
    show_table(["Case", "Question", "Metric", "Before", "After"], rows, text_columns=3)
