"""The corpus through a generic ingest endpoint. The history tells which documents are ours."""

import json
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urljoin

from rag_eval_pipeline.credentials import read_secret
from rag_eval_pipeline.credentials.written import fill_headers
from rag_eval_pipeline.errors import ConfigError, some_of
from rag_eval_pipeline.inputs.paths import matches
from rag_eval_pipeline.records import Document, digest
from rag_eval_pipeline.targets.calls import Fault
from rag_eval_pipeline.targets.fields import same_site
from rag_eval_pipeline.targets.reply_mapping import decoded, value_at
from rag_eval_pipeline.targets.reply_reader import says_it_failed
from rag_eval_pipeline.targets.templates import fill_data, fill_text, fill_url
from rag_eval_pipeline.targets.transport import HttpReply
from rag_eval_pipeline.targets.uploads.destination import (
    Destination,
    IndexStatus,
    Removal,
    Sent,
    Surroundings,
    UploadPlan,
)
from rag_eval_pipeline.targets.uploads.indexing import IndexGauge, IndexReading
from rag_eval_pipeline.targets.uploads.options import HttpUpload, ListRequest, StatusRequest

_GONE = (404, 410)
# These placeholders differ from run to run, so they do not count as a change to a document.
_PASSING_VALUES = ("port", "checkout", "corpus")


