import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval_pipeline.metrics.answer_text import plain_text, sentences_in
from rag_eval_pipeline.metrics.refusals import reads_as_refusal


@pytest.mark.parametrize(
    "answer",
    [
        "<think>Six or eight?</think>\n\nAt seven.",
        "Six or eight?\n</think>\nAt seven.",
        "<THINKING>Six?</THINKING>At <think>eight?</think>seven.",
        "<|channel|>analysis<|message|>Six?<|end|><|channel|>final<|message|>At seven.<|return|>",
        "<reasoning>Six?</reasoning><answer>At seven.</answer>",
        "At seven [1][2].",
        "At seven.[^1]",
        "At seven [1, 2] [doc3] [ID:0] ##1$$ [pool.md] [Source 2] (passages 1 and 2).",
        "At seven【4:0†source】.",
        "At seven [[1]](https://example.org/pool).",
        "At seven.²",
        "At seven [Data: Reports (2, 7)].",
        "At seven. Source: pool.md",
        "At seven.\r\n\r\n**Sources:**\r\n1. pool.md\r\n2. https://example.org\r\n\r\nThanks!",
        "## At **seven**.",
        "- At [seven](https://example.org).",
        "> At `seven`.",
        "Hello! At seven.",
        "Hi there, thanks for your question! At seven. Have a great day!",
        "Hello Anna,\n\nAt seven.\n\nBest regards",
        "Sure, At seven. Let me know if you have any other questions.",
        "Great question! I'd be happy to help. At seven. Is there anything else I can help with?",
        "Certainly! Here's the answer:\n\nAt seven.\n\nIf you need more, feel free to ask.",
        "Guten Tag! At seven. Ich hoffe, das hilft.",
        "您好！At seven.",
    ],
)
def test_what_is_not_the_answer_is_left_out(answer):
    assert plain_text(answer) == "At seven."


@pytest.mark.parametrize(
    "answer",
    [
        "Thank you",
        "Hello, Dolly!",
        "Thanks to the pump, it is warm.",
        "[1, 2]",
        "The range is [1, 5].",
        "In [2019] it was [sic] closed.",
        "2*3*4 is 24, and 5 m² is less.",
        "Call __init__ on snake_case_name.",
        "Length: 2,850 km\nSource: the Black Forest",
        "3. Mai",
        "-5",
        "Write <think> to open a block.",
    ],
)
def test_an_answer_that_only_looks_like_those_is_kept(answer):
    assert plain_text(answer) == answer


def test_a_marker_after_a_full_stop_belongs_to_the_sentence_before():
    found = sentences_in("It opens at seven.[1] It shuts at nine. [2][3]\n```\nx[4]\n```\nCome.")
    assert [(one.prose, [marker.place for marker in one.markers]) for one in found] == [
        ("It opens at seven.", [0]),
        ("It shuts at nine.", [1, 2]),
        ("Come.", []),
    ]


PIECES = [
    "<think>",
    "</think>",
    "[",
    "]",
    "1",
    "**",
    "`",
    "```",
    "\n",
    " ",
    ".",
    "Hello",
    "Sources:",
]
PIECES += ["I don't know", ", but ", "pool.md", "(", ")", "【", "】", '"', "|", "²", ","]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_can_be_read_and_closed_reasoning_changes_nothing(text):
    reasoned = f"<think>I don't know [9].</think>{text}"
    assert plain_text(reasoned) == plain_text(text)
    assert reads_as_refusal(reasoned) == reads_as_refusal(text)
    assert [one.prose for one in sentences_in(reasoned)] == [
        one.prose for one in sentences_in(text)
    ]
