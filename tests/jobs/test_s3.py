import json
import os
import random
from collections import Counter
from pathlib import Path

import pytest
from s3fs import S3FileSystem

import veilcap
from veilcap.storage import sources, url
from veilcap.storage.places import locate


@pytest.fixture
def requests(bucket, monkeypatch):
    """Counts the requests made of S3 from here on, by kind."""
    counts, call = Counter(), S3FileSystem._call_s3

    async def counted(self, method, *arguments, **options):
        counts[method] += 1
        return await call(self, method, *arguments, **options)

    monkeypatch.setattr(S3FileSystem, "_call_s3", counted)
    return counts


def test_a_bucket_gives_a_folders_captions_for_one_request_each(
    caption, bucket, s3, photos, requests
):
    for litter in ["notes.txt", "._a.png", ".trash/a.png", "empty/"]:
        s3.pipe_file(f"{bucket}/photos/{litter}", b"")
    s3.pipe_file(f"{bucket}/photos-private/a.png", b"")
    requests.clear()
    result = caption(f"{bucket}/photos", "--format", "jsonl")
    assert (result.code, result.out) == (0, caption("photos", "--format", "jsonl").out)
    assert requests == {"list_objects_v2": 1, "get_object": len(photos)}
    assert "other kinds: 1 .txt" in result.err


def test_every_page_of_a_listing_is_read(caption, bucket, s3, requests):
    names = [f"{index:04}.png" for index in range(1000, 1010)]
    s3.pipe({f"{bucket}/many/{index:04}.txt": b"" for index in range(1000)}, batch_size=16)
    s3.pipe({f"{bucket}/many/{name}": Path("photos/a.png").read_bytes() for name in names})
    s3.pipe_file(f"{bucket}/many/0.png", Path("photos/a.png").read_bytes())
    requests.clear()
    result = caption(f"{bucket}/many/")
    assert [line.split("\t")[0] for line in result.out.splitlines()] == ["0.png", *names]
    assert requests["list_objects_v2"] == 2


def test_files_are_named_one_by_one_in_a_list_or_in_python(photo_run, caption, bucket, photos):
    Path("list").write_text("".join(f"{bucket}/photos/{name}\r\n" for name in photos))
    expected = [line.rpartition("/")[2] for line in caption("photos").out.splitlines()]
    assert caption("--files-from", "list").out.splitlines() == expected
    results = veilcap.load(photo_run).caption([f"{bucket}/photos/a.png", "photos/a.png"])
    assert [result.file for result in results] == [f"{bucket}/photos/a.png", "photos/a.png"]
    assert results[0].caption == results[1].caption == expected[0].split("\t")[1]


def test_photos_come_back_through_a_bucket(cli, caption, bucket, s3, photos, key_file, requests):
    options = "--key", key_file, "-o"
    cli("encrypt", "photos", "--size", "original", *options, "vault")
    cli("decrypt", "vault", *options, "back")
    result = cli("encrypt", f"{bucket}/photos", "--size", "original", *options, f"{bucket}/vault")
    assert result.out == f"Encrypted 6 files into {bucket}/vault\n"
    probes = 2  # whether the bucket or the output is a vault
    assert requests["get_object"] - probes == requests["put_object"] == len(photos)
    assert requests.total() < 2 * len(photos) + 5 + probes
    for folder in (f"{bucket}/back/", "here"):
        assert cli("decrypt", f"{bucket}/vault", *options, folder).code == 0
    for name in photos:
        assert s3.cat_file(f"{bucket}/vault/{name}.drpe") == Path(f"vault/{name}.drpe").read_bytes()
        expected = Path(f"back/{name}.png").read_bytes()
        assert s3.cat_file(f"{bucket}/back/{name}.png") == expected
        assert Path(f"here/{name}.png").read_bytes() == expected
    assert Path("here/a.png.png").stat().st_mode & 0o777 == 0o600
    hidden = caption(f"{bucket}/vault", "--key", key_file)
    assert hidden.out.replace(".drpe", "") == caption("photos").out


