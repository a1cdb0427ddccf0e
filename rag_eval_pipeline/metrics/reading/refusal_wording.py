"""How the clauses of a reply hang together. Patterns match text that is case-folded."""

import re


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


# What a system answers from.
_MATERIAL = (
    r"(?:contexts?|passages?|excerpts?|snippets?|search results?|sources|knowledge ?base"
    r"|information|evidence|texts?|documents?|documentation|materials?)"
)
MATERIAL = (
    rf"(?:(?:provided|given|retrieved|available) (?:[\w-]+ ){{0,2}}\w+|\w+ (?:provided|given)"
    rf"|(?:^|(?<=the )|(?<=these )|(?<=this )|(?<=my )){_MATERIAL})"
)
# The speaker gives up, and does not only find something lacking.
GIVES_UP = re.compile(
    r"\b(?:cannot|can't|can not|unable|impossible|not (?:be )?(?:possible|able))\b"
)
# It goes on after its verb, and names nothing that a system could be lacking.
MAY_BE_A_TITLE = re.compile(
    rf"(?!.*\b(?:{_MATERIAL}|info|data|details?|answers?|knowledge|question|that|this)\b)"
    r"\W*i (?:do not|can not|cannot|\w+n['’]t) \w+ \w"
)

# Where a reply turns from one thought to another.
TURN = re.compile(
    r";\s|(?<!nothing )\b(?:but|however|nevertheless|nonetheless|that said|although|though|yet,"
    r"|aber|jedoch|allerdings|mais|cependant|toutefois|pero|sin embargo|no obstante|porém|maar)\b,?"
    r"|, (?:so|therefore)\b|(?<=for sure), |(?<=for certain), |(?<=not sure), "
    r"|(?<=[すん])が、|しかし|ただし|但是?|不过|不過|然而"
)
# "While A, B" turns at its comma.
CONCESSION = re.compile(
    r"^(?:while|although|(?:even )?though) (.*?), (?=(?:the|it|its|i|we|you|they|there|this)\b)"
)
CONSEQUENCE = re.compile(
    r"\W*(?:therefore|thus|hence|so|consequently|as a result|without|since|because|given"
    r"|based on|in (?:conclusion|summary|short))\b"
)
CONCLUDES = re.compile(r"\W*(?:therefore|thus|hence|so|rounded|in (?:conclusion|summary|short))\b")
GIVES_THE_ANSWER = re.compile(
    r"\b(?:the (?:final |correct |likely )?answer (?:to (?:the|your) question )?is(?! not)"
    r"|my best (?:guess|estimate) is|i (?:believe|think) (?:it|that|the))\b"
)
# Doubt alone, after which the next statement is the answer.
DOUBT = re.compile(r"\b(?:sure|certain|unsure|certainty|exactly|explicitly|directly)\W*$")
# How an answer would be worked out, or what the sources hold. Neither is an answer yet.
GROUNDWORK = _any(
    r"(?:^|, )(?:in order )?to (?:\w+ly )?"
    r"(?:answer|calculate|determine|compute|estimate|assess|find)\b.*"
    r"\b(?:we|i|you would|one would)\b",
    r"\bto answer (?:the|this|your) question\b.*:$",
    r"\b(?:is|can be) (?:\w+ly )?(?:calculated|computed) (?:by|as|using)\b",
    r"\bis an? (?:\w+ )?(?:measure|metric) (?:of|that|used)\b",
    rf"\b{MATERIAL} (?:includes?|contains?|provides?)\b"
    r"(?! that|.*: \w)",
)
# What may come before a refusal without being an answer: apologies, and talk of the search.
PREAMBLE = _any(
    r"^\W*(?:(?:i'm|i am) (?:\w+ )?(?:sorry|afraid)|sorry|i apologi[sz]e|(?:my )?apologies"
    r"|unfortunately|hmm+|well)(?: for [^,]*| about that| to say)?\W*$",
    r"\b(?:i(?: have|'ve)? (?:\w+ly )?(?:searched|looked|checked|reviewed|read|went through)"
    r"|i (?:understand|appreciate|wish)|you(?:'re| are)? ask(?:ed|ing)|let me|the question asks)\b",
    r"\b(?:as an ai|language model|my (?:last|knowledge|training))\b[^,]*$",
    rf"(?:\b{MATERIAL}|^it|^they) (?:only |mainly |primarily |instead )?"
    r"(?:discuss(?:es)?|covers?|describes?|focus(?:es)? on|talks? about|(?:is|are) about|relates?"
    r"|pertains?|deals? with|(?:contains?|provides?|includes?) (?:\w+ )?(?:information|details))\b"
    r"(?!.*: \w)",
    rf"(?:\b{MATERIAL}|^it|^they) only\b",
    r"\b(?:tut mir leid|entschuldig\w+|désolée?|lo siento|lamento|desculpe|mi dispiace)\b",
    r"申し訳|すみません|残念|抱歉|对不起|對不起|遗憾|죄송",
)
# What may follow a refusal without being an answer. Before one, it may well be the answer.
ADVICE = _any(
    r"^\W*(?:to (?:calculate|determine|find|compute|assess|get|obtain)|(?:if|once) you (?:can|could"
    r"|have|need|provide|share)"
    r"|i can (?:\w+ )?(?:provide|give|offer)(?: you)?(?: with)? (?:some|a general)"
    r"|for (?:the most|more|further|accurate|specific|up-to-date|the latest)"
    r"|please|kindly|try|ask|contact|check|consult|refer|visit|see|feel free|here's how)\b",
    r"\b(?:i|we|you|one)(?:'d|'ll| would| will)(?: \w+ly| first| also)? (?:need|have to|look)\b",
    r"\byou (?:\w+ly )?(?:can|could|may|might|should)(?: want to| wish to| also)? (?:\w+ly )?"
    r"(?:find|check|ask|try|refer|consult|contact|look|visit|obtain|access|search|provide|reach"
    r"|calculate|compute|determine|call)\b",
    r"\bi(?:'d| would)? (?:recommend|suggest|advise)\b|\b(?:is|be) (?:best|recommended|advisable)",
    r"\bi(?: can|'d| would|'ll| will|'m| am) (?:\w+ ){0,3}(?:help|assist|guide|explain|show)\b",
    r"\b(?:can|may|might|could|would|should|will) (?:\w+ly )?"
    r"(?:be (?:found|obtained|available|calculated|able to)|help|know)\b",
    r"\?\W*$|？$|\b(?:important to note|worth noting)\b",
    r"\b(?:general|common|potential|several|various) (?:\w+ )?"
    r"(?:factors|reasons|information|guidance|overview|idea|steps|advice)\b",
    r"\b(?:bitte|wenden sie|fragen sie|empfehle|helfen|veuillez|contacte[rz]|je vous \w+"
    r"|vous pouvez|por favor|recomiendo|sugiero|puedes? (?:consultar|contactar|preguntar))\b",
    r"ください|お勧め|请|請|建议|建議",
)
