"""What an answer says: its text without reasoning, citations, Markdown and courtesies."""

import re
from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from rag_eval_pipeline.metrics.markers import (
    CODE,
    Marker,
    find_markers,
    is_file_name,
    source_names,
    without_markers,
)
from rag_eval_pipeline.models.sentences import sentence_spans
from rag_eval_pipeline.records import Reply

_HELLO = (
    r"hello|hi|hey|greetings|good (?:morning|afternoon|evening|day)|hallo|guten (?:tag|morgen)"
    r"|bonjour|salut|hola|buenos días|buenas tardes|こんにちは|你好|您好"
)
_ASSENT = (
    r"sure(?: thing)?|certainly|of course|okay|ok|alright|no problem|gerne?|natürlich|bien sûr"
    r"|claro(?: que sí)?|por supuesto|もちろんです|好的|当然可以"
)
_QUESTION = r"(?:question|message|inquiry|enquiry|query|patience|interest)"
# Each courtesy must fill a whole sentence, alone or with others.
_COURTESIES = (
    rf"(?:{_HELLO})(?: there| again| everyone)?",
    _ASSENT,
    r"(?:many )?thank(?:s| you)(?: (?:so|very) much| a lot| again)?"
    r"(?: for (?:asking|reaching out|getting in touch|contacting"
    rf"|(?:your|the) (?:\w+ )?{_QUESTION})"
    r"(?: [^\s,]+){0,4})?",
    rf"(?:(?:that's|that is|what) an? )?(?:very |really )?(?:great|good|excellent) {_QUESTION}",
    r"(?:i'm |i am |i'd be |i would be |i'll be )?(?:more than |always )?(?:happy|glad|here) to "
    r"(?:help|assist)(?: you)?(?: with (?:that|this|your \w+))?(?: further| today)?",
    r"i can (?:certainly )?help(?: you)? with (?:that|this)",
    r"(?:here's|here is) (?:the answer(?: to your question)?|your answer|what i found)",
    r"you're welcome",
    r"(?:i )?hope (?:this|that|it)(?: \w+)? (?:helps|helped|answers your \w+|clarifies \w+"
    r"|(?:is|was) (?:helpful|useful))(?: you)?",
    r"(?:please |just )?(?:let me know|(?:feel free|(?:don't|do not) hesitate) to "
    r"(?:ask|reach out|let me know))(?: (?:if|should|how|whether|with) [^0-9]{1,120})?",
    r"(?:if|should) (?:you (?:have|need)|there's|there is) "
    r"(?:any(?:thing)? )?(?:other|more|further|additional|else)\b[^,0-9]{0,80}",
    r"just ask",
    r"is there anything else[^0-9]{0,60}",
    r"(?:do you have|have you got) any (?:other|more|further) questions",
    r"have a (?:great|good|nice|wonderful|lovely) (?:day|one|evening|weekend)",
    r"(?:best|kind|warm) regards|best wishes|good luck",
    r"vielen dank für (?:ihre|deine|die) (?:an)?frage|gute frage",
    r"ich hoffe,? das hilft(?: \w+){0,2}",
    r"merci (?:pour|de) (?:votre|ta) question|bonne question|j'espère que cela (?:vous )?aide\w*",
    r"gracias por (?:su|tu) pregunta|buena pregunta|espero que (?:esto )?(?:te |le )?ayude",
    r"ご質問ありがとうございます|お役に立てれば幸いです|[感谢]谢[你您]的提问|希望.{0,6}有所?帮助",
)
_ONE = f"(?:{'|'.join(_COURTESIES)})"
_SENTENCE = re.compile(rf"\W*{_ONE}(?:\W+(?:and )?{_ONE}){{0,3}}\W*", re.IGNORECASE)
_LONGEST = 250
_NAME = r"(?-i:(?: [A-Z][\w.]*){1,2})"
# "Hello, Dolly!" is a title, so more than a name must follow a greeting's comma.
_OPENING = re.compile(
    rf"\W*(?:(?:{_ASSENT})\s*[,，:–—]|(?:(?:{_HELLO})(?: there|{_NAME})?|dear(?:{_NAME}| customer))"
    rf"\s*[,，!](?!{_NAME}\W*$))\s*(?=\S)",
    re.IGNORECASE,
)


def is_courtesy(sentence: str) -> bool:
    """Whether the whole sentence is a greeting, thanks or an offer of more help.

    "Thanks to the pump, it is warm" is not.
    """
    short = len(sentence) <= _LONGEST
    return short and bool(_SENTENCE.fullmatch(" ".join(sentence.replace("’", "'").split())))


