"""Many jobs' keys as runs, so that a group of a million is two numbers."""

import bisect
import itertools
import json
from collections.abc import Iterable, Sequence

Spans = Sequence[range]
"""Runs of keys, in order, that do not overlap."""

WITHIN = """FROM json_each(?) span CROSS JOIN jobs j
    ON j.pk BETWEEN json_extract(span.value, '$[0]') AND json_extract(span.value, '$[1]')"""
"""Selects from the jobs, as `j`, of some spans. Its parameter comes from `encode`."""


def encode(spans: Spans) -> str:
    """The parameter for `WITHIN`."""
    return json.dumps([(span[0], span[-1]) for span in spans])


def merge(spans: Iterable[range]) -> list[range]:
    """The keys that are in any of these runs, each once."""
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        elif span:
            merged.append(span)
    return merged


def of(pks: Iterable[int]) -> list[range]:
    """These keys, each once."""
    ordered = sorted(set(pks))
    starts = [n for n, pk in enumerate(ordered) if n == 0 or pk != ordered[n - 1] + 1]
    return [range(ordered[a], ordered[b - 1] + 1) for a, b in itertools.pairwise([*starts, len(ordered)])]


def clip(spans: Spans, bounds: range) -> list[range]:
    """The keys that lie within the bounds."""
    first = bisect.bisect_right(spans, bounds.start, key=lambda span: span.stop)
    last = bisect.bisect_left(spans, bounds.stop, key=lambda span: span.start)
    return [range(max(span.start, bounds.start), min(span.stop, bounds.stop)) for span in spans[first:last]]


def without(spans: Spans, pks: Iterable[int]) -> list[range]:
    """The keys of the spans, but for these."""
    gaps = of(pks)
    if not gaps or not spans:
        return list(spans)
    starts = [spans[0].start, *(gap.stop for gap in gaps)]
    stops = [*(gap.start for gap in gaps), spans[-1].stop]
    return [part for a, b in zip(starts, stops, strict=True) if a < b for part in clip(spans, range(a, b))]
