"""A camera must prove who it is before it gets a password, and so must a playlist's every host."""

import base64
import hashlib
import re
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler
from itertools import islice
from urllib.request import parse_http_list, parse_keqv_list

import pytest

from framelane.wire import InputError
from support.cameras import MjpegCamera, Peer, Quiet, RtspCamera, need, self_signed
from support.receivers import Proxy
from support.videos import jpeg


class Host(Peer):
    """Serves a folder over TLS, and notes what it is `asked` with which login.

    It wants me:hunter2 by `scheme`. /old redirects to the playlist, and sets a cookie.
    """

    def __init__(self, folder, certificate, scheme=None):
        self.folder, self.certificate, self.scheme = folder, certificate, scheme
        self.asked, self.cookies = [], []

    def admits(self, login, path):
        if self.scheme == "Digest":
            given = parse_keqv_list(parse_http_list(login.removeprefix("Digest ")))
            right = md5(f"{md5('me:camera:hunter2')}:once:{md5(f'GET:{path}')}")
            return given.get("response") == right
        return not self.scheme or login == f"Basic {base64.b64encode(b'me:hunter2').decode()}"

    def handler(host):
        class Handler(Quiet, SimpleHTTPRequestHandler):
            def do_GET(self):
                login = self.headers.get("Authorization", "")
                host.asked.append((self.path, login))
                host.cookies.append(self.headers.get("Cookie"))
                if self.path.startswith("/old"):
                    self.send_response(302)
                    self.send_header("Location", host.moved_to)
                    self.send_header("Set-Cookie", "visit=1; Path=/")
                elif host.admits(login, self.path):
                    return super().do_GET()
                else:
                    self.send_response(401)
                    challenge = f'{host.scheme} realm="camera", nonce="once"'
                    self.send_header("WWW-Authenticate", challenge)
                return self.end_headers()

        return partial(Handler, directory=host.folder)


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def with_login(url):
    return url.replace("://", "://me:hunter2@")


def answers(client, url, count=1, **settings):
    with client.stream("colours", url, max_latency=30, duration=30, **settings) as stream:
        results = list(islice(stream, count))
    assert len(results) == count
    return results


def refused(client, url, **settings):
    """The fingerprint that the refusal offers."""
    with pytest.raises(InputError, match=r"certificate of .* is refused") as caught:
        list(client.stream("colours", url, duration=30, **settings))
    assert "hunter2" not in str(caught.value)
    return re.search(r"--tls-fingerprint (\w+)", str(caught.value))[1]


def cut(video, playlist, *flags):
    command = [need("ffmpeg"), "-v", "error", "-nostdin", "-i", video, "-c", "copy"]
    subprocess.run([*command, "-hls_time", "1", *flags, playlist], check=True, cwd=playlist.parent)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("own") / "own.pem")


@pytest.fixture(scope="module")
def misnamed(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("misnamed") / "other.pem", "DNS:camera.invalid")


@pytest.fixture
def proxy(server, monkeypatch):
    """With a proxy in the environment, which no camera here may be reached through."""
    with Proxy() as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("no_proxy", "")
        yield
    assert proxy.asked == []


def test_a_real_camera_is_refused_and_then_trusted(client, video, own, tmp_path, request):
    with RtspCamera(video, tmp_path, own, hls=True) as camera:
        rtsps, playlist = with_login(camera.secure_url), with_login(camera.playlist_url)
        for url in (rtsps, playlist):
            answers(client, url, tls_fingerprint=refused(client, url))
            answers(client, url, ca_file=own)
        answers(client, rtsps, verify_tls=False)
        request.getfixturevalue("proxy")
        refused(client, rtsps)
        answers(client, rtsps, ca_file=own)


@pytest.mark.parametrize("path", ["video", "video.jpg"])
def test_a_certificate_for_another_name_passes_only_by_its_fingerprint(
    client, colours, misnamed, path, proxy
):
    camera = MjpegCamera([jpeg(colours.frames(1)[0])], login="me:hunter2")
    camera.certificate = misnamed
    with camera:
        url = with_login(f"{camera.url}/{path}")
        fingerprint = refused(client, url)
        assert refused(client, url, ca_file=misnamed) == fingerprint
        assert refused(client, url, tls_fingerprint="0" * 64) == fingerprint
        answers(client, url, 3, tls_fingerprint=["0" * 64, fingerprint.upper()])
        answers(client, url, verify_tls=False)


