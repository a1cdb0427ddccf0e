import json
import os
import shutil
import subprocess
import sys

import pytest

from rag_eval_pipeline.errors import ConfigError, ModelError
from rag_eval_pipeline.metrics.base import ScoringContext
from rag_eval_pipeline.metrics.similarity import BertF1, BertF1Options, SentenceCosine
from rag_eval_pipeline.models import hub
from rag_eval_pipeline.models.bertscore import BertScorer, tuned_layers
from rag_eval_pipeline.models.hub import pin
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline_tests.support.prerequisites import PROJECT
from rag_eval_pipeline_tests.support.projects import Project
from rag_eval_pipeline_tests.support.similarity import CountingStore, measure, trial

MINI = "sentence-transformers/all-MiniLM-L6-v2"
PAIRS = [
    ("Refunds take five working days.", "The money is back within a week."),
    ("Paris", "The capital of France is Paris."),
    ("Paris", "Paris"),
    ("  Café in Zürich,\r\n€8 [SEP] a month ", "A coffee costs eight euros."),
    ("振り替え は 来週", "振り替え は 今週"),
    ("It goes on and on. " * 100, "It is long."),
]
TRIALS = [trial(*pair) for pair in PAIRS]
KINDS = pytest.mark.parametrize("kind", [BertF1, SentenceCosine])


def values(measurements):
    return [one.value for one in measurements]


@pytest.fixture
def tiny_bert(tmp_path):
    """A folder with a two-layer BERT of random weights."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "yes", "no"]
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = BertConfig(vocab_size=7, num_hidden_layers=2, max_position_embeddings=16, **sizes)
    BertModel(config).save_pretrained(tmp_path / "tiny")
    BertTokenizer({word: at for at, word in enumerate(words)}).save_pretrained(tmp_path / "tiny")
    return tmp_path / "tiny"


@pytest.mark.parametrize("options", [{}, {"model": MINI, "layers": 3}])
def test_bert_f1_equals_the_bert_score_package(options):
    import bert_score

    answers, references = map(list, zip(*PAIRS, strict=True))
    model = options.get("model", "bert-base-uncased")
    *_, expected = bert_score.score(
        answers, references, model_type=model, num_layers=options.get("layers"), batch_size=1
    )
    assert values(measure(BertF1, TRIALS, **options)) == pytest.approx(expected.tolist(), abs=1e-4)


def test_cosine_equals_sentence_transformers():
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(MINI)
    sides = [model.encode(list(side)) for side in zip(*PAIRS, strict=True)]
    expected = model.similarity_pairwise(*sides).tolist()
    assert values(measure(SentenceCosine, TRIALS)) == pytest.approx(expected, abs=1e-4)


@KINDS
def test_the_best_reference_counts_and_the_model_is_recorded(kind):
    context = ScoringContext()
    (found,) = measure(kind, [trial("a dog", "tax law", "", "A dog", "a cat")], context)
    assert (found.value, found.detail, found.note) == (1, {"reference": 2}, "")
    assert context.models["metric"]["model"] == kind.options_type().model
    assert len(context.models["metric"]["revision"]) == 40
    assert context.warnings == []


@KINDS
def test_text_that_the_model_cannot_read_is_flagged(kind):
    context = ScoringContext()
    unknown, truncated = measure(kind, TRIALS[-2:], context)
    assert unknown.note == "answer with many unknown tokens; reference with many unknown tokens"
    assert truncated.note == "answer truncated"
    (warning,) = context.warnings
    assert "4 texts, 1 truncated and 2 with many unknown tokens" in warning
    assert "multilingual model" in warning


@KINDS
def test_empty_answers_need_no_model(kind, tmp_path):
    trials = [trial(None, "a"), trial(" \n", "a"), trial("a", "a", abstained=True)]
    options = {"model": str(tmp_path / "absent")} | ({"layers": 1} if kind is BertF1 else {})
    assert values(measure(kind, trials, **options)) == [0, 0, 0]


@pytest.mark.parametrize(
    ("kind", "raw", "expected"),
    [(BertF1, -0.047, 0), (BertF1, 1.001, 1), (SentenceCosine, -0.3, -0.3)],
)
def test_values_are_clamped_to_the_metrics_range(kind, raw, expected):
    class Fixed(kind):
        def compare(self, pairs, context):
            return dict.fromkeys(pairs, (raw, ()))

    assert values(measure(Fixed, [trial("a", "b")])) == [expected]


def test_an_answer_of_invisible_characters_scores_nothing():
    assert values(measure(BertF1, [trial("\u200b", "Paris")])) == [0]


def test_only_changed_answers_are_scored_again(tmp_path, monkeypatch):
    scored = []
    score = BertScorer.score

    def spy(self, pairs, advance):
        scored.append(list(pairs))
        return score(self, pairs, advance)

    monkeypatch.setattr(BertScorer, "score", spy)
    store = CountingStore(tmp_path)
    before = measure(BertF1, TRIALS[:2], ScoringContext(store=store))
    loaded = dict(hub._loaded)
    after = measure(BertF1, TRIALS[:3], ScoringContext(store=store))
    assert after[:2] == before
    assert scored == [PAIRS[:2], PAIRS[2:3]]
    assert hub._loaded == loaded
    assert store.requests.total() == 6
    other_layer = measure(BertF1, TRIALS[:1], ScoringContext(store=store), layers=1)
    assert values(other_layer) != values(before[:1])


def test_unchanged_answers_need_neither_torch_nor_a_downloaded_model(tmp_path):
    context = ScoringContext(store=FolderStore(tmp_path / "store"))
    first = [measure(kind, TRIALS[3:5], context) for kind in (BertF1, SentenceCosine)]
    script = f"""
