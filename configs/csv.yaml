# A row for each instance. The images are those that the file names; an empty cell means no objects.
format: csv
classes: [ship]
root: ../data/ships
images: train_v2
annotations: train_ship_segmentations_v2.csv
columns: {image: ImageId, rle: EncodedPixels}   # Kaggle's run lengths: from 1, down the columns
# columns: {image: filename, class: label, box: [xmin, ymin, xmax, ymax]}
