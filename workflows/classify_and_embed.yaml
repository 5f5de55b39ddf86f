# Decode once for two models. Each result has ResNet-18's labels and DINOv2's embedding.
models:
  decode:
    pack: node:decode
  classify:
    url: resnet18.mar
    pack: timm/resnet18.a1_in1k
  embed:
    url: dinov2.mar
    pack: facebook/dinov2-small
dag:
  decode: [classify, embed]
  classify: [merge]
  embed: [merge]
