"""A ranking of several sides, for the terminal."""

from collections.abc import Iterator, Sequence

from rag_eval_pipeline.cli.shared import console, say, show_error, show_warning
from rag_eval_pipeline.cli.summary import show_table
from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.reports import ranking as words
from rag_eval_pipeline.reports.ranking import SideRanking
from rag_eval_pipeline.reports.wording import figure, interval
from rag_eval_pipeline.verdict.leaders import Field

# A title, and two cells for each side.
Column = list[str]
_MARKS = {"best": "* ", "tied": "= ", "behind": ""}
_GAP = 3


def show_ranking(name: str, ranking: SideRanking) -> None:
    """The table of every side on every metric, and what follows from it."""
    cases = counted(ranking.metrics[ranking.metric].cases, "case")
    say(f"{len(ranking.sides)} sides on {cases}", name, "bold")
    names = ["Side", *(cell for side in ranking.sides for cell in (side, ""))]
    columns = [_metric_column(*named, ranking) for named in ranking.metrics.items()]
    if any(side.latency_ms for side in ranking.sides.values()):
        columns.insert(1, _latency_column(ranking))
    for block in _blocks(columns, console().width - max(map(len, names))):
        header, *rows = zip(names, *block, strict=True)
        show_table(header, rows)
    say(f"* best mean   = cannot be told from it. {words.method(ranking)}")
    for failure in words.gate_failures(ranking):
        say(failure, "Gate:", "bold red")
    for error in ranking.errors:
        show_error(error)
    show_conclusion(ranking)
    show_page(ranking)


def show_conclusion(ranking: SideRanking) -> None:
    for warning in ranking.warnings:
        show_warning(warning)
    say("", words.headline(ranking), "bold")
    for finding in words.findings(ranking):
        say(finding)


def show_page(ranking: SideRanking) -> None:
    if ranking.page:
        say(ranking.page, "Page:", "bold")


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
            cells += [
                f"p50 {words.milliseconds(times.p50)}",
                f"p95 {words.milliseconds(times.p95)}",
            ]
        else:
            cells += ["–", ""]
    return cells


def _blocks(columns: Sequence[Column], room: int) -> Iterator[list[Column]]:
    """A table that is too wide continues below, so that no figure is broken over two lines."""
    block: list[Column] = []
    for column in columns:
        if block and sum(max(map(len, one)) + _GAP for one in (*block, column)) + _GAP > room:
            yield block
            block = []
        block.append(column)
    yield block
