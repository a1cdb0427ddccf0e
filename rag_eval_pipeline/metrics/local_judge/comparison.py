"""Whether an answer has a point's words, and what the entailment model makes of the two."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.metrics.local_judge.content import IDENTIFIER, Content, Item, Word
from rag_eval_pipeline.metrics.local_judge.figures import Figure
from rag_eval_pipeline.metrics.local_judge.question import Question, Text
from rag_eval_pipeline.metrics.local_judge.statements import clauses_of, negates
from rag_eval_pipeline.metrics.local_judge.weights import Features, log_odds, logistic
from rag_eval_pipeline.metrics.points import CONTRADICTED, STATED
from rag_eval_pipeline.metrics.score_cache import Inferences
from rag_eval_pipeline.models.batching import Pair
from rag_eval_pipeline.models.entailment import Inference
from rag_eval_pipeline.models.languages import is_unknown

# An answer is wrong without the main point, or without any item of a list.
Role = Literal["main", "item", "detail"]

_BY_RULE = 0.98
_LONGEST_PHRASE = 6
_SHORT_ANSWER = 12
# Between these chances, the words alone leave the verdict on a main point open.
_OPEN = {"phrase": (0.25, 0.95), "sentence": (0.1, 0.9)}
_CONTRADICTS, _ENTAILS = 0.9, 0.95
# The model is strict about long sentences, so this much entailment restores a point's credit.
_FOLLOWS = 0.3
# With this share of its terms a point is stated whole, so that rewording costs nothing.
_WHOLE = 0.7
# With this share of a point's words, a sentence speaks of the same thing.
_SAME_THING = 0.6
# From these shares, the model reads a point, and a lead sentence makes the answer right.
_WORTH_READING, _NEARLY_ALL = 0.3, 0.75
# What a term counts outside the excerpt, and where other points have it too.
_ELSEWHERE, _SHARED = 0.5, 0.4


@dataclass(frozen=True)
class Ruling:
    """What was decided of one point."""

    chance: float
    """That a person would call the answer correct, if the point were the whole reference."""
    credit: float
    reason: str

    @classmethod
    def of(cls, stated: bool, reason: str) -> "Ruling":
        return cls(_BY_RULE if stated else round(1 - _BY_RULE, 2), float(stated), reason)

    @classmethod
    def against(cls, reason: str) -> "Ruling":
        """The answer says something else, and does not only lack the point."""
        return cls(round(1 - _BY_RULE, 2), CONTRADICTED, reason)

    @classmethod
    def other(cls, wanted: str, given: str, same_kind: bool = True) -> "Ruling":
        """Beside "8 hours" a bare 402 may be anything, so only a like figure contradicts."""
        reason = f"The answer gives {given} where the reference gives {wanted}."
        return cls.against(reason) if same_kind else cls.of(False, reason)


@dataclass(frozen=True)
class PointComparison:
    """One point of a reference, set against an answer."""

    question: Question
    reference: str
    point: str
    answer: Text
    role: Role
    shared: frozenset[Item] = frozenset()
    """The terms that several of the reference's points have, and that so tell less of this one."""
    tolerance: float | None = None
    """By what share of itself a figure of the point may be missed."""

    @property
    def is_main(self) -> bool:
        return self.role != "detail"

    @cached_property
    def kind(self) -> str:
        """A phrase must be in the answer; a sentence also holds what an answer may leave out."""
        size = max(len(self.point.split()), len(self.expected) // 2)
        stopped = size > 2 and self.point.rstrip().endswith((".", "。"))
        return "sentence" if size > _LONGEST_PHRASE or stopped else "phrase"

    @cached_property
    def expected(self) -> Content:
        """The point's content, with the tolerance given to its quantities."""
        content = self.question.read(self.point)
        return content.having(
            item.within(self.tolerance or 0) if isinstance(item, Figure) else item
            for item in content.items
        )

    @cached_property
    def key(self) -> Content:
        """What the point adds to the question."""
        return self.expected.without(self.question.content) or self.expected

    @cached_property
    def missing(self) -> Content:
        return self.key.without(self.answer.whole)

    @cached_property
    def excerpt(self) -> str:
        """A sentence joins for a sixth of the key terms, or for one that must match exactly."""
        text = self.answer.excerpt(self.key, len(self.key) / 6)
        elsewhere = self.key.without(self.missing).without(self.question.read(text))
        return self.answer.excerpt(self.key) if any(map(_is_exact, elsewhere.distinct)) else text

    @cached_property
    def support(self) -> float:
        """The share of the key terms that the answer has, with rare ones counting more."""
        return self._share(self.excerpt, _ELSEWHERE)

    @cached_property
    def _credit(self) -> float:
        """Terms count most in one sentence, so that padding cannot collect a point's words."""
        in_one = self._share(self.answer.excerpt(self.key, math.inf), 0)
        return min((self.support + in_one) / 2 / _WHOLE, 1)

    def _share(self, text: str, elsewhere: float) -> float:
        said, total, found = self.question.read(text), 0.0, 0.0
        for item in self.key.distinct:
            total += (weight := self.key.weight(item) * (_SHARED if item in self.shared else 1))
            is_said = item in said or said.nearly_has(item)
            found += weight * (is_said or elsewhere * (item in self.answer.whole))
        return found / total if total else 0.0

    @cached_property
    def lacking_exactly(self) -> list[Item]:
        """The missing terms that no other wording can stand for: identifiers, and digits."""
        return [item for item in self.missing.distinct if _is_exact(item)]

    @cached_property
    def conflict(self) -> tuple[Item, Item] | None:
        """A figure or identifier of the point, and another that the answer has in its place."""
        if self.role == "item":
            return None
        if self.is_main and self.kind == "phrase":
            return self._rival([*self.missing.figures, *self.lacking_exactly], self.answer.whole)
        beside = self.question.read(self.excerpt)
        swapped = self.expected.replaced_in(beside)
        if swapped and swapped[0] not in self.question.content:
            return swapped
        if self._speaks_of(self.key, beside) and (
            pair := self._rival(self.lacking_exactly, beside)
        ):
            return pair
        return self.wrong_grounds

    @cached_property
    def wrong_grounds(self) -> tuple[Item, Item] | None:
        """A `conflict` in a clause that the answer repeats, if it lacks all the point's figures."""
        if not self.key.figures or len(self.missing.figures) < len(self.key.figures):
            return None
        for clause in map(self.question.read, clauses_of(self.point)):
            wanted = [item for item in self.lacking_exactly if item in clause.distinct]
            for said in self.answer.contents if wanted else ():
                if self._speaks_of(clause, said) and (pair := self._rival(wanted, said)):
                    return pair
        return None

    def _speaks_of(self, subject: Content, said: Content) -> bool:
        words = subject.having(word for word in subject.words if not _is_exact(word))
        # "€5" alone can only be meant for the point's figure.
        is_bare = not said.without(self.question.content).without(words).words
        return is_bare or words.share_in(said) >= _SAME_THING

    def _rival(self, wanted: Sequence[Item], said: Content) -> tuple[Item, Item] | None:
        others = said.without(self.question.read(self.reference)).without(self.question.content)
        loosely = self.is_main and self.kind == "phrase"
        rivals = {item.kind: item for item in others.distinct[::-1] if loosely or _is_exact(item)}
        return next(((item, rivals[item.kind]) for item in wanted if item.kind in rivals), None)

    @cached_property
    def opposed(self) -> bool:
        """Whether only one of the two negates what they share."""
        about = self.key.without(self.missing) or self.question.content
        said = "\n\n".join(self.answer.sentences) if self.is_main else self.excerpt
        return negates(said, about) != negates(self.point, about)

    @cached_property
    def features(self) -> Features:
        key, asked = self.key, self.question.content
        near = sum(map(self.answer.whole.nearly_has, self.missing.distinct))
        recall = 1 - (len(self.missing) - near) / len(key) if key else 0.0
        whole = self.question.read(self.reference)
        return {
            "recall": recall,
            "misspelt": near / max(len(key), 1),
            "anything": float(recall > 0),
            "precision": max(said.without(asked).share_in(whole) for said in self.answer.contents),
            "reference_size": math.log(max(len(key), 1)),
        }

    @cached_property
    def pairs(self) -> list[Pair]:
        """(premise, hypothesis) for the model; none where its reading could change nothing."""
        if self.is_open:
            return [(self.question.around(self.excerpt), self.question.around(self.point))]
        if self.is_main and self.kind == "phrase":
            return []
        is_partial = self.support >= _WORTH_READING and self._credit < 1
        may_be_reworded = is_partial and self._has_own_words
        may_be_twisted = self._is_alike and (self.opposed or self.missing or not self._is_in_order)
        return [(self.excerpt, self.point)] if may_be_reworded or may_be_twisted else []

    def all_features(self, read: Inference) -> Features:
        return {**self.features, "entails": read.entailment, "contradicts": read.contradiction}

    def ruling(self, inferences: Inferences) -> Ruling:
        """By the words alone, unless `inferences` has the model's reading."""
        chance, credit = self._by_words, self._credit
        found = round(self.features["recall"] * len(self.key))
        reason = f"The answer has {found} of {len(self.key)} key terms of {excerpt(self.point)}"
        if read := inferences.get(self.pairs[0]) if self.pairs else None:
            if self._is_contradicted(read):
                return Ruling.against(f"The answer contradicts {excerpt(self.point)}.")
            if self.is_open:
                chance = logistic(log_odds(f"{self.kind}, combined", self.all_features(read)))
            if not self._lacks_a_name:
                credit += (1 - credit) * min(read.entailment / _FOLLOWS, 1) * self._has_own_words
                chance = max(chance, 0.75 if read.entailment >= _ENTAILS else 0)
            if read.entailment >= 0.5:
                reason += ", and the entailment model finds that they agree"
        elif self.opposed:
            chance *= 0.75
        if self.is_main and self.kind == "sentence" and self.support >= _NEARLY_ALL:
            chance = chance if self.opposed else max(chance, 0.5)
        if self.is_main and self.kind == "phrase":
            credit = 1 if chance >= 0.5 else min(credit, chance) * STATED
        elif lacking := len(self.lacking_exactly):
            credit *= 1 - STATED * lacking / sum(map(_is_exact, self.key.distinct))
        return Ruling(chance, round(credit, 2), f"{reason}.")

    @cached_property
    def _by_words(self) -> float:
        return logistic(log_odds(f"{self.kind}, lexical", self.features))

    @cached_property
    def is_open(self) -> bool:
        """Whether the words alone leave open if the answer is right."""
        low, high = _OPEN[self.kind]
        if self.is_main and self._by_words < low:
            # A short answer is cheap to read, and may say the same in wholly other words.
            return len(self.excerpt.split()) <= _SHORT_ANSWER
        return self.is_main and (self._by_words <= high or self.opposed)

    @cached_property
    def _has_own_words(self) -> bool:
        """Whether the excerpt adds words to the reference, as a rewording of the point would."""
        said = self.question.read(self.excerpt).without(self.question.content)
        return bool(said.without(self.question.read(self.reference)))

    @cached_property
    def _is_alike(self) -> bool:
        """Whether the excerpt is the point's own sentence, but for a word or two."""
        absent = self.expected.without(self.question.read(self.excerpt))
        return len(absent) <= min(len(self.expected) * (1 - _SAME_THING), 2)

    @cached_property
    def _is_in_order(self) -> bool:
        """The words of "A bought B" are also those of "B bought A"."""
        said = iter(self.question.read(self.excerpt).items)
        return all(item in said for item in self.expected.items)

    @cached_property
    def _lacks_a_name(self) -> bool:
        """The model takes any word that it does not know for any other."""
        unknown = (is_unknown(word.written, self.key.language) for word in self.missing.words)
        return not self.features["anything"] and any(unknown)

    def _is_contradicted(self, read: Inference) -> bool:
        if self.is_main and self.kind == "phrase":
            # A negation cannot be about something else where the sentence speaks of little else.
            is_pointed = self.features["precision"] >= 0.5 and read.entailment < 0.5
            if self.opposed:
                return is_pointed or read.contradiction >= 0.5
            # Naming one item of a list does not deny the others.
            return self.role == "main" and read.contradiction >= _CONTRADICTS
        # The model also calls unrelated text a contradiction.
        return self._is_alike and read.contradiction >= (_CONTRADICTS if self.opposed else 0.99)


def _is_exact(item: Item) -> bool:
    # The "two" of "for two reasons" is easily left out.
    return item.kind == IDENTIFIER if isinstance(item, Word) else not item.written.isalpha()
