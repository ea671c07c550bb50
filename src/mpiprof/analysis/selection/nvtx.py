r"""--nvtx-include and --nvtx-exclude, in Nsight Compute's notation.

    A  or  A/     inside a range named A, of either kind      D@A     in domain D
    A,B           inside both                                 regex:  a pattern for one name
    A/B, A/*/B    B pushed directly, or anywhere, inside A    [A, A]  A at the bottom, or on top

A backslash makes the next character part of the name. The numbers and sizes that PyTorch puts after
a name need none.
"""

import re
from dataclasses import dataclass

from mpiprof.analysis.range_names import NUMBERED_FIELD
from mpiprof.analysis.selection.names import REGEX_PREFIX, NameTest
from mpiprof.errors import UsageError

_PYTORCHS_ENDING = re.compile(rf"(?<!\\)(?:{NUMBERED_FIELD}-?\d+)+(?:, \w+ = \[[-\d, ()\[\]]*\])*")


@dataclass(frozen=True)
class Step:
    name: NameTest
    anywhere_inside: bool = False  # Of the step before it.


@dataclass(frozen=True)
class Path:
    """Ranges that a launch is inside, from the outermost."""

    domain: str | None
    steps: tuple[Step, ...]
    at_bottom: bool = False
    at_top: bool = False


Expression = tuple[Path, ...]  # All of which must hold.


def parse_expression(given: str, option: str) -> Expression:
    is_pattern = given.startswith(REGEX_PREFIX)
    *domains, body = _split(given.removeprefix(REGEX_PREFIX), "@")
    if len(domains) > 1:
        raise UsageError(rf"{option} {given} has two domains: write \@ for an @ in a name.")
    domain = _unescape(domains[0]) if domains else None
    if is_pattern:
        return (
            Path(domain, (Step(NameTest.parse(REGEX_PREFIX + body.removesuffix("/"), option)),)),
        )
    body = _PYTORCHS_ENDING.sub(lambda ending: escape(ending[0]), body)
    return tuple(_parse_path(part, domain, f"{option} {given}") for part in _split(body, ","))


def escape(name: str) -> str:
    return re.sub(r"[\\@,/\[\]]", r"\\\g<0>", name)


def _parse_path(text: str, domain: str | None, whole: str) -> Path:
    at_bottom = text.startswith("[")
    *inside, last = _split(text.removeprefix("["), "]")
    at_top = bool(inside) and not last
    words = _split("]".join(inside if at_top else [*inside, last]), "/")
    if len(words) > 1 and not words[-1]:
        words.pop()
    if "" in words or "+" in words or "*" in (words[0], words[-1]) or not text.isprintable():
        raise UsageError(f"{whole} cannot be used: write NAME, DOMAIN@NAME, A,B, A/B or A/*/B.")
    steps = (
        Step(NameTest(_unescape(word)), anywhere_inside=before == "*")
        for before, word in zip(["", *words], words, strict=False)
        if word != "*"
    )
    return Path(domain, tuple(steps), at_bottom, at_top)


def _split(text: str, separator: str) -> list[str]:
    parts = [""]
    for piece in re.findall(r"\\.|.", text, re.DOTALL):
        if piece == separator:
            parts.append("")
        else:
            parts[-1] += piece
    return parts


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)
