from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval_pipeline.records import Document
from rag_eval_pipeline.targets.reference.retriever import passages_of


def chunks(text, size, overlap=0):
    return [passage.text for passage in passages_of(Document("d", text), size, overlap)]


def test_chunks_are_cut_between_sentences_then_words_then_characters():
    assert chunks("One two. Three. Four five.", 16) == ["One two. Three.", "Four five."]
    assert chunks("alpha beta gamma", 10) == ["alpha beta", "gamma"]
    assert chunks("一二三四五", 2) == ["一二", "三四", "五"]


def test_overlap_repeats_the_sentences_that_fit_in_it():
    assert chunks("One two. Three. Four five.", 18, 6) == ["One two. Three.", "Three. Four five."]


def test_overlap_repeats_words_where_no_sentence_fits():
    text = "Alpha beta gamma. Delta eta."
    assert chunks(text, 20, 8) == ["Alpha beta gamma.", "gamma. Delta eta."]


def test_ids_count_from_zero_and_an_empty_document_keeps_its_title():
    ids = [passage.chunk_id for passage in passages_of(Document("a/b", "One. Two."), 4)]
    assert ids == ["a/b#0", "a/b#1"]
    (only,) = passages_of(Document("d", "", "Title"), 4)
    assert only.searched_text(["title", "text"]) == "Title"


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(st.text("aB .\r\n。é猫😀", max_size=60), st.integers(1, 20), st.integers(0, 19))
def test_chunks_fit_lie_at_their_bytes_and_leave_out_only_space(text, size, overlap):
    encoded = text.encode()
    left = bytearray(encoded)
    reached = -1
    for passage in passages_of(Document("d", text), size, overlap % size):
        start, end = passage.start_byte, passage.start_byte + len(passage.text.encode())
        assert len(passage.text) <= size
        assert encoded[start:end].decode() == passage.text
        assert end > reached
        reached = end
        left[start:end] = b" " * (end - start)
    assert not left.strip()
