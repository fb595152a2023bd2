"""Drawing a contact sheet."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import font

Pixels = NDArray[np.uint8]

SIDE, GAP = 192, 8
_ZOOM = 2
_PAPER, _INK = 255, 32


def as_image(array: Any) -> NDArray[Any] | None:
    """`[height, width, channels]`, if it is an array of numbers that can be taken so."""
    if (
        not isinstance(array, np.ndarray)
        or array.dtype.kind not in "biuf"
        or array.ndim not in (2, 3)
        or not array.size
    ):
        return None
    if array.ndim == 2:
        return array[..., None]
    return array if array.shape[2] <= 4 else array.transpose(1, 2, 0) if array.shape[0] <= 4 else None


def tile(image: NDArray[Any]) -> Pixels:
    """RGB that fits a cell and keeps its proportions. Shrinking averages pixels, and enlarging repeats them."""
    values = _as_levels(image[..., :3] if image.shape[2] > 2 else image[..., :1])
    scale = SIDE / max(image.shape[:2])
    for length in image.shape[:2]:
        count = max(1, round(length * scale))
        starts = np.arange(count) * length // count
        sums = np.add.reduceat(values, starts, dtype=np.float32)
        values = (sums / np.diff(starts, append=length).clip(1)[:, None, None]).swapaxes(0, 1)
    return np.broadcast_to(values.round().astype(np.uint8), (*values.shape[:2], 3))


def _as_levels(values: NDArray[Any]) -> NDArray[Any]:
    """From 0 to 255. Other types than uint8 may be from 0 to 1 or to 255, and any other range is stretched."""
    if values.dtype == np.uint8:
        return values
    values = np.where(np.isfinite(values), values, 0).astype(np.float64)
    least, most = values.min(), values.max()
    if least >= 0 and most <= 255:
        return values * 255 if most <= 1 else values
    stretched: NDArray[Any] = (values - least) / ((most - least) or 1) * 255
    return stretched


def sheet(tiles: Sequence[Pixels | None], labels: Sequence[str]) -> Pixels:
    """The tiles row by row, each above its label."""
    columns = min(len(tiles), max(8, math.isqrt(len(tiles))))
    caption = (font.HEIGHT * _ZOOM + GAP // 2) * any(labels)
    width, height = SIDE + GAP, SIDE + caption + GAP
    page = np.full((GAP + -(-len(tiles) // columns) * height, GAP + columns * width, 3), _PAPER, np.uint8)
    for number, (pixels, label) in enumerate(zip(tiles, labels, strict=True)):
        cell = page[GAP + number // columns * height :, GAP + number % columns * width :]
        if pixels is not None:
            top, left = (SIDE - pixels.shape[0]) // 2, (SIDE - pixels.shape[1]) // 2
            cell[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        if label:
            ink = _lettering(label)
            top, left = SIDE + GAP // 2, (SIDE - ink.shape[1]) // 2
            cell[top : top + ink.shape[0], left : left + ink.shape[1]][ink] = _INK
    return page


def _lettering(label: str) -> NDArray[np.bool_]:
    """Smaller if it is long, and then cut."""
    most = SIDE // font.WIDTH
    zoom = _ZOOM if len(label) * _ZOOM <= most else 1
    return font.draw(label if len(label) <= most else f"{label[: most - 2]}..").repeat(zoom, 0).repeat(zoom, 1)
