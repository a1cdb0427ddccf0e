import pytest

from rag_eval_pipeline.models.languages import language_of
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.stages.suite.models import steady_language
from rag_eval_pipeline.store.folder import FolderStore

ENGLISH = [f"When does pool number {n} open in the morning?" for n in range(10)]
GERMAN = [f"Wann öffnet das Schwimmbad Nummer {n} am Morgen?" for n in range(10)]


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        (ENGLISH, "en"),
        (GERMAN[:1], "de"),
        (["¿Cuándo abre la piscina? A las siete."], "es"),
        (["पूल कब खुलता है? सात बजे"], "hi"),
        (["泳池几点开放？", "七点。"], "zh"),
        ([*GERMAN[:2], *ENGLISH], "en"),
        (["q1", "q2", "Who? Mara", "vitamin d", "tea?", "SSL_CERT_FILE"], "en"),
        ([f"question {n}" for n in range(200)], "en"),
        (["", "42"], "en"),
    ],
)
def test_the_language_is_that_of_most_texts_and_english_in_doubt(texts, language):
    assert language_of(texts) == language


def test_a_suite_keeps_its_language_until_few_cases_have_it(tmp_path):
    def named(german, english):
        cases = [Case(text, text) for text in (*GERMAN[:german], *ENGLISH[:english])]
        return steady_language(FolderStore(tmp_path), "support", cases)

    assert [named(6, 4), named(4, 6), named(1, 9), named(6, 4)] == ["de", "de", "en", "en"]
