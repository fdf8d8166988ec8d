# One file for each instance, as in the 2018 Data Science Bowl: ID/images/ID.png and ID/masks/*.png.
format: mask_files
classes: [nucleus]              # with several, each file's name must have its class, as in 17_cat_0.png
root: ../data/stage1_train
images: '*/images/*.png'
annotations: '{stem}/masks/*.png'   # or, in one flat folder, masks/{stem}_*.png
