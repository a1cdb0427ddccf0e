"""The one table of what people and tools call each field.

A name is a noun, perhaps with a word that says whose it is: `expected_answer` and
`resposta_esperada` are labels, and `generated_answer` is what a system said. The patterns are
matched against a name's key, which has no case, accents or separators.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from rag_eval_pipeline.inputs.column_names import name_key, words_of
from rag_eval_pipeline.records import DEMANDS, LABELS

# `unanswerable` is `answerable` turned round, and `grades` runs parallel to the relevant ids.
FIELDS = (
    *("id", "question", *LABELS, "answerable", "unanswerable", "grades"),
    *("history", "filters", "tags", "metadata", "answer_origin"),
)
RETRIEVAL_LABELS = ("relevant", "relevant_chunks", "relevant_passages")
# The column that a workbook's rows get where several sheets are read as one table.
SHEET = "(sheet)"


def _any(words: str) -> str:
    return f"(?:{'|'.join(map(name_key, words.split()))})"


_QUESTION = _any("frage pregunta pergunta questão domanda vraag 问题 問題 提问 質問 질문 вопрос")
_ANSWER = _any(
    "answer antwort réponse respuesta resposta risposta antwoord 答案 回答 답변 정답 ответ"
)
_DOCUMENT = _any(
    "doc document source file filename filepath path url uri article paragraph dokument dokumente "
    "documento 文档 文書 문서 документ документы"
)
# These words for "source" may name a document, or say where the question came from.
ORIGIN = re.compile(_any("quelle quellen fuente fonte 出处 来源 出典 출처 источник") + "s?")
_PASSAGE = _any("context passage snippet excerpt contexto contexte kontext trecho 上下文 контекст")
# Words that make a label of the noun after them, and of the noun before them.
_GOLD = _any(
    "expected gold golden groundtruth gt correct reference ref target true ideal erwartete "
    "richtige korrekte muster soll referenz verwachte 参考 标准 標準 正确 期望 预期 期待 正解 模範 "
    "想定 예상 모범 эталонный правильный ожидаемый"
)
_GOLD_AFTER = _any(
    "expected gold gt groundtruth esperada esperado correta correcta dereferencia ideal attendue "
    "attendu deréférence attesa corretta relevante pertinent rilevanti"
)
_RELEVANT = f"(?:{_GOLD}|{_any('relevant relevante positive supporting 相关 関連 релевантные')})"
_SYSTEM = _any(
    "generated actual predicted pred model llm system rag bot chatbot ai assistant agent app "
    "generierte 模型 实际 生成 系统"
)
_BANNED = _any("forbidden banned prohibited disallowed blocked")
_WORDS = "(?:keyword|term|word|string|substring|phrase)s?"
_HOLD = "(?:contain|include|mention)s?"
_ID = "(?:id|name)?s?"


def _label(before: str, noun: str) -> str:
    return f"{before}{noun}|{noun}{_GOLD_AFTER}s?"


# Names that can mean nothing else.
_CLEAR = {
    "id": "(?:case|query|question|q|test|testcase|example|sample|qa)?id",
    "question": f"{_QUESTION}|questions|queries|(?:question|query)(?:text)?|querystr|searchquery"
    "|user(?:input|query|question)|testquestion",
    "answers": "answers|answertext|groundtruth(?:s|text)?|truth|ideal|goldstandard|generationgt"
    f"|accept(?:able|ed)answers|{name_key('正解')}|gabarito|"
    + _label(_GOLD, f"(?:{_ANSWER}|answertext|response|output)s?"),
    "relevant": "relevant|qrels|judge?ments|expectedretrievedcontext|retrievalgt|"
    f"{_RELEVANT}(?:context|passage)ids?|(?:expected|relevant|gold|golden|groundtruth|correct"
    "|positive)ids?|"
    + _label(_RELEVANT, f"(?:(?:source)?{_DOCUMENT}|{ORIGIN.pattern}|citation){_ID}"),
    "relevant_chunks": _label(_RELEVANT, "(?:chunk|chunkid|nodeid)s?"),
    "relevant_passages": f"positivectxs|relevanttexts?|{_label(_RELEVANT, f'{_PASSAGE}s?')}",
    "required_evidence": "(?:required|expected|gold)evidence"
    "|(?:evidence|required)(?:phrase|quote)s",
    "answerable": "(?:is)?answerable|hasanswer|shouldanswer",
    "unanswerable": "(?:is)?(?:unanswerable|impossible)|(?:expect)?noanswer|mustrefuse"
    "|should(?:refuse|abstain)|expect(?:ed)?refusal|expectabstain",
    "history": "(?:chat|conversation)?history|previousturns",
    "filters": "(?:metadata)?filters?",
    "tags": "tags?",
    "metadata": "metadata",
    "answer_origin": "answerorigin",
    "must_contain": f"(?:required|expected|mustinclude|musthave){_WORDS}|answercontains"
    f"|(?:(?:answer)?(?:must|should)|expect(?:ed)?(?:answer)?){_HOLD}",
    "must_not_contain": f"notcontains|mustexclude|(?:{_BANNED}|excluded|unexpected){_WORDS}"
    f"|{_BANNED}(?:text|content)s?|(?:answer|expected)?(?:must|should)not(?:{_HOLD}|says?)",
    "must_match": "(?:must|should)matchs?|(?:expected|required)(?:regex|pattern)s?",
    "must_not_match": f"(?:must|should)notmatchs?|{_BANNED}(?:regex|pattern)s?",
    "forbidden": "forbidden|mustnot(?:retrieve|return|cite)|shouldnotretrieve"
    f"|{_BANNED}(?:(?:doc|document|source|file|chunk)(?:id)?|id)s?",
    "must_call": "(?:must|should)call(?:tools?)?",
    "must_not_call": f"(?:must|should)notcall(?:tools?)?|{_BANNED}tools?",
    "max_steps": "max(?:steps|toolcalls)",
    "json_schema": "(?:(?:expected|answer|output|response)(?:json)?|json)schemas?",
    "assertions": "assertchecks",
    "rubric": "(?:assert|grading|llm)?rubrics?",
}
# A check that has no spellings above goes by its own name.
_CLEAR |= {field: name_key(field) for field in DEMANDS if field not in _CLEAR}
# Names that are read only where no clear name claims the field.
_VAGUE = {
    "id": "uid|uuid|requestid",
    "question": "input|prompt|request|q|instruction|messages|turns",
    "answers": f"{_ANSWER}|a|(?:assert)?references?|expected|targets?|gold|output(?:text)?"
    "|completion",
    "relevant": f"docno|corpusid|passageid|contextids?|{ORIGIN.pattern}"
    f"|(?:source)?{_DOCUMENT}{_ID}",
    "relevant_chunks": "(?:source)?(?:chunk|node)ids?|sourcechunks?",
    "relevant_passages": "(?:source)?(?:context|passage)s?|sourcetext",
    "required_evidence": "evidence",
    "grades": "(?:relevance)?(?:grade|score)s?|relevances?|rel|(?:relevance)?label|isrelevant",
    "history": "conversation",
    "answerable": "answerability",
}
# Words that suggest a label in an unknown name: by themselves, and beside a word such as `gold`.
_HINTS = {
    "unanswerable": ("unanswerable|refusal|abstain|(?:is)?outof(?:scope|domain)", "refused?"),
    "answerable": ("answerable|(?:is)?in(?:scope|corpus)", "answerable"),
    # Chinese and Japanese put no separator before the noun.
    "answers": (f"[^a-z]*{_ANSWER}s?|solutions?", "(?:response|reply|output)s?"),
    "required_evidence": (_any("evidence 证据 根拠 근거"), "quotes?"),
    "relevant_chunks": ("chunks?", "nodes?"),
    "relevant_passages": ("passages?", f"{_PASSAGE}s?|texts?"),
    "relevant": ("citations?|links|urls", f"(?:{_DOCUMENT}|title|id)s?"),
}
# Where the layouts of Bedrock, HotpotQA, MuSiQue, MTRAG, MultiHop-RAG and KILT keep a field.
PATHS = {
    "conversationTurns[-1].prompt.content[0].text": "question",
    "conversationTurns[:-1].prompt.content[0].text": "history",
    "conversationTurns[-1].referenceResponses[*].content[*].text": "answers",
    "conversationTurns[-1].referenceContexts[*].content[*].text": "relevant_passages",
    "supporting_facts[:][0]": "relevant",
    "supporting_facts.title": "relevant",
    "paragraphs[?@.is_supporting].title": "relevant",
    "contexts.document_id": "relevant",
    "evidence_list.fact": "relevant_passages",
    "output[*].answer": "answers",
    "output[*].provenance[*].wikipedia_id": "relevant",
}
# Mappings whose keys are columns in their own right.
WRAPPERS = re.compile(
    "vars|(?:in|out)puts?|expected(?:output)?|expectations|groundtruth|gold|labels|reference"
    "|request|source|evalsample|data|query|question|checks"
)
# The columns of a table that has a row for each judged document.
_JUDGED = re.compile("(?:doc|document|corpus|chunk|passage|relevantdoc)id|docno")

# What a system said and found, under names that say so.
_SYSTEM_ANSWER = re.compile(
    f"{_SYSTEM}(?:{_ANSWER}|response|output)s?|{_ANSWER}(?:gerada|generada|generee)|generatedtext"
    "|response|predictions?"
)
_RETRIEVED = re.compile(
    "(?:retrieved|returned|retrieval|actual|predicted|rag|llm)"
    "(?:context|passage|chunk|node|text|doc|document|source|file|result)s?(?:id)?s?"
    "|retrieved(?:ids?)?|searchresults"
)
# Under these names a file holds a system's reply as often as a label.
SAID_OR_MEANT = re.compile(f"{_ANSWER}|output(?:text)?|completion")
FOUND_OR_MEANT = re.compile(
    "(?:source)?(?:context|passage|chunk|node)s?(?:id)?s?|.*(?:source|document|doc|id)s"
)
# Columns that only a run of a system leaves behind.
OF_A_RUN = re.compile(r"rank|latency\w*|responsetime\w*|faithfulness|answerrelevancy")

# Further keys of a log or a traced call, each list with the likeliest first.
LOGGED_QUESTION = (
    *("usermessage", "searchterm", "searchterms", "searchtext", "searchkeyword", "utterance"),
    *("q", "input", "inputs", "messages", "userprompt", "prompt", "message", "request", "body"),
    *("kwargs", "args", "search", "keyword", "keywords", "term", "text", "content"),
)
LOGGED_ANSWER = (
    *("answer", "reply", "result", "output", "outputs", "outputtext", "completion"),
    *("messages", "choices", "generations", "message", "content"),
)
LOGGED_SOURCES = (
    *("sources", "sourcedocuments", "sourcenodes", "sourceids", "documents", "documentids"),
    *("docids", "docs", "results", "contexts", "context", "citations", "source", "output"),
)
LOGGED_COUNTS = ("count", "frequency", "freq", "times", "searches", "totalsearches", "occurrences")

# The keys within one source, document or label, each list with the likeliest first.
DOCUMENT_IDS = ("documentid", "docid")
ADDRESSES = (
    *("source", "filepath", "path", "filename", "sourcefile", "file", "documentname", "docname"),
    *("sourcename", "documentkeyword", "docuri", "url", "uri", "sourceurl", "link"),
    *("document", "doc"),
)
DOCUMENT_KEYS = (*DOCUMENT_IDS, "id", "corpusid", "sourceid", *ADDRESSES)
CHUNK_KEYS = ("chunkid", "segmentid", "nodeid", "id")
TEXT_KEYS = (
    *("text", "pagecontent", "content", "passage", "passagetext", "chunktext", "excerpt"),
    *("snippet", "quote", "evidencetext"),
)
SCORE_KEYS = ("score", "relevancescore", "similarity", "relevance", "rerankscore")
# What marks a document or a passage as relevant or not.
MARK_KEYS = (
    *("grade", "relevance", "relevant", "label", "isrelevant", "isselected", "issupporting"),
)
GRADE_KEYS = ("grade", "relevance", "rel", "score", "rating", "relevancescore", *MARK_KEYS)
# For each field of a document, groups of names. The first group that a row has decides, and two
# names of one group are ambiguous.
CORPUS_COLUMNS = {
    "id": (
        "id",
        "docid documentid docno corpusid",
        "passageid pid chunkid uid uuid",
        "path filepath filename file url source",
    ),
    "text": ("text content contents body pagecontent", "passage document context abstract"),
    "title": ("title", "heading headline"),
    "metadata": ("metadata meta",),
}
# The keys of a topic, which is the question that goes with TREC or BEIR judgments.
TOPIC_IDS = ("id", "queryid", "qid", "topicid", "number", "num", "topic")
TOPIC_TEXTS = ("text", "query", "querytext", "title", "question", "desc", "description")
# Where replies usually tell what they used. Only a file of replies has to tell the latency.
USAGE_PATHS = {
    "input_tokens": (
        *("usage.input_tokens", "usage.prompt_tokens", "input_tokens", "prompt_tokens"),
        *("usage_metadata.input_tokens", "usage_metadata.prompt_token_count", "prompt_eval_count"),
    ),
    "output_tokens": (
        *("usage.output_tokens", "usage.completion_tokens", "output_tokens", "completion_tokens"),
        *("usage_metadata.output_tokens", "usage_metadata.candidates_token_count", "eval_count"),
    ),
    "cost": ("usage.cost", "usage.total_cost", "cost", "cost_usd", "total_cost"),
    "reasoning": ("reasoning", "reasoning_content", "thinking", "message.thinking"),
    "latency_ms": ("latency_ms", "response_time_ms", "duration_ms"),
}

_MEANINGS = re.compile(
    "|".join(
        f"(?P<{kind}_{field}>{pattern})"
        for kind, table in (("clear", _CLEAR), ("vague", _VAGUE))
        for field, pattern in table.items()
    )
)


class Meaning(NamedTuple):
    """What a column's name says. A name that is not `clear` may also mean something else."""

    field: str
    clear: bool
    # The name that was recognised, less any wrapper or number.
    key: str


