# For a version's tag, builds the wheel, a tarball and the images, and drafts a release for a maintainer to publish.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      # It builds in a container with glibc 2.28, and refuses a binary that needs a newer one.
      - uses: PyO3/maturin-action@v1
        with:
          manylinux: 2_28
          rust-toolchain: "1.95"
          args: --release --out dist
      - run: scripts/check-install dist/*.whl
      - name: Pack the wheel's binary as a tarball
        run: |
          name=gpumem-$(basename dist/*.whl | cut -d- -f2)-x86_64-linux
          unzip -j dist/*.whl '*/scripts/gpumem' -d "$name"
          cp README.md CHANGELOG.md LICENSE-* "$name"
          "$name/gpumem" --version
          tar -czf "dist/$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with: {name: files, path: dist}

  source:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        way: [package, git]
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - run: rustup default 1.95
      - run: scripts/check-install ${{ matrix.way }}

  images:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        target: [runtime, nvrtc, programs]
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build --target "$TARGET" --tag "gpumem:$TARGET" .
      - run: docker run --rm "gpumem:$TARGET" run managed-is-a-new-allocation --backend cpu
      - run: docker save "gpumem:$TARGET" | gzip > "gpumem-image-$TARGET.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.target }}
          path: gpumem-image-*.tar.gz

  draft:
    if: github.ref_type == 'tag'
    needs: [wheel, source, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      # Two of the images hold NVIDIA's compilers, under NVIDIA's licence, so they stay with the run.
      - uses: actions/download-artifact@v4
        with: {pattern: "{files,image-runtime}", path: dist, merge-multiple: true}
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag dist/*
        env:
          GH_TOKEN: ${{ github.token }}
