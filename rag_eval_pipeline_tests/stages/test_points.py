"""Points and languages in a whole run. The texts are model-written."""

from rag_eval_pipeline_tests.support.language_models import scripted

FILE = {"type": "file", "path": "replies.jsonl"}
HOURS, TOWELS, LOCKERS = "It opens at 7.", "Towels are lent at the desk.", "Lockers take a coin."
REFERENCES = {
    "hours": f"{HOURS} {TOWELS}",
    "kit": f"{TOWELS} {LOCKERS}",
    "all": f"{LOCKERS} {HOURS}",
}
CASES = [
    {"id": id_, "question": f"Tell me about the pool ({id_})", "answers": [text]}
    for id_, text in REFERENCES.items()
]


def reply(project, **answers):
    project.write("replies.jsonl", [{"id": id_, "answer": text} for id_, text in answers.items()])


def test_every_report_names_the_points_that_a_commit_lost_gained_or_contradicts(
    project, repository
):
    project.write("cases.jsonl", CASES)
    project.configure(corpus=None, target=FILE, metrics=["answer_coverage"])
    reply(project, **REFERENCES | {"all": LOCKERS})
    repository.commit()
    project.run()
    reply(project, **REFERENCES | {"hours": f"It opens at 9. {TOWELS}", "kit": TOWELS})
    repository.commit()
    run = project.run()
    assert [(one["case"], one["change"], one["point"]) for one in run.suite["points"]] == [
        ("hours", "contradicted", HOURS),
        ("kit", "lost", LOCKERS),
        ("all", "gained", HOURS),
    ]
    assert f"'kit' lost the point “{LOCKERS}”" in run.stderr
    assert f"| kit | lost | {LOCKERS} | {TOWELS} {LOCKERS} | {TOWELS} |" in run.report("report.md")
    assert f'["lost","{LOCKERS}"]' in run.report("report.html")


def test_coverage_calls_a_language_model_only_where_the_suite_names_the_metric(project):
    project.write("cases.jsonl", CASES)
    reply(project, **REFERENCES)
    model = scripted({"error": "No call is expected."})
    project.configure({"llm": model}, corpus=None, target=FILE)
    assert project.run("--dry-run").suite["judge_calls"] == 3
    metrics = ["answer_coverage", "answer_correctness"]
    project.configure({"llm": model}, corpus=None, target=FILE, metrics=metrics)
    # One call for each reference, and one for each answer.
    assert project.run("--dry-run").suite["judge_calls"] == 6


def test_german_cases_get_german_figures_and_multilingual_models_with_no_setting(project):
    asked = {
        "a": "Wie hoch ist die Gebühr für den Antrag?",
        "b": "Wie viel kostet die Jahreskarte?",
    }
    cases = [
        {"id": id_, "question": text, "answers": ["1.500 Euro"]} for id_, text in asked.items()
    ]
    project.write("cases.jsonl", cases)
    reply(project, a="Sie beträgt 1500,00 Euro.", b="Sie kostet 1,50 Euro.")
    metrics = ["answer_correctness", "sentence_bert_cosine"]
    run = project.configure(corpus=None, target=FILE, metrics=metrics).run()
    scores = [case["scores"]["answer_correctness"]["value"] for case in run.report()["cases"]]
    assert scores == [1, 0]
    assert all("multilingual" in run.suite["models"][name]["model"] for name in metrics)