def meaning_of_key(key: str) -> Meaning | None:
    found = _MEANINGS.fullmatch(key)
    kind, _, field = str(found and found.lastgroup).partition("_")
    return Meaning(field, kind == "clear", key) if found else None


@lru_cache(maxsize=4096)
def meaning_of(column: str, own_text: bool = True) -> Meaning | None:
    """With `own_text`, a wrapper's text, such as `query.content`, means what the wrapper does."""
    if column in PATHS:
        return Meaning(PATHS[column], False, name_key(re.split(r"[.\[]", column)[0]))
    if column == SHEET or filter_name(column):
        return Meaning("tags" if column == SHEET else "filters", True, name_key(column))
    if column.startswith("__"):  # promptfoo's own columns
        return None
    # `Question *`, `Sources (comma separated)`, `answer 2`, `vars.question`
    bare = name_key(re.sub(r"[(（](?!s\)).*[)）]", "", column))
    if found := meaning_of_key(name_key(column)) or meaning_of_key(bare):
        return found
    numbered = meaning_of_key(bare.rstrip("0123456789"))
    if numbered and numbered.field in (*LABELS, "tags") and len(numbered.key) > 1:
        return numbered
    wrapper, dot, inner = column.partition(".")
    if dot and WRAPPERS.fullmatch(name_key(wrapper)) and name_key(inner) != "id":
        return meaning_of(wrapper if own_text and inner in ("content", "text") else inner)
    return None


