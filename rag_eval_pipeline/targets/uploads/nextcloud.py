"""The corpus as Nextcloud Notes, for nextcloud-mcp-server to index."""

import base64
import re
import unicodedata
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import msgspec

from rag_eval_pipeline.credentials import protect, read_secret, read_variable
from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.errors import TargetError, counted, some_of
from rag_eval_pipeline.records import Document, digest
from rag_eval_pipeline.targets.calls import Caller, Fault
from rag_eval_pipeline.targets.templates import fill_text
from rag_eval_pipeline.targets.transport import HttpReply, HttpTransport
from rag_eval_pipeline.targets.uploads.destination import (
    Destination,
    IndexStatus,
    Removal,
    Surroundings,
    UploadPlan,
)
from rag_eval_pipeline.targets.uploads.indexing import IndexGauge, IndexReading
from rag_eval_pipeline.targets.uploads.options import NextcloudUpload

_PLAIN_ID = re.compile(r"[A-Za-z0-9_.,=+@-]{1,40}")
_TITLE = re.compile(
    r"(?P<stem>\[(?P<key>[^\]]+)\].*?)( #(?P<owner>[0-9a-f]{4})(?P<check>[0-9a-f]{4}))?"
    r"(?P<number> \(\d+\))?"
)
# Nextcloud drops the first nine; some of its databases cannot hold the rest.
_DROPPED = re.compile('[*|/\\\\:"<>?\ufeff\U00010000-\U0010ffff]')
# A title is a file name of at most 100 characters and 250 bytes. The mark and " (99)" must fit.
_STEM_CHARACTERS, _STEM_BYTES = 85, 225


@dataclass(frozen=True)
class Title:
    key: str
    # Without the mark, and without the number that Nextcloud adds after a clash.
    stem: str
    # None where it has no valid mark.
    owner: str | None
    numbered: bool = False


def owner_code(owner: str) -> str:
    return digest(owner)[:4]


def key_of(document_id: str) -> str:
    """The id itself, or what survives of its end with a hash of the whole."""
    if _PLAIN_ID.fullmatch(document_id):
        return document_id
    return f"{re.sub(r'[^A-Za-z0-9.-]+', '_', document_id)[-20:]}~{digest(document_id)[:12]}"


def stem_of(document_id: str, title: str) -> str:
    shown = "".join(
        character if character.isprintable() else " " for character in _DROPPED.sub("", title)
    )
    stem = " ".join(unicodedata.normalize("NFC", f"[{key_of(document_id)}] {shown}").split())
    cut = _DROPPED.sub("", stem)[:_STEM_CHARACTERS].encode()[:_STEM_BYTES]
    return " ".join(cut.decode(errors="ignore").split())


def title_of(document_id: str, title: str, owner: str) -> str:
    """`owner` is an `owner_code`."""
    return f"{stem_of(document_id, title)} #{owner}{_check(owner, key_of(document_id))}"


def read_title(title: str) -> Title | None:
    found = _TITLE.fullmatch(title)
    if found is None:
        return None
    if found["owner"] and found["check"] == _check(found["owner"], found["key"]):
        return Title(found["key"], found["stem"], found["owner"], bool(found["number"]))
    return Title(found["key"], title, None)


def _check(owner: str, key: str) -> str:
    return digest([owner, key])[:4]


# nextcloud-mcp-server's default for VECTOR_SYNC_SCAN_INTERVAL.
_SCAN_INTERVAL_S = 300


@dataclass(frozen=True)
class _WantedNote:
    id: str
    stem: str
    content: str


@dataclass(frozen=True)
class _FoundNote:
    id: int
    title: Title
    # None where the server cannot read it.
    content: str | None

    def holds(self, wanted: _WantedNote) -> bool:
        # An unmarked title, as nextcloud-mcp-server's own tool writes it, is cut later than ours.
        stem = self.title.stem if self.title.owner else self.title.stem[: len(wanted.stem)]
        return (stem, self.content) == (wanted.stem, wanted.content)


