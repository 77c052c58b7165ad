import pytest
import torch
import torch.nn.functional as F

from veilcap import Decoder, Features, Sizes
from veilcap.models.decoders import causal
from veilcap.models.decoders.conv import ConvDecoder, ConvSettings, NormalisedLinear

LENGTHS = [1, 9, 4, 1, 1, 5, 16, 2, 3]
POSITION = torch.cat([torch.arange(length) for length in LENGTHS])


@pytest.mark.parametrize("method", [causal.by_windows, causal.by_tiles])
@pytest.mark.parametrize("kernel", [3, 4, 5, 6])
def test_equals_torchs_convolution_of_each_caption_alone(method, kernel):
    torch.manual_seed(0)
    inputs = torch.randn(len(POSITION), 6, requires_grad=True)
    weight = torch.randn(10, kernel * 6, requires_grad=True)
    filters = weight.view(10, kernel, 6).flip(1).transpose(1, 2)
    padded = (F.pad(caption.T, (kernel - 1, 0)) for caption in inputs.split(LENGTHS))
    expected = torch.cat([F.conv1d(caption, filters).T for caption in padded])
    upstream = torch.randn_like(expected)
    ours, theirs = (
        (outputs, *torch.autograd.grad(outputs, (inputs, weight), upstream))
        for outputs in (method(POSITION, kernel)(inputs, weight), expected)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kernel", [3, 4, 5, 6])
def test_tiles_make_no_denormal_gradients(monkeypatch, kernel):
    seen, backward = [], causal._Products.backward
    monkeypatch.setattr(
        causal._Products, "backward", lambda ctx, given: seen.append(given) or backward(ctx, given)
    )
    inputs, weight = torch.ones(len(POSITION), 6), torch.ones(10, kernel * 6, requires_grad=True)
    (causal.by_tiles(POSITION, kernel)(inputs, weight).sum() * 1e-7).backward()
    [gradient] = seen
    assert gradient[gradient != 0].abs().min() > 1e-20


@pytest.mark.parametrize(
    ("kernel", "bf16", "tiled"), [(5, False, True), (5, True, False), (9, False, False)]
)
def test_training_gives_the_stepwise_logits(monkeypatch, kernel, bf16, tiled):
    torch.manual_seed(0)
    calls, by_tiles = [], causal.by_tiles
    monkeypatch.setattr(causal, "by_tiles", lambda *given: calls.append(1) or by_tiles(*given))
    settings = ConvSettings(blocks=2, attention=True, width=16, kernel=kernel, dropout=0)
    decoder = ConvDecoder(settings, Sizes(vocabulary=20, pooled=12, grid=10))
    features = Features(torch.randn(3, 12), torch.randn(3, 4, 10))
    tokens = torch.randint(20, (3, 3, 16))
    mask = torch.arange(16) < torch.tensor(LENGTHS).view(3, 3, 1)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        logits = decoder(features, tokens, mask).logits.float()
    expected = Decoder.forward(decoder, features, tokens, mask).logits
    torch.testing.assert_close(logits, expected, atol=0.1 if bf16 else 1e-4, rtol=0)
    assert bool(calls) == tiled


@pytest.mark.parametrize("rows", [2, 40])
def test_normalised_linear_normalises_its_weights_for_few_rows_and_many(rows):
    torch.manual_seed(0)
    layer, inputs = NormalisedLinear(6, 10), torch.randn(rows, 6)
    layer.gain.data.uniform_(0.5, 2)
    layer.bias.data.normal_()
    weight = F.normalize(layer.direction, dim=1) * layer.gain[:, None]
    ours, theirs = (
        (outputs, *torch.autograd.grad(outputs.square().sum(), layer.parameters()))
        for outputs in (layer(inputs), F.linear(inputs, weight, layer.bias))
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
