"""Picture files of the kinds that people have, by name. Pillow cannot write some of them."""

import struct
import zlib

import numpy as np
from media.pictures import draw, encode
from PIL import Image, PngImagePlugin

PICTURE = draw(53, 38)
# Where each pass of Adam7 starts, and its steps: x, y, dx, dy.
PASSES = [
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
]


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, data, depth=8, colour=2, interlaced=False, before=b"", after=b""):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    chunks = chunk(b"IHDR", header) + before + chunk(b"IDAT", zlib.compress(data)) + after
    return b"\x89PNG\r\n\x1a\n" + chunks + chunk(b"IEND", b"")


def random_png(depth, colour, interlaced=False, before=b"", after=b""):
    random = np.random.default_rng(depth * 10 + colour)
    channels = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[colour]
    samples = random.integers(0, 1 << depth, (21, 29, channels))
    if depth == 16:
        samples[::2] >>= 8
    if colour == 3:
        before = chunk(b"PLTE", random.bytes(3 << depth)) + before
    data = b""
    for x, y, dx, dy in PASSES if interlaced else [(0, 0, 1, 1)]:
        for row in samples[y::dy, x::dx]:
            bits = row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
            data += b"\0" + np.packbits(bits).tobytes()
    return png(29, 21, data, depth, colour, interlaced, before, after)


def exif(orientation, order=">", kind=3):
    value = struct.pack(order + ("Hxx" if kind == 3 else "I"), orientation)
    maker = struct.pack(order + "HHI4s", 0x10F, 2, 4, b"Ace")
    directory = maker + struct.pack(order + "HHI", 0x112, kind, 1) + value + bytes(4)
    return (b"MM" if order == ">" else b"II") + struct.pack(order + "HIH", 42, 8, 2) + directory


def segment(marker, data):
    return bytes([0xFF, marker]) + struct.pack(">H", len(data) + 2) + data


def jpeg_with(*segments):
    file = encode(PICTURE, "JPEG")
    return file[:2] + b"".join(segments) + file[2:]


def png_with_text(key, value, international=False, zip=False):
    info = PngImagePlugin.PngInfo()
    (info.add_itxt if international else info.add_text)(key, value, zip=zip)
    return encode(PICTURE, pnginfo=info)


def webp_with_a_small_first_frame():
    def riff(kind, data):
        return kind + struct.pack("<I", len(data)) + data + bytes(len(data) % 2)

    def triples(*numbers):
        return b"".join(number.to_bytes(3, "little") for number in numbers)

    frame = triples(3, 2, 52, 37, 100) + b"\0" + encode(PICTURE, "WEBP")[12:]
    chunks = riff(b"VP8X", b"\x02\0\0\0" + triples(69, 49)) + riff(b"ANIM", b"\xff" * 6)
    return riff(b"RIFF", b"WEBP" + chunks + riff(b"ANMF", frame) * 2)


