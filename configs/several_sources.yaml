# A split made of two sources. Keys at the top are the defaults of every source.
format: label_image
classes: [scratch, dent]
images: images
annotations: masks/{stem}.png
names: names/{stem}.txt
cache_dir: ../cache             # FASTMASK_CACHE and --cache-dir come first

splits:
  train:
    - root: ../data/line1
      fraction: 0.8
    - root: ../data/line2
      source: line2             # its name in image_info, for the host's no_augmentation_sources
      encoding: gbk             # the code page of its text files that are not Unicode
      aliases: {划痕: scratch, 凹痕: dent}
  val:
    root: ../data/line1
    fraction: 0.2
