import itertools
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from programs import program
from vault_tools import FILES, card, flip, logs, object_of, restored, tree

import veilcap
from veilcap import AgeKey
from veilcap.storage import places
from veilcap.storage.sources import Source
from veilcap.vault import holding, writing
from veilcap.vault.keyless import KeylessWriter

ROOT = Path(__file__).parents[2]


def opened(key, vault="vault"):
    """All that the key's holder can find in the stored files."""
    files = (key.open(Source(x.name, x)) for x in Path(vault).rglob("*.age"))
    return b"".join(b"".join(sealed) + (sealed.label or b"") for sealed in files)


def restore_with_age(vault, key_file):
    page = (ROOT / "docs/vault-format.md").read_text()
    Path("restore.sh").write_text(re.search(r"(?s)```sh\n(#!/bin/sh.*?)```", page)[1])
    path = f"{Path(program('age')).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["sh", "restore.sh", vault, key_file, "out"]
    return subprocess.run(command, capture_output=True, env={"PATH": path}, check=False)


def test_the_script_in_the_docs_restores_a_vault(key):
    for name in ("-n", " $(x) `y` %s\\n\t.jpg", "é\n", os.fsdecode(b"\xff.jpg")):
        Path("photos", name).write_bytes(os.fsencode(name))
    veilcap.encrypt_files("photos", "vault", key=key)
    veilcap.move_in_vault("vault", "a.jpg", "x/z.jpg", key=key)
    assert restore_with_age("vault", "my.key").returncode == 0
    assert tree("out") == restored(key)
    assert len(tree("out")) == len(FILES) + 4

    shutil.rmtree("out")
    object_of("b.jpg", key).write_bytes(object_of("x/z.jpg", key).read_bytes())
    forger = KeylessWriter(Path("vault"), key.public_keys)
    entry = forger.add(Source("", Path("my.key")), "x/z.jpg")
    forger._unlogged += [entry._replace(path=x) for x in ("../escaped", "/x", "\\0056./escaped")]
    forger.close()
    result = restore_with_age("vault", "my.key")
    assert (result.returncode, b"lost: b.jpg" in result.stderr) == (1, True)
    assert result.stderr.count(b"refused") == 2
    assert not Path("escaped").exists()
    assert b"clash: x/z.jpg" in result.stderr
    assert sum(name.endswith("x/z.jpg") for name in tree("out")) == 2


@pytest.mark.parametrize("forged", ["a.jpg", "clients", "a.jpg/x"])
@pytest.mark.parametrize("log_name", ["0" * 32, "f" * 32])
def test_the_script_reports_a_clash_and_restores_both(key, vault, forged, log_name):
    before = logs()
    forger = KeylessWriter(vault, key.public_keys)
    forger.add(Source("x", Path(card(x=b"forged"), "x")), forged)
    forger.close()
    [log] = logs() - before
    log.rename(log.with_stem(log_name))
    for _ in range(2):
        result = restore_with_age("vault", "my.key")
        assert (result.returncode, b"clash: " in result.stderr) == (1, True)
        found = {(re.sub(r"^clash\.\w+/", "", x), data) for x, data in tree("out").items()}
        assert found == {*tree("photos").items(), (forged, b"forged")}


