"""An image file as a model's input."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

IMAGE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pfm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_WHITE_8_BIT, _WHITE_16_BIT, _WHITE_FLOAT = 255, 65535, 1


def _pixels(path: Path, height: int, width: int, channels: int) -> tuple[NDArray[Any], int]:
    """The upright, resized pixels with channels last, and the value that stands for white."""
    try:
        from PIL import Image, ImageOps
    except ImportError as error:
        raise ValueError("Reading an image needs Pillow: pip install pillow") from error

    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
    if upright.mode[0] not in "IF":
        return np.atleast_3d(np.asarray(upright.convert(_MODES[channels]).resize((width, height)))), _WHITE_8_BIT
    # Pillow's own conversion would clip these grey images at 255, and its resizing overshoots at edges.
    grey, white = np.asarray(upright, np.float32), _WHITE_FLOAT if upright.mode == "F" else _WHITE_16_BIT
    grey = np.clip(np.asarray(Image.fromarray(grey).resize((width, height))), np.nanmin(grey), np.nanmax(grey))
    return np.dstack([grey, grey, grey, np.full_like(grey, white)][:channels]), white


def _default_bounds(dtype: np.dtype[Any], white: int) -> tuple[float, float]:
    """An integer input gets as many levels as both it and the image have."""
    if dtype.kind not in "iu":
        return 0, 1
    limits = np.iinfo(dtype)
    levels = max(white, _WHITE_8_BIT)
    return (0, levels) if levels <= limits.max else (limits.min, limits.max)


def read_image(path: Path, shape: Sequence[int], dtype: np.dtype[Any], bounds: Sequence[float] | None) -> NDArray[Any]:
    """Black and white become the two bounds."""
    if len(shape) not in (3, 4) or not {shape[-1], shape[-3]} & _MODES.keys():
        raise ValueError(f"{path} is an image, but the input's shape is {shape}")
    channels_last = shape[-1] in _MODES
    height, width, channels = shape[-3:] if channels_last else (*shape[-2:], shape[-3])
    pixels, white = _pixels(path, height, width, channels)
    low, high = bounds or _default_bounds(dtype, white)
    values = low + (pixels if channels_last else pixels.transpose(2, 0, 1)).astype(float) * ((high - low) / white)
    if dtype.kind != "f":
        values = values.round()
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= values.min() <= values.max() <= np.iinfo(dtype).max:
        raise ValueError(f"{path} gives values from {values.min():g} to {values.max():g}, which do not fit {dtype}")
    return np.broadcast_to(values, shape).astype(dtype, order="C")
