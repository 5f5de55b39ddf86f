version: 1
task: clip
size:
- 112
- 112
resize:
- 128
- 171
max_side: null
interpolation: bilinear
antialias: true
mean:
- 0.43
- 0.39
- 0.37
std:
- 0.22
- 0.22
- 0.22
layout: BCTHW
clip_frames: 16
activation: softmax
box_format: xyxy
reduced_jpeg: true
chunk: null
batch_size: 8
defaults:
  top_k: 2
limits:
  request_bytes: 268435456
  frame_pixels: 100000000
  results: 500
  decode_bytes: 4294967296
  seconds: 300.0
labels:
- 'no'
- '007'
