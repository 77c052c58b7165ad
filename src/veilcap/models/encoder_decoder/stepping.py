"""Running a decoder one token at a time, in torch."""

import torch
from torch import Tensor

from veilcap.models.encoder_decoder.decoders.contract import Decoder
from veilcap.models.encoder_decoder.encoder import Features
from veilcap.models.search import Indices, Scores
from veilcap.text.vocabulary import PAD, START, UNKNOWN


def next_token_scores(logits: Tensor) -> Tensor:
    """Log-probabilities, with the tokens that no caption may hold ruled out."""
    never = torch.zeros(logits.shape[-1], device=logits.device)
    never[[PAD, START, UNKNOWN]] = -torch.inf
    return logits.float().log_softmax(dim=-1) + never


class TorchStepper:
    @torch.no_grad()
    def __init__(self, decoder: Decoder, features: Features) -> None:
        self.decoder, self.device = decoder, features.pooled.device
        self.state = decoder.start(features, 1)

    @torch.no_grad()
    def step(self, tokens: Indices, choices: int) -> tuple[Scores, Indices]:
        logits, self.state, _ = self.decoder.step(self.state, self._tensor(tokens))
        scores, tops = next_token_scores(logits).topk(min(choices, logits.shape[2]))
        return scores.cpu().numpy(), tops.cpu().numpy()

    def reorder(self, photos: Indices, parents: Indices) -> None:
        self.state = self.decoder.reorder(self.state, self._tensor(photos), self._tensor(parents))

    def _tensor(self, indices: Indices) -> Tensor:
        return torch.as_tensor(indices, dtype=torch.long, device=self.device)


@torch.no_grad()
def trace_attention(decoder: Decoder, features: Features, tokens: list[int]) -> Tensor | None:
    """(words, cells): where the decoder looks as it chooses each token, for one photo."""
    state, maps = decoder.start(features, 1), []
    for token in [START, *tokens[:-1]]:
        step = decoder.step(state, torch.tensor([[token]], device=features.pooled.device))
        if step.attention is None:
            return None
        state = step.state
        maps.append(step.attention[0, 0])
    return torch.stack(maps).float().cpu()
