import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rag_eval_pipeline.models.batching import side_by_side
from rag_eval_pipeline.models.bertscore import BertScorer
from rag_eval_pipeline.models.hub import pin
from rag_eval_pipeline.progress import SILENT

MINI = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def torch():
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield torch
    torch.set_num_threads(before)


@pytest.mark.parametrize(("batches", "each"), [(7, 4), (8, 2), (12, 2), (16, 1)])
def test_every_core_is_used_and_none_twice(torch, batches, each):
    together = threading.Barrier(4 // each, timeout=60)

    def work(batch):
        together.wait()
        return batch, torch.get_num_threads(), torch.is_inference_mode_enabled()

    with torch.inference_mode(), side_by_side(work, range(batches), "cpu") as results:
        assert list(results) == [(batch, each, True) for batch in range(batches)]


def test_a_failure_leaves_the_threads_as_they_were(torch):
    with (
        pytest.raises(ZeroDivisionError),
        side_by_side(lambda batch: 1 / batch, range(16), "cpu") as results,
    ):
        list(results)
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 4


def test_batches_side_by_side_score_as_the_bert_score_package_does(torch, monkeypatch):
    import bert_score

    monkeypatch.setattr("rag_eval_pipeline.models.batching._TOKEN_BUDGETS", {"cpu": 40})
    text = "a refund takes five working days once the parcel is back at our depot"
    words = text.split()
    pairs = [(" ".join(words[a:]), " ".join(words[:b])) for a in range(12) for b in (a + 1, 14)]
    scores = BertScorer(pin(MINI), 3, SILENT).score(pairs, lambda done: None)
    *_, expected = bert_score.score(*map(list, zip(*pairs, strict=True)), MINI, num_layers=3)
    assert [one.value for one in scores] == pytest.approx(expected.tolist(), abs=1e-5)
