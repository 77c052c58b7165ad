import os

import numpy as np
import pytest
import torch
from PIL import Image

import veilcap
from veilcap.ciphers.damage import Damage
from veilcap.media.decoding import as_planes
from veilcap.media.formats import PHOTO_SUFFIXES
from veilcap.media.views import apply_view
from veilcap.models.backends.runtime import Runtime
from veilcap.models.description import COLOUR, EncoderSettings, InputSettings
from veilcap.models.encoder_decoder.encoder import Encoder
from veilcap.models.encoder_decoder.frozen_encoder import FrozenEncoder
from veilcap.steps.experiment import Reader
from veilcap.steps.pipeline import InputPipeline
from veilcap.storage.finding import find_sources
from veilcap.storage.sources import Source
from veilcap.training import features as store_module
from veilcap.training.feature_cache import LostShardError
from veilcap.training.features import CachedFeatures, PhotoView

FP32 = Runtime.choose("cpu", "torch", "fp32")
KEY, OTHER_KEY = veilcap.Key.generate(), veilcap.Key.generate()
PIXELS = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


def encoder(kind="photo", seed=0, **settings):
    torch.manual_seed(seed)
    settings = {"name": "timm/test_resnet", "pretrained": False, "size": 64} | settings
    return Encoder(EncoderSettings(**settings), kind)


def store(network=None, pipeline=None, runtime=FP32):
    network, pipeline = network or encoder(), pipeline or InputPipeline()
    expected = InputSettings()
    if pipeline.encrypt_with:
        expected = InputSettings(kind="ciphertext", key_id=pipeline.encrypt_with.id)
    frozen = FrozenEncoder(network.spec, lambda: network, runtime)
    return CachedFeatures(frozen, Reader(expected, network.settings.size, pipeline))


@pytest.fixture
def requests(drawings):
    return [PhotoView(source) for source in find_sources([drawings], PHOTO_SUFFIXES)[:20]]


@pytest.fixture
def encoded(monkeypatch, empty_cache):
    """Counts the photos that go through an encoder."""
    counts, real = [], FrozenEncoder.__call__

    def counted(self, inputs):
        features = real(self, inputs)
        counts.append(len(features.pooled))
        return features

    monkeypatch.setattr(FrozenEncoder, "__call__", counted)
    return counts


def test_runs_share_the_cache(requests, encoded):
    first, second = store(), store()
    assert first.prepare(requests[:12]) == second.prepare(requests) == {}
    assert sum(encoded) == 20
    inputs = np.stack([as_planes(second.reader.read(r.source, "")) for r in requests])
    direct = encoder()(torch.from_numpy(inputs))
    torch.testing.assert_close(second.get(requests, True), direct, atol=1e-3, rtol=1e-3)


def test_an_interruption_keeps_the_finished_shards(requests, encoded, monkeypatch):
    monkeypatch.setattr(store_module, "_SHARD_PHOTOS", 8)
    interrupted = store()
    add = interrupted.cache.add

    def add_then_stop(*shard):
        add(*shard)
        raise KeyboardInterrupt

    interrupted.cache.add = add_then_stop
    with pytest.raises(KeyboardInterrupt):
        interrupted.prepare(requests)
    encoded.clear()
    store().prepare(requests)
    assert sum(encoded) == 12


def test_a_damaged_shard_is_made_again(requests, encoded, empty_cache):
    store().prepare(requests)
    [shard] = empty_cache.glob("features/*/*.safetensors")
    assert os.name == "nt" or shard.stat().st_mode & 0o077 == 0
    shard.write_bytes(shard.read_bytes()[:-9])
    store().prepare(requests)
    assert sum(encoded) == 40


@pytest.mark.parametrize("at", [0.3, 0.6, 0.999])
def test_a_changed_byte_never_reaches_a_model(requests, encoded, empty_cache, at):
    (first := store()).prepare(requests)
    expected = first.get(requests, True)
    [shard] = empty_cache.glob("features/*/*.safetensors")
    data = bytearray(shard.read_bytes())
    data[int(at * len(data))] ^= 64
    shard.write_bytes(data)
    torch.testing.assert_close(first.get(requests, True), expected, atol=0, rtol=0)
    assert sum(encoded) == 40


