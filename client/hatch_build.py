"""The client's wheel holds veilcap's code, and none of its weights or other data."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CodeAlone(BuildHookInterface):
    def initialize(self, version, build_data):
        source = Path(self.root).parent / "src"
        for file in (*source.glob("veilcap/**/*.py"), *source.glob("veilcap/*.pyi")):
            build_data["force_include"][str(file)] = file.relative_to(source).as_posix()
        build_data["force_include"][str(source.parent / "LICENSE")] = "veilcap/LICENSE"
