"""Rows of numbers as text, at full precision."""

import numpy as np
import orjson

from bnx.tensor.factor import Array


def row_bytes(rows: Array, separator: str = ",") -> list[bytes]:
    """Each row as the shortest numerals that read back exactly, and NaN as nothing."""
    text = orjson.dumps(np.ascontiguousarray(rows), option=orjson.OPT_SERIALIZE_NUMPY)
    text = text if np.isfinite(rows).all() else text.replace(b"null", b"")
    text = text if separator == "," else text.replace(b",", separator.encode())
    *others, last = text.split(b"[")[1:]
    cut = -1 - len(separator)
    return [*(row[:cut] for row in others[1:]), last[:-2]] if len(rows) else []


def row_texts(rows: Array, separator: str = ",") -> list[str]:
    return list(map(bytes.decode, row_bytes(rows, separator)))


def typed_rows(rows: Array) -> list[str]:
    """Each row as a person would type it: with spaces, and 1 for 1.0."""
    return [row.replace(".0 ", " ").removesuffix(".0") for row in row_texts(rows, " ")]


def numerals(values: Array) -> list[str]:
    return typed_rows(values[None])[0].split()
