"""Build the wheels, install them elsewhere with no extra, and use them. Arguments go to pip."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def lend_torch(packages: Path) -> None:
    """Link this environment's torch and CUDA packages, which take minutes to install."""
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if path.name.startswith(("torch", "functorch", "triton", "nvidia", "cuda")):
            (packages / path.name).symlink_to(path)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["VEILCAP_CACHE"] = str(folder / "cache")
        scripts = folder / "venv" / "bin"

        def run(*command: object) -> str:
            words = list(map(str, command))
            print("$", *words, flush=True)
            return subprocess.check_output(words, cwd=folder, text=True)

        run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT)
        venv.create(folder / "venv", with_pip=True)
        lend_torch(next(folder.glob("venv/lib/*/site-packages")))
        run(scripts / "pip", "install", "--no-compile", *sys.argv[1:], *folder.glob("*.whl"))

        shutil.copy(CHECKOUT / "examples" / "drawings.py", folder)
        shutil.copy(CHECKOUT / "examples" / "photos" / "cat.jpg", folder)
        run(scripts / "python", "drawings.py", "data")
        shutil.copytree(CHECKOUT / "examples" / "mean-decoder", folder / "plugin")
        shutil.copytree(CHECKOUT / "examples" / "roll-cipher", folder / "cipher")
        run(scripts / "pip", "install", "./plugin", "./cipher")

        def veilcap(command: str) -> str:
            return run(scripts / "veilcap", *command.split())

        veilcap("keygen my.key")
        veilcap("encrypt cat.jpg --key my.key -o vault")
        result = json.loads(veilcap("caption vault --key my.key --format jsonl"))
        if "cat" not in result["caption"]:
            sys.exit(f"the wheel did not see the cat: {result}")
        print(result)
        veilcap("keygen roll.key --cipher roll")
        veilcap("encrypt cat.jpg --key roll.key -o rolled")
        print(veilcap("audit rolled --key roll.key --no-captions -o report"))
        print(veilcap("study plugin/versus.toml --data data --budget smoke --no-meteor -o study"))

        venv.create(light := folder / "light", with_pip=True)
        run(light / "bin" / "pip", "install", "--no-compile", *sys.argv[1:], CHECKOUT / "client")
        run(light / "bin" / "python", "-c", "import veilcap.private.client; veilcap.__version__")
        run(light / "bin" / "veilcap-client", "--help")
        if any(light.rglob("*.safetensors")):
            sys.exit("the light client holds weights")


if __name__ == "__main__":
    main()
