"""The standard's patterns and string formats, as the Java regular expressions that Spark runs."""

import re

_SPACE = r"\t\n\x0B\f\r \xA0\u1680\u2000-\u200A\u2028\u2029\u202F\u205F\u3000\uFEFF"
_WORD = "[A-Za-z0-9_]"
_EDGE = f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))"
_ESCAPES = {"s": f"[{_SPACE}]", "S": f"[^{_SPACE}]", "v": r"\x0B", "0": r"\x00"}
_OUTSIDE = {
    r"\b": _EDGE,
    r"\B": f"(?!{_EDGE})",
    ".": r"[^\n\r\u2028\u2029]",
    "{": r"\{",
    "[]": "(?!)",
    "[^]": r"[\s\S]",
}
_ESCAPE = r"\\(?:[pPu]\{[^}]*\}|.)"
_NAMED = r"\(\?P?<\w+>|\\k<\w+>"
_PIECE = re.compile(rf"(?s){_NAMED}|{_ESCAPE}|\[(?:\\.|[^\]\\])*\]|\{{\d+(?:,\d*)?\}}|.")
_CATEGORIES = {
    "Letter": "L",
    "Number": "N",
    "Mark": "M",
    "Punctuation": "P",
    "Uppercase_Letter": "Lu",
    "Lowercase_Letter": "Ll",
}

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_GROUP = "[0-9A-Fa-f]{1,4}"
_LAST_TWO = f"(?:{_GROUP}:{_GROUP}|{_IPV4})"
_AFTER_GAP = [*(f"(?:{_GROUP}:){{{n}}}{_LAST_TWO}" for n in range(5, -1, -1)), _GROUP, ""]
_IPV6 = "|".join(
    [
        f"(?:{_GROUP}:){{6}}{_LAST_TWO}",
        *(
            f"(?:(?:{_GROUP}:){{0,{n - 1}}}{_GROUP})?::{rest}" if n else f"::{rest}"
            for n, rest in enumerate(_AFTER_GAP)
        ),
    ]
)
_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_DAY = r"(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
_LEAP_YEAR = r"\d\d(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00"
_DATE = rf"(?:\d{{4}}-(?:{_DAY})|(?:{_LEAP_YEAR})-02-29)"
_TIME = r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?: ?(?:[Zz]|[+-]\d\d(?::?\d\d)?))?"
_URI = r"[A-Za-z][A-Za-z0-9+.-]*:[^\s<>\x22]*"
FORMATS = {
    name: f"^(?:{pattern})$"
    for name, pattern in {
        "email": r"[^@\s]+@[^@\s.]++(?:\.[^@\s.]++)++",
        "uuid": "[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}",
        "uri": _URI,
        "url": _URI,
        "hostname": rf"(?=.{{1,253}}\z){_LABEL}(?:\.{_LABEL})*\.?",
        "ipv4": _IPV4,
        "ipv6": _IPV6,
        "date": _DATE,
        "time": _TIME,
        "date-time": f"{_DATE}[Tt ]{_TIME}",
        "byte": "(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?",
    }.items()
}


def as_java(pattern: str) -> str:
    r"""Respell what ECMA-262 and Java read differently. The compiler makes `$` the very end.

    >>> print(as_java(r"[a[&&]{2}x{y}\u{1F600}"))
    [a\[\&\&]{2}x\{y}\x{1F600}
    """
    return _PIECE.sub(lambda found: _piece(found[0]), pattern)


def _piece(text: str) -> str:
    if text in _OUTSIDE:
        return _OUTSIDE[text]
    if re.fullmatch(_NAMED, text):  # Java allows only letters and digits in a group's name.
        start, _, name = text[:-1].partition("<")
        return f"{start.rstrip('P')}<g{name.encode().hex()}>"
    if text.startswith("[") and len(text) > 1:
        return "[" + re.sub(rf"(?s){_ESCAPE}|[\[&]", lambda found: _in_class(found[0]), text[1:-1]) + "]"
    return _escape(text) if text.startswith("\\") else text


def _in_class(text: str) -> str:
    return r"\x08" if text == r"\b" else _escape(text) if text.startswith("\\") else f"\\{text}"


def _escape(text: str) -> str:
    if text.startswith("\\u{"):
        return "\\x" + text[2:]
    if text[1:3] in ("p{", "P{"):
        name = text[3:-1].rpartition("=")[2]
        name = _CATEGORIES.get(name, name)
        return f"{text[:3]}{name if len(name) <= 2 or name.startswith(('Is', 'In')) else f'Is{name}'}}}"
    return _ESCAPES.get(text[1:], text)
