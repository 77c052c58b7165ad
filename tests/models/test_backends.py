import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx_caption
import pytest
import torch

import veilcap
from veilcap.models.backends import graphs, hardware
from veilcap.models.backends.quantise import measure_ranges
from veilcap.models.backends.runtime import Runtime
from veilcap.models.description import EncoderSettings
from veilcap.models.encoder_decoder import export
from veilcap.models.encoder_decoder.encoder import Encoder, resample
from veilcap.models.encoder_decoder.export import export_encoder
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.models.encoder_decoder.frozen_encoder import FrozenEncoder
from veilcap.models.encoder_decoder.siglip_encoder import shrink_grid
from veilcap.training.building import calibrate


@pytest.fixture(scope="module")
def photos(drawings):
    return sorted(drawings.glob("photos/test-*"))


@pytest.fixture(scope="module")
def int8_run(tmp_path_factory, drawings):
    settings = {"encoder.revision": "", "data.photos": 0, "training.epochs": 12}
    folder = tmp_path_factory.mktemp("int8") / "run"
    return veilcap.train("fast", drawings, folder, budget="smoke", settings=settings).folder


def captions(model, inputs, **options):
    return [(x.caption, x.confidence) for x in veilcap.load(model, **options).caption(inputs)]


@pytest.mark.parametrize("recipe", ["attention", "conv-attention", "rdn-pos", "fast"])
def test_onnx_runtime_gives_torchs_captions(recipe, drawings, photos, tmp_path):
    settings = {"encoder.int8": False, "encoder.revision": ""}
    run = veilcap.train(recipe, drawings, tmp_path, budget="smoke", settings=settings).folder
    ours = captions(run, photos, backend="onnx")
    theirs = captions(run, photos, backend="torch", precision="fp32")
    assert ours == [(text, pytest.approx(confidence, abs=1e-4)) for text, confidence in theirs]


def test_int8_stays_close_and_ignores_companions(int8_run, photos):
    together = captions(int8_run, photos, precision="int8")
    captioner = veilcap.load(int8_run, precision="int8")
    for photo, (text, confidence) in zip(photos, together, strict=True):
        [alone] = captioner.caption(photo)
        assert (alone.caption, alone.confidence) == (text, pytest.approx(confidence, abs=1e-5))
    exact = captions(int8_run, photos, precision="fp32")
    assert [x for _, x in together] == pytest.approx([x for _, x in exact], abs=0.05)


@pytest.mark.parametrize("limit", [63, 127])
@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_an_int8_encoder_is_close_and_ignores_companions(name, limit, monkeypatch):
    if limit > hardware.int8_weight_limit():
        pytest.skip("this processor would overflow")
    monkeypatch.setattr(hardware, "int8_weight_limit", lambda: limit)
    torch.manual_seed(0)
    encoder = Encoder(EncoderSettings(name=name, pretrained=False, size=64), "photo")
    inputs = list(np.random.default_rng(0).random((4, 3, 64, 64), np.float32))
    if name == "test_resnet":
        encoder.ranges = measure_ranges(export_encoder(encoder), inputs)
    else:
        assert calibrate(encoder, None, []) == {}
    frozen = FrozenEncoder(encoder.spec, lambda: encoder, Runtime("cpu", "onnx", "int8"))
    frozen.prepare()
    found, exact = frozen(inputs).pooled, encoder(torch.from_numpy(np.stack(inputs))).pooled
    assert 1e-4 < np.linalg.norm(found - exact.numpy()) / exact.norm() < 0.08
    assert np.array_equal(frozen([inputs[0], 50 * inputs[1]]).pooled[0], found[0])


def test_concurrent_starts_export_once_and_damage_is_repaired(empty_cache):
    encoder = Encoder(EncoderSettings(name="colour", size=8), "photo")
    graph, exports = export_encoder(encoder).SerializeToString(), []

    traced = set(empty_cache.glob("onnx/*.onnx"))

    def start(_):
        return graphs.open_graph("encoder", "a", lambda: exports.append(1) or graph)

    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(start, range(4)))) == 4
    assert len(exports) == 1
    [file] = set(empty_cache.glob("onnx/*.onnx")) - traced
    file.write_bytes(file.read_bytes().replace(b"pooled", b"poodle"))
    assert start(0).get_outputs()[0].name == "pooled"
    assert len(exports) == 2


def test_exported_files_caption_without_veilcap(cli, photo_run, photos, tmp_path):
    assert cli("export", "--model", photo_run, "-o", tmp_path).code == 0
    [expected] = veilcap.load(photo_run, precision="fp32").caption(photos[0], beam=1)
    assert onnx_caption.caption(tmp_path, photos[0]) == expected.caption.lower()
    assert b"site-packages" not in (tmp_path / "step.onnx").read_bytes()
    assert "already exists" in cli("export", "--model", photo_run, "-o", tmp_path).err


