"""The message of a tag, which holds the record of an accepted version."""

from prompttest.core.serialize import from_json, to_json
from prompttest.gate.records import FORMAT, TAG_PREFIX, Record
from prompttest.repo.git import Repository


def write_message(record: Record) -> str:
    title = (
        f"{record.suite} {record.version or record.id}: {record.passing} of {len(record.cases)} cases pass"
    )
    return f"{' '.join(title.split())}\n\n{to_json(record)}\n"


def read_message(message: str) -> Record | None:
    """None for a tag that is not ours."""
    try:
        record = from_json(Record, message.partition("\n\n")[2].partition("\n")[0])
    except ValueError:
        return None
    return record if record.format == FORMAT else None


def local_records(repository: Repository, prefix: str = TAG_PREFIX) -> dict[str, Record]:
    """By the tag's name, newest first."""
    listing = repository.run(
        "for-each-ref", "--format=%(refname:strip=2)%00%(contents)%00", f"refs/tags/{prefix}"
    )
    fields = listing.split("\0")
    records = {}
    for name, message in zip(fields[::2], fields[1::2], strict=False):
        if record := read_message(message):
            records[name.strip()] = record
    return dict(sorted(records.items(), key=lambda tag: tag[1].date, reverse=True))
