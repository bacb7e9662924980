"""Real models against ONNX Runtime, each at two sizes. `TENSEL_MODELS=all` runs each everywhere."""

import functools
import json
import os
from pathlib import Path

import numpy as np
import pytest
from skimage import color, data, transform
from tests.conftest import BACKENDS, open_device, pretrained
from tests.plugins.onnx.text import compare, launches, reference

import tensel as ts

pytestmark = pretrained

ENCODER, REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"


def planes(image, batch, *size):
    image = transform.resize(color.gray2rgb(image) if image.ndim == 2 else image, size)
    return np.float32([image, image[::-1, ::-1]][:batch]).transpose(0, 3, 1, 2) * 2 - 1


def reader(task, rows, *sizes):
    from examples.read_text import model_file

    return model_file(task).read_bytes(), [{"x": planes(data.page()[rows], *n)} for n in sizes]


def encoder():
    from huggingface_hub import hf_hub_download

    model, tokenizer = (
        Path(hf_hub_download(ENCODER, name, revision=REVISION))
        for name in ("onnx/model.onnx", "tokenizer.json")
    )
    words = json.loads(tokenizer.read_bytes())["model"]["vocab"]

    def inputs(*sentences):
        ids = np.int64([[words[word] for word in f"[CLS] {each}".split()] for each in sentences])
        return {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}

    both = inputs("yes [SEP] [PAD] [PAD] [PAD] [PAD]", "it runs on any phone [SEP]")
    return model, [inputs("a kernel is written once . [SEP]"), both]


def resnet():
    import torch
    from benchmarks.peers.transformers import exported
    from examples.resnet18 import classify, network, reference

    layers = network.fold(classify.load_state())
    module = reference.Folded(
        {name: list(map(torch.tensor, pair)) for name, pair in layers.items()}
    )
    inputs = [planes(data.chelsea(), *size) for size in [(1, 96, 128), (2, 50, 70)]]
    return exported(module, torch.tensor(inputs[0]), dynamic=(0, 2, 3)), [{"x0": x} for x in inputs]


def vision_transformer(dynamo):
    """From PyTorch's own layers, by either of its exporters."""
    import torch
    from benchmarks.peers.transformers import exported
    from torch import nn

    class Vit(nn.Module):
        def __init__(self):
            super().__init__()
            self.patches, self.head = nn.Conv2d(3, 48, 8, 8), nn.Linear(48, 10)
            self.token, self.places = (nn.Parameter(torch.randn(1, n, 48)) for n in (1, 17))
            options = {"activation": "gelu", "batch_first": True, "norm_first": True}
            layers = [nn.TransformerEncoderLayer(48, 3, 96, **options) for _ in range(2)]
            self.layers = nn.Sequential(*layers, nn.LayerNorm(48))

        def forward(self, images):
            x = self.patches(images).flatten(2).transpose(1, 2)
            x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1) + self.places
            return self.head(self.layers(x)[:, 0])

    torch.manual_seed(0)
    inputs = [planes(data.chelsea(), batch, 32, 32) for batch in (1, 2)]
    module, x = Vit().eval(), torch.tensor(inputs[1])
    if dynamo:
        options = {"input_names": ["x0"], "dynamic_shapes": [{0: "batch"}], "verbose": False}
        file = torch.onnx.export(module, (x,), **options).model_proto.SerializeToString()
    else:
        file = exported(module, x, dynamic=(0,), opset_version=14)
    return file, [{"x0": x} for x in inputs]


MODELS = {
    "detection": functools.partial(reader, "detection", np.s_[:], (1, 96, 192), (2, 64, 96)),
    "orientation": functools.partial(reader, "orientation", np.s_[8:38], (1, 48, 192), (2, 48, 96)),
    "recognition": functools.partial(reader, "recognition", np.s_[8:38], (1, 48, 240), (2, 48, 64)),
    "encoder": encoder,
    "resnet": resnet,
    "traced transformer": functools.partial(vision_transformer, dynamo=False),
    "exported transformer": functools.partial(vision_transformer, dynamo=True),
}
LAUNCHES = {
    "encoder": (47, 6, 13),
    "traced transformer": (21, 2, 5),
    "exported transformer": (21, 2, 5),
}
"""At most so many in all; and those of attention, and of layer norms."""


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", MODELS)
def test_within_1e_4_of_onnx_runtime(name):
    (file, inputs), turn = MODELS[name](), list(MODELS).index(name) % len(BACKENDS)
    session = reference(file)
    for backend in BACKENDS if os.environ["TENSEL_MODELS"] == "all" else [BACKENDS[turn]]:
        model = ts.load(file, device=open_device(backend))
        for each in inputs:
            compare(model, session, each, 1e-4)
    if name in LAUNCHES:
        names, (most, *fused) = launches(model, inputs[1]), LAUNCHES[name]
        assert [names.count(kind) for kind in ("attention", "layer_norm")] == fused
        assert len(names) <= most, names


def test_the_encoder_in_halves(quick_dev):
    file, inputs = encoder()
    compare(ts.load(file, device=quick_dev, precision="f16"), reference(file), inputs[1], 5e-3)
