"""Variants, and `compare` as a way to choose. Its gates are tested with the baselines."""

from pathlib import Path

import pytest

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.stages.suite.plan import plan_suites
from rag_eval_pipeline.store.attempts import finished_attempts
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline_tests.support.json_server import JsonServer
from rag_eval_pipeline_tests.support.pages import visible_text

# Each question has a word of its document's text, and every title is the same.
DOCUMENTS = [{"id": f"d{at}", "title": "Page", "text": f"All on thing{at}."} for at in range(12)]
CASES = [
    {
        "id": f"q{at}",
        "question": f"thing{at} thing{at} thing{(at + 1) % 12}?",
        "relevant": [f"d{at}", f"d{(at + 1) % 12}"],
    }
    for at in range(12)
]
VARIANTS = {"titles": {"fields": "title"}, "top-1": {"k": 1}, "tuned": {"k1": 1.2}}


@pytest.fixture
def sweep(project):
    project.write("corpus.jsonl", DOCUMENTS)
    project.write("cases.jsonl", CASES)
    return lambda **suite: project.configure(
        name="pages", **({"metrics": ["Recall@10", "Hit@10"], "variants": VARIANTS} | suite)
    )


def ranking(finished):
    (only,) = finished.json["rankings"].values()
    return only


def means(found, metric):
    return {name: side["mean"] for name, side in found["metrics"][metric]["sides"].items()}


def from_files(project, hits, **suite):
    """A suite for each name, whose file finds the documents of the first `hits` cases."""
    project.write("cases.jsonl", CASES)
    for name, count in hits.items():
        rows = [{"id": f"q{at}", "sources": [f"d{at}" if at < count else "x"]} for at in range(12)]
        project.write(f"{name}.jsonl", rows)
    common = {"cases": "cases.jsonl", "metrics": ["Hit@10"], **suite}
    suites = {name: common | {"target": {"type": "file", "path": f"{name}.jsonl"}} for name in hits}
    return project.configure({"suites": suites})


def test_a_sweep_is_one_command_with_one_table_and_one_page(sweep):
    finished = sweep(gates=[{"metric": "Recall@10", "min": 0.4}]).rag_eval("compare", "pages")
    found = ranking(finished)
    assert finished.code == 0, finished.stderr
    assert means(found, "Recall@10") == {
        "pages": 1,
        "pages-tuned": 1,
        "pages-top-1": 0.5,
        "pages-titles": 0,
    }
    assert (found["best"], found["tied"]) == ("pages", ["pages-tuned"])
    assert found["metrics"]["Hit@10"]["sides"]["pages-top-1"]["place"] == "tied"
    assert [name for name, side in found["sides"].items() if side["failed_gates"]] == [
        "pages-titles"
    ]
    assert found["sides"]["pages-top-1"]["settings"]["top_k"] == 1
    assert all(side["latency_ms"]["p50"] > 0 for side in found["sides"].values())
    for shown in (finished.stderr, visible_text(Path(found["page"]).read_bytes())):
        assert "pages has the best mean on Recall@10, but pages-tuned cannot be told" in shown
        assert "Behind it, beyond chance: pages-top-1 and pages-titles." in shown
        assert "0.7575 to 1.0000" in shown  # Wilson's interval for 12 of 12.


def test_variants_stay_out_of_a_run_unless_they_are_named(sweep):
    project = sweep(gates=[{"metric": "Recall@10", "min": 0.9}])
    finished = project.run()
    assert (finished.code, list(finished.json["suites"])) == (0, ["pages"])
    finished = project.run("--suite", "pages-top-1")
    assert (finished.code, finished.mean("Recall@10")) == (1, 0.5)


def test_an_edited_variant_is_asked_again_and_an_unchanged_one_is_not(sweep, repository):
    project = sweep()
    repository.git("add", "corpus.jsonl", "cases.jsonl")
    repository.commit()
    assert means(ranking(project.rag_eval("compare", "pages", "top-1")), "Recall@10") == {
        "pages": 1,
        "pages-top-1": 0.5,
    }
    sweep(variants={"top-1": {"k": 2}})
    assert means(ranking(project.rag_eval("compare", "pages")), "Recall@10")["pages-top-1"] == 1
    store, sha = FolderStore(project.store), repository.git("rev-parse", "HEAD")
    asked = {name: len(finished_attempts(store, name, sha)) for name in ("pages", "pages-top-1")}
    assert asked == {"pages": 1, "pages-top-1": 2}


def test_commits_are_ranked_each_with_its_own_settings_of_a_variant(sweep, repository):
    commits = []
    for changes in ({"fields": "title"}, {"fields": "text"}, {"fields": "title", "b": 0.1}):
        project = sweep(variants={"new": changes})
        repository.git("add", ".")
        commits.append(repository.commit())
    found = ranking(project.rag_eval("compare", *commits, "--suite", "pages-new"))
    assert (found["best"], found["tied"]) == (commits[1], [])


