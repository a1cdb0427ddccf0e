import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.records import Request, Turn
from rag_eval_pipeline.stages.suite.plan import plan_targets
from rag_eval_pipeline.targets.templates import Filling

PIECES = ["{question}", "{k}", "{port}", "${HOME}", '"', "\\1", "{{", "}", "\n", "é"]


@settings(derandomize=True, database=None, max_examples=60)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
def test_a_question_stays_text(question):
    filling = Filling(Request("", question), 3, lambda text: text.replace("{port}", "80"))
    template = {"whole": "{question}", "within": ["{port} {{ question }} {k}"], "k": "{k}"}
    assert filling.data(template) == {"whole": question, "within": [f"80 {question} 3"], "k": 3}


def test_what_a_case_lacks_is_left_out_and_lists_are_spliced():
    system = {"role": "system", "content": "Be {brief}."}
    template = {"m": [system, "{messages}"], "where": {"type": "{filters.type}"}, "none": None}
    asked = {"role": "user", "content": "q"}
    assert Filling(Request("", "q"), 1).data(template) == {"m": [system, asked], "none": None}
    follow_up = Request("", "q", (Turn("before", "then"),), {"type": 0})
    earlier = [{"role": "user", "content": "before"}, {"role": "assistant", "content": "then"}]
    assert Filling(follow_up, 1).data(template) == {
        "m": [system, *earlier, asked],
        "where": {"type": 0},
        "none": None,
    }


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"body": {"q": "Say {questoin}"}}, "Did you mean 'question'"),
        ({"body": {"q": "{question}", "n": "{top_k}"}}, "no placeholder {top_k}"),
        ({"body": {"q": {"question": None}}}, 'write "{question}"'),
        ({"body": {"q": "fixed"}}, "never sends the question"),
        ({"url": "127.0.0.1:8000"}, "http://"),
        ({"url": "http://{question}/"}, "cannot choose the host"),
        ({"url": "http://me:hunter22@127.0.0.1/"}, "no user or password"),
        ({"url": "http://127.0.0.1/?key=hunter22"}, "looks like a credential"),
        ({"headers": {"Authorization": "Bearer hunter22"}}, "looks like a credential"),
        ({"headers": {"X-API-Key": "hunter22"}}, "looks like a credential"),
        ({"body": {"q": "{question}", "a": {"apiKey": "hunter22"}}}, "looks like a credential"),
        ({"token_env": "sk-hunter22"}, "not its value"),
        ({"reply": {"answer": "a[["}}, "JSON path"),
        ({"reply": {"anwser": "a"}}, "Did you mean 'answer'"),
        ({"preset": "opnai"}, "Did you mean 'openai'"),
        ({"concurency": 2}, "Did you mean 'concurrency'"),
        ({"ignore": ["tags"]}, "history, filters"),
    ],
)
def test_bad_options_are_refused_without_repeating_a_secret(options, phrase):
    with pytest.raises(ConfigError) as refused:
        plan_targets({"type": "http", "url": "http://127.0.0.1/"} | options, "target")
    assert phrase in str(refused.value)
    assert "hunter22" not in str(refused.value)
    assert "function-after" not in str(refused.value)