@pytest.mark.parametrize(
    ("device", "flags", "options", "expected"),
    [
        ("cuda:8", "", {}, ("cuda", "torch", "bf16")),
        ("cuda:7", "", {}, ("cuda", "torch", "fp16")),
        ("cuda:7", "", {"training": True}, ("cuda", "torch", "fp32")),
        ("cuda:8", "avx2", {"int8": True}, ("cuda", "torch", "bf16")),
        ("cuda:8", "avx2", {"int8": True, "precision": "int8"}, ("cpu", "onnx", "int8")),
        ("mps", "asimddp", {"training": True}, ("mps", "torch", "fp32")),
        ("mps", "asimddp", {"int8": True}, ("cpu", "onnx", "int8")),
        ("cpu", "avx2", {}, ("cpu", "auto", "fp32")),
        ("cpu", "sse2", {"int8": True}, ("cpu", "auto", "fp32")),
        ("cpu", "avx2 avx512_bf16", {}, ("cpu", "torch", "bf16")),
        ("cpu", "avx2 avx512_bf16", {"int8": True}, ("cpu", "onnx", "int8")),
        ("cpu", "avx2", {"int8": True, "backend": "torch"}, ("cpu", "torch", "fp32")),
    ],
)
def test_the_choice_of_runtime(monkeypatch, device, flags, options, expected):
    kind, _, capability = device.partition(":")
    monkeypatch.setattr(hardware, "cpu_flags", lambda: set(flags.split()))
    monkeypatch.setattr(hardware, "_has_gpu_driver", lambda: kind != "cpu")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: kind == "cuda")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (int(capability), 0))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: kind == "mps")
    monkeypatch.setattr(hardware, "fault_of", lambda _: None)
    assert Runtime.choose(**options) == Runtime(*expected)


def test_a_card_that_torch_has_no_kernels_for_is_passed_over(monkeypatch, caplog):
    def refuse(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging")

    assert hardware.fault_of("cpu") is None
    monkeypatch.setattr(hardware, "_has_gpu_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", refuse)
    assert Runtime.choose().device == "cpu"
    assert "using the CPU, since torch cannot compute on cuda: CUDA error: no kernel" in caplog.text
    with pytest.raises(veilcap.VeilcapError, match="no kernel image"):
        Runtime.choose("cuda")


def test_apples_gpu_is_never_asked_to_pool(monkeypatch):
    from torch._subclasses import FakeTensorMode

    asked, pool = [], torch.nn.functional.adaptive_avg_pool2d
    monkeypatch.setattr(
        torch.nn.functional,
        "adaptive_avg_pool2d",
        lambda x, n: asked.append(x.device) or pool(x, n),
    )
    with FakeTensorMode():
        grid = resample(torch.empty(2, 64, 3, device="mps"), 14)
    assert (grid.shape, grid.device.type, asked) == ((2, 196, 3), "mps", [torch.device("cpu")])


def test_int8_needs_a_model_that_was_measured(cli, photo_run, photos):
    result = cli("caption", photos[0], "--model", photo_run, "--precision", "int8")
    assert (result.code, "encoder.int8=true" in result.err) == (2, True)


def test_a_failed_export_is_told_and_torch_still_runs_the_model(
    int8_run, photos, empty_cache, monkeypatch, tmp_path
):
    folder = shutil.copytree(int8_run / "model", tmp_path / "model")
    (folder / "graphs.zip").unlink()
    monkeypatch.setattr(hardware, "int8_is_fast", lambda: True)
    monkeypatch.setattr(export, "_export", None)
    with pytest.raises(veilcap.VeilcapError, match="Use --backend torch"):
        veilcap.load(folder, device="cpu")
    assert all(text for text, _ in captions(folder, photos, device="cpu", backend="torch"))


def test_training_ends_well_though_its_graphs_cannot_be_made(
    drawings, empty_cache, monkeypatch, tmp_path, caplog
):
    monkeypatch.setattr(export, "_export", None)
    run = veilcap.train("tiny", drawings, tmp_path / "run", budget="smoke", backend="torch")
    assert "will run only where PyTorch is installed" in caplog.text
    assert StoredModel(run.folder).graphs is None


@pytest.mark.parametrize("side", [1, 3, 7, 13])
def test_siglips_grid_shrinks_as_in_torch(side):
    cells = np.random.default_rng(0).random((196, 5), np.float32)
    expected = resample(torch.from_numpy(cells)[None], side)[0].numpy()
    assert shrink_grid(cells, side) == pytest.approx(expected, abs=1e-6)


def test_threads_keep_within_a_containers_quota(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda _: 1)
    assert hardware.cores() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert hardware.cores() == 3
