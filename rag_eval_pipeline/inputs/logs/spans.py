"""From the spans of any tracing tool to one exchange for each trace."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rag_eval_pipeline.inputs.cells import as_data, unquoted
from rag_eval_pipeline.inputs.feedback import is_feedback, read_votes
from rag_eval_pipeline.inputs.logs.exchange import Exchange
from rag_eval_pipeline.inputs.logs.payloads import answer_in, conversation_in, sources_in
from rag_eval_pipeline.inputs.paths import column_value
from rag_eval_pipeline.inputs.problems import Problems

_MODEL_CALLS = ("llm", "generation", "chat", "text_completion", "generate_content")
_SEARCHES = ("retriever", "retrieval")
_PARTS = (*_MODEL_CALLS, *_SEARCHES, "tool", "prompt")
# Their input is never a user's question.
_INNER_WORK = ("embedding", "embeddings", "evaluator", "parser", "reranker")
# Words in the name of a step. `VectorIndex.query` answers a question, and `index_file` does not.
_INDEXES = re.compile("index|ingest|embed|upsert|upload|split|chunking|crawl|add.?(doc|text)", re.I)
_ASKS = re.compile("query|question|search|retriev|(?<![a-z])(ask|rag)|answer|chat", re.IGNORECASE)
# Such as u-1234 or an e-mail address.
_IDENTIFIER = re.compile(r"[!-~]*[\d_@][!-~]*(?<!\?)")


@dataclass(frozen=True, slots=True)
class Span:
    """One step of a request. Ids are text, and empty where there is none."""

    trace: str
    id: str
    parent: str
    # The tool's own word, in lower case, such as "retriever".
    kind: str
    # Sorts as the times do.
    start: str
    input: Any
    output: Any
    name: str = ""


@dataclass(frozen=True, slots=True)
class Rating:
    """A named score that no model gave, on a trace or on a span."""

    of: str
    name: str
    value: Any
    # The tool says that a person gave it.
    by_a_person: bool = False


def exchanges_of(
    spans: Sequence[Span], ratings: Sequence[Rating], columns: dict[str, str], problems: Problems
) -> Iterator[Exchange]:
    """`columns` may name the `feedback` score, and the `question` and `answer` in a payload."""
    traces: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        traces[span.trace].append(span)
    votes = _votes(ratings, columns.get("feedback"), problems)
    for trace, own in traces.items():
        steps = _outermost_first(own)
        for asking in steps:
            turns = conversation_in(_within(asking.input, columns.get("question")))
            if turns and not _IDENTIFIER.fullmatch(turns[-1].question):
                break
        else:
            problems.note("a trace holds no question, and is left out.", f"trace {trace}")
            continue
        # The last call of a model writes the answer; earlier ones rewrite the question.
        calls = [span for span in steps if span.kind in _MODEL_CALLS]
        answering = calls[::-1] if asking.kind in _PARTS else [asking, *calls[::-1]]
        said = (answer_in(_within(span.output, columns.get("answer"))) for span in answering)
        found = [span.output for span in steps if span.kind in _SEARCHES]
        found += [one for span in steps if isinstance(one := as_data(span.output), dict)]
        cast = [vote for id_ in {trace, *(span.id for span in own)} for vote in votes.get(id_, ())]
        yield Exchange(
            question=turns[-1].question,
            history=tuple(turns[:-1]),
            answer=next(filter(None, said), ""),
            sources=next(filter(None, map(sources_in, found)), ()),
            liked=all(cast) if cast else None,
        )


def _outermost_first(spans: Sequence[Span]) -> list[Span]:
    """The application's own steps, then its parts. A prompt holds much more than the question."""
    by_id = {span.id: span for span in spans}
    searches = any(span.kind in _SEARCHES for span in spans)

    def lineage(span: Span) -> list[Span]:
        line = [span]
        while line[-1].parent in by_id and len(line) <= len(spans):
            line.append(by_id[line[-1].parent])
        return line

    def may_ask(span: Span) -> bool:
        """Whatever is done in the course of indexing is given documents."""
        line = [] if searches else lineage(span)
        indexes = any(_INDEXES.search(s.name) and not _ASKS.search(s.name) for s in line)
        return span.kind not in _INNER_WORK and not indexes

    def place(span: Span) -> tuple[bool, bool, int, str]:
        is_call = span.kind in _MODEL_CALLS
        return is_call, span.kind in _PARTS, 0 if is_call else len(lineage(span)), span.start

    # A trace that embeds a text, and neither searches nor writes, indexes that text.
    kinds = {span.kind for span in spans}
    only_embeds = bool(kinds & {"embedding", "embeddings"}) and kinds.isdisjoint(_PARTS)
    if only_embeds and not any(_ASKS.search(span.name) for span in spans):
        return []
    return sorted(filter(may_ask, spans), key=place)


def _within(payload: Any, path: str | None) -> Any:
    """Tools keep a payload as JSON, also where it is a plain text, and some encode it twice."""
    value = unquoted(payload) if isinstance(payload, str) else payload
    return value if path is None else column_value(value, path)


def _votes(
    ratings: Sequence[Rating], named: str | None, problems: Problems
) -> dict[str, list[bool]]:
    by_name: dict[str, list[Rating]] = defaultdict(list)
    for rating in ratings:
        by_name[rating.name].append(rating)
    votes: dict[str, list[bool]] = defaultdict(list)
    for name, own in by_name.items():
        if not (name == named if named else is_feedback(name, all(r.by_a_person for r in own))):
            problems.note(
                f"the score '{name}' is not read as users' feedback. If it is that, pass "
                f"--column {shlex.quote(f'feedback={name}')}."
            )
            continue
        for rating, vote in zip(own, read_votes(name, (one.value for one in own)), strict=True):
            if vote is not None:
                votes[rating.of].append(vote)
    return votes
