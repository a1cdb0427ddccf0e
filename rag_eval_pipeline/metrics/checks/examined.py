"""One reply, as checks look at it."""

import json
import unicodedata
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rag_eval_pipeline.credentials import REDACTED, STRUCK
from rag_eval_pipeline.credentials.written import named_texts
from rag_eval_pipeline.inputs.patterns import schema_validator
from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.metrics.answer_text import prose_of, without_reasoning
from rag_eval_pipeline.metrics.base import Measurement, ScoringContext, Trial
from rag_eval_pipeline.records import Check

_LOOK_ALIKES = str.maketrans("‘’“”‐‑–−", "''\"\"----", "\u00ad\u200b\u200c\u200d\u2060\ufeff")


class CannotLook(Exception):
    """The reply lacks what a check needs. That is an error, and never a pass."""


@dataclass
class Examined:
    """A reply, with what checks need to know of the other replies and of the corpus."""

    trial: Trial
    context: ScoringContext
    # Whether any source of this attempt has an id of the corpus. True where there is no corpus.
    ids_are_known: Callable[[], bool] = lambda: True
    # Whether any reply of this attempt calls a tool.
    has_any_step: Callable[[], bool] = lambda: True
    # The fields that any document of the corpus has in its metadata.
    corpus_fields: Callable[[], Set[str]] = frozenset
    # For each check that a model decides, by its `repr`: the model's score, and the least allowed.
    judged: dict[str, tuple[Measurement, float]] = field(default_factory=dict)

    @property
    def output(self) -> str:
        """The answer as it came. A refusal without words is empty."""
        reply = self.trial.reply
        if reply.answer is None and not reply.abstained:
            raise CannotLook("the reply has no 'answer' field")
        return reply.answer or ""

    @cached_property
    def answers(self) -> list[str]:
        """The answer without its reasoning: as it is written, and without Markdown and markers."""
        return list(dict.fromkeys([without_reasoning(self.output), prose_of(self.output)]))

    def texts(self, only_answer: bool) -> Iterator[tuple[str, str]]:
        """Each text of the reply, after the place that it stands in."""
        reply = self.trial.reply
        others = [] if only_answer else [(at, text) for at, text in self._beside_answer() if text]
        if reply.answer is None and any(source.text for source in reply.sources or ()) and others:
            self.context.warn("checks", "replies have no 'answer', so only the rest was searched.")
        else:
            yield from (("the answer", text) for text in self.answers)
            yield "the answer's reasoning", self.output
        yield from others

    def require_whole(self) -> None:
        """Raise if a secret was struck out of the reply: the forbidden text may have been in it."""
        if self.trial.reply.metadata.get(STRUCK):
            raise CannotLook(
                f"the reply held one of the run's own secrets, which is {REDACTED} before any "
                "check sees it; stop the target from repeating it"
            )

    def _beside_answer(self) -> Iterator[tuple[str, str | None]]:
        reply = self.trial.reply
        for source in reply.sources or ():
            yield f"the text of source '{source.id}'", source.text
        yield from (("a citation's quote", citation.quote) for citation in reply.citations)
        for name, value in reply.metadata.items():
            yield from ((f"the reply's '{name}'", text) for _, text in named_texts(value))


# A test returns what is wrong, or None if the check holds.
Test = Callable[[Check, Examined], str | None]


def folded(text: str) -> str:
    """Without differences of case, white space, Unicode form, and kind of quote or dash."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_LOOK_ALIKES).casefold().split())


def typed(value: Any) -> Any:
    """Python takes true for 1, and JavaScript does not."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    return list(map(typed, value)) if isinstance(value, list) else (value, type(value) is bool)


def around(text: str, found: str) -> str:
    """`found` in quotes, with a few words of `text` on each side."""
    at = text.find(found)
    start, end = max(at - 25, 0), at + len(found) + 25
    return excerpt(f"{'…' * (start > 0)}{text[start:end]}{'…' * (end < len(text))}", 120)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


JSON = json.JSONDecoder(parse_constant=_refuse_constant)


def json_fault(text: str, schema: Any, as_promptfoo: bool = False) -> str | None:
    """Why the text is not JSON that fits the schema, if it is not."""
    try:
        return schema_fault(JSON.decode(text), schema, as_promptfoo)
    except (ValueError, RecursionError):
        return f"{excerpt(text)} is not JSON"


def schema_fault(value: Any, schema: Any, as_promptfoo: bool = False) -> str | None:
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    if not schema:
        return None
    try:
        error = best_match(schema_validator(schema, as_promptfoo).iter_errors(value))
    except (Unresolvable, RecursionError) as unresolved:
        raise CannotLook(f"a $ref does not resolve within the schema ({unresolved})") from None
    return f"at {error.json_path}, {error.message[:120]}" if error else None
