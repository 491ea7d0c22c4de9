"""A checkpoint's own vocabulary, in the files that `transformers` reads it from."""

import json
from pathlib import Path

from plmflow.core.errors import InputError
from plmflow.core.locations import read_typed_text
from plmflow.models.architectures import AMINO_ACIDS, Alphabet

_PLAIN, _FAST, _ADDED, _SETTINGS = "vocab.txt", "tokenizer.json", "added_tokens.json", "tokenizer_config.json"
TOKENIZER_FILES = (_PLAIN, _FAST, _ADDED, _SETTINGS)

_MAX_BYTES = 64 << 20
_SPECIAL = {"eos_token": "<eos>", "mask_token": "<mask>", "pad_token": "<pad>", "unk_token": "<unk>"}


def read_vocabulary(folder: Path, usual: Alphabet, rows: int) -> tuple[str, ...]:
    """Return the token of each of the model's rows, or nothing if they are the architecture's own."""
    files = [folder / name for name in TOKENIZER_FILES if (folder / name).is_file()]
    by_row = {} if {_PLAIN, _FAST} & {file.name for file in files} else dict(enumerate(usual.tokens))
    for file in files:
        by_row = _tokens_in(file) | by_row if file.name == _FAST else by_row | _tokens_in(file)
    tokens = tuple(token for _, token in sorted(by_row.items()))
    if (tokens, rows) == (usual.tokens, usual.rows):
        return ()
    place = ", ".join(map(str, files)) or folder
    remedy = "Save the model's own tokenizer to the same folder."
    if not files or len(tokens) > rows or sorted(by_row) != list(range(len(tokens))):
        raise InputError(place, f"the vocabulary has {len(tokens)} tokens, and vocab_size is {rows}", remedy)
    if missing := [
        token for token in (usual.start_token, *_SPECIAL.values(), *AMINO_ACIDS) if tokens.count(token) != 1
    ]:
        raise InputError(place, f"the vocabulary should have {', '.join(missing)} exactly once", remedy)
    if words := [token for token in tokens if len(token) > 1 and token.isalpha() and token.isupper()]:
        cause = f"the token {words[0]} stands for several residues"
        raise InputError(place, cause, "plmflow runs only models that read one residue as one token.")
    return tokens + ("",) * (rows - len(tokens))


def _tokens_in(file: Path) -> dict[int, str]:
    text = read_typed_text(file, _MAX_BYTES)
    if file.name == _PLAIN:
        return dict(enumerate(line.strip() for line in text.strip().splitlines()))
    try:
        stored = json.loads(text)
        if file.name == _SETTINGS:
            return {int(row): added["content"] for row, added in stored.get("added_tokens_decoder", {}).items()}
        if file.name == _FAST:
            stored = stored["model"]["vocab"] | {added["content"]: added["id"] for added in stored["added_tokens"]}
        return {int(row): token for token, row in stored.items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(file, "its tokens cannot be read", "Save the model's own tokenizer again.") from None


def plain_tokenizer(alphabet: Alphabet) -> dict[str, str]:
    """Return the name and the text of each file of ESM-2's tokenizer."""
    return {_PLAIN: "\n".join(alphabet.tokens), _SETTINGS: json.dumps({"tokenizer_class": "EsmTokenizer"})}


def fast_tokenizer(alphabet: Alphabet) -> dict[str, str]:
    """Do the same for a tokenizer that needs no class of its own: byte-pair encoding that merges nothing."""
    special, rows = {"bos_token": alphabet.start_token, **_SPECIAL}, {of: row for row, of in enumerate(alphabet.tokens)}
    ends = (alphabet.start_token, "<eos>")
    start, end = ({"SpecialToken": {"id": token, "type_id": 0}} for token in ends)
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": row, "content": token, "special": token in special.values(), **flags}
            for token, row in rows.items()
            if len(token) > 1
        ],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [start, first, end],
            "pair": [start, first, end, second, end],
            "special_tokens": {token: {"id": token, "ids": [rows[token]], "tokens": [token]} for token in ends},
        },
        "model": {"type": "BPE", "vocab": rows, "merges": [], "unk_token": "<unk>"},
    }
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "model_input_names": ["input_ids", "attention_mask"]}
    return {_FAST: json.dumps(tokenizer), _SETTINGS: json.dumps(settings | special)}
