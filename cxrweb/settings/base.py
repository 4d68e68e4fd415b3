"""The environment reader, the data folder and the settings that the other modules build on."""

from contextlib import suppress
from pathlib import Path

import environ
from platformdirs import user_data_path

from cxrweb.secret import stored_secret
from cxrweb.trust import use_system_authorities

# This call must come before `cxrweb.settings.storage` imports botocore.
use_system_authorities()

env = environ.Env()

MEGA = 1_000_000

PACKAGE_DIR = Path(__file__).resolve().parents[1]
# A wheel has templates/ and static/ inside the `cxrweb` package. A checkout has them next to it.
ASSET_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent

DATA_DIR = Path(env.str("CXRWEB_DATA_DIR", "") or user_data_path("cxrweb", False)).expanduser().resolve()
DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
# The folder may already exist and be readable by other users, so make the database files private too.
# SQLite creates its journal files with the same permissions as the database file.
for name in ("cxrweb.sqlite3", "broker.sqlite3"):
    (DATA_DIR / name).touch(mode=0o600)
    for file in DATA_DIR.glob(f"{name}*"):
        with suppress(FileNotFoundError, PermissionError):
            file.chmod(0o600)
BUNDLE_CACHE_DIR = DATA_DIR / "cache" / "bundles"
IMAGENET_CACHE_DIR = DATA_DIR / "cache" / "imagenet"
IMAGENET_SOURCE_DIR = Path(folder).expanduser() if (folder := env.str("CXRWEB_IMAGENET_DIR", "")) else None

SECRET_KEY = env.str("CXRWEB_SECRET_KEY", "") or stored_secret(DATA_DIR / "secret_key")
DEBUG = False
TIME_ZONE = env.str("CXRWEB_TIME_ZONE", "UTC")
USE_I18N = False
USE_TZ = True
LANGUAGE_CODE = "en-gb"
