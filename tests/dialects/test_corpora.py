"""Other people's scripts, in dry runs. None is ever run. `pytest -s` prints the figures of the manual."""

import re
from collections import Counter

import pytest
from examples.sites.tests.conftest import site  # noqa: F401 (a fixture)

from anybatch import Client, JobSpec, Script, SpecError

# For each dialect: its marker, and the folders that hold its scripts.
CORPORA = {
    "sge": (r"#\$", "sheffield_hpc DLPFC_snRNAseq zandiHyde_bipolar_rnaseq qsva_brain TREG_paper"),
    "pbs": ("#PBS", "EVS GettingStarted warpx"),
    "lsf": ("#BSUB", "hpc-intro-sanger"),
}
# What a template leaves to be filled in: by ecFlow, by its reader, or by a pupil.
PLACEHOLDER = r"%[A-Z]+%|<[A-Za-z][\w ]*>|FIXME\]"
ON_GRID_ENGINE = pytest.param("sge", marks=pytest.mark.scheduler("sge"))


def scripts(shared, dialect):
    """Each file that has directives, and whether it is a job: no template, and no writer of job scripts."""
    marker, folders = CORPORA[dialect]
    root = shared / "scripts/public"
    if not root.is_dir():
        pytest.skip("../shared/scripts/public is absent")
    for path in sorted(path for folder in folders.split() for path in (root / folder).rglob("*")):
        text = path.read_text(errors="replace") if path.is_file() else ""
        if lines := re.findall(rf"^{marker} +-.*", text, re.MULTILINE):
            yield (
                path,
                Script(text).is_job_script(f"{marker} +-") and not re.search(PLACEHOLDER, "\n".join(lines)),
            )


def dry_run(client, path, **fields):
    """Return the refusal, which must name a line, or `None`. The script's own folder is another site's."""
    try:
        planned = client.plan_script(JobSpec([path], cwd="/", **fields), None, None)
        some = planned.indices and planned.indices[:2]  # an array's jobs are alike
        client.preview(planned.specs[:2], indices=some, max_running=planned.max_running)
    except SpecError as error:
        refusal = str(error)
    else:
        return None
    assert re.search(r"\bline \d+: ", refusal), (path, refusal)
    return refusal


@pytest.mark.parametrize("dialect", [ON_GRID_ENGINE, "pbs", "lsf"])
def test_on_their_own_scheduler(dialect, shared, site, monkeypatch):  # noqa: F811
    if dialect != "sge":
        site(dialect, version="10.1.0.14")
        monkeypatch.delenv("ANYBATCH_CONFIG")
    client = Client(dialect)
    found = [(is_job, dry_run(client, path)) for path, is_job in scripts(shared, dialect)]
    refusals = [refusal for is_job, refusal in found if is_job]
    print(f"\n{dialect}: {len(found)} files, {len(refusals)} jobs, {refusals.count(None)} accepted")
    print(*filter(None, refusals), sep="\n")
    assert refusals.count(None) >= 0.95 * len(refusals) > 0


@pytest.mark.scheduler("slurm")
@pytest.mark.parametrize("dialect", CORPORA)
def test_on_slurm_a_refusal_has_a_way_forward(dialect, shared):
    client, outcomes, causes = Client("slurm"), Counter(), Counter()
    for path in [path for path, is_job in scripts(shared, dialect) if is_job]:
        refusal = dry_run(client, path, directives=dialect)
        if skip := re.search(r"--skip-lines (\S+)", refusal or ""):
            causes.update(set(re.findall(r"line \d+: (-[lR] \w+|\S\w+)", refusal)))
            assert dry_run(client, path, directives=dialect, skip_lines=skip[1].split(",")) is None
        outcomes["needs --skip-lines" if skip else "malformed" if refusal else "translated"] += 1
    print(f"\n{dialect} on slurm: {dict(outcomes)}, because of {dict(causes)}")
    assert outcomes["malformed"] <= 0.05 * outcomes.total()
