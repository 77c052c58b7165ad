"""What the light client costs: its install, its memory, and its traffic for one photo.

python benchmarks/private_client.py [--model M]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from veilcap.private.cluster import CLUSTER_FILE
from veilcap.private.links import share_bytes
from veilcap.private.local import local_cluster
from veilcap.private.processes import prepare
from veilcap.private.shares import SERVERS

CHECKOUT = Path(__file__).resolve().parents[1]


def megabytes(folder):
    return sum(x.stat().st_size for x in folder.rglob("*") if x.is_file()) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="private")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as scratch:
        venv.create(folder := Path(scratch))
        install = sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install"
        subprocess.run([*install, "--quiet", CHECKOUT / "client"], check=True)
        [packages] = folder.glob("lib/*/site-packages")
        print(f"Installed, with its dependencies and their bytecode: {megabytes(packages):.0f} MB")
        print("Weights:", len([*packages.rglob("*.safetensors"), *packages.rglob("*.onnx")]))
        with local_cluster(prepare(model)) as client:
            options = "--cluster", client.member.key_file.with_name(CLUSTER_FILE)
            photo = CHECKOUT / "examples" / "photos" / "cat.jpg"
            process = subprocess.Popen([folder / "bin" / "veilcap-client", photo, *options])
            _, status, usage = os.wait4(process.pid, 0)
    up, down = client.offer.pixel_shape(1), client.offer.answer_shape(1)
    print(f"Peak memory: {usage.ru_maxrss * 1024 / 1e6:.0f} MB")
    print(f"Processor time: {usage.ru_utime + usage.ru_stime:.1f} s, with its start")
    print(f"Shares sent: {SERVERS * share_bytes(up) / 1e6:.1f} MB")
    print(f"Shares received: {SERVERS * share_bytes(down):,} bytes")
    sys.exit(bool(status))


if __name__ == "__main__":
    main()