def test_version_1_opens(key):
    folder = ROOT / "tests/fixtures/vault-v1"
    found = veilcap.verify_vault(folder / "vault", key=folder / "test.key")
    assert (found.faults, found.unauthenticated) == ([], ["a (version 2).jpg"])
    expected = {"2024/é.txt": b"moved", "a.jpg": b"first", "a (version 2).jpg": b"second"}
    assert restored(folder / "test.key", folder / "vault") == expected
    shutil.copytree(folder / "vault", "later")
    marker = Path("later/veilcap-vault.json")
    marker.write_text(marker.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(veilcap.NewerFormatError):
        veilcap.list_vault("later", key=folder / "test.key")


def test_verify_says_whether_the_originals_may_go(run, vault, key):
    verify = "vault", "verify", vault, "--against"
    Path("photos/a.jpg").rename("photos/renamed.jpg")
    result = run(*verify, "photos")
    assert (result.code, "may be deleted" in result.out, "cloud" in result.out) == (0, True, True)
    Path("empty").mkdir()
    obstacles = {
        "new.jpg": lambda x: x.write_bytes(b"new"),
        ".dot": lambda x: x.write_bytes(b"new"),
        "link": lambda x: x.symlink_to("nowhere"),
        ".w.jpg.icloud": lambda x: x.write_bytes(b""),
        "key.txt": lambda x: shutil.copy("my.key", x),
    }
    for name, make in obstacles.items():
        make(Path("photos", name))
        result = run(*verify, "photos")
        assert (result.code, name in result.err, "Do NOT" in result.out) == (1, True, True)
        Path("photos", name).unlink()
    for folder in ("empty", "absent", "vault", "vault/veilcap-objects"):
        assert run(*verify, folder).code == 1
    shutil.move(vault, "photos/vault")
    assert "holds the vault" in run("vault", "verify", "photos/vault", "--against", "photos").err
    flip(object_of("b.jpg", key, "photos/vault"))
    assert not veilcap.verify_vault("photos/vault", key=key, against="photos/b.jpg").originals


def test_moving_uploads_nothing_and_replaces_nothing(run, vault, key):
    objects = tree(vault / "veilcap-objects")
    assert run("vault", "move", vault, "clients/asylum 2024", "2024").out == "Moved 2 files\n"
    assert "passport.jpg.xmp" in run("vault", "move", vault, "2024/passport.jpg", "p.jpg").err
    assert run("vault", "move", vault, "a.jpg", "2024").code == 0
    for old, new in (("b.jpg", "p.jpg"), ("b.jpg", "p.jpg/x"), ("b.jpg", "../x"), ("x", "y")):
        assert run("vault", "move", vault, old, new).code == 2
    names = {".hidden", "2024/a.jpg", "2024/passport.jpg.xmp", "b.jpg", "p.jpg"}
    assert restored(key).keys() == names
    assert tree(vault / "veilcap-objects") == objects


def test_removing_leaves_neither_file_nor_name(run, vault, key):
    shutil.copy("photos/a.jpg", "photos/copy.jpg")
    veilcap.encrypt_files("photos", vault, key=key)
    assert b"passport" in opened(key)
    assert run("vault", "remove", vault, "clients", "absent").code == 2
    result = run("vault", "remove", vault, "clients", "a.jpg")
    assert (result.code, "copy.jpg: has the same content" in result.err) == (0, True)
    content = Path("photos/clients/asylum 2024/passport.jpg").read_bytes()
    assert not any(x in opened(key) for x in (b"passport", b"asylum", b"a.jpg", content))
    assert veilcap.verify_vault(vault, key=key).faults == []


def test_removing_also_takes_what_a_killed_job_left(vault, key):
    killed = KeylessWriter(vault, key.public_keys)
    killed.add(Source("a.jpg", Path("photos/a.jpg")), "a.jpg")
    partial = object_of("a.jpg", key).with_name(".veilcap-0-0.partial")
    partial.write_bytes(b"half")
    os.utime(partial, (9, 9))
    veilcap.remove_from_vault(vault, "a.jpg", key=key)
    assert (b"a.jpg" in opened(key), partial.exists()) == (False, False)


def test_a_lost_log_loses_no_name(run, vault, key):
    for log in logs():
        log.unlink()
    (vault / "veilcap-vault.json").unlink()
    result = run("vault", "verify", vault)
    assert (result.code, all(name in result.err for name in FILES)) == (1, True)
    assert run("decrypt", vault, "-o", "back").code == 2
    assert run("vault", "repair", vault).code == 0
    assert restored(key) == tree("photos")
    assert run("vault", "verify", vault).code == 0


def test_a_rollback_shows_on_the_machine_that_wrote(run, vault, key):
    shutil.copytree(vault, "earlier")
    veilcap.encrypt_files(card(c_jpg=b"c"), vault, key=key)
    shutil.rmtree(vault)
    Path("earlier").rename(vault)
    for command in (("vault", "verify"), ("vault", "list"), ("decrypt", "-o", "back")):
        result = run(*command, vault)
        assert (result.code, "rolled back" in result.err) == (1, True)
    assert run("encrypt", card(d_jpg=b"d"), "-o", vault).code == 1
    assert run("vault", "remove", vault, "a.jpg").code == 2
    assert run("vault", "verify", vault).code == 1
    assert run("vault", "repair", vault).code == 0
    assert run("vault", "verify", vault).code == 0


@pytest.mark.parametrize("visible_names", [False, True])
def test_rekey(run, key, visible_names):
    leaving, joining = AgeKey.generate(), AgeKey.generate()
    (new_key := AgeKey.generate(post_quantum=True)).save("new.key")
    os.utime("photos/a.jpg", ns=(0, 10**18))
    options = {"recipients": leaving.recipient, "visible_names": visible_names}
    veilcap.encrypt_files("photos", "vault", key=key, **options)
    before = tree("vault")
    rekey = "vault", "rekey", "vault", "--new-key", "new.key", "--recipient", joining.recipient
    assert run(*rekey, "-o", "vault/new").code == run(*rekey, "-o", "photos").code == 2
    assert run(*rekey, "-o", "new").code == 0
    assert f"{len(FILES)} already done" in run(*rekey, "-o", "new").out
    assert tree("vault") == before
    assert restored(new_key, "new") == restored(joining, "new") == tree("photos")
    assert Path("back/a.jpg").stat().st_mtime_ns == 10**18
    for old in (key, leaving):
        with pytest.raises(veilcap.WrongKeyError):
            veilcap.list_vault("new", key=old)

    flip(Path("vault/a.jpg.age") if visible_names else object_of("a.jpg", key))
    result = run(*rekey, "-o", "other")
    assert (result.code, "a.jpg" in result.err, "keep the old" in result.out) == (1, True, True)


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    "job", ["first", "add", "keyless", "edit", "overwrite", "move", "remove", "rekey"]
)
def test_a_kill_at_any_write_loses_nothing(key, vault, monkeypatch, job):
    """The job is stopped before each of its writes and deletions in turn, and is run again."""
    expected, target = tree("photos"), "vault"
    new = tree(card(c_jpg=b"c", c_xmp=b"x"))
    sidecar = "clients/asylum 2024/passport.jpg.xmp"
    work = {
        "first": lambda: veilcap.encrypt_files("photos", "new", key=key),
        "add": lambda: veilcap.encrypt_files("card", vault, key=key),
        "keyless": lambda: veilcap.encrypt_files("card", vault, recipients=key.recipient),
        "edit": lambda: veilcap.encrypt_files("photos", vault, key=key),
        "overwrite": lambda: veilcap.encrypt_files("card", vault, key=key, overwrite=True),
        "move": lambda: veilcap.move_in_vault(vault, "a.jpg", "z.jpg", key=key),
        "remove": lambda: veilcap.remove_from_vault(vault, "a.jpg", key=key),
        "rekey": lambda: veilcap.rekey_vault(vault, "new", key=key),
    }[job]
    if job in ("first", "rekey"):
        target = "new"
    elif job in ("add", "keyless"):
        expected |= new
    elif job == "overwrite":
        veilcap.encrypt_files(card(a_txt=b"old"), vault, key=key)
        expected |= tree(card(a_jpg=b"new photo", a_txt=b"new", a_xmp=b"x"))
    elif job == "edit":
        Path("photos", sidecar).write_bytes(b"edited")
        expected |= {sidecar: b"edited", f"{sidecar}.kept-1": expected[sidecar]}
    else:
        data = expected.pop("a.jpg")
        expected |= {"z.jpg": data} if job == "move" else {}
    for folder in ("vault", "cache"):
        shutil.copytree(folder, f"saved/{folder}")

    def fatal(function, countdown):
        def counted(*arguments, **options):
            if next(countdown) <= 0:
                raise Killed
            return function(*arguments, **options)

        return counted

    for steps in itertools.count():
        for folder in ("vault", "cache", "new"):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree("saved", ".", dirs_exist_ok=True)
        countdown = itertools.count(steps, -1)
        with monkeypatch.context() as patch:
            patch.setattr(writing, "save", fatal(places.save, countdown))
            patch.setattr(writing.Memory, "remember", fatal(writing.Memory.remember, countdown))
            for module in (writing, holding):
                patch.setattr(module, "delete", fatal(module.delete, countdown))
            try:
                work()
                break
            except Killed:
                pass
        try:
            work()
        except veilcap.VeilcapError as error:
            assert "has no such file" in str(error)  # noqa: PT017 (it had been done)
        assert veilcap.verify_vault(target, key=key).faults == []
        assert restored(key, target) == expected
    assert steps >= 3


def test_post_quantum_keys_agree_with_age(key, cli):
    """The fixture is from age 1.3, which CI's age may be older than."""
    folder = ROOT / "tests/fixtures/age-post-quantum"
    theirs = AgeKey.load(folder / "test.key")
    assert theirs.recipient in (folder / "test.key").read_text()
    assert veilcap.decrypt(folder / "words.age", theirs) == b"words\n"
    Path("both.key").write_text(Path("my.key").read_text() + (folder / "test.key").read_text())
    assert veilcap.decrypt(folder / "words.age", AgeKey.load("both.key")) == b"words\n"
    assert cli("keygen", "photos/pq.key", "--post-quantum").code == 0
    recipient = AgeKey.load("photos/pq.key").recipient
    assert "holds the key" in cli("encrypt", "photos", "--recipient", recipient, "-o", "vault").err
    assert restored("photos/pq.key").keys() == FILES.keys()
