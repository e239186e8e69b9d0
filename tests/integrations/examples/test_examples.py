"""The worked examples, as a user runs them, on trained models."""

import http.client
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import onnxruntime
import pytest
import skimage.data
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer
from torchvision.transforms import v2

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
CATS, ESPRESSO = range(281, 286), 967  # ImageNet's classes
TEXTS = ["A cat sleeps on the sofa.", "The kitten is napping on a couch, déjà.", "Rates rose."]


def test_photograph(tmp_path):
    classifier = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(classifier, example, tmp_path / "model.onnx", opset_version=17, dynamo=False)
    frames = {
        "cat.png": skimage.data.chelsea(),
        "cup.png": skimage.data.coffee(),
        "tall.png": skimage.data.chelsea()[:, 100:300],
    }
    for name, frame in frames.items():
        Image.fromarray(frame).save(tmp_path / name)
    command = [sys.executable, EXAMPLES / "photograph.py", "model.onnx", *frames]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    best = {name: (float(chance), int(top)) for name, chance, top in map(str.split, lines[::5])}
    assert best["cat.png"][1] in CATS
    assert best["cup.png"][1] == ESPRESSO

    normalise = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    steps = [
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Resize(256),
        v2.CenterCrop(224),
    ]
    for name, frame in frames.items():
        with torch.no_grad():
            chances = classifier(normalise(v2.Compose(steps)(frame))[None])[0].softmax(0)
        # The two round the resized size, and so place the crop, up to a pixel apart.
        assert best[name] == (pytest.approx(chances.max().item(), abs=0.05), chances.argmax())


@pytest.fixture(scope="module")
def minilm():
    names = ("onnx/model.onnx", "tokenizer.json")
    return [hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in names]


@pytest.fixture(scope="module")
def post(minilm):
    command = [sys.executable, EXAMPLES / "embeddings.py", *minilm, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:

        def send(body, **headers):
            connection = http.client.HTTPConnection("127.0.0.1", url.port, timeout=60)
            connection.request("POST", url.path, body, headers)
            with connection.getresponse() as response:
                return response.status, json.load(response)

        try:
            url = urlsplit(service.stdout.readline().split()[-1])
            yield send
        finally:
            service.terminate()


def embedded_alone(minilm, texts):
    """By ONNX Runtime, and without padding."""
    session = onnxruntime.InferenceSession(minilm[0])
    tokenizer = Tokenizer.from_file(minilm[1]).compile()
    for text in texts:
        ids = np.int64([tokenizer.encode(text, padding=None).ids])
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, feeds)[0][0].mean(0)
        yield mean / np.linalg.norm(mean)


def test_embeddings_for_concurrent_clients(minilm, post):
    expected = np.array(list(embedded_alone(minilm, TEXTS)))
    assert expected[0] @ expected[1] > expected[0] @ expected[2] + 0.3

    def ask(first):
        status, reply = post(json.dumps({"texts": TEXTS[first:]}))
        assert status == 200
        np.testing.assert_allclose(reply["embeddings"], expected[first:], atol=1e-5)

    with ThreadPoolExecutor(4) as clients:
        list(clients.map(ask, [0, 1, 2] * 4))


@pytest.mark.parametrize(
    ("body", "headers", "message"),
    [
        ("not JSON", {}, "Expecting value"),
        ('{"texts": "one"}', {}, "expected"),
        ('{"texts": []}', {}, "there are 0 texts"),
        ('{"texts": ["\\ud800"]}', {}, "surrogates"),
        (None, {"Content-Length": "2000000"}, "2000000 bytes"),
    ],
)
def test_the_service_explains_a_bad_request(post, body, headers, message):
    status, reply = post(body, **headers)
    assert status == 400
    assert message in reply["error"]
    assert post(json.dumps({"texts": ["", "long " * 1000]}))[0] == 200
