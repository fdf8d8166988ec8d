# labelme's own JSON files, with no export step. Each shape is an instance, unless a group_id joins several.
format: labelme
classes: [cat, dog]
root: ../data/pets
annotations: json               # a folder or a glob
# images: photos                # only if the files hold no image, and imagePath is stale
# encoding: gbk                 # for files from an old labelme on Chinese Windows
