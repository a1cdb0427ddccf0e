"""Users' thumbs-up and thumbs-down, however a log names and writes them."""

import re
from collections.abc import Iterable
from typing import Any

from rag_eval_pipeline.inputs.cells import as_data
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.formats.rows import is_blank, number_of

# The tags and metadata of cases that come from a log.
TO_REVIEW, THUMBS_UP, THUMBS_DOWN = "to-review", "thumbs-up", "thumbs-down"
REJECTED_ANSWER, LABEL_ORIGIN = "rejected_answer", "label_origin"

_NAME = re.compile(
    r"(?P<who>(end)?(user|human|customer))?(explicit)?"
    r"(feedback|thumbs?(up)?(updown)?|votes?|liked?|washelpful|rating|stars|csat|reaction"
    r"|(?P<either>(is)?helpful))(score|value|type|rating)?|userscore"
)
_UP = "thumbsup thumbup up upvote upvoted positive good like liked helpful yes true satisfied 👍"
_DOWN = (
    "thumbsdown thumbdown down downvote downvoted negative bad dislike disliked unhelpful "
    "nothelpful no false unsatisfied 👎"
)
_WORDS = dict.fromkeys(_UP.split(), True) | dict.fromkeys(_DOWN.split(), False)
_WITHIN = ("rating", "score", "value", "label", "type", "thumbs", "vote")


def is_feedback(name: str, by_a_person: bool = False) -> bool:
    """Whether a column or score of this name holds what users said. Models rate `helpful` too."""
    found = _NAME.fullmatch(name_key(name))
    return bool(found and (by_a_person or found["who"] or not found["either"]))


def read_votes(name: str, given: Iterable[Any]) -> list[bool | None]:
    """True for up, False for down, and None for a blank, middling or unreadable value.

    Numbers are read together, because 1 is the best of 0 and 1 but the worst of five stars.
    """
    values = list(map(_word_or_number, given))
    numbers = {value for value in values if type(value) is float}
    low, high = min(numbers, default=0), max(numbers, default=0)
    may_be_stars = bool(re.search("rating|stars|csat", name_key(name)))
    scale: dict[float, bool] = {}
    if low >= -1 and high <= 1 and not (may_be_stars and low == 1):
        scale = {1: True, -1 if low < 0 else 0: False}
    elif low >= 0 and 3 <= high <= 5:
        scale = {1: False, 2: False, 4: True, 5: True}
    return [scale.get(value) if isinstance(value, float) else value for value in values]


def is_unread(given: Any) -> bool:
    """Whether a value is there, and is neither a number nor a word for up or down."""
    return not is_blank(given) and given not in ([], {}) and _word_or_number(given) is None


def _word_or_number(given: Any) -> bool | float | None:
    value = as_data(given)
    if isinstance(value, dict):
        value = next((value[key] for key in _WITHIN if not is_blank(value.get(key))), None)
    text = str(value).strip()
    if (number := number_of(text)) is not None:
        return number
    # An emoji may be followed by a skin tone.
    return _WORDS.get(name_key(text) or text[:1])
