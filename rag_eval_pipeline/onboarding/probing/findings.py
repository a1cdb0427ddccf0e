"""What a probe found, and what the user must know of how it fared on the cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.onboarding.probing.samples import Knowledge, holds_reference
from rag_eval_pipeline.records import Case, Reply
from rag_eval_pipeline.targets.calls import CallOptions, Fault

PATIENCE = CallOptions(retries=2)
_BY_HAND = "Write the target by hand; the targets page of the docs lists the keys of 'reply'."


class Checked(NamedTuple):
    """A case, and its reply as a run would read it."""

    case: Case
    result: Reply | Fault


@dataclass
class Probe:
    """A target's options as they are to be written, and what it replied under them."""

    options: dict[str, Any]
    # The first reply that has sources, or else the first that could be read.
    reply: Reply
    # How the mapping fared on all the cases that were asked, as a sentence.
    summary: str
    # What the user should look at, as sentences.
    notes: list[str] = field(default_factory=list)
    # Different questions got the same reply, and it fits none of them.
    ignores_question: bool = False


def review(
    options: dict[str, Any], checked: Sequence[Checked], knowledge: Knowledge, notes: list[str]
) -> Probe:
    """How the options fared on the cases. Raises the first fault if no reply could be read."""
    read = [(case, result) for case, result in checked if isinstance(result, Reply)]
    faults = [(case, result) for case, result in checked if isinstance(result, Fault)]
    if not read:
        raise _without_advice_on_init(faults[0][1], notes)
    ids = [[source.id for source in reply.sources or () if source.id] for _, reply in read]
    known = knowledge.names_among({id_ for some in ids for id_ in some})
    hits = sum(known.finds_label(case, some) for (case, _), some in zip(read, ids, strict=True))
    right = sum(holds_reference(case, reply.answer or "") for case, reply in read)
    counts = {
        "with an answer": sum(bool(reply.answer) for _, reply in read),
        "with sources": sum(bool(reply.sources) for _, reply in read),
        **({"with a labelled document": hits} if knowledge.labels else {}),
    }
    if calling := sum(bool(reply.steps) for _, reply in read):
        counts["with calls of tools"] = calling
    listed = ", ".join(f"{count} {what}" for what, count in counts.items())
    shown = next((reply for _, reply in read if reply.sources), read[0][1])
    probe = Probe(options, shown, f"{counted(len(checked), 'question')}: {listed}.", notes)
    if faults:
        case, fault = faults[0]
        notes.append(
            f"{len(faults)} of {len(checked)} replies could not be read, and would be errors in a "
            f"run. For '{case.question}': {fault.cause}"
        )
    if options.get("preset") != "graphbridge":
        notes += _not_found(read, right)
    notes += _unmatched([id_ for some in ids for id_ in some], known.documents, knowledge)
    seen = {reply.answer if reply.sources is None else repr(reply.sources) for _, reply in read}
    if len(read) > 1 and len(seen) == 1:
        probe.ignores_question = not (hits or right)
        same = "answer" if probe.reply.sources is None else "sources"
        notes.append(
            f"{len(read)} different questions got the same {same}. Check that the system reads "
            "the question from where it is sent."
        )
    return probe


def _without_advice_on_init(fault: Fault, notes: Sequence[str]) -> Fault:
    """A reader's remedy is to run `init`, which is no help to someone who is running it."""
    remedy = _BY_HAND if fault.kind == "permanent" else ""
    return Fault(" ".join([fault.cause, *notes]), remedy, kind=fault.kind, status=fault.status)


def _not_found(read: Sequence[tuple[Case, Reply]], right: int) -> Iterator[str]:
    if not any(reply.answer or reply.abstained for _, reply in read):
        yield "Not found: an answer. Answers will not be scored."
    elif not right and sum(bool(case.answers) for case, _ in read) > 1:
        yield "No answer has the words of its case's right answer. Check the one shown."
    if any(case.must_call or case.must_not_call for case, _ in read) and all(
        reply.steps is None for _, reply in read
    ):
        yield "Not found: calls of tools. The checks on them are errors until you set reply.steps."
    if all(reply.sources is None for _, reply in read):
        yield "Not found: sources. Retrieval will not be scored."
    elif not any(reply.sources for _, reply in read):
        yield "Not found: any source. Check that the system has documents for these questions."


def _unmatched(
    ids: Sequence[str], documents: dict[str, str], knowledge: Knowledge
) -> Iterator[str]:
    wanted = knowledge.labels or {document.id for document in knowledge.documents}
    if ids and wanted and not any(id_ in documents for id_ in ids):
        yield (
            f"No source's id is among the {'labels' if knowledge.labels else 'documents'}, so "
            f"retrieval would score 0: the system returned '{ids[0]}', and you have "
            f"'{min(wanted)}'. Change reply.source.id, or translate the ids with 'id_map'."
        )
    elif not knowledge.documents:
        # Without a corpus, a run matches a label by path only if a single id fits it.
        forms: dict[str, str] = {}
        for id_ in filter(documents.__contains__, ids):
            if (other := forms.setdefault(documents[id_], id_)) != id_:
                yield (
                    f"'{other}' and '{id_}' both fit the label '{documents[id_]}', so a run would "
                    "match neither. Give the suite its 'corpus', or an 'id_map'."
                )
                break
