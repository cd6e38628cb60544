"""A file that is copied while the next attempt moves it aside."""

import io
import os

import pytest

from anybatch.cli._output.file_copy import FileCopy


@pytest.mark.parametrize("moment", ["before it is opened", "after it is opened", "never"])
def test_a_file_is_found_whenever_it_moves(tmp_path, monkeypatch, moment):
    log, aside, real_open = tmp_path / "log", tmp_path / "log.2", os.open
    log.write_text("try 2")

    def move(when):
        if when == moment and not aside.exists():
            log.rename(aside)
            log.write_text("try 3")

    def open_and_move(*args):
        move("before it is opened")
        descriptor = real_open(*args)
        move("after it is opened")
        return descriptor

    shown = io.TextIOWrapper(io.BytesIO())
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", open_and_move)
        FileCopy(shown).copy_new(log, is_complete=True, moves_to=aside)
    assert shown.buffer.getvalue() == b"try 2"
