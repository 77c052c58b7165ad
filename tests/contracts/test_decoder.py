"""One set of tests for every decoder."""

import pytest
import torch
import torch.nn.functional as F
from mean_decoder import MeanDecoder

from veilcap import Decoder, Features, Sizes
from veilcap.models.description import BUILT_IN_DECODERS, SearchSettings
from veilcap.models.encoder_decoder import decoders
from veilcap.models.encoder_decoder.decoders import BUILT_IN
from veilcap.models.encoder_decoder.stepping import TorchStepper
from veilcap.models.search import beam_search
from veilcap.text.vocabulary import END, START

SIZES = Sizes(vocabulary=20, pooled=12, grid=10)
RECURRENT = {"embedding": 16, "hidden": 24, "dropout": 0.0}
TRANSFORMER = {"layers": 2, "width": 24, "feed_forward": 32}
CASES = {
    **{
        f"{label}-{cell}": (BUILT_IN[name], RECURRENT | extra | {"cell": cell})
        for label, name, extra in [
            ("baseline-a", "baseline", {"feed_photo": False}),
            ("baseline-b", "baseline", {}),
            ("attention", "attention", {"attention": 8}),
            ("rdn-pos", "rdn-pos", {"attention": 8}),
        ]
        for cell in ("lstm", "gru")
    },
    **{
        f"conv-{blocks}{'-attention' * attention}": (
            BUILT_IN["conv"],
            {"blocks": blocks, "attention": attention, "width": 24, "head": 16, "dropout": 0.0},
        )
        for blocks in (1, 2, 3, 4)
        for attention in (False, True)
    },
    "transformer": (BUILT_IN["transformer"], TRANSFORMER),
    "concept": (BUILT_IN["concept"], TRANSFORMER | {"bank": 12, "prompts": 3}),
    "from-the-guide": (MeanDecoder, {"width": 32}),
}
LENGTHS = torch.tensor([[9, 3, 6], [1, 0, 8], [5, 9, 2], [7, 0, 0]])


@pytest.fixture(params=CASES)
def decoder(request):
    torch.manual_seed(0)
    kind, settings = CASES[request.param]
    return kind(kind.settings_type(**settings), SIZES).eval()


@pytest.fixture
def batch():
    generator = torch.Generator().manual_seed(1)
    features = Features(
        torch.randn(4, SIZES.pooled, generator=generator),
        torch.randn(4, 9, SIZES.grid, generator=generator),
    )
    tokens = torch.randint(4, SIZES.vocabulary, (4, 3, 9), generator=generator)
    return features, tokens, torch.arange(9) < LENGTHS[..., None]


def search_with(decoder, features, settings):
    return beam_search(TorchStepper(decoder, features), len(features.pooled), settings)


def one_photo(features, index):
    return Features(*(part[index : index + 1] for part in features))


def test_every_built_in_decoder_is_covered():
    assert tuple(BUILT_IN) == BUILT_IN_DECODERS
    assert set(BUILT_IN.values()) <= {kind for kind, _ in CASES.values()}


@pytest.mark.parametrize("words", [2, SIZES.vocabulary])  # with two, many captions begin alike
def test_stepwise_equals_the_full_pass_in_logits_and_gradients(decoder, batch, words):
    features, tokens, mask = batch

    def logits_and_gradients(forward):
        logits = forward(decoder, features, tokens % words, mask).logits
        loss = logits.logsumexp(1).square().mean()
        return logits, torch.autograd.grad(loss, decoder.parameters(), materialize_grads=True)

    torch.testing.assert_close(
        logits_and_gradients(type(decoder).forward),
        logits_and_gradients(Decoder.forward),
        atol=1e-4,
        rtol=1e-4,
    )


@torch.no_grad()
def test_stepwise_equals_the_full_pass_after_reordering(decoder, batch):
    features, tokens, _ = batch
    state = decoder.start(features, 3)
    for time in range(6):
        state = decoder.step(state, tokens[..., time]).state
    photos, parents = torch.tensor([0, 2, 3]), torch.tensor([[2, 2, 0], [1, 0, 2], [1, 1, 1]])
    state = decoder.reorder(state, photos, parents)
    spliced = torch.cat([tokens[photos[:, None], parents, :6], tokens[photos, :, 6:]], dim=2)
    kept = Features(*(part[photos] for part in features))
    whole = decoder(kept, spliced, torch.ones(3, 3, 9, dtype=torch.bool)).logits.view(3, 3, 9, -1)
    for time in range(6, 9):
        logits, state, _ = decoder.step(state, spliced[..., time])
        torch.testing.assert_close(logits, whole[:, :, time], atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_no_look_at_future_words(decoder, batch):
    features, tokens, mask = batch
    changed = tokens.clone()
    changed[..., 4:] = 3
    before, after = (decoder(features, given, mask).logits for given in (tokens, changed))
    early = mask.nonzero()[:, 2] < 4
    torch.testing.assert_close(before[early], after[early])
    assert (before[~early] != after[~early]).any(1).all()


@torch.no_grad()
def test_batched_equals_single(decoder, batch):
    features, tokens, mask = batch
    singles = [
        decoder(one_photo(features, i), tokens[i : i + 1], mask[i : i + 1]).logits for i in range(4)
    ]
    torch.testing.assert_close(decoder(*batch).logits, torch.cat(singles), atol=1e-4, rtol=1e-4)
    search = SearchSettings(max_words=6)
    alone = [search_with(decoder, one_photo(features, i), search)[0].tokens for i in range(4)]
    assert [found.tokens for found in search_with(decoder, features, search)] == alone


def test_trains_in_bf16(decoder, batch):
    exact = decoder(*batch).logits
    with torch.autocast("cpu", torch.bfloat16):
        logits, penalty = decoder(*batch)
    (logits.float().square().mean() + penalty).backward()
    torch.testing.assert_close(logits.float(), exact, atol=0.15, rtol=0.05)
    assert all(weight.grad.isfinite().all() for weight in decoder.parameters())


def test_overfits_a_tiny_set(decoder, batch):
    features, tokens, _ = batch
    words = tokens[:, :1, :4]
    inputs, targets = F.pad(words, (1, 0), value=START), F.pad(words, (0, 1), value=END)
    optimiser = torch.optim.Adam(decoder.parameters(), 0.02)
    for _ in range(200):
        logits, penalty = decoder(features, inputs, torch.ones_like(inputs, dtype=torch.bool))
        loss = F.cross_entropy(logits, targets.flatten())
        if loss < 0.02:
            break
        optimiser.zero_grad()
        (loss + penalty).backward()
        optimiser.step()
    found = search_with(decoder, features, SearchSettings())
    assert [hypothesis.tokens for hypothesis in found] == words[:, 0].tolist()


def test_an_edit_to_a_plug_in_gets_new_graphs(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (file := tmp_path / "edited.py").write_text("import veilcap\nclass D(veilcap.Decoder): pass\n")
    monkeypatch.setitem(decoders._registered, "edited", __import__("edited").D)
    before = decoders.digest_code("edited")
    assert decoders.digest_code("edited") == before
    file.write_text(file.read_text() + "SCALE = 2\n")
    assert decoders.digest_code("edited") != before
