"""A line on what each family of metrics, each metric and each cause of failure means."""

from rag_eval_pipeline.metrics.base import Family

FAMILIES: dict[Family, tuple[str, str]] = {
    "retrieval": ("Retrieval", "Whether the labelled documents came back. Scored without a model."),
    "assessed": ("Assessed", "A model's opinion of what came back. It needs no label."),
    "grounding": ("Grounding", "Whether evidence, citations and refusals hold up."),
    "similarity": ("Similarity", "How alike answer and reference read. Alike is not correct."),
    "judged": ("Judged", "A model's opinion, as good as its agreement with people."),
    "speed": ("Speed", "As the caller saw it, so it moves with the machine and its load."),
    "cost": ("Cost", "What the target says that it spent on a reply. Judges are not counted."),
    "checks": ("Checks", "What must always, or never, be in a reply."),
    "own": ("Own metrics", "Scored by the functions that the suite names."),
}
_METRICS = {
    "nDCG": "How near the order{top} is to the best possible one.",
    "Recall": "The share of the relevant documents that is found{top}.",
    "CappedRecall": "Recall{top}, out of as many as could fit there.",
    "Precision": "The share of the results{top} that is relevant.",
    "Hit": "Whether anything relevant is found{top}.",
    "MRR": "One over the rank of the first relevant result{top}.",
    "MAP": "Precision at each relevant result{top}, averaged.",
    "Judged": "The share of the results{top} that has a label, of any grade.",
    "assessed_relevance": "How early and how often a model finds a relevant passage{top}.",
    "exact_match": "Whether the answer has a reference's very words.",
    "token_f1": "The overlap of words between answer and reference.",
    "bert_f1": "BERTScore: how well the words match in meaning.",
    "sentence_bert_cosine": "The cosine between the two texts' embeddings.",
    "retrieval_coverage": "The share of the required evidence that was retrieved{top}.",
    "citation_validity": "The share of citations that match the text they cite.",
    "cited": "Whether an answer cites anything.",
    "abstention": "Whether it answered exactly when it should.",
    "false_refusal": "Answerable questions that were refused.",
    "false_answer": "Unanswerable questions that were answered.",
    "answer_outcome": "1 for a right answer, 0.5 for a refusal and 0 for a wrong answer.",
    "answer_correctness": "Whether the answer agrees with a reference.",
    "answer_coverage": "How much of a reference the answer states, less what it contradicts.",
    "faithfulness": "How well the retrieved text supports the weakest claims.",
    "citation_support": "The share of citing sentences that the cited text supports.",
    "answer_relevance": "Whether the answer addresses the question.",
    "context_relevance": "The share of retrieved passages that help to answer.",
    "latency_ms": "Milliseconds from question to reply.",
    "first_token_ms": "Milliseconds from question to the first word of a streamed answer.",
    "input_tokens": "The tokens that the target's model read.",
    "output_tokens": "The tokens that the target's model wrote.",
    "cost": "The price of a reply, as it tells it or from its tokens.",
    "checks": "Whether all of a case's checks hold, in every reply to it.",
    "rubric": "Whether the answer meets its case's rubric.",
    "graph_nodes": "How many nodes the knowledge graph has.",
    "graph_relations": "How many relations the knowledge graph has.",
    "graph_linked": "The share of the graph's nodes that have a relation.",
    "graph_largest_component": "The share of the graph's nodes in its largest connected part.",
}
_PLUG_IN = "From a plug-in, or the suite's own function or rubric."
CAUSES = {
    "target error": "The system gave no reply.",
    "not in the corpus": "What was missed is not there to be found.",
    "not retrieved": "What the question needs did not come back.",
    "retrieved but ranked too low": "The same results in a better order would pass.",
    "answer not in the returned text": "The sources hold nothing of the reference answer.",
    "retrieved but not in the prompt": "The evidence came back, but the model never saw it.",
    "evidence there but refused": "The system declined a question that it could answer.",
    "evidence there but answered wrongly": "It fails its judge, or conflicts with the reference.",
    "not supported by the sources": "It claims what the retrieved text does not bear out.",
    "wordier than the reference": "It holds the reference among other words, and may be right.",
    "unlike the reference": "It is worded otherwise. Only a judge can say whether it is wrong.",
    "fails another answer metric": "No judge or reference found it wrong; see its scores.",
    "should have refused": "The system answered an unanswerable question.",
    "bad citation": "A citation is missing, or does not match its source.",
    "broke a check": "The reply holds what it must not, or lacks what it must hold.",
    "fails an own metric": "Only a function of the suite's missed its threshold.",
    "too costly": "Only tokens or cost missed their threshold.",
    "too slow": "Only the latency missed its threshold.",
}


def meaning_of(metric: str) -> str:
    base, _, depth = metric.partition("@")
    return _METRICS.get(base, _PLUG_IN).format(top=f" in the top {depth}" if depth else "")
