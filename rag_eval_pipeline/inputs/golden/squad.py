"""SQuAD's JSON, which holds both a corpus and its questions."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rag_eval_pipeline.inputs.formats.json_files import listed_rows
from rag_eval_pipeline.inputs.formats.rows import Row
from rag_eval_pipeline.inputs.names import is_question
from rag_eval_pipeline.inputs.problems import Problems


def is_squad(tree: Any) -> bool:
    articles = _articles(tree)
    return bool(articles) and all(
        isinstance(article, dict)
        and isinstance(article.get("paragraphs"), list)
        and not any(map(is_question, article))
        for article in articles
    )


def _articles(tree: Any) -> list[Any]:
    found = tree.get("data") if isinstance(tree, dict) else tree
    return found if isinstance(found, list) else []


def _paragraphs(tree: Any, path: Path, problems: Problems) -> Iterator[tuple[str, str, Row]]:
    """Each paragraph with its id, which is its article's title, `#` and its number from 0."""
    seen: Counter[str] = Counter()
    for article in _articles(tree):
        title = str(article.get("title") or "")
        for row in listed_rows(article["paragraphs"], path, problems):
            yield f"{title}#{seen[title]}", title, row
            seen[title] += 1


def paragraph_rows(tree: Any, path: Path, problems: Problems) -> Iterator[Row]:
    for name, title, row in _paragraphs(tree, path, problems):
        yield Row(row.place, {"id": name, "title": title, "text": row.values.get("context")})


def question_rows(tree: Any, path: Path, problems: Problems) -> Iterator[Row]:
    for name, _, paragraph in _paragraphs(tree, path, problems):
        questions = paragraph.values.get("qas") or []
        for row in listed_rows(
            questions if isinstance(questions, list) else [questions], path, problems
        ):
            yield Row(row.place, {**row.values, "paragraph_id": name})
