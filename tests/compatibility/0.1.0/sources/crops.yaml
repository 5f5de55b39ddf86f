handler: nodes.py
models:
  max-workers: 1
  decode: {pack: "node:decode", config: {defaults: {fps: 2}}}
  detect: {url: bright_box.mar}
  classify: {url: colours.mar}
dag:
  decode: [detect, rotate_colours]
  detect: [crop_to_boxes]
  rotate_colours: [crop_to_boxes]
  crop_to_boxes: [classify]
