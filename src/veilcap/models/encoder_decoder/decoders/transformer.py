"""A Transformer decoder, which attends to the photo's pooled feature and its grid."""

import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from veilcap.models.encoder_decoder.decoders.contract import (
    Decoder,
    DecoderSettings,
    Prediction,
    Sizes,
    State,
    Step,
)
from veilcap.models.encoder_decoder.encoder import Features

Tensors = dict[str, Tensor]
_MASKED = -1e4  # added to an attention score


class TransformerSettings(DecoderSettings):
    widths: ClassVar[tuple[str, ...]] = ("width", "feed_forward")

    layers: int = Field(3, ge=1, le=48)
    width: int = Field(320, ge=2, le=8192, multiple_of=2)
    heads: int = Field(4, ge=1)
    feed_forward: int = Field(1024, ge=1, le=32768)
    dropout: float = Field(0.1, ge=0, le=0.9)
    feature_dropout: float = Field(0.2, ge=0, le=0.9)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class Memory(NamedTuple):
    """What the words attend to."""

    entries: Tensor  # (photos, entries, width)
    visible: Tensor  # (photos, entries), 1 or 0
    summary: Tensor  # (photos, width), added to every word
    extras: Tensors  # for a subclass


class Layout(NamedTuple):
    """Between the tokens that are computed, and (photos, places, ...), which has padding."""

    pad: Callable[[Tensor], Tensor]
    unpad: Callable[[Tensor], Tensor]


class ByteDropout(nn.Module):
    """Dropout from one random byte a value.

    Torch's own is slow on a CPU. This saves 10% of a run with VNNI, and 6% with AVX2 alone
    (benchmarks/training_kernels.py).
    """

    def __init__(self, share: float) -> None:
        super().__init__()
        self.cut = round(256 * share)

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.cut):
            return values
        words = values.new_empty(values.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.uint8)[: values.numel()].view(values.shape)
        return values * (draws >= self.cut).to(values.dtype).mul_(256 / (256 - self.cut))


class Block(nn.Module):
    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        width = settings.width
        self.for_words = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.from_words = nn.Linear(width, width)
        self.for_memory = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.memory = nn.Linear(width, 2 * width)
        self.from_memory = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, settings.feed_forward),
            nn.ReLU(),
            nn.Linear(settings.feed_forward, width),
        )


