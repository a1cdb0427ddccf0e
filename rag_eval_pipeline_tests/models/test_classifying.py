import pytest

from rag_eval_pipeline.config import DEFAULT_ASSESSOR
from rag_eval_pipeline.models.batching import LIKE_BERT, classify
from rag_eval_pipeline.models.encoders import CrossEncoderReranker
from rag_eval_pipeline.models.hub import pin

# Unordered, and both shorter and longer than the distances that the small DeBERTa tells apart.
TEXTS = ["The pool opens at six. " * times for times in (1, 30, 2, 0, 12, 1, 60)]
RELATIVE = {
    "relative_attention": True,
    "position_buckets": 64,
    "pos_att_type": ["c2p", "p2c"],
    "share_att_key": True,
}


@pytest.fixture(scope="module")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(DEFAULT_ASSESSOR)


@pytest.mark.parametrize(
    ("kind", "extra"),
    [(kind, {}) for kind in (*sorted(LIKE_BERT), "mpnet")] + [("deberta-v2", RELATIVE)],
)
@pytest.mark.parametrize("texts", [TEXTS, TEXTS[:1]])
def test_the_shortcuts_change_no_logit_and_are_taken_back(tokenizer, kind, extra, texts):
    import torch
    from transformers import AutoConfig, AutoModelForSequenceClassification

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    usual = {"num_hidden_layers": 2, "initializer_range": 0.5, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **sizes, **usual, **extra)
    model = AutoModelForSequenceClassification.from_config(config).eval()
    encoded = tokenizer(["When?"] * len(texts), texts, return_token_type_ids=False)
    with torch.inference_mode():
        found = classify(model, tokenizer, encoded)
        alone = [torch.tensor([ids]) for ids in encoded["input_ids"]]
        assert model.base_model(alone[0])[0].shape[1] == alone[0].shape[1]
        expected = torch.cat([model(ids).logits for ids in alone])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.slow
def test_the_assessors_logits_are_those_of_sentence_transformers():
    import torch
    from sentence_transformers import CrossEncoder

    pairs = [(" When does the POOL open?", text) for text in (*TEXTS, "Café hours\n" * 400)]
    expected = CrossEncoder(DEFAULT_ASSESSOR).predict(pairs, activation_fn=torch.nn.Identity())
    found = CrossEncoderReranker(pin(DEFAULT_ASSESSOR)).logits(pairs)
    assert found == pytest.approx(expected.tolist(), abs=1e-4)
