"""Finds the request that an HTTP endpoint accepts, and the mapping that reads its replies."""

import json
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from rag_eval_pipeline.errors import some_of
from rag_eval_pipeline.onboarding.probing.findings import PATIENCE, Checked, Probe, review
from rag_eval_pipeline.onboarding.probing.request_schemas import (
    CALLER,
    QUESTION,
    Draft,
    RequestSchema,
    draft,
    from_openapi,
    learn_from_refusal,
    nested,
    usual_requests,
)
from rag_eval_pipeline.onboarding.probing.samples import Knowledge
from rag_eval_pipeline.onboarding.probing.shapes import infer_reading
from rag_eval_pipeline.options import over, parse_options
from rag_eval_pipeline.records import Case, Reply, Request
from rag_eval_pipeline.targets.calls import Caller, CallOptions, Fault, status_fault
from rag_eval_pipeline.targets.fields import bearer
from rag_eval_pipeline.targets.http import EndpointClient, HttpOptions
from rag_eval_pipeline.targets.reply_mapping import decoded
from rag_eval_pipeline.targets.streams import is_stream
from rag_eval_pipeline.targets.templates import Filling, left_behind, placeholders
from rag_eval_pipeline.targets.transport import HttpReply, HttpTransport

# A target's options, as they are written in the configuration.
_Options = dict[str, Any]
_MOST_TRIES = 20
_OTHER_DESCRIPTIONS = ("/swagger.json", "/v3/api-docs", "/swagger/v1/swagger.json")
_K = 10
_REJECTED, _WRONG_METHOD = (400, 422), 405
# A service that does not check its requests crashes on a missing field.
_CRASHED = 500
_LOOKING_UP = CallOptions(timeout=5)


class _RequestSearch:
    """Proposes one request after another, and learns from each refusal.

    `given` are the user's options, and `field` is where the user says the question goes.
    `fetch` gives the JSON at a URL, or None. It is only given URLs of the service's own origin.
    """

    def __init__(
        self, given: _Options, field: str | None, fetch: Callable[[str], Awaitable[Any]]
    ) -> None:
        self._given, self._field, self._fetch = given, field, fetch
        self._tried: list[_Options] = []
        self._described: RequestSchema | None = None
        self._has_looked = False
        self._learnt = RequestSchema()
        self._draft = Draft()

    async def next(self) -> _Options | None:
        """The options for the next try; None when there is nothing more to try."""
        if self._tried and not self._has_looked:
            self._has_looked = True
            self._described = await self._look_up()
        for drafted, options in self._proposals():
            self._draft = drafted
            if self._draft.unknown or len(self._tried) >= _MOST_TRIES:
                return None
            if options not in self._tried:
                self._tried.append(options)
                return options
        return None

    def refused(self, body: Any) -> None:
        """Take note of the body with which the last request was refused."""
        learn_from_refusal(self._learnt, body)

    def use_get(self) -> bool:
        """Go on with GET. False if that was done already."""
        if "method" in self._given:
            return False
        body = self._given.get("body")
        self._given = {name: value for name, value in self._given.items() if name != "body"}
        self._given |= {"method": "GET", **({"params": body} if body else {})}
        return True

    @property
    def notes(self) -> list[str]:
        """What the user should know of the last request that was proposed."""
        if not (chosen := self._draft.chosen):
            return []
        listed = ", ".join(f"{name}: {json.dumps(value)}" for name, value in chosen.items())
        note = f"The service requires more than the question. Check what is sent: {listed}."
        if CALLER in chosen.values():
            note += " If the service keeps a conversation for that id, cases will see each other."
        return [note]

    @property
    def remedy(self) -> str:
        """What to do when no request was accepted."""
        if self._draft.unknown:
            return f"The request also needs {some_of(self._draft.unknown, 8)}; use --body."
        return "Name the field that takes the question with --field, and any others with --body."

    def _proposals(self) -> Iterator[tuple[Draft, _Options]]:
        is_get = self._given.get("method") == "GET"
        part, given = "params" if is_get else "body", self._given
        if self._field:
            given = over(given, {part: nested(self._field)})
        settled = "preset" in given or _sends_question(given)
        for wanted in filter(None, (self._described, self._learnt)):
            method = {"method": wanted.method} if wanted.method not in (None, "POST") else {}
            # A preset brings the messages.
            base = over({"body": {"messages": "{messages}"}}, given) if "preset" in given else given
            drafted = draft(wanted, base, not settled)
            if (wanted.body or wanted.params) and _sends_question(drafted.parts):
                yield drafted, given | method | drafted.parts
        if settled:
            yield Draft(), given
            return
        for request in usual_requests(given["url"], is_get):
            drafted = draft(self._learnt, over({part: request}, given), False)
            # The default request also sends a case's history and filters.
            is_default = drafted.parts == {part: {"question": QUESTION}}
            yield drafted, given if is_default else given | drafted.parts

    async def _look_up(self) -> RequestSchema | None:
        url = urlsplit(self._given["url"])
        folders = url.path.split("/")[:-1][:4] or [""]
        prefixes = ("/".join(folders[: count + 1]) for count in range(len(folders)))
        for path in (*(f"{prefix}/openapi.json" for prefix in prefixes), *_OTHER_DESCRIPTIONS):
            document = await self._fetch(f"{url.scheme}://{url.netloc}{path}")
            if wanted := from_openapi(document, url.path):
                return wanted
        return None


def _sends_question(options: _Options) -> bool:
    return not placeholders(options).isdisjoint(("question", "messages"))


