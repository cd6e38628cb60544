"""What `--resume` reads from the text of a command."""

from anybatch_farm._resume import words


def test_devices_are_not_among_the_files_that_a_command_writes():
    assert list(words.written("a >/dev/null; b >/dev/stderr; c >/dev/shm/c; d >d")) == ["/dev/shm/c", "d"]
