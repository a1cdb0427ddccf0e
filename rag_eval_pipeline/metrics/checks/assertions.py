"""promptfoo's assertions, with promptfoo's meaning: on the answer as it came."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from rag_eval_pipeline.credentials import REDACTED
from rag_eval_pipeline.errors import InputError, ModelError
from rag_eval_pipeline.inputs import limits
from rag_eval_pipeline.inputs.formats.yaml_files import parse_yaml
from rag_eval_pipeline.inputs.golden.promptfoo import JUDGED, SET, SKIPPED, as_javascript
from rag_eval_pipeline.inputs.patterns import SPACES, code_units, search
from rag_eval_pipeline.inputs.problems import Problems, excerpt
from rag_eval_pipeline.metrics.base import TOLERANCE, Measurement, Metric, ScoringContext, Trial
from rag_eval_pipeline.metrics.checks.examined import (
    JSON,
    CannotLook,
    Examined,
    around,
    json_fault,
    schema_fault,
    typed,
)
from rag_eval_pipeline.metrics.checks.steps import ON_TRAJECTORIES
from rag_eval_pipeline.metrics.refusals import is_refusal
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Check

_USUAL_DISTANCE = 5
# Whether the assertion holds, and what was seen. `not-` reverses the truth value.
Seen = tuple[bool, str]
Assertion = Callable[[Check, Examined], Seen]


def asserted(check: Check, seen: Examined) -> str | None:
    """What is wrong, or None if the assertion holds."""
    is_negated = check.type.startswith("not-")
    holds, what = _ASSERTIONS[check.type.removeprefix("not-")](check, seen)
    if holds == is_negated:
        return what
    if is_negated and REDACTED in (seen.trial.reply.answer or ""):
        seen.require_whole()
    return None


def _answered(seen: Examined) -> str:
    return f"the answer is {excerpt(seen.output)}"


def _equals(check: Check, seen: Examined) -> Seen:
    if isinstance(check.value, str):
        return seen.output == check.value, _answered(seen)
    is_json = json_fault(seen.output, None) is None
    return is_json and typed(JSON.decode(seen.output)) == typed(check.value), _answered(seen)


def _contains(needed: Callable[[Iterable[bool]], bool], fold: Callable[[str], str]) -> Assertion:
    def test(check: Check, seen: Examined) -> Seen:
        text = fold(seen.output)
        parts = [check.value] if isinstance(check.value, str) else check.value
        held = {part: fold(part) in text for part in parts}
        if needed(held.values()):
            return True, f"the answer has {around(text, fold(max(held, key=held.__getitem__)))}"
        missing = f"{excerpt(min(held, key=held.__getitem__))} is " * (len(held) > 1)
        return False, f"{missing}not in {excerpt(seen.output)}"

    return test


def _regex(check: Check, seen: Examined) -> Seen:
    if (found := search(check.value, seen.output, "javascript")) is None:
        return False, f"not in {excerpt(seen.output)}"
    return True, f"the answer has {around(seen.output, found)}"


def _is_json(check: Check, seen: Examined) -> Seen:
    fault = json_fault(seen.output, check.value, as_promptfoo=True)
    return fault is None, fault or _answered(seen)


def _contains_json(check: Check, seen: Examined) -> Seen:
    found = objects_within(seen.output)
    faults = [schema_fault(value, check.value, as_promptfoo=True) for value in found]
    if None in faults:
        return True, _answered(seen)
    return False, next(filter(None, faults), f"no JSON object is in {excerpt(seen.output)}")


def _levenshtein(check: Check, seen: Examined) -> Seen:
    allowed = _USUAL_DISTANCE if check.threshold is None else check.threshold
    said, wanted = code_units(seen.output), code_units(check.value)
    is_near = abs(len(said) - len(wanted)) <= allowed
    return is_near and edit_distance(said, wanted) <= allowed, _answered(seen)


def edit_distance(text: str, other: str) -> int:
    """The fewest characters to insert, delete or replace to make `other` of `text`."""
    row = list(range(len(other) + 1))
    for done, mine in enumerate(text, 1):
        above, row = row, [done]
        for at, theirs in enumerate(other):
            row.append(min(above[at] + (mine != theirs), above[at + 1] + 1, row[at] + 1))
    return row[-1]


def _word_count(check: Check, seen: Examined) -> Seen:
    count = len(re.findall(f"[^{SPACES}]+", seen.output))
    holds = check.value.get("min", 0) <= count <= check.value.get("max", math.inf)
    return holds, f"the answer has {count:,} words"


def _at_most(what: str, read: Callable[[Examined], Any]) -> Assertion:
    def test(check: Check, seen: Examined) -> Seen:
        if not isinstance(value := read(seen), int | float):
            raise CannotLook(f"the reply's {what} is not known")
        return value <= (check.threshold or 0), f"the {what} is {value:g}"

    return test


def _judged(check: Check, seen: Examined) -> Seen:
    measured, least = seen.judged[repr(check)]
    if measured.value is None:
        raise CannotLook(measured.note)
    said = f"it scores {measured.value:.2f} against {least:g}. {measured.note}"
    return measured.value >= least - TOLERANCE, said.strip(". ")


def members(check: Check) -> list[Check]:
    """The assertions of an `assert-set`; none for any other check."""
    return msgspec.convert(check.value, list[Check]) if check.type == SET else []


def with_members(checks: Sequence[Check]) -> Iterator[Check]:
    for check in checks:
        yield from (check, *with_members(members(check)))


def _score(check: Check, seen: Examined) -> float:
    """From 0 to 1. That of a set is the weighted mean of its members', whatever its threshold."""
    if check.type == SET:
        # promptfoo adds the sets last, and at the threshold itself the rounding decides.
        inner = sorted(members(check), key=lambda member: member.type == SET)
        total = sum(member.weight for member in inner)
        return sum(_score(member, seen) * member.weight for member in inner) / (total or 1)
    holds = asserted(check, seen) is None
    return (seen.judged[repr(check)][0].value or 0) if check.type in JUDGED else float(holds)


