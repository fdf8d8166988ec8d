# The tutorials' cache: one .npz for each image, holding [height, width, N] masks that may overlap.
# Plane i is value i + 1 of the names file.
format: label_image
classes: [cat, dog]
root: ../data/pets
images: pic
annotations: rwmask/{stem}.npz
names: labelme_json/{stem}_json/info.yaml

splits:                         # by a hash of each name, so that new images move no others
  train: {fraction: 0.9}
  val: {fraction: 0.1}
