task: detect
size: 128
labels: [bright]
