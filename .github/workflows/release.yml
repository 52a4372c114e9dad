# Publishes the version in prompttest/__init__.py. The tagged commit's action.yml names the prebuilt
# image, so that users' jobs pull it instead of building it; the default branch keeps the Dockerfile.
name: Release

on:
  workflow_dispatch:
    inputs:
      prebuilt-image:
        description: Publish an image. Turn this off where packages cannot be public.
        type: boolean
        default: true

permissions: {}

concurrency:
  group: release

jobs:
  release:
    name: Release
    if: github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    permissions:
      contents: write # for the tag and the release
      packages: write # for the image
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: make test
      - uses: docker/setup-qemu-action@96fe6ef7f33517b61c61be40b68a1882f3264fb8 # v4.2.0
        if: inputs.prebuilt-image
        with:
          platforms: arm64
          cache-image: false
      - name: Publish the image
        if: inputs.prebuilt-image
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=$(.venv/bin/python -c 'import prompttest; print(prompttest.__version__)')
          image="ghcr.io/${GITHUB_REPOSITORY,,}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx create --use
          docker buildx build --platform linux/amd64,linux/arm64 --push --tag "$image:$version" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --metadata-file "$RUNNER_TEMP/image.json" .
          # The digest of the index, from which each runner takes its own architecture.
          digest=$(jq --raw-output '."containerimage.digest"' "$RUNNER_TEMP/image.json")

          # A runner pulls an action's image without logging in, and a new package is private.
          docker logout ghcr.io
          if ! docker buildx imagetools inspect "$image@$digest"; then
            echo "::error::Make the package $image public, and run this workflow again."
            exit 1
          fi
          sed --in-place "s|image: Dockerfile|image: docker://$image@$digest|" action.yml
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=$(.venv/bin/python -c 'import prompttest; print(prompttest.__version__)')
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          git commit --allow-empty --message "Release $version" action.yml
          git tag "v$version"
          gh auth setup-git
          git push origin "v$version"
          awk -v heading="## $version " '/^## / { on = index($0, heading) == 1; next } on' CHANGELOG.md > "$RUNNER_TEMP/notes.md"
          gh release create "v$version" --verify-tag --notes-file "$RUNNER_TEMP/notes.md"
