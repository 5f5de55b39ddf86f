"""What results and predictions show in a notebook."""

import copy
import gc
import io
import pickle
import tracemalloc
from html.parser import HTMLParser

import numpy as np
from PIL import Image

from framelane.drawing import notebook
from framelane.drawing.colours import label_colour
from framelane.wire import Box, Label, Notice, Options, Prediction, Result, Source
from support.pictures import encode, spot

MARKUP = '<img src=x onerror="alert(1)">\udcff'
BOX = (100, 60, 200, 160)


def parsed(html):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(html.encode().decode())
    return tags, " ".join(texts)


def picture(record):
    return np.asarray(Image.open(io.BytesIO(record._repr_png_()))).astype(int)


def shows_the_box(record):
    """The spot's own red, inside an outline in the label's colour."""
    drawn = picture(record)
    outline = np.abs(drawn[110, 94:106] - label_colour("bright")).max(axis=1).min()
    return drawn[110, 150, 0] > 240 and outline < 40


def one_result(sent):
    prediction = Prediction(
        model="m",
        source=Source(kind="images", frames=1),
        results=[Result(index=0, boxes=[Box("bright", 0.9, BOX)])],
    )
    notebook.illustrate(prediction, sent, Options())
    return prediction


def test_text_stays_text():
    result = Result(
        source=MARKUP,
        index=0,
        boxes=[Box(MARKUP, 0.5, BOX, extra={MARKUP: MARKUP})],
        labels=[Label(MARKUP, 0.5)],
        events=[{"type": MARKUP}],
        extra={MARKUP: np.zeros((9, 9))},
    )
    failed = Result(index=1, error=Notice("damaged", MARKUP))
    summary = {MARKUP: MARKUP, "lines": {MARKUP: {"up": 1}}, "own": [1, None], "none": {}}
    facts = {"model": MARKUP, "source": Source.of([result]), "warnings": [Notice("a", MARKUP)]}
    for record in (
        result,
        Prediction(results=[result], summary=summary, **facts),
        Prediction(results=[result, failed], **facts),
        Prediction(results=[], **facts),
    ):
        tags, text = parsed(record._repr_html_())
        assert tags <= {"div", "p", "table", "thead", "tbody", "tr", "th", "td"}
        assert MARKUP[:-1] in text
        assert record._repr_png_() is None


def test_a_long_reply_shows_briefly():
    results = [Result(index=n, embedding=[0.5] * 768) for n in range(10_000)]
    html = Prediction(model="m", source=Source.of(results), results=results)._repr_html_()
    assert "the first 12 of 10000" in html
    assert len(html) < 5000


def test_answers_show_on_their_frames(client, tmp_path):
    frame = spot(BOX)
    (path := tmp_path / "spot.png").write_bytes(encode(frame, ".png"))
    with path.open("rb") as file:
        predictions = [client.predict("bright_box", s) for s in (frame, path, file, tmp_path)]
    streamed = [
        *client.stream("bright_box", path),
        *client.stream("bright_box", frame, pixels=True),
    ]
    for record in [*predictions, predictions[0].results[0], *streamed]:
        assert shows_the_box(record)
        assert "img" in parsed(record._repr_html_())[0]
    [bare] = client.stream("bright_box", frame)
    assert bare._repr_png_() is None
    assert "1 bright" in bare._repr_html_()
    path.write_bytes(encode(spot((0, 0, 9, 9))))
    assert predictions[1]._repr_png_() is None


def test_each_result_of_a_folder_or_a_video_shows_its_own_frame(client, video, colours, tmp_path):
    for number, frame in enumerate(colours.frames(3)):
        (tmp_path / f"{number}.png").write_bytes(encode(frame, ".png"))
    for source, options in [(tmp_path, {}), (video, {"every": 20})]:
        whole = client.predict("colours", source, **options)
        for result in [*whole.results, *client.stream("colours", source, **options)]:
            assert picture(result)[-1, -1].argmax() == result.index % 3


def test_a_video_shows_some_frames_and_its_counts(client, crossing):
    prediction = client.predict("bright_box", crossing, every=1, lines={"gate": [0.5, 0, 0.5, 1]})
    assert picture(prediction).shape[:2] > (2 * 128, 3 * 128)
    assert "left right gate 0 1" in parsed(prediction._repr_html_())[1]


def test_records_are_still_plain_values():
    prediction = one_result(notebook.InputBytes(encode(spot(BOX))))
    assert pickle.loads(pickle.dumps(prediction)) == copy.deepcopy(prediction) == prediction
    assert len(pickle.dumps(prediction)) < 1000


def test_kept_predictions_keep_only_the_latest_pictures(monkeypatch):
    monkeypatch.setattr(notebook, "KEPT_BYTES", 2**20)
    gc.disable()
    tracemalloc.start()
    try:
        kept = [one_result(notebook.InputBytes(encode(spot(BOX), ".bmp"))) for _ in range(100)]
        assert tracemalloc.get_traced_memory()[0] < 2 * 2**20
        del kept[1:-1]
        assert tracemalloc.get_traced_memory()[0] < 2**19
    finally:
        tracemalloc.stop()
        gc.enable()
    assert kept[0]._repr_png_() is None
    assert shows_the_box(kept[1])
