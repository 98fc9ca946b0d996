from dyetrace.cli import main

main()
