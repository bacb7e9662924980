"""What users stored with a release, as `make.py` wrote it there, still opens and works."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from tests.release import make

import tensel as ts
from tensel import ops
from tensel.lang.includes import gather
from tensel.lang.preprocessor import preprocess
from tensel.lang.tokens import read_source

IMAGE = np.arange(24, dtype="float32").reshape(2, 3, 4)


@pytest.fixture(params=["bc1a20c"])
def stored(request):
    return Path(__file__).parent / request.param


def test_kernels(stored, one_dev):
    kernels, src = pickle.loads((stored / "kernels.pickle").read_bytes()), one_dev.tensor(IMAGE)
    results = {
        "plain": (kernels["plain"](src=src, shift=0, gain=2), 2 * IMAGE),
        "options": (kernels["options"](src=src, gain=3), 3 * np.roll(IMAGE, -2, 1)),
        "fused": (kernels["fused"](src=src, gain=2.0), 2 * IMAGE + 0.5),
        "native": (kernels["native"](src=src), np.broadcast_to(IMAGE[0, 0], IMAGE.shape)),
        "elementwise": (kernels["elementwise"](src=src), -1 - IMAGE),
    }
    for name, (result, expected) in results.items():
        np.testing.assert_array_equal(result.numpy(), expected, name)
    assert (kernels["options"].name, kernels["options"].precision) == ("affine", "f32_f16")


def test_descriptors_and_packed_tensors(stored):
    descriptors = pickle.loads((stored / "descriptors.pickle").read_bytes())
    assert descriptors == make.descriptors()
    with np.load(stored / "packed.npz") as packed:
        for name, descriptor in descriptors.items():
            np.testing.assert_array_equal(descriptor.unpack(packed[name]), make.VALUES, name)


def test_a_host_for_its_manifest_reads_ours(stored):
    manifest = ts.Kernel(make.AFFINE).emit("opencl", make.EXPORTED).manifest
    assert manifest == json.loads((stored / "manifest.json").read_text("utf-8"))


def test_every_documented_name_takes_its_parameters_in_their_order(stored):
    then, now = json.loads((stored / "interface.json").read_text("utf-8")), make.interface()
    # Only core makes a launch or a module, and `key` was a slot that the manual does not name.
    for name in "tensel.Launch", "tensel.ir.Module", "tensel.Tensor.key":
        del then[name]
    assert then.keys() - now.keys() == set()
    for name, parameters in then.items():
        kept = [each for each in now[name].split() if each in parameters.split()]
        assert kept == parameters.split(), name


def test_every_kernel_file_takes_the_arguments_that_it_took(stored):
    for name, arguments in json.loads((stored / "files.json").read_text("utf-8")).items():
        path = ops.KERNELS / name
        text = path.read_text("utf-8")
        includes = gather(text, str(path), (), is_file=True)
        code = " ".join(token.text for token in preprocess(read_source(text, str(path)), includes))
        assert set(re.findall(r"args \. (\w+)", code)) == set(arguments.split()), name
