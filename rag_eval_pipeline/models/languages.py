"""Which language some texts are in, and how common a word is there. Languages are ISO codes."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache

from rag_eval_pipeline.libraries import require

ENGLISH = "en"
_MOST_TEXTS, _MOST_CHARACTERS = 300, 1000
# By this much in log-likelihood another language must lead English.
# Names and keywords look slightly foreign in every language.
_CLEAR_LEAD = 12
# A language that was named before stays while it is at least this share of the texts.
_STAYS = 0.25
# In lower case, since a text in any language may quote an English title.
_PLAINLY_ENGLISH = re.compile(r"^(?:Wh(?:at|ich|en|ere|y|o)|How) | (?:the|and|with|that) [a-z]")
# The word lists end at one in a million.
_RAREST = 1e-6


def language_of(texts: Iterable[str], earlier: str | None = None) -> str:
    """The language of most of the texts; English where they give too little to go on.

    `earlier` is kept until few texts are in it, so that one new text cannot tip a mixed set.
    """
    distinct = sorted({text[:_MOST_CHARACTERS] for text in texts if any(map(str.isalpha, text))})
    sample = distinct[:: len(distinct) // _MOST_TEXTS + 1]
    # The identifier takes half a second to load, which plain English need not wait for.
    if sum(bool(_PLAINLY_ENGLISH.search(text)) for text in sample) > (1 - _STAYS) * len(sample):
        return ENGLISH
    require("models", "Naming the language of the cases")
    import py3langid

    votes: Counter[str] = Counter()
    for text in sample:
        # The identifier also knows dialects, which would split a language's votes.
        scores = {code: score for code, score in py3langid.rank(text) if len(code) == 2}
        best = max(scores, key=scores.__getitem__)
        if best == ENGLISH or scores[best] - scores[ENGLISH] >= _CLEAR_LEAD:
            votes[best] += 1
    # Texts that are too short to tell may all be English.
    votes[ENGLISH] += (len(sample) - votes.total()) // 2
    if earlier and votes[earlier] >= _STAYS * votes.total():
        return earlier
    return max([ENGLISH, *sorted(votes)], key=votes.__getitem__)


def rarity(word: str, language: str) -> float:
    """One word in 10 to the power of this is that word: 1.3 for "the", and 6 for an unknown one."""
    return -math.log10(_frequencies(language).get(word.casefold(), _RAREST))


def is_unknown(word: str, language: str) -> bool:
    """Whether it is too rare for the word lists, as the name of a product is."""
    frequencies = _frequencies(language)
    return bool(frequencies) and word.casefold() not in frequencies


@cache
def _frequencies(language: str) -> Mapping[str, float]:
    import wordfreq

    try:
        return dict(wordfreq.get_frequency_dict(language, "small"))
    except LookupError:
        return {}
