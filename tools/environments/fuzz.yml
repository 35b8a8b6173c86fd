# The compiler and run-time libraries of the fuzzers: libFuzzer comes only with Clang.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - clang=22
  - compiler-rt=22
  - llvm-tools=22
