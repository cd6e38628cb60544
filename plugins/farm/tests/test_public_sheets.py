"""Sample sheets of public workflows, which are kept beside the checkout."""

import csv

import pytest
from plugins.farm.tests.reading import read

from anybatch import SpecError

# Each file's header line, its rows' lines (None for all below the header), and the options that it needs.
SHEETS = {
    "nf-core-rnaseq.csv": (1, None, {}),
    "nf-core-sarek.csv": (1, None, {}),
    "snakemake-samples.tsv": (1, None, {}),
    "snakemake-units.tsv": (1, None, {}),
    "pep-samples.csv": (1, None, {}),
    "pep-subsamples.csv": (1, None, {}),
    "sdrf-PXD001819.tsv": (1, None, {}),
    "sdrf-PXD009749.tsv": (1, None, {}),
    "isa-assay.txt": (1, None, {}),
    "isa-study.txt": (1, None, {}),
    "illumina-v1.csv": (21, None, {}),
    "illumina-v1-manifest.csv": (24, None, {}),
    "illumina-v2-from-excel.csv": (17, range(18, 22), {}),
    "illumina-v2-novaseq-x.csv": (21, range(22, 46), {}),
    "illumina-v2-tso500.csv": (27, range(28, 32), {}),
    "qiime1.tsv": (1, [4, 5, 6], {"comments": "skip"}),
    "qiime2-comments.tsv": (3, [6, 7, 15], {"comments": "skip"}),
    "qiime2-types.tsv": (1, [3, 4, 5], {}),
}


@pytest.fixture
def folder(shared):
    if not (shared / "sheets" / "public").is_dir():
        pytest.skip("../shared/sheets/public is absent")
    return shared / "sheets" / "public"


@pytest.mark.filterwarnings("ignore:.*is empty")
@pytest.mark.parametrize("name", SHEETS)
def test_every_cell_is_right(folder, name):
    header_line, lines, options = SHEETS[name]
    data = (folder / name).read_bytes()
    table = list(csv.reader(data.decode().splitlines(), delimiter="," if name.endswith(".csv") else "\t"))
    header = table[header_line - 1]
    lines = lines or [line for line, row in enumerate(table, 1) if line > header_line and any(row)]
    names = [f"{column}#{header[: index + 1].count(column)}" for index, column in enumerate(header)]
    steps = f"[s]\ncmd = {['echo', *(f'{{{name}}}' for name in names)]}"
    if options:
        with pytest.raises(SpecError, match=r"line \d+: .*--comments skip"):
            read(data, steps=steps, name=name)
    tasks = read(data, steps=steps, name=name, **options)
    assert [(task.line, task.own["command"][1:]) for task in tasks] == [
        (line, table[line - 1]) for line in lines
    ]
    assert len({task.tag for task in tasks}) == len(tasks)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("nf-core-sarek.csv", ["test-test_L1", "test-test_L2", "test2"]),
        ("snakemake-units.tsv", ["A-lane1", "A-lane2", "B"]),
    ],
)
def test_the_names_of_rows(folder, name, expected):
    column = {"nf": "sample", "sn": "sample_name"}[name[:2]]
    assert [task.tag for task in read((folder / name).read_bytes(), f"echo {{{column}}}")][:3] == expected
