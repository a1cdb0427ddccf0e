"""rag-eval compare: prints the gates' verdict on two sides, or the ranking of several."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.summary import (
    STYLES,
    show_cases,
    show_comparison,
    show_gates,
    show_table,
)
from rag_eval_pipeline.commands.ranking import (
    check_metric,
    head_to_head,
    line_ups,
    publish_page,
    rank_sides,
    replies_of,
)
from rag_eval_pipeline.errors import ConfigError, InputError, counted, some_of
from rag_eval_pipeline.reports.ranking import (
    HeadToHead,
    SideRanking,
    findings,
    gate_failures,
    gates_have_spoken,
    headline,
    method,
    milliseconds,
)
from rag_eval_pipeline.reports.wording import figure, interval
from rag_eval_pipeline.verdict.gates import exit_code, worst
from rag_eval_pipeline.verdict.leaders import Field

# A title, and two cells for each side.
Column = list[str]
_MARKS = {"best": "* ", "tied": "= ", "behind": ""}
_GAP = 3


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
    results: Mapping[str, HeadToHead],
    rankings: Mapping[str, SideRanking],
    output: Path | None,
) -> int:
    a, b = sides
    gates = [gate for result in results.values() for gate in result.gates]
    for name, result in results.items():
        shared.say(f"{a} to {b}", name, "bold")
        _show_head_to_head(result)
        if ranking := rankings.get(name):
            if not gates_have_spoken(result):
                _show_conclusion(ranking)
            _show_page(ranking)
    verdict = worst(result.verdict for result in results.values())
    # Without a gate nothing could have failed, so "pass" would say nothing.
    if gates or verdict != "pass" or not rankings:
        shared.say("", f"Verdict: {verdict}", STYLES[verdict])
    document = {"format": 1, "a": a, "b": b, "verdict": verdict, "suites": results}
    shared.emit_json(document | {"rankings": rankings}, output)
    return exit_code(verdict, gates)


def _finish_many(rankings: Mapping[str, SideRanking], output: Path | None) -> int:
    if not rankings:
        raise InputError(
            "The sides share no scored case.", "Evaluate them all on the same golden set."
        )
    for name, ranking in rankings.items():
        _show_ranking(name, ranking)
    shared.emit_json({"format": 1, "rankings": rankings}, output)
    return max({"error": 2, "fail": 1}.get(ranking.verdict, 0) for ranking in rankings.values())


def _show_head_to_head(result: HeadToHead) -> None:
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


def _show_ranking(name: str, ranking: SideRanking) -> None:
    """The table of every side on every metric, and what follows from it."""
    cases = counted(ranking.metrics[ranking.metric].cases, "case")
    shared.say(f"{len(ranking.sides)} sides on {cases}", name, "bold")
    names = ["Side", *(cell for side in ranking.sides for cell in (side, ""))]
    columns = [_metric_column(*named, ranking) for named in ranking.metrics.items()]
    if any(side.latency_ms for side in ranking.sides.values()):
        columns.insert(1, _latency_column(ranking))
    for block in _blocks(columns, shared.console().width - max(map(len, names))):
        header, *rows = zip(names, *block, strict=True)
        show_table(header, rows)
    shared.say(f"* best mean   = cannot be told from it. {method(ranking)}")
    for failure in gate_failures(ranking):
        shared.say(failure, "Gate:", "bold red")
    for error in ranking.errors:
        shared.show_error(error)
    _show_conclusion(ranking)
    _show_page(ranking)


def _show_conclusion(ranking: SideRanking) -> None:
    for warning in ranking.warnings:
        shared.show_warning(warning)
    shared.say("", headline(ranking), "bold")
    for finding in findings(ranking):
        shared.say(finding)


def _show_page(ranking: SideRanking) -> None:
    if ranking.page:
        shared.say(ranking.page, "Page:", "bold")


def _metric_column(metric: str, field: Field, ranking: SideRanking) -> Column:
    cells = [metric if field.higher_is_better else f"{metric} (lower wins)"]
    for side in ranking.sides:
        if placing := field.sides.get(side):
            mark = _MARKS[placing.place] if field.differs else ""
            cells += [f"{mark}{figure(placing.mean)}", interval(placing.interval)]
        else:
            cells += ["–", ""]
    return cells


def _latency_column(ranking: SideRanking) -> Column:
    cells = ["Latency"]
    for side in ranking.sides.values():
        if times := side.latency_ms:
            cells += [f"p50 {milliseconds(times.p50)}", f"p95 {milliseconds(times.p95)}"]
        else:
            cells += ["–", ""]
    return cells


def _blocks(columns: Sequence[Column], room: int) -> Iterator[list[Column]]:
    """A table that is too wide continues below, so that no figure is broken over two lines."""
    block: list[Column] = []
    for column in columns:
        if block and sum(max(map(len, shown)) + _GAP for shown in (*block, column)) + _GAP > room:
            yield block
            block = []
        block.append(column)
    yield block
