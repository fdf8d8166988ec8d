# Label images from labelme's json_to_dataset, in the layout of the Mask R-CNN tutorials:
#   pic/17.jpg   cv2_mask/17.png   labelme_json/17_json/info.yaml
format: label_image
classes: [cat, dog]             # ids 1 and 2, in every split
root: ../data/pets              # relative to this file
images: pic                     # a folder, a file or a glob
annotations: cv2_mask/{stem}.png              # or labelme_json/{stem}_json/label.png
names: labelme_json/{stem}_json/info.yaml     # or label_names.txt

# cat1, cat-2 and Cat are read as cat already. Any other label needs a line here.
aliases: {kitten: cat}
ignore: [collar]

splits:
  train: {list: train.txt}      # image names or stems, one a line
  val: {list: val.txt}

validate: {min_area: 4, max_area_fraction: 0.95}
