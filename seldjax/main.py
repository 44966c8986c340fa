"""The command line. Each command is one call of the Python API."""

import errno
import gc
import importlib.util
import json
import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import seldjax
from seldjax.commands import flags as grammar
from seldjax.errors import NO_SPACE, UserError, require
from seldjax.ops.allocator import keep_freed_memory


def _config(flags: Namespace, *, demo: bool = False) -> Any:
    from seldjax import configs

    config = seldjax.get_config(flags.config, flags.overrides)
    if demo and configs.is_bare(config):
        # Overrides again, since one may repeat a value of the paper's that the demo changes.
        config = configs.override(configs.as_demo(config), flags.overrides)
    if demo:
        given = _pick(flags, grammar.DATA_FLAGS).items()
        config = configs.override(config, {f"data.{k}": v for k, v in given if v is not None})
    return config


def _pick(flags: Namespace, names: str) -> dict[str, Any]:
    return {name: getattr(flags, name) for name in names.replace("-", "_").split()}


def _show(report: Any, flags: Namespace) -> None:
    from seldjax.metrics.report import format_table

    if flags.json:
        print(*report.notes, sep="\n", end="\n" if report.notes else "", file=sys.stderr)
    print(json.dumps(report.overall) if flags.json else format_table(report))


def _joins_hosts(flags: Namespace | None) -> bool:
    return bool(getattr(flags, "distributed", False) or getattr(flags, "coordinator", None))


def _import(name: str) -> None:
    """Imports a user's module from the current folder or Python's path, or a file from its own."""
    file = Path(name) if name.endswith(".py") else None
    sys.path.insert(0, str(file.parent.resolve() if file else Path.cwd()))
    module = file.stem if file else name
    try:
        is_there = file.is_file() if file else importlib.util.find_spec(module) is not None
    except (ImportError, ValueError):
        is_there = False
    require(
        is_there, f"--import: there is no module or file {name!r}. Give one that registers parts."
    )
    importlib.import_module(module)


def _set_up_process(flags: Namespace) -> None:
    """Makes the settings that hold for a whole process, which no function of the library does."""
    from absl import logging

    keep_freed_memory()
    gc.set_threshold(10_000)  # at Python's 700, collections take a tenth of the start
    logging.set_verbosity(logging.FATAL)  # a failed checkpoint is reported once, by us
    seldjax.use_compilation_cache()
    if _joins_hosts(flags):  # before a user's module can make an array
        from seldjax.training.mesh import join_hosts

        join_hosts(flags.coordinator, flags.processes, flags.process_id)
    for name in flags.imports:
        _import(name)


def _train(config: Any, flags: Namespace) -> None:
    import jax

    run = seldjax.train(config, flags.workdir, profile=flags.profile)
    if jax.process_index() == 0:
        print(run)


def _predict(flags: Namespace) -> None:
    given = {
        k: v
        for k, v in _pick(flags, grammar.COMMANDS["predict"][2]).items()
        if v is not None and v is not False
    }
    if str(flags.input) == "-":
        from seldjax.commands.listen import FLAGS, listen

        for name in given.keys() - FLAGS:
            raise UserError(f"--{name} is for files. A pipe's events are printed.")
        listen(seldjax.load(flags.workdir), sys.stdin.fileno(), **given)
        return
    require("output" in given, "predict needs --output, the folder to write in.")
    require("lookahead" not in given, "--lookahead is for a pipe: --input -.")
    found = seldjax.predict_files(seldjax.load(flags.workdir), flags.input, **given)
    print(f"{sum(map(len, found.values()))} events in {len(found)} files: {flags.output}")


def _run(flags: Namespace) -> None:
    if flags.command not in grammar.WITHOUT_MODELS:
        _set_up_process(flags)
    match flags.command:
        case "train":
            _train(_config(flags, demo=True), flags)
        case "evaluate":
            options = _pick(flags, "data split metric threshold intervals report")
            options |= _pick(flags, grammar.DATA_FLAGS)
            _show(seldjax.load(flags.workdir).evaluate(**options).report, flags)
        case "tune":
            print(seldjax.tune(flags.workdir, **_pick(flags, "precision recall data")))
        case "predict":
            _predict(flags)
        case "score":
            options = _pick(flags, "metric durations ref_columns pred_columns intervals")
            options |= _pick(flags, "label_column min_confidence array")
            if classes := flags.classes:
                options["classes"] = (
                    int(classes) if classes.lstrip("-").isdecimal() else Path(classes)
                )
            _show(seldjax.score(flags.ref, flags.pred, **options), flags)
        case "ensemble":
            members = [member for member in flags.members.split(",") if member]
            print(seldjax.fit_ensemble(members, flags.workdir, **_pick(flags, "data out_of_fold")))
        case "cross-validate":
            if flags.config:
                seldjax.train(_config(flags), flags.workdir)
            print(*seldjax.cross_validate(flags.workdir, flags.parts), sep="\n\n")
        case "features":
            options = _pick(flags, grammar.COMMANDS["features"][2])
            seldjax.write_features(_config(flags), flags.input, flags.output, **options)
        case "synth":
            seldjax.synthesise(_config(flags), flags.output, bank=flags.bank)
        case "download":
            options = _pick(flags, grammar.COMMANDS["download"][2])
            seldjax.download(flags.name, flags.output, **options)
        case "inspect":
            print(seldjax.inspect(_config(flags, demo=True)))


def _explained(error: Exception) -> str:
    """A failure to write, with the folder and the remedy. Other errors speak for themselves."""
    barred = (errno.EROFS, errno.EACCES, errno.ENOTDIR)
    if not isinstance(error, OSError) or error.errno not in (*NO_SPACE, *barred):
        return str(error)
    place = f" in {os.path.dirname(os.path.abspath(error.filename))}" if error.filename else ""
    remedy = "Free some space there" if error.errno in NO_SPACE else "Get access to it"
    return (
        f"Could not use {os.path.basename(error.filename or 'a file')}{place}: {error.strerror}.\n"
        f"{remedy}, or move it: --workdir or --output for results, data.cache_dir or "
        "XDG_CACHE_HOME for the cache, and TMPDIR for temporary files."
    )


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0, 2 for a user's mistake, or 128 plus the signal that stopped the command."""
    flags = None
    try:
        flags = grammar.parse(sys.argv[1:] if arguments is None else arguments)
        _run(flags)
    except KeyboardInterrupt as interrupt:
        print(f"seldjax: Interrupted. {interrupt}".rstrip(), file=sys.stderr)
        code = getattr(interrupt, "exit_code", 130)
        if hasattr(interrupt, "exit_code"):
            return code
    except (UserError, OSError) as error:
        print(f"seldjax: {_explained(error)}", file=sys.stderr)
        code = 2
    except Exception:
        traceback.print_exc()
        code = 1
    else:
        return 0
    if _joins_hosts(flags):
        # An orderly exit would wait for the other hosts, which are waiting for this one.
        sys.stdout.flush()
        os._exit(code)
    return code


if __name__ == "__main__":
    sys.exit(main())
