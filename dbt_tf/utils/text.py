"""Keeps a user's text, such as the name of a file or a class, as text wherever it is shown or stored."""

import re

_BYTES = re.compile("[\udc80-\udcff]+")  # how Python holds the bytes of a name that the locale cannot decode
_SURROGATE = re.compile("[\ud800-\udfff]")
# Control codes, line and paragraph separators, and the marks that reorder the rest of a line.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# All the folders of an absolute path. A name may hold spaces, but not the marks that end a clause.
_NAME = r"(?:(?![,:;] | \()[^/\\\n])*[^/\\\s]"
_LEADING_FOLDERS = re.compile(rf"(?<![^\s=('\"])(?:[A-Za-z]:)?[/\\]+(?:{_NAME}[/\\])*(?=[^/\\\s])")


def as_utf8(text: str, errors: str = "surrogateescape") -> str:
    """Return a file's name as a UTF-8 locale reads it. `errors` treats the bytes that are not UTF-8."""
    return _BYTES.sub(lambda found: found[0].encode(errors="surrogateescape").decode(errors=errors), text)


def encodable(text: str) -> str:
    r"""Return text that UTF-8 can encode. Other bytes become escapes such as `\xe9`, so names stay apart."""
    return _SURROGATE.sub(_escape, as_utf8(text, "backslashreplace"))


def printable(text: str) -> str:
    """Return the text as one line that a terminal shows, and does not obey."""
    return _CONTROL.sub(_escape, encodable(text))


def without_absolute_paths(text: str) -> str:
    """Return the text with each absolute path cut to its last name, as runs and reports are for sharing."""
    return _LEADING_FOLDERS.sub("", text)


def _escape(found: re.Match[str]) -> str:
    return ascii(found[0])[1:-1]


def counts_text(counts: dict[str, int]) -> str:
    """Return counts such as `{"test_examples": 20, "classes": 1}` in words."""
    texts = (f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
    return ", ".join(re.sub(r"(^1 .*?)(?:(?<=ss)es|s)$", r"\1", text) for text in texts)
