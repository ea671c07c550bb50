"""A name to look for: exactly, or by a regular expression that may match anywhere in it."""

from dataclasses import dataclass

from mpiprof.analysis.selection.patterns import PatternError, translate
from mpiprof.errors import UsageError
from mpiprof.store.sql_text import quoted

REGEX_PREFIX = "regex:"


@dataclass(frozen=True)
class NameTest:
    text: str  # As typed, without the prefix.
    pattern: str | None = None

    @classmethod
    def parse(cls, given: str, option: str) -> "NameTest":
        if not given or not given.isprintable():
            raise UsageError(
                f"{option} {given!r} is not a name: give one, or leave the option out."
            )
        if not given.startswith(REGEX_PREFIX):
            return cls(given)
        text = given.removeprefix(REGEX_PREFIX)
        try:
            return cls(text, translate(text))
        except PatternError as error:
            raise UsageError(f"The regular expression '{text}' cannot be used: {error}.") from None

    @classmethod
    def parse_regex(cls, given: str, option: str) -> "NameTest":
        """For an option that takes a regular expression, with or without the prefix."""
        return cls.parse(REGEX_PREFIX + given.removeprefix(REGEX_PREFIX), option)

    def sql_for_range(self, column: str) -> str:
        """A range goes by its whole text, and by its operation."""
        return f"({self.sql(column)} OR {self.sql(f'operation_of({column})')})"

    def sql(self, column: str) -> str:
        if self.pattern is None:
            return f"{column} = {quoted(self.text)}"
        return f"regexp_matches({column}, {quoted(self.pattern)}, 's')"
