"""The traces of OpenTelemetry, Phoenix, LangSmith and Langfuse, each read as one question."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rag_eval_pipeline.inputs.cells import as_data, unquoted
from rag_eval_pipeline.inputs.column_names import name_key, value_under
from rag_eval_pipeline.inputs.feedback import is_feedback, read_votes
from rag_eval_pipeline.inputs.formats.rows import is_blank
from rag_eval_pipeline.inputs.logs.payloads import (
    LoggedQuestion,
    answer_in,
    conversation_in,
    sources_in,
)
from rag_eval_pipeline.inputs.paths import column_value, value_or_none
from rag_eval_pipeline.inputs.problems import Problems

_MODEL_CALLS = ("llm", "generation", "chat", "text_completion", "generate_content")
_SEARCHES = ("retriever", "retrieval")
_PARTS = (*_MODEL_CALLS, *_SEARCHES, "tool", "prompt")
# The input of these steps is never a user's question.
_INNER_WORK = ("embedding", "embeddings", "evaluator", "parser", "reranker")
# Words in the name of a step. `VectorIndex.query` answers a question, and `index_file` does not.
_INDEXES = re.compile("index|ingest|embed|upsert|upload|split|chunking|crawl|add.?(doc|text)", re.I)
_ASKS = re.compile("query|question|search|retriev|(?<![a-z])(ask|rag)|answer|chat", re.IGNORECASE)
# Such as u-1234 or an e-mail address.
_IDENTIFIER = re.compile(r"[!-~]*[\d_@][!-~]*(?<!\?)")
_AI_SDK_KINDS = {"toolCall": "tool"} | dict.fromkeys(("embed", "embedMany", "doEmbed"), "embedding")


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


Fields = dict[str, Any]
Reader = Callable[[Fields], Iterator[Span | Rating]]


def exchanges_of(
    spans: Sequence[Span], ratings: Sequence[Rating], columns: dict[str, str], problems: Problems
) -> Iterator[LoggedQuestion]:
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
        yield LoggedQuestion(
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
        """A step of indexing gets documents as its input, and no question."""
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
        for rating, vote in zip(
            own, read_votes(name, (rating.value for rating in own)), strict=True
        ):
            if vote is not None:
                votes[rating.of].append(vote)
    return votes


@lru_cache(maxsize=256)
def tracer_of(columns: tuple[str, ...]) -> tuple[str, Reader] | None:
    """The name and reader of the tool that writes records with these keys, if one does."""
    keys = set(map(name_key, columns))
    for name, reader, signs in _TRACERS:
        if any(keys.issuperset(sign.split()) for sign in signs):
            return name, reader
    return None


def _otlp(request: Fields) -> Iterator[Span | Rating]:
    """An export request in OTLP's JSON. Tempo calls its resources batches."""
    for resource in _records(request, "resourcespans", "batches"):
        for scope in _records(resource, "scopespans", "instrumentationlibraryspans"):
            for span in _records(scope, "spans"):
                yield from _open_telemetry(span)


