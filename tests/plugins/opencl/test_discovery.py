"""Drivers that no test machine has are stood in for by their answers to discovery's questions."""

import os
import subprocess
import sys
from types import SimpleNamespace

import attrs
import pyopencl as cl
import pytest

import tensel as ts
from tensel.model import Family, preset
from tensel.plugins.registry import registry
from tensel_opencl import OpenClBackend, capabilities, discovery

POCL = "Portable Computing Language"


class Answers(SimpleNamespace):
    __hash__ = object.__hash__


def install(monkeypatch, devices, name=""):
    discovery.usable_devices()
    monkeypatch.setattr(cl, "get_platforms", lambda: [Answers(name=name, get_devices=devices.copy)])


def device(name, kind="GPU", platform="", driver="1.0", version="OpenCL 3.0"):
    return Answers(
        name=name,
        type=getattr(cl.device_type, kind),
        platform=SimpleNamespace(name=platform),
        driver_version=driver,
        version=version,
        available=True,
        compiler_available=True,
    )


def run(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_gpus_come_first_and_a_processor_is_listed_once(monkeypatch):
    listed = [
        device("wheel", "CPU", POCL, "3.0-rc2"),
        device("system", "CPU", POCL, "3.1+debian"),
        device("ancient", version="OpenCL 1.1 Mesa"),
        device("FPGA emulator", "ACCELERATOR"),
        device("first"),
        device("second"),
    ]
    install(monkeypatch, listed)
    names = [each.name for each in discovery.usable_devices()]
    assert names == ["first", "second", "system", "FPGA emulator"]


def test_the_wheels_pocl_is_refused_without_a_linker(monkeypatch, tmp_path):
    wheel = device("wheel", "CPU", POCL, "3.0-rc2")
    install(monkeypatch, [wheel])
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not discovery.describe_devices(unusable := {})
    assert "apt install binutils" in unusable["wheel"]
    (tmp_path / "ld").touch(0o755)
    assert discovery.usable_devices() == [wheel]


def test_a_pocl_that_does_not_know_the_processor_is_refused(monkeypatch):
    version = "OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-generic"
    install(monkeypatch, [device("wheel", "CPU", POCL, "3.0-rc2", version)])
    assert not discovery.describe_devices(unusable := {})
    assert "older than this processor" in unusable["wheel"]


@pytest.mark.parametrize(
    ("setting", "offered"), [("", "libnvidia-opencl.so.1"), ("OCL_ICD_VENDORS", "None")]
)
def test_nvidias_library_is_offered_to_the_loader_only_if_the_user_set_nothing(setting, offered):
    code = f"""
import os, pyopencl, tensel_opencl.loader
for name in "OCL_ICD_FILENAMES", "OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH":
    os.environ.pop(name, None)
os.environ["{setting or "UNRELATED"}"] = "theirs"
pyopencl.get_platforms = lambda: print(os.environ.get("OCL_ICD_FILENAMES")) or []
tensel_opencl.loader.start = pyopencl.get_platforms
tensel_opencl.OpenClBackend().unusable_devices()
"""
    first, *later = run(code).split()
    assert (first, set(later)) == (offered, {"None"})


def test_without_a_driver_the_error_tells_what_to_install(tmp_path):
    code = """
import os, pyopencl, tensel
os.environ.pop("PYOPENCL_HOME")  # Through it, the loader finds the PoCL wheel.
try:
    tensel.device("opencl")
except tensel.DeviceError as error:
    print(error)
"""
    said = run(code, OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="")
    assert "pip install pocl-binary-distribution" in said


def test_a_driver_without_a_device_is_named(monkeypatch):
    install(monkeypatch, [], POCL)
    assert "finds no device; set POCL_CACHE_DIR" in OpenClBackend().unusable_devices()[POCL]


def test_a_device_that_fails_is_named_beside_one_that_works(one_dev, monkeypatch):
    listed = [device("broken"), one_dev.native.device, device("ancient", version="OpenCL 1.1")]
    install(monkeypatch, listed)
    backend = OpenClBackend()
    assert [info.name for info in backend.devices()] == [one_dev.info.name]
    reasons = backend.unusable_devices()
    assert "cannot be opened" in reasons["broken (opencl:0)"]
    assert "1.2 is needed" in reasons["ancient"]


def test_a_driver_whose_library_is_missing_is_named(monkeypatch, tmp_path):
    (tmp_path / "gone.icd").write_text("libgone.so\n")
    discovery.usable_devices()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    assert "libgone.so" in discovery.idle_drivers()[str(tmp_path / "gone.icd")]


def test_on_macos_webgpu_comes_first(monkeypatch):
    webgpu = registry().backends["webgpu"]
    assert OpenClBackend().priority > webgpu.priority
    monkeypatch.setattr(sys, "platform", "darwin")
    assert OpenClBackend().priority < webgpu.priority


@pytest.mark.parametrize(
    ("identity", "refused"),
    [
        ("QUALCOMM Adreno(TM) OpenCL 2.0 Adreno(TM) 540", True),
        ("QUALCOMM Adreno(TM) OpenCL 1.2 Adreno(TM) 330", True),
        ("QUALCOMM Adreno(TM) OpenCL 2.0 Adreno(TM) 640", False),
        ("QUALCOMM Adreno(TM) 740 OpenCL 3.0 Adreno(TM) 740", False),
        ("Mali-G510 r0p0 OpenCL 3.0 v1.r505", False),
    ],
)
def test_only_old_adrenos_lack_arrays_of_one_layer(identity, refused):
    info = attrs.evolve(preset("adreno"), quirks=capabilities.quirks_of(identity))
    assert ts.TensorDescriptor((2, 2, 4), storage="texture_array").can_create(info) != refused


@pytest.mark.usefixtures("one_dev")
def test_kernels_run_when_pyopencl_cannot_write_its_cache(tmp_path):
    code = """
import tensel as ts
kernel = ts.Kernel("MAIN_FUNCTION($0) { args.dst.Write(INIT_FLT4(2), 0, 0, 0); }")
print(kernel(dst=ts.device("opencl").empty((1, 1, 4))).numpy().sum())
"""
    (tmp_path / "file").touch()
    said = run(code, XDG_CACHE_HOME=str(tmp_path / "file"), POCL_CACHE_DIR=str(tmp_path))
    assert said == "8.0\n"


def test_emission_imports_no_driver_library():
    code = """
import sys, tensel as ts
kernel = ts.Kernel("MAIN_FUNCTION($0) { args.dst.Write(INIT_FLT4(1), 0, 0, 0); }")
print(kernel.emit("opencl", {"dst": ts.TensorDescriptor((1, 1, 4))}).source)
print("pyopencl" in sys.modules)
"""
    said = run(code)
    assert "__kernel" in said
    assert said.endswith("False\n")


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("QUALCOMM QUALCOMM Adreno(TM)", Family.ADRENO),
        ("ARM Mali-G78 r1p1", Family.MALI),
        ("Advanced Micro Devices, Inc. gfx1030", Family.AMD),
        ("Apple Apple M2", Family.APPLE),
        ("NVIDIA Corporation NVIDIA H100 80GB HBM3", Family.OTHER),
    ],
)
def test_family(name, family):
    assert capabilities.family_of(name) is family
