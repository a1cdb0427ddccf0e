"""What a question asks for, and where a text speaks of it. All are in the question's language."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rag_eval_pipeline.metrics.local_judge.content import Content, Item, Word, content_of
from rag_eval_pipeline.metrics.local_judge.figures import Figure
from rag_eval_pipeline.metrics.local_judge.statements import sentences_of
from rag_eval_pipeline.models.languages import ENGLISH

_AUXILIARY = re.compile(
    r"(?:^|(?<=[.,;:] ))(?:is|are|was|were|am|do|does|did|can|could|will|would|should|has|have|had|"
    r"may|must) ",
    re.IGNORECASE,
)
_SPEAKER = re.compile(r"\b(?:I|my)\b")
_OPEN = re.compile(
    r"(?:^\W*|[,:] )(?:(?:in|by|for|of|to) )?(?:wh(?:at|en|ere|ich|o|y)|how)\b", re.IGNORECASE
)
_FOR_A_FIGURE = re.compile(
    r"^\W*when\b|\bhow (?:many|much|long|old|far|often|soon|big|large|high|tall|fast)\b"
    r"|\bwh(?:at|ich) (?:year|date|day|time|number|percent)"
    r"|\bwhat(?:['’]s| is| was| were| are)\b[^?]{0,300}?\b(?:amount|quantity|total|number|ratio"
    r"|rate|price|cost|fee|limit|value|size|percentage)s?\b",
    re.IGNORECASE,
)
_MOST_SENTENCES = 3
# A term that more sentences hold does not tell them apart, and would make the search quadratic.
_MOST_PLACES = 200


@dataclass(frozen=True)
class Question:
    """A question, whose language is also that of every text which it reads."""

    text: str
    language: str = ENGLISH

    def read(self, text: str) -> Content:
        return content_of(text, self.language)

    @cached_property
    def content(self) -> Content:
        return self.read(self.text)

    @cached_property
    def main(self) -> str:
        """The first sentence that asks, without the instructions around it."""
        return next((text for text in sentences_of(self.text) if text.endswith("?")), self.text)

    @cached_property
    def topic(self) -> Content:
        return self.read(self.main)

    @cached_property
    def asks_yes_or_no(self) -> bool:
        asked = self.main.strip()
        return self.language == ENGLISH and bool(
            _AUXILIARY.search(asked) and not _OPEN.search(asked)
        )

    @cached_property
    def asks_for_a_figure(self) -> bool:
        return bool(_FOR_A_FIGURE.search(self.text))

    @cached_property
    def affirmed(self) -> str:
        """What a yes to the question states, in rough grammar."""
        text = self.main.strip().strip("?？¿")
        if self.language == ENGLISH:
            text = _AUXILIARY.sub("", text)
            text = _SPEAKER.sub(lambda word: "you" if word[0] == "I" else "your", text)
        return f"{text}."

    def around(self, text: str) -> str:
        """A text that does not restate the question means little to a model without it."""
        if self.content.share_in(self.read(text)) >= 0.5:
            return text
        return f"{self.text.strip().rstrip('?')}? {text}"


class Text:
    """The sentences of an answer or of passages."""

    def __init__(self, sentences: Sequence[str], question: Question) -> None:
        self.sentences = list(dict.fromkeys(sentences))
        self.contents = [question.read(sentence) for sentence in self.sentences]
        items = (item for content in self.contents for item in content.items)
        self.whole = Content(items, question.language)
        self._question = question

    def excerpt(self, wanted: Content, least_gain: float = 1) -> str:
        """The fewest sentences that hold the most of what is wanted, in their own order.

        A sentence joins the best one only if it adds `least_gain` terms.
        """
        chosen: list[int] = []
        while self.sentences and len(chosen) < _MOST_SENTENCES:
            gains = {self._most_on_topic: 0}
            for item in wanted.distinct:
                for place in self._places(item):
                    gains[place] = gains.get(place, 0) + 1
            best = max(gains, key=lambda place: (gains[place], self._on_topic[place], -place))
            if chosen and gains[best] < max(least_gain, 1):
                break
            chosen.append(best)
            wanted = wanted.without(self.contents[best])
        return " ".join(self.sentences[place] for place in sorted(chosen))

    def _places(self, item: Item) -> set[int]:
        alike = [item] if isinstance(item, Word) else self.whole.stating(item)
        return {place for term in alike for place in self._index.get(term, ())}

    @cached_property
    def _index(self) -> dict[Word | Figure, list[int]]:
        index: dict[Word | Figure, list[int]] = {}
        for place, content in enumerate(self.contents):
            for item in content.distinct:
                if len(places := index.setdefault(item, [])) < _MOST_PLACES:
                    places.append(place)
        return index

    @cached_property
    def _on_topic(self) -> list[float]:
        return [self._question.content.share_in(content) for content in self.contents]

    @cached_property
    def _most_on_topic(self) -> int:
        return self._on_topic.index(max(self._on_topic))
