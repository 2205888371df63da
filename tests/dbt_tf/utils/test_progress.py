from dbt_tf.utils import progress


def test_a_log_gets_whole_lines_without_control_characters(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    with progress.progress_bar("step", total=2000, done=1000) as bar:
        for _ in progress.with_progress("ab", 2, "reading"):
            progress.say("a note")
        bar.update(1000)
    printed = capsys.readouterr()
    *lines, rest = printed.err.split("\n")
    assert [line.partition(" [")[0] for line in lines] == [
        *("step 1,000/2,000", "reading 0/2"),
        *("a note", "reading 1/2", "a note", "reading 2/2"),
        "step 2,000/2,000",
    ]
    assert all(map(str.isprintable, lines))
    assert (rest, printed.out) == ("", "")


def test_quick_work_writes_nothing(capsys):
    assert list(progress.with_progress("ab", 2, "reading")) == ["a", "b"]
    assert capsys.readouterr().err == ""
