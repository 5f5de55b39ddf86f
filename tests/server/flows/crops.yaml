# The graph of workflow:detect_and_classify, with small models.
models:
  max-workers: 1
  detect: {url: bright_box.mar}
  classify: {url: colours.mar}
dag:
  decode: [detect, crop_to_boxes]
  detect: [crop_to_boxes]
  crop_to_boxes: [classify]
