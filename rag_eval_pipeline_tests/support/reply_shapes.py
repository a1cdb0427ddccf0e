"""One small invented system, replying in the shapes of many servers.

Each shape is a function of a `Turn`. `WELL_KNOWN` follows the servers' documentation.
"""

import json
import re
import uuid
from dataclasses import dataclass

from rag_eval_pipeline_tests.support.rag_service import Raw, events

TEXTS = {
    "pool.md": "The pool opens at seven every morning.",
    "gym.md": "The gym is on the second floor, behind the lifts.",
    "lockers.md": "Lockers take coins, which come back.",
}
THOUGHT = "Let me see what the documents have to say about this, and then put it briefly."


@dataclass(frozen=True)
class Hit:
    name: str
    score: float

    @property
    def text(self):
        return TEXTS[self.name]

    @property
    def title(self):
        return self.name.removesuffix(".md").title()

    def uuid(self, of="chunk"):
        return str(uuid.uuid5(uuid.NAMESPACE_URL, of + self.name))


@dataclass(frozen=True)
class Turn:
    question: str
    answer: str
    names: tuple
    reference: str = ""

    @property
    def hits(self):
        return [Hit(name, 0.9 - place / 10) for place, name in enumerate(self.names)]

    @property
    def pieces(self):
        return re.findall(r"\s*\S+", self.answer)

    @property
    def so_far(self):
        return ["".join(self.pieces[: count + 1]) for count in range(len(self.pieces))]


KNOWN = [
    Turn("When does the pool open?", "It opens at seven.", ("pool.md", "gym.md"), "At seven."),
    Turn("Where is the gym?", "On the second floor.", ("gym.md", "lockers.md"), "Second floor"),
]
# init never sees these two.
UNSEEN = [
    Turn("What do lockers take?", "They take coins, I think.", ("lockers.md", "pool.md", "gym.md")),
    Turn("Is there a sauna?", "I do not know.", ()),
]
CASES = [
    {"question": turn.question, "answers": [turn.reference], "relevant": [turn.names[0]]}
    for turn in KNOWN
]


def serving(shape):
    """Replies to the turn whose question is anywhere in the request."""

    def respond(call):
        sent = json.dumps([call.body, call.query])
        return next((shape(t) for t in KNOWN + UNSEEN if t.question in sent), Raw("", 404))

    return respond


def lines(*sent, content_type="application/x-ndjson"):
    return Raw("".join(json.dumps(one) + "\n" for one in sent), content_type=content_type)


def chat(turn, **message):
    message = {"role": "assistant", "content": turn.answer, "reasoning_content": THOUGHT} | message
    choice = {"index": 0, "finish_reason": "stop", "message": message}
    return {"id": "chatcmpl-1", "object": "chat.completion", "model": "m", "choices": [choice]}


def delta(**fields):
    return {"id": "chatcmpl-1", "model": "m", "choices": [{"index": 0, "delta": fields}]}


def deltas(turn):
    thoughts = [delta(reasoning_content=word, content=None) for word in THOUGHT.split()]
    return [*thoughts, *(delta(content=piece) for piece in turn.pieces)]


def dify_metadata(turn):
    resources = [
        {
            "position": place,
            "dataset_id": hit.uuid("set"),
            "dataset_name": "Club",
            "document_id": hit.uuid("document"),
            "document_name": hit.name,
            "segment_id": hit.uuid(),
            "score": hit.score,
            "content": hit.text,
        }
        for place, hit in enumerate(turn.hits, 1)
    ]
    usage = {"usage": {"prompt_tokens": 30, "completion_tokens": 5, "currency": "USD"}}
    return usage | ({"retriever_resources": resources} if resources else {})


def dify_segment(hit):
    document = {"id": hit.uuid("document"), "name": hit.name}
    own = {
        "id": hit.uuid(),
        "content": hit.text,
        "answer": "A stored answer.",
        "keywords": ["club"],
    }
    return own | {"document_id": document["id"], "document": document}


def dify_stream(turn, name="message"):
    return events(
        {"event": "agent_thought", "thought": THOUGHT, "observation": "", "tool_input": ""},
        *({"event": name, "message_id": "m1", "answer": piece} for piece in turn.pieces),
        {"event": "message_end", "message_id": "m1", "metadata": dify_metadata(turn)},
        {"event": "tts_message_end", "audio": ""},
    )


def ragflow_chunk(hit):
    ids = {"id": hit.uuid().replace("-", "")[:16], "document_id": hit.uuid("d").replace("-", "")}
    return ids | {
        "content": hit.text,
        "document_name": hit.name,
        "positions": [[1, 2, 2, 2, 2]],
        "url": None,
        "similarity": hit.score,
    }


