"""`#SBATCH` lines, with no Slurm."""

import contextlib
import re
import shlex
import string
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch import Client, JobSpec, Script, ScriptLine, SpecError
from anybatch_slurm import _native
from anybatch_slurm._script import options, patterns, reading

MIB = 1024**2
TEXT = st.text(st.characters(exclude_characters="\n\0", codec="utf-8"), min_size=1, max_size=20)


def read(*lines, **how):
    return reading.read(Script("".join(f"#SBATCH {line}\n" for line in lines), **how), None)


def elsewhere(*lines, **how):
    found = {}
    for directive in read(*lines, is_own=False, **how).directives:
        assert directive.elsewhere is not None or not directive.native, directive
        found |= {**directive.fields, **(directive.elsewhere or {})}
    return found


def quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


@given(st.lists(TEXT, max_size=5), st.sampled_from(["", " # a 'comment", "#glued"]))
def test_quoted_words_come_back(words, comment):
    assert list(options.words(ScriptLine(1, " ".join(map(quoted, words)) + comment))) == words


@given(TEXT, st.sampled_from(["-J{}", "-J {}", "--job-name={}", "--job-name {}", "--job={}", "-HJ{}"]))
def test_each_spelling_of_an_option_gives_its_value(name, form):
    assert read(form.format(quoted(name))).directives[-1].fields == {"name": name}


@given(st.integers(0, 99), st.integers(0, 23), st.integers(1, 59), st.integers(0, 59))
def test_times_are_rounded_up_to_minutes(days, hours, minutes, seconds):
    whole = minutes + bool(seconds)
    forms = {
        f"{minutes}": minutes,
        f"{minutes}:{seconds}": whole,
        f"{hours}:{minutes:02}:{seconds:02}": hours * 60 + whole,
        f"{days + 1}-{hours}": (days + 1) * 1440 + hours * 60,
        f"{days}-{hours}:{minutes}": days * 1440 + hours * 60 + minutes,
        f"{days}-{hours}:{minutes}:{seconds}": days * 1440 + hours * 60 + whole,
    }
    for text, expected in forms.items():
        assert elsewhere(f"-t {text}") == {"time": timedelta(minutes=expected)}


@given(st.integers(1, 4), st.integers(1, 8), st.integers(1, 8), st.integers(1, 4000))
def test_memory_for_each_cpu_follows_the_counts_and_the_flags(nodes, tasks, cpus, size):
    lines = f"--mem-per-cpu={size}", f"-N{nodes} -n{nodes * tasks}", f"-c{cpus}"
    assert elsewhere(*lines)["memory"] == tasks * cpus * size * MIB
    assert elsewhere(*lines, overrides={"cpus": 64})["memory"] == 64 * size * MIB
    assert elsewhere(lines[0], f"-n{tasks} -c{cpus}")["memory"] == cpus * size * MIB


@given(
    st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 30), st.integers(1, 7)), min_size=1, max_size=4)
)
def test_arrays_have_each_index_once(ranges):
    found = read("-a " + ",".join(f"{first}-{first + more}:{step}" for first, more, step in ranges) + "%3")
    wanted = {index for first, more, step in ranges for index in range(first, first + more + 1, step)}
    assert (found.indices, found.max_running) == (sorted(wanted), 3)


@given(TEXT.filter(lambda text: "\\" not in text and text.lower() != "none"))
def test_a_file_name_stays_text(name):
    assert patterns.template(name.replace("%", "%%"), is_array=False).format() == name


