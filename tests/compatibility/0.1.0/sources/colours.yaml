version: 1
task: classify
size: 32
resize: 36
mean: [0.485, 0.456, 0.406]
std: [0.9, 1.0, 1.1]
labels: [red, green, blue]
defaults: {fps: 2, top_k: 3}
limits: {results: 500}
