"""Finds the answer among a reply's texts. An echo, a status and reasoning are never it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.inputs.column_names import name_key, words_of
from rag_eval_pipeline.inputs.messages import is_message
from rag_eval_pipeline.inputs.passages import words
from rag_eval_pipeline.inputs.paths import fan_outs, value_or_none
from rag_eval_pipeline.onboarding.probing.samples import (
    ALTERNATIVES,
    DEEPEST,
    JsonPlace,
    Sample,
    holds_reference,
    names,
    rank_of,
)
from rag_eval_pipeline.onboarding.probing.source_lists import SOURCE_NAMES, is_prose
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.targets.reply_mapping import decoded
from rag_eval_pipeline.targets.streams import REASONING

_SURE = names("finalanswer answer generatedanswer")
_LIKE_AN_ANSWER = re.compile("answer|repl(y|ies)|response|completion|generat|output")
_VAGUE = names("result text content delta token chunk message msg data value summary")
# If a key ends in one of these words, nothing under that key is the answer.
_ASIDE = frozenset(
    names(
        "question questions query queries prompt prompts input inputs request history intent "
        "instructions user suggestions followups tool tools call calls arguments "
        "status progress log logs debug trace steps error errors warning warnings usage refusal "
        "plan analysis commentary rationale ping"
    )
)
# If a key ends in one of these words, its own text is not the answer.
_LABELS = frozenset(
    names(
        "id ids uuid type kind role model object event mode state reason code version name title "
        "url uri language lang format at time timestamp date fingerprint signature"
    )
)
_FILLERS = ("text", "content", "str", "string", "message", "msg", "used")
_STATUS = re.compile(
    r"(\[done\]|ok|okay|success(ful(ly)?)?|succeeded|done|completed?|finished|stop|成功)[.!]?",
    re.IGNORECASE,
)
_REMARKS = ("message", "msg", "summary")
_NOTICE = re.compile(r"success|complete|processed|retrieved|found \d|\d (result|document)", re.I)
_PARTS = ("content", "contents", "parts", "output", "outputs", "blocks")
_RECOGNISED, _MATCHES_A_REFERENCE = 1, 3


@dataclass(frozen=True)
class ReplyText:
    """A place, and the text that each sample has there."""

    place: JsonPlace
    values: tuple[str | None, ...]
    # A stream's field that changes from event to event, or all of its data.
    in_pieces: bool = False
    # The text stands where a service tells how the call went.
    is_remark: bool = False


@dataclass(frozen=True)
class Sources:
    """What was taken for the sources, and so is not the answer."""

    place: JsonPlace | None = None
    texts: Sequence[str] = ()


def texts_in(samples: Sequence[Sample]) -> list[ReplyText]:
    """The texts of replies that come whole."""
    found = dict.fromkeys(place for sample in samples for place in text_places(sample.document))
    return [
        ReplyText(
            place,
            tuple(_joined(value_or_none(place.path, sample.document)) for sample in samples),
            is_remark=place.path in _REMARKS and _is_envelope(samples[0].document),
        )
        for place in found
    ]


def text_places(value: Any, place: JsonPlace = JsonPlace()) -> Iterator[JsonPlace]:  # noqa: B008
    """Where a value has text. Parts are taken together, and of a conversation the last turn."""
    if isinstance(value, str):
        yield place
    elif len(place.keys) > DEEPEST or place.path.count("[") > DEEPEST:
        return
    elif isinstance(value, dict):
        for key, field in value.items():
            yield from text_places(field, place.field(key))
    elif isinstance(value, list) and value:
        for inner, item in _items(value, place):
            yield from text_places(item, inner)


def best_answer(
    texts: Sequence[ReplyText], cases: Sequence[Case], sources: Sources, notes: list[str]
) -> ReplyText | None:
    """The likeliest text, or None with a note. Each text has one value for each of `cases`."""
    possible = [text for text in texts if _may_be_answer(text, cases) and not _is_of(text, sources)]
    ranked = sorted(possible, key=lambda text: _rank(text, cases), reverse=True)
    if not ranked or _tier(ranked[0], cases) < _RECOGNISED:
        prose = [text.place.path for text in ranked if " " in _shown(text)][:3]
        if prose:
            notes.append(
                f"No answer was recognised. If it is in {' or '.join(prose)}, set reply.answer "
                "to that."
            )
        return None
    best, *others = ranked
    tier = _tier(best, cases)
    if tier == _RECOGNISED and best.place.name in ("message", "msg"):
        notes.append(f"The answer is read from {best.place.path}. Check that it is no status.")
    if _is_json(best):
        notes.append("The answer is JSON, and will be scored as that text.")
    for rival in (other for other in others if not _is_json(other)):
        is_close = _tier(rival, cases) >= (tier if tier >= _MATCHES_A_REFERENCE else _RECOGNISED)
        # Events of another name may hold the end of the answer.
        is_same_field = rival.place.path == best.place.path
        if (is_close or is_same_field) and _shown(rival) not in _shown(best):
            where = (
                f"events named {rival.place.keys[0]}"
                if is_same_field and rival.place.keys
                else rival.place.path
            )
            notes.append(
                f"The answer is read from {best.place.path}. Check that it is right to leave out "
                f"{where}: {withhold(_shown(rival), 60)}"
            )
            break
    return best


def _items(items: list[Any], place: JsonPlace) -> Iterator[tuple[JsonPlace, Any]]:
    last = items[-1] if isinstance(items[-1], dict) else {}
    if place.name in ALTERNATIVES:
        yield place.step("[0]"), items[0]
    elif place.name not in _PARTS and (place.name == "messages" or is_message(last)):
        if str(last.get("role") or last.get("type")) not in ("user", "human", "system", "tool"):
            yield place.step("[-1]"), items[-1]
    elif place.name in _PARTS or len({str(value_or_none("type", item)) for item in items}) > 1:
        for item in items:
            kind = item.get("type") if isinstance(item, dict) else None
            if isinstance(kind, str):
                yield place.where("type", kind), item
            elif place.name == "parts" and isinstance(item, dict):
                # Gemini marks reasoning so, also where these samples have none.
                yield place.step("[?@.thought!=true]"), item
            else:
                yield place.step("[*]"), item
    else:
        yield place.step("[0]"), items[0]


def _is_envelope(document: Any) -> bool:
    """Whether a reply has a status beside its payload, or the code of a failure."""
    has_status = value_or_none(("code", "status", "status_code", "success"), document) is not None
    has_payload = value_or_none(("data", "result", "results"), document) is not None
    return (has_status and has_payload) or value_or_none("code", document) not in (None, 0, 200)


def _joined(value: Any) -> str | None:
    parts = value if isinstance(value, list) else [value]
    return "".join(part for part in parts if isinstance(part, str)) or None


def _is_of(text: ReplyText, sources: Sources) -> bool:
    """Whether a text is within the sources, or is their passages under a name of no answer."""
    place, own = text.place, sources.place
    # In a conversation, a tool's turn has the sources where the last turn has the answer.
    is_another_turn = own and "[-1]" in place.path and fan_outs(own.path) > 1
    if own and place.keys[: len(own.keys)] == own.keys and not is_another_turn:
        return len(place.keys) > len(own.keys) or "[" in place.path
    if place.name in _VAGUE and not place.path.endswith(f"[0].{place.name}"):
        return False
    passages = [passage for passage in sources.texts if is_prose(passage)]
    are_quotes = (any(passage in value for passage in passages) for value in text.values if value)
    return not _LIKE_AN_ANSWER.search("".join(map(name_key, place.keys))) and all(are_quotes)


def _may_be_answer(text: ReplyText, cases: Sequence[Case]) -> bool:
    said = [(case, value.strip()) for case, value in zip(cases, text.values, strict=True) if value]
    keys, is_sure = text.place.keys, text.place.name in _SURE
    if not any(value for _, value in said) or any(map(REASONING.search, keys)):
        return False
    if all(words(value) == words(case.question) for case, value in said):
        return False
    if is_sure:
        return not {"history", "suggestions", "input", "inputs"}.intersection(map(_head, keys))
    holders = [name_key(key) for key in keys if name_key(key) not in ("data", "result", "items")]
    return not (
        any(_head(key) in _ASIDE for key in keys)
        or (keys and _head(keys[-1]) in _LABELS)
        or any(holder in SOURCE_NAMES for holder in holders)
        or all(_STATUS.fullmatch(value) for _, value in said)
    )


def _head(key: str) -> str:
    """The word that says what a key holds: `query` in `rewritten_query_text`."""
    parts = words_of(key) or [""]
    return next((word for word in reversed(parts) if word not in _FILLERS), parts[-1])


def _tier(text: ReplyText, cases: Sequence[Case]) -> int:
    name = text.place.name
    said = [(case, value) for case, value in zip(cases, text.values, strict=True) if value]
    if name in _SURE:
        return _MATCHES_A_REFERENCE + 1
    # A prompt holds the question and the passages, and so the right answer too.
    if any(holds_reference(case, value) and case.question not in value for case, value in said):
        return _MATCHES_A_REFERENCE
    is_notice = all(_NOTICE.search(value) and len(value.split()) < 10 for _, value in said)
    if text.is_remark or (name in _REMARKS and is_notice):
        return 0
    holders = "".join(map(name_key, text.place.keys[-3:]))
    if _LIKE_AN_ANSWER.search(holders if name in _VAGUE else name):
        return _RECOGNISED + 1
    return _RECOGNISED if name in _VAGUE or text.in_pieces else 0


def _rank(text: ReplyText, cases: Sequence[Case]) -> tuple[int, ...]:
    place = text.place
    return (
        _tier(text, cases),
        # What is the same whatever was asked is a notice.
        len(set(filter(None, text.values))),
        text.in_pieces,
        bool(_LIKE_AN_ANSWER.search("".join(map(name_key, place.keys)))),
        -len(place.keys),
        rank_of(place.name, [*_SURE, "response", "output", *_VAGUE]),
        # Of two that hold the right answer, the longer is more likely to be an explanation.
        -len(_shown(text)),
    )


def _is_json(text: ReplyText) -> bool:
    return not isinstance(decoded(_shown(text)), str)


def _shown(text: ReplyText) -> str:
    return next(filter(None, text.values), "").strip()
