"""The records that pass between layers. Their JSON form is part of the store's format."""

import hashlib
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

AnswerOrigin = Literal["given", "extracted", "model-generated"]
Status = Literal["scored", "not_applicable", "error"]
Binding = Literal["launched", "verified", "asserted"]
IndexOrigin = Literal["built", "verified", "unknown"]


class Document(msgspec.Struct, frozen=True, omit_defaults=True):
    """One document of a corpus. Citation spans count UTF-8 bytes of `text`, without the title."""

    id: str
    text: str
    title: str = ""
    metadata: dict[str, Any] = {}


class Turn(msgspec.Struct, frozen=True, omit_defaults=True):
    """An earlier exchange of a conversation."""

    question: str
    answer: str = ""


class Check(msgspec.Struct, frozen=True, omit_defaults=True):
    """One thing that must hold of a reply. `type` is a field of a case, or promptfoo's name."""

    type: str
    value: Any = None
    threshold: float | None = None
    weight: float = 1.0
    # For `forbidden`: the ids that `value` stands for.
    ids: tuple[str, ...] = ()
    # What must not appear is sought in the answer alone, and not in the whole reply.
    only_answer: bool = False


class Case(msgspec.Struct, frozen=True, omit_defaults=True):
    """A question with its labels. `question` is empty only for judgments that have no topics."""

    id: str
    question: str
    answers: tuple[str, ...] = ()
    relevant: dict[str, int] = {}
    relevant_chunks: dict[str, int] = {}
    relevant_passages: tuple[str, ...] = ()
    required_evidence: tuple[str, ...] = ()
    answerable: bool | None = None
    history: tuple[Turn, ...] = ()
    filters: dict[str, Any] = {}
    tags: tuple[str, ...] = ()
    metadata: dict[str, Any] = {}
    answer_origin: AnswerOrigin = "given"
    # Where passages are the only labels: the corpus's documents that hold each.
    passage_holders: dict[str, tuple[str, ...]] = {}
    # The document that is the question itself, as in ArguAna. Rankings leave it out.
    own_document: str | None = None
    # For documents of `relevant` that count only on some pages.
    relevant_pages: dict[str, tuple[int, ...]] = {}
    # The digest of an answer's text, to whether a person marked that answer correct.
    reviewed_answers: dict[str, bool] = {}
    must_contain: tuple[str, ...] = ()
    must_not_contain: tuple[str, ...] = ()
    must_match: tuple[str, ...] = ()
    must_not_match: tuple[str, ...] = ()
    # Documents that may be neither returned nor cited.
    forbidden: tuple[str, ...] = ()
    json_schema: dict[str, Any] | None = None
    # promptfoo's.
    assertions: tuple[Check, ...] = ()
    rubric: str = ""
    # Tools: a name or a pattern, alone or as {tool, arguments}.
    must_call: tuple[str | dict[str, Any], ...] = ()
    must_not_call: tuple[str | dict[str, Any], ...] = ()
    max_steps: int | None = None
    # Those above and the suite's, as they are run. It is filled in when a suite is loaded.
    checks: tuple[Check, ...] = ()

    @property
    def group(self) -> str:
        """Cases of one group are related, such as questions written from one document."""
        named = (value for key, value in self.metadata.items() if key.casefold() == "group")
        name = next((str(value).strip() for value in named if value is not None), "")
        return "" if name == self.metadata.get(LISTED_UNDER) else name


# The list of a file that a case stood in. It is its metadata's `group` too, but relates no cases.
LISTED_UNDER = "listed_under"
_ON_TEXT = ("must_contain", "must_not_contain", "must_match", "must_not_match", "forbidden")
ON_CALLS = ("must_call", "must_not_call")
# The checks of which a case can have several, and those of which it has at most one.
LISTED_CHECKS = (*_ON_TEXT, *ON_CALLS)
SINGLE_CHECKS = ("json_schema", "max_steps")
# The kind of check that each of a case's filters brings.
FILTER = "filter"
# The labels that only the metrics `checks` and `rubric` read.
DEMANDS = (*_ON_TEXT, "json_schema", "assertions", "rubric", *ON_CALLS, "max_steps")
# The fields of a case that say what a right reply is. A new one goes at the end.
LABELS = (
    *("answers", "relevant", "relevant_chunks", "relevant_passages", "required_evidence"),
    "relevant_pages",
    *DEMANDS,
)


def has_written_checks(cases: Iterable[Case]) -> bool:
    """Whether any check is one that somebody wrote, and not one that a filter brings."""
    return any(check.type != FILTER for case in cases for check in case.checks)


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a target is asked. It holds no label."""

    case_id: str
    question: str
    history: tuple[Turn, ...] = ()
    filters: dict[str, Any] = {}
    repeat: int = 0

    @classmethod
    def of(cls, case: Case, repeat: int = 0) -> "Request":
        return cls(case.id, case.question, case.history, case.filters, repeat)

    @property
    def key(self) -> str:
        """Identifies the wording of the request, whatever the case is called."""
        return digest([self.question, self.history, self.filters])[:32]


class Source(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A retrieved document, or a chunk of one. `start_byte` places `text` in the document."""

    id: str
    chunk_id: str | None = None
    text: str | None = None
    score: float | None = None
    start_byte: int | None = None
    # Which of the reply's searches found it, from 0. Those of one search stand together.
    search: int = 0
    page: int | None = None
    # Whether the model was shown it. None where the target does not say.
    in_prompt: bool | None = None
    # Of a stored reply, only the fields that its request filters on.
    metadata: dict[str, Any] | None = None


class Citation(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A quote and its half-open span in the cited document."""

    document_id: str | None = None
    start_byte: int | None = None
    end_byte: int | None = None
    quote: str | None = None
    chunk_id: str | None = None


class Step(msgspec.Struct, frozen=True, omit_defaults=True):
    """One call of a tool. `arguments` is mostly a mapping, and None where they are not known."""

    tool: str
    arguments: Any = None


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a target returned. None means that it did not give the field at all."""

    answer: str | None = None
    abstained: bool | None = None
    sources: tuple[Source, ...] | None = None
    citations: tuple[Citation, ...] = ()
    metadata: dict[str, Any] = {}
    steps: tuple[Step, ...] | None = None

    @property
    def shown_sources(self) -> list[Source]:
        """The sources that the model saw, as far as is known."""
        return [source for source in self.sources or () if source.in_prompt is not False]


class Outcome(msgspec.Struct, frozen=True, omit_defaults=True):
    """One request with its reply, or with the reason that there is none."""

    request: Request
    reply: Reply | None = None
    error: str | None = None
    latency_ms: float | None = None
    # The attempt that did the asking; a resumed attempt carries outcomes of earlier ones.
    asked_in: str = ""
    # For a streamed answer: the time until its first word came.
    first_token_ms: float | None = None


class Score(msgspec.Struct, frozen=True, omit_defaults=True):
    """One metric on one case. Only the status "scored" has a value: the mean of `samples`."""

    case_id: str
    metric: str
    status: Status
    value: float | None = None
    samples: tuple[float, ...] = ()
    note: str = ""
    detail: dict[str, Any] = {}


def digest(value: Any) -> str:
    """SHA-256 of a value's JSON form, whatever the order of its mappings."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()
