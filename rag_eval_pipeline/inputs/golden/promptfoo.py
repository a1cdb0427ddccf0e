"""promptfoo's assertions, as checks, rubrics and reference answers. No code in them is run."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import msgspec

from rag_eval_pipeline.credentials.written import named_texts
from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.cells import as_list
from rag_eval_pipeline.inputs.formats.rows import Spelled, is_blank, number_of, plain, scalar_text
from rag_eval_pipeline.inputs.formats.yaml_files import parse_yaml
from rag_eval_pipeline.inputs.golden.case_checks import count_of
from rag_eval_pipeline.inputs.golden.values import Cell, unpacked
from rag_eval_pipeline.inputs.patterns import schema_validator, valid_pattern
from rag_eval_pipeline.inputs.problems import Problems, Unreadable, Unrun, excerpt
from rag_eval_pipeline.records import Check

# The columns that are added to a row.
REFERENCES, CHECKS, RUBRICS = ADDED = ("assert.reference", "assert.checks", "assert.rubric")
# A member of a set that is not run is SKIPPED. It counts as holding, so the others can still fail.
SET, SKIPPED = "assert-set", "skipped"
# The kinds that a model decides, each with our metric that asks the same.
JUDGED = {
    "context-faithfulness": "faithfulness",
    "context-recall": "faithfulness",
    "context-relevance": "context_relevance",
    "answer-relevance": "answer_relevance",
    **dict.fromkeys(("factuality", "model-graded-factuality"), "answer_correctness"),
    **dict.fromkeys(("similar", "similar:cosine"), "sentence_bert_cosine"),
    **dict.fromkeys(("llm-rubric", "g-eval", "model-graded-closedqa"), "rubric"),
}
VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_WITH_REFERENCE = {
    *("equals", "similar", "factuality", "model-graded-factuality", "context-recall"),
    *("rouge-n", "bleu", "gleu", "meteor", "levenshtein"),
}
_OBSTACLES = {
    "transform": "has a transform or a scoring function, which is code",
    "template": "has a template other than a plain {{variable}} of its test",
    "trace": "is on steps other than calls of tools, which a reply does not have",
    "file": "names a file that is code or is not there",
}
_COLUMN = re.compile(r"assert(s|ions)?|__expected\d*", re.IGNORECASE)
# A table's cell, such as `similar(0.8): text` or `is-json`. With no known type it means `equals`.
_TYPED = re.compile(
    r"(?P<type>(?:not-)?(?:i?contains(?:-all|-any)?|(?:is|contains)-(?:json|html|sql|xml)|equals"
    r"|regex|starts-with|levenshtein|word-count|cost|latency|is-refusal|is-valid-[a-z-]+|rouge-n"
    r"|similar:(?:dot|euclidean)"
    rf"|{'|'.join(reversed(JUDGED))}|bleu|gleu|meteor|javascript|python|ruby|webhook|classifier|pi"
    r"|moderation|guardrails|perplexity(?:-score)?|finish-reason|(?:agent|search)-rubric|skill-used"
    r"|conversation-relevance|tool-call-f1|trajectory:[a-z-]+|trace-[a-z-]+)"
    r"|(?:grade|fn|eval)(?=:))(?:\((?P<threshold>[\d.]+)\))?(?::(?P<value>.*))?",
    re.DOTALL,
)
_SHORT_FORMS = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
# In a table, promptfoo gives these kinds a threshold where the cell has none.
_THRESHOLDS = re.compile("(not-)?(answer-relevance|context-.*|cost|latency|levenshtein|similar)")
_LISTED = re.compile(r'\s*(?:"((?:[^"\\]|\\.|"")*)"|([^,]+))', re.DOTALL)
_STEP_KEYS = ("name", "pattern", "type")

Assertion = dict[str, Any]


def is_assertion(column: str) -> bool:
    return bool(_COLUMN.fullmatch(column))


def with_assertions(values: dict[str, Any], mapped: Collection[str | None]) -> dict[str, Any]:
    """The row, with columns for what its assertions give. One that is `mapped` gives no check.

    Reference answers are taken only where no variable already gives them.
    """
    variables = {name.removeprefix("vars."): value for name, value in values.items()}
    given = {
        name: [_filled(item, variables) for item in _listed(name, values[name])]
        for name in values
        if is_assertion(name)
    }
    references = [
        value
        for assertion in _members([item for listed in given.values() for item in listed])
        if assertion["type"] in _WITH_REFERENCE
        for value in as_list(assertion.get("value"))
        if isinstance(value, str) and not _obstacle_in(value)
    ]
    added: dict[str, Any] = {}
    if references and not any(
        names.field_of(name) == "answers" and values[name] for name in values
    ):
        added[REFERENCES] = list(dict.fromkeys(references))
    own = [item for name in given if name not in mapped for item in given[name]]
    for name, value in values.items():
        setting = re.fullmatch(r"__config:__expected(\d*):threshold", name)
        if setting and not is_blank(value) and 0 <= (at := int(setting[1] or 1) - 1) < len(own):
            own[at] = own[at] | {"threshold": value}
    if own and not is_blank(threshold := values.get("threshold", values.get("__threshold"))):
        own = [{"type": SET, "threshold": threshold, "assert": own}]
    options = values["options"] if isinstance(values.get("options"), dict) else {}
    if values.get("assertScoringFunction") or any(map(options.get, ("transform", "postprocess"))):
        own = [item | {"transform": True} for item in own]
    for item in _members(own):
        added.setdefault(CHECKS, []).append(item)
        if JUDGED.get(item["type"]) == "rubric" and not _obstacle(item):
            added.setdefault(RUBRICS, []).extend(as_list(item.get("value")))
    return values | added if added else values


def declines_defaults(values: dict[str, Any]) -> bool:
    """Whether the test turns off the assertions of `defaultTest`."""
    options = values.get("options")
    return isinstance(options, dict) and plain(options.get("disableDefaultAsserts")) is True


def checks(value: Any, cell: Cell) -> list[Check]:
    """The assertions that can be run. The cell is told of each of the others."""
    found = (_check(assertion, cell) for assertion in _members(_listed("", value)))
    return [check for check in found if check and check.type != SKIPPED]


def why_not_run(unrun: Unrun) -> str:
    return f"{excerpt(unrun.kind)} {_OBSTACLES.get(unrun.obstacle, 'is no kind that can be run')}"


def filled_in(value: Any, variables: Mapping[str, Any]) -> Any:
    """With each plain `{{variable}}` filled in. Any other template stays."""

    def variable(found: re.Match[str]) -> str:
        known = variables.get(found[1])
        return found[0] if known is None or isinstance(known, list | dict) else _as_text(known)

    if isinstance(value, list):
        return [filled_in(item, variables) for item in value]
    return VARIABLE.sub(variable, value) if type(value) is str else value


def as_javascript(value: Any) -> Any:
    """A value of YAML as promptfoo reads it, for which 1.50 and 007 are numbers."""
    return plain(value, lambda text: float(text) if isinstance(text, Spelled) else text)


def _listed(column: str, value: Any) -> list[Assertion]:
    if is_blank(value):
        return []
    if column.startswith("__"):
        return [_from_cell(scalar_text(value) if not isinstance(value, list | dict) else "")]
    return [_from_item(item) for item in as_list(unpacked(value)) if not is_blank(item)]


def _from_item(item: Any) -> Assertion:
    if isinstance(item, dict):
        return item | {"type": str(item.get("type", next(iter(item), "")))}
    # A sentence is not taken for the exact answer, as it is under `__expected`.
    return _typed(str(item)) or {"type": str(item)}


def _from_cell(text: str) -> Assertion:
    found = _typed(text) or {"type": "equals", "value": text.strip()}
    if _THRESHOLDS.fullmatch(found["type"]):
        found.setdefault("threshold", 0.8 if found["type"].endswith("similar") else 0.75)
    return found


def _typed(text: str) -> Assertion | None:
    if not (found := _TYPED.fullmatch(text.strip())):
        return None
    parts = {key: part.strip() for key, part in found.groupdict().items() if part}
    return parts | {"type": _SHORT_FORMS.get(found["type"], found["type"])}


def _inner(assertion: Assertion) -> list[Assertion]:
    return _listed("", assertion.get("assert", assertion.get("value")))


def _members(assertions: list[Assertion]) -> Iterator[Assertion]:
    """A set without a threshold is just its members."""
    for item in assertions:
        if item["type"] == SET and item.get("threshold") is None and not _obstacle(item):
            yield from _members(_inner(item))
        else:
            yield item


def _filled(assertion: Assertion, variables: Mapping[str, Any]) -> Assertion:
    if assertion["type"] == SET:
        return assertion | {"assert": [_filled(item, variables) for item in _inner(assertion)]}
    if assertion["type"].removeprefix("not-") in _TRAJECTORIES:
        value = as_javascript(assertion.get("value"))
        return assertion | {"value": plain(value, lambda text: filled_in(text, variables))}
    return assertion | {"value": filled_in(assertion.get("value"), variables)}


def _obstacle_in(value: Any) -> str | None:
    text = value.strip() if isinstance(value, str) else ""
    if text.startswith(("file://", "package:")):
        return "file"
    return "template" if re.search(r"\{[{%#]", text) else None


def _obstacle(assertion: Assertion) -> str | None:
    kind = assertion["type"]
    if kind.removeprefix("not-") not in _VALUES and kind not in (SET, SKIPPED):
        return str(kind).removeprefix("not-") or "untyped"
    value = assertion.get("value")
    if kind.removeprefix("not-") in _TRAJECTORIES:
        if _is_on_other_steps(value):
            return "trace"
        value = [text for _, text in named_texts(value)]
    found = map(_obstacle_in, as_list(value))
    return "transform" if assertion.get("transform") else next(filter(None, found), None)


def _check(assertion: Assertion, cell: Cell) -> Check | None:
    """None for an assertion without weight, which promptfoo lets pass whatever the reply."""
    kind, given = assertion["type"], assertion.get("value")
    try:
        threshold, weight = (_number(assertion.get(key)) for key in ("threshold", "weight"))
        if weight == 0 and kind != SET:
            return None
        if obstacle := _obstacle(assertion):
            cell.unrun(kind, obstacle)
            kind, value, threshold = SKIPPED, None, None
        elif kind == SET:
            inner = filter(None, (_check(item, cell) for item in _inner(assertion)))
            value = msgspec.json.decode(msgspec.json.encode(list(inner)))
        else:
            value = None if kind == SKIPPED else _VALUES[kind.removeprefix("not-")](given)
        if threshold is None and kind.removeprefix("not-") in ("cost", "latency"):
            raise Unreadable("needs a threshold")
    except Unreadable as error:
        raise Unreadable(f"the assertion '{kind}': {error}") from None
    if kind.endswith("regex") and value != _as_text(given):
        cell.note("a backspace in a pattern is read as \\b. Put single quotes round the pattern.")
    return Check(kind, value, threshold, 1.0 if weight is None else weight)


def _number(value: Any) -> float | None:
    if value is not None and ((number := number_of(value)) is None or number < 0):
        raise Unreadable(f"{excerpt(value)} should be a number")
    return None if value is None else number


def _as_text(value: Any) -> str:
    return scalar_text(as_javascript(value))


def _text(value: Any) -> str:
    if not (text := _as_text(value)):
        raise Unreadable("needs a value")
    return text


def _texts(value: Any) -> list[str]:
    return [_text(item) for item in as_list(value) or [None]]


def _separated(value: Any) -> list[str]:
    """A list, or one text with commas, in which an item may stand between quotes."""
    if type(value) is str:
        value = [
            item
            for quoted, bare in _LISTED.findall(value)
            if (item := re.sub(r'\\(["\\])|"(")', r"\1\2", quoted) or bare.strip())
        ]
    return _texts(value)


def _schema(value: Any) -> Any:
    if is_blank(value):
        return None
    tree = parse_yaml(value, "the schema", Problems("")) if type(value) is str else value
    schema_validator(schema := as_javascript(tree), as_promptfoo=True)
    return schema


def _word_range(value: Any) -> dict[str, float]:
    ends = value if isinstance(value, dict) else {"min": value, "max": value}
    found = {key: end for key in ("min", "max") if (end := _number(ends.get(key))) is not None}
    if not found:
        raise Unreadable("needs a number, or 'min' and 'max'")
    return found


def _is_on_other_steps(value: Any) -> bool:
    """Whether an assertion is on such steps as messages, which only promptfoo's traces have."""
    return isinstance(value, dict) and value.get("type", "tool") not in ("tool", ["tool"])


