"""ImageDecoder, on streams written here."""

import struct

import numpy as np
import pytest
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


def test_compressed_formats_are_refused_by_name():
    refuses(*decoder(b"\x89PNG\r\n\x1a\n"), "PNG images are not supported")
