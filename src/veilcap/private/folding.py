"""From a trained model to the fixed-point weights that run on shares, or the reason why not."""

import hashlib
import math
import pickle
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import torch
from numpy.typing import NDArray
from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from torch import Tensor, nn

from veilcap.base.errors import VeilcapError
from veilcap.models.encoder_decoder.decoders.conv import ConvDecoder, NormalisedLinear
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.models.encoder_decoder.network import Model
from veilcap.private.decoder import RULED_OUT, Program, SharedDecoder, sigmoid_pieces
from veilcap.private.encoder import (
    FULL,
    HALF,
    HEAVIEST_FILTER,
    Block,
    Convolution,
    Ring,
    SharedEncoder,
)
from veilcap.private.offer import MOST_STEPS, Offer, Prepared
from veilcap.private.shares import ONE, to_fixed
from veilcap.text.vocabulary import PAD, START, UNKNOWN

Matrix = NDArray[np.float64]

_PLAIN_LAYERS = (nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.Identity, nn.Sequential)
_MARGIN = 64  # between the probes' activations and overflow


class _ShapeError(Exception):
    pass


def fold(stored: StoredModel) -> Prepared:
    """In the cheaper ring, unless the encoder's activations come near its limit."""
    try:
        _check_description(stored)  # before any download
        model = stored.model
        with torch.no_grad():
            encoder, weights = _fold_encoder(model), decoder_weights(model)
    except _ShapeError as error:
        raise VeilcapError(
            f"{stored.name}: cannot run on shares, because {error}. The private mode takes a plain "
            "ResNet on photos with a one-block `conv` decoder, as the recipe `private-2` trains."
        ) from None
    description, search = stored.description, stored.description.search
    # Servers whose numbers differ in one bit would compute noise, so the digest covers them all.
    digest = hashlib.sha256(repr((stored.identity, search.no_repeat)).encode())
    for array in jax.tree.leaves([vars(encoder), weights]):
        digest.update(np.ascontiguousarray(array).data)
    offer = Offer(
        model=stored.name,
        digest=digest.hexdigest(),
        size=description.encoder.size,
        steps=search.max_words + 1,
        unit=description.unit,
        words=description.words,
        not_last=search.not_last,
    )
    program = Program(encoder, SharedDecoder(weights, offer.steps, search.no_repeat))
    return Prepared(pickle.dumps(program), offer)


def _check_description(stored: StoredModel) -> None:
    description = stored.description
    decoder = description.decoder.model_dump()
    if description.input.kind != "photo":
        raise _ShapeError("it reads ciphertexts")
    if decoder["name"] != "conv":
        raise _ShapeError(f"its decoder is `{decoder['name']}`")
    if decoder["attention"]:
        raise _ShapeError("its decoder has attention")
    if decoder["blocks"] != 1:
        raise _ShapeError(f"its decoder has {decoder['blocks']} blocks")
    if description.search.max_words >= MOST_STEPS:
        raise _ShapeError(f"its search.max_words is over {MOST_STEPS - 1}")


def _fold_encoder(model: Model) -> SharedEncoder:
    settings = model.description.encoder
    net: Any = model.encoder.backbone
    if (type(net), type(getattr(net, "maxpool", None))) != (ResNet, nn.MaxPool2d):
        raise _ShapeError(f"its encoder is {settings.name}")
    stem = [*(net.conv1 if isinstance(net.conv1, nn.Sequential) else [net.conv1]), net.bn1]
    blocks = [*net.layer1, *net.layer2, *net.layer3, *net.layer4]
    for layer in (inner for outer in (*stem, net.act1, *blocks) for inner in outer.modules()):
        if type(layer) not in (*_PLAIN_LAYERS, BasicBlock, Bottleneck, nn.AvgPool2d):
            raise _ShapeError(f"its encoder, {settings.name}, has {type(layer).__name__} layers")
        if isinstance(layer, nn.Conv2d) and (layer.groups, layer.dilation) != (1, (1, 1)):
            raise _ShapeError(f"its encoder, {settings.name}, has grouped or dilated convolutions")
        if isinstance(layer, nn.AvgPool2d) and settings.size % 32:
            raise _ShapeError(f"{settings.name} needs an encoder.size that 32 divides")

    ring = _ring_for(model)

    def fold_block(block: Any) -> Block:
        path = [layer for layer in block.children() if layer is not block.downsample]
        if any(isinstance(layer, nn.AvgPool2d) for layer in path):
            raise _ShapeError(f"its encoder, {settings.name}, pools inside its blocks")
        shortcut = next(_convolutions(block.downsample, ring)) if block.downsample else None
        return Block(list(_convolutions(path, ring)), shortcut)

    mean, deviation = (np.array(x) for _, x in model.description.normalisation)
    first = list(_convolutions(stem, ring, 1 / deviation))
    return SharedEncoder(to_fixed(-mean), first, list(map(fold_block, blocks)), ring)


def _ring_for(model: Model) -> Ring:
    probes = np.stack(list(probe_pictures(model.description.encoder.size).values()))
    return HALF if largest_activation(model, probes) * _MARGIN < HALF.largest else FULL


