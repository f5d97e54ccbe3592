"""Reads the images in chat messages. Nothing is fetched: an image is in the message, or in a local file."""

from __future__ import annotations

import base64
import io
import os
import re
import sys
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from maskwright.errors import printable

if TYPE_CHECKING:
    from PIL.Image import Image

Source: TypeAlias = "bytes | Image"
"""The bytes of an image's file, which are far smaller than its pixels; or an image of Pillow's."""

PART_TYPES = ("image", "image_url", "input_image")
"""The types of a message's part in transformers, in OpenAI's chat API and in its Responses API."""
URL = re.compile(r"\s*(\w{2,}://|data:)")
DATA_URL = re.compile(r"\s*data:image/[\w.+-]+;base64,")
MAX_PIXELS = 80_000_000
"""Of all the images in one prompt."""

_SOURCE_KEYS = ("image", "image_url", "url", "path")
# Pillow reads many more, and runs another program for some of them.
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")


def is_image(part: Any) -> bool:
    return part.get("type") in PART_TYPES if isinstance(part, Mapping) else _is_pillows(part)


def source_of(part: Any) -> Source:
    """`part` is one for which `is_image` holds. Raises `ValueError`."""
    given = part
    while isinstance(given, Mapping):
        given = next((given[key] for key in _SOURCE_KEYS if given.get(key) is not None), None)
    if _is_pillows(given):
        return _upright_rgb(given)  # A copy, since its owner may draw on it again.
    if isinstance(given, bytes):
        return given
    if not isinstance(given, str | os.PathLike):
        raise ValueError(
            "give it under the key `image`, as a path, a data URL, bytes or an image of Pillow's"
        )
    if isinstance(given, str) and (start := DATA_URL.match(given)):
        try:
            return base64.b64decode("".join(given[start.end() :].split()), validate=True)
        except ValueError:
            raise ValueError("its data URL is not valid Base64") from None
    if isinstance(given, str) and URL.match(given):
        raise ValueError("no URL is fetched; give a file, or a URL that starts like data:image/png;base64,")
    try:
        return Path(given).expanduser().read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {printable(os.fspath(given)[:200])}: {error.strerror}") from None


def digest_of(sources: Sequence[Source]) -> bytes:
    digest = sha256()
    for source in sources:
        data = source if isinstance(source, bytes) else repr(source.size).encode() + source.tobytes()
        digest.update(sha256(data).digest() + bytes([isinstance(source, bytes)]))
    return digest.digest()


def decoded(sources: Sequence[Source]) -> list[Image]:
    """Raises `ValueError`, which names the image at fault by its place among them."""
    images, room = [], MAX_PIXELS
    for number, source in enumerate(sources, 1):
        try:
            images.append(_from_file(source, room) if isinstance(source, bytes) else source)
        except ValueError as error:
            raise ValueError(f"image {number} of the prompt {error}") from None
        room -= images[-1].width * images[-1].height
    return images


def _from_file(data: bytes, most_pixels: int) -> Image:
    from PIL import Image

    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        # A camera's JPEG may carry a second frame, which is only a preview or a depth map.
        has_pages = image.format != "MPO" and getattr(image, "is_animated", False)
        if image.width * image.height <= most_pixels and not has_pages:
            return _upright_rgb(image)
    except Image.DecompressionBombError:
        has_pages = False
    except Exception:  # Pillow's decoders raise errors of many classes.
        raise ValueError(f"is damaged, or is in none of the formats {', '.join(_FORMATS)}") from None
    if has_pages:
        raise ValueError("has several pages or frames; give each as an image of its own")
    raise ValueError(f"is too large: a prompt's images may have {MAX_PIXELS:,} pixels in all")


def _upright_rgb(image: Image) -> Image:
    """As a viewer shows it. A plain conversion makes a clear background black, and 16-bit grey white."""
    from PIL import Image, ImageOps

    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I;16"):
        upright = upright.convert("I").point(lambda value: value / 256)
    if upright.has_transparency_data:
        upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    return upright.convert("RGB")


def _is_pillows(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))
