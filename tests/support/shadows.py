"""Installs shadow models in the test's site, and runs their jobs when the test asks."""

import io
from contextlib import closing
from dataclasses import replace
from unittest.mock import patch

from django.core.management import call_command

from classifier.models import ModelVersion
from classifier.services.versions import admission
from classifier.services.worker.shadow_scoring import ShadowScorer, versions_with_work


def install(folder, *options):
    output = io.StringIO()
    call_command("install_model", folder, *options, stdout=output)
    return ModelVersion.objects.get(name=output.getvalue().partition(" is installed")[0])


def at_normal_priority():
    """Return a patch that runs shadow models at normal priority, so that other tests cannot starve them."""
    allowance = replace(admission.allowance(), idle_priority=False)
    return patch.object(admission, "allowance", lambda **_: allowance)


def run_shadows():
    """Do all the work that waits for shadow models, each in its real child process."""
    with at_normal_priority():
        for version in versions_with_work():
            with closing(ShadowScorer(version)) as scorer:
                while scorer.score_next():
                    pass
