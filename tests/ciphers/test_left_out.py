"""What `encrypt` leaves out and names: placeholders, the vault's own key, and other vaults."""

import re
import shutil
from pathlib import Path

import pytest

from veilcap import AgeKey
from veilcap.ciphers.age import recipients

pytestmark = pytest.mark.usefixtures("desk", "empty_cache")

KEY = AgeKey.generate()
SEAL = "encrypt", "photos", "-o", "vault", "--resume", "--visible-names"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def names(folder):
    return sorted(file.name for file in Path(folder).rglob("*") if file.is_file())


@pytest.fixture(autouse=True)
def _key_file(desk):
    KEY.save("age.key")


@pytest.mark.parametrize("key_name", ["age.key", "my.key"])
@pytest.mark.parametrize(
    ("name", "text"), [(".b.jpg.icloud", "stub"), ("b.jpg.nextcloud", " "), ("b.jpg", POINTER)]
)
def test_a_placeholder_is_named_and_not_sealed(cli, key_name, name, text):
    Path("photos", name).write_text(text)
    result = cli(*SEAL, "--key", key_name)
    assert (result.code, "the content of b.jpg is kept elsewhere" in result.err) == (1, True)
    assert len(names("vault")) == 2
    shutil.copy("photos/one.png", "photos/b.jpg")
    assert cli(*SEAL, "--key", key_name).code == 0
    assert len(names("vault")) == 3


def test_an_offloaded_ciphertext_is_neither_replaced_nor_passed_over(cli):
    cli(*SEAL, "--key", "age.key")
    Path("vault/one.png.age").unlink()
    Path("vault/.one.png.age.icloud").write_text("stub")
    result = cli(*SEAL, "--key", "age.key")
    assert (result.code, "has been offloaded" in result.err) == (1, True)
    assert not Path("vault/one.png.age").exists()
    result = cli("decrypt", "vault", "--key", "age.key", "-o", "back")
    assert (result.code, "one.png.age is kept elsewhere" in result.err) == (1, True)


@pytest.mark.parametrize("writer", [("--key", "age.key"), ("--recipient", KEY.recipient)])
def test_no_copy_of_the_key_goes_into_its_vault(cli, writer):
    text = Path("age.key").read_text()
    secret = text.split()[-1]
    Path("photos/copy.jpg").write_text(text)
    Path("photos/notes.txt").write_text(f"For the vault: {secret}.", "utf-16")
    Path("photos/link").symlink_to("../age.key")
    AgeKey.generate().save("photos/another.key")
    result = cli(*SEAL, *writer)
    left_out = re.findall(r"error: (\S+): is left out, since it holds the key", result.err)
    assert (result.code, left_out) == (1, ["copy.jpg", "link", "notes.txt"])
    assert names("vault") == ["another.key.age", "one.png.age", "two.jpg.age"]
    assert secret[-20:] not in result.err


def test_nor_does_a_key_under_its_passphrase(cli, monkeypatch):
    monkeypatch.setattr(recipients, "WORK_FACTOR", 4)
    monkeypatch.setattr("getpass.getpass", lambda _: "open")
    KEY.save("locked.key", "open")
    shutil.copy("locked.key", "photos/copy")
    result = cli(*SEAL, "--key", "locked.key", "--include-encrypted")
    assert "copy: is left out, since it holds the key" in result.err
    assert len(names("vault")) == 2


def test_a_vault_is_sealed_twice_only_on_request(cli):
    cli(*SEAL, "--key", "age.key")
    Path("vault/one.png.age").rename("vault/renamed.png")
    again = "encrypt", "vault", "--recipient", AgeKey.generate().recipient, "-o", "shared"
    again += ("--visible-names",)
    result = cli(*again)
    assert (result.code, result.err.count("is encrypted already")) == (2, 2)
    assert not Path("shared").exists()
    assert cli(*again, "--include-encrypted").code == 0
    assert names("shared") == ["renamed.png.age", "two.jpg.age.age"]


def test_an_empty_photo_is_sealed_with_a_warning(cli):
    Path("photos/b.jpg").touch()
    result = cli(*SEAL, "--key", "age.key")
    assert (result.code, "b.jpg: is empty" in result.err) == (0, True)
