"""Where a suite has `version`, that name must stand for one configuration."""

from dataclasses import replace

from prompttest.gate.findings import Finding
from prompttest.gate.records import Archive, tag_name
from prompttest.repo.git import Repository
from prompttest.repo.trees import CommitTree
from prompttest.suite.loader import load_suite
from prompttest.suite.types import Suite

MAX_COMMITS = 10


def version_findings(
    before: Suite | None, after: Suite, archive: Archive, repository: Repository, base: str | None
) -> list[Finding]:
    findings = _mistakes(before, after, archive, repository, base)
    if not after.configuration.application:
        return findings
    # Whether an application needs a new version shows only in its runs, and nothing about it blocks.
    if before and before.version == after.version:
        return []
    return [replace(finding, kind="same_version") for finding in findings]


def _mistakes(
    before: Suite | None, after: Suite, archive: Archive, repository: Repository, base: str | None
) -> list[Finding]:
    if not after.version or (
        before and before.configuration.id == after.configuration.id and before.version == after.version
    ):
        return []
    if before and before.version == after.version:
        return [
            Finding("version", f"The configuration changed, but version is still {after.version}; raise it")
        ]
    record = archive(tag_name(after))
    earlier = record.id if record else _id_in_history(before, after.version, repository, base)
    if earlier == after.configuration.id:
        return []
    if earlier:
        message = (
            f"Version {after.version} already named another configuration ({earlier}); choose a new version"
        )
        return [Finding("version", message)]
    if not before or before.configuration.id == after.configuration.id:
        return []
    if not after.reason:
        return [Finding("version", f"Version {after.version} has no reason; say under reason why it changed")]
    if after.reason == before.reason:
        message = (
            f"Version {after.version} has the reason of the version before; say under reason why it changed"
        )
        return [Finding("version", message)]
    return []


def _id_in_history(
    before: Suite | None, version: str, repository: Repository, base: str | None
) -> str | None:
    """For repositories without tags. A shallow clone has no history to look in."""
    if not before or not base:
        return None
    # These commits added or dropped the version's name; it was last in force just before one of them.
    commits = repository.attempt(
        "log", f"-{MAX_COMMITS}", "--first-parent", "--format=%P", f"-S{version}", base, "--", before.path
    )
    for parents in filter(None, (commits or "").split("\n")):
        tree = CommitTree(repository, parents.split()[0])
        try:
            suite = load_suite(tree, before.path, before.name, with_cases=False).suite
        finally:
            tree.close()
        if suite and suite.version == version:
            return suite.configuration.id
    return None
