"""Caption a few photos, then encrypt them with age, and index and search the vault."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

COMMANDS = (
    "caption photos",
    "keygen demo.key",
    "encrypt photos --key demo.key -o vault",
    "index vault --key demo.key -o vault.db",
    "publish vault.db --key demo.key",
    "search vault.db --key demo.key something hot to drink",
)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(__file__).with_name("photos"), Path(folder, "photos"))
        for command in COMMANDS:
            print(f"\n$ veilcap {command}", flush=True)
            arguments = [sys.executable, "-m", "veilcap", *command.split()]
            subprocess.run(arguments, cwd=folder, check=True)


if __name__ == "__main__":
    main()
