# Semantic masks: one colour for each class, and not one for each object.
format: label_image
classes: [car, tree]
root: ../data/streets
images: photos
annotations: labels/{stem}.png
names:                          # or values, as in {1: car, 2: tree}
  '#0000ff': car
  [0, 255, 0]: tree
background: [255, 255, 255]
split_parts: true               # each connected part is an instance; objects that touch become one