class _RefusedError(Exception):
    """The service did not understand the request, so another is worth a try."""

    def __init__(self, fault: Fault, body: str = "") -> None:
        self.fault, self.body = fault, body


async def probe_http(
    given: _Options, field: str | None, cases: Sequence[Case], knowledge: Knowledge
) -> Probe:
    """Ask `cases`. `given` holds the url and whatever else the user has said."""
    if re.search(r"(/v1|/chat/completions)/?(\?|$)", given["url"]):
        given = given | {"preset": "openai"}
    transport = HttpTransport(PATIENCE)
    try:
        search = _RequestSearch(given, field, partial(_fetch, given))
        probe = await _first_understood(search, _Prober(transport, knowledge), cases)
    finally:
        await transport.close()
    used = _parsed(probe.options).used
    if unsent := {part for c in knowledge.cases for part in left_behind(Request.of(c), used)}:
        probe.notes.append(
            f"Some cases have {', '.join(sorted(unsent))}, which this request does not send, so a "
            "run will stop. Add the placeholders to the request, or list them under 'ignore'."
        )
    return probe


class _Prober:
    def __init__(self, transport: HttpTransport, knowledge: Knowledge) -> None:
        self._transport, self._knowledge = transport, knowledge
        self._was_refused = False

    async def examine(self, options: _Options, cases: Sequence[Case], notes: list[str]) -> Probe:
        """Ask every case with one request, and read the replies as a run would."""
        client = EndpointClient(_parsed(options), self._transport)
        received: list[HttpReply | Fault] = [await self._first(options, client, cases[0])]
        for case in cases[1:]:
            try:
                received.append(await Caller(PATIENCE).call(partial(client.send, _filling(case))))
            except Fault as fault:
                received.append(fault)
                if fault.kind in ("timeout", "unreachable", "fatal"):
                    break
        return self._probe(options, list(zip(cases, received, strict=False)), notes)

    async def _first(self, options: _Options, client: EndpointClient, case: Case) -> HttpReply:
        # Only the first crash is tried again, in case it was chance.
        accept = (*_REJECTED, _CRASHED) if self._was_refused else _REJECTED
        self._was_refused = True
        try:
            reply = await Caller(PATIENCE).call(partial(client.send, _filling(case), accept))
        except Fault as fault:
            raise (
                _RefusedError(fault) if fault.status in (_WRONG_METHOD, _CRASHED) else fault
            ) from None
        if reply.status in accept:
            raise _RefusedError(status_fault(reply.status, reply.call, reply.text), reply.text)
        body = None if is_stream(reply) else decoded(reply.text)
        # Some services refuse with status 200 and a remark.
        if isinstance(body, dict) and ("error" in body or not _has_structure(body)):
            try:
                self._probe(options, [(case, reply)], [])
            except Fault as fault:
                raise _RefusedError(fault, reply.text) from None
        return reply

    def _probe(
        self,
        options: _Options,
        received: Sequence[tuple[Case, HttpReply | Fault]],
        notes: list[str],
    ) -> Probe:
        replies = [(case, result) for case, result in received if isinstance(result, HttpReply)]
        options = options | infer_reading(replies, _parsed(options), self._knowledge, notes)
        client = EndpointClient(_parsed(options), self._transport)
        checked = [Checked(case, _read(client, result)) for case, result in received]
        return review(options, checked, self._knowledge, notes)


async def _first_understood(
    search: _RequestSearch, prober: _Prober, cases: Sequence[Case]
) -> Probe:
    """A request that is accepted, but whose question is ignored, is kept only if none is better."""
    refusals: list[Fault] = []
    accepted: Probe | None = None
    while options := await search.next():
        try:
            if accepted and (await prober.examine(options, cases[:2], [])).ignores_question:
                continue
            probe = await prober.examine(options, cases, search.notes)
        except _RefusedError as refusal:
            if refusal.fault.status == _WRONG_METHOD and search.use_get():
                continue
            refusals.append(refusal.fault)
            search.refused(refusal.body)
        except Fault:
            if not accepted:
                raise
        else:
            if not probe.ignores_question:
                return probe
            accepted = accepted or probe
    if accepted:
        return accepted
    if not refusals:
        raise Fault("No request could be worked out.", search.remedy)
    first = refusals[0]
    was_read = first.status not in (*_REJECTED, _WRONG_METHOD, _CRASHED)
    raise Fault(first.cause, f"{search.remedy} {first.remedy}" if was_read else search.remedy)


async def _fetch(given: _Options, url: str) -> Any:
    """The JSON at an address of the service, or None."""
    endpoint = _parsed(
        {name: given[name] for name in ("url", "token_env", "headers") if name in given}
    )
    transport = HttpTransport(_LOOKING_UP)
    try:
        headers = bearer(endpoint.token_env) | _filling(Case("", "")).texts(endpoint.headers)
        return (await transport.send("GET", url, headers=headers)).json()
    except Fault:
        return None
    finally:
        await transport.close()


def _read(client: EndpointClient, received: HttpReply | Fault) -> Reply | Fault:
    try:
        return received if isinstance(received, Fault) else client.read(received)[0]
    except Fault as fault:
        return fault


def _has_structure(body: dict[str, Any]) -> bool:
    return any(isinstance(value, dict | list) for value in body.values())


def _filling(case: Case) -> Filling:
    return Filling(Request(case.id, case.question), _K)


def _parsed(options: _Options) -> HttpOptions:
    return parse_options(HttpOptions, options, "target")
