import logging
import os
import signal
import zlib

import cv2
import numpy as np
import torch

from framelane.handlers import Handler


class LeftHalf(Handler):
    """Looks at the left half alone, padded to a square, and reports the very pixels that it got.

    It also warns as it starts, and dies of a frame that is 14 pixels high.
    """

    def initialize(self, context):
        super().initialize(context)
        self.side = context.model_yaml_config["batchSize"] * 16
        self.sums = {}
        logging.getLogger(__name__).warning("The right half is not looked at")

    def preprocess(self, frame):
        if len(frame.pixels) == 14:
            os.kill(os.getpid(), signal.SIGKILL)
        self.sums[frame.index] = zlib.crc32(frame.pixels)
        half = frame.pixels[:, : frame.pixels.shape[1] // 2]
        side = max(half.shape)
        square = np.pad(half, ((0, side - half.shape[0]), (0, side - half.shape[1]), (0, 0)))
        small = cv2.resize(square, (self.side, self.side), interpolation=cv2.INTER_AREA)
        return torch.from_numpy(small).permute(2, 0, 1), (0, 0, side, side)

    def postprocess(self, output, sample):
        return super().postprocess(output, sample) | {"sum": self.sums.get(sample.index)}
