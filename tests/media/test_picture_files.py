"""Decoding, against transformers' load_image, and the files that are refused."""

import base64
import random
import struct
import zlib

import numpy as np
import pytest
from media.pictures import draw, encode
from media_probe import RefusedError
from picture_files import FILES, PICTURE, chunk, png
from transformers.image_utils import load_image

JPEG, PNG, WEBP = FILES["jpeg"], encode(PICTURE), FILES["webp-lossless"]


def claiming(width, height, file=JPEG):
    at = file.index(b"\xff\xc0") + 5
    return file[:at] + struct.pack(">HH", height, width) + file[at + 4 :]


def with_scans(count):
    file = FILES["jpeg-progressive"]
    return file[:-2] + file[file.rindex(b"\xff\xda") : -2] * count + file[-2:]


def overwritten(file, at, data):
    return file[:at] + data + file[at + len(data) :]


@pytest.mark.parametrize("name", FILES)
def test_pixels_are_those_of_load_image(probe, name):
    expected = load_image(base64.b64encode(FILES[name]).decode())
    np.testing.assert_array_equal(probe.picture(FILES[name]), expected)


REFUSALS = {
    "empty": (b"", "the picture is empty"),
    "text": (b"/etc/hostname", "format is unknown; send JPEG, PNG or WebP"),
    **{
        name: (encode(PICTURE, name), f"format is {name}; send")
        for name in ["GIF", "BMP", "TIFF", "PDF"]
    },
    "heic": (b"\0\0\0\x18ftypheic" + bytes(20), "format is HEIC"),
    "avif": (b"\0\0\0\x18ftypavif" + bytes(20), "format is AVIF"),
    "svg": (b"<svg/>", "format is SVG"),
    "bytes": (JPEG + bytes(20 << 20), "bytes, but the limit is 20,971,520"),
    "jpeg-pixels": (claiming(65000, 65000), "65,000 x 65,000 pixels, but the limit is 52,000,000"),
    "png-pixels": (png(2**32 - 1, 2**32 - 1, b""), "pixels, but the limit is 52,000,000"),
    "webp-pixels": (overwritten(WEBP, 21, b"\xff\xff\xff\x0f"), "16,384 x 16,384 pixels"),
    "no-pixels": (png(0, 5, b""), "has 0 x 5 pixels"),
    "ribbon": (encode(draw(201, 1)), "at most 200 times the other"),
    "scans": (with_scans(100), "more than 100 scans"),
    "12-bit": (JPEG.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"), "12 bits a sample"),
    "jpeg-short-of-data": (claiming(7000, 7000), "JPEG file is corrupt: premature end"),
    "jpeg-hole": (JPEG[:-300] + JPEG[-2:], "JPEG file is corrupt: premature end"),
    "png-short-of-data": (png(7000, 7000, bytes(99)), "PNG file is corrupt: Not enough image"),
    "png-checksum": (overwritten(PNG, len(PNG) - 16, b"oops"), "PNG file is corrupt: IDAT: CRC"),
    "png-surplus": (png(1, 1, bytes(4) + random.Random(0).randbytes(1 << 20)), "far more data"),
    "webp-damaged": (overwritten(WEBP, 25, b"\xff" * 40), "WebP file is corrupt"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusal_names_the_cause_and_takes_little_memory(probe, name):
    data, cause = REFUSALS[name]
    probe.picture(JPEG)
    before = probe.peak_memory()
    with pytest.raises(RefusedError, match=f"INVALID_ARGUMENT: .*{cause}"):
        probe.picture(data)
    assert probe.peak_memory() - before < 3 * len(data) + (30 << 20)


@pytest.mark.parametrize("file", [JPEG, FILES["jpeg-progressive"], PNG, WEBP], ids=range(4))
def test_a_truncated_file_is_refused_wherever_it_ends(probe, file):
    for length in range(12, len(file) - 12, 13):
        with pytest.raises(RefusedError, match=r"INVALID_ARGUMENT: the \w+ file is truncated"):
            probe.picture(file[:length])


def test_text_that_inflates_without_end_is_passed_over(probe):
    text = chunk(b"zTXt", b"XML:com.adobe.xmp\0\0" + zlib.compress(bytes(64 << 20), 1))
    probe.picture(JPEG)
    before = probe.peak_memory()
    assert probe.picture(png(1, 1, b"\0abc", before=text)).tobytes() == b"abc"
    assert probe.peak_memory() - before < 30 << 20


@pytest.mark.parametrize("file", [JPEG, PNG, WEBP], ids=range(3))
def test_decoding_can_be_cancelled(probe, file):
    with pytest.raises(RefusedError, match="CANCELLED"):
        probe.picture(file, cancelled=True)


def test_damaged_files_give_pixels_or_a_refusal(probe):
    seeded = random.Random(0)
    originals = [file for file in FILES.values() if len(file) < 20_000]
    outcomes = set()
    for _ in range(3000):
        file = bytearray(seeded.choice(originals))
        for _ in range(seeded.randint(1, 3)):
            at = seeded.randrange(min(len(file), seeded.choice([60, 300, 20_000])))
            file[at : at + seeded.choice([0, 1, 1, 1, 9])] = seeded.choice(
                [b"\0", b"\xff", seeded.randbytes(1), seeded.randbytes(4)]
            )
        try:
            probe.ask("picture", file)
            outcomes.add("pixels")
        except RefusedError as error:
            outcomes.add(str(error).split(":")[0])
    assert outcomes == {"pixels", "INVALID_ARGUMENT"}
