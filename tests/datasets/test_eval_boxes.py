"""`framelane eval` for a detector, on COCO files and YOLO folders as people have them."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from framelane.client import Client
from framelane.common.errors import UserError
from framelane.evaluation.box_metrics import ScoredImage, measure
from framelane.evaluation.formats.coco import read_coco
from framelane.evaluation.formats.records import TrueBox
from framelane.evaluation.formats.yolo import read_yolo
from support.pictures import encode, spot
from support.server import framelane

BOXES = [(20 + 9 * n, 30 + 5 * n, 80 + 14 * n, 100 + 9 * n) for n in range(8)]
# The first are labelled as they are drawn, and the later ones further and further off.
LABELLED = [(x1 + 7 * n, y1, x2, y2) for n, (x1, y1, x2, y2) in enumerate(BOXES)]
PICTURE = encode(spot(BOXES[0]), ".png")


def coco_of(boxes, categories=("Bright",), **image):
    return {
        "images": [{"id": n, "file_name": f"{n}.png", **image} for n in range(len(boxes))],
        "categories": [{"id": n, "name": name} for n, name in enumerate(categories, 1)],
        "annotations": [
            {"id": n + 1, "image_id": n, "category_id": 1, "iscrowd": 0}
            | {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
            for n, (x1, y1, x2, y2) in enumerate(boxes)
        ],
    }


def by_pycocotools(labels, found):
    true = COCO()
    true.dataset = labels | {"info": {}}
    true.createIndex()
    run = COCOeval(true, true.loadRes(found), "bbox")
    run.evaluate()
    run.accumulate()
    run.summarize()
    return list(run.stats[:3])


@pytest.fixture
def run(server, write, tmp_path):
    for n, box in enumerate(BOXES):
        write(f"set/images/{n}.png", encode(spot(box), ".png"))

    def run(*words, model="bright_box"):
        done = framelane("eval", model, *words, "--url", server.url, cwd=tmp_path)
        assert "Traceback" not in done.stderr
        run.said = done.stderr
        return json.loads(done.stdout) if "--json" in words else done

    return run


def test_both_formats_get_the_map_of_pycocotools_and_resume(run, write, server, tmp_path):
    labels = coco_of(LABELLED, ("Bright", "dog", "unused"), width=320, height=240)
    labels["annotations"][5]["category_id"] = 2
    write("set/annotations.json", json.dumps(labels))
    write("set/data.yaml", "val: images\nnames: {0: Bright, 1: dog}\n")
    found = []
    for n, (x1, y1, x2, y2) in enumerate(LABELLED):
        box = f"{(x1 + x2) / 640} {(y1 + y2) / 480} {(x2 - x1) / 320} {(y2 - y1) / 240}"
        write(f"set/labels/{n}.txt", f"{int(n == 5)} {box}\n")
        reply = Client(server.url).predict("bright_box", tmp_path / f"set/images/{n}.png")
        for each in reply.results[0].boxes:
            x1, y1, x2, y2 = each.box
            place = {"bbox": [x1, y1, x2 - x1, y2 - y1], "score": each.score}
            found.append({"image_id": n, "category_id": 1, **place})
    expected = by_pycocotools(labels, found)
    assert 0.05 < expected[0] < expected[1] < 0.5
    for dataset in "set/annotations.json", "set":
        summary = run(dataset, "--json")
        assert [summary[key] for key in ("map", "map50", "map75")] == pytest.approx(expected)
        assert (summary["unmatched"], summary["classes"]["dog"]["map"]) == (["dog"], 0)
        assert summary["map_matched"] == summary["classes"]["Bright"]["map"] == 2 * summary["map"]
        assert "'dog' is not one of the model's" in run.said

    write("set/images/7.png", b"broken")
    write("set/labels/5.txt", "")
    summary = run("set", "--json")
    assert (summary["resumed"], summary["failed"], summary["objects"]) == (7, 1, 6)
    assert "with --threshold 0.5" in run("set").stdout


def test_mistakes_name_their_cause(run, write):
    write("set/turned.json", json.dumps(coco_of(BOXES, width=240, height=320)))
    write("set/cats.json", json.dumps(coco_of(BOXES, ["cat"])))
    assert "labelled at 240x320" in run("set/turned.json").stderr
    assert "none of the dataset's labels ('cat')" in run("set/cats.json").stderr
    assert "gives no boxes" in run("set/cats.json", model="colours").stderr
    assert run("set/cats.json", "--classes", write("names.txt", "cat"), "--json")["map50"] == 1


def test_crowds_classes_and_the_best_threshold_agree_with_a_count_by_other_means():
    random, images, labels, found = np.random.default_rng(0), [], coco_of([], "abc"), []
    for n in range(20):
        labels["images"].append({"id": n})
        true, boxes = [], []
        for place in range(6):  # far apart, so that each box can fit only its own object
            kind, x, side = int(random.integers(3)), 300 * place, random.uniform(20, 150)
            is_crowd = random.random() < 0.15
            true.append(TrueBox("abc"[kind], (x, 0, x + side, side), is_crowd))
            own = {"image_id": n, "category_id": kind + 1}
            labels["annotations"].append(
                own
                | {"id": 6 * n + place + 1, "bbox": [x, 0, side, side]}
                | {"area": side**2, "iscrowd": is_crowd}
            )
            share = random.uniform(0.2, 1)
            score = round(float(np.clip(share + random.normal(0, 0.2), 0.01, 1)), 2)
            boxes.append(("abc"[kind], score, (x, 0, x + side * share, side)))
            own |= {"bbox": [x, 0, side * share, side], "score": score}
            found.append(own | {"is_right": share >= 0.5, "is_crowd": is_crowd})
        images.append(ScoredImage(true, boxes))
    whole, classes = measure(images, "abc", 0.001)
    assert [whole["map"], whole["map50"], whole["map75"]] == pytest.approx(
        by_pycocotools(labels, found)
    )
    assert np.mean([each["map"] for each in classes.values()]) == pytest.approx(whole["map"])

    def f1_at(threshold):
        counted = [each for each in found if not each["is_crowd"]]
        given = [each["is_right"] for each in counted if each["score"] >= threshold]
        return 2 * sum(given) / (len(given) + len(counted))

    best = max(f1_at(n / 100) for n in range(101))
    assert whole["f1"] == pytest.approx(best) == f1_at(whole["threshold"])


def test_a_model_that_finds_nothing_scores_zero():
    whole, _ = measure([ScoredImage([TrueBox("a", (0, 0, 9, 9))], [])], "a", 0.001)
    assert (whole["map"], whole["f1"], whole["threshold"]) == (0, 0, None)


@pytest.mark.parametrize(
    ("settings", "images"),
    [
        ("val: ../valid/images\nnames: ['no', b]\nroboflow: {version: 1}", "valid/images"),
        ("val: ../valid/images\nnc: 2\nnames: [no, b]", "valid/images"),
        ("path: ../datasets/mine\nval: images/val\nnames:\n  1: b\n  0: no", "images/val"),
        ("path: inner\nval: [images/val]\nnames: [no, b]", "inner/images/val/day 1"),
        ("val: /content/mine/valid/images\nnames: [no, b]", "valid/images"),
        ("path: C:\\mine\nval: C:\\mine\\images\\val\nnames: [no, b]", "images/val"),
        ("val: list.txt\nnames: [no, b]", "images/val"),
        ("valid: together\nnames: names.txt", "together"),
    ],
)
def test_yolo_folders_as_people_have_them(write, settings, images):
    write("set/names.txt", "no\nb\n")
    write("set/list.txt", f"./{images}/a.1.PNG\r\n\r\ndata/{images}/empty.png\r\n")
    for name in "a.1.PNG", "empty.png", "._a.png":
        write(f"set/{images}/{name}", PICTURE)
    lines = ["0 0.5 0.5 0.5 0.25", "", "1.0\t.25 .375 .75 .375 .5 .625", "1 .5 .5 .5 .25 0.9"]
    write(f"set/{images.replace('images', 'labels')}/a.1.txt", "\ufeff" + "\r\n".join(lines))
    dataset = read_yolo(write("set/data.yaml", settings), None, None)
    box = (0.25, 0.375, 0.75, 0.625)
    objects = [TrueBox("no", box), TrueBox("b", box), TrueBox("b", box)]
    assert [image.objects for image in dataset.images] == [objects, []]
    assert all(image.path.is_file() for image in dataset.images)
    assert "1 of 2 images have no label file" in dataset.notes[0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 160 120 40 40", "in fractions"),
        ("2 .5 .5 .1 .1", "has class 2"),
        ("0 0,5 0,5 0,1 0,1", "must be a class number"),
        ("0 .5 .5 .1", "must be a class number"),
        ("0 nan .5 .1 .1", "must be a class number"),
    ],
)
def test_a_wrong_line_fails_its_image_alone(write, line, cause):
    for name, text in ("a", f"0 .5 .5 .1 .1 .4 .4 2 .6 .6 2\n{line}"), ("b", "1 .5 .5 1 1 0 0 0"):
        write(f"images/{name}.png", PICTURE)
        write(f"labels/{name}.txt", text)
    settings = write("data.yaml", "test: images\nnames: [a, b]\nkpt_shape: [2, 3]")
    wrong, right = read_yolo(settings, None, "test").images
    assert wrong.fault.startswith("line 2 of")
    assert cause in wrong.fault
    assert right.objects == [TrueBox("b", (0, 0, 1, 1))]
    with pytest.raises(UserError, match="choose test with --split"):
        read_yolo(settings, None, None)


@pytest.mark.parametrize(
    ("file", "name", "image"),
    [
        ("valid/_annotations.coco.json", "a.png", "valid/a.png"),
        ("annotations/instances_val2017.json", "a.png", "val2017/a.png"),
        ("annotations/instances_default.json", "day/a.png", "images/default/day/a.png"),
        ("result.json", "..\\media\\upload\\1\\a.png", "images/a.png"),
    ],
)
def test_coco_files_as_people_have_them(write, file, name, image):
    labels = {
        "images": [{"id": "7", "file_name": name, "width": 0, "height": None}],
        "categories": [
            {"id": 0, "name": "things", "supercategory": "none"},
            {"id": 5, "name": "car", "supercategory": "things"},
        ],
        "annotations": [
            {"id": 0, "image_id": 7, "category_id": 5, "bbox": ["1", 2, 3, 4], "iscrowd": 1},
            {"image_id": 7, "category_id": 5, "bbox": [], "segmentation": [[1, 2, 4, 2, 3, 6]]},
        ],
    }
    path = write(f"set/{file}", json.dumps(labels))
    with pytest.raises(UserError, match="give their folder as --root"):
        read_coco(path, None)
    picture = write(f"set/{image}", PICTURE)
    dataset = read_coco(path, None)
    [found] = dataset.images
    assert (dataset.classes, found.path, found.size) == (["car"], picture, None)
    assert found.objects == [TrueBox("car", (1, 2, 4, 6), True), TrueBox("car", (1, 2, 4, 6))]
