# COCO's instances. Without `classes`, they are the category names in the order of their ids.
format: coco
root: ../data/coco
# classes: [person, car]        # then list the other categories under `ignore`
# boxes_as_masks: true          # fill the boxes of annotations that have no segmentation

splits:
  train: {images: train2017, annotations: annotations/instances_train2017.json}
  val: {images: val2017, annotations: annotations/instances_val2017.json}
