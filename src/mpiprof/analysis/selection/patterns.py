r"""Regular expressions: POSIX extended, plus \d, \w and \s.

A pattern is translated once, into a form that regcomp and DuckDB read alike. Whatever they would
read differently is refused.
"""

import re

_CLASSES = {"d": "[:digit:]", "w": "[:alnum:]_", "s": "[:space:]"}
_NAMED_CLASS = re.compile(
    r"\[:(alnum|alpha|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit):\]"
)
_REPEAT = re.compile(r"[*+?]|\{([0-9]{1,4})(?:,([0-9]{0,4}))?\}")
_SPECIAL = "\\^$.|?*+()[]{}"
_MOST_REPEATS = 255
_DEEPEST = 50


class PatternError(Exception):
    """What is wrong with a pattern, as the end of a sentence."""


def translate(pattern: str) -> str:
    if not pattern:
        raise PatternError("it is empty")
    if not pattern.isascii() or not pattern.isprintable():
        raise PatternError("it may hold only printable ASCII")
    reader = _Reader(pattern)
    translated, _ = reader.alternatives(depth=0)
    if reader.rest:
        raise PatternError(r"a ) closes nothing; write \) for a parenthesis")
    return translated


def literal(text: str) -> str:
    return "".join("\\" + letter if letter in _SPECIAL else letter for letter in text)


class _Reader:
    """Each part gives its translation, and how many times over its counts repeat anything."""

    def __init__(self, pattern: str) -> None:
        self.rest = pattern

    def _take(self, count: int = 1) -> str:
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def alternatives(self, depth: int) -> tuple[str, int]:
        if depth > _DEEPEST:
            raise PatternError("its groups are nested too deeply")
        translated, most = "", 1
        while self.rest and self.rest[0] != ")":
            if self.rest[0] in "|^$":
                translated += self._take()
            else:
                piece, repeats = self._repeated(*self._atom(depth))
                translated, most = translated + piece, max(most, repeats)
        return translated, most

    def _atom(self, depth: int) -> tuple[str, int]:
        letter = self._take()
        if letter == "(":
            if self.rest.startswith("?"):
                raise PatternError("(?...) is not POSIX syntax; use a plain group")
            inner, repeats = self.alternatives(depth + 1)
            if not self._take():
                raise PatternError(r"a ( is never closed; write \( for a parenthesis")
            return f"({inner})", repeats
        if letter in "*+?{":
            raise PatternError(
                f"{letter} has nothing to repeat; write .* for any text, or \\{letter}"
            )
        if letter == "[":
            return self._bracket(), 1
        if letter != "\\":
            return letter if letter == "." else literal(letter), 1
        escaped = self._take()
        if escaped in _CLASSES:
            return f"[{_CLASSES[escaped]}]", 1
        if not escaped or escaped.isalnum():
            raise PatternError(rf"\{escaped} is not supported; only \d, \w and \s are")
        return literal(escaped), 1

    def _repeated(self, atom: str, repeats: int) -> tuple[str, int]:
        match = _REPEAT.match(self.rest)
        if not match:
            return atom, repeats
        if self._take(match.end()) and self.rest.startswith(("?", "+")):
            raise PatternError("lazy and possessive repeats are not POSIX syntax")
        if not match[1]:
            return atom + match[0], repeats
        least, most = int(match[1]), int(match[2] or match[1])
        repeats *= max(most, 1)
        if least > most or repeats > _MOST_REPEATS:
            raise PatternError(f"{match[0]} must count upwards, to at most {_MOST_REPEATS} in all")
        upper = "" if match[2] is None else f",{most if match[2] else ''}"
        return f"{atom}{{{least}{upper}}}", repeats

    def _bracket(self) -> str:
        negated = self._take() if self.rest.startswith("^") else ""
        inside = ""
        while not (inside and self.rest.startswith("]")):
            inside += self._bracket_item(first=not inside)
        self._take()
        return f"[{negated}{inside}]"

    def _bracket_item(self, *, first: bool) -> str:
        if not self.rest:
            raise PatternError(r"a [ is never closed; write \[ for a bracket")
        if match := _NAMED_CLASS.match(self.rest):
            return self._take(match.end())
        if self.rest[0] == "\\" and self.rest[1:2] in _CLASSES:
            return _CLASSES[self._take(2)[1]]
        is_span = self.rest[1:2] == "-" and self.rest[2:3] not in ("]", "")
        if "\\" in self.rest[: 3 if is_span else 1]:
            raise PatternError(r"inside [ ], a backslash may only begin \d, \w or \s")
        if re.search(r"\[[:.=]", self.rest[: 4 if is_span else 2]):
            raise PatternError("inside [ ], [: must begin a class such as [:digit:]")
        if is_span and self.rest[0] > self.rest[2]:
            raise PatternError(f"the range {self.rest[:3]} runs backwards")
        if self.rest[0] == "-" and not first and self.rest[1:2] != "]":
            raise PatternError("inside [ ], a - that is not in a range must come first or last")
        return self._take(3 if is_span else 1)
