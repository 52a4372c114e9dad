# Publishes the version in prompttest/__init__.py. The tagged commit's action.yml names the prebuilt
# image, so that users' jobs pull it instead of building it; the default branch keeps the Dockerfile.
name: Release

on:
  workflow_dispatch:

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
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: make test
      - name: Publish the image and the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=$(.venv/bin/python -c 'import prompttest; print(prompttest.__version__)')
          image="ghcr.io/${GITHUB_REPOSITORY,,}:$version"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker build --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag "$image" .
          docker push "$image"
          digest=$(docker inspect --format '{{index .RepoDigests 0}}' "$image")

          sed --in-place "s|image: Dockerfile|image: docker://$digest|" action.yml
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          git commit --message "Release $version" action.yml
          git tag "v$version"
          gh auth setup-git
          git push origin "v$version"
          awk -v heading="## $version " '/^## / { on = index($0, heading) == 1; next } on' CHANGELOG.md > "$RUNNER_TEMP/notes.md"
          gh release create "v$version" --verify-tag --notes-file "$RUNNER_TEMP/notes.md"
