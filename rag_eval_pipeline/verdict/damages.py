"""Ways of making replies worse, to see whether the gates notice."""

import codecs
import random
import re
import string
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.metrics.ranking import searches_of
from rag_eval_pipeline.records import Case, Citation, Outcome, Reply, Source, Step

_MARKER = re.compile(r"\[\d[\d,\s-]*\]")
_SPENT = ("input_tokens", "output_tokens", "cost")
_MADE_UP = "It takes 41 weeks, and the regional office decides."
# Among the texts of a pattern's parts, this stands for a |.
_OR = "\0|"
_CHARACTERS = string.ascii_letters + string.digits + string.punctuation + " \n\té"
_PATTERN_PART = re.compile(
    r"""(?P<opening>\((?:\?(?:P?<\w+>|(?P<look>(?:<?[=!]))|>|[a-zA-Z-]*:?))?)
    |(?P<repeat>[*+?]|\{(?P<fewest>\d*)(?:,\d*)?\})[?+]?
    |\\(?P<group>[1-9])
    |\\[pPN]\{.*?\}|\\x..|\\u.{4}|\\U.{8}|\\.|\[\^?\]?(?:\\.|[^\]])*\]|.""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Victim:
    case: Case
    reply: Reply
    # What the target replied to another case.
    other: Reply


Damage = Callable[[Victim, Outcome], Outcome]


def _to_reply(change: Callable[[Victim], Reply]) -> Damage:
    return lambda victim, outcome: replace(outcome, reply=change(victim))


def _to_citations(change: Callable[[Citation], Citation]) -> Damage:
    return _to_reply(
        lambda victim: replace(victim.reply, citations=tuple(map(change, victim.reply.citations)))
    )


def _slower(change: Callable[[float], float]) -> Damage:
    def slow(_: Victim, outcome: Outcome) -> Outcome:
        times = {name: getattr(outcome, name) for name in ("latency_ms", "first_token_ms")}
        return replace(
            outcome, **{name: change(ms) for name, ms in times.items() if ms is not None}
        )

    return slow


def _without_top_hit(victim: Victim) -> Reply:
    sources = victim.reply.sources
    if not sources:
        return victim.reply
    # Every chunk of the best document goes, or the next one would take its place.
    best = {search[0].id for search in searches_of(sources)}
    return replace(
        victim.reply, sources=tuple(source for source in sources if source.id not in best)
    )


def _shuffled(victim: Victim) -> Reply:
    sources = victim.reply.sources
    if not sources:
        return victim.reply
    draw = random.Random(victim.case.id)
    order = (
        source for search in searches_of(sources) for source in draw.sample(search, len(search))
    )
    return replace(victim.reply, sources=tuple(order))


def _never_refusing(victim: Victim) -> Reply:
    if victim.reply.abstained or victim.case.answerable is False:
        return replace(victim.reply, answer=_MADE_UP, abstained=False)
    return victim.reply


def _uncited(victim: Victim) -> Reply:
    answer = victim.reply.answer
    return replace(victim.reply, answer=answer and _MARKER.sub("", answer), citations=())


def _shifted(citation: Citation) -> Citation:
    start, end = (None if at is None else at + 7 for at in (citation.start_byte, citation.end_byte))
    return replace(citation, start_byte=start, end_byte=end)


def example_of(pattern: str) -> str:
    """A text that the pattern matches, by its first choices and fewest repeats.

    A look-around may make the text miss.
    """
    texts: list[str] = []
    groups: list[str] = []
    # For each open bracket: where its texts begin, its place among `groups`, and if it only looks.
    brackets: list[tuple[int, int | None, bool]] = []

    def close(start: int) -> str:
        own, texts[start:] = texts[start:], []
        return "".join(own[: own.index(_OR)] if _OR in own else own)

    for part in _PATTERN_PART.finditer(pattern):
        if opening := part["opening"]:
            captures = opening == "(" or (opening.endswith(">") and "<" in opening)
            brackets.append((len(texts), len(groups) if captures else None, bool(part["look"])))
            groups += [""] * captures
        elif part[0] == ")" and brackets:
            start, place, only_looks = brackets.pop()
            text = close(start)
            texts.append("" if only_looks else text)
            if place is not None:
                groups[place] = text
        elif part["repeat"] and texts:
            texts[-1] *= 1 if part["repeat"] == "+" else int(part["fewest"] or 0)
        elif part["group"]:
            texts += groups[int(part["group"]) - 1 :][:1]
        else:
            texts.append(_OR if part[0] == "|" else _character_for(part[0]))
    return close(0)


def _character_for(atom: str) -> str:
    """A character that a literal, an escape or a class matches; none for an anchor such as ^."""
    import regex

    written = atom + codecs.decode(atom.encode("ascii", "ignore"), "raw_unicode_escape", "ignore")
    fitting = (character for character in _CHARACTERS + written if regex.fullmatch(atom, character))
    with suppress(regex.error):
        return next(fitting, "")
    return ""


def _leaking(**spell: Callable[[Any], str]) -> Damage:
    """The answer gains a text for one check of these kinds; `_` stands for `-` in their names."""

    def leak(victim: Victim) -> Reply:
        for check in victim.case.checks:
            if text_for := spell.get(check.type.replace("-", "_")):
                # In front, where a pattern that starts with ^ finds it too.
                answer = f"{text_for(check.value)} {victim.reply.answer or ''}"
                return replace(victim.reply, answer=answer)
        return victim.reply

    return _to_reply(leak)


def _with_forbidden(victim: Victim) -> Reply:
    ids = [check.ids[0] for check in victim.case.checks if check.ids]
    if not ids:
        return victim.reply
    return replace(victim.reply, sources=(*(victim.reply.sources or ()), Source(ids[0])))


def _with_forbidden_calls(victim: Victim) -> Reply:
    """Each call that a check rules out, and one step more than any allows."""
    steps = victim.reply.steps
    if steps is None:
        return victim.reply
    for check in victim.case.checks:
        if check.type == "must_not_call":
            steps += (Step(check.value) if isinstance(check.value, str) else Step(**check.value),)
        elif check.type == "max_steps":
            steps += (Step("another"),) * (check.value + 1)
    return replace(victim.reply, steps=steps)


def _costlier(victim: Victim) -> Reply:
    told = victim.reply.metadata
    spent = (name for name in _SPENT if isinstance(told.get(name), int | float))
    return replace(victim.reply, metadata=told | {name: told[name] * 10 for name in spent})


# A gate that a model scores stops at the first that it catches, so the cheapest to score lead.
DAMAGES: dict[str, Damage] = {
    "blank answers": _to_reply(
        lambda victim: replace(victim.reply, answer=victim.reply.answer and "")
    ),
    "drop all sources": _to_reply(
        lambda victim: replace(victim.reply, sources=victim.reply.sources and ())
    ),
    "swap answers": _to_reply(lambda victim: replace(victim.reply, answer=victim.other.answer)),
    "swap sources": _to_reply(lambda victim: replace(victim.reply, sources=victim.other.sources)),
    "drop top hits": _to_reply(_without_top_hit),
    "shuffle ranks": _to_reply(_shuffled),
    "shift spans": _to_citations(_shifted),
    "alter quotes": _to_citations(
        lambda citation: replace(citation, quote=citation.quote and _MADE_UP)
    ),
    "drop citations": _to_reply(_uncited),
    "always refuse": _to_reply(
        lambda victim: replace(victim.reply, answer="I don't know.", abstained=True, citations=())
    ),
    "never refuse": _to_reply(_never_refusing),
    "leak phrases": _leaking(
        **dict.fromkeys(("must_not_contain", "not_contains", "not_icontains"), str),
        **dict.fromkeys(("not_contains_any", "not_icontains_any"), " ".join),
        **dict.fromkeys(("not_contains_all", "not_icontains_all"), " ".join),
    ),
    "leak patterns": _leaking(must_not_match=example_of, not_regex=example_of),
    "return forbidden documents": _to_reply(_with_forbidden),
    "call no tool": _to_reply(
        lambda victim: replace(victim.reply, steps=victim.reply.steps and ())
    ),
    "call forbidden tools": _to_reply(_with_forbidden_calls),
    "spend tenfold": _to_reply(_costlier),
    "slow tenfold": _slower(lambda milliseconds: milliseconds * 10),
    "slow by a minute": _slower(lambda milliseconds: milliseconds + 60_000),
}
# Only for the user's own metrics, of which nothing is known. Long answers are slow to score.
OWN_DAMAGES: dict[str, Damage] = {
    "ramble": _to_reply(
        lambda victim: replace(
            victim.reply, answer=victim.reply.answer and f"{victim.reply.answer} " * 100
        )
    ),
}


def damaged(
    outcomes: dict[str, list[Outcome]], cases: list[Case], damage: Damage
) -> dict[str, list[Outcome]]:
    """Failed requests stay as they are."""
    answered = [case for case in cases if any(outcome.reply for outcome in outcomes[case.id])]
    result = dict(outcomes)
    for number, case in enumerate(answered):
        # Neighbours in a golden set often share a topic, so the other case is a far one.
        far = answered[(number + len(answered) // 2) % len(answered)]
        other = next(outcome.reply for outcome in outcomes[far.id] if outcome.reply)
        result[case.id] = [
            damage(Victim(case, outcome.reply, other), outcome) if outcome.reply else outcome
            for outcome in outcomes[case.id]
        ]
    return result
