"""A sealed file is decrypted as it is read, from a disk or a URL."""

import hashlib
import io
import os
import random
import tracemalloc

import fsspec
import pytest

from veilcap import AgeKey, FormatError
from veilcap.ciphers import unsealed
from veilcap.ciphers.age import header, payload, recipients
from veilcap.ciphers.age.sealed import seal
from veilcap.media.decoding import as_pixels
from veilcap.storage.places import locate
from veilcap.storage.sources import Source

CHUNK = 2**16
KEY = AgeKey.generate()


def ours(data):
    return b"".join(seal(Source.holding("", data), KEY.public_keys))


def without_note(data):
    """As other programs write it: nothing but the last chunk vouches for the length."""
    file_key = bytes(16)
    head = header.Header.new([recipients.wrap(file_key, KEY.public_keys[0])], file_key)
    return b"".join([head.to_bytes(), *payload.seal([data], file_key)])


@pytest.fixture(params=["disk", "url", "shard"])
def store(request, tmp_path):
    def put(data):
        if request.param == "url":
            fsspec.filesystem("memory").pipe("/streams/a", data)
            return Source("a", locate("memory://streams/a"))
        if request.param == "shard":
            (tmp_path / "a").write_bytes(b"before" + data + b"after")
            return Source("a", tmp_path / "a", 6, len(data))
        (tmp_path / "a").write_bytes(data)
        return Source("a", tmp_path / "a")

    return put


@pytest.mark.parametrize("wrap", [bytes, ours, without_note])
@pytest.mark.parametrize("size", [0, 1, CHUNK, CHUNK + 1, 19 * CHUNK - 3])
def test_any_read_gives_the_plain_bytes(store, wrap, size):
    draw = random.Random(size)
    data = draw.randbytes(size)
    source = unsealed(store(wrap(data)), KEY)
    assert (source.length(), source.read(), source.read(5)) == (size, data, data[:5])
    assert source.loaded().read() == b"".join(source.pieces(7)) == data
    assert source.digest() == hashlib.sha256(data).hexdigest()
    expected = io.BytesIO(data)
    with source.open() as stream:
        assert stream.seek(0, os.SEEK_END) == size
        for _ in range(20):
            position, count = draw.randint(0, size + 2), draw.choice([-1, 0, 9, 2 * CHUNK + 1])
            assert stream.seek(position) == expected.seek(position)
            assert (stream.read(count), stream.tell()) == (expected.read(count), expected.tell())


@pytest.mark.parametrize("wrap", [ours, without_note])
@pytest.mark.parametrize("cut", [1, CHUNK + 16, CHUNK + 20, 3 * (CHUNK + 16)])
def test_a_cut_file_is_never_a_short_one(store, wrap, cut):
    with pytest.raises(FormatError, match="truncated"):
        unsealed(store(wrap(bytes(3 * CHUNK))[:-cut]), KEY)


def test_damage_is_found_by_the_read_that_meets_it(tmp_path):
    data = bytearray(ours(bytes(5 * CHUNK)))
    data[-2 * CHUNK] ^= 1
    (file := tmp_path / "a").write_bytes(data)
    source = unsealed(Source("a", file), KEY)
    assert source.read(CHUNK) == bytes(CHUNK)
    for read in (source.read, source.digest, source.loaded, source.open().read):
        with pytest.raises(FormatError, match="altered"):
            read()
    os.truncate(file, CHUNK)  # after it was opened
    with pytest.raises(FormatError, match="altered"):
        source.read(CHUNK)


def test_a_large_file_is_hashed_and_refused_in_flat_memory(tmp_path):
    (file := tmp_path / "a").write_bytes(ours(bytes(24 * 2**20)))
    source = unsealed(Source("a", file), KEY)
    tracemalloc.start()
    source.digest()
    assert source.loaded(under=2**20) is source
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**20
    with pytest.raises(FormatError, match="not a readable photo"):
        as_pixels(source)


def test_an_armored_file_past_the_limit_is_refused_unread(tmp_path):
    (file := tmp_path / "a").write_bytes(b"-----BEGIN AGE ENCRYPTED FILE-----\n")
    os.truncate(file, header.MAX_ARMORED_BYTES + 1)
    with pytest.raises(FormatError, match=r"a: .* past the limit of 268,435,456 for an armored"):
        unsealed(Source("a", file), KEY)
