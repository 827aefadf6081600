"""`python -m covshift_nb` is the `covshift` program."""

from .cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
