"""The stored formats, checked against docs/cipher.md without the package's own helpers."""

import base64
import hashlib
import json
import os
import re
import stat
import tomllib
import traceback
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from veilcap.base.errors import FormatError, NewerFormatError, VeilcapError
from veilcap.ciphers import transforms
from veilcap.ciphers.drpe import Ciphertext, Key, decrypt, encrypt
from veilcap.ciphers.drpe.ciphertext import is_ciphertext, read_header
from veilcap.ciphers.transforms import Transform
from veilcap.storage.sources import Source

SECRET = bytes(range(32))
FOURIER = '{"name":"fourier","parameters":{}}'
PHOTO = (np.arange(18, dtype=np.uint8) * 15).reshape(2, 3, 3)
ENTRY = "veilcap-ciphertext"


def shake(length, *parts):
    parts = [part if isinstance(part, bytes) else str(part).encode() for part in parts]
    data = b"".join(len(part).to_bytes(8, "little") + part for part in parts)
    return hashlib.shake_256(data).digest(length)


def mask_numbers(name):
    return np.frombuffer(shake(12, "veilcap mask", 1, name, 2, 3, SECRET), "<u2").reshape(2, 3)


def checksum(entry, field):
    text = json.dumps(entry, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode() + field.tobytes()).hexdigest()


def written_by_hand(field=None, **changes):
    field = np.ones((3, 2, 3), np.complex64) if field is None else field
    entry = {"version": 1, "key_id": "0" * 32, "transform": json.loads(FOURIER)}
    entry |= {"height": 2, "width": 3, **changes}
    entry["checksum"] = checksum(entry, field)
    return safetensors.numpy.save({"field": field}, {ENTRY: json.dumps(entry)})


@pytest.mark.parametrize("kind", ["seed", "masks"])
def test_version_1_files_open_and_are_written_alike(stored, tmp_path, kind):
    key, path = Key.load(stored / f"{kind}-v1.key"), stored / f"{kind}-v1.drpe"
    np.testing.assert_array_equal(decrypt(path, key), PHOTO)
    ciphertext = Ciphertext.load(path)
    assert ciphertext.to_bytes() == path.read_bytes()
    fresh = encrypt(PHOTO, key, size="original")
    np.testing.assert_allclose(fresh.field, ciphertext.field, atol=1e-6)
    key.save(tmp_path / "key")
    assert (tmp_path / "key").read_bytes() == (stored / f"{kind}-v1.key").read_bytes()


def test_ids_and_masks_follow_the_specification(key, stored):
    assert key.id == shake(16, "veilcap key id", 1, FOURIER, "seed", SECRET).hex()
    for name, mask in zip(["spatial", "spectral"], key.masks(2, 3), strict=True):
        np.testing.assert_allclose(mask, np.exp(2j * np.pi * mask_numbers(name) / 2**16), atol=1e-7)
    derived = shake(32, "veilcap derived key", 1, FOURIER, "seed", SECRET, b"photo")
    assert key.derive(b"photo").id == shake(16, "veilcap key id", 1, FOURIER, "seed", derived).hex()
    fields = tomllib.loads((stored / "masks-v1.key").read_text())
    masks = [base64.b64decode(fields[name]) for name in ("spatial", "spectral")]
    assert fields["id"] == shake(16, "veilcap key id", 1, FOURIER, "masks", 2, 3, *masks).hex()


def test_the_published_vectors_are_true(key, stored):
    manual = (Path(__file__).parents[2] / "docs" / "cipher.md").read_text(encoding="utf-8")
    path = stored / "seed-v1.drpe"
    vectors = [
        key.id,
        key.derive(b"photo").id,
        re.search(rb"[0-9a-f]{64}", path.read_bytes())[0].decode(),
    ]
    vectors += [str(mask_numbers(name).tolist()) for name in ("spatial", "spectral")]
    vectors += [f"{value:.5f}" for value in Ciphertext.load(path).field[0].ravel().tolist()]
    assert [vector for vector in vectors if vector not in manual] == []


def test_safetensors_reads_a_ciphertext(key, stored):
    with safetensors.safe_open(stored / "seed-v1.drpe", "np") as file:
        entry, field = json.loads(file.metadata()[ENTRY]), file.get_tensor("field")
    assert entry.pop("checksum") == checksum(entry, field)
    assert (entry["key_id"], field.shape) == (key.id, (3, 2, 3))


def test_a_transform_with_parameters_needs_no_new_version(monkeypatch, tmp_path, pixels):
    shear = transforms._Domain(lambda by: transforms._linear_canonical(1, by, 1), {"by": 1.0})
    with monkeypatch.context() as later_release:
        later_release.setitem(transforms._DOMAINS, "shear", shear)
        one, two = (Key(SECRET, Transform("shear", (("by", by),))) for by in (1, 2.5))
        assert one.id != two.id
        one.save(tmp_path / "key")
        data = encrypt(pixels, one, size="original").to_bytes()
        np.testing.assert_array_equal(decrypt(data, Key.load(tmp_path / "key")), pixels)
    with pytest.raises(NewerFormatError, match="transform"):
        Key.load(tmp_path / "key")
    with pytest.raises(NewerFormatError, match="transform"):
        Ciphertext.from_bytes(data)


