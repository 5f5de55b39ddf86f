handler: nodes.py
models:
  max-workers: 1
  detect: {url: bright_box.mar}
  classify: {url: colours.mar}
dag:
  mirror: [detect, rotate_colours]
  rotate_colours: [classify]
  detect: [merge]
  classify: [merge]
