"""Rows of numbers as text, at full precision."""

import numpy as np
import orjson

from bnx.tensor.factor import Array


def table_bytes(rows: Array, separator: str = ",") -> bytes:
    """A line for each row, with the shortest numerals that read back exactly, and none for NaN."""
    text = orjson.dumps(np.ascontiguousarray(rows), option=orjson.OPT_SERIALIZE_NUMPY)
    # Searching for one character is far quicker than for "],[", so all that must go becomes "[".
    characters = np.frombuffer(text, np.uint8)[1:].copy()
    ends = np.flatnonzero(characters[:-1] == ord("]"))
    characters[ends], characters[ends + 1], characters[-1] = ord("\n"), ord("["), ord("[")
    text = characters.tobytes().replace(b"[", b"")
    text = text.replace(b"null", b"") if b"n" in text else text
    return text if separator == "," else text.replace(b",", separator.encode())


def row_texts(rows: Array, separator: str = ",") -> list[str]:
    return table_bytes(rows, separator).decode().splitlines()


def typed_rows(rows: Array) -> list[str]:
    """Each row as a person would type it: with spaces, and 1 for 1.0."""
    return [row.replace(".0 ", " ").removesuffix(".0") for row in row_texts(rows, " ")]


def numerals(values: Array) -> list[str]:
    return typed_rows(values[None])[0].split()
