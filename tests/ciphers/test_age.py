"""age files, against the real `age` program and on their own."""

import os
import random
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import fsspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from programs import program

from veilcap import AgeKey, FormatError, Key, VeilcapError, WrongKeyError
from veilcap.ciphers.age import recipients
from veilcap.ciphers.age.sealed import inspect, seal
from veilcap.storage.finding import EVERY_FILE, find_sources
from veilcap.storage.sources import Source

CHUNK = 2**16
SIZES = [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 16 * CHUNK, 17 * CHUNK + 5]
ENCRYPT = "encrypt", "--visible-names", "files", "-o", "vault"
DECRYPT = "decrypt", "vault", "--key", "my.key", "-o", "back"
KEY = AgeKey.generate()


def age(*arguments, name="age"):
    return subprocess.run([program(name), *arguments], capture_output=True, check=True).stdout


def tree(folder):
    files = (x for x in Path(folder).rglob("*") if x.is_file())
    return {x.relative_to(folder): (x.read_bytes(), x.stat().st_mtime_ns) for x in files}


def sealed(data):
    return b"".join(seal(Source.holding("", data), KEY.public_keys))


def opened(data):
    return b"".join(KEY.open(Source.holding("a", data)))


@pytest.fixture
def files(tmp_path, monkeypatch, empty_cache):
    monkeypatch.chdir(tmp_path)
    KEY.save("my.key")
    names = ["empty", ".hidden", ".git/x", "a/b é.mp4", "Thumbs.db", "c.jpg.xmp", "old.age"]
    for index, (name, size) in enumerate(zip(names, SIZES, strict=True)):
        (file := Path("files", name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(random.Random(size).randbytes(size))
        os.utime(file, ns=(0, index * 10**17 + 123))
    return tree("files")


@pytest.fixture
def terminal(monkeypatch):
    """A list of what the user will type."""
    monkeypatch.setattr(recipients, "WORK_FACTOR", 4)
    monkeypatch.setattr("getpass.getpass", lambda _: answers.pop(0))
    return (answers := [])


def test_every_file_comes_back_with_its_time_and_age_opens_it(cli, files):
    result = cli(*ENCRYPT, "--key", "my.key")
    assert (result.code, "names and sizes are not hidden" in result.err) == (0, True)
    for name, (data, _) in files.items():
        assert age("-d", "-i", "my.key", f"vault/{name}.age") == data
        assert inspect(Source("", Path(f"vault/{name}.age"))) == (len(data), 1)
        os.utime(f"vault/{name}.age", (9, 9))  # as a copy through a bucket would
    assert cli(*DECRYPT).code == 0
    assert tree("back") == files
    assert {x.stat().st_mode & 0o777 for x in Path("back").rglob("*")} == {0o600, 0o700}


@pytest.mark.parametrize("options", [[], ["--armor"]])
def test_what_age_writes_is_read(cli, files, options):
    Path("my.key").unlink()
    age("-o", "my.key", name="age-keygen")
    recipient = age("-y", "my.key", name="age-keygen").decode().strip()
    assert AgeKey.load("my.key").recipient == recipient
    for name, (_, time) in files.items():
        (file := Path(f"vault/{name}.age")).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(age(*options, "-r", KEY.recipient, "-r", recipient, f"files/{name}"))
        os.utime(file, ns=(0, time))
    assert cli(*DECRYPT).code == 0
    assert tree("back") == files


def test_recipients_seal_without_a_secret(cli, files, empty_cache):
    [other] = re.findall(r"age1\w+", cli("keygen", "other.key").out)
    command = *ENCRYPT, "--recipient", KEY.recipient, "--recipient", other
    assert cli(*command).code == 0
    for key in ("my.key", "other.key"):
        assert cli("decrypt", "vault", "--key", key, "-o", f"{key}.back").code == 0
        assert tree(f"{key}.back") == files
    Path("files/empty").write_text("new")
    assert "1 file into vault; 6 already done" in cli(*command, "--resume").out
    before = tree("vault")
    empty_cache.rename("moved")
    assert "cannot be checked without --key" in cli(*command, "--resume").err
    assert "7 already done" in cli(*command, "--key", "my.key", "--resume").out
    assert "made for other keys or recipients" in cli(*ENCRYPT, "--key", "my.key", "--resume").err
    assert tree("vault") == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "give --key or --recipient"),
        (["--recipient", KEY.recipient[:-1] + "b"], "is mistyped"),
        (["--recipient", recipients.to_text("age", bytes(32))], "not a valid public key"),
        (["--recipient", "AGE-SECRET-KEY-1PRIVATE"], "was given a secret key"),
        (["--key", "my.key", "--size", "64"], "--size: not for age keys"),
        (["--key", "drpe.key", "--recipient", KEY.recipient], "--recipient: not for drpe keys"),
    ],
    ids=range(6),
)
def test_bad_options_are_refused(cli, files, options, cause):
    Key.generate().save("drpe.key")
    result = cli(*ENCRYPT, *options)
    assert (result.code, cause in result.err, "PRIVATE" in result.err) == (2, True, False)
    assert not Path("vault").exists()


