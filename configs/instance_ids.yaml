# One class, with one id for each object, as Fiji, napari and StarDist save them. Ids may have gaps.
format: label_image
classes: [nucleus]              # with one class, no names are needed
images: images/*.tif
annotations: masks/{stem}.tif

splits:                         # a split overrides any key
  train: {root: ../data/nuclei/train}
  val: {root: ../data/nuclei/test}