def _open_telemetry(record: Fields) -> Iterator[Span | Rating]:
    """A span of OTLP, of the SDK's console, or of Phoenix's API or data frame."""
    flat = {key: value for key, value in record.items() if not is_blank(value)}
    attributes = _attributes(flat.pop("attributes", None))
    span = _nested(flat)
    attributes = _nested(attributes) or span.get("attributes", {})
    context = as_data(value_under(span, ("context", "spancontext")))
    ids = span | context if isinstance(context, dict) else span

    def first(*paths: str) -> Any:
        return _with_lists(as_data(value_or_none(paths, attributes)))

    kind = first("openinference.span.kind", "gen_ai.operation.name", "langfuse.observation.type")
    kind = kind or _AI_SDK_KINDS.get(str(first("ai.operationId")).split(".")[-1])
    if first("gen_ai.prompt", "gen_ai.request.model", "ai.model.id"):
        kind = kind or "llm"
    trace = _text_at(ids, "traceid")
    yield Span(
        trace=trace,
        id=_text_at(ids, "spanid", "id"),
        parent=str(
            value_or_none(("parent_span_id", "parent_id", "parentSpanContext.spanId"), span)
        ),
        kind=str(kind or _text_at(span, "spankind")).lower(),
        start=_text_at(span, "starttimeunixnano", "starttime"),
        input=first(
            *("llm.input_messages", "input.value", "gen_ai.retrieval.query.text"),
            *("gen_ai.input.messages", "gen_ai.prompt", "langfuse.observation.input"),
            *("langfuse.trace.input", "traceloop.entity.input", "ai.prompt", "ai.toolCall.args"),
        ),
        output=first(
            *("retrieval.documents", "llm.output_messages", "output.value"),
            *("gen_ai.retrieval.documents", "gen_ai.output.messages", "gen_ai.completion"),
            *("langfuse.observation.output", "traceloop.entity.output"),
            *("langfuse.trace.output", "ai.response.text", "ai.toolCall.result"),
        ),
        name=_text_at(span, "name"),
    )
    for event in _records(span, "events"):
        said = _attributes(event.get("attributes"))
        if name := said.get("gen_ai.evaluation.name"):
            value = said.get("gen_ai.evaluation.score.value")
            label = said.get("gen_ai.evaluation.score.label")
            yield Rating(trace, str(name), label if value is None else value)
    # A data frame of spans that was joined with one of annotations.
    if "annotation_name" in span:
        yield from _phoenix_annotation(record | {"span_id": _text_at(ids, "spanid")})
    for annotation in _records(span, "annotations"):
        yield from _phoenix_annotation({"span_id": trace} | annotation)


def _phoenix_annotation(record: Fields) -> Iterator[Rating]:
    result = as_data(_nested(record).get("result"))
    if _text_at(record, "annotatorkind") in ("HUMAN", ""):
        said = result if isinstance(result, dict) else record
        name, value = _text_at(record, "annotationname", "name"), _filled(said, "score", "label")
        by_a_person = _text_at(record, "annotatorkind") == "HUMAN"
        yield Rating(_text_at(record, "spanid", "traceid"), name, value, by_a_person)


def _langsmith(run: Fields) -> Iterator[Span | Rating]:
    """A run, with its `child_runs` if they were loaded."""
    id_ = _text_at(run, "id", "runid")
    trace = _text_at(run, "traceid") or id_
    yield Span(
        *(trace, id_, _text_at(run, "parentrunid"), _text_at(run, "runtype").lower()),
        *(
            _text_at(run, "starttime"),
            value_under(run, ("inputs",)),
            value_under(run, ("outputs",)),
        ),
        name=_text_at(run, "name"),
    )
    stats = as_data(value_under(run, ("feedbackstats",)))
    for name, figures in stats.items() if isinstance(stats, dict) else ():
        if isinstance(figures, dict) and figures.get("avg") is not None:
            yield Rating(trace, name, figures["avg"])
        elif isinstance(figures, dict):
            yield from (Rating(trace, name, value) for value in figures.get("values") or ())
    for child in _records(run, "childruns"):
        yield from _langsmith(child | {"trace_id": trace})


def _langsmith_feedback(record: Fields) -> Iterator[Rating]:
    source = as_data(value_under(record, ("feedbacksource",)))
    if not (isinstance(source, dict) and source.get("type") in ("model", "auto_eval")):
        yield Rating(
            _text_at(record, "runid"), _text_at(record, "key"), _filled(record, "score", "value")
        )


def _langfuse_download(download: Fields) -> Iterator[Span | Rating]:
    """One trace, as its page's button saves it."""
    trace = as_data(value_under(download, ("trace",)))
    record = download | trace if isinstance(trace, dict) else download
    # The trace may list its observations too, without their input and output.
    listed = _records(download, "observations") or _records(record, "observations")
    yield from _langfuse_trace(record | {"observations": listed})


def _langfuse_trace(record: Fields) -> Iterator[Span | Rating]:
    trace = _text_at(record, "id")
    # A trace is the root of its observations.
    yield from _langfuse_observation(record | {"traceId": trace, "type": "", "startTime": ""})
    for observation in _records(record, "observations"):
        yield from _langfuse_observation(observation | {"traceId": trace})


