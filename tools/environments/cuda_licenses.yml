# tools/package takes the licences of these two, which a CUDA build compiles in. A toolkit keeps
# them in no fixed place.
channels:
  - conda-forge
dependencies:
  - cccl=3
  - cuda-cudart-static_linux-64=13
