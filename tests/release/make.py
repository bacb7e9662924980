"""Write the files that a release must leave readable. Run it with that release installed.

    python tests/release/make.py tests/release/COMMIT

Copy its example packages there too. Its disk cache is not kept,
because the keys hold the name of the device.
"""

import importlib
import inspect
import json
import pickle
import re
import sys
from pathlib import Path

import numpy as np

import tensel as ts
from tensel import ops

AFFINE = """MAIN_FUNCTION($0) {
  FLT4 v = args.src.Read(X_COORD + args.shift, Y_COORD, S_COORD);
  args.dst.Write(v * args.gain, X_COORD, Y_COORD, S_COORD);
}"""
FIRST_SLICE = """MAIN_FUNCTION($0) {
  __global const float4* slices = args.src.GetHandle();
  args.dst.Write(*slices, X_COORD, Y_COORD, S_COORD);
}"""
VALUES = np.arange(2 * 3 * 5 * 6).reshape(2, 3, 5, 6)
EXPORTED = {"src": ts.TensorDescriptor((3, 5, 6), "float16"), "shift": 1, "gain": 2.0}
DOCUMENTED = """
tensel tensel.model tensel.ir tensel.emit tensel.plugins tensel.ops tensel.testing tensel.dask
tensel_glsl tensel_opencl tensel_webgpu tensel_metal_emit tensel.cli.files:read_array
tensel_opencl.bridges.gl_sharing:device_for tensel_opencl.bridges.egl_sync:ClEventFence
""".split()


def kernels():
    add = ts.Elementwise("out_value = in_value + args.bias;")
    return {
        "plain": ts.Kernel(AFFINE),
        "options": ts.Kernel(
            AFFINE,
            name="affine",
            precision="f32_f16",
            bounds="wrap",
            constants={"shift": 2},
            scalars={"gain": "float"},
            specialize=["width", "grid"],
        ),
        "fused": ts.Kernel(AFFINE, constants={"shift": 0}).then(add.with_args(bias=0.5)),
        "native": ts.Kernel.native("opencl", FIRST_SLICE, access={"src": "read"}),
        "elementwise": add.then(ts.Elementwise("out_value = -in_value;")).with_args(bias=1.0),
    }


def descriptors():
    made = {
        storage.value: ts.TensorDescriptor(VALUES.shape, "float16", storage=storage)
        for storage in ts.Storage
        if storage != "single_texture_2d"
    }
    return made | {"planar": ts.TensorDescriptor(VALUES.shape, "uint8", axes="bchw")}


def interface():
    """Each public name, and each public member of a class, with its parameters if it has any."""
    found = {}
    for path, _, only in (each.partition(":") for each in DOCUMENTED):
        module = importlib.import_module(path)
        for name in [only] if only else getattr(module, "__all__", ["map_blocks", "map_overlap"]):
            found[f"{path}.{name}"] = _parameters(value := getattr(module, name))
            for member in dir(value) if inspect.isclass(value) else ():
                if not member.startswith("_") and not _is_pythons(value, member):
                    found[f"{path}.{name}.{member}"] = _parameters(getattr(value, member))
    return found


def _is_pythons(cls, member):
    return any(hasattr(base, member) for base in cls.__mro__ if "tensel" not in base.__module__)


def _parameters(value):
    """Those that we define: a constructor that Python supplies changes with its version."""
    code = value.__init__ if inspect.isclass(value) else value
    if not callable(code) or "tensel" not in str(getattr(code, "__module__", "")):
        return ""
    return " ".join(name for name in inspect.signature(value).parameters if name[0] != "_")


def kernel_files():
    """The arguments that each file in `ops.KERNELS` names."""
    return {
        path.name: " ".join(sorted(set(re.findall(r"args\.(\w+)", path.read_text("utf-8")))))
        for path in sorted(ops.KERNELS.glob("*.tsl"))
    }


def main(folder):
    folder.mkdir(exist_ok=True)
    (folder / "kernels.pickle").write_bytes(pickle.dumps(kernels()))
    (folder / "descriptors.pickle").write_bytes(pickle.dumps(descriptors()))
    packed = {name: each.pack(VALUES) for name, each in descriptors().items()}
    np.savez_compressed(folder / "packed.npz", **packed)
    manifest = kernels()["plain"].emit("opencl", EXPORTED).manifest
    (folder / "interface.json").write_text(json.dumps(interface(), indent=0) + "\n", "utf-8")
    (folder / "files.json").write_text(json.dumps(kernel_files(), indent=0) + "\n", "utf-8")
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