def _set(check: Check, seen: Examined) -> Seen:
    broken = ", ".join(member.type for member in members(check) if asserted(member, seen))
    score = _score(check, seen)
    holds = not broken if check.threshold is None else score >= check.threshold
    return holds, f"it scores {score:.2f}" + f", as {broken} does not hold" * bool(broken)


_ASSERTIONS: dict[str, Assertion] = {
    "equals": _equals,
    "contains": _contains(all, str),
    "contains-all": _contains(all, str),
    "contains-any": _contains(any, str),
    "icontains": _contains(all, str.lower),
    "icontains-all": _contains(all, str.lower),
    "icontains-any": _contains(any, str.lower),
    "starts-with": lambda check, seen: (seen.output.startswith(check.value), _answered(seen)),
    "regex": _regex,
    "is-json": _is_json,
    "contains-json": _contains_json,
    "levenshtein": _levenshtein,
    "word-count": _word_count,
    "is-refusal": lambda _, seen: (is_refusal(seen.trial.reply), _answered(seen)),
    "latency": _at_most("latency", lambda seen: seen.trial.latency_ms),
    "cost": _at_most("cost", lambda seen: seen.trial.reply.metadata.get("cost")),
    **ON_TRAJECTORIES,
    SET: _set,
    SKIPPED: lambda check, seen: (True, ""),
    **dict.fromkeys(JUDGED, _judged),
}


_BRACE = re.compile("[{}]")
# Quoted texts and addresses are matched only to pass over their slashes.
_COMMENT = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|(?<![a-zA-Z])'[^'\n]*+'?|://\S*|(?P<start>//+)""")


def objects_within(text: str) -> Iterator[dict[str, Any]]:
    """Each outermost object that promptfoo finds: also one with comments, single quotes or no end.

    Braces are counted as they come, even within quotes.
    """
    start = text.find("{")
    while start >= 0:
        depth, end = 0, len(text)
        for brace in _BRACE.finditer(text, start):
            depth += 1 if brace[0] == "{" else -1
            if not 0 < depth <= limits.NESTING:
                end = brace.end()
                break
        found = None if depth > limits.NESTING else _parsed(text[start:end] + "}" * depth)
        if found is not None:
            yield found
        start = text.find("{", start + 1 if found is None else end)


def _parsed(text: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        return dict(JSON.decode(text))
    as_yaml = _COMMENT.sub(lambda found: "#" if found["start"] else found[0], text)
    # promptfoo's YAML is newer than ours, and allows an empty key.
    as_yaml = re.sub(r"^\{\s*:(?=[\s}])", '{"":', as_yaml)
    with suppress(InputError, ValueError):
        found = as_javascript(parse_yaml(as_yaml, "", Problems("")))
        return found if isinstance(found, dict) else None
    return None


# promptfoo's default threshold. For other kinds its default passes all, so our metric's is used.
_USUAL_SIMILARITY = 0.75


def metric_of(kind: str) -> Metric[Any] | None:
    """The metric that asks the same as an assertion which a model decides; None for any other."""
    name = JUDGED.get(kind.removeprefix("not-"))
    return make_metric(name) if name else None


def judge_checks(examined: Sequence[Examined], context: ScoringContext) -> None:
    """Fills in each reply's `judged`. A kind is scored in one batch for all the replies."""
    by_kind: dict[str, list[tuple[Check, Examined]]] = defaultdict(list)
    for seen in examined:
        for check in with_members(seen.trial.case.checks):
            by_kind[check.type.removeprefix("not-")].append((check, seen))
    for kind, pairs in by_kind.items():
        if (metric := metric_of(kind)) is None:
            continue
        trials = [_as_trial(kind, check.value, seen.trial) for check, seen in pairs]
        try:
            measurements = metric.measure(trials, context)
        except ModelError as error:
            # The checks that need no model still count.
            measurements = [Measurement.error(error.cause)] * len(trials)
        usual = _USUAL_SIMILARITY if kind.startswith("similar") else metric.threshold or 0
        for (check, seen), measured in zip(pairs, measurements, strict=True):
            if kind == "context-faithfulness" and is_refusal(seen.trial.reply):
                measured = Measurement(1.0, note="A refusal claims nothing.")
            least = usual if check.threshold is None else check.threshold
            seen.judged[repr(check)] = (measured, least)


def _as_trial(kind: str, texts: Sequence[str] | None, trial: Trial) -> Trial:
    """With the assertion's texts as the case's references or rubric."""
    text = "\n".join(texts or ())
    case = replace(
        trial.case, answers=tuple(texts or ()), rubric=text, answerable=None, answer_origin="given"
    )
    if kind == "context-recall":
        # The sources recall the reference if they would support it as an answer.
        return Trial(case, replace(trial.reply, answer=text, abstained=False))
    return Trial(case, trial.reply)