def plain_files():
    transparent = PICTURE.copy()
    transparent.putalpha(draw(53, 38, seed=1).convert("L").point(lambda a: a * (a > 100)))
    inks = Image.merge("CMYK", [*PICTURE.split(), draw(53, 38, seed=2).convert("L")])
    cmyk = encode(inks, "JPEG")
    transform = cmyk.index(b"Adobe") + 11
    more = {"save_all": True, "append_images": [draw(53, 38, seed=3)]}
    plain = encode(PICTURE, "JPEG")
    files = {
        "jpeg": plain,
        "jpeg-444": encode(PICTURE, "JPEG", subsampling=0),
        "jpeg-422": encode(PICTURE, "JPEG", subsampling=1),
        "jpeg-rgb": encode(PICTURE, "JPEG", keep_rgb=True),
        "jpeg-progressive": encode(PICTURE, "JPEG", progressive=True),
        "jpeg-restarts": encode(PICTURE, "JPEG", restart_marker_blocks=2),
        "jpeg-grey": encode(PICTURE.convert("L"), "JPEG"),
        "jpeg-cmyk": cmyk,
        "jpeg-ycck": cmyk[:transform] + b"\2" + cmyk[transform + 1 :],
        "jpeg-two-pictures": encode(PICTURE, "MPO", **more),
        "jpeg-trailer": plain + b"\xff\xda a phone's motion clip",
        "jpeg-stray-bytes": plain.replace(b"\xff\xdb", b"\0\0\xff\xff\xdb", 1),
        "jpeg-thumbnail": jpeg_with(segment(0xE2, encode(draw(8, 8), "JPEG"))),
        "png-one-pixel": encode(draw(1, 1)),
        "png-palette-transparent": encode(transparent.quantize(40)),
        "png-colour-key": random_png(8, 2, before=chunk(b"tRNS", bytes(6))),
        "png-deep-grey-key": random_png(16, 0, before=chunk(b"tRNS", bytes(2))),
        "png-gamma": random_png(8, 2, before=chunk(b"gAMA", struct.pack(">I", 100_000))),
        "png-large-chunk": random_png(8, 2, before=chunk(b"prVt", bytes(9 << 20))),
        "png-no-end": encode(PICTURE)[:-12],
        "png-animated": encode(transparent, **more),
        "png-animated-with-poster": encode(PICTURE, default_image=True, **more),
        "webp": encode(PICTURE, "WEBP"),
        "webp-lossless": encode(PICTURE, "WEBP", lossless=True),
        "webp-transparent": encode(transparent, "WEBP"),
        "webp-transparent-lossless": encode(transparent, "WEBP", lossless=True, exact=True),
        "webp-animated": encode(transparent, "WEBP", **more),
        "webp-small-first-frame": webp_with_a_small_first_frame(),
    }
    depths = {0: [1, 2, 4, 8, 16], 2: [8, 16], 3: [1, 2, 4, 8], 4: [8, 16], 6: [8, 16]}
    for colour in depths:
        for depth in depths[colour]:
            files[f"png-type{colour}-{depth}bit"] = random_png(depth, colour)
            files[f"png-type{colour}-{depth}bit-interlaced"] = random_png(depth, colour, True)
    return files


def turned_files():
    prefix = b"Exif\0\0"
    xmp = '<rdf:Description tiff:Orientation="8"/>'
    profile = f"\nexif\n{len(exif(6))}\n{exif(6)[:9].hex()}\n{exif(6)[9:].hex()}\n"
    files = {f"jpeg-exif{n}": encode(PICTURE, "JPEG", exif=prefix + exif(n)) for n in range(10)}
    return files | {
        "jpeg-exif-intel": jpeg_with(segment(0xE1, prefix + exif(6, "<"))),
        "jpeg-exif-long": jpeg_with(segment(0xE1, prefix + exif(6, kind=4))),
        "jpeg-exif-in-two": jpeg_with(
            segment(0xE1, prefix + exif(6)[:15]), segment(0xE1, prefix + exif(6)[15:])
        ),
        "jpeg-exif-unreadable": jpeg_with(segment(0xE1, prefix + b"no TIFF at all")),
        "jpeg-xmp": encode(PICTURE, "JPEG", xmp=xmp.encode()),
        "jpeg-exif-over-xmp": encode(PICTURE, "JPEG", exif=prefix + exif(1), xmp=xmp.encode()),
        "png-exif": encode(PICTURE, exif=exif(6)),
        "png-exif-at-the-end": random_png(8, 2, after=chunk(b"eXIf", exif(5))),
        "png-exif-as-text": png_with_text("Raw profile type exif", profile),
        "png-exif-as-deflated-text": png_with_text("Raw profile type exif", profile, zip=True),
        "png-xmp": png_with_text("XML:com.adobe.xmp", "<tiff:Orientation>6<", True),
        "png-xmp-deflated": png_with_text("XML:com.adobe.xmp", xmp, True, zip=True),
        "webp-exif": encode(PICTURE, "WEBP", exif=exif(7)),
        "webp-xmp": encode(PICTURE, "WEBP", xmp=xmp.encode()),
    }


FILES = plain_files() | turned_files()
