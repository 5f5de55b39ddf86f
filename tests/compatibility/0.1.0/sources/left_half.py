from dataclasses import replace

from framelane.handlers import Handler


class LeftHalf(Handler):
    """Looks at the left half of each frame, and adds fields of its own to each result."""

    def preprocess(self, frame):
        left = frame.pixels[:, : frame.pixels.shape[1] // 2].copy()
        return super().preprocess(replace(frame, pixels=left))

    def inference(self, batch):
        return 2 * super().inference(batch)

    def postprocess(self, output, sample):
        seen = {"index": sample.index, "time": sample.time, "top_k": sample.options.top_k}
        return super().postprocess(output, sample) | {"peak": output.max().item(), "seen": seen}
