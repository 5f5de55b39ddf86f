"""Client-side batching as TorchServe's video example does it: base64 frames in one JSON body."""

import base64
import json

from ts.torch_handler.image_classifier import ImageClassifier


class Base64Batches(ImageClassifier):
    def handle(self, data, context):
        frames = json.loads(data[0]["body"]).values()
        batch = self.preprocess([{"body": base64.b64decode(frame)} for frame in frames])
        return [self.postprocess(self.inference(batch))]
