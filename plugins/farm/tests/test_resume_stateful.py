"""Whatever a user does, a resume that succeeds leaves a fresh run's files, and repeats no work needlessly.

No draw depends on what the product did, since that goes by the clock.
"""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

from core.tests.sim import until
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from plugins.farm.tests.bench import bench
from plugins.farm.tests.test_resume import later

FRESH_RUNS = {}  # their outputs, by all that the user keeps
SAMPLES = ("a", "b c", "7")
STEPS = ("index", "align", "sort", "merge")
samples, steps, values = st.sampled_from(SAMPLES), st.sampled_from(STEPS), st.integers(0, 1)

# A job notes its start, reads its inputs, waits while the test holds it, and only then writes its output.
JOB = (
    'echo "start {title}" >> ../runs; x=$(cat {inputs}); touch ../read; '
    'while [ -e ../hold ]; do sleep 0.01; done; [ ! -e "../broken {title}" ] && '
    'echo "{version} $Q {cell} $x" > {output} && echo "done {title}" >> ../runs'
)


class Reruns(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        self.home = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.bench = self.stack.enter_context(bench(self.home))
        self.versions = dict.fromkeys(STEPS, 0)
        self.rows = {"a": 0, "b c": 0}
        self.flags = {"--env": "Q=0", "--memory": "1G"}
        self.inputs = dict.fromkeys(("ref", *(f"{sample}.fq" for sample in SAMPLES)), 0)
        for name, value in self.inputs.items():
            Path(name).write_text(str(value))
        self.submitted = set()  # the jobs that have been submitted since their last reason to run
        self.up_to_date = set()  # those of them that have succeeded since

    @initialize(how_far=st.sampled_from(["followed", "detached", "submitted"]))
    def start(self, how_far):
        self.farm(*([] if how_far == "followed" else ["--detach"]))
        self.submitted |= self.jobs()
        if how_far == "detached":
            self.bench.settle()

    def teardown(self):
        with self.stack:
            self.resume()

    # What the user keeps

    def write_files(self):
        tables = {
            "index": ("ref", "ref.idx", "once = true"),
            "align": ("ref.idx {s}.fq", "{s}.sam", 'after = "index"'),
            "sort": ("{s}.sam", "{s}.bam", 'after = "align"'),
            "merge": ("{s}.bam", "all.bam", 'once = true\nafter = "sort"'),
        }
        with open("steps.toml", "w") as file:
            for step, (inputs, output, rest) in tables.items():
                title = step if "once" in rest else f"{step}.{{s}}"
                cell = "{q}" if step == "align" else ""
                command = JOB.format(
                    title=title, inputs=inputs, output=output, version=self.versions[step], cell=cell
                )
                print(f"[{step}]", f"cmd = {json.dumps(command)}", rest, sep="\n", file=file)
                print(f"inputs = {json.dumps(inputs.split())}", f'outputs = "{output}"', sep="\n", file=file)
        Path("s.csv").write_text("s,q\n" + "".join(f"{sample},{q}\n" for sample, q in self.rows.items()))

    def farm(self, *words):
        self.write_files()
        later()
        flags = [word for pair in self.flags.items() for word in pair]
        said = self.bench.farm("s.csv", "--steps", "steps.toml", *flags, *words, status=None)
        assert said.status in (0, 1), said.err
        return said

    def jobs(self):
        return {"index", "merge", *(f"{step}.{sample}" for step in ("align", "sort") for sample in self.rows)}

    def outputs(self):
        names = [
            "ref.idx",
            "all.bam",
            *(f"{sample}.{kind}" for sample in self.rows for kind in ("sam", "bam")),
        ]
        return {name: Path(name).read_text() for name in names}

    def give_reason(self, step, sample=None):
        """That job and its descendants may run again. With no sample, it is the step for each."""
        self.nothing_ran_needlessly()
        whose = SAMPLES if sample is None or step == "index" else [sample]
        for each in STEPS[STEPS.index(step) :]:
            self.submitted -= {each, *(f"{each}.{name}" for name in whose)}
        self.up_to_date &= self.submitted
        later()

    @invariant()
    def nothing_ran_needlessly(self):
        if (runs := Path("..", "runs")).exists():
            lines = runs.read_text().splitlines()
            runs.unlink()
            for what, job in (line.split(" ", 1) for line in lines):
                assert what == "done" or job not in self.up_to_date, f"{job} ran again"
                if what == "done" and job in self.submitted:
                    self.up_to_date.add(job)

    # Edits

    @rule(step=st.sampled_from(STEPS[::-1]))
    def edit_a_command(self, step):
        self.give_reason(step)
        self.versions[step] ^= 1

    @rule(value=values, memory=st.sampled_from(["1G", "2G"]))
    def change_the_flags(self, value, memory):
        if self.flags["--env"] != f"Q={value}":
            self.give_reason("index")
        self.flags = {"--env": f"Q={value}", "--memory": memory}

    @rule(sample=samples, q=values)
    def edit_or_add_a_row(self, sample, q):
        if self.rows.get(sample) != q:
            self.give_reason("align" if sample in self.rows else "merge", sample)
        if sample not in self.rows:  # its jobs may have missed what changed while it was away
            self.give_reason("align", sample)
        self.rows[sample] = q

    @rule(sample=samples, to_end=st.booleans())
    def remove_or_move_a_row(self, sample, to_end):
        if sample in self.rows and len(self.rows) > 1:
            self.give_reason("merge")
            q = self.rows.pop(sample)
            if to_end:
                self.rows[sample] = q

    @rule(sample=st.sampled_from([*SAMPLES, None]), old=st.booleans())
    def replace_an_input(self, sample, old):
        name = "ref" if sample is None else f"{sample}.fq"
        self.give_reason("index" if sample is None else "align", sample)
        self.inputs[name] = value = self.inputs[name] ^ 1
        Path("new").write_text(str(value))
        if old:
            os.utime("new", (value, value))
        os.replace("new", name)

    @rule(step=steps, sample=samples, delete=st.booleans())
    def spoil_an_output(self, step, sample, delete):
        name = {"index": "ref.idx", "align": f"{sample}.sam", "sort": f"{sample}.bam", "merge": "all.bam"}[
            step
        ]
        self.give_reason(step, sample)
        if delete:
            Path(name).unlink(missing_ok=True)
        else:
            Path(name).write_text("spoilt")

    @rule(sample=samples)
    def change_a_mode(self, sample):
        os.chmod(f"{sample}.fq", 0o640)

    @rule(step=st.sampled_from(["align", "sort"]), sample=samples)
    def break_a_job(self, step, sample):
        Path("..", f"broken {step}.{sample}").touch()

    # Commands

    @rule(force=st.none() | steps, only=st.none() | steps)
    def resume_and_leave(self, force, only):
        if force:
            self.give_reason(force)
        self.farm(
            "--resume",
            "--detach",
            *(["--force", force] if force else []),
            *(["--only", only] if only else []),
        )
        self.submitted |= {
            job for job in self.jobs() if not only or STEPS.index(job.split(".")[0]) <= STEPS.index(only)
        }

    @rule()
    def cancel(self):
        assert self.bench.anybatch("cancel", "--all").status == 0

    @rule(step=steps)
    def retry(self, step):
        self.mend()
        self.bench.anybatch("retry", step)

    @rule()
    def clean(self):
        assert self.bench.anybatch("clean").status == 0

    def mend(self):
        for path in Path("..").glob("broken *"):
            path.unlink()

    @rule()
    def resume(self):
        self.mend()
        self.let_go()
        self.submitted |= self.jobs()
        said = self.farm("--resume")
        assert said.status == 0, said.err
        self.nothing_ran_needlessly()
        self.bench.settle()  # the jobs of rows that were removed
        self.nothing_ran_needlessly()
        self.up_to_date |= self.jobs()
        assert "to run" not in self.farm("--resume", "--dry-run").out
        assert self.outputs() == self.outputs_of_a_fresh_run()

    def outputs_of_a_fresh_run(self):
        state = repr([self.versions, self.rows, self.flags["--env"], self.inputs])
        if state not in FRESH_RUNS:
            FRESH_RUNS[state] = self.run_afresh()
        return FRESH_RUNS[state]

    def run_afresh(self):
        (fresh := Path(tempfile.mkdtemp(dir=self.home), "work")).mkdir()
        for name in self.inputs:
            shutil.copy(name, fresh)
        with contextlib.chdir(fresh):
            assert self.farm().status == 0
            return self.outputs()

    # The scheduler

    @rule(pick=st.integers(0, 5))
    def a_job_starts_and_reads(self, pick):
        self.bench.client.poll()
        if ready := self.bench.sim.startable():
            Path("../hold").touch()
            Path("../read").unlink(missing_ok=True)
            element = self.bench.sim.start(ready[pick % len(ready)])
            until(lambda: Path("../read").exists() or element.process.poll() is not None)

    def let_go(self):
        Path("../hold").unlink(missing_ok=True)
        for element in self.bench.sim.live():
            if element.process:
                self.bench.sim.finish(element)

    @rule(count=st.integers(0, 8))
    def jobs_run(self, count):
        self.let_go()
        for _ in range(count):
            self.bench.client.poll()
            if ready := self.bench.sim.startable():
                self.bench.sim.run(ready[0])


Reruns.TestCase.settings = settings(
    max_examples=int(os.environ.get("ANYBATCH_TEST_RERUNS", "24")),
    stateful_step_count=12,
    phases=[Phase.generate],
)
TestReruns = Reruns.TestCase
