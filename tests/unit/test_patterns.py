"""A regular expression means the same to regcomp and to DuckDB, or is refused."""

import ctypes
import re

import duckdb
import pytest
from hypothesis import given, settings, strategies

from mpiprof.analysis.selection.patterns import PatternError, literal, translate

LIBC = ctypes.CDLL(None)
EXTENDED = 1
PIECES = [
    *"ab1_.|*+?()[]^$-{}<,:\\",
    r"\d",
    r"\w",
    r"\s",
    r"\<",
    r"\.",
    "{2}",
    "{1,2}",
    "[^a]",
    "[a-c]",
    "[:alpha:]",
]
NAMES = [
    "",
    "a",
    "ab",
    "aab1",
    "b_1",
    "a b",
    "a.b",
    "<a>",
    "1",
    "[a]",
    "a-b",
    "{}",
    "\\",
    "^",
    "a:b,",
]


def by_regcomp(pattern):
    compiled = ctypes.create_string_buffer(256)
    assert LIBC.regcomp(compiled, pattern.encode(), EXTENDED) == 0
    matches = [name for name in NAMES if LIBC.regexec(compiled, name.encode(), 0, None, 0) == 0]
    LIBC.regfree(compiled)
    return matches


def by_duckdb(pattern):
    query = "SELECT name FROM unnest($1) AS names(name) WHERE regexp_matches(name, $2, 's')"
    return [name for (name,) in duckdb.execute(query, [NAMES, pattern]).fetchall()]


@settings(max_examples=1500)
@given(strategies.lists(strategies.sampled_from(PIECES), min_size=1, max_size=7).map("".join))
def test_both_engines_agree_on_whatever_is_accepted(pattern):
    try:
        translated = translate(pattern)
    except PatternError:
        return
    assert by_regcomp(translated) == by_duckdb(translated)


@pytest.mark.parametrize(
    "pattern", [r"^\w+$", r"[\d_]{2}", r"a\sb|\<", r"^(a|b)+\d?$", r"[]a-]", r"a\.b"]
)
def test_the_meaning_is_the_usual_one(pattern):
    assert (
        by_duckdb(translate(pattern)) == [name for name in NAMES if re.search(pattern, name)] != []
    )


@pytest.mark.parametrize("name", NAMES[1:])
def test_a_literal_matches_itself_alone(name):
    assert by_regcomp(translate(f"^{literal(name)}$")) == [name]


@pytest.mark.parametrize(
    "pattern",
    [
        "",
        "(?i)a",
        "a*?",
        r"\bword",
        r"(a)\1",
        "a{3,2}",
        "(a{99}){99}",
        "[b-a]",
        "[a",
        "a)",
        r"[\.]",
        "é",
        "(" * 99,
    ],
)
def test_other_syntax_is_refused(pattern):
    with pytest.raises(PatternError):
        translate(pattern)