def without_courtesies(text: str) -> str:
    """The text without the courtesies that open and close it. The result may be empty."""
    opening = _OPENING.match(text := _between_courtesies(text))
    return _between_courtesies(text[opening.end() :]) if opening else text


def _between_courtesies(text: str) -> str:
    spans = sentence_spans(text)
    first, last = 0, len(spans)
    while first < last and is_courtesy(text[slice(*spans[first])]):
        first += 1
    while first < last and is_courtesy(text[slice(*spans[last - 1])]):
        last -= 1
    return text[spans[first][0] : spans[last - 1][1]] if first < last else ""


_TAG = r"(?:think|thinking|thought|reasoning|reflection|scratchpad)"
_OPENS = rf"<{_TAG}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|>analysis"
_CLOSES = rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>"
# A tag in backticks is spoken of, and not used.
_REASONING_TAG = re.compile(rf"(?<!`)(?:(?P<opens>{_OPENS})|{_CLOSES})", re.IGNORECASE)
_WRAPPER = re.compile(r"</?(?:answer|final_answer|response)>|<\|\w+\|>", re.IGNORECASE)
_SOURCE_LIST = re.compile(
    r"(?:^|(?<=[.!?。] ))[ #*_]*(?:sources?|references?|citations?|quellen?|fuentes?|出典|来源)"
    r"[ *_]*(?:[:：]|$)[*_]*",
    re.IGNORECASE | re.MULTILINE,
)
# In any language, a short label that opens a line and has only markers after it.
_LABEL = re.compile(r"^[ #*_]*\w+(?: \w+)?[ *_]*[:：][*_]*(?=\s*[\[【［])", re.MULTILINE)
_MAY_CITE = re.compile(r"[\[【［〔(（:：\n]")
_BULLET = re.compile(r"^\s*(?:[-*+•]|[0-9]{1,2}[.)])\s+")
_MARKDOWN = (
    (re.compile(r"!?\[([^\[\]\n]*)\]\([^()\s]*\)"), r"\1"),
    (re.compile(r"(?<![0-9A-Za-z*])(\*{1,3})(?=[^\s*])([^*\n]+)(?<=\S)\1(?![0-9A-Za-z])"), r"\2"),
    (re.compile(r"</?(?:b|i|em|strong|u)>|\\[()\[\]]|\\(?=[$%*_])"), ""),
    (re.compile(r"\\(?:boxed|text|textbf|mathbf)\{([^{}]*)\}"), r"\1"),
    (re.compile(r"<br ?/?>"), "\n"),
    (re.compile(r"^ *> +", re.MULTILINE), ""),
)
# These come off last, since they tell where a sentence ends.
_LAYOUT = (
    (re.compile(r"^ *(?:```[\w+-]*|[-=*_|: ]{3,})$", re.MULTILINE), ""),
    (re.compile(r"^ *(?:#{1,6}|[-*+•]) +", re.MULTILINE), ""),
    (re.compile(r"(?<!\w)(_{1,2})(?=[^\s_])([^_\n]+ [^_\n]+)\1(?!\w)"), r"\2"),
    (re.compile(r"`+"), ""),
)
_NUMBERED = re.compile(r"^ *[0-9]{1,2}[.)] +", re.MULTILINE)
_TIGHT_BULLET = re.compile(r"^ *-(?=\w)", re.MULTILINE)
_TABLE_ROW = re.compile(r"^ *\|.*\| *$", re.MULTILINE)
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Sentence:
    """One sentence of an answer, with the markers that stand in it or straight after it."""

    written: str
    prose: str
    markers: tuple[Marker, ...]


def without_reasoning(text: str) -> str:
    """The text without blocks such as `<think>…</think>`.

    Some chat templates leave only the closing tag, which then ends a block that began with the
    text. A block that opens the text and is never closed was cut off, and leaves nothing.
    """
    kept, at, opened = "", 0, None
    for tag in _REASONING_TAG.finditer(text):
        if not tag["opens"]:
            kept = "" if opened is None else kept + text[at:opened]
            at, opened = tag.end(), None
        elif opened is None:
            opened = tag.start()
    if opened is not None and not (kept + text[at:opened]).strip():
        return ""
    return (kept + text[at:]).strip()


