# What building and running Pando needs. Bazel, and what only tests need, are in tools/environments.
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - pkg-config
  - c-ares=1.34
  - cli11=2.7
  - gmock=1.17
  - gtest=1.17
  - libabseil=20260526
  - libboost-headers=1.91
  - libcurl=8
  - libgrpc=1.83.1
  - libhwy=1.4.0
  - libjpeg-turbo=3
  - libpng=1.6
  - libprotobuf=7.35.1
  - libutf8proc=2.11
  - libwebp-base=1.6
  - nlohmann_json=3.12
  - openssl=3
  - pcre2=10.47
  - prometheus-cpp=1.3.0
  - xxhash=0.8
  - zlib
