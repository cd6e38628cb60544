"""Shows a workbook's value as its number format does. A format that is not understood raises `ValueError`."""

import functools
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

_SIGNIFICANT_DIGITS = 15  # all that a spreadsheet keeps
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)  # room for any float
# These follow the reader's locale, so the file does not say how they are shown.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_TOKEN = re.compile(
    r"""
      "(?P<quoted>[^"]*)" | \\(?P<escaped>.) | \[\$(?P<currency>[^\]-]*)[^\]]*\]
    | (?P<unseen> [_*]. | \[(?:black|blue|cyan|green|magenta|red|white|yellow|color\ ?\d+)\] )
    | (?P<code> general | am/pm | \[(?:h+|m+|s+)\] | y+ | m+ | d+ | h+ | s+(?:\.0+)? | e[-+]0+
        | [0\#?][0\#?,]*(?:\.[0\#?]*,*)? | \.[0\#?]+,* | [;@%\[] | [a-z] )
    | (?P<other>.)
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_DAY_ZERO = datetime(1899, 12, 30)  # noqa: DTZ001 (a workbook has no zones)

_Section = list[tuple[str, bool]]
"""The pieces of a format for one sign: each a code in lower case (True), or text that is shown (False)."""


def show(value: object, number_format: str) -> str:
    """Return the text of a cell, without the spaces that only align it."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, _sections(number_format)).strip()
    if isinstance(value, date | time | timedelta):
        return _moment(value, _sections(_LOCAL_DATES.get(number_format, number_format))[0]).strip()
    return str(value).replace("_x000D_", "").strip()  # how a workbook spells a carriage return


@functools.lru_cache(maxsize=256)
def _sections(number_format: str) -> list[_Section]:
    sections: list[_Section] = [[]]
    for token in _TOKEN.finditer(number_format or "General"):
        if token["code"] == ";":
            sections.append([])
        elif token["code"]:
            sections[-1].append((token["code"].lower(), True))
        elif not token["unseen"]:
            sections[-1].append((token[token.lastgroup or 0], False))
    return sections


def _number(value: float, sections: list[_Section]) -> str:
    if any(piece == ("[", True) for section in sections for piece in section):
        raise ValueError("a condition")
    number = Decimal(f"{value:.{_SIGNIFICANT_DIGITS}g}")
    section, sign = sections[0], "-" if number < 0 else ""
    if number < 0 and len(sections) > 1 and ("@", True) not in sections[1]:
        section, sign = sections[1], ""
    elif number == 0 and len(sections) > 2:
        section = sections[2]
    number = abs(number) * 100 ** section.count(("%", True))

    codes = [text for text, is_code in section if is_code and text != "%"]
    if codes in (["general"], ["@"]):
        texts = [_general(number)]
    elif not all(code[0] in "0#?." or code.startswith(("e+", "e-")) for code in codes):
        raise ValueError("an unknown code")
    elif len(codes) == 2 and codes[1].startswith("e"):
        texts = _scientific(number, *codes)
    elif len(codes) > 1:
        texts = _spread(number, codes, section)
    else:
        texts = [_fixed(number, code) for code in codes]
    if not re.search("[1-9]", "".join(texts)):
        sign = ""
    filled = iter(texts)
    return sign + "".join(next(filled) if is_code and text != "%" else text for text, is_code in section)


def _general(number: Decimal) -> str:
    """Give every digit, as a wide column would: a narrow one shows a long id as 1.23457E+11."""
    number = number.normalize()
    if number and not -10 < number.adjusted() < _SIGNIFICANT_DIGITS:
        return f"{number:E}"
    return f"{number:f}"


def _fixed(number: Decimal, code: str) -> str:
    whole_code, point, fraction_code = code.partition(".")
    if whole_code.endswith(",") or code.endswith(",") or code.startswith("e"):
        raise ValueError("a scale")
    rounded = number.quantize(Decimal(1).scaleb(-len(fraction_code)), context=_EXACT)
    whole, _, fraction = f"{rounded:f}".partition(".")
    whole = whole.lstrip("0").zfill(whole_code.count("0"))
    if "," in whole_code:
        whole = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", whole)
    return whole + point + fraction.rstrip("0").ljust(fraction_code.count("0"), "0")


def _scientific(number: Decimal, code: str, exponent_code: str) -> list[str]:
    if code.partition(".")[0] != "0":
        raise ValueError("an engineering exponent")
    exponent = number.adjusted() if number else 0
    if _fixed(number.scaleb(-exponent), code).startswith("10"):  # rounding has carried
        exponent += 1
    sign = "-" if exponent < 0 else exponent_code[1].strip("-")
    return [_fixed(number.scaleb(-exponent), code), f"E{sign}{abs(exponent):0{exponent_code.count('0')}}"]


def _spread(number: Decimal, codes: list[str], section: _Section) -> list[str]:
    """Deal the digits out over a format such as 000-0000, from the right."""
    if set("".join(codes)) != {"0"} or any(text.strip() in ("/", ",") for text, _ in section):
        raise ValueError("a fraction or a scale")
    digits = _fixed(number, "".join(codes))
    texts: list[str] = []
    for code in reversed(codes[1:]):
        texts.insert(0, digits[-len(code) :])
        digits = digits[: -len(code)]
    return [digits, *texts]


def _moment(value: date | time | timedelta, section: _Section) -> str:
    if isinstance(value, timedelta):
        moment = _DAY_ZERO + value
    elif isinstance(value, time):
        moment = datetime.combine(_DAY_ZERO, value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    codes = [text for text, is_code in section if is_code]
    if not any("." in code for code in codes):
        moment = (moment + timedelta(milliseconds=500)).replace(microsecond=0)
    texts = []
    for index, code in enumerate(codes):
        follows_hours = index > 0 and codes[index - 1].strip("[]").startswith("h")
        precedes_seconds = "".join(codes[index + 1 : index + 2]).startswith("s")
        if code in ("m", "mm") and (follows_hours or precedes_seconds):
            texts.append(f"{moment.minute:0{len(code)}}")
        else:
            texts.append(_part(moment, code, twelve_hours="am/pm" in codes))
    filled = iter(texts)
    return "".join(next(filled) if is_code else text for text, is_code in section)


def _part(moment: datetime, code: str, *, twelve_hours: bool) -> str:
    letter, width = code[0], len(code)
    if code == "am/pm":
        return "AM" if moment.hour < 12 else "PM"
    if code == "t":  # of ISO 8601
        return "T"
    if code == "@":
        return ""
    if letter == "[" and width > 1 and moment >= _DAY_ZERO:
        return f"{int((moment - _DAY_ZERO).total_seconds()) // _SECONDS[code[1]]:0{width - 2}}"
    if letter == "y":
        return f"{moment.year % 100:02}" if width <= 2 else str(moment.year)
    if letter in "md":
        if width <= 2:
            return f"{moment.month if letter == 'm' else moment.day:0{width}}"
        name = _MONTHS[moment.month - 1] if letter == "m" else _DAYS[moment.weekday()]
        return {3: name[:3], 5: name[0]}.get(width, name)
    if letter == "h":
        return f"{(moment.hour % 12 or 12) if twelve_hours else moment.hour:0{min(width, 2)}}"
    if letter == "s":
        whole, point, fraction = code.partition(".")
        return f"{moment.second:0{len(whole)}}{point}" + f"{moment.microsecond:06}"[: len(fraction)]
    raise ValueError("an unknown code")
