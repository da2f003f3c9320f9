name: ascend_lab
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - anywidget>=0.9.13
  - charset-normalizer>=3.4
  - filelock>=3.16
  - ipywidgets>=8.1
  - jinja2>=3.1
  - jupyterlab>=4.2
  - lazy_loader>=0.4
  - llvmlite>=0.44
  - matplotlib-base>=3.9
  - ml_dtypes>=0.5
  - netcdf4>=1.7
  - numba>=0.61
  - numpy>=2.0
  - openpyxl>=3.1
  - pandas>=2.2.2
  - psutil>=6.0
  - scipy>=1.13
  - threadpoolctl>=3.5
  - tomli-w>=1.0
  - tqdm>=4.66
  - typer>=0.16
  - xarray>=2025.1
  - pip
  - pip:
      - -e .
