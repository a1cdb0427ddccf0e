"""The answers that people marked in a review, as rows for `rag-eval calibrate`."""

from rag_eval_pipeline.commands.labelled_answers import LabelledAnswer
from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.label_file import read_labels, wording_of
from rag_eval_pipeline.stages.pipeline import Pipeline
from rag_eval_pipeline.stages.suite.reviewed import label_path

_HARD_ONES = (
    "A review shows doubtful answers first, so the judge may look worse here than it is. Reports "
    "give its agreement on the random sample alone."
)


def marked_answers(suite: Pipeline) -> tuple[list[LabelledAnswer], list[str]]:
    """Those of any commit that still count and have a reference in the golden set; and warnings."""
    path = label_path(suite.workspace.config, suite.plan)
    texts = {(label.asked, label.text): label.answer for label in read_labels(path) if label.answer}
    rows = [
        LabelledAnswer(f"case '{case.id}'", case.question, case.answers, answer, correct)
        for case in suite.scorer().suite.cases
        for text, correct in case.reviewed_answers.items()
        if case.answers and (answer := texts.get((wording_of(case), text)))
    ]
    if not rows:
        raise InputError(
            f"{path} holds no answer that a person has marked.",
            "Mark some with rag-eval review, or give a FILE of labelled answers.",
        )
    return rows, [_HARD_ONES]
