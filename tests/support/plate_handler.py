"""A second model with a field of its own. A request's `threshold` makes it fail or wait."""

import os
import time

from framelane.handlers import Handler


class Plates(Handler):
    def postprocess(self, output, sample):
        if sample.options.threshold == 0.1:
            raise RuntimeError("the lens is dirty")
        while sample.options.threshold == 0.2 and not os.path.exists(os.environ["PLATES_GATE"]):
            time.sleep(0.02)
        return {"text": "=" + "RGB"[int(output.argmax())]}
