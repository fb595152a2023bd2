"""Features that are named on the command line, and their specs."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .. import _specs as specs
from .._errors import ParseError
from .arguments import UsageError
from .inputs import Inputs

if TYPE_CHECKING:
    from .._infer import FeatureReport, Report

DTYPES: dict[str, Any] = {"bytes": bytes, "float": "float32", "int64": "int64"}

_CLASSES = ("Fixed", "Raw", "Ragged", "Padded", "Tensor", "Image", "Steps", "CenterCrop", "RandomCrop")
# A name may hold "=" itself, so only a call or a spec's class after it starts a spec.
_WITH_SPEC = re.compile(rf"(.*?)=\s*((?:[\w.]+\(|(?:tfrush\.)?(?:{'|'.join(_CLASSES)})$).*)", re.DOTALL)


def name_of(key: bytes) -> str:
    """A stored key as the command line would give it."""
    return key.decode(errors="surrogateescape")


def named(texts: Iterable[str]) -> dict[str, specs.Spec | None]:
    """Reads `NAME` and `NAME=SPEC`."""
    found: dict[str, specs.Spec | None] = {}
    for text in texts:
        match = _WITH_SPEC.fullmatch(text)
        name = match[1] if match else text
        if name in found:
            raise UsageError(f"the feature '{name}' is given twice")
        found[name] = _spec(name, match[2]) if match else None
    return found


def _spec(name: str, code: str) -> specs.Spec:
    try:
        spec = _value(ast.parse(code if "(" in code else f"{code}()", mode="eval").body)
    except SyntaxError as error:
        raise UsageError(f"the spec of '{name}', {code}, is not valid Python: {error.msg}") from None
    except (TypeError, ValueError) as error:
        raise UsageError(f"the spec of '{name}': {error}") from None
    if not isinstance(spec, specs.Spec):
        raise UsageError(f"'{name}' needs a spec, such as Raw('uint8', (28, 28)), not {code}")
    return spec


def _value(node: ast.expr) -> Any:
    """Evaluates literals and calls of the spec classes, and nothing else."""
    match node:
        case ast.Call(func, arguments, keywords):
            name = ast.unparse(func).removeprefix("tfrush.")
            if name not in (*_CLASSES, "float"):
                raise ValueError(f"{name} is none of {', '.join(_CLASSES)}")
            make = float if name == "float" else getattr(specs, name)
            return make(*map(_value, arguments), **{str(word.arg): _value(word.value) for word in keywords})
        case ast.Name(id=word) | ast.Attribute(attr=word):
            # A shell may have taken the quotes off a dtype or a feature's name.
            return bytes if word == "bytes" else word
        case ast.Tuple(items) | ast.List(items):
            return tuple(map(_value, items))
        case ast.BinOp(ast.Constant(int() | float() as top), ast.Div(), ast.Constant(int() | float() as bottom)) if (
            bottom
        ):
            return top / bottom
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"{ast.unparse(node)} is not a literal") from None


def chosen(inputs: Inputs, texts: list[str], on_error: str = "raise") -> dict[str, specs.Spec]:
    """The specs of the values of --feature, or of all features. Those that are not given are inferred."""
    given = named(texts)
    wanted = [name for name, spec in given.items() if spec is None]
    inferred: dict[str, specs.Spec] = {}
    if wanted or not given:
        from .._infer import infer_specs

        inputs.refuse_pipes("inferring specs")
        inferred = infer_specs(inputs.paths, wanted or None, storage_options=inputs.storage_options, on_error=on_error)
    return {name: spec or inferred[name] for name, spec in given.items()} or inferred


def surveyed(inputs: Inputs, what: str) -> Report:
    """A sample of files that `what` needs to be Examples, if they hold any records."""
    from .._infer import survey

    inputs.refuse_pipes(what)
    report = survey(inputs.paths, storage_options=inputs.storage_options)
    if report.records and not report.features:
        found = next(iter(report.payloads)) if not report.examples else "Examples without features"
        raise ParseError(f"{what} needs Examples, and found {found}")
    return report


def per_step(spec: specs.Spec | None) -> specs.Spec | None:
    """What a record holds, or each of its steps."""
    return spec.spec if isinstance(spec, specs.Steps) else spec


def holds_images(feature: FeatureReport) -> bool:
    """Whether most of its strings are JPEGs or PNGs. The others are then likely to be broken ones."""
    return (feature.looks or "").startswith(("JPEG", "PNG"))
