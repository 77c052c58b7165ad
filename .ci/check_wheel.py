"""Build the wheels, install them elsewhere, and use them. Arguments go to pip."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import urllib.error
import urllib.request
import venv
from pathlib import Path

from PIL import Image

from veilcap.base.extras import TORCH_MODULES

CHECKOUT = Path(__file__).resolve().parents[1]
EXAMPLES = CHECKOUT / "examples"
MOST_BYTES = 0.9e9  # of the plain install


def run(*command: object) -> str:
    words = list(map(str, command))
    print("$", *words, flush=True)
    return subprocess.check_output(words, text=True)


def expect(condition: object, fault: str) -> None:
    if not condition:
        sys.exit(fault)


class Environment:
    def __init__(self, name: str) -> None:
        self.folder = Path(name).absolute()
        self.scripts = self.folder / "bin"
        venv.create(self.folder, with_pip=True)
        [self.packages] = self.folder.glob("lib/*/site-packages")

    def install(self, *requirements: object) -> None:
        run(self.scripts / "pip", "install", *sys.argv[1:], *requirements)

    def veilcap(self, command: str) -> str:
        return run(self.scripts / "veilcap", *command.split())

    def size(self) -> int:
        return sum(file.lstat().st_size for file in self.packages.rglob("*"))

    def borrow_torch(self) -> None:
        """Link the running environment's torch and CUDA packages, which take minutes to install."""
        for path in Path(sysconfig.get_path("purelib")).iterdir():
            if path.name.startswith(("torch", "functorch", "triton", "nvidia", "cuda")):
                (self.packages / path.name).symlink_to(path)


def check_plain_install(environment: Environment) -> None:
    size, veilcap = environment.size(), environment.veilcap
    print(f"The plain install takes {size / 1e9:.2f} GB.")
    expect(size <= MOST_BYTES, "the plain install is too large")
    for name in (*TORCH_MODULES, "nvidia", "pillow_heif"):
        expect(not (environment.packages / name).exists(), f"the plain install has {name}")

    veilcap("keygen my.key")
    veilcap("encrypt cat.jpg receipt.png --key my.key -o vault")
    for model in ("default", "balanced", "fast", "private"):
        lines = veilcap(f"caption vault --key my.key --model {model} --format jsonl").splitlines()
        captions = [json.loads(line)["caption"] for line in lines]
        print(captions)
        expect(any(re.search(r"\bcat\b", text) for text in captions), f"{model} saw no cat")
    veilcap("index vault --key my.key --model fast -o vault.db")
    for query, file in (("a cat", "cat.jpg"), ("corner bakery", "receipt.png")):
        found = veilcap(f"search vault.db --key my.key --limit 1 {query}")
        expect(file in found, f"a search for {query!r} did not find {file}")
    Image.open("receipt.png").convert("RGB").save("receipt.pdf")
    expect("BAKERY" in veilcap("caption receipt.pdf --model fast --ocr"), "the PDF was not read")
    answer = ask_service(environment, Path("cat.jpg"))
    expect("cat" in answer["caption"] and not answer.get("attention_failed"), f"served {answer}")


def ask_service(environment: Environment, photo: Path) -> dict:
    """As the page does, with a request for attention maps, which only torch could give."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}/v1/captions?attention=true"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = [environment.scripts / "veilcap", "serve", "--model=balanced", f"--port={port}"]
    with subprocess.Popen(command) as server:
        try:
            while server.poll() is None:
                try:
                    return json.load(opener.open(url, photo.read_bytes(), timeout=300))
                except urllib.error.URLError as error:
                    if not isinstance(error.reason, ConnectionRefusedError):
                        raise
                    time.sleep(1)
        finally:
            server.terminate()
    sys.exit("the service did not start")


def check_torch_extra(environment: Environment) -> None:
    veilcap = environment.veilcap
    shutil.copytree(EXAMPLES / "mean-decoder", "plugin")
    shutil.copytree(EXAMPLES / "roll-cipher", "cipher")
    environment.install("./plugin", "./cipher")
    run(environment.scripts / "python", EXAMPLES / "drawings.py", "data")
    veilcap("keygen roll.key --cipher roll")
    veilcap("encrypt cat.jpg --key roll.key -o rolled")
    print(veilcap("audit rolled --key roll.key --no-captions -o report"))
    print(veilcap("study plugin/versus.toml --data data --budget smoke --no-meteor -o study"))


def check_light_client(environment: Environment) -> None:
    print(f"The light client takes {environment.size() / 1e6:.0f} MB, with pip.")
    run(environment.scripts / "python", "-c", "import veilcap.private.client")
    run(environment.scripts / "veilcap-client", "--help")
    expect(not any(environment.folder.rglob("*.safetensors")), "the light client holds weights")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["VEILCAP_CACHE"] = str(Path(scratch, "cache"))
        os.environ.pop("PYTHONPATH", None)
        for name in ("cat.jpg", "receipt.png"):
            shutil.copy(EXAMPLES / "photos" / name, name)
        run(sys.executable, "-m", "build", "--outdir", "dist", CHECKOUT)
        [wheel] = Path("dist").glob("*.whl")

        whole = Environment("whole")
        whole.install(wheel)
        check_plain_install(whole)
        whole.borrow_torch()
        whole.install("--no-compile", f"{wheel}[torch]")
        check_torch_extra(whole)

        light = Environment("light")
        light.install(CHECKOUT / "client")
        check_light_client(light)


if __name__ == "__main__":
    main()
