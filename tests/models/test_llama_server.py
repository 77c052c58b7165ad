"""`server:` models against llama.cpp's real server, which runs a tiny model with random weights."""

import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import gguf
import httpx
import numpy as np
import pytest
from programs import free_ports, program

import veilcap

PHOTOS = sorted((Path(__file__).parents[2] / "examples" / "photos").glob("*.jpg"))
WIDTH, SIDE, PATCH, API_KEY = 32, 64, 16, "the-api-key"
WORDS = ["▁a", "▁red", "▁cat", "▁dog", "▁sits", "▁on", "▁the", "▁bed"]
AROUND_PICTURES = ["<fake_token_around_image>", "<global-img>", "<row_1_col_1>", "\n\n"]
TEMPLATE = "{% for message in messages %}{{ message['content'] }}{% endfor %}:"


def write_gguf(path, architecture, settings, tensors):
    writer = gguf.GGUFWriter(path, architecture)
    for name, value in settings.items():
        is_count = type(value) is int
        kind = gguf.GGUFValueType.UINT32 if is_count else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(name, value, kind)
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_language_model(path, random):
    tokens = ["<unk>", "<s>", "</s>", *WORDS, *AROUND_PICTURES]
    tokens += [f"<0x{byte:02X}>" for byte in range(256)]
    kind = gguf.TokenType
    kinds = [kind.UNKNOWN, kind.CONTROL, kind.CONTROL, *[kind.NORMAL] * len(WORDS)]
    kinds += [kind.USER_DEFINED] * len(AROUND_PICTURES) + [kind.BYTE] * 256
    settings = {
        "llama.block_count": 1,
        "llama.context_length": 256,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": WIDTH,
        "llama.attention.head_count": 1,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": list(map(int, kinds)),
        "tokenizer.chat_template": TEMPLATE,
    }
    output = np.zeros((len(tokens), WIDTH))  # only the words can win
    output[3 : 3 + len(WORDS)] = random(len(WORDS), WIDTH) * 8
    tensors = {"token_embd.weight": random(len(tokens), WIDTH), "output.weight": output}
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        tensors[f"{name}.weight"] = np.ones(WIDTH)
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        tensors[f"blk.0.{name}.weight"] = random(WIDTH, WIDTH)
    return write_gguf(path, "llama", settings, tensors)


def write_vision_tower(path, random):
    vision = {
        "projection_dim": WIDTH,
        "image_size": SIDE,
        "preproc_image_size": SIDE,
        "patch_size": PATCH,
        "embedding_length": WIDTH,
        "feed_forward_length": 2 * WIDTH,
        "block_count": 1,
        "attention.head_count": 1,
        "attention.layer_norm_epsilon": 1e-6,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
        "projector.scale_factor": 2,
    }
    settings = {"clip.has_vision_encoder": True, "clip.projector_type": "idefics3"}
    settings |= {f"clip.vision.{name}": value for name, value in vision.items()}
    tensors = {
        "mm.model.fc.weight": random(WIDTH, 4 * WIDTH),
        "v.patch_embd.weight": random(WIDTH, 3, PATCH, PATCH),
        "v.position_embd.weight": random((SIDE // PATCH) ** 2, WIDTH),
        "v.blk.0.ffn_up.weight": random(2 * WIDTH, WIDTH),
        "v.blk.0.ffn_down.weight": random(WIDTH, 2 * WIDTH),
    }
    for name in ("attn_q", "attn_k", "attn_v", "attn_out"):
        tensors[f"v.blk.0.{name}.weight"] = random(WIDTH, WIDTH)
    for name in ("post_ln", "blk.0.ln1", "blk.0.ln2"):
        tensors[f"v.{name}.weight"] = np.ones(WIDTH)
    return write_gguf(path, "clip", settings, tensors)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("gguf"), np.random.default_rng(0)

    def random(*shape):
        return generator.normal(0, shape[-1] ** -0.5, shape)

    (port,) = free_ports(1)
    options = {
        "--model": write_language_model(folder / "model.gguf", random),
        "--mmproj": write_vision_tower(folder / "mmproj.gguf", random),
        "--host": "127.0.0.1",
        "--port": port,
        "--api-key": API_KEY,
        "--threads": 1,
        "--parallel": 1,
    }
    command = [program("llama-server"), *(str(x) for option in options.items() for x in option)]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([*command, "--offline"]) as server:
        try:
            while not is_ready(url):
                assert server.poll() is None
                time.sleep(0.1)
            yield url
        finally:
            server.kill()


def is_ready(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False


def test_it_captions_a_vault_as_it_does_the_photos(url, cli, age_key, tmp_path, monkeypatch):
    monkeypatch.setenv("VEILCAP_API_KEY", API_KEY)
    veilcap.encrypt_files(PHOTOS, tmp_path / "vault", key=age_key)
    options = "--model", "server:tiny", "--server", url, "--format", "jsonl"
    done = cli("caption", tmp_path / "vault", "--key", age_key, *options)
    rows = [json.loads(line) for line in done.out.splitlines()]
    assert (done.code, len(rows)) == (0, len(PHOTOS))
    assert {f"▁{word}" for row in rows for word in row["caption"].split()} <= set(WORDS)
    assert all(0 < row["confidence"] <= 1 for row in rows)
    assert len({row["confidence"] for row in rows}) == len(PHOTOS)  # it has seen each picture
    assert all(row["uncertain"] for row in rows)  # this model never stops
    plain = veilcap.load("server:tiny", server=url).caption(PHOTOS)
    assert [x.caption for x in plain] == [row["caption"] for row in rows]


def test_its_refusals_end_the_job_with_their_reasons(url, monkeypatch):
    monkeypatch.setenv("VEILCAP_API_KEY", "wrong")
    with pytest.raises(veilcap.VeilcapError, match=r"answers 401 \(Invalid API Key\)"):
        veilcap.load("server:tiny", server=url).caption(PHOTOS)
    monkeypatch.setenv("VEILCAP_API_KEY", API_KEY)
    with pytest.raises(veilcap.VeilcapError, match=r"answers 400 .*context size"):
        veilcap.load("server:tiny", server=url, prompt="Say more. " * 100).caption(PHOTOS)