class NextcloudNotes(Destination[NextcloudUpload]):
    """Any note in the category that holds a document exactly serves; only our own are changed."""

    export_name = "note_mapping.json"

    def __init__(self, options: NextcloudUpload, surroundings: Surroundings) -> None:
        self._user = read_variable(options.username_env, "the Nextcloud user")
        super().__init__(options, surroundings)
        self._api = NotesApi(
            fill_text(options.url, surroundings.values), self.transport, self.caller
        )
        self._category = fill_text(options.category, surroundings.values)
        self._owner = owner_code(surroundings.owner)
        self._wanted: dict[str, _WantedNote] = {}

    def headers(self) -> dict[str, str]:
        login = f"{self._user}:{read_secret(self.options.password_env, 'the Nextcloud password')}"
        protect(login)
        return {
            "Authorization": f"Basic {base64.b64encode(login.encode()).decode()}",
            "Accept": "application/json",
        }

    def place(self) -> object:
        # Two servers over one Nextcloud each have an index of their own.
        return self.options.url, self._user, self._category, self.surroundings.target_url

    async def greet(self) -> str:
        await self._api.log_in()
        return f"Logged in to Notes at {self._api.host}."

    def want(self, document: Document) -> None:
        stem = stem_of(document.id, document.title)
        self._wanted[key_of(document.id)] = _WantedNote(document.id, stem, _content(document.text))

    async def survey(self) -> UploadPlan:
        found: defaultdict[str, list[_FoundNote]] = defaultdict(list)
        async for note in self._api.notes(category=self._category):
            if note.category == self._category and (title := read_title(note.title or "")):
                content = None if note.error else _content(note.content)
                found[title.key].append(_FoundNote(note.id, title, content))
        plan, lookalikes = UploadPlan(), []
        for key in sorted({*self._wanted, *found}):
            notes = sorted(found[key], key=lambda note: note.id)
            if self._settle(plan, key, notes):
                lookalikes.append(key)
        if lookalikes:
            plan.warnings.append(
                f"The category {self._category} has other notes under the ids of "
                f"{counted(len(lookalikes), 'document')}: {some_of(lookalikes)}. They are not "
                "this suite's to remove, and may be retrieved in place of the documents."
            )
        return plan

    def _settle(self, plan: UploadPlan, key: str, notes: Sequence[_FoundNote]) -> bool:
        """Plan for the notes with one key. True if some that are like the document stay."""
        wanted = self._wanted.get(key)
        ours = [note for note in notes if note.title.owner == self._owner]
        exact = [note for note in notes if wanted and note.holds(wanted)]
        # After a clash, one that differs from the first is a copy that a person has edited.
        first = next((note.content for note in ours if not note.title.numbered), "")
        disposable = [
            note
            for note in ours
            if note in exact or not note.title.numbered or note.content == first
        ]
        kept = next(iter(exact or (disposable if wanted else ())), None)
        if wanted and kept is None:
            plan.create.add(wanted.id)
        elif wanted and kept:
            (plan.held if exact else plan.update)[wanted.id] = str(kept.id)
        name = wanted.id if wanted else key
        plan.remove += [Removal(name, str(note.id)) for note in disposable if note != kept]
        return any(note != kept and note not in disposable for note in (notes if wanted else ours))

    async def create(self, document: Document) -> None:
        await self._write(document, None)

    async def update(self, document: Document, remote_id: str) -> None:
        await self._write(document, int(remote_id))

    async def remove(self, removal: Removal) -> None:
        await self._api.delete(int(removal.remote_id))

    async def _write(self, document: Document, note_id: int | None) -> None:
        title = title_of(document.id, document.title, self._owner)
        note = await self._api.write(
            note_id, title=title, content=document.text, category=self._category
        )
        if note is None:
            return
        kept = read_title(note.title or "")
        if note.category != self._category or not kept or kept.owner != self._owner:
            # No later look would find it, so every round would add another.
            await self.caller.call(lambda: self._api.delete(note.id))
            raise Fault(
                f"Nextcloud filed {withhold(f'{self._category}/{title}')} as "
                f"{withhold(f'{note.category}/{note.title}')}.",
                "Choose a plainer 'category'.",
                kind="fatal",
            )

    async def size(self) -> int:
        return len([note async for note in self._api.notes(exclude="content")])

    def gauge(self, index_status: IndexStatus | None) -> IndexGauge:
        def read() -> IndexReading | None:
            status = index_status(self.options.status_tool) if index_status else None
            return None if status is None else _reading(status)

        given = self.options.scan_interval
        return IndexGauge(
            read,
            scan_interval=_SCAN_INTERVAL_S if given is None else given,
            prompt=False,
            remedy=f"That takes an MCP target with the tool {self.options.status_tool}.",
        )

    def exported(self, ids: Mapping[str, str]) -> Mapping[str, object]:
        return {document_id: int(note_id) for document_id, note_id in ids.items()}


def _content(text: str) -> str:
    """Nextcloud removes byte-order marks, wherever they stand, when it reads a note."""
    return digest(text.replace("\ufeff", ""))[:32]


