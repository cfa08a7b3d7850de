"""Tell a file's encoding from its first bytes, and decode its lines in SQL.

Spark 4 knows few character sets and raises on a bad byte, so lines are read as bytes and decoded here.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import chardet

from lakelogic_spark.sql.quoting import literal

_MULTIBYTE = re.compile(b"[\xc2-\xf4][\x80-\xbf]").search
_MARKS = {
    "utf-32-le": b"\xff\xfe\0\0",
    "utf-32-be": b"\0\0\xfe\xff",
    "utf-16-le": b"\xff\xfe",
    "utf-16-be": b"\xfe\xff",
    "utf-8": b"\xef\xbb\xbf",
}
# The hexadecimal form of text that decodes.
_WELL_FORMED = {
    "utf-16-le": "..(?:[^D].|D[0-7])|..D[89AB]..D[C-F]",
    "utf-16-be": "(?:[^D].|D[0-7])..|D[89AB]..D[C-F]..",
    "utf-32-le": "(?!..D[89A-F]00)....(?:0.|10)00",
    "utf-32-be": "00(?!00D[89A-F])(?:0.|10)....",
}


@dataclass(frozen=True)
class Encoding:
    """An encoding by its Python `name`. It is not `certain` while later bytes could contradict it."""

    name: str
    certain: bool = True

    def __str__(self) -> str:
        return self.name.replace("cp125", "windows-125")

    @property
    def is_wide(self) -> bool:
        return self.name in _WELL_FORMED

    def decode(self, data: bytes) -> str:
        """The text without its byte order mark; a bad byte becomes U+FFFD."""
        return data.removeprefix(_MARKS.get(self.name, _MARKS["utf-8"])).decode(self.name, "replace")

    def on_contradiction(self) -> Encoding:
        """What to try when `contradicted` holds for a line."""
        return Encoding("cp1252", certain=False) if self.name == "utf-8" else Encoding("utf-8")


def detect_encoding(head: bytes, stated: str | None = None, *, complete: bool = True) -> Encoding:
    r"""The stated encoding, else that of the byte order mark, else chardet's choice.

    chardet sees the lines that are not ASCII one by one, and any in UTF-8 decides. Shown all at once, it
    takes a UTF-8 file with one damaged line for Windows-1252, which would garble all of its other lines.

    >>> str(detect_encoding(b"caf\xe9\n")), str(detect_encoding("a,b".encode("utf-16-be")))
    ('windows-1252', 'utf-16-be')
    """
    marked = next((name for name, mark in _MARKS.items() if head.startswith(mark)), None)
    if not marked and b"\0" in head[:200]:
        marked = next((name for name in _WELL_FORMED if _is_mostly_ascii(head, name)), None)
    if stated in ("utf-16", "utf-32"):
        return Encoding(marked if marked and marked.startswith(stated) else f"{stated}-le")
    if name := stated or marked:
        return Encoding(name)
    lines = [line for line in re.split(b"[\r\n]", head)[: None if complete else -1] if not line.isascii()]
    if any(_chardet(line + b"\n") == "utf-8" for line in filter(_MULTIBYTE, lines)):
        return Encoding("utf-8")
    return Encoding("cp1252" if lines else "utf-8", certain=False)


def _chardet(sample: bytes) -> str | None:
    among = ("utf-8", "cp1252")
    return chardet.detect(sample, include_encodings=among, no_match_encoding=None, compat_names=False)[
        "encoding"
    ]


def _is_mostly_ascii(head: bytes, name: str) -> bool:
    """Tells the byte order of wide text that has no mark, which chardet gets wrong in some short files."""
    text = head[:200].decode(name, "replace")
    return "\0" not in text and 2 * sum(map(str.isascii, text)) > len(text)


def is_utf8(line: str, spark_version: str) -> str:
    if not spark_version.startswith("3."):
        return f"is_valid_utf8({line})"
    # A regular expression reads the bytes as Java text, in which a bad byte becomes U+FFFD.
    through_java = f"CAST(regexp_replace({line}, '^', ' ') AS BINARY)"
    return f"(NOT {line} RLIKE '\\ufffd' OR {through_java} = concat(X'20', CAST({line} AS BINARY)))"


def readable(line: str, encoding: Encoding, spark_version: str) -> str:
    """True where the bytes of `line` are text in this encoding."""
    if encoding.name == "utf-8":
        return is_utf8(line, spark_version)
    if encoding.is_wide:
        return f"hex({line}) RLIKE {literal(f'^(?:{_WELL_FORMED[encoding.name]})*+$')}"
    unassigned = [byte for byte, character in _upper_half(encoding).items() if character == "\ufffd"]
    return f"NOT {_latin1(line)} RLIKE {literal('[' + ''.join(unassigned) + ']')}" if unassigned else "TRUE"


def contradicted(line: str, encoding: Encoding, spark_version: str) -> str:
    """True for a line which shows that an uncertain encoding is the wrong one."""
    if encoding.certain:
        return "FALSE"
    valid = is_utf8(line, spark_version)
    return (
        f"NOT {valid}" if encoding.name == "utf-8" else f"{valid} AND length({line}) < octet_length({line})"
    )


def is_contradicted(data: bytes, encoding: Encoding) -> bool:
    """Whether `contradicted` holds for a line of a file that was not taken for UTF-8."""
    lines = [] if encoding.certain or encoding.name == "utf-8" else data.splitlines()
    return any(not line.isascii() and line.decode(errors="ignore").encode() == line for line in lines)


def decoded(line: str, encoding: Encoding, spark_version: str) -> str:
    """The bytes of `line` as text. It never raises; where they are not `readable`, it comes close."""
    if encoding.name == "utf-8":
        return line
    if encoding.is_wide:
        marked = f"concat({literal(_MARKS[encoding.name])}, CAST({line} AS BINARY))"
        text = f"decode({marked}, '{encoding.name[:6].upper()}')"
        nearly = f"replace({_latin1(line)}, '\\u0000', '')"
        either = f"IF({readable(line, encoding, spark_version)}, {text}, {nearly})"
        return f"regexp_replace({either}, '^\\ufeff|\\r\\\\z', '')"
    changed = {byte: character for byte, character in _upper_half(encoding).items() if byte != character}
    if not changed:
        return _latin1(line)
    old, new = "".join(changed), "".join(changed.values())
    translated = f"translate({_latin1(line)}, {literal(old)}, {literal(new)})"
    return f"IF({_latin1(line)} RLIKE {literal(f'[{old}]')}, {translated}, {_latin1(line)})"


def repaired(text: str) -> str:
    """Text in which each byte that is not UTF-8 has become U+FFFD, so that it can be stored and shown."""
    return f"substr(regexp_replace({text}, '^', ' '), 2)"


def bad_bytes(encoding: Encoding) -> str:
    return f"the line holds bytes that are not {encoding}: correct it, or set the option encoding"


def _latin1(line: str) -> str:
    return f"decode(CAST({line} AS BINARY), 'ISO-8859-1')"


def _upper_half(encoding: Encoding) -> dict[str, str]:
    return {chr(byte): bytes([byte]).decode(encoding.name, "replace") for byte in range(128, 256)}
