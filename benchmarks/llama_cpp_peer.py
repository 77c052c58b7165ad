"""The default model's speed against llama.cpp's server, which runs the same model in Q8_0.

    python benchmarks/llama_cpp_peer.py MODEL.gguf MMPROJ.gguf PHOTO_FOLDER [--photos N]

llama.cpp's converter makes the two files from HuggingFaceTB/SmolVLM2-500M-Video-Instruct:

    python convert_hf_to_gguf.py FOLDER --outtype q8_0 --outfile MODEL.gguf
    python convert_hf_to_gguf.py FOLDER --outtype q8_0 --outfile MMPROJ.gguf --mmproj

Both sides go from file to text, with the same prompt and threads, greedily, up to the first full
stop. llama.cpp encodes two tiles even of a small photo, where veilcap encodes one, so its whole
time is divided by its tiles. Its speed depends on its build, whose features are printed.
conda-forge's uses no AVX outside MKL, which flatters veilcap, so give one that was compiled for
your processor with --llama-server.
Exits 1 if the target is missed.
"""

import argparse
import base64
import logging
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx
from machine import describe_machine

import veilcap
from veilcap.media.decoding import Within, encode_picture, read_photo
from veilcap.models.backends.hardware import cores
from veilcap.models.contract import PROMPT
from veilcap.models.names import open_model

TARGET, SLOTS = 4, 4
TOOLS = Path(__file__).parents[1] / ".tools" / "bin"


@contextmanager
def llama_server(program, model, mmproj, log):
    """A client of the server, once that has loaded the model."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "--model", model, "--mmproj", mmproj, "--offline"]
    command += ["--host", "127.0.0.1", "--port", port, "--device", "none", "--no-mmproj-offload"]
    command += ["--threads", cores(), "--parallel", SLOTS, "--cache-ram", 0]
    with (
        log.open("wb") as output,
        subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=None) as client,
    ):
        try:
            while not is_ready(client):
                if server.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.2)
            yield client
        finally:
            server.kill()


def with_fewest_tiles(mmproj, size, folder):
    """A copy. As converted, it enlarges every photo to 2,048 pixels, which makes up to 17 tiles."""
    copy = shutil.copy(mmproj, folder)
    if field := gguf.GGUFReader(copy, "r+").get_field("clip.vision.preproc_image_size"):
        field.parts[field.data[0]][0] = size
    return copy


def is_ready(client):
    with suppress(httpx.TransportError):
        return client.get("/health").is_success
    return False


def ask(client, model, photo):
    """The caption, and the number of tiles that were encoded for it."""
    jpeg = encode_picture(read_photo(photo.read_bytes(), photo.name, Within(model.size)), "JPEG")
    url = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": PROMPT}]
    request = {
        "messages": [{"role": "user", "content": content}],
        "temperature": 0,
        "max_tokens": model.search.max_words,
        "stop": ["."],
    }
    answer = client.post("/v1/chat/completions", json=request).raise_for_status().json()
    # A tile is 64 tokens, and the rest of the prompt is shorter than that.
    tiles = answer["usage"]["prompt_tokens"] // 64
    return answer["choices"][0]["message"]["content"].strip(), tiles


def time_llama_cpp(args, photos):
    """Its seconds, captions and tiles, and the features of its build. It warms itself up."""
    model = open_model("default")
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        mmproj = with_fewest_tiles(args.mmproj, model.size, scratch)
        with (
            llama_server(args.llama_server, args.model, mmproj, log) as client,
            ThreadPoolExecutor(SLOTS) as pool,
        ):
            started = time.perf_counter()
            answers = list(pool.map(lambda photo: ask(client, model, photo), photos))
            seconds = time.perf_counter() - started
        features = re.findall(r"\b([A-Z][A-Z0-9_]+) = 1 \|", log.read_text())
    captions, tiles = zip(*answers, strict=True)
    return seconds, captions, sum(tiles), features


def time_veilcap(photos):
    captioner = veilcap.load(device="cpu")
    captioner.caption(photos[0], beam=1)
    started = time.perf_counter()
    captions = [found.caption for found in captioner.caption(photos, beam=1)]
    return time.perf_counter() - started, captions


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("model", "mmproj", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--photos", type=int, default=4, metavar="N")
    found = shutil.which("llama-server") or shutil.which("llama-server", path=TOOLS)
    parser.add_argument("--llama-server", default=found, required=not found, metavar="PROGRAM")
    args = parser.parse_args()
    logging.disable()
    if not (photos := sorted(args.folder.rglob("*.jpg"))[: args.photos]):
        parser.error(f"{args.folder} holds no .jpg file")

    theirs, their_captions, tiles, features = time_llama_cpp(args, photos)
    ours, our_captions = time_veilcap(photos)
    for photo, our, their in zip(photos, our_captions, their_captions, strict=True):
        print(f"{photo.name}\n  veilcap:   {our}\n  llama.cpp: {their}")
    count = len(photos)
    ratio = (theirs / tiles) / (ours / count)
    print(f"\n{describe_machine()}\nllama.cpp was built with {', '.join(features)}\n")
    print("| Measure | veilcap | llama.cpp | Ratio | Target |\n| --- | ---: | ---: | ---: | ---: |")
    print(f"| Tiles of {count} photos | {count} | {tiles} | | |")
    print(
        f"| Seconds a photo | {ours / count:.2f} | {theirs / count:.2f} | {theirs / ours:.2f} | |"
    )
    print(
        f"| Seconds a tile | {ours / count:.2f} | {theirs / tiles:.2f} | {ratio:.2f} | ≥ {TARGET} |"
    )
    sys.exit(ratio < TARGET)


if __name__ == "__main__":
    main()