def test_a_plain_camera_is_not_reached_through_the_proxy(client, colours, proxy):
    with MjpegCamera([jpeg(colours.frames(1)[0])], login="me:hunter2") as camera:
        answers(client, with_login(camera.url))


def test_a_segments_host_is_checked_and_gets_no_password(
    client, video, colours, own, misnamed, tmp_path, proxy
):
    with Host(tmp_path, own, "Basic") as front, Host(tmp_path, misnamed) as store:
        cut(video, tmp_path / "a.m3u8", "-hls_base_url", f"{store.url}/")
        url = with_login(f"{front.url}/a.m3u8")
        refused(client, url)
        assert front.asked == []
        fingerprint = refused(client, url, ca_file=own)
        assert store.asked == []
        results = list(client.stream("colours", url, ca_file=own, tls_fingerprint=fingerprint))
    colours.check(results, range(60))
    assert {login for _, login in store.asked} == {""}


@pytest.mark.parametrize(
    ("scheme", "flags"),
    [
        ("Basic", ["-hls_enc", "1", "-hls_enc_key", "0123456789abcdef"]),
        ("Digest", ["-hls_segment_type", "fmp4", "-hls_flags", "single_file"]),
    ],
)
def test_a_playlist_may_be_moved_encrypted_or_in_ranges(
    client, video, colours, own, tmp_path, scheme, flags, capfd
):
    (tmp_path / "new").mkdir()
    cut(video, tmp_path / "new/a.m3u8", *flags)
    playlist = (tmp_path / "new/a.m3u8").read_text()
    (tmp_path / "new/a.m3u8").write_text(playlist.replace(f"{tmp_path}/new/", ""))
    with Host(tmp_path, own, scheme) as host:
        host.moved_to = "/new/a.m3u8"
        url = with_login(f"{host.url}/old.m3u8")
        colours.check(list(client.stream("colours", url, ca_file=own)), range(60))
        assert host.cookies[-1] == "visit=1"
        with pytest.raises(InputError, match="refused the user or password"):
            list(client.stream("colours", url.replace("hunter2", "wrong"), ca_file=own))
    assert capfd.readouterr().err == ""


def test_a_playlist_with_any_name_is_read_and_names_no_local_file(
    client, video, colours, own, tmp_path, monkeypatch
):
    monkeypatch.setattr("framelane.client.sources.cameras.FIRST_FRAME_SECONDS", 0)
    cut(video, tmp_path / "a.m3u8")
    cut(video, tmp_path / "b.m3u8", "-hls_base_url", f"file://{tmp_path}/")
    with Host(tmp_path, own) as host:
        host.moved_to = "/a.m3u8"
        colours.check(list(client.stream("colours", f"{host.url}/old", ca_file=own)), range(60))
        with pytest.raises(InputError, match="not on a web server"):
            list(client.stream("colours", f"{host.url}/b.m3u8", ca_file=own))


def test_the_check_holds_after_a_redirect(client, own, misnamed, tmp_path, monkeypatch):
    monkeypatch.setattr("framelane.client.sources.cameras.FIRST_FRAME_SECONDS", 0)
    with Host(tmp_path, own) as front, Host(tmp_path, misnamed) as other:
        front.moved_to = other.url
        with pytest.raises(InputError, match="no frame came"):
            list(client.stream("colours", f"{front.url}/old", ca_file=own))
    assert front.asked
    assert other.asked == []


@pytest.mark.parametrize(
    ("setting", "message"), [("ca_file", r"ca_file is .* PEM"), ("tls_fingerprint", "64 hex")]
)
def test_what_is_to_be_trusted_is_checked(client, video, setting, message):
    with pytest.raises(InputError, match=message):
        client.stream("colours", video, **{setting: str(video)})
