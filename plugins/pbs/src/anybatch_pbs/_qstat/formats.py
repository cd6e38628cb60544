"""Parse the three formats of `qstat`'s full output. Each gives attributes by job id, or `ValueError`.

Names are in lower case, and nested ones are joined with a dot, so the formats and dialects read alike.
"""

import json
import re
from xml.etree import ElementTree

Attributes = dict[str, str]
AttributesById = dict[str, Attributes]

_JSON_START = re.compile(r'^\{\s*"(timestamp|pbs_version|pbs_server|Jobs)"', re.MULTILINE)
_XML_DOCUMENT = re.compile(r"<Data>.*?</Data>", re.DOTALL)
_ILLEGAL_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_JOB_HEADING = re.compile(r"^Job Id: ", re.MULTILINE)
_ATTRIBUTE_LINE = re.compile(r"^    ([\w.-]+) = (.*)$", re.MULTILINE)


def parse_json(text: str) -> AttributesById:
    """Read Pro's `-f -F json`. One job's text can make all of it invalid; no repair of that would be safe."""
    start = _JSON_START.search(text)  # a login banner may stand on either side
    if not start:
        raise ValueError("no document")
    try:
        document, _ = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode(text, start.start())
    except RecursionError:
        raise ValueError("nested too deeply") from None
    jobs = document.get("Jobs", {})
    if not isinstance(jobs, dict) or not all(isinstance(job, dict) for job in jobs.values()):
        raise ValueError("not a listing of jobs")
    return _checked({job_id: _flatten_json(job) for job_id, job in jobs.items()})


def parse_xml(text: str) -> AttributesById:
    """Read Torque's `-x`: a document for each id, with control bytes and invalid UTF-8 passed through."""
    # What stands around the documents may be a login banner, with any characters.
    documents = _XML_DOCUMENT.findall(_ILLEGAL_IN_XML.sub("\N{REPLACEMENT CHARACTER}", text))
    if len(documents) != text.count("<Data>"):
        raise ValueError("cut short")
    try:
        root = ElementTree.fromstring(f"<all>{''.join(documents)}</all>")
    except ElementTree.ParseError as error:
        raise ValueError(str(error)) from None
    jobs = {}
    for job in root.iterfind("Data/Job"):
        attributes = _flatten_xml(job)
        jobs[attributes.get("job_id", "")] = attributes
    return _checked(jobs)


def parse_text(text: str) -> AttributesById:
    """Read either dialect's `-f`. A blank line ends the last job, but may also stand inside one."""
    sections = _JOB_HEADING.split(text)[1:]
    if sections:
        # What follows the last blank line is a login script's, or a cache's.
        _, blank_line, trailer = sections[-1].rpartition("\n\n")
        if not blank_line or _ATTRIBUTE_LINE.search(trailer) or not text.endswith("\n"):
            raise ValueError("cut short")
    jobs: AttributesById = {}
    for section in sections:
        job_id, _, body = section.partition("\n")
        jobs.setdefault(job_id.strip(), parse_attributes(body))
    return _checked(jobs)


def parse_attributes(text: str) -> Attributes:
    """Read indented `name = value` lines. The first of a name counts: a variable's text can imitate one."""
    unwrapped = text.replace("\n\t", "")
    attributes: Attributes = {}
    for name, value in _ATTRIBUTE_LINE.findall(unwrapped):
        attributes.setdefault(name.lower(), value)
    return attributes


def _flatten_json(job: dict[str, object]) -> Attributes:
    attributes = {}
    for name, value in job.items():
        if isinstance(value, dict):
            for inner_name, inner_value in value.items():
                attributes[f"{name}.{inner_name}".lower()] = str(inner_value)
        else:
            attributes[name.lower()] = str(value)
    return attributes


def _flatten_xml(job: ElementTree.Element) -> Attributes:
    attributes = {child.tag.lower(): child.text or "" for child in job}
    for child in job:
        for inner in child:
            attributes[f"{child.tag}.{inner.tag}".lower()] = inner.text or ""
    return attributes


def _checked(jobs: AttributesById) -> AttributesById:
    # Without its name, a job of ours would pass for somebody else's, and so for gone.
    if not all(job_id and attributes.get("job_name") for job_id, attributes in jobs.items()):
        raise ValueError("a job lacks its id or name")
    return jobs
