# Pascal VOC's segmentation, and CVAT's and labelme's exports of it. 255 is void.
format: voc
classes: [cat, dog]             # values 1 and 2 of the class images, unless `names` says otherwise
root: ../data/pets
images: JPEGImages
annotations: SegmentationObject/{stem}.png
class_images: SegmentationClass/{stem}.png
# names: labelmap.txt           # CVAT's colours, or labelme's class_names.txt
list: ImageSets/Segmentation/train.txt