import json, pathlib, sys
from rag_eval_pipeline.metrics.similarity import BertF1, SentenceCosine
from rag_eval_pipeline_tests.support.similarity import *

context = ScoringContext(store=FolderStore(pathlib.Path(sys.argv[1])))
trials = [trial(*pair) for pair in {PAIRS[3:5]!a}]
found = [measure(kind, trials, context) for kind in (BertF1, SentenceCosine)]
heavy = {{"torch", "transformers", "sentence_transformers", "bert_score"}} & set(sys.modules)
print(json.dumps([ascii(found), context.warnings, sorted(heavy)]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "store"],
        env=os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub")},
        cwd=PROJECT,
        capture_output=True,
    )
    assert done.stderr == b""
    assert json.loads(done.stdout) == [ascii(first), context.warnings, []]
    assert not list((tmp_path / "hub").rglob("*.safetensors"))


def test_a_store_that_refuses_the_cache_costs_no_score(tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    context = ScoringContext(store=FolderStore(tmp_path))
    assert values(measure(SentenceCosine, [trial("yes", "yes")], context)) == [1]
    assert "score cache is not in use" in context.warnings[0]


@KINDS
def test_scores_of_one_model_do_not_stand_for_those_of_another(kind):
    def settings(**options):
        return kind("metric", kind.options_type(**options)).settings()

    usual = {"layers": 9} if kind is BertF1 else {}
    assert settings() == settings(model=kind.options_type().model, threshold=0.5) == usual
    assert usual != settings(model="bert-base-multilingual-cased")
    assert usual != settings(revision="v2")


def test_the_layer_table_is_bert_scores():
    from bert_score.utils import model2layers

    assert {name: tuned_layers(name) for name in model2layers} == model2layers
    assert tuned_layers("FacebookAI/roberta-large") == 17
    with pytest.raises(ConfigError, match="set `layers`"):
        BertF1("bert_f1", BertF1Options(model="someone/roberta-large")).check()


def test_a_model_in_a_folder_loads_quietly_and_is_cut_to_its_positions(tiny_bert, capfd):
    capfd.readouterr()
    (found,) = measure(BertF1, [trial("yes " * 14, "yes " * 30)], model=str(tiny_bert), layers=1)
    assert (found.value, found.note) == (1, "reference truncated")
    assert capfd.readouterr() == ("", "")


def test_more_layers_than_the_model_has(tiny_bert):
    with pytest.raises(ModelError, match="has 2 layers, not 3"):
        measure(BertF1, TRIALS, model=str(tiny_bert), layers=3)


def test_missing_weights_are_not_made_up(tiny_bert):
    config = json.loads((tiny_bert / "config.json").read_text())
    (tiny_bert / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(ModelError, match=r"no weights for 'encoder\.layer\.2"):
        measure(BertF1, TRIALS, model=str(tiny_bert), layers=3)


def test_damaged_weights_are_a_message(tiny_bert):
    (tiny_bert / "model.safetensors").write_bytes(b"half a download")
    with pytest.raises(ModelError, match=r"cannot be loaded .*its files are whole"):
        measure(SentenceCosine, TRIALS, model=str(tiny_bert))


def test_a_model_folder_is_relative_to_the_configuration(project, tiny_bert):
    # The current folder has another model of the same name.
    shutil.copytree(tiny_bert, project.root / "tiny")
    (project.root / "tiny/README.md").write_text("Another.")
    suite = Project(project.root / "eval")
    shutil.copytree(tiny_bert, suite.root / "tiny")
    suite.write("cases.jsonl", [{"id": "q", "question": "Tea?", "answers": ["yes"]}])
    suite.write("replies.jsonl", [{"id": "q", "answer": "yes"}])
    suite.configure(
        corpus=None,
        target={"type": "file", "path": "replies.jsonl"},
        metrics=[{"name": "sentence_bert_cosine", "model": "./tiny"}],
    )
    revision = pin(str(tiny_bert)).revision
    finished = project.run("--config", "eval/rag-eval.yaml")
    assert finished.mean("sentence_bert_cosine") == 1
    assert revision in json.dumps(finished.report())
    assert revision[:17] in project.rag_eval("doctor", "--config", "eval/rag-eval.yaml").stdout
