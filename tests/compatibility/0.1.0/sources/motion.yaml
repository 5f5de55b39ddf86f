task: clip
size: 16
clip_frames: 4
labels: [brighter, darker]
