"""The hand-packed layers against torch's own, or against the papers' equations written plainly."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from veilcap import Features, Sizes
from veilcap.models.encoder_decoder.decoders.attention import AttentionDecoder, AttentionSettings
from veilcap.models.encoder_decoder.decoders.conv import ConvDecoder, ConvSettings, NormalisedLinear
from veilcap.models.encoder_decoder.decoders.rdn import ReflectiveDecoder, ReflectiveSettings
from veilcap.models.encoder_decoder.decoders.recurrent import (
    AdditiveAttention,
    Cell,
    RecurrentSettings,
)
from veilcap.models.encoder_decoder.decoders.step_linear import step_linear


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_lstm_equals_torchs():
    cell, theirs = Cell(RecurrentSettings(hidden=6)), nn.LSTMCell(4, 6, bias=False)
    inputs, hidden, memory = torch.randn(3, 4), torch.randn(3, 6), torch.randn(3, 6)

    def in_our_order(weight):  # torch: input, forget, candidate, output
        return weight.view(4, 6, -1)[[0, 1, 3, 2]].flatten(0, 1)

    cell.recurrent.weight.data = in_our_order(theirs.weight_hh.data)
    ours = cell.bind()(inputs @ in_our_order(theirs.weight_ih).T, torch.cat([hidden, memory], 1))
    torch.testing.assert_close(ours, torch.cat(theirs(inputs, (hidden, memory)), 1))


def test_gru_follows_equations_12_to_15():
    cell = Cell(RecurrentSettings(cell="gru", hidden=6))
    inputs, hidden = torch.randn(3, 18), torch.randn(3, 6)
    (x_z, x_r, x_h), (w_z, w_r, w_h) = inputs.chunk(3, 1), cell.recurrent.weight.chunk(3)
    z, r = (x_z + hidden @ w_z.T).sigmoid(), (x_r + hidden @ w_r.T).sigmoid()
    expected = (1 - z) * hidden + z * (x_h + (r * hidden) @ w_h.T).tanh()
    torch.testing.assert_close(cell.bind()(inputs, hidden), expected)


def test_attention_follows_equations_16_to_18():
    layer = AdditiveAttention(7, 5, 4)
    grid, hidden, photo = torch.randn(2, 9, 7), torch.randn(3, 5), torch.tensor([1, 0, 1])
    mixed = layer.to_keys(grid[photo]) + layer.to_query(hidden)[:, None]
    alpha = layer.to_score(mixed.tanh()).softmax(1)
    found = layer.bind(layer.to_keys(grid), grid)(hidden, photo)
    torch.testing.assert_close(found, ((alpha * grid[photo]).sum(1), alpha[..., 0]))


def test_coverage_penalty_counts_real_captions_only():
    decoder = AttentionDecoder(AttentionSettings(embedding=2, hidden=2), Sizes(5, 2, 2))
    mask = torch.tensor([[[True, True], [False, False]]])
    attention = torch.tensor([[0.25, 0.75], [0.25, 0.75]])
    assert decoder.penalty({"attention": attention}, mask) == pytest.approx(0.25)


def test_position_penalty_aims_at_t_over_n():
    decoder = ReflectiveDecoder(ReflectiveSettings(embedding=2, hidden=2), Sizes(5, 2, 2))
    nn.init.zeros_(decoder.to_position.bias)  # with no hidden state, it predicts one half
    mask = torch.tensor([[[True] * 4, [True] + [False] * 3]])
    squares = [0.25**2, 0, 0.25**2, 0.5**2, 0.5**2]
    penalty = decoder.penalty({"hidden": torch.zeros(5, 2)}, mask).item()
    assert penalty == pytest.approx(0.02 * sum(squares) / 5)


def test_first_block_is_a_causal_convolution_over_words_joined_with_the_photo():
    decoder = ConvDecoder(ConvSettings(width=6, head=4), Sizes(11, 3, 3)).eval()
    first = decoder.first
    first.gain.data.uniform_(0.5, 2)
    features, tokens = Features(torch.randn(2, 3), torch.empty(2, 0, 3)), torch.randint(11, (2, 8))
    photo = decoder.from_pooled(features.pooled).relu()[:, None].expand(-1, 8, -1)
    joined = torch.cat([decoder.from_embedding(decoder.embedding(tokens)), photo], dim=2)
    taps = torch.cat([first.for_words.view(12, 5, 6), first.for_photo.transpose(0, 1)], dim=2)
    kernel = F.normalize(taps, dim=(1, 2)) * first.gain[:, None, None]
    gates = F.conv1d(F.pad(joined.mT, (4, 0)), kernel.flip(1).mT, first.bias).mT
    hidden = (F.glu(gates) + decoder.shortcut(joined)) * 0.5**0.5
    found = decoder(features, tokens[:, None], torch.ones(2, 1, 8, dtype=torch.bool)).logits
    torch.testing.assert_close(found, decoder.to_logits(decoder.to_head(hidden)).flatten(0, 1))


@pytest.mark.parametrize("rows", [2, 40])
def test_normalised_linear_normalises_its_weights_for_few_rows_and_many(rows):
    layer, inputs = NormalisedLinear(6, 10), torch.randn(rows, 6)
    layer.gain.data.uniform_(0.5, 2)
    layer.bias.data.normal_()
    weight = F.normalize(layer.direction, dim=1) * layer.gain[:, None]
    ours, theirs = (
        (outputs, *torch.autograd.grad(outputs.square().sum(), layer.parameters()))
        for outputs in (layer(inputs), F.linear(inputs, weight, layer.bias))
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_step_linear_has_the_gradients_of_a_plain_loop():
    weight, first = torch.randn(5, 5, requires_grad=True), torch.randn(4, 5, requires_grad=True)

    def gradients(linear):
        hidden, total = first, 0
        for rows in (4, 4, 2, 1):
            hidden = linear(hidden[:rows]).tanh()
            total = total + hidden.square().sum()
        return torch.autograd.grad(total, (weight, first))

    torch.testing.assert_close(gradients(step_linear(weight)), gradients(lambda x: x @ weight.T))
