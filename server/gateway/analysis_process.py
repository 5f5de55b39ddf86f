"""The process that does the work of one request to POST /analyse.

Its arguments are the most seconds of processor time, and `reply` or `table` for what it is to
write. Its input is a reply and then a line of options. It refuses with the status REFUSED, and a
notice as its last error. When its time is up, SIGPROF ends it.
"""

from __future__ import annotations

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from ...analysis import analyse
from ...analysis.hindsight import records_in
from ...analysis.replay import OPTIONS
from ...common.output_files import OutputFiles
from ...wire import InputError, Limits, Options, Prediction
from ...wire.fields import check_names
from ...wire.json_cost import check_json
from ...wire.options import query_pairs
from ...wire.results import to_json

REFUSED = 3
_LIMITS = Limits(parsed_bytes=2**30)  # about 600,000 boxes
_MEMORY_BYTES = 2 * 2**30
_NICENESS = 5  # the models go first


def main(seconds: str, form: str) -> None:
    try:
        _limit_this_process(float(seconds))
        body, _, query = sys.stdin.buffer.read().rpartition(b"\n")
        _answer(query.decode(), body, form == "table")
        return
    except InputError as error:
        refusal = error
    except MemoryError:
        refusal = too_large("more memory than the server allows")
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        message = "the body is not a model's reply; send the whole JSON that a prediction gave"
        refusal = InputError("bad_request", message)
    print(f"\n{json.dumps(refusal.notice.to_dict())}", file=sys.stderr)
    sys.exit(REFUSED)


def _answer(query: str, body: bytes, as_table: bool) -> None:
    pairs = query_pairs(query)
    check_names(dict(pairs), OPTIONS)
    options = Options.parse(pairs).given()
    try:
        check_json(body, _LIMITS)
    except InputError:
        raise MemoryError from None
    found = Prediction.from_dict(json.loads(body))
    # A reply does not hold its lines, but its records hold what came of them.
    if options or not records_in(found.summary):
        found = analyse(found, **options)
    if as_table:
        _write_table(found)
    else:
        sys.stdout.buffer.write(to_json(found.to_dict()))


def _write_table(found: Prediction) -> None:
    from ...client.outputs.tables import Names, Tables  # it is slow to import

    tables = Tables(objects=Path("/dev/stdout"))
    try:
        tables.open(OutputFiles(), Names.of(found.summary or {}))
    except InputError as error:
        raise InputError(error.code, error.message.replace("--objects", "the table")) from None
    tables.add_prediction(found.source.name or "", found)
    tables.close()


def _limit_this_process(seconds: float) -> None:
    with suppress(ImportError, OSError, ValueError):  # not every system has these
        import resource

        os.nice(_NICENESS)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))


def too_large(cost: str) -> InputError:
    return InputError("too_large", f"this reply takes {cost}; use framelane analyse on its file")


if __name__ == "__main__":
    main(*sys.argv[1:])
