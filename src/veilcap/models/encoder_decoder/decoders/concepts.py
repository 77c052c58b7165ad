"""A Transformer that is prompted with the words that best match the photo, and can copy them.

The encoder's text tower gives each concept, such as "giraffe", a direction among the pooled
features. That finds things that no training photo showed. Sentences without photos then teach
the decoder to speak of them, from prompts that are simulated for each sentence.
"""

import math

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from veilcap.models.encoder_decoder.decoders.contract import Sizes
from veilcap.models.encoder_decoder.decoders.transformer import (
    Layout,
    Memory,
    Tensors,
    TransformerDecoder,
    TransformerSettings,
)
from veilcap.models.encoder_decoder.encoder import Features

_FAMILIAR_DIRECTIONS = 64
_SIMULATED_NOISE = 0.06


class ConceptSettings(TransformerSettings):
    prompts: int = Field(20, ge=1, le=256)
    bank: int = Field(3000, ge=1, le=100_000)  # concepts, at most; training fills it in
    blind_share: float = Field(0.2, ge=0, le=1)  # of training photos, seen by their prompts alone
    # The decoder would describe a kitchen's features as the nearest photo that it knows. So this
    # share of the least typical training photos, and anything stranger, is seen by prompts alone.
    unfamiliar_share: float = Field(0.01, ge=0, le=1)
    checks: bool = False  # keep what `search.doubt_below` needs


class ConceptDecoder(TransformerDecoder):
    settings_type = ConceptSettings
    settings: ConceptSettings
    directions: Tensor  # (bank, pooled)
    offsets: Tensor  # (bank,)
    concept_tokens: Tensor  # (bank,)
    salience: Tensor  # (bank,): how strongly a photo of the concept tends to match it
    familiar: Tensor  # (directions, pooled): the training photos' principal directions
    least_familiar: Tensor
    centre: Tensor  # a concept's embedding is centre + distance · direction
    distances: Tensor

    def __init__(self, settings: ConceptSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        bank, width = settings.bank, settings.width
        self.prompts = min(settings.prompts, bank)
        self.register_buffer("directions", F.normalize(torch.randn(bank, sizes.pooled)))
        self.register_buffer("offsets", torch.zeros(bank))
        self.register_buffer("concept_tokens", sizes.vocabulary - 1 - torch.arange(bank))
        self.register_buffer("salience", torch.ones(bank))
        self.register_buffer("familiar", torch.zeros(_FAMILIAR_DIRECTIONS, sizes.pooled))
        self.register_buffer("least_familiar", torch.tensor(-math.inf))
        if settings.checks:
            self.register_buffer("centre", torch.zeros(sizes.pooled))
            self.register_buffer("distances", torch.ones(bank))
        self.from_direction = nn.Linear(sizes.pooled, width)
        self.ranks = nn.Parameter(torch.randn(self.prompts, width) / 2)
        self.prompt_norm = nn.LayerNorm(width)
        self.to_pointer = nn.Linear(width, width)

    def fit_familiarity(self, pooled: Tensor) -> None:
        """From the training photos' centred features. A fifth of them test what the rest span."""
        held_out = torch.arange(len(pooled), device=pooled.device) % 5 == 0
        spanned = torch.linalg.svd(pooled[~held_out].cpu(), full_matrices=False).Vh
        self.familiar.zero_()[: len(spanned)] = spanned[: len(self.familiar)]
        familiarity = self._familiarity(pooled[held_out])
        self.least_familiar.copy_(familiarity.quantile(self.settings.unfamiliar_share))

    def see_every_photo(self) -> None:
        self.least_familiar.fill_(-math.inf)

    def _familiarity(self, pooled: Tensor) -> Tensor:
        """Minus the squared distance from the space that the familiar directions span."""
        return F.linear(pooled, self.familiar).square().sum(1) - pooled.square().sum(1)

    def image_memory(self, features: Features) -> Memory:
        with torch.autocast(features.pooled.device.type, enabled=False):
            matches = F.linear(features.pooled, self.directions, self.offsets)
            sees = torch.ones_like(matches[:, 0])
            if self.training:
                sees = (torch.rand_like(sees) >= self.settings.blind_share).float()
            elif self.settings.unfamiliar_share:
                sees = (self._familiarity(features.pooled) >= self.least_familiar).float()
        entries, visible, summary, _ = super().image_memory(features)
        visible = torch.cat([visible[:, :1], visible[:, 1:] * sees[:, None]], dim=1)
        return self._prompted(Memory(entries, visible, summary * sees[:, None], {}), matches)

    def text_memory(self, tokens: Tensor) -> Memory:
        """A photo's features are taken to be a loose sum of its sentence's concepts."""
        with torch.autocast(tokens.device.type, enabled=False):
            said = self.salience.new_zeros(len(tokens), self.sizes.vocabulary)
            said.scatter_(1, tokens, 1)
            weights = said[:, self.concept_tokens] * self.salience
            pooled = F.normalize((weights * torch.rand_like(weights).add_(0.1)) @ self.directions)
            matches = F.linear(pooled, self.directions)
            matches += _SIMULATED_NOISE * torch.randn_like(matches)
        return self._prompted(super().text_memory(tokens), matches)

    def _prompted(self, memory: Memory, matches: Tensor) -> Memory:
        best = matches.topk(self.prompts).indices
        tokens = self.concept_tokens[best]
        meanings = self.from_direction(self.directions[best] * math.sqrt(self.sizes.pooled))
        prompts = self.prompt_norm(self.embed(tokens) + meanings + self.ranks)
        return Memory(
            torch.cat([prompts, memory.entries], dim=1),
            torch.cat([torch.ones_like(prompts[..., 0]), memory.visible], dim=1),
            memory.summary,
            {"prompts": prompts, "prompt_tokens": tokens},
        )

    def to_logits(self, hidden: Tensor, shared: Tensors, layout: Layout) -> Tensor:
        """A prompt's word is either said or copied, so the two ways' odds add up."""
        logits = super().to_logits(hidden, shared, layout)
        pointers = layout.pad(self.to_pointer(hidden)) @ shared["prompts"].transpose(1, 2)
        tokens = layout.unpad(shared["prompt_tokens"][:, None].expand(pointers.shape))
        said = logits.gather(-1, tokens)
        copied = layout.unpad(pointers) / math.sqrt(self.settings.width)
        either = torch.maximum(said, copied) + F.softplus(-(said - copied).abs())
        return logits.scatter(-1, tokens, either.to(logits.dtype))
