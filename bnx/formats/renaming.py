"""Names that another format can hold, changed no more than needed and never into each other."""

import re
import unicodedata
from collections.abc import Callable, Sequence

NameRule = Callable[[str], str]
"""From a name to the nearest that a format allows. Adding `_2` must keep it allowed."""

# Without these, `<5` and `>5` would differ only by a counter.
_SIGNS = {
    "<=": "_le_",
    ">=": "_ge_",
    "<": "_lt_",
    ">": "_gt_",
    r"\+": "_plus_",
    "%": "_pct_",
    r"(?<![^\s(\[,_])-(?=[0-9.]|inf)": "_minus_",
}


def identifier(prefix: str, reserved: str = "(?!)", also: str = "(?!)") -> NameRule:
    """An ASCII letter, then letters, digits and underscores; or a name that matches `also`.

    A name that matches `reserved`, in any letter case, gets a closing underscore.
    """

    def rule(name: str) -> str:
        if not re.fullmatch(f"[A-Za-z][A-Za-z0-9_]*|{also}", name):
            for sign, word in _SIGNS.items():
                name = re.sub(sign, word, name)
            letters = unicodedata.normalize("NFKD", name)
            name = "".join(letter for letter in letters if not unicodedata.combining(letter))
            name = "_".join(re.findall("[A-Za-z0-9]+", name))
            name = name if name[:1].isalpha() else prefix + name
        return f"{name}_" if re.fullmatch(reserved, name.lower()) else name

    return rule


def rename(names: Sequence[str], rule: NameRule) -> list[str]:
    """A name that the format allows is kept, even if an earlier one would be changed into it."""
    nearest = list(map(rule, names))
    # Some tools ignore letter case, so a new name differs from the others by more than that.
    taken = {name.lower() for name, near in zip(names, nearest) if name == near}
    tried: dict[str, int] = {}
    chosen = []
    for name, near in zip(names, nearest):
        new = near
        while name != near and new.lower() in taken:
            tried[near] = tried.get(near, 1) + 1
            new = rule(f"{near}_{tried[near]}")
        taken.add(new.lower())
        chosen.append(new)
    return chosen