@given(
    st.lists(st.sampled_from(sorted(options._KNOWN)), min_size=1, max_size=3),
    st.text(string.digits + "-:,%=?+_kG '\"\\#gpuafterok²", max_size=12) | TEXT,
    st.booleans(),
)
def test_any_line_is_read_or_refused_by_its_number_and_none_is_dropped(names, value, is_own):
    lines = [f"--{name}={shlex.quote(value)}" for name in names]
    try:
        found = read(*lines, is_own=is_own)
    except SpecError as error:
        assert str(error).startswith("line ")
    else:
        assert {directive.line for directive in found.directives} == set(range(1, len(lines) + 1))
        assert all(word.startswith("--") for directive in found.directives for word in directive.native)


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("-N2 --gres=gpu:a100:4", {"nodes": 2, "gpus": 4, "gpu_type": "a100"}),
        ("-N2 -G 4", {"nodes": 2, "gpus": 2}),
        ("-n4 --gpus-per-task=1 --mem=4G", {"ranks": 4, "gpus": 1, "memory": 1024 * MIB}),
        ("-N 2-4", {"nodes": 2}),
        ("--signal=B:USR1@90", {"warn_signal": "USR1", "warn_before": timedelta(seconds=90)}),
        ("--nice=5 --tmp=1G", {"priority": -5, "disk": 1024 * MIB}),
    ],
)
def test_translations(line, fields):
    assert elsewhere(line) == fields


def test_variables_that_would_mislead_a_launcher_are_not_imitated():
    def given_to(body):
        return reading.read(Script(f"#SBATCH -n2\n{body}\n", is_own=False), None).variables_elsewhere.keys()

    assert given_to("true").isdisjoint({"SLURM_JOBID", "SLURM_NODELIST"})
    assert given_to("echo $SLURM_JOBID") >= {"SLURM_JOBID", "SLURM_JOB_ID"}
    assert "SLURM_JOBID" not in given_to("mpirun x $SLURM_JOBID")
    assert "SLURM_JOB_ID" not in given_to("cd x && srun y")


@pytest.mark.parametrize(
    "line",
    ["if srun a; then :; fi", "A=1 B=2 srun a", "! srun a", "nohup srun a &", "h=$(scontrol show hostnames)"],
)
def test_a_call_of_slurm_cannot_be_translated(line):
    text = f"#SBATCH --mail-type=NONE\necho use srun here\n{line}\n"
    directives = reading.read(Script(text, is_own=False), None).directives
    assert [each.line for each in directives if each.advice] == [3]


@pytest.mark.parametrize("flag", [flag for flags in _native._RESERVED for flag in flags])
def test_a_flag_that_anybatch_relies_on_is_never_passed_on(flag):
    for line in (flag, f"{flag} 1", f"{flag} append"):
        with contextlib.suppress(SpecError):
            assert not any(directive.native for directive in read(line).directives)


@pytest.mark.filterwarnings("ignore:.*(is not read|nothing is expanded)")
def test_public_scripts_are_accepted_or_refused_by_line(shared, tmp_path, monkeypatch):
    """They are only resolved. Those with a placeholder for the user to fill in are no jobs yet."""
    paths = [
        path for name in ("bigscience", "warpx") for path in (shared / "scripts/public" / name).rglob("*")
    ]
    paths = [path for path in paths if path.suffix in (".slurm", ".sbatch", ".sh")]
    paths = [path for path in paths if b"\n#SBATCH" in path.read_bytes()]
    if not paths:
        pytest.skip("the public scripts are absent")
    (tmp_path / "slurm.conf").write_text("ClusterName=nowhere\nSlurmctldHost=localhost\n")
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    monkeypatch.chdir(tmp_path)
    client, refusals = Client("slurm"), {}
    for path in paths:
        try:
            planned = client.plan_script(JobSpec([path]))
            (job,) = client.resolve([planned.spec])
            if isinstance(job, Exception):
                raise job
        except SpecError as error:
            refusals[path] = str(error)
    print(len(paths), "scripts;", len(refusals), "refused:", *refusals.values(), sep="\n")
    assert all("line " in message for message in refusals.values())
    placeholders = [message for message in refusals.values() if re.search("[<>$]", message)]
    assert len(refusals) - len(placeholders) <= 0.05 * (len(paths) - len(placeholders))
