"""With the local judge and its real model."""

import pytest

from rag_eval_pipeline.metrics.base import ScoringContext, Trial
from rag_eval_pipeline.metrics.local_judge.judge import Local, LocalOptions
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.progress import SILENT
from rag_eval_pipeline.records import Case, Citation, Reply, Source
from rag_eval_pipeline.store.folder import FolderStore

POOL, GYM = "The pool opens at seven.", "The gym has twelve treadmills."
SOURCES = (Source("pool", text=POOL), Source("gym", text=GYM))


@pytest.mark.parametrize(
    ("answer", "citations", "value", "unsupported"),
    [
        (f"{POOL}[1] {GYM} [gym] Dogs fly.", (), 1, []),
        (f"{POOL} [2] {GYM} [2]", (), 0.5, [POOL]),
        (f"{POOL} [ID:1][ID:0]", (), 1, []),
        (POOL, (Citation("pool"),), 1, []),
        (POOL, (Citation("gym", quote=POOL),), 0, [POOL]),
        (POOL, (), None, None),
        (f"{POOL} [7]", (), None, None),
    ],
)
def test_each_sentence_is_held_to_what_it_cites(tmp_path, answer, citations, value, unsupported):
    judge = Local(LocalOptions(), tmp_path, FolderStore(tmp_path), SILENT)
    trial = Trial(Case("c", "What is there?"), Reply(answer, None, SOURCES, citations))
    (found,) = make_metric("citation_support").measure([trial], ScoringContext(judge=lambda: judge))
    assert (found.value, found.detail.get("unsupported")) == (value, unsupported)
