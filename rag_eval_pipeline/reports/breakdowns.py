"""The cases of a report, counted by cause and by tag."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, get_args

from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.reports.model import CaseRow, CauseCount, SuiteSummary, TagFigure, TagSummary
from rag_eval_pipeline.reports.wording import Rows, figure, signed
from rag_eval_pipeline.verdict.diagnosis import Cause
from rag_eval_pipeline.verdict.statistics import mean_interval, units

# A tag for each case is no breakdown; report.json still has every case's tags.
_MOST_TAGS = 200


def count_causes(rows: Sequence[CaseRow]) -> dict[str, CauseCount]:
    """Commonest first. The change counts only cases that the baseline has too."""
    now = Counter(row.cause for row in rows)
    shared = [(row.before.cause, row.cause) for row in rows if row.before]
    before, after = Counter(old for old, _ in shared), Counter(new for _, new in shared)
    return {
        cause: CauseCount(now[cause], after[cause] - before[cause] if shared else None)
        for cause in sorted(get_args(Cause), key=lambda cause: -now[cause])
        if now[cause] or before[cause]
    }


def break_down_by_tag(
    rows: Sequence[CaseRow], metrics: Sequence[Metric[Any]]
) -> dict[str, TagSummary]:
    tagged: dict[str, list[CaseRow]] = {}
    for row in rows:
        for tag in row.tags:
            tagged.setdefault(tag, []).append(row)
    largest = sorted(tagged, key=lambda tag: -len(tagged[tag]))[:_MOST_TAGS]
    return {
        tag: TagSummary(
            cases=len(tagged[tag]),
            failed=sum(row.cause is not None for row in tagged[tag]),
            metrics={one.name: found for one in metrics if (found := _figure(tagged[tag], one))},
        )
        for tag in sorted(largest)
    }


def _figure(rows: Sequence[CaseRow], metric: Metric[Any]) -> TagFigure | None:
    name = metric.name
    scored = [(row, value) for row in rows if (value := row.scores[name].value) is not None]
    if not scored:
        return None
    values = [value for _, value in scored]
    moves = [
        value - row.before.scores[name]
        for row, value in scored
        if row.before and name in row.before.scores
    ]
    groups = (row.group or frozenset(row.expected) or None for row, _ in scored)
    ends = mean_interval(values, metric.lowest, metric.highest, units(groups))
    return TagFigure(fmean(values), len(values), ends, fmean(moves) if moves else None)


def cause_sentence(summary: SuiteSummary) -> str:
    listed = (
        f"{one.cases:,} {cause}" + (f" ({one.change:+,})" if one.change else "")
        for cause, one in summary.causes.items()
    )
    return f"Why cases failed: {', '.join(listed)}."


def tag_table(summary: SuiteSummary) -> Rows:
    """Each cell is a mean, its change, and the number of cases where that is not all of them."""

    def cell(tag: TagSummary, metric: str) -> str:
        if (found := tag.metrics.get(metric)) is None:
            return "–"
        change = f" ({signed(found.delta)})" if found.delta and round(found.delta, 4) else ""
        count = f", n={found.scored:,}" if found.scored != tag.cases else ""
        return figure(found.mean) + change + count

    return ["Tag", "Cases", "Failed", *summary.metrics], [
        [name, f"{tag.cases:,}", f"{tag.failed:,}", *(cell(tag, one) for one in summary.metrics)]
        for name, tag in summary.tags.items()
    ]


def follow_up_table(summary: SuiteSummary) -> Rows:
    return ["Follow-ups", "With history", "Without", "Cases"], [
        [name, figure(one.with_history), figure(one.without_history), f"{one.cases:,}"]
        for name, one in summary.follow_ups.items()
    ]
