"""The records of OpenTelemetry, Phoenix, LangSmith and Langfuse, as spans and ratings."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from rag_eval_pipeline.inputs.cells import as_data
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.feedback import is_feedback
from rag_eval_pipeline.inputs.formats.rows import is_blank
from rag_eval_pipeline.inputs.golden.values import pick
from rag_eval_pipeline.inputs.logs.spans import Rating, Span
from rag_eval_pipeline.inputs.paths import value_or_none

Record = dict[str, Any]
Reader = Callable[[Record], Iterator[Span | Rating]]

_AI_SDK_KINDS = {"toolCall": "tool"} | dict.fromkeys(("embed", "embedMany", "doEmbed"), "embedding")


@lru_cache(maxsize=256)
def tracer_of(columns: tuple[str, ...]) -> tuple[str, Reader] | None:
    """The name and reader of the tool that writes records with these keys, if one does."""
    keys = set(map(name_key, columns))
    for name, reader, signs in _TRACERS:
        if any(keys.issuperset(sign.split()) for sign in signs):
            return name, reader
    return None


def _otlp(request: Record) -> Iterator[Span | Rating]:
    """An export request in OTLP's JSON. Tempo calls its resources batches."""
    for resource in _records(request, "resourcespans", "batches"):
        for scope in _records(resource, "scopespans", "instrumentationlibraryspans"):
            for span in _records(scope, "spans"):
                yield from _open_telemetry(span)


def _open_telemetry(record: Record) -> Iterator[Span | Rating]:
    """A span of OTLP, of the SDK's console, or of Phoenix's API or data frame."""
    flat = {key: value for key, value in record.items() if not is_blank(value)}
    attributes = _attributes(flat.pop("attributes", None))
    span = _nested(flat)
    attributes = _nested(attributes) or span.get("attributes", {})
    context = as_data(pick(span, ("context", "spancontext")))
    ids = span | context if isinstance(context, dict) else span

    def first(*paths: str) -> Any:
        return _with_lists(as_data(value_or_none(paths, attributes)))

    kind = first("openinference.span.kind", "gen_ai.operation.name", "langfuse.observation.type")
    kind = kind or _AI_SDK_KINDS.get(str(first("ai.operationId")).split(".")[-1])
    if first("gen_ai.prompt", "gen_ai.request.model", "ai.model.id"):
        kind = kind or "llm"
    trace = _text(ids, "traceid")
    yield Span(
        trace=trace,
        id=_text(ids, "spanid", "id"),
        parent=str(
            value_or_none(("parent_span_id", "parent_id", "parentSpanContext.spanId"), span)
        ),
        kind=str(kind or _text(span, "spankind")).lower(),
        start=_text(span, "starttimeunixnano", "starttime"),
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
        name=_text(span, "name"),
    )
    for event in _records(span, "events"):
        said = _attributes(event.get("attributes"))
        if name := said.get("gen_ai.evaluation.name"):
            value = said.get("gen_ai.evaluation.score.value")
            label = said.get("gen_ai.evaluation.score.label")
            yield Rating(trace, str(name), label if value is None else value)
    # A data frame of spans that was joined with one of annotations.
    if "annotation_name" in span:
        yield from _phoenix_annotation(record | {"span_id": _text(ids, "spanid")})
    for annotation in _records(span, "annotations"):
        yield from _phoenix_annotation({"span_id": trace} | annotation)


def _phoenix_annotation(record: Record) -> Iterator[Rating]:
    result = as_data(_nested(record).get("result"))
    if _text(record, "annotatorkind") in ("HUMAN", ""):
        said = result if isinstance(result, dict) else record
        name, value = _text(record, "annotationname", "name"), _filled(said, "score", "label")
        by_a_person = _text(record, "annotatorkind") == "HUMAN"
        yield Rating(_text(record, "spanid", "traceid"), name, value, by_a_person)