def test_what_is_left_out_is_named(cli, files):
    os.mkfifo("files/pipe")
    Path("files/broken").symlink_to("nowhere")
    Path("files/a/up").symlink_to("..")
    result = cli(*ENCRYPT, "--key", "my.key")
    assert (result.code, result.out) == (1, "Encrypted 7 files into vault; 3 failed\n")
    assert sorted(re.findall(r"error: (\S+):", result.err)) == ["a/up", "broken", "pipe"]


def test_a_vault_within_its_folder_is_not_sealed_again(cli, files):
    for edit in range(3):
        assert cli("encrypt", "files", "--key", "my.key", "-o", "files/v", "--resume").code == 0
        for name in ("empty", "c.jpg.xmp"):
            Path("files", name).write_text(f"edit {edit}")
    assert not Path("files/v/v").exists()
    assert cli("encrypt", "files/.git", "files/old.age", "--key", "my.key", "-o", ".").code == 0
    assert Path("old.age.age").exists()


def test_a_file_that_grows_meanwhile_leaves_no_output(files):
    pieces = seal(Source("old.age", file := Path("files/old.age")), KEY.public_keys)
    next(pieces)
    with file.open("ab") as log:
        log.write(b"more")
    with pytest.raises(VeilcapError, match="changed while it was read"):
        list(pieces)


def test_each_fault_has_its_message_and_leaves_no_plaintext(cli, files, key_file):
    data = sealed(bytes(3 * CHUNK))
    Path("vault").mkdir()
    Path("vault/cut.age").write_bytes(data[:-5])
    Path("vault/edited.age").write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    Path("vault/longer.age").write_bytes(data + b"\n")
    Path("vault/good.age").write_bytes(data)
    Path("vault/theirs.age").write_bytes(age("-r", AgeKey.generate().recipient, "files/empty"))
    result = cli(*DECRYPT)
    causes = dict(re.findall(r"error: (\w+).age: .*(truncated|altered|wrong key)", result.err))
    assert causes == {
        "cut": "truncated",
        "edited": "altered",
        "longer": "altered",
        "theirs": "wrong key",
    }
    assert (result.code, os.listdir("back")) == (1, ["good"])  # noqa: PTH208
    assert (
        "its cipher is age, and the key's is drpe"
        in cli(*DECRYPT, "--key", key_file, "-o", "x").err
    )


@pytest.mark.parametrize("cut", [CHUNK + 16, 5])
def test_a_cut_is_found_in_another_programs_file(files, cut):
    with pytest.raises(FormatError, match="truncated"):
        opened(age("-r", KEY.recipient, "files/c.jpg.xmp")[:-cut])


@given(st.binary(max_size=40), st.data())
def test_no_cut_and_no_changed_bit_gets_through(plain, draws):
    data = sealed(plain)
    assert opened(data) == plain
    at = draws.draw(st.integers(1, len(data) - 1))
    with pytest.raises(FormatError, match="truncated"):
        opened(data[:at])
    with pytest.raises((FormatError, WrongKeyError)):
        opened(data[:at] + bytes([data[at] ^ 1 << draws.draw(st.integers(0, 7))]) + data[at + 1 :])


def test_memory_does_not_grow_with_a_file(cli, files):
    cli(*ENCRYPT, "--key", "my.key")  # loads the modules
    os.truncate("files/empty", 40 * 2**20)
    tracemalloc.start()
    codes = cli(*ENCRYPT, "--key", "my.key", "--overwrite").code, cli(*DECRYPT).code
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (codes, Path("back/empty").stat().st_size) == ((0, 0), 40 * 2**20)
    assert peak < 8 * 2**20


def test_a_passphrase_protects_the_key(cli, files, terminal):
    terminal += ["one", "two", "sésame", "sésame", "wrong", "sésame"]
    assert "differ" in cli("keygen", "locked.key", "--passphrase").err
    [recipient] = re.findall(r"age1\w+", cli("keygen", "locked.key", "--passphrase").out)
    assert b"AGE-SECRET" not in Path("locked.key").read_bytes()
    assert "locked.key: wrong passphrase" in cli(*ENCRYPT, "--key", "locked.key").err
    assert cli(*ENCRYPT, "--key", "locked.key").code == 0
    assert AgeKey.load("locked.key", "sésame").recipient == recipient


