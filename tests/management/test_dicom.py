import pytest
from django.core.management import CommandError

from classifier.management.commands.dicom import Command


def test_a_tls_key_without_a_certificate_does_not_start_an_unencrypted_receiver(settings):
    # No socket can have this port, so the receiver cannot start even if the check is missing.
    settings.DICOM_PORT, settings.DICOM_TLS_KEY = 70_000, "key.pem"

    with pytest.raises(CommandError, match="TLS needs a certificate"):
        Command().handle()
