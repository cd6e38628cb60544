"""Read the three forms of `qstat`'s full output. Each gives attributes by job id, or `ValueError`.

Names are in lower case, and nested ones are joined with a dot, so the forms and dialects read alike.
"""

import json
import re
from xml.etree import ElementTree

Attributes = dict[str, str]
Listing = dict[str, Attributes]

_ATTRIBUTE = re.compile(r"^    ([\w.-]+) = (.*)$", re.MULTILINE)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def from_json(text: str) -> Listing:
    """Pro's `-f -F json`. One job's text can make all of it invalid; no repair of that would be safe."""
    # A login banner may stand on either side.
    if not (start := re.search(r'^\{\s*"(timestamp|pbs_version|pbs_server|Jobs)"', text, re.MULTILINE)):
        raise ValueError("no document")
    try:
        document, _ = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode(text, start.start())
    except RecursionError:
        raise ValueError("nested too deeply") from None
    jobs = document.get("Jobs", {})
    if not isinstance(jobs, dict) or not all(isinstance(job, dict) for job in jobs.values()):
        raise ValueError("not a listing of jobs")
    return _complete({job: _flatten(attributes) for job, attributes in jobs.items()})


def _flatten(attributes: dict[str, object]) -> Attributes:
    flat: Attributes = {}
    for name, value in attributes.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{inner}".lower(): str(word) for inner, word in value.items()}
        else:
            flat[name.lower()] = str(value)
    return flat


def from_xml(text: str) -> Listing:
    """Torque's `-x`: a document for each id, with control bytes and invalid UTF-8 passed through."""
    # What stands around the documents may be a login banner, with any characters.
    found = re.findall(r"<Data>.*?</Data>", _NOT_XML.sub("\ufffd", text), re.DOTALL)
    if len(found) != text.count("<Data>"):
        raise ValueError("cut short")
    body = "".join(found)
    try:
        root = ElementTree.fromstring(f"<all>{body}</all>")
    except ElementTree.ParseError as error:
        raise ValueError(str(error)) from None
    listing = {}
    for job in root.iterfind("Data/Job"):
        flat = {child.tag.lower(): child.text or "" for child in job}
        flat |= {f"{child.tag}.{inner.tag}".lower(): inner.text or "" for child in job for inner in child}
        listing[flat.get("job_id", "")] = flat
    return _complete(listing)


def from_text(text: str) -> Listing:
    """Both dialects' `-f`. A blank line ends the last job, but may also stand inside one."""
    _, *jobs = re.split(r"(?:\A|(?<=\n))Job Id: ", text)
    if jobs:
        _, blank_line, rest = jobs[-1].rpartition("\n\n")  # the rest is a login script's, or a cache's
        if not blank_line or _ATTRIBUTE.search(rest) or not text.endswith("\n"):
            raise ValueError("cut short")
    listing: Listing = {}
    for job in jobs:
        name, _, body = job.partition("\n")
        listing.setdefault(name.strip(), attributes_of(body))
    return _complete(listing)


def attributes_of(text: str) -> Attributes:
    """Indented `name = value` lines. The first of a name counts: a variable's text can imitate one."""
    return {name.lower(): value for name, value in reversed(_ATTRIBUTE.findall(text.replace("\n\t", "")))}


def _complete(listing: Listing) -> Listing:
    # Without its name a job of ours would pass for a stranger's, and so for gone.
    if not all(job and found.get("job_name") for job, found in listing.items()):
        raise ValueError("a job lacks its id or name")
    return listing
