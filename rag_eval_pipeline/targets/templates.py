"""Fills in requests. They are templates of data, so no value can change their structure."""

import json
import re
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any
from urllib.parse import quote

from rag_eval_pipeline.credentials.written import (
    VARIABLE,
    fill_variables,
    named_texts,
    variable_value,
)
from rag_eval_pipeline.errors import suggest
from rag_eval_pipeline.records import Request
from rag_eval_pipeline.targets.calls import Fault

_OF_THE_CASE = ("question", "k", "history", "messages", "filters", "case_id", "session")
OF_THE_DEPLOYMENT = ("port", "commit", "checkout", "suite", "corpus")
_KNOWN = (*_OF_THE_CASE, *OF_THE_DEPLOYMENT)
_NAME = r"[a-z_]+(?:\.[\w.-]+)?"
# Doubled braces are how other tools spell a placeholder.
_TOKEN = re.compile(rf"{VARIABLE}|\{{\{{ *(?P<doubled>{_NAME}) *\}}\}}|\{{(?P<single>{_NAME})\}}")
# `${name}` belongs to the shell.
PLAIN_PLACEHOLDER = r"(?<!\$)\{(?P<name>[a-z_]+)\}"
_FILTER = "filters."
_ABSENT: Any = object()


@dataclass(frozen=True)
class Filling:
    """The values of the placeholders for one request."""

    request: Request
    k: int
    # Fills {port} and the like.
    deployed: Callable[[str], str] = str
    # Random, so that no run or retry meets an earlier conversation. None until a server names it.
    session: str | int | None = field(default_factory=lambda: str(uuid.uuid4()))

    def data(self, template: Any) -> Any:
        """A placeholder on its own keeps its type, and is left out where the case has no value."""
        filled = self._data(template)
        return None if filled is _ABSENT else filled

    def text(self, template: str, escape: Callable[[str], str] = str) -> str:
        def replace(token: re.Match[str]) -> str:
            value = self._value(token)
            if not (token["secret"] or _is_of_the_case(_name(token))):
                return str(value)
            if not isinstance(value, str):
                value = "" if value is _ABSENT else json.dumps(value, ensure_ascii=False)
            return escape(value)

        # One pass, so that braces in a question are never read.
        return _TOKEN.sub(replace, template)

    def texts(self, templates: Mapping[str, str]) -> dict[str, str]:
        present = self.data(templates) or ()
        return {
            name: self.text(template) for name, template in templates.items() if name in present
        }

    def _data(self, template: Any) -> Any:
        if isinstance(template, str):
            token = _TOKEN.fullmatch(template)
            return self._value(token) if token else self.text(template)
        filled: dict[str, Any] | list[Any]
        if isinstance(template, Mapping):
            pairs = ((key, self._data(value)) for key, value in template.items())
            filled = {key: value for key, value in pairs if value is not _ABSENT}
        elif isinstance(template, list):
            filled = [part for item in template for part in self._items(item)]
        else:
            return template
        return filled if filled or not template else _ABSENT

    def _items(self, template: Any) -> list[Any]:
        """In a list, a placeholder that is a list stands for its items."""
        filled = self._data(template)
        if filled is _ABSENT:
            return []
        return filled if isinstance(template, str) and isinstance(filled, list) else [filled]

    def _value(self, token: re.Match[str]) -> Any:
        if token["secret"]:
            return variable_value(token["secret"])
        name = _name(token)
        if name.startswith(_FILTER):
            return self.request.filters.get(name.removeprefix(_FILTER), _ABSENT)
        if name in _VALUES:
            return _VALUES[name](self)
        return self.deployed(f"{{{name}}}") if name in OF_THE_DEPLOYMENT else token[0]


def fill_text(text: str, values: Mapping[str, str]) -> str:
    """Put in {port}, {commit} and the like. Braces around any other word stay as they are."""
    return re.sub(PLAIN_PLACEHOLDER, lambda found: values.get(found["name"], found[0]), text)


def history_of(request: Request) -> list[dict[str, str]]:
    return [{"question": turn.question, "answer": turn.answer} for turn in request.history]


def _messages(request: Request) -> list[dict[str, str]]:
    earlier = [
        {"role": role, "content": content}
        for turn in request.history
        for role, content in (("user", turn.question), ("assistant", turn.answer))
        if content
    ]
    return [*earlier, {"role": "user", "content": request.question}]


_VALUES: dict[str, Callable[[Filling], Any]] = {
    "question": lambda filling: filling.request.question,
    "k": lambda filling: filling.k,
    "history": lambda filling: history_of(filling.request) or _ABSENT,
    "messages": lambda filling: _messages(filling.request),
    "filters": lambda filling: filling.request.filters or _ABSENT,
    "case_id": lambda filling: filling.request.case_id,
    "session": lambda filling: _ABSENT if filling.session is None else filling.session,
}
_CARRY_HISTORY = ("history", "messages")


def earlier_requests(request: Request, used: Collection[str]) -> list[Request]:
    """The turns to ask first, if a template with these placeholders leaves them to the server."""
    if "session" not in used or any(name in used for name in _CARRY_HISTORY):
        return []
    return [
        Request(request.case_id, turn.question, filters=request.filters) for turn in request.history
    ]


