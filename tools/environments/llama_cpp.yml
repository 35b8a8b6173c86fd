# What builds llama.cpp for tools/compare.
channels:
  - conda-forge
dependencies:
  - cmake
  - gxx=14
  - ninja
