"""AsyncClient against the real server."""

import asyncio
import inspect
import io
import threading

import numpy as np
import pytest
from PIL import Image

from framelane.client import AsyncClient, Client, ServerError
from framelane.client.uploads import long_video as uploads
from framelane.wire import InputError
from support.cameras import unused_port, wait_for
from support.curl import curl
from support.pictures import plain
from support.videos import encode_video

GATE = {"gate": [0.5, 0, 0.5, 1]}


@pytest.fixture
def run(server):
    """Runs a coroutine function with a client, and checks that no thread outlives the client."""

    def run(use, url=server.url, **settings):
        async def main():
            async with AsyncClient(url, **settings) as client:
                return await use(client)

        before = set(threading.enumerate())
        given = asyncio.run(main())
        wait_for(lambda: set(threading.enumerate()) <= before, what="the client's threads to end")
        return given

    return run


async def until(condition):
    await asyncio.to_thread(wait_for, condition, 60)


@pytest.fixture(scope="module")
def long_video():
    """ResNet-18 needs a minute or more for this, which is one GOP."""
    return encode_video([plain(number) for number in range(2000)], g=2000, preset="ultrafast")


def abandoned(server):
    return server.log.count("to resnet18 failed: abandoned")


def test_it_has_the_methods_of_client_with_the_same_arguments():
    for name, method in inspect.getmembers(Client, inspect.isfunction):
        if name[0] != "_":
            ours = inspect.signature(getattr(AsyncClient, name)).parameters
            assert list(ours) == list(inspect.signature(method).parameters)


def test_it_gives_the_answers_that_curl_gets(run, server, client, crossing):
    async def use(own):
        prediction = await own.predict("bright_box", crossing, every=1, lines=GATE)
        return prediction, await own.describe("colours"), await own.models()

    prediction, described, models = run(use)
    url = f"{server.url}/predictions/bright_box?every=1&lines=gate:0.5,0,0.5,1"
    assert prediction.to_dict() == curl(url, crossing)
    assert prediction.summary["lines"] == {"gate": {"left": 0, "right": 1}}
    assert described == client.describe("colours")
    assert "motion" in [model["name"] for model in models]


@pytest.mark.parametrize("concurrency", [3, 100])
def test_many_calls_at_once_each_get_their_own_answer(run, concurrency, colours):
    async def use(own):
        calls = (own.predict("colours", Image.fromarray(plain(n))) for n in range(60))
        return await asyncio.gather(*calls)

    found = [each.results[0].labels[0].label for each in run(use, concurrency=concurrency)]
    assert found == [colours.name(n) for n in range(60)]


def test_errors_are_those_of_client(run):
    async def use(own):
        with pytest.raises(InputError, match="fps"):
            await own.predict("colours", plain(0), fsp=2)
        with pytest.raises(InputError, match="prompts"):
            await own.embed_texts("colours", ["a cat"])
        with pytest.raises(ServerError, match="no model named color"):
            await anext(own.stream("color", [plain(0)]))
        with pytest.raises(FileNotFoundError):
            async with own.stream("colours", "missing.mp4"):
                pass

    run(use)
    with pytest.raises(ServerError, match="cannot reach"):
        run(lambda own: own.models(), f"http://127.0.0.1:{unused_port()}")


def test_the_loop_goes_on_while_a_source_is_slow(run):
    """Each source waits for something that only the loop can do."""
    loop_ran = threading.Event()

    def frames():
        assert loop_ran.wait(30)
        loop_ran.clear()
        yield plain(1)

    async def use(own):
        asyncio.get_running_loop().call_later(0.05, loop_ran.set)
        [first] = (await own.predict("colours", frames())).results
        asyncio.get_running_loop().call_later(0.05, loop_ran.set)
        return [first, *[result async for result in own.stream("colours", frames())]]

    assert [result.labels[0].label for result in run(use)] == ["green", "green"]


def test_cancelling_stops_the_work_on_the_server_and_spares_other_calls(run, server, long_video):
    before = abandoned(server)

    async def use(own):
        file = io.BytesIO(long_video)
        doomed, other = (
            asyncio.create_task(own.predict("resnet18", source, every=1))
            for source in (file, long_video)
        )
        for _ in range(3):  # by which time the server is at work on both
            await own.predict("resnet18", plain(0))
        doomed.cancel()
        await asyncio.wait([doomed])
        assert doomed.cancelled()
        assert file.tell() == 0
        await until(lambda: abandoned(server) == before + 1)
        assert not other.done()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(other, 0.01)
        await until(lambda: abandoned(server) == before + 2)
        return await own.predict("colours", plain(2))

    assert run(use).results[0].labels[0].label == "blue"


