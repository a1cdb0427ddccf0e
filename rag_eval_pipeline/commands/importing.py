"""From logged exchanges to cases: masked, without duplicates, and sampled."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import msgspec

from rag_eval_pipeline.credentials.shapes import named_credentials, random_runs
from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.inputs.feedback import (
    LABEL_ORIGIN,
    REJECTED_ANSWER,
    THUMBS_DOWN,
    THUMBS_UP,
    TO_REVIEW,
)
from rag_eval_pipeline.inputs.golden.build import derived_id
from rag_eval_pipeline.inputs.logs.payloads import LoggedQuestion
from rag_eval_pipeline.metrics.refusals import reads_as_refusal
from rag_eval_pipeline.models.terms import terms
from rag_eval_pipeline.records import Case, Turn, digest

# Anything longer is a prompt with its context, or a pasted document.
LONGEST_QUESTION = 2000
_ADDRESS = re.compile(r"[\w.%+'-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})*\.[^\W\d_]{2,}")
_DATE = r"(?:19|20)\d\d(?:[-/.]\d\d?){2}|(?:\d\d?[-/.]){2}(?:19|20)\d\d|(?:19|20)\d\d[-/ ]20\d\d"
# Seven digits or more, perhaps in groups, as in the numbers of telephones, cards and accounts.
_NUMBER = re.compile(
    rf"(?P<date>(?:{_DATE})(?![-/.]?\d))|[+(]{{0,2}}\d(?:[\s()./–-]{{0,2}}\d){{6,}}"
)
# Secrets that neither stand after their name nor need look random.
_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)"
    r"|\b(?:[spr]k|gh[pousr]|github_pat|glpat|xox[a-z]|hf|npm|whsec)[-_]"
    r"(?:(?:live|test|proj|ant)[-_][\w-]{4,}|(?=[\w-]*[\dA-Z])[\w-]{10,})"
    r"|\bA[KS]IA[A-Z0-9]{16}|(?<=[Pp]assword is )(?=\S*\d)\S+",
    re.DOTALL | re.ASCII,
)
# A shorter run of letters and digits is more likely the number of an order or a product.
_SHORTEST_RANDOM_KEY = 20
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_END_MARKS = " ?!.？！。¿¡"


class ImportSummary(msgspec.Struct, kw_only=True):
    """Counts of what was read, what was left out and what was kept."""

    logged: int
    distinct: int
    too_long: int
    # Distinct questions that the golden set has already.
    known: int
    cases: int
    # The cases by tag.
    tags: dict[str, int]
    # Cases in which something was masked.
    masked: int


@dataclass(frozen=True)
class _DistinctQuestion:
    """All the exchanges that ask the same."""

    key: str
    exchanges: list[LoggedQuestion]
    times: int


def import_cases(
    exchanges: Sequence[LoggedQuestion],
    count: int,
    seed: int = 0,
    *,
    mask: bool = True,
    labels: bool = True,
    known: Sequence[Case] = (),
) -> tuple[list[Case], ImportSummary]:
    """At most `count` cases, none of which is among `known`. The log's order changes nothing.

    With `labels`, a reply that got only thumbs-up becomes its case's label. Secrets are masked
    even without `mask`.
    """
    hide = masked if mask else without_secrets
    fitting = [exchange for exchange in exchanges if len(exchange.question) <= LONGEST_QUESTION]
    groups: dict[str, list[LoggedQuestion]] = defaultdict(list)
    for exchange in fitting:
        groups[_key(exchange.question, exchange.history, hide)].append(exchange)
    had = {_key(case.question, case.history, hide) for case in known}
    new = [
        _DistinctQuestion(key, own, sum(exchange.times for exchange in own))
        for key, own in groups.items()
        if key not in had
    ]
    uses = Counter([*(exchange.id for exchange in exchanges), *(case.id for case in known)])
    cases, masked_cases = [], 0
    for question in _sample(new, count, seed):
        shown = _telling(question.exchanges)
        safe = _masked_exchange(shown, hide)
        # An answer with a gap in it is no reference.
        case = _case(safe, question.times, labels and safe.answer == shown.answer)
        is_private = _ADDRESS.search(shown.id) or _KEY.search(shown.id)
        is_usable = shown.id and uses[shown.id] == 1 and not is_private
        cases.append(msgspec.structs.replace(case, id=shown.id if is_usable else derived_id(case)))
        masked_cases += case != _case(shown, question.times, labels)
    return cases, ImportSummary(
        logged=sum(exchange.times for exchange in exchanges),
        distinct=len(groups),
        too_long=len(exchanges) - len(fitting),
        known=len(groups) - len(new),
        cases=len(cases),
        tags=Counter(tag for case in cases for tag in case.tags),
        masked=masked_cases,
    )


def without_secrets(text: str) -> str:
    """The text with [secret] for each key, token and password."""
    text = _KEY.sub("[secret]", text)
    runs = (run for run in random_runs(_UUID.sub(" ", text)) if len(run) >= _SHORTEST_RANDOM_KEY)
    long = (run for run in runs if re.search("[0-9A-Z]", run[1:]))
    for secret in sorted({*_named_secrets(text), *long}, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text


def _named_secrets(text: str) -> list[str]:
    """In a sentence, a plain word may follow `password:` or `Basic`."""
    found = named_credentials(text)
    return [value for value in found if not (f" {value}" in text and value.rstrip(".,?").isalpha())]


def masked(text: str) -> str:
    """As `without_secrets`, with [email] for addresses and [number] for long numbers, not dates."""
    text = without_secrets(text)
    text = _ADDRESS.sub("[email]", text) if "@" in text else text
    return _NUMBER.sub(lambda found: found["date"] or "[number]", text)


def _masked_exchange(exchange: LoggedQuestion, hide: Callable[[str], str]) -> LoggedQuestion:
    return replace(
        exchange,
        question=hide(exchange.question),
        history=tuple(Turn(hide(turn.question), hide(turn.answer)) for turn in exchange.history),
        answer=hide(exchange.answer),
    )


def _key(question: str, history: Iterable[Turn], hide: Callable[[str], str]) -> str:
    """Letter case, spacing and the closing mark do not make another question."""
    asked = [*(turn.question for turn in history), question]
    return "\n".join(fold(hide(text)).strip(_END_MARKS) for text in asked)


def _sample(
    questions: Sequence[_DistinctQuestion], count: int, seed: int
) -> list[_DistinctQuestion]:
    """In turn: a rejected reply, the most asked, one asked once, and any one.

    Chance comes from a hash of the question, so a longer log gives much the same sample.
    """
    shuffled = sorted(questions, key=lambda question: digest([seed, question.key]))
    most_asked = sorted(shuffled, key=lambda question: -question.times)
    queues = (
        [
            question
            for question in most_asked
            if any(exchange.liked is False for exchange in question.exchanges)
        ],
        [question for question in most_asked if question.times > 1],
        [question for question in shuffled if question.times == 1],
        [question for question in shuffled if question.times > 1],
    )
    in_turn = {
        question.key: question for question in chain.from_iterable(zip_longest(*queues)) if question
    }
    return sorted([*in_turn.values()][:count], key=lambda question: (-question.times, question.key))


def _telling(exchanges: Sequence[LoggedQuestion]) -> LoggedQuestion:
    """The exchange to show: a thumbs-down first, then a thumbs-up, then the commonest wording."""
    wordings = Counter(exchange.question for exchange in exchanges)
    order = {False: 0, True: 1, None: 2}
    return min(
        exchanges,
        key=lambda exchange: (order[exchange.liked], -wordings[exchange.question], repr(exchange)),
    )


def _case(exchange: LoggedQuestion, times: int, may_label: bool) -> Case:
    tags = ["frequent" if times > 1 else "rare"]
    metadata: dict[str, object] = {"asked": times}
    answers: tuple[str, ...] = ()
    relevant: dict[str, int] = {}
    if exchange.liked is False:
        tags.append(THUMBS_DOWN)
        metadata |= {REJECTED_ANSWER: exchange.answer} if exchange.answer else {}
    elif exchange.liked and may_label and not reads_as_refusal(exchange.answer):
        answers = (exchange.answer,) if exchange.answer else ()
        relevant = dict.fromkeys(_source_of_answer(exchange), 1)
    if answers or relevant:
        metadata[LABEL_ORIGIN] = THUMBS_UP
    return Case(
        id="",
        question=exchange.question,
        answers=answers,
        relevant=relevant,
        history=exchange.history,
        tags=(*tags, THUMBS_UP if answers or relevant else TO_REVIEW),
        metadata=metadata,
        answer_origin="model-generated" if answers else "given",
    )


def _source_of_answer(exchange: LoggedQuestion) -> list[str]:
    """A thumbs-up praises no whole ranking: only the source with most of the answer's words."""
    said = set(terms(exchange.answer))
    ranked = sorted(exchange.sources, key=lambda source: -len(said & {*terms(source.text or "")}))
    # An id may be a signed address. Masked, it would name no document.
    return [source.id for source in ranked[:1] if not _named_secrets(source.id)]