def test_without_a_terminal_no_passphrase_is_read(files, terminal):
    KEY.save("locked.key", "secret")
    command = [sys.executable, "-m", "veilcap", *ENCRYPT, "--key", "locked.key"]
    result = subprocess.run(command, input=b"secret\n", capture_output=True, start_new_session=True)
    assert (result.returncode, b"no terminal" in result.stderr) == (2, True)


def test_key_files_as_people_keep_them(files):
    text, other = Path("my.key").read_text(), AgeKey.generate()
    other.save("other.key")
    Path("two.key").write_text(Path("other.key").read_text() + text, "utf-8-sig", newline="\r\n")
    assert b"".join(AgeKey.load("two.key").open(Source.holding("", sealed(b"a")))) == b"a"
    secret = text.split()[-1]
    for content, cause in {
        secret[:-1]: "line 1 is damaged",
        KEY.recipient: "holds a recipient",
        "-----BEGIN OPENSSH PRIVATE KEY-----": "SSH",
    }.items():
        Path("bad.key").write_text(content)
        with pytest.raises(FormatError, match=cause) as refusal:
            AgeKey.load("bad.key")
        assert secret[20:40] not in f"{refusal.value} {KEY!r}"
    with pytest.raises(FormatError, match="is an age key"):
        Key.load("my.key")


def test_any_flag_of_drpe_implies_it(cli, files):
    assert cli("keygen", "a.key", "--transform", "fourier").code == 0
    assert Key.load("a.key").transform.name == "fourier"
    assert "not for age keys" in cli("keygen", "b.key", "--cipher", "age", "--centred").err
    assert "not for drpe keys" in cli("keygen", "b.key", "--cipher", "drpe", "--passphrase").err


def test_version_1_opens(stored):
    """`age -p` locked the second key."""
    for key in (AgeKey.load(stored / "age-v1.key"), AgeKey.load(stored / "age-locked.key", "open")):
        file = key.open(Source("", stored / "note-v1.txt.age"))
        assert (b"".join(file), file.note.modified) == (b"veilcap\n", 10**18)


@pytest.mark.parametrize("remote", [False, True])
def test_a_file_that_is_replaced_meanwhile_is_refused(tmp_path, remote):
    (file := tmp_path / "a").write_bytes(bytes(3 * 2**20))
    store, times = fsspec.filesystem("memory"), file.stat()
    store.pipe("/changing/a", file.read_bytes())
    [source] = find_sources(["memory://changing" if remote else tmp_path], EVERY_FILE)
    store.pipe("/changing/a", bytes(4 * 2**20))  # since it was listed
    next(pieces := seal(source, KEY.public_keys)), next(pieces)
    file.write_bytes(b"x" * times.st_size)
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(VeilcapError, match="changed while it was read"):
        list(pieces)
    store.rm("/changing", recursive=True)


def test_a_stranger_in_the_output_folder_is_named_and_no_input_is_replaced(cli, files):
    Path("link").symlink_to("files")
    command = (
        "encrypt",
        "files",
        "--key",
        "my.key",
        "-o",
        "link/vault",
        "--resume",
        "--visible-names",
    )
    assert cli(*command).code == cli(*command).code == 0
    Path("files/vault/tax.age").write_bytes(b"mine")
    result = cli(*command)
    assert (result.code, "vault/tax.age: is left out" in result.err) == (1, True)
    Path("files/old").touch()
    named = "files/old", "files/old.age"
    result = cli("encrypt", *named, "--key", "my.key", "-o", "files", "--overwrite")
    assert (result.code, "is one of the inputs" in result.err) == (2, True)


def test_resuming_does_not_vouch_for_a_recipient_that_it_cannot_see(cli, files):
    Path("vault").mkdir()
    age("-r", KEY.recipient, "-o", "vault/empty.age", "files/empty")
    command = *ENCRYPT, "--key", "my.key", "--resume"
    assert (
        "other keys or recipients" in cli(*command, "--recipient", AgeKey.generate().recipient).err
    )
    assert "1 already done" in cli(*command).out


def test_a_key_that_is_given_for_its_file_is_not_repeated(cli, files):
    secret = Path("my.key").read_text().splitlines()[-1]
    assert "not the key itself" in (said := cli(*ENCRYPT, "--key", secret).err)
    assert secret[-20:] not in said