def field_of(name: str) -> str | None:
    """The field of a case that a column of this name holds, if the name is known."""
    meaning = meaning_of(name)
    return name if name in FIELDS else meaning.field if meaning else None


def likely_field(column: str) -> str | None:
    """The label that an unknown name suggests, as `final_answer` and `gold_pdf_doc` do."""
    words = words_of(column)
    is_gold = any(re.fullmatch(_RELEVANT, word) for word in [*words, "".join(words[:2])])
    for field, (by_itself, if_gold) in _HINTS.items():
        hint = f"{by_itself}|{if_gold}" if is_gold else by_itself
        if any(re.fullmatch(hint, word) for word in (*words, name_key(column))):
            return field
    return None


def filter_name(column: str) -> str | None:
    """The filter that a column such as `doctype` or `filter.year` sets."""
    if prefixed := re.fullmatch(r"filters?[._:](.+)", column, re.IGNORECASE):
        return prefixed[1]
    return "doctype" if name_key(column.rpartition(".")[2]) == "doctype" else None


def is_question(column: str) -> bool:
    return field_of(column) == "question"


def is_plain_label(column: str) -> bool:
    """Whether only a case would have the column. A document, too, has a `source` or a `url`."""
    meaning = meaning_of(column)
    return bool(meaning and meaning.field in LABELS and (meaning.clear or meaning.key == "answer"))


