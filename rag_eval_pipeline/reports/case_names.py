"""Messages name cases by id, which is what JSON readers want. People get the questions."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from rag_eval_pipeline.reports.model import CaseRow, SuiteSummary
from rag_eval_pipeline.reports.wording import one_line

_QUOTED = re.compile(r"(?<!\w)'([^'\n]+)'(?!\w)")
# The id of a case that was given none. It tells a reader nothing.
_MADE_UP = re.compile(r"q-[0-9a-f]{12}")
_LONGEST = 70
_CHECKS_NAMED = 3


def questions_named(summary: SuiteSummary, rows: Sequence[CaseRow]) -> dict[str, str]:
    """By id, the questions of the cases that the summary's messages name."""
    texts = [*summary.errors, *summary.warnings, *summary.notes]
    texts += [gate.message for gate in summary.gates]
    named = {id_ for text in texts for id_ in _QUOTED.findall(text)}
    named.update(id_ for gate in summary.gates for id_ in list(gate.reasons)[:_CHECKS_NAMED])
    # Where a document has the same id, a message could mean either.
    named.difference_update(id_ for row in rows for id_ in (*row.expected, *row.returned))
    return {
        row.id: one_line(row.question, _LONGEST) for row in rows if row.id in named and row.question
    }


def with_questions(text: str, summary: SuiteSummary) -> str:
    def name(quoted: re.Match[str]) -> str:
        if (question := summary.questions.get(quoted[1])) is None:
            return quoted[0]
        return f"“{question}”" if _MADE_UP.fullmatch(quoted[1]) else f"“{question}” ({quoted[0]})"

    return _QUOTED.sub(name, text)


def for_people(summary: SuiteSummary) -> SuiteSummary:
    """A copy whose messages name cases by their questions."""
    texts = {
        kind: [with_questions(text, summary) for text in getattr(summary, kind)]
        for kind in ("errors", "warnings", "notices", "notes")
    }
    gates = [replace(gate, message=with_questions(gate.message, summary)) for gate in summary.gates]
    return replace(summary, gates=gates, **texts)
