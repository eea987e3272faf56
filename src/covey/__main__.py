"""Where the `covey` command and `python -m covey` begin."""

from covey.provenance import vouch


def run() -> None:
    vouch()  # before the rest is imported
    from covey.cli import main

    main()


if __name__ == "__main__":
    run()
