FROM python:3.13-slim-trixie

# Git's package depends on Perl, which none of the commands that we use needs.
# The version is left open so that a rebuild takes Debian's security fixes.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && dpkg --purge --force-depends perl perl-modules-5.40 libperl5.40 liberror-perl git-man \
    && rm -rf /var/lib/apt/lists /var/cache/apt /var/cache/debconf/*-old /usr/share/doc/git \
        /usr/share/locale/*/LC_MESSAGES/git.mo

COPY requirements/runtime.txt /opt/prompttest/requirements.txt
# Of scipy, only scipy.special is used. Of botocore, only the signing, which needs none of its data.
RUN python -m pip install --no-cache-dir --no-compile --no-deps --only-binary :all: --require-hashes \
        --root-user-action ignore --requirement /opt/prompttest/requirements.txt \
    && find /usr/local/lib -type d -name tests -path '*-packages/*' -prune -exec rm -rf {} + \
    && rm -rf /usr/local/lib/python3*/*-packages/botocore/data \
    && for part in fft integrate interpolate io ndimage optimize signal sparse spatial stats; do \
        rm -rf /usr/local/lib/python3*/*-packages/scipy/"$part"; done

COPY entrypoint.py /opt/prompttest/
COPY prompttest /opt/prompttest/prompttest
WORKDIR /opt/prompttest
# Every job starts a new container, so bytecode has to be in the image. Importing writes just what we use:
# first each of our modules, then each library that is imported inside a function. The hosts are scripts.
RUN python -c "import pkgutil; modules = pkgutil.walk_packages(['prompttest'], 'prompttest.'); \
[__import__(module.name) for module in modules if module.name != 'prompttest.__main__' and '.hosts.' not in module.name]" \
    && python -c "import botocore.auth, botocore.awsrequest, botocore.credentials, jinja2.ext, jmespath, \
jsonschema, openpyxl, pathspec, py3langid, quickjs, re2, scipy.special, tabulate; from pydantic import TypeAdapter; \
from genai_prices import Usage, calc_price; calc_price(Usage(input_tokens=1), 'gpt-4o')"

# Tells the action that files outside the runner's mounts are lost.
ENV PROMPTTEST_IN_CONTAINER=1
# No shell, which would drop the inputs whose names have hyphens. -I keeps the checkout off the import path.
ENTRYPOINT ["python", "-I", "/opt/prompttest/entrypoint.py"]
