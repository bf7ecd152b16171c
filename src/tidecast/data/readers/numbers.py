"""Parse formatted numbers, such as `39.665,7`, `$191.94` and `122,95K`."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidecast.core.errors import InputError

_MAX_NUMBER_LENGTH = 100
_CURRENCY_PATTERN = "(?:US|[ACR])?[$€£¥₹₩₽₺₿]|USD[TC]?|EUR|GBP|JPY|CHF|CAD|AUD|BTC|ETH"
# Currencies, percent signs, and spaces or apostrophes that group digits.
_IGNORED_PATTERN = f"{_CURRENCY_PATTERN}|[ \u00a0\u202f\u2009'\u2019%]"
# A typographic minus sign, or the parentheses of accounting notation.
_NEGATIVE_PATTERN = "^(?:\N{MINUS SIGN}(.*)|\\((.*)\\))$"
# A suffix is replaced by an exponent because that, unlike a multiplication, gives the nearest float.
_SUFFIX_EXPONENTS = {"K": "e3", "M": "e6", "BN": "e9", "B": "e9", "T": "e12"}
_GROUP_SEPARATORS = {".": ",", ",": "."}


def _build_number_pattern(decimal_mark: str) -> str:
    separator = _GROUP_SEPARATORS[decimal_mark]
    # Inner groups may have two digits, as in the Indian 12,34,567.
    grouped_integer = rf"[1-9]\d{{0,2}}(?:[{separator}]\d\d\d?)*[{separator}]\d\d\d"
    mantissa = rf"(?:\d+|{grouped_integer})(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+"
    exponent_or_suffix = r"[eE][-+]?\d+|[kKmMT]|[bB]n?"
    return rf"[-+]?(?:{mantissa})(?:{exponent_or_suffix})?"


_NUMBER_PATTERNS = {decimal_mark: _build_number_pattern(decimal_mark) for decimal_mark in _GROUP_SEPARATORS}


def find_valid_decimal_marks(cell: str) -> set[str]:
    """Return the decimal marks with which `cell` parses as a number."""
    number = re.sub(_IGNORED_PATTERN, "", cell).strip("()\N{MINUS SIGN}")
    if len(number) >= _MAX_NUMBER_LENGTH:
        return set()
    return {decimal_mark for decimal_mark, pattern in _NUMBER_PATTERNS.items() if re.fullmatch(pattern, number)}


def is_number(cell: str) -> bool:
    return bool(find_valid_decimal_marks(cell))


def detect_decimal_mark(cells: Iterable[str], dots_are_ambiguous: bool = False) -> str | None:
    """Detect the decimal mark by a majority vote of the cells that are valid with only one mark.

    Parameters
    ----------
    cells : iterable of str
    dots_are_ambiguous : bool
        Whether `1.234` is ambiguous, as `1,234` always is.

    Returns
    -------
    str or None
        `.` or `,`; None if no cell votes and none is ambiguous.

    Raises
    ------
    InputError
        `ambiguous_decimal_mark`, if no cell votes and some cell is ambiguous.
    """
    votes = {".": 0, ",": 0}
    ambiguous_cell = None
    for cell in cells:
        if "." not in cell and "," not in cell:
            continue
        valid_marks = find_valid_decimal_marks(cell)
        if len(valid_marks) == 1:
            votes[valid_marks.pop()] += 1
        elif valid_marks and ("," in cell or dots_are_ambiguous):
            ambiguous_cell = ambiguous_cell or cell
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if ambiguous_cell:
        raise InputError(
            f"{ambiguous_cell!r} may contain a decimal mark or a thousands separator. "
            "Pass --decimal '.' or --decimal ','.",
            code="ambiguous_decimal_mark",
        )
    return None


def parse_numbers(text: pa.Array, decimal_mark: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the float64 values, and the indices of the non-null cells that are not numbers. Those become NaN."""
    if decimal_mark == ".":
        # Fast path: every cell is an unformatted number.
        try:
            return text.cast(pa.float64()).to_numpy(zero_copy_only=False), np.empty(0, int)
        except pa.ArrowInvalid:
            pass
    text = pc.replace_substring_regex(text, _IGNORED_PATTERN, "")
    text = pc.replace_substring_regex(text, _NEGATIVE_PATTERN, r"-\1\2")
    is_valid = pc.match_substring_regex(text, f"^{_NUMBER_PATTERNS[decimal_mark]}$")
    text = pc.if_else(is_valid, pc.ascii_upper(text), pa.scalar(None, text.type))
    replacements = {_GROUP_SEPARATORS[decimal_mark]: "", decimal_mark: ".", **_SUFFIX_EXPONENTS}
    for substring, replacement in replacements.items():
        text = pc.replace_substring(text, substring, replacement)
    invalid_indices = np.flatnonzero(pc.invert(is_valid.fill_null(True)))
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False), invalid_indices