def test_features_of_opened_pictures_are_sealed_under_their_key(requests, encoded, empty_cache):
    key = veilcap.AgeKey.generate()
    for each in (key, key, veilcap.AgeKey.generate(), None):
        (last := store(pipeline=InputPipeline(key=each))).prepare(requests)
    assert sum(encoded) == 60
    row = last.get(requests, False).pooled[0].half().numpy().tobytes()
    assert not [x for x in empty_cache.glob("features/*/*") if row in x.read_bytes()]
    # Even with the right names, the public secret does not open the key's rows.
    thief = store(pipeline=InputPipeline(key=key))
    thief.prepare(requests)
    thief.cache._sealer = last.cache._sealer
    with pytest.raises(LostShardError):
        thief.cache.read(list(thief._entries.values()), "pooled")


def test_whatever_changes_a_feature_misses_the_cache(tmp_path, encoded):
    Image.fromarray(PIXELS).save(path := tmp_path / "a.png")
    request, six = PhotoView(Source("a", path)), encoder("ciphertext")
    stores = [
        store(),
        store(encoder(seed=1)),
        store(encoder(size=32)),
        store(encoder(grid=1)),
        store(runtime=Runtime.choose("cpu", "torch", "bf16")),
        store(six, InputPipeline(encrypt_with=KEY)),
        store(six, InputPipeline(encrypt_with=OTHER_KEY)),
        store(six, InputPipeline(encrypt_with=KEY, damage=Damage(noise=1))),
        store(six, InputPipeline(encrypt_with=KEY, damage=Damage(noise=1, seed=1))),
        store(encoder("ciphertext", field_scale="raw"), InputPipeline(encrypt_with=KEY)),
    ]
    for each in stores:
        each.prepare([request])
    store().prepare([request._replace(view="horizontal")])
    Image.fromarray(255 - PIXELS).save(path)
    store().prepare([request])
    assert sum(encoded) == len(stores) + 2
    store().prepare([PhotoView(Source("b", path.rename(tmp_path / "moved.png")))])
    assert sum(encoded) == len(stores) + 2


def test_a_ciphertext_is_read_as_amplitude_and_phase():
    ciphertext = veilcap.encrypt(PIXELS, KEY, size=32)
    reader = Reader(InputSettings(kind="ciphertext", key_id=KEY.id), 32, InputPipeline())
    planes = as_planes(reader.read(Source.holding("a", ciphertext.to_bytes()), "a"))
    np.testing.assert_allclose(planes[:3] * np.exp(1j * planes[3:]), ciphertext.field, atol=1e-5)


def test_a_key_for_each_photo():
    """With one key, halving a photo leaves the phases of its ciphertext as they are."""
    photos = PIXELS // 2 * 2, PIXELS // 2
    for key_id, same in ((KEY.id, True), (None, False)):
        reader = Reader(
            InputSettings(kind="ciphertext", key_id=key_id), 32, InputPipeline(encrypt_with=KEY)
        )
        first, second = (np.exp(1j * np.angle(reader.read(photo, ""))) for photo in photos)
        assert np.allclose(first, second, atol=1e-3) == same


def test_the_colour_control_sees_the_same_in_a_photo_and_its_ciphertext():
    seen = []
    for kind, pipeline in (
        ("photo", InputPipeline()),
        ("ciphertext", InputPipeline(encrypt_with=KEY)),
    ):
        planes = as_planes(Reader(InputSettings(kind=kind), 32, pipeline).read(PIXELS, ""))
        seen.append(encoder(kind, name=COLOUR, size=32)(torch.from_numpy(planes)[None]).pooled)
    assert seen[0].shape == (1, 6)
    torch.testing.assert_close(*seen)


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ("horizontal", PIXELS[:, ::-1]),
        ("vertical", PIXELS[::-1]),
        *((f"rotate-{90 * turns}", np.rot90(PIXELS, turns)) for turns in (1, 2, 3)),
    ],
)
def test_flips_and_rotations(view, expected):
    assert np.array_equal(apply_view(PIXELS, view), expected)


def test_a_warp_is_repeatable_and_keeps_the_middle():
    white = np.full((64, 64, 3), 255, np.uint8)
    first, again, second = (apply_view(white, f"perspective-{n}") for n in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, second)
    assert first[17:47, 17:47].min() == 255
    assert first.min() == 0
