from framelane.handlers.torchserve import early_reply


def test_a_thread_that_was_seen_before_it_had_its_name_is_still_waited_for(tmp_path):
    (tmp_path / "7").mkdir()
    for name, state, is_queueing in [
        ("epollEventLoop", "S", False),
        ("wf-execute-thre", "R", True),
    ]:
        (tmp_path / "7" / "stat").write_text(f"7 ({name}) {state} 1 1")
        assert early_reply._may_be_queueing(str(tmp_path), "7") == is_queueing
        assert "7" not in early_reply._others
