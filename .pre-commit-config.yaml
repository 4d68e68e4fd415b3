# The hooks use the ruff in .venv, so they run the same version as `make lint`, which creates that folder.
# mypy and import-linter check the whole project and are slower, so only `make lint` runs them.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
        require_serial: true
