"""A declared command as cyclopts parses and documents it."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import Parameter, Token

from itemlab.core.commands import BaseCommand, description
from itemlab.core.errors import InvalidOption
from itemlab.core.options import Setting, alternatives
from itemlab.core.spelling import for_shell

_USUAL_PANEL = "Parameters"


def as_function(command: type[BaseCommand], *, with_options: bool) -> Callable[..., None]:
    """A function with the command line's signature, which cyclopts reads. It is never called."""

    def function() -> None: ...

    parameters = _parameters(command) if with_options else []
    function.__doc__ = description(command)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(function).update(__signature__=inspect.Signature(parameters), command=command)
    return function


def _parameters(command: type[BaseCommand]) -> list[inspect.Parameter]:
    argument = command.argument()
    flags = [_flag(declared) for declared in command.settings if declared is not argument and declared.name != "output"]
    details = Parameter(name=["--output", "-o"], help=command.info.output_help, group=_USUAL_PANEL)
    output = inspect.Parameter(
        "output", inspect.Parameter.KEYWORD_ONLY, default=Path(command.info.output), annotation=Annotated[Path, details]
    )
    required_first = sorted(
        [output, *flags] if command.info.output else flags,
        key=lambda parameter: parameter.default is not parameter.empty,
    )
    return [_argument(argument), *required_first] if argument else required_first


def python_values(command: type[BaseCommand], typed: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were typed, as a Python caller would give them."""
    values = {}
    for declared in command.settings:
        if declared.name in typed:
            if (value := typed[declared.name]) is None:  # cyclopts reads "none" so, in place of a number
                raise InvalidOption(f"{declared.spelled} needs a value. Leave it out to get the default.")
            values[declared.name] = declared.parse(declared.spelled, value) if declared.parse else value
        elif declared.required:  # a list of arguments, of which none was typed
            values[declared.name] = ()
    return values


def _argument(declared: Setting) -> inspect.Parameter:
    kind, details = (
        _typed_as(declared),
        Parameter(name=declared.flag_name and declared.flag_name.upper(), help=for_shell(declared.help)),
    )
    if _is_repeated(kind):
        annotation = Annotated[get_args(kind)[0], details]  # type: ignore[valid-type]
        return inspect.Parameter(declared.name, inspect.Parameter.VAR_POSITIONAL, annotation=annotation)
    keyword = _keyword(declared, kind, details)
    return keyword.replace(kind=inspect.Parameter.POSITIONAL_ONLY)


def _flag(declared: Setting) -> inspect.Parameter:
    kind, default = _typed_as(declared), shown_default(declared)
    details = Parameter(
        name=declared.flag,
        negative=declared.negative_flag or (),
        help=flag_help(declared),
        group=declared.panel or _USUAL_PANEL,
        show_default=False if default is None else lambda _: default,
        # A code may be -9, and a scale's mean -1e3.
        allow_leading_hyphen=kind in (tuple[str, ...], float),
        consume_multiple=declared.consume_multiple,
        converter=_unchecked if declared.choices else None,
        metavar="CHOICE" if declared.choices else None,
    )
    return _keyword(declared, kind, details)


def _keyword(declared: Setting, kind: Any, details: Parameter) -> inspect.Parameter:
    """The options supply their own defaults. Once pydantic is imported, cyclopts would refuse one not of this kind."""
    keyword = inspect.Parameter(declared.name, inspect.Parameter.KEYWORD_ONLY, annotation=Annotated[kind, details])
    return keyword if declared.required else keyword.replace(default=None, annotation=Annotated[kind | None, details])


def flag_help(declared: Setting) -> str:
    text = for_shell(declared.help)
    return f"{text} May be repeated." if _is_repeated(_typed_as(declared)) else text


def shown_default(declared: Setting) -> str | None:
    """The default as it would be typed, if it is worth showing."""
    default = declared.default
    if declared.required or default in (None, ()) or isinstance(default, bool):
        return None
    if isinstance(default, tuple):
        return ("," if _is_repeated(_typed_as(declared)) else " ").join(map(str, default))
    return str(default)


def _unchecked(_kind: Any, tokens: Sequence[Token]) -> str:
    """The options check a choice, in any letter case, just as they do for Python."""
    return tokens[0].value


def _typed_as(declared: Setting) -> Any:
    if declared.choices:
        return Literal[declared.choices] | str  # or, once pydantic is imported, cyclopts would check the choice first
    return declared.cli_type or _simplified(declared.held_type)


def _simplified(annotation: Any) -> Any:
    """The one type, among those that Python may give, that can be typed in a shell."""
    kinds = [kind for kind in alternatives(annotation) if kind is not NoneType]
    origins = [get_origin(kind) for kind in kinds]
    if os.PathLike in origins:
        return Path
    if Mapping in origins:
        return tuple[str, ...]
    if _is_repeated(kinds[0]):
        return tuple[_simplified(get_args(kinds[0])[0]), ...]  # type: ignore[misc]
    return str if str in kinds else kinds[0]


def _is_repeated(kind: Any) -> bool:
    return get_origin(kind) is tuple and get_args(kind)[-1] is Ellipsis
