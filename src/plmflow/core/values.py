"""The kinds of value that several sections share."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from plmflow.core.locations import HUB_FILES, split_list

Database = Literal["uniref100", "uniref90", "uniref50", "swissprot"]
SetName = Literal["release", "added", "forget", "novel", "replay", "union", "intersection"]
LabelKind = Literal["auto", "classes", "numbers"]
Precision = Literal["fp32", "bf16"]
Stage = Literal["phmmer", "mmseqs", "blastp", "smith_waterman"]
Fraction = Annotated[float, Field(ge=0, le=1)]


def _check_label(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._]{1,64}", text) or not text.strip("."):
        raise ValueError(f"{text!r} should be up to 64 letters, digits, '.' and '_'")
    return text


def _check_locations(text: str) -> str:
    for location in split_list(text):
        if re.match(r"(?!https?:|file:|hf:)[a-z0-9+]+://", location, re.IGNORECASE):
            raise ValueError(f"{location} should be an https:// or http:// address, an hf:// address, or a path")
        if location.lower().startswith("hf:") and not HUB_FILES.fullmatch(location):
            raise ValueError(
                f"{location} should be pinned to a commit, as in hf://datasets/OWNER/NAME@COMMIT/*.parquet"
            )
        if odd := re.search(r"[\x00-\x1f]", location):
            raise ValueError(f"{location!r} should not hold {odd[0]!r}; put ';' between files")
        if re.match(r"(https?|file)://", location, re.IGNORECASE):
            try:
                urlsplit(location)
            except ValueError as error:
                raise ValueError(f"{location} should be a valid address ({error})") from None
    return text


def _check_md5s(text: str) -> str:
    if not all(re.fullmatch(r"[0-9a-fA-F]{32}", md5) for md5 in split_list(text)):
        raise ValueError(f"{text!r} should be an MD5 checksum of 32 hexadecimal digits")
    return text.lower()


Label = Annotated[str, AfterValidator(_check_label)]
Locations = Annotated[str, AfterValidator(_check_locations)]
Md5s = Annotated[str, AfterValidator(_check_md5s)]
