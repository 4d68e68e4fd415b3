import signal
import sys
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError
from django.db import OperationalError

from classifier.models import User
from classifier.services.shared.errors import Refusal, StorageDown
from classifier.services.site import installation


class SiteCommand(BaseCommand):
    """The base class for commands that use the site's database.

    It migrates the database first, and reports expected errors as a short message instead of a traceback.
    """

    requires_system_checks: list[str] = []
    migrates_first = True

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            if self.migrates_first:
                installation.migrate()
            return super().execute(*args, **options)
        except OperationalError as error:
            raise CommandError(
                f"The database cannot be used. Check DATABASE_URL and its server. {error}"
            ) from error
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from error
        except (Refusal, StorageDown, OSError) as error:
            raise CommandError(str(error)) from error
        except KeyboardInterrupt:
            sys.exit(130)

    def tidy_up_on_sigterm(self) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)

    def say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()

    def user_named(self, name: str | None) -> User | None:
        try:
            return User.objects.get_by_natural_key(name) if name else None
        except User.DoesNotExist:
            raise CommandError(f"There is no user called {name}.") from None