def test_remote_outputs_are_resumed_and_not_replaced_unasked(cli, bucket, s3, key_file):
    encrypt = "encrypt", f"{bucket}/photos", "--key", key_file, "-o", f"{bucket}/vault"
    decrypt = "decrypt", f"{bucket}/vault", "--key", key_file, "-o", f"{bucket}/back"
    assert cli(*encrypt, "--size", "original").code == cli(*decrypt).code == 0
    s3.rm_file(f"{bucket}/vault/a.png.drpe")
    assert "already exists (5 outputs do)" in cli(*encrypt).err
    assert "same settings" in cli(*encrypt, "--resume", "--size", 8).err
    assert cli(*encrypt, "--resume", "--size", "original").out.endswith("; 5 already done\n")
    assert cli(*decrypt, "--resume").out.endswith("; 6 already done\n")
    assert cli(*encrypt, "--overwrite", "--size", 8).code == 0
    assert s3.size(f"{bucket}/vault/z.png.drpe") < 4096


def test_a_file_that_appears_meanwhile_is_not_replaced(bucket):
    photo = locate(f"{bucket}/photos/a.png")
    with pytest.raises(FileExistsError):
        photo.write([b"other"], overwrite=False)
    assert photo.read_bytes() == Path("photos/a.png").read_bytes()


def test_a_bad_object_fails_alone(caption, bucket, s3):
    s3.pipe_file(f"{bucket}/photos/empty.png", b"")
    inputs = f"{bucket}/photos", f"{bucket}/absent.png", f"{bucket}/nowhere"
    result = caption(*inputs, "--format", "jsonl", "-o", f"{bucket}/out.jsonl")
    lines = map(json.loads, s3.cat_file(f"{bucket}/out.jsonl").splitlines())
    errors = {line["file"]: line["error"] for line in lines if "error" in line}
    assert (result.code, list(errors)) == (1, ["empty.png", "absent.png", "nowhere"])
    assert "the file is empty" in errors["empty.png"]
    assert errors["absent.png"].startswith("absent.png: cannot be read (")


