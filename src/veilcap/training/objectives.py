"""What a step minimises: the captions' cross-entropy, or the reward of its own samples."""

from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from veilcap.models.encoder_decoder.decoders.contract import Decoder, Prediction
from veilcap.models.encoder_decoder.encoder import Features
from veilcap.models.encoder_decoder.stepping import next_token_scores
from veilcap.text.vocabulary import END, PAD, START
from veilcap.training.batches import Batch, Batches, Tokens, as_tensors
from veilcap.training.reward import CiderReward


class Mean(NamedTuple):
    value: Tensor
    over: int  # how many tokens or captions


class Loss(NamedTuple):
    terms: list[Mean]  # their sum is minimised
    shown: float  # for the log: the cross-entropy per token, or minus the mean reward
    size: int  # of the tokens or samples that `shown` is a mean over


def likelihood(
    predict: Callable[[Tensor, Tensor], Prediction],
    captions: list[list[Tokens]],
    device: str,
    penalty_per_caption: bool = False,
) -> Loss:
    inputs, targets = (part.to(device) for part in as_tensors(captions))
    mask = targets != PAD
    logits, penalty = predict(inputs, mask)
    cross_entropy = F.cross_entropy(logits.float(), targets[mask])
    terms = [Mean(cross_entropy, len(logits))]
    if isinstance(penalty, Tensor):
        terms.append(Mean(penalty, sum(map(len, captions)) if penalty_per_caption else len(logits)))
    return Loss(terms, cross_entropy.item(), len(logits))


class SelfCritical:
    """Samples captions, and favours those that beat the photo's other samples on CIDEr-D."""

    def __init__(self, batches: Batches, max_words: int) -> None:
        # The end counts as a word. Otherwise a caption gains by stopping at "in a".
        self.references = {
            source: [[*caption, END] for caption in captions]
            for source, captions in zip(batches.sources, batches.captions, strict=True)
        }
        self.reward = CiderReward(list(self.references.values()))
        self.usual_row = fmean(len(row) for batch in batches.plan(0) for row in batch.captions)
        self.samples, self.max_words = batches.recipe.training.samples, max_words
        self.feature_dropout = batches.recipe.training.feature_dropout
        self.likelihood_weight = batches.recipe.training.likelihood_weight

    def __call__(self, decoder: Decoder, features: Features, batch: Batch) -> Loss:
        decoder.eval()  # with dropout, the policy that learns would not be the one that sampled
        if self.feature_dropout:  # drawn once, so that both passes see the same photo
            features = features._replace(pooled=F.dropout(features.pooled, self.feature_dropout))
        targets = self._sample(decoder, features)
        torch.clear_autocast_cache()  # it holds weights that were cast without gradients
        rewards = torch.tensor(
            [
                self.reward([[t for t in row if t != PAD] for row in rows], self.references[source])
                for rows, (source, _) in zip(targets.tolist(), batch.requests, strict=True)
            ],
            device=targets.device,
        )
        others = (rewards.sum(1, keepdim=True) - rewards) / (self.samples - 1)
        mask = targets != PAD
        logits, _ = decoder(features, F.pad(targets[..., :-1], (1, 0), value=START), mask)
        decoder.train()
        # Over the tokens that can be sampled. Otherwise the loss falls as <unk> grows likelier.
        nll = F.cross_entropy(next_token_scores(logits), targets[mask], reduction="none")
        # A row counts once for each of its captions, as in the likelihood. Otherwise photos with
        # one reference, whose rewards are several times as large, would drown the rest.
        weights = rewards.new_tensor([[len(row) / self.usual_row] for row in batch.captions])
        advantage = (weights * (rewards - others))[..., None].expand_as(mask)[mask]
        terms = [Mean((advantage * nll).mean(), len(nll))]
        if self.likelihood_weight:  # the reward alone pays for hedges, as in "a man and a woman is"
            fit = likelihood(partial(decoder, features), batch.captions, targets.device.type)
            terms.append(Mean(self.likelihood_weight * fit.terms[0].value, fit.size))
        return Loss(terms, -rewards.mean().item(), rewards.numel())

    @torch.no_grad()
    def _sample(self, decoder: Decoder, features: Features) -> Tensor:
        """(photos, samples, time), with PAD after each END."""
        state, device = decoder.start(features, self.samples), features.pooled.device
        photos = torch.arange(len(features.pooled), device=device)
        tokens = torch.full((len(photos), self.samples), START, device=device)
        drawn = tokens.new_full((*tokens.shape, self.max_words + 1), PAD)
        same_rows = torch.arange(self.samples, device=device)
        for position in range(self.max_words + 1):
            logits, state, _ = decoder.step(state, tokens)
            # By the inverse of the cumulative sum: `multinomial` draws once for every word.
            totals = next_token_scores(logits).exp_().cumsum(2)
            marks = totals[..., -1:] * (1 - torch.rand_like(totals[..., -1:]))
            ended = (tokens == END) | (tokens == PAD)
            tokens = torch.searchsorted(totals, marks)[..., 0].masked_fill(ended, PAD)
            drawn[photos, :, position] = tokens
            keep = ((tokens != END) & (tokens != PAD)).any(1).nonzero()[:, 0]
            if not len(keep):
                break
            if len(keep) < len(photos):
                state = decoder.reorder(state, keep, same_rows.expand(len(keep), -1))
                photos, tokens = photos[keep], tokens[keep]
        return drawn[..., : position + 1]
