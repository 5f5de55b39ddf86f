import json
import shutil
import signal
import subprocess
import sys
import zipfile
from urllib.request import Request, urlopen

import psutil
import pytest
import requests

from framelane.client import Client, ServerError
from framelane.common.folders import locked_folder
from framelane.packing.war import pack_workflow
from support.pictures import encode, plain, tops
from support.server import Server, framelane

JPEG = encode(plain(1))


def listening(server):
    return {
        (connection.laddr.ip.removeprefix("::ffff:"), connection.laddr.port)
        for process in (psutil.Process(server.process.pid), *server.family())
        for connection in process.net_connections("tcp")
        if connection.status == psutil.CONN_LISTEN
    }


def test_five_ports_on_loopback_and_no_others(server):
    assert listening(server) == {("127.0.0.1", server.port + step) for step in range(5)}


def test_archives_load_only_from_the_store(server, store, tmp_path):
    outside = tmp_path / "outside.war"
    outside.write_bytes((store / "colours.mar").read_bytes())
    for url in (outside.as_uri(), f"{server.url}/outside.war", f"../{tmp_path.name}/outside.war"):
        for route in ("models", "workflows"):
            reply = requests.post(f"{server.management}/{route}", params={"url": url}, timeout=30)
            assert reply.status_code in (400, 404, 405), reply.text
    assert not (store / "outside.war").exists()


def test_a_port_in_use_and_an_empty_store_are_named(server, store, tmp_path):
    assert (
        f"port {server.port}" in framelane("serve", "--store", store, "--port", server.port).stderr
    )
    assert "framelane pack" in framelane("serve", "--store", tmp_path).stderr


def test_a_folder_that_nobody_was_left_to_remove_goes_at_the_next_start(tmp_path):
    code = "import os, sys; from framelane.common.folders import locked_folder\n"
    code += "with locked_folder(sys.argv[1]): os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", code, tmp_path])
    assert len(list(tmp_path.iterdir())) == 1
    (other := tmp_path / "framelane-notes").mkdir()
    with locked_folder(tmp_path) as first, locked_folder(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {first, second, other}


def test_a_worker_that_fails_to_load_is_reported_with_its_cause(store, tmp_path):
    with (
        zipfile.ZipFile(store / "colours.mar") as old,
        zipfile.ZipFile(tmp_path / "bad.mar", "w") as new,
    ):
        for name in old.namelist():
            data = old.read(name)
            gone = data.replace(b"import onnxruntime", b"import simplejpeg_gone")
            new.writestr(name, gone if name == "handler.py" else data)
    (tmp_path / "key_file.json").write_text("earlier")
    server = Server(tmp_path, tmp_path, flags=["--auth"]).launch()
    assert server.process.wait(200) == 1
    assert (tmp_path / "key_file.json").read_text() == "earlier"
    assert "bad failed to load" in server.log.splitlines()[-1]
    assert "needs the package simplejpeg_gone" in server.log.splitlines()[-1]


@pytest.mark.parametrize("engine", ["torchserve", "ray"])
def test_tokens_tls_and_a_clean_stop(store, tmp_path, monkeypatch, engine):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    flags = ["--engine", engine, "--host", "0.0.0.0", "--tls-cert", certificate, "--tls-key", key]
    with Server(store, tmp_path, ["colours"], flags=flags) as server:
        url, key_file = server.url.replace("http", "https"), tmp_path / "key_file.json"
        keys = json.loads(key_file.read_text())
        token = keys["inference"]["key"]
        assert key_file.stat().st_mode & 0o077 == 0
        assert {port for host, port in listening(server) if host in ("0.0.0.0", "::")} == {
            server.port
        }

        def ask(token):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            return requests.post(f"{url}/predictions/colours", JPEG, headers=headers, timeout=30)

        assert [ask(wrong).status_code for wrong in (None, "wrong")] == [400, 400]
        assert tops(ask(token).json()) == ["green"]
        with Client(url, token="wrong") as client, pytest.raises(ServerError, match="token"):
            client.predict("colours", JPEG)
        if engine == "torchserve":
            headers = {"Authorization": f"Bearer {keys['API']['key']}"}
            requests.get(f"{server.management}/token?type=inference", headers=headers, timeout=30)
            assert not ask(token).ok
            assert ask(json.loads(key_file.read_text())["inference"]["key"]).ok
        family = server.family()
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
    _, alive = psutil.wait_procs(family, timeout=5)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert token not in server.log
    assert "Traceback" not in server.log


@pytest.mark.slow
def test_limits_properties_and_a_model_named_token_with_auth_on(store, tmp_path):
    own = tmp_path / "store"
    own.mkdir()
    shutil.copy(store / "colours.mar", own / "tokens.mar")
    (tmp_path / "flow.yaml").write_text("models: {timeout-ms: 500000}\ndag: {decode: []}")
    pack_workflow(tmp_path / "flow.yaml", "token_flow", own, None)
    (tmp_path / "more").write_text("job_queue_size: 7\ndefault_startup_timeout 1000\n")
    (tmp_path / "key_file.json").write_text("earlier")
    with Server(own, tmp_path, flags=["--auth", "--ts-config", "more"]) as server:
        keys = json.loads((tmp_path / "key_file.json").read_text())

        def describe(name):
            headers = {"Authorization": f"Bearer {keys['management']['key']}"}
            request = Request(f"{server.management}/models/%74{name[1:]}", headers=headers)
            with urlopen(request, timeout=30) as reply:
                return json.load(reply)[0]

        model, node = describe("tokens"), describe("token_flow__decode")
        with Client(server.url, token=keys["inference"]["key"]) as client:
            assert client.predict("tokens", JPEG).results[0].labels[0].label == "green"
    assert (model["startupTimeout"], model["jobQueueStatus"]["remainingCapacity"]) == (900, 7)
    assert (node["startupTimeout"], node["responseTimeout"]) == (1000, 500)
    assert (tmp_path / "key_file.json.old").read_text() == "earlier"


@pytest.mark.release
def test_direct_leaves_the_gateway_out(store, tmp_path):
    with Server(store, tmp_path, ["colours"], flags=["--direct", "--auth"]) as server:
        token = json.loads((tmp_path / "key_file.json").read_text())["inference"]["key"]
        with Client(server.url, token=token) as client:
            assert client.predict("colours", JPEG).results[0].labels[0].label == "green"
        assert requests.post(f"{server.url}/predictions/colours", JPEG).status_code == 400
        assert psutil.Process(server.process.pid).net_connections("tcp") == []
