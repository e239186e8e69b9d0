"""ImageDecoder, on streams written here."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from support import assert_close, build, check, model, node_model, refuses

BLACK, WHITE, RED, BLUE = (0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 0, 255)


def bmp(width, height, bits, palette, pixels):
    info = struct.pack("<IiiHH24x", 40, width, height, 1, bits)
    return struct.pack("<2s8xI", b"BM", 54 + len(palette)) + info + palette + pixels


IMAGES = {
    "text-bitmap": (b"P1 # a comment\n2 1\n10", [[BLACK, WHITE]]),
    "bitmap": (b"P4 2 2\n\x80\x40", [[BLACK, WHITE], [WHITE, BLACK]]),
    "wide-gray": (b"P5 2 1 1000\n\x03\xe8\x00\xc8", [[WHITE, (51, 51, 51)]]),
    "text-color": (b"P3 1 2 1 1 0 0 0 0 1", [[RED], [BLUE]]),
    "upward-bmp": (bmp(1, 2, 24, b"", b"\xff\0\0\0\0\0\xff\0"), [[RED], [BLUE]]),
    "indexed-bmp": (bmp(3, -1, 4, b"\0\0\xff\0\xff\0\0\0", b"\x01\x10\0\0"), [[RED, BLUE, BLUE]]),
}


def decoder(stream, **attributes):
    return node_model("ImageDecoder", [np.frombuffer(stream, np.uint8)], **attributes)


@pytest.mark.parametrize("name", IMAGES)
def test_whole_streams_decode_and_truncated_ones_are_empty(name):
    stream, pixels = IMAGES[name]
    engine = build(model("g (uint8[N] x) => (uint8[H,W,3] y) { y = ImageDecoder(x) }"))
    data = np.frombuffer(stream, np.uint8)
    assert_close(engine.run({"x": data}), [np.array(pixels, np.uint8)])
    for size in range(len(data)):
        assert_close(engine.run({"x": data[:size].copy()}), [np.zeros((0, 0, 3), np.uint8)])


@pytest.mark.parametrize(
    ("pixel_format", "pixels"), [("BGR", [[BLUE], [RED]]), ("Grayscale", [[[76]], [[29]]])]
)
def test_pixel_formats(pixel_format, pixels):
    case = decoder(IMAGES["text-color"][0], pixel_format=pixel_format)
    check(*case, [np.array(pixels, np.uint8)])


def saved(picture, **options):
    file = io.BytesIO()
    picture.save(file, **options)
    return file.getvalue()


FORMATS = [
    {"format": "JPEG"},
    {"format": "JPEG", "progressive": True, "subsampling": 0},
    {"format": "PNG"},
    {"format": "WEBP"},
    {"format": "WEBP", "lossless": True},
    {"format": "TIFF"},
    {"format": "TIFF", "compression": "tiff_lzw"},
    {"format": "JPEG2000"},
    {"format": "JPEG2000", "no_jp2": True},
]


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("options", FORMATS, ids=str)
def test_compressed_images_decode_as_in_pillow(options, mode, capfd):
    pixels = np.random.default_rng(0).integers(0, 256, (21, 34, 3), np.uint8)
    stream = saved(Image.fromarray(pixels).convert(mode), **options)
    engine = build(model("g (uint8[N] x) => (uint8[H,W,3] y) { y = ImageDecoder(x) }"))
    expected = np.array(Image.open(io.BytesIO(stream)).convert("RGB"))
    assert_close(engine.run({"x": np.frombuffer(stream, np.uint8)}), [expected])
    for size in (8, 40, len(stream) // 2):
        cut = np.frombuffer(stream[:size], np.uint8)
        assert_close(engine.run({"x": cut}), [np.zeros((0, 0, 3), np.uint8)])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("mode", ["RGBA", "P"])
def test_alpha_is_dropped_and_palettes_are_looked_up(mode):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 4), np.uint8)
    picture = Image.fromarray(pixels).convert("RGB" if mode == "P" else mode).convert(mode)
    check(*decoder(saved(picture, format="PNG")), [np.array(picture.convert("RGB"))])


def linear_gamma():
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100_000))
    return chunks


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {"format": "PNG", "pnginfo": linear_gamma()}),
        ("RGBA", {"format": "TIFF"}),
        ("LA", {"format": "TIFF"}),
        ("CMYK", {"format": "JPEG"}),
    ],
)
def test_gamma_alpha_and_inks_are_treated_as_in_pillow(mode, options):
    samples = np.random.default_rng(0).bytes(9 * 7 * len(mode))
    stream = saved(Image.frombytes(mode, (9, 7), samples), **options)
    check(*decoder(stream), [np.array(Image.open(io.BytesIO(stream)).convert("RGB"))])


def test_a_huge_size_in_a_header_is_refused():
    stream = bytearray(saved(Image.new("RGB", (8, 8)), format="JPEG"))
    struct.pack_into(">HH", stream, stream.index(b"\xff\xc0") + 5, 60000, 50000)
    refuses(*decoder(bytes(stream)), "50000 x 60000 pixels")
