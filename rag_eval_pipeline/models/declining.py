"""Whether a clause declines to answer, by a small neural network over its words.

benchmarks/refusal_network.py fits the network and writes declining.npz. It needs only numpy.
"""

import re
import unicodedata
from collections.abc import Mapping
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rag_eval_pipeline.models.terms import UNSPACED

NETWORK = Path(__file__).with_name("declining.npz")
UNKNOWN = "~"
WINDOW, STRETCH = 7, 10

_WORD = re.compile(r"[\w\u0900-\u0963]+|[~,]")
_NOT = re.compile(r"(?<=can)(?:not|['’]t)\b|(?<!ca)n['’]t\b")
_QUOTED = re.compile(
    r"\"[^\"]{0,400}\"|“[^”]{0,400}”|„[^“”]{0,400}[“”]|«[^»]{0,400}»|「[^」]{0,400}」"
    r"|(?<!\w)['‘].{0,400}?['’](?!\w)"
)
# Some word must say that something is lacking. Most clauses have none, and skip the network.
_NEGATIVE = re.compile(
    r"\b(?:no[nrt]?|no(?:ne|thing|where)|never|neither|cannot|zero|little|only|empty|dunno|n/a|out"
    r"|(?:im|in)(?:poss|suff|adeq|compl|capa)\w+|irrelevant|un(?:ab|cl|su|aw|re|an|kn|ce|av|fam)\w+"
    r"|lack\w*|fail\w*|silent|outside|beyond|off|up|missing|absent|omit\w*|decline|refuse|abstain"
    r"|pass|skip|need|hard|difficult|limited|loss|stumped|dark|nichts?|kein\w*|fehlen|überfragt"
    r"|ne|aucune?|rien|ning\w+|nada|ni|desconozco|não|niets?|geen|nie|inte|ingen|tidak|yok"
    r"|bilmiyorum|bulunmuyor|не|нет|لا)\b|n['’]t\b|\b[nl]['’]|नहीं|ません|かね|らな|[不无無没沒未缺없않모못]",
    re.IGNORECASE,
)
# As in "non-specific", it belongs to a term and denies nothing.
_IN_A_TERM = re.compile(r"\bnon-(?=\w)", re.IGNORECASE)
# Cutting words short is a stemmer for every language.
_STEM = 6
# No refusal takes longer to decline.
_MOST_WORDS = 80


def without_quotations(text: str) -> str:
    """Words in quotation marks are someone else's, unless they are the whole text."""
    return text if _QUOTED.fullmatch(text.rstrip(".")) else _QUOTED.sub(" quotation ", text)


def words_of(clause: str) -> list[str]:
    text = _NOT.sub(" not", unicodedata.normalize("NFKC", clause).casefold())
    return [word[:_STEM] for word in _WORD.findall(UNSPACED.sub(r" \g<0> ", text))][:_MOST_WORDS]


def numbered(words: list[str], numbers: Mapping[str, int]) -> list[int]:
    """Each word's number, between two ends. A run of unknown words, such as a topic, is one."""
    unknown = numbers[UNKNOWN]
    found = [numbers.get(word, unknown) for word in words]
    kept = [now for before, now in pairwise([0, *found]) if not before == now == unknown]
    return [0] * (WINDOW // 2) + (kept or [unknown]) + [0] * (WINDOW // 2)


@lru_cache(maxsize=16_384)
def declines(clause: str) -> bool:
    """Whether one clause says that the answer is not known, not in the sources, or withheld."""
    return bool(_NEGATIVE.search(_IN_A_TERM.sub("", clause))) and _log_odds(clause) > 0


def _log_odds(clause: str) -> float:
    """Filters match a few words each, and a stretch of the clause is scored by its best matches.
    The best stretch decides, so a long topic changes nothing.
    """
    numbers, weights = _network()
    vectors = weights["words"][numbered(words_of(without_quotations(clause)), numbers)]
    count = len(vectors) - WINDOW + 1
    windows = np.hstack([vectors[at : at + count] for at in range(WINDOW)])
    matches = np.maximum(windows @ weights["filters"] + weights["filters_bias"], 0)
    stretches = sliding_window_view(matches, min(STRETCH, count), axis=0).max(axis=2)
    hidden = np.maximum(stretches @ weights["hidden"] + weights["hidden_bias"], 0)
    return float((hidden @ weights["output"] + weights["output_bias"]).max())


@cache
def _network() -> tuple[dict[str, int], dict[str, Any]]:
    with np.load(NETWORK) as saved:
        words = saved["vocabulary"].tobytes().decode().split("\n")
        weights = {name: saved[name].astype(np.float32) for name in saved}
    return {word: number for number, word in enumerate(words)}, weights
