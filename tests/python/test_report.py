"""--exportReport, as headless Chromium shows it."""

import html.parser
import os
import shutil
import subprocess

import onnx
import pytest
from support import model, random

ONCE = ("--duration=0", "--warmUp=0", "--iterations=5", "--builderOptimizationLevel=0")
HOSTILE = "</script><img src=x onerror='document.body.remove()'>\"<!--\x07"
BROWSER = shutil.which("chromium")
pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.skipif(
        not BROWSER and "INGOT_TEST_NEEDS_CHROMIUM" not in os.environ, reason="needs chromium"
    ),
]


class Page(html.parser.HTMLParser):
    """The elements, each as a tag, its attributes and the text that starts it."""

    def __init__(self, text):
        super().__init__()
        self.elements = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.elements.append([tag, dict(attrs), None])

    def handle_data(self, data):
        if self.elements and self.elements[-1][2] is None:
            self.elements[-1][2] = data

    def texts(self, tag, **wanted):
        return [
            t for name, has, t in self.elements if name == tag and wanted.items() <= has.items()
        ]


@pytest.fixture
def show(command, tmp_path):
    """Returns the page of a model, once its script has run."""

    def run(proto, *flags):
        onnx.save(proto, tmp_path / "m.onnx")
        command("--onnx=m.onnx", "--exportReport=r.html", *ONCE, *flags)
        browser = [BROWSER, "--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'profile'}"]
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        shown = subprocess.run(
            [*browser, *offline, "--dump-dom", (tmp_path / "r.html").as_uri()],
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            check=True,
        )
        return Page(shown.stdout)

    return run


def test_every_part_is_drawn_and_names_stay_text(show):
    text = "g (float[4,256] x) => (float[4,256] y) { m = MatMul(x, w) [act] y = Relu(m) }"
    proto = model(text, {"w": random(256, 256)})
    proto.graph.node[0].name = proto.graph.node[1].output[0] = proto.graph.output[0].name = HOSTILE
    page = show(proto, "--bf16", "--layerPrecisions=*:bf16", "--precisionConstraints=prefer")
    assert {HOSTILE, "act"} <= set(page.texts("dd"))
    assert not page.texts("img")
    assert len(page.texts("rect")) == 40
    assert page.texts("polyline")
    assert "MatMul" in page.texts("td")
    assert "Relative L2 error" in page.texts("th")


def test_two_thousand_layers(show):
    nodes = " ".join(f"v{i + 1} = Softmax<axis={i % 2}>(v{i})" for i in range(2000))
    page = show(model(f"g (float[3,5] v0) => (float[3,5] v2000) {{ {nodes} }}"))
    assert len([text for text in page.texts("button") if text == "Softmax"]) == 2000
    assert page.texts("p", id="more") == ["200 of 2000 layers. "]