def _fields(value: Any, known: Collection[str]) -> dict[str, Any]:
    """A key that is not known may change the meaning, so it is refused."""
    if not isinstance(value, dict):
        raise Unreadable(f"needs a mapping, not {excerpt(value)}")
    if unknown := [key for key in value if key not in known]:
        raise Unreadable(f"'{unknown[0]}' is not understood; it takes {', '.join(known)}")
    return value


def _tool(value: Any) -> str:
    named = value.get("pattern") or value.get("name") if isinstance(value, dict) else value
    if not isinstance(named, str) or not named or _is_on_other_steps(value):
        raise Unreadable("needs the name or pattern of a tool")
    return named


def _tools(value: Any) -> list[str]:
    return [_tool(item) for item in (value if isinstance(value, list) and value else [value])]


def _is_exact(fields: dict[str, Any], usual: str) -> bool:
    if fields.get("mode", usual) not in (usual, "exact"):
        raise Unreadable(f"its mode should be {usual} or exact")
    return fields.get("mode") == "exact"


def _count_range(value: Any) -> dict[str, int]:
    fields = _fields(value, (*_STEP_KEYS, "min", "max"))
    return {end: count_of(fields[end]) for end in ("min", "max") if end in fields}


def _tool_used(value: Any) -> list[str] | dict[str, Any]:
    if isinstance(value, dict):
        return {"tool": _tool(value), "min": 1} | _count_range(value)
    return _tools(value)


