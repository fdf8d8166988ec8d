# The VGG Image Annotator, versions 1 and 2: a JSON export or a project file.
format: via
classes: [balloon]
images: .
annotations: via_region_data.json
# class_attribute: name         # only if several region attributes hold classes

splits:
  train: {root: ../data/balloon/train}
  val: {root: ../data/balloon/val}
