"""ResNet-18 on LitServe with batching: litserve_server.py PORT WORKERS.

An image is one frame. A video is written to a file for OpenCV, which takes 16 even frames of it.
"""

import io
import sys
import tempfile

import litserve
import timm
import torch
from fastapi import UploadFile
from opencv_frames import even_frames
from PIL import Image


class Classifier(litserve.LitAPI):
    def setup(self, device):
        torch.set_num_threads(1)
        model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
        self.model = model.to(device, memory_format=torch.channels_last)
        self.transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    def decode_request(self, request: UploadFile):
        data = request.file.read()
        if data[:2] == b"\xff\xd8":
            return self.transform(Image.open(io.BytesIO(data)))[None]
        with tempfile.NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            frames = even_frames(file.name, 16)
        return torch.stack([self.transform(Image.fromarray(f[:, :, ::-1])) for f in frames])

    def batch(self, inputs):
        return inputs

    def predict(self, inputs):
        batch = torch.cat(inputs).to(self.device, memory_format=torch.channels_last)
        with torch.inference_mode():
            scores = torch.cat([self.model(part) for part in batch.split(8)]).softmax(1).cpu()
        return list(scores.split([len(each) for each in inputs]))

    def encode_response(self, scores):
        best = scores.topk(5)
        return {"classes": best.indices.tolist(), "scores": best.values.tolist()}


if __name__ == "__main__":
    api = Classifier(max_batch_size=8, batch_timeout=0.01)
    server = litserve.LitServer(api, workers_per_device=int(sys.argv[2]), timeout=120)
    server.run("127.0.0.1", int(sys.argv[1]), log_level="error", generate_client_file=False)
