# The program that samples a clip's frames: tools/with video tools/pando serve
channels:
  - conda-forge
dependencies:
  - ffmpeg
