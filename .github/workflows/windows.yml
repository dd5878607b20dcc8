# A real build of benchmarks/probe with MSVC. The runner has no GPU, so no kernel runs.
name: windows

on:
  workflow_dispatch:
  schedule:
    - cron: "17 4 * * 1"
  pull_request:
    paths:
      - .github/workflows/windows.yml
      - envsolve/host/**
      - envsolve/output/**
      - knowledge/**
      - templates/**

permissions:
  contents: read

jobs:
  build:
    name: torch ${{ matrix.torch }}, CUDA ${{ matrix.cuda }}, ${{ matrix.shell }}
    runs-on: windows-2022
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          # nvcc 11.8 and 12.1 refuse the runner's default toolset, so an older one must be entered.
          - { torch: "2.0.1", cuda: "11.8", shell: powershell, folder: probe }
          - { torch: "2.1.2", cuda: "12.1", shell: powershell, folder: my probe }
          - { torch: "2.9.1", cuda: "13.0", shell: pwsh, folder: probe }
    env:
      REPO: ${{ matrix.folder }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install envsolve
        run: python -m pip install .
      - name: Resolve
        run: |
          "ENVSOLVE_CONDA=$env:CONDA\Scripts\conda.exe" >> $env:GITHUB_ENV
          Copy-Item -Recurse benchmarks/probe $env:REPO
          envsolve resolve $env:REPO --gpu "RTX 3090" --torch ${{ matrix.torch }} --cuda ${{ matrix.cuda }}
      - name: Build
        run: ${{ matrix.shell }} -NoProfile -ExecutionPolicy Bypass -File "$env:REPO/.envsolve/setup.ps1"
      - name: Run setup again, through its .bat entry
        shell: cmd
        run: call "%REPO%\.envsolve\setup.bat"
      - name: Import the extension from the Command Prompt
        shell: cmd
        run: |
          call "%REPO%\.envsolve\env.bat" || exit /b 1
          python -c "import torch, probe_cuda; print(probe_cuda.__file__)"
      - name: Verify
        run: envsolve verify $env:REPO
