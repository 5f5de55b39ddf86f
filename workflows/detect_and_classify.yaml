# DETR finds the boxes, and ResNet-18 gives each box its labels.
models:
  decode:
    pack: node:decode
  detect:
    url: detr.mar
    pack: facebook/detr-resnet-50
  classify:
    url: resnet18.mar
    pack: timm/resnet18.a1_in1k
dag:
  decode: [detect, crop_to_boxes]
  detect: [crop_to_boxes]
  crop_to_boxes: [classify]