@lru_cache(maxsize=4096)
def prose_of(text: str, names: frozenset[str] = frozenset()) -> str:
    """The text without reasoning, citations and inline Markdown. Lists and code blocks stay.

    `names` are the ids of the sources, which count as citations where they stand in brackets.
    """
    text = _WRAPPER.sub("", without_reasoning(text.replace("\r\n", "\n")))
    uncited = without_markers(text[: _source_list(text, names)[0]], names)
    # "[1, 2]" with nothing beside it is the answer.
    text = uncited if re.search(r"\w", uncited) else text
    pieces, at = [], 0
    for code in CODE.finditer(text):
        pieces += [_rewritten(text[at : code.start()], _MARKDOWN), code[0]]
        at = code.end()
    return ("".join(pieces) + _rewritten(text[at:], _MARKDOWN)).strip()


@lru_cache(maxsize=4096)
def plain_text(text: str, names: frozenset[str] = frozenset()) -> str:
    """The prose, also without layout and courtesies. A text that is only "Thank you" keeps it."""
    prose = prose_of(text, names)
    said = without_courtesies(prose) or prose
    # One numbered line may be a German date, such as "3. Mai".
    if len(_NUMBERED.findall(said)) > 1:
        said = _NUMBERED.sub("", said)
    # One line that starts with a dash and a digit is a negative number, and several are a list.
    if len(_TIGHT_BULLET.findall(said)) > 1:
        said = _TIGHT_BULLET.sub("", said)
    said = _TABLE_ROW.sub(lambda row: " ".join(row[0].replace("|", " ").split()), said)
    return _rewritten(said, _LAYOUT).strip() or said


def sentences_in(text: str, names: frozenset[str] = frozenset()) -> list[Sentence]:
    """The sentences outside reasoning, code blocks and a closing list of sources."""
    text = without_reasoning(text)
    text = text[: _source_list(text, names)[0]]
    markers = find_markers(text, names)
    masked = list(_CODE_BLOCK.sub(lambda code: "\n" * len(code[0]), text))
    for marker in markers:
        masked[marker.start : marker.end] = " " * (marker.end - marker.start)
    spans = sentence_spans("".join(masked))
    starts = [start for start, _ in spans]
    cited: dict[int, list[Marker]] = {}
    for marker in markers:
        cited.setdefault(max(bisect_right(starts, marker.start) - 1, 0), []).append(marker)
    return [
        Sentence(text[start:end], prose_of(text[start:end], names), tuple(cited.get(place, ())))
        for place, (start, end) in enumerate(spans)
    ]


def code_in(text: str) -> list[str]:
    """The text of each code block that is not empty."""
    blocks = (plain_text(block) for block in _CODE_BLOCK.findall(without_reasoning(text)))
    return [block for block in blocks if block.strip("`")]


def names_in(answer: str, reply: Reply) -> frozenset[str]:
    """The ids of the reply's sources that the answer could be citing."""
    return source_names(reply.sources) if _MAY_CITE.search(answer) else frozenset()


def listed_sources(text: str, names: Collection[str] = ()) -> list[Marker]:
    """The sources that a closing list such as "Sources: pool.md" names without a marker."""
    start, entries = _source_list(text, names)
    bare = (entry for entry in entries if not find_markers(entry, names))
    return [Marker(start, len(text), f"[{entry}]", name=entry) for entry in bare]


def _source_list(text: str, names: Collection[str]) -> tuple[int, list[str]]:
    """Where the list begins, and its entries; the text's length if there is none."""
    heading = next(reversed(list(_SOURCE_LIST.finditer(text))), None)
    if heading is None and (labels := list(_LABEL.finditer(text))):
        rest = text[labels[-1].end() :]
        cites_by_name = any(marker.place is None for marker in find_markers(rest, names))
        is_bare = not re.search(r"\w", without_markers(rest, names))
        heading = labels[-1] if cites_by_name and is_bare else None
    if heading is None or not text[: heading.start()].strip():
        return len(text), []
    lines = [_BULLET.sub("", line).strip(" .") for line in text[heading.end() :].splitlines()]
    entries = [line for line in lines if line and without_courtesies(line)]
    # "Source: the Black Forest" may be part of an answer about a river.
    cites = (
        line in names or "://" in line or is_file_name(line) or find_markers(line, names)
        for line in entries
    )
    if not entries or not all(cites):
        return len(text), []
    split = (re.split(r", +", line) for line in entries)
    return heading.start(), [
        name
        for line, parts in zip(entries, split, strict=True)
        for name in (parts if all(map(is_file_name, parts)) else [line])
    ]


def _rewritten(text: str, rules: tuple[tuple[re.Pattern[str], str], ...]) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text
