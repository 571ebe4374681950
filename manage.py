#!/usr/bin/env python
from webapp.manage import main

if __name__ == "__main__":
    main()