class HttpIngest(Destination[HttpUpload]):
    export_name = "id_mapping.json"

    def __init__(self, options: HttpUpload, surroundings: Surroundings) -> None:
        super().__init__(options, surroundings)
        self._lasting = {
            name: value
            for name, value in surroundings.values.items()
            if name not in _PASSING_VALUES
        }
        self._wanted: dict[str, str] = {}
        self._size = 0
        self._may_have_strays = False

    def headers(self) -> dict[str, str]:
        options, around = self.options, self.surroundings
        variable = options.token_env or around.token_env
        placed = any("{token}" in value for value in options.headers.values())
        if placed and not variable:
            raise ConfigError("A header of 'upload' has {token}.", "Add 'token_env' beside it.")
        values = {**around.values, "token": read_secret(variable, "a token") if variable else ""}
        bearer = {"Authorization": "Bearer {token}"} if variable and not placed else {}
        headers = bearer | fill_headers(options.headers)
        return {name: fill_text(value, values) for name, value in headers.items()}

    def place(self) -> object:
        # A collection may be named after the commit or the suite, anywhere in the request.
        written = json.dumps(self.options.templates)
        named = {name: value for name, value in self._lasting.items() if f"{{{name}}}" in written}
        return self.options.url, named

    @property
    def repeatable(self) -> bool:
        return self.options.replaces

    @property
    def keeps_ids(self) -> bool:
        return self.options.id_path is None

    async def greet(self) -> str | None:
        harmless = self.options.list or self.options.status
        if harmless is None:
            return None
        url = fill_url(harmless.url, self.surroundings.values)
        return f"{(await self.caller.call(partial(self._get, url, None))).call} answers."

    def want(self, document: Document) -> None:
        values = self._lasting | _fields(document)
        for request in (self.options, self.options.update, self.options.delete):
            # An id that no URL can hold is refused before the history has it.
            fill_url(request.url if request else "", {"id": document.id})
        self._wanted[document.id] = digest(fill_data(list(self.options.templates), values))[:32]

    @property
    def lists(self) -> bool:
        return self.options.list is not None

    def distrust_history(self) -> None:
        self._may_have_strays = bool(self.history.documents)
        for id_, sent in self.history.documents.items():
            sent.digest = ""
            if id_ in self._wanted and not self.lists:
                # It may have been removed, and sent again under another id.
                sent.remote_id = None

    def begin(self, same_builder: bool, indexed: int | None) -> None:
        options, owner, sent = self.options, self.surroundings.owner, self.history.documents
        # A target that has lost documents does not say which.
        lost = not self.lists and indexed is not None and indexed < len(self._remembered())
        for id_, record in sent.items():
            if self.surroundings.launched or (options.resend and not same_builder):
                record.digest = ""
            if self._fresh or (lost and id_ in self._wanted):
                record.remote_id = None
            if id_ not in self._wanted and owner in record.owners and len(record.owners) > 1:
                record.owners.remove(owner)
        for id_ in self._wanted:
            if owner not in sent.setdefault(id_, Sent([])).owners:
                sent[id_].owners.append(owner)

    async def survey(self) -> UploadPlan:
        options, sent, plan = self.options, self.history.documents, UploadPlan()
        there = await self._list(options.list) if options.list else self._remembered()
        self._size = sum(map(len, there.values()))
        for id_, wanted in self._wanted.items():
            # The copy that is known to be right comes first.
            copies = sorted(there.get(id_, ()), key=lambda copy: copy != sent[id_].remote_id)
            if copies and (sent[id_].digest, sent[id_].remote_id) == (wanted, copies[0]):
                plan.held[id_] = copies.pop(0)
            elif copies and (options.update or options.replaces):
                plan.update[id_] = copies.pop(0)
                # Saved before the request is sent, in case the run is killed just after it.
                sent[id_].digest = ""
            elif not copies:
                plan.create.add(id_)
            # Without a way to update, the next round creates what this one removes.
            plan.remove += [Removal(id_, copy) for copy in copies if options.delete]
        left = [
            id_
            for id_, record in sent.items()
            if id_ not in self._wanted and record.owners == [self.surroundings.owner]
        ]
        for id_ in left:
            maybe = [id_] if self.keeps_ids and not options.list else []
            if not (copies := there.get(id_, maybe)) or (self._fresh and not options.delete):
                del sent[id_]
            elif options.delete:
                plan.remove += [Removal(id_, copy) for copy in copies]
        if not options.delete and (stale := [id_ for id_ in left if id_ in sent]):
            plan.warnings.append(
                f"{len(stale):,} uploaded documents have left the corpus and can still be "
                f"retrieved: {some_of(stale)}. Add 'delete' under 'upload' to remove them."
            )
        if self._may_have_strays and (strays := sorted(there.keys() - sent.keys())):
            plan.warnings.append(
                f"The target holds documents that this store knows nothing of: {some_of(strays)}. "
                "If another branch uploaded them, remove them, and share an s3:// store."
            )
        return plan

    @property
    def _fresh(self) -> bool:
        """A launched system may have started empty, and may give its ids out afresh."""
        return self.surroundings.launched and not self.options.list

    def _remembered(self) -> dict[str, list[str]]:
        return {
            id_: [record.remote_id]
            for id_, record in self.history.documents.items()
            if record.remote_id is not None
        }

    async def create(self, document: Document) -> None:
        options = self.options
        await self._write(document, options.method, options.url, options.body, None)

    async def update(self, document: Document, remote_id: str) -> None:
        if (update := self.options.update) is None:
            return await self.create(document)
        body = self.options.body if update.body is None else update.body
        return await self._write(document, update.method, update.url, body, remote_id)

    async def _write(
        self, document: Document, method: str, url: str, body: Any, remote_id: str | None
    ) -> None:
        values = {**self.surroundings.values, **_fields(document), "remote_id": remote_id or ""}
        sent = self.history.documents[document.id]
        sent.digest = ""
        reply = await self._send(method, url, body, values, _GONE if remote_id else ())
        if reply.status in _GONE:
            sent.remote_id = None
            return
        path = self.options.id_path
        sent.remote_id = remote_id or (id_at(path, reply.json(), reply) if path else document.id)
        sent.digest = self._wanted[document.id]

    async def remove(self, removal: Removal) -> None:
        if delete := self.options.delete:
            names = {"id": removal.document_id, "remote_id": removal.remote_id}
            values = {**self.surroundings.values, **names}
            await self._send(delete.method, delete.url, delete.body, values, _GONE)
            if removal.document_id not in self._wanted and not self.options.list:
                del self.history.documents[removal.document_id]

    async def _send(
        self, method: str, url: str, body: Any, values: Mapping[str, Any], gone: tuple[int, ...]
    ) -> HttpReply:
        url, body = fill_url(url, values), fill_data(body, values)
        reply = await self.transport.send(method, url, body=body, accept=gone)
        return reply if reply.status in gone else accepted(reply)

    async def _get(self, url: str, params: Mapping[str, str] | None) -> HttpReply:
        reply = accepted(await self.transport.send("GET", url, params=params), has_counts=True)
        reply.json()
        return reply

    async def _list(self, request: ListRequest) -> dict[str, list[str]]:
        there: defaultdict[str, list[str]] = defaultdict(list)
        url = first = fill_url(request.url, self.surroundings.values)
        params, followed = None, set()
        while True:
            reply = await self.caller.call(partial(self._get, url, params))
            pairs, onward = listed(reply, request, request.remote_id or self.options.id_path)
            for id_, remote_id in pairs:
                # A listing of chunks names a document more than once.
                there[id_] += [] if remote_id in there[id_] else [remote_id]
            if onward is None:
                return there
            if request.cursor:
                params = {request.cursor: onward}
            else:
                url = urljoin(url, onward)
            if onward in followed or not same_site(url, first):
                raise Fault(
                    f"The pages of {reply.call} lead in a circle, or to another host.",
                    "Check 'next' and 'cursor' under 'list'.",
                )
            followed.add(onward)

    async def size(self) -> int:
        return self._size

    def gauge(self, index_status: IndexStatus | None) -> IndexGauge:
        options, status = self.options, self.options.status
        queued = bool(status and status.pending and not options.scan_interval)
        return IndexGauge(
            lambda: self.surroundings.loop.run(partial(self._reading, status)) if status else None,
            scan_interval=options.scan_interval or 0,
            prompt=options.synchronous or queued,
            remedy="Add 'status' under 'upload', or 'synchronous: true' if it indexes at once.",
        )

    async def _reading(self, status: StatusRequest) -> IndexReading:
        url = fill_url(status.url, self.surroundings.values)
        reply = await self.caller.call(partial(self._get, url, None))
        return IndexReading(
            documents=count_at(status.documents, reply) if status.documents else None,
            pending=count_at(status.pending, reply) if status.pending else 0,
        )