@pytest.mark.parametrize(
    ("variables", "arguments", "message"),
    [
        ({}, "s3://no-such-bucket/photos", "bucket does not exist"),
        ({}, "photos -o s3://no-such-bucket/out.txt", "bucket does not exist"),
        ({}, "photos -o s3://no-such-bucket/out --format xmp", "bucket does not exist"),
        ({}, "photos -o {}/photos", "Is a directory"),
        ({}, "{}/photos -o {}/photos/a.png --overwrite", "is one of the inputs"),
        ({}, "s3://me:hush/hush@bucket/photos", "no credentials in a URL"),
        ({"AWS_SECRET_ACCESS_KEY": "hush"}, "{}/photos", "access denied"),
        ({"AWS_SECRET_ACCESS_KEY": "hush"}, "photos -o {}/out.txt", "access denied"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "{}/a.png", "credentials"),
    ],
)
def test_a_mistake_is_explained(caption, bucket, monkeypatch, variables, arguments, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    result = caption(*arguments.replace("{}", bucket).split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert "hush" not in result.err


@pytest.mark.parametrize("command", ["caption", "encrypt"])
def test_an_outage_ends_the_job_at_once(
    cli, photo_run, key_file, requests, dead_end, monkeypatch, command
):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{dead_end}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    Path("list").write_text("".join(f"s3://bucket/{index}.png\n" for index in range(500)))
    options = ["--model", photo_run] if command == "caption" else []
    result = cli(command, "--files-from", "list", "--key", key_file, "-o", "out", *options)
    assert (result.code, result.err.count("cannot be reached")) == (2, 1)
    assert requests.total() < 100
    assert not Path("out").exists()


def test_a_vault_in_a_bucket_gives_back_large_files_and_their_times(
    cli, caption, bucket, s3, age_key, monkeypatch
):
    for module in (url, sources):
        monkeypatch.setattr(module, "PIECE_BYTES", 2**18)
    Path("photos/clip.mp4").write_bytes(data := random.Random(0).randbytes(2**20 + 7))
    os.utime("photos/clip.mp4", ns=(0, 10**18 + 1))
    key = "--key", age_key
    assert cli("encrypt", "photos", *key, "-o", f"{bucket}/vault", "--visible-names").code == 0
    assert cli("decrypt", f"{bucket}/vault", *key, "-o", "back").code == 0
    assert Path("back/clip.mp4").read_bytes() == data
    assert Path("back/clip.mp4").stat().st_mtime_ns == 10**18 + 1
    assert caption(f"{bucket}/vault", *key).out.replace(".age\t", "\t") == caption("photos").out

    sealed = s3.cat_file(f"{bucket}/vault/clip.mp4.age")
    s3.pipe_file(f"{bucket}/vault/clip.mp4.age", sealed[:-1] + bytes([sealed[-1] ^ 1]))
    result = cli("decrypt", f"{bucket}/vault", *key, "-o", f"{bucket}/back")
    assert (result.code, "its store decides who may read" in result.err) == (1, True)
    assert len(s3.find(f"{bucket}/back")) == 6


def test_a_vault_in_a_bucket_is_never_asked_for_a_name(
    cli, caption, bucket, s3, photos, age_key, requests, monkeypatch
):
    for module in (url, sources):
        monkeypatch.setattr(module, "PIECE_BYTES", 2**18)
    Path("photos/clip.mp4").write_bytes(data := random.Random(0).randbytes(2**20 + 7))
    asked, call = [], S3FileSystem._call_s3

    async def watched(self, method, *arguments, **options):
        asked.append(f"{options.get('Key')} {options.get('Prefix')}")
        return await call(self, method, *arguments, **options)

    monkeypatch.setattr(S3FileSystem, "_call_s3", watched)
    vault, key = f"{bucket}/vault", ("--key", age_key)
    assert cli("encrypt", "photos/trip", *key, "-o", vault, "--under", "asylum/trip").code == 0
    assert cli("encrypt", "photos", *key, "-o", f"{vault}/asylum").code == 0
    requests.clear()
    assert len(cli("vault", "list", vault, *key).out.splitlines()) == len(photos) + 1
    assert requests.total() <= 7
    requests.clear()
    assert caption(f"{vault}/asylum", *key, "--no-videos").out == caption("photos").out
    assert requests.total() <= len(photos) + 8
    assert cli("vault", "move", vault, "asylum/clip.mp4", "clip.mp4", *key).code == 0
    assert cli("vault", "verify", vault, *key, "--against", "photos").code == 0
    assert cli("vault", "remove", vault, "asylum", *key).code == 0
    assert cli("vault", "rekey", vault, *key, "-o", f"{bucket}/new").code == 0
    assert cli("decrypt", f"{bucket}/new/clip.mp4", *key, "-o", "back").code == 0
    assert Path("back/clip.mp4").read_bytes() == data
    assert not [name for name in asked if "asylum" in name or "clip" in name]

    [stored] = s3.find(f"{vault}/veilcap-objects")
    s3.rm_file(stored)
    assert "clip.mp4: its object" in cli("vault", "verify", vault, *key).err


def test_a_data_set_is_read_from_a_vault_in_a_bucket(cli, bucket, drawings, age_key, photo_run):
    key = "--key", age_key
    assert cli("encrypt", drawings, *key, "-o", f"{bucket}/vault").code == 0
    evaluate = "evaluate", "--model", photo_run, "--no-meteor", "--json", "--data"
    result = cli(*evaluate, f"{bucket}/vault", *key)
    assert (result.code, result.out) == (0, cli(*evaluate, drawings).out)
    train = "train", "baseline-b", "--budget", "smoke", "--data", f"{bucket}/vault"
    assert cli(*train, *key, "-o", "run").code == 0
