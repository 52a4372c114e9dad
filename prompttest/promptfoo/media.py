"""Variables that name an image or a PDF become attachments."""

from dataclasses import replace

from prompttest.onboard.new_suite import Untranslatable
from prompttest.promptfoo.cases import ImportedTest
from prompttest.promptfoo.prompts import ImportedPrompt
from prompttest.promptfoo.source import MediaValue, Source


def with_attachments(
    source: Source, prompt: ImportedPrompt, tests: list[ImportedTest], is_application: bool
) -> list[ImportedTest]:
    """Gives each test the files that its prompt sends. A test whose file cannot be sent is left out."""
    kept = []
    for test in tests:
        with source.notes.or_leave_out(test.node, "the test"):
            kept.append(_attached(source, prompt, test, is_application))
    return kept


def _attached(
    source: Source, prompt: ImportedPrompt, test: ImportedTest, is_application: bool
) -> ImportedTest:
    media = {name: value for name, value in test.variables.items() if isinstance(value, MediaValue)}
    if media and is_application:
        reason = "your code would get no content for its image or PDF"
        raise Untranslatable(reason, "give the variable the file's path, and read it in your code")
    for name in prompt.image_variables:
        if name not in media:
            raise Untranslatable(
                f'"{name}" names no image file', "commit the image, and name it with file://"
            )
    # A variable may stand in the prompt by way of another.
    sent = " ".join(str(test.variables.get(name)) for name in (*prompt.variables, *prompt.image_variables))
    paths = []
    for name, value in media.items():
        if value not in sent:
            message = f'the prompt does not send "{name}", so checks and the judge no longer get its content'
            source.notes.add(test.node, message, "if they need it, name the file under attach")
            continue
        paths.append(source.from_suite(value.path))
        former = "the text that it found in the PDF" if value.path.lower().endswith(".pdf") else "a data URL"
        message = f'the file of "{name}" is now attached; promptfoo gave the prompt and checks {former}'
        source.notes.add(test.node, message, "see whether your application sends it so")
    return replace(test, attach=tuple(paths))
