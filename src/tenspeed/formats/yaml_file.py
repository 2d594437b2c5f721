"""Reading a user's YAML file, within limits."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec
import yaml

from tenspeed.errors import TenspeedError
from tenspeed.formats.limited import read_limited

_MAX_MERGED_KEYS = 200_000


def read_yaml(path: Path, max_bytes: int) -> Any:
    """As JSON would hold it, so that a date stays text. The limit holds with aliases spelt out."""
    try:
        document = yaml.load(read_limited(path, max_bytes), _Loader)
        text = bytearray()
        encoder = json.JSONEncoder(default=str, allow_nan=False, separators=(",", ":"))
        for piece in encoder.iterencode(document):
            text += piece.encode()
            if len(text) > max_bytes:
                raise ValueError(f"it is over {max_bytes // 2**20} MiB, which is the limit")
        return json.loads(text)
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        why = " ".join(str(error).replace('in "<byte string>", ', "").split())[:300]
        raise TenspeedError(f"{path}: it is not usable YAML ({why}). Correct it.") from error


def typed(value: object, kind: Any, path: Path, place: str) -> Any:
    """A part of the file, as that type. `place` names the part, as in "job 3"."""
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        why = re.sub(r"`str` matching regex '.*'", "text that is not empty", str(error))
        raise wrong(path, place, why.replace("$.", "")) from error


def wrong(path: Path, place: str, why: str) -> TenspeedError:
    return TenspeedError(f"{path}: {place[:200]} is wrong ({why[:200]}). Correct that field.")


class _Loader(yaml.SafeLoader):
    merged_keys = 0

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """`<<` copies keys as the file is loaded, so merges of merges can fill the memory."""
        for key, value in node.value:
            if key.tag == "tag:yaml.org,2002:merge":
                for one in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if isinstance(one, yaml.MappingNode):
                        self.flatten_mapping(one)
                        self.merged_keys += len(one.value)
                    if self.merged_keys > _MAX_MERGED_KEYS:
                        raise ValueError(f"`<<` copies over {_MAX_MERGED_KEYS:,} keys, the limit")
        super().flatten_mapping(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (LookupError, AttributeError):  # as PyYAML fails on `!!bool maybe`
            raise ValueError(f"line {node.start_mark.line + 1} does not fit its tag") from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """A forgotten dash makes two items one, and YAML would keep only the second's keys."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<" and key.value in seen:
                raise ValueError(f"{key.value!r} stands twice, on line {key.start_mark.line + 1}")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)