def test_without_gates_the_better_side_is_named_in_either_order(project):
    from_files(project, {"good": 12, "near": 10, "poor": 3}, gates=[])
    for sides in (("good", "poor"), ("poor", "good")):
        finished = project.rag_eval("compare", *sides)
        assert (finished.code, finished.json["verdict"]) == (0, "pass")
        assert "good is better on Hit@10." in finished.stderr and "Verdict" not in finished.stderr
    assert "but near cannot be told from it" in project.rag_eval("compare", "good", "near").stderr


def test_a_gate_that_fails_is_not_called_a_tie_and_each_order_has_its_page(project):
    from_files(project, {"good": 12, "near": 10}, gates=[{"metric": "Hit@10", "max_worse": 0}])
    failed, passed = (
        project.rag_eval("compare", *sides) for sides in (("good", "near"), ("near", "good"))
    )
    page, reverse = (
        visible_text(Path(ranking(run)["page"]).read_bytes()) for run in (failed, passed)
    )
    assert "Failed near fails 1 of 1 blocking gate against good." in page
    assert "2 of 12 cases got worse" in page and "q11 Hit@10 1.0000 → 0.0000" in page
    assert "cannot be told" not in page + failed.stderr
    assert "Passed good passes 1 of 1 blocking gate against near." in reverse


def test_a_winner_that_fails_a_gate_is_not_recommended_in_silence(project):
    from_files(project, {"a": 9, "b": 1, "c": 0}, gates=[{"metric": "Hit@10", "min": 0.9}])
    finished = project.rag_eval("compare", "c", "b", "a", "--html", "out/page.html")
    assert finished.code == 0
    page = visible_text((project.root / "out/page.html").read_bytes())
    assert "a is best on Hit@10. But a fails a gate." in page


def test_each_side_costs_what_its_own_prices_say(sweep):
    reply = {"sources": ["d0"], "usage": {"input_tokens": 1000, "output_tokens": 100}}
    prices = {"input_per_million": 2, "output_per_million": 10}
    mini = {"params": {"model": "mini"}, "cost": {"input_per_million": 1, "output_per_million": 0}}
    with JsonServer(lambda call: (200, reply)) as server:
        target, metrics = (
            {"type": "http", "url": server.url},
            ["Hit@10", {"name": "cost", **prices}],
        )
        project = sweep(target=target, metrics=metrics, variants={"mini": mini})
        finished = project.rag_eval("compare", "pages")
    found = ranking(finished)
    assert means(found, "cost") == pytest.approx({"pages": 0.003, "pages-mini": 0.001})
    assert means(found, "input_tokens") == {"pages": 1000, "pages-mini": 1000}
    assert "On cost, pages is behind pages-mini: 0.0030 against 0.0010." in finished.stderr


def test_checks_do_not_choose_the_winner(project):
    from_files(project, {"a": 12, "b": 2, "c": 1}, checks={"forbidden": ["d11"]})
    found = ranking(project.rag_eval("compare", "a", "b", "c"))
    assert (found["metric"], found["best"]) == ("Hit@10", "a")
    assert [name for name, side in found["sides"].items() if side["failed_gates"]] == ["a"]


def test_settings_stay_text_on_the_page(sweep):
    project = sweep(variants={"odd": {"query_prefix": "<img src=x>"}})
    finished = project.rag_eval("compare", "pages")
    page = Path(ranking(finished)["page"]).read_bytes()
    assert b"<img" not in page and "<img src=x>" in visible_text(page)
    assert "pages and pages-odd gave the same reply to every case" in finished.stderr


def test_a_variant_merges_into_the_target(sweep):
    target = {
        "type": "http",
        "url": "http://127.0.0.1:1/",
        "body": {"q": "{question}", "n": [1], "x": 1},
    }
    variants = {"deep": {"body": {"n": [2], "x": None}}, "floor": {"type": "reference"}}
    config = load_config(sweep(target=target, variants=variants).root)
    own, deep, floor = (plan.target for plan in plan_suites(config, variants=True))
    assert own.options.body == target["body"]
    assert deep.options.body == {"q": "{question}", "n": [2]}
    assert floor.type_name == "reference"


@pytest.mark.parametrize(
    ("variants", "arguments", "phrase"),
    [
        ({"a": {"chunksize": 5}}, ["pages"], "variants.a: unknown key 'chunksize'"),
        ({"a": {}}, ["pages"], "changes nothing"),
        ({"a": {"k": "5"}}, ["pages"], "whole number"),
        ({"a b": {"k": 5}}, ["pages"], "name a variant with letters"),
        ({"a": {"type": "file", "path": "x", "k": 5}}, ["pages"], "used whole"),
        ({}, ["pages"], "nothing to compare 'pages' with"),
        (VARIANTS, ["pages", "titles", "tunde"], "no suite or variant 'tunde'"),
        (VARIANTS, ["pages", "titles", "pages-titles"], "named twice"),
        (VARIANTS, ["pages", "--metric", "Recal@10"], "Did you mean 'Recall@10'"),
    ],
)
def test_mistakes_are_named_before_anything_is_asked(sweep, variants, arguments, phrase):
    project = sweep(variants=variants)
    project.rag_eval("compare", *arguments).refused(phrase)
    assert not (project.store / "attempts").exists()