def is_judged(column: str) -> bool:
    """Whether the column holds the one document that a row of judgments is about."""
    return bool(_JUDGED.fullmatch(name_key(column)))


def has_row_for_each_result(columns: Iterable[str]) -> bool:
    """Whether a table with these columns has a row for each result of a question."""
    keys = [name_key(column).removeprefix("retrieved") for column in columns]
    return any(is_judged(key) or key in ("rank", "passage", "chunk") for key in keys)


def is_answer(column: str) -> bool:
    """Whether the name says that this is a system's answer, as `generated_answer` does."""
    return is_of_a_system(_SYSTEM_ANSWER, column)


def is_retrieved(column: str) -> bool:
    """Whether the name says that this is what a system found, as `retrieved_contexts` does."""
    return is_of_a_system(_RETRIEVED, column)


def is_of_a_system(names: re.Pattern[str], column: str) -> bool:
    """Whether the column has one of the names. `expected.response` is a label all the same."""
    is_label = re.match(r"(expect|gold|ground|label|reference).*\.", column, re.IGNORECASE)
    own = () if is_label else (column, column.rpartition(".")[2])
    return any(names.fullmatch(name_key(name)) for name in own)


def is_demand(column: str) -> bool:
    """Whether the name says that something must hold of a reply."""
    demand = f"must|should|assert(?:s|ions?)?|checks|regex|contains|never|{_BANNED}"
    words = words_of(column)
    is_listed = any(re.fullmatch(f"{demand}|(?:black|deny|block)list", word) for word in words)
    return is_listed or field_of(column) in DEMANDS