def probe_pictures(size: int) -> dict[str, Matrix]:
    """Extremes that need no files. Photos can go somewhat further, which the margin covers."""
    noise, (_, columns) = np.random.default_rng(0).random((size, size, 3)), np.indices((size, size))
    stripes = (columns // 4 % 2)[..., None] * np.ones(3)
    return {"black": 0 * noise, "white": 0 * noise + 1, "noise": noise, "stripes": stripes}


def largest_activation(model: Model, pixels: Matrix) -> float:
    """Of all that is pooled or rectified, for (photos, size, size, 3) in 0-1."""
    seen: list[float] = []
    with ExitStack() as hooks, torch.no_grad():
        for layer in model.encoder.modules():
            if isinstance(layer, nn.ReLU):
                hooks.enter_context(
                    layer.register_forward_pre_hook(
                        lambda _, x: seen.append(x[0].abs().max().item())
                    )
                )
        model.encoder.eval()(torch.from_numpy(pixels).float().permute(0, 3, 1, 2))
    return float(np.max(seen))


def _convolutions(
    layers: Sequence[nn.Module], ring: Ring, input_scale: Any = 1.0
) -> Iterator[Convolution]:
    """Each convolution, joined with the batch norm after it and any 2 x 2 mean before it."""
    averaged = False
    for layer in layers:
        if isinstance(layer, nn.AvgPool2d):
            averaged = True
        elif isinstance(layer, nn.Conv2d):
            weights = (_numbers(layer.weight).transpose(0, 2, 3, 1) * input_scale).transpose(
                1, 2, 3, 0
            )
            stride, padding, input_scale = layer.stride[0], int(layer.padding[0]), 1.0
            if averaged:
                weights, stride = np.tile(weights / 4, (2, 2, 1, 1)), 2
        elif isinstance(layer, nn.BatchNorm2d):
            scale = _numbers(layer.weight) / np.sqrt(_numbers(layer.running_var) + layer.eps)
            bias = _numbers(layer.bias) - _numbers(layer.running_mean) * scale
            weights = weights * scale
            if not np.abs(weights).sum((0, 1, 2)).max() * ONE < HEAVIEST_FILTER - weights.size:
                raise _ShapeError("its encoder's weights are too large for fixed point")
            fixed = to_fixed(weights).astype(np.int32, order="C")
            yield Convolution(fixed, to_fixed(bias) * ring.one, stride, padding, ring.limbs(fixed))


def decoder_weights(model: Model) -> dict[str, NDArray[np.float32]]:
    """Neighbouring linear maps become one, since each product costs rounds to round off."""
    decoder = model.decoder
    assert isinstance(decoder, ConvDecoder)
    width, kernel, first = decoder.settings.width, decoder.settings.kernel, decoder.first
    from_pooled, from_embedding, shortcut, to_head, to_logits = (
        _Affine.of(getattr(decoder, name))
        for name in ("from_pooled", "from_embedding", "shortcut", "to_head", "to_logits")
    )
    # The block's outputs are [values, gates, residual]. Only the newest word feeds the residual.
    for_words, for_photo = _numbers(first.for_words).T, _numbers(first.for_photo).transpose(2, 0, 1)
    gain = _numbers(first.gain) / np.sqrt((for_words**2).sum(0) + (for_photo**2).sum((0, 1)))
    word_residual = np.pad(shortcut.matrix[:width], [(0, (kernel - 1) * width), (0, 0)])
    photo_residual = shortcut.matrix[width:, None].repeat(kernel, axis=1)
    for_photo = np.concatenate([for_photo.cumsum(1) * gain, photo_residual], axis=2)

    adapter, tokens = model.pooled_adapter, np.arange(len(model.vocabulary))
    scale = _numbers(adapter.scale)
    per_cell = 2.0 ** round(math.log2(scale / model.cells))  # a power of two rounds to itself
    unfinished = [START, *model.vocabulary.ids_of(model.description.search.not_last)]
    never = model.vocabulary.phrases_of(model.description.search.never or ())
    alone, pairs = [x[0] for x in never if len(x) == 1], [x for x in never if len(x) == 2]
    openers = sorted({first for first, _ in pairs}) or [PAD]
    weights = {
        "feature_scale": [per_cell],
        "from_pooled": from_pooled.matrix * scale / model.cells / per_cell,
        "pooled_bias": from_pooled(-_numbers(adapter.mean) * scale),
        "for_photo": for_photo.reshape(width, -1),
        "embedding": from_embedding(_numbers(decoder.embedding.weight)),
        "for_words": np.concatenate([for_words * gain, word_residual], axis=1),
        "block_bias": np.concatenate([_numbers(first.bias), shortcut.bias]),
        "sigmoid": sigmoid_pieces(),
        "to_logits": math.sqrt(0.5) * to_head.matrix @ to_logits.matrix,
        "logit_bias": to_logits(to_head.bias),
        "never": np.isin(tokens, [PAD, START, UNKNOWN, *alone]) * -RULED_OUT,
        "pair_openers": tokens[:, None] == openers,
        "pair_ends": [np.isin(tokens, [b for a, b in pairs if a == first]) for first in openers],
        "unfinished": np.isin(tokens, unfinished),
    }
    fixed = {name: to_fixed(values) for name, values in weights.items()}
    fixed["sigmoid"][-1] -= fixed["sigmoid"].sum(0) - [0, 0, 0, ONE]  # so that it ends flat, at 1
    return {name: np.asarray(x / ONE, np.float32, order="C") for name, x in fixed.items()}


@dataclass(frozen=True)
class _Affine:
    matrix: Matrix  # (inputs, outputs)
    bias: Matrix

    @classmethod
    def of(cls, layer: NormalisedLinear) -> "_Affine":
        direction = _numbers(layer.direction).T
        scale = _numbers(layer.gain) / np.linalg.norm(direction, axis=0)
        return cls(direction * scale, _numbers(layer.bias))

    def __call__(self, inputs: Matrix) -> Matrix:
        return inputs @ self.matrix + self.bias


def _numbers(tensor: Tensor | None) -> Matrix:
    """In float64, so that unlike processors round to the same fixed-point weights."""
    assert tensor is not None
    return tensor.detach().numpy().astype(np.float64)