def _reading(status: Mapping[str, Any]) -> IndexReading:
    if status.get("enabled") is False or status.get("status") == "disabled":
        raise TargetError(
            "The server has semantic search turned off, so it would never index the notes.",
            "Start it with ENABLE_SEMANTIC_SEARCH=true.",
        )
    counts = {name: value for name, value in status.items() if isinstance(value, int)}
    return IndexReading(
        documents=counts.get("indexed_documents"),
        chunks=counts.get("indexed_count"),
        pending=counts.get("pending_count") or int(status.get("status", "idle") != "idle"),
    )


# Nextcloud's Notes API, version 1.


_API = "/index.php/apps/notes/api/v1"
_PAGE = 500
_GONE = 404
_REMEDIES = {
    401: "Check the user and the password; with two-factor login, use an app password. "
    "It was tried once, since Nextcloud locks out a subnet after repeated failures.",
    404: "Check the Nextcloud's address, and that its Notes app is enabled.",
    507: "The account's quota is used up.",
}
ShapeT = TypeVar("ShapeT")


class Note(msgspec.Struct, gc=False):
    id: int
    # The last page of a listing repeats the earlier notes with nothing but their ids.
    title: str | None = None
    category: str = ""
    content: str = ""
    # The note could not be read, and `content` is an error message.
    error: bool = False


class NotesApi:
    """Reading is retried; `write` and `delete` make one try."""

    def __init__(self, host: str, transport: HttpTransport, caller: Caller) -> None:
        self.host = re.sub(r"(/index\.php(/.*)?|/+)$", "", host)
        self._url = f"{self.host}{_API}/notes"
        self._transport = transport
        self._caller = caller
        self._page_size = _PAGE

    async def log_in(self) -> None:
        await self._caller.call(partial(self._page, {"exclude": "content", "chunkSize": 1}))

    async def notes(self, **query: str) -> AsyncIterator[Note]:
        full: set[int] = set()
        cursors: list[str] = []
        while True:
            paging = {"chunkCursor": cursors[-1]} if cursors else {}
            page, cursor = await self._caller.call(partial(self._fitting_page, query | paging))
            for listed in page:
                if listed.id not in full:
                    full.add(listed.id)
                    whole = listed.title is not None and not listed.error
                    if note := listed if whole else await self._read(listed.id):
                        yield note
            if not cursor:
                return
            if cursor in cursors:
                raise Fault(f"{self._url} pages in a circle.", "Check for a cache in front of it.")
            cursors.append(cursor)

    async def write(self, note_id: int | None, **fields: str) -> Note | None:
        """Creates the note if it has no id. None if it has been deleted meanwhile."""
        if note_id is None:
            return _decoded(await self._send("POST", self._url, body=fields), Note)
        reply = await self._send("PUT", f"{self._url}/{note_id}", body=fields, accept=[_GONE])
        return None if reply.status == _GONE else _decoded(reply, Note)

    async def delete(self, note_id: int) -> None:
        await self._send("DELETE", f"{self._url}/{note_id}", accept=[_GONE])

    async def _read(self, note_id: int) -> Note | None:
        async def attempt() -> Note | None:
            reply = await self._send("GET", f"{self._url}/{note_id}", accept=[_GONE])
            return None if reply.status == _GONE else _decoded(reply, Note)

        return await self._caller.call(attempt)

    async def _fitting_page(self, query: dict[str, str]) -> tuple[list[Note], str | None]:
        """A page of long notes may be over the limit on a reply, which has no status."""
        while True:
            try:
                return await self._page({**query, "chunkSize": self._page_size})
            except Fault as fault:
                if fault.kind != "permanent" or fault.status or self._page_size == 1:
                    raise
                self._page_size = max(1, self._page_size // 4)

    async def _page(self, query: dict[str, Any]) -> tuple[list[Note], str | None]:
        reply = await self._send("GET", self._url, params=query)
        return _decoded(reply, list[Note]), reply.headers.get("X-Notes-Chunk-Cursor")

    async def _send(self, method: str, url: str, **request: Any) -> HttpReply:
        try:
            return await self._transport.send(method, url, **request)
        except Fault as fault:
            if fault.status not in _REMEDIES:
                raise
            remedy = _REMEDIES[fault.status]
            kind = fault.kind if fault.status == _GONE else "fatal"
            raise Fault(fault.cause, remedy, kind=kind, status=fault.status) from None


def _decoded(reply: HttpReply, shape: type[ShapeT]) -> ShapeT:
    try:
        return msgspec.json.decode(reply.text, type=shape)
    except msgspec.MsgspecError:
        raise reply.fault("is not from the Notes API", _REMEDIES[_GONE], "transient") from None
