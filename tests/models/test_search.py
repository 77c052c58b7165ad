import itertools
import math

import pytest
import torch

from veilcap import Decoder, Features, Sizes, State, Step
from veilcap.models.description import SearchSettings
from veilcap.models.encoder_decoder.stepping import TorchStepper
from veilcap.models.search import beam_search
from veilcap.text.vocabulary import END, START, UNKNOWN

A, B, C = WORDS = (4, 5, 6)


class Bigrams(Decoder):
    """A photo's features are its table of logits: previous token by next token."""

    def __init__(self):
        super().__init__(None, Sizes(7, 49, 0))
        self.steps = 0

    def start(self, features, rows):
        return State({}, {"table": features.pooled.view(-1, 7, 7)})

    def step(self, state, tokens):
        self.steps += 1
        return Step(state.shared["table"][torch.arange(len(tokens))[:, None], tokens], state)


def search(tables, decoder=None, not_last=(), never=(), guide=None, **settings):
    features = Features(tables.flatten(1), torch.empty(len(tables), 0, 0))
    stepper = TorchStepper(decoder or Bigrams(), features)
    return beam_search(stepper, len(tables), SearchSettings(**settings), not_last, never, guide)


def table(probs):
    logits = torch.full((1, 7, 7), -30.0)
    for (before, after), prob in probs.items():
        logits[0, before, after] = math.log(prob)
    return logits


def random_tables(count):
    return 2 * torch.randn(count, 7, 7, generator=torch.Generator().manual_seed(0))


def test_a_beam_finds_what_greedy_misses():
    probs = table(
        {(START, A): 0.6, (START, B): 0.4, (A, END): 0.55, (A, C): 0.45, (B, END): 1, (C, C): 1}
    )
    assert search(probs, beam=1)[0].tokens == [A]
    [found] = search(probs, beam=2)
    assert found.tokens == [B]
    assert found.confidence == pytest.approx(0.4**0.5)


@pytest.mark.parametrize(("while_writing", "at_the_end"), [(1, 0), (0, 1)])
def test_a_guide_lifts_only_its_own_photos_caption(while_writing, at_the_end):
    class Guide:
        def steer(self, photos, history, gains, choices):
            return gains - while_writing * ((photos == 1)[:, None, None] & (choices == A))

        def bonus(self, photo, tokens):
            return at_the_end * ((photo, tokens) == (1, [B]))

    probs = table({(START, A): 0.6, (START, B): 0.4, (A, END): 1, (B, END): 1}).repeat(2, 1, 1)
    found = search(probs, beam=2, guide=Guide())
    assert [caption.tokens for caption in found] == [[A], [B]]


def test_a_forbidden_word_or_pair_is_never_written():
    probs = table(
        {(START, A): 0.9, (START, B): 0.1, (A, C): 0.9, (A, END): 0.1, (B, C): 1, (C, END): 1}
    )
    for never, expected in (([], [A, C]), ([[A]], [B, C]), ([[A, C], [B]], [A])):
        assert search(probs, beam=1, never=never)[0].tokens == expected


def test_width_one_is_greedy():
    tables = random_tables(30)
    for logits, found in zip(tables, search(tables, beam=1, max_words=5), strict=True):
        words = [max(WORDS, key=lambda word: logits[START, word])]
        while len(words) < 5 and END not in words:
            words.append(max((*WORDS, END), key=lambda word: logits[words[-1], word]))
        assert found.tokens == [word for word in words if word != END]


@pytest.mark.parametrize("penalty", [0, 0.7, 2])
def test_a_wide_beam_finds_the_best_of_all_captions(penalty):
    tables = random_tables(10)
    every = [list(words) for n in (1, 2, 3) for words in itertools.product(WORDS, repeat=n)]
    found = search(tables, beam=60, max_words=3, length_penalty=penalty)
    for logits, hypothesis in zip(tables.log_softmax(2).tolist(), found, strict=True):

        def rank(words, logits=logits):
            pairs = itertools.pairwise([START, *words, END])
            return sum(logits[a][b] for a, b in pairs) / (len(words) + 1) ** penalty

        assert rank(hypothesis.tokens) == pytest.approx(max(map(rank, every)), abs=1e-5)


def test_a_result_comes_even_when_no_beam_ends():
    endless = table({(before, after): 1 / 3 for before in (START, *WORDS) for after in WORDS})
    [found] = search(endless, max_words=7)
    assert len(found.tokens) == 7
    assert found.confidence == pytest.approx(1 / 3)


def test_no_caption_is_empty_or_holds_unk():
    probs = table({(START, END): 0.5, (START, UNKNOWN): 0.4, (START, C): 0.1, (C, END): 1})
    assert search(probs)[0].tokens == [C]


@pytest.mark.parametrize("beam", [1, 2, 3, 10])
def test_a_caption_does_not_depend_on_its_companions(beam):
    tables, settings = random_tables(17), {"beam": beam, "max_words": 8, "length_penalty": 1}
    alone = [search(logits[None], **settings)[0].tokens for logits in tables]
    assert len(set(map(len, alone))) > 1
    assert [found.tokens for found in search(tables, **settings)] == alone


def test_unlikely_early_endings_do_not_stop_a_likelier_caption():
    chain = {(START, A): 1, (A, B): 0.99, (A, END): 0.01, (B, C): 0.99, (B, END): 0.01, (C, END): 1}
    assert search(table(chain), beam=2)[0].tokens == [A, B, C]


@pytest.mark.parametrize("run", [1, 2, 3])
def test_no_run_of_words_comes_twice(run):
    def repeats(**settings):
        for found in search(random_tables(40), max_words=9, length_penalty=3, **settings):
            runs = list(zip(*(found.tokens[start:] for start in range(run)), strict=False))
            yield len(set(runs)) < len(runs) or any(
                a == b for a, b in itertools.pairwise(found.tokens)
            )

    assert any(repeats())
    assert not any(repeats(no_repeat=run))


def test_a_caption_never_ends_on_a_listed_word():
    probs = table({(START, A): 1, (A, END): 0.9, (A, B): 0.1, (B, END): 0.01, (B, A): 0.99})
    assert search(probs)[0].tokens == [A]
    assert search(probs, not_last=[A])[0].tokens == [A, B]
    assert search(probs, not_last=[A], beam=1, max_words=3)[0].tokens == [A, B]


def test_search_stops_once_nothing_can_win():
    decoder = Bigrams()
    search(table({(START, A): 1, (A, END): 1}), decoder)
    assert decoder.steps == 2
