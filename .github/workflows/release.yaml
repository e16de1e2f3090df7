name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-latest
    # The image's files come from Debian's packages, as in CI.
    container:
      image: golang:1.26-bookworm
      # buildah mounts file systems.
      options: --cap-add SYS_ADMIN --security-opt apparmor=unconfined
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: apt-get update -qq && apt-get install -qq --yes --no-install-recommends buildah gh
      - uses: goreleaser/goreleaser-action@v6
        with:
          version: "~> v2"
          # Each target's EC2 client takes gigabytes to compile.
          args: release --clean --parallelism 1
      - name: Build the images
        shell: bash
        working-directory: dist
        run: |
          for arch in amd64 arm64; do
            image=eksjoin-doctor_${GITHUB_REF_NAME#v}_image_$arch.tar
            bash ../.ci/image eksjoin-doctor_linux_"$arch"*/eksjoin-doctor "$image"
            if [ "$arch" = amd64 ]; then bash ../.ci/test-image "$image"; fi
            gzip --no-name "$image"
            sha256sum "$image.gz" >> checksums.txt
          done
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*.tar.gz dist/*.zip dist/*.deb dist/*.rpm dist/checksums.txt
        env:
          GH_TOKEN: ${{ secrets.GITHUB_TOKEN }}
