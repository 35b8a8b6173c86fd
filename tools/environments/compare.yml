# The peers that tools/compare measures, and the packages that its schemas come from.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - anthropic
  - jsonschema
  - openai
  - pillow
  - pip
  - psutil
  - pytorch-cpu
  - sentencepiece
  - tiktoken
  - torchvision
  - transformers
  - pip:
      - apache-tvm-ffi
      - llguidance
      - outlines-core
      - xgrammar
