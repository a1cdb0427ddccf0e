"""A system behind an HTTP endpoint: one call a case, then a search where there is one."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace as with_fields
from functools import cached_property, partial
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import quote

from msgspec.structs import replace
from pydantic import AfterValidator, BeforeValidator, JsonValue, model_validator

from rag_eval_pipeline.credentials.written import refuse_written_secrets
from rag_eval_pipeline.errors import TargetError, suggest
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.paths import each_path, root_of, value_or_none
from rag_eval_pipeline.options import over
from rag_eval_pipeline.records import Outcome, Reply, Request, Source
from rag_eval_pipeline.targets.base import Deliver, TargetContext
from rag_eval_pipeline.targets.calls import Caller, Fault
from rag_eval_pipeline.targets.fields import (
    AccessOptions,
    Address,
    bearer,
    refuse_secrets_in_url,
    same_site,
)
from rag_eval_pipeline.targets.live import Answered, LiveOptions, LiveTarget, timed
from rag_eval_pipeline.targets.reply_mapping import Paths, ReplyMapping
from rag_eval_pipeline.targets.reply_reader import ReplyReader
from rag_eval_pipeline.targets.streams import Ending, StreamOptions, fold, is_stream
from rag_eval_pipeline.targets.templates import (
    Filling,
    check_template,
    left_behind,
    placeholders,
    read_secrets,
)
from rag_eval_pipeline.targets.transport import HttpReply, HttpTransport

Method = Annotated[Literal["POST", "GET", "PUT"], BeforeValidator(lambda given: str(given).upper())]
_DEFAULT_REQUEST = {"question": "{question}", "history": "{history}", "filters": "{filters}"}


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


class Exchange(NamedTuple):
    reply: Reply
    # What the reply's paths were applied to.
    document: Any
    # None for a reply that came whole.
    ending: Ending | None = None
    latency_ms: float = 0.0
    first_token_ms: float | None = None


class EndpointClient:
    """Makes one try at one endpoint. Constructing one raises if a secret is missing."""

    def __init__(self, endpoint: Endpoint, transport: HttpTransport) -> None:
        read_secrets(endpoint.request)
        self._endpoint = endpoint
        self._transport = transport
        self._bearer = bearer(endpoint.token_env)
        self._reader = ReplyReader(endpoint.reply)
        self._reading = asyncio.Lock()
        self.usual_ending = Ending.UNMARKED
        """The furthest that any stream has got. One that stops before that was cut short."""

    async def exchange(self, filling: Filling) -> Exchange:
        received, latency_ms = await timed(self.send(filling))
        # One reply for each turn of the loop. Read in a batch, replies would hold back each
        # other's next requests, and those that arrive meanwhile would seem slower than they are.
        async with self._reading:
            await asyncio.sleep(0)
            return self.read(received)._replace(latency_ms=latency_ms)

    async def send(self, filling: Filling, accept: Collection[int] = ()) -> HttpReply:
        """Any status but 2xx and those in `accept` raises a `Fault`."""
        request = self._endpoint.request
        return await self._transport.send(
            self._endpoint.method,
            filling.text(request["url"], escape=partial(quote, safe="")),
            body=filling.data(request["body"]),
            params=filling.data(request["params"]),
            headers=self._bearer | filling.texts(request["headers"]),
            accept=accept,
            shown_url=filling.deployed(request["url"]),
        )

    def read(self, received: HttpReply) -> Exchange:
        """Raises a `Fault` for a reply that is broken, or that the mapping does not fit."""
        what, mapping = (
            f"The reply (HTTP {received.status}) to {received.call}",
            self._endpoint.reply,
        )
        if not is_stream(received):
            plain = received.headers.get("content-type", "").lower().startswith("text/plain")
            document = received.text if plain and mapping.answer == "$" else received.json()
            return Exchange(self._reader.read(document, what), document)
        stream = fold(received, self._endpoint.stream)
        if stream.ending < self.usual_ending:
            raise received.fault(
                "is a stream that was cut short: it lacks the end mark of the other replies",
                "If whole streams can end in several ways, list them all under 'stream.end'.",
                kind="transient",
            )
        paths = (mapping.answer, mapping.sources, mapping.citations)
        for key in (root_of(path) for some in paths for path in each_path(some)):
            # Where the pieces are the answer, what is left under their field is not read.
            leftover = key == root_of(self._endpoint.stream.text or "")
            if key and name_key(key) in stream.overwritten and not leftover:
                raise received.fault(
                    f"has a different '{key}' in several events",
                    "For pieces of the answer set 'stream.text'; for lists use a path that "
                    "starts at 'events'.",
                )
        streamed = None if stream.answer is None else (stream.answer, stream.preamble)
        reply = self._reader.read(stream.document, what, streamed)
        self.usual_ending = stream.ending
        return Exchange(reply, stream.document, stream.ending, first_token_ms=stream.first_token_ms)


# Streams that wait for another to show an end mark. An interrupted run loses those that wait.
_MOST_WAITING = 50


class HttpTarget(LiveTarget[HttpOptions]):
    options_type = HttpOptions
    carrying_remedy = (
        'Put "{history}" (or "{session}", if the server keeps the conversation), "{filters}" or '
        '"{filters.NAME}" in each request\'s body'
    )

    # There from `open` on.
    _asking: EndpointClient
    _searching: EndpointClient | None

    def __init__(self, options: HttpOptions, context: TargetContext) -> None:
        super().__init__(options, context)
        self._transport = HttpTransport(options)
        # With one caller, answers that still arrive would hide that the search is dead.
        self._search_caller = Caller(options)
        # By the identity of the request, from its answer until its outcome.
        self._endings: dict[int, Ending | None] = {}
        # The least complete ending among the streams that were delivered.
        self._weakest_ending = Ending.END_MARK

    @classmethod
    def sends_case_id(cls, options: HttpOptions) -> bool:
        return any("case_id" in endpoint.used for endpoint in (options, options.search) if endpoint)

    def replayed_turns(self, request: Request) -> int:
        return len(self.to_replay(request, self.options.used))

    @property
    def calls_per_request(self) -> int:
        return 2 if self.options.search else 1

    @property
    def carries_k(self) -> bool:
        return "k" in (self.options.search or self.options).used

    def check(self) -> None:
        super().check()
        self._make_clients()

    async def open(self) -> None:
        self._make_clients()

    def check_requests(self, requests: Iterable[Request]) -> None:
        for request in requests:
            self.refuse_unsent(request)

    def unsent(self, request: Request) -> list[str]:
        used = [self.options.used]
        if search := self.options.search:
            # A question that was rewritten holds what matters of the history.
            used.append(search.used | {"history"} if search.question_from else search.used)
            if "session" not in self.options.used:
                # Nothing is replayed into a session that only the search is given.
                used[-1] -= {"session"}
        return list(dict.fromkeys(part for names in used for part in left_behind(request, names)))

    def ask(self, requests: Sequence[Request], deliver: Deliver) -> None:
        """A stream without an end mark waits, and is asked again if a later one has the mark."""
        waiting: list[tuple[Ending, Outcome]] = []
        cut: list[Request] = []

        def release(most_waiting: int) -> None:
            while len(waiting) > most_waiting:
                ending, outcome = waiting.pop(0)
                if ending < self._asking.usual_ending:
                    cut.append(outcome.request)
                else:
                    self._weakest_ending = min(self._weakest_ending, ending)
                    deliver(outcome)

        def receive(outcome: Outcome) -> None:
            ending = self._endings.pop(id(outcome.request), None)
            if ending is None or ending is Ending.END_MARK:
                deliver(outcome)
            else:
                waiting.append((ending, outcome))
                release(_MOST_WAITING)

        super().ask(requests, receive)
        release(0)
        if cut:
            self.ask(cut, deliver)

    def confirm(self) -> None:
        super().confirm()
        if self._weakest_ending < self._asking.usual_ending:
            raise TargetError(
                "The first streams were cut short: they lack the end mark of the later ones.",
                "Run again. With the mark under 'stream.end', each cut stream is retried at once.",
            )

    async def answer(self, request: Request) -> Answered:
        async def send(filling: Filling) -> tuple[Filling, Exchange]:
            return filling, await self._asking.exchange(filling)

        self.caller.gave_up = self.caller.gave_up or self._search_caller.gave_up
        filling, first = await self.converse(request, self.options.used, send)
        reply = first.reply
        if self.options.search:
            sources = await self._search(
                _as_rewritten(filling, self.options.search, first.document)
            )
            reply = replace(reply, sources=sources)
        self._endings[id(request)] = first.ending
        # The search is the evaluator's own; a real client waits only for the first call.
        return Answered(reply, first.latency_ms, first.first_token_ms)

    def new_conversation(self, request: Request) -> Filling:
        filling = self.filling(request)
        return with_fields(filling, session=None) if self.options.session_from else filling

    def continued(self, filling: Filling, result: tuple[Filling, Exchange]) -> Filling:
        if not (paths := self.options.session_from):
            return filling
        session = value_or_none(paths, result[1].document)
        if type(session) not in (str, int) or session == "":
            raise Fault(
                f"The reply names no conversation at {' or '.join(each_path(paths))}.",
                "Correct the target's 'session_from'.",
            )
        return with_fields(filling, session=session)

    async def disconnect(self) -> None:
        await self._transport.close()

    async def _search(self, filling: Filling) -> tuple[Source, ...]:
        if (client := self._searching) is None or filling.k == 0:
            return ()

        async def attempt() -> tuple[Source, ...]:
            sources = (await client.exchange(filling)).reply.sources
            if sources is None:
                raise Fault("The search's reply has no sources.", "Set 'search.reply.sources'.")
            return sources

        return await self._search_caller.call(attempt)

    def _make_clients(self) -> None:
        search = _signed_in_search(self.options)
        self._asking = EndpointClient(self.options, self._transport)
        self._searching = EndpointClient(search, self._transport) if search else None


def _signed_in_search(options: HttpOptions) -> SearchEndpoint | None:
    """The search endpoint, with the target's headers and token if it is at the same site."""
    search = options.search
    if search is None or not same_site(search.url, options.url):
        return search
    signs_in = search.token_env or "authorization" in map(str.lower, search.headers)
    shared = {
        name: value
        for name, value in options.headers.items()
        if not (signs_in and name.lower() == "authorization")
    }
    own = {name: getattr(search, name) for name in search.model_fields_set}
    token_env = search.token_env if signs_in else options.token_env
    own |= {"headers": shared | search.headers, "token_env": token_env}
    return SearchEndpoint(**own)


def _as_rewritten(filling: Filling, search: SearchEndpoint, document: Any) -> Filling:
    """The question and the number of sources that the first reply says it used."""
    question, used = (
        value_or_none(paths, document) for paths in (search.question_from, search.k_from)
    )
    if isinstance(question, str) and question.strip():
        filling = with_fields(filling, request=replace(filling.request, question=question))
    return (
        with_fields(filling, k=min(used, filling.k)) if type(used) is int and used >= 0 else filling
    )
