from rag_eval_pipeline.models.batching import batches


def test_batches_hold_texts_of_like_length_within_the_budget():
    lengths = [10, 500, 10, 2000, 400, 300, 0]
    assert list(batches(lengths, "cpu")) == [[3], [1, 4], [5, 0, 2], [6]]
    assert list(batches(lengths, "cuda")) == [[3, 1, 4, 5, 0, 2, 6]]


def test_a_small_job_is_cut_finer_for_the_cores_but_not_into_scraps():
    def sizes(count, device="cpu"):
        return {len(batch) for batch in batches([64] * count, device, wanted=8)}

    assert (sizes(1600), sizes(64), sizes(12), sizes(64, "cuda")) == ({16}, {8}, {6}, {64})