class TransformerDecoder(Decoder):
    settings_type = TransformerSettings
    settings: TransformerSettings
    needs_grid = True

    def __init__(self, settings: TransformerSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = settings.width
        self.embedding = nn.Parameter(torch.randn(sizes.vocabulary, width) / math.sqrt(width) / 2)
        self.bias = nn.Parameter(torch.zeros(sizes.vocabulary))
        self.from_pooled = nn.Sequential(nn.Linear(sizes.pooled, width), nn.LayerNorm(width))
        self.from_grid = nn.Sequential(nn.Linear(sizes.grid, width), nn.LayerNorm(width))
        self.blank = nn.Parameter(torch.randn(width))  # to attend to when nothing else helps
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(width)
        self.dropout = ByteDropout(settings.dropout)
        self.feature_dropout = ByteDropout(settings.feature_dropout)
        rates = 1000.0 ** -torch.linspace(0, 1, width // 2).repeat_interleave(2)
        self.rates: Tensor
        self.phases: Tensor
        self.register_buffer("rates", rates, persistent=False)
        self.register_buffer("phases", torch.arange(width) % 2 * torch.pi / 2, persistent=False)

    def image_memory(self, features: Features) -> Memory:
        """The grid's cells come last."""
        pooled = self.from_pooled(self.feature_dropout(features.pooled))
        grid = self.from_grid(self.feature_dropout(features.grid))
        blank = self.blank.expand(pooled.shape[0], 1, -1)
        entries = torch.cat([blank, pooled[:, None], grid], dim=1)
        return Memory(entries, torch.ones_like(entries[..., 0]), pooled, {})

    def text_memory(self, tokens: Tensor) -> Memory:
        """The memory for sentences that have no photo, (sentences, time)."""
        entries = self.blank.expand(len(tokens), 1, -1)
        return Memory(entries, torch.ones_like(entries[..., 0]), entries[:, 0] * 0, {})

    def to_logits(self, hidden: Tensor, shared: Tensors, layout: Layout) -> Tensor:
        return F.linear(hidden, self.embedding, self.bias)

    def forward(self, features: Features, tokens: Tensor, mask: Tensor) -> Prediction:
        return self._score(self.image_memory(features), tokens, mask)

    def score_text(self, tokens: Tensor, mask: Tensor) -> Prediction:
        """`forward` for sentences that have no photo, each in a row of its own."""
        return self._score(self.text_memory(tokens[:, 0]), tokens, mask)

    def _score(self, memory: Memory, tokens: Tensor, mask: Tensor) -> Prediction:
        photos, rows, time = mask.shape
        real = mask.flatten().nonzero()[:, 0]  # the places that are not padding

        def pad(values: Tensor) -> Tensor:
            padded = values.new_zeros(mask.numel(), values.shape[1]).index_copy_(0, real, values)
            return padded.view(photos, rows * time, -1)

        layout = Layout(pad, lambda values: values.flatten(0, 1).index_select(0, real))
        future = torch.full((time, time), _MASKED, device=mask.device).triu(1)

        def attend_to_words(layer: int, mixed: Tensor) -> Tensor:
            parts = pad(mixed).view(photos * rows, time, -1).chunk(3, dim=2)
            query, keys, values = map(self._split, parts)
            return layout.unpad(_attend(query, keys, values, future)[0])

        shared = self._share(memory)
        hidden, _ = self._run(
            shared, tokens[mask], real % time, layout, attend_to_words, rows * time
        )
        return Prediction(self.to_logits(hidden, shared, layout))

    def start(self, features: Features, rows: int) -> State:
        photos, heads = features.pooled.shape[0], self.settings.heads
        empty = features.pooled.new_zeros(photos, rows, heads, 0, self.settings.width // heads)
        past = {f"{kind}{n}": empty for n in range(len(self.blocks)) for kind in ("keys", "values")}
        shared = self._share(self.image_memory(features))
        shared["cells"] = torch.zeros_like(features.grid[..., 0])  # only its shape is of use
        return State(past | {"position": features.pooled.new_zeros(photos, rows)}, shared)

    def step(self, state: State, tokens: Tensor) -> Step:
        after = {"position": state.rows["position"] + 1}

        def attend_to_words(layer: int, mixed: Tensor) -> Tensor:
            query, *latest = map(self._split, mixed[:, :, None].chunk(3, dim=3))
            for name, new in zip((f"keys{layer}", f"values{layer}"), latest, strict=True):
                after[name] = torch.cat([state.rows[name], new], dim=3)
            return _attend(query, after[f"keys{layer}"], after[f"values{layer}"])[0][:, :, 0]

        shared, layout = state.shared, Layout(lambda x: x, lambda x: x)
        hidden, weights = self._run(
            shared, tokens, state.rows["position"], layout, attend_to_words, tokens.shape[1]
        )
        attention = weights.mean(1)[..., -shared["cells"].shape[1] :]
        attention = (attention + 1e-30) / (attention + 1e-30).sum(2, keepdim=True)
        return Step(self.to_logits(hidden, shared, layout), State(after, shared), attention)

    def _share(self, memory: Memory) -> Tensors:
        shared = {"summary": memory.summary, "hidden": (1 - memory.visible) * _MASKED}
        for layer, block in enumerate(self._blocks()):
            keys, values = block.memory(memory.entries).chunk(2, dim=2)
            shared[f"memory_keys{layer}"] = self._split(keys).contiguous()
            shared[f"memory_values{layer}"] = self._split(values).contiguous()
        return shared | memory.extras

    def _run(
        self,
        shared: Tensors,
        tokens: Tensor,
        position: Tensor,
        layout: Layout,
        attend_to_words: Callable[[int, Tensor], Tensor],
        places: int,
    ) -> tuple[Tensor, Tensor]:
        """The last hidden state, and the last layer's attention to the memory."""
        summary = layout.unpad(shared["summary"][:, None].expand(-1, places, -1))
        position_encoding = torch.addcmul(self.phases, position[..., None], self.rates).sin()
        hidden = self.dropout(self.embed(tokens) + position_encoding + summary / 2)
        for layer, block in enumerate(self._blocks()):
            context = attend_to_words(layer, block.for_words(hidden))
            hidden = hidden + self.dropout(block.from_words(context))
            context, weights = _attend(
                self._split(layout.pad(block.for_memory(hidden))),
                shared[f"memory_keys{layer}"],
                shared[f"memory_values{layer}"],
                shared["hidden"][:, None, None],
            )
            hidden = hidden + self.dropout(block.from_memory(layout.unpad(context)))
            hidden = hidden + self.dropout(block.feed_forward(hidden))
        return self.norm(hidden), weights

    def embed(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.embedding) * math.sqrt(self.settings.width)

    def _blocks(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)]

    def _split(self, values: Tensor) -> Tensor:
        """(..., time, width) → (..., heads, time, width / heads)."""
        heads = self.settings.heads
        shape = (*values.shape[:-1], heads, self.settings.width // heads)
        return values.reshape(shape).transpose(-2, -3)


def _attend(
    query: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The context with its heads joined again, and the weights."""
    scores = query @ keys.transpose(-1, -2) / math.sqrt(query.shape[-1])
    weights = (scores if bias is None else scores + bias).softmax(dim=-1)
    return (weights @ values).transpose(-2, -3).flatten(-2), weights
