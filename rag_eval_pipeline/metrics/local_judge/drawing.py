"""Draws the points of a reference: a yes or a no, the items of a list, or its sentences."""

import re
from dataclasses import dataclass
from typing import Literal

from rag_eval_pipeline.metrics.local_judge.figures import DATE_PARTS
from rag_eval_pipeline.metrics.local_judge.question import Question
from rag_eval_pipeline.metrics.local_judge.statements import statements_of, yes_or_no
from rag_eval_pipeline.metrics.reading.answer import code_in, plain_text

# An answer is wrong without the main point, or without any item of a list.
Role = Literal["main", "item", "detail"]

_AND = r"(?:and|&|und|et|y|sowie|och|и|और)"
_JOINED = re.compile(rf" {_AND} |[、和]")
_BETWEEN_ITEMS = re.compile(rf"[,;]? {_AND} |[,;] |[、，]|(?<=\w\w)和(?=\w\w)")
_BULLET = re.compile(r"\s*(?:[-*+•]|[0-9]{1,2}[.)])\s")
_A_RANGE = re.compile(r"\b(?:between|zwischen|entre)\b", re.IGNORECASE)
_LONGEST_ITEM = 3


@dataclass(frozen=True)
class Drawn:
    text: str
    """What the answer is compared with."""
    role: Role
    name: str = ""
    """What reports call it, if not `text`."""

    @property
    def is_main(self) -> bool:
        return self.role != "detail"


def draw_points(question: Question, reference: str) -> list[Drawn]:
    plain = plain_text(reference) or reference.strip()
    statements = statements_of(reference)
    sentences = [plain_text(statement.text) for statement in statements] + code_in(reference)
    sentences = list(dict.fromkeys(text for text in sentences if question.read(text)))
    verdict, grounds = yes_or_no(plain)
    if verdict is not None:
        opening = plain[: len(plain) - len(grounds)].strip()
        rests = [rest for text in sentences if question.read(rest := yes_or_no(text)[1])]
        main = Drawn(" ".join([opening, *rests[:1]]), "main", opening.rstrip(",;:，"))
        return [main, *(Drawn(text, "detail") for text in rests if _tells(question, text))]
    if len(statements) <= 1 and len(sentences) <= 1:
        items = _items(question, _BETWEEN_ITEMS.split(plain)) if _JOINED.search(plain) else []
        return items or [Drawn(plain, "main")]
    bullets = [statement.text for statement in statements if _BULLET.match(statement.sentence)]
    if len(bullets) >= len(statements) - 1 and (items := _items(question, bullets)):
        return items
    # The first sentence may answer in the question's own words, by picking one of its choices.
    telling = [*sentences[:1], *(text for text in sentences[1:] if _tells(question, text))]
    telling = [text for text in telling if not text.endswith(":")] or telling or [plain]
    lead = _lead(question, telling)
    return [Drawn(text, "main" if text is lead else "detail") for text in telling]


def _tells(question: Question, sentence: str) -> bool:
    return bool(question.read(sentence).without(question.content))


def _items(question: Question, parts: list[str]) -> list[Drawn]:
    """Each part as a point, if they are short enough to be the items of a list."""
    keys = [question.read(part).without(question.content) for part in parts]
    is_list = len(parts) > 1 and all(0 < len(key) <= _LONGEST_ITEM for key in keys)
    # "30 days on Solo and 120 on Team" says more than its parts do.
    is_statement = any(key.figures and key.words for key in keys)
    has_date = any(figure.kind in DATE_PARTS[2:] for key in keys for figure in key.figures)
    if not is_list or is_statement or has_date or _A_RANGE.search(parts[0]):
        return []
    return [Drawn(part.strip(" .。"), "item") for part in parts]


def _lead(question: Question, sentences: list[str]) -> str:
    """The sentence that answers the question: the first, unless another plainly takes it up."""
    shares = [question.topic.share_in(question.read(text)) for text in sentences]
    is_fragment = len(question.read(sentences[0])) <= _LONGEST_ITEM and not shares[0]
    later = shares.index(max(shares))
    return sentences[later if not is_fragment and shares[later] >= shares[0] + 0.5 else 0]