def placeholders(template: Any) -> frozenset[str]:
    tokens = (token for text in texts_in(template) for token in _TOKEN.finditer(text))
    return frozenset(_name(token) for token in tokens if not token["secret"])


def read_secrets(template: Any) -> None:
    """Raise for a variable that is not set, before any call is made."""
    fill_variables(template)


def left_behind(request: Request, used: frozenset[str]) -> list[str]:
    """What the case has and a template with these placeholders would not send."""
    carried = not used.isdisjoint((*_CARRY_HISTORY, "session"))
    parts = ["history"] if request.history and not carried else []
    if "filters" not in used:
        parts += [part for name in request.filters if (part := _FILTER + name) not in used]
    return parts


def check_template(template: Any) -> None:
    """Raise ValueError for a misspelt placeholder, or if the question would not be sent."""
    for text in texts_in(template):
        for token in _TOKEN.finditer(text):
            name = _name(token)
            if token["secret"] or name in _KNOWN or name.startswith(_FILTER):
                continue
            # Within longer text, such as GraphQL or a prompt, braces may be meant as they are.
            if token[0] == text or get_close_matches(name.partition(".")[0], _KNOWN, cutoff=0.8):
                raise ValueError(f"there is no placeholder {token[0]}. {suggest(name, _KNOWN)}")
    refuse_unquoted(template, _is_of_the_case)
    if placeholders(template).isdisjoint(("question", "messages")):
        raise ValueError('the request never sends the question; put "{question}" in it')


def refuse_unquoted(template: Any, is_placeholder: Callable[[str], bool]) -> None:
    if isinstance(template, Mapping):
        for name, value in template.items():
            if len(template) == 1 and value is None and is_placeholder(name):
                raise ValueError(f'YAML reads {{{name}}} as a mapping; write "{{{name}}}"')
            refuse_unquoted(value, is_placeholder)
    elif isinstance(template, list):
        for item in template:
            refuse_unquoted(item, is_placeholder)


def _is_of_the_case(name: str) -> bool:
    return name in _OF_THE_CASE or name.startswith(_FILTER)


def _name(token: re.Match[str]) -> str:
    return token["single"] or token["doubled"] or ""


def texts_in(template: Any) -> Iterator[str]:
    return (text for _, text in named_texts(template))


_UPLOAD_PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")
_OF_AN_UPLOAD = ("id", "title", "text", "metadata", "remote_id", *OF_THE_DEPLOYMENT)


def check_upload_template(template: Any) -> None:
    """Raise ValueError for one that would be sent as it is written, with every document."""
    refuse_unquoted(template, _OF_AN_UPLOAD.__contains__)
    for text in texts_in(template):
        for found in re.finditer(r"\{+ *([a-z_][\w.]*) *\}+", text):
            written, name = found[0], found[1]
            filled = name in _OF_AN_UPLOAD and written.startswith(f"{{{name}}}")
            if not filled and (written == text or name.partition(".")[0] in _OF_AN_UPLOAD):
                raise ValueError(
                    f"there is no placeholder {written}. {suggest(name, _OF_AN_UPLOAD)}"
                )


def fill_data(template: Any, values: Mapping[str, Any]) -> Any:
    """A string that is just a placeholder takes its value's type. Values are never read again."""
    if isinstance(template, dict):
        return {key: fill_data(value, values) for key, value in template.items()}
    if isinstance(template, list):
        return [fill_data(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if (whole := _UPLOAD_PLACEHOLDER.fullmatch(template)) and whole[1] in values:
        return values[whole[1]]
    return _UPLOAD_PLACEHOLDER.sub(lambda found: _text(values.get(found[1], found[0])), template)


def fill_url(template: str, values: Mapping[str, Any]) -> str:
    def escaped(found: re.Match[str]) -> str:
        if found[1] not in values:
            return found[0]
        text = quote(_text(values[found[1]]), safe="")
        if text in (".", "..") and re.search(rf"/\{{{found[1]}\}}([/?]|$)", template):
            raise Fault(
                f"The {found[1]} '{text}' cannot stand in a URL: it names a whole collection.",
                "Rename the document, or send its id in the body.",
            )
        return text

    return _UPLOAD_PLACEHOLDER.sub(escaped, template)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


K_NAMES = ("k", "top_k", "limit")


def keywords_for(filling: Filling, parameters: Mapping[str, bool]) -> dict[str, Any]:
    """`parameters` says which are required; the others keep their default without a value."""
    request, taken = filling.request, placeholders_of(parameters)
    ids = {"case_id": request.case_id, "session": filling.session}
    offered: dict[str, Any] = {name: value for name, value in ids.items() if name in taken}
    offered |= request.filters | dict.fromkeys(K_NAMES, filling.k)
    offered |= {"history": history_of(request), "filters": request.filters}
    return {
        name: offered[name]
        for name, required in parameters.items()
        if name in offered and (required or offered[name] not in ([], {}))
    }


def placeholders_of(parameters: Mapping[str, bool]) -> frozenset[str]:
    """The placeholders that the parameters stand for.

    `session` and `case_id` count only without a default: `session=None` is often a database's.
    """
    names = {name for name in ("history", "filters") if name in parameters}
    names |= {name for name in ("session", "case_id") if parameters.get(name)}
    return frozenset(names | {f"filters.{name}" for name in parameters})
