"""The page of `compare`: one table of all sides, and each metric's intervals drawn to scale."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from rag_eval_pipeline.reports import ranking as words
from rag_eval_pipeline.reports.html.meanings import meaning_of
from rag_eval_pipeline.reports.html.page import render_page
from rag_eval_pipeline.reports.ranking import HeadToHead, Ranking
from rag_eval_pipeline.verdict.leaders import Field

# What each mark says. The legend, the table and the plots all read it from here.
_MARKS = {
    "best": "best mean",
    "tied": "cannot be told from the best",
    "behind": "behind, beyond chance",
    "same": "the same in every case",
    "fail": "fails a gate",
}


@dataclass(frozen=True)
class Bar:
    """Places along a plot, as SVG lengths."""

    low: str
    point: str
    high: str


@dataclass(frozen=True)
class Plot:
    """Each side's difference from the best, which lies at `zero`."""

    zero: str
    bars: dict[str, Bar]


def ranking_html(
    title: str, ranking: Ranking, names: Sequence[str], result: HeadToHead | None
) -> bytes:
    """`result` holds the second of two `names` to the first. The script only switches the theme."""
    marks = {name: _marks(field) for name, field in ranking.metrics.items()}
    for gate in result.gates if result else ():
        if gate.verdict == "fail" and gate.metric in marks:
            # A gate can fail on cases that the test of the means cannot tell from chance.
            leading = {side: mark for side, mark in marks[gate.metric].items() if mark == "best"}
            marks[gate.metric] = leading | {names[1]: "fail"}
    used = {mark for own in marks.values() for mark in own.values()}
    settings = {
        name: {
            key: "–" if value is None else json.dumps(value, ensure_ascii=False).strip('"')
            for key, value in side.settings.items()
        }
        for name, side in ranking.sides.items()
    }
    return render_page(
        *("ranking.html", ["report", "ranking"], ["common"], {}),
        title=title,
        ranking=ranking,
        names=names,
        result=result,
        marks=marks,
        legend={mark: meaning for mark, meaning in _MARKS.items() if mark in used},
        words=words,
        meaning_of=meaning_of,
        plots={name: _plot(field) for name, field in ranking.metrics.items()},
        settings=settings,
    )


def _marks(field: Field) -> dict[str, str]:
    return {name: side.place if field.differs else "same" for name, side in field.sides.items()}


def _plot(field: Field) -> Plot:
    """Differences are drawn, not means: two means' intervals can overlap though one is behind."""
    figures = {}
    for name, placing in field.sides.items():
        delta = placing.change.delta if placing.change else 0.0
        low, high = (placing.change and placing.change.interval) or (delta, delta)
        figures[name] = low, delta, high
    lowest, highest = min(map(min, figures.values())), max(map(max, figures.values()))

    def place(value: float) -> str:
        share = (value - lowest) / (highest - lowest) if highest > lowest else 0.5
        return f"{3 + 94 * share:.1f}%"

    return Plot(place(0), {name: Bar(*map(place, own)) for name, own in figures.items()})
