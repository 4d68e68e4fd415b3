"""Django settings, split into one module per topic.

Every site uses the same settings and configures them with environment variables, which are described in
docs/configuration.md. Each module imports the values that it needs and defines its own settings only, so
the order of the imports below does not matter.
"""

from cxrweb.settings.accounts import *  # noqa: F403
from cxrweb.settings.api import *  # noqa: F403
from cxrweb.settings.base import *  # noqa: F403
from cxrweb.settings.integrations import *  # noqa: F403
from cxrweb.settings.logs import *  # noqa: F403
from cxrweb.settings.security import *  # noqa: F403
from cxrweb.settings.storage import *  # noqa: F403
from cxrweb.settings.web import *  # noqa: F403
from cxrweb.settings.workers import *  # noqa: F403
