import json
import zipfile

import pytest

from rag_eval_pipeline_tests.support.prerequisites import shared_data
from rag_eval_pipeline_tests.support.projects import json_lines


@pytest.mark.slow
def test_cutting_nfcorpus_documents_to_their_titles_fails_the_gate(project, repository):
    with zipfile.ZipFile(shared_data("nfcorpus/nfcorpus.zip")) as archive:
        archive.extractall(project.root)
    gates = [{"metric": "nDCG@10", "max_drop": 0.02}]
    # Assessing its 4,000 results takes minutes; `benchmarks.unlabelled` does that.
    suite = {"metrics": ["nDCG@10"], "gates": gates, "unlabelled": "count"}
    project.configure(corpus="nfcorpus", cases=None, **suite)
    repository.git("add", "nfcorpus", "rag-eval.yaml")
    whole = repository.commit()
    # BEIR publishes 0.325 for BM25.
    assert project.run().mean("nDCG@10") == pytest.approx(0.325, abs=0.01)

    lines = (project.root / "nfcorpus/corpus.jsonl").read_bytes().splitlines()
    titles = (row | {"title": "", "text": row["title"]} for row in map(json.loads, lines))
    repository.commit({"nfcorpus/corpus.jsonl": json_lines(titles)})
    cut = project.run()
    (gate,) = cut.suite["gates"]
    assert (cut.code, gate["verdict"], gate["against"], gate["cases"]) == (1, "fail", whole, 323)
    assert gate["value"] > 0.04
