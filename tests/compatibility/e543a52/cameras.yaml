version: 1
file: events.jsonl
defaults: {model: spot, fps: 5}
cameras:
  drive:
    source: clip.mp4
    lines:
      gate: 0.5,0, 0.5,1
    alerts:
      passing: {directions: [right], labels: [bright]}
