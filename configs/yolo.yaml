# YOLO's polygons. An image without a .txt file has no objects.
format: yolo
root: ../data/pets
names: data.yaml                # gives the classes; without it, id 0 is the first of `classes`

splits:
  train: {images: images/train, annotations: 'labels/train/{stem}.txt'}
  val: {images: images/val, annotations: 'labels/val/{stem}.txt'}