def _langfuse_observation(record: Fields) -> Iterator[Span | Rating]:
    trace, id_ = _text_at(record, "traceid"), _text_at(record, "id")
    parent = _text_at(record, "parentobservationid") or (trace if id_ != trace else "")
    yield Span(
        *(trace, id_, parent, _text_at(record, "type").lower(), _text_at(record, "starttime")),
        *(
            value_under(record, ("input",)),
            value_under(record, ("output",)),
            _text_at(record, "name"),
        ),
    )
    for score in _records(record, "scores"):
        yield from _langfuse_score(score | {"traceId": trace})
    # The export of a table has a column for each name of a score, which holds a list.
    for name in (name for name in record if is_feedback(name, by_a_person=True)):
        values = as_data(record[name])
        for value in values if isinstance(values, list) else [values]:
            yield Rating(trace, name, value)


def _langfuse_score(record: Fields) -> Iterator[Rating]:
    # The number of a category is only its place in a list.
    value = _filled(record, "stringvalue", "value")
    if (source := _text_at(record, "source")) != "EVAL":
        of = _text_at(record, "traceid", "observationid")
        yield Rating(of, _text_at(record, "name"), value, by_a_person=source == "ANNOTATION")


# Each tool with its reader, and the sets of keys that only its records have.
_TRACERS: tuple[tuple[str, Reader, tuple[str, ...]], ...] = (
    ("OpenTelemetry", _otlp, ("resourcespans", "batches")),
    ("Phoenix", _open_telemetry, ("contexttraceid contextspanid", "context spankind")),
    ("OpenTelemetry", _open_telemetry, ("context attributes", "spancontext attributes")),
    ("OpenTelemetry", _open_telemetry, ("traceid spanid attributes", "traceid id attributes")),
    ("Phoenix", _phoenix_annotation, ("annotatorkind",)),
    ("LangSmith", _langsmith, ("runtype inputs",)),
    ("LangSmith", _langsmith_feedback, ("runid key score", "runid key value")),
    ("Langfuse", _langfuse_download, ("trace observations",)),
    ("Langfuse", _langfuse_observation, ("traceid type starttime",)),
    ("Langfuse", _langfuse_score, ("traceid name value source", "traceid name value datatype")),
    (
        "Langfuse",
        _langfuse_trace,
        ("id input bookmarked", "id input htmlpath", "id input observations", "id input release"),
    ),
)


def _filled(record: Fields, *keys: str) -> Any:
    return value_under({key: value for key, value in record.items() if not is_blank(value)}, keys)


def _text_at(record: Fields, *keys: str) -> str:
    value = _filled(record, *keys)
    return "" if value is None else str(value)


def _records(record: Fields, *keys: str) -> list[Fields]:
    found = as_data(value_under(record, keys))
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def _attributes(given: Any) -> Fields:
    """OTLP writes a mapping as a list of keys and typed values."""
    found = as_data(given)
    if isinstance(found, list):
        pairs = (pair for pair in found if isinstance(pair, dict))
        return {str(pair.get("key")): _any_value(pair.get("value")) for pair in pairs}
    return found if isinstance(found, dict) else {}


def _any_value(typed: Any) -> Any:
    if not isinstance(typed, dict):
        return typed
    if isinstance(array := value_under(typed, ("arrayvalue",)), dict):
        return list(map(_any_value, _records(array, "values")))
    if isinstance(mapping := value_under(typed, ("kvlistvalue",)), dict):
        return _attributes(mapping.get("values"))
    return next(iter(typed.values()), None)


def _nested(flat: Fields) -> Fields:
    """Keys such as `documents.0.id` as mappings within mappings."""
    tree: Fields = {}
    for path, value in flat.items():
        *steps, last = path.split(".")
        node = tree
        for step in steps:
            if not isinstance(node.get(step), dict):
                node[step] = {}
            node = node[step]
        node.setdefault(last, value)
    return tree


def _with_lists(value: Any) -> Any:
    """A mapping whose keys are all numbers was a list, and its items' keys may be paths too."""
    if isinstance(value, list):
        return [_with_lists(_nested(item)) if isinstance(item, dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    if value and all(map(str.isdecimal, value)):
        return [_with_lists(value[key]) for key in sorted(value, key=int)]
    return {key: _with_lists(item) for key, item in value.items()}
