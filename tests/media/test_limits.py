"""A body can neither spend much memory before it is refused nor make FFmpeg open anything."""

import json
import os
import socket
import subprocess
import sys

import pytest

from framelane.media import decode, probe, read_video
from framelane.media.body import Body
from framelane.media.video.container import open_container
from framelane.wire import InputError
from support.huge import huge_files
from support.videos import numbered_video

# A process of its own, since the peak of this one is long past.
REFUSE = """
import json, pathlib, sys
from framelane.media import decode
from framelane.wire import InputError

def peak():
    return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

found = {}
for path in pathlib.Path(sys.argv[1]).iterdir():
    for threads in (1, 2):
        pathlib.Path("/proc/self/clear_refs").write_text("5")
        before = peak()
        try:
            code = [warning.message for warning in decode(path, threads=threads).warnings]
        except InputError as error:
            code = error.code
        found[f"{path.name}, {threads} threads"] = [code, peak() - before < 100]
print(json.dumps(found))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_huge_frame_is_refused_before_the_memory_is_spent(tmp_path):
    files = huge_files()
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    found = json.loads(subprocess.check_output([sys.executable, "-c", REFUSE, tmp_path]))
    assert len(found) == 2 * len(files)
    assert {name: got for name, got in found.items() if got != ["too_large", True]} == {}


PLAYLISTS = [
    "ffconcat version 1.0\nfile '{}'\n",
    "ffconcat version 1.0\nfile 'a.ts'\n",
    "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n",
    '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><Period><AdaptationSet>'
    "<Representation><BaseURL>{}</BaseURL></Representation></AdaptationSet></Period></MPD>",
]


@pytest.mark.parametrize("playlist", PLAYLISTS)
@pytest.mark.parametrize(
    "prefix", [b"", b"ID3\x03\0\0\0\0\0\x0a" + bytes(10)], ids=["plain", "id3"]
)
def test_a_playlist_opens_no_file_and_no_url(playlist, prefix, tmp_path, monkeypatch):
    path = tmp_path / "a.ts"
    path.write_bytes(numbered_video(3, format="mpegts"))
    os.utime(path, (1, 2))
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for target in (path, f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"):
            body = prefix + playlist.format(target).encode()
            for read in (decode, probe, lambda body: read_video(body, backend="cv2")):
                with pytest.raises(InputError) as caught:
                    read(body)
                assert prefix or caught.value.code == "unsupported"
            # FFmpeg's own settings must hold too, for a playlist that we do not know by sight.
            with pytest.raises(InputError):
                open_container(Body(body))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert path.stat().st_atime == 1