def _fields(document: Document) -> dict[str, Any]:
    return {
        "id": document.id,
        "title": document.title,
        "text": document.text,
        "metadata": document.metadata,
    }


def accepted(reply: HttpReply, has_counts: bool = False) -> HttpReply:
    """Raise for a proxy's page, or an error, that came under a status of success."""
    if reply.text.lstrip().startswith("<"):
        raise reply.fault("is a web page", "Check the URL.", kind="transient")
    if isinstance(body := decoded(reply.text), dict):
        # Among counts, `errors: 2` and `success: 0` say nothing about this request.
        said = {
            name: value for name, value in body.items() if not (has_counts and type(value) is int)
        }
        if said.get("error") or said.get("errors") or says_it_failed(said):
            raise reply.fault("reports an error", kind="transient")
    return reply


def id_at(path: str, within: Any, reply: HttpReply) -> str:
    if (found := _as_id(value_at(path, within))) is None:
        raise reply.fault(f"has no id at {path}", "Check the paths under 'upload'.", kind="fatal")
    return found


def count_at(path: str, reply: HttpReply) -> int:
    count = value_at(path, reply.json())
    if not isinstance(count, int):
        raise reply.fault(f"has no number at {path}", "Check the paths under 'status'.")
    return int(count)


def listed(
    reply: HttpReply, request: ListRequest, remote_path: str | None
) -> tuple[list[tuple[str, str]], str | None]:
    """Pairs of our id and the target's, and where the next page is."""
    body = reply.json()
    # A wrong path must not read as "nothing is there", which would upload everything again.
    lists = [match.value for match in matches(request.items.removesuffix("[*]"), body)]
    if len(lists) != 1 or not isinstance(lists[0], list):
        raise reply.fault(f"has no list at {request.items}", "Check 'items' under 'list'.")
    pairs = []
    for item in lists[0]:
        id_ = _as_id(value_at(request.id, item) if isinstance(item, dict) else item)
        # What was not uploaded with an id is someone else's.
        if id_ is not None:
            pairs.append((id_, id_at(remote_path, item, reply) if remote_path else id_))
    return pairs, _as_id(value_at(request.next, body)) if request.next else None


def _as_id(value: Any) -> str | None:
    usable = isinstance(value, str | int) and not isinstance(value, bool) and value != ""
    return str(value) if usable else None
