"""The options of an http target."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, JsonValue, model_validator

from rag_eval_pipeline.credentials.written import refuse_written_secrets
from rag_eval_pipeline.errors import suggest
from rag_eval_pipeline.options import Options, over
from rag_eval_pipeline.targets.fields import (
    AccessOptions,
    Address,
    JsonPath,
    Texts,
    refuse_secrets_in_url,
)
from rag_eval_pipeline.targets.live import LiveOptions
from rag_eval_pipeline.targets.mapping.options import Paths, ReplyMapping
from rag_eval_pipeline.targets.mapping.templates import check_template, placeholders

Method = Annotated[Literal["POST", "GET", "PUT"], BeforeValidator(lambda given: str(given).upper())]
_DEFAULT_REQUEST = {"question": "{question}", "history": "{history}", "filters": "{filters}"}


class StreamOptions(Options):
    """How to read server-sent events, lines of JSON, or the Vercel AI SDK's coded lines."""

    text: JsonPath | None = None
    """Where an event's data has a piece of the answer; `$` is all of the data."""
    event: str | tuple[str, ...] | None = None
    """Take pieces only from events of this name, or of these."""
    named_by: JsonPath | None = None
    """Where an event's data has its name, if that is not `type` or `event`."""
    end: Texts = ()
    """Names or data of events. A stream with none of them was cut short."""
    end_flag: JsonPath | None = None
    """Where the last event has `true`, for a stream that marks its end so."""
    cumulative: bool = False
    """Each piece holds all the text so far."""


class Endpoint(AccessOptions):
    url: Annotated[Address, AfterValidator(refuse_secrets_in_url)]
    method: Method = "POST"
    params: dict[str, JsonValue] = {}
    """The query string."""
    body: dict[str, JsonValue] | list[JsonValue] | None = None
    """Sent as JSON. By default: the question, and history and filters where a case has them."""
    reply: ReplyMapping = ReplyMapping()
    stream: StreamOptions = StreamOptions()

    @cached_property
    def request(self) -> dict[str, Any]:
        """The templates of url, params, headers and body, with the default put in."""
        parts = {"url": self.url, "params": self.params, "headers": self.headers, "body": self.body}
        if self.body is None and placeholders(parts).isdisjoint(("question", "messages")):
            if self.method == "GET":
                return parts | {"params": {"question": "{question}"} | self.params}
            body = dict(_DEFAULT_REQUEST)
            if "session" in placeholders(parts):
                # The server keeps the conversation, so the earlier turns are replayed into it.
                del body["history"]
            return parts | {"body": body}
        return parts

    @cached_property
    def used(self) -> frozenset[str]:
        return placeholders(self.request)

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        refuse_written_secrets(self.params, in_request_line=True)
        refuse_written_secrets(self.body)
        check_template(self.request)
        if placeholders("/".join(self.url.split("/")[:3])) - {"port", "commit", "suite"}:
            raise ValueError("a case cannot choose the host of 'url'")
        if self.token_env and "authorization" in map(str.lower, self.headers):
            raise ValueError("give 'token_env' or an Authorization header, not both")
        return self


class SearchEndpoint(Endpoint):
    """Gives the sources. At the same host and port, it gets the target's headers and token."""

    question_from: Paths | None = None
    """Where the first reply has the question as rewritten, to search for in its place."""
    k_from: Paths | None = None
    """Where the first reply says how many sources it used. No more than those are asked for."""


class HttpOptions(Endpoint, LiveOptions):
    preset: str | None = None
    """openai or graphbridge."""
    search: SearchEndpoint | None = None
    """A second endpoint, called after the first, for a system whose answers name no sources."""
    session_from: Paths | None = None
    """Where a reply has the next turn's `{session}`, for a server that names its conversations."""

    @model_validator(mode="after")
    def _session_is_sent(self) -> Self:
        if self.session_from and "session" not in self.used:
            raise ValueError("'session_from' fills \"{session}\"; put that in the request")
        return self

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if not (isinstance(given, Mapping) and given.get("preset") and given.get("url")):
            return given
        name = str(given["preset"]).lower()
        if name not in PRESETS:
            raise ValueError(f"there is no preset '{name}'. {suggest(name, PRESETS)}")
        preset = PRESETS[name](str(given["url"]))
        return over(preset, {**given, "url": preset["url"]})


# Options for well-known interfaces. The user's own go on top.


# It comes in pieces, and the last event has none.
_STREAMED_REFUSAL = "events[?@.data.choices[0].delta.refusal > ''].data.choices[0].delta.refusal"


def _openai(url: str) -> dict[str, Any]:
    place, mark, query = url.partition("?")
    if place.rstrip("/").endswith("/v1"):
        place = f"{place.rstrip('/')}/chat/completions"
    return {
        "url": place + mark + query,
        "body": {"messages": "{messages}"},
        "stream": {"text": "choices[0].delta.content", "end": ["[DONE]"]},
        "reply": {
            "answer": "choices[0].message.content",
            "refusal": ["choices[0].message.refusal", _STREAMED_REFUSAL],
            "metadata": {"model": "model", "finish_reason": "choices[0].finish_reason"},
        },
    }


def _graphbridge(url: str) -> dict[str, Any]:
    prefix = url.rstrip("/").removesuffix("/ask")
    return {
        "url": f"{prefix}/ask",
        "body": {"question": "{question}", "history": "{history}"},
        # Its deltas are provisional: a refusal can still withdraw them.
        "stream": {"end": ["verified", "refused", "error"]},
        "reply": {
            "answer": "verified.answer",
            "citations": "verified.citations",
            "refusal": "refused.reason",
            "answered": "verified",
            "input_tokens": "receipt.inputTokens",
            "output_tokens": "receipt.outputTokens",
        },
        # The stream only counts its evidence, so the same search is made again to see it.
        "search": {
            "url": f"{prefix}/search",
            "body": {"query": "{question}", "limit": "{k}"},
            "question_from": "retrieved.rewrite.standalone",
            "k_from": "retrieved.items",
            "reply": {"sources": "passages"},
        },
    }


PRESETS: dict[str, Callable[[str], dict[str, Any]]] = {
    "openai": _openai,
    "graphbridge": _graphbridge,
}
