"""Commands whose options come from settings records, and the arguments that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from bonerisk.settings import Setting, Settings, describe

Inputs = Annotated[list[Path] | None, typer.Argument(help="Files, or folders of slices.", show_default=False)]
CohortOption = Annotated[Path | None, typer.Option(help="A table with a row per scan, in place of the inputs.")]
CohortArgument = Annotated[Path, typer.Argument(help="A table with a row per scan, and a label column.")]

_PANELS = {"ReadSettings": "Reading files", "OutputSettings": "Output", "StudySettings": "Output and cores"}
_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def group(help: str) -> typer.Typer:
    return typer.Typer(help=help, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def command(app: typer.Typer) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Add a function to `app`.

    A parameter whose type is a settings record becomes one option per field, and one called `progress`
    gets the caller's callback. The others are Typer's usual arguments and options.
    """

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        own = inspect.signature(function).parameters
        records = {name: p.annotation for name, p in own.items() if Settings in getattr(p.annotation, "__mro__", ())}

        def invoke(context: typer.Context, **values: Any) -> Any:
            for name, record in records.items():
                values[name] = record(**{field.name: values.pop(field.name) for field in describe(record)})
            return function(**values, progress=context.obj)

        parameters = [inspect.Parameter("context", _KEYWORD, annotation=typer.Context)]
        parameters += [own[name].replace(kind=_KEYWORD) for name in own if name not in (*records, "progress")]
        parameters += [_option(field, record) for record in records.values() for field in describe(record)]
        invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(function.__name__.replace("_", "-"), help=inspect.getdoc(function))(invoke)
        return function

    return register


def _option(field: Setting, record: type) -> inspect.Parameter:
    panel = _PANELS.get(record.__name__, "Settings")
    if field.kind is bool:
        flag = f"{field.option}/--no-{field.option[2:]}" if field.default else field.option
        switch = typer.Option(flag, help=field.help, rich_help_panel=panel)
        return inspect.Parameter(field.name, _KEYWORD, default=field.default, annotation=Annotated[bool, switch])
    # Values stay text here: the record checks them, in the same words for every interface.
    choices = f" One of: {', '.join(field.choices)}." if field.choices else ""
    metavar = ("TEXT" if field.kind is str else "NUMBER") + (",..." if field.many else "")
    option = typer.Option(field.option, help=field.help + choices, metavar=metavar, rich_help_panel=panel)
    default = None if field.default is None else field.text(field.default)
    return inspect.Parameter(field.name, _KEYWORD, default=default, annotation=Annotated[str | None, option])
