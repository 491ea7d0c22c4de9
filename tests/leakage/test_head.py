from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

from plmflow.leakage.config import HeadConfig
from plmflow.leakage.domains.examples import Chances, augment, teachable, windows_of
from plmflow.leakage.domains.head import Head, HeadLoss, embed
from plmflow.leakage.domains.transitions import IGNORED, Domain, class_count, paint
from plmflow.models.checkpoint import build_model
from plmflow.models.config import ModelConfig
from plmflow.models.kernels import Kernels
from plmflow.models.packing import Packed

from support.data import protein


def test_an_insert_interrupts_its_host():
    assert paint(12, [Domain(1, 5, 7), Domain(0, 2, 10)]).tolist() == [0, 1, 2, 2, 4, 5, 6, 2, 2, 3, 0, 0]
    assert teachable([Domain(0, 1, 5), Domain(0, 1, 6)]) == [Domain(0, 1, 6)]


def test_the_four_kinds_of_example_come_in_their_shares():
    sequence, domains = protein(0), [Domain(0, 11, 70), Domain(1, 31, 50), Domain(0, 91, 110)]
    inside = paint(120, domains) > 0
    chances, kinds = Chances.to_reach(HeadConfig(), 3000, np.array([6000, 3000])), Counter()
    for key in range(3000):
        for residues, classes, has_start, has_end in augment(sequence, domains, key, chances):
            text = residues.tobytes().decode()
            if len(text) < 120:
                (domain,) = [each for each in domains if sequence[each.start - 1 : each.stop] == text]
                assert classes.tolist() == paint(120, domains)[domain.start - 1 : domain.stop].tolist()
                assert has_start and has_end
                kinds.update(["slice", domain.family])
            elif not classes.any():
                assert text != sequence and sorted(text) == sorted(sequence)
                kinds.update(["negative", (has_start, has_end)])
            else:
                assert (classes[inside] == paint(120, domains)[inside]).all()
                assert (text[10:70], text[90:110]) == (sequence[10:70], sequence[90:110])
                assert all(sorted(text[a:b]) == sorted(sequence[a:b]) for a, b in ((0, 10), (70, 90), (110, 120)))
                assert set(classes[~inside]) == ({IGNORED} if text == sequence else {0})
                kinds["original" if text == sequence else "shuffled"] += 1
    shares = {kind: kinds[kind] * 0.85 / 3000 for kind in ("original", "shuffled", "slice", "negative")}
    assert shares == pytest.approx({"original": 0.425, "shuffled": 0.425, "slice": 0.1, "negative": 0.05}, abs=0.015)
    # Family 1 has half as many domains, each twice as likely to be sliced.
    assert kinds[0] / kinds[1] == pytest.approx(1, abs=0.25)
    assert all(kinds[start, end] > 25 for start in (True, False) for end in (True, False))


@given(st.lists(st.tuples(st.integers(1, 400), st.integers(0, 99)), min_size=1, max_size=8), st.integers(0, 150))
def test_windows_hold_every_domain_whole(spans, tail):
    domains = [Domain(0, start, start + more) for start, more in spans]
    length = max(domain.stop for domain in domains) + tail
    windows = windows_of(length, domains, window=100)
    assert all(w.start >= 0 and w.stop <= length and w.stop - w.start == min(length, 100) for w in windows)
    assert all(any(w.start < domain.start and domain.stop <= w.stop for w in windows) for domain in domains)


def test_the_full_head_has_psalms_size():
    with torch.device("meta"):
        head = Head(1280, class_count(24_076), 1e-5)
    assert head.fc3.out_features == 72_229
    assert sum(parameter.numel() for parameter in head.parameters()) == 194_824_229


def test_the_loss_in_pieces_is_the_plain_one_and_keeps_no_logits():
    torch.manual_seed(0)
    head, embeddings, classes = Head(4, 301, 1e-5), torch.randn(100, 4), torch.randint(301, (100,))
    plain = cross_entropy(head.fc3(head.features(embeddings)), classes, reduction="sum")
    head.loss, saved = HeadLoss(logits_at_once=301), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor.shape) or tensor, lambda t: t):
        in_pieces = head(embeddings, classes)
    assert saved and not any(max(shape) >= 301 for shape in saved)
    torch.testing.assert_close(in_pieces, plain)
    gradients = [torch.autograd.grad(loss, list(head.parameters())) for loss in (in_pieces, plain)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("architecture", ["esm2", "amplify"])
def test_embeddings_are_each_proteins_own(architecture):
    encoder = build_model(ModelConfig(architecture=architecture, layers=2, width=8, heads=2, intermediate_size=12))
    encoder.initialise(0)
    sequences, starts, ends = [protein(seed, 5 + seed) for seed in range(4)], [1, 1, 0, 0], [1, 0, 1, 0]
    alphabet, expected = encoder.alphabet, []
    for sequence, start, end in zip(sequences, starts, ends, strict=True):
        tokens = [alphabet.start] * start + list(map(alphabet.tokens.index, sequence)) + [alphabet.end] * end
        alone = encoder.embeddings(Packed.of(np.array(tokens), np.array([0, len(tokens)]), torch.device("cpu")))
        expected.append(alone[start : start + len(sequence)])
    found = embed(encoder, pa.array(sequences), np.array(starts, bool), np.array(ends, bool), Kernels())
    torch.testing.assert_close(found, torch.cat(expected))
