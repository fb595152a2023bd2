"""Decoding an image that is not inside a record."""

from __future__ import annotations

from typing import Any

from .._errors import Error, ParseError
from .._parse import parse
from .._specs import Image


def decode(image: bytes, spec: Image) -> dict[str, Any]:
    """Its pixels under "image", and its window if `spec` names one."""
    # Outwards: the value, its list, the Feature after its key, the map's entry, and the Features.
    start = b""
    for lead in (b"\x0a", b"\x0a", b"\x0a\x05image\x12", b"\x0a", b"\x0a"):
        start = lead + _varint(len(start) + len(image)) + start
    try:
        return parse(start + image, {"image": spec})
    except ParseError as error:
        # What follows a semicolon is a cure for those who call the library.
        raise Error(str(error).partition("feature 'image': ")[2].partition(";")[0] or str(error)) from None


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
