"""String operators, against Python's own strings and regular expressions."""

import itertools
import re

import numpy as np
import pytest
from support import check, node_model, refuses


def strings(*texts):
    return np.array(texts, object)


TEXTS = strings(
    *("".join(text) for size in range(5) for text in itertools.product("abB1 \n", repeat=size)),
    *["é", "É", "ς", "Σ", "日本", "😀", "a{,b}", "]", "-", "a.b", "aaaaa", "ababab"],
)


@pytest.mark.parametrize(
    "pattern",
    [
        *["", "a|b|", "(a|ab)*b?", "(a*)*", "(a*|b)+?1", "a{2}b{0}", "(ab?){2,}", "(a|b){1,3}"],
        *["(a{0,2}b){0,2}", "a{0,}", "a{,b}", ".", "..", "(?s).+", r"[^\W1]+", r"\D\s\S", "[]-]"],
        *["[a-b1]{3}", "(?i)ab", "a(?i:b)b", "(?i)[^b]", "(?i)é|σ", "[日-本]+", r"\x61\142\n"],
        *[r"a\b.*", r"a\B.", r"(?m)a$\n^b", "a^b", r"a\.b", "(?P<name>a)(?:b)"],
    ],
)
def test_patterns_match_as_in_python(pattern):
    # RE2's classes are ASCII, but it folds the case of every letter.
    flags = 0 if "(?i" in pattern else re.ASCII
    expected = np.array([bool(re.fullmatch(pattern, text, flags)) for text in TEXTS])
    check(*node_model("RegexFullMatch", [TEXTS], pattern=pattern), [expected])


@pytest.mark.parametrize(
    ("pattern", "match", "mismatch"),
    [
        (r"\Qa.|\E+", "a.||", "ab|"),
        ("[[:upper:][:^ascii:]]+", "Aé", "a"),
        (r"\x{1F600}\z", "😀", "😀\n"),
        ("a(?i)b|c", "C", "Ab"),
        ("(a*)*b", "a" * 10000 + "b", "a" * 10000),
    ],
    ids=["quoting", "posix", "hex", "flags", "backtracking"],
)
def test_syntax_of_re2(pattern, match, mismatch):
    case = node_model("RegexFullMatch", [strings(match, mismatch)], pattern=pattern)
    check(*case, [np.array([True, False])])


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(a", r"missing \)"),
        ("a)", r"unmatched \)"),
        ("[a-", "missing ]"),
        ("[b-a]", "backwards"),
        ("a**", "repetition of nothing"),
        ("a\\", "unknown escape"),
        (r"(a)\1", "back-reference"),
        ("(?=a)", "kind of group"),
        ("(?<!a)b", "look-behind"),
        (r"\pL", "not supported"),
        ("a{99999999999}", "over 1000"),
        ("(a{1000}){1000}", "too many repeats"),
        pytest.param("(" * 5000, "nested groups", id="deep"),
    ],
)
def test_bad_patterns_are_refused(pattern, message):
    refuses(*node_model("RegexFullMatch", [strings("a")], pattern=pattern), message)


@pytest.mark.parametrize("delimiter", ["", " ", "ab"])
@pytest.mark.parametrize("maxsplit", [-1, 0, 1])
def test_split_as_in_python(delimiter, maxsplit):
    texts = strings(*TEXTS, "à\u3000é\u00a0ü")
    parts = [text.split(delimiter or None, maxsplit) for text in texts]
    lengths = np.array([len(row) for row in parts])
    padded = strings(*(row + [""] * (lengths.max() - len(row)) for row in parts))
    case = node_model("StringSplit", [texts], 2, delimiter=delimiter, maxsplit=maxsplit)
    check(*case, [padded, lengths])


def test_concat_broadcasts_both_ways():
    left, right = strings(["a"], [""]), strings("é", "", "c")
    check(*node_model("StringConcat", [left, right]), [left + right])


def test_normalizer_changes_the_case_of_any_script():
    words = strings(["Été", "ПРИВЕТ", "ɐ", "straße"])
    case = node_model("StringNormalizer", [words], case_change_action="UPPER", stopwords=["привет"])
    check(*case, [strings(["ÉTÉ", "Ɐ", "STRAßE"])])


GRAMS = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 1, "mode": "TFIDF"}
POOL = {"pool_strings": ["a", "b", "a", "b"], "ngram_counts": [0, 2], "ngram_indexes": [0, 1, 2]}


def test_tfidf_of_strings():
    tokens = strings(["a", "a", "b"], ["b", "x", "a"])
    case = node_model("TfIdfVectorizer", [tokens], weights=[1.0, 10.0, 100.0], **GRAMS, **POOL)
    check(*case, [np.array([[2, 10, 200], [1, 10, 0]], np.float32)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ngram_counts": [0, 9]}, "whole 1-grams"),
        ({"ngram_indexes": [0]}, "for 3 n-grams"),
        ({"ngram_indexes": [0, 1, -1]}, "ngram_indexes is -1"),
    ],
)
def test_tfidf_pools_must_be_consistent(change, message):
    refuses(*node_model("TfIdfVectorizer", [strings("a")], **GRAMS, **(POOL | change)), message)
