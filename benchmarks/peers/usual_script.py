"""The script that most people write for tracks in a video, with nothing of Framelane in it.

It reads with OpenCV, runs YOLOX in ONNX Runtime on every core, drops overlapping boxes, and tracks
with roboflow/trackers' ByteTrack. Each line of its input has, between tabs, a path or an address,
the frames a second to use or 0 for all, and the most seconds to read.
It answers with the frames used, the seconds taken, and the processor seconds.
"""

import os
import sys
import time

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy as np
import onnxruntime
import supervision
from trackers import ByteTrackTracker

SIDE = 416
CELLS = [(x, y, s) for s in (8, 16, 32) for y in range(SIDE // s) for x in range(SIDE // s)]
GRID, STRIDES = np.hsplit(np.array(CELLS, np.float32), [2])


def detect(session, frame, threshold):
    ratio = SIDE / max(frame.shape[:2])
    small = cv2.resize(frame, (int(frame.shape[1] * ratio), int(frame.shape[0] * ratio)))
    padded = np.full((SIDE, SIDE, 3), 114, np.uint8)
    padded[: small.shape[0], : small.shape[1]] = small
    batch = np.ascontiguousarray(padded.transpose(2, 0, 1)[None], np.float32)
    rows = session.run(None, {session.get_inputs()[0].name: batch})[0][0]
    scores = rows[:, 4] * rows[:, 5:].max(1)
    kept = scores >= threshold
    rows, scores = rows[kept], scores[kept]
    sides = np.exp(rows[:, 2:4]) * STRIDES[kept] / ratio
    corners = (rows[:, :2] + GRID[kept]) * STRIDES[kept] / ratio - sides / 2
    best = np.array(cv2.dnn.NMSBoxes(np.hstack([corners, sides]), scores, 0, 0.45), int)
    return supervision.Detections(
        xyxy=np.hstack([corners, corners + sides])[best],
        confidence=scores[best],
        class_id=rows[best, 5:].argmax(1),
    )


def main():
    model, threshold, threads = sys.argv[1], float(sys.argv[2]), int(sys.argv[3])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    for _ in range(3):
        detect(session, np.zeros((SIDE, SIDE, 3), np.uint8), threshold)
    for line in sys.stdin:
        path, wanted, seconds = line.split("\t")
        video = cv2.VideoCapture(path)
        began, spent = time.perf_counter(), time.process_time()
        rate = video.get(cv2.CAP_PROP_FPS)
        step = round(rate / float(wanted)) if float(wanted) else 1
        tracker, results, count = ByteTrackTracker(frame_rate=rate / step), [], 0
        while count < rate * float(seconds) and (frame := video.read()[1]) is not None:
            if count % step == 0:
                results.append(tracker.update(detect(session, frame, threshold)))
            count += 1
        print(len(results), time.perf_counter() - began, time.process_time() - spent, flush=True)
        video.release()


if __name__ == "__main__":
    main()
