"""Reading YAML files into validated models, with one-line errors."""

import difflib
import json
import re
import reprlib
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator
from pydantic_core import ErrorDetails

from capsule_nav.errors import InputError

CONFIG_FOLDER = Path(__file__).parents[1] / "config"
MAX_FILE_BYTES = 1_000_000
_POINT = "write decimals with a point, not a comma"


class Section(BaseModel):
    """Immutable settings that refuse unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        for key, value in values.items():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key), cls.model_fields, n=1)
                hint = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(cls.model_fields)}"
                # {latency: 0,03} reads as a latency of 0, and a setting named 03.
                raise ValueError(f"unknown setting {key!r}; {_POINT if isinstance(key, int) else hint}")
            if isinstance(value, bool) and cls.model_fields[key].annotation in (int, float):
                raise ValueError(f"'{key}' must be a number, not {str(value).lower()}")
        return values


Model = TypeVar("Model")


class _Loader(yaml.SafeLoader):
    """PyYAML lets a repeated key silently replace the first, which would drop half of a user's settings."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' appears twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)

    def construct_whole_number(self, node: yaml.ScalarNode) -> int:
        return int(node.value) if node.value.lstrip("+-").isdecimal() else self.construct_yaml_int(node)


# Numbers as in YAML 1.2. To PyYAML, 050 is octal and 1e-3 is text.
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_whole_number)
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")
_Loader.add_constructor("tag:yaml.org,2002:opencv-matrix", _Loader.construct_mapping)


def read_text(path: Path, errors: str = "strict") -> str:
    """A small file that a person may have saved: UTF-8 or UTF-16, with or without a byte-order mark."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: such a file may have at most {MAX_FILE_BYTES} bytes")
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content), errors)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8 text; save the file as UTF-8") from error


def read_yaml(path: Path) -> dict[str, Any]:
    # OpenCV's first line is no valid directive. PyYAML takes no tabs even where YAML does, after a line's first word.
    text = read_text(path).removeprefix("%YAML:1.0")
    text = re.sub(r"\S.*|^\s+$", lambda words: words[0].replace("\t", " "), text, flags=re.MULTILINE)
    # Text that is copied from a web page may have no-break spaces.
    text = re.sub(r"^[ \xa0]+|(?<=[:,-])\xa0", lambda blanks: " " * len(blanks[0]), text, flags=re.MULTILINE)
    try:
        values = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        cause = " ".join(filter(None, (error.context, error.problem)))
        if "'\\t'" in cause:
            cause = "indent with spaces, not tabs"
        raise InputError(f"{path}: not valid YAML: {line}{cause}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from error
    if not isinstance(values, dict):
        raise InputError(
            f"{path}: expected lines of 'name: value', found {'nothing' if values is None else 'other text'}"
        )
    return values


def overlaid(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes` applied section by section."""
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = overlaid(base[key], value) if nested else value
    return result


def validated(model: type[Model], values: dict[str, Any], source: object) -> Model:
    """Raises an InputError that names the source and the first setting at fault."""
    try:
        return TypeAdapter(model).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(": ".join(filter(None, (str(source), where, _cause(first))))) from error


def _cause(error: ErrorDetails) -> str:
    kind, given, message = error["type"], error["input"], error["msg"].removeprefix("Value error, ")
    if kind in ("value_error", "missing"):
        return message
    if kind == "too_long":
        return f"takes at most {error['ctx']['max_length']} values, not {len(given)}; {_POINT}"
    if kind == "model_type":
        found = "nothing" if given is None else reprlib.repr(given)
        return f"expected indented lines of 'name: value' under it, found {found}"
    advice = f"; {_POINT}" if isinstance(given, str) and re.search(r"\d,\d", given) else ""
    return f"{message}, not {reprlib.repr(given)}{advice}"
