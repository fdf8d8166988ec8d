# Boxes from LabelImg, each filled to make a mask.
format: voc_xml
classes: [RBC, WBC, Platelets]
root: ../data/BCCD
images: JPEGImages
annotations: Annotations/{stem}.xml

splits:
  train: {list: ImageSets/Main/train.txt}
  val: {list: ImageSets/Main/val.txt}