def test_cancelling_in_mid_upload_sends_no_more(run, server):
    is_halfway, may_go_on, reads = threading.Event(), threading.Event(), []

    class SlowFile(io.BytesIO):
        def read(self, size):
            reads.append(self.tell())
            if self.tell() >= 2**22:
                is_halfway.set()
                may_go_on.wait(60)
            return super().read(size)

    async def use(own):
        before = server.log.count("the caller left")
        task = asyncio.create_task(own.predict("colours", SlowFile(bytes(2**24))))
        await until(is_halfway.is_set)
        task.cancel()
        await until(lambda: server.log.count("the caller left") > before)
        may_go_on.set()
        await asyncio.wait([task])

    run(use)
    assert max(reads) == 2**22


def test_cancelling_a_video_in_parts_ends_its_part_and_sends_no_other(run, server, monkeypatch):
    """Its 10,001 results are past the server's limit."""
    video = encode_video([plain(0, size=(16, 16))] * 10_001, g=50, preset="ultrafast")
    parts, send = [], uploads.Upload._send
    monkeypatch.setattr(uploads.Upload, "_send", lambda *given: parts.append(1) or send(*given))
    before = abandoned(server)

    async def use(own):
        task = asyncio.create_task(own.predict("resnet18", video, every=1))
        await until(lambda: parts)
        for _ in range(3):
            await own.predict("resnet18", plain(0))
        task.cancel()
        await until(lambda: abandoned(server) == before + 1)
        assert len(parts) == 1

        async def give_up(done, total):
            raise LookupError(done, total, threading.current_thread().name)

        with pytest.raises(LookupError, match="512, 10001, 'MainThread'"):
            await own.predict("colours", video, every=1, on_progress=give_up)

    run(use)
    assert len(parts) == 2


def test_a_stream_gives_what_client_gives(run, client, crossing):
    records = []

    async def use(own):
        stream = own.stream("bright_box", crossing, every=1, lines=GATE, on_record=keep)
        return [result async for result in stream], stream.summary()

    async def keep(source, record):
        records.append(record)

    results, summary = run(use)
    assert results == list(client.stream("bright_box", crossing, every=1, lines=GATE))
    assert (summary["answered"], summary["dropped"]) == (40, {})
    assert [record["crossings"][0]["direction"] for record in records] == ["right"]


@pytest.fixture(scope="module")
def long_and_short(tmp_path_factory, long_video):
    folder = tmp_path_factory.mktemp("gops")
    (folder / "long.mp4").write_bytes(long_video)
    (folder / "short.mp4").write_bytes(encode_video([plain(0)]))
    return sorted(folder.iterdir())


@pytest.mark.parametrize("how", ["break", "cancel", "close the client"])
def test_leaving_a_stream_stops_its_requests(run, server, long_and_short, how):
    """With passthrough a request is a whole GOP, which is here far more than the test waits for."""
    before = abandoned(server)

    async def use(own):
        stream = own.stream("resnet18", long_and_short, every=1, passthrough=True)

        async def read():
            async for _ in stream:
                for _ in range(3):
                    await own.predict("resnet18", plain(0))
                if how == "break":
                    break
                loop.call_soon(task.cancel if how == "cancel" else stop.set)

        loop, stop, task = asyncio.get_running_loop(), asyncio.Event(), asyncio.create_task(read())
        if how == "close the client":
            await stop.wait()
            await own.close()
        await asyncio.wait([task])
        await until(lambda: abandoned(server) > before)
        assert task.cancelled() if how == "cancel" else not task.exception()
        await stream.close()
        return stream.summary()

    summary = run(use)
    assert (summary["answered"], summary["failed"], summary["pending"]) == (1, 0, 0)


def test_an_async_source_is_read_on_the_loop_and_a_silent_one_can_be_left(run, colours):
    records = []

    async def camera():
        for frame in colours.frames(4):
            yield frame
        await asyncio.Event().wait()

    async def use(own):
        results = []
        async with own.stream("colours", {"door": camera()}) as stream:
            while len(results) < 4:
                results.append(await anext(stream))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(stream), 0.05)
            assert await anext(stream, None) is None
        bright = (np.full((64, 64, 3), 255, np.uint8) for _ in iter(int, 1))
        keep = lambda _, record: records.append(record)  # noqa: E731
        async with own.stream("bright_box", bright, on_record=keep) as stream:
            async for result in stream:
                if result.index == 8:
                    break
        return results

    colours.check(run(use), range(4))
    assert [record["label"] for record in records] == ["bright"]
