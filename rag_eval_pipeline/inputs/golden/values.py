"""Reading one cell as one field of a case."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, product
from typing import Any, get_args

from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.cells import (
    as_list,
    refuse_broken_structure,
    split_cell,
    structure,
)
from rag_eval_pipeline.inputs.column_names import name_key, value_under
from rag_eval_pipeline.inputs.formats.rows import is_blank, number_of, plain, scalar_text
from rag_eval_pipeline.inputs.messages import message_in
from rag_eval_pipeline.inputs.problems import Unreadable, excerpt
from rag_eval_pipeline.inputs.text import tidy
from rag_eval_pipeline.records import AnswerOrigin, Turn

_YES = "true yes y t 1 1.0 x ✓ ✔ on wahr ja vrai oui verdadero sí si sim vero waar 是 はい да"
_NO = "false no n f 0 0.0 ✗ ✘ off falsch nein faux non falso não onwaar nee 否 いいえ нет"
TRUTHS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
TRUTHS |= {"answerable": True, "partial": True, "unanswerable": False}
_UNDECIDED = ("conversational", "underspecified")
_MOST_ANSWERS = 256
WORD_GRADES = dict.fromkeys(("true", "yes", "relevant"), 1) | dict.fromkeys(
    ("false", "no", "irrelevant", "not relevant", "not_relevant", "non-relevant"), 0
)
# What people and programs write in a cell that has nothing.
NOTHING = frozenset(
    r"n/a #n/a n.a. - -- – — / null nan none \n <na> 无 無 暂无 なし 없음 keine aucun ninguno "  # noqa: SIM905
    "ninguna nenhum nenhuma nessuno нет".split()
)
# An answer may be an object too.
TEXT_KEYS = ("text", "answer", *names.TEXT_KEYS, "value")
_QUOTATION = r"“[^”]+”|„[^“”]+[“”]|«[^»]+»|「[^」]+」|『[^』]+』|\"[^\"]+\""
_QUOTATIONS = re.compile(rf"(?:(?:{_QUOTATION})[\s,;|，；、.。]*)+")
# DeepEval joins texts with a |, and a text may hold the rows of a table.
_UP_TO_A_PIPE = re.compile(r"(?:(?:^|(?<=\|))\|.*?\|(?=$|\|[^\s|-])|[^|])+", re.MULTILINE)
# Ragas numbers the contexts of a multi-hop question.
_HOP = re.compile(r"<\d+-hop>\s*")


@dataclass
class Cell:
    """What a reader needs to know about the column and the file that a value stands in."""

    # Takes a remark for the reader of the warnings.
    note: Callable[[str], None]
    # The column's name suggests several values.
    plural: bool = False
    # The file's format has no lists, as CSV has none.
    flat: bool = False
    # What the exporting tool joins a list with.
    joiner: str | None = None
    column: str = ""
    # Takes the kind of an assertion that cannot be run, and what is in its way.
    unrun: Callable[[str, str], None] = lambda kind, obstacle: None

    def stands_empty(self, value: Any, noun: str) -> bool:
        """Whether a cell holds a word such as `N/A` in place of nothing."""
        # Outside a table, a check may well forbid that very word, and a filter may ask for it.
        may_be_empty = self.flat or noun in ("document", "passage", "evidence")
        if not (may_be_empty and isinstance(value, str) and value.strip().casefold() in NOTHING):
            return False
        text = value.strip()
        self.note(f"'{text}' is read as no {noun}. If it is one, write [\"{text}\"].")
        return True


def text_of(value: Any) -> str:
    return tidy(value if type(value) is str else scalar_text(value))


def unpacked(value: Any) -> Any:
    """A list or mapping as itself, whether or not it was written as text; else tidy text."""
    if not isinstance(value, str):
        return value
    text = tidy(value)
    found = structure(text) if text.startswith(("[", "{", "(", "array(")) else None
    return text if found is None else found


def answers(value: Any, cell: Cell) -> list[str]:
    """Alternatives; but inner lists are the parts of one answer, each with its spellings."""
    found = unpacked(value) if cell.plural or type(value) is not str or value[:2] == "[[" else None
    is_matrix = isinstance(value, str) and not cell.plural and re.fullmatch(r"[\W\d]+", value)
    if is_matrix or not isinstance(found, list) or list not in map(type, found):
        return texts(value, cell)
    parts = [spellings for item in found if (spellings := _texts_within(item))]
    if len(parts) < 2:
        return _texts_within(found)
    cell.note(
        "each inner list is a required part of the answer, so a reference joins one spelling of "
        f"each ({_MOST_ANSWERS} at most). If they are alternatives, map {cell.column}[*]."
    )
    return [", ".join(choice) for choice in islice(product(*parts), _MOST_ANSWERS)]


def texts(value: Any, cell: Cell) -> list[str]:
    """Answers or passages. Text is split only where it is plainly a list."""
    found = unpacked(value)
    if type(found) is str and not (cell.plural or cell.joiner):
        return [found] if found else []
    if isinstance(value, str) and not isinstance(found, str) and not cell.plural:
        # "[1, 2]" or a JSON object can well be the answer itself.
        is_list = isinstance(found, list) and all(
            type(item) is str or (isinstance(item, dict) and value_under(item, TEXT_KEYS))
            for item in found
        )
        is_text = not is_list and not (isinstance(found, dict) and "answer_start" in found)
        found = tidy(value) if is_text else found
    if not isinstance(found, str):
        return _texts_within(found)
    if cell.plural:
        refuse_broken_structure(found)
    joiner = cell.joiner
    if cell.plural and cell.flat and "|" in found and "\n" not in found:
        joiner = "|"
        cell.note('the text is split at each |. Write a list, such as ["a | b"], to keep it whole.')
    has_bare_table = re.search(r"^[ :-]*-{3}[ :]*\|", found, re.MULTILINE)
    parts = _UP_TO_A_PIPE.findall(found) if joiner and not has_bare_table else [found]
    return [text for part in parts if (text := part.strip())]


def _texts_within(value: Any, depth: int = 0) -> list[str]:
    if depth > 8:
        raise Unreadable("is nested too deeply to be a list of texts")
    if isinstance(value, dict):
        if not any(name_key(str(name)) in TEXT_KEYS for name in value) and value:
            raise Unreadable(
                f"should be text, but is a mapping of {excerpt(', '.join(map(str, value)))} "
                "(map a path into it; in YAML, put quotes round text that has a colon)"
            )
        if says_irrelevant(value_under(value, ("correct", "iscorrect"))):
            return []
        return _texts_within([value_under(value, TEXT_KEYS), value.get("aliases")], depth + 1)
    if isinstance(value, list | tuple):
        return [text for item in value for text in _texts_within(item, depth + 1)]
    text = text_of(value)
    return [text] if text else []


def passages(value: Any, cell: Cell) -> list[str]:
    if cell.stands_empty(value, "passage"):
        return []
    listed = unpacked(value)
    if isinstance(listed, dict) and isinstance(marks := value_under(listed, names.MARK_KEYS), list):
        # MS MARCO keeps the texts and their marks in parallel arrays.
        given = value_under(listed, TEXT_KEYS)
        if not isinstance(given, list) or len(given) != len(marks):
            raise Unreadable(f"should have a text for each of its {len(marks)} marks")
        listed = [{"text": text, "grade": mark} for text, mark in zip(given, marks, strict=True)]
    if isinstance(listed, list):
        if any(isinstance(item, list) for item in listed):
            raise Unreadable("should be a list of texts, but holds lists")
        value = [item for item in listed if not is_distractor(item)]
    found = texts(value, cell)
    return [text[hop.end() :] if (hop := _HOP.match(text)) else text for text in found]


def is_distractor(passage: Any) -> bool:
    return isinstance(passage, dict) and says_irrelevant(value_under(passage, names.MARK_KEYS))


def says_irrelevant(grade: Any) -> bool:
    return WORD_GRADES.get(str(grade).strip().lower(), number_of(grade)) in range(-9, 1)


def phrases(value: Any, cell: Cell) -> list[str]:
    if cell.stands_empty(value, "evidence"):
        return []
    found = unpacked(value)
    if not isinstance(found, str):
        return _texts_within(found)
    refuse_broken_structure(found)
    if _QUOTATIONS.fullmatch(found):
        parts = [quotation[1:-1] for quotation in re.findall(_QUOTATION, found)]
    else:
        parts = re.split(r"[|;；\n]", found) if cell.flat else [found]
    return [phrase for part in parts if (phrase := part.strip())]


def tags(value: Any, cell: Cell) -> list[str]:
    found = unpacked(value)
    if isinstance(found, str):
        found = split_cell(found)
    elif isinstance(found, dict):
        found = [f"{name}:{scalar_text(item)}" for name, item in found.items()]
    return _texts_within(found)


def truth(value: Any, cell: Cell) -> bool | None:
    if type(value) is bool:
        return value
    found = unpacked(value)
    word = text_of(found[0] if isinstance(found, list) and len(found) == 1 else value).casefold()
    if word not in TRUTHS and word not in NOTHING and word not in _UNDECIDED:
        raise Unreadable(f"should be true or false, not {excerpt(value)}")
    return TRUTHS.get(word)


def mapping(value: Any, cell: Cell) -> dict[str, Any]:
    found = unpacked(value)
    if found == [] or (isinstance(found, str) and found.casefold() in NOTHING):
        return {}
    if not isinstance(found, dict):
        raise Unreadable(f'should be a mapping such as {{"year": 2026}}, not {excerpt(value)}')
    # Parquet gives every row the keys of all rows, with null for those that it lacks.
    return {name: item for name, item in plain(found, tidy).items() if item is not None}


def origin(value: Any, cell: Cell) -> str:
    word = re.sub(r"[\s_]+", "-", text_of(value).lower())
    if word not in get_args(AnswerOrigin):
        known = ", ".join(get_args(AnswerOrigin))
        raise Unreadable(f"should be one of {known}, not {excerpt(value)}")
    return word


def turns(value: Any, cell: Cell) -> list[Turn]:
    """Earlier exchanges: questions with answers, pairs, chat messages, or bare questions."""
    found = unpacked(value)
    if isinstance(found, str):
        refuse_broken_structure(found)
        if found.casefold() in NOTHING:
            return []
    history: list[Turn] = []
    for item in as_list(found):
        role, text = message_in(item) or ("", "")
        if role == "user":
            history.append(Turn(text))
        elif role == "assistant" and history:
            history[-1] = Turn(history[-1].question, f"{history[-1].answer}\n{text}".strip())
        elif role:
            cell.note("system and tool messages, and any before the first question, are not read.")
        elif not is_blank(item):
            history.append(_turn(item))
    return history


def _turn(item: Any) -> Turn:
    question, answer = item, None
    if isinstance(item, dict):
        question = value_under(item, ("question", "query", "q", "user", "human", "input"))
        answer = value_under(item, ("answer", "a", "assistant", "ai", "bot", "response", "output"))
        if answer is None and len([part for part in item.values() if not is_blank(part)]) > 1:
            question = None
    elif isinstance(item, list | tuple) and len(item) == 2:
        question, answer = item
    if is_blank(question):
        raise Unreadable(f"a turn should have a question and an answer, unlike {excerpt(item)}")
    return Turn(text_of(question), text_of(answer))


def conversation(value: Any, cell: Cell) -> list[Turn]:
    """The question, as the last turn; chat messages bring the turns before it."""
    if type(value) is str and not value.startswith(("[{", "{")):
        return [Turn(tidy(value))]
    found = unpacked(value)
    is_listed = isinstance(found, list) and all(isinstance(item, dict) for item in found)
    # A question may itself be JSON.
    if is_listed and (not isinstance(value, str) or any(map(message_in, found))):
        history = turns(found, cell)
        if history and history[-1].answer:
            cell.note("the reply to the last question is not read as a reference answer.")
        return history
    text = value_under(found, ("content", "text")) if isinstance(found, dict) else None
    return [Turn(text_of(text or value))]
