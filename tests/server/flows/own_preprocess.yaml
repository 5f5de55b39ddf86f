models:
  max-workers: 1
  decode: {pack: "node:decode"}
  detect: {url: left_half.mar}
dag:
  decode: [detect]
