import io

import pytest
from PIL import Image

from maskwright.integrations import images


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_an_image_is_read_as_a_viewer_shows_it():
    turned = Image.Exif()
    turned[0x0112] = 6
    photo, clear, deep = images.decoded(
        [
            saved(Image.new("RGB", (8, 4)), "JPEG", exif=turned),
            saved(Image.new("RGBA", (1, 1), (0, 0, 0, 0))),
            saved(Image.new("I;16", (1, 1), 0x4000)),
        ]
    )
    assert (photo.size, clear.getpixel((0, 0)), deep.getpixel((0, 0))) == ((4, 8), (255,) * 3, (64,) * 3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is damaged"),
        (saved(Image.effect_noise((64, 64), 50))[:200], "is damaged"),
        (saved(Image.new("L", (1, 1)), "PPM"), "none of the formats"),
        (
            saved(Image.new("L", (1, 1)), "TIFF", save_all=True, append_images=[Image.new("L", (1, 1))]),
            "pages",
        ),
        (saved(Image.new("1", (8000, 10000))), "too large"),
    ],
    ids=["empty", "cut", "other format", "pages", "large"],
)
def test_a_bad_file_is_named_by_its_place(data, message):
    with pytest.raises(ValueError, match=f"image 2 of the prompt .*{message}"):
        images.decoded([saved(Image.new("L", (1, 1))), data])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (None, "under the key"),
        ("https://example.com/cat.png", "no URL is fetched"),
        ("data:text/plain,cat", "no URL is fetched"),
        ("data:image/png;base64,*", "not valid Base64"),
        ("missing.png", "cannot read missing.png"),
    ],
)
def test_a_source_that_cannot_be_read_is_an_error(given, message):
    with pytest.raises(ValueError, match=message):
        images.source_of({"type": "image", "image": given})


def test_images_with_the_same_bytes_in_another_shape_or_order_have_another_digest():
    wide, tall = Image.new("RGB", (2, 1)), Image.new("RGB", (1, 2))
    lists = [[wide], [tall], [wide, tall], [tall, wide], [b"a", b"b"], [b"ab"]]
    assert len(set(map(images.digest_of, lists))) == len(lists)
