from rag_eval_pipeline.targets import processes
from rag_eval_pipeline_tests.support.terminal import shown


def test_a_long_log_keeps_whole_lines_of_its_start_and_end(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_KEPT_BYTES", 10)
    log = tmp_path / "log"
    assert processes.log_ending(log) == ""
    log.write_text("first\nsecond\nthird\nfourth\n\x1blast\n")
    ending = shown(processes.log_ending(log))
    assert ending == " Its log ends: \n  | first\n  | [21 bytes left out]\n  |  last\n"
