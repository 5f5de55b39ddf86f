"""The stored files of tests/awkward, against what expected.json says a player shows."""

import json
from pathlib import Path

import pytest

from framelane.media import decode
from framelane.wire import InputError
from support.decoded import check_video, codes, numbers

FOLDER = Path(__file__).parents[1] / "awkward"
CASES = json.loads((FOLDER / "expected.json").read_text())
WARNINGS = {"mid_gop.ts": ["skipped"], "raw.h264": ["estimated_times"]}


@pytest.mark.parametrize("name", CASES)
def test_awkward_file(name):
    case, data = CASES[name], (FOLDER / name).read_bytes()
    if "error" in case:
        with pytest.raises(InputError) as caught:
            decode(data)
        assert caught.value.code == case["error"]
    elif case.get("partial"):
        clip = decode(data)
        assert numbers(clip)[:5] == [0, 1, 2, 3, 4]
        assert "damaged" in codes(clip)
    else:
        facts = {key: case[key] for key in ("size", "rate", "tolerance") if key in case}
        check_video(data, case["shows"], warns=WARNINGS.get(name, ()), **facts)
