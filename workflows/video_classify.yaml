# Decode, then ResNet-18.
models:
  decode:
    pack: node:decode
  classify:
    url: resnet18.mar
    pack: timm/resnet18.a1_in1k
dag:
  decode: [classify]
