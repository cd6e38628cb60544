"""What is put into frames, JSON, a shell's line or a command line comes out the same."""

import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anybatch import ExitInfo, JobSpec, Remote, State, Usage
from anybatch.cli._commands.submit import submit
from anybatch_remote._commands.typed import Typed
from anybatch_remote._ssh.connection import start_lines
from anybatch_remote._wire import frames, values

WORDS = st.text(
    st.characters(exclude_characters="\0", exclude_categories=["Cs"]) | st.sampled_from("-='\"\\$`!% \n")
)


@given(st.lists(st.tuples(st.dictionaries(st.text(), st.text()), st.binary())), st.integers(1, 20))
def test_frames_survive_being_split_anywhere(sent, step):
    data, start, received = b"".join(frames.pack(*frame) for frame in sent), 0, []
    for end in range(0, len(data) + step, step):
        while found := frames.unpack(data[:end], start):
            frame, start = found
            received.append(frame)
    assert received == sent


def test_text_in_the_place_of_a_frame_is_a_cut():
    with pytest.raises(frames.Cut):
        frames.unpack(b"Your quota is nearly used up\n")


@given(WORDS.filter(str.strip))
def test_values_come_out_equal_and_parents_stay_themselves(text):
    parent = JobSpec(["echo", text], env={"A": text}, time="1h", cwd="/a", retry_on=["failed"])
    end = ExitInfo(State.FAILED, reason=text, ended=datetime.now(UTC), usage=Usage(wall_seconds=1.5))
    sent = [parent, JobSpec(text, after=[parent], native={"slurm": [text]}), end, {"same": (1, None)}]
    received = values.Decoder(str).decode(json.loads(json.dumps(values.encode(sent))))
    assert received == sent and received[1].after[0] is received[0] and received[2].state is State.FAILED


def test_no_other_class_can_be_made():
    with pytest.raises(KeyError):
        values.Decoder(str).decode({"class": ["Shell", {}]})


@pytest.mark.parametrize("shell", ["bash", "dash", "tcsh", "zsh", "fish"])
@settings(max_examples=5)
@given(name=WORDS.filter(lambda text: "/" not in text).map(lambda text: f"py {text:.40}"))
def test_each_login_shell_gets_the_interpreters_name_as_it_is(shell, name, tmp_path_factory):
    if not (path := shutil.which(shell)):
        pytest.skip(f"{shell} is not installed")
    python = tmp_path_factory.mktemp("bin") / name
    python.write_text('#!/bin/sh\n[ "$1" = -S ] || printf %s "$2"\n')
    python.chmod(0o755)
    lines = start_lines(Remote(host="x", python=str(python), setup=("true",), settings={}), "mark")
    variables = {"PATH": "/usr/bin:/bin", "HOME": str(python.parent)}
    loader = subprocess.run([path], input=lines, stdout=subprocess.PIPE, env=variables, check=True).stdout
    with open(
        sys.modules[start_lines.__module__].__file__.replace("connection.py", "loader.py"), "rb"
    ) as file:
        assert loader.startswith(file.read())


@given(
    WORDS,
    st.lists(WORDS),
    st.lists(WORDS, min_size=1),
    st.sampled_from(["--inherit-env", "--no-inherit-env"]),
)
def test_a_command_line_is_read_there_as_it_was_here(name, setup, words, flag):
    args = [
        f"--name={name}",
        "-c4",
        *(f"--setup={line}" for line in setup),
        flag,
        "--mem",
        "1G",
        "--",
        *words,
    ]
    context = click.Context(submit, info_name="submit")
    command, *sent = Typed(context, ["--remote", "x", *args]).args()
    parse = submit.make_parser(context).parse_args
    assert command == "submit" and parse(sent)[0] == parse(args)[0]
