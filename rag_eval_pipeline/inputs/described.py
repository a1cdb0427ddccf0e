"""A source in a framework's own words, such as LangChain's `page_content` and `metadata.source`."""

from typing import Any

from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.cells import as_data
from rag_eval_pipeline.inputs.formats.rows import id_text
from rag_eval_pipeline.inputs.golden.values import TEXT_KEYS, pick


def described_source(item: dict[str, Any]) -> dict[str, Any]:
    """The item with the documented fields added, as far as it has them under other names."""
    # LlamaIndex, Phoenix and LangChain's serialiser each put the document under a key.
    for wrapper in ("node", "document", "kwargs"):
        if isinstance(inner := item.get(wrapper), dict):
            item = {key: item[key] for key in item if key not in (wrapper, "id")} | inner
    metadata = found if isinstance(found := as_data(item.get("metadata")), dict) else {}
    # A framework's own `id` is that of the chunk, where the metadata names the document.
    places = (
        (item, names.DOCUMENT_IDS),
        (metadata, (*names.DOCUMENT_IDS, *names.ADDRESSES, *names.DOCUMENT_KEYS)),
        (item, names.DOCUMENT_KEYS),
    )
    document = next((id_ for place in places if (id_ := pick(*place)) is not None), None)
    chunk = pick(item, names.CHUNK_KEYS)
    ids = {"id": document, "chunk_id": None if chunk == document else chunk}
    source = {name: id_text(id_) if isinstance(id_, str) else id_ for name, id_ in ids.items()}
    source["text"] = pick(item, TEXT_KEYS)
    return item | {name: value for name, value in source.items() if value is not None}
