"""A stored attempt, read back as replies to today's cases in today's ids."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from rag_eval_pipeline.git import Repository
from rag_eval_pipeline.inputs.id_map import Translate
from rag_eval_pipeline.inputs.labels import match_names
from rag_eval_pipeline.metrics.refusals import with_refusal_settled
from rag_eval_pipeline.records import Case, Document, Outcome, Reply, Request, Source
from rag_eval_pipeline.stages.suite.corpus import content_renames, git_renames
from rag_eval_pipeline.stages.suite.suite import Suite
from rag_eval_pipeline.stages.workspace import Archive, once
from rag_eval_pipeline.store.attempts import Manifest

# What identifies a request within an attempt: its wording (and case id, in a file), and its repeat.
Slot = tuple[str, int]


def slot_of(request: Request, by_case_id: bool) -> Slot:
    return f"{request.case_id if by_case_id else ''}:{request.key}", request.repeat


class Replies:
    def __init__(
        self, archive: Archive, repository: Repository | None, suite: Suite, attempt: Manifest
    ) -> None:
        self._archive = archive
        self._attempt = attempt
        outcomes = list(archive.get(attempt.replies, Outcome))
        replies = (outcome.reply for outcome in outcomes if outcome.reply)
        self.translation = translation_of(archive, repository, suite, attempt, replies)
        self.by_wording: dict[str, list[Outcome]] = {}
        for outcome in outcomes:
            wording, _ = slot_of(outcome.request, attempt.keyed_by_case_id)
            if outcome.reply:
                settled = with_refusal_settled(outcome.reply, suite.plan.config.refusal_phrases)
                outcome = self.translation.apply(replace(outcome, reply=settled))
            self.by_wording.setdefault(wording, []).append(outcome)

    def of(self, cases: Iterable[Case]) -> dict[str, list[Outcome]]:
        """Each case's repeats, by its id. A case that was added or reworded since has none."""
        by_id = self._attempt.keyed_by_case_id
        return {
            case.id: self.by_wording.get(slot_of(Request.of(case), by_id)[0], []) for case in cases
        }

    @cached_property
    def matched_paths(self) -> dict[str, list[str]]:
        """Ids to the paths that were returned for them, where they were matched by file name."""
        paths: dict[str, list[str]] = {}
        for path, id_ in self.translation.by_path.items():
            paths.setdefault(id_, []).append(path)
        return paths

    @once
    def read_documents(self) -> Mapping[str, Document] | None:
        """The corpus that the target had, under today's ids."""
        if self._attempt.corpus is None:
            return None
        renames, held = self.translation.renames, self._archive.documents(self._attempt.corpus)
        return {renames.get(document.id, document.id): document for document in held}


@dataclass
class Translation:
    # Only the ids that change.
    ids: dict[str, str] = field(default_factory=dict)
    # The returned ids that `id_map` rewrote.
    by_rule: set[str] = field(default_factory=set)
    # The returned ids that were matched by path or file name, which is a guess.
    by_path: dict[str, str] = field(default_factory=dict)
    # The attempt's documents that have another id today.
    renames: dict[str, str] = field(default_factory=dict)

    def apply(self, outcome: Outcome) -> Outcome:
        reply, ids = outcome.reply, self.ids
        if reply is None or not ids:
            return outcome
        citations = tuple(
            replace(citation, document_id=ids.get(citation.document_id or "", citation.document_id))
            for citation in reply.citations
        )
        sources = reply.sources and tuple(map(self._source, reply.sources))
        return replace(outcome, reply=replace(reply, sources=sources, citations=citations))

    def _source(self, source: Source) -> Source:
        if source.id not in self.ids:
            return source
        # An id that a rule rewrote may be the chunk's, which labels on chunks still need.
        chunk_id = source.chunk_id or (source.id if source.id in self.by_rule else None)
        return replace(source, id=self.ids[source.id], chunk_id=chunk_id)


def translation_of(
    archive: Archive,
    repository: Repository | None,
    suite: Suite,
    attempt: Manifest,
    replies: Iterable[Reply],
) -> Translation:
    """In turn: the upload mapping, `id_map`, matching by path, and renames since the commit."""
    returned: set[str] = set()
    for reply in replies:
        returned.update([source.id for source in reply.sources or ()])
        returned.update(
            citation.document_id for citation in reply.citations if citation.document_id
        )
    labels = {id_ for case in suite.cases for id_ in case.relevant}
    theirs = archive.document_ids(attempt.corpus) if attempt.corpus else None
    found = Translation()
    if attempt.id_mapping is not None:
        uploads = archive.get(attempt.id_mapping, tuple[str, str])
        ids = uploaded_ids(uploads, suite.id_map, returned)
    else:
        ids = {id_: id_ if id_ in (theirs or labels) else suite.id_map(id_) for id_ in returned}
        found.by_rule = {given for given, id_ in ids.items() if id_ != given}
        found.by_path = _matched_by_path(archive, attempt, set(ids.values()), theirs, labels)
    found.renames = _renames(archive, repository, suite, attempt, labels)
    for given, id_ in ids.items():
        id_ = found.by_path.get(id_, id_)
        if (id_ := found.renames.get(id_, id_)) != given:
            found.ids[given] = id_
    return found


def uploaded_ids(
    uploads: Iterable[tuple[str, str]], id_map: Translate, returned: Iterable[str]
) -> dict[str, str]:
    """Each returned id's document. `uploads` pair a document's id with the target's."""
    ours = {theirs: id_ for id_, theirs in uploads}
    # Someone else's note 12 must not be taken for the corpus's document "12".
    return {id_: ours.get(id_) or ours.get(id_map(id_)) or f"unmapped:{id_}" for id_ in returned}


def _matched_by_path(
    archive: Archive,
    attempt: Manifest,
    returned: set[str],
    corpus_ids: Collection[str] | None,
    labels: set[str],
) -> dict[str, str]:
    """Returned paths to ids, where one form is used throughout and each match is unique."""
    matches: Mapping[str, Sequence[str]]
    if attempt.corpus and corpus_ids is not None:
        unknown = [id_ for id_ in returned if id_ not in corpus_ids]
        matches = match_names(unknown, archive.documents(attempt.corpus)) if unknown else {}
    else:
        # Ids without a dot or a slash are no paths, and TREC runs have millions of them.
        paths = [Document(id_, "") for id_ in returned - labels if "." in id_ or "/" in id_]
        fits = match_names(labels - returned, paths) if paths else {}
        claims: dict[str, list[str]] = {}
        for label, ids in fits.items():
            if len(ids) == 1:
                claims.setdefault(ids[0], []).append(label)
        matches = claims
    return {id_: fit[0] for id_, fit in matches.items() if len(fit) == 1 and fit[0] not in returned}


def _renames(
    archive: Archive,
    repository: Repository | None,
    suite: Suite,
    attempt: Manifest,
    labels: set[str],
) -> dict[str, str]:
    today = suite.corpus
    since = attempt.commit.removesuffix("-dirty")
    if today is None or attempt.corpus is None:
        return git_renames(repository, suite.plan, since, labels)
    if attempt.corpus == today:
        return {}
    by_content = content_renames(archive.documents(attempt.corpus), archive.documents(today))
    return by_content | git_renames(repository, suite.plan, since, archive.document_ids(today))
