models:
  classify:
    url: stock.mar
    max-workers: 1
dag:
  pre_processing: [classify]
