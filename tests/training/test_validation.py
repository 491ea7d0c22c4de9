import math
from itertools import pairwise

import pyarrow as pa
import pytest
import torch

from plmflow.core.arrow import RECORDS
from plmflow.corpus.validation_set import distinct_sequences
from plmflow.models.amplify import Amplify
from plmflow.models.architectures import AMPLIFY
from plmflow.models.config import ModelConfig
from plmflow.training.validation import context_free_perplexity, fixed_examples, validate

from support.data import protein
from support.reference_amplify import reference_logits


def table_of(sequences):
    return distinct_sequences([pa.RecordBatch.from_pylist([{"sequence": text} for text in sequences], RECORDS)])


def test_perplexity_and_accuracy_are_pooled_over_the_masked_tokens():
    torch.manual_seed(0)
    model = Amplify(ModelConfig(layers=1, width=8, heads=2, intermediate_size=12, max_length=200))
    proteins = table_of(protein(index, 20 + 3 * index) for index in range(150))
    batch = fixed_examples(proteins, AMPLIFY, 200, seed=4)
    logits = torch.cat([reference_logits(model.state_dict(), batch.tokens[a:b], 2) for a, b in pairwise(batch.offsets)])
    scores = logits[batch.selected].log_softmax(dim=1)
    measured = validate(model, proteins, 4, torch.device("cpu"))
    assert measured["perplexity"] == pytest.approx(
        math.exp(-scores[range(len(scores)), batch.targets].mean()), rel=1e-5
    )
    assert measured["accuracy"] == pytest.approx((scores.argmax(dim=1).numpy() == batch.targets).mean())


def test_masks_follow_the_protein_and_the_seed_alone():
    def last_crop(sequences, seed=0):
        return fixed_examples(table_of(sequences), AMPLIFY, 100, seed).tokens[-100:].tolist()

    assert last_crop([protein(0, 300)]) == last_crop(["MKV", protein(0, 300), protein(1, 50), protein(0, 300)])
    assert last_crop([protein(0, 300)]) != last_crop([protein(0, 300)], seed=1)


@pytest.mark.parametrize("frame_as_whole", [False, True])
def test_the_baseline_is_what_the_best_lookup_table_reaches(frame_as_whole):
    skewed = [protein(index, 400).replace("W", "L").replace("C", "L").replace("M", "A") for index in range(8000)]
    batch = fixed_examples(table_of(skewed), AMPLIFY, 512, 0, frame_as_whole)
    counts = torch.zeros(27, 27, dtype=torch.float64)
    pairs = torch.tensor(batch.tokens[batch.selected]), torch.tensor(batch.targets)
    counts.index_put_(pairs, torch.tensor(1.0, dtype=torch.float64), accumulate=True)
    best_table = math.exp(-(counts / counts.sum(dim=1, keepdim=True))[pairs].log().mean())
    assert best_table <= context_free_perplexity(batch, AMPLIFY, frame_as_whole) < best_table * 1.001


def test_a_crop_that_is_framed_as_whole_looks_like_a_protein_and_hides_its_false_start():
    batch = fixed_examples(table_of("W" + protein(n, 300).replace("W", "A") for n in range(500)), AMPLIFY, 40, 0, True)
    crops = batch.tokens.reshape(500, 40)
    assert {*crops[:, 0]} == {AMPLIFY.start} and {*crops[:, -1]} == {AMPLIFY.end}
    assert {AMPLIFY.tokens[token] for token in crops[:, 1:-1].ravel()} == {"<mask>", *"ACDEFGHIKLMNPQRSTVWY"}
    assert {AMPLIFY.tokens[token] for token in batch.targets[batch.selected % 40 == 1]} <= {"W"}