def ragflow_reference(turn, keyed=False):
    chunks = list(map(ragflow_chunk, turn.hits))
    totals = [{"doc_name": name, "count": 1} for name in sorted(turn.names)]
    if keyed:
        chunks = {str(20 - place): chunk for place, chunk in enumerate(chunks)}
        totals = {one["doc_name"]: one for one in totals}
    return {"total": len(chunks), "chunks": chunks, "doc_aggs": totals} if chunks else {}


def ragflow(answer, reference=None, **fields):
    data = {"answer": answer, "reference": reference or {}, "prompt": "", "session_id": "s1"}
    return {"code": 0, "message": "", "data": data | fields}


RAGFLOW_END = {"code": 0, "message": "", "data": True}


def open_webui_sources(turn):
    def group(hits):
        return {
            "source": {"type": "collection", "id": hits[0].uuid("set"), "name": "Club"},
            "document": [hit.text for hit in hits],
            "metadata": [{"file_id": h.uuid("f"), "name": h.name, "source": h.name} for h in hits],
            "distances": [hit.score for hit in hits],
        }

    groups = [group(hits) for hits in (turn.hits[:2], turn.hits[2:]) if hits]
    return {"sources": groups} if groups else {}


def anything_llm(kind, text, hits=(), close=False):
    sources = [{"id": h.uuid(), "title": h.name, "text": h.text, "score": h.score} for h in hits]
    fields = {"textResponse": text, "sources": sources, "close": close, "error": None}
    return {"id": "u1", "type": kind} | fields


def anything_llm_stream(turn):
    if not turn.hits:
        return events(anything_llm("textResponse", turn.answer, close=True))
    return events(
        *(anything_llm("textResponseChunk", piece) for piece in turn.pieces),
        anything_llm("textResponseChunk", "", turn.hits, close=True),
        {"uuid": "u1", "type": "finalizeResponseStream", "close": True, "error": False},
    )


def azure_context(turn):
    citations = [
        {"content": h.text, "title": h.title, "url": None, "filepath": h.name, "chunk_id": "0"}
        for h in turn.hits
    ]
    return {"citations": citations, "intent": json.dumps([turn.question])}


def bedrock_reference(hit):
    location = {"type": "S3", "s3Location": {"uri": f"s3://club/docs/{hit.name}"}}
    metadata = {"x-amz-bedrock-kb-chunk-id": hit.uuid()}
    return {"content": {"text": hit.text}, "location": location, "metadata": metadata}


def bedrock(turn):
    def citation(hits):
        part = {"textResponsePart": {"text": turn.pieces[0], "span": {"start": 0, "end": 2}}}
        references = list(map(bedrock_reference, hits))
        return {"generatedResponsePart": part, "retrievedReferences": references}

    citations = [citation(turn.hits[:1]), citation(turn.hits)]
    return {"output": {"text": turn.answer}, "citations": citations, "sessionId": "s1"}