def _step_count(value: Any) -> dict[str, Any]:
    if not (ends := _count_range(value)):
        raise Unreadable("needs 'min' or 'max'")
    return {"tool": _tool({"name": "*"} | value)} | ends


def _tool_sequence(value: Any) -> dict[str, Any]:
    fields = _fields({"steps": value} if isinstance(value, list) else value, ("steps", "mode"))
    return {"tools": _tools(fields.get("steps")), "exact": _is_exact(fields, "in_order")}


def _tool_arguments(value: Any) -> dict[str, Any]:
    fields = _fields(value, (*_STEP_KEYS, "args", "arguments", "mode"))
    if (arguments := fields.get("args", fields.get("arguments"))) is None:
        raise Unreadable("needs 'args'")
    return {"tool": _tool(fields), "arguments": arguments, "exact": _is_exact(fields, "partial")}


# How the value of each kind is read.
_TRAJECTORIES: dict[str, Callable[[Any], Any]] = {
    "trajectory:tool-used": _tool_used,
    "trajectory:tool-sequence": _tool_sequence,
    "trajectory:tool-args-match": _tool_arguments,
    "trajectory:step-count": _step_count,
}
# The kinds that are run, and how the value of each is read.
_VALUES: dict[str, Any] = {
    "equals": lambda value: (as_javascript if isinstance(value, list | dict) else _as_text)(value),
    **dict.fromkeys(("contains", "icontains", "starts-with", "levenshtein"), _text),
    **dict.fromkeys(("contains-all", "contains-any", "icontains-all", "icontains-any"), _separated),
    "regex": lambda value: valid_pattern(_text(value), "javascript"),
    **dict.fromkeys(("is-json", "contains-json"), _schema),
    "word-count": _word_range,
    **_TRAJECTORIES,
    **dict.fromkeys(JUDGED, _texts),
    **dict.fromkeys(("is-refusal", "latency", "cost", "answer-relevance"), lambda value: None),
    **dict.fromkeys(("context-faithfulness", "context-relevance"), lambda value: None),
}
