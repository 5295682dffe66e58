{% set version = load_file_regex(load_file="q2_mvae/__init__.py", regex_pattern='__version__ = "(.+)"') %}

package:
  name: q2-mvae
  # conda-build reads the recipe once before it has the source, and so the version.
  version: {{ version[1] if version else "0" }}

source:
  # The last commit. `path` would also copy the environments that `make` leaves in the checkout.
  git_url: ..

build:
  noarch: python
  script: {{ PYTHON }} -m pip install --no-deps --no-build-isolation .

requirements:
  host:
    - python >=3.10
    - pip
    - setuptools >=64
  run:
    - python >=3.10
    - biom-format
    - h5py
    - jinja2
    - numpy
    - orjson
    - pandas
    - plotly
    - pytorch >=2.4
    - q2-emperor
    - q2-types
    - qiime2 >=2022.11
    - scikit-bio
    - scikit-learn
    - scipy
    - tqdm

test:
  requires:
    - pytest
  source_files:
    - docs
    - environment-files
    - pyproject.toml
    - recipe
    - tests
  imports:
    - qiime2.plugins.mvae
  commands:
    - pytest

about:
  summary: Multinomial VAEs and CoDA-PCA for QIIME 2
  license: BSD-3-Clause
  license_file: LICENSE