def response(turn):
    results = [
        {"file_id": f"file-{h.uuid()[:8]}", "filename": h.name, "score": h.score, "text": h.text}
        for h in turn.hits
    ]
    cited = [{"type": "file_citation", "index": 3, "filename": n} for n in turn.names[:1]]
    content = [{"type": "output_text", "text": turn.answer, "annotations": cited}]
    output = [
        {"id": "rs1", "type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]},
        {"id": "fs1", "type": "file_search_call", "queries": [turn.question], "results": results},
        {"id": "msg1", "type": "message", "role": "assistant", "content": content},
    ]
    return {
        "object": "response",
        "status": "completed",
        "error": None,
        "instructions": "Answer from the files.",
        "output": output,
        "text": {"format": {"type": "text"}},
        "tools": [{"type": "file_search", "vector_store_ids": ["vs1"]}],
    }


def response_stream(turn):
    def event(name, **fields):
        return f"response.{name}", {"type": f"response.{name}"} | fields

    whole = response(turn)
    return events(
        event("created", response=whole | {"status": "in_progress", "output": []}),
        *(event("reasoning_summary_text.delta", delta=word) for word in THOUGHT.split()),
        *(event("output_item.done", item=item) for item in whole["output"][:2]),
        *(event("output_text.delta", item_id="msg1", delta=piece) for piece in turn.pieces),
        event("output_text.done", text=turn.answer),
        event("output_item.done", item=whole["output"][2]),
        event("completed", response=whole),
    )


def ai_sdk_events(turn):
    return [
        {"type": "start"},
        *({"type": "reasoning-delta", "id": "r", "delta": word} for word in THOUGHT.split()),
        *(
            {"type": "source-url", "sourceId": h.uuid(), "url": f"https://kb.example/{h.name}"}
            for h in turn.hits
        ),
        *({"type": "text-delta", "id": "t", "delta": piece} for piece in turn.pieces),
        {"type": "text-end", "id": "t"},
        {"type": "finish"},
        "[DONE]",
    ]


def ai_sdk_lines(turn):
    parts = [
        ("f", {"messageId": "m1"}),
        *(("g", word) for word in THOUGHT.split()),
        *(("h", {"sourceType": "url", "id": h.uuid(), "url": h.name}) for h in turn.hits),
        *(("0", piece) for piece in turn.pieces),
        ("e", {"finishReason": "stop"}),
        ("d", {"finishReason": "stop", "usage": {"promptTokens": 5, "completionTokens": 3}}),
    ]
    text = "".join(f"{code}:{json.dumps(value)}\n" for code, value in parts)
    return Raw(text, content_type="text/plain; charset=utf-8")


def documents(turn):
    return [
        {"id": hit.uuid(), "page_content": hit.text, "metadata": {"source": hit.name, "page": 1}}
        for hit in turn.hits
    ]


WELL_KNOWN = {
    "Dify": lambda t: {
        "event": "message",
        "mode": "chat",
        "answer": t.answer,
        "metadata": dify_metadata(t),
    },
    "Dify, streamed": dify_stream,
    "Dify's agent": lambda t: dify_stream(t, "agent_message"),
    "RAGFlow": lambda t: ragflow(t.answer, ragflow_reference(t), prompt=f"Be brief. {t.question}"),
    "RAGFlow, cumulative": lambda t: events(
        *map(ragflow, t.so_far), ragflow(t.answer, ragflow_reference(t)), RAGFLOW_END
    ),
    "RAGFlow, in pieces": lambda t: events(
        ragflow("", start_to_think=True),
        *map(ragflow, THOUGHT.split()),
        ragflow("", end_to_think=True),
        *map(ragflow, t.pieces),
        ragflow(t.answer, ragflow_reference(t), final=True),
        RAGFLOW_END,
    ),
    "RAGFlow as OpenAI": lambda t: chat(t, reference=ragflow_reference(t, keyed=True)),
    "RAGFlow as OpenAI, streamed": lambda t: events(
        *deltas(t), delta(content="", reference=ragflow_reference(t, keyed=True)), "[DONE]"
    ),
    "Open WebUI": lambda t: chat(t) | open_webui_sources(t),
    "Open WebUI, streamed": lambda t: events(open_webui_sources(t), *deltas(t), "[DONE]"),
    "AnythingLLM": lambda t: anything_llm("textResponse", t.answer, t.hits, close=True),
    "AnythingLLM, streamed": anything_llm_stream,
    "Azure": lambda t: chat(t, context=azure_context(t)),
    "Azure, streamed": lambda t: events(delta(context=azure_context(t)), *deltas(t), "[DONE]"),
    "Bedrock": bedrock,
    "Responses": response,
    "Responses, streamed": response_stream,
    "AI SDK, events": lambda t: events(*ai_sdk_events(t)),
    "AI SDK, lines": ai_sdk_lines,
}
SEARCHES = {
    "Dify's retrieval": lambda t: {
        "query": {"content": t.question},
        "records": [
            {"segment": dify_segment(h), "child_chunks": [], "score": h.score} for h in t.hits
        ],
    },
    "Bedrock's retrieval": lambda t: {"retrievalResults": list(map(bedrock_reference, t.hits))},
    "a status": lambda t: {"result": "success", "message": "OK", "data": documents(t)},
    "an envelope": lambda t: {"code": 200, "message": "Search finished", "data": documents(t)},
    "a count": lambda t: {"message": f"Found {len(t.names)} documents", "hits": documents(t)},
    "an echo": lambda t: {"answer": t.question, "text": "", "docs": documents(t)},
    "the passages once more": lambda t: {
        "block": " ".join(hit.text for hit in t.hits),
        "hits": documents(t),
    },
    "columns": lambda t: {
        "ids": [[hit.uuid() for hit in t.hits]],
        "documents": [[hit.text for hit in t.hits]],
        "metadatas": [[{"source": hit.name} for hit in t.hits]],
    },
    "pairs": lambda t: [[one, 0.5] for one in documents(t)],
    "an index": lambda t: {
        "hits": {"hits": [{"_id": h.name, "_source": {"body": h.text}} for h in t.hits]}
    },
}
OTHERS = {
    "an empty answer beside the real one": lambda t: {
        "answer": "",
        "status": "All is well",
        "data": {"text": t.answer, "docs": documents(t)},
    },
    "reasoning under a likelier name": lambda t: {
        "reasoning": {"output": THOUGHT},
        "message": t.answer,
        "docs": documents(t),
    },
    "a conversation": lambda t: {
        "messages": [{"type": "human", "content": t.question}, {"type": "ai", "content": t.answer}],
        "context": documents(t),
    },
    "a conversation whose tool has the sources": lambda t: {
        "messages": [
            {"type": "ai", "content": "Let me search the documents."},
            {"type": "tool", "content": json.dumps(documents(t))},
            {"type": "ai", "content": t.answer},
        ]
    },
    "typed parts": lambda t: {
        "content": [
            {"type": "thinking", "text": THOUGHT},
            *({"type": "text", "text": piece} for piece in t.pieces),
        ],
        "docs": documents(t),
    },
    "flagged parts": lambda t: {
        "candidates": [
            {
                "content": {"parts": [{"text": THOUGHT, "thought": True}, {"text": t.answer}]},
                "groundingMetadata": {
                    "groundingChunks": [
                        {"retrievedContext": {"title": h.name, "text": h.text}} for h in t.hits
                    ]
                },
            }
        ]
    },
    "keyed by id": lambda t: {
        "answer": t.answer,
        "sources": {hit.name: {"text": hit.text, "score": hit.score} for hit in t.hits},
    },
    "ids to texts": lambda t: {"answer": t.answer, "context": {h.name: h.text for h in t.hits}},
    "ids before texts": lambda t: {
        "answer": t.answer,
        "context": [f"{hit.name}: {hit.text}" for hit in t.hits],
    },
    "documents with their chunks": lambda t: {
        "answer": t.answer,
        "documents": [{"path": h.name, "chunks": [{"text": h.text}]} for h in t.hits],
    },
    "steps of several kinds": lambda t: {
        "answer": t.answer,
        "steps": [
            {"title": "Rewrite", "detail": "club hours"},
            {"title": "Prompt", "detail": [{"role": "user", "content": t.question}]},
            {"title": "Search", "detail": [{"file": h.name, "content": h.text} for h in t.hits]},
        ],
    },
    "lines of JSON": lambda t: lines(
        {"sources": documents(t)},
        *({"message": {"role": "assistant", "content": p}, "done": False} for p in t.pieces),
        {"message": {"role": "assistant", "content": ""}, "done": True},
    ),
    "lines of JSON under another type": lambda t: lines(
        {"type": "status", "data": "Searching the documents"},
        *({"type": "source", "data": one} for one in documents(t)),
        *({"type": "token", "data": piece} for piece in t.pieces),
        {"type": "done"},
        content_type="text/event-stream",
    ),
    "everything so far in each event": lambda t: events(
        *({"question": t.question, "text": text, "docs": documents(t)} for text in t.so_far)
    ),
    "a source in each unnamed event": lambda t: events(
        *({"source": one} for one in documents(t)), *({"v": piece} for piece in t.pieces), "[DONE]"
    ),
    "events told apart by another field": lambda t: events(
        *({"kind": "thinking", "content": word} for word in THOUGHT.split()),
        {"kind": "lookup", "content": documents(t)},
        *({"kind": "answer", "content": piece} for piece in t.pieces),
    ),
    "the rest in the last event": lambda t: events(
        *({"status": "writing", "text": text} for text in t.so_far[:-1]),
        {"status": "completed", "text": t.answer, "sources": documents(t)},
    ),
    "JSON in a message": lambda t: chat(
        t, content=json.dumps({"answer": t.answer, "sources": documents(t)})
    ),
    "JSON in a tool's result": lambda t: events(
        {"type": "tool_result", "content": json.dumps(documents(t))},
        *({"type": "token", "content": piece} for piece in t.pieces),
    ),
    "a list of one reply": lambda t: [{"output": t.answer, "sources": documents(t)}],
    "only the last event": lambda t: events(
        *(("progress", {"text": f"Step {step}"}) for step in range(9)),
        ("result", {"answer": t.answer, "sources": documents(t)}),
    ),
}
# Only the labels can tell these.
NEED_LABELS = {
    "unknown names": lambda t: {
        "message": "Your request was handled",
        "sources": [{"id": "catalogue-1"}],
        "out": {"blurb": t.answer, "x": [{"y": [{"z": h.name, "text": h.text}]} for h in t.hits]},
    },
}