def _langsmith(run: Record) -> Iterator[Span | Rating]:
    """A run, with its `child_runs` if they were loaded."""
    id_ = _text(run, "id", "runid")
    trace = _text(run, "traceid") or id_
    yield Span(
        *(trace, id_, _text(run, "parentrunid"), _text(run, "runtype").lower()),
        *(_text(run, "starttime"), pick(run, ("inputs",)), pick(run, ("outputs",))),
        name=_text(run, "name"),
    )
    stats = as_data(pick(run, ("feedbackstats",)))
    for name, figures in stats.items() if isinstance(stats, dict) else ():
        if isinstance(figures, dict) and figures.get("avg") is not None:
            yield Rating(trace, name, figures["avg"])
        elif isinstance(figures, dict):
            yield from (Rating(trace, name, value) for value in figures.get("values") or ())
    for child in _records(run, "childruns"):
        yield from _langsmith(child | {"trace_id": trace})


def _langsmith_feedback(record: Record) -> Iterator[Rating]:
    source = as_data(pick(record, ("feedbacksource",)))
    if not (isinstance(source, dict) and source.get("type") in ("model", "auto_eval")):
        yield Rating(
            _text(record, "runid"), _text(record, "key"), _filled(record, "score", "value")
        )


def _langfuse_download(download: Record) -> Iterator[Span | Rating]:
    """One trace, as its page's button saves it."""
    trace = as_data(pick(download, ("trace",)))
    record = download | trace if isinstance(trace, dict) else download
    # The trace may list its observations too, without their input and output.
    listed = _records(download, "observations") or _records(record, "observations")
    yield from _langfuse_trace(record | {"observations": listed})


def _langfuse_trace(record: Record) -> Iterator[Span | Rating]:
    trace = _text(record, "id")
    # A trace is the root of its observations.
    yield from _langfuse_observation(record | {"traceId": trace, "type": "", "startTime": ""})
    for observation in _records(record, "observations"):
        yield from _langfuse_observation(observation | {"traceId": trace})


def _langfuse_observation(record: Record) -> Iterator[Span | Rating]:
    trace, id_ = _text(record, "traceid"), _text(record, "id")
    parent = _text(record, "parentobservationid") or (trace if id_ != trace else "")
    yield Span(
        *(trace, id_, parent, _text(record, "type").lower(), _text(record, "starttime")),
        *(pick(record, ("input",)), pick(record, ("output",)), _text(record, "name")),
    )
    for score in _records(record, "scores"):
        yield from _langfuse_score(score | {"traceId": trace})
    # The export of a table has a column for each name of a score, which holds a list.
    for name in (name for name in record if is_feedback(name, by_a_person=True)):
        values = as_data(record[name])
        for value in values if isinstance(values, list) else [values]:
            yield Rating(trace, name, value)


def _langfuse_score(record: Record) -> Iterator[Rating]:
    # The number of a category is only its place in a list.
    value = _filled(record, "stringvalue", "value")
    if (source := _text(record, "source")) != "EVAL":
        of = _text(record, "traceid", "observationid")
        yield Rating(of, _text(record, "name"), value, by_a_person=source == "ANNOTATION")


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


def _filled(record: Record, *keys: str) -> Any:
    return pick({key: value for key, value in record.items() if not is_blank(value)}, keys)


def _text(record: Record, *keys: str) -> str:
    value = _filled(record, *keys)
    return "" if value is None else str(value)


def _records(record: Record, *keys: str) -> list[Record]:
    found = as_data(pick(record, keys))
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def _attributes(given: Any) -> Record:
    """OTLP writes a mapping as a list of keys and typed values."""
    found = as_data(given)
    if isinstance(found, list):
        pairs = (pair for pair in found if isinstance(pair, dict))
        return {str(pair.get("key")): _any_value(pair.get("value")) for pair in pairs}
    return found if isinstance(found, dict) else {}


def _any_value(typed: Any) -> Any:
    if not isinstance(typed, dict):
        return typed
    if isinstance(array := pick(typed, ("arrayvalue",)), dict):
        return list(map(_any_value, _records(array, "values")))
    if isinstance(mapping := pick(typed, ("kvlistvalue",)), dict):
        return _attributes(mapping.get("values"))
    return next(iter(typed.values()), None)


def _nested(flat: Record) -> Record:
    """Keys such as `documents.0.id` as mappings within mappings."""
    tree: Record = {}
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
        return [_with_lists(_nested(one)) if isinstance(one, dict) else one for one in value]
    if not isinstance(value, dict):
        return value
    if value and all(map(str.isdecimal, value)):
        return [_with_lists(value[key]) for key in sorted(value, key=int)]
    return {key: _with_lists(item) for key, item in value.items()}
