name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Build the wheel and the archive
        run: tools/dev archive
      - name: Compare the tag with the version
        run: ls "build/archive/kiln-${GITHUB_REF_NAME#v}-linux-x86_64.tar.xz"
      - name: Run the README's examples from both
        run: tools/check_release build/wheel/*.whl build/archive/*.tar.xz
      - name: Publish them
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --generate-notes build/wheel/*.whl build/archive/*.tar.xz