def test_a_header_is_read_from_the_head_of_a_shard_member(tmp_path, key, pixels, monkeypatch):
    data = encrypt(pixels, key, size=64).to_bytes()
    (tmp_path / "shard").write_bytes(bytes(512) + data + bytes(512))
    read = Source.read
    monkeypatch.setattr(Source, "read", lambda self, at_most: read(self, min(at_most, 4096)))
    header = read_header(Source("member", tmp_path / "shard", 512, len(data)))
    assert (header.key_id, header.transform, header.shape) == (key.id, key.transform, (64, 64))


def test_a_long_header_with_unknown_members_is_read(tmp_path):
    (tmp_path / "long").write_bytes(written_by_hand(note="x" * 5000))
    assert Ciphertext.load(tmp_path / "long").field.shape == (3, 2, 3)


def test_ciphertexts_are_recognised_by_content(desk, stored):
    assert is_ciphertext((stored / "seed-v1.drpe").read_bytes())
    weights = safetensors.numpy.save({"field": np.ones(3)})
    others = [b"", weights, Path("my.key").read_bytes(), Path("photos/one.png").read_bytes()]
    assert not any(map(is_ciphertext, others))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"\xff\xd8\xff" * 100, "not a veilcap ciphertext"),
        (written_by_hand()[:100], "truncated"),
        (written_by_hand()[:-1], "truncated"),
        (written_by_hand() + b"\n", "altered"),
        (written_by_hand()[:-1] + b"\1", "checksum"),
        (written_by_hand().replace(b"fourier", b"fouriex"), "checksum"),
        (written_by_hand(version=3, height="changed"), "version 3.*Upgrade"),
        (written_by_hand(height=10**5, width=10**5), "past the limit"),
        (written_by_hand(height=3, width=2), "header is not valid"),
        (written_by_hand(note=json.loads("[" * 300 + "]" * 300)), "header is not valid"),
        (written_by_hand(np.full((3, 2, 3), np.nan, np.complex64)), "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_in_a_ciphertext_has_its_message(tmp_path, data, message):
    (tmp_path / "bad.drpe").write_bytes(data)
    with pytest.raises(FormatError, match=rf"bad\.drpe: .*{message}"):
        Ciphertext.load(tmp_path / "bad.drpe")


def test_every_flipped_bit_and_every_cut_is_noticed(stored):
    data = (stored / "seed-v1.drpe").read_bytes()
    for at in range(len(data)):
        flips = [data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :] for bit in range(8)]
        for damaged in [data[:at], *flips]:
            with pytest.raises(FormatError):
                Ciphertext.from_bytes(damaged)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text("a0", max_size=4)
json_values = (
    scalars
    | st.lists(scalars, max_size=2)
    | st.fixed_dictionaries({"name": scalars, "parameters": st.fixed_dictionaries({"a": scalars})})
)


@given(st.sampled_from(["version", "key_id", "transform", "height", "width"]), json_values)
def test_a_header_member_of_any_type_raises_only_our_errors(key, member, value):
    with pytest.raises(VeilcapError):  # at the latest, because the key's id is not all zeros
        decrypt(written_by_hand(**{member: value}), key)


@pytest.mark.parametrize("name", ["seed-v1.key", "masks-v1.key", "seed-v1.drpe"])
@settings(max_examples=120)
@given(
    at=st.integers(0, 520),
    removed=st.integers(0, 40),
    added=st.binary(max_size=4) | st.text('019af"\n=[]{}.-\\', max_size=4).map(str.encode),
)
def test_damaged_files_are_read_right_or_raise_our_errors(
    stored, tmp_path_factory, name, at, removed, added
):
    data, path = (stored / name).read_bytes(), tmp_path_factory.getbasetemp() / name
    at %= len(data)
    path.write_bytes(data[:at] + added + data[at + removed :])
    try:
        key = Key.load(path if path.suffix == ".key" else stored / "seed-v1.key")
        pixels = decrypt(path if path.suffix == ".drpe" else stored / f"{path.stem}.drpe", key)
    except VeilcapError:
        shown = traceback.format_exc()
        assert name in shown
        assert SECRET.hex()[20:36] not in shown
    else:
        np.testing.assert_array_equal(pixels, PHOTO)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "version 2.*Upgrade"),
        ('"seed"', '"hardware"', "kind of key.*Upgrade"),
        ('1e1f"', "1e1f", "damaged at line 6$"),
        ("1e1f", "1e", "`secret` is missing or damaged"),
        ("1e1f", "1e1e", "altered"),
        ("veilcap-key", "other", "not a veilcap key"),
    ],
)
def test_each_fault_in_a_key_has_its_message(stored, tmp_path, old, new, message):
    (tmp_path / "bad.key").write_text((stored / "seed-v1.key").read_text().replace(old, new))
    with pytest.raises(FormatError, match=rf"bad\.key: .*{message}") as raised:
        Key.load(tmp_path / "bad.key")
    assert "0a0b0c" not in str(raised.value)
    assert raised.value.__context__ is None


@pytest.mark.parametrize("ending", ["\r\n", "\r", "  \n\n"])
def test_a_key_survives_an_editor(key, stored, tmp_path, ending):
    text = (stored / "seed-v1.key").read_text().replace("\n", ending)
    (tmp_path / "key").write_bytes(text.encode("utf-8-sig"))
    assert Key.load(tmp_path / "key") == key


def test_a_key_is_owner_only_never_replaced_and_never_shown(desk, key):
    if os.name == "posix":
        assert stat.S_IMODE(Path("my.key").stat().st_mode) == 0o600
    with pytest.raises(VeilcapError, match="already exists"):
        Key.generate().save("my.key")
    assert Key.load("my.key") == key
    assert repr(key) == f"Key(id='{key.id}', transform='fourier')"
