# OpenVINO GenAI and its exporter, a peer in tools/compare. PyTorch comes from conda-forge, since
# PyPI's brings CUDA along.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - huggingface_hub<1.22
  - numpy<2.5
  - pip
  - pytorch-cpu
  - torchvision
  - transformers<5.6
  - pip:
      - openvino-genai==2026.4.1.0
      - optimum-intel==2.2.0
