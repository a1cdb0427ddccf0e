import pytest

from rag_eval_pipeline.config import bundled_config_path, load_config
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.stages.suite.plan import plan_suites

SUITE = "suites:\n  a:\n    corpus: c.jsonl\n    target: {type: reference}\n"


def plans(tmp_path, text, encoding="utf-8"):
    (tmp_path / "rag-eval.yaml").write_text(text, encoding)
    return plan_suites(load_config(tmp_path / "rag-eval.yaml"))


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (SUITE + "stroe: x", "unknown key 'stroe'. Did you mean 'store'?"),
        (SUITE + "    min_grad: 2", "suites.a: unknown key 'min_grad'. Did you mean 'min_grade'?"),
        (SUITE.replace("reference", "reference, retreiver: bm25"), "Did you mean 'retriever'?"),
        (SUITE.replace("reference", "refrence"), "Did you mean 'reference'?"),
        (SUITE + "    metrics: [ndgc@10]", "Did you mean 'nDCG'?"),
        (SUITE + "    metrics: [Hit]", "Hit@10"),
        (SUITE + "    metrics: [Recall@0]", "cut-off of 1 or more"),
        (SUITE + "    metrics: [token_f1@3]", "takes no cut-off"),
        (SUITE + "    gates: [{metric: MRR}]", "a gate needs"),
        (SUITE + "    gates: [{metric: MRR, min: 0.9, max: 0.1}]", "could never pass"),
        (SUITE + "    gates: [{metric: MRR, min: true}]", "give a number"),
        (SUITE + "    gates: [{metric: MRR, min: 0.5, max_drop: }]", "max_drop: give a number"),
        (SUITE + "    gates: [{metric: MRR, min: nan}]", "finite"),
        (SUITE + "    gates: [{metric: MRR, min: 1}, {metric: mrr, min: 1}]", "two gates"),
        (SUITE + "    gates: []\n    gates: []", "line 6: the key 'gates' is given twice"),
        (SUITE.replace("  a:", "  a/b:"), "letters, digits"),
        (SUITE.replace(" a:", " a-b:") + SUITE[8:].replace(" a:", " a_b:"), "Rename one"),
        (SUITE.replace("corpus", "cases"), "nothing to search"),
        (SUITE + "    max_errors: 0.02", "a share below 100% such as 2%"),
        ("store:\xa0x\n" + SUITE, "no-break space"),
        ("suites: [", "not valid YAML"),
        ("", "should be a mapping"),
    ],
)
def test_mistakes_are_named(tmp_path, text, phrase):
    with pytest.raises(ConfigError) as raised:
        plans(tmp_path, text)
    assert phrase in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_ids_stay_as_typed_however_the_file_is_saved(tmp_path, encoding):
    (plan,) = plans(tmp_path, SUITE + "    case_ids: [007, no, 1e5, 12, 2026-07-12, é]", encoding)
    assert plan.config.case_ids == ["007", "no", "1e5", "12", "2026-07-12", "é"]


def test_another_code_page_is_not_garbled(tmp_path):
    (plan,) = plans(tmp_path, SUITE + "    case_ids: [возврат]", "cp1251")
    assert list(plan.config.case_ids) == ["возврат"]


def test_metric_names_are_read_in_any_case_and_gates_bring_their_metric(tmp_path):
    (plan,) = plans(tmp_path, SUITE + "    metrics: [NDCG@10]\n    gates: [{metric: mrr, min: .5}]")
    assert list(plan.metrics) == ["nDCG@10", "MRR"]


def test_the_flag_wins_over_the_variable_and_that_over_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundled = load_config()
    assert (bundled.path, bundled.home) == (bundled_config_path(), tmp_path)
    for name in ("rag-eval.yaml", "variable.yaml", "flag.yaml"):
        (tmp_path / name).write_text(SUITE)
    assert load_config().path.name == "rag-eval.yaml"
    monkeypatch.setenv("RAG_EVAL_CONFIG", "variable.yaml")
    assert load_config().path.name == "variable.yaml"
    assert load_config("flag.yaml").path.name == "flag.yaml"


def test_every_shipped_configuration_is_valid():
    paths = list(bundled_config_path().parent.glob("*.yaml"))
    assert len(paths) >= 3
    assert all(plan_suites(load_config(path)) for path in paths)


def test_names_are_read_as_in_a_golden_set(tmp_path):
    gate = "    gates: [{metric: MRR, min: 0.50, tag: 2.10}]"
    (plan,) = plans(tmp_path, f"{SUITE}    case_ids: [1.10, 1.1, e\u0301]\n{gate}")
    assert plan.config.case_ids == ["1.10", "1.1", "\u00e9"]
    assert (plan.config.gates[0].tag, plan.config.gates[0].min) == ("2.10", 0.5)


def test_a_subfolder_finds_its_repositorys_configuration_and_no_outer_one(tmp_path, monkeypatch):
    inner = tmp_path / "repository" / "docs"
    inner.mkdir(parents=True)
    (inner.parent / ".git").mkdir()
    (tmp_path / "rag-eval.yaml").write_text(SUITE)
    monkeypatch.chdir(inner)
    assert load_config().path == bundled_config_path()
    (inner.parent / "rag-eval.yaml").write_text(SUITE)
    assert load_config().home == inner.parent
