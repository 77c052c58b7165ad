"""What the light client costs: its install, its memory, and its upload for one photo.

python benchmarks/private_client.py [--model M]
"""

import argparse
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from veilcap.private.cluster import CLUSTER_FILE
from veilcap.private.local import local_cluster
from veilcap.private.processes import prepare

CHECKOUT = Path(__file__).resolve().parents[1]
# A small go-between, since a child's peak starts from its parent's size. Linux adds what a child
# wrote to its parent's count.
WATCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage, written = resource.getrusage(resource.RUSAGE_CHILDREN), open("/proc/self/io").read().split()
print(f"Peak memory: {usage.ru_maxrss * 1024 / 1e6:.0f} MB")
print(f"Processor time: {usage.ru_utime + usage.ru_stime:.1f} s, with its start")
print(f"Sent, with TLS: {int(written[written.index('wchar:') + 1]) / 1e6:.1f} MB")
"""


def megabytes(folder):
    return sum(x.stat().st_size for x in folder.rglob("*") if x.is_file()) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="private")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as scratch:
        venv.create(folder := Path(scratch))
        install = sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install"
        pinned = "--quiet", "--constraint", CHECKOUT / "constraints.txt"
        subprocess.run([*install, *pinned, CHECKOUT / "client"], check=True)
        [packages] = folder.glob("lib/*/site-packages")
        print(f"Installed, with its dependencies and their bytecode: {megabytes(packages):.0f} MB")
        print("Weights:", len([*packages.rglob("*.safetensors"), *packages.rglob("*.onnx")]))
        with local_cluster(prepare(model)) as client:
            options = "--cluster", client.member.key_file.with_name(CLUSTER_FILE)
            photo = CHECKOUT / "examples" / "photos" / "cat.jpg"
            command = sys.executable, "-I", "-c", WATCH, folder / "bin" / "veilcap-client"
            subprocess.run([*command, photo, *options], env={}, check=True)


if __name__ == "__main__":
    main()
