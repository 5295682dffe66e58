# QIIME 2 2026.10 with q2-mvae, for the CPU.
channels:
  - https://packages.qiime2.org/qiime2/2026.10/qiime2/released
  - conda-forge
  - bioconda
dependencies:
  - rachis-qiime2
  - orjson
  - plotly
  - pytorch-cpu >=2.4
  - pip
  - pip:
      # This checkout: pip runs in the folder that holds this file.
      - ..
