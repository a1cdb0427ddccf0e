"""JSON documents in the store, and the format version that they carry."""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

import msgspec

from rag_eval_pipeline.errors import LostError, StoreError
from rag_eval_pipeline.store.base import Store

FORMAT = 1
# For an object in parts, and a manifest that names one. Older releases can read all the rest.
PARTS_FORMAT = 2
_STAMP = "%Y%m%dT%H%M%S%fZ"
DocumentT = TypeVar("DocumentT")


class _Versioned(msgspec.Struct):
    format: int = FORMAT


def encode_document(document: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"


def write_document(store: Store, key: str, document: object) -> None:
    store.put(key, encode_document(document))


def read_document(store: Store, key: str, kind: type[DocumentT]) -> DocumentT | None:
    content = store.get(key)
    if content is None:
        return None
    try:
        check_format(store, key, content, getattr(kind, "NEWEST_FORMAT", FORMAT))
        return msgspec.json.decode(content, type=kind)
    except msgspec.MsgspecError as error:
        raise damaged(store, key, str(error)) from error


def check_format(store: Store, key: str, document: bytes, newest: int) -> None:
    version = msgspec.json.decode(document, type=_Versioned).format
    if version > newest:
        raise StoreError(
            f"{store.location(key)} has format {version}; this release reads up to {newest}.",
            "Upgrade rag-eval-pipeline. Nothing was changed.",
        )


def damaged(store: Store, key: str, how: str) -> LostError:
    remedy = "Restore it from a backup, or delete it and evaluate the commit again."
    if key.startswith("objects/"):
        remedy = "Evaluate the commit again, which writes it anew, or restore it from a backup."
    return LostError(f"{store.location(key)} is damaged: {how}.", remedy)


def timestamp(moment: datetime) -> str:
    """A moment as it stands in keys: it sorts by time and holds no colon or hyphen."""
    return moment.astimezone(UTC).strftime(_STAMP)


def unique_name(after: Iterable[str] = ()) -> str:
    """A name that no other machine makes. It sorts by time, and always after those in `after`."""
    moment = datetime.now(UTC)
    if (latest := max(after, default="")) >= timestamp(moment):
        # Another machine's clock is ahead of this one's.
        seen = datetime.strptime(latest.partition("-")[0], _STAMP).replace(tzinfo=UTC)
        moment = seen + timedelta(microseconds=1)
    return f"{timestamp(moment)}-{secrets.token_hex(3)}"
