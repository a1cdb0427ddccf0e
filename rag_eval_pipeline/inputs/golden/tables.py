"""What people do to a table of cases or results: a footer below it, and a sheet for each topic."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import groupby
from typing import Any

from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.inputs.column_names import words_of
from rag_eval_pipeline.inputs.formats.rows import Row, id_text, is_blank, number_of
from rag_eval_pipeline.inputs.golden.values import NOTHING
from rag_eval_pipeline.inputs.names import SHEET
from rag_eval_pipeline.inputs.problems import Problems

_SUMMARY = frozenset(
    words_of(
        "total totals subtotal grand sum average averages avg mean median overall summary count "
        "min max std macro micro score scores accuracy precision recall mrr ndcg f1 hit pass rate "
        "summe gesamt durchschnitt mittelwert moyenne somme promedio média media totale 合计 总计 "
        "平均 平均值 平均分 合計 평균 합계 итого всего среднее"
    )
)
_FILLERS = re.compile(r"\d+|n|k|of|all|questions|cases|rows")


def without_footers(rows: list[Row], problems: Problems) -> list[Row]:
    """Without the rows at the end of each sheet that have only figures and a word for their sum."""
    kept: list[Row] = []
    for _, sheet in groupby(rows, key=lambda row: row.values.get(SHEET)):
        own = list(sheet)
        while len(own) > 1 and _is_footer(own[-1]):
            problems.note("this sums up the table, and is not read.", own.pop().place)
        kept += own
    return kept


def as_one_set(
    rows: list[Row], field_of: Callable[[str], str | None], problems: Problems
) -> list[Row]:
    """Where each sheet numbers its cases anew, an id starts with the name of its sheet."""
    if not rows or SHEET not in rows[0].values:
        return rows

    def repeats(field: str) -> int:
        """How many of the field's values stand in more than one sheet."""
        placed = {
            (row.values[SHEET][0], str(value))
            for row in rows
            for name, value in row.values.items()
            if field_of(name) == field and not is_blank(value)
        }
        return sum(count > 1 for count in Counter(value for _, value in placed).values())

    sizes = Counter(row.values[SHEET][0] for row in rows)
    if repeats("question") > min(sizes.values()) / 2:
        raise InputError(
            f"The sheets of {problems.source} repeat each other's questions: {some_of(sizes, 10)}.",
            "Choose one with `sheet` (--sheet).",
        )
    for row in rows if repeats("id") else ():
        for name, value in row.values.items():
            if field_of(name) == "id" and not is_blank(value):
                row.values[name] = f"{row.values[SHEET][0]}/{id_text(value)}"
    return rows


def _is_footer(row: Row) -> bool:
    cells = [value for name, value in row.values.items() if name != SHEET]
    texts = [str(value) for value in cells if not _is_figure(value)]
    words = [word for text in texts for word in words_of(text) if not _FILLERS.fullmatch(word)]
    is_named = (
        len(texts) == 1 and bool(words) and _SUMMARY.issuperset(words) and "?" not in texts[0]
    )
    return len(cells) > 1 and (is_named or (not texts and is_blank(cells[0])))


def _is_figure(value: Any) -> bool:
    text = str(value).strip().casefold()
    is_word = is_blank(value) or text in (*NOTHING, "true", "false", "[]")
    return is_word or number_of(text.removesuffix("%")) is not None
