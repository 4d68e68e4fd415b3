#!/usr/bin/env python3
from cxrweb.cli import main

if __name__ == "__main__":
    main()
