"""How well served answers match each model's own library, on the user's videos."""

from __future__ import annotations

import argparse
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np
import timm
import torch
from PIL import Image
from timing import print_table, videos_in
from torchvision.ops import box_iou

from framelane.client import Client
from support.server import Server


def reference_frames(path: Path, indices: list[int]) -> list[Image.Image]:
    """Decoded in order by PyAV alone."""
    with av.open(path) as container:
        stream = max(container.streams.video, key=lambda s: s.width * s.height)
        return [f.to_image() for i, f in enumerate(container.decode(stream)) if i in indices]


def classifier(client: Client, videos: list[Path]) -> None:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    names = client.describe("resnet18")["labels"]

    def matches(results: list, images: list[Image.Image]) -> int:
        best = model(torch.stack([transform(image) for image in images])).argmax(1)
        return sum(r.labels[0].label == names[n] for r, n in zip(results, best, strict=True))

    rows = []
    for path in videos:
        results = client.predict("resnet18", path, frames=32).results
        images = reference_frames(path, [result.index for result in results])
        jpegs = [cv2.imencode(".jpg", np.asarray(i)[:, :, ::-1])[1].tobytes() for i in images]
        as_jpegs = matches(
            client.predict("resnet18", jpegs).results, [Image.open(io.BytesIO(j)) for j in jpegs]
        )
        rows.append(
            [
                path.name,
                f"{matches(results, images)} of {len(images)}",
                f"{as_jpegs} of {len(images)}",
            ]
        )
    print_table(
        "ResNet-18's top label against timm on the CPU", ["Video", "As video", "As JPEGs"], rows
    )


def embedder(client: Client, videos: list[Path]) -> None:
    from transformers import pipeline

    embed = pipeline("image-feature-extraction", "facebook/dinov2-small", pool=True, device="cpu")
    rows = []
    for path in videos:
        results = client.predict("dinov2", path, frames=4).results
        images = reference_frames(path, [result.index for result in results])
        theirs = torch.tensor([embed(image)[0] for image in images])
        cosines = torch.cosine_similarity(torch.tensor([r.embedding for r in results]), theirs)
        rows.append([path.name, f"{cosines.min():.4f}"])
    print_table("DINOv2 against transformers", ["Video", "Lowest cosine"], rows)


def turned_copy(path: Path, indices: list[int], folder: Path) -> Path:
    """Stored on its side, with a rotation that sets it upright, as a phone writes it."""
    images = reference_frames(path, indices)
    with av.open(folder / "turned.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=1, options={"crf": "10"})
        stream.height, stream.width = images[0].size
        stream.set_display_rotation(90)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image.rotate(-90, expand=True))))
        container.mux(stream.encode())
    return folder / "turned.mp4"


def detector(client: Client, path: Path, folder: Path) -> None:
    from transformers import pipeline

    detect = pipeline("object-detection", "facebook/detr-resnet-50", device="cpu")
    results = client.predict("detr", path, frames=8).results
    indices = [result.index for result in results]
    found = [detect(image, threshold=0.9) for image in reference_frames(path, indices)]

    def overlaps(served: list) -> Iterator[float]:
        for result, theirs in zip(served, found, strict=True):
            ours = torch.tensor([b.box for b in result.boxes if b.label == "person"] or [[0.0] * 4])
            for box in (box["box"] for box in theirs if box["label"] == "person"):
                yield float(box_iou(torch.tensor([[*box.values()]]), ours).max())

    turned = client.predict("detr", turned_copy(path, indices, folder), every=1).results
    rows = [
        [name, len(ious), f"{min(ious, default=0):.3f}"]
        for name, ious in (
            (path.name, [*overlaps(results)]),
            ("The same, rotated", [*overlaps(turned)]),
        )
    ]
    print_table("DETR's people against transformers", ["Video", "People", "Lowest IoU"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--store", type=Path, required=True, help="holds resnet18, dinov2, detr")
    parser.add_argument("--people", type=Path, help="a video with people in it, for DETR")
    arguments = parser.parse_args()
    videos = videos_in(arguments.folder)
    names = ["resnet18", "dinov2", *(["detr"] if arguments.people else [])]
    with (
        tempfile.TemporaryDirectory(dir=arguments.store) as folder,
        Server(arguments.store, folder, names) as server,
        Client(server.url) as client,
        torch.no_grad(),
    ):
        classifier(client, videos)
        embedder(client, videos)
        if arguments.people:
            detector(client, arguments.people, Path(folder))


if __name__ == "__main__":
    main()
