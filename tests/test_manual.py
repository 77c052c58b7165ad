"""Run the commands of the README and of the owner's guides, with a tiny model as the default."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from programs import program

import veilcap
from veilcap.index import library
from veilcap.serving import commands

ROOT = Path(__file__).parents[1]
_BLOCK = re.compile(r"^```(sh|console|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_INSTALLING = {"make", "pip", "python3", "source"}
_OUTPUT_VARIES = {"caption", "search", "keygen", "serve"}  # with the model, or at random
_RECIPIENT_OF = {"age1me...": "my.key", "age1colleague...": "colleague.key"}


@pytest.fixture
def follow(cli, as_default, tmp_path, monkeypatch):
    """Run a page's code blocks in order, in a folder that has what the pages assume."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples/photos", "examples/photos")
    Path("backup").mkdir()
    Path("card").mkdir()
    for number, name in enumerate(["cat.jpg", "rocket.jpg"], 1):
        shutil.copy(f"examples/photos/{name}", f"card/IMG_000{number}.JPG")
    monkeypatch.setattr(library, "FITS", 2)  # the tiny model's cosines mean nothing
    monkeypatch.setattr(commands, "run", lambda *_: None)  # `serve` starts up, and then returns

    def run(line, shown=None):
        name, *arguments = shlex.split(line, comments=True)
        if name in _INSTALLING:
            return
        if name != "veilcap":
            subprocess.run([program(name), *arguments], check=True)
            return
        arguments = [_with_real_recipient(argument) for argument in arguments]
        if arguments[0] == "serve":
            arguments += ["--port", "0"]
        result = cli(*arguments)
        assert result.code == 0, f"{line}\n{result.err}"
        if shown is not None and arguments[0] not in _OUTPUT_VARIES:
            assert shown.endswith(result.out), line
            assert shown.removesuffix(result.out) in result.err, line

    def follow(page):
        blocks = _BLOCK.findall((ROOT / page).read_text())
        assert blocks
        for language, code in blocks:
            if language == "python":
                exec(code, {})
            elif language == "console":
                for step in re.split(r"(?m)^\$ ", code)[1:]:
                    run(*step.split("\n", 1))
            else:
                for line in code.splitlines():
                    run(line)

    return follow


def _with_real_recipient(argument):
    if argument in _RECIPIENT_OF:
        return str(veilcap.AgeKey.load(_RECIPIENT_OF[argument]).recipient)
    return argument


def _same_bytes(first, second):
    return Path(first).read_bytes() == Path(second).read_bytes()


def test_the_readme(follow):
    follow("README.md")
    assert veilcap.verify_vault("vault", key="my.key").files == 5
    assert Path("report/report.html").is_file()


def test_getting_started_and_the_guides_that_go_on_from_it(follow, cli):
    follow("docs/getting-started.md")
    assert _same_bytes("back/cat.jpg", "photos/cat.jpg")

    follow("docs/guides/publish-alt-text.md")
    assert len(Path("site.jsonl").read_text().splitlines()) == 5
    assert _same_bytes("web/cat.jpg", "examples/photos/cat.jpg")

    follow("docs/guides/share-and-change-keys.md")
    assert veilcap.verify_vault("renewed", key="new.key").files == 9
    assert cli("vault", "list", "renewed", "--key", "colleague.key").code == 2


def test_keeping_an_archive(follow):
    shutil.copytree("examples/photos", "photos")
    follow("docs/guides/keep-an-archive.md")
    assert _same_bytes("restored/IMG_0001.JPG", "card/IMG_0001.JPG")
    assert _same_bytes("everything/cat.jpg", "photos/cat.jpg")


@pytest.mark.parametrize("group", [[], ["vault"], ["private"]])
def test_help_cuts_no_summary_short(cli, group):
    summaries = cli(*group, "--help").out.partition("Commands:")[2]
    assert summaries.strip()
    assert "..." not in summaries
