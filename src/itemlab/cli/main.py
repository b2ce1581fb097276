"""The `itemlab` command. Nothing here imports a numerical library until a command runs."""

import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cyclopts

from itemlab.cli.cluster import connected
from itemlab.cli.parsing import as_function, python_values
from itemlab.cli.terminal import print_result, working
from itemlab.core.commands import BaseCommand, Group, declared_commands
from itemlab.core.errors import InputError
from itemlab.core.spelling import for_shell
from itemlab.core.version import VERSION


def build_app(arguments: Sequence[str]) -> cyclopts.App:
    """As much of the parser as these arguments need, since all of it would slow every start."""
    app = cyclopts.App(
        name="itemlab",
        help="Which passages of a test are dependent, by how much, and what it costs.",
        version=VERSION,
        default_parameter=cyclopts.Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    first = arguments[0] if arguments else "--help"
    commands = {} if first == "--version" else declared_commands()
    groups = {group: cyclopts.Group.create_ordered(group.value) for group in Group}
    for name in [first] if first in commands else commands:
        info = commands[name].info
        function = as_function(commands[name], with_options=first not in ("--help", "-h") or len(arguments) > 1)
        app.command(function, name=name, group=groups[info.group], sort_key=info.place)
    app["--help"].group = app["--version"].group = cyclopts.Group.create_ordered("Help")
    return app


def parse(arguments: Sequence[str]) -> tuple[BaseCommand, Path, str | None] | None:
    """A command's options, its output and the address of its cluster; or None, if help or the version was printed."""
    app = build_app(arguments)
    function, typed, _ = app.parse_args(arguments, exit_on_error=False)
    if (command := getattr(function, "command", None)) is None:
        function(*typed.args, **typed.kwargs)
        return None
    values = python_values(command, typed.arguments)
    scheduler = values.pop("executor", None)
    options = command(**values)
    return options, typed.arguments.get("output") or options.default_output(), scheduler


def run(options: Any, output: Path, scheduler: str | None) -> None:
    """Reserve the output, do the work, write the results and print them."""
    if not options.info.output:
        options.run()
        return
    with options.reserve(output):
        with working(), connected(scheduler) as executor:
            result = (options if executor is None else replace(options, executor=executor)).run()
            output = result.write(output) or output  # an unfinished run goes beside an earlier result
        printout = options.printout(result, output)
        print_result(printout, output)
    if printout.interrupted:
        raise KeyboardInterrupt(printout.interrupted)
    if printout.exit_code:
        sys.exit(printout.exit_code)


def _configure_process() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `kill` stops a run as cleanly as Ctrl-C
    # The libraries' imports make half a million objects, and collecting them would cost a sixth of a small command.
    gc.set_threshold(600_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(100_000))  # after the first collection
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Exits with 2 on unusable input, with 3 if a test is waiting, and with 130 when interrupted."""
    if arguments is None:
        _configure_process()
    try:
        if parsed := parse(sys.argv[1:] if arguments is None else arguments):
            run(*parsed)
    except cyclopts.CycloptsError:
        sys.exit(2)
    except InputError as error:
        print(f"itemlab: {for_shell(error.template)}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("itemlab: out of memory. Nothing was saved. Try --jobs 1, or a machine with more.", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt as interrupt:
        print(f"itemlab: interrupted. {str(interrupt) or 'Nothing is half written.'}", file=sys.stderr)
        sys.exit(130)
