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
      - envsolve/setup/**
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
          $null = New-Item -ItemType Directory $env:REPO
          Copy-Item benchmarks/probe/setup.py, benchmarks/probe/probe.cu $env:REPO
          Set-Content "$env:REPO/main.py" 'import torch, probe_cuda; print(probe_cuda.__file__)'
          envsolve resolve $env:REPO --entry main.py --gpu "RTX 3090" --torch ${{ matrix.torch }} --cuda ${{ matrix.cuda }}
      - name: Build
        run: ${{ matrix.shell }} -NoProfile -ExecutionPolicy Bypass -File "$env:REPO/.envsolve/setup.ps1"
      - name: Run setup again, through its .bat entry
        shell: cmd
        run: call "%REPO%\.envsolve\setup.bat"
      - name: Run the entry from the Command Prompt
        shell: cmd
        run: |
          call "%REPO%\.envsolve\env.bat" || exit /b 1
          python "%REPO%\main.py"
      - name: Verify
        run: envsolve verify $env:REPO
      - name: Clean, with the junction that a path with a space gets
        run: |
          envsolve clean $env:REPO --yes
          if ($LASTEXITCODE -or (Get-ChildItem -Force "$env:REPO/.envsolve" -Filter env)) { exit 1 }
