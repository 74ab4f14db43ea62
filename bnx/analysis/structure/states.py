"""A column's states: which spellings are one state, and in which order the states stand."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from bnx.model.domain import ABSENT_WORDS
from bnx.model.names import fold
from bnx.model.numbers import to_number

_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_SCALES = [
    "zero verylow low lower mid middle medium med normal average moderate high upper veryhigh",
    "normal minor slight mild moderate major severe critical",
    "verybad bad verypoor poor fair average ok good verygood excellent",
    "tiny short small med medium big large long tall huge",
    "never rarely seldom sometimes often usually always",
    "stronglydisagree disagree neutral agree stronglyagree",
    "cold cool mild warm hot",
    "first second third fourth fifth",
    "one two three four five six seven eight nine ten",
    "spring summer autumn fall winter",
    _MONTHS,
    _DAYS,
    *(" ".join(word[:3] for word in words.split()) for words in (_MONTHS, _DAYS)),
]
_BAND = re.compile(r"([<>≤≥(\[]?)=?\s*(-?[0-9]*\.?[0-9]+)")


def by_spelling(words: Mapping[str, int]) -> dict[str, list[str]]:
    """From each word's count of rows: the states, each with all its spellings.

    `Yes` and `YES` are one state, under the commoner spelling. `AA`, `Aa` and `aa` are three.
    """
    alike = defaultdict(list)
    for word in sorted(words, key=lambda word: (-words[word], word)):
        alike[fold(word)].append(word)
    several = [word for own in alike.values() if own[1:] for word in own]
    if all(map(_has_plain_case, several)):
        return {own[0]: own for own in alike.values()}
    return {word: [word] for word in words}


def _has_plain_case(word: str) -> bool:
    is_word = len(word) > 2 or word.lower() in ("y", "n", "no", "ok", "on")
    return is_word and word in (word.lower(), word.upper(), word.capitalize(), word.title())


def ordered(states: Iterable[str]) -> list[str]:
    """Numbers and bands ascend. Words follow the absent one, by a known scale or the alphabet."""
    states = sorted(states, key=_natural)
    if None not in map(to_number, states):
        return sorted(states, key=lambda state: to_number(state) or 0)
    absent = [state for state in states if state.lower() in ABSENT_WORDS and state != "0"]
    rest = [state for state in states if state not in absent]
    bare = {state: re.sub(r"[\s_-]", "", fold(state)) for state in rest}
    for scale in map(str.split, _SCALES):
        if all(word in scale for word in bare.values()):
            return absent + sorted(rest, key=lambda state: scale.index(bare[state]))
    return absent + sorted(rest, key=_band)


def _natural(state: str) -> tuple[list[Any], str]:
    """`ward 9` comes before `ward 10`."""
    parts = re.split("([0-9]{1,18})", fold(state))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], state


def _band(state: str) -> tuple[float, int]:
    """`<5`, `5-10`, `>10`, and then words."""
    if not (match := _BAND.match(state)):
        return math.inf, 0
    return float(match[2]), {"<": -1, "≤": -1, ">": 1, "≥": 1}.get(match[1], 0)
