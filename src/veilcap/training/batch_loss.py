"""One batch's loss. Processes split the batch, and get the gradient that one process would."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from torch import nn

from veilcap.base.errors import VeilcapError
from veilcap.models.backends.runtime import Runtime
from veilcap.models.encoder_decoder.decoders.attention import AttentionDecoder
from veilcap.models.encoder_decoder.decoders.transformer import TransformerDecoder
from veilcap.models.encoder_decoder.network import Model
from veilcap.training.batch_norm import SyncBatchNorm
from veilcap.training.batches import Batch, Batches
from veilcap.training.distributed import World
from veilcap.training.features import FeatureStore
from veilcap.training.objectives import Loss, Mean, SelfCritical, likelihood


class BatchLoss(nn.Module):
    """A module, because DDP must see the encoder and the decoder run within one call."""

    def __init__(
        self, model: Model, store: FeatureStore, batches: Batches, runtime: Runtime, world: World
    ) -> None:
        super().__init__()
        self.model, self.store, self.runtime, self.world = model, store, runtime, world
        self.settings = batches.recipe.training
        self.self_critical = None
        if self.settings.objective == "self-critical":
            self.self_critical = SelfCritical(batches, model.description.search.max_words)
        if batches.texts and not isinstance(model.decoder, TransformerDecoder):
            raise VeilcapError("Only the transformer and concept decoders learn from text alone.")
        shares_statistics = world.size > 1 and model.description.encoder.fine_tune
        self.batch_norm = SyncBatchNorm() if shares_statistics else None

    def wrapped(self) -> Callable[[Batch], Loss]:
        if self.world.size == 1:
            return self
        return nn.parallel.DistributedDataParallel(
            self, broadcast_buffers=False, find_unused_parameters=True
        )

    def forward(self, whole: Batch) -> Loss:
        world, decoder, device = self.world, self.model.decoder, self.runtime.device
        # With more processes than photos, the spare ones run a stand-in that counts for nothing.
        counts = world.rank < len(whole.requests)
        own = slice(world.rank, None, world.size) if counts else slice(1)
        batch = Batch(whole.requests[own], whole.captions[own])
        if self.batch_norm:
            self.batch_norm.counts = counts
        with self.batch_norm or nullcontext():
            features = self.model.adapt(self.store.get(batch.requests, decoder.needs_grid))
        with self.runtime.autocast():
            if self.self_critical:
                photos = self.self_critical(decoder, features, batch)
            else:
                per_caption = isinstance(decoder, AttentionDecoder)
                photos = likelihood(partial(decoder, features), batch.captions, device, per_caption)
            terms = [Mean(value, count * counts) for value, count in photos.terms]
            if whole.sentences and isinstance(decoder, TransformerDecoder):
                sentences = world.share(whole.sentences)
                rows = [[sentence] for sentence in sentences or whole.sentences[:1]]
                text = likelihood(decoder.score_text, rows, device).terms[0]
                weighted = self.settings.text_weight * text.value
                terms.append(Mean(weighted, text.over * bool(sentences)))
        if world.size == 1:
            return photos._replace(terms=terms)
        own_sums = [photos.shown * photos.size * counts, photos.size * counts]
        shown, size, *totals = world.total(own_sums + [term.over for term in terms])
        # DDP averages the processes' gradients, and the whole batch's is a mean over its tokens.
        terms = [
            Mean(term.value * (world.size * term.over / total), int(total))
            for term, total in zip(terms, totals, strict=True)
        ]
        return Loss(terms, shown / size, int(size))
