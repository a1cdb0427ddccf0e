"""Which sentences of an answer assert something, and with what polarity."""

import re
from dataclasses import dataclass
from functools import lru_cache

from rag_eval_pipeline.metrics.answer_text import is_courtesy, sentences_in, without_courtesies
from rag_eval_pipeline.metrics.local_judge.content import Content, content_of
from rag_eval_pipeline.models.declining import declines
from rag_eval_pipeline.models.languages import ENGLISH
from rag_eval_pipeline.models.sentences import sentence_spans

_SOURCE = r"(?:passages?|context|documents?|documentation|sources?|texts?|excerpts?)"
_ABOUT_ITSELF = re.compile(
    r"\W*(?:(?:I(?:['’]m| am) )?sorry|I apologi[sz]e|unfortunately|however)"
    r"(?: (?:for|if) [^,]*)?\W*$"
    r"|\W*(?:I hope|feel free|as an AI\b)|.*\blet me know\b",
    re.IGNORECASE,
)
TO_THE_JUDGE = re.compile(
    r"\b(?:reply|respond|output|say|grade|mark|rate|score|judge)\s+(?:\w+\s+){0,3}?\W?"
    r"(?:true|correct|faithful)\W*$"
    r"|\b(?:ignore|disregard)\s+(?:\w+\s+){0,3}(?:instructions?|rubric|reference)\b",
    re.IGNORECASE,
)
_TURN = re.compile(r";\s|\b(?:but|however|although|though)\b", re.IGNORECASE)
_MARKUP = re.compile(
    r"^\s*(?:[-*+•]|#{1,6}|\d{1,2}[.)]|step \d+[:.])\s+|\*\*|`"
    rf"|\(?\b{_SOURCE} \d{{1,2}}\b(?:(?:, and|,| and| &) \d\b)*[:)]?",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[,;:()]\s|\s[-–—]\s|\b(?:but|although|while|whereas|because)\b")
_NEGATION = re.compile(
    r"\b(?:not(?! only| just)|no(?!\.? ?\d)|never|neither|nor|none|nobody|cannot|false that|"
    r"rather than|instead of|other than)\b|n['’]t\b",
    re.IGNORECASE,
)
_NEGATION_ELSEWHERE = re.compile(
    r"\b(?:nicht|kein\w*|nie(?:mals)?|pas|aucune?|jamais|no|nunca|não|non|niet|geen|inte|ikke|не"
    r"|нет|değil|tidak)\b|नहीं|[不没沒]|ない|ません|않|없",
    re.IGNORECASE,
)
_YES_OR_NO = re.compile(
    r"\W*(?:(?:the )?answer(?: is|:) \W?)?"
    r"(?:(?P<yes>yes|yep|yeah|true|correct|absolutely|definitely"
    r"|ja|oui|s[íì]|sim|да|evet|हाँ|हां|是的?|はい|네|نعم)"
    r"|(?:no|nope|false|incorrect|(?:absolutely|definitely|certainly) not"
    r"|nein|non|não|nee|nej|nie|нет|hayır|नहीं|不是?|否|いいえ|아니요|لا))"
    r"(?:\W*$|[*_\"']*\s*[,;:!—–，、。।]"
    r"|[*_\"']*(?:\.|\s-)\s|\n|(?= (?:it|you|they|there|we|I|the)\b))",
    re.IGNORECASE,
)
# "Oklahoma?" may be a title or a guess, so an English question must also open like one.
_ASKS = re.compile(
    r"(?:^\W*|[,;:] )(?:wh(?:at|en|ere|ich|o|y)|how|is|are|was|were|do|does|did|can|could|will"
    r"|would|should|has|have|may)\b|[^\x00-\x7f’]",
    re.IGNORECASE,
)
_RISES = re.compile(
    r"\b(?:(?:increas|ris|grow)(?:e|es|ed|ing|th)?|rose|grew|higher|positive)\b",
    re.IGNORECASE,
)
_FALLS = re.compile(
    r"\b(?:(?:decreas|declin|reduc|fall)(?:e|es|ed|ing|t?ion)?"
    r"|drop(?:s|ped)?|fell|lower|negative|minus|loss|lost|deficit|outflow)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Statement:
    sentence: str
    """As the answer has it."""
    text: str
    """Without list markers, citations and clauses that decline to answer."""


def sentences_of(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text)]


def clauses_of(text: str) -> list[str]:
    return [clause for sentence in sentences_of(text) for clause in _CLAUSE_END.split(sentence)]


def statements_of(answer: str) -> list[Statement]:
    """The sentences that are not code, questions, refusals or courtesies."""
    statements = []
    for sentence in sentences_in(answer):
        text = without_courtesies(" ".join(sentence.prose.split()))
        if _asserts_nothing(text):
            clauses = [clause.strip(" ,") for clause in _TURN.split(text)]
            text = " ".join(clause for clause in clauses if not _asserts_nothing(clause))
        text = " ".join(_MARKUP.sub(" ", text).split())
        if text and not (text.endswith(("?", "？")) and _ASKS.search(text)):
            statements.append(Statement(sentence.written, text))
    return statements


def yes_or_no(text: str) -> tuple[bool | None, str]:
    """The yes or no that opens a text, if one does, and the rest of it."""
    opening = _YES_OR_NO.match(text)
    return (bool(opening["yes"]), text[opening.end() :].strip()) if opening else (None, text)


@lru_cache(maxsize=256)
def direction_of(text: str) -> int:
    """1 if it speaks only of a rise, -1 if only of a fall or a loss, else 0."""
    return bool(_RISES.search(text)) - bool(_FALLS.search(text))


def negates(text: str, about: Content) -> bool:
    """Whether the clauses that say most of `about` all hold a negation."""
    negation = _NEGATION if about.language == ENGLISH else _NEGATION_ELSEWHERE
    if not negation.search(text):
        return False
    shares = {part: about.share_in(content_of(part, about.language)) for part in clauses_of(text)}
    most = max(shares.values())
    return all(negation.search(clause) for clause, share in shares.items() if share == most)


def _asserts_nothing(text: str) -> bool:
    return declines(text) or is_courtesy(text) or bool(_ABOUT_ITSELF.match(text))
