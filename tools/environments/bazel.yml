# Apart from environment.yml, since Bazel needs an older gRPC than Pando does.
channels:
  - conda-forge
dependencies:
  - bazel=7.7.1
