# The references and clients that the tests in tests/ hold Pando to.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - anthropic
  - grpcio
  - grpcio-tools
  - grpcurl
  - jinja2
  - jsonschema
  - openai
  - pillow
  - pip
  - prometheus
  - psutil
  - pydantic
  - pytest
  - pytest-timeout
  - pytorch-cpu
  - pyyaml
  - requests
  - sentencepiece
  - tiktoken
  - torchvision
  - transformers
  - pip:
      - llguidance
