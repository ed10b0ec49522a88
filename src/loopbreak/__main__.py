"""The `loopbreak` command."""

import sys


def main() -> None:
    words = sys.argv[1:]
    if len(words) == 2 and words[0] == "hook":
        # Every call waits for a project's hooks, so they go past click.
        from loopbreak.hosts import process, registry

        if words[1] in registry.HOSTS:
            process.as_whole_process(process.for_project, words[1])
    from loopbreak.cli import main
    from loopbreak.runtime.programs import print_utf8

    print_utf8()
    # On Windows click would expand *, ~ and %NAME% in every word, those of another program's command line too.
    main(prog_name="loopbreak", windows_expand_args=words[:1] == ["scan"])


if __name__ == "__main__":
    main()
