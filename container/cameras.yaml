# The cameras of compose.yaml's watch; see docs/watch.md. Saving this file applies it.
version: 1
mqtt: broker
storage:
  folder: /data/store

defaults:
  model: yolo
  clips: true

cameras:
  drive:
    source: ${CAMERA_URL}
    lines:
      gate: 0,0.5, 1,0.5
