"""The client's wheel holds veilcap's code, and none of its weights or other data.

The code goes into a folder of its own, which a .pth file puts last on the path. So the client
can be installed and removed beside veilcap, which then comes first.
"""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CodeAlone(BuildHookInterface):
    def initialize(self, version, build_data):
        source, included = Path(self.root).parent / "src", build_data["force_include"]
        for file in (*source.glob("veilcap/**/*.py"), *source.glob("veilcap/*.pyi")):
            included[str(file)] = f"veilcap_client/{file.relative_to(source).as_posix()}"
        included[str(source.parent / "LICENSE")] = "veilcap_client/LICENSE"
        included["veilcap_client.pth"] = "veilcap_client.pth"
